"""Private selection of one candidate from a list of error counts."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bounds import check_count
from riskcert.bounds.selection import Adjacency, sensitivity
from riskcert.bounds.selection import excess_risk as excess_risk
from riskcert.bounds.selection import least_size as least_size
from riskcert.bounds.selection import sufficient_size as sufficient_size
from riskcert.errors import InputError
from riskcert.private.budget import Amount, round_down_epsilon
from riskcert.private.coins import randomness
from riskcert.private.ledger import LedgerLike, charge
from riskcert.private.sampler import ErrorCounts, draw_index


def select(
    errors: ArrayLike,
    epsilon: Amount,
    adjacency: Adjacency = "add-remove",
    *,
    ledger: LedgerLike = None,
) -> int:
    """Return index i with probability proportional to exp(−epsilon · errors[i]).

    The draw is exact, and its randomness comes from the operating system.

    Args:
        errors: For each candidate, how many rows it gets wrong. A row adds 0 or 1 to each count.
        epsilon: The privacy budget.
        adjacency: "replace-one" halves the rate.
        ledger: A `Ledger` or its path, which is charged before the draw.
    """
    rate, counts = round_down_epsilon(epsilon) / sensitivity(adjacency), _check_counts(errors)
    charge(ledger, epsilon, "select", adjacency)
    return draw_index(counts, rate, randomness(None))


def select_by_risk(
    errors: ArrayLike,
    epsilon: Amount,
    size: int,
    min_size: int,
    *,
    ledger: LedgerLike = None,
    adjacency: Adjacency = "add-remove",
) -> int:
    """Return index i with probability proportional to exp(−epsilon · min_size · risk[i] / 2).

    The empirical risk is ``errors[i] / max(size, min_size)``: refusing a table that is too small
    would reveal its size. The draw is private under add/remove and under replace-one adjacency.

    Args:
        errors: For each candidate, how many rows it gets wrong.
        epsilon: The privacy budget.
        size: The number of rows, which stays secret.
        min_size: A public number of rows that the table is expected to reach.
        ledger: A `Ledger` or its path, which is charged before the draw.
        adjacency: Under which of the two the ledger counts. The draw is the same.
    """
    sensitivity(adjacency)
    if not _is_count(size):
        raise InputError("size must be a whole number from 0.")
    n, counts = check_count("min_size", min_size, 1), _check_counts(errors)
    rate = round_down_epsilon(epsilon) * n / (2 * max(int(size), n))
    charge(ledger, epsilon, "select_by_risk", adjacency)
    return draw_index(counts, rate, randomness(None))


def _check_counts(errors: ArrayLike) -> ErrorCounts:
    # No true count is refused, and the message shows none.
    refusal = InputError("errors must be a flat list of one or more whole numbers from 0.")
    try:
        counts = np.asarray(errors)
    except ValueError:
        raise refusal from None
    if counts.ndim != 1 or len(counts) == 0:
        raise refusal
    if counts.dtype.kind in "iu" and counts.min() >= 0:
        return counts
    if counts.dtype == float and np.all(
        (counts >= 0) & (counts < 2**53) & (counts == np.floor(counts))
    ):
        return counts.astype(np.int64)
    # NumPy turns a list with an integer past 2**63 into floats, so read such a list again.
    cells = np.asarray(errors, dtype=object).tolist()
    if not all(map(_is_count, cells)):
        raise refusal
    integers = list(map(int, cells))
    return np.array(integers, np.min_scalar_type(max(integers)))


def _is_count(value: object) -> bool:
    if isinstance(value, float):
        return value.is_integer() and value >= 0
    return isinstance(value, Integral) and int(value) >= 0
