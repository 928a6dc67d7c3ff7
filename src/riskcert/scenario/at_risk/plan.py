"""Which routes share beta, and how many scenarios shape their designs.

All of it follows from the model, the targets and the number of samples, before any is seen.
"""

from dataclasses import dataclass

from riskcert import bounds
from riskcert.compression.targets import budget_for
from riskcert.samples import Samples
from riskcert.scenario.at_risk.claims import RiskTarget
from riskcert.scenario.search.program import Program

# Two paths and discarding.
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
# Each round of discarding is a solve, and removes at most one scenario for each variable. So it is
# declared only if so many rounds could do, and for at most so many variables.
MOST_ROUNDS = 16
_FEW_VARIABLES = 20


@dataclass(frozen=True)
class Plan:
    """What is declared.

    Attributes:
        paths: How many paths of designs are tested.
        discard: How many scenarios one more route gives up, out of all; None for no such route.
        uncounted: How many samples shape the paths.
        budgets: For each claim, how many of the others a path's design may violate.
    """

    paths: int
    discard: int | None
    uncounted: int = 0
    budgets: tuple[int, ...] = ()

    @property
    def shares(self) -> int:
        """How many routes share beta."""
        return self.paths + (self.discard is not None)


def plan_for(program: Program, samples: Samples, claims: list[RiskTarget], beta: float) -> Plan:
    """Return the plan with the most routes that this many samples afford."""
    n, strictest = len(samples), min(claim.risk for claim in claims)
    spent, discard = len(program.uncounted), None  # The objective's samples shape the paths too.
    if claims[0].name is None:
        discard = _choose_discard(program, n - spent, strictest, beta / MOST_ROUTES)
    for paths, extra in ((2, discard), (2, None), (1, None)):
        shares = paths + (extra is not None)
        own = beta / (shares + 1e-9 * (shares > 1))
        spare = n - int(bounds.holdout_sample_size(0, strictest, own))
        if spare >= max(_ENOUGH_UNCOUNTED if shares > 1 else _FEWEST_UNCOUNTED, spent):
            break
    else:
        return Plan(0, 0 if claims[0].name is None else None)
    affordable = max(_MOST_RESIDUALS // program.template.width, _ALWAYS_AFFORDABLE)
    wanted = int(min(UNCOUNTED_SHARE * n, _MOST_VIOLATIONS / strictest, affordable))
    counted = n - min(max(wanted, _FEWEST_UNCOUNTED, spent), spare)
    budgets = [budget_for(counted, claim.risk, beta, shares=shares) for claim in claims]
    if samples.have_shares:  # Bets gain from every group, and the budgets only guide the paths.
        return Plan(paths, extra, n - counted, tuple(budgets))
    # Counted samples that raise no budget would only make the design more cautious.
    needed = (
        int(bounds.holdout_sample_size(budget, claim.risk, own))
        for budget, claim in zip(budgets, claims, strict=True)
    )
    return Plan(paths, extra, n - min(counted, max(needed)), tuple(budgets))


def _choose_discard(program: Program, n: int, risk: float, beta: float) -> int | None:
    """Return a count that leaves room for the largest support, or None if no k earns ``risk``."""
    if bounds.compression(min(1, n), n, beta) > risk:
        return None
    room = int(bounds.largest_k(n, risk, beta)) - program.dimension
    room -= min(program.dimension - 1, room // 3)  # The last round's support counts in full.
    is_quick = program.dimension <= _FEW_VARIABLES and room <= MOST_ROUNDS * program.dimension
    is_quick &= not program.template.has_recourse  # Each of its rounds is a run of picks.
    return max(room, 0) if is_quick and program.has_unique_optimum else 0
