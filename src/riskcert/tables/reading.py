"""The one table reader."""

import io
import re
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
import polars as pl

from riskcert.errors import FileError, RiskcertError
from riskcert.formats.files import PathLike
from riskcert.tables.apart import apart
from riskcert.tables.arrays import read_mat, read_npy, read_parquet
from riskcert.tables.cells import tidied, typed
from riskcert.tables.delimited import read_delimited
from riskcert.tables.options import Options, checked
from riskcert.tables.table import Table, listed
from riskcert.tables.workbooks import read_workbook

MAX_BYTES = 2**30

_FORMATS: dict[bytes, tuple[str, Callable[..., Table]]] = {
    b"PK\x03\x04": ("an xlsx", read_workbook),
    b"PAR1\x15": ("a Parquet", partial(apart, read_parquet)),
    b"\x93NUMPY": ("an npy", read_npy),
    b"MATLAB 5.0 MAT": ("a mat", partial(apart, read_mat)),
}
_OTHER_FORMATS = {
    b"\x1f\x8b": "is compressed. Unpack it, or pipe it in with gzip -dc.",
    b"\xd0\xcf\x11\xe0": "is an old or a locked workbook. Save it as xlsx, with no password.",
    b"MATLAB 7.3 MAT": "is in MATLAB's format 7.3. Save it with -v7.",
}
# What pandas calls a row index that has no name.
_INDEX_NAMES = ("Unnamed: 0", "__index_level_0__")
# Among fewer numbers than this, the last row can be the sum by chance, as in 1, 2, 3, 4, 10.
_FEWEST_ADDED = 8
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe|gesamt|mean:?|average:?", re.IGNORECASE)


def read_table(source: PathLike, **options: Any) -> Table:
    """Read a CSV, TSV, xlsx, Parquet, npy or mat file, or standard input if ``source`` is "-".

    The format, encoding, delimiter, decimal mark, titles and header are worked out from the
    content. Where that is ambiguous, the error names the place and the option that settles it.

    Args:
        source: The file's path.
        **options: Any of ``header`` (bool), ``delimiter``, ``decimal`` ("." or ","),
            ``encoding``, ``sheet`` (a sheet, or a MATLAB variable), ``skip_rows`` and
            ``skip_footer`` (counts), ``columns``, ``exclude`` and ``text`` (lists of names to
            keep, to leave out and to keep as text), and ``missing`` (a list of marks that stand
            for a missing cell).
    """
    given = checked(options)
    table = _read(source, given, raw=False)
    result = typed(_chosen_columns(table, given), set(map(table.find, given.text)), given)
    if given.skip_footer is None:
        _refuse_totals(result)
    return result


def read_raw(source: PathLike, **options: Any) -> Table:
    """Read every column of a file, and leave its cells as they are: ``0027`` stays ``0027``.

    The arguments are those of `read_table`. `converted` turns some of the columns into values.
    """
    return _read(source, checked(options), raw=True)


def _read(source: PathLike, options: Options, raw: bool) -> Table:
    name = "standard input" if source == "-" else str(source)
    try:
        with nullcontext(sys.stdin.buffer) if source == "-" else Path(source).open("rb") as file:
            table = _cells(_within_limit(file, name), name, options, raw)
    except OSError as error:
        raise FileError(f"Cannot read {name}: {error.strerror or error}.") from error
    if not len(table):
        raise FileError(f"{name} has no rows.")
    return replace(table, options=msgspec.to_builtins(options))


def _within_limit(file: BinaryIO, name: str) -> BinaryIO:
    """Return the file at its start, in a form that can be read more than once."""
    if not (file.seekable() and file.seek(0, io.SEEK_END)):
        file = io.BytesIO(file.read(MAX_BYTES + 1))
    if file.seek(0, io.SEEK_END) > MAX_BYTES:
        raise FileError(f"{name} is larger than the limit of {MAX_BYTES:,} bytes.")
    file.seek(0)
    return file


def _cells(file: BinaryIO, name: str, options: Options, raw: bool) -> Table:
    start = file.read(20)
    file.seek(0)
    for signature, (kind, read) in _FORMATS.items():
        if start.startswith(signature):
            try:
                is_raw_sheet = raw and read is read_workbook
                return read(file.read(), name, options, *[True] * is_raw_sheet)
            except RiskcertError:
                raise
            # These libraries answer a damaged file with errors of every class.
            except (Exception, pl.exceptions.PanicException) as error:
                reason = str(error).partition("\n")[0][:200] or type(error).__name__
                raise FileError(f"Cannot read {name} as {kind} file: {reason}.") from error
    for signature, problem in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise FileError(f"{name} {problem}")
    return read_delimited(file, name, options, raw)


def _chosen_columns(table: Table, options: Options) -> Table:
    """Leave out what the user excludes, unnamed empty columns, and a data frame's row index."""
    excluded = set(map(table.find, options.exclude))
    if options.columns:
        return table.select(name for name in options.columns if table.find(name) not in excluded)
    notes = []
    has_blank_corner = table.columns[0] == "column_1" and "column_2" not in table.columns
    for position, column in enumerate(table.frame, 1):
        is_empty = column.name == f"column_{position}" and not tidied(column).count()
        may_be_index = column.name in _INDEX_NAMES or (position == 1 and has_blank_corner)
        if is_empty or (may_be_index and table.frame.width > 1 and _numbers_rows(column)):
            excluded.add(column.name)
            notes.append(f"{position} ({'empty' if is_empty else 'row numbers'})")
    if notes:
        table = replace(table, notes=(*table.notes, f"Left out unnamed column {listed(notes)}."))
    return table.drop(excluded) if excluded else table


def _numbers_rows(column: pl.Series) -> bool:
    if not (column.dtype.is_numeric() or column.dtype == pl.String):
        return False
    values = tidied(column).cast(pl.Float64, strict=False).to_numpy()
    return bool((values == np.rint(values)).all())


def _refuse_totals(table: Table) -> None:
    """A row of totals would count as a sample, and as the most extreme one."""
    if len(table) < 4:
        return
    last = dict(zip(table.frame.columns, table.frame.row(-1), strict=True))
    labelled = any(
        isinstance(cell, str)
        and _TOTAL.fullmatch(cell)
        and (table.frame.get_column(name) == cell).sum() == 1
        for name, cell in last.items()
    )
    numeric = [name for name, cell in last.items() if isinstance(cell, int | float)]
    is_telling = (len(table) - 1) * len(numeric) >= _FEWEST_ADDED
    if labelled or (is_telling and all(_is_total(table.frame[name]) for name in numeric)):
        raise FileError(
            f"{table.name}, {table.place(-1)} looks like a row of totals. Leave it out with "
            "--skip-footer 1, or keep it as a sample with --skip-footer 0."
        )


def _is_total(column: pl.Series) -> bool:
    if abs(column[-1]) <= np.abs(column.head(min(100, len(column) - 1)).to_numpy()).max():
        return False
    values = column.cast(pl.Float64).drop_nulls().to_numpy()
    above, last = values[:-1], values[-1]
    is_largest = np.count_nonzero(above) > len(above) / 2 and abs(last) > np.abs(above).max()
    return bool(is_largest and abs(above.sum() - last) <= 1e-9 * abs(last))
