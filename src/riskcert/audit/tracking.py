"""Checking the certificate of limits that track a record in time."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from riskcert import formats
from riskcert.audit.differences import ROUNDING, differences
from riskcert.audit.findings import Verification, quote
from riskcert.audit.replay import Replay
from riskcert.certificate.recipe import recorded_recipe
from riskcert.certificate.tracking import TrackingCertificate
from riskcert.errors import RiskcertError, bad_argument
from riskcert.online import Tracked
from riskcert.tables import Table
from riskcert.workflows.registry import build_recorded

_LIMITS = "limits.csv"
_NO_PROCEDURE = (
    "A replay: the limits were tracked in Python, so that takes the same procedure, as in "
    "rc.audit.verify(certificate, data, procedure=...)."
)
_CONTINUED = "the run went on from a saved state, so it takes the whole record from its first row"


def check_tracking(
    found: Verification, record: TrackingCertificate, folder: Path | None, data: Any, procedure: Any
) -> None:
    """Track the record again, and compare the claim and the counts."""
    recipe = recorded_recipe(record)
    if recipe is None and procedure is None:
        found.unchecked.append(_NO_PROCEDURE)
        return
    if recipe is None:
        tracked = procedure(data) if callable(procedure) else procedure
        if not isinstance(tracked, Tracked):
            raise bad_argument("procedure", "a function that returns what `track` does", tracked)
    elif not isinstance(data, Table):
        raise bad_argument("data", "a table's path, for a certificate from a command", data)
    else:
        from riskcert.workflows.recipes.track import TrackRecipe

        try:
            tracked = build_recorded(TrackRecipe, recipe).replay(data)
        except RiskcertError as error:
            _add_difference(
                found, record, [f"The recorded run fails on this table: {quote(error)}"]
            )
            return
    stated, replayed = record.to_dict(), tracked.certificate.to_dict()
    clauses = {
        name: differences(stated[name], replayed[name], name, within=0.0)
        for name in replayed
        if name not in ("settings", "release")
    }
    # The claim itself comes from the recipe, whatever rows came before and whichever release ran.
    if claim := [each for name in ("risk", "slack", "side", "for_class") for each in clauses[name]]:
        found.add_check(claim, "")
    elif counts := [each for some in clauses.values() for each in some]:
        _add_difference(found, record, counts)
    else:
        found.checked.append("A replay gives the same claim, and the same counts.")
        settings = {} if recipe is None else {"recipe": recipe}
        if folder is not None and recipe is not None:
            _check_limits(found, folder / _LIMITS, tracked, bool(record.settings.get("continues")))
        if not found.mismatches:
            found.replay = Replay(replace(tracked.certificate, settings=settings), tracked=tracked)


def _check_limits(found: Verification, path: Path, tracked: Tracked, continues: bool) -> None:
    """Compare the saved limits with the replay's. A run that ``continues`` saved its last rows."""
    if not path.exists():
        found.unchecked.append(f"{path.name}, which holds the limits, is missing.")
        return
    try:
        # The user's own columns come first, and `failed` last.
        cells = pl.read_csv(path, infer_schema=False)[:, -3:-1].cast(pl.Float64).to_numpy()
    except pl.exceptions.PolarsError as error:
        found.mismatches.append(f"{path} is damaged: {str(error).splitlines()[0]}")
        return
    limits = np.column_stack([tracked.low, tracked.high])[-len(cells) if continues else 0 :]
    limits[np.isinf(limits)] = np.nan
    is_same = cells.shape == limits.shape and np.allclose(
        cells, limits, ROUNDING, 0, equal_nan=True
    )
    faults = [] if is_same else [f"{path.name} holds other limits than the replay gives"]
    found.add_check(faults, f"{path.name} holds the replay's limits.")


def _add_difference(found: Verification, record: TrackingCertificate, clauses: list[str]) -> None:
    """Record why the replay differs: as a mismatch, unless an honest run can explain it."""
    if record.settings.get("continues"):
        found.unchecked.append(f"A replay: {_CONTINUED}. Here {clauses[0].rstrip('.')}.")
    elif record.release != formats.RELEASE:
        found.unchecked.append(
            f"A replay: riskcert {record.release} made it, and here {clauses[0].rstrip('.')}."
        )
    else:
        found.add_check(clauses, "")
