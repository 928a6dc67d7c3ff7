"""The scan: score every sample, and keep the worst."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riskcert.errors import LearnerError, UnsoundError
from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES, Block
from riskcert.samples.keys import Keys
from riskcert.samples.numbered import Samples

Scores = NDArray[np.float64]
Score = Callable[[Any, Batch], ArrayLike]

# BLAS rounds a row differently by its position in a batch. So the last bits of a score are ignored.
_NOISE_BITS = 16
# Where all violators are asked for, their rows are kept from blocks in which at most this share
# violates. They are usually wanted next, and a simulator would draw a whole block for each.
_SHARE_KEPT = 1e-3
# From so many blocks, those rows take at most 17 MB.
_MOST_BLOCKS_KEPT = 4096
_LARGEST = float(np.finfo(np.float64).max)


@dataclass(frozen=True)
class Worst:
    """What a scan found.

    Attributes:
        ids: The worst samples, worst first, with ties in the order of their content keys.
        scores: Their scores, rounded to 36 bits; NaN has become infinity.
        keys: Their content keys.
        violators: How many of all the scanned samples score above 0, or NaN.
        undefined: How many score NaN.
        scanned: How many samples were scored.
        floor: A score below which no further sample could join ``ids``.
        held: The rows of some of them.
    """

    ids: Indices
    scores: Scores
    keys: Keys
    violators: int
    undefined: int
    scanned: int
    floor: float = -np.inf
    held: tuple[Block, ...] = ()


def scan(
    samples: Samples,
    score: Score,
    model: Any,
    count: int | None = None,
    *,
    above: float = 0.0,
    distinct: bool = False,
) -> Worst:
    """Return the ``count`` worst samples (None: all) among those that score more than ``above``.

    A group scores as its worst row. With ``distinct``, copies of one sample take one place.
    """
    visit = partial(_worst_in_block, score, model, count, above, distinct)
    if samples.keeps_rows and count is None:
        visit = partial(_visit_and_hold, visit)
    found = samples.fold(visit, partial(_merge, count, distinct))
    require_all_met(len(samples), found.scanned, samples.unit)
    worst = _rank(found, count, distinct)
    samples.confirm(worst.ids[:1], worst.keys[:1])
    if found.held:
        samples.keep(found.held)
    return worst


def require_all_met(expected: int, met: int, unit: str) -> None:
    """Refuse data in which a pass met another number of samples, or of rows, than it should."""
    if met != expected:
        raise UnsoundError(
            f"The data should hold {expected:,} {unit}s, but a pass over it met {met:,}. It "
            "changes as it is read: store it, or persist it, first."
        )


def scores_of(score: Score, model: Any, batch: Batch) -> Scores:
    """Call the user's ``score``, and check that it gave one number for each row."""
    returned = score(model, batch)
    try:
        if batches.is_a(returned, "numpy.ma", "MaskedArray"):
            returned = np.ma.filled(np.ma.asarray(returned, np.float64), np.nan)
        scores = np.asarray(returned, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise LearnerError(f"score must return numbers: {error}") from error
    rows = batches.count(batch)
    if scores.shape not in ((rows,), (rows, 1)):
        raise LearnerError(
            f"score must return one number for each of {rows} samples; got shape {scores.shape}."
        )
    return scores.reshape(rows)


def _worst_in_block(
    score: Score, model: Any, count: int | None, above: float, distinct: bool, block: Block
) -> Worst:
    if len(block.ids) == 0:
        return Worst(NO_INDICES, np.empty(0), np.empty(0, np.uint64), 0, 0, 0)
    scores = scores_of(score, model, block.batch)
    if block.edges is not None:
        scores = np.maximum.reduceat(scores, block.edges[:-1])
    if len(block.hidden):
        scores = scores.copy()
        scores[block.hidden] = -np.inf
    violators = len(scores) - int(np.count_nonzero(scores <= 0))
    undefined = int(np.count_nonzero(np.isnan(scores))) if violators else 0
    eligible = violators if above == 0 else len(scores) - int(np.count_nonzero(scores <= above))

    scanned = len(scores) - len(block.hidden)

    # Under ``distinct``, copies may take several of the places. Then more samples are selected.
    width = eligible if count is None else count
    while True:
        positions, values, keys = _select_worst(
            block, scores, above, min(width, eligible), eligible
        )
        found = Worst(block.ids[positions], values, keys, violators, undefined, scanned)
        if not distinct:
            return found
        worst = _rank(found, count, distinct)
        if width >= eligible or len(worst.ids) == count:
            return worst
        width = 4 * max(width, len(positions))


def _visit_and_hold(visit: Callable[[Block], Worst], block: Block) -> Worst:
    found = visit(block)
    if not 0 < len(found.ids) <= _SHARE_KEPT * len(block.ids):
        return found
    return replace(found, held=(block.select(block.positions(np.sort(found.ids))),))


def _select_worst(
    block: Block, scores: Scores, above: float, width: int, eligible: int
) -> tuple[Indices, Scores, Keys]:
    """Return the ``width`` worst samples and their copies, unsorted. Only candidates are hashed."""
    if width == 0:
        return NO_INDICES, np.empty(0), np.empty(0, np.uint64)
    cut = -np.inf
    if width < eligible:
        cut = float(_round_scores(np.partition(scores, -width)[[-width]])[0])
        finite_cut = min(max(cut, -_LARGEST), _LARGEST)
        # Lowered so that it lets through every score that rounds to the cut.
        above = max(above, finite_cut - abs(finite_cut) * 2.0 ** (_NOISE_BITS - 51) - 1e-300)
    positions = np.flatnonzero(~(scores <= above))
    values = _round_scores(scores[positions])
    keys = block.keys(positions)
    chosen = values > cut
    tied = values == cut
    places = width - int(np.count_nonzero(chosen))
    if places > 0:
        chosen |= tied & (keys <= np.partition(keys[tied], places - 1)[places - 1])
    return positions[chosen], values[chosen], keys[chosen]


def _round_scores(scores: Scores) -> Scores:
    """Return ``scores`` rounded to 36 bits, with NaN as infinity and −0 as 0."""
    half, kept = np.int64(1 << (_NOISE_BITS - 1)), np.int64(-1 << _NOISE_BITS)
    defined = np.where(np.isnan(scores), np.inf, scores + 0.0)
    return ((defined.view(np.int64) + half) & kept).view(np.float64)


def _rank(found: Worst, count: int | None, distinct: bool) -> Worst:
    # The sort is stable, so of identical samples the first in the data comes first.
    order = np.lexsort((found.keys, -found.scores))
    if distinct:
        order = order[np.sort(np.unique(found.keys[order], return_index=True)[1])]
    order = order[:count]
    scores = found.scores[order]
    floor = scores[-1] if len(order) == count != 0 else found.floor
    return replace(found, ids=found.ids[order], scores=scores, keys=found.keys[order], floor=floor)


def _merge(count: int | None, distinct: bool, first: Worst, second: Worst) -> Worst:
    new = second.scores >= first.floor
    both = Worst(
        np.concatenate([first.ids, second.ids[new]]),
        np.concatenate([first.scores, second.scores[new]]),
        np.concatenate([first.keys, second.keys[new]]),
        first.violators + second.violators,
        first.undefined + second.undefined,
        first.scanned + second.scanned,
        max(first.floor, second.floor),
        (first.held + second.held)[:_MOST_BLOCKS_KEPT],
    )
    # Sorting only when the list has doubled keeps a long list from being sorted at every block.
    crowded = count is not None and len(both.ids) > 2 * count
    return _rank(both, count, distinct) if crowded else both
