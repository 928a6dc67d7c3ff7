"""Whether two sets of rows share more than independent draws would, in whatever order."""

from functools import partial

import numpy as np

from riskcert import bounds
from riskcert.samples.batches import Batch
from riskcert.samples.block import Block
from riskcert.samples.keys import Keys, row_keys
from riskcert.samples.sources import as_samples

SKETCHED_ROWS = 2**13
_FALSE_ALARM = 1e-4
_LEVELS_OF_NO_COINCIDENCE = 24


def sketch(data: Batch, size: int = SKETCHED_ROWS) -> Keys:
    """Return the ``size`` least row keys, above how often each occurs (a bottom-k sketch).

    A row is in it or not by its content alone, so two sketches sample the same rows.
    """
    return as_samples(data).fold(partial(_of_block, size), partial(merged, size))


def shared_rows(seen: Keys, data: Batch) -> int:
    """Return how many rows of the `sketch` ``seen`` recur in ``data``; 0 if chance explains it."""
    new = sketch(data, max(seen.shape[1], SKETCHED_ROWS))
    if not seen.size or not new.size:
        return 0
    if seen.shape[1] >= _LEVELS_OF_NO_COINCIDENCE and np.array_equal(seen, new):
        return int(seen[1].sum())
    for visitors, hosts in [(seen, new), (new, seen)]:
        lone, paired = hosts[0, hosts[1] == 1], 2 * int(np.sum(hosts[1] == 2))
        if not (shared := int(np.isin(lone, visitors[0]).sum())):
            continue
        # Only rare rows are compared, so that it does not matter how many of the new ones are rare.
        # The hosts' sketch says nothing of keys beyond its last.
        is_rare = (visitors[0] <= hosts[0, -1]) & ~np.isin(visitors[0], hosts[0, hosts[1] > 1])
        visits = int(visitors[1, is_rare].sum())
        # By Good and Turing, a new row meets a lone row about as often as rows stand in pairs, and
        # meets none about as often as rows stand alone.
        chance = bounds.holdout(paired, paired + len(lone), _FALSE_ALARM)
        if bounds.holdout_interval(shared, visits, _FALSE_ALARM)[0] > chance:
            return shared
    return 0


def _of_block(size: int, block: Block) -> Keys:
    if len(block.hidden):
        block = block.select(np.delete(np.arange(len(block.ids)), block.hidden))
    keys = block.keys() if block.edges is None else row_keys(block.batch)
    distinct, counts = np.unique(keys, return_counts=True)
    return np.stack([distinct[:size], counts[:size].astype(np.uint64)])


def merged(size: int, first: Keys, second: Keys) -> Keys:
    """Return the `sketch` of two sets of rows together."""
    keys, counts = np.concatenate([first, second], axis=1)
    distinct, places = np.unique(keys, return_inverse=True)
    totals = np.bincount(places, counts.astype(float), len(distinct)).astype(np.uint64)
    return np.stack([distinct[:size], totals[:size]])
