"""Which columns are data, and which of those hold numbers."""

from dataclasses import replace

import msgspec
import numpy as np
import polars as pl

from riskcert.errors import Answer, FileQuestion, Option
from riskcert.tables import spelling
from riskcert.tables.cells import tidied
from riskcert.tables.guessing.decimals import guess_decimal
from riskcert.tables.options import Decimal, Options
from riskcert.tables.table import Table, listed

# What pandas calls a row index that has no name.
_INDEX_NAMES = ("Unnamed: 0", *(f"__index_level_{level}__" for level in range(4)))
# So many rows are hardly in order by chance.
_ROWS_THAT_SHOW_ORDER = 8
# Grades and brackets, such as "1st" or ">50K", are seldom more. Measurements seldom are so few.
_MOST_LABELS = 20


def choose_columns(table: Table, options: Options) -> Table:
    """Return the columns that the user names, or else all but empty ones and row numbers."""
    excluded = set(map(table.find, options.exclude))
    if options.columns:
        table = replace(table, index=())
        return table.select(name for name in options.columns if table.find(name) not in excluded)
    left_out = []
    # pandas writes a header whose first cell is empty above its index.
    has_blank_corner = table.columns[0] == "column_1" and "column_2" not in table.columns
    for position, column in enumerate(table.frame, 1):
        is_unnamed = column.name == f"column_{position}"
        may_be_index = column.name in _INDEX_NAMES or (position == 1 and has_blank_corner)
        if column.name in excluded:
            continue
        if _is_empty(column):
            reason = "empty"
            table = replace(table, empty_columns=(*table.empty_columns, column.name))
        elif may_be_index and table.frame.width > 1 and _numbers_rows(column, table.name):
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


def _numbers_rows(column: pl.Series, name: str) -> bool:
    """Whether a column without a name is a frame's index. Ask where its values do not tell."""
    if not (column.dtype.is_numeric() or column.dtype == pl.String):
        return False
    values = tidied(column).cast(pl.Float64, strict=False).to_numpy()
    if not (values == np.abs(np.rint(values))).all():
        return False
    steps = np.diff(values)
    is_filtered = len(values) >= _ROWS_THAT_SHOW_ORDER and (steps > 0).all()
    if column.name in _INDEX_NAMES or is_filtered or 2 * (steps == 1).sum() >= len(steps):
        return True
    if (distinct := len(np.unique(values))) < 0.9 * len(values):  # Ages, counts and the like recur.
        return False
    if values.max() < 2 * distinct:  # The rows were shuffled.
        return True
    raise FileQuestion(
        f"{name}: the first column has no name. Does it only number the rows?",
        Answer(Option("exclude", ["1"]), "it does"),
        Answer(Option("columns"), "it is a measurement, and one of the columns to use"),
    )


def guess_types(table: Table, declared_text: set[str], options: Options) -> Options:
    """Return ``options`` with every column of text in ``text``, and with the decimal mark.

    Args:
        table: The cells, as `tidy_cells` gives them.
        declared_text: The columns that the user wants as text.
    """
    strings = [column for column in table.frame if column.dtype == pl.String]
    number_like = [c for c in strings if c.name not in declared_text and _looks_numeric(c)]
    decimal = options.decimal or guess_decimal(number_like, table.name)
    floats = (column for column in table.frame if column.dtype.is_float())
    if decimal == "," and not options.decimal and any((each % 1 != 0).any() for each in floats):
        decimal = None  # The fractions that are parsed already had points.
    numeric = {column.name for column in number_like if not _holds_labels(column, decimal)}
    text = declared_text | ({column.name for column in strings} - numeric)
    in_order = [name for name in table.columns if name in text]
    return msgspec.structs.replace(options, decimal=decimal, text=in_order)


def _looks_numeric(column: pl.Series) -> bool:
    """Whether at least half of the cells look like numbers, and the first ones hold no code."""
    sample = spelling.sample_cells(column)
    sample = sample.filter(~spelling.is_missing_mark(sample))
    is_number = spelling.looks_like_number(sample)
    if column.head(spelling.ROWS_THAT_SHOW_CODES).str.contains(spelling.CODE).any():
        with_comma = (is_number & sample.str.contains(",")).sum()
        return 2 * with_comma > len(sample)
    return 2 * is_number.sum() >= len(sample)


def _holds_labels(column: pl.Series, decimal: Decimal | None) -> bool:
    """Whether cells such as "1st" or ">50K" are a few labels, rather than numbers with units."""
    for cells in (column.head(spelling.CELLS_SAMPLED), column):
        if spelling.numbers(cells, decimal).count():
            return False
    words = column.filter(~spelling.is_missing_mark(column)).drop_nulls()
    return bool(column.count()) and words.n_unique() <= min(_MOST_LABELS, len(words) / 2)
