"""A table's cells as one matrix, in which each entry depends on its own cell alone.

Whether a column "is" text depends on all of its rows, and nothing that shapes a model may. So a
number stays a number wherever it stands, and a word becomes a hash, in a range that no number uses.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert.samples.keys import row_keys
from riskcert.tables import Table
from riskcert.tables.spelling import is_missing_mark, plain_numbers

FIRST_WORD = 2.0**500


@dataclass(frozen=True)
class Columns:
    """The columns that a model reads.

    Attributes:
        names: All of them, in order.
        wordy: Those in which a word is expected. Elsewhere one is refused as a slip.
        declared_text: Those in which the user wants even numbers taken as words.
        missing: What the user declared to mean a missing cell, such as -999.
    """

    names: tuple[str, ...]
    wordy: tuple[str, ...]
    declared_text: tuple[str, ...]
    missing: tuple[str, ...]

    @classmethod
    def of(cls, table: Table, declared_text: Collection[str]) -> Self:
        """Return the columns of a training table."""
        wordy = tuple(column.name for column in table.frame if not column.dtype.is_numeric())
        as_text = tuple(name for name in wordy if name in declared_text)
        return cls(tuple(table.columns), wordy, as_text, tuple(table.options.get("missing", ())))

    def matrix(self, table: Table) -> NDArray[np.float64]:
        """Return one row of numbers for each row of ``table``. A missing cell is NaN."""
        matrix = np.empty((len(table), len(self.names)), order="F")
        for position, name in enumerate(self.names):
            matrix[:, position] = self.coded(table, name)
        return np.ascontiguousarray(matrix)

    def coded(self, table: Table, name: str) -> NDArray[np.float64]:
        """Return one column of the matrix."""
        column = table.frame.get_column(table.find(name))
        if name in self.wordy:
            return _coded(column.cast(pl.String), name in self.declared_text)
        numbers = table.numbers([name], allow_missing=True)[:, 0]
        if (huge := np.abs(numbers) >= FIRST_WORD).any():
            raise table.cell_error(column, pl.Series(huge), "is too large. Rescale the column.")
        return numbers


def _coded(column: pl.Series, all_words: bool) -> NDArray[np.float64]:
    kinds = column.drop_nulls().unique()
    codes = FIRST_WORD * (1 + (row_keys(kinds.to_list()) >> np.uint64(12)) / 2.0**52)
    if not all_words:
        numbers = plain_numbers(kinds, ".").to_numpy()
        codes = np.where(np.abs(numbers) < FIRST_WORD, numbers + 0.0, codes)
        codes[is_missing_mark(kinds).to_numpy()] = np.nan
    return column.replace_strict(kinds, codes, default=np.nan, return_dtype=pl.Float64).to_numpy()
