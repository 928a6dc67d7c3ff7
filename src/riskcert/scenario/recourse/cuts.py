"""The L-shaped method: a linear second stage with fixed matrices, as rows for row generation.

The duals of one violated scenario are feasible for all. They give each scenario an inequality in
the first stage that its own constraints imply, so a support of cuts is a support of scenarios.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from riskcert.samples import Samples, batches
from riskcert.samples.batches import Batch, Indices
from riskcert.scenario.cvx.fixed_part import FixedModel
from riskcert.scenario.cvx.residuals import Array, Point, generic_point, snap_to_zero
from riskcert.scenario.recourse.bases import FixedRecourse, is_linear
from riskcert.scenario.recourse.template import RecourseTemplate
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.generation import Generation
from riskcert.scenario.search.matrices import Matrices
from riskcert.scenario.search.outcome import Declined, Solved
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.rows import Held, ResidualColumns, RowSource
from riskcert.scenario.search.searches import Search
from riskcert.scenario.search.support import find_optimum
from riskcert.scenario.solvers.solution import Solution

# A number below this share of its terms is rounding, and is taken as 0.
_ROUNDING = 1e-13
# Two vectors of duals are the same cut if they agree to so many decimals.
_SAME_DIGITS = 9
# A pass over the scenarios ends early with this many new cuts...
_ENOUGH_DUALS = 6
# ...or this many bases after the first new one.
_PATIENCE = 6
# So many scenarios give the first cuts, and the size of the terms.
_ROWS_FOR_SCALE = 64
# Second stages are solved for so many scenarios at once...
_ROWS_AT_ONCE = 2**13
# ...and first for so many that are tightest by the known cuts.
_SUSPECTS = 256


class Cuts(Search):
    """Row generation with cuts, for a linear second stage whose matrices no scenario changes."""

    name = "L-shaped cuts"

    def accepts(self, program: Program) -> bool:
        template = program.template
        is_fixed = isinstance(template, RecourseTemplate) and template.fixed is not None
        return is_fixed and program.has_unique_optimum

    def solve(
        self, program: Program, samples: Samples, near: Design | None, first: Indices
    ) -> Solved | Declined:
        return find_optimum(_generate_cuts, program, samples, near)


def _generate_cuts(
    program: Program, samples: Samples, start: Indices | None, near: Design | None, *, confirm: bool
) -> Solved | Declined:
    """Return the optimum for ``samples``; with ``confirm``, the unique one and a small support."""
    ids, template = samples.at_ranks(np.arange(len(samples))), program.template
    batch = samples.take(ids)
    if not isinstance(template, RecourseTemplate) or (fixed := template.fixed) is None:
        raise TypeError("Cuts need a second stage with fixed matrices.")
    if (limits := read_limits(template, fixed, batch)) is None:
        return Declined.NOT_LINEAR
    cuts = _CutSource(program, fixed, batch, limits)
    model = FixedModel(program.objective, program.hard, program.variables)
    master = replace(program, matrices=Matrices(model, template, like=None))
    solved = _LShaped(master, cuts).solve(samples, None, near, confirm=confirm)
    if isinstance(solved, Declined):
        return solved
    design, support = solved.design, solved.ids
    if len(support) == 0 and design.point is not None:
        # A tolerance is measured on counted scenarios. With no support, one is counted for that.
        position, zero = cuts.find_most_demanding(), np.zeros(1)
        pieces = template.pieces(batches.take(batch, position))
        tolerances = program.subproblem.measure(design.point, pieces, zero, zero).tolerances
        design, support = replace(design, tolerances=tolerances, dual_sizes=zero), ids[position]
    return Solved(design, support)  # No shortfall is below 0, so there is no solve with margins.


def read_limits(template: RecourseTemplate, fixed: FixedRecourse, batch: Batch) -> Array | None:
    """Return each scenario's right-hand sides for a first stage of 0, as a column.

    None if some scenario has other matrices than the ``fixed`` ones.
    """
    point, columns = generic_point(template.variables), []
    origin = Point({key: 0 * value for key, value in point.variables.items()}, {})
    for part in template.parts(batch):
        if not is_linear(stage := template.stage(part)):
            return None
        limits, fits = fixed.limits(stage, origin)
        offsets = -limits[: len(fixed.first_stage)]
        if not (fits.all() and fixed.has_first_stage_of(stage, point, offsets)):
            return None
        columns.append(limits)
    return np.hstack(columns)


class _CutSource(RowSource):
    """A column is a vector of duals. A scenario's shortfall is the largest of its residuals."""

    def __init__(self, program: Program, fixed: FixedRecourse, batch: Batch, limits: Array) -> None:
        super().__init__(batch, np.zeros(0, bool), np.zeros(0, bool))
        self._fixed, self._limits, template = fixed, limits, program.template
        own = {each.id: at for at, each in enumerate(template.variables)}
        edges = np.cumsum([each.size for each in template.variables], dtype=int)
        given = np.hsplit(self._fixed.first_stage, edges)
        slopes = np.hstack(
            [
                given[own[each.id]] if each.id in own else np.zeros((len(given[0]), each.size))
                for each in program.variables
            ]
        )
        self._slopes = np.pad(slopes, ((0, len(self._limits) - len(slopes)), (0, 0)))
        some = self._limits[:, :: 1 + self.count // _ROWS_FOR_SCALE]
        self._sizes = np.median(np.abs(some), axis=1)
        self._duals, self._offsets = np.zeros((0, len(self._limits))), np.zeros((0, self.count))
        self._seen: set[bytes] = set()
        self._met: tuple[Array, Array] | None = None
        self.find_duals(np.zeros(slopes.shape[1]), np.zeros(self.count), _ROWS_FOR_SCALE)
        if not self._seen:
            self._add([np.zeros(len(self._limits))])

    def residuals(self, v: Array, above: float) -> ResidualColumns:
        table = self._offsets + (self._duals @ (self._slopes @ v))[:, None]
        return ResidualColumns(np.arange(len(table)), table, self._noise(self._duals, v))

    def rows(self, positions: Indices, columns: Indices, v: Array) -> Held:
        duals = self._duals[columns]
        A, b = duals @ self._slopes, -self._offsets[columns, positions]
        A[np.abs(A) <= _ROUNDING * (duals @ np.abs(self._slopes))] = 0
        return Held(sparse.csr_array(A), b, positions, columns, columns, 0 * columns, 0 * b)

    def find_most_demanding(self) -> Indices:
        """Return the position of the scenario that is furthest from met with no design at all."""
        return np.atleast_1d(np.minimum(self._limits, 0).sum(axis=0).argmin())

    def find_duals(self, v: Array, paid: Array, count: int | None = None) -> bool:
        """Solve second stages at ``v``. Return whether a violated one gave a new cut."""
        if self._met and np.allclose(np.append(v, paid), np.append(*self._met), _ROUNDING, 0):
            return False
        # Those that are tightest by the known cuts are the likeliest to violate a new one.
        order = np.arange(count or self.count)[: self.count]
        if count is None and self.count > _SUSPECTS:
            table = self.residuals(v, -np.inf).table
            suspects = np.argpartition(table.max(axis=0) - paid, -_SUSPECTS)[-_SUSPECTS:]
            if self._has_new_duals(np.union1d(suspects, table.argmax(axis=1)), v, paid):
                return True
        for part in np.split(order, range(_ROWS_AT_ONCE, len(order), _ROWS_AT_ONCE)):
            if self._has_new_duals(part, v, paid):
                return True
        self._met = (v, paid) if count is None else None
        return False

    def _has_new_duals(self, positions: Indices, v: Array, paid: Array) -> bool:
        limits = self._limits.take(positions, axis=1) - (self._slopes @ v)[:, None]
        new: list[Array] = []
        since = 0
        for columns, found, duals in self._fixed.bunches(limits, self._fixed.known):
            if (found[-1] - paid[positions[columns]]).max() > 0:
                duals = snap_to_zero(duals, _ROUNDING).clip(0)
                if (key := (duals.round(_SAME_DIGITS) + 0.0).tobytes()) not in self._seen:
                    self._seen.add(key)
                    new.append(duals)
            since += bool(new)
            if len(new) >= _ENOUGH_DUALS or since > _PATIENCE + len(new):
                break
        if new:
            self._add(new)
        return bool(new)

    def _add(self, duals: list[Array]) -> None:
        self._duals = np.vstack([self._duals, duals])
        self._offsets = np.vstack([self._offsets, -np.array(duals) @ self._limits])
        self.is_shared = np.zeros(len(self._duals), bool)
        self.is_parallel = ~self.is_shared

    def _noise(self, duals: Array, v: Array) -> Array:
        return np.asarray(_ROUNDING * duals @ (self._sizes + np.abs(self._slopes) @ np.abs(v)))


class _LShaped(Generation):
    """Row generation that solves second stages once the known cuts are met."""

    def __init__(self, master: Program, cuts: _CutSource) -> None:
        super().__init__(master, cuts)
        self._cuts = cuts

    def _find_violated(self, found: Solution) -> Held | None:
        while (more := super()._find_violated(found)) is None:
            if not self._cuts.find_duals(self._decision(found), self._slacks(found)[:-1]):
                break
        return more
