"""From a file's bytes to cells, as its schema declares. Fitting and applying share this one way."""

from collections.abc import Collection
from pathlib import Path

import polars as pl

from riskcert.errors import FileError
from riskcert.private.rules import FileFormat
from riskcert.tables.arrays import JSON_LINES_SUFFIXES
from riskcert.tables.declared import Records
from riskcert.tables.declared_json import JsonRecords
from riskcert.tables.table import folded

# One row of these can change how the others are read.
_OTHER_KINDS = (".xlsx", ".xlsm", ".xls", ".ods", ".npy", ".npz", ".mat", ".json")


def kind_of(table: str) -> str:
    """Return "parquet", "json lines", "text" or "other", by the name and never the content."""
    path = Path(table)
    if path.suffix.lower() in (".parquet", ".pq") or path.is_dir():
        return "parquet"
    if path.suffix.lower() in JSON_LINES_SUFFIXES:
        return "json lines"
    return "other" if path.suffix.lower() in _OTHER_KINDS else "text"


def lines_of(table: str, file: FileFormat) -> Records:
    """Return each line of a text table as a record."""
    if kind_of(table) == "json lines":
        return JsonRecords.read_lines(table)
    return Records.read(
        table,
        file.names,
        encoding=file.encoding,
        delimiter=file.delimiter,
        decimal=file.decimal,
        skip_rows=file.skip_rows,
    )


def cells_of(records: Records, columns: Collection[str], numeric: Collection[str]) -> pl.DataFrame:
    """Return these columns: the ``numeric`` ones as floats, and the others as text."""
    return records.columns({name: "number" if name in numeric else "text" for name in columns})


def require_columns(columns: Collection[str], names: Collection[str], source: str) -> None:
    """Refuse ``names`` that lack one of ``columns``, or repeat one."""
    if len(set(names)) < len(names):
        raise FileError(f"{source} names a column twice.")
    if missing := [name for name in columns if name not in names]:
        raise FileError(f"{source} has no column {missing[0]!r}.")


def require_keys(columns: Collection[str], records: JsonRecords) -> None:
    """Refuse public ``records`` if no line has one of these ``columns``."""
    keys = set(map(folded, records.raw().columns))
    if missing := [name for name in columns if folded(name) not in keys]:
        raise FileError(f"No line of {records.source} has the key {missing[0]!r}.")
