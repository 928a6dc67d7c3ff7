"""The recipe of ``riskcert demo``. It records a scenario recipe, which `verify` can replay."""

import textwrap
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from riskcert import formats
from riskcert.arrays import Floats
from riskcert.certificate import Estimate, risk_text
from riskcert.certificate.display import rounded
from riskcert.fields.shared import DEFAULT_BETA, Beta, Force, OutFolder, Seed, doubt_beta
from riskcert.formats.files import write_json
from riskcert.samples import as_samples, set_aside
from riskcert.samples.splits import share_of
from riskcert.tables import Table, write_csv
from riskcert.workflows.outcome import Outcome
from riskcert.workflows.running import FrontEnd, Recipe
from riskcert.workflows.saved import list_design

if TYPE_CHECKING:
    from riskcert.scenario.programs import ProgramResult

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


class DemoRecipe(Recipe, frozen=True, kw_only=True, tag="demo"):
    """Solve a design problem on real data at a target risk, and check it on rows set aside.

    With `out`, the program and the tables are written too, to try the other commands on.
    """

    EXAMPLES = ("riskcert demo --out demo",)
    FILES = (
        formats.CERTIFICATE.file,
        formats.DESIGN.file,
        "program.json",
        "measurements.csv",
        "set-aside.csv",
    )

    beta: Beta = DEFAULT_BETA
    seed: Seed = 0
    out: OutFolder = None
    force: Force = False

    def perform(self, front: FrontEnd) -> Outcome:
        from sklearn.datasets import load_diabetes

        from riskcert.scenario.programs import solve_program
        from riskcert.scenario.programs.file import parse_program

        front.say(*doubt_beta(self.beta))
        readings = load_diabetes(scaled=False).data[:, [4, 6, 5]]
        samples = as_samples(readings)
        aside = np.sort(set_aside(samples, share_of(samples, _SHARE_SET_ASIDE), self.seed)[0])
        used, fresh = _as_table(np.delete(readings, aside, axis=0)), _as_table(readings[aside])
        result = solve_program(
            parse_program(PROGRAM), used, beta=self.beta, target_risk=TARGET, seed=self.seed
        )
        check = result.validate(fresh, self.beta)
        return Outcome(
            sentence=result.certificate.sentence(),
            tables=[list_design(result.by_name, result.objective)],
            paragraphs=[textwrap.fill(text, 100) for text in _narrate(result, len(used), check)],
            figures={
                "design": result.by_name,
                "saved": result.saved,
                "set_aside": {"n": check.n, "outside": check.count, "rate": check.rate},
            },
            certificate=result.certificate,
            writers=[
                result.certificate.save,
                partial(write_json, content=result.design_json()),
                partial(write_json, content=PROGRAM),
                partial(write_csv, used.frame),
                partial(write_csv, fresh.frame),
            ],
        )


def _narrate(result: "ProgramResult", patients: int, check: Estimate) -> list[str]:
    """Return the paragraphs on the problem, the design, and how it fares on the rows set aside."""
    x, certificate, saved = result.by_name, result.certificate, result.saved or 0
    cautious = x["margin"] + saved
    formula = f"{x['per_total']:.3f} total {x['per_hdl']:+.3f} HDL {x['offset']:+.1f}"
    formula = formula.replace(" -", " - ").replace(" +", " + ")
    verdict = (
        f"The check: of {check.n} patients who were set aside unseen, {check.count} fall outside "
        f"the margin. That is {check.rate:.1%}, against the bound of {risk_text(certificate.risk)}."
    )
    if check.rate > certificate.risk:
        verdict += f" So few rows tell the true rate only roughly. {check}"
    return [
        _ABOUT,
        f"    LDL is about {formula}, give or take {rounded(x['margin'], 3)} mg/dL",
        f"Covering all {patients} patients would take {cautious:.1f} mg/dL, so the allowance saves "
        f"{saved / cautious:.0%} of the margin.",
        certificate.sentence(),
        verdict,
    ]


def _as_table(readings: Floats) -> Table:
    frame = pl.DataFrame(readings, schema=["total", "hdl", "ldl"], orient="row")
    return Table(frame, "the demo's table", np.arange(1, len(frame) + 1))
