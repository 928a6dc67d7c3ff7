"""Whether two sets of rows share more than independent draws would, in whatever order."""

from functools import partial

import numpy as np

from riskcert import bounds
from riskcert.samples.batches import Batch
from riskcert.samples.block import Block
from riskcert.samples.keys import Keys, row_keys
from riskcert.samples.sources import as_samples

# A sketch of this size takes 128 KiB.
SKETCHED_ROWS = 2**13
# The probability with which each of the two intervals in `shared_rows` may be wrong.
_FALSE_ALARM = 1e-4
# Independent draws hardly ever give the same counts for this many distinct rows.
_FEWEST_FOR_EQUAL_SKETCHES = 24


def sketch(data: Batch, size: int = SKETCHED_ROWS) -> Keys:
    """Return a bottom-k sketch: a row of the ``size`` least keys, and a row of their counts.

    A row is in it or not by its content alone, so two sketches sample the same rows.
    """
    return as_samples(data).fold(partial(_sketch_block, size), partial(merged, size))


def shared_rows(seen: Keys, data: Batch) -> int:
    """Return how many rows of the `sketch` ``seen`` recur in ``data``; 0 if chance explains it."""
    return count_shared(seen, sketch(data, max(seen.shape[1], SKETCHED_ROWS)))


def count_shared(seen: Keys, new: Keys) -> int:
    """As `shared_rows`, for two sketches."""
    if not seen.size or not new.size:
        return 0
    if seen.shape[1] >= _FEWEST_FOR_EQUAL_SKETCHES and np.array_equal(seen, new):
        return int(seen[1].sum())
    return _count_unexplained(seen, new) or _count_unexplained(new, seen)


def _count_unexplained(tested: Keys, reference: Keys) -> int:
    """Return how many rows that stand once in ``reference`` are in ``tested``; 0 if by chance."""
    keys, counts = reference
    singles = keys[counts == 1]
    if not (shared := int(np.isin(singles, tested[0]).sum())):
        return 0
    # The trials are the tested rows that the reference has once or not at all, so it does not
    # matter how many others are common. Its sketch says nothing of keys beyond its last.
    is_rare = (tested[0] <= keys[-1]) & ~np.isin(tested[0], keys[counts > 1])
    trials = int(tested[1, is_rare].sum())
    # By the Good-Turing estimates, a new row equals a single one about as often as rows stand in
    # pairs, and equals none about as often as rows stand alone.
    in_pairs = 2 * int(np.sum(counts == 2))
    chance = bounds.holdout(in_pairs, in_pairs + len(singles), _FALSE_ALARM)
    return shared if bounds.holdout_interval(shared, trials, _FALSE_ALARM)[0] > chance else 0


def _sketch_block(size: int, block: Block) -> Keys:
    if len(block.hidden):
        block = block.select(np.delete(np.arange(len(block.ids)), block.hidden))
    return sketch_keys(size, block.keys() if block.edges is None else row_keys(block.batch))


def sketch_keys(size: int, keys: Keys) -> Keys:
    """Return the `sketch` of the rows that have these ``keys``."""
    distinct, counts = np.unique(keys, return_counts=True)
    return np.stack([distinct[:size], counts[:size].astype(np.uint64)])


def merged(size: int, first: Keys, second: Keys) -> Keys:
    """Return the `sketch` of two sets of rows together."""
    keys, counts = np.concatenate([first, second], axis=1)
    distinct, places = np.unique(keys, return_inverse=True)
    totals = np.bincount(places, counts.astype(float), len(distinct)).astype(np.uint64)
    return np.stack([distinct[:size], totals[:size]])
