"""The one table reader: open the file, guess what the user left unsaid, and convert the cells."""

import io
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from riskcert.errors import FileError
from riskcert.formats.files import PathLike
from riskcert.tables.cells import convert_all
from riskcert.tables.guessing import guess_options
from riskcert.tables.options import Options, checked
from riskcert.tables.table import Table

# The manual's limit of 1 GiB. A table is held in memory whole.
MAX_BYTES = 2**30


def read_table(source: PathLike, **options: Any) -> Table:
    """Read a CSV, TSV, xlsx, Parquet, npy, mat, JSON or JSON Lines file. "-" is standard input.

    The format, encoding, delimiter, decimal mark, titles and header are worked out from the
    content. Where that is ambiguous, a `FileQuestion` names the place and the possible answers.

    Args:
        source: The file's path.
        **options: Any of ``header`` (bool), ``delimiter``, ``decimal`` ("." or ","),
            ``encoding``, ``code_page`` (the encoding, unless the file is Unicode), ``sheet`` (a
            sheet, or a MATLAB variable), ``skip_rows``, ``header_rows`` and ``skip_footer``
            (counts), ``summary_rows`` ("drop" or "keep"), ``label_case`` ("merge" or "keep"),
            ``columns``, ``exclude`` and ``text`` (lists of names to keep, to leave out and to
            keep as text), ``missing`` (a list of marks that stand for a missing cell), and
            ``rules`` (1 for a result of release 0.1.0).
    """
    cells, settled = _open_and_guess(source, checked(options), raw=False)
    names = ("header", "text", "missing", "decimal", "code_page")
    return _record_settings(convert_all(cells, settled), settled, names)


def read_raw(source: PathLike, **options: Any) -> Table:
    """Read every column of a file, and leave its cells as they are: ``0027`` stays ``0027``.

    The arguments are those of `read_table`. `converted` turns some of the columns into values.
    """
    cells, settled = _open_and_guess(source, checked(options), raw=True)
    return _record_settings(cells, settled, ("decimal", "code_page"))


def _open_and_guess(source: PathLike, given: Options, raw: bool) -> tuple[Table, Options]:
    name = "standard input" if source == "-" else str(source)
    try:
        with nullcontext(sys.stdin.buffer) if source == "-" else Path(source).open("rb") as file:
            return guess_options(_make_seekable(file, name), name, given, raw)
    except OSError as error:
        raise FileError(f"Cannot read {name}: {error.strerror or error}.") from error


def _make_seekable(file: BinaryIO, name: str) -> BinaryIO:
    """Return the file at its start, or a pipe's content. Refuse more than `MAX_BYTES`."""
    if not (file.seekable() and file.seek(0, io.SEEK_END)):
        file = io.BytesIO(file.read(MAX_BYTES + 1))
    if file.seek(0, io.SEEK_END) > MAX_BYTES:
        raise FileError(f"{name} is larger than the limit of {MAX_BYTES:,} bytes.")
    file.seek(0)
    return file


def _record_settings(table: Table, settled: Options, names: tuple[str, ...]) -> Table:
    """Return ``table`` with those of these options that have a value, as its `Table.settled`."""
    values = {name: value for name in names if (value := getattr(settled, name)) is not None}
    return replace(table, settled=values)
