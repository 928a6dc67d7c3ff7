"""The rows of delimited text, read by Polars or by the csv module."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert.errors import Answer, FileError, FileQuestion, Option
from riskcert.tables import spelling
from riskcert.tables.cells import is_empty
from riskcert.tables.layout import Layout, TextRow
from riskcert.tables.options import Decimal
from riskcert.tables.table import counted

OTHER_ENCODING = Answer(Option("encoding"), "you know in which encoding the file was saved")

_CELLS_AT_ONCE = 500_000
_COMMENT = re.compile(r"[#%]+( |$|[A-Za-z][a-z])")


@dataclass(frozen=True)
class Text:
    """A file in UTF-8. Each method starts again from its top."""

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

    def records(self, skipped: int) -> Iterator[TextRow]:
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
            raise self._bad_quote(last_line + 1, str(error)) from error

    def rows(self, records: Iterable[TextRow], layout: Layout) -> Iterator[TextRow]:
        """Yield the records with one cell to a column, and pass over comments among them."""
        for record in records:
            if len(record.cells) == layout.width or not _COMMENT.match(record.cells[0]):
                yield record._replace(cells=self._fitted(record, layout))

    def _fitted(self, record: TextRow, layout: Layout) -> list[str]:
        cells, width = record.cells, layout.width
        if self.delimiter == "\t" and len(cells) > width == sum(map(bool, cells)):
            cells = list(filter(None, cells))  # A tab was doubled.
        if len(cells) < layout.fewest or any(cells[width:]):
            raise FileQuestion(
                f"{self.name}, line {record.line} has {counted(len(cells), 'cell')}, but the table "
                f"has {counted(width, 'column')}. If the line is damaged, correct it.",
                Answer(Option("delimiter"), "another character separates the cells"),
                Answer(Option("decimal", ","), "the numbers have decimal commas"),
                Answer(Option("skip_rows"), "the line belongs to a title above the table"),
                Answer(Option("skip_footer"), "the line is a remark below the table"),
            )
        if record.last_line > record.line and width > 1:
            lines = self.delimiter.join(cells[:width]).splitlines()
            if all(line.count(self.delimiter) == width - 1 for line in lines if line):
                raise self._bad_quote(record.line, "it would swallow the rows below")
        return cells[:width] + [""] * (width - len(cells))

    def read(
        self, skipped: int, names: list[str], layout: Layout
    ) -> tuple[pl.DataFrame, NDArray[np.int64]]:
        """Return every cell as text, and each row's line."""
        rows = self.rows(self.records(skipped), layout)
        frames, lines = [], []
        while batch := list(islice(rows, _CELLS_AT_ONCE // layout.width)):
            frames.append(_as_frame([row.cells for row in batch], names))
            lines.append([row.line for row in batch])
        return pl.concat(frames), np.concatenate(lines)

    def _bad_quote(self, line: int, reason: str) -> FileError:
        return FileQuestion(
            f"{self.name}, line {line} has a stray quote or an overlong cell ({reason}). Inside a "
            'quoted cell, write a quote as "".',
            Answer(Option("skip_rows"), "the line belongs to a title above the table"),
        )


def _as_frame(rows: list[list[str]], names: list[str]) -> pl.DataFrame:
    """Return rows of text as columns."""
    columns = zip(names, zip(*rows, strict=True), strict=True)
    frame = pl.DataFrame([pl.Series(name, cells, pl.String) for name, cells in columns])
    return frame.with_columns(pl.all().replace("", None))


_BYTES_IN_CACHE = 2**18
_LONE_RETURN = re.compile(rb"\r[^\n]")


def read_fast(
    text: Text,
    first: TextRow,
    names: list[str],
    cells: pl.Series,
    decimal: Decimal | None,
    parse_numbers: bool,
) -> pl.DataFrame | None:
    """Return the rows from ``first`` on, or None if the file needs strict reading.

    ``cells`` holds the first rows, one after the other.
    """
    text.file.seek(-3, io.SEEK_END)
    # Polars panics, loudly, at a file that was cut off just after an opening quote.
    is_cut_off = text.file.read().rstrip().endswith((b'\n"', f'{text.delimiter}"'.encode()))
    if is_cut_off or _LONE_RETURN.search(text.content(_BYTES_IN_CACHE)):
        return None
    skipped, width = first.line - 1, max(len(first.cells), len(names))
    for floats, mark in _guesses(cells, len(names), decimal) if parse_numbers else [(set(), None)]:
        text.file.seek(0)
        settings: dict[str, Any] = {
            "schema": {str(j): pl.Float64 if j in floats else pl.String for j in range(width)},
            "null_values": {str(j): mark for j in floats} if mark else None,
            "decimal_comma": decimal == "," and text.delimiter != ",",
        }
        try:
            frame = pl.read_csv(
                text.file,
                has_header=False,
                separator=text.delimiter,
                skip_lines=skipped,
                **settings,
            )
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            continue
        columns = frame.get_columns()
        if any(extra.count() for extra in columns[len(names) :]) or any(map(_has_quotes, columns)):
            return None
        # A row of nothing but marks would pass for an empty one.
        if not (mark and is_empty(frame).any()):
            named = pl.DataFrame(dict(zip(names, columns, strict=False)))
            return named if _matches_lines(text, frame, skipped) else None
    return None


def _guesses(
    cells: pl.Series, width: int, decimal: Decimal | None
) -> Iterator[tuple[set[int], str | None]]:
    """Yield which columns Polars may parse as numbers, and their mark for a missing one."""
    mark = next(iter(cells.filter(spelling.is_missing_mark(cells))), None)
    is_number = spelling.plain_numbers(cells, decimal or ".").is_not_null().to_numpy()
    is_gap = cells.is_in(["", mark or ""]).to_numpy().reshape(-1, width)
    is_code = cells.head(spelling.ROWS_THAT_SHOW_CODES * width).str.contains(spelling.CODE)
    is_plain = (is_number.reshape(-1, width) | is_gap).all(axis=0) & ~is_gap.all(axis=0)
    is_plain &= ~is_code.to_numpy().reshape(-1, width).any(axis=0)
    if floats := set(np.flatnonzero(is_plain).tolist()):
        yield floats, mark
        if mark is None:
            yield floats, "NA"
    yield set(), None


def _has_quotes(column: pl.Series) -> bool:
    """Whether a space after the delimiter has hidden an opening quote from Polars."""
    if column.dtype != pl.String:
        return False
    return column.filter(column.str.starts_with(" ")).str.contains('^ +"').any()


def _matches_lines(text: Text, frame: pl.DataFrame, skipped: int) -> bool:
    last = frame.to_series(-1)
    maybe_short = last.is_null() & ~is_empty(frame) if last.has_nulls() else last.is_null()
    line_ends, *delimiters = _count(text, "\n" + text.delimiter if maybe_short.any() else "\n")
    text.file.seek(-1, io.SEEK_END)
    if frame.height + skipped != line_ends + (text.file.read(1) != b"\n"):
        return False
    if not delimiters:
        return True
    # Polars refuses a row that is too long, so the right total leaves none that is too short.
    inside = (column for column in frame if column.dtype == pl.String)
    between = (
        delimiters[0]
        - sum(line.count(text.delimiter) for line in islice(text.lines(0), skipped))
        - sum(
            int(column.str.count_matches(text.delimiter, literal=True).sum()) for column in inside
        )
    )
    if between == frame.height * (frame.width - 1):
        return True
    lines = pl.read_lines(text.content()).to_series().slice(skipped)
    suspects = lines.filter(maybe_short).str.replace_all('"[^"]*"', "")
    return (suspects.str.count_matches(text.delimiter, literal=True) == frame.width - 1).all()


def _count(text: Text, characters: str) -> list[int]:
    counts = [0] * len(characters)
    text.file.seek(0)
    while chunk := text.file.read(_BYTES_IN_CACHE):
        codes = np.frombuffer(chunk, np.uint8)
        for i, character in enumerate(characters):
            counts[i] += int(np.count_nonzero(codes == ord(character)))
    return counts
