"""``riskcert demo``: a design at a target risk on real data, and its check on other rows."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from riskcert.certificate import Estimate, risk_text
from riskcert.certificate.display import rounded
from riskcert.samples import as_samples, set_aside
from riskcert.samples.splits import share_of
from riskcert.scenario.programs import ProgramResult, solve_program
from riskcert.scenario.programs.file import parse_program
from riskcert.tables import Table

PROGRAM: dict[str, Any] = {
    "variables": ["per_total", "per_hdl", "offset", "margin"],
    "minimise": "margin",
    "constraints": {
        "not too low": "per_total*total + per_hdl*hdl + offset + margin >= ldl",
        "not too high": "per_total*total + per_hdl*hdl + offset - margin <= ldl",
    },
}
TARGET = 0.1

_SHARE_SET_ASIDE = 0.25
_ABOUT = (
    "A laboratory wants to estimate LDL cholesterol from two cheaper readings, with the narrowest "
    f"margin that misses at most {TARGET:.0%} of patients. The data are real: 442 patients of the "
    "diabetes study that ships with scikit-learn."
)


@dataclass(frozen=True)
class Demonstration:
    """The design, the rows that made it, those that were set aside, and how it fares on them."""

    result: ProgramResult
    used: Table
    set_aside: Table
    check: Estimate

    def __str__(self) -> str:
        x, certificate, saved = self.result.by_name, self.result.certificate, self.result.saved or 0
        cautious = x["margin"] + saved
        formula = f"{x['per_total']:.3f} total {x['per_hdl']:+.3f} HDL {x['offset']:+.1f}"
        formula = formula.replace(" -", " - ").replace(" +", " + ")
        verdict = (
            f"The check: of {self.check.n} patients who were set aside unseen, {self.check.count} "
            f"fall outside the margin. That is {self.check.rate:.1%}, against the bound of "
            f"{risk_text(certificate.risk)}."
        )
        if self.check.rate > certificate.risk:
            verdict += f" So few rows tell the true rate only roughly. {self.check}"
        paragraphs = [
            _ABOUT,
            f"    LDL is about {formula}, give or take {rounded(x['margin'], 3)} mg/dL",
            f"Covering all {len(self.used)} patients would take {cautious:.1f} mg/dL, so the "
            f"allowance saves {saved / cautious:.0%} of the margin.",
            certificate.sentence(),
            verdict,
        ]
        return "\n\n".join(textwrap.fill(text, 100) for text in paragraphs)


def demonstrate(beta: float, seed: int) -> Demonstration:
    """Set some patients aside, solve `PROGRAM` on the others, and try the design on the first."""
    from sklearn.datasets import load_diabetes

    readings = load_diabetes(scaled=False).data[:, [4, 6, 5]]
    samples = as_samples(readings)
    aside = np.sort(set_aside(samples, share_of(samples, _SHARE_SET_ASIDE), seed)[0])
    used, fresh = _table(np.delete(readings, aside, axis=0)), _table(readings[aside])
    result = solve_program(parse_program(PROGRAM), used, beta=beta, target_risk=TARGET, seed=seed)
    return Demonstration(result, used, fresh, result.validate(fresh, beta))


def _table(readings: Any) -> Table:
    frame = pl.DataFrame(readings, schema=["total", "hdl", "ldl"], orient="row")
    return Table(frame, "the demo's table", np.arange(1, len(frame) + 1))
