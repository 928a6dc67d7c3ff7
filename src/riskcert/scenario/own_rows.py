"""Refusing a model whose fixed numbers came from the scenarios that it counts.

An objective over the very scenarios fits them all, though few are in the support. Only what
shows in the model's constants can be seen, so passing this proves nothing.
"""

from collections.abc import Iterable
from itertools import starmap
from typing import Any

import numpy as np

from riskcert.errors import UnsoundError
from riskcert.samples import Samples, batches
from riskcert.samples.keys import matrices
from riskcert.samples.numbered import evenly_spaced
from riskcert.scenario.cvx.residuals import Array, finite_part

# With fewer samples than this, a match could be chance.
_FEWEST_SAMPLES = 20
# Data of up to this many cells is read whole, for its means and extremes.
_CELLS_READ = 10**6
# So many cells, from so many columns, are looked for among the model's numbers.
_CELLS_COMPARED = 2048
_COLUMNS_COMPARED = 64
# A cost vector drawn under the same seed repeats a row or two, and is no sum over the rows.
_FEWEST_ROWS = 10
# An array is tested for being a function of the data on so many rows, and so many of its columns.
_ROWS_CORRELATED = 512
_SLICES_CORRELATED = 16
# Matches count once chance would give them less than once in 10 to this power.
_DIGITS_BEYOND_CHANCE = 7
# Models hold fractions such as thirds and twelfths, and so do the means of whole numbers.
_LARGEST_DENOMINATOR = 12
# Two numbers match if they agree to this share, which allows for another order of summation.
_SAME_WITHIN = 1e-12

_REFUSAL = (
    "The objective or a fixed part of the constraints holds numbers from the scenarios themselves "
    "({}). Then every scenario shapes the design, and a certificate could be false. For a mean "
    "cost or a CVaR, pass the objective as a function of a batch, as in "
    "`lambda z: cp.Minimize(cp.mean(z @ x))`: it gets rows that are not counted. Take any other "
    "estimate from other data, drawn under another seed."
)


class FixedNumbers:
    """The constants and parameters of a model."""

    def __init__(self, values: Iterable[Any]) -> None:
        values = [each for each in values if each is not None]
        self._arrays = [
            each for each in values if max(np.shape(each), default=0) >= _FEWEST_SAMPLES
        ]
        cells = [np.ravel(each.data if batches.is_sparse(each) else each) for each in values]
        self._sizes = np.sort(np.abs(np.concatenate([[0.0], *cells])))

    def refuse_rows_of(self, samples: Samples, moving: Iterable[tuple[Array, Array]] = ()) -> None:
        """Refuse if these numbers hold the samples' cells, a function of them, or a statistic.

        The ``moving`` constants, each a value at 0 and a slope, show the statistics that the
        callable folds into a scenario, as in ``(z - mean) / deviation``.
        """
        if len(samples) < _FEWEST_SAMPLES:
            return
        first = samples.take(samples.at_ranks(np.arange(1)))
        rows, width = batches.count(first), batches.numbers_per_row(first)
        is_whole = len(samples) * rows * width <= _CELLS_READ
        compared = -(-_CELLS_COMPARED // (rows * min(width, _COLUMNS_COMPARED)))
        count = len(samples) if is_whole else min(len(samples), compared)
        table = _numeric_columns(samples.take(samples.at_ranks(np.arange(count))))
        if table.size == 0:
            return
        if self._holds_cells(table, is_whole) or self._follows_rows(samples, table, is_whole):
            raise UnsoundError(_REFUSAL.format("their values, or a function of each"))
        if not is_whole:
            return
        statistics, folded = _statistics(table), FixedNumbers(starmap(_shifts_and_scales, moving))
        if self._match_beyond_chance(statistics) or folded._match_beyond_chance(statistics):
            raise UnsoundError(_REFUSAL.format("their means, deviations or extremes"))

    def refuse_design(self, design: Iterable[Array], earlier: "FixedNumbers") -> None:
        """Refuse numbers of a ``design`` for the same samples, unless they were fixed before it."""
        entries = np.concatenate([np.abs(each) for each in design], axis=None)
        if self._match_beyond_chance(entries[earlier._count_matches(entries) == 0]):
            raise UnsoundError(
                "A parameter holds numbers from the last design, which these same scenarios "
                "shaped. They would shape the next one without being counted. Draw fresh scenarios "
                "for each step, or put the whole iteration into a solver for solve_with."
            )

    def _count_matches(self, values: Array) -> Array:
        """Return how many of the model's numbers have the size of each of the ``values``."""
        low = np.searchsorted(self._sizes, values * (1 - _SAME_WITHIN))
        return np.searchsorted(self._sizes, values * (1 + _SAME_WITHIN), "right") - low

    def _match_beyond_chance(self, values: Array) -> bool:
        """Return whether more digits of ``values`` recur than chance explains."""
        found = np.unique(values[(values > 0) & (self._count_matches(values) > 0)])[:100]
        if len(found) == 0:
            return False
        digits = [_count_digits(value) for value in found]
        by_chance = np.log10(len(self._sizes) * max(len(values), 1))
        return bool(np.maximum(np.array(digits) - by_chance, 0).sum() >= _DIGITS_BEYOND_CHANCE)

    def _holds_cells(self, table: Array, is_whole: bool) -> bool:
        """Return whether the model's numbers include the cells of ``table``."""
        first = np.abs(
            table[: _CELLS_COMPARED // min(table.shape[1], _COLUMNS_COMPARED), :_COLUMNS_COMPARED]
        )
        values, copies = np.unique(first, return_counts=True)
        if not (matches := self._count_matches(values)).any():
            return False
        # A value that recurs among the scenarios, such as a cap, may well be one of the model's.
        found = values[(copies == 1) & (matches > 0)]
        if np.isin(first, found).any(axis=1).sum() >= _FEWEST_ROWS and self._match_beyond_chance(
            found
        ):
            return True
        if not is_whole or len(self._sizes) < len(table) or matches.mean() < 0.5:
            return False
        # Rounded values recur by chance, but not each just as often as among the scenarios.
        for cells in (table, *table.T[:_SLICES_CORRELATED]):
            values, copies = np.unique(np.abs(cells), return_counts=True)
            ratios = self._count_matches(values) / copies
            usual = np.median(ratios)
            if len(values) >= 10 and usual >= 1 and np.mean(ratios == usual) >= 0.7:
                return True
        return False

    def _follows_rows(self, samples: Samples, table: Array, is_whole: bool) -> bool:
        """Return whether an array with an entry for each row is a function of that row."""
        rows = len(table) if is_whole and samples.unit == "group" else samples.total
        along = [
            (each, axis)
            for each in self._arrays
            for axis in range(each.ndim)
            if each.shape[axis] == rows
        ]
        if not along:
            return False
        ids = evenly_spaced(samples, _ROWS_CORRELATED)
        table, places = _numeric_columns(samples.take(ids)), samples.rows(ids)
        for each, axis in along:
            if batches.is_sparse(each):
                each = each.tocsr()
                entries = (each.T if axis else each)[places].toarray()
            else:
                entries = np.moveaxis(each, axis, 0)[places].reshape(len(places), -1)
            varying = entries[:, np.ptp(entries.real, axis=0) > 0].real
            if varying.size and _is_function_of(
                table, finite_part(varying[:, :_SLICES_CORRELATED])
            ):
                return True
        return False


def _count_digits(value: float) -> int:
    """Return how many digits it takes to write ``value``, or a small multiple: 2/3 has one."""
    multiples = value * np.arange(1, _LARGEST_DENOMINATOR + 1)
    return min(len(f"{each:.10e}".split("e")[0].rstrip("0")) - 1 for each in multiples)


def _shifts_and_scales(at_zero: Array, slope: Array) -> Array:
    moves = np.asarray(slope != 0)
    at_zero, slope = np.asarray(at_zero)[moves], np.asarray(slope)[moves]
    return np.concatenate([at_zero / slope, 1 / slope, at_zero])


def _numeric_columns(batch: batches.Batch) -> Array:
    parts = (cells for leaf in batches.leaves(batch) for cells in matrices(leaf))
    numeric = [batches.dense(cells, float) for cells in parts if cells.dtype.kind in "biuf"]
    table = numeric[0] if len(numeric) == 1 else np.hstack(numeric or [np.empty((0, 0))])
    return table if np.isfinite(table.sum()) else finite_part(table)


def _statistics(table: Array) -> Array:
    """Return the sizes of the means, deviations and lone extremes of the first columns."""
    columns = np.ascontiguousarray(table[:, :_SLICES_CORRELATED].T)
    ends = np.array([columns.max(axis=1), columns.min(axis=1)])
    if not (varies := ends[0] > ends[1]).all():
        columns, ends = columns[varies], ends[:, varies]
    means, n = columns.mean(axis=1), len(table)
    centred = columns - means[:, None]
    variances = np.vecdot(centred, centred) / [[n], [n - 1]]
    is_end = (columns == ends[:, :, None]).view(np.uint8)
    lone = ends[is_end.sum(axis=2, dtype=np.uint32) == 1]
    statistics = np.concatenate([means, variances, np.sqrt(variances), lone], axis=None)
    return np.asarray(np.abs(statistics))


def _is_function_of(table: Array, entries: Array) -> bool:
    """Return whether a column of ``entries`` is affine in the rows, or monotone in a column."""
    table, entries = (
        each - each.mean(axis=0) for each in (table[:, np.ptp(table, axis=0) > 0], entries)
    )
    if len(table) >= table.shape[1] + 10:
        left = entries - table @ np.linalg.lstsq(table, entries)[0]
        if np.any(np.abs(left).max(axis=0) <= 1e-6 * np.abs(entries).max(axis=0)):
            return True
    from scipy.stats import rankdata, zscore

    ranks = [zscore(rankdata(each, axis=0)) for each in (table, entries)]
    return bool(np.abs(ranks[0].T @ ranks[1]).max(initial=0) > 0.999 * len(table))
