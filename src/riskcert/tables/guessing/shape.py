"""What the rows of data look like, and how a row above them differs."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise

from riskcert.tables.layout import TextRow
from riskcert.tables.spelling import MISSING_MARKS

LONGEST_TITLE = 5000
_RECORDS_SEEN = 60
_RUN_OF_DATA = 5

SHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
# Numbers, dates and amounts: digits with no letter but an exponent's, or an ISO time's.
_FIGURE = re.compile(
    r"[\W_]*\d[\W\d]*([eET][-+−]?\d[\W\d]*Z?)?|[-+]?(inf(inity)?|\d*\.\d*D[-+]?\d+)", re.IGNORECASE
)
# (anything), [anything], or a common unit such as kg/m³.
_UNIT = re.compile(
    r"[(\[].*[)\]]|(([kMGcmµμunh]?([mgsAKWVNJlLt]|Wh|Pa|Hz|bar)|°[CF]?|[%€$£]|h|min|rpm)"
    r"[²³23]?[/·]?){1,2}|(?i:units?:?|deg ?[CFT]?|volts?|amps?|sec(onds?)?|ps[ia]|pp[mb])"
)


class Shape:
    """The usual width of the last records, and which of their columns are used and numeric."""

    def __init__(self, records: Sequence[TextRow], is_spaced: bool) -> None:
        self.is_spaced = is_spaced  # Whether spaces separate the cells.
        lower = records[len(records) // 2 :][-10:]
        self.spacing = min((b.line - a.last_line for a, b in pairwise(lower)), default=1)
        lengths = Counter(len(record.cells) for record in lower)
        self.width = max(lengths, key=lambda length: (lengths[length], length))
        rows = [record.cells for record in lower if len(record.cells) == self.width]
        self.columns = list(zip(*rows, strict=True))
        self.used = [j for j, cells in enumerate(self.columns) if any(cells)]
        self.numeric = [j for j in self.used if _mostly_figures(self.columns[j])]

    def adjoin(self, upper: TextRow, lower: TextRow) -> bool:
        """Whether two rows are no farther apart than those of the data."""
        return lower.line - upper.last_line <= self.spacing

    def spanned_by(self, record: TextRow) -> bool:
        """Whether it could name every column. A column of row labels often has no name."""
        if self.is_comment(record):
            return False
        named = self.used[1:] or self.used
        return named[-1] < extent(record) and all(record.cells[j] for j in named)

    def is_named_by(self, record: TextRow) -> bool:
        """Whether it has words above the columns of numbers, of which there are some."""
        cells = list(filter(None, self.numeric_cells(record)))
        return bool(cells) and all(map(is_word, cells))

    def are_units(self, record: TextRow) -> bool:
        """Whether it holds nothing but units, and one of them above a column of numbers."""
        cells = [cell for cell in record.cells if cell not in ("", "-")]
        is_over_numbers = any(cell == "-" or is_word(cell) for cell in self.numeric_cells(record))
        return is_over_numbers and all(is_word(cell) and _UNIT.fullmatch(cell) for cell in cells)

    def is_comment(self, record: TextRow) -> bool:
        """Whether it starts with #, and has not the width of a row."""
        return record.cells[0].startswith("#") and len(record.cells) != self.width

    def is_sample(self, record: TextRow) -> bool:
        """Whether it is a row of data, though its first cell may start as a comment does: #A7."""
        if len(record.cells) != self.width or re.match(r"[#%/!]+\s", record.text):
            return False
        return any(is_figure(record.cells[j]) for j in self.numeric)

    def numeric_cells(self, record: TextRow) -> list[str]:
        """Return its cells in the columns of numbers."""
        return [record.cells[j] for j in self.numeric if j < len(record.cells)]


def first_data(rows: Iterable[Sequence[str]]) -> int | None:
    """Return the index of the first of several rows in a row that are plainly data."""
    run = 0
    for index, cells in enumerate(islice(rows, LONGEST_TITLE)):
        figures = [is_figure(cell) for cell in cells[:20] if cell]
        is_data = (sum(figures) > 1 or all(figures)) and not cells[0].startswith(("#", "%"))
        if (run := run + 1 if is_data else 0) == _RUN_OF_DATA:
            return index + 1 - run
    return None


def records_needed(rows: Iterable[Sequence[str]]) -> int:
    """Return how many of the first rows show the layout, however long a title they start with."""
    return max(_RECORDS_SEEN, (first_data(rows) or 0) + _RECORDS_SEEN // 2)


def extent(record: TextRow) -> int:
    """Return the number of its cells, up to the last that is filled."""
    return max((j + 1 for j, cell in enumerate(record.cells) if cell), default=0)


def is_figure(cell: str) -> bool:
    """Return whether it is a number, a date or an amount."""
    return len(cell) < 400 and _FIGURE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """Return whether it is neither a figure nor a mark for a missing one."""
    is_gap = not cell or cell.lower() in MISSING_MARKS or SHEET_ERROR.fullmatch(cell)
    return not is_gap and not is_figure(cell)


def _mostly_figures(cells: Sequence[str]) -> bool:
    figures = sum(map(is_figure, cells))
    return figures == len(cells) or 0 < figures >= sum(map(is_word, cells))
