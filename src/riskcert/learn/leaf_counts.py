"""Whether rows reach the leaves of trees as only the rows that grew them would.

A leaf records how many rows grew it. Fresh rows differ from those counts by chance, in both
directions. Training rows differ too little, or never fall short. What chance does is measured on
the rows themselves, by the differences within pairs of samples from the same stratum.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack
from scipy.special import fdtr

from riskcert.arrays import Floats
from riskcert.compression.shares import RowsOf
from riskcert.learn.leaves import Leaves
from riskcert.samples import Samples, batches
from riskcert.samples.keys import row_keys

# So many trees are also tested alone. A booster may draw or weight rows unevenly for later ones.
_FIRST_TREES = 10
# One test of the spread refuses fresh rows with about this probability, or less.
_FALSE_ALARM = 1e-4
# The pairs are summed in this many piles, so that their products do not grow with the table.
_PILES = 100
# A split may have been stratified by a column that has so many values among so many of its rows.
# Fewer strata explain no match, and only so many columns are tried, to save time.
_FEWEST_STRATA, _MOST_STRATA, _ROWS_SCANNED, _COLUMNS_TRIED = 4, 100, 1000, 10
# Samples that happen to share no leaf would seem to have no variance. So this many are added.
_COLLISIONS_ADDED = 7
# Whole counts match exactly more often than continuous ones come close. A difference of this
# variance is as likely as a match.
_VARIANCE_OF_A_MATCH = 0.1
# The smallest leaves are those that fresh rows would miss most often.
_LEAVES_TESTED = 500
# Fresh rows are refused if they fill the leaves and none of these draws does. That happens to at
# most about one table in e times this many.
_DRAWS = 5000
# XGBoost sums its weights in float32.
_ROUNDING = 1e-3


class _Tally(NamedTuple):
    """A tree's leaves in rows: what grew each, what fills it, and each pile's differences in it."""

    grown: Floats
    filled: Floats
    noise: Any
    undrawn: float


def match_beyond_chance(trees: list[Leaves], samples: Samples, X: Any, y: NDArray[Any]) -> bool:
    """Return whether the rows seem to have grown these leaves, however they were stratified."""
    rows = RowsOf(samples)
    owners = rows.samples_of_rows[np.argsort(rows.numbers)]
    for strata in _list_strata(X, len(y)):
        pairs = _pair_up(owners, strata, y.reshape(len(y), -1)[:, 0])
        tallies = [each for tree in trees if (each := _tally(tree, pairs))]
        if not tallies or not any(
            _fills_leaves_beyond_chance(tallies[:count])
            or _chance_of_match(tallies[:count], samples.total) < _FALSE_ALARM
            for count in {min(len(tallies), _FIRST_TREES), len(tallies)}
        ):
            return False
    return True


def _list_strata(X: Any, rows: int) -> Iterator[NDArray[Any]]:
    """Yield each row's stratum: first the same for all, then by all of X or one discrete column."""
    yield np.zeros(rows)
    scanned = batches.take(X, slice(None, None, -(-rows // _ROWS_SCANNED)))
    most = min(_MOST_STRATA, rows // 4)
    if len(np.unique(row_keys(scanned))) <= most:
        yield row_keys(X)
    elif not batches.is_sparse(X) and len(getattr(X, "shape", ())) == 2:
        counts = np.array([len(np.unique(row_keys(each))) for each in np.asarray(scanned).T])
        columns = np.flatnonzero((counts >= _FEWEST_STRATA) & (counts <= most))
        columns = columns[np.argsort(-counts[columns], kind="stable")[:_COLUMNS_TRIED]]
        yield from map(row_keys, np.asarray(X)[:, columns].T)


def _pair_up(owners: NDArray[Any], strata: NDArray[Any], y: NDArray[Any]) -> Any:
    """Return a matrix of piles by rows: +1 for one sample of each pair, and -1 for the other.

    A pair shares its stratum and its class, or has neighbouring targets. A group stays whole.
    """
    rng, last = np.random.default_rng(0), np.zeros(owners.max() + 1, int)
    last[owners] = np.arange(len(owners))
    _, ranks, copies = np.unique(y[last], return_inverse=True, return_counts=True)
    strata, order = strata[last], rng.permutation(len(last))
    order = order[np.lexsort((ranks[order], strata[order]))]
    first, second = order[:-1:2], order[1::2]
    are_alike = (ranks[first] == ranks[second]) | (copies[ranks[first]] == 1)
    pairs = rng.permutation(np.c_[first, second][are_alike & (strata[first] == strata[second])])
    signs, piles = np.zeros((2, len(last)), int)
    signs[pairs] = rng.choice([-1, 1], (len(pairs), 1)) * [1, -1]
    piles[pairs] = np.arange(len(pairs))[:, None] % _PILES
    return csr_array((signs[owners], (piles[owners], np.arange(len(owners)))), dtype=float)


def _tally(tree: Leaves, pairs: Any) -> _Tally | None:
    """Return the tally of the leaves that rows grew, if there are several and any is reached."""
    is_used = tree.grown_on > 0
    weights = tree.weights * is_used[tree.reached]
    if is_used.sum() < 2 or not 0 < (unit := weights.mean()) < np.inf:
        return None
    shape = len(weights), len(is_used)
    members = csr_array((weights / unit, tree.reached, np.arange(shape[0] + 1)), shape)
    grown, filled, noise = tree.grown_on / unit, members.sum(axis=0), pairs @ members
    return _Tally(grown[is_used], filled[is_used], noise[:, is_used], 1 - tree.drawn)


def _chance_of_match(tallies: list[_Tally], samples: int) -> float:
    """Return about how often fresh rows spread over the leaves so like the training rows.

    This is the lower tail of Pearson's statistic, summed over the trees. Fresh rows differ from any
    fixed counts by their own noise at least. The training rows' noise is not added, since they may
    lie on a grid. That of a tree's random draw from them is.
    """
    rows, piles = tallies[0].filled.sum(), tallies[0].noise.shape[0]
    shares = np.concatenate([each.grown / each.grown.sum() for each in tallies])
    filled = np.concatenate([each.filled for each in tallies])
    noise = hstack([each.noise for each in tallies], format="csr")
    totals = np.array([each.noise.sum(axis=1) for each in tallies])
    # Where a tenth of the entries are set, the product is quicker with a dense factor.
    factor = noise.T.toarray() if noise.nnz > piles * len(shares) / 10 else noise.T
    products = batches.dense(noise.multiply(1 / shares).tocsr() @ factor) - totals.T @ totals
    squares, expected, freedom = products**2, products.trace(), len(shares) - len(tallies)
    if piles < 2 or expected <= 1e-9 * rows * freedom:
        return 1.0
    # Satterthwaite's degrees of freedom: trees that are alike do not count twice.
    added = 2 * _COLLISIONS_ADDED * squares.trace() * piles / samples**2
    degrees = expected**2 * (1 - 1 / piles) / (squares.sum() - squares.trace() + added)
    degrees = min(degrees, freedom)
    least = expected * _VARIANCE_OF_A_MATCH * np.mean(1 / (rows * shares).clip(min=1))
    # A leaf is cut to fit its rows, so one of them is no sample of it.
    drawn = sum(t.undrawn * np.sum(1 - 1 / t.grown[1:].clip(1)) / t.grown.sum() for t in tallies)
    expected += drawn * rows * min(rows, expected / freedom)
    statistic = max(((filled - rows * shares) ** 2 / shares).sum(), least)
    return float(fdtr(degrees, degrees * piles, statistic / expected))


def _fills_leaves_beyond_chance(tallies: list[_Tally]) -> bool:
    """Return whether each leaf gets as many rows as it was grown on, and fresh rows would not.

    Their surplus in each leaf would be about normal, and leaves that share rows would vary
    together. So a booster's trees, which are often alike, do not count twice.
    """
    if any((each.filled < each.grown * (1 - _ROUNDING)).any() for each in tallies):
        return False
    # Where trees were grown on parts of the rows, the least part makes chance look the likeliest.
    ratio = min(each.grown.sum() / each.filled.sum() for each in tallies)
    grown = np.concatenate([each.grown for each in tallies])
    smallest = np.argsort(grown, kind="stable")[:_LEAVES_TESTED]
    filled = np.concatenate([each.filled for each in tallies])[smallest]
    noise = hstack([each.noise for each in tallies], format="csr")[:, smallest].toarray()
    noise -= np.outer(tallies[0].noise.sum(axis=1), filled / tallies[0].filled.sum())
    draws = np.random.default_rng(0).normal(size=(_DRAWS, len(noise))) @ noise
    surplus = (1 - ratio) * filled + np.sqrt(1 + ratio) * draws
    # Half a row is the correction for counts, which are whole.
    return not (surplus > -0.5).all(axis=1).any()
