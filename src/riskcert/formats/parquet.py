"""What pandas records in a Parquet file."""

import json
import re
from typing import IO, Any


def find_index_columns(file: str | IO[bytes]) -> list[str]:
    """Return the columns in which pandas stored a frame's index."""
    # An index that is a range is described there, and has no column.
    return [name for name in _read_record(file).get("index_columns", []) if isinstance(name, str)]


def find_odd_zone(file: str) -> str | None:
    """Return a time zone such as +05:30, at which Polars would panic and print its stack."""
    described = (column.get("metadata") or {} for column in _read_record(file).get("columns", []))
    zones = (str(each.get("timezone")) for each in described)
    return next((zone for zone in zones if re.fullmatch(r"[-+]\d\d:(?!00)\d\d", zone)), None)


def _read_record(file: str | IO[bytes]) -> dict[str, Any]:
    import polars as pl

    return dict(json.loads(pl.read_parquet_metadata(file).get("pandas", "{}")))
