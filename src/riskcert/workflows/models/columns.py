"""From a table's cells to what a model takes. Each value depends on its own cell alone."""

from collections.abc import Collection
from typing import Any, Self

import msgspec
import polars as pl

from riskcert.tables import Table, converted
from riskcert.tables.spelling import is_missing_mark

# The square of a larger number overflows.
LARGEST = 2.0**500


class Columns(msgspec.Struct, frozen=True, tag="cells"):
    """The columns that a built-in model reads.

    Attributes:
        names: All of them, in order.
        wordy: Those in which a word is expected. Elsewhere one is refused as a slip.
        declared_text: Those in which the user wants even numbers taken as words.
        complete: Whether a missing cell is refused, as the model has no answer for one.
        optional: Those in which a cell may be missing all the same.
    """

    names: tuple[str, ...]
    wordy: tuple[str, ...]
    declared_text: tuple[str, ...] = ()
    complete: bool = False
    optional: tuple[str, ...] = ()

    @classmethod
    def of(cls, table: Table, declared_text: Collection[str]) -> Self:
        """Return the columns of a training table."""
        wordy = tuple(column.name for column in table.frame if not column.dtype.is_numeric())
        as_text = tuple(name for name in wordy if name in declared_text)
        return cls(tuple(table.columns), wordy, as_text)

    def inputs(self, table: Table) -> Any:
        """Return a frame of Float64 and String columns, in which a missing cell is null."""
        values = converted(table, self.names, text=list(self.wordy))
        return pl.DataFrame([self._input(values, column) for column in values.frame])

    def _input(self, table: Table, column: pl.Series) -> pl.Series:
        if self.complete and column.has_nulls() and column.name not in self.optional:
            raise table.cell_error(column, column.is_null(), "is missing, so it has no answer.")
        if column.name in self.declared_text:
            return column
        if column.name in self.wordy:
            kinds = column.unique()
            marks = kinds.filter(is_missing_mark(kinds))
            return column.replace(marks, None) if len(marks) else column
        if (huge := column.abs() >= LARGEST).any():
            raise table.cell_error(column, huge, "is too large. Rescale the column.")
        return column
