"""From the cells that a file holds to columns of numbers or of text, as the options say."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from riskcert.errors import Answer, FileError, Option
from riskcert.tables import spelling
from riskcert.tables.options import Decimal, Options, checked
from riskcert.tables.table import Table, counted, folded, list_option

# Up to here, a float holds every integer.
_LARGEST_EXACT = 2**53
# Only speed depends on this.
_CELLS_THAT_SHOW_REPEATS = 1000


def make_column_names(header: Sequence[str] | None, width: int) -> list[str]:
    """Return ``width`` distinct, tidy names. A column without one is column_1, column_2, ..."""
    names: dict[str, None] = {}
    padded = [*(header or []), *[""] * width]
    for position, given in enumerate(padded[:width], 1):
        name = " ".join(unicodedata.normalize("NFC", given).removeprefix("# ").split())
        name = name or f"column_{position}"
        if name == "*" or (name.startswith("^") and name.endswith("$")):
            name += " "  # Polars would take it for a pattern.
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)


def tidied(column: pl.Series) -> pl.Series:
    """Return text trimmed, with plain spaces and composed accents, and null where it is blank."""
    if column.dtype != pl.String:
        return column
    if len(column) > _CELLS_THAT_SHOW_REPEATS and is_repetitive(column):
        distinct = column.unique()
        if _tidy_each(distinct).equals(distinct):
            return column
    return _tidy_each(column)


def _tidy_each(column: pl.Series) -> pl.Series:
    is_ascii = column.str.len_bytes().sum() == column.str.len_chars().sum()
    if not is_ascii:
        column = column.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)
    column = column.str.strip_chars()
    return column.set(blank, None) if (blank := column == "").any() else column


def is_repetitive(column: pl.Series) -> bool:
    """Return whether so few values recur that it is quicker to look at each of them once."""
    return column.head(_CELLS_THAT_SHOW_REPEATS).n_unique() < _CELLS_THAT_SHOW_REPEATS / 10


def find_empty_rows(frame: pl.DataFrame) -> pl.Series:
    """Return which rows have no cell with anything but spaces in it."""
    empty = pl.repeat(True, frame.height, eager=True)
    # Numbers come first, since they are quick to check and usually leave no row in doubt.
    for column in sorted(frame, key=lambda column: column.dtype == pl.String):
        if not (empty := empty & tidied(column).is_null()).any():
            break
    return empty


def drop_empty_rows(table: Table) -> Table:
    """Return ``table`` without empty rows, and with a note of how many lines it passes over."""
    if (empty := find_empty_rows(table.frame)).any():
        table = table.without_rows(empty.to_numpy())
    gaps = int(table.lines[-1] - table.lines[0] + 1 - len(table)) if len(table) else 0
    if not gaps:
        return table
    return table.with_notes(f"Passed over {counted(gaps, table.line_word)} on which no row starts.")


def converted(
    table: Table, names: Iterable[str], *, keep_case: bool = False, **settled: Any
) -> Table:
    """Return the named columns as values, each from its own cell and the settings alone.

    Args:
        table: The cells, as `read_raw` gives them.
        names: The columns to convert. Those in the setting ``text`` become text, and the others
            numbers.
        keep_case: Leave ``TRUE`` and ``False`` as they are, for a model that knows them so.
            Otherwise they become ``true`` and ``false``, as in `read_table`.
        **settled: `Table.settled` of the table that a result was made from, if ``table`` was not
            read with it.
    """
    options = checked({**table.options, **settled})
    as_text = set(map(folded, options.text))
    columns = []
    for name in dict.fromkeys(names):
        cells = table.frame.get_column(table.find(name))
        is_text = folded(name) in as_text or folded(cells.name) in as_text
        is_quick = not (is_text or options.missing or options.decimal == ",")
        cells = _tidy_column(table, spelling.parsed_if_plain(cells) if is_quick else cells, options)
        if is_text:
            values = _to_text(table, cells, options)
            if options.rules > 1 and not keep_case:
                values = _lower_truth_values(values)
        else:
            values = _to_numbers(table, cells, options)
        columns.append(values.alias(name))
    return replace(table, frame=pl.DataFrame(columns))


def tidy_cells(table: Table, options: Options) -> Table:
    """Return every column as Float64 or as tidy text, and null where the user's marks were."""
    columns = [_tidy_column(table, column, options) for column in table.frame]
    return replace(table, frame=pl.DataFrame(columns))


def convert_all(table: Table, options: Options) -> Table:
    """Return what `tidy_cells` gave as values: text if ``options.text`` says so, else numbers.

    Unlike `converted`, this looks at whole columns: one of whole numbers becomes Int64.
    """
    as_text, columns = set(options.text), []
    for cells in table.frame:
        if cells.name in as_text:
            columns.append(_lower_truth_values(_to_text(table, cells, options)))
        elif cells.dtype != pl.String and (whole := _try_integers(cells)).dtype == pl.Int64:
            columns.append(whole)  # Only saves time: integers have no NaN and no −0 to look for.
        else:
            columns.append(_try_integers(_to_numbers(table, cells, options)))
    return replace(table, frame=pl.DataFrame(columns))


def _tidy_column(table: Table, column: pl.Series, options: Options) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise FileError(
            f"{table.name}: column {column.name!r} holds {column.dtype}. Leave it out with ",
            list_option("exclude", column.name),
        )
    if column.dtype.is_temporal():
        column = column.dt.to_string()
    # An integer that a float would round is taken for an identifier, and kept whole as text.
    is_id = column.dtype.is_integer() and _exceeds_exact_range(column)
    column = column.cast(pl.Float64 if column.dtype.is_numeric() and not is_id else pl.String)
    return _set_missing(tidied(column), pl.Series(options.missing, dtype=pl.String))


def _set_missing(column: pl.Series, marks: pl.Series) -> pl.Series:
    """Return ``column`` with null in place of each cell that equals one of the ``marks``."""
    if marks.is_empty():
        return column
    comparable = marks.cast(column.dtype, strict=False)
    return column.set(column.is_in(comparable.implode()).fill_null(False), None)


def _to_text(table: Table, cells: pl.Series, options: Options) -> pl.Series:
    """Return each cell as text. A whole number has no decimals."""
    if cells.dtype == pl.String:
        return cells
    return _to_numbers(table, cells, options).cast(pl.String).str.strip_suffix(".0")


def _lower_truth_values(text: pl.Series) -> pl.Series:
    """Return ``text`` with true for TRUE and True, as Excel, R and Python spell the same value."""
    is_truth = text.str.contains("^(?i-u:true|false)$").fill_null(False)
    return text.str.to_lowercase().zip_with(is_truth, text) if is_truth.any() else text


def _to_numbers(table: Table, cells: pl.Series, options: Options) -> pl.Series:
    """Return each cell as a finite number that is not −0, or as null if it is missing."""
    values = cells
    if cells.dtype == pl.String:
        values = _parse_numbers(table, cells, options.decimal)
        if options.missing and options.rules > 1:
            marks = spelling.numbers(pl.Series(options.missing), options.decimal)
            values = _set_missing(values, marks)
    elif not math.isfinite(values.sum()):
        if (infinite := values.is_infinite()).any():
            answer = _offer_as_missing(str(values.filter(infinite)[0]))
            problem = "is not finite. If it is a fault, correct it."
            raise table.cell_error(values, infinite, problem, answer)
        values = values.fill_nan(None)
    # The fingerprint tells −0 from 0, which two files of the same data may differ in.
    return values.set(zeros, 0.0) if (zeros := values == 0).any() else values


def _parse_numbers(table: Table, cells: pl.Series, decimal: Decimal | None) -> pl.Series:
    """Return the numbers that the cells spell, or ask about the first unclear cell or word."""
    values = spelling.numbers(cells, decimal)
    if decimal is None and (has_comma := cells.str.contains(",", literal=True)).any():
        # Either mark is accepted, as long as no cell has a different value under each.
        with_comma = spelling.numbers(cells, ",")
        needs_comma = (values.is_null() & with_comma.is_not_null()).any()
        if (unclear := (has_comma | needs_comma) & (values != with_comma)).any():
            problem = "has a decimal or a thousands mark."
            raise table.cell_error(cells, unclear, problem, *spelling.DECIMAL_ANSWERS)
        values = values.fill_null(with_comma)
    unparsed = values.is_null() & cells.is_not_null()
    if unparsed.any() and (words := unparsed & ~spelling.is_missing_mark(cells)).any():
        raise table.cell_error(
            cells,
            words,
            "is not a plain, finite number, in a column that seems to hold numbers. If it is a "
            "slip, correct it.",
            _offer_as_missing(cells.filter(words)[0]),
            Answer(Option("decimal"), "the file has another decimal mark"),
            Answer(list_option("text", cells.name), "the column holds names or categories"),
            Answer(list_option("exclude", cells.name), "the column is not needed"),
            Answer(Option("skip_rows"), "the row belongs to a title above the table"),
            Answer(Option("header_rows"), "the row belongs to the header"),
            Answer(Option("skip_footer"), "the row is a remark below the table"),
        )
    return values


def _offer_as_missing(cell: str) -> Answer:
    return Answer(list_option("missing", cell), "it stands for a missing value")


def _try_integers(column: pl.Series) -> pl.Series:
    """Return a column of floats as Int64 if that changes no value, and else as it is."""
    # A fraction among the first cells spares the pass over all.
    if any(cell and cell % 1 for cell in column.head(5).to_list()):
        return column
    whole = column.cast(pl.Int64, strict=False)
    is_exact = whole.cast(pl.Float64).equals(column) and not _exceeds_exact_range(column)
    return whole if is_exact else column


def _exceeds_exact_range(column: pl.Series) -> bool:
    extremes: list[Any] = [column.min() or 0, column.max() or 0]
    return bool(max(map(abs, extremes)) > _LARGEST_EXACT)
