"""What all recipes share."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar

import msgspec
import polars as pl
from numpy.typing import ArrayLike, NDArray

from riskcert.bounds import check_beta
from riskcert.bounds.roots import UNSPENT
from riskcert.certificate import Certificate
from riskcert.certificate.recipe import RecipeSettings
from riskcert.certificate.record import Kind
from riskcert.errors import FileError, UnsoundError
from riskcert.formats import Format
from riskcert.samples import Samples, Source, admit
from riskcert.samples.batches import Batch
from riskcert.tables import Table
from riskcert.tables.table import listed
from riskcert.workflows.results import Saved
from riskcert.workflows.serial_numbers import is_serial

RecordedSeed = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]

# As a share of beta, the chance below which a column looks too much like serial numbers to be used.
_SERIAL_BY_CHANCE = 1e-3


@dataclass(frozen=True)
class Outcome:
    """What a recipe made.

    Attributes:
        result: The region or the model.
        certificate: Its certificate, with the recipe in its settings.
        paragraphs: What to print for a person.
        figures: Further results for a program, as JSON values.
    """

    result: Saved
    certificate: Certificate
    paragraphs: Sequence[object]
    figures: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Recount:
    """What a table says of a certificate without a replay.

    Attributes:
        kinds: The kinds of certificate that the run can make.
        samples: The samples that the run counted, or more of them.
        score: Above 0, or NaN, for each row of a batch on which the saved result fails. A
            design's also takes the ``name`` of one constraint.
        rebuilds: Whether these samples alone give the saved result again, if that can be asked.
        least_k: How many samples the saved result or the record of its run shows to be needed.
    """

    kinds: tuple[Kind, ...]
    samples: Samples
    score: Callable[..., ArrayLike]
    rebuilds: Callable[[Samples], bool] | None = None
    least_k: int = 0


class Recipe(RecipeSettings, frozen=True, kw_only=True):
    """Settings that decide a whole run. ``RESULT`` is the format of what it saves."""

    RESULT: ClassVar[Format]

    def run(self, table: Table) -> Outcome:
        """Return the result and its certificate."""
        raise NotImplementedError

    def recount(self, table: Table, saved: Any, certificate: Certificate) -> Recount:
        """Return the evidence for a result of any release. ``saved`` is None if it is missing."""
        raise NotImplementedError


def option(text: str, metavar: str | None = None, **limits: Any) -> msgspec.Meta:
    """Make a recipe's field an option of its command, with this help ``text``."""
    return msgspec.Meta(description=text, extra={"metavar": metavar}, **limits)


class TableRecipe(Recipe, frozen=True, kw_only=True):
    """A recipe for a user's own table, whose rows may not be independent.

    Attributes:
        header: The table's columns, which the first run records. A replay takes them by these
            names, however its own copy of the table spells or orders them.
        group: The column whose values say which rows make one sample.
        independent: Whether the user vouches for rows that look dependent.
    """

    header: tuple[str, ...] = ()
    group: str | None = None
    independent: bool = False

    def run(self, table: Table) -> Outcome:
        recipe = msgspec.structs.replace(self, header=self.header or tuple(table.columns))
        return recipe._run(recipe.as_recorded(table))

    def as_recorded(self, table: Table) -> Table:
        """Return the columns of ``header``, in its order and spelling."""
        columns = {name: table.frame.get_column(table.find(name)) for name in self.header}
        return replace(table, frame=pl.DataFrame(columns))

    def group_labels(self, table: Table) -> NDArray[Any] | None:
        """Return each row's group, if there are groups."""
        return None if self.group is None else table.labels(self.group)

    def _run(self, table: Table) -> Outcome:
        raise NotImplementedError

    def ungrouped(self, table: Table) -> Table:
        """Return ``table`` without the group column."""
        return table if self.group is None else table.drop([self.group])

    def declared_text(self, table: Table) -> list[str]:
        """Return the columns that the user wants taken as text, even if they hold numbers."""
        found = []
        for name in self.reading.get("text", []):
            with suppress(FileError):  # It may have been excluded as well.
                found.append(table.find(name))
        return found

    def without_serial_numbers(self, table: Table) -> tuple[Table, list[str]]:
        """Return ``table`` without columns that only number its rows, and a note that says so."""
        chance = check_beta(self.beta) * _SERIAL_BY_CHANCE
        found = [column.name for column in table.frame if is_serial(column, chance)]
        if self.reading.get("columns") or len(found) in (0, len(table.columns)):
            return table, []
        # Leaving a column out is a choice made on every row, so its chance of error comes out of
        # beta. Where the evidence is too weak for that share, a refusal costs nothing.
        paid = self.beta * UNSPENT / len(table.columns)
        if doubtful := [name for name in found if not is_serial(table.frame[name], paid)]:
            raise UnsoundError(
                f"In {table.name}, {listed(doubtful)} may only number the rows. Leave that out "
                "with --exclude, or name the columns to use with --columns."
            )
        return table.drop(found), [f"Left out, as they only number the rows: {listed(found)}."]

    def admitted(
        self, data: Batch, table: Table, used: Sequence[str], target: str | None = None
    ) -> Samples:
        """Screen ``data``, which holds the ``used`` columns of ``table`` and the ``target``."""
        source = Source(self.ungrouped(table), used, target and table.find(target))
        groups = self.group_labels(table)
        return admit(data, groups=groups, independent=self.independent, source=source)

    def recorded_in(self, certificate: Certificate, *notes: str) -> Certificate:
        if self.group is not None:
            notes = (*notes, f"A group is all rows with the same {self.group!r}.")
        return super().recorded_in(certificate, *notes)
