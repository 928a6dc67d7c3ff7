"""A run's folder: what was asked, how it ended, and which runs on the same rows came before it."""

import shutil
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec

from riskcert.certificate import confidence_text
from riskcert.web.jobs import FOR_RESULTS
from riskcert.web.problems import Problem
from riskcert.web.same_rows import Marks
from riskcert.web.workspace import Workspace, is_key, read_stored, write_stored
from riskcert.workflows.outcome import Listing, Status


class Order(msgspec.Struct, frozen=True, kw_only=True):
    """What a run was asked to do.

    Attributes:
        draft: The key of the form that it came from.
        command: The name of its recipe.
        typed: The texts for that recipe, with its files named as in the folder ``work``.
        files: For each input, its place in the workspace.
        line: The command that repeats it.
        started: When it first started.
        family: The keys of the runs that were declared at once, with its own. Empty if it is alone.
        joint_beta: The sum of their betas.
    """

    version: int = 1
    draft: str
    command: str
    typed: dict[str, list[str]]
    files: dict[str, str]
    line: str
    started: datetime
    family: list[str] = []
    joint_beta: float = 0.0


class Ending(msgspec.Struct, frozen=True):
    """How a run ended. It outlasts a deletion, as later runs on its rows must still list it.

    Attributes:
        state: "asked" is a question or a mistake in the form, and "refused" a verdict on the rows.
        sentence: The finding, or why there is none.
    """

    state: Literal["done", "asked", "refused", "stopped"]
    sentence: str
    status: Status = Status.PASSED
    is_deleted: bool = False


class View(msgspec.Struct, frozen=True):
    """What the page of an ended run shows. A plot is its file's name, its title and its caption."""

    problem: Problem | None = None
    claims: list[str] = []
    assumptions: list[str] = []
    notes: list[str] = []
    tables: list[Listing] = []
    plots: list[tuple[str, str, str]] = []
    rows: Listing | None = None
    no_report: str = ""  # Why the replay for its report failed, if it did.


@dataclass(frozen=True)
class Run:
    """A run as it stood when it was found.

    Its command works in ``work``, and ``view`` holds what only the page needs.
    """

    folder: Path
    order: Order

    @property
    def key(self) -> str:
        """The name of its folder, and the end of its address."""
        return self.folder.name

    @property
    def work(self) -> Path:
        """The folder with its inputs and its result."""
        return self.folder / "work"

    @property
    def view(self) -> Path:
        """The folder with its remarks, its plots and its report."""
        return self.folder / "view"

    @property
    def when(self) -> str:
        """When it started, by this machine's clock."""
        return f"{self.order.started.astimezone():%Y-%m-%d %H:%M}"

    @cached_property
    def ending(self) -> Ending | None:
        """How it ended, if it has."""
        return read_stored(self.folder / "ending.json", Ending)

    @cached_property
    def marks(self) -> Marks:
        """The marks of its table, once it has read that."""
        return read_stored(self.folder / "marks.json", Marks) or Marks()

    @property
    def is_deleted(self) -> bool:
        """Whether only its entry in lists of earlier runs is left."""
        return self.ending is not None and self.ending.is_deleted

    @property
    def family_note(self) -> str:
        """What may be said of the runs that were declared with it, if any."""
        if not self.order.family:
            return ""
        return (
            f"This is one of {len(self.order.family)} runs that were declared at once, and share "
            f"beta. With confidence {confidence_text(self.order.joint_beta)} all of their claims "
            "hold, so any one of them may be chosen at that confidence."
        )

    def describe(self) -> tuple[str, str, str]:
        """Return its entry in a list of earlier runs: its time, its command and its finding."""
        found = "It had not ended." if self.ending is None else self.ending.sentence
        return self.when, self.order.line, f"{found} (Deleted.)" if self.is_deleted else found

    def end(self, ending: Ending, view: View | None = None) -> None:
        """Record how it ended."""
        if view is not None:
            write_stored(self.view / "view.json", view)
        write_stored(self.folder / "ending.json", ending)

    def read_view(self) -> View:
        """Return what its page shows."""
        return read_stored(self.view / "view.json", View) or View()

    def read_remarks(self) -> list[str]:
        """Return what it has said on the way."""
        return read_stored(self.view / "remarks.json", list[str]) or []

    def read_step(self) -> str | None:
        """Return the latest step of its work, once that has taken a while."""
        return read_stored(self.view / "step.json", str)

    def clear(self) -> None:
        """Remove its inputs and all that it made."""
        for folder in (self.work, self.view):
            shutil.rmtree(folder, ignore_errors=True)


def find_run(workspace: Workspace, key: str) -> Run | None:
    """Return the run with this key, if there is one."""
    folder = workspace.root / "runs" / key
    order = read_stored(folder / "order.json", Order) if is_key(key) else None
    return None if order is None else Run(folder, order)


def list_runs(workspace: Workspace) -> list[Run]:
    """Return every run, the latest first."""
    found = (find_run(workspace, folder.name) for folder in (workspace.root / "runs").iterdir())
    return sorted(filter(None, found), key=lambda run: run.order.started, reverse=True)


def list_used_files(workspace: Workspace) -> set[str]:
    """Return the places of the inputs of all runs that are not deleted."""
    kept = (run for run in list_runs(workspace) if not run.is_deleted)
    return {place for run in kept for place in run.order.files.values()}


def find_tries(workspace: Workspace, table: str, marks: Marks) -> list[Run]:
    """Return the runs that may have told the user something about this table's rows.

    One that ended in a question or at a mistake in its form told nothing.
    """
    return [
        run
        for run in list_runs(workspace)
        if run.order.command not in FOR_RESULTS
        and (run.ending is None or run.ending.state != "asked")
        and (run.order.files["table"] == table or run.marks.overlaps(marks))
    ]


def find_others(workspace: Workspace, run: Run) -> tuple[list[Run], list[Run]]:
    """Return the runs on the same rows before ``run``, and those after it, deleted ones too.

    Those that were declared with it started at the same instant, and so are in neither list.
    """
    if run.order.command in FOR_RESULTS:
        return [], []
    tries = find_tries(workspace, run.order.files["table"], run.marks)
    earlier = [each for each in tries if each.order.started < run.order.started]
    return earlier, [each for each in tries if each.order.started > run.order.started]
