"""Where a table starts: the title above it, its header and its first row of data."""

import re
from collections.abc import Sequence
from itertools import takewhile, zip_longest
from operator import not_

from riskcert.errors import Answer, FileError, FileQuestion, Option
from riskcert.tables.guessing.headers import (
    UNDERLINE,
    align_top_rows,
    count_title_rows,
    find_names_row,
    is_heading,
    recurs_below,
)
from riskcert.tables.guessing.shape import (
    Shape,
    filled_cells,
    filled_width,
    is_commented,
    is_figure,
    is_word,
)
from riskcert.tables.layout import Layout, TextRow, refuse_wide
from riskcert.tables.options import Options
from riskcert.tables.table import listed

# If the first of this many rows is the only one of whole numbers, that is hardly chance.
_ROWS_THAT_RULE_OUT_CHANCE = 10


def guess_layout(
    written: Sequence[TextRow], name: str, given: Options, splits_at_spaces: bool
) -> Layout:
    """Return the layout that a file's first rows show, or ask where they leave it open."""
    if not written:
        raise FileError(f"{name} has no rows.")
    # A user's own mark for a missing cell is not a word that could name a column.
    rows = [
        row._replace(cells=["NA" if cell in given.missing else cell for cell in row.cells])
        for row in written
    ]
    shape = Shape(rows, splits_at_spaces)
    refuse_wide(shape.width, name)
    has_header = True if given.header_rows else given.header
    top = [] if has_header is False else align_top_rows(rows, shape)

    # A user who has said how many rows to skip has left no title.
    may_have_title = given.skip_rows is None
    start = find_names_row(top if may_have_title else top[:1], shape)
    if start is None:
        start = count_title_rows(rows, shape, has_header) if may_have_title else 0
        names = written[start]
        if has_header is None:
            has_header = _is_header(rows[start], rows[start + 1 :], shape, name)
    else:
        was_realigned = top[start].cells != rows[start].cells
        names = top[start] if was_realigned else written[start]
        has_header = True
    notes = []
    if start > 0:
        notes.append(f"Skipped the title above the table, down to row {rows[start - 1].last_line}.")
    if not has_header:
        return Layout(None, start, start, shape.width, shape.width, tuple(notes))

    count = given.header_rows or _count_header_rows(
        names, top[start + 1 :], rows[start + 1 :], shape
    )
    below = [*top, *rows[len(top) :]][start + 1 : start + count]
    data_start = start + 1 + len(below)
    if not given.header_rows and _names_index(rows[max(data_start - 2, 0) : data_start + 2], shape):
        index = filled_cells(rows[data_start])
        names = names._replace(cells=[*index, *names.cells[len(index) :]])
        data_start += 1
    if data_start == len(rows):
        raise FileError(f"{name} has a header, but no rows.")
    for row in below:
        kind = "units" if shape.holds_units(row) else "heading"
        notes.append(f"Skipped the {kind} in row {row.line}: {listed(filled_cells(row))}.")
    if below and not shape.holds_units(below[0]):
        names = _join_if_groups(names, below[0])
    width, fewest = _count_columns(names, rows[data_start:], shape, name)
    if unused := list(filter(None, names.cells[width:])):
        notes.append(f"The rows have no cells under {listed(unused)}.")
    return Layout(names.cells[:width], start, data_start, width, fewest, tuple(notes))


def _count_header_rows(
    names: TextRow, aligned: Sequence[TextRow], rest: Sequence[TextRow], shape: Shape
) -> int:
    """Return how many rows the ``names`` and their units or remarks take.

    Words alone prove nothing, since "Pilot,pending,not run" is a sample. ``rest`` is all rows below
    the names. ``aligned`` is its start, as `align_top_rows` gives it.
    """
    count, follows_units = 1, False
    for row, written in zip(aligned, rest, strict=False):
        is_level = count == 1 and (_repeats_names(names) or not (names.cells[0] or row.cells[0]))
        is_remark = follows_units and not row.cells[0] and shape.has_words_over_numbers(row)
        is_comment = is_commented(row) and not (is_figure(row.cells[0]) or shape.is_sample(written))
        has_units = shape.has_some_units(row) or UNDERLINE.fullmatch(row.cells[0]) is not None
        if not (is_remark or is_comment or ((has_units or is_level) and is_heading(row, shape))):
            break
        count, follows_units = count + 1, follows_units or has_units
    return count + (count == 1 and len(rest) > 1 and shape.holds_units(rest[0]))


def _repeats_names(row: TextRow) -> bool:
    return len(set(filled_cells(row))) < len(filled_cells(row))


def _names_index(rows: Sequence[TextRow], shape: Shape) -> bool:
    """Whether the third of four rows names the index, as under pandas' columns of two levels."""
    if len(rows) < 4 or filled_width(rows[0]) < shape.width:
        return False
    upper, lower, row, _ = rows
    are_levels = _repeats_names(upper) or not (upper.cells[0] or lower.cells[0])
    corner = max(1, len(list(takewhile(not_, lower.cells))))
    is_name = is_word(row.cells[0]) and not recurs_below(row.cells[0], shape.columns[0])
    return are_levels and is_name and filled_width(row) <= corner < filled_width(lower)


def _join_if_groups(upper: TextRow, lower: TextRow) -> TextRow:
    """Return the names. If those of ``upper`` repeat, they are groups: "in flow", "in p"."""
    if not _repeats_names(upper):
        return upper
    pairs = zip_longest(upper.cells, lower.cells[: len(upper.cells)], fillvalue="")
    return upper._replace(cells=[" ".join(pair).strip() for pair in pairs])


def _count_columns(
    names: TextRow, data: Sequence[TextRow], shape: Shape, name: str
) -> tuple[int, int]:
    """Return how many columns there are, and how many cells a row must have."""
    width = max(filled_width(names), min(len(names.cells), shape.width))
    refuse_wide(width, name)
    # Where spaces separate cells, an extra name may be a second word, which shifts the rest.
    if width <= shape.width or shape.splits_at_spaces:
        return width, width
    # Otherwise the last names have a column only as far as some row reaches.
    return min(width, max(shape.width, *map(filled_width, data))), shape.width


def _is_header(first: TextRow, rest: Sequence[TextRow], shape: Shape, name: str) -> bool:
    """Whether the ``first`` row names the columns. Where it may also be a sample, ask."""
    cells = shape.cells_over_numbers(first)
    worded = [j for j, cell in zip(shape.numeric_columns, cells, strict=False) if is_word(cell)]
    figures = [cell for cell in cells if is_figure(cell)]
    if worded and figures:
        doubt = f"column {worded[0] + 1} has {first.cells[worded[0]][:40]!r} above numbers"
        doubt += f", but the row also holds {figures[0][:40]!r}"
    elif shape.width == len(worded) == 1 and re.search(r"(^|\s)-?\d+[.,]\d+(\s|$)", cells[0]):
        doubt = f"{cells[0][:40]!r} holds a number"
    elif (are_names := _are_numeric_names(first, figures, rest, shape)) is None:
        doubt = f"{', '.join(figures[:3])} may just number the columns"
    elif are_names or worded:
        return True
    elif shape.numeric_columns:
        return False
    elif (are_names := _are_names_over_text(first, rest)) is None:
        doubt = "every column holds text"
    else:
        return are_names
    raise FileQuestion(
        f"{name}, row {first.line}: is this a header or data? Here {doubt}.",
        Answer(Option("header", True), "the row names the columns"),
        Answer(Option("header", False), "the row is a sample"),
        Answer(Option("skip_rows", first.last_line), "the row is a title"),
    )


def _are_names_over_text(first: TextRow, rest: Sequence[TextRow]) -> bool | None:
    """Whether ``first`` is the header of a table without numbers, or None if nothing tells.

    A name does not recur in its column. That tells something only where other cells do recur.
    """
    if not rest:
        return True
    columns = list(zip(*(row.cells for row in rest), strict=False))
    if any(cell in column for cell, column in zip(first.cells, columns, strict=False) if cell):
        return False
    if any(len(set(column)) < len(column) for column in columns if all(column)):
        return True
    return None


def _are_numeric_names(
    first: TextRow, figures: list[str], rest: Sequence[TextRow], shape: Shape
) -> bool | None:
    """Whether ``figures`` such as 0, 1, 2 or 2023, 2024 name the columns, or None if they might."""
    if not (rest and figures and all(re.fullmatch("[0-9]{1,5}", cell) for cell in figures)):
        return False
    numbers = list(map(int, figures))
    rows = (shape.cells_over_numbers(row) for row in rest)
    whole_rows = (cells for cells in rows if len(cells) == len(shape.numeric_columns))
    columns = list(zip(*whole_rows, strict=True))[-len(figures) :]
    always_decimal = [_always_writes_decimals(column) for column in columns]
    if _count_up(figures) and numbers[0] == 0:  # What pandas writes for columns without names.
        has_blank_corner = not first.cells[0]
        if has_blank_corner and (any(always_decimal) or _count_up([row.cells[0] for row in rest])):
            return True
        if len(figures) == 1:
            return None if any(always_decimal) else False
        if any(always_decimal):
            return True
        # 0,1 is an ordinary sample where zeros and ones stand below it.
        recur = all(cell in column for cell, column in zip(figures, columns, strict=False))
        return False if len(figures) == 2 and recur else None
    # Years, wavelengths and the like rise along the row, and nothing below looks like them.
    if len(figures) == 1 or numbers != sorted(set(numbers)):
        return False
    are_years = 1900 <= numbers[0] <= 2100 and _count_up(figures)
    alike = re.compile(r"(19|20)\d\d" if are_years else r"-?\d+")
    if any(alike.fullmatch(cell) for column in columns for cell in column):
        return False
    is_suspect = are_years or len(rest) >= _ROWS_THAT_RULE_OUT_CHANCE or all(always_decimal)
    return None if is_suspect else False


def _always_writes_decimals(cells: Sequence[str]) -> bool:
    """Whether a bare "1" cannot be one of these cells: they are padded (3.0), or very precise."""
    fractions = [re.search(r"[.,](\d+)", cell) for cell in cells if is_figure(cell)]
    digits = [fraction[1] if fraction else "" for fraction in fractions]
    is_padded = any(each.endswith("0") for each in digits)
    # Most of at least five cells have over five decimals.
    is_precise = len(digits) >= 5 and 2 * sum(len(each) > 5 for each in digits) > len(digits)
    return all(digits) and (is_padded or is_precise)


def _count_up(cells: Sequence[str]) -> bool:
    """Whether the cells are whole numbers that rise by one."""
    numbers = [int(cell) for cell in cells if re.fullmatch("[0-9]{1,9}", cell)]
    return bool(numbers) and numbers == list(range(numbers[0], numbers[0] + len(cells)))
