"""CSV, TSV and other delimited text."""

import io
import re
from dataclasses import replace
from itertools import islice
from typing import BinaryIO

import numpy as np
import polars as pl

from riskcert.errors import FileError
from riskcert.tables import spelling
from riskcert.tables.cells import column_names, without_empty_rows
from riskcert.tables.decoding import as_utf8, encoding_of
from riskcert.tables.dialect import find_delimiter, single_spaced
from riskcert.tables.fast import read_fast
from riskcert.tables.layout import RECORDS_SEEN, find_layout
from riskcert.tables.options import Options
from riskcert.tables.strict import Text
from riskcert.tables.table import Table

_GROUPED_BY_POINTS = re.compile(r"-?(0|[1-9]\d{0,2}(\.\d{3})*)")


def read_delimited(file: BinaryIO, name: str, options: Options, raw: bool) -> Table:
    """Return the cells of a text file. Unless they must stay ``raw``, plain numbers are parsed."""
    encoding = options.encoding or encoding_of(file, name)
    # UTF-8 is read where it lies: a copy would take half as long as parsing it.
    if encoding not in ("utf-8", "utf-8-sig") or options.skip_footer:
        file.seek(0)
        content = as_utf8(file.read(), name, encoding)
        if options.skip_footer:
            content = b"\n".join(content.rstrip().splitlines()[: -options.skip_footer])
        file = io.BytesIO(content)
    return _read_utf8(Text(file, name), options, raw)


def _read_utf8(text: Text, options: Options, raw: bool) -> Table:
    skipped = options.skip_rows or 0
    delimiter = options.delimiter or find_delimiter(text.lines(skipped), text.name, options.decimal)
    file = io.BytesIO(single_spaced(text.content())) if delimiter == " " else text.file
    text = Text(file, text.name, delimiter)
    head = list(islice(text.records(skipped), RECORDS_SEEN))
    layout = find_layout(head, text.name, options)
    body, names = head[layout.start :], column_names(layout.names, layout.width)
    rows = [text.fitted(record, layout.width) for record in body]
    cells = pl.Series([cell for row in rows for cell in row])
    decimal = options.decimal or spelling.decimal_mark(cells)
    if decimal is None and not raw and delimiter in ";\t":
        _refuse_unclear_points(rows, names, text.name)
    # Polars is over 20 times as fast, but the csv module is the reader of record: it takes over
    # unless Polars gives exactly one whole row for each line.
    fast = read_fast(text, body[0], names, cells, decimal, not (raw or options.text))
    if fast is not None:
        frame, lines = fast, np.arange(body[0].line, body[0].line + fast.height)
    else:
        frame, lines = text.read(body[0].line - 1, names)
    table = Table(frame, text.name, lines, "line", layout.names is not None, layout.notes)
    return replace(without_empty_rows(table), settled={"decimal": decimal})


def _refuse_unclear_points(rows: list[list[str]], names: list[str], name: str) -> None:
    """Ask about 1.200 beside 950: no format for decimals writes both, but thousands points do."""
    for column, cells in zip(names, zip(*rows, strict=True), strict=True):
        padded = [cell for cell in cells if "." in cell and cell.endswith("0")]
        filled = list(filter(None, cells))
        is_mixed = padded and any("." not in cell for cell in filled)
        if is_mixed and all(map(_GROUPED_BY_POINTS.fullmatch, filled)):
            raise FileError(
                f"{name}, column {column!r}: {padded[0]!r} has a decimal or a thousands point. Say "
                "which mark is the decimal one: --decimal . or --decimal ,"
            )
