"""Giving up as many scenarios as a budget of picks allows, with any solver.

Each scan sweeps the space of scenarios from the worst score down, until it meets a counted one. All
that a design fails on has been swept once a scan finds no violator. What is swept before pick K + 1
has the probability of the (K + 1)-th smallest of n uniform numbers, whatever the picks were used
for. So all designs that were complete by then have the budget's claim together, and the last one is
returned. That needs every scan to follow the rules of Pick-to-Learn, and to count every copy.
"""

import numpy as np

from riskcert.compression import scan
from riskcert.samples import Samples
from riskcert.samples.block import NO_INDICES
from riskcert.samples.numbered import Pool
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.outcome import Evidence, Solved
from riskcert.scenario.search.picks import Learner

# These rules of thumb trade calls of the solver against wasted picks. Any others would be valid.
# A round picks one scenario, and this share more of the budget that is left.
_PICKED_OF_LEFT = 0.01
# A complete design gives up one of its scenarios, and this share more of the budget that is left...
_DROPPED_OF_LEFT = 0.1
# ...but no more than this share of them, since early picks are mostly slack.
_DROPPED_OF_HELD = 0.5


def spend_budget(learner: Learner, samples: Samples, budget: int) -> Evidence | None:
    """Return the last design that fails only on the first ``budget`` picks, if there is one."""
    picks = held = latest = NO_INDICES
    guide: Design | None = None
    best, had_design = None, False
    while True:
        design, left = learner.fit(samples.take(held), guide), budget - len(picks)
        if design.point is None and had_design and guide is not None:
            # Fewer scenarios had a design, so none meets the latest picks. They are given up.
            held, design = held[~np.isin(held, latest)], guide
        had_design = design.point is not None
        guide = design if had_design else guide
        # While too few are held to bound the program, the tightest for the last design are picked.
        worst = scan(
            samples.without(picks),
            learner.score,
            guide or design,
            1 + int(_PICKED_OF_LEFT * left),
            above=0.0 if had_design else -np.inf,
        )
        if len(latest := worst.ids) > left or not (had_design or len(latest)):
            return best
        if len(latest):
            picks, held = np.append(picks, latest), np.append(held, latest)
            continue
        solved = Solved(design, held, by_picks=True)
        best = Evidence(solved, np.sort(picks), np.setdiff1d(picks, held), NO_INDICES)
        if len(held) == 0:
            return best
        count = 1 + int(min(_DROPPED_OF_LEFT * left, _DROPPED_OF_HELD * (len(held) - 1)))
        tightest = scan(Pool(samples, held), learner.score, design, count, above=-np.inf).ids
        held, had_design = held[~np.isin(held, tightest)], False
