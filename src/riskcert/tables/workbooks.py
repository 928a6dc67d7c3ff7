"""The cells of a workbook's sheets, as text that loses no digit."""

import io
import posixpath
import re
import zipfile
from typing import Literal
from xml.etree import ElementTree

import fastexcel
import polars as pl

from riskcert.errors import FileError
from riskcert.tables.cells import find_empty_rows
from riskcert.tables.layout import refuse_large

# The limit for any file. A small archive can unpack to far more.
MAX_UNPACKED_BYTES = 2**30
# Later dates are not looked into, since that means reading the sheet again.
_LONGEST_DURATION = "1970"
# A sheet's XML starts with the range that it uses. This finds its last column and its last row.
_USED_RANGE = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
# A cell that holds an error, or a formula that was never calculated. fastexcel leaves both empty.
_NO_VALUE = re.compile(
    rb'<c r="[A-Z]+(\d{1,7})"(?:[^<>]* t="e"|(?![^<>]* t="str")[^<>]*><f[^<]*</f>(?!<v>[^<]))'
)


def open_workbook(content: bytes, name: str) -> fastexcel.ExcelReader:
    """Return the workbook, unless it is too large.

    fastexcel holds a sheet's whole used range in memory, however few of its cells are filled.
    """
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise FileError(f"{name} unpacks to more than {MAX_UNPACKED_BYTES:,} bytes.")
        for part in archive.namelist():
            with archive.open(part) as file:
                used = _USED_RANGE.search(file.read(4096))
            if used:
                # Column letters are digits to base 26, in which A is 1.
                width = sum(26**i * (code - 64) for i, code in enumerate(reversed(used[1])))
                refuse_large(int(used[2]), width, name)
    return fastexcel.read_excel(content)


class Sheet:
    """One sheet of a workbook.

    Attributes:
        is_shown: Whether it has cells, and is not hidden.
        text: Its cells as fastexcel spells them, which rounds numbers to nine decimals.
    """

    def __init__(self, book: fastexcel.ExcelReader, name: str) -> None:
        self.name, self._book = name, book
        loaded = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        self.is_shown = loaded.width > 0 and loaded.visible == "visible"
        self.text = loaded.to_polars()
        self._by_type: dict[str, pl.DataFrame] = {}

    def find_text_cells(self, column: str) -> pl.Series:
        """Return which cells of a column hold no number, such as "1,5" typed as text."""
        # Every number can be read as true or false, and text cannot.
        return self._load_as("boolean")[column].is_null()

    def spell_exactly(self, column: str) -> pl.Series:
        """Return the `text` of a column, with every digit of its numbers."""
        text, values = self.text[column], self._load_as("float")[column]
        # A huge number is spelt with all its digits and no exponent, and would pass for a code.
        is_huge = (values.abs() > 1e18).fill_null(False)
        if is_huge.any():
            is_huge &= ~self.find_text_cells(column)
        is_rounded = (text.cast(pl.Float64, strict=False) != values).fill_null(False)
        return values.cast(pl.String).zip_with(is_huge | is_rounded, text).alias(column)

    def holds_durations(self, column: str) -> bool:
        """Return whether a column's times are times of day, or have a format such as [h]:mm."""
        # A sheet counts days from the end of 1899, so its text for 28 hours is 1 January 1900.
        text = self.text[column]
        rows = text.str.contains(r"^\d{4}-\d\d-\d\d \d\d:").arg_true()
        if rows.is_empty() or (text.gather(rows) > _LONGEST_DURATION).any():
            return False
        cell = self._book.load_sheet(self.name, header_row=None, skip_rows=rows[0], n_rows=1)
        return cell.to_polars()[column].dtype == pl.Duration or (text.gather(rows) < "1900").all()

    def spell_durations(self, column: str) -> pl.Series:
        """Return the dates and times of a column as durations such as 28:48:00. Others are null."""
        durations = self._load_as("duration")[column]
        clock = durations.dt.total_milliseconds().cast(pl.Datetime("ms"))
        hours = durations.dt.total_hours().cast(pl.String)
        return (hours + clock.dt.to_string(":%M:%S%.f")).alias(column)

    def _load_as(self, kind: Literal["float", "boolean", "duration"]) -> pl.DataFrame:
        if kind not in self._by_type:
            loaded = self._book.load_sheet(self.name, header_row=None, skip_rows=0, dtypes=kind)
            self._by_type[kind] = loaded.to_polars()
        return self._by_type[kind]


def mark_failed_rows(frame: pl.DataFrame, content: bytes, sheet: str) -> pl.DataFrame:
    """Return ``frame`` with #N/A in rows that look empty, but are samples whose formulas failed."""
    if not (empty := find_empty_rows(frame)).any():
        return frame
    failed_rows = [int(row) for row in _NO_VALUE.findall(_read_sheet_xml(content, sheet))]
    failed = empty & pl.int_range(1, frame.height + 1, eager=True).is_in(failed_rows)
    return pl.DataFrame([each.set(failed, "#N/A") if each.count() else each for each in frame])


def _read_sheet_xml(content: bytes, sheet: str) -> bytes:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        book = _follow_link(archive, "/", "Type", "officeDocument")
        sheets = ElementTree.fromstring(archive.read(book[1:])).iterfind(".//{*}sheet")
        entry = next(each for each in sheets if each.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        return archive.read(_follow_link(archive, book, "Id", link)[1:])


def _follow_link(archive: zipfile.ZipFile, part: str, key: str, value: str) -> str:
    """Return the path to which a ``part`` links, by an id or by the end of the link's type."""
    folder, name = posixpath.split(part)
    links = ElementTree.fromstring(archive.read(f"{folder}/_rels/{name}.rels".lstrip("/")))
    link = next(each for each in links if each.get(key, "").rpartition("/")[2] == value)
    return posixpath.normpath(posixpath.join(folder, link.attrib["Target"]))
