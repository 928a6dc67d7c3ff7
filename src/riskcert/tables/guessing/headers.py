"""Headers of several rows, behind a comment sign, or out of line with the rows below."""

import re
from collections.abc import Sequence
from itertools import dropwhile, takewhile

from riskcert.tables.guessing.shape import SHEET_ERROR, Shape, extent, is_figure, is_word
from riskcert.tables.layout import TextRow

# Neither the name "#", nor one such as "%RH", nor a spreadsheet's error.
_COMMENT = re.compile(
    rf'(?!{SHEET_ERROR.pattern}|#N/[ADV]|#NV\b)(#+|%+(?![A-Z]\w{{0,2}}\b)|//|!)(?![,;|"]|$)\s*'
)
_DIRECTIVE = re.compile(r"@(\w* |data$)")
# Ways to split names that are not written like the rows. A unit in brackets stays with its name.
_SPLITS = (r"\s*[,;\t]\s*", r"\s{2,}", r"\s+(?![(\[])", r"\s+")
# What instruments and laboratories write in place of a reading.
_FAILURE = re.compile(
    r"#.*[!?]|[<>].*|err(or)?|fail(ed)?|fault|bad|invalid|over(flow|load|range)?|ovf|ol|bdl|"
    r"n\.?d\.?|no data|timeout|offline",
    re.IGNORECASE,
)
_NAMES_ROWS = re.compile(r"t|n[or]?\.?|id|index|sample|.*(time|date).*", re.IGNORECASE)


def aligned(record: TextRow, shape: Shape) -> TextRow:
    """Return a row from above the data without its comment sign, and with a cell to a column."""
    cells, text = record.cells, record.text or record.cells[0]
    if is_directive(record):
        return record._replace(cells=["#"])
    splits: Sequence[str] = _SPLITS[1:3] if shape.is_spaced else ()
    if is_commented(record) and not (cells[0] == "#" and len(cells) == shape.width):
        first = _COMMENT.sub("", f"{cells[0]} ", count=1).strip()
        cells = [first, *cells[1:]] if first else cells[1:] or [""]
        cells = [cell.rstrip(",;") for cell in cells]
        text, splits = _COMMENT.sub("", text, count=1), _SPLITS
    if len(cells) == shape.width and shape.spanned_by(bare := record._replace(cells=cells)):
        return bare
    for names in (cells, *(re.split(split, text) for split in splits)):
        if len(names := list(filter(None, names))) == len(shape.used):
            placed = dict(zip(shape.used, names, strict=True))
            in_line = all(j < len(cells) and cells[j] == name for j, name in placed.items())
            cells = cells if in_line else [placed.get(j, "") for j in range(shape.width)]
            return record._replace(cells=cells)
    if is_commented(record) and cells != record.cells:
        return record._replace(cells=["#"])  # It is no header, so its words do not matter.
    if len(cells) == shape.width - 1 == shape.used[-1] and _omits_row_labels(record, shape):
        return record._replace(cells=["", *cells])
    return record


def is_commented(record: TextRow) -> bool:
    """Return whether it starts with a comment sign."""
    return is_directive(record) or _COMMENT.match(record.text or record.cells[0]) is not None


def is_directive(record: TextRow) -> bool:
    """Return whether it is a line such as "@attribute x real" or "@data"."""
    return _DIRECTIVE.match(record.text) is not None


def _omits_row_labels(record: TextRow, shape: Shape) -> bool:
    """Whether the column without a name is the first, as when R writes a table."""
    labels = shape.columns[0]
    if len(set(labels)) < len(labels) or any(re.fullmatch(r"-?\d*[.,]\d+", x) for x in labels):
        return False
    if record.text.startswith('"'):
        return True
    # Under "id,x", the row 1,2,5 may hold a decimal comma.
    may_be_split = "," in record.text and all(map(str.isdigit, shape.columns[-1]))
    return len(record.cells) > 1 and not (may_be_split or _NAMES_ROWS.fullmatch(record.cells[0]))


def is_heading(record: TextRow, shape: Shape) -> bool:
    """Return whether it holds names, units or remarks, and cannot be a sample that has gaps."""
    if shape.are_units(record) or re.fullmatch(r"[-=_+:*]*[-=_*]{3}[-=_+:*]*", record.cells[0]):
        return True
    numeric = shape.numeric_cells(record)
    words = list(filter(is_word, numeric))
    if not words or any(map(_FAILURE.fullmatch, numeric)):
        return False
    if any(is_figure(cell) and not cell.startswith("[") for cell in numeric):
        return False
    pairs = list(zip(record.cells, shape.columns, strict=False))
    if any(is_word(cell) and _is_like(cell, below) for cell, below in pairs):
        return False
    is_labelled = sum(bool(cell) for cell, _ in pairs) > sum(map(bool, numeric))
    return len(set(words)) > 1 or (shape.width > 1 and not is_labelled and len(words) > 1)


def _is_like(cell: str, column: Sequence[str]) -> bool:
    """Whether it stands in the column too, but for its digits: S1 above S2."""
    return re.sub(r"\d+", "0", cell) in (re.sub(r"\d+", "0", each) for each in column)


def _has_one_name(top: Sequence[TextRow], i: int, shape: Shape) -> bool:
    """Whether a row with too few words to be a heading by itself is one by where it stands."""
    record, below = top[i], top[i + 1 : i + 9]
    if below and shape.adjoin(record, below[0]) and shape.are_units(below[0]):
        are_no_names = len(set(below[0].cells)) < len(below[0].cells)
        return shape.is_named_by(record) or (are_no_names and is_word(record.cells[0]))
    if i and not is_commented(record):
        is_apart = not below and re.search("[:=]", top[i - 1].cells[0]) is not None
    else:
        is_apart = is_commented(record) or not record.cells[0]
    return is_apart and shape.is_named_by(record) and all(map(is_commented, below))


def names_row(top: Sequence[TextRow], shape: Shape) -> int | None:
    """Return which of the aligned rows above the data holds the names, if that is plain.

    The header is the last block of headings that has names for all columns.
    """
    blocks: list[list[int]] = [[]]
    for i, record in enumerate(top):
        belongs = is_heading(record, shape) or _has_one_name(top, i, shape)
        if not (belongs and i and shape.adjoin(top[i - 1], record)):
            blocks.append([])
        if belongs and shape.spanned_by(record) and re.search(r"[^\W_]", "".join(record.cells)):
            blocks[-1].append(i)
    block = next(filter(None, reversed(blocks)), None)
    if block is None:
        return None

    def are_units(i: int) -> bool:
        return shape.are_units(top[i])

    def faults(i: int) -> tuple[bool, ...]:
        names = list(filter(None, top[i].cells))
        is_fact = names[0].endswith((":", "=")) or names[0].startswith("sep=")
        is_wide = extent(top[i]) > shape.width
        return is_fact, is_wide, is_commented(top[i]), len(set(names)) < len(names)

    rows = list(takewhile(lambda i: not are_units(i), dropwhile(are_units, block))) or block
    # Names come before units and remarks. But comments, and pairs such as "Operator, Al" in a
    # list of facts, come before names.
    is_in_list = rows[0] > 0 and shape.adjoin(top[rows[0] - 1], top[rows[0]])
    are_facts = shape.width == 2 and (is_in_list or len(rows) > 2)
    if are_facts or all(is_commented(top[i]) for i in rows):
        rows.reverse()
    # Names such as A and V pass for units, but are better than a title.
    return min(rows if not any(min(map(faults, rows))[:3]) else [*rows, *block], key=faults)
