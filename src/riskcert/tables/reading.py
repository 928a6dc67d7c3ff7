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
from riskcert.tables.arrays import read_json, read_mat, read_npy, read_parquet
from riskcert.tables.cells import tidied, typed
from riskcert.tables.guessing.summaries import without_summaries
from riskcert.tables.guessing.text import read_delimited
from riskcert.tables.options import Options, checked
from riskcert.tables.rules import RULES
from riskcert.tables.table import Table, listed
from riskcert.tables.workbooks import read_workbook

MAX_BYTES = 2**30

_FORMATS: dict[bytes, tuple[str, Callable[[bytes, str, Options], Table]]] = {
    b"PK\x03\x04": ("an xlsx", read_workbook),
    b"PAR1\x15": ("a Parquet", partial(apart, read_parquet)),
    b"\x93NUMPY": ("an npy", read_npy),
    b"MATLAB 5.0 MAT": ("a mat", partial(apart, read_mat)),
    # Neither a section such as [Data] nor units such as [1], with which text may begin.
    rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*([\[{]|("[^"]*"|null|[-+.\deE]+)\s*,))': (
        "a JSON",
        read_json,
    ),
}
_OTHER_FORMATS = {
    b"\x1f\x8b": "is compressed. Unpack it, or pipe it in with gzip -dc.",
    b"\xd0\xcf\x11\xe0": "is an old or a locked workbook. Save it as xlsx, with no password.",
    b"MATLAB 7.3 MAT": "is in MATLAB's format 7.3. Save it with -v7.",
}
# What pandas calls a row index that has no name.
_INDEX_NAMES = ("Unnamed: 0", "__index_level_0__")


def read_table(source: PathLike, **options: Any) -> Table:
    """Read a CSV, TSV, xlsx, Parquet, npy, mat or JSON file, or "-" for standard input.

    The format, encoding, delimiter, decimal mark, titles and header are worked out from the
    content. Where that is ambiguous, the error names the place and the option that settles it.

    Args:
        source: The file's path.
        **options: Any of ``header`` (bool), ``delimiter``, ``decimal`` ("." or ","),
            ``encoding``, ``code_page`` (the encoding, unless the file is Unicode), ``sheet`` (a
            sheet, or a MATLAB variable), ``skip_rows``, ``header_rows`` and ``skip_footer``
            (counts), ``summary_rows`` ("drop" or "keep"), ``label_case`` ("merge" or "keep"),
            ``columns``, ``exclude`` and ``text`` (lists of names to keep, to leave out and to
            keep as text), ``missing`` (a list of marks that stand for a missing cell), and
            ``rules`` (1 reads as release 0.1.0 did).
    """
    given = checked(options)
    table = without_summaries(_read(source, given, raw=False), given)
    return typed(_chosen_columns(table, given), set(map(table.find, given.text)), given)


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
    start = file.read(200)
    file.seek(0)
    for signature, (kind, read) in _FORMATS.items():
        if re.match(signature, start):
            if read is read_workbook:
                read = partial(read_workbook, raw=raw)
            try:
                return read(file.read(), name, options)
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
    """Leave out what the user excludes, empty columns, and a data frame's row index."""
    excluded = set(map(table.find, options.exclude))
    if options.columns:
        return table.select(name for name in options.columns if table.find(name) not in excluded)
    notes = []
    has_blank_corner = table.columns[0] == "column_1" and "column_2" not in table.columns
    for position, column in enumerate(table.frame, 1):
        is_unnamed = column.name == f"column_{position}"
        is_empty = (is_unnamed or RULES[options.rules].drops_named_empty_columns) and not any(
            tidied(part).count() for part in (column.head(9), column)
        )
        may_be_index = column.name in _INDEX_NAMES or (position == 1 and has_blank_corner)
        if is_empty or (may_be_index and table.frame.width > 1 and _numbers_rows(column)):
            excluded.add(column.name)
            shown = position if is_unnamed else column.name
            notes.append(f"{shown} ({'empty' if is_empty else 'row numbers'})")
    if notes:
        table = table.with_notes(f"Left out column {listed(notes)}.")
    return table.drop(excluded) if excluded else table


def _numbers_rows(column: pl.Series) -> bool:
    if not (column.dtype.is_numeric() or column.dtype == pl.String):
        return False
    values = tidied(column).cast(pl.Float64, strict=False).to_numpy()
    return bool((values == np.rint(values)).all())
