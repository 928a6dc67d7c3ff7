"""What is checked on the finished design, in the user's own terms, before it is certified."""

from collections.abc import Callable, Iterable
from functools import partial

import cvxpy as cp
import numpy as np

from riskcert.compression import scan
from riskcert.errors import SolverError
from riskcert.samples import Samples, as_samples, batches
from riskcert.samples.batches import Batch
from riskcert.samples.numbered import probe
from riskcert.samples.splits import for_picking
from riskcert.scenario.cvx.affine import Tabulated, constants_of, moving_constants
from riskcert.scenario.cvx.residuals import (
    Array,
    Point,
    direction,
    finite_part,
    has_residual,
    least_eigenvalues,
    snap_to_zero,
)
from riskcert.scenario.cvx.structure import mark_whole
from riskcert.scenario.cvx.template import Built
from riskcert.scenario.own_rows import FixedNumbers
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.outcome import Solved
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.scoring import matrices_agree
from riskcert.scenario.search.tolerances import TIED_IF_CURVED, TIED_IF_LINEAR

# A callable that takes scenarios in turn is tested for coupling on so many.
_ROWS_IN_TURN = 16
# Fewer scenarios than this do not show how much they differ.
_FEWEST_OTHERS = 16
# The design is moved by this share, so that rounding at active limits does not decide a check.
_CLEAR_OF_ROUNDING = 1e-3
# A hard constraint may miss by this share of its terms...
_HARD_PRECISION = 1e-6
# ...and by the terms of entries below this share of the design, which a solver cannot tell from 0.
_SOLVER_ZERO = 1e-8
# Whole numbers are exact, so their terms earn only this share, for rounding.
_ROUNDING = 1e-13
# A matrix inequality may miss by this share of a coordinate's own size.
_COORDINATE_PRECISION = 1e-3
# That is checked if the coordinates' sizes differ by more than this factor.
_MIXED_UNITS = 100


def require_sound(
    program: Program,
    samples: Samples,
    solved: Solved,
    others: Built | None = None,
    *,
    is_compared: bool = False,
) -> None:
    """Refuse coupled rows, a model made from the counted rows, and an inaccurate design.

    A few ``others`` of the samples show how much they differ. If every row ``is_compared`` with
    matrices, which cannot couple rows, that test is left out. Else they are compared here, if the
    program has matrices, since that takes fewer calls.
    """
    template, design = program.template, solved.design
    if others is None or others.count < _FEWEST_OTHERS:
        some, form = probe(samples), program.form if is_compared else None
        others = Built(template, some) if form is None else Tabulated(template, some, form)
    _refuse_own_rows(program, samples, others.batch, is_compared)

    nearby = design.point.perturbed(_CLEAR_OF_ROUNDING)
    if template.is_one_by_one and len(solved.ids):  # A few will do: each is built on its own.
        some = batches.take(samples.take(solved.ids[:_ROWS_IN_TURN]), slice(_ROWS_IN_TURN))
        template.require_rowwise(nearby, as_samples(some))
    elif not template.is_one_by_one and not is_compared:
        # All of a simulator's blocks too: a rare row may be all that its batch changes.
        form = None if template.has_recourse else program.form
        if form is None or not matrices_agree(template, form, nearby, samples):
            template.require_rowwise(nearby, samples)

    require_met(program.all_hard, design.point, program.tolerance)
    here = template.spread_table(design.point, others)
    further = template.spread_table(design.point.moved(_CLEAR_OF_ROUNDING), others)
    is_sharp = template.is_polyhedral and (program.is_linear or not template.has_equalities)
    tied_within = TIED_IF_LINEAR if is_sharp else TIED_IF_CURVED
    design.tolerances.require_accurate(program.tolerance, here, further, tied_within)
    if program.tolerance is None and template.has_matrices:
        _require_every_coordinate(program, samples, design, others.batch)


def draw_rows(program: Program, samples: Samples, seed: int) -> Samples:
    """Return `for_picking` of the samples, unless the model was made from all of their rows.

    The later checks see the drawn rows alone, whose means and extremes are not those of all.
    """
    if samples.have_shares:
        _refuse_own_rows(program, samples, probe(samples))
    return for_picking(samples, seed)


def _refuse_own_rows(
    program: Program, samples: Samples, some: Batch, is_compared: bool = False
) -> None:
    template = program.template
    if is_compared and not template.is_one_by_one:
        own, moving = constants_of(program.example(some))
    else:
        own, moving = template.fixed_constants(some), moving_constants(template, some)
    fixed = [*program.constants, *program.parameters.values(), *own]
    FixedNumbers(fixed).refuse_rows_of(samples, moving)


def require_met(hard: Iterable[cp.Constraint], point: Point, stated: float | None) -> None:
    """Refuse a design that breaks a hard constraint by more than a solver's precision."""
    for constraint in hard:
        with np.errstate(all="ignore"):
            miss, allowed = _measure_miss(constraint, point)
        if np.any(broken := ~(miss <= np.maximum(allowed, stated or 0))):
            raise SolverError(
                f"The solver's design breaks the hard constraint {str(constraint)[:200]} by "
                f"{np.max(np.broadcast_to(miss, broken.shape)[broken]):.3g}. Rescale that "
                "constraint and the variables to be near 1, or use a more exact solver."
            )


def _measure_miss(constraint: cp.Constraint, point: Point) -> tuple[Array, Array | float]:
    """Return by how much each component fails, and by how much it may."""
    if isinstance(constraint, cp.FiniteSet):
        given, allowed = (np.ravel(point.value(side)) for side in constraint.args)
        return np.abs(given[:, None] - allowed).min(axis=1), _HARD_PRECISION * np.abs(allowed).max()
    largest = max(np.abs(value).max() for value in point.variables.values())
    if not has_residual(constraint):
        return point.by_cvxpy(constraint, constraint.violation), _HARD_PRECISION * largest
    miss = point.residual(constraint)
    if np.all(miss <= 0):
        return miss, 0.0

    values = {each: point.variables[each.id] for each in constraint.variables()}

    def change(move: Callable[[Array], Array], *, whole: bool = False) -> Array:
        """Return how the residual changes if the continuous entries move, or the whole ones."""
        moved = {
            each.id: np.where(mark_whole(each) == whole, move(value), value)
            for each, value in values.items()
        }
        return finite_part(np.abs(Point(moved, point.parameters).residual(constraint) - miss))

    def perturb(value: Array) -> Array:
        return value * (1 + _HARD_PRECISION * direction(value))

    # In x <= 1e9 * on with `on` at 0, the only term is x, however large the coefficient is.
    origin = {each.id: value * mark_whole(each) for each, value in values.items()}
    offset = np.abs(finite_part(Point(origin, point.parameters).residual(constraint)))
    terms = change(perturb) + _HARD_PRECISION * offset
    rounding = change(perturb, whole=True) * _ROUNDING / _HARD_PRECISION
    # With no constant and its variables at 0, a constraint shows its units only in its slope. A
    # steep one earns no more than what the entries that are the solver's noise contribute.
    scale = max(largest, 0.1)
    slope = change(lambda value: value + _SOLVER_ZERO * scale * direction(value))
    noise = 2 * change(lambda value: snap_to_zero(value, _SOLVER_ZERO * scale))
    at_zero = np.maximum(noise, np.minimum(slope, _HARD_PRECISION * scale))
    return miss, terms + rounding + (offset == 0) * at_zero


def _require_every_coordinate(
    program: Program, samples: Samples, design: Design, others: Batch
) -> None:
    """Refuse a design that fails a matrix inequality in a coordinate below its tolerance."""
    template, point = program.template, design.point
    origin = Point({key: 0 * value for key, value in point.variables.items()}, point.parameters)
    tolerances = np.broadcast_to(design.tolerances.tolerance, template.width)
    offsets, sizes = template.matrices(origin, others), {}
    for column, matrices in template.matrices(point, others).items():
        given, solved = (_diagonal_sizes(each) for each in (offsets[column], matrices))
        size = np.maximum(given, solved)
        # With no constant of its own, a coordinate this small holds only the solver's error.
        size[(given == 0) & (size <= _SOLVER_ZERO / 10 * size.max())] = size.max()
        is_mixed = size.max() > _MIXED_UNITS * size.min()
        if is_mixed and tolerances[column] > _COORDINATE_PRECISION * size.min():
            sizes[column] = size
    if sizes and (
        hidden := scan(samples, partial(_mark_hidden_failures, program, sizes), design, 1).violators
    ):
        ratio = max(size.max() / size.min() for size in sizes.values())
        raise SolverError(
            f"The coordinates of a matrix inequality differ in size {ratio:.0e} times, and "
            f"the solver's design fails {hidden:,} scenarios in the small ones. Change their units "
            "so that the matrix's diagonal entries are alike."
        )


def _diagonal_sizes(matrices: Array) -> Array:
    return np.asarray(np.abs(finite_part(np.diagonal(matrices, 0, 1, 2))).mean(axis=0))


def _mark_hidden_failures(
    program: Program, sizes: dict[int, Array], design: Design, batch: Batch
) -> Array:
    """Mark the scenarios that pass as met, but fail with each coordinate at size 1."""
    matrices = program.template.matrices(design.point, batch)
    least = [
        least_eigenvalues(matrices[column] / np.sqrt(np.outer(size, size)))
        for column, size in sizes.items()
    ]
    fails = np.min(least, axis=0) < -_COORDINATE_PRECISION
    return np.asarray(fails & (program.score(design, batch) <= 0))
