"""Where a table stands in its file, and how large it may be."""

from dataclasses import dataclass
from typing import NamedTuple

from riskcert.errors import FileError

MAX_COLUMNS = 50_000


@dataclass(frozen=True)
class Layout:
    """The names, the indices of the first records of header and data, and what was skipped.

    A row has ``width`` cells. Where rows usually leave the last ones out, ``fewest`` are enough.
    """

    names: list[str] | None
    header: int
    start: int
    width: int
    fewest: int
    notes: tuple[str, ...]


class TextRow(NamedTuple):
    """The stripped cells of a row that is not empty, its first and last lines, and its text."""

    line: int
    last_line: int
    cells: list[str]
    text: str = ""


def refuse_wide(width: int, name: str) -> None:
    """Refuse a table with more than `MAX_COLUMNS` columns."""
    if width > MAX_COLUMNS:
        raise FileError(f"{name} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
