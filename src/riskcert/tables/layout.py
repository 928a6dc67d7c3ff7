"""Where a table starts: the titles above it, its header and its first row."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from riskcert.errors import FileError
from riskcert.tables.options import Options
from riskcert.tables.spelling import MISSING_MARKS
from riskcert.tables.table import listed

RECORDS_SEEN = 60
MAX_COLUMNS = 50_000

# What a header's second row holds: (anything), [anything], or a common unit such as kg/m³.
_UNIT = re.compile(
    r"[(\[].*[)\]]|(([kMGcmµμunh]?([mgsAKWVNJlLt]|Wh|Pa|Hz|bar)|°[CF]?|[%€$£]|h|min|rpm)"
    r"[²³23]?[/·]?){1,2}"
)
_SHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
# Numbers, dates and amounts: digits with no letter but an exponent's, or an ISO time's.
_FIGURE = re.compile(r"[\W_]*\d[\W\d]*([eET][-+−]?\d[\W\d]*Z?)?|[-+]?inf(inity)?", re.IGNORECASE)


class TextRow(NamedTuple):
    """The stripped cells of a row that is not empty, and its first and last lines."""

    line: int
    last_line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    """The header, the index of the first record of data, and what was skipped above it."""

    names: list[str] | None
    start: int
    width: int
    notes: tuple[str, ...]


def find_layout(records: Sequence[TextRow], name: str, options: Options) -> Layout:
    """Return the layout that the first ``records`` of a file show, or ask where they do not."""
    if not records:
        raise FileError(f"{name} has no rows.")
    # A user's own mark for a missing cell is not a word that could name a column.
    seen = [
        record._replace(cells=["NA" if cell in options.missing else cell for cell in record.cells])
        for record in records
    ]
    shape = _Shape(seen)
    refuse_wide(shape.width, name)
    start = 0 if options.skip_rows is not None else _count_titles(seen, shape, options.header)
    notes = []
    if start:
        notes.append(f"Skipped the title above the table, down to row {seen[start - 1].last_line}.")
    first, rest = seen[start], seen[start + 1 :]
    where = f"{name}, row {first.line}"
    has_header = _is_header(first, rest, shape, where) if options.header is None else options.header
    if not has_header:
        return Layout(None, start, shape.width, tuple(notes))
    if not rest:
        raise FileError(f"{name} has a header, but no rows.")
    names, body = records[start].cells, start + 1
    if len(rest) > 1 and shape.are_units(rest[0]):
        units = listed(list(filter(None, rest[0].cells)))
        notes.append(f"Skipped the units in row {rest[0].line}: {units}.")
        body += 1
    width = max(_extent(first), min(len(names), shape.width))
    refuse_wide(width, name)
    return Layout(names[:width], body, width, tuple(notes))


def refuse_wide(width: int, name: str) -> None:
    """Refuse a table with more than `MAX_COLUMNS` columns."""
    if width > MAX_COLUMNS:
        raise FileError(f"{name} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")


class _Shape:
    """What the rows of data look like, judged from the lower half of the records."""

    def __init__(self, records: Sequence[TextRow]) -> None:
        lower = records[len(records) // 2 :][-10:]
        lengths = Counter(len(record.cells) for record in lower)
        self.width = max(lengths, key=lambda length: (lengths[length], length))
        rows = [record.cells for record in lower if len(record.cells) == self.width]
        columns = list(zip(*rows, strict=True))
        self.used = [j for j, cells in enumerate(columns) if any(cells)]
        self.numeric = [j for j in self.used if _mostly_figures(columns[j])]

    def spanned_by(self, record: TextRow) -> bool:
        """Whether it could name every column. A column of row labels often has no name."""
        if self.is_comment(record):
            return False
        named = self.used[1:] or self.used
        return named[-1] < _extent(record) and all(record.cells[j] for j in named)

    def is_named_by(self, record: TextRow) -> bool:
        """Whether it has words above the columns of numbers, of which there are some."""
        cells = list(filter(None, self.numeric_cells(record)))
        return bool(cells) and all(map(_is_word, cells))

    def are_units(self, record: TextRow) -> bool:
        """Whether it holds nothing but units, and one of them above a column of numbers."""
        cells = [cell for cell in record.cells if cell not in ("", "-")]
        is_over_numbers = any(cell == "-" or _is_word(cell) for cell in self.numeric_cells(record))
        return is_over_numbers and all(_is_word(cell) and _UNIT.fullmatch(cell) for cell in cells)

    def is_detail(self, record: TextRow) -> bool:
        """Whether it is a poor header: a comment, too wide, or a pair such as "Rows, 600"."""
        is_pair = sum(map(bool, record.cells)) == 2 and not self.is_named_by(record)
        is_remark = record.cells[0].startswith(("#", "sep="))
        return is_pair or is_remark or _extent(record) > self.width

    def is_comment(self, record: TextRow) -> bool:
        return record.cells[0].startswith("#") and len(record.cells) != self.width

    def numeric_cells(self, record: TextRow) -> list[str]:
        return [record.cells[j] for j in self.numeric if j < len(record.cells)]


def _count_titles(records: Sequence[TextRow], shape: _Shape, header: bool | None) -> int:
    top = list(takewhile(lambda record: _could_be_title(record, shape), records[:-1]))
    spanning = [i for i, record in enumerate(top) if shape.spanned_by(record)]
    if spanning and header is not False:
        # Details of an export can be as wide as the table, but an empty row follows them.
        named = [i for i in spanning if shape.is_named_by(top[i])]
        after_gap = [i for i in named if i and top[i].line > top[i - 1].last_line + 1]
        if after_gap or not shape.is_detail(top[spanning[0]]):
            return (after_gap or spanning)[0]
        plain = [i for i in named if not shape.is_detail(top[i])]
        return (plain or named[-1:] or spanning)[0]
    lone = len(list(takewhile(lambda record: _is_lone_title(record, shape), top)))
    return lone - 1 if header and lone and lone == len(top) else lone


def _could_be_title(record: TextRow, shape: _Shape) -> bool:
    """Whether it may be a title or the header: it is plainly not a whole row of data."""
    cells = shape.numeric_cells(record)
    is_narrow = not shape.spanned_by(record) and sum(map(bool, record.cells)) <= 2
    has_text = any(map(_is_word, cells)) or not any(map(_is_figure, cells))
    return is_narrow or has_text or shape.is_comment(record)


def _is_lone_title(record: TextRow, shape: _Shape) -> bool:
    """Whether it is a title even with no header below it, and so cannot be a row with gaps."""
    first, *others = filter(None, record.cells)
    is_single = _is_word(first) and not others and len(shape.used) > 1
    is_misplaced = len(record.cells) == 1 or any(shape.numeric_cells(record))
    return (is_single and is_misplaced) or shape.is_comment(record)


def _is_header(first: TextRow, rest: Sequence[TextRow], shape: _Shape, where: str) -> bool:
    cells = shape.numeric_cells(first)
    words = [j for j, cell in zip(shape.numeric, cells, strict=False) if _is_word(cell)]
    figures = [cell for cell in cells if _is_figure(cell)]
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
    raise FileError(
        f"{where}: is this a header or data? Here {doubt}. Say which with --header or "
        "--no-header, or skip a title with --skip-rows."
    )


def _numbers_columns(
    first: TextRow, figures: list[str], rest: Sequence[TextRow], shape: _Shape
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
    fractions = [re.search(r"[.,](\d+)", cell) for cell in cells if _is_figure(cell)]
    digits = [fraction[1] if fraction else "" for fraction in fractions]
    is_padded = any(each.endswith("0") for each in digits)
    is_fine = len(digits) >= 5 and 2 * sum(len(each) > 5 for each in digits) > len(digits)
    return all(digits) and (is_padded or is_fine)


def _is_run(cells: Sequence[str]) -> bool:
    """Whether the cells count up by one."""
    numbers = [int(cell) for cell in cells if re.fullmatch("[0-9]{1,9}", cell)]
    return bool(numbers) and numbers == list(range(numbers[0], numbers[0] + len(cells)))


def _extent(record: TextRow) -> int:
    return max(j for j, cell in enumerate(record.cells) if cell) + 1


def _mostly_figures(cells: Sequence[str]) -> bool:
    figures = sum(map(_is_figure, cells))
    return figures == len(cells) or 0 < figures >= sum(map(_is_word, cells))


def _is_figure(cell: str) -> bool:
    return len(cell) < 400 and _FIGURE.fullmatch(cell) is not None


def _is_word(cell: str) -> bool:
    is_gap = not cell or cell.lower() in MISSING_MARKS or _SHEET_ERROR.fullmatch(cell)
    return not is_gap and not _is_figure(cell)
