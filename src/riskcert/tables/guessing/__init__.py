"""Everything that is worked out from a file because the user has not said it.

`guess_options` is the one way in. Where a file can be read in two ways, a guess raises a
`FileQuestion`.
"""

import re
from dataclasses import replace
from typing import BinaryIO

import msgspec
import polars as pl

from riskcert.errors import FileError, RiskcertError
from riskcert.tables.arrays import JSON_LINES_SUFFIXES, read_json, read_mat, read_npy, read_parquet
from riskcert.tables.cells import tidy_cells
from riskcert.tables.guessing.columns import choose_columns, guess_types
from riskcert.tables.guessing.decimals import note_mark
from riskcert.tables.guessing.summaries import drop_summaries
from riskcert.tables.guessing.text import guess_text
from riskcert.tables.guessing.workbooks import guess_workbook
from riskcert.tables.isolation import call_isolated
from riskcert.tables.options import Options
from riskcert.tables.table import Table

# How a file of each format begins. Any other file is delimited text.
_SIGNATURES = {
    "xlsx": b"PK\x03\x04",
    "Parquet": b"PAR1\x15",
    "npy": b"\x93NUMPY",
    "mat": b"MATLAB 5.0 MAT",
    # Not just any bracket: text may begin with a section such as [Data], or units such as [1].
    "JSON": rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*([\[{]|("[^"]*"|null|[-+.\deE]+)\s*,))',
}
_REFUSED_SIGNATURES = {
    b"\x1f\x8b": "is compressed. Unpack it, or pipe it in with gzip -dc.",
    b"\xd0\xcf\x11\xe0": "is an old or a locked workbook. Save it as xlsx, with no password.",
    b"MATLAB 7.3 MAT": "is in MATLAB's format 7.3. Save it with -v7.",
}
# Enough for the first value of a JSON list.
_SIGNATURE_BYTES = 200
# So many columns that are left out stay as evidence for the screen. Times and units come early.
_LEFT_OUT_KEPT = 32


def guess_options(file: BinaryIO, name: str, given: Options, raw: bool) -> tuple[Table, Options]:
    """Return the file's cells, and the options under which they are to become values.

    Those are the ``given`` ones, with ``header``, ``decimal``, ``code_page`` and ``text`` worked
    out. The cells come too, since the later guesses need them and parsing takes most of the time.

    Args:
        raw: Only find the cells. Keep every row and column, and leave ``text`` as it is.
    """
    table, options = _find_cells(file, name, given, raw)
    if not len(table):
        raise FileError(f"{name} has no rows.")
    table = replace(table, options=msgspec.to_builtins(given))
    options = msgspec.structs.replace(options, header=table.has_header)
    if raw:
        return table, options
    table = drop_summaries(table, options)
    chosen = choose_columns(table, options)
    if others := table.frame.drop(chosen.columns).columns:
        chosen = replace(chosen, left_out=table.select(others[:_LEFT_OUT_KEPT]))
    # The user may name a column that is left out, and the file's format may know its text.
    declared_text = {*map(table.find, options.text), *table.settled.get("text", ())}
    cells = tidy_cells(chosen, options)
    options = guess_types(cells, declared_text, options)
    if options.decimal != given.decimal:
        cells = cells.with_notes(note_mark(options.decimal))
    return cells, options


def _find_cells(file: BinaryIO, name: str, given: Options, raw: bool) -> tuple[Table, Options]:
    """Return the cells below the header, and the options with what the file's format shows."""
    kind = _guess_format(file, name)
    if kind is None:
        return guess_text(file, name, given, raw)
    content, decimal = file.read(), given.decimal
    try:
        match kind:
            case "xlsx":
                table, decimal = guess_workbook(content, name, given, raw)
            case "Parquet":
                table = call_isolated(read_parquet, content, name, given)
            case "mat":
                table = call_isolated(read_mat, content, name, given)
            case "npy":
                table = read_npy(content, name, given)
            case _:
                table = read_json(content, name, given)
    except RiskcertError:
        raise
    # These libraries answer a damaged file with errors of every class.
    except (Exception, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0][:200] or type(error).__name__
        article = "an" if kind in ("xlsx", "npy") else "a"
        raise FileError(f"Cannot read {name} as {article} {kind} file: {reason}.") from error
    return table, msgspec.structs.replace(given, decimal=decimal, code_page=None)


def _guess_format(file: BinaryIO, name: str) -> str | None:
    """Return the format that the first bytes show, or None for delimited text."""
    start = file.read(_SIGNATURE_BYTES)
    file.seek(0)
    for signature, problem in _REFUSED_SIGNATURES.items():
        if start.startswith(signature):
            raise FileError(f"{name} {problem}")
    by_name = "JSON" if name.lower().endswith(JSON_LINES_SUFFIXES) else None
    return next((kind for kind, begin in _SIGNATURES.items() if re.match(begin, start)), by_name)
