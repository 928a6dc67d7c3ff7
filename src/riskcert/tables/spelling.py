"""The ways in which a cell spells a number, a time, or the lack of one."""

import polars as pl

from riskcert.errors import Answer, Option
from riskcert.tables.options import Decimal

# These mean "missing" among numbers only: in a column of text, NA may be Namibia.
MISSING_MARKS = (
    *("na", "n/a", "n.a.", "nan", "-nan", "<na>", "null", "none", "missing"),
    *("?", "-", "--", "–", "—", ".", "#n/a", "\\n"),
)
# Postcodes and long identifiers, which would lose digits as numbers.
CODE = r"^(0\d+|\d{16,})$"
# A code among this many first rows makes its column text.
ROWS_THAT_SHOW_CODES = 20
# 1.5D+01, with its digits and its exponent as groups.
FORTRAN = r"^([-+]?\d*\.\d*)[dD]([-+]?\d+)$"
# About this many cells stand for a column, so that a guess takes no longer on a long file.
CELLS_SAMPLED = 1000
DECIMAL_ANSWERS = (
    Answer(Option("decimal", "."), "this file writes one and a half as 1.5"),
    Answer(Option("decimal", ","), "this file writes one and a half as 1,5"),
)

# What may stand between thousands, under each decimal mark.
_THOUSANDS_MARKS = {".": ", '’", ",": ". '’"}
# A pattern once the marks are filled in.
_NUMBER = r"^[-+]?([1-9]\d{{0,2}}([{thousands}]\d{{3}})+|\d*)([{decimal}]\d*)?([eE][-+]?\d+)?$"
# $5.25, EUR 1.204,50, (1.5), 12 kg.
_NUMBER_WITH_SYMBOLS = (
    r"^[-+(−–]?(\p{Sc}|\p{Lu}{3} )? ?-?(\d+([.,'’\s]\d{3})*([.,]\d*)?|[.,]\d+)([eE][-+−]?\d+)?"
    r"(\s?[^\d\s]{1,5})?$"
)

# Whether a column holds times, and in which format, is tried on this many cells first.
_CELLS_TRIED = 100
# A space stands for any of "-/., ".
_DATE_FORMATS = (
    *("%y %m %d", "%d %m %y", "%m %d %y", "%d %b %y", "%Y %m %d", "%d %m %Y", "%m %d %Y"),
    *("%d %B %Y", "%B %d %Y", "%a %b %d %Y", "%a %d %b %Y"),
)
# A date, a time of day and a zone, any of which may be absent.
_TIME_PARTS = (
    r"(?i)^(?<date>\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|(?:19|20)\d\d[-/]\d\d|[a-z\d ,.-]*?[a-z]{3}"
    r"[a-z\d ,.-]*?[ -]\d{2,4})?(?:(?:^|[T_ ,]+)(?<hours>\d+):(?<minutes>[0-5]\d)"
    r"(?::(?<seconds>\d\d(?:[.,]\d+)?))? ?(?<half>[ap]m)?)?"
    r" ?(?:Z|UTC|GMT|(?<zone>[-+]\d\d):?(?<zone_minutes>\d\d)?)?$"
)


def plain_numbers(cells: pl.Series, decimal: Decimal) -> pl.Series:
    """Return the cells that are finite numbers without thousands marks; the others are null."""
    if decimal == ",":
        cells = cells.str.replace_many([".", ","], ["?", "."])  # A point makes it no number.
    values = cells.cast(pl.Float64, strict=False)
    is_finite = values.is_finite().fill_null(True)
    return values if is_finite.all() else values.set(~is_finite, None)


def parsed_if_plain(cells: pl.Series) -> pl.Series:
    """Return text as Float64 if every cell is a plain number, and anything else as it is."""
    if (
        cells.dtype != pl.String
        or cells.drop_nulls()[:1].cast(pl.Float64, strict=False).has_nulls()
    ):
        return cells
    values = plain_numbers(cells, ".")
    return values if values.count() == cells.count() else cells


def numbers(cells: pl.Series, decimal: Decimal | None) -> pl.Series:
    """Return the cells that are finite numbers, also with thousands marks; the others are null.

    Typographic minus signs, full-width digits and Fortran's exponents are read too.
    """
    decimal = decimal or "."
    values = plain_numbers(cells, decimal)
    rest = (values.is_null() & cells.is_not_null()).arg_true()
    if rest.is_empty():
        return values
    typeset = cells.gather(rest).str.normalize("NFKC").str.replace_all("[−–]", "-")
    typeset = typeset.str.replace(FORTRAN, "${1}e${2}")
    thousands = _THOUSANDS_MARKS[decimal]
    valid = typeset.str.contains(_NUMBER.format(thousands=thousands, decimal=decimal))
    bare = typeset.filter(valid).str.replace_all(f"[{thousands}]", "")
    return values.scatter(rest.filter(valid), plain_numbers(bare, decimal))


def sample_cells(column: pl.Series) -> pl.Series:
    """Return filled cells, evenly spaced."""
    filled = column.drop_nulls()
    return filled.gather_every(max(1, len(filled) // CELLS_SAMPLED))


def is_missing_mark(cells: pl.Series) -> pl.Series:
    """Return which cells are a usual way to say that a number is missing."""
    return cells.str.to_lowercase().is_in(MISSING_MARKS).fill_null(False)


def looks_like_number(cells: pl.Series) -> pl.Series:
    """Return which cells are a number, perhaps with a unit, a currency or an accountant's sign."""
    return cells.str.contains(f"{_NUMBER_WITH_SYMBOLS}|{FORTRAN}").fill_null(False)


def are_times(column: pl.Series) -> bool:
    """Return whether the first cells of ``column`` are dates, times of day or both."""
    return to_seconds(column.drop_nulls().head(_CELLS_TRIED)) is not None


def to_seconds(column: pl.Series, date_format: str | None = None) -> pl.Series | None:
    """Return each time in seconds, or None if some cell is neither a time nor missing.

    Where day and month could be swapped, this takes the reading with the smaller steps from row to
    row, unless told which of `date_formats` to take. So the result serves to put rows in order,
    and not as data.
    """
    if column.dtype.is_temporal():
        column = column.dt.to_string()
    if column.dtype != pl.String:
        return None
    cells = column.set(is_missing_mark(column), None)
    parts = cells.str.extract_groups(_TIME_PARTS).struct.unnest()
    is_time = parts["date"].is_not_null() | parts["hours"].is_not_null()
    if cells.count() == 0 or is_time.sum() != cells.count():
        return None
    if not (readings := _read_days(parts["date"])):
        return None
    days = readings[date_format] if date_format else min(readings.values(), key=_distance)

    def part(name: str) -> pl.Series:
        return parts[name].str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    half = parts["half"].str.to_lowercase()
    hours = (part("hours") % 12 + 12 * (half == "pm").cast(pl.Int8)).fill_null(part("hours"))
    zone = 60 * part("zone") + part("zone").sign() * part("zone_minutes")
    total = 60 * (60 * (24 * days + hours) + part("minutes") - zone) + part("seconds")
    return total.set(cells.is_null(), None).alias(column.name)


def date_formats(times: pl.Series) -> dict[str, float]:
    """Return each format that fits the dates in ``times``, and the sum of their steps in days."""
    dates = times.str.extract_groups(_TIME_PARTS).struct.field("date")
    readings = _read_days(dates) if dates.count() else {}
    return {name: _distance(days) for name, days in readings.items()}


def _distance(days: pl.Series) -> float:
    return float(days.diff().abs().sum())


def _read_days(dates: pl.Series) -> dict[str, pl.Series]:
    """Return the days since 1970, under each format that fits all the dates."""
    dates = dates.str.replace(r"^\d{4}.\d\d$", "$0 01")  # A month stands for its first day.
    dates = dates.str.replace_all("[-/., ]+", " ")
    first = dates.drop_nulls().head(_CELLS_TRIED)
    fitting = (f for f in _DATE_FORMATS if not first.str.to_date(f, strict=False).has_nulls())
    readings = ((f, dates.str.to_date(f, strict=False).cast(pl.Float64)) for f in fitting)
    return {f: days.fill_null(0) for f, days in readings if days.count() == dates.count()}
