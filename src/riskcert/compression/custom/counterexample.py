"""A case in which a compression changes its mind, shrunk until a person sees why."""

import textwrap
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from riskcert.compression.custom.multisets import BoundCompression, RowList
from riskcert.samples import batches
from riskcert.samples.batches import Batch

_SHRINK_CALLS = 2000
_ROWS_SHOWN = 20


@dataclass(frozen=True, repr=False)
class Counterexample:
    """Two inputs that should have the same compression, and do not.

    All rows are numbered as in the samples that were searched.

    Attributes:
        rows: The first input.
        kept: Its compression.
        other_rows: The second input: the same rows in another order, or fewer that hold ``kept``.
        other_kept: Its compression.
    """

    rows: RowList
    kept: RowList
    other_rows: RowList
    other_kept: RowList
    samples: Batch = field(compare=False)

    @property
    def kind(self) -> Literal["order", "preference"]:
        """What is breached."""
        return "order" if len(self.rows) == len(self.other_rows) else "preference"

    def __str__(self) -> str:
        dropped = sorted(set(self.rows) - set(self.other_rows))
        cause = (
            "The compression depends on the order of the rows, or on chance."
            if self.kind == "order"
            else f"The compression is not preferent: it does not keep {_listed(dropped)}, "
            "yet changes when that is removed."
        )
        lines = [
            cause,
            f"  from {_listed(self.rows)} it keeps {_listed(self.kept)}",
            f"  from {_listed(self.other_rows)} it keeps {_listed(self.other_kept)}",
            *(f"  row {row}: {self._shown(row)}" for row in sorted(self.rows)[:_ROWS_SHOWN]),
        ]
        return "\n".join(lines)

    __repr__ = __str__

    def _shown(self, row: int) -> str:
        leaves = batches.leaves(batches.take(self.samples, np.array([row])))
        dense = (leaf.toarray() if batches.is_sparse(leaf) else leaf for leaf in leaves)
        lists = (leaf if isinstance(leaf, list) else np.asarray(leaf).tolist() for leaf in dense)
        return textwrap.shorten(", ".join(str(values[0]) for values in lists), 88)


def _listed(rows: RowList | list[int]) -> str:
    if len(rows) == 0:
        return "no row"
    more = f" and {len(rows) - _ROWS_SHOWN} more" if len(rows) > _ROWS_SHOWN else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:_ROWS_SHOWN]))}{more}"


def breach(compression: BoundCompression, rows: RowList, other: RowList) -> Counterexample | None:
    """Compare ``rows`` with ``other``, after giving ``other`` back any kept row that it lacks."""
    kept = compression.kept(rows)
    if not set(kept) <= set(other):
        wanted = {*kept, *other}
        other = tuple(row for row in rows if row in wanted)
    other_kept = compression.kept(other)
    if compression.content(kept) == compression.content(other_kept):
        return None
    return Counterexample(rows, kept, other, other_kept, compression.samples)


def shrunk(compression: BoundCompression, case: Counterexample) -> Counterexample:
    """Remove ever shorter runs of rows for as long as the breach stays."""
    last_call = compression.calls + _SHRINK_CALLS
    run = len(case.rows) // 2
    while run and compression.calls < last_call:
        size, start = len(case.rows), 0
        while start < len(case.rows) and compression.calls < last_call:
            gone = set(case.rows[start : start + run])
            rows = tuple(row for row in case.rows if row not in gone)
            other = tuple(row for row in case.other_rows if row not in gone)
            smaller = breach(compression, rows, other)
            case, start = smaller or case, start if smaller else start + run
        if run > 1 or len(case.rows) == size:
            run //= 2
    return _one_row_apart(compression, case)


def _one_row_apart(compression: BoundCompression, case: Counterexample) -> Counterexample:
    # Rows can go one by one until the compression changes, so one of those steps is a breach.
    while len(dropped := sorted(set(case.rows) - set(case.other_rows))) > 1:
        gone = set(dropped[: len(dropped) // 2])
        middle = tuple(row for row in case.rows if row not in gone)
        closer = breach(compression, case.rows, middle) or breach(
            compression, middle, case.other_rows
        )
        if closer is None or len(closer.rows) - len(closer.other_rows) >= len(dropped):
            break
        case = closer
    return case
