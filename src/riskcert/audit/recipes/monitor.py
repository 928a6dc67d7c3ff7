"""The recipe of ``riskcert monitor``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert import formats
from riskcert.audit.monitoring import DEFAULT_ALPHA, Monitor
from riskcert.audit.tallies import groups_in, tallies_in_table
from riskcert.certificate import Certificate
from riskcert.errors import FileError, InputError, Option
from riskcert.fields import About
from riskcert.fields.shared import (
    TABLE,
    Probability,
    ResultFile,
)
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.keys import matrices
from riskcert.tables import Table, spelling
from riskcert.tables.options import Options
from riskcert.tables.table import counted, folded
from riskcert.workflows.outcome import Outcome, Status
from riskcert.workflows.results import open_result
from riskcert.workflows.running import Destination, FrontEnd, Recipe
from riskcert.workflows.saved import Saved, SavedModel, SavedRegion


class MonitorRecipe(Recipe, frozen=True, kw_only=True, tag="monitor"):
    """Take new cases, and say whether they refute a saved certificate.

    Run it as often as you like. A batch that is sent again, or a log that has grown, counts only
    for its new rows. A model's rows need the true target too. Without TABLE it shows the state. The
    exit status is 1 after an alarm.
    """

    EXAMPLES = ("riskcert monitor envelope this_week.csv",)

    result: ResultFile
    table: Annotated[str | None, replace(TABLE, help="New cases.")] = None
    state: Annotated[
        str | None,
        About(
            "State",
            "What the earlier cases showed.",
            "out file",
            otherwise="monitor.json beside the result",
        ),
    ] = None
    alpha: Annotated[
        Probability | None,
        About(
            "Chance of a false alarm",
            "Probability of ever raising a false alarm; the first run fixes it.",
            "number",
            otherwise=str(DEFAULT_ALPHA),
        ),
    ] = None
    id: Annotated[
        str | None,
        About("Column of IDs", "Or of times. A row whose ID came before is skipped.", "column"),
    ] = None
    all_new: Annotated[
        bool, About("All rows are new", "Vouch for rows that look like earlier ones.", "switch")
    ] = False
    reading: Options = Options()

    def destination(self) -> Destination | None:
        if self.table is None:
            return None
        state = self._state_file()
        return Destination(state.parent, [state.name], force=True, option="state")

    def perform(self, front: FrontEnd) -> Outcome:
        saved, certificate = open_result(self.result)
        if certificate is None:
            raise FileError(
                f"No certificate lies beside {self.result}, so there is nothing to watch."
            )
        if (state := self._state_file()).exists():
            monitor = Monitor.load(state, certificate)
        else:
            monitor = Monitor(certificate, self.alpha or DEFAULT_ALPHA)
        if self.alpha not in (None, monitor.alpha):
            raise InputError(
                f"{state} has used ", Option("alpha", monitor.alpha), ", which cannot change now."
            )
        if self.table is not None:
            table = saved.read_rows(certificate, self.table, self.reading.given())
            front.remark(table.summary(front.spell))
            assert isinstance(certificate, Certificate), "A private rule has refused the rows."
            monitor.add_batch(
                table.frame,
                lambda rows: tallies_in_table(saved, certificate, _only(table, rows)),
                groups=groups_in(table, certificate),
                ids=None if self.id is None else _list_ids(table.with_left_out(), self.id),
                values=_take_values(saved, table),
                all_new=self.all_new,
            )
            if monitor.skipped:
                front.remark(f"Skipped {counted(monitor.skipped, 'row')} that came before.")
            # The state is no result: saving it must not replace the files beside it, whatever
            # its name. So it is not among the outcome's writers.
            monitor.save(state)
        return Outcome(
            sentence=monitor.verdict,
            tables=[monitor.listing()],
            paragraphs=[monitor],
            figures=monitor.to_dict(),
            status=Status.of(not monitor.alarm),
        )

    def _state_file(self) -> Path:
        if self.state is not None:
            return Path(self.state)
        result = Path(self.result)
        return (result if result.is_dir() else result.parent) / formats.MONITOR.file


def _only(table: Table, rows: Indices | None) -> Table:
    return table if rows is None else table.without_rows(~np.isin(np.arange(len(table)), rows))


def _list_ids(table: Table, name: str) -> NDArray[np.object_]:
    """Return each row's ID as text, which a workbook may hold as a number."""
    ids = pl.Series(table.labels(name))
    text = ids.cast(pl.String).str.strip_chars()
    return (text.str.strip_suffix(".0") if ids.dtype.is_float() else text).to_numpy()


def _take_values(saved: Saved, table: Table) -> Batch:
    """Return the values that the result reads, whatever their spelling and the other columns."""
    parts: list[Batch]
    if isinstance(saved, SavedRegion):
        parts = [saved.points(table)]
    elif isinstance(saved, SavedModel):
        parts = [saved.result.inputs(table)]
        for name in (each for each in table.columns if folded(each) == folded(saved.result.target)):
            truth = table.frame.get_column(name).cast(pl.String).str.strip_chars()
            numbers = spelling.numbers(truth, table.options.get("decimal"))
            parts += [numbers, truth.str.to_lowercase().set(numbers.is_not_null(), None)]
    else:
        parts = [table.frame.select(sorted(table.without_index().columns))]
    # A spreadsheet keeps only 15 digits.
    with np.errstate(over="ignore"):
        return tuple(
            cells.astype(np.float32) if cells.dtype.kind == "f" else cells
            for part in parts
            for cells in matrices(part)
        )
