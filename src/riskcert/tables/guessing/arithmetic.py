"""Which rows hold the sum, the mean or another statistic of the rows around them.

Only candidates are tested: the rows at the ends, those with a label, and those that stand out. Each
gets a rough p-value, the probability that a sample would match a statistic so well by chance.
"""

import heapq
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise, takewhile
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Floats, Mask
from riskcert.tables.table import Table

RowNumbers = NDArray[np.int64]
# Why a row is a candidate: its label, the number of a way to stand out, or None at an end.
_Reason = str | int | None

# As many as pandas' describe() appends.
ROWS_AT_AN_END = 8
# A reason is given up after this many candidates in turn have failed, to keep a long table quick.
MISSES_ALLOWED = 15

# A row is a summary below these p-values. The fewer samples stand in a place, the fewer false
# alarms it can raise, and so the higher its limit.
# Near the end, and under a summary or after the table's only gap:
_P_VALUE_IF_SET_APART = 2e-2
# With a label, or under a row that is or may be a summary:
_P_VALUE_IF_EXPECTED = 1e-3
_P_VALUE_OF_LAST_ROW = 3e-5
_P_VALUE_ELSEWHERE = 1e-6

_QUARTILES = (0, 25, 50, 75, 100)
# Quartiles need a sort, so they are tried only for groups of fewer rows than this.
_LONGEST_SORTED = 10_000
# About this many values stand for a column's mean and spread.
_VALUES_SAMPLED = 1000


def find_by_arithmetic(
    table: Table, columns: list[Floats], labelled: dict[str, RowNumbers]
) -> tuple[Mask, Mask]:
    """Return which rows are summaries, and which might be.

    This goes down the table once, and compares each candidate with four blocks of rows: the group
    of samples since the last summary, all samples above, the rows down to the next candidate, and
    all rows below. It keeps the moments of each block, so no row is added up twice.

    Args:
        columns: Some numeric columns of ``table``, with NaN for a cell that is no number.
        labelled: For each word such as "total", the rows that have it.
    """
    count, samples = len(table), list(map(_sample_values, columns))
    after_gaps = _find_rows_after_gaps(table)
    standing_out = [after_gaps, _find_rows_without_key(table), *_find_large_rows(columns)]
    rows_by_reason: dict[_Reason, RowNumbers] = dict([*labelled.items(), *enumerate(standing_out)])
    misses: Counter[_Reason] = Counter()
    # With one entry to spare, which stays false and serves as the row above the first.
    found, doubtful = np.zeros((2, count + 1), bool)
    below = _sum_moments(columns, 0, count)
    above = group = np.zeros_like(below)
    group_start = group_stop = 0
    for (row, reasons), (next_row, _) in pairwise(_list_candidates(count, rows_by_reason, misses)):
        own, between = _sum_moments(columns, row, row + 1), _sum_moments(columns, row + 1, next_row)
        below = below - own
        has_label = any(reason in labelled for reason in reasons)
        is_near_end = row >= count - ROWS_AT_AN_END and above[0].sum() >= ROWS_AT_AN_END
        is_set_apart = is_near_end and (found[row - 1] or list(after_gaps[:2]) == [row])

        statistics = [_compute_statistics(block) for block in (group, above, between, below)]
        is_likely = has_label or is_set_apart or found[row - 1]
        if is_likely and 2 < group_stop - group_start < _LONGEST_SORTED:
            parts = (_keep_finite(values[group_start:group_stop]) for values in columns)
            statistics.append(np.transpose([np.percentile(part, _QUARTILES) for part in parts]))
        cells = np.array([values[row] for values in columns])
        p_value = _estimate_p_value(cells, statistics, samples, has_label, is_near_end)

        if is_set_apart:
            limit = _P_VALUE_IF_SET_APART
        elif is_likely or doubtful[row - 1]:
            limit = _P_VALUE_IF_EXPECTED
        else:
            limit = _P_VALUE_OF_LAST_ROW if row == count - 1 else _P_VALUE_ELSEWHERE
        found[row], doubtful[row] = p_value < limit, p_value < _P_VALUE_IF_EXPECTED
        for reason in reasons:
            misses[reason] = 0 if found[row] else misses[reason] + 1

        # The samples down to the next candidate move into the blocks above.
        is_sample = not (found[row] or has_label or (is_near_end and doubtful[row]))
        first_sample = row if is_sample else row + 1
        if first_sample < next_row:
            if found[group_stop:first_sample].any():
                group, group_start = np.zeros_like(group), first_sample
            added = between + own if is_sample else between
            above, group, below = above + added, group + added, below - between
            group_stop = next_row
    return found[:count], doubtful[:count]


def _list_candidates(
    count: int, rows_by_reason: dict[_Reason, RowNumbers], misses: Counter[_Reason]
) -> Iterator[tuple[int, list[_Reason]]]:
    """Yield each candidate with its reasons, from the top, and last the row number ``count``.

    The caller counts the ``misses`` as it goes. A reason with too many gives no further rows.
    """

    def pair_with(reason: _Reason, rows: RowNumbers) -> Iterator[tuple[int, _Reason]]:
        hopeful = takewhile(lambda _: misses[reason] < MISSES_ALLOWED, rows)
        return ((int(row), reason) for row in hopeful)

    ends = np.array([0, *range(max(count - ROWS_AT_AN_END, 1), count + 1)])
    streams = [pair_with(reason, rows) for reason, rows in rows_by_reason.items()]
    in_order = heapq.merge(*streams, pair_with(None, ends), key=itemgetter(0))
    for row, pairs in groupby(in_order, itemgetter(0)):
        yield row, [reason for _, reason in pairs]


def _find_rows_after_gaps(table: Table) -> RowNumbers:
    if table.lines[-1] - table.lines[0] < len(table):
        return np.arange(0)
    return np.flatnonzero(np.diff(table.lines) > 1) + 1


def _find_rows_without_key(table: Table) -> RowNumbers:
    """Return the rows whose first cell is empty."""
    first = table.frame.to_series()
    return np.flatnonzero(first.is_null().to_numpy()) if first.has_nulls() else np.arange(0)


def _find_large_rows(columns: list[Floats]) -> tuple[RowNumbers, RowNumbers]:
    """Return the rows over twice as large as one column's median, and the largest of those."""
    # A total stands out most in the column whose sizes vary least.
    quartiles = [np.percentile(np.abs(_sample_values(each)), [25, 50, 75]) for each in columns]
    lower, median, upper = np.transpose(quartiles)
    j = int(np.argmax(np.nan_to_num(lower / upper)))
    large = np.flatnonzero((columns[j] > 2 * median[j]) | (columns[j] < -2 * median[j]))
    sizes = np.abs(columns[j][large])
    return large, large[3 * sizes > 2 * sizes.max(initial=0)]


def _sample_values(values: Floats) -> Floats:
    # An odd step does not fall in with rows that alternate.
    return _keep_finite(values[:: len(values) // _VALUES_SAMPLED | 1])


def _keep_finite(values: Floats) -> Floats:
    """Return the finite values, or one 0 if there is none."""
    is_finite = np.isfinite(values)
    return values[is_finite] if is_finite.any() else np.zeros(1)


def _sum_moments(columns: list[Floats], start: int, stop: int) -> Floats:
    """Return the count, the sum and the sum of squares of each column, over some rows."""
    moments = []
    for values in columns:
        part = values[start:stop]
        if not np.isfinite(total := part.sum()):
            part = part[np.isfinite(part)]
            total = part.sum()
        moments.append((len(part), total, part @ part))
    return np.array(moments).T


def _compute_statistics(moments: Floats) -> Floats:
    """Return the sum, count, mean, variance, both deviations and standard error, a row each.

    One that says nothing is NaN: any of a single value, and the mean of values that are all equal.
    """
    count, total, squares = np.where(moments[0] > 1, moments, np.nan)
    variance = squares / count - (total / count) ** 2
    varies = variance > 1e-12 * squares / count  # Less is rounding error.
    unbiased = np.where(varies, variance, np.nan) * count / (count - 1)
    mean = total / count + 0 * unbiased  # NaN wherever the variance is.
    deviations = np.sqrt([unbiased, variance, unbiased / count])
    return np.array([total, count, mean, unbiased, *deviations])


def _estimate_p_value(
    cells: Floats,
    statistics: list[Floats],
    samples: list[Floats],
    has_label: bool,
    is_near_end: bool,
) -> float:
    """Return about how likely a sample is to match one of the statistics as well as ``cells`` do.

    That is the product of each matching cell's chance, for the statistic that matches best.

    Args:
        statistics: `_compute_statistics` of two blocks above and two below, and perhaps quartiles.
        samples: Some values of each column.
    """
    decimals = [len(np.format_float_positional(value).partition(".")[2]) for value in cells]
    # One unit in the last decimal that each cell shows.
    last_digits = np.maximum(0.1 ** np.array(decimals), 1e-9 * np.abs(cells))
    errors = np.abs(np.concatenate(statistics) - cells)
    spreads = np.array([sample.std() for sample in samples])
    distances = np.abs(cells - [sample.mean() for sample in samples])
    # A random value comes this close to a statistic with about this probability: the width of the
    # window around the statistic, over the range of the column's values.
    chances = np.maximum(2 * errors, last_digits) / np.maximum(spreads, distances)

    sums = len(statistics[0]) * np.arange(4)  # Where the four blocks' sums stand.
    is_lenient = np.isin(np.arange(len(errors)), sums) | has_label
    is_far = has_label | (distances > 2 * spreads)
    # A cell matches if it is the statistic, rounded. But a sum of cells that are shown rounded can
    # be off by more than its last digit.
    matches = (errors <= 0.51 * last_digits) | ((chances < 1e-3) & is_lenient[:, None] & is_far)

    # A value is at least as likely as it is common in its column, and a 0 is no evidence at all.
    shares = [(np.sum(each == x) - 1) / len(each) for each, x in zip(samples, cells, strict=True)]
    chances = np.clip(chances, np.where(cells == 0, 1, np.maximum(shares, 0)), 1)
    if is_near_end:
        # A sample is seldom far from its column's mean, so such a match with a sum counts more.
        chances[sums[:2]] /= np.maximum(distances / spreads, 1) ** 4
    # Half of the cells are enough in a row of totals, which often holds a mean or a ratio as well.
    needed = np.isfinite(cells).sum() * np.where(is_lenient, 0.5, 1)
    products = np.where(matches, chances, 1).prod(axis=1)
    return float(products[matches.sum(axis=1) >= needed].min(initial=1))
