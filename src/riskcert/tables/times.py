"""Columns of dates and times. A table holds them as text, whatever type they had in the file."""

import polars as pl

from riskcert.tables.spelling import is_missing_mark

_CELLS_TRIED = 100
# Between the parts of a date, any of "-/., " stands for any other.
_DATES = (
    *("%y %m %d", "%d %m %y", "%m %d %y", "%d %b %y", "%Y %m %d", "%d %m %Y", "%m %d %Y"),
    *("%d %B %Y", "%B %d %Y", "%a %b %d %Y", "%a %d %b %Y"),
)
_PARTS = (
    r"(?i)^(?<date>\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|(?:19|20)\d\d[-/]\d\d|[a-z\d ,.-]*?[a-z]{3}"
    r"[a-z\d ,.-]*?[ -]\d{2,4})?(?:(?:^|[T_ ,]+)(?<hours>\d+):(?<minutes>[0-5]\d)"
    r"(?::(?<seconds>\d\d(?:[.,]\d+)?))? ?(?<half>[ap]m)?)?"
    r" ?(?:Z|UTC|GMT|(?<zone>[-+]\d\d):?(?<zone_minutes>\d\d)?)?$"
)


def are_times(column: pl.Series) -> bool:
    """Return whether the first cells of ``column`` are dates, times of day or both."""
    return seconds(column.drop_nulls().head(_CELLS_TRIED)) is not None


def seconds(column: pl.Series) -> pl.Series | None:
    """Return each time in seconds, or None if some cell is neither a time nor missing.

    Where day and month could be swapped, this takes the reading with the smaller steps from row to
    row. So the result serves to put rows in order, and not as data.
    """
    if column.dtype.is_temporal():
        column = column.dt.to_string()
    if column.dtype != pl.String:
        return None
    cells = column.set(is_missing_mark(column), None)
    parts = cells.str.extract_groups(_PARTS).struct.unnest()
    if not 0 < cells.count() == (parts["date"].is_not_null() | parts["hours"].is_not_null()).sum():
        return None
    if (days := _days(parts["date"])) is None:
        return None

    def part(name: str) -> pl.Series:
        return parts[name].str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    half = parts["half"].str.to_lowercase()
    hours = (part("hours") % 12 + 12 * (half == "pm").cast(pl.Int8)).fill_null(part("hours"))
    zone = 60 * part("zone") + part("zone").sign() * part("zone_minutes")
    total = 60 * (60 * (24 * days + hours) + part("minutes") - zone) + part("seconds")
    return total.set(cells.is_null(), None).alias(column.name)


def _days(dates: pl.Series) -> pl.Series | None:
    dates = dates.str.replace(r"^\d{4}.\d\d$", "$0 01").str.replace_all("[-/., ]+", " ")
    first = dates.drop_nulls().head(_CELLS_TRIED)
    fitting = (each for each in _DATES if not first.str.to_date(each, strict=False).has_nulls())
    readings = (dates.str.to_date(each, strict=False).cast(pl.Float64) for each in fitting)
    whole = [days.fill_null(0) for days in readings if days.count() == dates.count()]
    return min(whole, key=lambda days: days.diff().abs().sum(), default=None)
