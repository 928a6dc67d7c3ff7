"""Files whose cells already have types: Parquet, NumPy, MATLAB and JSON."""

import io
import json
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert.errors import Answer, FileError, FileQuestion, Option
from riskcert.tables.cells import make_column_names
from riskcert.tables.layout import refuse_large
from riskcert.tables.options import Options
from riskcert.tables.table import NAMES_SHOWN, Table, can_be_shown, folded, listed


def read_parquet(content: bytes, name: str, options: Options) -> Table:
    """Return the cells of a Parquet file."""
    lazy = pl.scan_parquet(io.BytesIO(content))
    refuse_large(lazy.select(pl.len()).collect().item(), len(lazy.collect_schema()), name)
    return _tabulate(lazy.collect().get_columns(), name, options, has_header=True)


def read_npy(content: bytes, name: str, options: Options) -> Table:
    """Return the cells of a NumPy file. Pickled objects are refused."""
    return _tabulate_array(np.load(io.BytesIO(content), allow_pickle=False), name, options)


def read_mat(content: bytes, name: str, options: Options) -> Table:
    """Return the cells of one numeric variable of a MATLAB file."""
    from scipy.io import loadmat, whosmat

    shapes = {
        variable: shape
        for variable, shape, kind in whosmat(io.BytesIO(content))
        if kind in ("double", "single", "logical") or "int" in kind
    }
    # Scalars, such as a sampling rate, are often saved beside the table.
    tables = [variable for variable, shape in shapes.items() if prod(shape) > 1]
    variable = choose_part(tables or list(shapes), options.sheet, name, "numeric variable")
    refuse_large(shapes[variable][0], prod(shapes[variable][1:]), name)
    array = loadmat(io.BytesIO(content), variable_names=[variable])[variable]
    # MATLAB has no 1-d arrays, and nobody certifies from a single sample.
    return _tabulate_array(array.T if array.ndim == 2 and len(array) == 1 else array, name, options)


def read_json(content: bytes, name: str, options: Options) -> Table:
    """Return the cells of a list of rows, values or objects, or of an object of columns."""
    data = json.loads(content)
    if isinstance(data, dict):
        lists = {key: value for key, value in data.items() if isinstance(value, list)}
        tables = [key for key, rows in lists.items() if rows and isinstance(rows[0], list | dict)]
        are_columns = lists and not (tables or options.sheet)
        if are_columns:
            if len(set(map(len, lists.values()))) > 1:
                raise _ask_which(f"The lists in {name} differ in length.", list(lists), "list")
            return _tabulate_json(lists, name, options, has_header=True)
        data = lists[choose_part(tables or list(lists), options.sheet, name, "list")]
    if all(isinstance(row, dict) for row in data):
        keys = dict.fromkeys(key for row in data for key in row)
        refuse_large(len(data), len(keys), name)
        columns = {key: [row.get(key) for row in data] for key in keys}
        return _tabulate_json(columns, name, options, has_header=True)
    rows = [row if isinstance(row, list) else [row] for row in data]
    width = len(rows[0])
    for number, row in enumerate(rows, 1):
        if len(row) != width:
            raise FileError(f"{name}, row {number} has {len(row)} cells, not {width}.")
    refuse_large(len(rows), width, name)
    # A header is a first row of strings above a row that holds something else.
    is_text = [all(isinstance(cell, str) for cell in row) for row in rows[:2]]
    has_header = is_text == [True, False] if options.header is None else options.header
    names = make_column_names(list(map(str, rows.pop(0))) if has_header else None, width)
    named = dict(zip(names, zip(*rows, strict=True), strict=False))
    return _tabulate_json(named, name, options, has_header)


def _tabulate_json(
    columns: Mapping[str, Sequence[object]], name: str, options: Options, has_header: bool
) -> Table:
    series = []
    for key, cells in columns.items():
        if set(map(type, cells)) <= {int, float, type(None)}:
            series.append(pl.Series(key, cells, strict=False))
        elif any(isinstance(cell, list | dict) for cell in cells):
            # It stays a column of lists, which is refused later unless the user leaves it out.
            series.append(pl.Series(key, [[json.dumps(cell)] for cell in cells]))
        else:
            text = [None if cell is None else str(cell) for cell in cells]
            series.append(pl.Series(key, text, strict=False))
    return _tabulate(series, name, options, has_header)


def choose_part(parts: Sequence[str], wanted: str | None, name: str, kind: str) -> str:
    """Return the sheet, variable or list that is ``wanted``, or the only one; or else ask."""
    matches = [part for part in parts if wanted is None or folded(part) == folded(wanted)]
    if wanted is not None and wanted in parts:
        return wanted
    if len(matches) == 1:
        return matches[0]
    if not parts:
        raise FileError(f"{name} has no {kind}.")
    if not matches:
        raise _ask_which(f"{name} has no {kind} {wanted!r}.", parts, kind)
    raise _ask_which(f"{name} has more than one {kind}.", parts, kind)


def _ask_which(seen: str, parts: Sequence[str], kind: str) -> FileQuestion:
    """Return the question which of a file's sheets, variables or lists holds the table."""
    asked = f"{seen} Which {kind} holds the table?"
    if len(parts) <= NAMES_SHOWN and all(map(can_be_shown, parts)):
        answers = (Answer(Option("sheet", part), f"{part!r} does") for part in parts)
        return FileQuestion(asked, *answers)
    return FileQuestion(asked, Answer(Option("sheet"), f"it is one of {listed(parts)}"))


def _tabulate_array(array: NDArray[Any], name: str, options: Options) -> Table:
    fields = array.dtype.names
    if array.ndim not in ((1,) if fields else (1, 2)):
        raise FileError(f"{name} holds an array of shape {array.shape}, not rows and columns.")
    refuse_large(len(array), prod(array.shape[1:]), name)
    columns = [array[field] for field in fields] if fields else list(np.atleast_2d(array.T))
    # NumPy's letters for truth values, integers, floats, text and dates.
    if kinds := {str(column.dtype) for column in columns if column.dtype.kind not in "biufUM"}:
        raise FileError(f"{name} holds {listed(sorted(kinds))}, not real numbers or text.")
    series = list(map(pl.Series, fields or [""] * len(columns), map(_to_native, columns)))
    return _tabulate(series, name, options, has_header=bool(fields))


def _to_native(column: NDArray[Any]) -> NDArray[Any]:
    """Return floats and truth values as 64-bit floats, and all in this machine's byte order."""
    kind = np.dtype(float) if column.dtype.kind in "bf" else column.dtype.newbyteorder("=")
    return column.astype(kind, copy=False)


def _tabulate(columns: list[pl.Series], name: str, options: Options, has_header: bool) -> Table:
    names = make_column_names([column.name for column in columns], len(columns))
    cells = dict(zip(names, columns, strict=True))
    skipped = options.skip_rows or 0
    frame = pl.DataFrame(cells).slice(skipped)
    table = Table(frame, name, np.arange(frame.height) + skipped + 1, "row", has_header)
    return table.without_last(options.skip_footer or 0)
