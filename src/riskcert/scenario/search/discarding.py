"""Giving up scenarios for a better objective, by a rule that is fixed beforehand."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from riskcert import bounds
from riskcert.compression import scan
from riskcert.errors import bad_argument
from riskcert.samples import Samples
from riskcert.samples.batches import Indices
from riskcert.samples.block import NO_INDICES
from riskcert.samples.pool import Pool, by_content
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.picks import Learner, Solved, by_picks

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evidence:
    """The last round, and the samples that are counted: every round's, and the discarded ones."""

    last: Solved
    counted: Indices
    discarded: Indices
    by_picks: bool


def check_discard(discard: int, samples: Samples) -> int:
    """Return ``discard`` as a count that leaves some samples."""
    if (count := bounds.check_count("discard", discard)) >= len(samples):
        raise bad_argument("discard", f"less than the number of scenarios, {len(samples)}", discard)
    return count


def discard_in_rounds(
    samples: Samples,
    solve: Callable[[Samples, Design | None], Solved],
    learner: Learner,
    budget: int,
) -> Evidence:
    """Solve, and remove the scenarios that hold the design in place, until ``budget`` is spent."""
    solved = solve(samples, None)
    counted, discarded, any_picks = NO_INDICES, NO_INDICES, solved.by_picks
    while len(discarded) < budget and len(solved.ids):
        seen, holding = _holding(samples, solved, learner)
        counted, removed = np.union1d(counted, seen), holding[: budget - len(discarded)]
        if len(removed) == 0:
            break
        samples, discarded = samples.without(removed), np.union1d(discarded, removed)
        _log.info("%d of %d scenarios discarded", len(discarded), budget)
        solved = solve(samples, solved.design)
        any_picks |= solved.by_picks
    return Evidence(solved, np.union1d(counted, solved.ids), discarded, any_picks)


def _holding(samples: Samples, solved: Solved, learner: Learner) -> tuple[Indices, Indices]:
    """Return the samples to count for a round, and those of them that may go, in order."""
    if solved.by_picks:
        # Early picks are mostly slack by the end, so the tighter half goes.
        picks, half = Pool(samples, solved.ids), (len(solved.ids) + 1) // 2
        return solved.ids, scan(picks, learner.score, solved.design, half, above=-np.inf).ids
    seen = support = solved.ids
    if scan(samples.without(seen), learner.score, solved.design.tightened(), 1).violators:
        # Several supports may give the design, and which was found depends on uncounted rows.
        # The one among the picks does not.
        picked = by_picks(learner, samples)
        seen, support = picked.ids, picked.with_duals(samples)
    return seen, by_content(samples, support)
