"""Reading for private learning: everything is declared, and each line is read alone.

Nothing is detected, nothing is screened and no error depends on a row. Otherwise one person's row
could change how every other is read, or show in a message.
"""

import codecs
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert.arrays import Mask
from riskcert.errors import FileError, bad_argument
from riskcert.formats.files import PathLike
from riskcert.tables.cells import tidied
from riskcert.tables.options import Decimal, checked
from riskcert.tables.spelling import plain_numbers
from riskcert.tables.table import folded

Columns = Mapping[str, Literal["number", "text"]]

# In these a line end is one byte that no other character holds, so bad bytes stay in their line.
_ENCODINGS = re.compile(r"utf-8(-sig)?|ascii|cp125\d|cp437|cp850|iso8859-\d+|mac-roman|koi8-[ru]")
# A first line that ends in CR with no LF after it, as on old Macs.
_ENDS_IN_CR = re.compile(rb"[^\r\n]*+\r++(?!\n)")


@dataclass(frozen=True, eq=False, repr=False)
class Records:
    """The records of a text table: one for each line, until they are `joined`.

    Attributes:
        names: The columns, from the header or as declared.
        text: Each record as it stands.
        numbers: The line on which each starts, from 1.
    """

    FAULT: ClassVar[str] = "a stray quote or the wrong number of cells"

    source: PathLike
    names: Sequence[str]
    text: pl.Series
    numbers: NDArray[np.int64]
    delimiter: str
    decimal: Decimal

    @classmethod
    def read(
        cls,
        source: PathLike,
        names: Sequence[str] | None,
        *,
        encoding: str,
        delimiter: str,
        decimal: Decimal,
        skip_rows: int,
    ) -> Self:
        """Read the lines. Without ``names``, the first is the header. See `read_declared`."""
        checked({"delimiter": delimiter, "decimal": decimal, "skip_rows": skip_rows})
        lines = _read_lines(source, _check_encoding(encoding), names is None).slice(skip_rows)
        if names is None:
            header = _split_cells(lines.head(1), delimiter).drop_nulls()
            names = tidied(_unquote(header[0])).fill_null("").to_list() if len(header) else []
            lines, skip_rows = lines.slice(1), skip_rows + 1
        return cls(source, names, lines, np.arange(len(lines)) + skip_rows + 1, delimiter, decimal)

    @cached_property
    def whole(self) -> Mask:
        """Which records have no stray quote, and one cell for each column."""
        return (self._cells.list.len() == len(self.names)).fill_null(False).to_numpy()

    @property
    def delimiters(self) -> NDArray[np.uint32]:
        """How many delimiters each record has, quoted or not."""
        return self.text.str.count_matches(self.delimiter, literal=True).to_numpy()

    def columns(self, wanted: Columns) -> pl.DataFrame:
        """Return these columns, tidied. They are null in a record that is not `whole`."""
        cells = {name: tidied(self._take_named(name)) for name in wanted}
        numeric = (name for name, kind in wanted.items() if kind == "number")
        return pl.DataFrame(cells | {n: plain_numbers(cells[n], self.decimal) for n in numeric})

    def require(self, names: Sequence[str]) -> None:
        """Refuse a header that does not name each of these columns once."""
        for name in names:
            self._find_position(name)

    def raw(self) -> pl.DataFrame:
        """Return every column as text, changed only by the loss of its quotes."""
        columns: dict[str, pl.Series] = {}
        for position, name in enumerate(self.names):
            while not name or name in columns:
                name = f"{name or 'column'}_{position + 1}"
            columns[name] = self._take_column(position).replace("", None)
        return pl.DataFrame(columns)

    def without_blanks(self) -> Self:
        """Return the records that hold more than spaces and delimiters."""
        return self._keep((self.text.str.strip_chars(f" \t{self.delimiter}") != "").to_numpy())

    def joined(self) -> Self:
        """Return these records, with the lines joined that a quoted cell runs across.

        Only the quotes decide, and never what a cell holds or how many there are: a note could
        imitate rows. A quote that is never closed joins nothing, but two stray quotes can pass for
        a cell.
        """
        if not (runs := self._find_runs()):
            return self
        lines, kept = self.text.to_list(), np.ones(len(self.text), bool)
        last_joined = -1
        for first, last in runs:
            if first > last_joined:
                lines[first] = "\n".join(lines[first : last + 1])
                kept[first + 1 : last + 1] = False
                last_joined = last
        return replace(self, text=pl.Series(lines, dtype=pl.String))._keep(kept)

    @cached_property
    def _cells(self) -> pl.Series:
        return _split_cells(self.text, self.delimiter)

    def _find_runs(self) -> list[tuple[int, int]]:
        """Return the first and the last line of each run whose quotes make it one record."""
        if not self._cells.has_nulls():
            return []
        # A line without a quote neither opens a cell nor closes one.
        quoted = np.flatnonzero(self.text.str.contains('"', literal=True))
        text = self.text.gather(quoted)
        # Whether a line's quotes allow a cell to be open at its end, at its start, or at both.
        opening, closing, within = (
            _split_cells(completed, self.delimiter).is_not_null().to_numpy()
            for completed in (text + '"', '"' + text, '"' + text + '"')
        )
        # A run goes from a line that opens a cell to the next that cannot leave one open.
        firsts, stops = np.flatnonzero(opening), np.flatnonzero(~within)
        firsts = firsts[firsts < stops.max(initial=0)]
        lasts = stops[np.searchsorted(stops, firsts, side="right")]
        firsts, lasts = firsts[closing[lasts]], lasts[closing[lasts]]
        return list(zip(quoted[firsts].tolist(), quoted[lasts].tolist(), strict=True))

    def _keep(self, kept: Mask) -> Self:
        if kept.all():
            return self
        return replace(self, text=self.text.filter(kept), numbers=self.numbers[kept])

    def _take_named(self, name: str) -> pl.Series:
        return self._take_column(self._find_position(name))

    def _take_column(self, position: int) -> pl.Series:
        column = self._cells.list.get(position, null_on_oob=True)
        return _unquote(column.set(pl.Series(~self.whole), None))

    def _find_position(self, name: str) -> int:
        if self.names.count(name) == 1:
            return self.names.index(name)
        if (spellings := list(map(folded, self.names))).count(folded(name)) != 1:
            # The message does not show the line. If the file has no header, that is a private row.
            raise FileError(
                f"The first line of {self.source} must name the column {name!r} once. Check the "
                "declared header, delimiter and encoding."
            )
        return spellings.index(folded(name))


def read_declared(
    source: PathLike,
    columns: Columns,
    *,
    header: bool,
    encoding: str = "utf-8",
    delimiter: str = ",",
    decimal: Decimal = ".",
    skip_rows: int = 0,
    line_column: str | None = None,
) -> pl.DataFrame:
    """Read delimited text in which one line is one row, whatever any other line holds.

    A line that is blank, has a stray quote or has the wrong number of cells gives a row of nulls.
    A cell that is empty, or is declared a number and is not a finite one, is null. Bytes that are
    not valid become U+FFFD. None of this is reported.

    Args:
        source: The file's path, or "-" for standard input.
        columns: The name and type of each column to return. Without a header, these are all the
            file's columns, in order.
        header: Whether the first line holds names. It is public: an error may depend on it.
        encoding: UTF-8, or a code page with one byte for each character.
        delimiter: The character between cells.
        decimal: The decimal mark.
        skip_rows: How many public lines, such as a title, stand above the table.
        line_column: The name of a further column, for each line as it stands.
    """
    checked({"header": header})
    if not columns or not set(columns.values()) <= {"number", "text"}:
        raise bad_argument("columns", 'names, each with the type "number" or "text"', columns)
    lines = Records.read(
        source,
        None if header else list(columns),
        encoding=encoding,
        delimiter=delimiter,
        decimal=decimal,
        skip_rows=skip_rows,
    )
    frame = lines.columns(columns)
    return frame if line_column is None else frame.hstack([lines.text.alias(line_column)])


def _check_encoding(encoding: str) -> str:
    """Return the encoding's usual name, or refuse one in which a bad byte harms other lines."""
    try:
        name = codecs.lookup(encoding).name
    except (LookupError, ValueError):
        name = ""
    if not _ENCODINGS.fullmatch(name):
        allowed = (
            "utf-8 or a one-byte code page such as cp1252 (in others, one bad byte can garble "
            "other rows: save the file as UTF-8)"
        )
        raise bad_argument("encoding", allowed, encoding)
    return name.removesuffix("-sig")


def _read_lines(source: PathLike, encoding: str, header: bool) -> pl.Series:
    try:
        content = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    except OSError as error:
        raise FileError(f"Cannot read {source}: {error.strerror or error}.") from error
    # The whole of such a file would pass for its header, on which errors may depend.
    if header and _ENDS_IN_CR.match(content):
        raise FileError(f"The lines of {source} end in CR alone. Save it with LF or CRLF.")
    lines = content.decode(encoding, "replace").split("\n")
    if not lines[-1]:
        lines.pop()
    # Any line may come first, so a byte-order mark is taken from each.
    return pl.Series(lines, dtype=pl.String).str.strip_chars("\ufeff\r")


def _split_cells(lines: pl.Series, delimiter: str) -> pl.Series:
    """Return each line's cells, quotes and all, or null for a line with a stray quote."""
    cells = lines.str.split(delimiter)
    quoted = lines.str.contains('"', literal=True)
    mark = f"\\x{ord(delimiter):02x}"
    cell = f'(?: *"(?:[^"]|"")*" *|[^"{mark}]*){mark}'
    # With a delimiter added, every cell ends in one. Only lines with quotes need the pattern.
    closed = lines.set(~quoted, None) + delimiter
    closed = closed.set(~closed.str.contains(f"^(?:{cell})+$").fill_null(False), None)
    found = closed.str.extract_all(cell).list.eval(pl.element().str.strip_suffix(delimiter))
    return found.zip_with(quoted, cells)


def _unquote(cells: pl.Series) -> pl.Series:
    if not (quoted := cells.str.contains('"', literal=True)).any():
        return cells
    bare = cells.str.strip_chars().str.strip_prefix('"').str.strip_suffix('"')
    return bare.str.replace_all('""', '"', literal=True).zip_with(quoted.fill_null(False), cells)
