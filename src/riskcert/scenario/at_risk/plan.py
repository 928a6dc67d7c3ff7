"""Which routes share beta, and how many scenarios shape their designs.

All of it follows from the model, the targets and the number of samples, before any is seen.
"""

from dataclasses import dataclass

import numpy as np

from riskcert import bounds
from riskcert.compression.targets import budget_for
from riskcert.samples import Samples, batches
from riskcert.scenario.at_risk.claims import RiskTarget
from riskcert.scenario.search.largest_support import largest_support
from riskcert.scenario.search.program import Program

# Two paths and the plain design.
MOST_ROUTES = 3
# This share of the samples shapes the paths, and is not counted.
UNCOUNTED_SHARE = 0.25
# A path needs at least a spread.
_FEWEST_UNCOUNTED = 2
# A further route is declared only if its share of beta leaves this many uncounted samples.
_ENOUGH_UNCOUNTED = 40
# More uncounted samples than hold this many violations at the target add only time.
_MOST_VIOLATIONS = 150
# Their residuals may take this many numbers (32 MB), but so many samples are always allowed.
_MOST_RESIDUALS = 2**22
_ALWAYS_AFFORDABLE = 2000
# If they hold fewer violations than this, they show a path little of the tail. One path is then
# enough, since each costs passes over vast data, and so many samples shape it.
_FEWEST_VIOLATIONS_SEEN = 8
_MOST_IF_BLIND = 50_000
# The plain design is solved for at once if its support could spend this share of the allowance.
# Otherwise it is far too cautious, and serves only where no path passes.
_PLAIN_SPENDS = 0.75


@dataclass(frozen=True)
class Plan:
    """What is declared.

    Attributes:
        paths: How many paths of designs are tested.
        has_plain: Whether the design that meets every scenario is one more route.
        uncounted: How many samples shape the paths.
        budgets: For each claim, how many of the others a path's design may violate.
        plain_may_win: Whether that route is worth its time even after a path has passed.
        among: These routes together get one of this many equal shares of beta.
    """

    paths: int
    has_plain: bool
    uncounted: int = 0
    budgets: tuple[int, ...] = ()
    plain_may_win: bool = False
    among: int = 1

    @property
    def shares(self) -> int:
        """What beta is divided by for each route."""
        return (self.paths + self.has_plain) * self.among


def plan_for(program: Program, samples: Samples, claims: list[RiskTarget], beta: float) -> Plan:
    """Return the plan with the most routes that this many samples afford."""
    n, strictest = len(samples), min(claim.risk for claim in claims)
    spent = len(program.uncounted)  # The objective's samples shape the paths too.
    is_joint, least = claims[0].name is None, min(1, n - spent)
    fits = is_joint and bounds.compression(least, n - spent, beta / MOST_ROUTES) <= strictest
    affordable = max(_MOST_RESIDUALS // program.template.width, _ALWAYS_AFFORDABLE)
    is_blind = is_tail_unseen(program, n, strictest)
    for paths, has_plain in ((1, False),) if is_blind else ((2, fits), (2, False), (1, False)):
        shares = paths + has_plain
        own = beta / (shares + 1e-9 * (shares > 1))
        spare = n - int(bounds.holdout_sample_size(0, strictest, own))
        if spare >= max(_ENOUGH_UNCOUNTED if shares > 1 else _FEWEST_UNCOUNTED, spent):
            break
    else:
        return Plan(0, is_joint)
    affordable = min(affordable, _MOST_IF_BLIND) if is_blind else affordable
    wanted = int(min(UNCOUNTED_SHARE * n, _MOST_VIOLATIONS / strictest, affordable))
    counted = n - min(max(wanted, _FEWEST_UNCOUNTED, spent), spare)
    budgets = list_budgets(counted, [claim.risk for claim in claims], beta, shares)
    if not (samples.have_shares or is_blind):  # Bets gain from every group.
        # Counted samples that raise no budget would only make the design more cautious.
        pairs = zip(budgets, claims, strict=True)
        needed = {(budget, claim.risk) for budget, claim in pairs}
        counted = min(counted, max(int(bounds.holdout_sample_size(*each, own)) for each in needed))
    may_win = has_plain and program.has_unique_optimum and not program.template.has_recourse
    may_win = may_win and _count_directions(program, samples) >= _PLAIN_SPENDS * budgets[0]
    return Plan(paths, has_plain, n - counted, tuple(budgets), may_win)


def is_tail_unseen(program: Program, n: int, risk: float) -> bool:
    """Return whether the samples are so many, and violations so rare, that the memory holds few."""
    width = max(program.template.width, batches.numbers_per_row(program.like))
    affordable = max(_MOST_RESIDUALS // width, _ALWAYS_AFFORDABLE)
    return UNCOUNTED_SHARE * n > affordable and affordable * risk < _FEWEST_VIOLATIONS_SEEN


def list_budgets(n: int, risks: list[float], beta: float, shares: int) -> list[int]:
    """Return the budget of each of the ``risks``, many of which may be the same."""
    by_risk = {risk: budget_for(n, risk, beta, shares=shares) for risk in set(risks)}
    return [by_risk[risk] for risk in risks]


def _count_directions(program: Program, samples: Samples) -> int:
    """Return how many scenarios can hold the plain design in place."""
    one = samples.take(samples.at_ranks(np.arange(1)))
    return largest_support(program, len(samples), one) or program.dimension
