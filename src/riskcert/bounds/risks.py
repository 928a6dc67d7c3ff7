"""From evidence to a bound on the risk.

Scalars give a float and arrays broadcast. Every result is rounded to the safe side.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bounds import equations
from riskcert.bounds.binomial import log_choose
from riskcert.bounds.checks import as_counts, as_part_and_whole, as_probabilities
from riskcert.bounds.elementwise import Numbers, broadcast, evaluate, functions_for
from riskcert.bounds.roots import risk_above, risk_below, survival_below


def compression(
    k: ArrayLike, n: ArrayLike, beta: ArrayLike, *, expected_k: ArrayLike | None = None
) -> Numbers:
    """Bound the risk of a preferent compression that keeps ``k`` of ``n`` samples.

    The bound is the root of ``C(n,k) t^(n−k) = (beta/n) Σ C(m,k) t^(m−k)``, with t = 1 − risk and
    m from k to n − 1 (Proposition 1 of "Preferent Compression Bounds Are Tight"). It is never below
    that root, and for beta up to 0.5 it is within 1e-9 of it, relatively. It rises with ``k``.

    Args:
        k: The size of the compression, from 0 to ``n``. At ``n`` the bound is 1.
        n: The number of independent samples, up to 1e12.
        beta: The probability that the bound is wrong.
        expected_k: A guess of ``k``, **fixed before the counted samples are seen**. It lowers the
            bound near the guess, and elsewhere costs at most as much as dividing beta by 10.

    Examples:
        >>> round(compression(50, 1000, 1e-6), 6)
        0.09789
    """
    k, n, log_beta = _check_evidence("k", k, n, beta)
    if expected_k is None:
        return _solve_upper(equations.compression_hazard, k, n, log_beta)
    guess = broadcast(as_counts("expected_k", expected_k), n, log_beta)
    best_level = _best_level if isinstance(guess[0], float) else np.vectorize(_best_level, "d")
    return _solve_upper(equations.weighted_hazard, k, n, log_beta, best_level(*guess))


def bounded_compression(
    k: ArrayLike,
    largest_k: ArrayLike,
    n: ArrayLike,
    beta: ArrayLike,
    *,
    expected_k: ArrayLike | None = None,
) -> Numbers:
    """Return the lower of `compression` and `a_priori`, each at its own share of ``beta``.

    The first gets the share max(0.6, beta^(1/9)). That costs at most a factor of 1.1 for beta up to
    0.4, and leaves the second within a factor of 1.2 of its full strength for beta up to 0.01.

    Args:
        k: The size of the compression. Above ``largest_k`` only the first bound is used.
        largest_k: How many samples always suffice to rebuild the result, known beforehand. For a
            convex program in d variables with one optimum, and no penalty or discarding, that is
            d + 1; it is d if no set of scenarios can make the program infeasible.
        n: The number of independent samples.
        beta: The probability that the bound is wrong.
        expected_k: As in `compression`.

    Examples:
        >>> round(bounded_compression(4, 4, 1000, 0.01), 4), round(compression(4, 1000, 0.01), 4)
        (0.0112, 0.0149)
    """
    k, n = as_part_and_whole("k", k, n)
    largest_k, beta = as_counts("largest_k", largest_k, least=1), as_probabilities("beta", beta)
    k, largest_k, n, beta = broadcast(k, largest_k, n, beta)
    xp = functions_for(k)
    first = beta * xp.minimum(xp.maximum(beta ** (1 / 9), 0.6), 0.999)
    bound = compression(k, n, first, expected_k=expected_k)
    beforehand = xp.where(k <= largest_k, a_priori(largest_k, n, beta - first), 1.0)
    return functions_for(bound).minimum(bound, beforehand)


def compression_interval(k: ArrayLike, n: ArrayLike, beta: ArrayLike) -> tuple[Numbers, Numbers]:
    """Return (lower, upper) bounds on the probability that a new sample changes the compression.

    This is the interval of Campi and Garatti (JMLR 2023). The lower end needs more than preference:
    no atoms, no degeneracy, and the exact ``k``, never a padded count.

    Examples:
        >>> [round(end, 4) for end in compression_interval(4, 9, 0.1)]
        [0.0873, 0.8401]
    """
    evidence = _check_evidence("k", k, n, beta)
    upper = _solve_upper(equations.two_sided_upper_hazard, *evidence)
    return evaluate(_two_sided_lower, *evidence), upper


def holdout(errors: ArrayLike, n: ArrayLike, beta: ArrayLike) -> Numbers:
    """Bound the risk of a model that fails on ``errors`` of ``n`` samples that it has never seen.

    This is the exact binomial (Clopper-Pearson) bound: the root of ``cdf(errors) = beta``.

    Examples:
        >>> round(holdout(0, 100, 0.05), 4)
        0.0295
    """
    return _solve_upper(equations.binomial_tail_hazard, *_check_evidence("errors", errors, n, beta))


def holdout_interval(errors: ArrayLike, n: ArrayLike, beta: ArrayLike) -> tuple[Numbers, Numbers]:
    """Return the exact (lower, upper) Clopper-Pearson interval, with beta/2 on each side."""
    errors, n, log_beta = _check_evidence("errors", errors, n, beta)
    evidence = errors, n, log_beta - math.log(2)
    return evaluate(_holdout_lower, *evidence), _solve_upper(
        equations.binomial_tail_hazard, *evidence
    )


def a_priori(
    dimension: ArrayLike, n: ArrayLike, beta: ArrayLike, *, discarded: ArrayLike = 0
) -> Numbers:
    """Bound the risk of a convex scenario program with one optimum, before it is solved.

    The bound is the root of ``C(r+d−1, r) · cdf(r+d−1) = beta`` (Campi and Garatti, 2008 and 2011).
    It is 1 if there are fewer than r + d scenarios.

    Args:
        dimension: The number d of decision variables.
        n: The number of scenarios.
        beta: The probability that the bound is wrong.
        discarded: The number r of scenarios removed. It must be fixed beforehand, and the solution
            must violate every one of them.

    Examples:
        >>> round(a_priori(30, 1500, 1e-6), 6)
        0.041879
    """
    dimension = as_counts("dimension", dimension, least=1)
    discarded, n, log_beta = _check_evidence("discarded", discarded, n, beta)
    return evaluate(_a_priori, dimension, discarded, n, log_beta)


def wait_and_judge(k: ArrayLike, n: ArrayLike, beta: ArrayLike) -> Numbers:
    """Bound the risk of a convex, non-degenerate program with ``k`` support scenarios.

    This is the bound of Campi and Garatti (2018), for comparison with published figures.
    `compression` is almost the same number, and needs less.
    """
    return _solve_upper(equations.wait_and_judge_hazard, *_check_evidence("k", k, n, beta))


def any_compression(k: ArrayLike, n: ArrayLike, beta: ArrayLike) -> Numbers:
    """Bound the risk of a compression that need not be preferent.

    The ``k`` kept samples, in any order, must rebuild the result, and every other sample must
    satisfy it. The bound is the root of ``t^(n−k) = beta / (n · C(n,k))``, with t = 1 − risk.
    """
    return _solve_upper(equations.any_compression_hazard, *_check_evidence("k", k, n, beta))


def _check_evidence(
    name: str, k: ArrayLike, n: ArrayLike, beta: ArrayLike
) -> tuple[Numbers, Numbers, Numbers]:
    """Return the checked count, n, and the logarithm of beta."""
    k, n = as_part_and_whole(name, k, n)
    beta = as_probabilities("beta", beta)
    return k, n, functions_for(beta).log(beta)


def _solve_upper(solve: Callable[..., Numbers], *evidence: Numbers) -> Numbers:
    return evaluate(partial(_solve_risk, solve), *evidence)


def _solve_risk(solve: Callable[..., Numbers], k: Numbers, n: Numbers, *others: Numbers) -> Numbers:
    """Return the risk at the root. From k = n on it is 1, and a stand-in is solved instead."""
    xp, informative = functions_for(k), k < n
    hazard = solve(xp.where(informative, k, 0.0), xp.maximum(n, 1.0), *others)
    return xp.where(informative, risk_above(hazard), 1.0)


def _a_priori(dimension: Numbers, discarded: Numbers, n: Numbers, log_beta: Numbers) -> Numbers:
    k = discarded + dimension - 1
    return _solve_risk(equations.binomial_tail_hazard, k, n, log_beta - log_choose(k, discarded))


def _two_sided_lower(k: Numbers, n: Numbers, log_beta: Numbers) -> Numbers:
    return risk_below(
        equations.two_sided_lower_hazard(k, functions_for(n).maximum(n, 1.0), log_beta)
    )


def _holdout_lower(errors: Numbers, n: Numbers, log_beta: Numbers) -> Numbers:
    """Return one minus the upper bound on the rate of successes."""
    xp, any_errors = functions_for(n), errors > 0
    successes = xp.where(any_errors, n - errors, 0.0)
    hazard = equations.binomial_tail_hazard(successes, xp.maximum(n, 1.0), log_beta)
    return xp.where(any_errors, survival_below(hazard), 0.0)


@lru_cache(maxsize=1024)
def _best_level(expected_k: float, n: float, log_beta: float) -> float:
    """Return the level m < n whose weight lowers the bound most at ``expected_k``.

    At a given risk, C(m, k) t^m is greatest at m = k/risk. Moving there lowers the risk, which
    raises m in turn, until neither changes.
    """
    k = level = max(min(expected_k, n - 1), 0.0)
    while level < n - 1:
        risk = risk_above(equations.weighted_hazard(k, n, log_beta, level))
        if (better := min(k // risk, n - 1)) <= level:
            break
        level = better
    return level
