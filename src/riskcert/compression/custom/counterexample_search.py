"""The search for a breach of preference, or a dependence on row order."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np

from riskcert import bounds
from riskcert.compression.custom.counterexample import Counterexample, breach, shrunk
from riskcert.compression.custom.multisets import BoundCompression, Compress, RowList
from riskcert.samples.batches import Batch
from riskcert.samples.splits import Seed, seed_of

TRIES = 2000

_log = logging.getLogger(__name__)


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
        if (case := breach(compression, rows, other)) is not None:
            used = compression.calls
            return Search(shrunk(compression, case), used, exhaustive=False)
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
        for order in list(permutations(rows))[1:] if every_order else []:
            if not compression.keeps(order, kept):
                yield rows, order
        for dropped in sorted(set(rows) - set(kept)) if preference else []:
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
        stays = {0, 1, len(dropped) // 2, len(dropped) - 1} - {len(dropped)}
        others += [np.setdiff1d(chosen, dropped[count:]) for count in sorted(stays)]
    for other in (tuple(other.tolist()) for other in others):
        if not compression.keeps(other, kept):
            yield rows, other
