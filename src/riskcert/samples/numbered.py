"""The user's data as numbered samples: the interface, and its forms in memory."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial, reduce
from operator import add
from typing import Literal, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from riskcert.certificate.record import Per
from riskcert.certificate.wording import Case
from riskcert.errors import InputError, bad_argument
from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES, Block, merge_sorted, rows_of_groups
from riskcert.samples.keys import Keys, equality_keys, tie_to_positions
from riskcert.samples.workers import run_each, worker_count

T = TypeVar("T")

# A block and the temporaries that scoring it makes should stay in the last-level cache.
NUMBERS_PER_BLOCK = 2**19
# In a smaller block, the cost of a call would outweigh that of its rows.
_FEWEST_ROWS_PER_BLOCK = 256
# More than one, so that a worker that finishes early has something left to take.
_BLOCKS_PER_WORKER = 2
# A check on a model calls it on this many samples, and on at most this many rows of groups.
_PROBED_SAMPLES = 16
_PROBED_ROWS = 64


class Samples(ABC):
    """Samples numbered from 0. A sample is one row, or one group of rows.

    Attributes:
        total: How many samples the whole data holds.
        left_out: The numbers that `without` has removed, ascending. The rest keep theirs.
        admission: How the samples passed `admit`. Until they have, no certificate counts them.
        width: How many columns a row has, if that is known without reading one.
        per: With groups, whether claims are about any row of a new group, or a random row of it.
        are_single_rows: Whether each sample is one row, if only one that was drawn from its group.
        keeps_rows: Whether `keep` is of any use.
    """

    unit: Literal["sample", "group"] = "sample"
    admission: Literal["screened", "vouched"] | None = None
    width: int | None = None
    per: Per = "group"
    are_single_rows = True
    keeps_rows = False

    def __init__(self, total: int, n_jobs: int | None) -> None:
        self.total = total
        self.n_jobs = n_jobs
        self.left_out = NO_INDICES
        self._whole = self  # The copies that `without` makes keep pointing here.

    def __len__(self) -> int:
        return self.total - len(self.left_out)

    @property
    def case(self) -> Case:
        """Which new case a claim on these samples is about. It is the key to a claim's wording."""
        return "sample" if self.unit == "sample" else self.per

    @property
    def have_shares(self) -> bool:
        """Whether a sample counts by the share of its rows that fail, and not as 0 or 1."""
        return self.case == "row" and not self.are_single_rows

    @abstractmethod
    def take(self, ids: Indices) -> Batch:
        """Return the rows of these samples, left out or not, in this order."""

    @abstractmethod
    def fold(self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """Call ``visit`` on each block where it is stored, and ``merge`` the results in order."""

    def rows(self, ids: Indices) -> Indices:
        """Return the row numbers that these samples have in the user's input."""
        return ids

    def sizes(self, ids: Indices) -> Indices:
        """Return how many rows each of these samples has."""
        return np.ones_like(ids)

    def at_ranks(self, ranks: Indices) -> Indices:
        """Return the numbers of the samples at these places among those not left out."""
        kept_before = self.left_out - np.arange(len(self.left_out))
        return ranks + np.searchsorted(kept_before, ranks, side="right")

    @property
    def whole(self) -> "Samples":
        """The samples that these are a part of, with none left out."""
        return self._whole

    def ids(self) -> Indices:
        """Return the numbers of all the samples that are not left out, ascending."""
        return self.at_ranks(np.arange(len(self)))

    def only(self, rows: Indices) -> Self:
        """Return the samples that hold some of the user's ``rows``, less their other rows."""
        ids = self.ids()
        return self.without(ids[~np.isin(ids, rows)])

    def for_stream(self, name: int) -> Self:
        """Return other draws of the same kind, if these come from a simulator; else these."""
        return self

    def for_screen(self) -> "Samples":
        """Return the samples in which dependence could show."""
        return self

    def ranks_to_split(self, count: int) -> int:
        """Return among how many of the first samples a split draws its ``count``."""
        return len(self)

    def confirm(self, ids: Indices, keys: Keys) -> None:  # noqa: B027
        """Refuse data in which the samples ``ids`` no longer have the ``keys`` that a pass saw.

        Only stored data can change between passes, so by default this does nothing.
        """

    def keep(self, found: Sequence[Block]) -> None:  # noqa: B027
        """Hold the rows that a pass has ``found``, if `take` would have to make them again."""

    def without(self, ids: Indices) -> Self:
        """Return these samples less ``ids``."""
        rest = copy.copy(self)
        rest.left_out = merge_sorted(self.left_out, ids)
        return rest

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the whole data in order, whatever its chunks. It is not cryptographic."""
        if self._whole is not self:
            return self._whole.fingerprint
        return _to_hex(self._fold_cheaply(_digest_block, add))

    def fold_with_fingerprint(self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """As `fold`, for a cheap ``visit``. The same pass takes the fingerprint, if it is due."""
        known = vars(self._whole)  # Where cached_property keeps its value.
        if len(self.left_out) or "fingerprint" in known:
            return self._fold_cheaply(visit, merge)
        result: T
        digest, result = self._fold_cheaply(
            partial(_digest_and_visit, visit), partial(_add_and_merge, merge)
        )
        known["fingerprint"] = _to_hex(digest)
        return result

    def _fold_cheaply(self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """As `fold`, for a ``visit`` that is not worth sending to workers."""
        return self.fold(visit, merge)


def _digest_block(block: Block) -> Keys:
    """Return the block's share of the fingerprint: two sums, which add up over any blocks."""
    words = tie_to_positions(block.keys(), block.ids)
    return np.array([words.sum(), tie_to_positions(words, block.ids).sum()], np.uint64)


def _digest_and_visit(visit: Callable[[Block], T], block: Block) -> tuple[Keys, T]:
    return _digest_block(block), visit(block)


def _add_and_merge(
    merge: Callable[[T, T], T], first: tuple[Keys, T], second: tuple[Keys, T]
) -> tuple[Keys, T]:
    return first[0] + second[0], merge(first[1], second[1])


def _to_hex(digest: Keys) -> str:
    return "".join(f"{word:016x}" for word in digest.tolist())


def block_length(batch: Batch, total: int, n_jobs: int | None) -> int:
    """Return how many samples go in a block, so that it fits the cache and no worker idles."""
    length = max(_FEWEST_ROWS_PER_BLOCK, NUMBERS_PER_BLOCK // batches.numbers_per_row(batch))
    if (workers := worker_count(n_jobs)) == 1:
        return length
    return min(length, -(-total // (_BLOCKS_PER_WORKER * workers)) or 1)


def cut_into_blocks(batch: Batch, length: int, first_id: int = 0) -> list[Block]:
    """Return ``batch`` as at least one block, of ``length`` rows each and without a copy."""
    total = batches.count(batch)
    return [
        Block(
            np.arange(first_id + start, first_id + min(start + length, total)),
            batches.take(batch, slice(start, start + length)),
        )
        for start in range(0, max(total, 1), length)
    ]


class InMemory(Samples):
    """Rows in memory, one sample each."""

    def __init__(self, batch: Batch, n_jobs: int | None) -> None:
        self._batch, self.width = batch, batches.width(batch)
        self._blocks = self._make_blocks(block_length(batch, batches.count(batch), n_jobs))
        super().__init__(sum(len(block.ids) for block in self._blocks), n_jobs)

    def take(self, ids: Indices) -> Batch:
        return batches.take(self._batch, self.rows(ids))

    def fold(self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        return reduce(merge, run_each(visit, self._blocks, self.n_jobs))

    def without(self, ids: Indices) -> Self:
        rest = super().without(ids)
        ascending = np.sort(ids)
        rest._blocks = [block.without(ascending) for block in self._blocks]
        return rest

    def _make_blocks(self, length: int) -> list[Block]:
        return cut_into_blocks(self._batch, length)

    def _fold_cheaply(self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        # In this process, so that the blocks keep the keys that hashing finds.
        return reduce(merge, map(visit, self._blocks))


class Grouped(InMemory):
    """Rows in memory, one sample for each group, numbered in order of first appearance."""

    unit = "group"
    are_single_rows = False

    def __init__(self, batch: Batch, groups: ArrayLike, n_jobs: int | None, per: Per) -> None:
        self.per = per
        if np.isscalar(groups):
            raise bad_argument("groups", "one label for each row", groups)
        is_plain = isinstance(groups, tuple | range) and all(map(np.isscalar, groups))
        labels = equality_keys(np.asarray(groups) if is_plain else batches.from_arrow(groups))
        if len(labels) != (row_count := batches.count(batch)):
            raise InputError(f"groups has {len(labels)} labels, but there are {row_count} rows.")
        _, first_rows, group_of_row = np.unique(labels, return_index=True, return_inverse=True)
        first_row_of_group = first_rows[group_of_row]
        self._order = np.argsort(first_row_of_group, kind="stable")
        starts = np.searchsorted(first_row_of_group[self._order], np.sort(first_rows))
        self._edges = np.append(starts, row_count)
        super().__init__(batch, n_jobs)

    def rows(self, ids: Indices) -> Indices:
        return self._order[rows_of_groups(self._edges, ids)[0]]

    def sizes(self, ids: Indices) -> Indices:
        return np.asarray(self._edges[ids + 1] - self._edges[ids])

    def only(self, rows: Indices, *, are_single_rows: bool = False) -> Self:
        part, stays = copy.copy(self), np.isin(self._order, rows)
        part.are_single_rows = self.are_single_rows or are_single_rows
        part._order, part._edges = self._order[stays], np.append(0, np.cumsum(stays))[self._edges]
        part._blocks = part._make_blocks(block_length(self._batch, len(part._order), self.n_jobs))
        part.left_out = np.flatnonzero(np.diff(part._edges) == 0)
        return part.without(self.left_out)

    def _make_blocks(self, length: int) -> list[Block]:
        groups = np.flatnonzero(np.diff(self._edges))
        pieces = np.array_split(groups, max(1, min(len(groups), -(-len(self._order) // length))))
        if self.are_single_rows:
            return [Block(ids, self.take(ids)) for ids in pieces]
        return [Block(ids, self.take(ids), rows_of_groups(self._edges, ids)[1]) for ids in pieces]


class Pool(Samples):
    """The samples ``ids`` of ``source``, under the numbers that they have there.

    They are held in memory, so that most rounds of a search need no pass over the whole data.

    Attributes:
        held: All of them as one block, with those that `without` has left out.
    """

    def __init__(self, source: Samples, ids: Indices) -> None:
        ids = merge_sorted(NO_INDICES, np.asarray(ids))
        super().__init__(len(ids), None)
        self._ids, self.unit, self._source = ids, source.unit, source
        self.admission = source.admission
        self.per, self.are_single_rows = source.per, source.are_single_rows
        edges = None if source.are_single_rows else np.append(0, np.cumsum(source.sizes(ids)))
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
    return batches.take(samples.take(evenly_spaced(samples, _PROBED_SAMPLES)), slice(_PROBED_ROWS))
