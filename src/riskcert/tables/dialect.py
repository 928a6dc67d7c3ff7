"""Which character separates the cells of a text file."""

import re
from contextlib import suppress

from riskcert.errors import Answer, FileQuestion, Option
from riskcert.tables.options import Options
from riskcert.tables.shape import first_data, is_figure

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
    if options.rules > 1 and _is_aligned(lower, candidates):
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
