"""Checking the result that lies beside a certificate."""

import os
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from riskcert.audit.findings import Verification, quote
from riskcert.audit.replay import Replay, saved_differences
from riskcert.certificate.recipe import AnyCertificate, recorded_recipe
from riskcert.errors import FileError, RiskcertError
from riskcert.workflows.folders import SOLUTION_FILE
from riskcert.workflows.results import open_file, result_format
from riskcert.workflows.saved import Saved, SavedModel


class Maker(NamedTuple):
    """Software that made a certificate, and that is not what runs here."""

    package: str
    version: str

    def __str__(self) -> str:
        return f"{self.package} {self.version}"


@dataclass(frozen=True)
class Beside:
    """What is ``saved`` in the file of this ``name``, or what stood in the way of opening it."""

    name: str = ""
    saved: Saved | None = None
    damage: str | None = None
    excuse: str | None = None
    is_unreadable: bool = False
    has_solution_file: bool = False


def open_beside(
    certificate: AnyCertificate, folder: Path | None, other_maker: Maker | None
) -> Beside:
    """Open what ``certificate`` is about, which ``other_maker`` may have saved."""
    if folder is None or (saved_as := result_format(certificate)) is None:
        return Beside()
    name, path = saved_as.file, folder / saved_as.file
    if not os.path.lexists(path):
        is_due = certificate.kind == "private" or recorded_recipe(certificate) is not None
        excuse = f"{name}, which it is about, is missing from {folder}."
        return Beside(name, excuse=excuse if is_due else None)
    try:
        saved = open_file(path)
    except FileError as error:
        if other_maker and other_maker.package == "scikit-learn" and zipfile.is_zipfile(path):
            return Beside(
                name, excuse=f"{name}, which {other_maker} saved: {error}", is_unreadable=True
            )
        return Beside(name, damage=str(error))
    if saved.FORMAT is not saved_as:
        return Beside(name, damage=f"{path} holds no {saved_as.noun}.")
    solution = folder / SOLUTION_FILE
    is_of_model = "uncertain_rows" in getattr(certificate, "settings", ())
    has_solution_file = is_of_model and solution.is_file()
    if has_solution_file and not _states(solution, saved):
        return Beside(name, saved, damage=f"{solution} holds another design than {name}.")
    return Beside(name, saved, has_solution_file=has_solution_file)


def _states(solution: Path, saved: Saved) -> bool:
    """Return whether a ``solution`` file is the one that is written for the ``saved`` design."""
    from riskcert.scenario.solvers.model_files import solution_text

    design = saved.result.to_dict()
    values = dict(zip(map(str, design.get("variables", ())), design["x"], strict=False))
    expected = solution_text(values, design["objective"]).encode()
    with solution.open("rb") as file:  # A checkout may have changed its line ends.
        return file.read(2 * len(expected) + 1).split() == expected.split()


def check_beside(found: Verification, beside: Beside, replay: Replay | None, data: Any) -> None:
    """Compare the saved result with that of the ``replay``, or say why not."""
    name, saved = beside.name, beside.saved
    if saved is None:
        return
    if replay is None or (replayed := replay.saved) is None:
        found.unchecked.append(f"That {name} is what was certified: that takes a replay.")
        return
    try:
        is_from_python = recorded_recipe(replay.certificate) is None
        clauses = saved_differences(saved, name, replayed, is_from_python, data)
    except RiskcertError as error:
        clauses = [f"{name} cannot answer this table: {quote(error)}"]
    if (stated := _marks(saved)) and stated != (_marks(replayed) or stated):
        found.unchecked.append(f"How {name} reads cells, {stated}: this table has other marks.")
    if isinstance(replayed, SavedModel):
        found.unchecked.append(f"What {name} predicts on rows outside this table.")
        found.add_check(clauses, f"{name} predicts as the replayed model does, on every row.")
    else:
        also = f", and {SOLUTION_FILE} holds the same" if beside.has_solution_file else ""
        found.add_check(clauses, f"{name} is what the replay gives{also}.")


def _marks(saved: Saved) -> dict[str, Any] | None:
    """Return the decimal mark and the marks for missing cells, if the result records them."""
    reading = saved.reading
    return {name: reading.get(name) for name in ("decimal", "missing")} if reading else None
