"""Values that are more even than chance makes them: clocks, counters, grids and mirror images.

The tests sort a column first, so the order of the rows hides nothing.
"""

from math import log, pi, sqrt

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Floats
from riskcert.bounds.repeats import FINE_LEVELS, log_tail

_LOG_CHANCE = log(1e-9)
# Two gaps side by side are within a factor of 2 in a third of all cases, or on a grid in up to 42%.
_ALIKE_BY_CHANCE = 0.45
# Above a half, since neighbouring comparisons share a gap.
_MIRRORED_BY_CHANCE = 0.65
_GAPS_AT_FIRST = 128


def too_regular(ascending: Floats) -> list[int]:
    """Return the rows of ``ascending``, each a sorted column, that no independent draws give."""
    length = ascending.shape[1]
    middle = ascending[:, max(0, (length - _GAPS_AT_FIRST) // 2) :][:, :_GAPS_AT_FIRST]
    gaps = np.diff(middle)
    # Without ties, fractions and even gaps in its middle, a column needs no closer look.
    worth_a_look = (
        (_alike(gaps).mean(axis=1) > _ALIKE_BY_CHANCE + 0.05)
        | ((gaps == 0).mean(axis=1) > 0.4)
        | (middle == middle.round()).all(axis=1)
        | np.isnan(middle[:, -1])
    )
    return [j for j in np.flatnonzero(worth_a_look).tolist() if _is_regular(ascending[j])]


def _is_regular(ascending: Floats) -> bool:
    values = ascending[np.isfinite(ascending)]
    gaps = np.diff(values)
    steps = np.flatnonzero(gaps)
    if len(steps) < FINE_LEVELS:
        return False
    if 2 * len(steps) > len(gaps):
        alike = int(_alike(gaps).sum())
        even = log_tail(alike, len(gaps) - 1, _ALIKE_BY_CHANCE)
        return min(even, log_chance_of_serial_numbers(values)) < _LOG_CHANCE
    # A day's number stands in equally many rows. Drawn counts scatter as Poisson's do.
    counts = np.diff(steps)
    equal = counts[1:][(counts[1:] == counts[:-1]) & (counts[1:] > 1)]
    if 2 * len(equal) < len(counts):
        return False
    likeliest = 1.2 / sqrt(2 * pi * np.median(equal))
    return log_tail(len(equal), len(counts) - 1, likeliest) < _LOG_CHANCE


def mirrored(ascending: Floats) -> list[int]:
    """Return the sorted columns whose lower half mirrors the upper, as antithetic pairs do.

    Whether one gap exceeds the next is a toss of a coin, and a smooth transformation keeps it.
    """
    start = max(0, ascending.shape[1] // 2 - _GAPS_AT_FIRST * 2 // 3)
    bends = np.sign(np.diff(ascending[:, start : ascending.shape[1] - start], 2))
    agreements = (bends * -bends[:, ::-1])[:, : bends.shape[1] // 2]
    agreeing = np.count_nonzero(agreements > 0, axis=1)
    return [
        j
        for j in np.flatnonzero(agreeing > 0.9 * agreements.shape[1]).tolist()
        if log_tail(int(agreeing[j]), agreements.shape[1], _MIRRORED_BY_CHANCE) < _LOG_CHANCE
    ]


def _alike(gaps: Floats) -> NDArray[np.bool_]:
    before, after = gaps[..., :-1], gaps[..., 1:]
    alike: NDArray[np.bool_] = (before < 2.01 * after) & (after < 2.01 * before)
    return alike


def places_on_grid(ascending: Floats) -> int | None:
    """Return how many points the coarsest even grid through these whole numbers has."""
    if not (np.abs(ascending) < 2.0**53).all() or (ascending != ascending.round()).any():
        return None
    whole = ascending.astype(np.int64)
    return int((whole[-1] - whole[0]) // max(np.gcd.reduce(np.diff(whole)), 1)) + 1


def log_chance_of_serial_numbers(ascending: Floats) -> float:
    """Bound the chance that independent draws are whole numbers so crowded, and yet all differ.

    The least draw, the greatest and the number of places fix the grid. The others then differ most
    easily if they are uniform on it, which is the birthday problem.
    """
    draws = len(ascending)
    if draws < 3 or not np.diff(ascending).all() or (places := places_on_grid(ascending)) is None:
        return 0.0
    grids = draws * (draws - 1) * (places - draws + 1)
    return log(grids) + float(np.log1p(-np.arange(draws - 2) / (places - 2)).sum())
