"""Whether a table's numbers have a decimal point or a decimal comma.

A cell such as 4,95 *shows* its mark. One such as 5.012 is *unclear*: the wrong mark changes it by a
factor of 1,000. Only columns of numbers have a say, and a few odd cells never settle many others.
"""

from collections.abc import Iterable
from typing import get_args

import numpy as np
import polars as pl

from riskcert.errors import FileQuestion, Option, Part
from riskcert.tables import spelling
from riskcert.tables.options import Decimal

# How many unclear cells of a column one cell that shows a mark can settle. Of numbers with three
# decimals, one in ten is written shorter, and so shows its comma.
_SETTLED_BY_ONE_CELL = {".": 2, ",": 20}


def guess_decimal(columns: Iterable[pl.Series], name: str | None = None) -> Decimal | None:
    """Return the mark that these columns of text show, or None if they leave it in doubt.

    Without a mark, an unclear comma raises a question once it is converted, but a point passes. So
    a doubt about a point is raised here, given the file's ``name``.
    """
    if not (samples := list(map(spelling.sample_cells, columns))):
        return None
    cells = pl.concat(samples).str.strip_chars()
    has_comma = cells.str.contains(",", literal=True).to_numpy()
    if not has_comma.any():
        return None
    owner = np.repeat(np.arange(len(samples)), list(map(len, samples)))
    point, comma = (spelling.numbers(cells, mark).to_numpy() for mark in get_args(Decimal))
    is_number = ~np.isnan(point) | ~np.isnan(comma)
    is_word = ~is_number & ~(spelling.is_missing_mark(cells) | (cells == "")).to_numpy()
    is_number &= (np.bincount(owner, is_number) >= np.bincount(owner, is_word))[owner]
    shows = {".": is_number & np.isnan(comma), ",": is_number & np.isnan(point)}
    is_unclear = is_number & (np.abs(point - comma) > 0)

    mark: Decimal = "," if shows[","].sum() > shows["."].sum() else "."
    count = shows[mark].sum()
    if mark == ".":
        is_unclear &= has_comma  # Until commas say otherwise, a point is a decimal point.
    unclear = np.bincount(owner, is_unclear)[owner]
    doubted = is_unclear & (unclear > (_SETTLED_BY_ONE_CELL[mark] * count if count > 1 else count))
    # 5.012 is 5012 only if its own column speaks for that too, by cells such as 4,95 or 950.
    own = np.bincount(owner, shows[","] | cells.str.contains(r"^-?\d{3}$").to_numpy())[owner]
    doubted |= is_unclear & ~has_comma & ((own < 2) | (unclear > 2 * count))
    if name and (points := np.flatnonzero(doubted & ~has_comma).tolist()):
        seen = f"{name}, column {samples[owner[points[0]]].name!r}: {cells[points[0]]!r} has a"
        raise FileQuestion(f"{seen} decimal or a thousands point.", *spelling.DECIMAL_ANSWERS)
    # One cell is no rule for the rows of another file.
    is_shown = is_unclear.any() or (count > 1 and (is_number & has_comma).any())
    return mark if is_shown and not doubted.any() else None


def note_mark(mark: Decimal | None) -> tuple[Part, ...]:
    """Return the note that says which mark was guessed."""
    return f"Took {mark!r} as the decimal mark; ", Option("decimal"), " names the other."
