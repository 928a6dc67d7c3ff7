"""The page: what goes on it, and in which words."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from numpy.typing import ArrayLike

from riskcert import formats
from riskcert.audit import load_result, verify
from riskcert.audit.replay import open_data
from riskcert.audit.verification import open_certificate
from riskcert.certificate import Certificate, PrivateCertificate, confidence_text, risk_text
from riskcert.certificate.base import Record
from riskcert.certificate.recipe import recorded_recipe
from riskcert.compression import CertifiedResult
from riskcert.errors import FileError
from riskcert.formats.files import PathLike, json_text, write_atomically
from riskcert.learn.regions import CertifiedRegion
from riskcert.report.designs import design_listings
from riskcert.report.rows import deciding_rows
from riskcert.workflows.results import result_file
from riskcert.workflows.saved import DesignFile

# These facts have a section of their own.
_SHOWN_ELSEWHERE = {"and", "assumes", "rows, from 0"}
_SETTINGS_SHOWN = 20_000
_HOW_TO_VERIFY = {
    "private": {
        "text": "This checks its arithmetic. A private run cannot be replayed.",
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


def render(
    certificate: Record | CertifiedResult | PathLike,
    data: Any = None,
    *,
    procedure: Any = None,
    groups: ArrayLike | str | None = None,
    reading: Mapping[str, Any] | None = None,
) -> str:
    """Return a certificate as one HTML page, with no script and nothing to fetch.

    The arguments are those of `riskcert.audit.verify`, which runs first: a certificate that fails
    it gets no page. With ``data``, the page shows the values of the rows that decide the result.
    Given a result in place of its certificate, it shows the design or the region too.
    """
    given = None
    if isinstance(certificate, CertifiedResult):
        given, certificate = certificate, certificate.certificate
    record, folder = open_certificate(certificate)
    data = open_data(record, data, reading)
    verification = verify(certificate, data, procedure=procedure, groups=groups)
    if not verification:
        raise FileError(f"The certificate does not verify. {' '.join(verification.mismatches)}")
    result = _shown_result(given, result_file(record, folder))
    if verification.replay is not None:
        # The replay makes the same claim, and no one can have edited its notes or its plots.
        record, result = verification.replay.certificate, verification.replay.result or result
    content = _public(record, result, data) if isinstance(record, Certificate) else _private(record)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        certificate=record,
        verification=verification,
        result="" if result is None or record.kind == "scenario" else str(result),
        facts=[fact for fact in record.facts() if fact[0] not in _SHOWN_ELSEWHERE],
        version=formats.RELEASE,
        **content,
    )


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

    counted = "Failures" if certificate.counts_failures else "Support"
    is_rate = certificate.loss_range is None
    settings = json_text(certificate.settings)
    if len(settings) > _SETTINGS_SHOWN:
        settings = f"{settings[:_SETTINGS_SHOWN]}\n… The certificate holds the rest."
    headline = [
        ("Risk at most" if is_rate else "Mean loss at most", certificate.bound_text),
        ("Confidence", confidence_text(certificate.beta)),
        (f"{certificate.unit.capitalize()}s counted, n", f"{certificate.n:,}"),
    ]
    if is_rate:
        headline.append((f"{counted}, k", f"{certificate.k:,}"))
    return {
        "title": "Risk certificate",
        "headline": headline,
        "parts": certificate.parts,
        "listings": design_listings(certificate, result) if certificate.kind == "scenario" else [],
        "rows": deciding_rows(certificate, data) if is_rate else None,
        "figures": pictures(certificate, result, data) if is_rate else [],
        "settings": settings if certificate.settings else "",
        "how": _HOW_TO_VERIFY["python" if recorded_recipe(certificate) is None else "command"],
    }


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
        "parts": (),
        "listings": (),
        "rows": None,
        "figures": (),
        "settings": "",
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
