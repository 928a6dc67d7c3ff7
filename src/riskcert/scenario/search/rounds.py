"""The best design of a CVXPY program, and which of its scenarios a round of discarding removes."""

import numpy as np

from riskcert.compression import scan
from riskcert.samples import Samples
from riskcert.samples.batches import Indices
from riskcert.samples.block import NO_INDICES
from riskcert.samples.numbered import Pool, by_content
from riskcert.scenario.cvx.linear import entries
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.discarding import Rounds
from riskcert.scenario.search.picks import Solved
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.row_picks import picked
from riskcert.scenario.search.support import optimum
from riskcert.scenario.solvers.faults import InfeasibleError

# A residual is flat at a design if scenarios move it by less than this share of what they could.
_FLAT = 1e-9


class ProgramRounds(Rounds):
    """The rounds of one program on one set of samples. A round that comes up again is not redone.

    Attributes:
        by_picks: Whether picks are counted, and not a support.
        near: The latest design, from which the next search of a convex program starts.
    """

    def __init__(
        self, program: Program, near: Design | None = None, *, by_picks: bool = False
    ) -> None:
        self.by_picks = by_picks or not program.has_unique_optimum
        self.program, self.score, self.near = program, program.score, near
        self._solved: dict[bytes, Solved] = {}
        self._holding: dict[bytes, tuple[Indices, Indices]] = {}

    def solve(self, samples: Samples, earlier: Indices) -> Solved:
        if (key := samples.left_out.tobytes()) not in self._solved:
            if not self.by_picks:
                self._solved[key] = optimum(self.program, samples, self.near)
            else:  # The earlier picks are counted in any case.
                start = earlier[~np.isin(earlier, samples.left_out)]
                self._solved[key] = picked(self.program, samples, start)
        self.near = self._solved[key].design
        return self._solved[key]

    def holding(self, samples: Samples, solved: Solved) -> tuple[Indices, Indices]:
        if solved.by_picks:
            return super().holding(samples, solved)
        if (key := samples.left_out.tobytes()) not in self._holding:
            self._holding[key] = self._support(samples, solved)
        return self._holding[key]

    def conflicting(self, samples: Samples) -> tuple[Indices, Indices, bool]:
        # Which conflict a search meets depends on uncounted rows. The one among the picks does not.
        try:
            picked(self.program, samples)
        except InfeasibleError as error:
            if error.picks is not None:
                picks, conflict = error.picks
                alone = [
                    self.program.is_infeasible(samples.take(np.array([each]))) for each in conflict
                ]
                return (picks, conflict[alone], True) if any(alone) else (picks, conflict, False)
        return NO_INDICES, NO_INDICES, False

    def _support(self, samples: Samples, solved: Solved) -> tuple[Indices, Indices]:
        """Return the samples to count, and the support less those that only hold flat limits."""
        seen = support = solved.ids
        design = solved.design.tightened()
        flat = flat_components(self.program, solved.design)
        design = design.within(np.where(flat, np.inf, design.tolerances.tolerance))
        score = self.score if self.program.matrices is None else self.program.matrices.score
        if scan(samples.without(seen), score, design, 1).violators:
            # Several supports may give the design, and which was found depends on uncounted rows.
            # The one among the picks does not.
            by_picks = picked(self.program, samples)
            seen, support = by_picks.ids, by_picks.with_duals(samples)
        if flat.any() and len(support):
            support = scan(Pool(samples, support), score, design).ids
        return seen, by_content(samples, support) if len(support) else support


def flat_components(program: Program, design: Design) -> Array:
    """Mark the residuals that, by the model, are the same in every scenario at ``design``.

    A generator that is idle, and takes no share of the wind's error, has such a lower limit.
    """
    if program.matrices is None or (form := program.matrices.form) is None:
        return np.zeros(program.template.width, bool)
    v = entries(design.point, program.variables)
    moved, could = np.abs(form.at(v)[:, 1:]), form.sizes(v)[:, 1:]
    return ~form.largest(np.asarray((moved > _FLAT * could).any(axis=1))[:, None])[:, 0]
