"""Delimited text, read by Polars.

Polars pads a short row and can let a quote swallow lines. So its result counts only if it has one
whole row for each line of the file.
"""

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from riskcert.tables import spelling
from riskcert.tables.cells import is_empty
from riskcert.tables.options import Decimal
from riskcert.tables.shape import TextRow
from riskcert.tables.strict import Text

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
