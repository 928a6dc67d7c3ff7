"""Spreadsheets."""

import io
import posixpath
import re
import zipfile
from collections.abc import Callable
from functools import cache, partial
from itertools import islice, tee
from typing import Any
from xml.etree import ElementTree

import fastexcel
import numpy as np
import polars as pl

from riskcert.errors import FileError
from riskcert.tables import spelling
from riskcert.tables.arrays import choose, refuse_large
from riskcert.tables.cells import column_names, is_empty, without_empty_rows
from riskcert.tables.guessing.layout import find_layout
from riskcert.tables.guessing.shape import records_needed
from riskcert.tables.layout import TextRow
from riskcert.tables.options import Options
from riskcert.tables.rules import RULES
from riskcert.tables.table import Table, listed

MAX_UNPACKED_BYTES = 2**30
_USED_RANGE = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
# A cell that holds an error, or a formula that was never calculated. The reader leaves both empty.
_NO_VALUE = re.compile(
    rb'<c r="[A-Z]+(\d{1,7})"(?:[^<>]* t="e"|(?![^<>]* t="str")[^<>]*><f[^<]*</f>(?!<v>[^<]))'
)


def read_workbook(content: bytes, name: str, options: Options, raw: bool = False) -> Table:
    """Return the cells of one sheet, as text."""
    _refuse_large_archive(content, name)
    book = fastexcel.read_excel(content)
    load = partial(book.load_sheet, header_row=None, skip_rows=0)
    sheet, text, notes = _choose_sheet(book, name, options.sheet)
    frame = _cells(text, partial(load, sheet), options, raw)
    if (empty := is_empty(frame)).any():
        row = pl.int_range(1, frame.height + 1, eager=True)
        failed = empty & row.is_in(_rows_without_values(content, sheet))
        frame = pl.DataFrame([each.set(failed, "#N/A") if each.count() else each for each in frame])
    skipped = options.skip_rows or 0
    rows = ([(cell or "").strip() for cell in row] for row in frame.slice(skipped).iter_rows())
    ahead, records = tee(TextRow(i, i, row) for i, row in enumerate(rows, skipped + 1) if any(row))
    head = list(islice(records, records_needed(record.cells for record in ahead)))
    layout = find_layout(head, name, options)
    first_row = head[layout.start].line
    frame = frame.slice(first_row - 1)
    frame.columns = column_names(layout.names, frame.width)
    lines = np.arange(frame.height) + first_row
    table = Table(frame, name, lines, "row", layout.names is not None).with_notes(
        *notes, *layout.notes
    )
    return without_empty_rows(table).without_last(options.skip_footer or 0)


def _choose_sheet(book: Any, name: str, wanted: str | None) -> tuple[str, pl.DataFrame, list[str]]:
    """Return the sheet that is named, or the only one that shows numbers; its text; and a note."""
    names = (
        book.sheet_names if wanted is None else [choose(book.sheet_names, wanted, name, "sheet")]
    )
    sheets = [
        book.load_sheet(each, header_row=None, skip_rows=0, dtypes="string") for each in names
    ]
    texts = {each.name: each.to_polars() for each in sheets}
    shown = [each.name for each in sheets if each.width and each.visible == "visible"]
    numeric = [each for each in shown if len(shown) > 1 and _has_numbers(texts[each])]
    sheet = choose(numeric or shown or names, None, name, "sheet")
    return sheet, texts[sheet], [f"Chose the sheet {listed([sheet])}."] if len(shown) > 1 else []


def _has_numbers(text: pl.DataFrame) -> bool:
    return any(spelling.looks_like_number(column).any() for column in text)


def _cells(
    text: pl.DataFrame, load: Callable[..., Any], options: Options, raw: bool
) -> pl.DataFrame:
    """Return the sheet's ``text``, with what it loses of numbers and durations restored."""
    as_type = cache(lambda kind: load(dtypes=kind).to_polars())

    def is_text(column: pl.Series) -> pl.Series:
        flags: pl.Series = as_type("boolean")[column.name].is_null()  # Any number is true or false.
        return flags

    columns = []
    for column, values in zip(text, as_type("float"), strict=True):
        # The text rounds numbers to nine decimals, and writes huge ones as if they were codes.
        is_huge = (values.abs() > 1e18).fill_null(False)
        if is_huge.any() and RULES[options.rules].keeps_long_codes:
            is_huge &= ~is_text(column)
        is_lost = is_huge | (column.cast(pl.Float64, strict=False) != values).fill_null(False)
        exact = values.cast(pl.String).zip_with(is_lost, column).alias(column.name)
        if RULES[options.rules].reads_durations and _holds_durations(column):
            exact = _as_clock(as_type("duration")[column.name]).fill_null(exact).alias(column.name)
        columns.append(exact.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1"))
    decimal = options.decimal
    if not (decimal or raw) and any(each.str.contains(r"^[^\p{L}]*,\d").any() for each in text):
        decimal = spelling.decimal_mark(pl.concat([each.filter(is_text(each)) for each in columns]))
    if decimal == ",":  # Spell the numbers like those typed as text, lest 1.234 be read as 1234.
        columns = [
            each.zip_with(is_text(each), each.str.replace(".", ",", literal=True))
            for each in columns
        ]
    return pl.DataFrame(columns)


def _holds_durations(text: pl.Series) -> bool:
    """Whether its dates are times counted from the sheet's day zero, 31 December 1899."""
    dates = text.filter(text.str.contains(r"^\d{4}-\d\d-\d\d \d\d:"))
    are_days = dates.str.ends_with("00:00:00").all() and (dates > "1900-02").any()
    return len(dates) > 0 and (dates < "1930").all() and not are_days


def _as_clock(durations: pl.Series) -> pl.Series:
    """Return durations as 28:48:00."""
    rest = durations.dt.total_milliseconds().cast(pl.Datetime("ms"))
    return durations.dt.total_hours().cast(pl.String) + rest.dt.to_string(":%M:%S%.f")


def _rows_without_values(content: bytes, sheet: str) -> list[int]:
    """Return the rows that may look empty, but are samples whose formulas failed."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        entry = next(each for each in sheets if each.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        cells = archive.read(posixpath.join("/xl", target).lstrip("/"))
    return [int(row) for row in _NO_VALUE.findall(cells)]


def _refuse_large_archive(content: bytes, name: str) -> None:
    """The reader holds a sheet's whole used range in memory, however few cells are filled."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise FileError(f"{name} unpacks to more than {MAX_UNPACKED_BYTES:,} bytes.")
        for part in archive.namelist():
            with archive.open(part) as file:
                used = _USED_RANGE.search(file.read(4096))
            if used:
                width = sum(26**i * (code - 64) for i, code in enumerate(reversed(used[1])))
                refuse_large(int(used[2]), width, name)
