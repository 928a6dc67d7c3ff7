"""The binomial law in logarithms, at constant cost, for any n and however small the tail.

The risk p enters as its *hazard* s = −log(1 − p), which keeps every digit of both p and 1 − p.
SciPy's ``betainc`` cannot stand in: it loses digits as n grows, and it underflows.
"""

import math

import numpy as np
from numpy.polynomial.legendre import leggauss

from riskcert.bounds.elementwise import Numbers, functions_for

_STIRLING_FROM = 32  # From here on, four terms of the series are within 3e-17.
_SMALL_REMAINDERS = [0.0] + [
    math.log(math.factorial(x) / x**x * math.exp(x)) for x in range(1, _STIRLING_FROM)
]

_NEGLIGIBLE_LOG = 34.0  # The integral stops where the integrand has fallen by exp(-34).
_nodes, _weights = leggauss(28)  # Enough for the accuracy that the tests check against mpmath.
_NODES = (_nodes + 1) / 2  # Moved from [−1, 1] to [0, 1].
_WEIGHTS = _weights / 2


class Binomial:
    """The number of successes in n trials, seen from one count k < n."""

    def __init__(self, k: Numbers, n: Numbers) -> None:
        self.k, self.n, self.rest = k, n, n - k
        self._xp = xp = functions_for(k)
        self._peak_hazard = xp.log1p(k / self.rest)
        self._log_peak = _log_peak(k, n)
        self._divisor = xp.maximum(k, 1.0)

    def log_pmf(self, hazard: Numbers) -> Numbers:
        """Return log P(count = k).

        This is Loader's saddle-point form: the value at p = k/n, less the deviance from there.
        """
        xp, beyond = self._xp, hazard - self._peak_hazard
        gain = -xp.expm1(-beyond) * self.rest / self._divisor  # n p / k − 1
        log_gain = xp.log1p(xp.maximum(gain, -0.5))
        if not xp.all(gain > -0.5):
            direct = xp.log(-xp.expm1(-hazard) * self.n / self._divisor)
            log_gain = xp.where(gain > -0.5, log_gain, direct)
        return self._log_peak + self.k * log_gain - self.rest * beyond

    def log_arrival(self, hazard: Numbers) -> Numbers:
        """Return log P(trial n is success number k + 1), which is p · pmf(k) for n − 1 trials."""
        xp = self._xp
        return self.log_pmf(hazard) + hazard + xp.log(-xp.expm1(-hazard) * self.rest / self.n)

    def compute_logs(self, hazard: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        """Return log P(count = k), log P(count ≤ k) and log P(count > k)."""
        xp, k, rest = self._xp, self.k, self.rest
        log_pmf, odds = self.log_pmf(hazard), odds_against(hazard)
        # The smaller tail is integrated, and the larger is its complement.
        low_is_small = rest >= (k + 1) * odds
        flip = xp.where(low_is_small, 1.0, odds)
        rising = xp.where(low_is_small, k, rest - 1)
        rate = xp.where(low_is_small, odds, 1 / flip)
        small = log_pmf + xp.log(rest / flip * _tail_integral(rising, self.n - 1 - rising, rate))
        large = xp.log1p(-xp.exp(small))
        return log_pmf, xp.where(low_is_small, small, large), xp.where(low_is_small, large, small)


def odds_against(hazard: Numbers) -> Numbers:
    """Return (1 − p)/p, which is also the slope of log p in the hazard."""
    xp = functions_for(hazard)
    return xp.exp(-hazard) / -xp.expm1(-hazard)


def log_choose(n: Numbers, k: Numbers) -> Numbers:
    """Return log C(n, k), without the cancellation of three log-factorials."""
    xp, rest = functions_for(k), n - k
    entropy = k * xp.log1p(rest / xp.maximum(k, 1.0)) + rest * xp.log1p(k / xp.maximum(rest, 1.0))
    return _log_peak(k, n) + entropy


def _log_peak(k: Numbers, n: Numbers) -> Numbers:
    """Return log P(count = k) at p = k/n."""
    return _factorial_remainder(n) - _factorial_remainder(k) - _factorial_remainder(n - k)


def _factorial_remainder(x: Numbers) -> Numbers:
    """Return log x! − (x log x − x)."""
    if isinstance(x, float):
        return _SMALL_REMAINDERS[int(x)] if x < _STIRLING_FROM else _stirling_series(x)
    small = np.take(_SMALL_REMAINDERS, x.astype(np.int64), mode="clip")
    return np.where(x < _STIRLING_FROM, small, _stirling_series(np.maximum(x, 1.0)))


def _stirling_series(x: Numbers) -> Numbers:
    y = 1 / (x * x)
    correction = (1 / 12 - y * (1 / 360 - y * (1 / 1260 - y / 1680))) / x
    return functions_for(x).log(math.tau * x) / 2 + correction


def _tail_integral(rising: Numbers, falling: Numbers, rate: Numbers) -> Numbers:
    """Return the integral of (1 + rate·w)^rising · (1 − w)^falling over 0 ≤ w ≤ 1.

    The integrand peaks at or next to 0, and its logarithm then falls by at least
    slope·w + curvature·w² / (2 + 2·rate·w). Gauss-Legendre covers the part that counts.
    """
    xp = functions_for(rate)
    slope = xp.maximum(falling - rising * rate, 0.0)
    curvature = rising * rate * rate + falling + 1
    linear = slope - _NEGLIGIBLE_LOG * rate
    root = xp.sqrt(linear * linear + _NEGLIGIBLE_LOG * (4 * slope * rate + 2 * curvature))
    width = xp.minimum(2 * _NEGLIGIBLE_LOG / (linear + root), 1.0)
    nodes = _NODES[:, None] if xp is np else _NODES
    # In place, since allocating these blocks would take longer than filling them.
    logs, falls = nodes * (rate * width), nodes * -width
    np.log1p(logs, logs)
    np.log1p(falls, falls)
    logs *= rising
    falls *= falling
    logs += falls
    mean = _WEIGHTS.dot(np.exp(logs, logs))
    return width * (mean if xp is np else float(mean))
