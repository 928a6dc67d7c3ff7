"""The L-shaped method: a linear second stage with fixed matrices, as rows for row generation.

The duals of one violated scenario are feasible for all. They give each scenario an inequality in
the first stage that its own constraints imply, so a support of cuts is a support of scenarios.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from riskcert.samples import Samples, batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES
from riskcert.scenario.cvx.conic import Conic
from riskcert.scenario.cvx.fixed_part import FixedModel, FixedPart
from riskcert.scenario.cvx.residuals import Array, Point, generic_point, snap_to_zero
from riskcert.scenario.recourse.bases import FixedRecourse, is_linear
from riskcert.scenario.recourse.simplex import typical_size
from riskcert.scenario.recourse.template import RecourseTemplate
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.generation import Generation
from riskcert.scenario.search.matrices import Matrices
from riskcert.scenario.search.outcome import Declined, Solved
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.rows import Held, ResidualColumns, RowSource
from riskcert.scenario.search.searches import Search
from riskcert.scenario.search.support import find_optimum
from riskcert.scenario.solvers.backends import solve_conic
from riskcert.scenario.solvers.limits import limited, seconds_left
from riskcert.scenario.solvers.rough import with_free_columns
from riskcert.scenario.solvers.solution import Solution

# A number below this share of its terms is rounding, and is taken as 0.
_ROUNDING = 1e-13
# Two vectors of duals are the same cut if they agree to so many decimals.
_SAME_DIGITS = 9
# A round ends with one new cut for each entry of the first stage, and at least this many...
_ENOUGH_DUALS = 6
# ...or once it has some, after this many suspects that gave none, or this many bases in a pass.
_IDLE_SUSPECTS = 1
_IDLE_BASES = 6
# While it has none, so many suspects are tried before a pass over all scenarios.
_MOST_MISSES = 30
# So many scenarios give the size of the terms.
_ROWS_FOR_SCALE = 64
# Second stages are solved for so many limits at once, which take 2 MB.
_VALUES_AT_ONCE = 2**18
# Limits are loosened by this share more than a cut needs, so that rounding does not bring it back.
_BEYOND = 1e-6
# Solving for whole scenarios takes about as long as finding this many cuts for each of them.
_CUTS_PER_WHOLE_SCENARIO = 12
# A cut with less of its weight on the user's rows is mostly bounds, and would magnify rounding.
_LEAST_WEIGHT = 1e-3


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
    solved = _LShaped(master, cuts, confirm=confirm).solve(samples, None, near, confirm=confirm)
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
    return columns[0] if len(columns) == 1 else np.hstack(columns)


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
        # Each cut's duals, its offset in every scenario, and the scenario and size of the largest.
        self._duals, self._offsets = np.zeros((0, len(limits))), list[Array]()
        self._worst, self._deepest = NO_INDICES, np.zeros(0)
        self._seen: set[bytes] = set()
        self._met: tuple[Array, Array] | None = None
        self._simplex, self._enough = fixed.start_simplex(), max(_ENOUGH_DUALS, slopes.shape[1])
        self._suspects = self.find_most_demanding()
        if not self._peel(self._suspects, np.zeros(len(limits)), np.zeros(self.count)):
            self._add([np.zeros(len(self._limits))])

    def residuals(self, v: Array, above: float) -> ResidualColumns:
        moved, noise = self._duals @ (self._slopes @ v), self._noise(self._duals, v)
        columns = np.flatnonzero(~(self._deepest + moved < above * noise))
        table = np.reshape(
            [self._offsets[each] + moved[each] for each in columns], (-1, self.count)
        )
        return ResidualColumns(columns, table, noise[columns])

    def rows(self, positions: Indices, columns: Indices, v: Array) -> Held:
        duals = self._duals[columns]
        offsets = [self._offsets[cut][at] for cut, at in zip(columns, positions, strict=True)]
        A, b = duals @ self._slopes, -np.array(offsets)
        A[np.abs(A) <= _ROUNDING * (duals @ np.abs(self._slopes))] = 0
        return Held(sparse.csr_array(A), b, positions, columns, columns, 0 * columns, 0 * b)

    def find_most_demanding(self) -> Indices:
        """Return the position of the scenario that is furthest from met with no design at all."""
        return np.atleast_1d(np.minimum(self._limits, 0).sum(axis=0).argmin())

    def find_duals(self, v: Array, paid: Array, *, in_all: bool) -> bool:
        """Solve second stages at ``v``. Return whether a violated one gave a new cut.

        Only likely scenarios are tried, unless ``in_all`` asks for the rest too.
        """
        shift = self._slopes @ v
        if self._is_met(shift, paid):
            return False
        # Those that are tightest by the known cuts are the likeliest to violate a new one.
        tightest = self._worst[np.argsort(-self._deepest - self._duals @ shift)]
        suspects = np.concatenate([self._suspects[:1], tightest, self._suspects])
        if self._peel(suspects, shift, paid):
            return True
        if not in_all:
            return False
        step = _VALUES_AT_ONCE // len(shift)
        for start in range(0, self.count, step):
            if self._search(np.arange(start, min(start + step, self.count)), shift, paid):
                return True
        self._met = shift, paid
        return False

    def add_from_whole(self, master: Conic, part: FixedPart, positions: Indices) -> None:
        """Solve ``master`` with these whole scenarios, and add the cuts that fix its optimum."""
        A, count = self._fixed.A[:, :-1], len(positions)
        first = part.in_columns(sparse.csr_array(np.tile(self._slopes, (count, 1))))
        rows = sparse.hstack([first, sparse.block_diag([sparse.csr_array(A)] * count)])
        limits = self._limits[:, positions].T.ravel()
        whole = with_free_columns(master, count * A.shape[1]).with_rows(rows, limits)
        with limited({}, seconds_left()):  # The user's options are for the first stage alone.
            found = solve_conic(whole, None, break_ties=False)
        new: list[Array] = []
        for own in [] if found.failure else found.duals[-len(limits) :].reshape(count, -1):
            for duals in _surround(own, A):
                if (weight := -duals @ self._fixed.A[:, -1]) > _LEAST_WEIGHT * duals.sum():
                    self._note_cut(duals / weight, new)
        self._add(new)

    def _is_met(self, shift: Array, paid: Array) -> bool:
        """Return whether every scenario was met with this ``shift`` and slack, but for rounding."""
        if (earlier := self._met) is None:
            return False
        sizes = self._sizes + np.abs(shift) + typical_size(self._limits[:, 0])
        is_same = np.abs(shift - earlier[0]) <= _ROUNDING * sizes
        return bool(is_same.all()) and np.allclose(paid, earlier[1], _ROUNDING, 0)

    def _peel(self, positions: Indices, shift: Array, paid: Array) -> bool:
        """Take several cuts from each of the first scenarios. Return whether any is new.

        One solve shows only a scenario's worst shortage. So the limits are loosened by just enough
        to meet each new cut, and the next solve shows another shortage.
        """
        new: list[Array] = []
        misses = 0
        for position in list(dict.fromkeys(positions)):
            limits, before = self._limits[:, position] - shift, len(new)
            for duals in new:
                limits = self._loosen(limits, duals, paid[position])
            while len(new) < self._enough and (optimum := self._simplex.solve(limits)):
                if optimum[0][-1] <= paid[position] or not self._note_cut(optimum[1], new):
                    break
                limits = self._loosen(limits, new[-1], paid[position])
            if len(new) == before:
                misses += 1
            else:
                self._suspects = np.append(position, self._suspects)
            if len(new) >= self._enough or misses > (_IDLE_SUSPECTS if new else _MOST_MISSES):
                break
        return self._add(new)

    def _loosen(self, limits: Array, duals: Array, paid: float) -> Array:
        """Return ``limits`` with the user's rows in a cut moved so far that the cut is met."""
        shortfall = max(-duals @ limits - paid, 0) * (1 + _BEYOND)
        return np.asarray(limits - shortfall * (duals > 0) * self._fixed.A[:, -1])

    def _search(self, positions: Indices, shift: Array, paid: Array) -> bool:
        """Solve for all these scenarios, or until some give new cuts. Return whether any did."""
        limits = self._limits.take(positions, axis=1) - shift[:, None]
        met, _ = self._fixed.project(limits)
        positions, limits = np.delete(positions, met), np.delete(limits, met, axis=1)
        new: list[Array] = []
        since = 0
        for columns, found, duals in self._fixed.bunches(limits, self._fixed.known):
            excess = found[-1] - paid[positions[columns]]
            if excess.max() > 0 and self._note_cut(duals, new):
                self._suspects = np.append(positions[columns[excess.argmax()]], self._suspects)
            since += bool(new)
            if len(new) >= self._enough or since > _IDLE_BASES + len(new):
                break
        return self._add(new)

    def _note_cut(self, duals: Array, new: list[Array]) -> bool:
        """Return whether ``duals`` are a cut not seen before, and if so add them to ``new``."""
        duals = snap_to_zero(duals, _ROUNDING).clip(0)
        if (key := (duals.round(_SAME_DIGITS) + 0.0).tobytes()) in self._seen:
            return False
        self._seen.add(key)
        new.append(duals)
        return True

    def _add(self, duals: list[Array]) -> bool:
        """Add these cuts for every scenario, and return whether there are any."""
        if not duals:
            return False
        self._duals = np.vstack([self._duals, duals])
        used = np.flatnonzero(np.any(duals, axis=0))
        offsets = -np.array(duals)[:, used] @ self._limits[used]
        self._offsets.extend(offsets)
        self._worst = np.append(self._worst, offsets.argmax(axis=1))
        self._deepest = np.append(self._deepest, offsets.max(axis=1))
        self.is_shared = np.zeros(len(self._duals), bool)
        self.is_parallel = ~self.is_shared
        return True

    def _noise(self, duals: Array, v: Array) -> Array:
        return np.asarray(_ROUNDING * duals @ (self._sizes + np.abs(self._slopes) @ np.abs(v)))


class _LShaped(Generation):
    """Row generation that solves second stages once the known cuts are met."""

    def __init__(self, master: Program, cuts: _CutSource, *, confirm: bool) -> None:
        super().__init__(master, cuts)
        # The tie-break may move the design, so a pass over all scenarios waits for it. Under a
        # penalty the search itself needs every violated scenario.
        self._cuts, self._in_all = cuts, not confirm or master.penalty is not None
        self._cuts_before = 0

    def _confirm(self, rough: Solution, near: Design | None) -> Solution | Declined:
        self._in_all = True
        return super()._confirm(rough, near)

    def _find_violated(self, found: Solution) -> Held | None:
        while (more := super()._find_violated(found)) is None:
            v, paid = self._decision(found), self._slacks(found)[:-1]
            if not self._cuts.find_duals(v, paid, in_all=self._in_all):
                break
            self._solve_in_whole_if_due()
        return more

    def _solve_in_whole_if_due(self) -> None:
        """Solve for the binding scenarios in whole, if their cuts have cost as much as that would.

        One second stage may have thousands of facets near the optimum, and a round finds few.
        """
        held, cuts = self.held, self._cuts
        binding = held[held.duals != 0].scenarios
        since = len(cuts.is_shared) - self._cuts_before
        is_due = 0 < _CUTS_PER_WHOLE_SCENARIO * len(binding) <= since
        if is_due and self._program.penalty is None:
            master = self.extensible.whole(self.added(held[~np.isin(held.owners, binding)]))
            cuts.add_from_whole(master, self._matrices.fixed, binding)
            self._cuts_before = len(cuts.is_shared)


def _surround(duals: Array, A: Array) -> Array:
    """Return cuts on the rows that have ``duals``, with those in the middle of their cone.

    Each is at least 0 and cancels the recourse's matrix ``A``, so it is valid for any ``duals``.
    Together they fix a vertex, where ``duals`` alone would only fix its cost.
    """
    rows = np.flatnonzero(duals > 0)
    terms = (duals[rows, None] * A[rows])[:, A[rows].any(axis=0)]
    if not terms.size:
        return np.eye(len(duals))[rows]
    # The factors on the duals with which the recourse still cancels. For exact duals, ones do.
    factors = linalg.null_space((terms / np.abs(terms).max(axis=0)).T)
    centre = factors @ factors.sum(axis=0)
    if not np.all(centre > 1 / 2):
        return np.zeros((0, len(duals)))
    sideways = (factors @ linalg.null_space(factors.sum(axis=0)[None])).T
    steps = np.vstack([sideways, -sideways])
    steps /= (-steps / centre).max(axis=1, keepdims=True)
    cuts = np.zeros((1 + len(steps), len(duals)))
    cuts[:, rows] = duals[rows] * np.vstack([centre, centre + steps])
    return cuts
