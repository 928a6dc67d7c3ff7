"""A recipe, and the one way to run it: reserve its files, read, work, write and show."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from riskcert.errors import Part, Speller, find_mentions, in_python, join_parts
from riskcert.fields import Form, fields_of
from riskcert.tables import Table, read_table
from riskcert.workflows.folders import reserved, write_files
from riskcert.workflows.outcome import Outcome


@dataclass(frozen=True)
class FrontEnd:
    """How a run speaks to its user. By default it is silent.

    Attributes:
        spell: Writes an option that a text mentions.
        remark: Takes each remark on the way, such as what was read.
        show: Takes the outcome.
    """

    spell: Speller = in_python
    remark: Callable[[str], object] = lambda text: None
    show: Callable[[Outcome], object] = lambda outcome: None

    def say(self, *parts: Part) -> None:
        """Make a remark that may mention options, unless it is empty."""
        if parts:
            self.remark(join_parts(parts, self.spell))


class Destination(NamedTuple):
    """The files that a run will write, whether it may replace them, and the field that says so."""

    folder: Path
    names: Sequence[str]
    force: bool
    option: str = "out"


class Recipe(Form, frozen=True, kw_only=True, tag_field="name"):
    """All that a user says for one run: the files to read, the settings, and where to write.

    A subclass's tag is the name of its command, and its docstring is that command's help.

    Attributes:
        EXAMPLES: Command lines that show its use.
        FILES: What it writes, if it has a field of the kind "out folder".
        IS_PAID: Whether it spends a privacy budget, so that it cannot simply be run again.
    """

    EXAMPLES: ClassVar[Sequence[str]] = ()
    FILES: ClassVar[Sequence[str]] = ()
    IS_PAID: ClassVar[bool] = False

    @classmethod
    def describe(cls) -> list[Part]:
        """Return the help, as the parts of a message."""
        return find_mentions(inspect.getdoc(cls) or "")

    def perform(self, front: FrontEnd) -> Outcome:
        """Read the inputs, and return what comes of them. Front ends call `carry_out`."""
        raise NotImplementedError

    def destination(self) -> Destination | None:
        """Return the files that the run will write, if any."""
        fields = {field.kind: field for field in fields_of(type(self))}
        out = fields.get("out folder") or fields.get("out file")
        if out is None or out.value_in(self) is None:
            return None
        path, force = Path(out.value_in(self)), fields["overwrite"].value_in(self)
        if out.kind == "out folder":
            return Destination(path, self.FILES, force, out.name)
        return Destination(path.parent, [path.name], force, out.name)

    def named_columns(self) -> list[str]:
        """Return the columns that its fields name, such as the target and the group."""
        fields = (field for field in fields_of(type(self)) if field.kind == "column")
        return [name for field in fields if (name := field.value_in(self)) is not None]


def carry_out(recipe: Recipe, front: FrontEnd) -> Outcome:
    """Run ``recipe``, write its files, all or none, and return the outcome that was shown.

    A run that could not write its files stops before it reads anything.
    """
    with ExitStack() as held:
        if to := recipe.destination():
            held.enter_context(reserved(to.folder, to.names, to.force, to.option))
        outcome = recipe.perform(front)
        try:
            if to and outcome.writers:
                write_files(to.folder, dict(zip(to.names, outcome.writers, strict=True)))
        except BaseException:
            if recipe.IS_PAID:
                front.show(outcome)
            raise
    front.show(outcome)
    return outcome


def load_table(
    source: str, reading: Mapping[str, Any], needed: Iterable[str], front: FrontEnd
) -> Table:
    """Return a table, and say what was read. A choice of columns gains the ``needed`` ones."""
    if chosen := reading.get("columns"):
        reading = {**reading, "columns": [*chosen, *(c for c in needed if c not in chosen)]}
    table = read_table(source, **reading)
    front.remark(table.summary(front.spell))
    return table
