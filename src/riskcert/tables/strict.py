"""Delimited text, read line by line so that every fault has a line number."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import BinaryIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert.errors import Answer, FileError, FileQuestion, Option
from riskcert.tables.decoding import OTHER_ENCODING
from riskcert.tables.layout import Layout
from riskcert.tables.shape import TextRow
from riskcert.tables.table import counted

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
