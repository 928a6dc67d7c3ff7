"""Giving up scenarios for a better objective, by a rule that is fixed beforehand."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from riskcert import bounds
from riskcert.compression import scan
from riskcert.errors import bad_argument
from riskcert.samples import Samples
from riskcert.samples.batches import Indices
from riskcert.samples.block import NO_INDICES
from riskcert.samples.numbered import Pool
from riskcert.scenario.search.picks import Score, Solved
from riskcert.scenario.solvers.faults import InfeasibleError

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evidence:
    """The last round, and the samples that are counted: every round's, and the discarded ones.

    Attributes:
        impossible: The discarded samples that no design meets, even alone.
    """

    last: Solved
    counted: Indices
    discarded: Indices
    by_picks: bool
    impossible: Indices = field(default_factory=lambda: NO_INDICES)


class Rounds:
    """How to solve a round, and which samples leave after it. This one counts picks."""

    def __init__(self, solve: Callable[[Samples], Solved], score: Score) -> None:
        self._solve, self.score = solve, score

    def solve(self, samples: Samples, earlier: Indices) -> Solved:
        """Return the design for ``samples``. It may go on from the ``earlier`` round's picks."""
        return self._solve(samples)

    def holding(self, samples: Samples, solved: Solved) -> tuple[Indices, Indices]:
        """Return the samples to count for a round, and those of them that may go, in order."""
        # Early picks are mostly slack by the end, so the tighter half goes.
        picks, half = Pool(samples, solved.ids), (len(solved.ids) + 1) // 2
        return solved.ids, scan(picks, self.score, solved.design, half, above=-np.inf).ids

    def conflicting(self, samples: Samples) -> tuple[Indices, Indices, bool]:
        """Return that for a round with no design, and whether those that go are impossible."""
        return NO_INDICES, NO_INDICES, False


def check_discard(discard: int, samples: Samples) -> int:
    """Return ``discard`` as a count that leaves some samples."""
    if (count := bounds.check_count("discard", discard)) >= len(samples):
        raise bad_argument("discard", f"less than the number of scenarios, {len(samples)}", discard)
    return count


def discard_in_rounds(
    samples: Samples, rounds: Rounds, budget: int, *, may_drop_impossible: bool = False
) -> Evidence:
    """Solve, and remove the scenarios that hold the design in place, until ``budget`` is spent.

    While the program is infeasible, scenarios that cause that go first. With
    ``may_drop_impossible``, those that no design meets even alone go at no cost to the budget.
    """
    counted, discarded, impossible = NO_INDICES, NO_INDICES, NO_INDICES
    earlier, any_picks = NO_INDICES, False
    while True:
        left = budget - len(discarded)
        try:
            solved = rounds.solve(samples, earlier)
        except InfeasibleError as error:
            if left <= 0 and not may_drop_impossible:
                raise _still(error, len(discarded)) from None
            seen, removed, is_impossible = rounds.conflicting(samples)
            removed = removed[
                : len(removed) if is_impossible and may_drop_impossible else max(left, 0)
            ]
            if len(removed) in (0, len(samples)):
                raise
            impossible = np.union1d(impossible, removed) if is_impossible else impossible
        else:
            earlier, any_picks = solved.ids, any_picks or solved.by_picks
            seen = removed = NO_INDICES
            if left > 0 and len(solved.ids):
                seen, holding = rounds.holding(samples, solved)
                removed = holding[: min(left, len(samples) - 1)]
            if len(removed) == 0:
                counted = np.union1d(counted, np.union1d(seen, solved.ids))
                return Evidence(solved, counted, discarded, any_picks, impossible)
        counted, discarded = np.union1d(counted, seen), np.union1d(discarded, removed)
        samples = samples.without(removed)
        _log.info("%d of %d scenarios discarded", len(discarded), max(budget, len(discarded)))


def _still(error: InfeasibleError, discarded: int) -> InfeasibleError:
    return (
        InfeasibleError(f"{error} That is after {discarded:,} were discarded.")
        if discarded
        else error
    )
