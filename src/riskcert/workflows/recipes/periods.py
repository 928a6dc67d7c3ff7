"""The recipe of ``riskcert periods``: from a table that holds a record to one of its periods."""

from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl

from riskcert.errors import InputError, Option
from riskcert.fields import About
from riskcert.fields.shared import Force, TableFile, Time
from riskcert.samples.records import Periods, Record, periods
from riskcert.tables import Table, write_csv
from riskcert.tables.options import Options
from riskcert.workflows.outcome import Outcome
from riskcert.workflows.rows import unused_name
from riskcert.workflows.running import FrontEnd, Recipe, load_table

# A float holds almost 16 digits, and a subtraction spoils the last of them.
_TRUE_DIGITS = 14


class PeriodsRecipe(Recipe, frozen=True, kw_only=True, tag="periods"):
    """Cut a record into periods that can serve as independent samples.

    At least 200 periods must remain, and they must depend little on one another. The file that is
    written has a column 'period' to name as the group, or with `wide` one row for each period.
    """

    EXAMPLES = ("riskcert periods load.csv --length 1d --out days.csv",)

    table: TableFile
    length: Annotated[
        str | None,
        About(
            "Length of a period",
            "Rows, or a duration such as 6h, 1d or 2w.",
            "span",
            first=True,
            otherwise="the shortest that will do",
        ),
    ] = None
    gap: Annotated[str, About("Gap", "How much to leave out after each period.", "span")] = "0"
    time: Time = None
    changes: Annotated[
        bool, About("Use changes", "Use each number's change from the row before.", "switch")
    ] = False
    wide: Annotated[
        bool,
        About("One row each", "Write each period as one row, for use as a scenario.", "switch"),
    ] = False
    reading: Options = Options()
    out: Annotated[str | None, About("File", "Write the periods to this CSV file.", "out file")] = (
        None
    )
    force: Force = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.out is not None and Path(self.out).suffix.lower() != ".csv":
            raise InputError("The periods are CSV, so name a .csv file for ", Option("out"), ".")

    def perform(self, front: FrontEnd) -> Outcome:
        found = self._cut(load_table(self.table, self.reading.given(), self.named_columns(), front))
        rows = _side_by_side(found) if self.wide else _with_labels(found)
        if self.out is None:
            advice = f"Add {front.spell(Option('out', 'FILE'))} to write them."
        else:
            grouped = f"Certify it with {front.spell(Option('group', rows.columns[0]))}."
            use = "Each is one period." if self.wide else grouped
            advice = f"Wrote {len(rows):,} rows to {Path(self.out)}. {use}"
        figures = {"length": found.length, "correlation": found.correlation, "rows": len(rows)}
        return Outcome(
            sentence=str(found),
            paragraphs=[f"{found}\n{advice}"],
            figures={"periods": len(found), **figures},
            rows=rows,
            writers=[partial(write_csv, rows)],
        )

    def _cut(self, table: Table) -> Periods:
        record = Record.of(table.frame, self.time and table.find(self.time))
        rows, seconds = record.rows, record.seconds
        if self.changes:
            steps = [_changes(column) for column in rows if column.dtype.is_numeric()]
            rows, seconds = rows.with_columns(steps)[1:], None if seconds is None else seconds[1:]
        return periods(rows, self.length, time=seconds, gap=self.gap)


def _with_labels(found: Periods) -> pl.DataFrame:
    """Return the rows behind a column that numbers their periods from 1."""
    labels = pl.Series(unused_name("period", found.rows.columns), found.groups + 1)
    return pl.DataFrame([labels, *found.rows])


def _side_by_side(found: Periods) -> pl.DataFrame:
    """Return one row for each complete period, with columns such as load_1, load_2, ..."""
    steps = list(enumerate(np.transpose(found.complete), start=1))
    return pl.DataFrame(
        [column[at].alias(f"{column.name}_{step}") for column in found.rows for step, at in steps]
    )


def _changes(column: pl.Series) -> pl.Series:
    """Return the differences, without the noise by which 20.3 − 20.1 is not 0.2."""
    if column.dtype.is_integer():
        return column.diff()
    largest = np.abs(column.drop_nulls().to_numpy()).max(initial=1e-280)
    return column.diff().round(max(0, _TRUE_DIGITS - int(np.ceil(np.log10(largest)))))
