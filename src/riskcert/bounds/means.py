"""A bound on the mean of a loss in a known range, by betting (Waudby-Smith and Ramdas)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from riskcert.arrays import Floats
from riskcert.bounds.checks import as_losses, check_beta, check_loss_range

_SLACK = 1e-9  # Allowed for the rounding of a sum of logarithms, relatively.
_MAX_STEPS = 100  # Bisection then resolves a mean of 1e-19 to 11 digits.
# The fixed stakes, as shares of the wealth. Saved certificates depend on these three numbers, which
# gave the least bounds for 60 to 100,000 groups whose rows fail together to various degrees.
_HIGHEST_STAKE = 0.95
_STAKE_RATIO = 3
_LOWEST_STAKE_FACTOR = 3  # Times √(2 ln(1/beta) / n), the best stake at a variance of 1.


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


def proves_mean_below(losses: ArrayLike, mean: float, beta: float) -> bool:
    """Return whether independent ``losses`` in [0, 1] show that their mean is below ``mean``.

    If it is not, the answer is yes with probability at most beta, by Markov's inequality: the
    wealth ``Π (1 + stake · (mean − loss_i) / (1 − mean))``, averaged over a few stakes, must reach
    1/beta. The stakes depend on n and beta alone, so smaller losses never change a yes to a no. A
    threshold can therefore be found by bisection, which the adaptive bets of `mean_loss` forbid.

    Examples:
        >>> [proves_mean_below([0.0, 0.25] * 150, mean, 0.01) for mean in (0.13, 0.17)]
        [False, True]
    """
    checked = as_losses(losses, 0.0, 1.0)
    goal = -math.log(check_beta(beta)) * (1 + _SLACK)
    lowest = min(_HIGHEST_STAKE, _LOWEST_STAKE_FACTOR * math.sqrt(2 * goal / len(checked)))
    count = 1 + math.ceil(math.log(_HIGHEST_STAKE / lowest, _STAKE_RATIO))
    stakes = np.geomspace(_HIGHEST_STAKE, lowest, count)
    values, repeats = np.unique(checked, return_counts=True)
    log_wealth = np.log1p(np.outer(stakes, (mean - values) / (1 - mean))) @ repeats
    return bool(np.logaddexp.reduce(log_wealth) - math.log(count) >= goal)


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
