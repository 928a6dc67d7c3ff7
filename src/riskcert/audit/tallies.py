"""How a result fares on new cases: from Python, or from a saved result and a table."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riskcert.certificate import Certificate, Estimate, MeanEstimate
from riskcert.certificate.estimate import ShareEstimate
from riskcert.certificate.mean_risk import MeanRiskCertificate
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


def claims_of(certificate: AnyCertificate | MeanRiskCertificate) -> list[Any]:
    """Return a certificate and its parts, with a claim for each entry of those that have many."""
    parts = [each for part in getattr(certificate, "parts", ()) for each in _split_entries(part)]
    return parts if isinstance(certificate, MeanRiskCertificate) else [certificate, *parts]


def _split_entries(part: Any) -> list[Any]:
    if not part.settings.get("each"):
        return [part]
    return [
        replace(
            part,
            entries=1,
            event=part.event.replace("a given entry", f"entry {entry}", 1),
            settings={**part.settings, "entry": entry},
        )
        for entry in range(part.entries)
    ]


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
    if places := _locate_parts(certificate):
        return [_tally(found), *(Tally(found.n, found.sum_losses(*place)) for place in places)]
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


def tally_step(result: Any, outcome: Any, names: Collection[str] | None) -> list[Tally]:
    """Return each claim's tally of the one ``outcome`` that followed a step under a mean risk."""
    claims, is_group = claims_of(result.certificate), result.certificate.unit == "group"
    known = {claim.settings["constraint"] for claim in claims}
    named = sorted(name for name in known if isinstance(name, str))
    if (names is None and len(named) > 1) or not known.issuperset(names or ()):
        raise bad_argument("names", f"those of {named} that are about the next disturbance", names)
    rows = len(result._samples(outcome, None, None))
    if rows > 1 and not is_group:
        raise InputError(
            f"A step has one outcome, and these are {rows:,}. A mean risk says nothing about one "
            "design, so more outcomes of it could raise a false alarm."
        )
    found = result.validate(outcome, groups=np.zeros(rows) if is_group else None)
    places = ((each.settings["constraint"], each.settings.get("entry")) for each in claims)
    return [
        _tally(found)
        if name is None
        else Tally(1, found.sum_losses(name, entry))
        if names is None or name in names
        else Tally(0, 0)
        for name, entry in places
    ]


def _locate_parts(certificate: Certificate) -> list[tuple[str | int, int | None]]:
    """Return the constraint, and any entry of it, that each claim on a design's parts is about."""
    if certificate.kind != "scenario" or not certificate.parts:
        return []
    if "constraint" not in certificate.parts[0].settings:  # Release 0.2 recorded only the order.
        return [(name, None) for name in certificate.settings["risk"]]
    parts = claims_of(certificate)[1:]
    return [(part.settings["constraint"], part.settings.get("entry")) for part in parts]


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
            # A constraint with a number has no name, and is the file's only one.
            RowsOf(whole).scores(lambda at, batch: score(batch, *at), (name or None, entry))
            for name, entry in [(None, None), *_locate_parts(certificate)]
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
