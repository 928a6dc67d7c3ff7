"""Why a target cannot be earned, and how many scenarios would do."""

import math

import numpy as np

from riskcert import bounds
from riskcert.bounds.planning import first_count
from riskcert.certificate import risk_text
from riskcert.compression.targets import budget_for
from riskcert.errors import TargetError
from riskcert.samples import Samples
from riskcert.scenario.at_risk.claims import RiskTarget
from riskcert.scenario.at_risk.plan import MOST_ROUTES, UNCOUNTED_SHARE
from riskcert.scenario.at_risk.walk import Trial

# Where the search for a sufficient number of samples ends. It is far beyond any data set.
_MOST_SAMPLES = 1e15


def too_few(samples: Samples, claims: list[RiskTarget], beta: float) -> TargetError:
    """Return the error for so few samples that none can be set aside to shape a design."""
    strictest, of = min(claim.risk for claim in claims), _plural(samples)
    try:
        budget_for(0, strictest, beta, counted_share=1 - UNCOUNTED_SHARE, of=of)
    except TargetError as error:
        return error
    raise AssertionError("No target is met without samples.")


def out_of_reach(
    counted: Samples, claims: list[RiskTarget], beta: float, first_trials: list[Trial]
) -> TargetError:
    """Return the error for paths whose first designs were all over a budget."""
    if not first_trials:
        return TargetError(
            "No design was found that meets most of the scenarios, so no number of them would "
            "certify this risk. Loosen the constraints, or ask for a higher risk."
        )
    risks = np.array([claim.risk for claim in claims])
    rates = np.array([trial.rates for trial in first_trials])
    safest = rates[np.argmin((rates / risks).max(axis=1))]
    worst = int(np.argmax(safest / risks))
    rate, claim = float(safest[worst]), claims[worst]
    where = "" if claim.name is None else f" in {claim.name!r}"
    found = (
        f"A risk of {risk_text(claim.risk)}{where} cannot be certified: the safest design that was "
        f"found fails on {risk_text(rate)} of the counted {_plural(counted)}."
    )
    if rate >= claim.risk:
        return TargetError(
            f"{found} At that rate no number of them would do. Loosen the constraints, ask for "
            f"a higher risk, or bring more {_plural(counted)} to shape a safer design."
        )
    needed = first_count(
        lambda n: bounds.holdout(np.ceil(rate * n), n, beta / MOST_ROUTES) <= claim.risk,
        float(len(counted)),
        _MOST_SAMPLES,
    )
    total = math.ceil(needed / (1 - UNCOUNTED_SHARE))
    return TargetError(
        f"{found} At that rate it needs at least {total:,} {_plural(counted)}. Bring more, loosen "
        "the constraints, or ask for a higher risk."
    )


def _plural(samples: Samples) -> str:
    return "groups" if samples.unit == "group" else "scenarios"
