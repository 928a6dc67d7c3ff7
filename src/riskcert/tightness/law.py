"""The exact law of the construction's size, from positive terms alone.

The size is the first k at which only k samples lie under threshold k. So carry forward, from one
threshold to the next, the law of how many lie under it. For a Poisson number of samples that step
is a convolution; asking for exactly n in all then turns the result into the law for n samples.
"""

import logging
import math

import numpy as np
from scipy.special import gammaln, xlogy

from riskcert.arrays import Floats
from riskcert.bounds.elementwise import Numbers

_log = logging.getLogger(__name__)

_LOG_SCALE = 600.0  # Carried weights are this much too large, so that 1e-300 does not underflow.
# The band of counts that is carried, in logarithms of the probability that it leaves out. Low
# counts are the ones that end a compression, so they matter however rare they are.
_LEFT_OUT_BELOW = 760.0  # exp(−760) is below the least float.
_LEFT_OUT_ABOVE = 45.0  # exp(−45) is lost when it is added to 1.


def compute_size_law(thresholds: Floats) -> Floats:
    """Return P(size = k) for k = 0..n, given n rising thresholds."""
    n = len(thresholds)
    sizes, means = np.arange(n), n * thresholds
    variances = means * (1 - thresholds)
    lows = np.maximum.accumulate(np.maximum(means - _reach(variances, _LEFT_OUT_BELOW), sizes))
    highs = np.minimum(means + _reach(variances, _LEFT_OUT_ABOVE), n)
    starts, stops = lows.astype(int).tolist(), (highs.astype(int) + 1).tolist()

    # band[i] is the weight of: not ended before threshold k, and starts[k] + i samples under it.
    band = np.exp(_log_poisson(np.arange(starts[0], stops[0]), means[0]) + _LOG_SCALE)
    ending = np.zeros(n)
    for k, arrivals in enumerate(np.diff(means, append=means[-1]).tolist()):
        if starts[k] == k:
            ending[k], band[0] = band[0], 0.0
        if k + 1 < n:
            jumps = np.arange(arrivals + _reach(arrivals, _LEFT_OUT_ABOVE))
            band = np.convolve(band, np.exp(_log_poisson(jumps, arrivals)))
            band = band[starts[k + 1] - starts[k] : stops[k + 1] - starts[k]]
        if k % 10_000 == 0:
            _log.info("Exact law: size %s of %s", f"{k:,}", f"{n:,}")

    rest_above = _log_poisson(n - sizes, n * (1 - thresholds)) - _log_poisson(n, n)
    with np.errstate(divide="ignore"):
        below_n = np.exp(np.log(ending) + rest_above - _LOG_SCALE)
    return np.append(below_n, max(1 - math.fsum(below_n), 0.0))


def _reach(variance: Numbers, log_odds: float) -> Numbers:
    """Return how far from its mean a count goes with probability exp(−log_odds), by Bernstein."""
    return log_odds / 3 + (log_odds**2 / 9 + 2 * log_odds * variance) ** 0.5


def _log_poisson(count: Numbers, mean: Numbers) -> Numbers:
    return xlogy(count, mean) - mean - gammaln(count + 1)
