"""Files whose cells already have types: Parquet, NumPy, MATLAB, JSON and JSON Lines."""

import io
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert.errors import Answer, FileError, FileQuestion, Option
from riskcert.formats.parquet import find_index_columns
from riskcert.tables.cells import make_column_names
from riskcert.tables.layout import refuse_large
from riskcert.tables.options import Options
from riskcert.tables.table import NAMES_SHOWN, Table, can_be_shown, folded, listed

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")


def read_parquet(content: bytes, name: str, options: Options) -> Table:
    """Return the cells of a Parquet file. It must run in a process of its own."""
    os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"  # Polars knows no zone such as +05:30.
    lazy = pl.scan_parquet(io.BytesIO(content))
    refuse_large(lazy.select(pl.len()).collect().item(), len(lazy.collect_schema()), name)
    columns = lazy.collect().get_columns()
    for j, column in enumerate(columns):
        if (getattr(column.dtype, "time_zone", None) or "").startswith(("+", "-")):
            columns[j] = column.dt.epoch().cast(pl.Datetime("us", "UTC"))
    table, index = _tabulate(columns, name, options, True), find_index_columns(io.BytesIO(content))
    names = zip(table.columns, columns, strict=True)
    return replace(table, index=[tidy for tidy, column in names if column.name in index])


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
    """Return the cells of JSON Lines, a list of rows, values or objects, or an object of lists."""
    text = content.decode(json.detect_encoding(content))
    if name.lower().endswith(JSON_LINES_SUFFIXES):
        return _read_json_lines(text, name, options)
    data, end = json.JSONDecoder().raw_decode(text, len(text) - len(text.lstrip()))
    is_one_row = isinstance(data, dict) and list not in map(type, data.values())
    if text[end:].strip() or (is_one_row and "\n" not in text.strip()):
        return _read_json_lines(text, name, options)
    if isinstance(data, dict):
        lists = {key: value for key, value in data.items() if isinstance(value, list)}
        tables = [key for key, rows in lists.items() if rows and isinstance(rows[0], list | dict)]
        if lists and not (tables or options.sheet):  # Each list is a column.
            if len(set(map(len, lists.values()))) > 1:
                raise _ask_which(f"The lists in {name} differ in length.", list(lists), "list")
            return _tabulate_json(lists, name, options, has_header=True)
        data = lists[choose_part(tables or list(lists), options.sheet, name, "list")]
    if all(isinstance(row, dict) for row in data):
        return _tabulate_json(_gather_columns(data, name), name, options, has_header=True)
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


def _read_json_lines(text: str, name: str, options: Options) -> Table:
    """Return one row for each object. A column of strings is text, whatever they spell."""
    rows = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except json.JSONDecodeError as error:
            raise FileError(f"{name}, line {number} is not valid JSON: {error.msg}.") from error
        if not isinstance(row, dict):
            raise FileError(f'{name}, line {number} is not an object such as {{"x": 1.5}}.')
        rows[number] = dict(flatten_object(row)) if dict in map(type, row.values()) else row
    columns = _gather_columns(list(rows.values()), name)
    table = _tabulate_json(columns, name, options, has_header=True)
    kinds = zip(table.columns, (set(map(type, each)) for each in columns.values()), strict=True)
    settled = {"text": [column for column, kind in kinds if kind - {type(None)} == {str}]}
    lines = np.array(list(rows), np.int64)[table.lines - 1]
    return replace(table, lines=lines, line_word="line", settled=settled)


def flatten_object(row: dict[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Yield the cells of an object. Those of a nested one get names such as score.f1."""
    for key, cell in row.items():
        name = prefix + key
        yield from flatten_object(cell, f"{name}.") if isinstance(cell, dict) else [(name, cell)]


def _gather_columns(rows: list[dict[str, object]], name: str) -> dict[str, list[object]]:
    keys = dict.fromkeys(key for row in rows for key in row)
    refuse_large(len(rows), len(keys), name)
    return {key: [row.get(key) for row in rows] for key in keys}


def _tabulate_json(
    columns: Mapping[str, Sequence[object]], name: str, options: Options, has_header: bool
) -> Table:
    def spell(cell: object) -> str | None:
        if isinstance(cell, float):  # Under a decimal comma, 1.234 would be read as 1234.
            return repr(cell).replace(".", options.decimal or ".")
        text = cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)
        # A text that was cut short may end in half a character.
        return None if cell is None else text.encode(errors="replace").decode()

    series = []
    for key, cells in columns.items():
        kinds = set(map(type, cells)) - {type(None)}
        # A float would round a long identifier.
        if kinds <= {int, float} and (float in kinds or all(len(str(x)) < 16 for x in cells)):
            series.append(pl.Series(key, cells, pl.Float64, strict=False))
        else:
            series.append(pl.Series(key, list(map(spell, cells)), pl.String))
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
