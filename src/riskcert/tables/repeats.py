"""Whether a table holds more exact copies of rows than chance explains."""

import numpy as np
import polars as pl

from riskcert.bounds.repeats import unexplained_copy
from riskcert.errors import UnsoundError
from riskcert.tables.table import Table

# A test on this many first cells usually fails, which spares the pass over all.
_CELLS_TRIED = 100


def refuse_repeats(table: Table, advice: str = "") -> None:
    """Raise `UnsoundError` if more rows repeat exactly than chance explains.

    Whatever certifies makes this check by itself. Discrete, coarsely rounded and sorted tables
    pass, and so do a few natural duplicates. Nothing is removed from the table.

    Args:
        table: The columns that will be used.
        advice: A sentence for the error, on how to group the rows or vouch for them.
    """
    columns = [column for column in table.frame if not _is_row_label(column)]
    if not columns or not len(table):
        return
    keys = pl.DataFrame(columns).hash_rows().to_numpy()
    is_numeric = np.array([column.dtype.is_numeric() for column in columns])
    # Each word becomes a number, whose size means nothing.
    coded = (c if c.dtype.is_numeric() else c.rank("dense") for c in columns)
    values = np.array([column.cast(pl.Float64).to_numpy() for column in coded])
    if pair := unexplained_copy(keys, values, is_numeric):
        raise UnsoundError(
            f"{table.name} has only {len(np.unique(keys)):,} distinct rows among {len(table):,}: "
            f"for example, {table.place(pair[1])} repeats {table.place(pair[0])} exactly. Chance "
            "does not explain that, and copies are not independent samples, so a certificate "
            f"could be false. {advice}".strip()
        )


def is_running_number(column: pl.Series) -> bool:
    """Return whether a column counts up by one."""
    parts = (column.head(_CELLS_TRIED), column)
    return column.dtype == pl.Int64 and all((part.diff().drop_nulls() == 1).all() for part in parts)


def _is_row_label(column: pl.Series) -> bool:
    """Whether it is a running number or a unique name, which would hide that rows are copies."""
    if column.dtype != pl.String:
        return is_running_number(column)
    return all(part.n_unique() == len(part) for part in (column.head(_CELLS_TRIED), column))
