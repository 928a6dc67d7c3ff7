"""Files whose cells already have types: Parquet, NumPy and MATLAB."""

import io
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert.errors import FileError
from riskcert.tables.cells import column_names
from riskcert.tables.layout import refuse_wide
from riskcert.tables.options import Options
from riskcert.tables.table import Table, folded, listed

MAX_CELLS = 200_000_000


def read_parquet(content: bytes, name: str, options: Options) -> Table:
    """Return the cells of a Parquet file."""
    lazy = pl.scan_parquet(io.BytesIO(content))
    refuse_large(lazy.select(pl.len()).collect().item(), len(lazy.collect_schema()), name)
    return _table(lazy.collect().get_columns(), name, options, has_header=True)


def read_npy(content: bytes, name: str, options: Options) -> Table:
    """Return the cells of a NumPy file. Pickled objects are refused."""
    return _array_table(np.load(io.BytesIO(content), allow_pickle=False), name, options)


def read_mat(content: bytes, name: str, options: Options) -> Table:
    """Return the cells of one numeric variable of a MATLAB file."""
    from scipy.io import loadmat, whosmat

    shapes = {
        variable: shape
        for variable, shape, kind in whosmat(io.BytesIO(content))
        if kind in ("double", "single", "logical") or "int" in kind
    }
    tables = [variable for variable, shape in shapes.items() if prod(shape) > 1]
    variable = choose(tables or list(shapes), options.sheet, name, "numeric variable")
    refuse_large(shapes[variable][0], prod(shapes[variable][1:]), name)
    array = loadmat(io.BytesIO(content), variable_names=[variable])[variable]
    # MATLAB has no 1-d arrays, and nobody certifies from a single sample.
    return _array_table(array.T if array.ndim == 2 and len(array) == 1 else array, name, options)


def choose(parts: Sequence[str], wanted: str | None, name: str, kind: str) -> str:
    """Return the sheet or variable that is ``wanted``, or the only one."""
    matches = [part for part in parts if wanted is None or folded(part) == folded(wanted)]
    if wanted is not None and wanted in parts:
        return wanted
    if len(matches) == 1:
        return matches[0]
    if not parts:
        raise FileError(f"{name} has no {kind}.")
    raise FileError(f"Name one {kind} of {name} with --sheet: it has {listed(parts)}.")


def refuse_large(height: int, width: int, name: str) -> None:
    """Refuse a table with more than `MAX_CELLS` cells, before it is loaded."""
    refuse_wide(width, name)
    if max(height, height * width) > MAX_CELLS:
        raise FileError(
            f"{name} spans {height:,} rows and {width:,} columns; the limit is {MAX_CELLS:,} cells."
        )


def _array_table(array: NDArray[Any], name: str, options: Options) -> Table:
    fields = array.dtype.names
    if array.ndim not in ((1,) if fields else (1, 2)):
        raise FileError(f"{name} holds an array of shape {array.shape}, not rows and columns.")
    refuse_large(len(array), prod(array.shape[1:]), name)
    columns = [array[field] for field in fields] if fields else list(np.atleast_2d(array.T))
    if kinds := {str(column.dtype) for column in columns if column.dtype.kind not in "biufUM"}:
        raise FileError(f"{name} holds {listed(sorted(kinds))}, not real numbers or text.")
    series = list(map(pl.Series, fields or [""] * len(columns), map(_native, columns)))
    return _table(series, name, options, has_header=bool(fields))


def _native(column: NDArray[Any]) -> NDArray[Any]:
    kind = np.dtype(float) if column.dtype.kind in "bf" else column.dtype.newbyteorder("=")
    return column.astype(kind, copy=False)


def _table(columns: list[pl.Series], name: str, options: Options, has_header: bool) -> Table:
    names = column_names([column.name for column in columns], len(columns))
    cells = dict(zip(names, columns, strict=True))
    skipped = options.skip_rows or 0
    frame = pl.DataFrame(cells).slice(skipped)
    table = Table(frame, name, np.arange(frame.height) + skipped + 1, "row", has_header)
    return table.without_last(options.skip_footer or 0)
