"""Reading for private learning: everything is declared, and each line is read alone.

Nothing is detected, nothing is screened and no error depends on a row. Otherwise one person's row
could change how every other is read, or show in a message.
"""

import codecs
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import polars as pl

from riskcert.errors import FileError, bad_argument
from riskcert.formats.files import PathLike
from riskcert.tables.cells import tidied
from riskcert.tables.options import Decimal, checked
from riskcert.tables.spelling import plain_numbers
from riskcert.tables.table import folded

# In these a line end is one byte that no other character holds, so bad bytes stay in their line.
_ENCODINGS = re.compile(r"utf-8(-sig)?|ascii|cp125\d|cp437|cp850|iso8859-\d+|mac-roman|koi8-[ru]")
_ENDS_IN_CR = re.compile(rb"[^\r\n]*+\r++(?!\n)")


def read_declared(
    source: PathLike,
    columns: Mapping[str, Literal["number", "text"]],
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
    checked({"header": header, "delimiter": delimiter, "decimal": decimal, "skip_rows": skip_rows})
    if not columns or not set(columns.values()) <= {"number", "text"}:
        raise bad_argument("columns", 'names, each with the type "number" or "text"', columns)
    lines = _lines(source, _line_safe(encoding), header).slice(skip_rows)
    cells = _cells(lines, delimiter)
    positions, width = list(range(len(columns))), len(columns)
    if header:
        positions, width = _positions(cells[0] if len(cells) else None, list(columns), source)
        lines, cells = lines.slice(1), cells.slice(1)
    is_whole = cells.list.len() == width
    result = []
    for (name, kind), position in zip(columns.items(), positions, strict=True):
        column = cells.list.get(position, null_on_oob=True).alias(name)
        column = _unquoted(column.set(~is_whole.fill_null(False), None))
        result.append(plain_numbers(column, decimal) if kind == "number" else column)
    return pl.DataFrame(result if line_column is None else [*result, lines.alias(line_column)])


def _line_safe(encoding: str) -> str:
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


def _lines(source: PathLike, encoding: str, header: bool) -> pl.Series:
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


def _cells(lines: pl.Series, delimiter: str) -> pl.Series:
    """Return each line's cells, quotes and all, or null for a line with a stray quote."""
    cells = lines.str.split(delimiter)
    quoted = lines.str.contains('"', literal=True)
    mark = f"\\x{ord(delimiter):02x}"
    cell = f'(?: *"(?:[^"]|"")*" *|[^"{mark}]*){mark}'
    closed = lines.set(~quoted, None) + delimiter
    closed = closed.set(~closed.str.contains(f"^(?:{cell})+$").fill_null(False), None)
    found = closed.str.extract_all(cell).list.eval(pl.element().str.strip_suffix(delimiter))
    return found.zip_with(quoted, cells)


def _unquoted(cells: pl.Series) -> pl.Series:
    if cells.str.contains('"', literal=True).any():  # Only saves time: the rest would not change.
        bare = cells.str.strip_chars().str.strip_prefix('"').str.strip_suffix('"')
        cells = bare.str.replace_all('""', '"', literal=True)
    return tidied(cells)


def _positions(
    header: pl.Series | None, wanted: list[str], source: PathLike
) -> tuple[list[int], int]:
    """Return where each wanted column stands, and how many columns there are."""
    names = [] if header is None else [folded(name or "") for name in _unquoted(header)]
    for name in wanted:
        if names.count(folded(name)) != 1:
            # The line is not quoted: were the schema wrong about the header, it would be a row.
            raise FileError(
                f"The first line of {source} must name the column {name!r} once. Check the "
                "declared header, delimiter and encoding."
            )
    return [names.index(folded(name)) for name in wanted], len(names)
