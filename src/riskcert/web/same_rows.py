"""Telling that two tables hold the same rows, from marks that show none of them.

Saving a table in another format, sorting it, or dropping a column or some rows, makes no new
sample. A doubtful case counts as the same rows, since that only lengthens a list of earlier runs.
"""

import hashlib
from typing import Self

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert.arrays import Floats

# Two samples of a column with fewer values than this could agree by chance.
_VARIED = 20
# Serial numbers crowd their range, even after most rows are dropped.
_PLACES_FOR_EACH = 10
# Of the smallest hashes of its rows a table keeps so many, and two tables must share so many.
_ROWS_KEPT, _ROWS_SHARED = 64, 16
# Rows that repeat within a table would repeat between independent tables too.
_SHARE_DISTINCT = 0.95
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, as in Fibonacci hashing.


class Marks(msgspec.Struct, frozen=True):
    """Hashes of a table: of the whole and of each varied column, and of a few of its rows."""

    wholes: frozenset[str] = frozenset()
    rows: frozenset[int] = frozenset()

    @classmethod
    def of(cls, frame: pl.DataFrame) -> Self:
        """Return the marks of ``frame``, which do not depend on the order of its rows."""
        digests, varied, hashes = [], [], np.zeros(frame.height, np.uint64)
        for column in frame:
            if not column.dtype.is_numeric():
                counts = column.rename("cell").value_counts().sort("cell")
                digests.append(_digest(counts.write_csv().encode()))
                continue
            numbers = column.cast(pl.Float64).fill_null(np.inf).to_numpy() + 0.0
            digests.append(_digest(np.sort(numbers).tobytes()))
            if _is_varied(numbers):
                varied.append(digests[-1])
                hashes += _mix(_mix(numbers.view(np.uint64)))
        distinct = np.unique(hashes)
        rows = distinct[: _ROWS_KEPT if len(distinct) >= _SHARE_DISTINCT * len(hashes) else 0]
        whole = _digest("".join(sorted(digests)).encode())
        return cls(frozenset([whole, *varied]), frozenset(map(int, rows)))

    def overlaps(self, other: "Marks") -> bool:
        """Return whether the two tables seem to share rows."""
        return bool(self.wholes & other.wholes) or len(self.rows & other.rows) >= _ROWS_SHARED


def _is_varied(numbers: Floats) -> bool:
    """Return whether a column tells samples apart, and does not only number or time the rows."""
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    if len(values) <= _VARIED:
        return False
    places = np.ptp(values) / np.diff(values).min()
    return bool(np.ptp(counts) > 0 or places > _PLACES_FOR_EACH * len(values))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def _mix(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return (bits ^ (bits >> np.uint64(32))) * _MIXER
