"""Row generation: give the solver single violated inequalities, not whole scenarios.

A warm solver finds the rows that matter. They are then solved for from cold, with the tie-break,
and that solution is the design once no scenario violates it.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from riskcert.samples import Samples, batches
from riskcert.samples.batches import Indices
from riskcert.samples.block import NO_INDICES
from riskcert.samples.keys import row_keys
from riskcert.scenario.cvx.affine import MismatchError, features, scenarios_like
from riskcert.scenario.cvx.linear import entries
from riskcert.scenario.cvx.residuals import Array, anywhere
from riskcert.scenario.search.design import SAME_DECISION, Design
from riskcert.scenario.search.picks import Solved
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.rows import NOBODY, AffineRows, CalledRows, Held, RowSource
from riskcert.scenario.search.shrinking import fewest_owners
from riskcert.scenario.solvers.added_rows import Added
from riskcert.scenario.solvers.faults import Failure, RowFault, UnconfirmedError, conflict_among
from riskcert.scenario.solvers.solution import Solution

_TYPICAL_ROWS, _TYPICAL_SCENARIOS = 256, 16
_FEWEST_ADDED, _LONG = 16, 1000
_ROUNDS_THAT_DROP_SLACK = 40
# A residual within this many times its noise of 0 may stand in for a row that has a dual.
_ACTIVE = 1e3

_log = logging.getLogger(__name__)


def generate(
    program: Program, samples: Samples, near: Design | None, *, exact: bool = True
) -> Solved:
    """Return the optimum for ``samples``, which fit in memory, and a small support if ``exact``."""
    ids = samples.at_ranks(np.arange(len(samples)))
    batch, form = samples.take(ids), program.matrices and program.matrices.form
    generation = Generation(
        program, AffineRows(form, batch) if form else CalledRows(program, batch)
    )
    design, positions = generation.optimum(samples, near, near, exact)
    return Solved(design, ids[positions], again=generation.with_margins)


class Generation:
    """The rows that are held for the scenarios of one ``source``."""

    def __init__(self, program: Program, source: RowSource, held: Held | None = None) -> None:
        if program.matrices is None:
            raise TypeError("Rows need a program whose scenarios make linear inequalities.")
        self._program, self._source, self._matrices = program, source, program.matrices
        self._entries = program.matrices.fixed.entries
        self.extensible = program.matrices.extensible(program.solver, program.penalty)
        self.held = Held.none(self._entries.shape[0]) if held is None else held
        self._anywhere = entries(anywhere(program.variables), program.variables)
        # Where a pass costs more than a solve, more rows a round save passes.
        is_long = source.count > _LONG * program.dimension
        self._step = max(_FEWEST_ADDED, program.dimension) * (3 if is_long else 1)

    def optimum(
        self, samples: Samples, start: Design | None, near: Design | None, exact: bool
    ) -> tuple[Design, Indices]:
        """Return the `design` of a `search` from ``start``. Errors name rows of ``samples``."""
        try:
            found = self.search(start)
            if exact or found.failure:
                found = self.confirm(found, near)
        except RowFault as fault:
            raise fault.in_rows(samples.rows(samples.at_ranks(np.arange(len(samples))))) from None
        return self.design(found)

    def search(self, near: Design | None) -> Solution:
        """Find an optimum roughly, from the rows that are tightest at a design ``near`` it."""
        solve, may_drop = self.extensible.search(self._typical)
        if near is not None and near.point is not None:
            self.held = self._tightest(near)
        return self.grow(lambda: solve(self.added(self.held)), may_drop=may_drop)

    def confirm(self, rough: Solution, near: Design | None) -> Solution:
        """Solve from cold for as few scenarios as give the optimum. More rounds may be needed."""
        spare = self.held
        if not rough.failure and not (near and near.failure):
            self.held = self._fewest(rough)
        found = self._exactly(
            None if rough.failure else rough.duals[: len(self.extensible.conic.b)]
        )
        is_open = bool(found.failure) or self.add_violated(found)
        if is_open and not found.failure:  # Rounding alone often adds a row or two.
            found = self._exactly()
            is_open = bool(found.failure) or self.add_violated(found)
        if is_open:
            self.held += spare
            found = self.grow(self._exactly)
            fewer = self.held if found.failure else self._fewest(found)
        else:
            fewer = self.held[self.held.duals != 0]
        is_screened = False  # Whether ``fewer`` is simply the rows that have duals.
        while not found.failure and len(fewer.scenarios) < len(self.held.scenarios):
            before, self.held = self.held, fewer
            again = self.grow(self._exactly)
            if again.failure or not self._is_same(again, found):
                raise UnconfirmedError
            if len(self.held.scenarios) >= len(before.scenarios):
                self.held, again = before, found
                if is_screened:
                    break
            found, fewer, is_screened = again, self.held[self.held.duals != 0], True
        if found.failure is Failure.INFEASIBLE:
            raise self.conflict()
        if found.failure is not Failure.UNBOUNDED and not found.ties_broken:
            raise UnconfirmedError
        return found

    def grow(self, solve: Callable[[], Solution], *, may_drop: bool = False) -> Solution:
        """Solve, add the worst rows and solve again, until none is violated."""
        rounds = 0
        while len((found := solve()).x):
            self.held = held = self.held.with_duals(found.duals)
            if (more := self._violated(found)) is None:
                break
            rounds += 1
            _log.info(
                "round %d: %d rows are held, and %d more violated", rounds, len(held), len(more)
            )
            if may_drop and rounds < _ROUNDS_THAT_DROP_SLACK and len(held) > 2 * self._step:
                slack = held.b - held.A @ self._decision(found)
                slack /= np.maximum(abs(held.A).sum(axis=1), 1e-300)
                held = held[(held.duals != 0) | (slack <= np.sort(slack)[3 * self._step // 2])]
            self.held = held + more
        return found

    def add_violated(self, found: Solution) -> bool:
        """Hold the worst rows that ``found`` violates; return whether there are any."""
        if (more := self._violated(found)) is not None:
            self.held += more
        return more is not None

    def added(self, held: Held, margins: Array | None = None) -> Added:
        """Return ``held`` in the solver's columns. Slacks are numbered as their owners appear."""
        slacks = np.full(len(held), -1)
        if self._program.penalty is not None:
            owned = held.owners != NOBODY
            _, first, which = np.unique(held.owners[owned], return_index=True, return_inverse=True)
            slacks[owned] = np.argsort(np.argsort(first))[which]
        b = held.b if margins is None else held.b - margins[held.components]
        return Added(self._matrices.fixed.in_columns(held.A), b, slacks, held.duals)

    def conflict(self) -> Exception:
        """Return the error that names a few scenarios whose rows cannot all be met."""
        held, scenarios = self.held, self.held.scenarios

        def is_infeasible(kept: Indices) -> bool:
            rows = held[np.isin(held.owners, np.append(scenarios[kept], NOBODY))]
            return self.extensible.exactly(self.added(rows)).failure is Failure.INFEASIBLE

        if NOBODY in held.owners and is_infeasible(NO_INDICES):
            return UnconfirmedError()  # Whole scenarios will show who is at fault.
        if isinstance(error := conflict_among(len(scenarios), is_infeasible), RowFault):
            error.positions = scenarios[error.positions]
        return error

    def design(
        self, found: Solution, *, is_final: bool = True, everyone: bool = False
    ) -> tuple[Design, Indices]:
        """Return the design, measured by the callable, and the scenarios that it was measured on.

        Those are the ones that own a row, or else ``everyone``.
        """
        program, held = self._program, self.held
        positions = np.arange(self._source.count) if everyone else held.scenarios
        if len(found.x) == 0:
            return Design.missing(found.failure or Failure.INACCURATE), positions
        point = program.point(self._decision(found), rounded=is_final)
        batch = batches.take(self._source.batch, positions)
        pieces = program.template.pieces(batch)
        if isinstance(self._source, AffineRows) and (form := self._matrices.form) and pieces:
            # The last pass compares them at the design. These rows must be the same everywhere.
            elsewhere = anywhere(program.variables)
            residuals = program.template.residuals(elsewhere, pieces, len(positions))
            if not form.agrees(elsewhere, features(batch), residuals).all():
                raise MismatchError
        owned = held.owners != NOBODY
        strengths = np.abs(found.balanced_duals[len(found.balanced_duals) - len(held) :])
        places = np.searchsorted(positions, held.owners[owned])
        design = program.design(
            point,
            pieces,
            self._paid(found)[positions],
            np.bincount(places, strengths[owned], len(positions)),
            failure=found.failure,
            ties_broken=found.ties_broken,
            duals=self._matrices.fixed.duals(found.x, found.prices) if is_final else {},
        )
        if len(held) and not len(positions):
            design = self._measured_on_shared(design)
        return design, positions

    def with_margins(self, margins: Array) -> Design:
        """Solve for the same rows, each tightened by the margin of its component."""
        return self.design(self.extensible.exactly(self.added(self.held, margins)))[0]

    def _exactly(self, guessed: Array | None = None) -> Solution:
        """Solve with the rows in the order of their content, which fixes the rounding."""
        held, scenarios = self.held, self.held.scenarios
        if len(scenarios):
            keys = row_keys(batches.take(self._source.batch, scenarios))
            if self.extensible.is_interior:
                # That method finds its units by slack rows: take each row of the next scenario.
                order, holding = np.argsort(keys), held[(held.duals != 0) & (held.owners != NOBODY)]
                after = scenarios[np.roll(order, -1)][np.argsort(order)]
                if len(holding):
                    positions = after[np.searchsorted(scenarios, holding.owners)]
                    held += self._source.rows(positions, holding.columns, self._anywhere)
            places = np.searchsorted(scenarios, held.owners, side="right")
            self.held = held[np.lexsort((held.branches, np.append(np.uint64(0), keys)[places]))]
        found = self.extensible.exactly(self.added(self.held), guessed)
        if len(found.x):
            self.held = self.held.with_duals(found.duals)
        return found

    def _decision(self, found: Solution) -> Array:
        return np.asarray(self._entries @ found.x[: self._entries.shape[1]])

    def _is_same(self, first: Solution, second: Solution) -> bool:
        one, other = self._decision(first), self._decision(second)
        return bool(np.abs(one - other).max() <= SAME_DECISION * np.abs(other).max())

    def _paid(self, found: Solution) -> Array:
        """Return each scenario's slack, and a last 0 for `NOBODY`."""
        paid = np.zeros(self._source.count + 1)
        if self._program.penalty is not None:
            owners = self.held.owners[self.held.owners != NOBODY]
            first = np.sort(np.unique(owners, return_index=True)[1])
            paid[owners[first]] = found.x[self._entries.shape[1] :]
        return paid

    def _violated(self, found: Solution) -> Held | None:
        """Return the worst rows that ``found`` violates by more than the solver's own error."""
        source, held, v, paid = self._source, self.held, self._decision(found), self._paid(found)
        if source.count == 0:
            return None
        columns, table, noise = source.residuals(v, 1)
        if paid.any():
            table -= ~source.is_shared[columns, None] * paid[:-1]
        errors, missed = np.zeros(len(source.is_shared)), held.A @ v - held.b - paid[held.owners]
        np.maximum.at(errors, held.columns, 2 * missed)
        limits = noise + errors[columns]
        if not (live := table.max(axis=1) > limits).any():
            return None
        if not live.all():
            columns, table, limits = columns[live], table[live], limits[live]
        step = max(self._step, len(held[held.duals != 0].scenarios)) if paid.any() else self._step
        more = source.rows(*self._worst(columns, table, limits, step), v)
        return None if np.isin(more.keys, held.keys).all() else more

    def _worst(
        self, columns: Indices, table: Array, limits: Array, count: int
    ) -> tuple[Indices, Indices]:
        """Return about ``count`` scenarios and columns: each column's worst above its limit."""
        scenarios, has_slack = table.shape[1], self._program.penalty is not None
        each = min(math.ceil(count / len(columns)), scenarios)
        if each == 1 or has_slack or self._source.is_parallel[columns].all():
            worst = table.argmax(axis=1)[:, None]
        else:
            worst = np.argpartition(table, scenarios - each, axis=1)[:, scenarios - each :]
        which, rank = np.nonzero(np.take_along_axis(table, worst, axis=1) > limits[:, None])
        positions = worst[which, rank]
        if has_slack:  # A scenario's slack covers all its rows, so its worst one says the most.
            excess = table - np.maximum(limits, 0)[:, None]
            excess[self._source.is_shared[columns]] = -np.inf
            own, largest = excess.argmax(axis=0), excess.max(axis=0)
            first = np.argsort(-largest)[:count]
            first = first[table[own[first], first] > limits[own[first]]]
            positions, which = np.unique(
                [np.append(positions, first), np.append(which, own[first])], axis=1
            )
        return positions, columns[which]

    def _tightest(self, design: Design) -> Held:
        """Return the rows that will probably hold an optimum near ``design`` in place."""
        v = entries(design.point, self._program.variables)
        columns, table, noise = self._source.residuals(v, -np.inf)
        near = table.max(axis=1) >= -0.2 * _range(table) - _ACTIVE * noise
        if design.failure or not near.any():
            near[:] = True
        count = 2 * self._step
        if self._program.penalty is not None:
            count += int(1.5 * np.count_nonzero((table > noise[:, None]).any(axis=0)))
        limits = np.full(near.sum(), -np.inf)
        return self._source.rows(*self._worst(columns[near], table[near], limits, count), v)

    def _typical(self) -> Added:
        """Return some rows from all over the scenarios and the constraints, to show their units."""
        source, width = self._source, len(self._source.is_shared)
        count = min(max(width, _TYPICAL_SCENARIOS), _TYPICAL_ROWS)
        positions = np.linspace(0, source.count - 1, _TYPICAL_SCENARIOS).astype(np.int64)
        columns = np.arange(count) * width // count
        return self.added(source.rows(np.resize(positions, count), columns, self._anywhere))

    def _fewest(self, found: Solution) -> Held:
        """Return rows that hold ``found`` in place, of as few scenarios as can be found."""
        # A scenario that is paid for is needed in any case, and keeps its duals.
        holding, paid = self.held[self.held.duals != 0], self._paid(found)
        is_paid = paid[holding.owners] != 0
        violated, holding = holding[is_paid], holding[~is_paid]
        if len(scenarios := holding.scenarios) == 0:
            return violated + holding
        v = self._decision(found)
        columns, table, noise = self._source.residuals(v, -_ACTIVE)
        active = (table >= -_ACTIVE * noise[:, None]) & (paid[:-1] == 0)
        # A scenario that is tight in more places than others may replace several of them.
        counts = active.sum(axis=0)
        busiest = np.argsort(-counts, kind="stable")[: len(scenarios)]
        candidates = np.union1d(
            scenarios, busiest[counts[busiest] > counts[paid[:-1] == 0].min() + 1]
        )
        which, places = np.nonzero(active[:, candidates])
        conic = self.extensible.conic
        if (
            len(which) == len(holding) <= self._program.dimension
            and len(conic.b) == conic.equalities
        ):
            return violated + holding  # Every tight row has a dual.
        rows = (
            holding + self._source.rows(candidates[places], columns[which], v)
            if len(which)
            else holding
        )
        duals = fewest_owners(conic, found, self.added(rows), rows.owners, self._program.penalty)
        return violated + replace(rows, duals=duals)[duals != 0]

    def _measured_on_shared(self, design: Design) -> Design:
        """Give a design that no scenario holds in place the tolerances of the rows that do."""
        program, like = self._program, self._source.batch
        origin = scenarios_like(like, np.zeros((1, batches.numbers_per_row(like))))
        measured = program.design(
            design.point, program.template.pieces(origin), np.zeros(1), np.zeros(1)
        )
        is_held = np.isin(np.arange(program.template.width), self.held.components)
        kept = {
            name: getattr(measured.tolerances, name) * is_held for name in ("tolerance", "error")
        }
        return replace(design, tolerances=replace(measured.tolerances, **kept))


def _range(table: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nan_to_num(np.ptp(table[:, :64], axis=1)))
