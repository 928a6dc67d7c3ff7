"""Whether a table's numbers have a decimal point or a decimal comma.

A cell such as 4,95 *shows* its mark. One such as 5.012 is *unclear*: the wrong mark changes it by a
factor of 1,000. Only columns of numbers have a say, and a few odd cells never settle many others.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from riskcert.errors import FileQuestion
from riskcert.tables import spelling
from riskcert.tables.options import Decimal

# How many unclear cells of a column one cell that shows a mark can settle. Of numbers with three
# decimals, one in ten is written shorter, and so shows its comma.
_SETTLED_BY_ONE_CELL = {".": 2, ",": 20}


class Evidence(NamedTuple):
    """The ``mark`` that the cells show, and a ``doubt``: an unclear cell of a named column."""

    mark: Decimal | None = None
    doubt: pl.Series | None = None

    def settle(self, name: str) -> Decimal | None:
        """Return the mark, or ask about the unclear cell of the file ``name``."""
        if self.doubt is None:
            return self.mark
        seen = f"{name}, column {self.doubt.name!r}: {self.doubt[0]!r} has a decimal or a thousands"
        raise FileQuestion(f"{seen} mark.", *spelling.DECIMAL_ANSWERS)


def weigh_marks(columns: Iterable[pl.Series]) -> Evidence:
    """Return what these columns of text show of the decimal mark. Those of words are ignored."""
    if not (samples := list(map(spelling.sample_cells, columns))):
        return Evidence()
    cells = pl.concat(samples).str.strip_chars()
    has_comma = cells.str.contains(",", literal=True).to_numpy()
    if not has_comma.any():
        return Evidence()
    owner = np.repeat(np.arange(len(samples)), list(map(len, samples)))
    point, comma = (spelling.numbers(cells, mark).to_numpy() for mark in spelling.MARKS)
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
    if doubted.any():
        first = int(doubted.argmax())
        return Evidence(doubt=cells.slice(first, 1).alias(samples[owner[first]].name))
    # One cell is no rule for the rows of another file.
    is_shown = is_unclear.any() or (count > 1 and (is_number & has_comma).any())
    return Evidence(mark if is_shown else None)
