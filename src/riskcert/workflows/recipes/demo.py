"""The recipe of ``riskcert demo``: the smallest box, stated as a scenario program."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert import formats
from riskcert.certificate import Certificate, Estimate, Wording, risk_text
from riskcert.learn.regions import Box
from riskcert.samples import Samples, as_samples, set_aside
from riskcert.samples.splits import share_of
from riskcert.tables import Table
from riskcert.workflows.recipes.base import Outcome, Recipe, RecordedSeed, Recount
from riskcert.workflows.recipes.region import region_recount

_ABOUT = (
    "The data are real: measurements of cell nuclei from 569 biopsies, in the Wisconsin breast\n"
    "cancer table that ships with scikit-learn. What ranges will the next biopsy fall in?"
)
_COLUMNS = ["mean radius", "mean texture", "mean smoothness"]
_SHARE_SET_ASIDE = 0.3


def measurements() -> Table:
    """Return the demo's table."""
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer()
    frame = pl.DataFrame(data.data, schema=data.feature_names.tolist(), orient="row")
    return Table(frame.select(_COLUMNS), "the demo's table", np.arange(1, len(frame) + 1))


class DemoRecipe(Recipe, frozen=True, kw_only=True, tag="demo"):
    """Set some rows aside, certify a box around the rest, and try it on those set aside."""

    RESULT = formats.REGION

    seed: RecordedSeed = 0

    def recount(self, table: Table, saved: Any, certificate: Certificate) -> Recount:
        counted = self._split(table.numbers(_COLUMNS))[1]
        return replace(region_recount(counted, saved), kinds=("scenario",))

    def _split(self, points: NDArray[np.float64]) -> tuple[NDArray[np.int64], Samples]:
        samples = as_samples(points)
        return set_aside(samples, share_of(samples, _SHARE_SET_ASIDE), self.seed)

    def run(self, table: Table) -> Outcome:
        points = table.numbers(_COLUMNS)
        aside, counted = self._split(points)
        box, certificate = _smallest_box(counted, self.beta)
        outside = int(np.count_nonzero(~box.contains(points[aside])))
        check = Estimate.of("a new row falls outside", outside, len(aside), self.beta)
        certificate = self.recorded_in(certificate)
        paragraphs = [
            _ABOUT,
            _deciding_rows(points, certificate),
            certificate,
            _verdict(check, certificate),
        ]
        figures = {"set_aside": {"n": check.n, "outside": check.count, "rate": check.rate}}
        return Outcome(box, certificate, paragraphs, figures)


def _smallest_box(samples: Samples, beta: float) -> tuple[Box, Certificate]:
    import cvxpy as cp

    from riskcert.scenario import solve

    low, high = cp.Variable((1, len(_COLUMNS))), cp.Variable((1, len(_COLUMNS)))
    widths = cp.Minimize(cp.sum(high - low))
    certificate = solve(widths, lambda z: [low <= z, z <= high], samples, beta=beta).certificate
    # The certified event is missing by more than the tolerance, so the box takes that in.
    margin = certificate.tolerance or 0.0
    box = Box(columns=tuple(_COLUMNS), low=low.value[0] - margin, high=high.value[0] + margin)
    return box, certificate.recomputed(
        event=Wording("outside-region", "a new row falls outside this box")
    )


def _deciding_rows(points: NDArray[np.float64], certificate: Certificate) -> str:
    rows = points[certificate.support]
    low, high = rows.min(axis=0), rows.max(axis=0)
    marked = np.where((rows == low) | (rows == high), "*", " ")
    lines = [
        f"The smallest box around {certificate.n} of them:",
        "",
        _line("", [f"{name} " for name in _COLUMNS]),
        _line("from", [f"{value:g} " for value in low]),
        _line("to", [f"{value:g} " for value in high]),
        "",
        f"Only {certificate.k} rows decide it (*), and that is what earns the bound:",
        "",
    ]
    for row, values, marks in zip(certificate.support, rows, marked, strict=True):
        lines.append(_line(f"row {row}", map("{:g}{}".format, values, marks)))
    return "\n".join(lines)


def _line(label: str, cells: Iterable[str]) -> str:
    return f"  {label:<7}{''.join(f'{cell:>18}' for cell in cells)}".rstrip()


def _verdict(check: Estimate, certificate: Certificate) -> str:
    found = (
        f"The check: of {check.n} rows that were set aside unseen, {check.count} fell outside.\n"
        f"That is {check.rate:.1%}, against the bound of {risk_text(certificate.risk)}."
    )
    if check.rate <= certificate.risk:
        return found
    return f"{found} So few rows tell the true rate only roughly:\n{check}"
