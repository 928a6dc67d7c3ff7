"""What the forms need to know of a table: its first rows, its columns and its classes.

The server keeps only that. A large table is read in a process of its own, which may run out of
memory and leave the server whole.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import polars as pl

from riskcert.errors import FileError, RiskcertError
from riskcert.fields.text import build_from_text
from riskcert.tables import read_table
from riskcert.tables.isolation import call_isolated
from riskcert.tables.options import Options
from riskcert.web.problems import as_label
from riskcert.workflows.outcome import Listing

T = TypeVar("T")

_ROWS_SHOWN = 10
_COLUMNS_SHOWN = 60
_CHARACTERS_SHOWN = 80
_BYTES_SHOWN = 500
# A list that is longer than this is no help, so its names are typed.
MOST_LISTED = 300
# Most columns with more numbers than this are measurements, and a table may have hundreds.
_MOST_NUMBERED_CLASSES = 50
# Text up to this size fits any memory, and a process for it would add over a second.
_SMALL_TEXT_BYTES = 2**27
_PREVIEWS_KEPT = 16
_FIRST_ROWS = 1_000


@dataclass(frozen=True, eq=False)
class Preview:
    """A table as it was read.

    Attributes:
        summary: What the reader says of it.
        listing: Its first rows.
        height: The number of its rows.
        columns: The names of all columns, with those that are left out.
        distinct: How many values each column has, unless it is left out or a measurement.
        classes: The values of each column that has few.
    """

    summary: str
    listing: Listing
    height: int
    columns: list[str]
    distinct: dict[str, int]
    classes: dict[str, list[str]]

    def count_samples(self, group: str | None) -> int | None:
        """Return the number of rows, or of groups. None if ``group`` is not among `distinct`."""
        return self.height if group is None else self.distinct.get(group)


def open_preview(path: Path, typed: dict[str, list[str]]) -> Preview:
    """Return the table at ``path``, read with the reading options among ``typed``."""
    given = build_from_text(Options, typed).given()
    frozen = ((name, tuple(v) if isinstance(v, list) else v) for name, v in given.items())
    return _recall_preview(path, tuple(frozen))


def read_outer_lines(path: Path) -> str:
    """Return a text file's first and last lines with their numbers, and nothing of another file."""
    return _read_safely(_number_outer_lines, path) if _is_text(path) else ""


@lru_cache(maxsize=_PREVIEWS_KEPT)
def _recall_preview(path: Path, options: tuple[tuple[str, object], ...]) -> Preview:
    try:
        return _read_safely(partial(_make_preview, dict(options)), path)
    except RiskcertError as error:  # The user knows the file by its name alone.
        error.args = tuple(
            part.replace(str(path), path.name) if isinstance(part, str) else part
            for part in error.args
        )
        raise


def _read_safely(read: Callable[[Path], T], path: Path) -> T:
    """Return ``read(path)``. A small packed file may hold a large table, or abort its reader."""
    if _is_text(path) and path.stat().st_size <= _SMALL_TEXT_BYTES:
        return read(path)
    try:
        return call_isolated(read, path)
    except RuntimeError as error:
        raise FileError(f"Cannot read {path.name}: {error}.") from error


def _is_text(path: Path) -> bool:
    with path.open("rb") as file:
        return b"\0" not in file.read(_BYTES_SHOWN)


def _make_preview(options: dict[str, object], path: Path) -> Preview:
    table = replace(read_table(path, **options), name=path.name)
    frame = table.frame
    distinct = {each.name: each.n_unique() for each in frame if not _is_measurement(each)}
    classes = {}
    for column in frame[:, :MOST_LISTED]:
        most = _MOST_NUMBERED_CLASSES if column.dtype.is_numeric() else MOST_LISTED
        if column.name in distinct and distinct[column.name] - column.has_nulls() <= most:
            classes[column.name] = list(map(str, column.unique().drop_nulls().sort()))
    return Preview(
        summary=table.summary(partial(as_label, Options)),
        listing=list_rows(frame, "As it was read"),
        height=frame.height,
        columns=list(table.file_columns or table.columns),
        distinct=distinct,
        classes=classes,
    )


def _is_measurement(column: pl.Series) -> bool:
    """Return whether it starts with many fractions. Counting them all would be slow."""
    first = column.head(_FIRST_ROWS)
    return first.dtype.is_float() and first.filter(first != first.floor()).n_unique() > MOST_LISTED


def _number_outer_lines(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as text:
        lines = enumerate(text, 1)
        shown = [*islice(lines, _ROWS_SHOWN), *deque(lines, _ROWS_SHOWN // 2)]
    width = len(str(shown[-1][0])) if shown else 0
    return "\n".join(f"{at:>{width}}  {line[:_BYTES_SHOWN].rstrip()}" for at, line in shown)


def list_rows(frame: pl.DataFrame, title: str, from_end: bool = False) -> Listing:
    """Return the first or the last rows of ``frame``. Of a wide one, the outer columns."""
    shown, names = frame.tail(_ROWS_SHOWN) if from_end else frame.head(_ROWS_SHOWN), frame.columns
    caption = f"The {'last' if from_end else 'first'} {shown.height} of {frame.height:,} rows"
    if len(names) > _COLUMNS_SHOWN:
        names = names[: _COLUMNS_SHOWN // 2] + names[-_COLUMNS_SHOWN // 2 :]
        caption += f", and {len(names)} of {frame.width:,} columns"
    columns = [shown.get_column(name).to_list() for name in names]
    cells = [list(map(_shorten, row)) for row in zip(*columns, strict=True)]
    return Listing(title, f"{caption}.", names, cells)


def _shorten(cell: object) -> str:
    text = "" if cell is None else str(cell)
    return text if len(text) <= _CHARACTERS_SHOWN else f"{text[:_CHARACTERS_SHOWN]}…"
