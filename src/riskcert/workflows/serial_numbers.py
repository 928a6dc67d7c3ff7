"""Telling a column of serial numbers from a measurement.

A serial number would make a certificate false: the next row's lies outside any region, in a sorted
file it gives the label away, and it hides that rows are copies. The test reads every row, so it
says yes only to what independent draws, from any distribution, as good as never give.
"""

from math import log

import numpy as np
import polars as pl

from riskcert.tables.spelling import plain_numbers

_FIRST_LOOK = 2_000


def is_serial(column: pl.Series, chance: float) -> bool:
    """Return whether whole numbers crowd a range without a repeat, as only by this ``chance``."""
    if _distinct_whole_numbers(column.head(_FIRST_LOOK)) is None:
        return False
    values = _distinct_whole_numbers(column)
    if values is None or len(values) < 3:
        return False
    places = int((values[-1] - values[0]) // np.gcd.reduce(np.diff(values))) + 1
    return _log_chance(len(values), places) < log(chance)


def _distinct_whole_numbers(column: pl.Series) -> np.ndarray | None:
    numbers = column if column.dtype.is_numeric() else plain_numbers(column, ".")
    values = np.sort(numbers.cast(pl.Float64).to_numpy())
    whole = (np.abs(values) < 2.0**53).all() and (values == values.round()).all()
    return values.astype(np.int64) if whole and np.diff(values).all() else None


def _log_chance(draws: int, places: int) -> float:
    """Bound the chance that so many draws all differ, on an even grid of at most these ``places``.

    The least draw, the greatest and the number of places fix the grid. The others then differ most
    easily if they are uniform on it, which is the birthday problem.
    """
    grids = draws * (draws - 1) * (places - draws + 1)
    return log(grids) + float(np.log1p(-np.arange(draws - 2) / (places - 2)).sum())
