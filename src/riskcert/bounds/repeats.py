"""Whether rows that repeat exactly were copied rather than drawn.

Independent draws repeat only where their values lie on a grid that is well filled, and then a
repeated row has other rows one step away. Copies of rows from a sparsely filled grid have none,
and are called *lonely*.
"""

from math import log

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from riskcert.arrays import Floats, Mask

Integers = NDArray[np.int64]

# These are rules of thumb. `benchmarks.independence` measures their false alarms and their power.
FINE_LEVELS = 12  # A column with fewer levels, such as a score from 0 to 10, is discrete.
# Copies are refused from these shares of the rows. By chance, lonely ones make up at most 8%.
LEAST_SHARE = 0.02  # Where the values are not rounded.
_SHARE_IF_ROUNDED = 0.1
_SHARE_ON_ANY_GRID = 0.2  # Where the repeated rows are no lonelier than chance allows.
# By chance, at most this share of the repeated rows is lonely, however sparse the grid.
_LONELY_BY_CHANCE = 0.75
_FEWEST_REPEATED_ROWS = 8  # Fewer may be natural duplicates.
_FEWEST_MULTIPLES = 30  # So many counts are all even with a probability under 2⁻³⁰.
# One column with no more levels than this, and short ones, may be a list of prices or settings.
_LISTED_LEVELS = 50
_ROWS_EXAMINED = 100  # Each takes a pass over the rows.
_GAPS_COMPARED = 13  # The least of so many neighbouring gaps is taken as the grid's step.


def log_tail(successes: int, trials: int, chance: float) -> float:
    """Return Chernoff's bound on the logarithm of a binomial upper tail."""
    if successes <= chance * trials:
        return 0.0
    cells = [(successes, chance), (trials - successes, 1 - chance)]
    return -sum(count * log(count / (trials * p)) for count, p in cells if count)


def share_of_copies(keys: NDArray[np.uint64]) -> float:
    """Return the share of rows whose key an earlier row has."""
    ascending = np.sort(keys)
    return np.count_nonzero(ascending[1:] == ascending[:-1]) / max(len(keys), 1)


def unexplained_copy(
    keys: NDArray[np.uint64], columns: Floats, ordered: Mask
) -> tuple[int, int] | None:
    """Return a row and its copy, if there are more copies than chance explains.

    Args:
        keys: For each row, a key that only equal rows share.
        columns: The values, with one row for each column.
        ordered: Which columns hold numbers, rather than the codes of words.
    """
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    # In the rows' order, so that the verdict does not depend on the keys.
    firsts, counts = np.sort(firsts), counts[np.argsort(firsts)]
    # Whatever its probability, a value that is drawn at all is more often drawn an odd number of
    # times than an even one, and likewise for other divisors.
    all_multiples = len(counts) >= _FEWEST_MULTIPLES and np.gcd.reduce(counts) > 1
    row = 0 if all_multiples else _find_lonely_copy(columns[:, firsts], ordered, counts)
    if row is None:
        return None
    first, second = np.flatnonzero(keys == keys[firsts[row]])[:2].tolist()
    return first, second


def _find_lonely_copy(distinct: Floats, ordered: Mask, counts: Integers) -> int | None:
    # One very common row, such as zeros for "nothing happened", is an atom of the distribution.
    repeated = np.setdiff1d(np.flatnonzero(counts > 1), counts.argmax())
    if len(repeated) < _FEWEST_REPEATED_ROWS or not len(distinct):
        return None
    codes = np.array([np.unique(column, return_inverse=True)[1] for column in distinct])
    levels = codes.max(axis=1) + 1
    fine = ordered & (levels >= FINE_LEVELS)
    # A few discrete rows, drawn unequally often, are one category that several columns spell out.
    if not fine.any() and len(counts) <= FINE_LEVELS and len(np.unique(counts)) > len(counts) / 2:
        return None
    if fine.sum() == 1 and _is_list_of_settings(distinct[fine][0], counts, len(distinct)):
        return None
    examined = repeated[:: -(-len(repeated) // _ROWS_EXAMINED)]
    steps = [_place_on_grid(distinct[j]) for j in np.argsort(-levels) if fine[j]]
    lonely = [row for row in examined if _is_lonely(row, steps, codes[~fine])]
    share = (counts[lonely] - 1).sum() * len(repeated) / len(examined) / counts.sum()
    needed = _SHARE_ON_ANY_GRID
    if log_tail(len(lonely), len(examined), _LONELY_BY_CHANCE) < log(1e-5):
        unrounded = fine.any() and levels[fine].max() > 0.99 * len(counts)
        needed = LEAST_SHARE if unrounded else _SHARE_IF_ROUNDED
    return int(lonely[0]) if len(lonely) >= _FEWEST_REPEATED_ROWS and share >= needed else None


def _is_lonely(row: int, steps: list[Integers], coarse: Integers) -> bool:
    """Return whether no other row is within a step in each fine column and equal in most others."""
    if steps:
        near = np.flatnonzero(np.abs(steps[0] - steps[0][row]) <= 1)
        for places in steps[1:]:
            if len(near := near[np.abs(places[near] - places[row]) <= 1]) == 1:
                return True
        coarse, own = coarse[:, near], coarse[:, [row]]
    else:
        own = coarse[:, [row]]
        # Columns that follow from one another leave no neighbours either, so the row must also be
        # far too rare to repeat, judged by how common each of its values is.
        if (coarse == own).mean(axis=1).prod() * coarse.shape[1] > 1e-3:
            return False
    # A word that is coded as zeros and a one changes two columns.
    return int(np.count_nonzero((coarse != own).sum(axis=0) <= 2)) == 1


def _is_list_of_settings(values: Floats, counts: Integers, width: int) -> bool:
    """Return whether a few values, such as 250 and 315, were drawn. Copies have equal counts."""
    are_short = len(counts) <= _LISTED_LEVELS and np.allclose(
        [float(f"{x:.4g}") for x in values], values, 1e-7, 0, equal_nan=True
    )
    # A column of codes, such as a model's predicted classes, may stand beside the true ones.
    are_codes = width <= 2 and np.array_equal(values, values.round())
    are_unequal = 2 * int(np.unique(counts, return_counts=True)[1].max()) < len(counts)
    return (are_short or are_codes) and are_unequal


def _place_on_grid(values: Floats) -> Integers:
    """Return each value's place, such that values on adjacent points of a grid differ by 1."""
    # Single precision merges values that differ by rounding only, such as 0.1 + 0.2 and 0.3.
    with np.errstate(all="ignore"):
        centred = (values - np.nanmedian(values)).astype(np.float32)
        levels, level_of_row = np.unique(centred, return_inverse=True)
        gaps = np.nan_to_num(np.diff(levels, append=np.inf), nan=np.inf)
    padded = np.pad(gaps, _GAPS_COMPARED // 2, constant_values=np.inf)
    step = sliding_window_view(padded, _GAPS_COMPARED).min(axis=1)
    places = np.cumsum(np.where(gaps / 2.01 <= step, 1, 2))
    return np.insert(places, 0, 0)[level_of_row]
