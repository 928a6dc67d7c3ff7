"""How a result fares on new cases: from Python, or from a saved result and a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riskcert.certificate import Certificate, Estimate, MeanEstimate
from riskcert.certificate.estimate import ShareEstimate
from riskcert.certificate.recipe import AnyCertificate, recorded_recipe
from riskcert.certificate.record import WORST_PART
from riskcert.compression import CertifiedResult
from riskcert.compression.shares import RowsOf
from riskcert.errors import FileError, InputError, Option, bad_argument
from riskcert.samples import Samples, as_samples
from riskcert.tables import Table
from riskcert.workflows.registry import read_recipe
from riskcert.workflows.saved import Saved, SavedDesign, SavedRegion


@dataclass(frozen=True)
class Tally:
    """Of the ``cases`` that a claim is about, so many ``failed``; or the sum of their losses."""

    cases: int
    failed: float


def claims_of(certificate: AnyCertificate) -> list[AnyCertificate]:
    """Return a certificate and its parts."""
    return [certificate, *getattr(certificate, "parts", ())]


def samples_of(result: object, new: Any, groups: ArrayLike | None) -> Samples:
    """Return those of the ``new`` cases that the main claim of ``result`` is about."""
    if not isinstance(result, CertifiedResult):
        raise bad_argument("the result", "one that riskcert certified, with `validate`", result)
    certificate = result.certificate
    if (groups is not None) != (certificate.unit == "group"):
        need = "Pass " if groups is None else "Pass no "
        raise InputError(
            f"The certificate is about a new {certificate.unit}. ", need, Option("groups")
        )
    return result._samples(new, groups, None)


def tallies_of(result: CertifiedResult, new: Any, groups: ArrayLike | None) -> list[Tally]:
    """Return a tally of the ``new`` cases for each claim of ``result``."""
    certificate, samples = result.certificate, samples_of(result, new, groups)
    found: Any = result.validate(new, groups=groups) if len(samples) else None
    if names := _constraint_names(certificate):
        counts = (found.by_constraint.get(name, 0) for name in names)
        return [_tally(found), *(Tally(found.n, count) for count in counts)]
    judges = map(result._judge_of, certificate.parts)
    parts = [
        judge.validate(new, groups=groups)
        if judge and len(judge._samples(new, groups, None))
        else None
        for judge in judges
    ]
    return _without_pooled(certificate, list(map(_tally, [found, *parts])))


def _without_pooled(certificate: Certificate, tallies: list[Tally]) -> list[Tally]:
    """Return ``tallies`` with an empty first one, if no claim is about all those rows together.

    A bound on each subgroup is one on their single samples pooled, but not on whole groups.
    """
    is_claimed = certificate.theorem != WORST_PART or certificate.unit == "sample"
    return tallies if is_claimed else [Tally(0, 0), *tallies[1:]]


def _constraint_names(certificate: Certificate) -> list[str]:
    """Return the constraint that each part of a design's certificate is about."""
    are_named = certificate.kind == "scenario" and certificate.parts
    return list(certificate.settings["risk"]) if are_named else []


def _tally(found: Estimate | MeanEstimate | None) -> Tally:
    if found is None:
        return Tally(0, 0)
    return Tally(
        found.n,
        found.mean * found.n if isinstance(found, MeanEstimate | ShareEstimate) else found.count,
    )


def tallies_in_table(saved: Saved, certificate: Certificate, table: Table) -> list[Tally]:
    """Return a tally for each claim about a saved result, which reads cells as `apply` does."""
    if certificate.loss_range is not None:
        raise FileError("A mean loss is watched from Python only, with riskcert.audit.Monitor.")
    groups = groups_in(table, certificate)
    rows = RowsOf(as_samples(np.arange(len(table)), groups=groups, per=certificate.per))
    if isinstance(saved, SavedDesign):
        found = read_recipe(recorded_recipe(certificate) or {}).recount(table, saved, certificate)
        _refuse_own_rows(whole := found.samples.whole, certificate)
        score = found.score
        assert score is not None, "A saved design judges any row."
        scores = (
            RowsOf(whole).scores(lambda name, batch: score(batch, name), each)
            for each in [None, *_constraint_names(certificate)]
        )
        losses = [rows.losses(~(each <= 0)) for each in scores]
    else:
        if isinstance(saved, SavedRegion):
            _refuse_own_rows(as_samples(saved.points(table), groups=groups), certificate)
        failures = saved.failures_of_each([certificate, *certificate.parts], table)
        at = rows.numbers
        losses = [rows.losses(failed[at], about[at]) for about, failed in failures]
    return _without_pooled(certificate, [Tally(len(each), float(each.sum())) for each in losses])


def groups_in(table: Table, certificate: Certificate) -> NDArray[Any] | None:
    """Return each row's group, if the certificate counts groups."""
    if certificate.unit != "group":
        return None
    if not (column := (recorded_recipe(certificate) or {}).get("group")):
        raise FileError("The certificate is about groups, but does not name their column.")
    return table.labels(column)


def _refuse_own_rows(samples: Samples, certificate: Certificate) -> None:
    if samples.fingerprint == certificate.fingerprint:
        raise InputError("These are the samples that shaped the result. Use fresh ones.")
