"""How a result fares on new cases: from Python, or from a saved result and a table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskcert.certificate.recipe import recorded_recipe
from riskcert.compression import CertifiedResult, scan
from riskcert.errors import FileError, InputError, bad_argument
from riskcert.samples import Samples, as_samples
from riskcert.samples.batches import is_a
from riskcert.tables import Table, read_table
from riskcert.workflows import answers
from riskcert.workflows.registry import read_recipe
from riskcert.workflows.results import SavedDesign
from riskcert.workflows.rows import coordinates, read_rows

# The reading options that say where one file keeps its table.
_OF_ONE_FILE = ("skip_rows", "skip_footer", "sheet", "delimiter")


@dataclass(frozen=True)
class Tally:
    """Of the ``cases`` that a claim is about, so many ``failed``; or the sum of their losses."""

    cases: int
    failed: float


def claims_of(certificate: Any) -> list[Any]:
    """Return a certificate and its parts."""
    return [certificate, *getattr(certificate, "parts", ())]


def tallies_of(result: Any, new: Any, groups: ArrayLike | None) -> tuple[list[Tally], Samples]:
    """Return a tally for each claim of a ``result``, and the ``new`` cases as samples."""
    if not isinstance(result, CertifiedResult):
        raise bad_argument("the result", "one that riskcert certified, with `validate`", result)
    certificate = result.certificate
    if (groups is not None) != (certificate.unit == "group"):
        need = "Pass groups= too" if groups is None else "Pass no groups"
        raise InputError(f"The certificate is about a new {certificate.unit}. {need}.")
    samples = result._samples(new, groups, None)
    found: Any = result.validate(new, groups=groups) if len(samples) else None
    if names := _constraint_names(certificate):
        counts = (found.by_constraint.get(name, 0) for name in names)
        return [_tally(found), *(Tally(found.n, count) for count in counts)], samples
    judges = map(result._judge_of, certificate.parts)
    parts = [
        judge.validate(new) if judge and len(judge._samples(new, None, None)) else None
        for judge in judges
    ]
    return list(map(_tally, [found, *parts])), samples


def _constraint_names(certificate: Any) -> list[str]:
    """Return the constraint that each part of a design's certificate is about."""
    are_named = certificate.kind == "scenario" and certificate.parts
    return list(certificate.settings["risk"]) if are_named else []


def _tally(found: Any) -> Tally:
    if found is None:
        return Tally(0, 0)
    return Tally(found.n, found.count if hasattr(found, "count") else found.mean * found.n)


def new_rows(result: Any, certificate: Any, source: str, given: Mapping[str, Any]) -> Table:
    """Read a file of new cases as the rows of a saved ``result`` were read."""
    if not isinstance(result, SavedDesign):
        return read_rows(result, certificate, source, given)
    recorded = (recorded_recipe(certificate) or {}).get("reading", {})
    reading = {name: value for name, value in recorded.items() if name not in _OF_ONE_FILE}
    return read_table(source, **{**reading, **given})


def tallies_in_table(result: Any, certificate: Any, table: Table) -> list[Tally]:
    """Return a tally for each claim of a saved ``result``, which reads cells as `apply` does."""
    if is_a(result, "riskcert.private.rules", "Rule"):
        raise FileError("A private rule is not watched, since an alarm would reveal new rows.")
    recipe = recorded_recipe(certificate) or {}
    if isinstance(result, SavedDesign):
        found = read_recipe(recipe).recount(table, result, certificate)
        _refuse_own_rows(found.samples, certificate)
        scans = (
            scan(found.samples, lambda name, rows: found.score(rows, name), each, 1)
            for each in [None, *_constraint_names(certificate)]
        )
        return [Tally(each.scanned, each.violators) for each in scans]
    groups = None
    if certificate.unit == "group":
        if not recipe.get("group"):
            raise FileError("The certificate is about groups, but does not name their column.")
        groups = table.labels(recipe["group"])
    if hasattr(result, "contains"):
        cells = coordinates(table, result.columns or table.columns, result.reading)
        _refuse_own_rows(as_samples(cells.numbers(allow_missing=True), groups=groups), certificate)
    units = np.arange(len(table)) if groups is None else groups
    return [
        Tally(
            len(np.unique(units[answers.concerned(result, claim, table)])),
            len(np.unique(units[answers.failures(result, claim, table)])),
        )
        for claim in claims_of(certificate)
    ]


def _refuse_own_rows(samples: Samples, certificate: Any) -> None:
    if samples.fingerprint == certificate.fingerprint:
        raise InputError("These are the samples that shaped the result. Use fresh ones.")
