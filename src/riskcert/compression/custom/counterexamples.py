"""The search for a breach of preference, or for a dependence on row order.

A case that is found is shrunk until a person can see why the compression changed.
"""

import logging
import math
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations, permutations
from typing import Literal

import numpy as np

from riskcert import bounds
from riskcert.compression.custom.multisets import BoundCompression, Compress, RowList
from riskcert.samples import batches
from riskcert.samples.batches import Batch
from riskcert.samples.splits import Seed, seed_of

# Shrinking stops after this many runs of the compression.
_SHRINK_CALLS = 2000
_ROWS_SHOWN = 20
# Enough for every selection of 10 rows, or for every selection and order of 6.
TRIES = 2000

_log = logging.getLogger(__name__)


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
            else f"The compression is not preferent: it does not keep {_describe_rows(dropped)}, "
            "yet changes when that is removed."
        )
        lines = [
            cause,
            f"  from {_describe_rows(self.rows)} it keeps {_describe_rows(self.kept)}",
            f"  from {_describe_rows(self.other_rows)} it keeps {_describe_rows(self.other_kept)}",
            *(f"  row {row}: {self._describe_row(row)}" for row in sorted(self.rows)[:_ROWS_SHOWN]),
        ]
        return "\n".join(lines)

    __repr__ = __str__

    def _describe_row(self, row: int) -> str:
        leaves = batches.leaves(batches.take(self.samples, np.array([row])))
        dense = (leaf.toarray() if batches.is_sparse(leaf) else leaf for leaf in leaves)
        lists = (leaf if isinstance(leaf, list) else np.asarray(leaf).tolist() for leaf in dense)
        return textwrap.shorten(", ".join(str(values[0]) for values in lists), 88)


def _describe_rows(rows: RowList | list[int]) -> str:
    if len(rows) == 0:
        return "no row"
    more = f" and {len(rows) - _ROWS_SHOWN} more" if len(rows) > _ROWS_SHOWN else ""
    return f"{'rows' if len(rows) > 1 else 'row'} {', '.join(map(str, rows[:_ROWS_SHOWN]))}{more}"


def _find_breach(
    compression: BoundCompression, rows: RowList, other: RowList
) -> Counterexample | None:
    """Return a counterexample if ``other``, with the kept rows put back, compresses otherwise."""
    kept = compression.kept(rows)
    if not set(kept) <= set(other):
        wanted = {*kept, *other}
        other = tuple(row for row in rows if row in wanted)
    other_kept = compression.kept(other)
    if compression.content(kept) == compression.content(other_kept):
        return None
    return Counterexample(rows, kept, other, other_kept, compression.samples)


def _shrink(compression: BoundCompression, case: Counterexample) -> Counterexample:
    """Return a smaller case, by removing ever shorter runs of rows while the breach stays."""
    last_call = compression.calls + _SHRINK_CALLS
    run = len(case.rows) // 2
    while run and compression.calls < last_call:
        size, start = len(case.rows), 0
        while start < len(case.rows) and compression.calls < last_call:
            gone = set(case.rows[start : start + run])
            rows = tuple(row for row in case.rows if row not in gone)
            other = tuple(row for row in case.other_rows if row not in gone)
            smaller = _find_breach(compression, rows, other)
            if smaller is None:
                start += run
            else:
                case = smaller
        if run > 1 or len(case.rows) == size:
            run //= 2
    return _narrow_to_one_row(compression, case)


def _narrow_to_one_row(compression: BoundCompression, case: Counterexample) -> Counterexample:
    # Rows can go one by one until the compression changes, so one of those steps is a breach.
    while len(dropped := sorted(set(case.rows) - set(case.other_rows))) > 1:
        gone = set(dropped[: len(dropped) // 2])
        middle = tuple(row for row in case.rows if row not in gone)
        closer = _find_breach(compression, case.rows, middle) or _find_breach(
            compression, middle, case.other_rows
        )
        if closer is None or len(closer.rows) - len(closer.other_rows) >= len(dropped):
            break
        case = closer
    return case


@dataclass(frozen=True)
class Search:
    """What a search found. It can refute preference, but never prove it.

    Attributes:
        counterexample: A small breach, or None.
        tries: How many inputs the compression was run on.
        exhaustive: Whether those were all selections of the rows, in every order.
    """

    counterexample: Counterexample | None
    tries: int
    exhaustive: bool

    def __str__(self) -> str:
        if self.counterexample is not None:
            return str(self.counterexample)
        scope = ", which were all selections and orders of these rows" if self.exhaustive else ""
        return f"Counterexample: none found in {self.tries:,} tries{scope}."


def search(
    compress: Compress,
    samples: Batch,
    *,
    tries: int = TRIES,
    rng: Seed = 0,
    preference: bool = True,
) -> Search:
    """Look for a breach of preference or a dependence on row order among selections of ``samples``.

    All selections are tried if ``tries`` allows (10 rows by default), and all their orders too
    (6 rows). The remaining tries are random.

    Args:
        compress: Maps a batch of samples to the row numbers that it keeps.
        samples: The rows to select from.
        tries: About how many times to run ``compress`` before giving up.
        rng: The seed of the random tries.
        preference: False looks for a dependence on order alone.
    """
    bounds.check_count("tries", tries, least=1)
    compression = BoundCompression(compress, samples)
    n = len(compression.keys)
    small = n < math.log2(tries + 1)
    exhaustive = small and sum(math.perm(n, size) for size in range(n + 1)) <= tries

    def suspects() -> Iterator[tuple[RowList, RowList]]:
        if small:
            yield from _every_selection(compression, preference, every_order=exhaustive)
        generator = np.random.default_rng(seed_of(rng))
        size = n
        while not exhaustive and n > 0 and compression.calls < tries:
            yield from _random_selection(compression, preference, size, generator)
            size = round(n ** generator.uniform(0.1, 1))

    for rows, other in suspects():
        if (case := _find_breach(compression, rows, other)) is not None:
            used = compression.calls
            return Search(_shrink(compression, case), used, exhaustive=False)
    result = Search(None, compression.calls, exhaustive)
    _log.info("%s", result)
    return result


def find_counterexample(
    compress: Compress, samples: Batch, *, tries: int = TRIES, rng: Seed = 0
) -> Counterexample | None:
    """Return a small counterexample to preference, or None. `search` also tells how hard it tried.

    Examples:
        >>> median = lambda z: [np.argsort(z)[len(z) // 2]]
        >>> find_counterexample(median, np.arange(100.0)).kind
        'preference'
    """
    return search(compress, samples, tries=tries, rng=rng).counterexample


def _every_selection(
    compression: BoundCompression, preference: bool, every_order: bool
) -> Iterator[tuple[RowList, RowList]]:
    # If no single dropped row matters in any selection, then by induction no set of them does.
    n = len(compression.keys)
    known: dict[RowList, Counter[int]] = {(): Counter()}
    for rows in (rows for size in range(1, n + 1) for rows in combinations(range(n), size)):
        kept = compression.kept(rows)
        known[rows] = compression.content(kept)
        if every_order:
            orders = list(permutations(rows))[1:]
            yield from ((rows, order) for order in orders if not compression.keeps(order, kept))
        if preference:
            for dropped in sorted(set(rows) - set(kept)):
                fewer = tuple(row for row in rows if row != dropped)
                if known[fewer] != known[rows]:
                    yield rows, fewer


def _random_selection(
    compression: BoundCompression, preference: bool, size: int, generator: np.random.Generator
) -> Iterator[tuple[RowList, RowList]]:
    chosen = np.sort(generator.choice(len(compression.keys), size, replace=False))
    rows = tuple(chosen.tolist())
    kept = compression.kept(rows)
    others = [chosen[::-1], generator.permutation(chosen)]
    dropped = generator.permutation(np.setdiff1d(chosen, kept))
    if preference and len(dropped):
        counts_left_in = {0, 1, len(dropped) // 2, len(dropped) - 1} - {len(dropped)}
        others += [np.setdiff1d(chosen, dropped[count:]) for count in sorted(counts_left_in)]
    for other in (tuple(other.tolist()) for other in others):
        if not compression.keeps(other, kept):
            yield rows, other
