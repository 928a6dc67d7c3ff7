"""The plots of a certificate."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from matplotlib.figure import Figure

from riskcert.certificate import Certificate
from riskcert.certificate.record import SHARE_THEOREMS, WORST_PART
from riskcert.errors import FileError
from riskcert.learn.regions import CertifiedRegion, Region
from riskcert.learn.subgroup_table import SubgroupTable
from riskcert.plots import inline_svg
from riskcert.plots.path import plot_path
from riskcert.plots.sensitivity import plot_sensitivity
from riskcert.plots.shares import plot_shares
from riskcert.plots.trade_off import plot_allowance, plot_trade_off
from riskcert.tables import Table

if TYPE_CHECKING:
    from riskcert.online import Tracked

_POINTS = 40


@dataclass(frozen=True)
class Picture:
    """A plot, and the words under it."""

    title: str
    caption: str
    figure: Figure

    @property
    def svg(self) -> str:
        """The plot as an element of the page."""
        return inline_svg(self.figure)


class _Path(msgspec.Struct):
    picked: list[int]
    violators: list[int]
    kept: int | None = None


class _TradeOff(msgspec.Struct):
    cost: list[float]
    risk: list[float]
    chosen: int | None = None
    penalty: list[float] | None = None
    discard: list[float] | None = None


class _Allowance(msgspec.Struct):
    cost: list[float]
    rate: list[float]
    risk: float
    plain_cost: float | None = None


class _Details(msgspec.Struct):
    allowance: _Allowance | None = None
    path: _Path | None = None
    trade_off: _TradeOff | None = None


def pictures(certificate: Certificate, result: object, data: Any) -> list[Picture]:
    """Return what the run has to show, and then the bound against beta and against k."""
    try:
        of_run = list(_of_run(certificate.details, getattr(result, "plain_cost", None)))
    except (msgspec.ValidationError, ValueError, IndexError, OverflowError) as error:
        raise FileError(f"The certificate's details are damaged: {error}.") from error
    if isinstance(result, Region) and data is not None and len(result.names) > 1:
        of_run.append(_of_region(CertifiedRegion(result, certificate), data))
    if (subgroups := SubgroupTable.of(certificate)) is not None:
        caption = (
            "The bounds hold together. A dot is the counted rate, in which a pick is a failure."
        )
        of_run.insert(0, Picture("Each subgroup", caption, subgroups.plot()))
    if certificate.theorem == WORST_PART:
        return of_run  # It has no evidence of its own.
    if certificate.theorem in SHARE_THEOREMS:
        # The bound rests on each group's share, and not on their count.
        return [*of_run, _against_beta(certificate), _of_shares(certificate)]
    return [*of_run, _against_beta(certificate), _against_k(certificate)]


def draw_tracking(tracked: "Tracked") -> Picture:
    """Return the record within its limits, as a replay gave them."""
    caption = "Each case's limits come from earlier cases alone."
    return Picture("The limits, and the running count of failures", caption, tracked.plot())


def _of_shares(certificate: Certificate) -> Picture:
    caption = f"The bound is on the mean of these shares. It counts {certificate.n:,} groups."
    figure = plot_shares(certificate.losses, certificate.risk)
    return Picture("The share of each group's rows that fail", caption, figure)


def _against_beta(certificate: Certificate) -> Picture:
    beta = certificate.beta
    betas = np.geomspace(
        min(beta, max(beta * 1e-6, 1e-290)), max(beta, min(beta * 1e3, 0.5)), _POINTS
    )
    risks = [certificate.recomputed(beta=float(each)).risk for each in betas]
    label = "beta, the chance that the certificate is wrong"
    return Picture(
        "Risk against beta",
        "What the same evidence earns at other levels of confidence. Only a level that was fixed "
        "beforehand is certified.",
        plot_sensitivity(betas, risks, (beta, certificate.risk), label, log=True),
    )


def _against_k(certificate: Certificate) -> Picture:
    varied = "k" if certificate.budget is None else "budget"
    k = getattr(certificate, varied)
    counts = np.unique(np.linspace(0, min(certificate.n, 2 * k + 10), _POINTS, dtype=int))
    risks = [certificate.recomputed(**{"k": 0, varied: int(each)}).risk for each in counts]
    counted = "that fail" if certificate.counts_failures else "that decide the result"
    label = f"k, the {certificate.unit}s {counted}"
    others = "counts" if certificate.budget is None else "budgets for k, fixed beforehand,"
    return Picture(
        "Risk against k",
        f"What other {others} would earn among the same {certificate.n:,} {certificate.unit}s.",
        plot_sensitivity(counts, risks, (k, certificate.risk), label),
    )


def _of_region(found: CertifiedRegion, data: Any) -> Picture:
    samples = data.numbers(found.region.names) if isinstance(data, Table) else data
    caption = "The region and its rows, or an even share of them."
    if len(found.region.names) > 2:
        caption += (
            " This is its shadow on the first two columns, so some of its boundary is inside."
        )
    return Picture(f"The {found.region.shape}", caption, found.plot(samples))


def _of_run(details: dict[str, Any], plain_cost: float | None) -> Iterator[Picture]:
    recorded = msgspec.convert(details, _Details)
    if (path := recorded.path) is not None and len(path.picked) > 1:
        caption = "Each round fits on the picks so far, and picks the worst of those that violate."
        yield Picture("The pick path", caption, plot_path(path.picked, path.violators, path.kept))
    if (curve := recorded.trade_off) is not None:
        caption = "The declared designs share beta, so any one of them may be chosen."
        setting = ("discard", curve.discard) if curve.discard else ("penalty", curve.penalty)
        figure = plot_trade_off(curve.cost, curve.risk, *setting, curve.chosen)
        yield Picture("Cost against risk", caption, figure)
    if (allowance := recorded.allowance) is not None:
        caption = "Only the chosen design is certified. The other points are measurements."
        plain_cost = allowance.plain_cost if plain_cost is None else plain_cost
        figure = plot_allowance(allowance.cost, allowance.rate, allowance.risk, plain_cost)
        yield Picture("Cost against risk", caption, figure)
