"""The recipe of ``riskcert apply``."""

from functools import partial
from pathlib import Path
from typing import Annotated

from riskcert.errors import InputError, Option
from riskcert.fields import About
from riskcert.fields.shared import Force, ResultFile, TableFile
from riskcert.tables import write_csv
from riskcert.tables.options import Options
from riskcert.tables.table import counted
from riskcert.workflows import process
from riskcert.workflows.outcome import Outcome
from riskcert.workflows.results import open_result
from riskcert.workflows.rows import unused_name
from riskcert.workflows.running import FrontEnd, Recipe


class ApplyRecipe(Recipe, frozen=True, kw_only=True, tag="apply"):
    """Apply a saved region, model or private rule to new rows.

    RESULT is the folder that region, learn, certify or private wrote. Cells are read as they were
    then. The output is the table, untouched, with further columns: 'inside' and 'distance', or
    'prediction'. Regression adds 'low' and 'high', a threshold adds 'score', sets add 'may_be_' and
    each label, and abstention adds 'confidence' and 'abstains'.
    """

    EXAMPLES = ("riskcert apply model examples/new_welds.csv --out verdicts.csv",)

    result: ResultFile
    table: TableFile
    reading: Options = Options()
    out: Annotated[
        str | None, About("File", "Write the CSV here, not to standard output.", "out file")
    ] = None
    force: Force = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if Path(self.out or "").suffix.lower() in (".xlsx", ".xls", ".parquet"):
            raise InputError("The answers are CSV, so name a .csv file for ", Option("out"), ".")

    def perform(self, front: FrontEnd) -> Outcome:
        with process.without_collector():
            saved, certificate = open_result(self.result)
            rows, answers = saved.apply(certificate, self.table, self.reading.given(), front)
        for column in answers:
            rows = rows.hstack([column.alias(unused_name(column.name, rows.columns))])
        size = counted(len(answers), "row")
        return Outcome(
            sentence=f"Answered {size}.",
            paragraphs=[] if self.out is None else [f"Wrote {size} to {Path(self.out)}."],
            figures=answers.to_dict(),
            rows=rows,
            writers=[partial(write_csv, rows)],
        )
