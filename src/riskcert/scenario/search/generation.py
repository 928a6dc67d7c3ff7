"""Row generation: give the solver single violated inequalities, not whole scenarios.

A warm solver finds the rows that matter. They are then solved for from cold, with the tie-break,
and that solution is the design once no scenario violates it.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from riskcert.errors import RiskcertError
from riskcert.samples import Samples, batches
from riskcert.samples.batches import Indices
from riskcert.samples.block import NO_INDICES
from riskcert.samples.keys import row_keys
from riskcert.scenario.cvx.affine import features, scenarios_like
from riskcert.scenario.cvx.linear import entries
from riskcert.scenario.cvx.residuals import Array, generic_point
from riskcert.scenario.cvx.template import Piece
from riskcert.scenario.search.design import SAME_DECISION, Design
from riskcert.scenario.search.outcome import Declined, Solved
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.rows import NOBODY, CallableSource, Held, MatrixSource, RowSource
from riskcert.scenario.search.shrinking import fewest_owners
from riskcert.scenario.solvers.added_rows import Added
from riskcert.scenario.solvers.faults import Failure, RowFault, conflict_among
from riskcert.scenario.solvers.solution import Solution

# The solver is scaled by at most so many rows, which come from so many scenarios.
_TYPICAL_ROWS = 256
_TYPICAL_SCENARIOS = 16
# A round adds one row for each variable, and at least so many.
_FEWEST_ADDED = 16
# With more scenarios than this for each variable, a pass over them costs more than a solve.
_MANY_PER_VARIABLE = 1000
# Dropping slack rows keeps subproblems small, but could cycle. So only the first rounds do it.
_ROUNDS_THAT_DROP_SLACK = 40
# A residual within this many times its noise of 0 may stand in for a row that has a dual.
_ACTIVE = 1e3

_log = logging.getLogger(__name__)


def generate_rows(
    program: Program, samples: Samples, start: Indices | None, near: Design | None, *, confirm: bool
) -> Solved | Declined:
    """Return the optimum for ``samples``; with ``confirm``, the unique one and a small support.

    ``start`` is not used: the design ``near`` shows single rows, which is more precise.
    """
    batch, form = samples.take(samples.at_ranks(np.arange(len(samples)))), program.form
    source = CallableSource(program, batch) if form is None else MatrixSource(form, batch)
    return Generation(program, source).solve(samples, near, near, confirm=confirm)


class Generation:
    """Row generation for the scenarios of one ``source``.

    Attributes:
        held: The rows that the solver is given.
        extensible: The objective and the hard constraints, ready to be solved with such rows.
    """

    def __init__(self, program: Program, source: RowSource, held: Held | None = None) -> None:
        if program.matrices is None:
            raise TypeError("Rows need a program whose scenarios make linear inequalities.")
        self._program, self._source, self._matrices = program, source, program.matrices
        self._entries = program.matrices.fixed.entries
        self.extensible = program.matrices.extensible(program.solver, program.penalty)
        self.held = Held.none(self._entries.shape[0]) if held is None else held
        self._anywhere = entries(generic_point(program.variables), program.variables)
        # Where passes are the larger cost, adding more rows in each round saves some of them.
        is_long = source.count > _MANY_PER_VARIABLE * program.dimension
        self._step = max(_FEWEST_ADDED, program.dimension) * (3 if is_long else 1)

    def solve(
        self, samples: Samples, start: Design | None, near: Design | None, *, confirm: bool
    ) -> Solved | Declined:
        """Return the optimum for the source, whose scenarios are the ``samples`` in their order.

        Args:
            start: A design whose tightest rows are held first.
            near: The design of an earlier try. If that was unbounded, no row is dropped at first.
            confirm: Whether the tie-break and a small support are needed.
        """
        ids, source = samples.at_ranks(np.arange(len(samples))), self._source
        try:
            found = source.declined or self._search(start)
            if isinstance(found, Solution) and not source.declined and (confirm or found.failure):
                found = self._confirm(found, near)
            if isinstance(found := source.declined or found, Declined):
                return found
            if found.failure is Failure.INFEASIBLE:
                if NOBODY in self.held.owners and self._is_infeasible(NO_INDICES):
                    return Declined.NO_CULPRIT
                raise self.find_conflict()
        except RowFault as fault:
            raise fault.among(samples, ids) from None
        positions = self.held.scenarios
        pieces = self._read_pieces(positions) if len(found.x) else []
        if not self._agrees_with_callable(positions, pieces):
            return Declined.MISMATCH
        design, _ = self.measure(found, pieces=pieces)
        return Solved(
            design, ids[positions], with_margins=partial(self.with_margins, pieces=pieces)
        )

    def _search(self, near: Design | None) -> Solution:
        """Return a rough optimum by a warm solver, from the rows that are tightest ``near`` it."""
        solve, may_drop = self.extensible.search(self._take_typical)
        if near is not None and near.point is not None:
            self.held = self._take_tightest(near)
        return self.grow(lambda: solve(self.added(self.held)), may_drop=may_drop)

    def _confirm(self, rough: Solution, near: Design | None) -> Solution | Declined:
        """Return the optimum, solved from cold for as few scenarios as give it."""
        spare = self.held
        if not rough.failure and not (near and near.failure):
            self.held = self._choose_fewest(rough)
        hard_duals = None if rough.failure else rough.duals[: len(self.extensible.conic.b)]
        found = self._solve_cold(hard_duals)
        needs_more = bool(found.failure) or self.add_violated(found)
        if needs_more and not found.failure:  # Rounding alone often adds a row or two.
            found = self._solve_cold()
            needs_more = bool(found.failure) or self.add_violated(found)
        if needs_more:
            self.held += spare
            found = self.grow(self._solve_cold)
            fewer = self.held if found.failure else self._choose_fewest(found)
        else:
            fewer = self.held[self.held.duals != 0]
        shrunk = self._shrink(found, fewer)
        if shrunk is None:
            return Declined.UNCONFIRMED
        has_no_optimum = shrunk.failure in (Failure.INFEASIBLE, Failure.UNBOUNDED)
        return shrunk if has_no_optimum or shrunk.ties_broken else Declined.UNCONFIRMED

    def _shrink(self, found: Solution, fewer: Held) -> Solution | None:
        """Solve for ``fewer`` rows, then for those with duals, while their scenarios get fewer.

        Return the last solution, or None if one of them is another decision than ``found``.
        """
        is_by_duals = False  # Whether ``fewer`` is simply the rows that have duals.
        while not found.failure and len(fewer.scenarios) < len(self.held.scenarios):
            before, self.held = self.held, fewer
            again = self.grow(self._solve_cold)
            if again.failure or not self._is_same(again, found):
                return None
            if len(self.held.scenarios) >= len(before.scenarios):
                self.held, again = before, found
                if is_by_duals:
                    break
            found, fewer, is_by_duals = again, self.held[self.held.duals != 0], True
        return found

    def grow(self, solve: Callable[[], Solution], *, may_drop: bool = False) -> Solution:
        """Solve, add the worst rows and solve again; return the solution that violates none.

        With ``may_drop``, early rounds also let go of the rows that have the most slack.
        """
        rounds = 0
        while len((found := solve()).x):
            self.held = held = self.held.with_duals(found.duals)
            if (more := self._find_violated(found)) is None:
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
        if (more := self._find_violated(found)) is not None:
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

    def find_conflict(self) -> RiskcertError:
        """Return the error that names a few scenarios whose held rows cannot all be met."""
        program, scenarios = self._program, self.held.scenarios
        error = conflict_among(
            len(scenarios), lambda kept: self._is_infeasible(scenarios[kept]), program.dimension
        )
        if isinstance(error, RowFault):
            error.positions = scenarios[error.positions]
            if program.form is not None and len(program.form.components) == program.template.width:
                is_kept = np.isin(self.held.owners, np.append(error.positions, NOBODY))
                error.held = self.held[is_kept].rows
        return error

    def measure(
        self,
        found: Solution,
        *,
        is_final: bool = True,
        on_all: bool = False,
        pieces: list[Piece] | None = None,
    ) -> tuple[Design, Indices]:
        """Return the design, measured by the callable, and the scenarios that it was measured on.

        Args:
            is_final: False for a relaxation, whose integers are not rounded.
            on_all: Measure on all the source's scenarios, and not only on those that own a row.
            pieces: Those scenarios' constraints, if they were built already.
        """
        program, held = self._program, self.held
        positions = np.arange(self._source.count) if on_all else held.scenarios
        if len(found.x) == 0:
            return Design.missing(found.failure or Failure.INACCURATE), positions
        point = program.subproblem.point(self._decision(found), rounded=is_final)
        pieces = self._read_pieces(positions) if pieces is None else pieces
        owned = held.owners != NOBODY
        strengths = np.abs(found.balanced_duals[len(found.balanced_duals) - len(held) :])
        places = np.searchsorted(positions, held.owners[owned])
        design = program.subproblem.measure(
            point,
            pieces,
            self._slacks(found)[positions],
            np.bincount(places, strengths[owned], len(positions)),
            failure=found.failure,
            ties_broken=found.ties_broken,
            duals=self._matrices.fixed.duals(found.x, found.prices) if is_final else {},
            prices=self._sum_prices(found) if is_final else None,
        )
        if len(held) and not len(positions):
            design = self._measure_on_shared(design)
        return design, positions

    def with_margins(self, margins: Array, pieces: list[Piece] | None = None) -> Design:
        """Return the design for the same rows, each tightened by the margin of its residual."""
        return self.measure(self.extensible.exactly(self.added(self.held, margins)), pieces=pieces)[
            0
        ]

    def _sum_prices(self, found: Solution) -> Array | None:
        """Return the price of each residual, where the held rows' duals add up to that."""
        program, held = self._program, self.held
        if program.is_mixed_integer or program.template.has_recourse or program.penalty:
            return None
        prices = found.prices[len(found.prices) - len(held) :]
        return np.bincount(held.components, prices, program.template.width)

    def _read_pieces(self, positions: Indices) -> list[Piece]:
        return self._program.template.pieces(batches.take(self._source.batch, positions))

    def _agrees_with_callable(self, positions: Indices, pieces: list[Piece]) -> bool:
        """Return whether the matrices, if any were used, are right for the support's scenarios.

        The last word compares all scenarios at the design. These must agree at any other point too.
        """
        program, form = self._program, self._program.form
        if not isinstance(self._source, MatrixSource) or form is None or not pieces:
            return True
        elsewhere = generic_point(program.variables)
        residuals = program.template.residuals(elsewhere, pieces, len(positions))
        table = features(batches.take(self._source.batch, positions))
        return bool(form.agrees(elsewhere, table, residuals).all())

    def _is_infeasible(self, scenarios: Indices) -> bool:
        """Return whether the held rows of these ``scenarios``, and the shared ones, conflict."""
        rows = self.held[np.isin(self.held.owners, np.append(scenarios, NOBODY))]
        return self.extensible.exactly(self.added(rows)).failure is Failure.INFEASIBLE

    def _solve_cold(self, guessed: Array | None = None) -> Solution:
        """Solve with the tie-break. Ordering the rows by their content fixes the rounding.

        ``guessed`` holds likely duals of the hard constraints.
        """
        held, scenarios = self.held, self.held.scenarios
        if len(scenarios):
            keys = row_keys(batches.take(self._source.batch, scenarios))
            if self.extensible.is_interior:
                # Scaling for the interior-point method needs inactive rows. For each active row,
                # add the same row of another scenario.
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

    def _slacks(self, found: Solution) -> Array:
        """Return the slack that each scenario pays for, and a last 0 for `NOBODY`."""
        paid = np.zeros(self._source.count + 1)
        if self._program.penalty is not None:
            owners = self.held.owners[self.held.owners != NOBODY]
            first = np.sort(np.unique(owners, return_index=True)[1])
            paid[owners[first]] = found.x[self._entries.shape[1] :]
        return paid

    def _find_violated(self, found: Solution) -> Held | None:
        """Return the worst rows that ``found`` violates by more than the solver's own error."""
        source, held, v, paid = self._source, self.held, self._decision(found), self._slacks(found)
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
        more = source.rows(*self._choose_worst(columns, table, limits, step), v)
        return None if np.isin(more.keys, held.keys).all() else more

    def _choose_worst(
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
        if has_slack:  # One slack covers all of a scenario's rows, so add each one's worst row.
            excess = table - np.maximum(limits, 0)[:, None]
            excess[self._source.is_shared[columns]] = -np.inf
            own, largest = excess.argmax(axis=0), excess.max(axis=0)
            first = np.argsort(-largest)[:count]
            first = first[table[own[first], first] > limits[own[first]]]
            positions, which = np.unique(
                [np.append(positions, first), np.append(which, own[first])], axis=1
            )
        return positions, columns[which]

    def _take_tightest(self, design: Design) -> Held:
        """Return the rows that will probably hold an optimum near ``design`` in place."""
        v = entries(design.point, self._program.variables)
        columns, table, noise = self._source.residuals(v, -np.inf)
        near = table.max(axis=1) >= -0.2 * _estimate_range(table) - _ACTIVE * noise
        if design.failure or not near.any():
            near[:] = True
        count = 2 * self._step
        if self._program.penalty is not None:
            count += int(1.5 * np.count_nonzero((table > noise[:, None]).any(axis=0)))
        limits = np.full(near.sum(), -np.inf)
        return self._source.rows(*self._choose_worst(columns[near], table[near], limits, count), v)

    def _take_typical(self) -> Added:
        """Return some rows from all over the scenarios and the constraints, to show their units."""
        source, width = self._source, len(self._source.is_shared)
        count = min(max(width, _TYPICAL_SCENARIOS), _TYPICAL_ROWS)
        positions = np.linspace(0, source.count - 1, _TYPICAL_SCENARIOS).astype(np.int64)
        columns = np.arange(count) * width // count
        return self.added(source.rows(np.resize(positions, count), columns, self._anywhere))

    def _choose_fewest(self, found: Solution) -> Held:
        """Return rows that hold ``found`` in place, of as few scenarios as can be found."""
        # A scenario that is paid for is needed in any case, and keeps its duals.
        holding, paid = self.held[self.held.duals != 0], self._slacks(found)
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

    def _measure_on_shared(self, design: Design) -> Design:
        """Return a design that only shared rows hold in place, with tolerances from those rows."""
        program, like = self._program, self._source.batch
        origin = scenarios_like(like, np.zeros((1, batches.numbers_per_row(like))))
        measured = program.subproblem.measure(
            design.point, program.template.pieces(origin), np.zeros(1), np.zeros(1)
        )
        is_held = np.isin(np.arange(program.template.width), self.held.components)
        kept = {
            name: getattr(measured.tolerances, name) * is_held for name in ("tolerance", "error")
        }
        return replace(design, tolerances=replace(measured.tolerances, **kept))


def _estimate_range(table: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nan_to_num(np.ptp(table[:, :64], axis=1)))
