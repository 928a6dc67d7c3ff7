"""The root finder, and rounding to the safe side.

Every bound is the root of an equation that is convex in the hazard s = −log(1 − risk), and positive
where the claim is safe. A tangent lies below a convex function, so each Newton step lands on the
safe side and needs no bracket. The two margins here cover what rounding adds.
"""

import math
import sys
from collections.abc import Callable

from riskcert.bounds.elementwise import Numbers, functions_for
from riskcert.errors import SolverError

Equation = Callable[[Numbers], tuple[Numbers, Numbers]]
"""From a hazard to the equation's value and slope there."""

UNSPENT = 1e-13
"""The share of beta that every bound leaves over, to pay for the test for serial numbers."""
SLACK = 2e-12 + UNSPENT
"""That, and the absolute error of an equation's value, which is a logarithm."""
MARGIN = 1e-13
"""Allowed for the relative error of a hazard."""

_NEGLIGIBLE_STEP = 1e-13  # Relative. The hazards of k and k + 1 differ by 1e-12 or more.
_MAX_STEPS = 200  # Only a guard: Newton's method takes a few from the first guess.


def find_safe_root(
    equation: Equation, hazard: Numbers, *, floor: Numbers = 0.0, slack: float = SLACK
) -> Numbers:
    """Return the hazard, at least ``floor``, at which the equation has just become positive.

    Of two roots, this finds the one on the same side of the minimum as the first ``hazard``.
    """
    xp, step = functions_for(hazard), 0.0
    for _ in range(_MAX_STEPS):
        value, slope = equation(hazard)
        better = xp.maximum(hazard - (value - slack) / slope, floor)
        hazard, step, last_step = better, abs(better - hazard), step
        # The steps shrink quadratically, so the next would be about step³ / last_step².
        settled = step * step * step <= _NEGLIGIBLE_STEP * hazard * last_step * last_step
        if xp.all(settled | (abs(value - slack) < slack / 4)):
            return hazard
    raise SolverError("The root finder did not converge, so there is no bound.")


def guess_hazard(k: Numbers, n: Numbers, surprise: Numbers) -> Numbers:
    """Return Chernoff's estimate of the hazard above k/n where pmf(k) is exp(−surprise) × peak."""
    xp, rest = functions_for(k), n - k
    spread = xp.sqrt(2 * surprise * k / (n * rest))
    return xp.log1p(k / rest) + spread + surprise * (n + rest) / (3 * n * rest)


def risk_above(hazard: Numbers) -> Numbers:
    """Return the risk of a hazard, rounded up."""
    xp = functions_for(hazard)
    return xp.minimum(-xp.expm1(-hazard * (1 + MARGIN)) * (1 + sys.float_info.epsilon), 1.0)


def risk_below(hazard: Numbers) -> Numbers:
    """Return the risk of a hazard, rounded down."""
    return -functions_for(hazard).expm1(-hazard * (1 - MARGIN)) * (1 - sys.float_info.epsilon)


def survival_below(hazard: Numbers) -> Numbers:
    """Return 1 − risk, rounded down, with all its digits."""
    xp = functions_for(hazard)
    survival = xp.exp(-hazard * (1 + MARGIN)) * (1 - sys.float_info.epsilon)
    return xp.maximum(survival - math.ulp(0.0), 0.0)
