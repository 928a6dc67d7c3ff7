"""Rounds of discarding for a CVXPY program: each round's design, and which scenarios go next."""

import numpy as np

from riskcert.compression import scan
from riskcert.samples import Samples
from riskcert.samples.batches import Indices
from riskcert.samples.block import NO_INDICES
from riskcert.samples.numbered import Pool, by_content
from riskcert.scenario.cvx.linear import entries
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.discarding import NO_CONFLICT, Conflict, Rounds
from riskcert.scenario.search.outcome import Declined, Solved
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.row_picks import solve_by_picks
from riskcert.scenario.search.searches import Search
from riskcert.scenario.solvers.faults import InfeasibleError

# A residual is flat at a design if scenarios move it by less than this share of its terms.
_FLAT = 1e-9


class ProgramRounds(Rounds[Declined]):
    """The rounds of one search on one set of samples. A round that comes up again is not redone.

    Attributes:
        near: The latest design, from which the next search for a support starts.
    """

    def __init__(self, program: Program, search: Search, near: Design | None) -> None:
        self._program, self._search, self.near = program, search, near
        self.score = program.score
        self._solved: dict[bytes, Solved | Declined] = {}
        self._removable: dict[bytes, tuple[Indices, Indices]] = {}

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

    def choose_removals(self, samples: Samples, solved: Solved) -> tuple[Indices, Indices]:
        if solved.by_picks:
            return super().choose_removals(samples, solved)
        if (key := samples.left_out.tobytes()) not in self._removable:
            self._removable[key] = self._choose_from_support(samples, solved)
        return self._removable[key]

    def find_conflict(self, samples: Samples) -> Conflict:
        return find_conflict(self._program, samples)

    def _choose_from_support(self, samples: Samples, solved: Solved) -> tuple[Indices, Indices]:
        """Return the samples to count, and the support less those that only hold flat limits."""
        program = self._program
        counted = support = solved.ids
        design = solved.design.tightened()
        flat = _mark_flat_residuals(program, solved.design)
        design = design.within(np.where(flat, np.inf, design.tolerances.tolerance))
        if scan(samples.without(support), program.quick_score, design, 1).violators:
            # More scenarios are active than the support holds, so several supports may give the
            # design. Which one a search finds depends on uncounted rows, but picks do not.
            picks = solve_by_picks(program, samples)
            counted, support = picks.ids, picks.with_duals(samples)
        if flat.any() and len(support):
            support = scan(Pool(samples, support), program.quick_score, design).ids
        return counted, by_content(samples, support) if len(support) else support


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


def _mark_flat_residuals(program: Program, design: Design) -> Array:
    """Return a mask of the residuals that are the same in every scenario at ``design``.

    A generator that is idle, and takes no share of the wind's error, has such a lower limit.
    Discarding a scenario cannot loosen it.
    """
    if (form := program.form) is None:
        return np.zeros(program.template.width, bool)
    v = entries(design.point, program.variables)
    slopes, terms = np.abs(form.at(v)[:, 1:]), form.sizes(v)[:, 1:]
    return ~form.largest(np.asarray((slopes > _FLAT * terms).any(axis=1))[:, None])[:, 0]
