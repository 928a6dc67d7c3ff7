"""The page: what goes on it, and in which words."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
from numpy.typing import ArrayLike

from riskcert import formats
from riskcert.audit import Verification, load_result, verify
from riskcert.audit.replay import open_data
from riskcert.audit.verification import open_certificate
from riskcert.certificate import Certificate, PrivateCertificate, confidence_text, risk_text
from riskcert.certificate.base import Record
from riskcert.certificate.mean_risk import MeanRiskCertificate
from riskcert.certificate.recipe import recorded_recipe
from riskcert.certificate.record import SHARE_THEOREMS, WORST_PART
from riskcert.certificate.tracking import TrackingCertificate
from riskcert.compression import CertifiedResult
from riskcert.errors import FileError
from riskcert.formats.files import PathLike, json_text, write_atomically
from riskcert.learn.regions import CertifiedRegion
from riskcert.learn.subgroup_table import SubgroupTable
from riskcert.report.designs import design_listings
from riskcert.report.rows import deciding_rows
from riskcert.workflows.observed import list_subgroups
from riskcert.workflows.outcome import Status
from riskcert.workflows.results import result_file
from riskcert.workflows.saved import DesignFile

if TYPE_CHECKING:
    from riskcert.online import Tracked

# These facts have a section of their own.
_SHOWN_ELSEWHERE = {"and", "assumes", "rows, from 0"}
_SETTINGS_SHOWN = 20_000
_EMPTY: dict[str, Any] = dict.fromkeys(
    ("parts", "subgroups", "assumptions", "listings", "rows", "figures", "settings")
) | {"listings": (), "figures_title": "How the bound came about"}
_HOW_TO_VERIFY = {
    "private": {
        "text": "This checks its arithmetic. A private run cannot be replayed.",
        "code": "riskcert verify certificate.json",
    },
    "steps": {
        "text": "This checks its arithmetic. The steps of a closed loop cannot be replayed.",
        "code": "riskcert verify certificate.json",
    },
    "command": {
        "text": "With the table, this replays the whole run and compares the claim.",
        "code": "riskcert verify certificate.json TABLE",
    },
    "python": {
        "text": "The command checks its arithmetic. With the data and the procedure, Python "
        "replays the whole run.",
        "code": "riskcert verify certificate.json\n\n"
        'rc.audit.verify("certificate.json", data, procedure=...)',
    },
}


class History(NamedTuple):
    """What a front end knows of other runs on the same rows, which no certificate records.

    Attributes:
        earlier: The time, the command and the finding of each earlier run.
        family: What may be said of the runs that were declared with this one, if any.
    """

    earlier: Sequence[tuple[str, str, str]] = ()
    family: str = ""


def render(
    certificate: Record | CertifiedResult | PathLike,
    data: Any = None,
    *,
    procedure: Any = None,
    groups: ArrayLike | str | None = None,
    reading: Mapping[str, Any] | None = None,
) -> str:
    """Return a certificate as one HTML page, with no script and nothing to fetch.

    The arguments are those of `riskcert.audit.verify`, which runs first: a certificate with a
    mismatch gets no page, and one that ``data`` does not confirm says so at its top.
    With ``data``, the page shows the values of the rows that decide the result.
    Given a result in place of its certificate, it shows the design or the region too.
    """
    return render_checked(certificate, data, procedure=procedure, groups=groups, reading=reading)[0]


def render_checked(
    certificate: Record | CertifiedResult | PathLike,
    data: Any,
    *,
    procedure: Any = None,
    groups: ArrayLike | str | None,
    reading: Mapping[str, Any] | None,
    history: History | None = None,
) -> tuple[str, Verification]:
    """Return the page of `render`, and what was found when its certificate was checked."""
    given = None
    if isinstance(certificate, CertifiedResult):
        given, certificate = certificate, certificate.certificate
    stated, folder = open_certificate(certificate)
    data = open_data(stated, data, reading)
    verification = verify(certificate, data, procedure=procedure, groups=groups)
    if verification.mismatches:
        raise FileError(f"The certificate does not verify. {' '.join(verification.mismatches)}")
    # A replay makes the same claim, and no one can have edited its notes or its plots.
    record, replay, result = verification.shown, verification.replay, None
    if isinstance(record, TrackingCertificate):
        content = _tracking(record, replay.tracked if replay else None)
    elif isinstance(record, MeanRiskCertificate):
        content = _mean_risk(record)
    else:
        result = (replay and replay.result) or _shown_result(given, result_file(record, folder))
        is_public = isinstance(record, Certificate)
        content = _public(record, result, data) if is_public else _private(record)  # type: ignore[arg-type]
        # A design has tables of its own.
        result = None if record.kind == "scenario" else result
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    page = template.render(
        certificate=record,
        verification=verification,
        result="" if result is None else str(result),
        is_unconfirmed=verification.status is Status.UNCONFIRMED,
        facts=[
            (label, text)
            for label, text in record.facts()
            if label not in _SHOWN_ELSEWHERE and not (label == "claim" and content.get("parts"))
        ],
        history=history or History(),
        has_beta=not isinstance(record, TrackingCertificate | MeanRiskCertificate),
        version=formats.RELEASE,
        **_EMPTY | content,
    )
    return page, verification


def save(
    certificate: Record | CertifiedResult | PathLike,
    path: PathLike,
    data: Any = None,
    **checks: Any,
) -> None:
    """Write the page of `render`, whose further arguments this takes, to ``path``."""
    write_atomically(path, render(certificate, data, **checks).encode())


def _public(certificate: Certificate, result: object, data: Any) -> dict[str, Any]:
    from riskcert.report.figures import pictures

    are_failures = certificate.counts_failures or certificate.theorem == WORST_PART
    subgroups = SubgroupTable.of(certificate)
    counted = "Failures" if are_failures else "Support"
    is_rate = certificate.loss_range is None
    headline = [
        ("Risk at most" if is_rate else "Mean loss at most", certificate.bound_text),
        ("Confidence", confidence_text(certificate.beta)),
        (f"{certificate.unit.capitalize()}s counted, n", f"{certificate.n:,}"),
    ]
    if certificate.leads_with_parts:
        highest = max(certificate.parts, key=lambda part: (part.risk != 1, part.risk))
        count = sum(part.entries for part in certificate.parts)
        headline[:1] = [("Claims", f"{count:,}"), ("Highest bound", highest.bound_text)]
    if certificate.theorem in SHARE_THEOREMS:
        counted = "Groups with a failure"
    if is_rate and not certificate.leads_with_parts:
        headline.append((f"{counted}, k", f"{certificate.k:,}"))
    return {
        "title": "Risk certificate",
        "headline": headline,
        "parts": certificate.parts,
        "subgroups": subgroups and list_subgroups(subgroups),
        "assumptions": certificate.assumptions,
        "listings": design_listings(certificate, result) if certificate.kind == "scenario" else [],
        "rows": deciding_rows(certificate, data) if is_rate else None,
        "figures": pictures(certificate, result, data) if is_rate else [],
        **_describe_run(certificate),
    }


def _mean_risk(certificate: MeanRiskCertificate) -> dict[str, Any]:
    return {
        "title": "Mean risk certificate",
        "headline": [
            ("Highest mean risk", risk_text(max(part.risk for part in certificate.parts))),
            ("Steps", f"{certificate.steps:,}"),
            ("Without a design", f"{certificate.without_design:,}"),
        ],
        "assumptions": certificate.assumptions,
        "how": _HOW_TO_VERIFY["steps"],
    }


def _tracking(certificate: TrackingCertificate, tracked: "Tracked | None") -> dict[str, Any]:
    from riskcert.report.figures import draw_tracking

    return {
        "title": "Tracking certificate",
        "headline": [
            ("Share that may fail", risk_text(certificate.risk)),
            ("Slack", f"{certificate.slack:,}"),
            ("Cases", f"{certificate.cases:,}"),
            ("Failures", f"{certificate.failures:,}"),
            ("Without a limit", f"{certificate.without_limit:,}"),
        ],
        "figures": [] if tracked is None else [draw_tracking(tracked)],
        "figures_title": "The record",
        **_describe_run(certificate),
    }


def _describe_run(certificate: Certificate | TrackingCertificate) -> dict[str, Any]:
    """Return the recorded settings, and how to replay them."""
    settings = json_text(certificate.settings) if certificate.settings else ""
    if len(settings) > _SETTINGS_SHOWN:
        settings = f"{settings[:_SETTINGS_SHOWN]}\n… The certificate holds the rest."
    made_by = "python" if recorded_recipe(certificate) is None else "command"
    return {"settings": settings, "how": _HOW_TO_VERIFY[made_by]}


def _private(certificate: PrivateCertificate) -> dict[str, Any]:
    headline = [("Privacy, epsilon", str(certificate.epsilon or "none"))]
    if certificate.risk is not None:
        above = (
            "" if certificate.tolerance is None else f" of an error above {certificate.tolerance:g}"
        )
        headline.append((f"Risk{above} at most", risk_text(certificate.risk)))
        case = "" if certificate.unit == "row" else ", one random row of a new group,"
        headline += [
            (f"Class {label}{case} at most", risk_text(risk))
            for label, risk in certificate.class_risks
        ]
        headline.append(("Confidence", confidence_text(certificate.beta)))
    if certificate.class_size is not None:
        headline.append(("Candidates", f"{certificate.class_size:,}"))
    return {
        "title": "Private certificate",
        "headline": headline,
        "assumptions": certificate.assumptions,
        "how": _HOW_TO_VERIFY["private"],
    }


def _shown_result(given: CertifiedResult | None, saved: Path | None) -> object:
    """Return the design, region or rule to show. A model is described in the notes."""
    if given is None:
        return None if saved is None or saved.name == formats.MODEL.file else load_result(saved)
    if given.certificate.kind != "scenario":
        return given.region if isinstance(given, CertifiedRegion) else None
    # A design was solved in this process, so CVXPY is loaded already.
    from riskcert.scenario.programs import ProgramResult

    return DesignFile(given.design_json()) if isinstance(given, ProgramResult) else given
