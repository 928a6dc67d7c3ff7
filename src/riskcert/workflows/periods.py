"""From a table that holds a record to a table of its periods."""

import numpy as np
import polars as pl

from riskcert.samples.records import Periods, Record, Span, periods
from riskcert.tables import Table


def cut_table(
    table: Table, *, length: Span | None, gap: Span, time: str | None, changes: bool, wide: bool
) -> tuple[Periods, pl.DataFrame]:
    """Return the periods, and their rows with a column of labels, or ``wide``: side by side."""
    record = Record.of(table.frame, time and table.find(time))
    rows, seconds = record.rows, record.seconds
    if changes:
        steps = [_changes(column) for column in rows if column.dtype.is_numeric()]
        rows, seconds = rows.with_columns(steps)[1:], None if seconds is None else seconds[1:]
    found = periods(rows, length, time=seconds, gap=gap)
    if wide:
        steps_of_periods = list(enumerate(np.transpose(found.complete), start=1))
        columns = (c[at].alias(f"{c.name}_{j}") for c in found.rows for j, at in steps_of_periods)
        return found, pl.DataFrame(list(columns))
    name = "period"
    while name in found.rows.columns:
        name = f"riskcert_{name}"
    return found, pl.DataFrame([pl.Series(name, found.groups + 1), *found.rows])


def _changes(column: pl.Series) -> pl.Series:
    """Return the differences, without the noise by which 20.3 − 20.1 is not 0.2."""
    if column.dtype.is_integer():
        return column.diff()
    largest = np.abs(column.drop_nulls().to_numpy()).max(initial=1e-280)
    return column.diff().round(max(0, 14 - int(np.ceil(np.log10(largest)))))
