"""How a text file is written: its encoding, its delimiter and its decimal mark."""

import codecs
import io
import re
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import BinaryIO

import msgspec
import numpy as np
import polars as pl

from riskcert.errors import Answer, FileError, FileQuestion, Option
from riskcert.tables import spelling
from riskcert.tables.cells import drop_empty_rows, make_column_names
from riskcert.tables.guessing.decimals import guess_decimal
from riskcert.tables.guessing.layout import guess_layout
from riskcert.tables.guessing.shape import count_rows_to_inspect, find_plain_data, is_figure
from riskcert.tables.layout import TextRow
from riskcert.tables.options import Decimal, Options
from riskcert.tables.table import Table
from riskcert.tables.text import OTHER_ENCODING, Text, read_text

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
# A table has too few letters to tell code pages apart: chardet would take £ for a Polish Ł.
_CODE_PAGE = "cp1252"
# The encoding is judged by one block of this size, so that a long file takes chardet no longer.
_BLOCK_BYTES = 2**17

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# For a file of one column: a character that its lines do not hold.
_NO_DELIMITER = "\x1f"
# The delimiter is judged by this much text, since CleverCSV's time grows quickly with it.
_LINES_JUDGED = 30
_CHARACTERS_JUDGED = 20_000

# A whole quoted cell. If it holds a line break, its second line is no row.
_QUOTED_CELL = re.compile(r'(^|[,;\t|] ?)"(?:[^"]|"")*+"(?=[,;\t|]|$)', re.MULTILINE)
_NUMBER = re.compile(r"[-+]?[.,\d]+([eEdD][-+]?\d+)?|nan?", re.IGNORECASE)
_COMMA_NUMBER = re.compile(r"[-+]?\d+(,\d+([eE][-+]?\d+)?)?")
# -0,5 and 3,05 and 1,5e3: nobody writes two integers so.
_NO_PAIR_OF_INTEGERS = re.compile(r"^-0,|,(0\d|\d+[eE])")
# 950 and 1.684 and 12.000.000.
_GROUPED_BY_POINTS = re.compile(r"-?(0|[1-9]\d{0,2}(\.\d{3})*)")


def guess_text(file: BinaryIO, name: str, given: Options, raw: bool) -> tuple[Table, Options]:
    """Return the cells of a text file, and the options with its decimal mark and its code page.

    Unless the cells must stay ``raw``, columns of plain numbers may come as Float64.
    """
    encoding = given.encoding or _guess_encoding(file, name, given.code_page)
    # UTF-8 is read where it lies: a copy would take half as long as parsing it.
    if encoding not in ("utf-8", "utf-8-sig") or given.skip_footer:
        file.seek(0)
        content = as_utf8(file.read(), name, encoding)
        if given.skip_footer:
            content = b"\n".join(content.rstrip().splitlines()[: -given.skip_footer])
        file = io.BytesIO(content)
    table, decimal = _guess_utf8(Text(file, name), given, raw)
    code_page = None if encoding.lower().startswith("utf") else encoding
    if code_page and not given.encoding:
        note = (f"Decoded as {encoding}; ", Option("encoding"), " names another.")
        table = table.with_notes(note)
    return table, msgspec.structs.replace(given, decimal=decimal, code_page=code_page)


def _guess_utf8(text: Text, given: Options, raw: bool) -> tuple[Table, Decimal | None]:
    """Return the cells, and the decimal mark if the first rows show one."""
    text, head = _split_first_rows(text, given)
    layout = guess_layout(head, text.name, given, splits_at_spaces=text.delimiter == " ")
    first_rows = [row.cells for row in text.fit_rows(head[layout.data_start :], layout)]
    if not first_rows:
        raise FileError(f"{text.name} has no rows.")
    sample = pl.Series([cell for cells in first_rows for cell in cells])
    decimal, as_text = given.decimal, raw or bool(given.text)
    if not (decimal or as_text) and sample.str.contains(r"^[^\p{L}]*\d,\d").any():
        # Parsing hides the marks, so unless the first rows settle the matter it waits for all rows.
        names = make_column_names(layout.names, layout.width)
        frame = pl.DataFrame(first_rows, names, orient="row")
        first = Table(frame, text.name, np.arange(0), has_header=layout.names is not None)
        used = {*map(first.find, given.columns or names)} - {*map(first.find, given.exclude)}
        decimal = guess_decimal(column for column in frame if column.name in used)
        as_text = decimal is None
    table = read_text(text, layout, head[layout.data_start], None if as_text else sample, decimal)
    if layout.names and not any(map(is_figure, layout.names)):
        header = head[layout.header_start : layout.data_start]
        table = replace(table, frame=_blank_repeated_header(table.frame, header))
    if decimal is None and text.delimiter != "," and not raw:
        for column, first_cells in zip(table.frame, zip(*first_rows, strict=True), strict=True):
            _ask_about_thousands_points(column, first_cells, text.name)
    return drop_empty_rows(table), decimal


def as_utf8(content: bytes, name: str, encoding: str | None = None) -> bytes:
    """Return a text file in UTF-8 without a byte-order mark. The ``encoding`` may be guessed."""
    encoding = encoding or _guess_encoding(io.BytesIO(content), name, None)
    try:
        return content.decode(encoding).removeprefix("\ufeff").encode()
    except (LookupError, ValueError) as error:
        seen = f"Cannot read {name} as {encoding}: {error}. Save it as UTF-8."
        raise FileQuestion(seen, OTHER_ENCODING) from error


def _guess_encoding(file: BinaryIO, name: str, code_page: str | None) -> str:
    """Return chardet's choice among Unicode and ``code_page``, or else Windows-1252."""
    blocks = iter(lambda: file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES), b"")
    if not (content := next((b for b in blocks if not b.isascii() or b"\0" in b), b"")):
        return "utf-8"
    import chardet

    among = (*_UNICODE, code_page or _CODE_PAGE)
    try:
        found = chardet.detect(content, include_encodings=among, max_bytes=len(content))["encoding"]
    except ValueError as error:
        seen = f"Cannot tell the encoding of {name}: {error}."
        raise FileQuestion(seen, OTHER_ENCODING) from error
    if found is None:
        raise FileError(f"{name} is not text, nor of another format that riskcert reads.")
    return codecs.lookup(found).name.replace("ascii", "utf-8")


def _split_first_rows(text: Text, given: Options) -> tuple[Text, list[TextRow]]:
    """Return the file with its delimiter, and enough of its first rows to show its layout."""
    skipped = given.skip_rows or 0
    count = count_rows_to_inspect(filter(any, map(_split_roughly, text.lines(skipped))))
    numbered = enumerate(text.lines(skipped), skipped + 1)
    filled = ((number, line.strip(" \r\n")) for number, line in numbered if not line.isspace())
    lines = dict(islice(filled, count))
    delimiter = given.delimiter or _guess_delimiter(lines, text.name, given)
    file = io.BytesIO(_collapse_blanks(text.content())) if delimiter == " " else text.file
    text = Text(file, text.name, delimiter)
    rows = islice(text.rows(skipped), count)
    return text, [row._replace(text=lines.get(row.line, "")) for row in rows]


def _split_roughly(line: str) -> list[str]:
    """Return a line's first cells before the delimiter is known: enough to tell title from data."""
    line = line[:2000]
    mark = next((mark for mark in "\t;|," if mark in line), None)
    cells = [cell.strip('" \t\r\n') for cell in line.split(mark)]
    # Words and numbers with only spaces between them, such as "Gain 2: 1.5", are one sentence.
    return cells if mark or not cells or is_figure(cells[0]) else [line.strip()]


def _collapse_blanks(content: bytes) -> bytes:
    """Return text whose columns were aligned with blanks, with one space between cells."""
    if any(blanks in content for blanks in (b"  ", b"\t", b" \n", b" \r", b"\n ")):
        return b"\n".join(b" ".join(line.split()) for line in content.splitlines())
    return content.lstrip(b" ")


def _guess_delimiter(numbered: dict[int, str], name: str, given: Options) -> str:
    """Return the delimiter of the first lines, given by number. A space stands for any blanks."""
    lines = [line[:_CHARACTERS_JUDGED] for line in numbered.values()]
    if any(line.count('"') % 2 for line in lines):
        lines = _QUOTED_CELL.sub(r'\1"text"', "\n".join(lines)).split("\n")
    # The lower half holds data, unless a long title stands above a short table.
    data = lines[len(lines) // 2 :][-_LINES_JUDGED:]
    data = data[find_plain_data(map(_split_roughly, data)) :]
    candidates = [mark for mark in _DELIMITERS if any(mark in line for line in data)]
    # A comma can be both the decimal mark and the delimiter only if numbers are quoted.
    if given.decimal == "," and "," in candidates and not any('"' in line for line in data):
        candidates.remove(",")
    if not candidates:
        return " " if data and _is_split_by_spaces(lines[0], data) else _NO_DELIMITER
    if _is_aligned_by_blanks(data, candidates):
        return " "
    if candidates == [","] and given.decimal is None:
        is_title = min(numbered) + 1 not in numbered  # A blank line follows the first.
        if _is_one_column_with_commas(lines[1:] if is_title and lines[1:] else lines, name):
            return _NO_DELIMITER
    return candidates[0] if len(candidates) == 1 else _pick_most_consistent(data, candidates, name)


def _is_split_by_spaces(first_line: str, data: list[str]) -> bool:
    """Whether spaces separate numbers, and perhaps labels, rather than the words of a text."""
    rows = [re.findall(r'"[^"]*"|\S+', line) for line in data]
    cells = [cell for row in rows for cell in row]
    numeric_share = sum(bool(_NUMBER.fullmatch(cell.strip('"'))) for cell in cells) / len(cells)
    widths = set(map(len, rows))
    fits_header = widths == {len(first_line.split())} and numeric_share >= 0.5
    numbers_per_row = numeric_share * len(rows[0])
    is_regular = len(widths) == 1 and (numbers_per_row >= 2 or data[0].startswith('"'))
    return len(cells) > len(rows) and (numeric_share > 0.9 or fits_header or is_regular)


def _is_aligned_by_blanks(lines: list[str], candidates: list[str]) -> bool:
    """Whether runs of blanks separate the cells, though the lines hold tabs or decimal commas."""
    rows = [line.split() for line in lines]
    if len(set(map(len, rows))) > 1 or any('"' in line for line in lines):
        return False
    if candidates == ["\t"]:
        tabs = {line.count("\t") for line in lines}
        are_decimals = all(_NUMBER.fullmatch(cell) and "." in cell for row in rows for cell in row)
        return len(tabs) > 1 or (are_decimals and min(tabs) < len(rows[0]) - 1)
    are_numbers = all(_COMMA_NUMBER.fullmatch(cell) for row in rows for cell in row)
    return candidates == [","] and are_numbers and all(line.count(",") > 1 for line in lines)


def _pick_most_consistent(lines: list[str], candidates: list[str], name: str) -> str:
    """Return the candidate with the best of CleverCSV's consistency scores, or ask."""
    import clevercsv

    whole_lines = max(1, _CHARACTERS_JUDGED // max(map(len, lines)))
    sample = "\n".join(lines[:whole_lines]).replace("\0", "")
    with suppress(clevercsv.Error):
        dialect = clevercsv.Detector().detect(sample, delimiters=candidates)
        if dialect is not None and dialect.delimiter in candidates:
            return str(dialect.delimiter)
    raise FileQuestion(
        f"{name}: what separates the cells?",
        *(Answer(Option("delimiter", mark), f"{_DELIMITERS[mark]} do") for mark in candidates),
    )


def _is_one_column_with_commas(lines: list[str], name: str) -> bool:
    """Whether lines such as "3,25" are one column with a decimal comma, not two of integers."""
    first, *body = lines
    if not all(map(_COMMA_NUMBER.fullmatch, body)):
        return False
    if _COMMA_NUMBER.fullmatch(first):
        return any(map(_NO_PAIR_OF_INTEGERS.search, lines))
    if "," in first:  # It names two columns.
        return False
    if any("," not in line or _NO_PAIR_OF_INTEGERS.search(line) for line in body):
        return True
    raise FileQuestion(
        f"{name}: under {first[:40]!r}, is {body[0][:40]!r} one number or two?",
        Answer(Option("decimal", ","), "it is one number with a decimal comma"),
        Answer(Option("delimiter", ","), "it is two numbers"),
    )


def _blank_repeated_header(frame: pl.DataFrame, header: list[TextRow]) -> pl.DataFrame:
    """Return ``frame`` with nulls in rows that repeat the header, as where files were joined."""
    # Such a row has words in every column, so none can have been parsed as numbers.
    if set(frame.dtypes) == {pl.String} and frame.width > 1:
        for cells in (row.cells for row in header if len(row.cells) == frame.width):
            pairs = zip(frame.columns, cells, strict=True)
            same = pl.all_horizontal(pl.col(name).fill_null("") == cell for name, cell in pairs)
            if frame.select(same.any()).item():
                frame = frame.select(pl.when(~same).then(pl.all()).name.keep())
    return frame


def _ask_about_thousands_points(column: pl.Series, first_cells: tuple[str, ...], name: str) -> None:
    """Raise a question at 1.684 beside 590, which is how points between thousands look."""
    filled = [cell for cell in first_cells if cell and cell.lower() not in spelling.MISSING_MARKS]
    dotted = [cell for cell in filled if "." in cell]
    if not (dotted and all(map(_GROUPED_BY_POINTS.fullmatch, filled))):
        return
    # No format for decimals writes both 1.200 and 950.
    padded = [cell for cell in dotted if cell.endswith("0") and len(dotted) < len(filled)]
    # Read as decimals, the whole numbers below a thousand would dwarf all that have a point.
    sizes = column.cast(pl.Float64, strict=False).abs().to_numpy()
    largest_dotted = np.nanmax(sizes[sizes != np.rint(sizes)], initial=10)
    if padded or ((10 * largest_dotted <= sizes) & (sizes < 999)).any():
        raise FileQuestion(
            f"{name}, column {column.name!r}: {(padded or dotted)[0]!r} has a decimal or a "
            "thousands point.",
            *spelling.DECIMAL_ANSWERS,
        )
