"""Giving up scenarios for a better objective, by a rule that is fixed beforehand."""

import logging
from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from riskcert import bounds
from riskcert.compression import scan
from riskcert.errors import bad_argument
from riskcert.samples import Samples
from riskcert.samples.batches import Indices
from riskcert.samples.block import NO_INDICES
from riskcert.samples.numbered import Pool
from riskcert.scenario.search.outcome import Declined, Evidence, Solved
from riskcert.scenario.search.picks import Score
from riskcert.scenario.solvers.faults import InfeasibleError

# What a round may return in place of a design: `Declined`, or `Never` if it always has one.
MayDecline = TypeVar("MayDecline", bound=Declined)

_log = logging.getLogger(__name__)


class Conflict(NamedTuple):
    """Why a round is infeasible.

    Attributes:
        counted: The samples that were looked at to find out.
        culprits: Those of them that cannot all be met, in the order in which they are to go.
        are_impossible: Whether each culprit is infeasible even alone.
    """

    counted: Indices
    culprits: Indices
    are_impossible: bool


NO_CONFLICT = Conflict(NO_INDICES, NO_INDICES, False)


class Rounds(ABC, Generic[MayDecline]):
    """How to solve a round, and which samples leave after it. By default picks are counted."""

    score: Score

    @abstractmethod
    def solve(self, samples: Samples, earlier: Indices) -> Solved | MayDecline:
        """Return the design for ``samples``. It may go on from the ``earlier`` round's picks."""

    def choose_removals(
        self, samples: Samples, solved: Solved
    ) -> tuple[Indices, Indices] | MayDecline:
        """Return the samples to count for a round, and those that may go, in order.

        Those that do go are counted too.
        """
        if len(solved.ids) == 0:
            return NO_INDICES, NO_INDICES
        # Early picks are mostly slack by the end, so the tighter half goes.
        picks, half = Pool(samples, solved.ids), (len(solved.ids) + 1) // 2
        return solved.ids, scan(picks, self.score, solved.design, half, above=-np.inf).ids

    def find_conflict(self, samples: Samples) -> Conflict:
        """Return the samples that make a round infeasible, if they can be found."""
        return NO_CONFLICT


def check_discard(discard: int, samples: Samples) -> int:
    """Return ``discard`` as a count that leaves some samples."""
    if (count := bounds.check_count("discard", discard)) >= len(samples):
        raise bad_argument("discard", f"less than the number of scenarios, {len(samples)}", discard)
    return count


def discard_in_rounds(
    samples: Samples,
    rounds: Rounds[MayDecline],
    budget: int,
    *,
    first: Indices = NO_INDICES,
    may_drop_impossible: bool = False,
) -> Evidence | MayDecline:
    """Solve, and remove the scenarios that hold the design in place, until ``budget`` is spent.

    With a budget of 0 that is one solve. While the program is infeasible, the scenarios that cause
    that go first.

    Args:
        first: The picks that the first round starts from.
        may_drop_impossible: Remove those that no design meets even alone, whatever the budget.
    """
    counted, discarded, impossible = NO_INDICES, NO_INDICES, NO_INDICES
    earlier = first
    while True:
        left = budget - len(discarded)
        try:
            solved = rounds.solve(samples, earlier)
        except InfeasibleError as error:
            if left <= 0 and not may_drop_impossible:
                raise _mention_discards(error, len(discarded)) from None
            seen, removed, are_impossible = rounds.find_conflict(samples)
            if not (are_impossible and may_drop_impossible):
                removed = removed[: max(left, 0)]
            if len(removed) in (0, len(samples)):
                raise
            impossible = np.union1d(impossible, removed) if are_impossible else impossible
        else:
            if not isinstance(solved, Solved):
                return solved
            earlier = solved.ids
            seen = removed = NO_INDICES
            if left > 0:
                if not isinstance(chosen := rounds.choose_removals(samples, solved), tuple):
                    return chosen
                seen, removable = chosen
                removed = removable[: min(left, len(samples) - 1)]
            if len(removed) == 0:
                counted = np.union1d(counted, np.union1d(seen, solved.ids))
                return Evidence(solved, counted, discarded, impossible)
        discarded = np.union1d(discarded, removed)
        counted = np.union1d(counted, np.append(seen, removed))
        samples = samples.without(removed)
        _log.info("%d of %d scenarios discarded", len(discarded), max(budget, len(discarded)))


def _mention_discards(error: InfeasibleError, discarded: int) -> InfeasibleError:
    if discarded:
        error.args = (*error.args, f" That is after {discarded:,} were discarded.")
    return error
