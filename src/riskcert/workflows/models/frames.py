"""From a table's cells to the frame or the array on which a model was fitted in Python."""

from collections.abc import Iterable
from typing import Any, Literal, Self

import msgspec
import numpy as np
import polars as pl

from riskcert.errors import InputError
from riskcert.samples.batches import is_a
from riskcert.tables import Table, converted
from riskcert.tables.cells import tidied
from riskcert.tables.spelling import is_missing_mark

Value = str | bool | int | float

# Beyond this many a column is free text, in which a space more or less does not matter.
_MOST_VALUES = 10_000


class FrameColumns(msgspec.Struct, frozen=True, tag="frame"):
    """The columns that a user's own pipeline reads.

    Attributes:
        names: All of them, in order.
        container: What held them. A series is one column without a frame around it.
        values: For each column that is not of numbers, its categories, or else the values that
            a cell does not give by itself.
        categorical: Those whose type lists its categories, in the order of ``values``.
    """

    names: tuple[str, ...]
    container: Literal["pandas", "polars", "array", "series"]
    values: dict[str, list[Value]]
    categorical: tuple[str, ...] = ()

    @classmethod
    def of(cls, X: Any, names: tuple[str, ...]) -> Self:
        """Return the columns of ``X``."""
        values, categorical = {}, []
        for name, column in zip(names, columns_of(X), strict=True):
            if hasattr(dtype := column.dtype, "categories") and not isinstance(
                dtype, pl.Categorical
            ):
                values[name] = dtype.categories.to_list()
                categorical.append(name)
            elif not _holds_numbers(cells := plain_values(column)):
                kinds = _not_as_spelt(set(cells) - {None})
                values[name] = sorted(kinds, key=str) if len(kinds) <= _MOST_VALUES else []
            if odd := [each for each in values.get(name, []) if not isinstance(each, Value)]:
                raise InputError(
                    f"Column {name!r} holds a {type(odd[0]).__name__}, but a table's cell is a "
                    "number, a text or a truth value. Fit the model on those."
                )
        container: Any = next((k for k in ("pandas", "polars") if is_a(X, k, "DataFrame")), None)
        container = container or ("series" if np.ndim(X) == 1 else "array")
        return cls(names, container, values, tuple(categorical))

    def inputs(self, table: Table) -> Any:
        """Return the rows as the model was given them."""
        cells = converted(table, self.names, text=list(self.values), keep_case=True).frame
        if self.container == "series" and self.values:
            return cells.to_series().fill_null("").to_numpy()
        columns = {name: self._restored(cells[name]) for name in self.names}
        if self.container == "series":
            return columns[self.names[0]]
        if self.container == "array":
            return np.column_stack(list(columns.values()))
        if self.container == "polars":
            return pl.DataFrame([self._polars(name, each) for name, each in columns.items()])
        import pandas as pd

        types = {name: pd.CategoricalDtype(self.values[name]) for name in self.categorical}
        return pd.DataFrame(columns).infer_objects().astype(types)

    def _restored(self, column: pl.Series) -> Any:
        """Return each cell as the value that it spells, such as True, or " a" with its space."""
        if column.name not in self.values:
            return column.to_numpy()
        values = self.values[column.name]
        meant = dict(zip(_spelt(values), values, strict=True))
        others = {_other_spelling(each): each for each in values if not isinstance(each, str)}
        kinds = column.unique()
        # NA is missing, as pandas takes it, unless the model has met it as a word.
        for cell, is_mark in zip(kinds, is_missing_mark(kinds), strict=True):
            unknown = np.nan if is_mark or cell is None else cell
            meant.setdefault(cell, others.get(_other_spelling(cell), unknown))
        return np.array([meant[cell] for cell in column], object)

    def _polars(self, name: str, values: Any) -> pl.Series:
        if name not in self.values:
            return pl.Series(name, values, nan_to_null=True)
        column = pl.Series(name, plain_values(values), strict=False)
        if name in self.categorical:
            return column.cast(pl.Enum(list(map(str, self.values[name]))), strict=False)
        return column.cast(pl.String) if column.dtype == pl.Null else column


def columns_of(X: Any) -> list[Any]:
    """Return the columns of a frame, of an array, or of one list of texts."""
    if is_a(X, "pandas", "DataFrame"):
        return [column for _, column in X.items()]
    if isinstance(X, pl.DataFrame):
        return X.get_columns()
    array = np.asarray(X, object)
    if array.ndim not in (1, 2):
        raise InputError("X must be a data frame, a dense matrix or a list of texts.")
    return list(array.reshape(len(array), -1).T)


def plain_values(column: Any) -> list[Any]:
    """Return a column's cells as Python's own values, and None where one is missing."""
    cells = (cell.item() if isinstance(cell, np.generic) else cell for cell in column)
    return [
        None if is_a(cell, "pandas.api.typing", "NAType") or cell != cell else cell
        for cell in cells
    ]


def _spelt(values: Iterable[Any]) -> pl.Series:
    return tidied(pl.Series(list(map(str, values)), dtype=pl.String))


def _not_as_spelt(values: set[Any]) -> list[Any]:
    cells = _spelt(values)
    marked = zip(values, cells, is_missing_mark(cells), strict=True)
    return [value for value, cell, is_mark in marked if is_mark or value != cell]


def _holds_numbers(cells: list[Any]) -> bool:
    return set(map(type, cells)) <= {int, float, type(None)}


def _other_spelling(value: Any) -> float | None:
    """Return the number that a cell such as TRUE or 1.0 means, if any."""
    try:
        return float({"true": 1, "false": 0}.get(str(value).lower(), value))
    except (TypeError, ValueError):
        return None
