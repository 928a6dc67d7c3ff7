"""The test for coupled rows: whatever judges a row must do so from that row alone.

A function such as ``X - X.mean(0)`` couples the rows of its batch, and no theorem covers it. The
test computes each row's numbers again among other rows, and compares them. The difficulty is
rounding, which varies with a row's position and the batch's size, and can flip a tie or the sign of
a score near 0. But rounding does not vary with what the other rows hold. So a difference is
confirmed with the row kept in its position, and only the other rows changed.
"""

from collections.abc import Callable
from functools import partial
from operator import or_
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from riskcert.errors import UnsoundError
from riskcert.samples import Samples, as_samples, batches
from riskcert.samples.batches import Batch, Indices, dense, is_sparse
from riskcert.samples.block import Block

# From a model and a batch to one number, or one row of numbers, for each row.
Output = Callable[[Any, Batch], Any]

# The first test uses two halves of this many rows.
_PROBED_HALF = 96
# Positions that are a multiple of this apart round alike in vectorised code.
_LANES = 16
# Rounding alone changes less than this share of the rows when their positions change,
_MOVED_BY_PLACE = 0.05
# and less than this share when the batch's size does.
_MOVED_BY_SIZE = 0.9
# A row that keeps its position rounds as before, so it is allowed only this share of the precision.
_IN_PLACE = 0.1
# A small column may be pure rounding error, of this many units in the last place of the largest.
_ROUNDING_UNITS = 500


def require_rowwise(
    score: Output,
    model: Any,
    batch: Batch | Samples,
    *,
    precision: float = 1e-4,
    every_row: bool = True,
    makes_copies: bool = False,
) -> None:
    """Refuse a ``score`` under which a row's numbers depend on its batch, or on chance.

    A test can refute this, but never prove it.

    Args:
        score: ``score(model, rows)`` gives a number, or a row of them for each row.
        model: What ``score`` takes first.
        batch: The rows, or samples.
        precision: The share of a column's range within which two numbers are the same.
        every_row: False tries the first rows only. That misses a rare missing value which is
            filled in from its batch.
        makes_copies: Whether ``score`` is ours, and itself gives users' code a copy of the rows.
    """
    # Writing to its rows could hide a function's coupling.
    output = partial(score, model) if makes_copies else partial(_call_on_copy, score, model)
    samples = as_samples(batch)
    first = samples.take(samples.at_ranks(np.arange(min(len(samples), 2 * _PROBED_HALF))))
    half = min(batches.count(first) // 2, _PROBED_HALF)
    half -= half % _LANES if half > _LANES else 0
    if half and _Baseline(output, batches.take(first, slice(2 * half)), precision).is_unsteady():
        _refuse()
    if every_row and samples.fold(partial(_is_coupled, output, precision), or_):
        _refuse()


def require_among(together: NDArray[Any], alone: NDArray[Any], precision: float = 1e-5) -> None:
    """Refuse the numbers of rows ``together``, unless each is among those of rows ``alone``."""
    together, alone = together[np.isfinite(together)], np.sort(alone[np.isfinite(alone)])
    margin = precision * np.abs(together) + 1e-12 * np.abs(alone).max(initial=0)
    below = np.searchsorted(alone, together - margin)
    if np.any(below == np.searchsorted(alone, together + margin, side="right")):
        _refuse()


def _refuse() -> NoReturn:
    raise UnsoundError(
        "What is computed for a row depends on the other rows in its batch, or on chance, so no "
        "theorem applies. Compute it from that row alone: fix or learn means, scales, categories "
        "and fillings for gaps beforehand, and put random disturbances into the samples."
    )


def _call_on_copy(score: Output, model: Any, batch: Batch) -> Any:
    return score(model, batches.copied(batch))


def _is_coupled(output: Callable[[Batch], Any], precision: float, block: Block) -> bool:
    has_other_rows = batches.count(block.batch) > 1
    return has_other_rows and _Baseline(output, block.batch, precision).depends_on_other_rows()


class _Baseline:
    """The numbers of one batch, to compare with those that its rows get in other batches."""

    def __init__(self, output: Callable[[Batch], Any], batch: Batch, precision: float) -> None:
        self._output, self._batch = output, batch
        self._table = table = self._numbers(batch)
        if not is_sparse(table) and not np.isfinite(table).all():
            table = np.where(np.isfinite(table), table, np.nan)
        low, high = _column_range(table)
        self._allowed = precision * high - precision * low
        if table.shape[1] > 1:
            largest = max(-low.min(), high.max())
            self._allowed += min(_ROUNDING_UNITS * np.finfo(table.dtype).eps, 1e-4) * largest
        weights = np.divide(1, self._allowed, np.zeros(len(low)), where=self._allowed > 1e-300)
        # One number to sort the rows by. Unequal weights keep columns from cancelling.
        with np.errstate(all="ignore"):
            self._summary = table @ (weights * np.linspace(1, 2, len(weights)))

    def is_unsteady(self) -> bool:
        """Return whether the numbers vary with a row's position, the batch's size or its rows."""
        rows, half = np.arange(len(self._summary)), len(self._summary) // 2
        moved = self._mark_changes(np.roll(rows, half))
        # Rounding changes a row that is near a tie. A rule for the first or the last place changes
        # both the row that leaves that place and the row that takes it.
        leaving, taking = (dense(moved[ends], bool) for ends in ([0, -1], [half, half - 1]))
        return (
            moved.mean(axis=0).max() > _MOVED_BY_PLACE
            or (leaving & taking).any()
            or self._mark_changes(rows[:half]).mean(axis=0).max() > _MOVED_BY_SIZE
            or self.depends_on_other_rows()
        )

    def depends_on_other_rows(self) -> bool:
        """Return whether some row's numbers change when only the other rows do."""
        # The rows with low numbers and those with high ones make two batches that are as unlike
        # as we can make them. Each is reversed, so that no row keeps its neighbour.
        middle = len(self._summary) // 2
        for half in np.split(np.argpartition(self._summary, middle)[::-1].copy(), [middle]):
            suspects = half[self._mark_changes(half, _IN_PLACE).nonzero()[0]]
            if len(suspects):
                # Confirm in a batch of the first size, with each suspect in its first position.
                rows = np.resize(half, len(self._summary))
                rows[suspects] = suspects
                if self._mark_changes(rows, _IN_PLACE)[np.unique(suspects)].sum():
                    return True
        return False

    def _mark_changes(self, rows: Indices, share: float = 1.0) -> Any:
        """Mark the numbers that are different when ``rows`` make a batch of their own."""
        before = batches.take(self._table, rows)
        again = self._numbers(batches.take(self._batch, rows))
        if again.shape != before.shape:
            _refuse()
        if is_sparse(before) and is_sparse(again):
            gaps = abs(again - before).tocsr()
            gaps.data = ~(gaps.data <= share * self._allowed[gaps.indices])
            return gaps
        before, again = dense(before), dense(again)
        if not (moved := again != before).any():
            return moved
        return ~np.isclose(again, before, 1e-12, share * self._allowed, equal_nan=True)

    def _numbers(self, batch: Batch) -> Any:
        numbers = self._output(batch)
        # A function that reuses its result's memory could hide its coupling.
        table = numbers.tocsr(copy=True) if is_sparse(numbers) else np.asarray(numbers).copy()
        table = table if table.dtype in (np.float32, np.float64) else table.astype(float)
        return table if table.ndim == 2 else table.reshape(len(table), -1)


def _column_range(table: Any) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    if is_sparse(table):
        ends = table.min(axis=0), table.max(axis=0)
    else:
        ends = np.fmin.reduce(table, axis=0), np.fmax.reduce(table, axis=0)
    low, high = (np.nan_to_num(dense(end, float).ravel()) for end in ends)
    return low, high
