"""CSV files in which users' text stays text."""

import polars as pl

from riskcert.formats.files import PathLike, staged

# A spreadsheet runs a cell that starts like this, unless the cell is just a number.
_FORMULA = r"^([\t\r]|\s*[=+\-@＝＋－＠])"
_NUMBER = r"^[+-]([\d.,'’ %]*|[\d.,]+[eE][+-]?\d+|-+)$"


def write_csv(frame: pl.DataFrame, path: PathLike | None = None) -> str:
    """Write ``frame`` to ``path`` in one step, or return its text if there is no path.

    A name or a text cell that a spreadsheet would run as a formula gets an apostrophe before it.
    """
    header = _escape_formulas(pl.Series(frame.columns, dtype=pl.String))
    # The names are written as a row of cells, since two may be equal once they are escaped.
    names = pl.DataFrame({str(j): [name] for j, name in enumerate(header)})
    body = pl.DataFrame([_prepare_column(column) for column in frame])
    if path is None:
        return names.write_csv(include_header=False) + body.write_csv(include_header=False)
    with staged(path) as scratch, scratch.open("wb") as file:
        names.write_csv(file, include_header=False)
        body.write_csv(file, include_header=False)
    return ""


def _prepare_column(column: pl.Series) -> pl.Series:
    """Return ``column`` in a type that Polars can write as CSV, with its formulas escaped."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration, pl.Object):
        cells = [None if cell is None else str(cell) for cell in column.to_list()]
        column = pl.Series(column.name, cells, pl.String)
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
    return _escape_formulas(column.cast(pl.String)) if is_text else column


def _escape_formulas(cells: pl.Series) -> pl.Series:
    is_formula = (cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)).fill_null(False)
    if not is_formula.any():
        return cells
    return ("'" + cells).zip_with(is_formula, cells).alias(cells.name)
