"""What the recipes share that a certificate records, and that `verify` replays."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import log
from typing import Annotated, Any, ClassVar, Self

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert.arrays import Floats
from riskcert.bounds.roots import UNSPENT
from riskcert.certificate import Certificate
from riskcert.certificate.recipe import RecordedSettings
from riskcert.errors import Answer, FileError, Option, SamplingQuestion
from riskcert.fields import RECORDED
from riskcert.fields.shared import Force, Group, Independent, OutFolder, Per, TableFile, doubt_beta
from riskcert.formats import Format
from riskcert.samples import Samples, Source, admit
from riskcert.samples.batches import Batch
from riskcert.samples.screen.clocks import log_chance_of_serial_numbers, places_on_grid
from riskcert.samples.screen.excerpts import Errors
from riskcert.tables import Table
from riskcert.tables.options import Options
from riskcert.tables.spelling import plain_numbers
from riskcert.tables.table import listed
from riskcert.workflows.outcome import Listing, Outcome
from riskcert.workflows.recount import Recount
from riskcert.workflows.running import FrontEnd, Recipe, load_table
from riskcert.workflows.saved import Saved

# As a share of beta, the chance below which a column looks too much like serial numbers to be used.
_SERIAL_BY_CHANCE = 1e-3
# A repeat among the first rows rules out most columns, without sorting all of them.
_FIRST_ROWS = 2_000


@dataclass(frozen=True, kw_only=True)
class CertifiedOutcome(Outcome):
    """The outcome of a run that certifies a result, which is ``saved`` beside its certificate."""

    certificate: Certificate
    saved: Saved

    @classmethod
    def of(
        cls,
        saved: Saved,
        certificate: Certificate,
        paragraphs: Sequence[object],
        figures: Mapping[str, Any] | None = None,
        tables: Sequence[Listing] = (),
    ) -> Self:
        """Return the outcome, with these ``figures`` and ``tables`` after the result's own."""
        return cls(
            saved=saved,
            certificate=certificate,
            sentence=certificate.sentence(),
            paragraphs=paragraphs,
            figures={**saved.figures(), **(figures or {})},
            tables=[*saved.tables(), *tables],
            writers=[certificate.save, saved.result.save],
        )


class ReplayableRecipe(RecordedSettings, Recipe, frozen=True, kw_only=True):
    """A recipe that its certificate records. ``RESULT`` is the format of what it saves."""

    RESULT: ClassVar[Format]

    def run(self, table: Table) -> CertifiedOutcome:
        """Return the result and its certificate, from the settings and ``table`` alone."""
        raise NotImplementedError

    def recount(self, table: Table, saved: Saved | None, certificate: Certificate) -> Recount:
        """Return the evidence for a result of any release. ``saved`` is None if it is missing."""
        raise NotImplementedError


class TableRecipe(ReplayableRecipe, frozen=True, kw_only=True):
    """A recipe for a user's own table, whose rows may not be independent."""

    table: TableFile = ""
    reading: Options = Options()
    # The table's columns. A replay takes them by these names, however its own copy of the table
    # spells or orders them.
    header: Annotated[tuple[str, ...], RECORDED] = ()
    group: Group = None
    per: Per = "group"
    independent: Independent = False
    out: OutFolder = None
    force: Force = False

    def perform(self, front: FrontEnd) -> Outcome:
        front.say(*doubt_beta(self.beta))
        table = load_table(self.table, self.reading.given(), self.named_columns(), front)
        self.doubt_options(table)
        return msgspec.structs.replace(self, reading=Options(**table.options)).run(table)

    def doubt_options(self, table: Table) -> None:
        """Ask about an option that is probably a slip. A replay is never asked."""

    def run(self, table: Table) -> CertifiedOutcome:
        recipe = msgspec.structs.replace(self, header=self.header or tuple(table.columns))
        return recipe._run(recipe.as_recorded(table))

    def _run(self, table: Table) -> CertifiedOutcome:
        raise NotImplementedError

    def as_recorded(self, table: Table) -> Table:
        """Return the columns of ``header``, in its order and spelling."""
        columns = {name: table.frame.get_column(table.find(name)) for name in self.header}
        return replace(table, frame=pl.DataFrame(columns))

    def group_labels(self, table: Table) -> NDArray[Any] | None:
        """Return each row's group, if there are groups."""
        return None if self.group is None else table.labels(self.group)

    def without_group(self, table: Table) -> Table:
        """Return ``table`` without the group column."""
        return table if self.group is None else table.drop([self.group])

    def subgroup_column(self, table: Table) -> str | None:
        """Return the column whose values each get a claim, if there is one."""
        return None

    def declared_text(self, table: Table) -> list[str]:
        """Return the columns that the user wants taken as text, even if they hold numbers."""
        found = []
        for name in self.reading.text:
            with suppress(FileError):  # It may have been excluded as well.
                found.append(table.find(name))
        return found

    def without_serial_numbers(self, table: Table) -> tuple[Table, list[str]]:
        """Return ``table`` without columns that only number its rows, and a note that says so.

        A serial number would make a certificate false: the next row's lies outside any region, in
        a sorted file it gives the label away, and it hides that rows are copies.
        """
        table, chance = table.without_index(), self.beta * _SERIAL_BY_CHANCE
        found = [column.name for column in table.frame if is_serial(column, chance)]
        if self.reading.columns or len(found) in (0, len(table.columns)):
            return table, []
        # Leaving a column out is a choice made on every row, so its chance of error comes out of
        # beta. Where the evidence is too weak for that share, a question costs nothing.
        paid = self.beta * UNSPENT / len(table.columns)
        if doubtful := [name for name in found if not is_serial(table.frame[name], paid)]:
            raise SamplingQuestion(
                f"In {table.name}, {listed(doubtful)} may only number the rows.",
                Answer(Option("exclude", doubtful), "it does"),
                Answer(Option("columns"), "it is a measurement, and one of the columns to use"),
            )
        return table.drop(found), [f"Left out, as they only number the rows: {listed(found)}."]

    def admit(
        self,
        data: Batch,
        table: Table,
        used: Sequence[str],
        target: str | None = None,
        errors: Errors | None = None,
    ) -> Samples:
        """Return ``data`` as screened samples. It holds the ``used`` columns and the ``target``."""
        source = Source(
            self.without_group(table).with_left_out(), used, target and table.find(target)
        )
        groups = self.group_labels(table)
        return admit(
            data,
            groups=groups,
            per=self.per,
            independent=self.independent,
            source=source,
            errors=errors,
            by=self.subgroup_column(table),
        )

    def recorded_in(self, certificate: Certificate, *notes: str) -> Certificate:
        if self.group is not None:
            notes = (*notes, f"A group is all rows with the same {self.group!r}.")
        return super().recorded_in(certificate, *notes)


def is_serial(column: pl.Series, chance: float) -> bool:
    """Return whether whole numbers crowd a range without a repeat, as only by this ``chance``.

    It reads every row, so that chance holds for independent draws from any distribution.
    """
    first = _sort_numbers(column.head(_FIRST_ROWS))
    if len(first) == 0 or not np.diff(first).all() or places_on_grid(first) is None:
        return False
    return log_chance_of_serial_numbers(_sort_numbers(column)) < log(chance)


def _sort_numbers(column: pl.Series) -> Floats:
    numbers = column if column.dtype.is_numeric() else plain_numbers(column, ".")
    return np.sort(numbers.cast(pl.Float64).to_numpy())
