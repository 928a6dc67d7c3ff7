"""The L-shaped method: a linear second stage with fixed matrices, as rows for row generation.

The duals of one violated scenario are feasible for all. They give each scenario an inequality in
the first stage that its own constraints imply, so a support of cuts is a support of scenarios.
"""

import copy
from dataclasses import replace

import numpy as np
from scipy import sparse

from riskcert.samples import Samples, batches
from riskcert.samples.batches import Batch, Indices
from riskcert.scenario.cvx.fixed_part import FixedModel
from riskcert.scenario.cvx.linear import NotLinearError
from riskcert.scenario.cvx.residuals import Array, Point, anywhere, snapped
from riskcert.scenario.recourse.bases import FixedRecourse, is_linear
from riskcert.scenario.recourse.template import RecourseTemplate
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.generation import Generation
from riskcert.scenario.search.matrices import Matrices
from riskcert.scenario.search.picks import Solved
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.rows import Held, Residuals, RowSource
from riskcert.scenario.solvers.solution import Solution

_ROUNDING, _SAME_DIGITS = 1e-13, 9
# A pass ends early with this many new duals, or this many bases after the first of them.
_ENOUGH_DUALS, _PATIENCE = 6, 6
_ROWS_FOR_SCALE, _ROWS_AT_ONCE, _SUSPECTS = 64, 2**13, 256


def by_cuts(
    program: Program,
    samples: Samples,
    start: Indices | None,
    near: Design | None,
    exact: bool = True,
) -> Solved:
    """Return the optimum for ``samples``, which fit in memory, and a small support if ``exact``."""
    template = program.template
    if not isinstance(template, RecourseTemplate) or not program.has_unique_optimum:
        raise NotLinearError
    ids = samples.at_ranks(np.arange(len(samples)))
    batch, master = samples.take(ids), copy.copy(program)
    cuts = Cuts(program, template, batch)
    model = FixedModel(program.objective, program.hard, program.variables)
    master.matrices = Matrices(model, template, batch, may_be_affine=False)
    design, positions = _LShaped(master, cuts).optimum(samples, None, near, exact)
    if len(positions) == 0 and design.point is not None:
        # Only a scenario shows the units of a tolerance, so one is counted for that.
        positions, none = cuts.most_demanding(), np.zeros(1)
        pieces = template.pieces(batches.take(batch, positions))
        design = replace(
            design,
            tolerances=program.design(design.point, pieces, none, none).tolerances,
            dual_sizes=none,
        )
    return Solved(design, ids[positions])


class Cuts(RowSource):
    """A column is a vector of duals. A scenario's shortfall is the largest of its residuals."""

    def __init__(self, program: Program, template: RecourseTemplate, batch: Batch) -> None:
        super().__init__(batch, np.zeros(0, bool), np.zeros(0, bool))
        if template.fixed is None:
            raise NotLinearError
        self._fixed: FixedRecourse = template.fixed
        self._limits = np.hstack(
            [self._at_origin(template, each) for each in template.parts(batch)]
        )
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

    def residuals(self, v: Array, above: float) -> Residuals:
        table = self._offsets + (self._duals @ (self._slopes @ v))[:, None]
        return Residuals(np.arange(len(table)), table, self._noise(self._duals, v))

    def rows(self, positions: Indices, columns: Indices, v: Array) -> Held:
        duals = self._duals[columns]
        A, b = duals @ self._slopes, -self._offsets[columns, positions]
        A[np.abs(A) <= _ROUNDING * (duals @ np.abs(self._slopes))] = 0
        return Held(sparse.csr_array(A), b, positions, columns, columns, 0 * columns, 0 * b)

    def most_demanding(self) -> Indices:
        """Return the position of the scenario that is furthest from met with no design at all."""
        return np.atleast_1d(np.minimum(self._limits, 0).sum(axis=0).argmin())

    def find_duals(self, v: Array, paid: Array, count: int | None = None) -> bool:
        """Solve second stages at ``v``. Return whether any that is short has shown new duals."""
        if self._met and np.allclose(np.append(v, paid), np.append(*self._met), _ROUNDING, 0):
            return False
        # Those that are tightest by the known cuts are the likeliest to be short by another.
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
                duals = snapped(duals, _ROUNDING).clip(0)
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

    def _at_origin(self, template: RecourseTemplate, batch: Batch) -> Array:
        """Return the limits for a first stage of 0, if every scenario has the fixed matrices."""
        stage, fixed, point = template.stage(batch), self._fixed, anywhere(template.variables)
        if not is_linear(stage):
            raise NotLinearError
        origin = Point({key: 0 * value for key, value in point.variables.items()}, {})
        limits, fits = fixed.limits(stage, origin)
        offsets = -limits[: len(fixed.first_stage)]
        if not (fits.all() and fixed.has_first_stage_of(stage, point, offsets)):
            raise NotLinearError
        return limits


class _LShaped(Generation):
    """Row generation that solves second stages once the known cuts are met."""

    def __init__(self, master: Program, cuts: Cuts) -> None:
        super().__init__(master, cuts)
        self._cuts = cuts

    def _violated(self, found: Solution) -> Held | None:
        while (more := super()._violated(found)) is None:
            if not self._cuts.find_duals(self._decision(found), self._paid(found)[:-1]):
                break
        return more
