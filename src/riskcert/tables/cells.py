"""From the cells that a file holds to columns of numbers or of text."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import polars as pl

from riskcert.errors import Answer, FileError, Option
from riskcert.tables import spelling
from riskcert.tables.options import Decimal, Options, checked
from riskcert.tables.rules import RULES
from riskcert.tables.table import Table, counted, folded, list_option

_CELLS_SAMPLED = 1000
_LARGEST_EXACT = 2**53


def column_names(header: Sequence[str] | None, width: int) -> list[str]:
    """Return distinct, tidy names. A column without one is column_1, column_2, ..."""
    names: dict[str, None] = {}
    for position, given in enumerate([*(header or []), *[""] * width][:width], 1):
        name = " ".join(unicodedata.normalize("NFC", given).removeprefix("# ").split())
        name = name or f"column_{position}"
        if name == "*" or (name.startswith("^") and name.endswith("$")):
            name += " "  # Polars would take it for a pattern.
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)


def tidied(column: pl.Series) -> pl.Series:
    """Return text in one spelling: trimmed, with plain spaces and composed accents, or null."""
    if column.dtype != pl.String:
        return column
    if len(column) > _CELLS_SAMPLED and column.head(_CELLS_SAMPLED).n_unique() < 100:
        kinds = column.unique()
        if _tidied(kinds).equals(kinds):
            return column
    return _tidied(column)


def _tidied(column: pl.Series) -> pl.Series:
    if column.str.len_bytes().sum() != column.str.len_chars().sum():
        column = column.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)
    column = column.str.strip_chars()
    return column.set(blank, None) if (blank := column == "").any() else column


def is_empty(frame: pl.DataFrame) -> pl.Series:
    """Return which rows have no cell with anything but spaces in it."""
    empty = pl.repeat(True, frame.height, eager=True)
    for column in sorted(frame, key=lambda column: column.dtype == pl.String):
        if not (empty := empty & tidied(column).is_null()).any():
            break
    return empty


def without_empty_rows(table: Table) -> Table:
    """Pass over the empty rows that people leave in a sheet."""
    frame, lines = table.frame, table.lines
    if (empty := is_empty(frame)).any():
        frame, lines = frame.filter(~empty), lines[~empty.to_numpy()]
    gaps = int(lines[-1] - lines[0] + 1 - len(lines)) if len(lines) else 0
    table = replace(table, frame=frame, lines=lines)
    if not gaps:
        return table
    return table.with_notes(f"Passed over {counted(gaps, table.line_word)} on which no row starts.")


def converted(table: Table, names: Iterable[str], **settled: Any) -> Table:
    """Return the named columns as values, each from its own cell and the settings alone.

    Args:
        table: The cells, as `read_raw` gives them.
        names: The columns to convert. Those in the setting ``text`` become text, and the others
            numbers.
        **settled: `Table.settled` of the table that a result was made from, if ``table`` was not
            read with it.
    """
    options = checked({**table.options, **settled})
    as_text = set(map(folded, options.text))
    columns = []
    for name in dict.fromkeys(names):
        cells = _without_marks(table, table.frame.get_column(table.find(name)), options)
        to_values = _words if {folded(name), folded(cells.name)} & as_text else _numbers
        columns.append(to_values(table, cells, options).alias(name))
    return replace(table, frame=pl.DataFrame(columns))


def typed(table: Table, as_text: set[str], options: Options) -> Table:
    """Settle which columns hold numbers, and with which decimal mark. Then convert the cells."""
    columns = [_without_marks(table, column, options) for column in table.frame]
    unsure = {
        column.name: _sample(column)
        for column in columns
        if column.dtype == pl.String
        and column.name not in as_text
        and _may_be_numbers(column, options)
    }
    decimal = options.decimal or table.settled.get("decimal")
    if unsure and decimal is None:
        decimal = spelling.decimal_mark(pl.concat(list(unsure.values())))
    options = msgspec.structs.replace(options, decimal=decimal)
    result = []
    for column in columns:
        is_text = column.name in as_text or column.dtype == pl.String
        if is_text and (column.name not in unsure or _are_labels(column, decimal)):
            words = _words(table, column, options)
            result.append(
                words if RULES[options.rules].spells_text_by_cell else _old_words(column, words)
            )
        elif not is_text and (whole := _whole_if_possible(column)).dtype == pl.Int64:
            result.append(whole)  # Only saves time: integers have no NaN and no −0.
        else:
            result.append(_whole_if_possible(_numbers(table, column, options)))
    settled = {
        "header": table.has_header,
        "text": [column.name for column in result if column.dtype == pl.String],
        "missing": options.missing,
        "decimal": decimal,
        "code_page": table.settled.get("code_page"),
    }
    settled = {name: value for name, value in settled.items() if value is not None}
    return replace(table, frame=pl.DataFrame(result), settled=settled)


def _without_marks(table: Table, column: pl.Series, options: Options) -> pl.Series:
    """Return Float64 or tidy text, which is null where the user's mark for a missing cell was."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise FileError(
            f"{table.name}: column {column.name!r} holds {column.dtype}. Leave it out with ",
            list_option("exclude", column.name),
        )
    if column.dtype.is_temporal():
        column = column.dt.to_string()
    is_id = column.dtype.is_integer() and _is_past_exact(column)
    column = column.cast(pl.Float64 if column.dtype.is_numeric() and not is_id else pl.String)
    return _without(tidied(column), pl.Series(options.missing, dtype=pl.String))


def _without(column: pl.Series, marks: pl.Series) -> pl.Series:
    if marks.is_empty():
        return column
    meant = marks.cast(column.dtype, strict=False)
    return column.set(column.is_in(meant.implode()).fill_null(False), None)


def _words(table: Table, cells: pl.Series, options: Options) -> pl.Series:
    """Return each cell as text. TRUE and True are true, as Excel, R and Python all mean."""
    if cells.dtype != pl.String:
        return _numbers(table, cells, options).cast(pl.String).str.strip_suffix(".0")
    if not RULES[options.rules].spells_text_by_cell:
        return cells
    is_truth = cells.str.contains("^(?i-u:true|false)$").fill_null(False)
    return cells.str.to_lowercase().zip_with(is_truth, cells) if is_truth.any() else cells


def _old_words(cells: pl.Series, words: pl.Series) -> pl.Series:
    """Return text as release 0.1.0 spelt it, which depended on the whole column."""
    if cells.dtype != pl.String:
        return _whole_if_possible(words.cast(pl.Float64)).cast(pl.String)
    lower = words.str.to_lowercase()
    return lower if lower.is_in(["true", "false"]).all() else words


def _numbers(table: Table, cells: pl.Series, options: Options) -> pl.Series:
    """Return each cell as a finite number that is not −0, or as null if it is missing."""
    values = cells
    if cells.dtype == pl.String:
        values = _spelt_numbers(table, cells, options.decimal)
        if (
            options.missing and RULES[options.rules].matches_missing_by_value
        ):  # The mark -999 stands for -999.0 too.
            values = _without(values, spelling.numbers(pl.Series(options.missing), options.decimal))
    elif not math.isfinite(values.sum()):
        if (infinite := values.is_infinite()).any():
            answer = _as_missing(str(values.filter(infinite)[0]))
            problem = "is not finite. If it is a fault, correct it."
            raise table.cell_error(values, infinite, problem, answer)
        values = values.fill_nan(None)
    return values.set(zeros, 0.0) if (zeros := values == 0).any() else values


def _spelt_numbers(table: Table, cells: pl.Series, decimal: Decimal | None) -> pl.Series:
    values = spelling.numbers(cells, decimal)
    if decimal is None and (commas := cells.str.contains(",", literal=True)).any():
        with_comma = spelling.numbers(cells, ",")
        has_shown_comma = (values.is_null() & with_comma.is_not_null()).any()
        if (unclear := (commas | has_shown_comma) & (values != with_comma)).any():
            problem = "has a decimal or a thousands mark."
            raise table.cell_error(cells, unclear, problem, *spelling.DECIMAL_ANSWERS)
        values = values.fill_null(with_comma)
    words = values.is_null() & cells.is_not_null()
    if words.any() and (words := words & ~spelling.is_missing_mark(cells)).any():
        raise table.cell_error(
            cells,
            words,
            "is not a plain, finite number, in a column that seems to hold numbers. If it is a "
            "slip, correct it.",
            _as_missing(cells.filter(words)[0]),
            Answer(Option("decimal"), "the file has another decimal mark"),
            Answer(list_option("text", cells.name), "the column holds names or categories"),
            Answer(list_option("exclude", cells.name), "the column is not needed"),
            Answer(Option("skip_rows"), "the row belongs to a title above the table"),
            Answer(Option("header_rows"), "the row belongs to the header"),
            Answer(Option("skip_footer"), "the row is a remark below the table"),
        )
    return values


def _as_missing(cell: str) -> Answer:
    return Answer(list_option("missing", cell), "it stands for a missing value")


def _sample(column: pl.Series) -> pl.Series:
    filled = column.drop_nulls()
    return filled.gather(np.arange(0, len(filled), max(1, len(filled) // _CELLS_SAMPLED)))


def _may_be_numbers(column: pl.Series, options: Options) -> bool:
    code = (
        spelling.CODE
        if RULES[options.rules].reads_fortran_numbers
        else f"{spelling.CODE}|{spelling.FORTRAN}"
    )
    sample = _sample(column)
    sample = sample.filter(~spelling.is_missing_mark(sample))
    is_number = spelling.looks_like_number(sample)
    if column.head(spelling.ROWS_THAT_SHOW_CODES).str.contains(code).any():
        # One 07 among numbers with commas must not make words of them all.
        return RULES[options.rules].commas_outweigh_codes and 2 * (
            is_number & sample.str.contains(",")
        ).sum() > len(sample)
    return 2 * is_number.sum() >= len(sample)


def _are_labels(column: pl.Series, decimal: Decimal | None) -> bool:
    """Whether cells such as "1st" or ">50K" are a few labels, rather than numbers with units."""
    for cells in (column.head(_CELLS_SAMPLED), column):
        if spelling.numbers(cells, decimal).count():
            return False
    words = column.filter(~spelling.is_missing_mark(column)).drop_nulls()
    return bool(column.count()) and words.n_unique() <= min(20, len(words) / 2)


def _whole_if_possible(column: pl.Series) -> pl.Series:
    if not any(cell and cell % 1 for cell in column.head(5).to_list()):
        whole = column.cast(pl.Int64, strict=False)
        if whole.cast(pl.Float64).equals(column) and not _is_past_exact(column):
            return whole
    return column


def _is_past_exact(column: pl.Series) -> bool:
    extremes: list[Any] = [column.min() or 0, column.max() or 0]
    return bool(max(map(abs, extremes)) > _LARGEST_EXACT)
