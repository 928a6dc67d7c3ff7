"""What the forms need to know of a table: its first rows, its columns and its classes."""

import zipfile
from collections import deque
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import islice
from pathlib import Path

import polars as pl

from riskcert.errors import FileError, RiskcertError
from riskcert.fields.text import build_from_text
from riskcert.tables import Table, read_table
from riskcert.tables.isolation import call_isolated
from riskcert.tables.options import Options
from riskcert.workflows.outcome import Listing

_ROWS_SHOWN = 10
_COLUMNS_SHOWN = 60
_CHARACTERS_SHOWN = 80
_BYTES_SHOWN = 500
# A list that is longer than this is no help, so its names are typed.
MOST_LISTED = 300
# Most columns with more numbers than this are measurements, and a table may have hundreds.
_MOST_NUMBERED_CLASSES = 50
# Most columns show in these rows that they hold no classes.
_FIRST_ROWS = 1_000


@dataclass(frozen=True, eq=False)
class Preview:
    """A table as it was read."""

    table: Table

    @property
    def columns(self) -> list[str]:
        """The names of all columns, with those that are left out."""
        return list(self.table.file_columns or self.table.columns)

    @cached_property
    def classes(self) -> dict[str, list[str]]:
        """The values of each column that has few."""
        found = {}
        for column in self.table.frame[:, :MOST_LISTED]:
            most = _MOST_NUMBERED_CLASSES if column.dtype.is_numeric() else MOST_LISTED
            if column.head(_FIRST_ROWS).drop_nulls().n_unique() <= most:
                values = column.unique().drop_nulls().sort()
                if len(values) <= most:
                    found[column.name] = list(map(str, values))
        return found

    def count_samples(self, group: str | None) -> int | None:
        """Return the number of rows, or of groups. None if the column ``group`` was left out."""
        if group is None:
            return len(self.table)
        return self.table.frame[group].n_unique() if group in self.table.columns else None


def open_preview(path: Path, typed: dict[str, list[str]]) -> Preview:
    """Return the table at ``path``, read with the reading options among ``typed``."""
    given = build_from_text(Options, typed).given()
    frozen = ((name, tuple(v) if isinstance(v, list) else v) for name, v in given.items())
    return _read(path, tuple(frozen))


# One table at a time stays in memory, for the next steps of its form.
@lru_cache(maxsize=1)
def _read(path: Path, options: tuple[tuple[str, object], ...]) -> Preview:
    try:
        return Preview(replace(_read_safely(path, dict(options)), name=path.name))
    except RiskcertError as error:  # The user knows the file by its name alone.
        error.args = tuple(
            part.replace(str(path), path.name) if isinstance(part, str) else part
            for part in error.args
        )
        raise


def _read_safely(path: Path, options: dict[str, object]) -> Table:
    """Return the table. One wrong number in a workbook can abort the process that reads it."""
    read = partial(read_table, path, **options)
    if not zipfile.is_zipfile(path):
        return read()
    try:
        return call_isolated(read)
    except RuntimeError as error:
        raise FileError(f"Cannot read {path.name}: {error}.") from error


def read_outer_lines(path: Path) -> str:
    """Return a text file's first and last lines with their numbers, and nothing of another file."""
    with path.open("rb") as file:
        if b"\0" in file.read(_BYTES_SHOWN):
            return ""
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
