"""Where a table stands in its file, and how large it may be."""

from dataclasses import dataclass
from typing import NamedTuple

from riskcert.errors import FileError

# The manual's limits. A sheet has at most 16,384 columns, and this many cells are 1.6 GB of floats.
MAX_COLUMNS = 50_000
MAX_CELLS = 200_000_000


class TextRow(NamedTuple):
    """A row that is not empty, before its cells have types.

    Attributes:
        line: The line on which it starts, from 1.
        last_line: The line on which it ends. A quoted cell may hold line breaks.
        cells: Its cells, trimmed.
        text: Its first line as it is written. Only the first rows of a text file have this.
    """

    line: int
    last_line: int
    cells: list[str]
    text: str = ""


@dataclass(frozen=True)
class Layout:
    """Which of a file's first rows are the header and the data. Any above those are a title.

    Attributes:
        names: The cells that name the columns, or None if there is no header.
        header_start: The index of the row of names.
        data_start: The index of the first row of data.
        width: The number of columns.
        fewest_cells: How many a row must have. It is below ``width`` where rows omit their last.
        notes: What was skipped.
    """

    names: list[str] | None
    header_start: int
    data_start: int
    width: int
    fewest_cells: int
    notes: tuple[str, ...]


def refuse_wide(width: int, name: str) -> None:
    """Refuse a table with more than `MAX_COLUMNS` columns."""
    if width > MAX_COLUMNS:
        raise FileError(f"{name} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")


def refuse_large(height: int, width: int, name: str) -> None:
    """Refuse a table with too many columns or more than `MAX_CELLS` cells, before it is loaded."""
    refuse_wide(width, name)
    if max(height, height * width) > MAX_CELLS:
        raise FileError(
            f"{name} spans {height:,} rows and {width:,} columns; the limit is {MAX_CELLS:,} cells."
        )
