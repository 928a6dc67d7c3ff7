"""Samples that do not fit in memory: read piece by piece, where they are stored."""

import mmap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import compress, pairwise
from typing import Any, TypeVar

import numpy as np

from riskcert.errors import InputError, UnsoundError
from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices, is_a
from riskcert.samples.block import NO_INDICES, Block, merge_sorted
from riskcert.samples.keys import Keys, row_keys
from riskcert.samples.numbered import Samples, block_length, cut_into_blocks
from riskcert.samples.workers import run_each

T = TypeVar("T")
# The number of a piece, and what to do with its rows.
Task = tuple[int, Callable[[Batch], T]]

# A piece is what one task reads at once: about 64 MiB of floats.
_BLOCKS_PER_PIECE = 16
# Dask merges results in a tree with this many branches, so that no worker holds them all.
_MERGED_AT_ONCE = 8
# Private fits may raise this too, so it gives no count.
DATA_CHANGES = (
    "The data differs from one pass to the next: it is shuffled, drawn or rewritten as it is "
    "read. Store it, or persist it, first."
)


@dataclass
class _Fetched:
    """The samples that `take` has read so far, and their rows in the same order."""

    ids: Indices = field(default_factory=lambda: NO_INDICES)
    batch: Batch = None

    def add(self, ids: Indices, rows: Batch) -> None:
        self.batch = _join_rows(self.batch, rows) if len(self.ids) else rows
        self.ids = np.concatenate([self.ids, ids])


class Stored(Samples):
    """Memory-mapped arrays and Parquet files. Only what ``visit`` returns leaves a piece.

    Attributes:
        dated: The same rows beside the times of a pandas index, for the screen.
    """

    dated: "Stored | None" = None

    def __init__(self, batch: Batch, n_jobs: int | None) -> None:
        self._edges, self._pieces = self._split(batch, n_jobs)
        super().__init__(int(self._edges[-1]), n_jobs)
        self.width = batches.width(batch)
        # The loop asks for all its picks in every round; each is read once.
        self._fetched = _Fetched()

    def take(self, ids: Indices) -> Batch:
        fetched = self._fetched
        new = merge_sorted(NO_INDICES, ids[~np.isin(ids, fetched.ids)])
        if len(new) or fetched.batch is None:
            by_piece = np.split(new, np.searchsorted(new, self._edges[1:-1]))
            tasks = [
                (piece, partial(batches.take, rows=by_piece[piece] - self._edges[piece]))
                for piece in [at for at, own in enumerate(by_piece) if len(own)] or [0]
            ]
            fetched.add(new, self._run(self._guard_lengths(tasks), _join_rows))
        order = np.argsort(fetched.ids)
        return batches.take(fetched.batch, order[np.searchsorted(fetched.ids, ids, sorter=order)])

    def fold(self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        left_out = np.split(self.left_out, np.searchsorted(self.left_out, self._edges[1:-1]))
        tasks = [
            (piece, partial(_fold_piece, visit, merge, int(self._edges[piece]), left_out[piece]))
            for piece in range(len(self._pieces))
        ]
        return self._run(self._guard_lengths(tasks), merge)

    def confirm(self, ids: Indices, keys: Keys) -> None:
        if len(ids) and not np.array_equal(row_keys(self.take(ids)), keys):
            raise UnsoundError(DATA_CHANGES)

    def _guard_lengths(self, tasks: Sequence[Task[T]]) -> list[Task[T]]:
        lengths = np.diff(self._edges).tolist()
        return [
            (piece, partial(_apply_if_unchanged, lengths[piece], task)) for piece, task in tasks
        ]

    def _split(self, batch: Batch, n_jobs: int | None) -> tuple[Indices, list[Batch]]:
        """Return each piece's first row and then the number of rows; and the pieces, unread."""
        total = batches.count(batch)
        length = block_length(batch, total // _BLOCKS_PER_PIECE, n_jobs) * _BLOCKS_PER_PIECE
        edges = np.append(np.arange(0, max(total, 1), length), total)
        return edges, [batches.take(batch, slice(*ends)) for ends in pairwise(edges.tolist())]

    def _run(self, tasks: Sequence[Task[T]], merge: Callable[[T, T], T]) -> T:
        """Run each task on the rows of its piece, and return the results merged in order."""
        work = [(self._pieces[piece], function) for piece, function in tasks]
        results: Iterable[T] = run_each(_read_and_apply, work, self.n_jobs)
        return reduce(merge, results)


class OnDask(Stored):
    """Dask arrays and frames, visited on whichever scheduler is active."""

    def _split(self, batch: Batch, n_jobs: int | None) -> tuple[Indices, list[Batch]]:
        parts = batches.map_leaves(_with_known_size, batch)
        # Optimised apart, frames side by side could be fused, or shuffled, in different ways.
        optimise = sum(map(_is_dask_frame, batches.leaves(parts))) == 1
        parts = batches.map_leaves(
            lambda leaf: list(leaf.to_delayed(optimise)) if _is_dask_frame(leaf) else leaf, parts
        )
        chunkings = [_chunk_lengths(leaf) for leaf in batches.leaves(parts)]
        if len({sum(chunks) for chunks in chunkings}) > 1:
            totals = [sum(chunks) for chunks in chunkings]
            raise InputError(f"Every part of the samples needs the same number of rows: {totals}.")
        of_frames = set(compress(chunkings, (isinstance(x, list) for x in batches.leaves(parts))))
        if len(of_frames) > 1:
            raise InputError("Dask frames side by side need the same partitions. Pass one frame.")
        lengths = max(of_frames or chunkings, key=len)

        def pieces(leaf: Any) -> list[Any]:
            if isinstance(leaf, list):
                return leaf
            return list(leaf.rechunk((lengths, *leaf.shape[1:])).to_delayed().ravel())

        columns = batches.map_leaves(pieces, parts)
        return np.cumsum([0, *lengths]), [
            batches.map_leaves(lambda column, piece=piece: column[piece], columns)
            for piece in range(len(lengths))
        ]

    def _run(self, tasks: Sequence[Task[T]], merge: Callable[[T, T], T]) -> T:
        import dask

        level = [dask.delayed(function)(self._pieces[piece]) for piece, function in tasks]
        while len(level) > 1:
            starts = range(0, len(level), _MERGED_AT_ONCE)
            level = [dask.delayed(reduce)(merge, level[i : i + _MERGED_AT_ONCE]) for i in starts]
        result: T = level[0].compute()
        return result


def _is_dask_frame(leaf: Any) -> bool:
    return is_a(leaf, "dask.dataframe", "DataFrame", "Series")


def _with_known_size(leaf: Any) -> Any:
    """Return a Dask frame as it is, and anything else as a Dask array whose chunks have sizes."""
    import dask.array

    if _is_dask_frame(leaf):
        return leaf
    if not isinstance(leaf, dask.array.Array):
        # Left to itself, Dask cannot chunk objects, and names tasks by a hash of the rows.
        leaf = dask.array.from_array(np.asarray(leaf), chunks=-1, name=False)
    sized = leaf.copy().compute_chunk_sizes() if np.isnan(leaf.size) else leaf
    batches.count(sized)  # Refuses a scalar.
    return sized


def _chunk_lengths(leaf: Any) -> tuple[int, ...]:
    """Return the lengths of the very pieces that will be read. Another query may cut elsewhere."""
    import dask

    if isinstance(leaf, list):
        return tuple(dask.compute(*map(dask.delayed(len), leaf)))
    return tuple(leaf.chunks[0])


def _join_rows(first: Batch, second: Batch) -> Batch:
    return batches.concatenate([first, second])


def _apply_if_unchanged(length: int, function: Callable[[Batch], T], batch: Batch) -> T:
    """Apply ``function``, unless the piece no longer has the ``length`` that was counted."""
    if any(batches.count(leaf) != length for leaf in batches.leaves(batch)):
        raise UnsoundError(DATA_CHANGES)
    return function(batch)


def _fold_piece(
    visit: Callable[[Block], T],
    merge: Callable[[T, T], T],
    first_id: int,
    left_out: Indices,
    batch: Batch,
) -> T:
    blocks = cut_into_blocks(batch, block_length(batch, batches.count(batch), None), first_id)
    return reduce(merge, (visit(block.without(left_out)) for block in blocks))


def _read_and_apply(work: tuple[Batch, Callable[[Batch], T]]) -> T:
    piece, function = work
    result = function(batches.map_leaves(_read, piece))
    for leaf in batches.leaves(piece):
        _release_pages(leaf)
    return result


def _read(leaf: Any) -> Any:
    if is_a(leaf, "polars", "LazyFrame"):
        return leaf.collect()
    return np.asarray(leaf) if isinstance(leaf, np.memmap) else leaf


def _release_pages(leaf: Any) -> None:
    # Pages once read would count as this process's memory. Copy-on-write ones may hold changes.
    if isinstance(leaf, np.memmap) and leaf.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
        mapping: object = leaf
        while isinstance(mapping, np.ndarray):
            mapping = mapping.base
        if isinstance(mapping, mmap.mmap):
            mapping.madvise(mmap.MADV_DONTNEED)
