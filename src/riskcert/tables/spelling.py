"""The ways in which a cell spells a number, or the lack of one."""

import polars as pl

from riskcert.errors import Answer, Option
from riskcert.tables.options import Decimal

# These mean "missing" among numbers only: in a column of text, NA may be Namibia.
MISSING_MARKS = (
    *("na", "n/a", "n.a.", "nan", "-nan", "<na>", "null", "none", "missing"),
    *("?", "-", "--", "–", "—", ".", "#n/a", "\\n"),
)
# Postcodes and long identifiers would lose digits as numbers.
CODE = r"^(0\d+|\d{16,})$"
ROWS_THAT_SHOW_CODES = 20
FORTRAN = r"^([-+]?\d*\.\d*)[dD]([-+]?\d+)$"
DECIMAL_ANSWERS = (
    Answer(Option("decimal", "."), "this file writes one and a half as 1.5"),
    Answer(Option("decimal", ","), "this file writes one and a half as 1,5"),
)

_NUMBER = r"^[-+]?([1-9]\d{{0,2}}([{groups}]\d{{3}})+|\d*)([{mark}]\d*)?([eE][-+]?\d+)?$"
_GROUPS = {".": ", '’", ",": ". '’"}
_ANY_DRESS = (
    r"^[-+(−–]?(\p{Sc}|\p{Lu}{3} )? ?-?(\d+([.,'’\s]\d{3})*([.,]\d*)?|[.,]\d+)([eE][-+−]?\d+)?"
    r"(\s?[^\d\s]{1,5})?$"
)


def plain_numbers(cells: pl.Series, decimal: Decimal) -> pl.Series:
    """Return the cells that are finite numbers without thousands marks; the others are null."""
    if decimal == ",":
        cells = cells.str.replace_many([".", ","], ["?", "."])
    values = cells.cast(pl.Float64, strict=False)
    return values.set(~values.is_finite().fill_null(True), None)


def numbers(cells: pl.Series, decimal: Decimal | None) -> pl.Series:
    """Return the cells that are finite numbers, however typeset; the others are null."""
    decimal = decimal or "."
    values = plain_numbers(cells, decimal)
    rest = (values.is_null() & cells.is_not_null()).arg_true()
    if rest.is_empty():
        return values
    typeset = cells.gather(rest).str.normalize("NFKC").str.replace_all("[−–]", "-")
    typeset = typeset.str.replace(FORTRAN, "${1}e${2}")
    valid = typeset.str.contains(_NUMBER.format(groups=_GROUPS[decimal], mark=decimal))
    bare = typeset.filter(valid).str.replace_all(f"[{_GROUPS[decimal]}]", "")
    return values.scatter(rest.filter(valid), plain_numbers(bare, decimal))


def decimal_mark(cells: pl.Series) -> Decimal | None:
    """Return the mark under which more of ``cells`` are numbers, or None if they do not tell."""
    if not cells.str.contains(",", literal=True).any():
        return None
    with_point, with_comma = numbers(cells, ".").count(), numbers(cells, ",").count()
    return None if with_point == with_comma else "." if with_point > with_comma else ","


def is_missing_mark(cells: pl.Series) -> pl.Series:
    """Return which cells are a usual way to say that a number is missing."""
    return cells.str.to_lowercase().is_in(MISSING_MARKS).fill_null(False)


def looks_like_number(cells: pl.Series) -> pl.Series:
    """Return which cells are a number, perhaps with a unit, a currency or an accountant's sign."""
    return cells.str.contains(f"{_ANY_DRESS}|{FORTRAN}").fill_null(False)
