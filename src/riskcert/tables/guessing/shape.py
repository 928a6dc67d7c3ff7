"""What a file's rows of data look like, and how one row above them differs.

A *figure* is a cell that holds a number, a date or an amount. A *word* is any other cell, unless it
is empty or stands for a missing value. A header shows itself by words where the data has figures.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise

from riskcert.tables.layout import TextRow
from riskcert.tables.spelling import MISSING_MARKS

# The manual's limit on the rows of a title.
_LONGEST_TITLE = 5000
# The layout is guessed from this many first rows, or from more if the title is long.
_ROWS_INSPECTED = 60
# A title may hold a row or two of numbers, but seldom this many one below another.
_ROWS_THAT_PROVE_DATA = 5
# So few rows and cells are judged, to keep a file with thousands of columns quick.
_ROWS_THAT_SHOW_SHAPE = 10
_CELLS_THAT_SHOW_DATA = 20
# The largest float has 309 digits. A longer cell is not tried against the pattern.
_LONGEST_FIGURE = 400

# #DIV/0!, #NAME? and the like.
_SHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
# Digits with no letter but an exponent's or an ISO time's; infinity; or Fortran's 1.5D+01.
_FIGURE = re.compile(
    r"[\W_]*\d[\W\d]*([eET][-+−]?\d[\W\d]*Z?)?|[-+]?(inf(inity)?|\d*\.\d*D[-+]?\d+)", re.IGNORECASE
)
# (anything), [anything], a common unit such as kg/m³, or a type.
_UNIT = re.compile(
    r"[(\[].*[)\]]|(([kMGcmµμunh]?([mgsAKWVNJlLt]|Wh|Pa|Hz|bar)|°[CF]?|[%€$£]|h|min|rpm)"
    r"[²³23]?[/·]?){1,2}|(?i:units?:?|deg ?[CFT]?|volts?|amps?|sec(onds?)?|ps[ia]|pp[mb]|"
    r"(float|int)\d*|double)"
)
# One of # % // !, but neither the name "#", nor a name such as "%RH", nor a spreadsheet's error.
COMMENT_SIGN = re.compile(
    rf'(?!{_SHEET_ERROR.pattern}|#N/[ADV]|#NV\b)(#+|%+(?![A-Z]\w{{0,2}}\b)|//|!)(?![,;|"]|$)\s*'
)
_DIRECTIVE = re.compile(r"@(\w* |data$)")


class Shape:
    """What the data looks like, judged by the last of a file's first rows.

    Attributes:
        splits_at_spaces: Whether spaces separate the cells.
        line_step: How many lines the rows are apart: 2 in a double-spaced file.
        width: The commonest number of cells.
        columns: The cells of the rows that have that width, column by column.
        used_columns: The indices of the columns that are not empty.
        numeric_columns: The indices of those that have figures, and no more words than figures.
    """

    def __init__(self, rows: Sequence[TextRow], splits_at_spaces: bool) -> None:
        self.splits_at_spaces = splits_at_spaces
        data = rows[len(rows) // 2 :][-_ROWS_THAT_SHOW_SHAPE:]
        self.line_step = min((b.line - a.last_line for a, b in pairwise(data)), default=1)
        widths = Counter(len(row.cells) for row in data)
        self.width = max(widths, key=lambda width: (widths[width], width))
        whole_rows = [row.cells for row in data if len(row.cells) == self.width]
        self.columns = list(zip(*whole_rows, strict=True))
        self.used_columns = [j for j, cells in enumerate(self.columns) if any(cells)]
        self.numeric_columns = [j for j in self.used_columns if _are_figures(self.columns[j])]

    def are_adjacent(self, upper: TextRow, lower: TextRow) -> bool:
        """Return whether two rows are no farther apart than those of the data."""
        return lower.line - upper.last_line <= self.line_step

    def fills_columns(self, row: TextRow) -> bool:
        """Return whether it has a cell above each used column. The first often has no name."""
        if self.is_hash_comment(row):
            return False
        named = self.used_columns[1:] or self.used_columns
        return named[-1] < filled_width(row) and all(row.cells[j] for j in named)

    def cells_over_numbers(self, row: TextRow) -> list[str]:
        """Return its cells in the numeric columns."""
        return [row.cells[j] for j in self.numeric_columns if j < len(row.cells)]

    def has_words_over_numbers(self, row: TextRow) -> bool:
        """Return whether it has cells in the numeric columns, and all of them are words."""
        cells = list(filter(None, self.cells_over_numbers(row)))
        return bool(cells) and all(map(is_word, cells))

    def holds_units(self, row: TextRow) -> bool:
        """Return whether it holds only units or "-" for none, and one of them above numbers."""
        cells = [cell for cell in row.cells if cell not in ("", "-")]
        is_over_numbers = any(cell == "-" or is_word(cell) for cell in self.cells_over_numbers(row))
        return is_over_numbers and all(is_word(cell) and _UNIT.fullmatch(cell) for cell in cells)

    def has_some_units(self, row: TextRow) -> bool:
        """Return whether half of its words above numbers are units, or it `holds_units`."""
        words = list(filter(is_word, self.cells_over_numbers(row)))
        units = [word for word in words if _UNIT.fullmatch(word) or re.search(r"[/^°%]", word)]
        return 0 < len(words) <= 2 * len(units) or self.holds_units(row)

    def is_hash_comment(self, row: TextRow) -> bool:
        """Return whether it starts with #, and has not the width of the data."""
        return row.cells[0].startswith("#") and len(row.cells) != self.width

    def is_sample(self, row: TextRow) -> bool:
        """Return whether it is data, though its first cell may start as a comment does: #A7."""
        is_disabled = 0 in self.numeric_columns and re.match(r"[#%/!]+\s", row.text)
        if len(row.cells) != self.width or is_disabled:
            return False
        return any(map(is_figure, self.cells_over_numbers(row)))


def find_plain_data(rows: Iterable[Sequence[str]]) -> int | None:
    """Return the index at which a run of rows starts that are plainly data, if one does."""
    run = 0
    for index, cells in enumerate(islice(rows, _LONGEST_TITLE)):
        figures = [is_figure(cell) for cell in cells[:_CELLS_THAT_SHOW_DATA] if cell]
        is_data = (sum(figures) > 1 or all(figures)) and not cells[0].startswith(("#", "%"))
        run = run + 1 if is_data else 0
        if run == _ROWS_THAT_PROVE_DATA:
            return index + 1 - run
    return None


def count_rows_to_inspect(rows: Iterable[Sequence[str]]) -> int:
    """Return how many of the first rows show the layout, however long a title they start with."""
    return max(_ROWS_INSPECTED, (find_plain_data(rows) or 0) + _ROWS_INSPECTED // 2)


def filled_width(row: TextRow) -> int:
    """Return the number of its cells, up to the last that is filled."""
    return max((j + 1 for j, cell in enumerate(row.cells) if cell), default=0)


def filled_cells(row: TextRow) -> list[str]:
    """Return its cells that are not empty."""
    return list(filter(None, row.cells))


def is_commented(row: TextRow) -> bool:
    """Return whether it starts with a comment sign, or is a directive."""
    return is_directive(row) or COMMENT_SIGN.match(row.text or row.cells[0]) is not None


def is_directive(row: TextRow) -> bool:
    """Return whether it is a line such as "@attribute x real" or "@data", as in an ARFF file."""
    return _DIRECTIVE.match(row.text) is not None


def is_figure(cell: str) -> bool:
    """Return whether it is a number, a date or an amount."""
    return len(cell) < _LONGEST_FIGURE and _FIGURE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """Return whether it is neither a figure nor a mark for a missing one."""
    is_gap = not cell or cell.lower() in MISSING_MARKS or _SHEET_ERROR.fullmatch(cell)
    return not is_gap and not is_figure(cell)


def _are_figures(cells: Sequence[str]) -> bool:
    figures = sum(map(is_figure, cells))
    return figures == len(cells) or (figures > 0 and figures >= sum(map(is_word, cells)))
