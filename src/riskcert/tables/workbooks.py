"""Spreadsheets."""

import io
import posixpath
import re
import zipfile
from functools import partial
from itertools import islice
from typing import Any
from xml.etree import ElementTree

import fastexcel
import numpy as np
import polars as pl

from riskcert.errors import FileError
from riskcert.tables import spelling
from riskcert.tables.arrays import choose, refuse_large
from riskcert.tables.cells import column_names, is_empty, without_empty_rows
from riskcert.tables.layout import RECORDS_SEEN, TextRow, find_layout
from riskcert.tables.options import Decimal, Options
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
    frame = pl.DataFrame(list(map(_exact, text, load(sheet, dtypes="float").to_polars())))
    has_commas = any(column.str.contains(r"^[^\p{L}]*,\d").any() for column in text)
    if (has_commas and not raw) or options.decimal == ",":
        frame = _with_one_mark(frame, load(sheet, dtypes="boolean").to_polars(), options.decimal)
    if (empty := is_empty(frame)).any():
        row = pl.int_range(1, frame.height + 1, eager=True)
        failed = empty & row.is_in(_rows_without_values(content, sheet))
        frame = pl.DataFrame([each.set(failed, "#N/A") if each.count() else each for each in frame])
    skipped = options.skip_rows or 0
    rows = ([(cell or "").strip() for cell in row] for row in frame.slice(skipped).iter_rows())
    records = (TextRow(i, i, cells) for i, cells in enumerate(rows, skipped + 1) if any(cells))
    head = list(islice(records, RECORDS_SEEN))
    layout = find_layout(head, name, options)
    first_row = head[layout.start].line
    frame = frame.slice(first_row - 1)
    frame.columns = column_names(layout.names, frame.width)
    lines = np.arange(frame.height) + first_row
    table = Table(frame, name, lines, "row", layout.names is not None, (*notes, *layout.notes))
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


def _exact(text: pl.Series, values: pl.Series) -> pl.Series:
    """Restore what the sheet's text loses: it rounds numbers to nine decimals."""
    shown = text.cast(pl.Float64, strict=False)
    rounded = ((shown != values) | (values.abs() > 1e18)).fill_null(False)
    exact = values.cast(pl.String).zip_with(rounded, text)
    return exact.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")


def _with_one_mark(
    frame: pl.DataFrame, as_truths: pl.DataFrame, decimal: Decimal | None
) -> pl.DataFrame:
    """Spell the cells that are numbers like those typed as text, lest 1.234 be read as 1234."""
    is_text = [column.is_null() for column in as_truths]  # Any number reads as true or false.
    pairs = list(zip(frame, is_text, strict=True))
    typed_in = pl.concat([column.filter(flags) for column, flags in pairs])
    if (decimal or spelling.decimal_mark(typed_in)) != ",":
        return frame
    return pl.DataFrame(
        [each.zip_with(flags, each.str.replace(".", ",", literal=True)) for each, flags in pairs]
    )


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
