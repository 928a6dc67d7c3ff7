"""Arithmetic on a program's variables, multiplied out into coefficients.

An expression is held as the maximum, or the minimum, of some polynomials in the variables. That
covers abs, max and min, and shows whether a constraint is convex: ``max(p, q) <= 0`` is the two
rows ``p <= 0`` and ``q <= 0``.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from riskcert.scenario.programs.formulas import Formula, Step

# Products and sums of maxima grow exponentially, so a short text could take hours.
MAX_TERMS = 100_000

Steps = tuple[Step, ...]
# The numbers of some variables that are multiplied together. The empty one is the constant term.
Monomial = tuple[int, ...]
# The coefficient of each monomial: arithmetic on numbers and a scenario's columns.
Polynomial = dict[Monomial, Steps]

CONVEX = 1
CONCAVE = -1

_ALLOWED = (
    "a variable may be added, or multiplied by numbers and columns. abs and max may hold variables "
    "on the smaller side of a constraint, and min on the larger"
)
NOT_LINEAR = f"is not linear: {_ALLOWED}"
NOT_CONVEX = f"is not convex: {_ALLOWED}"


class AlgebraError(Exception):
    """A program cannot take this arithmetic. The argument says why, such as `NOT_LINEAR`."""


@dataclass(frozen=True)
class Piecewise:
    """The maximum of the ``pieces`` if `CONVEX`, their minimum if `CONCAVE`, or the only one."""

    pieces: list[Polynomial]
    curvature: int = 0

    @classmethod
    def of_data(cls, steps: Steps) -> "Piecewise":
        """Return the expression that has no variable, and the value that ``steps`` compute."""
        return cls([{(): steps}])

    @property
    def data(self) -> Steps | None:
        """The steps that compute it if it has no variable, and else None."""
        has_no_variable = self.curvature == 0 and self.pieces[0].keys() == {()}
        return self.pieces[0][()] if has_no_variable else None

    @property
    def size(self) -> int:
        """How many steps all its coefficients have."""
        return sum(len(steps) for piece in self.pieces for steps in piece.values())


def multiply_out(steps: Steps, variables: int) -> Piecewise:
    """Return a formula's ``steps``, in which the first columns stand for so many ``variables``."""
    stack: list[Piecewise] = []
    for step in steps:
        if isinstance(step, np.ufunc):
            stack[-step.nin :] = [_apply(step, stack[-step.nin :])]
        elif isinstance(step, float):
            stack.append(Piecewise.of_data((step,)))
        elif step >= variables:
            stack.append(Piecewise.of_data((step - variables,)))
        else:
            stack.append(Piecewise([{(step,): (1.0,)}]))
    return stack[0]


def subtract(first: Piecewise, second: Piecewise) -> Piecewise:
    """Return ``first − second``."""
    return _add(first, _negate(second))


def _apply(function: np.ufunc, operands: list[Piecewise]) -> Piecewise:
    first, last = operands[0], operands[-1]
    if first.data and last.data:
        steps = first.data if len(operands) == 1 else first.data + last.data
        return Piecewise.of_data((*steps, function))
    if function is np.positive:
        return first
    if function is np.negative:
        return _negate(first)
    if function is np.add:
        return _add(first, last)
    if function is np.subtract:
        return subtract(first, last)
    if function is np.multiply:
        return _multiply(first, last)
    if function is np.divide and last.data:
        return _multiply(first, Piecewise.of_data((1.0, *last.data, np.divide)))
    if function is np.power and last.data == (2.0,):
        return _multiply(first, first)
    if function in (np.abs, np.fabs) and first.curvature == 0:
        return Piecewise(first.pieces + _negate(first).pieces, CONVEX)
    if function is np.maximum and CONCAVE not in (first.curvature, last.curvature):
        return Piecewise(first.pieces + last.pieces, CONVEX)
    if function is np.minimum and CONVEX not in (first.curvature, last.curvature):
        return Piecewise(first.pieces + last.pieces, CONCAVE)
    raise AlgebraError(NOT_LINEAR)


def _negate(operand: Piecewise) -> Piecewise:
    pieces = [{term: (*piece[term], np.negative) for term in piece} for piece in operand.pieces]
    return Piecewise(pieces, -operand.curvature)


def _add(first: Piecewise, second: Piecewise) -> Piecewise:
    """Return the sum, which has a piece for each pair of pieces."""
    if first.curvature * second.curvature < 0:
        raise AlgebraError(NOT_CONVEX)
    _refuse_large(first.size * len(second.pieces) + second.size * len(first.pieces))
    pairs = product(first.pieces, second.pieces)
    pieces = [_collect_terms([*one.items(), *other.items()]) for one, other in pairs]
    return Piecewise(pieces, first.curvature or second.curvature)


def _multiply(first: Piecewise, second: Piecewise) -> Piecewise:
    if second.curvature:
        first, second = second, first
    curvature = first.curvature
    if curvature:
        # A maximum stays one only if its factor has a known sign, which a column has not.
        if not second.data or (factor := Formula("", second.data, "")).columns:
            raise AlgebraError(NOT_CONVEX)
        with np.errstate(all="ignore"):
            curvature = -curvature if factor({}) < 0 else curvature
    (other,) = second.pieces
    _refuse_large(first.size * len(other) + second.size * sum(map(len, first.pieces)))
    products = (
        [(tuple(sorted(a + b)), (*one[a], *other[b], np.multiply)) for a, b in product(one, other)]
        for one in first.pieces
    )
    return Piecewise(list(map(_collect_terms, products)), curvature)


def _collect_terms(terms: list[tuple[Monomial, Steps]]) -> Polynomial:
    """Return the polynomial in which the coefficients of equal monomials are added."""
    total: Polynomial = {}
    for term, steps in terms:
        total[term] = (*total[term], *steps, np.add) if term in total else steps
    return total


def _refuse_large(size: int) -> None:
    if size > MAX_TERMS:
        raise AlgebraError(f"expands to more than the limit of {MAX_TERMS:,} terms")
