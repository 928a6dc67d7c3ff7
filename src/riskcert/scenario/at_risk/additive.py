"""Additive uncertainty: a residual a(x) + h(z), which is tightened by an order statistic of h.

A design that meets the tightened entry fails only on scenarios whose h is above that statistic. So
its bound holds whatever chose the design: no row is set aside, and integers do no harm.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import cvxpy as cp
import numpy as np
from scipy import sparse

from riskcert.certificate.display import rounded
from riskcert.compression.violators import require_all_met
from riskcert.errors import Option, RiskcertError, SolverError
from riskcert.samples import Samples, batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import Block
from riskcert.scenario.allowances import Allowance
from riskcert.scenario.at_risk.failures import fold_in_parts
from riskcert.scenario.at_risk.master import Integers, Master, Restriction
from riskcert.scenario.cvx.affine import make_test_features, scenarios_like
from riskcert.scenario.cvx.branches import NotLinearError
from riskcert.scenario.cvx.leaves import are_equal
from riskcert.scenario.cvx.linear import LONG_STEP, entries, inequalities, read_inequalities
from riskcert.scenario.cvx.residuals import Array, Point, finite_part, generic_point
from riskcert.scenario.cvx.structure import is_affine_inequality
from riskcert.scenario.cvx.template import Piece, Template
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.program import Program
from riskcert.scenario.solvers.added_rows import Added
from riskcert.scenario.solvers.faults import Failure
from riskcert.scenario.solvers.limits import seconds_left

# Two slopes are the same if they agree to this share of their terms, which allows for long sums.
_SAME_SLOPE = 1e-11
# As shares of an entry's terms: the margin that a design is solved with, the least that it must
# keep so that no order of summation fails it, and the largest miss that a tolerance may cover.
_MARGIN = 1e-11
_CLEARANCE = 1e-13
_LARGEST_MISS = 1e-6
# A design that misses a limit is solved again with a margin of these multiples of the miss.
_GROWTH = (4, 100)
# So many rows, side by side, make a run that NumPy's loops are quick on.
_FEWEST_LANES = 64
# The relative gap of a search for integers, as on a path.
_GAP = 2e-3


@dataclass(frozen=True)
class AdditiveForm:
    """The slopes that each affine branch of a residual has in every scenario.

    They are read from made-up scenarios. A real one with other slopes gets an offset of infinity.

    Attributes:
        slopes: A sparse row for each branch, over the entries of the ``variables``.
        column_of: For each branch, the residual that it belongs to.
        parameters: The values of those parameters that could change the slopes, by their ids.
        is_additive: Marks the residuals whose slopes no made-up scenario changed.
    """

    template: Template
    variables: list[cp.Variable]
    slopes: Any
    column_of: Indices
    parameters: dict[int, Any]
    is_additive: Array

    @classmethod
    def read(cls, program: Program) -> Self | None:
        """Return the form of a program's scenario constraints, or None if they are not linear."""
        template, variables, like = program.template, program.variables, program.like
        is_linear = template.is_polyhedral and not template.has_recourse
        if not is_linear or any(each.is_complex() for each in variables):
            return None
        table = make_test_features(batches.numbers_per_row(like))
        try:
            pieces = template.pieces(scenarios_like(like, table))
        except (RiskcertError, AttributeError, ValueError):
            return None  # The scenarios are no arrays of numbers, or the callable needs real ones.
        if (read := read_inequalities(pieces, len(table), variables)) is None:
            return None
        sources, v = read.sources[read.places], entries(generic_point(variables), variables)
        values, terms = (read.stored @ v)[sources], (abs(read.stored) @ v)[sources[0]]
        differs = ~(np.ptp(values, axis=0) <= _SAME_SLOPE * terms)
        is_additive = np.bincount(read.components, differs) == 0
        slopes = sparse.csr_array(read.stored[sources[0]])
        scaling = {key for piece in pieces for key in _find_scaling(piece.constraint)}
        parameters = {key: program.parameters.get(key) for key in scaling}
        return cls(template, variables, slopes, read.components, parameters, is_additive)

    def is_current(self, program: Program) -> bool:
        """Return whether ``program`` has these slopes, as far as its model shows."""
        return program.template is self.template and all(
            are_equal(value, program.parameters.get(key)) for key, value in self.parameters.items()
        )

    def read_again(self, program: Program) -> Self | None:
        """Return the form with the numbers that the callable now reads, if the branches stay."""
        anew = self.read(program)
        return anew if anew and np.array_equal(anew.column_of, self.column_of) else None

    def count_branches(self, allowance: Allowance) -> int:
        """Return the most branches that one claim of ``allowance`` has."""
        counts = self._branch_counts[allowance.columns]
        return int(counts.max() if allowance.is_each else counts.sum())

    def split_ranks(self, allowance: Allowance, rank: int) -> Indices:
        """Return a rank for each branch: 0 for others', and adding up to ``rank`` in each claim."""
        column, columns = self.column_of, allowance.columns
        own = np.flatnonzero((column >= columns.start) & (column < columns.stop))
        own = own[np.argsort(column[own], kind="stable")]
        claim = column[own] * allowance.is_each
        place, count = (
            np.arange(len(own)) - np.searchsorted(claim, claim),
            np.bincount(claim)[claim],
        )
        ranks = np.zeros(len(column), np.int64)
        ranks[own] = rank // count + (place < rank % count)
        return ranks

    def read_offsets(self, batch: Batch) -> Array:
        """Return h for each scenario and each branch: its residual at the design 0."""
        template, rows = self.template, batches.count(batch)
        if template.is_traced and not self.has_kinks:
            table_at, may_bend = partial(template.table, batch=batch), False
        elif self.has_kinks:
            table_at, may_bend = partial(self._read_branches, template.pieces(batch), rows), False
        else:
            pieces = template.pieces(batch)
            table_at = partial(template.residuals, pieces=pieces, rows=rows)
            may_bend = not all(is_affine_inequality(piece.constraint) for piece in pieces)
        offsets = table_at(self._origin)
        # A convex residual that has a slope far out in both directions has it everywhere.
        for point, expected, allowed in self._far_points[: 1 + may_bend]:
            table = table_at(point)
            if np.array_equal(table[1:], table[:-1]):  # As is usual, and much quicker to see.
                table = table[:1]
            if not ((gaps := np.abs(table - expected)) <= allowed).all():
                # An offset such as 1e20, for "no limit", shows even so far out.
                has_form = gaps <= allowed + 2 * np.abs(finite_part(offsets))
                offsets = np.where(has_form, offsets, np.inf)
        if self.has_kinks:  # A branch at −∞ hides behind another.
            offsets[~np.isfinite(offsets)] = np.inf
        return offsets

    def _read_branches(self, pieces: list[Piece], rows: int, point: Point) -> Array:
        """Return every branch at ``point``. The residuals would show only the largest of them."""
        read = inequalities(pieces, rows, self.variables, with_slopes=False, origin=point)
        if not np.array_equal(read.components, self.column_of):
            raise NotLinearError
        return np.asarray(read.offsets[read.places])

    @cached_property
    def sizes(self) -> Any:
        """The absolute values of the slopes."""
        return abs(self.slopes)

    @cached_property
    def has_round_slopes(self) -> bool:
        """Whether single precision holds all the slopes."""
        return bool(_are_round(self.slopes.data).all())

    @cached_property
    def _branch_counts(self) -> Indices:
        return np.bincount(self.column_of)

    @property
    def has_kinks(self) -> bool:
        """Whether some residual has several branches."""
        return len(self.column_of) > len(self.is_additive)

    @cached_property
    def _far_points(self) -> list[tuple[Point, Array, Array]]:
        """Points so far out that offsets vanish, with the branches there and their rounding."""
        found = []
        for step in (LONG_STEP, -LONG_STEP):
            v = entries(point := self._point_at(step), self.variables)
            # A branch with no variable is its offset alone, which is tiny beside any slope here.
            allowed = np.maximum(_SAME_SLOPE * (self.sizes @ np.abs(v)), np.sqrt(LONG_STEP))
            found.append((point, self.slopes @ v, allowed))
        return found

    @cached_property
    def _origin(self) -> Point:
        return self._point_at(0.0)

    def _point_at(self, step: float) -> Point:
        generic = generic_point(self.variables).variables
        return Point({key: step * value for key, value in generic.items()}, {})


def _find_scaling(part: Any) -> Iterator[int]:
    """Yield the ids of the parameters that multiply or divide a variable in ``part``."""
    is_product = isinstance(part, cp.Expression) and not isinstance(part, cp.AddExpression)
    for argument in part.args:
        if argument.variables():
            yield from _find_scaling(argument)
        elif is_product:
            yield from (each.id for each in argument.parameters())


def find_thresholds(form: AdditiveForm, samples: Samples, ranks: Indices) -> Array:
    """Return each branch's offset of this rank from the top, in one pass. A rank of 0 gives −∞."""
    most = int(ranks.max())
    visit, merge = partial(_find_top, form, most), partial(_merge_tops, most)
    top, seen = fold_in_parts(samples, form.template, visit, merge)
    require_all_met(len(samples), seen, samples.unit)
    top = np.sort(_keep_top(most, top), axis=1)
    return np.where(ranks > 0, top[np.arange(len(ranks)), -ranks], -np.inf)


def _find_top(form: AdditiveForm, count: int, block: Block) -> tuple[Array, int]:
    seconds_left()
    if len(block.ids) == 0:
        return np.empty((len(form.column_of), 0)), 0
    with np.errstate(all="ignore"):
        offsets = form.read_offsets(block.batch)
    if block.edges is not None:
        offsets = np.maximum.reduceat(offsets, block.edges[:-1])
    if len(block.hidden):
        offsets = np.delete(offsets, block.hidden, axis=0)
    return _keep_top(count, _drop_low_rows(count, offsets).T.copy()), len(offsets)


def _drop_low_rows(count: int, table: Array) -> Array:
    """Return ``table`` less many rows that are among the ``count`` largest of no column.

    NumPy is slow on long, narrow tables, so rows are laid side by side in lanes. The lanes' maxima
    are those of different rows, so their ``count``-th largest is a floor.
    """
    (rows, width), lanes = table.shape, max(_FEWEST_LANES, 4 * count)
    if rows < 4 * lanes * width:
        return table
    whole = rows - rows % lanes
    wide = table[:whole].reshape(-1, lanes * width)
    floor = np.sort(wide.max(axis=0).reshape(lanes, width), axis=0)[-count]
    high = np.flatnonzero(wide > np.tile(floor, lanes)) // width
    # The floor stands for the rows that equal it, which may be most of them.
    return np.vstack([table[np.unique(high)], table[whole:], np.tile(floor, (count, 1))])


def _merge_tops(
    count: int, first: tuple[Array, int], second: tuple[Array, int]
) -> tuple[Array, int]:
    both = np.hstack([first[0], second[0]])
    return _keep_top(count, both) if both.shape[1] > 2 * count else both, first[1] + second[1]


def _keep_top(count: int, table: Array) -> Array:
    """Return the ``count`` largest of each row. ``table`` is reordered."""
    if table.shape[1] > count:
        table.partition(-count, axis=1)
    return table[:, -count:].copy()


def solve_tightened(program: Program, form: AdditiveForm, thresholds: Array) -> Design:
    """Return the best design under which each branch holds up to its threshold, if there is one.

    Its tolerance is 0, unless the user stated one, or the limits leave no room for rounding.
    """
    margins = _MARGIN * np.abs(thresholds) * ~_are_round(thresholds)
    design = _solve(program, form, thresholds + margins)
    if design.failure is Failure.INFEASIBLE and margins.any():
        design = _solve(program, form, thresholds)
    if design.point is None:
        return design
    allowed = program.tolerance or 0.0
    miss, terms = measure_miss(form, thresholds, design)
    for growth in _GROWTH if miss.max() > allowed else ():
        margins = np.maximum(growth * miss.clip(0), _MARGIN * terms)
        if np.all(miss <= _CLEARANCE * terms):  # Otherwise the solver's error could move to any.
            margins *= miss > -margins
        else:
            margins = np.maximum(margins, growth * terms * np.max(miss / (terms + 1e-300)))
        moved = _solve(program, form, thresholds + margins, design)
        if moved.point is not None and measure_miss(form, thresholds, moved)[0].max() <= allowed:
            return moved.within(allowed)
    return design.within(choose_tolerance(program.tolerance, miss, terms))


def measure_miss(form: AdditiveForm, thresholds: Array, design: Design) -> tuple[Array, Array]:
    """Return how far rounding could lift each branch above 0, and the size of its terms."""
    x = entries(design.point, form.variables)
    terms = form.sizes @ np.abs(x) + np.abs(thresholds)
    is_exact = _are_round(thresholds) & form.has_round_slopes
    if is_exact.any():
        is_exact &= form.sizes @ ~_are_round(x) == 0
    return form.slopes @ x + thresholds + _CLEARANCE * terms * ~is_exact, terms


def choose_tolerance(stated: float | None, miss: Array, terms: Array) -> float:
    """Return a tolerance that covers each ``miss``, unless that could hide real violations."""
    if np.all(miss <= (_LARGEST_MISS * terms if stated is None else stated)):
        return float(rounded(2 * max(miss.max(), 0), 2)) if stated is None else stated
    raise SolverError(
        f"The solver's design misses a constraint by {miss.max():.3g}. Rescale the data and the "
        "variables to be near 1, use a more exact solver, or set ",
        Option("tolerance"),
        " to what you can accept.",
    )


def restrict(form: AdditiveForm, thresholds: Array) -> Restriction:
    """Return the tightened branches, less those with a threshold of −∞."""
    kept = np.flatnonzero(thresholds > -np.inf)
    rows = sparse.hstack([sparse.csr_array(thresholds[kept, None]), form.slopes[kept]], "csr")
    return Restriction(form.variables, rows)


def _solve(
    program: Program, form: AdditiveForm, limits: Array, like: Design | None = None
) -> Design:
    if program.matrices is None or program.is_mixed_integer:
        integers = Integers(_GAP) if like is None else Integers(like=like)
        return Master(program).solve(restrict(form, limits), integers)
    fixed, count = program.matrices.fixed, len(limits)
    added = Added(fixed.in_columns(form.slopes), -limits, np.full(count, -1), np.zeros(count))
    found = program.matrices.extensible(program.solver, None).exactly(added)
    if found.failure:
        return Design.missing(found.failure)
    point = program.subproblem.point(fixed.entries @ found.x[: len(fixed.conic.q)])
    design = program.subproblem.measure(point, [], np.zeros(0), np.zeros(0))
    prices = np.bincount(form.column_of, found.prices[-count:])
    duals = fixed.duals(found.x, found.prices) if program.hard else {}
    return replace(design, prices=prices, duals=duals)


def _are_round(values: Array) -> Array:
    """Mark the numbers that single precision holds, whose sums are exact in any order."""
    return np.asarray(values == values.astype(np.float32))
