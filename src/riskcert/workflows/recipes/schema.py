"""The recipes of ``riskcert schema``, on rows that are public or made up."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from riskcert.fields import About
from riskcert.fields.shared import Force, Positive, TableFile
from riskcert.private.schema import Schema
from riskcert.tables.options import Options
from riskcert.workflows.outcome import Outcome, Status
from riskcert.workflows.recipes.private import SchemaFile
from riskcert.workflows.running import FrontEnd, Recipe, load_table
from riskcert.workflows.schemas import check_schema, draft_schema

PUBLIC_ONLY = (
    "This spends no epsilon and shows cells, so TABLE must be public or made up: never the "
    "private rows."
)


class SchemaDraftRecipe(Recipe, frozen=True, kw_only=True, tag="schema draft"):
    """Write a schema with the columns, ranges, categories and labels of a public table."""

    table: TableFile
    target: Annotated[str, About("Target", "The column to predict.", "column", first=True)]
    tolerance: Annotated[
        Positive | None,
        About("Tolerance", "For a numeric target: the error that is allowed.", "number"),
    ] = None
    reading: Options = Options()
    out: Annotated[
        str | None, About("File", "Write the TOML here, not to standard output.", "out file")
    ] = None
    force: Force = False

    def perform(self, front: FrontEnd) -> Outcome:
        front.remark(PUBLIC_ONLY)
        table = load_table(self.table, self.reading.given(), self.named_columns(), front)
        draft = draft_schema(table, self.table, self.target, self.tolerance)
        for misfit in draft.misfits:
            front.remark(f"A private run would not read this: {misfit}")
        return Outcome(
            sentence="The schema is drafted.",
            paragraphs=[draft if self.out is None else f"Wrote {Path(self.out)}."],
            figures=draft.to_dict(),
            writers=[draft.save],
        )


class SchemaCheckRecipe(Recipe, frozen=True, kw_only=True, tag="schema check"):
    """Report the cells of a public table that do not fit a schema. Exit 1 if there are any."""

    table: TableFile
    schema: SchemaFile

    def perform(self, front: FrontEnd) -> Outcome:
        front.remark(PUBLIC_ONLY)
        found = check_schema(Schema.load(self.schema), self.table)
        return Outcome(
            sentence=found.verdict,
            paragraphs=[found],
            figures={"fits": found.fits, **asdict(found)},
            status=Status.of(found.fits),
        )
