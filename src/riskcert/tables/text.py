"""The rows of delimited text whose layout is known.

The csv module defines what a file holds, and gives every fault a line number. Polars is over 20
times as fast, but pads a short row and can let a quote swallow lines. So Polars reads first, and
its result counts only if it has one whole row for each line of the file.
"""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import BinaryIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert.errors import Answer, FileQuestion, Option
from riskcert.tables import spelling
from riskcert.tables.cells import find_empty_rows, make_column_names
from riskcert.tables.layout import Layout, TextRow
from riskcert.tables.options import Decimal
from riskcert.tables.table import Table, counted

OTHER_ENCODING = Answer(Option("encoding"), "you know in which encoding the file was saved")
_TITLE_LINE = Answer(Option("skip_rows"), "the line belongs to a title above the table")

# This many cells are Python strings at one time, which is some tens of megabytes.
_CELLS_AT_ONCE = 500_000
# A chunk of this size stays in the processor's cache while it is searched.
_CHUNK_BYTES = 2**18
# "# paused" or "%note", but not a cell such as #A7 or #DIV/0!.
_COMMENT = re.compile(r"[#%]+( |$|[A-Za-z][a-z])")
# The line end of old Macs, which Polars does not know.
_LONE_RETURN = re.compile(rb"\r[^\n]")


@dataclass(frozen=True)
class Text:
    """A file in UTF-8, as the csv module reads it. Each method starts again from its top."""

    file: BinaryIO
    name: str
    delimiter: str = ","

    def content(self, limit: int = -1) -> bytes:
        """Return the bytes, without a byte-order mark."""
        self.file.seek(0)
        return self.file.read(limit).removeprefix(codecs.BOM_UTF8)

    def lines(self, skipped: int) -> Iterator[str]:
        """Yield the lines after the first ``skipped``, however they end."""
        self.file.seek(0)
        pieces = chain([self.file.readline().removeprefix(codecs.BOM_UTF8)], self.file)
        lines = (line for piece in pieces for line in piece.splitlines(keepends=True))
        for number, line in enumerate(islice(lines, skipped, None), skipped + 1):
            try:
                yield line.decode()
            except UnicodeDecodeError as error:
                seen = f"{self.name}, line {number} is not UTF-8. If it is damaged, correct it."
                raise FileQuestion(seen, OTHER_ENCODING) from error

    def rows(self, skipped: int) -> Iterator[TextRow]:
        """Yield the rows that are not empty, after the first ``skipped`` lines."""
        reader = csv.reader(
            self.lines(skipped), delimiter=self.delimiter, skipinitialspace=True, strict=True
        )
        last_line = skipped
        try:
            for row in reader:
                line, last_line = last_line + 1, skipped + reader.line_num
                if any(cells := [cell.strip(" \t\r\n\u00a0") for cell in row]):
                    yield TextRow(line, last_line, cells)
        except csv.Error as error:
            raise self._ask_about_quote(last_line + 1, str(error)) from error

    def fit_rows(self, rows: Iterable[TextRow], layout: Layout) -> Iterator[TextRow]:
        """Yield the ``rows`` with one cell to a column, and pass over comments among them."""
        for row in rows:
            if len(row.cells) == layout.width or not _COMMENT.match(row.cells[0]):
                yield row._replace(cells=self._fit_cells(row, layout))

    def _fit_cells(self, row: TextRow, layout: Layout) -> list[str]:
        cells, width = row.cells, layout.width
        if self.delimiter == "\t" and len(cells) > width == sum(map(bool, cells)):
            cells = list(filter(None, cells))  # A tab was doubled.
        if len(cells) < layout.fewest_cells or any(cells[width:]):
            raise FileQuestion(
                f"{self.name}, line {row.line} has {counted(len(cells), 'cell')}, but the table "
                f"has {counted(width, 'column')}. If the line is damaged, correct it.",
                Answer(Option("delimiter"), "another character separates the cells"),
                Answer(Option("decimal", ","), "the numbers have decimal commas"),
                _TITLE_LINE,
                Answer(Option("skip_footer"), "the line is a remark below the table"),
            )
        if row.last_line > row.line and width > 1:
            # If each line of a long cell could be a row, two stray quotes have joined them.
            lines = self.delimiter.join(cells[:width]).splitlines()
            if all(line.count(self.delimiter) == width - 1 for line in lines if line):
                raise self._ask_about_quote(row.line, "it would swallow the rows below")
        return cells[:width] + [""] * (width - len(cells))

    def _ask_about_quote(self, line: int, reason: str) -> FileQuestion:
        return FileQuestion(
            f"{self.name}, line {line} has a stray quote or an overlong cell ({reason}). Inside a "
            'quoted cell, write a quote as "".',
            _TITLE_LINE,
        )


def read_text(
    text: Text, layout: Layout, first: TextRow, sample: pl.Series | None, decimal: Decimal | None
) -> Table:
    """Return the rows from ``first`` on, with the empty ones that Polars keeps.

    Args:
        sample: The cells of the first rows, row after row. To save time, the columns that hold
            plain numbers there may come as Float64. With None, every column comes as text.
    """
    names = make_column_names(layout.names, layout.width)
    frame = _read_with_polars(text, first, names, sample, decimal)
    if frame is None:
        frame, lines = _read_with_csv(text, first, names, layout)
    else:
        lines = np.arange(first.line, first.line + frame.height)
    table = Table(frame, text.name, lines, "line", has_header=layout.names is not None)
    return table.with_notes(*layout.notes)


def _read_with_csv(
    text: Text, first: TextRow, names: list[str], layout: Layout
) -> tuple[pl.DataFrame, NDArray[np.int64]]:
    """Return every cell as text, and each row's line."""
    rows = text.fit_rows(text.rows(first.line - 1), layout)
    frames, lines = [], []
    while batch := list(islice(rows, _CELLS_AT_ONCE // layout.width)):
        columns = zip(names, zip(*(row.cells for row in batch), strict=True), strict=True)
        frame = pl.DataFrame([pl.Series(name, cells, pl.String) for name, cells in columns])
        frames.append(frame.with_columns(pl.all().replace("", None)))
        lines.append([row.line for row in batch])
    return pl.concat(frames), np.concatenate(lines)


def _read_with_polars(
    text: Text, first: TextRow, names: list[str], sample: pl.Series | None, decimal: Decimal | None
) -> pl.DataFrame | None:
    """Return one row for each line, or None if the csv module might read the file otherwise."""
    text.file.seek(-3, io.SEEK_END)
    # Polars panics, loudly, at a file that was cut off just after an opening quote.
    is_cut_off = text.file.read().rstrip().endswith((b'\n"', f'{text.delimiter}"'.encode()))
    if is_cut_off or _LONE_RETURN.search(text.content(_CHUNK_BYTES)):
        return None
    # A delimiter at the end of each line gives further columns, which must be empty.
    skipped, width = first.line - 1, max(len(first.cells), len(names))
    for floats, missing_mark in _list_attempts(sample, len(names), decimal):
        text.file.seek(0)
        try:
            frame = pl.read_csv(
                text.file,
                has_header=False,
                separator=text.delimiter,
                skip_lines=skipped,
                schema={str(j): pl.Float64 if j in floats else pl.String for j in range(width)},
                null_values={str(j): missing_mark for j in floats} if missing_mark else None,
                decimal_comma=decimal == "," and text.delimiter != ",",
            )
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            continue
        columns = frame.get_columns()
        has_extra_cells = any(extra.count() for extra in columns[len(names) :])
        if has_extra_cells or any(map(_has_hidden_quotes, columns)):
            return None
        if missing_mark and find_empty_rows(frame).any():
            continue  # A sample whose cells are all marked missing would pass for an empty row.
        named = pl.DataFrame(dict(zip(names, columns, strict=False)))
        return named if _has_one_row_per_line(text, frame, skipped) else None
    return None


def _list_attempts(
    sample: pl.Series | None, width: int, decimal: Decimal | None
) -> Iterator[tuple[set[int], str | None]]:
    """Yield which columns Polars is to parse as numbers, and their mark for a missing one.

    Polars fails at a cell that does not fit an attempt. The last attempt reads all as text.
    """
    if sample is not None:
        mark = next(iter(sample.filter(spelling.is_missing_mark(sample))), None)
        is_number = spelling.plain_numbers(sample, decimal or ".").is_not_null().to_numpy()
        is_gap = sample.is_in(["", mark or ""]).to_numpy().reshape(-1, width)
        is_code = sample.head(spelling.ROWS_THAT_SHOW_CODES * width).str.contains(spelling.CODE)
        is_plain = (is_number.reshape(-1, width) | is_gap).all(axis=0) & ~is_gap.all(axis=0)
        is_plain &= ~is_code.to_numpy().reshape(-1, width).any(axis=0)
        if floats := set(np.flatnonzero(is_plain).tolist()):
            yield floats, mark
            if mark is None:
                yield floats, "NA"  # R's mark, in case the first gap comes later.
    yield set(), None


def _has_hidden_quotes(column: pl.Series) -> bool:
    """Whether a space after the delimiter has hidden an opening quote from Polars."""
    if column.dtype != pl.String:
        return False
    return column.filter(column.str.starts_with(" ")).str.contains('^ +"').any()


def _has_one_row_per_line(text: Text, frame: pl.DataFrame, skipped: int) -> bool:
    """Whether Polars has neither joined two lines nor padded a short one."""
    last = frame.to_series(-1)
    maybe_padded = last.is_null()
    if last.has_nulls():
        maybe_padded &= ~find_empty_rows(frame)
    counts = _count_characters(text, "\n" + text.delimiter if maybe_padded.any() else "\n")
    text.file.seek(-1, io.SEEK_END)
    if frame.height + skipped != counts["\n"] + (text.file.read(1) != b"\n"):
        return False
    if not maybe_padded.any():
        return True
    # Polars refuses a row that is too long, so the right total leaves none that is too short.
    in_title = sum(line.count(text.delimiter) for line in islice(text.lines(0), skipped))
    strings = (column for column in frame if column.dtype == pl.String)
    in_cells = sum(each.str.count_matches(text.delimiter, literal=True).sum() for each in strings)
    if counts[text.delimiter] - in_title - in_cells == frame.height * (frame.width - 1):
        return True
    # Blank lines spoil that total. Then count the delimiters outside quotes, line by line.
    lines = pl.read_lines(text.content()).to_series().slice(skipped)
    suspects = lines.filter(maybe_padded).str.replace_all('"[^"]*"', "")
    return (suspects.str.count_matches(text.delimiter, literal=True) == frame.width - 1).all()


def _count_characters(text: Text, characters: str) -> dict[str, int]:
    """Return how often each of these ASCII characters stands in the file."""
    counts = dict.fromkeys(characters, 0)
    text.file.seek(0)
    while chunk := text.file.read(_CHUNK_BYTES):
        codes = np.frombuffer(chunk, np.uint8)
        for character in characters:
            counts[character] += int(np.count_nonzero(codes == ord(character)))
    return counts
