"""The equation that defines each bound, and the hazard that solves it. Here k < n.

With t = 1 − p, the sums in the papers are binomial tails:

    p^(k+1) · Σ_{m=k}^{n−1} C(m, k) t^(m−k) = P(more than k successes in n trials)

so each equation has constant cost. As the logarithm of a sum of powers of t, each is convex in the
hazard −log t; the hold-out's is too, because the beta density is log-concave.
"""

import math

from riskcert.bounds.binomial import Binomial, log_choose, odds_against
from riskcert.bounds.elementwise import Numbers, functions_for
from riskcert.bounds.roots import Equation, find_safe_root, guess_hazard

EVEN_SHARE = 0.1
"""The part of beta that the weighted bound spreads evenly; the rest goes to one level."""

_TWO_SIDED_SLACK = 1e-10  # Near risk 0, logarithms of about 1e4 cancel.
_NEGLIGIBLE_COUNT = 1e-4  # A lower end under this many samples in n is reported as 0.


def compression_equation(k: Numbers, n: Numbers, log_beta: Numbers) -> Equation:
    """Return log(beta · sf(k) / (n · risk · pmf(k))): equation (3) of the paper."""
    xp, law = functions_for(k), Binomial(k, n)
    log_weight = log_beta - xp.log(n)

    def equation(hazard: Numbers) -> tuple[Numbers, Numbers]:
        log_pmf, _, log_sf = law.compute_logs(hazard)
        value = log_weight + log_sf - log_pmf - xp.log(-xp.expm1(-hazard))
        return value, law.rest * (1 + xp.exp(log_pmf - log_sf)) - (k + 1) * odds_against(hazard)

    return equation


def compression_hazard(k: Numbers, n: Numbers, log_beta: Numbers) -> Numbers:
    """Return the hazard of the compression bound."""
    return find_safe_root(compression_equation(k, n, log_beta), _compression_guess(k, n, log_beta))


def weighted_hazard(k: Numbers, n: Numbers, log_beta: Numbers, level: Numbers) -> Numbers:
    """Return the hazard of the compression bound that puts most of beta on m = ``level``."""
    xp, log_even = functions_for(k), log_beta + math.log(EVEN_SHARE)
    even = compression_equation(k, n, log_even)
    # C(level, k) is 0 for a larger k, which then gets the even share alone.
    log_heavy = xp.where(k <= level, log_beta + math.log(1 - EVEN_SHARE), -math.inf)
    at_level, at_n = Binomial(k, xp.maximum(level, k) + 1), Binomial(k, n + 1)

    def equation(hazard: Numbers) -> tuple[Numbers, Numbers]:
        heavy = log_heavy + at_level.log_arrival(hazard) - at_n.log_arrival(hazard)
        return _log_sum(*even(hazard), heavy, n - level)

    return find_safe_root(equation, _compression_guess(k, n, log_even))


def wait_and_judge_hazard(k: Numbers, n: Numbers, log_beta: Numbers) -> Numbers:
    """Return the hazard of the wait-and-judge bound, whose sum runs to m = n."""
    xp = functions_for(k)
    longer = compression_equation(k, n + 1, log_beta)
    # C(n + 1, k) t^(n+1−k) is C(n, k) t^(n−k) times t (n + 1)/(n + 1 − k).
    shift = xp.log1p(k / (n + 1 - k))

    def equation(hazard: Numbers) -> tuple[Numbers, Numbers]:
        value, slope = longer(hazard)
        return value + shift - hazard, slope - 1

    return find_safe_root(equation, _compression_guess(k, n, log_beta))


def two_sided_upper_hazard(k: Numbers, n: Numbers, log_beta: Numbers) -> Numbers:
    """Return the hazard of the upper end of the two-sided interval."""
    guess = _compression_guess(k, n, log_beta - math.log(6))
    return find_safe_root(_two_sided_equation(k, n, log_beta), guess)


def two_sided_lower_hazard(k: Numbers, n: Numbers, log_beta: Numbers) -> Numbers:
    """Return the hazard of the lower end of the two-sided interval. Here k may be n."""
    xp, floor = functions_for(k), _NEGLIGIBLE_COUNT / n
    surprise = _compression_surprise(k, n + 1, log_beta - math.log(6))
    mirrored = guess_hazard(n - k, n + 1, surprise)
    guess = xp.maximum(-xp.log1p(-xp.exp(-mirrored)), floor)
    equation = _two_sided_equation(k, n, log_beta)
    hazard = find_safe_root(equation, guess, floor=floor, slack=_TWO_SIDED_SLACK)
    return xp.where(hazard > floor, hazard, 0.0)


def binomial_tail_hazard(k: Numbers, n: Numbers, log_beta: Numbers) -> Numbers:
    """Return the hazard at which cdf(k) = beta."""
    xp, law = functions_for(k), Binomial(k, n)

    def equation(hazard: Numbers) -> tuple[Numbers, Numbers]:
        log_pmf, log_cdf, _ = law.compute_logs(hazard)
        return log_beta - log_cdf, law.rest * xp.exp(log_pmf - log_cdf)

    surprise = -log_beta - xp.log1p(-2 * math.tau * log_beta) / 2  # As for a normal tail.
    return find_safe_root(equation, guess_hazard(k + 0.5, n + 0.5, xp.maximum(surprise, 0.0)))


def any_compression_hazard(k: Numbers, n: Numbers, log_beta: Numbers) -> Numbers:
    """Return the hazard at which t^(n−k) = beta / (n · C(n, k))."""
    return (functions_for(k).log(n) + log_choose(n, k) - log_beta) / (n - k)


def _two_sided_equation(k: Numbers, n: Numbers, log_beta: Numbers) -> Equation:
    """Return log(beta · (2 sf(k; n+1) + sf(k; 4n+1)) / ((6n + 3 beta) · risk · pmf(k; n))).

    The term m = n, added to both sides of the published equation, leaves no difference of tails.
    """
    xp, near, far = functions_for(k), Binomial(k, n + 1), Binomial(k, 4 * n + 1)
    log_weight = log_beta - xp.log(6 * n + 3 * xp.exp(log_beta))

    def tail(law: Binomial, weight: float, hazard: Numbers) -> tuple[Numbers, Numbers]:
        log_pmf, _, log_sf = law.compute_logs(hazard)
        return math.log(weight) + log_sf, law.rest * xp.exp(log_pmf - log_sf)

    def equation(hazard: Numbers) -> tuple[Numbers, Numbers]:
        log_tails, slope = _log_sum(*tail(near, 2, hazard), *tail(far, 1, hazard))
        value = log_weight + log_tails - near.log_arrival(hazard)
        return value, slope + (n - k) - (k + 1) * odds_against(hazard)

    return equation


def _log_sum(a: Numbers, slope_a: Numbers, b: Numbers, slope_b: Numbers) -> tuple[Numbers, Numbers]:
    """Return log(exp(a) + exp(b)) and its slope."""
    xp = functions_for(a)
    total = xp.maximum(a, b) + xp.log1p(xp.exp(-abs(a - b)))
    return total, slope_a * xp.exp(a - total) + slope_b * xp.exp(b - total)


def _compression_guess(k: Numbers, n: Numbers, log_beta: Numbers) -> Numbers:
    return guess_hazard(k, n, _compression_surprise(k, n, log_beta))


def _compression_surprise(k: Numbers, n: Numbers, log_beta: Numbers) -> Numbers:
    """Return about how far log pmf(k) must fall from its peak for n · risk · pmf(k) to be beta."""
    xp = functions_for(k)
    count = k + 1 - log_beta + xp.sqrt(-2 * log_beta * k)
    return xp.log(count / xp.sqrt(1 + math.tau * k * (n - k) / n)) - log_beta + 1 / (k + 1)
