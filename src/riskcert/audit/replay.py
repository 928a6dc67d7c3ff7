"""Running again what a certificate records, on data that the checker supplies."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from riskcert.audit.differences import ROUNDING, differences
from riskcert.certificate import Certificate
from riskcert.certificate.recipe import recorded_recipe
from riskcert.compression import scan
from riskcert.compression.last_word import VOUCHED
from riskcert.errors import FileError, bad_argument
from riskcert.learn.regions import Box, Region, smallest_region
from riskcert.samples import as_samples
from riskcert.samples.batches import is_a
from riskcert.workflows.answers import answers
from riskcert.workflows.registry import read_recipe
from riskcert.workflows.results import SavedDesign


@dataclass(frozen=True)
class Replay:
    """What a second run gave: its certificate and, if we know its kind, what that is about."""

    certificate: Certificate
    result: Any = None


def open_data(certificate: Any, data: Any, reading: Mapping[str, Any] | None) -> Any:
    """Return ``data``, or if it is a path the table there, read as the certificate records."""
    if data is not None and certificate.kind == "private":
        raise FileError(
            "A private certificate holds no trace of its table, and came from secret noise, so it "
            "cannot be replayed. Leave the table out."
        )
    if not isinstance(data, str | PathLike):
        return data
    from riskcert.tables import read_table
    from riskcert.tables.options import checked

    options = {**(recorded_recipe(certificate) or {}).get("reading", {}), **(reading or {})}
    checked(options)  # Before a recorded name can pose as an argument.
    return read_table(data, **options)


def is_table(data: Any) -> bool:
    """Return whether ``data`` is a `Table`, without importing the reader."""
    return is_a(data, "riskcert.tables", "Table")


def replay_recipe(recipe: dict[str, Any], table: Any) -> Replay:
    """Run a command's recipe again."""
    outcome = read_recipe(recipe).run(table)
    return Replay(outcome.certificate, outcome.result)


def replay_region(certificate: Certificate, data: Any, groups: Any) -> Replay:
    """Run `smallest_region` again, which needs no code from the user."""
    found = smallest_region(
        data,
        certificate.settings.get("shape", ""),
        beta=certificate.beta,
        groups=groups,
        risk=certificate.settings.get("risk"),
        rng=certificate.settings.get("seed", 0),
        expected_k=certificate.expected_k,
        independent=VOUCHED.id in certificate.assumption_ids,
    )
    return Replay(found.certificate.among(certificate.shares), found.region)


def replay_procedure(procedure: Any, data: Any, groups: Any) -> Replay:
    """Fit a copy of the user's estimator, or call the user's function."""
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
    return Replay(certificate)


def saved_differences(saved: Any, name: str, replay: Replay, data: Any) -> list[str]:
    """Return how the result ``saved`` as ``name`` differs from that of a ``replay``."""
    result = replay.result
    if type(saved) is not type(result):
        return [f"{name} holds a {type(saved).__name__}, not a {type(result).__name__}"]
    if recorded_recipe(replay.certificate) is None and None in (saved.columns, result.columns):
        # A region that Python made from an array has no names to compare.
        saved = replace(saved, columns=result.columns)
    if hasattr(result, "reading"):
        # The checker's copy of the table may be saved in another way.
        saved = replace(saved, reading=result.reading)
    # A box is made by comparisons alone, so no machine rounds it differently.
    within = 0.0 if isinstance(result, Box) else ROUNDING
    if found := differences(saved.to_dict(), result.to_dict(), name, within):
        return found
    count = int(np.count_nonzero(_answered_otherwise(saved, replay, data)))
    return [f"{name} and the replay answer differently on {count:,} rows"] * (count > 0)


def _answered_otherwise(saved: Any, replay: Replay, data: Any) -> Any:
    result = replay.result
    if isinstance(result, SavedDesign):
        return False
    if isinstance(result, Region):
        # A shift in the centre's last digits may be large for the region: its rows tell.
        if is_table(data):
            return answers(saved, data)["inside"] != answers(result, data)["inside"]
        return scan(as_samples(data), partial(_sides_differ, saved), result).ids >= 0
    from riskcert.workflows.models.table_model import differing

    return differing(saved.answers(data), result.answers(data), ROUNDING)


def _sides_differ(saved: Region, replayed: Region, rows: Any) -> Any:
    return saved.contains(rows) != replayed.contains(rows)
