"""The test for coupled rows: whatever judges a row must do so from that row alone.

Rounding follows a row's place in its batch and the size of the batch. It can be all there is to a
score near 0, and it can flip a tie. But it does not follow what the other rows hold. So a
difference is confirmed with the row left in its place, and only its companions changed.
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

_PROBED_HALF = 96
# Places that are a multiple of this apart round alike in vectorised code.
_LANES = 16
# Rounding moves fewer rows than these shares, when their places change and when the size does.
_MOVED_BY_PLACE, _MOVED_BY_SIZE = 0.05, 0.9
# A row that keeps its place rounds as before, so a smaller difference counts there.
_IN_PLACE = 0.1
# A column may be nothing but the rounding error of the largest: this many of its last digits.
_ROUNDING_UNITS = 500


def require_rowwise(
    score: Output,
    model: Any,
    batch: Batch | Samples,
    *,
    precision: float = 1e-4,
    every_row: bool = True,
) -> None:
    """Refuse a ``score`` under which a row's numbers depend on its batch, or on chance.

    A test can refute this, but never prove it.

    Args:
        score: ``score(model, rows)`` gives a number, or a row of them for each row.
        model: What ``score`` takes first.
        batch: The rows, or samples.
        precision: The share of a column's range within which two numbers are the same.
        every_row: False tries the first rows only. Filling a rare gap shows in no other row.
    """
    samples, output = as_samples(batch), partial(score, model)
    first = samples.take(samples.at_ranks(np.arange(min(len(samples), 2 * _PROBED_HALF))))
    half = min(batches.count(first) // 2, _PROBED_HALF)
    half -= half % _LANES if half > _LANES else 0
    if half and _Trial(output, batches.take(first, slice(2 * half)), precision).is_unsteady():
        _refuse()
    if every_row and samples.fold(partial(_is_coupled, output, precision), or_):
        _refuse()


def require_among(together: NDArray[Any], alone: NDArray[Any], precision: float = 1e-5) -> None:
    """Refuse a batch's numbers, in any order, unless each also comes from one of its rows alone."""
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


def _is_coupled(output: Callable[[Batch], Any], precision: float, block: Block) -> bool:
    has_companions = batches.count(block.batch) > 1
    return has_companions and _Trial(output, block.batch, precision).follows_companions()


class _Trial:
    """The numbers of one batch, to compare with those of its rows in other company."""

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
        with np.errstate(all="ignore"):
            self._summary = table @ (weights * np.linspace(1, 2, len(weights)))

    def is_unsteady(self) -> bool:
        """Return whether the numbers follow a row's place, the batch's size or the companions."""
        rows, half = np.arange(len(self._summary)), len(self._summary) // 2
        return (
            self._moved(np.roll(rows, half)).mean(axis=0).max() > _MOVED_BY_PLACE
            or self._moved(rows[:half]).mean(axis=0).max() > _MOVED_BY_SIZE
            or self.follows_companions()
        )

    def follows_companions(self) -> bool:
        """Return whether some row's numbers change when only the other rows do."""
        # Halves by the numbers themselves are as unlike as we can make them. Reversed, no row keeps
        # the neighbour that it had.
        middle = len(self._summary) // 2
        for half in np.split(np.argpartition(self._summary, middle)[::-1].copy(), [middle]):
            suspects = half[self._moved(half, _IN_PLACE).nonzero()[0]]
            if len(suspects):
                rows = np.resize(half, len(self._summary))
                rows[suspects] = suspects
                if self._moved(rows, _IN_PLACE)[np.unique(suspects)].sum():
                    return True
        return False

    def _moved(self, rows: Indices, share: float = 1.0) -> Any:
        """Mark the numbers that are different when ``rows`` make a batch of their own."""
        before, again = self._table[rows], self._numbers(batches.take(self._batch, rows))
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
        table = numbers.tocsr() if is_sparse(numbers) else np.asarray(numbers)
        table = table if table.dtype in (np.float32, np.float64) else table.astype(float)
        return table if table.ndim == 2 else table.reshape(len(table), -1)


def _column_range(table: Any) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    if is_sparse(table):
        ends = table.min(axis=0), table.max(axis=0)
    else:
        ends = np.fmin.reduce(table, axis=0), np.fmax.reduce(table, axis=0)
    low, high = (np.nan_to_num(dense(end, float).ravel()) for end in ends)
    return low, high
