"""What pandas records in a Parquet file."""

import json
from typing import IO


def find_index_columns(file: str | IO[bytes]) -> list[str]:
    """Return the columns in which pandas stored a frame's index."""
    import polars as pl

    recorded = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
    # An index that is a range is described there, and has no column.
    return [name for name in recorded.get("index_columns", []) if isinstance(name, str)]
