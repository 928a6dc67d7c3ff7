"""CSV, TSV and other delimited text."""

import io
import re
from dataclasses import replace
from itertools import islice
from typing import BinaryIO

import numpy as np
import polars as pl

from riskcert.errors import FileError, FileQuestion, Option
from riskcert.tables import spelling
from riskcert.tables.cells import column_names, without_empty_rows
from riskcert.tables.decoding import as_utf8, encoding_of
from riskcert.tables.dialect import find_delimiter, rough_cells, single_spaced
from riskcert.tables.layout import find_layout
from riskcert.tables.options import Options
from riskcert.tables.shape import TextRow, is_figure, records_needed
from riskcert.tables.table import Table
from riskcert.tables.text import Text, read_fast

_GROUPED_BY_POINTS = re.compile(r"-?(0|[1-9]\d{0,2}(\.\d{3})*)")


def read_delimited(file: BinaryIO, name: str, options: Options, raw: bool) -> Table:
    """Return the cells of a text file. Unless they must stay ``raw``, plain numbers are parsed."""
    code_page = "cp1252" if options.rules == 1 else options.code_page
    encoding = options.encoding or encoding_of(file, name, code_page)
    # UTF-8 is read where it lies: a copy would take half as long as parsing it.
    if encoding not in ("utf-8", "utf-8-sig") or options.skip_footer:
        file.seek(0)
        content = as_utf8(file.read(), name, encoding)
        if options.skip_footer:
            content = b"\n".join(content.rstrip().splitlines()[: -options.skip_footer])
        file = io.BytesIO(content)
    table = _read_utf8(Text(file, name), options, raw)
    if encoding.lower().startswith("utf"):
        return table
    if not options.encoding:
        table = table.with_notes(
            (f"Decoded as {encoding}; ", Option("encoding"), " names another.")
        )
    return replace(table, settled={**table.settled, "code_page": encoding})


def _read_utf8(text: Text, options: Options, raw: bool) -> Table:
    skipped = options.skip_rows or 0
    count = records_needed(filter(any, map(rough_cells, text.lines(skipped))))
    numbered = enumerate(text.lines(skipped), skipped + 1)
    filled = ((i, line.strip(" \r\n")) for i, line in numbered if not line.isspace())
    written = dict(islice(filled, count))
    delimiter = options.delimiter or find_delimiter(written, text.name, options)
    file = io.BytesIO(single_spaced(text.content())) if delimiter == " " else text.file
    text = Text(file, text.name, delimiter)
    head = [
        record._replace(text=written.get(record.line, ""))
        for record in islice(text.records(skipped), count)
    ]
    layout = find_layout(head, text.name, options, delimiter)
    names = column_names(layout.names, layout.width)
    if not (rows := list(text.rows(head[layout.start :], layout))):
        raise FileError(f"{text.name} has no rows.")
    cells = pl.Series([cell for row in rows for cell in row.cells])
    decimal = options.decimal or spelling.decimal_mark(cells)
    # Polars is over 20 times as fast, but the csv module is the reader of record: it takes over
    # unless Polars gives exactly one whole row for each line.
    first = head[layout.start]
    frame = read_fast(text, first, names, cells, decimal, not (raw or options.text))
    if frame is None:
        frame, lines = text.read(first.line - 1, names, layout)
    else:
        lines = np.arange(first.line, first.line + frame.height)
    if layout.names and options.rules > 1 and not any(map(is_figure, layout.names)):
        frame = _without_repeated_header(frame, head[layout.header : layout.start])
    if decimal is None and delimiter != "," and options.rules > 1 and not raw:
        for column, spelt in zip(
            frame, zip(*(row.cells for row in rows), strict=True), strict=True
        ):
            _refuse_unclear_points(column, list(filter(None, spelt)), text.name)
    table = Table(frame, text.name, lines, "line", layout.names is not None).with_notes(
        *layout.notes
    )
    return replace(without_empty_rows(table), settled={"decimal": decimal})


def _without_repeated_header(frame: pl.DataFrame, header: list[TextRow]) -> pl.DataFrame:
    """Empty the rows that repeat the header, as they do where files were joined."""
    if set(frame.dtypes) == {pl.String} and frame.width > 1:
        for cells in (record.cells for record in header if len(record.cells) == frame.width):
            pairs = zip(frame.columns, cells, strict=True)
            same = pl.all_horizontal(pl.col(name).fill_null("") == cell for name, cell in pairs)
            if frame.select(same.any()).item():
                frame = frame.select(pl.when(~same).then(pl.all()).name.keep())
    return frame


def _refuse_unclear_points(column: pl.Series, first: list[str], name: str) -> None:
    """Ask about 1.684 beside 590, which is how points between thousands look."""
    first = [cell for cell in first if cell.lower() not in spelling.MISSING_MARKS]
    dotted = [cell for cell in first if "." in cell]
    if not (dotted and all(map(_GROUPED_BY_POINTS.fullmatch, first))):
        return
    # No format for decimals writes both 1.200 and 950.
    padded = [cell for cell in dotted if cell.endswith("0") and len(dotted) < len(first)]
    values = column.cast(pl.Float64, strict=False).abs().to_numpy()
    largest = np.nanmax(values[values != np.rint(values)], initial=10)
    if padded or ((10 * largest <= values) & (values < 999)).any():
        raise FileQuestion(
            f"{name}, column {column.name!r}: {(padded or dotted)[0]!r} has a decimal or a "
            "thousands point.",
            *spelling.DECIMAL_ANSWERS,
        )
