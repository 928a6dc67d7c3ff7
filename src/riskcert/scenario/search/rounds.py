"""Rounds of discarding for a CVXPY program: each round's design, and which scenarios go next."""

import numpy as np

from riskcert.samples import Samples
from riskcert.samples.batches import Indices
from riskcert.samples.block import NO_INDICES
from riskcert.samples.numbered import by_content
from riskcert.scenario.search.active import ActiveLimits, are_tight
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.discarding import NO_CONFLICT, Conflict, Rounds
from riskcert.scenario.search.outcome import Declined, Solved
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.row_picks import solve_by_picks
from riskcert.scenario.search.searches import Search
from riskcert.scenario.solvers.faults import InfeasibleError


class ProgramRounds(Rounds[Declined]):
    """The rounds of one search on one set of samples. A round that comes up again is not redone.

    Attributes:
        near: The latest design, from which the next search for a support starts.
    """

    def __init__(self, program: Program, search: Search, near: Design | None) -> None:
        self._program, self._search, self.near = program, search, near
        self.score = program.score
        self._solved: dict[bytes, Solved | Declined] = {}
        self._removable: dict[bytes, tuple[Indices, Indices] | Declined] = {}

    def solve(self, samples: Samples, earlier: Indices) -> Solved | Declined:
        if (key := samples.left_out.tobytes()) not in self._solved:
            # The earlier picks are counted in any case, so starting from them costs nothing.
            first = NO_INDICES
            if self._search.counts_picks:
                first = earlier[~np.isin(earlier, samples.left_out)]
            self._solved[key] = self._search.solve(self._program, samples, self.near, first)
        if isinstance(solved := self._solved[key], Solved):
            self.near = solved.design
        return solved

    def choose_removals(
        self, samples: Samples, solved: Solved
    ) -> tuple[Indices, Indices] | Declined:
        if solved.by_picks:
            return super().choose_removals(samples, solved)
        if (key := samples.left_out.tobytes()) not in self._removable:
            self._removable[key] = self._choose_active(samples, solved)
        return self._removable[key]

    def find_conflict(self, samples: Samples) -> Conflict:
        return find_conflict(self._program, samples)

    def _choose_active(
        self, samples: Samples, solved: Solved
    ) -> tuple[Indices, Indices] | Declined:
        """Return the samples to count, and those that are active, in the order of their content."""
        program = self._program
        if program.template.has_equalities:
            # An equality, or a second stage's shortfall, is 0 in every scenario that is met. Picks
            # show which of them hold the design, and depend on no uncounted row.
            picks = solve_by_picks(program, samples)
            holding = picks.with_duals(samples)
            return picks.ids, by_content(samples, holding) if len(holding) else holding
        limits = ActiveLimits.at(program, solved.design.point)
        active = limits.choose(samples)
        holding = solved.with_duals(samples)
        if len(active) == 0:
            is_clear = len(holding) == 0 or not limits.quotas.all()
        else:
            spare = np.setdiff1d(active, holding)
            is_clear = len(spare) == 0 or are_tight(
                program, solved.design, samples.take(spare), samples
            )
        return (solved.ids, active) if is_clear else Declined.NOT_ACTIVE


def find_conflict(program: Program, samples: Samples) -> Conflict:
    """Return a few scenarios that make ``program`` infeasible, as a run of picks finds them.

    Which conflict another search meets depends on uncounted rows, so it could not be discarded.
    """
    try:
        solve_by_picks(program, samples)
    except InfeasibleError as error:
        if error.picks is not None:
            picks, conflict = error.picks
            alone = [
                program.subproblem.is_infeasible(samples.take(np.array([each])))
                for each in conflict
            ]
            return Conflict(picks, conflict[alone] if any(alone) else conflict, any(alone))
    return NO_CONFLICT
