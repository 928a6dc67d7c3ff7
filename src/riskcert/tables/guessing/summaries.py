"""Rows of totals, means, counts or deviations, which would count as samples, and as extreme ones.

A row is a summary if its numbers are statistics of the rows next to it, more exactly than chance
would have it (`riskcert.tables.guessing.arithmetic`). A label such as "Mean" lowers the evidence
that is needed. At either end of the table a bare one is enough, but never "Mean Street".
"""

import re

import numpy as np
import polars as pl

from riskcert.arrays import Floats, Mask
from riskcert.errors import Answer, FileQuestion, Option
from riskcert.tables import spelling
from riskcert.tables.cells import is_repetitive
from riskcert.tables.guessing.arithmetic import (
    MISSES_ALLOWED,
    ROWS_AT_AN_END,
    RowNumbers,
    find_by_arithmetic,
)
from riskcert.tables.guessing.decimals import guess_decimal
from riskcert.tables.guessing.shape import is_figure, is_word
from riskcert.tables.options import Decimal, Options
from riskcert.tables.spelling import parsed_if_plain
from riskcert.tables.table import Table, listed

_TOTALS = (
    r"(?:sub|sous)?[- ]?tot(?:al[se]?|aal|aux)|(?:zwischen|gesamt|end)?summe|gesamt(?:ergebnis)?|"
    r"sum|suma|somm[ae]|razem|celkem|итого|всего|合計|小計|合计|总计|σ|∑"
)
_OTHER_STATISTICS = (
    r"mean|average|avg|median|count|n|min(?:imum)?|max(?:imum)?|range|var(?:iance)?|s\.?d|sem?|cv|"
    r"%?rsd|st(?:andar)?d?[. _]*(?:dev(?:iation)?[. ]?[sp]?|err(?:or)?)|std|overall|all|\d\d%|"
    r"mittel(?:wert)?|durchschnitt|anzahl|standardabweichung|moyenne|[ée]cart.type|media|promedio|"
    r"среднее|平均|[ul][sc]l|target|nominal"
)
# A cell that starts with such a word ("Total 2024"), or that ends with one ("North total").
_LABEL = (
    rf"(?i)^\W*(?:grand )?({_TOTALS}|{_OTHER_STATISTICS})(?:$|[ :.(_])|"
    rf"[ _]({_TOTALS}|mean|average)\W*$"
)
# A cell that is nothing else: "Grand total:", "Mean (n = 5)".
_BARE_LABEL = rf"(?i)^\W*(?:grand )?(?:{_TOTALS}|{_OTHER_STATISTICS})(?: ?\(.*\))?\W*$"
# Two samples and their summary. In a shorter table nothing is looked for.
_FEWEST_ROWS = 3
# A word as short as N, SD or Max is also an answer, a state or a name.
_SHORT_WORD = 3
# Each further column costs a pass over the table.
_COLUMNS_COMPARED = 4
# A column of text is compared if most of this many first cells are numbers.
_CELLS_TRIED = 50


def drop_summaries(table: Table, options: Options) -> Table:
    """Return ``table`` without rows that summarize others if the user said so, or else ask."""
    # To say that no rows stand below the table is to say that all are samples.
    answer = options.summary_rows or ("keep" if options.skip_footer == 0 else None)
    if answer == "keep" or options.rules == 1 or len(table) < _FEWEST_ROWS:
        return table
    is_summary = _find_summaries(table, options.decimal)
    if not is_summary.any():
        return table
    lines = list(map(str, table.lines[is_summary]))
    noun, verb = (table.line_word, "looks") if len(lines) == 1 else (f"{table.line_word}s", "look")
    if answer is None:
        raise FileQuestion(
            f"{table.name}, {noun} {listed(lines)} {verb} like totals, means or other summaries of "
            "rows.",
            Answer(Option("summary_rows", "drop"), "such rows summarize others"),
            Answer(Option("summary_rows", "keep"), "they are samples like the rest"),
        )
    return table.without_rows(is_summary).with_notes(f"Left out summary {noun} {listed(lines)}.")


def _find_summaries(table: Table, decimal: Decimal | None) -> Mask:
    """Return which rows are summaries: by their numbers, their labels or their neighbours."""
    frame = table.frame if decimal == "," else pl.DataFrame([*map(parsed_if_plain, table.frame)])
    labelled, is_bare = _find_labelled_rows(frame)
    found, doubtful = np.zeros((2, len(table)), bool)
    if columns := _take_numeric_columns(frame, decimal):
        with np.errstate(all="ignore"):
            found, doubtful = find_by_arithmetic(table, columns, labelled)
    for word, rows in labelled.items():
        # Rows that share a label are judged together.
        most_add_up = found[rows[:MISSES_ALLOWED]].mean() >= 0.5
        bare = rows[is_bare[rows]]
        if most_add_up:
            found[rows if found[rows].sum() > 1 else bare] = True
        elif len(rows) > ROWS_AT_AN_END:  # So common a label is a class, and matched by chance.
            found[rows] = False
        for totals in (bare, rows[-1:]) if re.fullmatch(_TOTALS, word.strip()) else ():
            found[totals] |= len(totals) > 0 and _are_large(columns, totals)
        reach = ROWS_AT_AN_END // 2 if len(word) > _SHORT_WORD else 1
        if len(bare) == 1 and (bare[0] == 0 or bare[0] >= len(table) - reach):
            found[bare] = True
    if not found.any():
        return found
    # Less evidence is enough in an unbroken run of suspect rows that holds a summary.
    suspect = found | doubtful
    for rows in labelled.values():
        if len(rows) <= 2 * found.sum():
            suspect[rows] |= is_bare[rows]
    run_numbers = np.cumsum(~suspect)
    return suspect & np.isin(run_numbers, run_numbers[found])


def _find_labelled_rows(frame: pl.DataFrame) -> tuple[dict[str, RowNumbers], Mask]:
    """Return the rows for each label that is too rare for a class, and which have a bare one."""
    found: dict[str, RowNumbers] = {}
    is_bare = np.zeros(frame.height, bool)
    for column in frame.select(pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)):
        for word, rows in _find_words_among_times(column).items():
            found[word], is_bare[rows] = rows, True
        if not (column.unique() if is_repetitive(column) else column).str.contains(_LABEL).any():
            continue
        holds_classes = 2 * column.drop_nulls().n_unique() <= column.count() + 1 > 2
        # "North total" and "Total hip replacement" do not share a label.
        words = column.str.extract(_LABEL, 1).fill_null(" " + column.str.extract(_LABEL, 2))
        words = words.str.to_lowercase()
        for word in words.drop_nulls().unique(maintain_order=True):
            rows = (words == word).arg_true().to_numpy()
            # A summary needs two samples, so at most about every third row can be one.
            if 3 * len(rows) <= len(column) + 2:
                found[word] = np.union1d(found.get(word, rows), rows).astype(np.int64)
                if len(word) > _SHORT_WORD or not holds_classes:
                    is_bare[rows] |= column.gather(rows).str.contains(_BARE_LABEL).to_numpy()
    return found, is_bare


def _find_words_among_times(column: pl.Series) -> dict[str, RowNumbers]:
    """Return the row of each word near an end of a column of times. There, any word is a label."""
    middle = len(column) // 2
    if not (is_figure(column[middle] or "") and spelling.are_times(column.slice(middle - 1, 3))):
        return {}
    reach = min(ROWS_AT_AN_END, middle)
    return {
        cell: np.array([row % len(column)])
        for row in range(-reach, reach)
        if is_word(cell := column[row] or "") and not re.search(r"\d", cell)
    }


def _take_numeric_columns(frame: pl.DataFrame, decimal: Decimal | None) -> list[Floats]:
    """Return the last few columns of numbers, with NaN for words. The first tend to be keys."""
    found: list[Floats] = []
    for column in reversed(frame.get_columns()):
        if column.dtype == pl.String:
            first = column.head(_CELLS_TRIED).str.strip_chars()
            if not first.str.contains("[0-9]").any():
                continue
            mark = decimal or guess_decimal([first])
            if 2 * spelling.numbers(first, mark).count() <= len(first):
                continue
            column = spelling.numbers(column.str.strip_chars(), mark)
        if column.dtype.is_numeric() and column.count() > 2:
            found.append(column.cast(pl.Float64).to_numpy())
        if len(found) == _COLUMNS_COMPARED:
            break
    return found


def _are_large(columns: list[Floats], rows: RowNumbers) -> bool:
    """Whether, in some column, each of these rows is over twice as large as any other row."""
    sizes = (np.nan_to_num(np.abs(values)) for values in columns)
    return any(size[rows].min() > 2 * np.delete(size, rows).max() > 0 for size in sizes)
