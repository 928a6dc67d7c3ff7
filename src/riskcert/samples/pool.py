"""Some of the samples, held in memory, so that most rounds need no pass over the whole data."""

from collections.abc import Callable
from typing import Self, TypeVar

import numpy as np

from riskcert.samples import Samples, batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import Block

T = TypeVar("T")

_PROBED_ROWS = 16


class Pool(Samples):
    """The samples ``ids`` of ``source``, under the numbers that they have there."""

    def __init__(self, source: Samples, ids: Indices) -> None:
        ids = np.unique(ids)
        super().__init__(len(ids), None)
        self._ids, self.unit, self._source = ids, source.unit, source
        self.admission = source.admission
        edges = np.append(0, np.cumsum(source.sizes(ids))) if source.unit == "group" else None
        self.held = self._scanned = Block(ids, source.take(ids), edges)

    def take(self, ids: Indices) -> Batch:
        return self.held.select(np.searchsorted(self._ids, ids)).batch

    def fold(self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        return visit(self._scanned)

    def rows(self, ids: Indices) -> Indices:
        return self._source.rows(ids)

    def sizes(self, ids: Indices) -> Indices:
        return self._source.sizes(ids)

    def at_ranks(self, ranks: Indices) -> Indices:
        return np.setdiff1d(self._ids, self.left_out)[ranks]

    def without(self, ids: Indices) -> Self:
        rest = super().without(ids)
        rest._scanned = self._scanned.without(np.sort(ids))
        return rest


def evenly_spaced(samples: Samples, count: int) -> Indices:
    """Return the numbers of up to ``count`` samples, from the first to the last."""
    ranks = np.linspace(0, len(samples) - 1, min(count, len(samples))).astype(np.int64)
    return samples.at_ranks(ranks)


def by_content(samples: Samples, ids: Indices) -> Indices:
    """Return ``ids`` in an order that depends on what the samples hold, not on where they stand."""
    block = Pool(samples, ids).held
    return block.ids[np.argsort(block.keys(), kind="stable")]


def probe(samples: Samples) -> Batch:
    """Return some rows from all over the data, on which to check a model."""
    return batches.take(samples.take(evenly_spaced(samples, _PROBED_ROWS)), slice(4 * _PROBED_ROWS))
