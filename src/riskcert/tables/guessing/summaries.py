"""Rows of totals, means, counts or deviations, which would count as samples, and as extreme ones.

A row is a summary if its numbers are statistics of the rows next to it, more exactly than chance
would have it. A label such as "Mean" lowers the evidence that is needed, and at either end of the
table it is enough.
"""

import heapq
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise, starmap, takewhile
from operator import itemgetter

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert.arrays import Floats
from riskcert.errors import Answer, FileQuestion, Option
from riskcert.tables import spelling
from riskcert.tables.guessing.shape import is_figure, is_word
from riskcert.tables.options import Decimal, Options
from riskcert.tables.rules import RULES
from riskcert.tables.spelling import are_times
from riskcert.tables.table import Table, listed

_TOTALS = (
    r"(?:sub|sous)?[- ]?tot(?:al[se]?|aal|aux)|(?:zwischen|gesamt|end)?summe|gesamt(?:ergebnis)?|"
    r"sum|suma|somm[ae]|razem|celkem|итого|всего|合計|小計|合计|总计|σ|∑"
)
_OTHERS = (
    r"mean|average|avg|median|count|n|min(?:imum)?|max(?:imum)?|range|var(?:iance)?|s\.?d|sem?|cv|"
    r"%?rsd|st(?:andar)?d?[. _]*(?:dev(?:iation)?[. ]?[sp]?|err(?:or)?)|std|overall|all|\d\d%|"
    r"mittel(?:wert)?|durchschnitt|anzahl|standardabweichung|moyenne|[ée]cart.type|media|promedio|"
    r"среднее|平均|[ul][sc]l|target|nominal"
)
_LABEL = rf"(?i)^\W*(?:grand )?({_TOTALS}|{_OTHERS})(?:$|[ :.(_])|[ _]({_TOTALS}|mean|average)\W*$"
_COLUMNS_COMPARED = 4
_ROWS_AT_AN_END = 8
_MISSES_ALLOWED = 15
_QUARTILES = (0, 25, 50, 75, 100)
_LONGEST_SORTED = 10_000
# The largest probability of a match by chance: for a last row that is set apart from the samples,
# for one with a label or under a summary, for the very last row, and elsewhere.
_APART, _EXPECTED, _LAST, _UNEXPECTED = 2e-2, 1e-3, 3e-5, 1e-6


def without_summaries(table: Table, options: Options) -> Table:
    """Return ``table`` without rows that summarize others if the user said so, or else ask."""
    answer = options.summary_rows or ("keep" if options.skip_footer == 0 else None)
    if answer == "keep" or not RULES[options.rules].asks_about_summaries or len(table) < 4:
        return table
    is_summary = _summaries(table, options.decimal or table.settled.get("decimal"))
    if not is_summary.any():
        return table
    lines = list(map(str, table.lines[is_summary]))
    places = f"{table.line_word}{'s' * (len(lines) > 1)} {listed(lines)}"
    if answer is None:
        raise FileQuestion(
            f"{table.name}, {places} look{'s' * (len(lines) == 1)} like totals, means or other "
            "summaries of rows.",
            Answer(Option("summary_rows", "drop"), "such rows summarize others"),
            Answer(Option("summary_rows", "keep"), "they are samples like the rest"),
        )
    table = replace(table, frame=table.frame.filter(~is_summary), lines=table.lines[~is_summary])
    return table.with_notes(f"Left out summary {places}.")


def _summaries(table: Table, decimal: Decimal | None) -> NDArray[np.bool_]:
    labelled = _labelled_rows(table.frame)
    found, doubtful = np.zeros((2, len(table)), bool)
    if columns := _numeric_columns(table.frame, decimal):
        with np.errstate(all="ignore"):
            found, doubtful = _by_arithmetic(columns, labelled, _odd_rows(table, columns))
    for word, rows in labelled.items():
        adds_up = found[rows[:_MISSES_ALLOWED]].mean() >= 0.5
        is_large = re.fullmatch(_TOTALS, word) and _are_large(columns, rows)
        if adds_up or word.startswith(("sub", "sous", "zwischen")) or is_large:
            found[rows] = True
        elif len(rows) > _ROWS_AT_AN_END:  # It is a class, of which a row may match by chance.
            found[rows] = False
        # A short word such as Max or SD may be a name.
        reach = _ROWS_AT_AN_END // 2 if len(word) > 3 else 1
        found[rows] |= len(rows) == 1 and not 0 < rows[0] < len(table) - reach
    if found.any():  # Next to a summary, less evidence is enough.
        in_block = found | doubtful
        for rows in labelled.values():
            in_block[rows] |= len(rows) <= 2 * found.sum()
        blocks = np.cumsum(~in_block)
        found = in_block & np.isin(blocks, blocks[found])
    return found


def _labelled_rows(frame: pl.DataFrame) -> dict[str, NDArray[np.int64]]:
    """Return the rows for each word such as "total", unless it is common enough to be a class."""
    found: dict[str, NDArray[np.int64]] = {}
    for column in frame:
        if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            continue
        column = column.cast(pl.String)
        middle = len(column) // 2
        if is_figure(column[middle] or "") and are_times(column.slice(middle - 1, 3)):
            ends = min(_ROWS_AT_AN_END, middle)
            for row in range(-ends, ends):
                if is_word(cell := column[row] or "") and not re.search(r"\d", cell):
                    found[cell] = np.array([row % len(column)])  # Any word among times.
        is_repetitive = column.head(1000).n_unique() < 100
        if not (column.unique() if is_repetitive else column).str.contains(_LABEL).any():
            continue
        words = column.str.extract(_LABEL, 1).fill_null(column.str.extract(_LABEL, 2))
        words = words.str.to_lowercase()
        for word in words.drop_nulls().unique(maintain_order=True):
            if 3 * len(rows := (words == word).arg_true().to_numpy()) <= len(column) + 2:
                found[word] = np.union1d(found.get(word, rows), rows).astype(np.int64)
    return found


def _numeric_columns(frame: pl.DataFrame, decimal: Decimal | None) -> list[Floats]:
    """Return the last few columns of numbers: the first ones tend to be keys."""
    found: list[Floats] = []
    for column in reversed(frame.get_columns()):
        if column.dtype == pl.String:
            first = column.head(50).str.strip_chars()
            if not first.str.contains("[0-9]").any():
                continue
            mark = decimal or spelling.decimal_mark(first)
            if 2 * spelling.numbers(first, mark).count() <= len(first):
                continue
            column = spelling.numbers(column.str.strip_chars(), mark)
        if column.dtype.is_numeric() and column.count() > 2:
            found.append(column.cast(pl.Float64).to_numpy())
        if len(found) == _COLUMNS_COMPARED:
            break
    return found


def _sample(values: Floats) -> Floats:
    return _finite(values[:: len(values) // 1000 | 1])


def _finite(values: Floats) -> Floats:
    is_finite = np.isfinite(values)
    return values[is_finite] if is_finite.any() else np.zeros(1)


def _are_large(columns: list[Floats], rows: NDArray[np.int64]) -> bool:
    """Whether, in some column, each of these rows is over twice as large as any other row."""
    sizes = (np.nan_to_num(np.abs(values)) for values in columns)
    return any(size[rows].min() > 2 * np.delete(size, rows).max() > 0 for size in sizes)


def _odd_rows(table: Table, columns: list[Floats]) -> list[NDArray[np.int64]]:
    """Return the rows that follow a gap, start with an empty cell, are large, and are largest."""
    gaps = empty = np.arange(0)
    if table.lines[-1] - table.lines[0] >= len(table):
        gaps = np.flatnonzero(np.diff(table.lines) > 1) + 1
    if (first := table.frame.to_series()).has_nulls():
        empty = np.flatnonzero(first.is_null().to_numpy())
    # A total stands out most where the values have one sign and vary least.
    quartiles = np.array([np.percentile(np.abs(_sample(each)), [25, 50, 75]) for each in columns])
    j = int(np.argmax(np.nan_to_num(quartiles[:, 0] / quartiles[:, 2])))
    large = 2 * quartiles[j, 1]
    rows = np.flatnonzero((columns[j] > large) | (columns[j] < -large))
    sizes = np.abs(columns[j][rows])
    return [gaps, empty, rows, rows[3 * sizes > 2 * sizes.max(initial=0)]]


def _by_arithmetic(
    columns: list[Floats], labelled: dict[str, NDArray[np.int64]], odd: list[NDArray[np.int64]]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return which rows are summaries, and which might be.

    This goes down the table once, and compares each candidate with the blocks of rows around it.
    """
    count, samples = len(columns[0]), list(map(_sample, columns))
    misses: Counter[object] = Counter()

    def candidates(kind: object, rows: NDArray[np.int64]) -> Iterator[tuple[int, object]]:
        hopeful = takewhile(lambda _: misses[kind] < _MISSES_ALLOWED, rows)
        return ((int(row), kind) for row in hopeful)

    ends = np.array([0, *range(max(count - _ROWS_AT_AN_END, 1), count + 1)])
    sources = starmap(candidates, [*labelled.items(), *enumerate(odd), (None, ends)])
    merged = groupby(heapq.merge(*sources, key=itemgetter(0)), itemgetter(0))
    rows = ((row, [kind for _, kind in pairs]) for row, pairs in merged)
    found, doubtful = np.zeros((2, count + 1), bool)
    below = _moments(columns, 0, count)
    # A group is the samples since the last summary, which are the rows from start to stop.
    above = group = np.zeros_like(below)
    start = stop = 0
    for (row, kinds), (following, _) in pairwise(rows):
        own, between = _moments(columns, row, row + 1), _moments(columns, row + 1, following)
        has_label, below = any(kind in labelled for kind in kinds), below - own
        statistics = [_statistics(block) for block in (group, above, between, below)]
        is_last = row >= count - _ROWS_AT_AN_END and above[0].sum() >= _ROWS_AT_AN_END
        # It follows a summary, or the only gap.
        is_apart = is_last and (found[row - 1] or list(odd[0][:2]) == [row])
        if (has_label or is_apart or found[row - 1]) and 2 < stop - start < _LONGEST_SORTED:
            quartiles = [np.percentile(_finite(each[start:stop]), _QUARTILES) for each in columns]
            statistics.append(np.transpose(quartiles))
        cells = np.array([each[row] for each in columns])
        chance = _chance(cells, statistics, samples, has_label, is_last)
        is_expected = has_label or found[row - 1] or doubtful[row - 1]
        by_place = _LAST if row == count - 1 else _UNEXPECTED
        limit = _APART if is_apart else _EXPECTED if is_expected else by_place
        found[row], doubtful[row] = chance < limit, chance < _EXPECTED
        for kind in kinds:
            misses[kind] = 0 if found[row] else misses[kind] + 1
        first = row + 1 if found[row] or has_label or (is_last and doubtful[row]) else row
        if first < following:
            if found[stop:first].any():
                group, start = np.zeros_like(group), first
            added = between if first > row else between + own
            above, group, below, stop = above + added, group + added, below - between, following
    return found[:count], doubtful[:count]


def _moments(columns: list[Floats], start: int, stop: int) -> Floats:
    """Return the count, the sum and the sum of squares of each column, over some rows."""
    moments = []
    for values in columns:
        if not np.isfinite(total := (part := values[start:stop]).sum()):
            total = (part := part[np.isfinite(part)]).sum()
        moments.append((len(part), total, part @ part))
    return np.array(moments).T


def _statistics(moments: Floats) -> Floats:
    """Return the sum, the count, the mean and the usual measures of spread, a row each."""
    count, total, squares = np.where(moments[0] > 1, moments, np.nan)
    variance = squares / count - (total / count) ** 2
    unbiased = np.where(variance > 1e-12 * squares / count, variance, np.nan) * count / (count - 1)
    mean = total / count + 0 * unbiased  # The mean of equal values is just another of them.
    return np.array(
        [total, count, mean, unbiased, *np.sqrt([unbiased, variance, unbiased / count])]
    )


def _chance(
    row: Floats, statistics: list[Floats], samples: list[Floats], has_label: bool, is_last: bool
) -> float:
    """Return about how likely a sample is to match one of the statistics as well as ``row``.

    The ``statistics`` are those of two blocks above and two below, each with its sum first, and
    perhaps quartiles.
    """
    digits = [len(np.format_float_positional(value).partition(".")[2]) for value in row]
    steps = np.maximum(0.1 ** np.array(digits), 1e-9 * np.abs(row))
    errors = np.abs(np.concatenate(statistics) - row)
    spreads = np.array([sample.std() for sample in samples])
    distances = np.abs(row - [sample.mean() for sample in samples])
    chances = np.maximum(2 * errors, steps) / np.maximum(spreads, distances)
    totals = len(statistics[0]) * np.arange(4)
    is_loose = np.isin(np.arange(len(errors)), totals) | has_label
    is_far = has_label | (distances > 2 * spreads)
    # A sum of cells that are shown rounded can be off by more than its last digit.
    matches = (errors <= 0.51 * steps) | ((chances < 1e-3) & is_loose[:, None] & is_far)
    shares = [
        (np.sum(sample == x) - 1) / len(sample) for sample, x in zip(samples, row, strict=True)
    ]
    chances = np.clip(chances, np.where(row == 0, 1, np.maximum(shares, 0)), 1)
    if is_last:  # Of the few rows at the end, hardly any is as far out as a sum of those above.
        chances[totals[:2]] /= np.maximum(distances / spreads, 1) ** 4
    # A row of totals often holds a mean or a ratio as well.
    needed = np.isfinite(row).sum() * np.where(is_loose, 0.5, 1)
    products = np.where(matches, chances, 1).prod(axis=1)
    return float(products[matches.sum(axis=1) >= needed].min(initial=1))
