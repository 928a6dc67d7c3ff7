"""Running again what a certificate records, on data that the checker supplies."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from riskcert.arrays import Mask
from riskcert.audit.differences import ROUNDING, differences
from riskcert.certificate import Certificate, PrivateCertificate
from riskcert.certificate.base import Record
from riskcert.certificate.recipe import recorded_recipe
from riskcert.certificate.tracking import TrackingCertificate
from riskcert.compression import scan
from riskcert.compression.last_word import VOUCHED
from riskcert.errors import FileError, bad_argument
from riskcert.learn.regions import Box, Region, smallest_region
from riskcert.samples import as_samples
from riskcert.samples.batches import Batch
from riskcert.tables import Table, read_table
from riskcert.tables.options import checked
from riskcert.workflows.registry import read_recipe
from riskcert.workflows.saved import Saved, SavedModel, SavedRegion, SavedResult

if TYPE_CHECKING:
    from riskcert.online import Tracked


@dataclass(frozen=True)
class Replay:
    """What a second run gave: its certificate and, if we know its kind, what that is about."""

    certificate: Certificate | TrackingCertificate
    saved: Saved | None = None
    tracked: "Tracked | None" = None

    @property
    def result(self) -> "SavedResult | None":
        """The region, model or design itself."""
        return None if self.saved is None else self.saved.result


def open_data(certificate: Record, data: Any, reading: Mapping[str, Any] | None) -> Any:
    """Return ``data``, or if it is a path the table there, read as the certificate records."""
    if data is not None and isinstance(certificate, PrivateCertificate):
        raise FileError(
            "A private certificate holds no trace of its table, and came from secret noise, so it "
            "cannot be replayed. Leave the table out."
        )
    if not isinstance(data, str | PathLike):
        return data
    options = {**(recorded_recipe(certificate) or {}).get("reading", {}), **(reading or {})}
    checked(options)  # Before a recorded name can pose as an argument.
    return read_table(data, **options)


def replay_recipe(recipe: dict[str, Any], table: Table) -> Replay:
    """Return what a command's recipe gives when it runs again."""
    outcome = read_recipe(recipe).run(table)
    return Replay(outcome.certificate, outcome.saved)


def replay_region(certificate: Certificate, data: Any, groups: Any) -> Replay:
    """Run `smallest_region` again, which needs no code from the user."""
    found = smallest_region(
        data,
        certificate.settings.get("shape", ""),
        beta=certificate.beta,
        groups=groups,
        per=certificate.per,
        risk=certificate.settings.get("risk"),
        rng=certificate.settings.get("seed", 0),
        expected_k=certificate.expected_k,
        independent=VOUCHED.id in certificate.assumption_ids,
    )
    return Replay(found.certificate.among(certificate.shares), SavedRegion(found.region))


def replay_procedure(procedure: Any, data: Any, groups: Any, saved: Saved | None) -> Replay:
    """Fit a copy of the user's estimator, or call the user's function.

    What it makes is returned in the form of the ``saved`` result, so that the two can be compared.
    """
    if hasattr(procedure, "fit"):
        from sklearn.base import clone

        parts = data if isinstance(data, tuple) else (data,)
        made = clone(procedure).fit(*parts, groups=groups)
    elif callable(procedure):
        made = procedure(data)
    else:
        raise bad_argument(
            "procedure", "a certified estimator, or a function of the data", procedure
        )
    certificate = getattr(made, "certificate_", getattr(made, "certificate", made))
    if not isinstance(certificate, Certificate):
        raise bad_argument(
            "what the procedure returns", "a certificate, or a result with one", made
        )
    if isinstance(saved, SavedModel):
        from riskcert.workflows.models.table_model import predictor_of

        if hasattr(predictor := predictor_of(made), "predict"):
            model = replace(saved.result, predictor=predictor, tolerance=certificate.tolerance)
            return Replay(certificate, SavedModel(model))
    if isinstance(region := getattr(made, "region", None), Region):
        return Replay(certificate, SavedRegion(region))
    return Replay(certificate)


def saved_differences(
    saved: Saved, name: str, replayed: Saved, is_from_python: bool, data: Any
) -> list[str]:
    """Return how the result ``saved`` as ``name`` differs from the one that a replay gave."""
    stated, again = saved.result, replayed.result
    if type(stated) is not type(again):
        return [f"{name} holds a {type(stated).__name__}, not a {type(again).__name__}"]
    contents = stated.to_dict(), again.to_dict()
    # The checker's copy of the table may be saved in another way.
    ignored = {"reading"}
    if is_from_python and None in (content["columns"] for content in contents):
        ignored.add("columns")  # A region that was made from an array has no names to compare.
    first, second = ({k: v for k, v in content.items() if k not in ignored} for content in contents)
    # A box is made by comparisons alone, so no machine rounds it differently.
    within = 0.0 if isinstance(again, Box) else ROUNDING
    if found := differences(first, second, name, within):
        return found
    if count := _count_other_answers(saved, replayed, data):
        return [f"{name} and the replay answer differently on {count:,} rows"]
    return []


def _count_other_answers(saved: Saved, replayed: Saved, data: Any) -> int:
    """Return on how many rows the two differ, if the saved one reads cells as the other does."""
    if isinstance(saved, SavedRegion) and isinstance(replayed, SavedRegion):
        # A shift in the centre's last digits may be large for the region: its rows tell.
        again = replayed.result
        region = replace(saved.result, columns=again.columns, reading=again.reading)
        if isinstance(data, Table):
            return int(_differ_on(region, again, replayed.points(data)).sum())
        return scan(as_samples(data), partial(_differ_on, region), again).violators
    if isinstance(saved, SavedModel) and isinstance(replayed, SavedModel):
        return _count_other_cells(saved, replayed, data, pl.all())
    return 0


def predict_alike(saved: Saved | None, replayed: Saved | None, data: Any) -> bool:
    """Return whether both are models, with the same predictions whatever their intervals."""
    if not (isinstance(saved, SavedModel) and isinstance(replayed, SavedModel)):
        return False
    is_alike = saved.result.columns == replayed.result.columns
    return is_alike and _count_other_cells(saved, replayed, data, pl.col("prediction")) == 0


def _count_other_cells(saved: SavedModel, replayed: SavedModel, data: Any, answers: pl.Expr) -> int:
    """Return on how many rows two models differ in these ``answers``."""
    from riskcert.workflows.models.table_model import differing

    one, other = (
        (model.answers(data) if isinstance(data, Table) else model.answers_to(data[0])).select(
            answers
        )
        for model in (replace(saved.result, reading=replayed.result.reading), replayed.result)
    )
    return int(differing(one, other, ROUNDING).sum())


def _differ_on(saved: Region, replayed: Region, rows: Batch) -> Mask:
    return np.asarray(saved.contains(rows) != replayed.contains(rows))
