"""Which of the rows above the data holds the names of the columns.

A *heading* is a row of names, units or remarks, with words above the numbers. `find_names_row`
takes the names from the last block of headings. Where it finds none, `count_title_rows` says how
many rows are a title, and the next row may be either the header or a sample.
"""

import re
from collections.abc import Sequence
from itertools import dropwhile, takewhile
from typing import NamedTuple

from riskcert.tables.guessing.shape import (
    COMMENT_SIGN,
    Shape,
    filled_cells,
    filled_width,
    find_plain_data,
    is_commented,
    is_directive,
    is_figure,
    is_word,
)
from riskcert.tables.layout import TextRow

# Ways to split names that are not delimited as the data is, in the order in which they are tried.
_AT_DELIMITERS = r"\s*[,;\t]\s*"
_AT_WIDE_GAPS = r"\s{2,}"
_AT_SPACES_BUT_BEFORE_UNITS = r"\s+(?![(\[])"
_AT_SPACES = r"\s+"
# What instruments and laboratories write in place of a reading.
_FAILED_READING = re.compile(
    r"(?i)#.*[!?]|[<>].*|err(or)?|fail(ed)?|fault|bad|invalid|over(flow|load|range)?|ovf|ol|bdl|"
    r"n\.?d\.?|no data|timeout|offline"
)
# What people call a column that numbers or dates the rows.
_NAME_OF_ROW_LABELS = re.compile(r"t|n[or]?\.?|id|index|sample|.*(time|date).*", re.IGNORECASE)
UNDERLINE = re.compile(r"[-=_+:*]*[-=_*]{3}[-=_+:*]*")
# So many rows below a heading are looked at. Looking at all would be slow under a long title.
_ROWS_AHEAD = 8


def align_top_rows(rows: Sequence[TextRow], shape: Shape) -> list[TextRow]:
    """Return the rows above the first that is plainly data, with their cells over the columns."""

    def is_above_data(row: TextRow) -> bool:
        is_in_margin = is_commented(row) or (bool(row.cells[0]) and 0 not in shape.used_columns)
        return is_in_margin or len(row.cells) != shape.width or _could_be_title(row, shape)

    if not shape.numeric_columns:
        return []
    start = find_plain_data(row.cells for row in rows)
    # A row of units may hold figures too, and so pass for the start of the data.
    candidates = rows[:-1] if start is None else rows[: start + 2]
    top = list(takewhile(is_above_data, candidates))
    has_comments = sum(is_commented(row) and not shape.is_sample(row) for row in top) > 1
    return [_align_row(row, shape, has_comments) for row in top]


def _align_row(row: TextRow, shape: Shape, has_comments: bool) -> TextRow:
    """Return a row without its comment sign, and with one cell to a column if it splits so.

    A comment that cannot be the header becomes a bare "#", so that its words count for nothing.
    """
    if is_directive(row):
        return row._replace(cells=["#"])
    cells, text = row.cells, row.text or row.cells[0]
    splits = [_AT_WIDE_GAPS, _AT_SPACES_BUT_BEFORE_UNITS] if shape.splits_at_spaces else []
    # Unless it stands among other comments, "% fat" is a name.
    may_be_name = cells[0] == "#" or (cells[0].startswith("%") and not has_comments)
    if is_commented(row) and not (may_be_name and len(cells) == shape.width):
        first = COMMENT_SIGN.sub("", f"{cells[0]} ", count=1).strip()
        cells = [first, *cells[1:]] if first else cells[1:] or [""]
        cells = [cell.rstrip(",;") for cell in cells]
        text = COMMENT_SIGN.sub("", text, count=1)
        splits = [_AT_DELIMITERS, _AT_WIDE_GAPS, _AT_SPACES_BUT_BEFORE_UNITS, _AT_SPACES]
    if len(cells) == shape.width and shape.fills_columns(bare := row._replace(cells=cells)):
        return bare
    for pieces in (cells, *(re.split(split, text) for split in splits)):
        if len(names := list(filter(None, pieces))) == len(shape.used_columns):
            placed = dict(zip(shape.used_columns, names, strict=True))
            if not all(j < len(cells) and cells[j] == name for j, name in placed.items()):
                cells = [placed.get(j, "") for j in range(shape.width)]
            return row._replace(cells=cells)
    if is_commented(row) and cells != row.cells:
        return row._replace(cells=["#"])
    is_one_name_short = len(cells) == shape.width - 1 == shape.used_columns[-1]
    if is_one_name_short and _omits_row_labels(row, shape):
        return row._replace(cells=["", *cells])
    return row


def _omits_row_labels(row: TextRow, shape: Shape) -> bool:
    """Whether the column without a name is the first, as when R writes a table."""
    labels = shape.columns[0]
    if len(set(labels)) < len(labels) or any(re.fullmatch(r"-?\d*[.,]\d+", x) for x in labels):
        return False
    if row.text.startswith('"'):  # R quotes its names.
        return True
    # Under "id,x", the row 1,2,5 may hold a decimal comma.
    may_be_split = "," in row.text and all(map(str.isdigit, shape.columns[-1]))
    return len(row.cells) > 1 and not (may_be_split or _NAME_OF_ROW_LABELS.fullmatch(row.cells[0]))


def is_heading(row: TextRow, shape: Shape) -> bool:
    """Return whether it holds names, units or remarks, and cannot be a sample that has gaps."""
    if shape.holds_units(row) or UNDERLINE.fullmatch(row.cells[0]):
        return True
    over_numbers = shape.cells_over_numbers(row)
    words = list(filter(is_word, over_numbers))
    if not words or any(map(_FAILED_READING.fullmatch, over_numbers)):
        return False
    if any(is_figure(cell) and not cell.startswith("[") for cell in over_numbers):  # [1] is a unit.
        return False
    pairs = list(zip(row.cells, shape.columns, strict=False))
    if any(is_word(cell) and recurs_below(cell, column) for cell, column in pairs):
        return False
    # Different words make a heading. One word repeated, such as "float,float", is a heading too,
    # unless a label stands beside it: "S1,broken,broken" is a sample.
    has_label = sum(bool(cell) for cell, _ in pairs) > sum(map(bool, over_numbers))
    return len(set(words)) > 1 or (shape.width > 1 and not has_label and len(words) > 1)


def recurs_below(cell: str, column: Sequence[str]) -> bool:
    """Whether it stands in the column too, but for its digits: S1 above S2."""
    return re.sub(r"\d+", "0", cell) in (re.sub(r"\d+", "0", each) for each in column)


def _is_heading_by_place(top: Sequence[TextRow], i: int, shape: Shape) -> bool:
    """Whether row ``i``, which may have too few words for `is_heading`, stands where names do.

    One such place is directly above a row of units. The other is the last row before the data, not
    counting comments. There the row must also stand out: it is a comment itself, or it is the
    file's first and has an empty first cell, or it follows a setting such as "Rate: 5".
    """
    row, below = top[i], top[i + 1 : i + 1 + _ROWS_AHEAD]
    if below and shape.are_adjacent(row, below[0]) and shape.holds_units(below[0]):
        # Units such as A and V may be the names themselves, unless one of them repeats.
        units_repeat = len(set(below[0].cells)) < len(below[0].cells)
        return shape.has_words_over_numbers(row) or (units_repeat and is_word(row.cells[0]))
    if i > 0 and not is_commented(row):
        stands_out = not below and re.search("[:=]", top[i - 1].cells[0]) is not None
    else:
        stands_out = is_commented(row) or not row.cells[0]
    return stands_out and shape.has_words_over_numbers(row) and all(map(is_commented, below))


class _Flaws(NamedTuple):
    """What speaks against a heading as the row of names, from the gravest."""

    is_setting: bool
    is_too_wide: bool
    is_commented: bool
    repeats_names: bool


def find_names_row(top: Sequence[TextRow], shape: Shape) -> int | None:
    """Return which of the rows from `align_top_rows` holds the names, or None if none is sure."""
    block = _find_last_block(top, shape)
    if not block:
        return None

    def holds_units(i: int) -> bool:
        return shape.holds_units(top[i])

    def find_flaws(i: int) -> _Flaws:
        names = filled_cells(top[i])
        is_setting = names[0].endswith((":", "=")) or names[0].startswith("sep=")
        is_too_wide = filled_width(top[i]) > shape.width
        return _Flaws(is_setting, is_too_wide, is_commented(top[i]), len(set(names)) < len(names))

    # The candidates are the block's first run of rows that are not units. In a tie the first wins.
    candidates = list(takewhile(lambda i: not holds_units(i), dropwhile(holds_units, block)))
    candidates = candidates or block
    # Remarks usually stand below the names. But comments, and settings such as "Operator, Al",
    # stand above them, so among those the last candidate should win a tie.
    first = candidates[0]
    continues_title = first > 0 and shape.are_adjacent(top[first - 1], top[first])
    are_settings = shape.width == 2 and (continues_title or len(candidates) > 2)
    if are_settings or all(is_commented(top[i]) for i in candidates):
        candidates.reverse()
    best = min(map(find_flaws, candidates))
    if best.is_setting or best.is_too_wide or best.is_commented:
        # Names such as A and V pass for units, but are better than a title.
        candidates = [*candidates, *block]
    return min(candidates, key=find_flaws)


def _find_last_block(top: Sequence[TextRow], shape: Shape) -> list[int]:
    """Return the rows that could name every column, in the last block that has such a row.

    A block is a run of headings with no gap and no other row between them.
    """
    blocks: list[list[int]] = [[]]
    for i, row in enumerate(top):
        belongs = is_heading(row, shape) or _is_heading_by_place(top, i, shape)
        if not (belongs and i > 0 and shape.are_adjacent(top[i - 1], row)):
            blocks.append([])
        # An underline has no letter or digit.
        if belongs and shape.fills_columns(row) and re.search(r"[^\W_]", "".join(row.cells)):
            blocks[-1].append(i)
    return next(filter(None, reversed(blocks)), [])


def count_title_rows(rows: Sequence[TextRow], shape: Shape, has_header: bool | None) -> int:
    """Return how many rows stand above the one that is the header, or else the first sample."""
    top = list(takewhile(lambda row: _could_be_title(row, shape), rows[:-1]))
    # A row with a cell over every column may be the header. What stands above that is the title.
    full = [i for i, row in enumerate(top) if shape.fills_columns(row) and not is_directive(row)]
    if full and has_header is not False:
        return next((i for i in full if not _is_poor_header(top[i], shape)), full[0])
    # With no header among them, these rows may be samples with gaps, so only sure titles count.
    count = len(list(takewhile(lambda row: _is_surely_title(row, shape), top)))
    # If the user says that there is a header, one of these rows must be left for it.
    return count - 1 if has_header and 0 < count == len(top) else count


def _is_poor_header(row: TextRow, shape: Shape) -> bool:
    """Whether it is a comment, too wide, or a setting such as "Rows, 600"."""
    is_setting = len(filled_cells(row)) == 2 and not shape.has_words_over_numbers(row)
    is_remark = row.cells[0].startswith(("#", "sep="))
    return is_setting or is_remark or filled_width(row) > shape.width


def _could_be_title(row: TextRow, shape: Shape) -> bool:
    """Whether it may be a title or the header: it is plainly not a whole row of data."""
    cells = shape.cells_over_numbers(row)
    is_narrow = not shape.fills_columns(row) and len(filled_cells(row)) <= 2
    has_text = any(map(is_word, cells)) or not any(map(is_figure, cells))
    return is_narrow or has_text or shape.is_hash_comment(row) or is_directive(row)


def _is_surely_title(row: TextRow, shape: Shape) -> bool:
    """Whether it is a title even with no header below it, since it cannot be a row with gaps."""
    first, *others = filled_cells(row)
    is_lone_word = is_word(first) and not others and len(shape.used_columns) > 1
    # A lone word in a column of labels could be a sample whose numbers are all missing.
    is_no_label = len(row.cells) == 1 or any(shape.cells_over_numbers(row))
    is_comment = is_directive(row) or (is_commented(row) and len(row.cells) != shape.width)
    return (is_lone_word and is_no_label) or is_comment or shape.is_hash_comment(row)
