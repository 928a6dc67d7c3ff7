"""Which columns are data, and which of those hold numbers."""

import msgspec
import numpy as np
import polars as pl

from riskcert.tables import spelling
from riskcert.tables.cells import tidied
from riskcert.tables.options import Decimal, Options
from riskcert.tables.rules import RULES, Rules
from riskcert.tables.table import Table, listed

# What pandas calls a row index that has no name.
_INDEX_NAMES = ("Unnamed: 0", "__index_level_0__")
# About this many cells stand for a column, so that a guess takes no longer on a long file.
_CELLS_SAMPLED = 1000
# Grades and brackets, such as "1st" or ">50K", are seldom more. Measurements seldom are so few.
_MOST_LABELS = 20


def choose_columns(table: Table, options: Options) -> Table:
    """Return the columns that the user names, or else all but empty ones and row numbers."""
    excluded = set(map(table.find, options.exclude))
    if options.columns:
        return table.select(name for name in options.columns if table.find(name) not in excluded)
    rules, left_out = RULES[options.rules], []
    # pandas writes a header whose first cell is empty above its index.
    has_blank_corner = table.columns[0] == "column_1" and "column_2" not in table.columns
    for position, column in enumerate(table.frame, 1):
        is_unnamed = column.name == f"column_{position}"
        may_be_index = column.name in _INDEX_NAMES or (position == 1 and has_blank_corner)
        if (is_unnamed or rules.drops_named_empty_columns) and _is_empty(column):
            reason = "empty"
        elif may_be_index and table.frame.width > 1 and _holds_whole_numbers(column):
            reason = "row numbers"
        else:
            continue
        excluded.add(column.name)
        left_out.append(f"{position if is_unnamed else column.name} ({reason})")
    if left_out:
        table = table.with_notes(f"Left out column {listed(left_out)}.")
    return table.drop(excluded) if excluded else table


def _is_empty(column: pl.Series) -> bool:
    # The first cells nearly always tell, which spares a pass over all.
    return not any(tidied(part).count() for part in (column.head(9), column))


def _holds_whole_numbers(column: pl.Series) -> bool:
    if not (column.dtype.is_numeric() or column.dtype == pl.String):
        return False
    values = tidied(column).cast(pl.Float64, strict=False).to_numpy()
    return bool((values == np.rint(values)).all())


def guess_types(table: Table, declared_text: set[str], options: Options) -> Options:
    """Return ``options`` with every column of text in ``text``, and with the decimal mark.

    Args:
        table: The cells, as `tidy_cells` gives them.
        declared_text: The columns that the user wants as text.
    """
    strings = [column for column in table.frame if column.dtype == pl.String]
    number_like = [
        column
        for column in strings
        if column.name not in declared_text and _looks_numeric(column, RULES[options.rules])
    ]
    decimal = options.decimal
    if number_like and decimal is None:
        decimal = spelling.decimal_mark(pl.concat(map(_sample_cells, number_like)))
    numeric = {column.name for column in number_like if not _holds_labels(column, decimal)}
    text = declared_text | ({column.name for column in strings} - numeric)
    in_order = [name for name in table.columns if name in text]
    return msgspec.structs.replace(options, decimal=decimal, text=in_order)


def _sample_cells(column: pl.Series) -> pl.Series:
    """Return filled cells, evenly spaced."""
    filled = column.drop_nulls()
    return filled.gather(np.arange(0, len(filled), max(1, len(filled) // _CELLS_SAMPLED)))


def _looks_numeric(column: pl.Series, rules: Rules) -> bool:
    """Whether at least half of the cells look like numbers, and the first ones hold no code."""
    sample = _sample_cells(column)
    sample = sample.filter(~spelling.is_missing_mark(sample))
    is_number = spelling.looks_like_number(sample)
    code = spelling.CODE if rules.reads_fortran_numbers else f"{spelling.CODE}|{spelling.FORTRAN}"
    if column.head(spelling.ROWS_THAT_SHOW_CODES).str.contains(code).any():
        with_comma = (is_number & sample.str.contains(",")).sum()
        return rules.commas_outweigh_codes and 2 * with_comma > len(sample)
    return 2 * is_number.sum() >= len(sample)


def _holds_labels(column: pl.Series, decimal: Decimal | None) -> bool:
    """Whether cells such as "1st" or ">50K" are a few labels, rather than numbers with units."""
    for cells in (column.head(_CELLS_SAMPLED), column):
        if spelling.numbers(cells, decimal).count():
            return False
    words = column.filter(~spelling.is_missing_mark(column)).drop_nulls()
    return bool(column.count()) and words.n_unique() <= min(_MOST_LABELS, len(words) / 2)
