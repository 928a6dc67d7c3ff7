"""Telling a column of serial numbers from a measurement.

A serial number would make a certificate false: the next row's lies outside any region, in a sorted
file it gives the label away, and it hides that rows are copies. The test reads every row, so it
says yes only to what independent draws, from any distribution, as good as never give.
"""

from math import log

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert.samples.screen.clocks import log_chance_of_serial_numbers, places_on_grid
from riskcert.tables.spelling import plain_numbers

_FIRST_LOOK = 2_000


def is_serial(column: pl.Series, chance: float) -> bool:
    """Return whether whole numbers crowd a range without a repeat, as only by this ``chance``."""
    first = _ascending(column.head(_FIRST_LOOK))
    if len(first) == 0 or not np.diff(first).all() or places_on_grid(first) is None:
        return False
    return log_chance_of_serial_numbers(_ascending(column)) < log(chance)


def _ascending(column: pl.Series) -> NDArray[np.float64]:
    numbers = column if column.dtype.is_numeric() else plain_numbers(column, ".")
    return np.sort(numbers.cast(pl.Float64).to_numpy())
