"""A run of samples that is small enough to score at once."""

from dataclasses import dataclass, field, replace

import numpy as np

from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.keys import Keys, row_keys, tie_to_positions

NO_INDICES: Indices = np.empty(0, np.int64)
# Hidden rows are still scored. Beyond this share of a block, a copy without them pays.
_MOST_HIDDEN = 1 / 8


@dataclass
class Block:
    """Samples in memory, with their numbers in the whole data.

    Attributes:
        ids: Each sample's number, ascending.
        batch: The rows.
        edges: Where samples are groups, the first row of each, and then the number of rows.
        hidden: Positions of samples that are left out, though their rows are still here.
        known_keys: What `keys` gives, once it has been computed.
    """

    ids: Indices
    batch: Batch
    edges: Indices | None = None
    hidden: Indices = field(default_factory=lambda: NO_INDICES)
    known_keys: Keys | None = None

    def keys(self, positions: Indices | None = None) -> Keys:
        """Return the content keys of the samples at ``positions``, or of all."""
        if self.known_keys is None:
            if positions is not None:
                return self.select(positions).keys()
            self.known_keys = self._hash()
        return self.known_keys if positions is None else self.known_keys[positions]

    def positions(self, ids: Indices) -> Indices:
        """Return where those of the ascending ``ids`` that are in this block stand."""
        if len(self.ids) == 0:
            return NO_INDICES
        near = ids[np.searchsorted(ids, self.ids[0]) : np.searchsorted(ids, self.ids[-1], "right")]
        found = np.searchsorted(self.ids, near)
        present: Indices = found[self.ids[found] == near]
        return present

    def select(self, positions: Indices) -> "Block":
        """Return a copy of the samples at ``positions``."""
        rows, edges = positions, None
        if self.edges is not None:
            rows, edges = rows_of_groups(self.edges, positions)
        keys = None if self.known_keys is None else self.known_keys[positions]
        return Block(self.ids[positions], batches.take(self.batch, rows), edges, known_keys=keys)

    def without(self, ids: Indices) -> "Block":
        """Return the block less the ascending ``ids``. A few are only hidden, to save a copy."""
        positions = self.positions(ids)
        if len(positions) == 0:
            return self
        hidden = merge_sorted(self.hidden, positions)
        if len(hidden) <= _MOST_HIDDEN * len(self.ids):
            return replace(self, hidden=hidden)
        return self.select(np.delete(np.arange(len(self.ids)), hidden))

    def _hash(self) -> Keys:
        keys = row_keys(self.batch)
        if self.edges is None:
            return keys
        # A group's key depends on its rows and on their order.
        rank = np.arange(len(keys)) - np.repeat(self.edges[:-1], np.diff(self.edges))
        return np.add.reduceat(tie_to_positions(keys, rank), self.edges[:-1])


def merge_sorted(ascending: Indices, more: Indices) -> Indices:
    """Return the union. For a few ``more`` this is far quicker than ``np.union1d``."""
    # The stable sort only has to merge two runs.
    both = np.sort(np.concatenate([ascending, np.sort(more).astype(np.int64)]), kind="stable")
    repeats = np.flatnonzero(both[1:] == both[:-1])
    return np.delete(both, repeats) if len(repeats) else both


def rows_of_groups(edges: Indices, groups: Indices) -> tuple[Indices, Indices]:
    """Return the rows of ``groups``, one group after another, and their edges in that order."""
    sizes = edges[groups + 1] - edges[groups]
    new_edges = np.concatenate([[0], np.cumsum(sizes)])
    return np.arange(new_edges[-1]) + np.repeat(edges[groups] - new_edges[:-1], sizes), new_edges
