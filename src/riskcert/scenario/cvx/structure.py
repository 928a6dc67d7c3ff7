"""What the classes of CVXPY's atoms and constraints show about a model, before any evaluation."""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy import constraints as kinds
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.lin_ops import lin_utils

from riskcert.arrays import Mask

# Sets of atoms, by the names of their classes.
# Each entry of the result is an entry of the only argument.
_SELECTING = {"index", "special_index", "transpose", "reshape", "Promote", "broadcast_to"}
# Each entry of the result is an entry of one of the arguments.
REARRANGING = _SELECTING | {"Hstack", "Vstack", "Concatenate"}
# Every entry of the result rises when all entries of any one argument rise.
_RISING = _SELECTING | {"AddExpression", "Sum"}

# The result is rounded in one way only. A sum of many terms depends on their order.
_ORDER_FREE = REARRANGING | {
    *("AddExpression", "NegExpression", "multiply", "DivExpression"),
    *("abs", "maximum", "minimum", "max", "min", "norm_inf"),
}


def skip_ids_below(least: int) -> int:
    """Return the id that CVXPY will give out next, after making it at least ``least``."""
    counter = lin_utils.ID_COUNTER
    counter.count = max(counter.count, least)
    return int(counter.count)


def is_whole(variable: cp.Variable) -> bool:
    """Return whether ``variable`` has entries that must be whole numbers."""
    return bool(variable.attributes["integer"] or variable.attributes["boolean"])


def mark_whole(variable: cp.Variable) -> Mask:
    """Return a mask of the entries of ``variable`` that must be whole numbers."""
    marks = np.zeros(variable.shape or 1, bool)
    for places in (variable.boolean_idx, variable.integer_idx):
        if places:
            marks[variable._discrete_numpy_index(places)] = True
    return marks.reshape(variable.shape)


def number_attributes(variable: cp.Variable) -> Any:
    """Return, for each entry of ``variable`` or for all, a bit for each attribute that it has."""
    bits: Any = 0
    for bit, (name, on) in enumerate(variable.attributes.items()):
        if on and on is not True and name != "bounds":  # It lists entries.
            places = variable.sparse_idx if name == "sparsity" else on
            marks = np.zeros(variable.shape or 1, int)
            marks[variable._discrete_numpy_index(places)] = 1
            bits = bits + (marks.reshape(variable.shape) << bit)
        elif on:
            bits = bits + (1 << bit)
    return bits


def is_atom(part: Any) -> bool:
    """Return whether ``part`` is a function of its ``args``, and not a leaf or a transform."""
    return isinstance(part, Atom)


def is_equality(constraint: cp.Constraint) -> bool:
    """Return whether ``constraint`` says that its ``expr`` is 0."""
    return isinstance(constraint, kinds.Equality | kinds.Zero)


def is_piecewise_linear(constraint: cp.Constraint) -> bool:
    """Return whether ``constraint`` is a linear equality, or a convex piecewise linear ``<=``."""
    is_written_so = is_equality(constraint) or isinstance(constraint, kinds.Inequality)
    return bool(is_written_so and constraint.expr.is_pwl() and constraint.is_dcp())


def is_affine_inequality(constraint: cp.Constraint) -> bool:
    """Return whether ``constraint`` is an inequality between real, affine expressions."""
    return isinstance(constraint, kinds.Inequality | kinds.NonPos | kinds.NonNeg) and all(
        side.is_affine() and side.is_real() for side in constraint.args
    )


def has_domain(side: Any) -> bool:
    """Return whether an expression may be undefined for some values of its variables."""
    if isinstance(side, cp.Variable) or side.is_constant():
        return False
    if (
        not isinstance(side, Atom)
        or isinstance(side, SuppFuncAtom)
        or any(map(has_domain, side.args))
    ):
        return True  # A transform may hide constraints of its own.
    if side.is_atom_affine():
        return False
    inherited = sum(len(argument.domain) for argument in side.args)
    return any(rule.variables() for rule in side.domain[: -inherited or None])


def rounds_one_way(part: Any) -> bool:
    """Return whether NumPy gives ``part`` the same bits for a scenario alone as in any batch."""
    is_listed = isinstance(part, kinds.Inequality) or type(part).__name__ in _ORDER_FREE
    return not part.args or (is_listed and all(map(rounds_one_way, part.args)))


def signs_in(constraint: cp.Constraint) -> Iterator[tuple[cp.Variable, int]]:
    """Yield each use of a variable, with the sign that it has in the residual, or 0 if unknown."""
    known = {kinds.Inequality: (1, -1), kinds.NonPos: (1,), kinds.NonNeg: (-1,), kinds.SOC: (-1, 0)}
    for side, sign in zip(constraint.args, known.get(type(constraint), (0, 0, 0)), strict=False):
        yield from _signs(side, sign)


def _signs(part: Any, sign: int) -> Iterator[tuple[cp.Variable, int]]:
    """Yield each variable in ``part`` with its sign, given the ``sign`` of ``part`` itself."""
    kind = type(part).__name__
    if isinstance(part, cp.Variable):
        yield part, sign
    elif kind in _RISING or kind == "NegExpression":
        for argument in part.args:
            yield from _signs(argument, -sign if kind == "NegExpression" else sign)
    else:
        yield from ((variable, 0) for variable in part.variables())
