"""One row, with types that come from its own cells.

A library picks a column's type and categories from all its cells. One missing cell turns every 1
into 1.0, one "?" turns it into "1", and one new town renumbers the others. A model that saw those
types could answer every row otherwise because of one.
"""

import copy
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from riskcert.errors import bad_argument
from riskcert.samples.batches import Batch, is_a, is_sparse

# A leading zero marks a code, such as a postcode.
_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?|-?inf|nan")
_TRUTH = {"true": True, "false": False}


def check_dtypes(dtypes: Any, names: Sequence[str] | None) -> None:
    """Refuse a declaration under which every row would fail to be cast, in silence."""
    by_column = dtypes if isinstance(dtypes, Mapping) else {}
    kinds = by_column.values() if isinstance(dtypes, Mapping) else [dtypes]
    if not set(map(str, by_column)) <= set(names or ()) or not all(map(_is_type, kinds)):
        raise bad_argument("dtypes", "one type, or a dict of types by the columns of X", dtypes)


def _is_type(kind: Any) -> bool:
    """Only a name can be misspelt. Besides NumPy's, pandas has "Int64", "category" and others."""
    if not isinstance(kind, str) or kind in ("category", "string", "boolean"):
        return True
    return kind.lower() in np.sctypeDict or re.fullmatch(r"[<>]?[USfiu]\d+", kind) is not None


def retyped(row: Batch, dtypes: Any = None) -> Batch:
    """Return a copy of a batch of one row, cast to ``dtypes`` if those are declared."""
    if is_a(row, "polars", "DataFrame", "Series"):
        import polars as pl

        is_frame = isinstance(row, pl.DataFrame)
        row = pl.DataFrame(list(map(_polars_cell, row))) if is_frame else _polars_cell(row)
        return row if dtypes is None else row.cast(dtypes)
    if is_a(row, "pandas", "DataFrame"):
        import pandas as pd

        columns = {at: _pandas_cell(column) for at, (_, column) in enumerate(row.items())}
        row = pd.DataFrame(columns).set_axis(row.columns, axis=1)
    elif is_a(row, "pandas", "Series"):
        row = _pandas_cell(row)
    elif is_sparse(row):
        row = row.astype(float if _narrow(row) is None else row.dtype)
    else:
        row = _array(row) if isinstance(row, np.ndarray) else copy.deepcopy(row)
    return row if dtypes is None else row.astype(dtypes)


def _own(cell: Any, missing: Any = math.nan) -> Any:
    """Return a whole number as an int, any other as a float, and text as text."""
    if isinstance(cell, str):
        text = cell.strip()
        cell = float(text) if _NUMBER.fullmatch(text) else _TRUTH.get(text.lower(), cell)
    if isinstance(cell, np.generic) and cell.dtype.kind in "biuf":
        cell = cell.item()
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        number = float(cell)
        if number.is_integer() and abs(number) < 2**53:
            return int(number)
        return missing if math.isnan(number) else number
    return missing if cell is None else copy.deepcopy(cell)


def _narrow(column: Any) -> Any:
    """No library infers single precision from the cells, so that type stays."""
    return column.dtype if str(column.dtype).lower() == "float32" else None


def _polars_cell(column: Any) -> Any:
    return type(column)(column.name, [_own(column[0], None)], _narrow(column))


def _pandas_cell(column: Any) -> Any:
    """The index is dropped too: it gives the row's position, which an earlier row changes."""
    cell = math.nan if column.isna().iloc[0] else _own(column.iloc[0])
    dtype = "category" if column.dtype == "category" else _narrow(column)
    return type(column)([cell], dtype=dtype, name=column.name)


def _array(row: Any) -> Any:
    if _narrow(row) is not None or row.dtype.kind not in "iufUTO":
        return row.copy()
    cells = [_own(cell) for cell in row.ravel().tolist()]
    alike = all(isinstance(c, int | float) for c in cells) or all(isinstance(c, str) for c in cells)
    return (np.array(cells) if alike else np.fromiter(cells, object)).reshape(row.shape)
