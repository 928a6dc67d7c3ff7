"""Evidence against a bound, which may be looked at after every new case.

If each case fails with probability at most r given the past, the likelihood ratio of any higher
rate against r is a supermartingale, and so is a mixture of such ratios. By Ville's inequality it
ever reaches 1/alpha with probability at most alpha. The mixture is over the rate and over the case
from which that rate holds, so that a long healthy past does not hide a change. The ratio is convex
in the outcome, so all this holds for losses between 0 and 1 too.
"""

import numpy as np
from numpy.typing import ArrayLike

from riskcert.arrays import Floats

# The rates that are bet on have these multiples of the bound's odds.
ODDS_RATIOS = np.array([1.1, 1.25, 1.5, 2, 3, 5, 10, 100])
# These only decide how soon a change is seen, which `benchmarks.independence` measures.
_RESERVE = 0.5  # This share of the stake waits for later cases.
_FAILURES = 10  # Half of the reserve is staked within three times so many expected failures.


def first_stakes() -> Floats:
    """Return the logarithm of what is staked on each rate before any case."""
    return np.full(len(ODDS_RATIOS), np.log((1 - _RESERVE) / len(ODDS_RATIOS)))


def stakes_after(stakes: Floats, risk: float, seen: int, cases: int, failed: ArrayLike) -> Floats:
    """Return the log ``stakes`` after ``seen`` cases and more ``cases``, of which ``failed``."""
    paid = cases * np.log1p(risk * (ODDS_RATIOS - 1))
    won = np.multiply.outer(failed, np.log(ODDS_RATIOS)) - paid
    released = (_reserve(risk, seen) - _reserve(risk, seen + cases)) / len(ODDS_RATIOS)
    with np.errstate(divide="ignore"):
        return np.asarray(np.logaddexp(stakes + won, np.log(released)))


def log_evidence(stakes: Floats, risk: float, seen: int) -> Floats:
    """Return the logarithm of the supermartingale, which starts at 1."""
    return np.asarray(np.logaddexp(np.logaddexp.reduce(stakes, -1), np.log(_reserve(risk, seen))))


def _reserve(risk: float, seen: int) -> float:
    return float(_RESERVE / np.sqrt(1 + seen * risk / _FAILURES))
