"""Checking the result that lies beside a certificate."""

import os
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from riskcert.audit.findings import Verification
from riskcert.audit.replay import saved_differences
from riskcert.certificate.recipe import recorded_recipe
from riskcert.errors import FileError, RiskcertError
from riskcert.workflows.results import load_result, result_format


@dataclass(frozen=True)
class Beside:
    """The ``result`` in the file of this ``name``, or what stood in the way of opening it."""

    name: str = ""
    result: Any = None
    damage: str | None = None
    excuse: str | None = None


def open_beside(certificate: Any, folder: Path | None, other_maker: str | None) -> Beside:
    """Open what ``certificate`` is about, which ``other_maker`` may have saved."""
    if folder is None or (saved_as := result_format(certificate)) is None:
        return Beside()
    name, path = saved_as.file, folder / saved_as.file
    if not os.path.lexists(path):
        is_due = certificate.kind == "private" or recorded_recipe(certificate) is not None
        excuse = f"{name}, which it is about, is missing from {folder}."
        return Beside(name, excuse=excuse if is_due else None)
    try:
        result = load_result(path)
    except FileError as error:
        if "scikit-learn" in (other_maker or "") and zipfile.is_zipfile(path):
            return Beside(name, excuse=f"{name}, which {other_maker} saved: {error}")
        return Beside(name, damage=str(error))
    if result.to_dict()["format"] != saved_as.name:
        return Beside(name, damage=f"{path} holds no {saved_as.noun}.")
    return Beside(name, result)


def check_beside(found: Verification, beside: Beside, data: Any) -> None:
    """Compare the saved result with the replay's, or say why not."""
    name, saved = beside.name, beside.result
    if saved is None:
        return
    if found.replay is None or (replayed := found.replay.result) is None:
        found.unchecked.append(f"That {name} is what was certified: that takes a replay.")
        return
    try:
        clauses = saved_differences(saved, name, found.replay, data)
    except RiskcertError as error:
        clauses = [f"{name} cannot answer this table: {error}"]
    if (stated := _marks(saved)) and stated != (_marks(replayed) or stated):
        found.unchecked.append(f"How {name} reads cells, {stated}: this table has other marks.")
    if hasattr(replayed, "predict"):
        found.unchecked.append(f"What {name} predicts on rows outside this table.")
        found._record(clauses, f"{name} predicts as the replayed model does, on every row.")
    else:
        found._record(clauses, f"{name} is what the replay gives.")


def _marks(result: Any) -> dict[str, Any] | None:
    reading = getattr(result, "reading", None)
    return reading and {name: reading.get(name) for name in ("decimal", "missing")}
