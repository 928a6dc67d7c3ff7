"""The inverses of the bounds: what a target risk needs.

The counts are found by searching the rounded bounds themselves, so each agrees with its bound.
"""

import math
import sys
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bounds.checks import MAX_COUNT, as_counts, as_part_and_whole, as_probabilities
from riskcert.bounds.elementwise import Numbers, broadcast, evaluate, functions_for
from riskcert.bounds.equations import compression_equation
from riskcert.bounds.risks import a_priori, compression, holdout
from riskcert.bounds.roots import MARGIN, SLACK
from riskcert.errors import InputError

_LEAST_BETA = 1e-300  # Near the end of the normal floats.


def sample_size(
    k: ArrayLike, risk: ArrayLike, beta: ArrayLike, *, expected_k: ArrayLike | None = None
) -> Numbers:
    """Return the least n at which `compression` of size ``k`` is at most ``risk``.

    Examples:
        >>> sample_size(10, 0.05, 0.01)
        490
    """
    return _find_least_n(
        lambda n: compression(k, n, beta, expected_k=expected_k), as_counts("k", k), risk
    )


def holdout_sample_size(errors: ArrayLike, risk: ArrayLike, beta: ArrayLike) -> Numbers:
    """Return the least n at which `holdout` with this many ``errors`` is at most ``risk``."""
    return _find_least_n(lambda n: holdout(errors, n, beta), as_counts("errors", errors), risk)


def a_priori_sample_size(
    dimension: ArrayLike, risk: ArrayLike, beta: ArrayLike, *, discarded: ArrayLike = 0
) -> Numbers:
    """Return the least n at which `a_priori` is at most ``risk``.

    Examples:
        >>> a_priori_sample_size(10, 0.1, 1e-5)
        285
    """
    too_few = as_counts("discarded", discarded)
    return _find_least_n(lambda n: a_priori(dimension, n, beta, discarded=discarded), too_few, risk)


def largest_k(n: ArrayLike, risk: ArrayLike, beta: ArrayLike) -> Numbers:
    """Return the largest k at which `compression` is at most ``risk``.

    Raises:
        InputError: If ``n`` is too small even for k = 0. The message gives the n that is needed.
    """
    n, risk = as_counts("n", n), as_probabilities("risk", risk)
    at_zero, risk, n = broadcast(compression(0, n, beta), risk, n)
    if np.any(short := at_zero > risk):
        first = np.argmax(short)
        needed = np.ravel(sample_size(0, risk, beta))[first]
        raise InputError(
            f"No k gives a risk of {np.ravel(risk)[first]:g} with n = {np.ravel(n)[first]:,.0f}: "
            f"even k = 0 needs n = {needed:,}."
        )
    return first_count(lambda k: compression(k, n, beta) > risk, 0 * n, n) - 1


def beta_for_risk(k: ArrayLike, n: ArrayLike, risk: ArrayLike) -> Numbers:
    """Return the least beta at which `compression` is at most ``risk``, rounded up.

    The result is at least 1e-300. It is 1 if the evidence supports this risk at no confidence.
    Choosing beta after seeing k voids the bound: this is for planning.
    """
    return evaluate(_find_least_beta, *as_part_and_whole("k", k, n), as_probabilities("risk", risk))


def _find_least_beta(k: Numbers, n: Numbers, risk: Numbers) -> Numbers:
    xp, informative = functions_for(k), k < n
    # Undo the bound's own rounding twice over, so that it meets the risk at this beta.
    hazard = -xp.log1p(-risk * (1 - 2 * sys.float_info.epsilon)) * (1 - 2 * MARGIN)
    at_beta_one = compression_equation(xp.where(informative, k, 0.0), xp.maximum(n, 1.0), 0.0)
    log_beta = 2 * SLACK - at_beta_one(xp.maximum(hazard, math.exp(-100)))[0]
    beta = xp.maximum(xp.exp(xp.minimum(log_beta, 0.0)), _LEAST_BETA)
    return xp.where(informative, beta, 1.0)


def _find_least_n(
    bound: Callable[[Numbers], Numbers], too_few: Numbers, risk: ArrayLike
) -> Numbers:
    risk = as_probabilities("risk", risk)
    at_most, risk, too_few = broadcast(bound(MAX_COUNT), risk, too_few)
    if np.any(out_of_reach := at_most > risk):
        wanted = np.ravel(risk)[np.argmax(out_of_reach)]
        raise InputError(f"A risk of {wanted:g} needs more samples than the limit of 1e12.")
    return first_count(lambda n: bound(n) <= risk, too_few, 0 * too_few + MAX_COUNT)


def first_count(holds: Callable[[Numbers], Numbers], low: Numbers, high: Numbers) -> Numbers:
    """Return the least count at which ``holds``, which is false at ``low`` and true at ``high``."""
    xp = functions_for(low)
    while not xp.all(high - low <= 1):
        # The geometric middle reaches the usual small answers sooner.
        middle = xp.minimum(xp.sqrt((low + 1) * high) // 1, high - 1)
        middle = xp.where(middle > low, middle, high - 1)
        passed = holds(middle)
        low, high = xp.where(passed, low, middle), xp.where(passed, middle, high)
    return int(high) if isinstance(high, float) else high.astype(np.int64)
