"""How a text file is written: its encoding, its delimiter and its decimal mark."""

import codecs
import io
import re
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import BinaryIO

import numpy as np
import polars as pl

from riskcert.errors import Answer, FileError, FileQuestion, Option
from riskcert.tables import spelling
from riskcert.tables.cells import column_names, without_empty_rows
from riskcert.tables.guessing.layout import find_layout
from riskcert.tables.guessing.shape import first_data, is_figure, records_needed
from riskcert.tables.layout import TextRow
from riskcert.tables.options import Options
from riskcert.tables.rules import RULES
from riskcert.tables.table import Table
from riskcert.tables.text import OTHER_ENCODING, Text, read_fast

_GROUPED_BY_POINTS = re.compile(r"-?(0|[1-9]\d{0,2}(\.\d{3})*)")


def read_delimited(file: BinaryIO, name: str, options: Options, raw: bool) -> Table:
    """Return the cells of a text file. Unless they must stay ``raw``, plain numbers are parsed."""
    code_page = RULES[options.rules].code_page or options.code_page
    encoding = options.encoding or encoding_of(file, name, code_page)
    # UTF-8 is read where it lies: a copy would take half as long as parsing it.
    if encoding not in ("utf-8", "utf-8-sig") or options.skip_footer:
        file.seek(0)
        content = as_utf8(file.read(), name, encoding)
        if options.skip_footer:
            content = b"\n".join(content.rstrip().splitlines()[: -options.skip_footer])
        file = io.BytesIO(content)
    table = _read_utf8(Text(file, name), options, raw)
    if encoding.lower().startswith("utf"):
        return table
    if not options.encoding:
        table = table.with_notes(
            (f"Decoded as {encoding}; ", Option("encoding"), " names another.")
        )
    return replace(table, settled={**table.settled, "code_page": encoding})


def _read_utf8(text: Text, options: Options, raw: bool) -> Table:
    skipped = options.skip_rows or 0
    count = records_needed(filter(any, map(rough_cells, text.lines(skipped))))
    numbered = enumerate(text.lines(skipped), skipped + 1)
    filled = ((i, line.strip(" \r\n")) for i, line in numbered if not line.isspace())
    written = dict(islice(filled, count))
    delimiter = options.delimiter or find_delimiter(written, text.name, options)
    file = io.BytesIO(single_spaced(text.content())) if delimiter == " " else text.file
    text = Text(file, text.name, delimiter)
    head = [
        record._replace(text=written.get(record.line, ""))
        for record in islice(text.records(skipped), count)
    ]
    layout = find_layout(head, text.name, options, delimiter)
    names = column_names(layout.names, layout.width)
    if not (rows := list(text.rows(head[layout.start :], layout))):
        raise FileError(f"{text.name} has no rows.")
    cells = pl.Series([cell for row in rows for cell in row.cells])
    decimal = options.decimal or spelling.decimal_mark(cells)
    # Polars is over 20 times as fast, but the csv module is the reader of record: it takes over
    # unless Polars gives exactly one whole row for each line.
    first = head[layout.start]
    frame = read_fast(text, first, names, cells, decimal, not (raw or options.text))
    if frame is None:
        frame, lines = text.read(first.line - 1, names, layout)
    else:
        lines = np.arange(first.line, first.line + frame.height)
    if (
        layout.names
        and RULES[options.rules].skips_repeated_headers
        and not any(map(is_figure, layout.names))
    ):
        frame = _without_repeated_header(frame, head[layout.header : layout.start])
    if (
        decimal is None
        and delimiter != ","
        and RULES[options.rules].asks_about_thousands_points
        and not raw
    ):
        for column, spelt in zip(
            frame, zip(*(row.cells for row in rows), strict=True), strict=True
        ):
            _refuse_unclear_points(column, list(filter(None, spelt)), text.name)
    table = Table(frame, text.name, lines, "line", layout.names is not None).with_notes(
        *layout.notes
    )
    return replace(without_empty_rows(table), settled={"decimal": decimal})


def _without_repeated_header(frame: pl.DataFrame, header: list[TextRow]) -> pl.DataFrame:
    """Empty the rows that repeat the header, as they do where files were joined."""
    if set(frame.dtypes) == {pl.String} and frame.width > 1:
        for cells in (record.cells for record in header if len(record.cells) == frame.width):
            pairs = zip(frame.columns, cells, strict=True)
            same = pl.all_horizontal(pl.col(name).fill_null("") == cell for name, cell in pairs)
            if frame.select(same.any()).item():
                frame = frame.select(pl.when(~same).then(pl.all()).name.keep())
    return frame


def _refuse_unclear_points(column: pl.Series, first: list[str], name: str) -> None:
    """Ask about 1.684 beside 590, which is how points between thousands look."""
    first = [cell for cell in first if cell.lower() not in spelling.MISSING_MARKS]
    dotted = [cell for cell in first if "." in cell]
    if not (dotted and all(map(_GROUPED_BY_POINTS.fullmatch, first))):
        return
    # No format for decimals writes both 1.200 and 950.
    padded = [cell for cell in dotted if cell.endswith("0") and len(dotted) < len(first)]
    values = column.cast(pl.Float64, strict=False).abs().to_numpy()
    largest = np.nanmax(values[values != np.rint(values)], initial=10)
    if padded or ((10 * largest <= values) & (values < 999)).any():
        raise FileQuestion(
            f"{name}, column {column.name!r}: {(padded or dotted)[0]!r} has a decimal or a "
            "thousands point.",
            *spelling.DECIMAL_ANSWERS,
        )


_BLOCK = 2**17

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
# A table has few letters to judge by. Given every encoding, chardet takes "°C" for Chinese.
_CODE_PAGES = ("cp1252", "cp1250", "cp1251", "cp932")


def encoding_of(file: BinaryIO, name: str, code_page: str | None = None) -> str:
    """Return chardet's choice among Unicode and the usual code pages, or the one that is named."""
    # ASCII tells nothing, and rows of digits drown out the few letters that do.
    blocks = iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b"")
    if not (content := next(filter(_is_telling, blocks), b"")):
        return "utf-8"
    if b"\0" not in content:  # UTF-16 cannot be cut at single bytes.
        lines = content.translate(None, b"0123456789.,").splitlines(keepends=True)
        content = b"".join(dict.fromkeys(line for line in lines if _is_telling(line)))
    import chardet

    among = (*_UNICODE, *([code_page] if code_page else _CODE_PAGES))
    try:
        found = chardet.detect(content, include_encodings=among, max_bytes=len(content))["encoding"]
    except ValueError as error:
        seen = f"Cannot tell the encoding of {name}: {error}."
        raise FileQuestion(seen, OTHER_ENCODING) from error
    if found is None:
        raise FileError(f"{name} is not text, nor of another format that riskcert reads.")
    return codecs.lookup(found).name.replace("ascii", "utf-8")


def _is_telling(content: bytes) -> bool:
    return not content.isascii() or b"\0" in content


def as_utf8(content: bytes, name: str, encoding: str | None = None) -> bytes:
    """Return a text file in UTF-8 without a byte-order mark."""
    encoding = encoding or encoding_of(io.BytesIO(content), name)
    try:
        return content.decode(encoding).removeprefix("\ufeff").encode()
    except (LookupError, ValueError) as error:
        seen = f"Cannot read {name} as {encoding}: {error}. Save it as UTF-8."
        raise FileQuestion(seen, OTHER_ENCODING) from error


_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# CleverCSV's time grows quickly with the sample.
_CHARACTERS_SEEN = 20_000
_NUMBER = re.compile(r"[-+]?[.,\d]+([eEdD][-+]?\d+)?|nan?", re.IGNORECASE)
_COMMA_NUMBER = re.compile(r"[-+]?\d+(,\d+([eE][-+]?\d+)?)?")
_NO_PAIR_OF_INTEGERS = re.compile(r"^-0,|,(0\d|\d+[eE])")
# For a file of one column: a character that its lines do not hold.
_NO_DELIMITER = "\x1f"


def rough_cells(line: str) -> list[str]:
    """Return the first cells of a line, well enough to tell a title from data."""
    line = line[:2000]
    mark = next((mark for mark in "\t;|," if mark in line), None)
    cells = [cell.strip('" \t\r\n') for cell in line.split(mark)]
    # A fact such as "Gain 2: 1.5" is no row of numbers.
    return cells if mark or not cells or is_figure(cells[0]) else [line.strip()]


def find_delimiter(numbered: dict[int, str], name: str, options: Options) -> str:
    """Return the delimiter that the first lines show; a space stands for any run of blanks."""
    lines = [line[:_CHARACTERS_SEEN] for line in numbered.values()]
    lower = lines[len(lines) // 2 :][-30:]
    # Under a long title, a short table does not fill the lower half.
    lower = lower[first_data(map(rough_cells, lower)) :]
    candidates = [mark for mark in _DELIMITERS if any(mark in line for line in lower)]
    if options.decimal == "," and "," in candidates and not any('"' in line for line in lower):
        candidates.remove(",")
    if not candidates:
        return " " if lower and _is_spaced(lines, lower) else _NO_DELIMITER
    if RULES[options.rules].finds_aligned_columns and _is_aligned(lower, candidates):
        return " "
    if candidates == [","] and options.decimal is None:
        under_title = min(numbered) + 1 not in numbered
        if _has_decimal_commas(lines[under_title:] or lines, name):
            return _NO_DELIMITER
    return candidates[0] if len(candidates) == 1 else _most_consistent(lower, candidates, name)


def single_spaced(content: bytes) -> bytes:
    """Return text whose columns were aligned with spaces, with one space between cells."""
    if any(blanks in content for blanks in (b"  ", b"\t", b" \n", b" \r", b"\n ")):
        return b"\n".join(b" ".join(line.split()) for line in content.splitlines())
    return content.lstrip(b" ")


def _is_spaced(lines: list[str], lower: list[str]) -> bool:
    """Whether spaces separate numbers, and perhaps labels, rather than the words of a text."""
    rows = [re.findall(r'"[^"]*"|\S+', line) for line in lower]
    cells = [cell for row in rows for cell in row]
    share = sum(bool(_NUMBER.fullmatch(cell.strip('"'))) for cell in cells) / len(cells)
    lengths = set(map(len, rows))
    is_even = lengths == {len(lines[0].split())} and share >= 0.5
    is_regular = len(lengths) == 1 and (share * len(rows[0]) >= 2 or lower[0].startswith('"'))
    return len(cells) > len(rows) and (share > 0.9 or is_even or is_regular)


def _is_aligned(lines: list[str], candidates: list[str]) -> bool:
    """Whether blanks separate the cells, though the lines hold tabs or decimal commas."""
    rows = [line.split() for line in lines]
    if len(set(map(len, rows))) > 1:
        return False
    if candidates == ["\t"]:
        tabs = {line.count("\t") for line in lines}
        are_decimals = all(_NUMBER.fullmatch(cell) and "." in cell for row in rows for cell in row)
        return len(tabs) > 1 or (are_decimals and min(tabs) < len(rows[0]) - 1)
    are_numbers = all(_COMMA_NUMBER.fullmatch(cell) for row in rows for cell in row)
    return candidates == [","] and are_numbers and all(line.count(",") > 1 for line in lines)


def _most_consistent(lines: list[str], candidates: list[str], name: str) -> str:
    import clevercsv

    whole_lines = max(1, _CHARACTERS_SEEN // max(map(len, lines)))
    sample = "\n".join(lines[:whole_lines]).replace("\0", "")
    with suppress(clevercsv.Error):
        dialect = clevercsv.Detector().detect(sample, delimiters=candidates)
        if dialect is not None and dialect.delimiter in candidates:
            return str(dialect.delimiter)
    raise FileQuestion(
        f"{name}: what separates the cells?",
        *(Answer(Option("delimiter", mark), f"{_DELIMITERS[mark]} do") for mark in candidates),
    )


def _has_decimal_commas(lines: list[str], name: str) -> bool:
    """Whether lines such as "3,25" are one column with a decimal comma, not two of integers."""
    body = lines[1:]
    if not all(map(_COMMA_NUMBER.fullmatch, body)):
        return False
    if _COMMA_NUMBER.fullmatch(lines[0]):
        return any(map(_NO_PAIR_OF_INTEGERS.search, lines))
    if "," in lines[0]:
        return False
    if any("," not in line or _NO_PAIR_OF_INTEGERS.search(line) for line in body):
        return True
    raise FileQuestion(
        f"{name}: under {lines[0][:40]!r}, is {body[0][:40]!r} one number or two?",
        Answer(Option("decimal", ","), "it is one number with a decimal comma"),
        Answer(Option("delimiter", ","), "it is two numbers"),
    )
