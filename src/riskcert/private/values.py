"""Reading private cells: each on its own, and never with an error or a warning.

A library picks a column's type from all its cells, so one odd row can turn 1 into 1.0 or "1" in
every other row. Here those all mean the same, so that row changes nothing but itself.
"""

import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Floats
from riskcert.errors import InputError, bad_argument
from riskcert.samples.batches import Batch, Indices, is_a, is_sparse

Value = str | bool | int | float

_TRUTH = {"true": 1.0, "false": 0.0}
_WHOLE_NUMBER = re.compile("0|-?[1-9][0-9]{0,99}")

NESTED_GROUPS = "groups must hold numbers or text. Join its parts into one text."


def meaning(cell: object) -> float | str | None:
    """Return a number if the cell spells one, else its trimmed text, or None if it is missing."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if not isinstance(cell, float | int | str | Real | Decimal | np.bool_):
        return None
    try:
        number = float(cell)
    except (ValueError, OverflowError, TypeError):
        text = normalize("NFC", cell.strip()) if isinstance(cell, str) else ""
        return _TRUTH.get(text.lower(), text or None)
    return number if number == number else None


def declared_values(name: str, values: Any, least: int) -> tuple[Value, ...]:
    """Return declared labels or categories as plain values that no cell can confuse."""
    allowed = f"a list of {least} or more different numbers or texts, none missing"
    if isinstance(values, str | bytes) or not np.iterable(values):
        raise bad_argument(name, allowed, values)
    plain = tuple(value.item() if isinstance(value, np.generic) else value for value in values)
    meanings = {meaning(value) for value in plain if isinstance(value, Value)}
    if len(meanings - {None, np.inf, -np.inf}) != len(plain) or len(plain) < least:
        raise bad_argument(name, allowed, values)
    return plain


def finite_range(name: str, pair: Any) -> tuple[float, float]:
    """Return a declared ``(low, high)``."""
    with suppress(TypeError, ValueError, OverflowError):
        ends = np.asarray(pair, dtype=float)
        if ends.shape == (2,) and -1e307 <= ends[0] <= ends[1] <= 1e307:
            return float(ends[0]), float(ends[1])
    raise bad_argument(name, "two finite numbers, the lower first", pair)


def column_at(rows: Batch, position: int, width: int) -> Any:
    """Return one column. In a list, a row that does not have ``width`` cells is all missing."""
    if isinstance(rows, list):
        return [row[position] if has_width(row, width) else None for row in rows]
    if is_a(rows, "polars", "DataFrame"):
        return rows.to_series(position)
    if is_sparse(rows):
        return rows[:, [position]].toarray().ravel()
    return rows.iloc[:, position] if hasattr(rows, "iloc") else rows[:, position]


def has_width(row: object, width: int) -> bool:
    """Return whether ``row`` is a flat sequence of ``width`` cells."""
    if isinstance(row, np.ndarray):
        return row.ndim == 1 and len(row) == width
    return isinstance(row, list | tuple) and len(row) == width


def numbers(column: Any) -> Floats:
    """Return a column as floats, with NaN for whatever is not a number."""
    if (floats := _floats(column)) is not None:
        return floats
    return _each(column, lambda value: value if isinstance(value, float) else np.nan, np.float64)


def codes(column: Any, declared: Sequence[Value]) -> Indices:
    """Return each cell's position in ``declared``, or −1."""
    known = {meaning(value): code for code, value in enumerate(declared)}
    if (floats := _floats(column)) is None:
        return _each(column, lambda value: known.get(value, -1), np.int64)
    found = np.full(len(floats), -1)
    for value, code in known.items():
        if isinstance(value, float):
            found += (floats == value) * (code + 1)
    return found


def identities(column: Any) -> list[Hashable]:
    """Return group labels, with None for a missing one.

    17 and "17" are one person. Unlike `meaning`, this keeps "017" apart and rounds no number.
    """
    if is_a(column, "polars", "Series"):
        if column.dtype.is_nested():
            raise InputError(NESTED_GROUPS)
        if column.dtype.is_temporal():
            column = column.to_physical()  # Python's dates end in 9999, and a later one raises.
    return [_identity(cell) for cell in _cells(column)]


def _identity(cell: Any) -> Hashable:
    if isinstance(cell, str):
        text = cell.strip()
        return int(text) if _WHOLE_NUMBER.fullmatch(text) else text or None
    try:
        hash(cell)
        return cell if cell == cell else None
    except (TypeError, ValueError):
        return None


def _cells(column: Any) -> list[Any]:
    """Return a column's cells as Python objects, with None for one that Python cannot hold."""
    if isinstance(column, list):
        return column
    if is_a(column, "polars", "Series"):
        return list(column.to_list())
    # A column's own list keeps large integers beside a missing cell, where NumPy would round them.
    column = column if hasattr(column, "tolist") else np.asarray(column)
    with suppress(Exception):
        return list(column.tolist())
    cells = [None] * len(column)
    for row in range(len(column)):
        with suppress(Exception):
            [cells[row]] = getattr(column, "iloc", column)[row : row + 1].tolist()
    return cells


def _floats(column: Any) -> Floats | None:
    """Return a column of a numeric type as floats, and None for any other."""
    if isinstance(column, list) or is_a(column, "numpy.ma", "MaskedArray"):
        return None
    with np.errstate(all="ignore"):
        if is_a(column, "polars", "Series"):
            numeric = column.dtype.is_numeric() or column.dtype.to_python() is bool
            return np.asarray(column.cast(float).to_numpy()) if numeric else None
        if is_a(column, "pandas", "Series"):
            numeric = column.dtype.kind in "biuf"
            return np.asarray(column.to_numpy(float, na_value=np.nan)) if numeric else None
        array = np.asarray(column)
        return np.ascontiguousarray(array, float) if array.dtype.kind in "biuf" else None


def _each(column: Any, convert: Callable[[float | str | None], Any], dtype: type) -> NDArray[Any]:
    cells, repeats = _distinct(column)
    spread: NDArray[Any] = np.fromiter(map(convert, map(meaning, cells)), dtype)[repeats]
    return spread


def _distinct(column: Any) -> tuple[list[Any], Any]:
    """Return cells to convert, and the index that spreads the results over the rows."""
    if is_a(column, "polars", "Series") and not column.dtype.is_object():
        import polars as pl

        if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return [None], np.zeros(len(column), int)
        text = column.cast(pl.String).fill_null("")
        distinct = text.unique()
        return distinct.to_list(), text.cast(pl.Enum(distinct)).to_physical().to_numpy()
    if is_a(column, "pandas", "Series") and column.dtype != object:
        with suppress(Exception):
            repeats, found = column.factorize()
            return [*_cells(found), None], repeats
    return _cells(column), slice(None)
