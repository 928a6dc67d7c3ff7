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
    columns = list(map(_written, frame))
    header = _inert(pl.Series(frame.columns, dtype=pl.String))
    names = pl.DataFrame({str(j): [name] for j, name in enumerate(header)})
    body = pl.DataFrame(columns)
    if path is None:
        return names.write_csv(include_header=False) + body.write_csv(include_header=False)
    with staged(path) as scratch, scratch.open("wb") as file:
        names.write_csv(file, include_header=False)
        body.write_csv(file, include_header=False)
    return ""


def _written(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration, pl.Object):
        cells = [None if cell is None else str(cell) for cell in column.to_list()]
        column = pl.Series(column.name, cells, pl.String)
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
    return _inert(column.cast(pl.String)) if is_text else column


def _inert(cells: pl.Series) -> pl.Series:
    runs = (cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)).fill_null(False)
    return ("'" + cells).zip_with(runs, cells).alias(cells.name) if runs.any() else cells
