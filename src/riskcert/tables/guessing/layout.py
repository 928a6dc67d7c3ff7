"""Where a table starts: the titles above it, its header and its first row."""

import re
from collections.abc import Sequence
from itertools import takewhile, zip_longest

from riskcert.errors import Answer, FileError, FileQuestion, Option
from riskcert.tables.guessing.headers import (
    aligned,
    is_commented,
    is_directive,
    is_heading,
    names_row,
)
from riskcert.tables.guessing.shape import Shape, extent, first_data, is_figure, is_word
from riskcert.tables.layout import Layout, TextRow, refuse_wide
from riskcert.tables.options import Options
from riskcert.tables.rules import RULES
from riskcert.tables.table import listed


def find_layout(
    records: Sequence[TextRow], name: str, options: Options, delimiter: str = ""
) -> Layout:
    """Return the layout that the first ``records`` of a file show, or ask where they do not."""
    if not records:
        raise FileError(f"{name} has no rows.")
    # A user's own mark for a missing cell is not a word that could name a column.
    seen = [
        record._replace(cells=["NA" if cell in options.missing else cell for cell in record.cells])
        for record in records
    ]
    shape = Shape(seen, delimiter == " ")
    refuse_wide(shape.width, name)
    header = True if options.header_rows else options.header
    top = (
        []
        if not RULES[options.rules].finds_header_blocks or header is False
        else _above_data(seen, shape)
    )
    start = names_row(top if options.skip_rows is None else top[:1], shape)
    if start is not None and top[start].cells != seen[start].cells:
        records = [*records[:start], top[start], *records[start + 1 :]]
    if start is not None:
        header = True
    else:
        start = 0 if options.skip_rows is not None else _count_titles(seen, shape, header)
    notes = []
    if start:
        notes.append(f"Skipped the title above the table, down to row {seen[start - 1].last_line}.")
    first, rest = records[start], seen[start + 1 :]
    where = f"{name}, row {first.line}"
    if not (_is_header(seen[start], rest, shape, where) if header is None else header):
        return Layout(None, start, start, shape.width, shape.width, tuple(notes))
    below = _under_names(top[start + 1 :], rest, shape, options)
    if len(below) == len(rest):
        raise FileError(f"{name} has a header, but no rows.")
    for record in below:
        kind = "units" if shape.are_units(record) else "heading"
        cells = listed(list(filter(None, record.cells)))
        notes.append(f"Skipped the {kind} in row {record.line}: {cells}.")
    names = list(filter(None, first.cells))
    if below and len(set(names)) < len(names) and not shape.are_units(below[0]):
        # The first row names groups of columns, and the second the columns in each.
        pairs = zip_longest(first.cells, below[0].cells[: len(first.cells)], fillvalue="")
        first = first._replace(cells=[" ".join(pair).strip() for pair in pairs])
    width = fewest = max(extent(first), min(len(first.cells), shape.width))
    refuse_wide(width, name)
    # Where spaces separate cells, a name of two words would shift all that follow it.
    if width > shape.width and not shape.is_spaced:
        fewest = shape.width
        width = min(width, max(fewest, *map(extent, rest[len(below) :])))
        if unused := list(filter(None, first.cells[width:])):
            notes.append(f"The rows have no cells under {listed(unused)}.")
    return Layout(first.cells[:width], start, start + 1 + len(below), width, fewest, tuple(notes))


def _above_data(records: Sequence[TextRow], shape: Shape) -> list[TextRow]:
    """Return the rows, aligned, down to the first that is plainly data."""

    def is_above(record: TextRow) -> bool:
        is_in_margin = is_commented(record) or (bool(record.cells[0]) and 0 not in shape.used)
        return is_in_margin or len(record.cells) != shape.width or _could_be_title(record, shape)

    end = first_data(record.cells for record in records)
    # A row of units may hold figures too, and so pass for the start of the data.
    rows = records[:-1] if end is None else records[: end + 2]
    return [aligned(record, shape) for record in takewhile(is_above, rows)] if shape.numeric else []


def _under_names(
    top: Sequence[TextRow], rest: Sequence[TextRow], shape: Shape, options: Options
) -> Sequence[TextRow]:
    """Return the further rows of the header."""
    if options.header_rows:
        return rest[: options.header_rows - 1]
    below: list[TextRow] = []
    for record, written in zip(top, rest, strict=False):
        # After the units, one word is enough: the other columns have no remark.
        is_remark = below and sum(map(bool, record.cells)) == 1 and shape.is_named_by(record)
        is_comment = is_commented(record) and not is_figure(record.cells[0])
        is_comment &= not shape.is_sample(written)
        if not (is_remark or is_comment or is_heading(record, shape)):
            break
        below.append(record)
    return below or (rest[:1] if len(rest) > 1 and shape.are_units(rest[0]) else [])


def _count_titles(records: Sequence[TextRow], shape: Shape, header: bool | None) -> int:
    top = list(takewhile(lambda record: _could_be_title(record, shape), records[:-1]))
    spanning = [i for i, record in enumerate(top) if shape.spanned_by(record)]
    spanning = [i for i in spanning if not is_directive(top[i])]
    if spanning and header is not False:
        # Details of an export can be as wide as the table, but an empty row follows them.
        named = [i for i in spanning if shape.is_named_by(top[i])]
        after_gap = [i for i in named if i and top[i].line > top[i - 1].last_line + 1]
        if after_gap or not _is_detail(top[spanning[0]], shape):
            return (after_gap or spanning)[0]
        plain = [i for i in named if not _is_detail(top[i], shape)]
        return (plain or named[-1:] or spanning)[0]
    lone = len(list(takewhile(lambda record: _is_lone_title(record, shape), top)))
    return lone - 1 if header and lone and lone == len(top) else lone


def _is_detail(record: TextRow, shape: Shape) -> bool:
    """Whether it is a poor header: a comment, too wide, or a pair such as "Rows, 600"."""
    is_pair = sum(map(bool, record.cells)) == 2 and not shape.is_named_by(record)
    is_remark = record.cells[0].startswith(("#", "sep="))
    return is_pair or is_remark or extent(record) > shape.width


def _could_be_title(record: TextRow, shape: Shape) -> bool:
    """Whether it may be a title or the header: it is plainly not a whole row of data."""
    cells = shape.numeric_cells(record)
    is_narrow = not shape.spanned_by(record) and sum(map(bool, record.cells)) <= 2
    has_text = any(map(is_word, cells)) or not any(map(is_figure, cells))
    return is_narrow or has_text or shape.is_comment(record) or is_directive(record)


def _is_lone_title(record: TextRow, shape: Shape) -> bool:
    """Whether it is a title even with no header below it, and so cannot be a row with gaps."""
    first, *others = filter(None, record.cells)
    is_single = is_word(first) and not others and len(shape.used) > 1
    is_misplaced = len(record.cells) == 1 or any(shape.numeric_cells(record))
    is_comment = is_directive(record) or (is_commented(record) and len(record.cells) != shape.width)
    return (is_single and is_misplaced) or is_comment or shape.is_comment(record)


def _is_header(first: TextRow, rest: Sequence[TextRow], shape: Shape, where: str) -> bool:
    cells = shape.numeric_cells(first)
    words = [j for j, cell in zip(shape.numeric, cells, strict=False) if is_word(cell)]
    figures = [cell for cell in cells if is_figure(cell)]
    if words and figures:
        doubt = f"column {words[0] + 1} has {first.cells[words[0]][:40]!r} above numbers"
        doubt += f", but the row also holds {figures[0][:40]!r}"
    elif shape.width == len(words) == 1 and re.search(r"(^|\s)-?\d+[.,]\d+(\s|$)", cells[0]):
        doubt = f"{cells[0][:40]!r} holds a number"
    elif (numbering := _numbers_columns(first, figures, rest, shape)) is not False:
        if numbering:
            return True
        doubt = f"{', '.join(figures[:3])} may just number the columns"
    elif shape.numeric or not rest:
        return bool(words) or not shape.numeric
    else:
        columns = list(zip(*(record.cells for record in rest), strict=False))
        if any(cell in below for cell, below in zip(first.cells, columns, strict=False) if cell):
            return False
        if any(len(set(below)) < len(below) for below in columns if all(below)):
            return True
        doubt = "every column holds text"
    raise FileQuestion(
        f"{where}: is this a header or data? Here {doubt}.",
        Answer(Option("header", True), "the row names the columns"),
        Answer(Option("header", False), "the row is a sample"),
        Answer(Option("skip_rows", first.last_line), "the row is a title"),
    )


def _numbers_columns(
    first: TextRow, figures: list[str], rest: Sequence[TextRow], shape: Shape
) -> bool | None:
    """Whether a row such as 0, 1, 2 or 2023, 2024 names the columns, or None if it might."""
    if not (rest and figures and all(re.fullmatch("[0-9]{1,5}", cell) for cell in figures)):
        return False
    numbers = list(map(int, figures))
    rows = (shape.numeric_cells(record) for record in rest)
    columns = list(zip(*(row for row in rows if len(row) == len(shape.numeric)), strict=True))
    columns = columns[-len(figures) :]
    is_unlike = [_has_no_bare_integer(column) for column in columns]
    if _is_run(figures) and numbers[0] == 0:  # What pandas writes for columns without names.
        if not first.cells[0] and (any(is_unlike) or _is_run([each.cells[0] for each in rest])):
            return True
        if len(figures) == 1:
            return None if any(is_unlike) else False
        is_usual = len(figures) == 2 and all(map(tuple.__contains__, columns, figures))
        return True if any(is_unlike) else False if is_usual else None
    if len(figures) == 1 or numbers != sorted(set(numbers)):
        return False
    # Years, wavelengths and the like rise along the row, and nothing below looks like them.
    is_years = 1900 <= numbers[0] <= 2100 and _is_run(figures)
    alike = re.compile(r"(19|20)\d\d" if is_years else r"-?\d+")
    if any(alike.fullmatch(cell) for column in columns for cell in column):
        return False
    return None if is_years or len(rest) >= 10 or all(is_unlike) else False


def _has_no_bare_integer(cells: Sequence[str]) -> bool:
    """Whether whatever wrote this column would not have written a value as a bare "1"."""
    fractions = [re.search(r"[.,](\d+)", cell) for cell in cells if is_figure(cell)]
    digits = [fraction[1] if fraction else "" for fraction in fractions]
    is_padded = any(each.endswith("0") for each in digits)
    is_fine = len(digits) >= 5 and 2 * sum(len(each) > 5 for each in digits) > len(digits)
    return all(digits) and (is_padded or is_fine)


def _is_run(cells: Sequence[str]) -> bool:
    """Whether the cells count up by one."""
    numbers = [int(cell) for cell in cells if re.fullmatch("[0-9]{1,9}", cell)]
    return bool(numbers) and numbers == list(range(numbers[0], numbers[0] + len(cells)))
