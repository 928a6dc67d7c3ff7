"""A bound on the mean of a loss in a known range, by betting (Waudby-Smith and Ramdas)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from riskcert.arrays import Floats
from riskcert.bounds.checks import as_losses, check_beta, check_loss_range

_SLACK = 1e-9  # Allowed for the rounding of a sum of logarithms, relatively.
_MAX_STEPS = 100  # Bisection then resolves a mean of 1e-19 to 11 digits.


def mean_loss(losses: ArrayLike, loss_range: ArrayLike | None, beta: float) -> float:
    """Bound the mean of independent ``losses``. **They must be in random order, never sorted.**

    With the range scaled to [0, 1], the bound is the least m at which the wealth
    ``Π (1 + bet_i · (m − loss_i))`` ever reaches 1/beta. At the true mean that is a martingale, so
    by Ville's inequality it gets there with probability at most beta. Each bet is
    ``min(1, √(2 ln(1/beta) / (n · variance)))``, with the variance of the losses before it.

    Args:
        losses: One for each sample, from a model that has seen none of them.
        loss_range: The least and the greatest loss that is possible, declared beforehand.
        beta: The probability that the bound is wrong.

    Examples:
        >>> round(mean_loss([2.0, 3.0] * 500, (0, 10), 0.01), 2)
        2.56
    """
    low, high = check_loss_range(loss_range)
    scaled = (as_losses(losses, low, high) - low) / (high - low)
    goal = -math.log(check_beta(beta)) * (1 + _SLACK)
    bound = low + (high - low) * _find_least_winning_mean(scaled, _place_bets(scaled, goal), goal)
    return min(math.nextafter(bound, math.inf), high)


def _place_bets(losses: Floats, goal: float) -> Floats:
    """Return each bet, from earlier losses alone. The running moments start at 1/2 and 1/4."""
    seen = np.arange(2, len(losses) + 2)
    means = (0.5 + np.cumsum(losses)) / seen
    variances = (0.25 + np.cumsum((losses - means) ** 2)) / seen
    before = np.concatenate([[0.25], variances[:-1]])
    return np.asarray(np.minimum(1.0, np.sqrt(2 * goal / (len(losses) * before))))


def _find_least_winning_mean(losses: Floats, bets: Floats, goal: float) -> float:
    """Return the safe end of a bisection. The wealth is at most 1 at a mean of 0, and rises."""
    losing, winning = 0.0, 1.0
    for _ in range(_MAX_STEPS):
        middle = (losing + winning) / 2
        if np.cumsum(np.log1p(bets * (middle - losses))).max() >= goal:
            winning = middle
        else:
            losing = middle
        if winning - losing <= 1e-11 * winning:
            break
    return winning
