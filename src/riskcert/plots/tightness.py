"""The figures of the tight construction, and a comparison of bounds."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from riskcert.arrays import Floats
from riskcert.plots.style import BLUE, GREY, INK, RED, SKY, new_figure

_MAX_MARKS = 40  # More would run together.
_SIZE_LABEL = "size of the compression, k"
_Corner = Literal["lower left", "lower right", "upper right"]


class Simulated(NamedTuple):
    """Simulated values at some positions, with their intervals."""

    at: Floats
    value: Floats
    lower: Floats
    upper: Floats


def plot_change_by_size(
    risks: Floats, thresholds: Floats, simulated: Simulated, setting: str
) -> Figure:
    """Draw the probability of change at each size below n, against the bound (Figure 3)."""
    sizes = np.arange(len(risks))
    marked = sizes[:-1] if len(thresholds) <= _MAX_MARKS else simulated.at.astype(int)
    with new_figure() as figure:
        axes = figure.subplots()
        axes.plot(sizes, risks, color=RED, label="bound")
        axes.plot(
            marked, thresholds[marked], "o", ms=8, color=SKY, label="exact: η above the bound"
        )
        _draw_simulated(axes, simulated)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel=_SIZE_LABEL, ylabel="probability of change", ylim=(0, 1.04))
        _finish(axes, "Probability of change at each size", setting, "lower right")
    return figure


def plot_failure_by_eta(
    exact: Mapping[float, float], simulated: Simulated, beta: float, setting: str
) -> Figure:
    """Draw how often the bound fails as eta falls (Figure 4a). The log axis omits eta = 0."""
    etas = [eta for eta in exact if eta > 0]
    with new_figure() as figure:
        axes = figure.subplots()
        axes.axhline(beta, color=RED, linestyle="--", label="β")
        axes.semilogx(etas, [exact[eta] for eta in etas], color=BLUE, label="exact")
        _draw_simulated(axes, Simulated(*(column[simulated.at > 0] for column in simulated)))
        axes.set(xlabel="η", ylabel="probability that the bound fails", ylim=(0, 1.15 * beta))
        _finish(axes, "The bound fails almost as often as β allows", setting, "lower left")
    return figure


def plot_size_distribution(exact: Floats, counts: Floats, setting: str) -> Figure:
    """Draw the law of the size (Figure 4b). Size n has its own scale, being far more likely."""
    n = len(exact) - 1
    width = -(-n // _MAX_MARKS)
    starts = np.arange(0, n, width)
    widths = np.diff(starts, append=n)
    centres = starts + (widths - 1) / 2
    simulated = counts / counts.sum()
    with new_figure() as figure:
        axes, last = figure.subplots(1, 2, width_ratios=[8, 1])
        heights, dots = (np.add.reduceat(law[:-1], starts) for law in (exact, simulated))
        axes.bar(centres, heights, 0.8 * widths, color=SKY, label="exact")
        axes.plot(centres, dots, ".", color=INK, label="simulated")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.margins(y=0.25)
        binned = "" if width == 1 else f" of {width:,} sizes together"
        axes.set(xlabel=_SIZE_LABEL, ylabel=f"probability{binned}", ylim=(0, None))
        _finish(axes, f"Sizes below n: {exact[:-1].sum():.4g} in all", setting, "upper right")
        last.bar([0], exact[-1], color=GREY)
        last.plot([0], simulated[-1], ".", color=INK)
        last.set_xticks([0], [f"{n:,}"])
        last.set(xlim=(-0.7, 0.7), ylim=(0, 1.02))
    return figure


def plot_bounds_by_size(sizes: Floats, risks: Mapping[str, Floats], n: int, setting: str) -> Figure:
    """Draw several named bounds over k: as they are, and as their margins above k/n."""
    with new_figure(9.0, 4.0) as figure:
        axes, margins = figure.subplots(1, 2)
        for name, risk in risks.items():
            axes.plot(sizes, risk, label=name, linewidth=1.4)
            margins.plot(sizes, risk - sizes / n, linewidth=1.4)
        axes.plot(sizes, sizes / n, ":", color=GREY, label="k/n")
        for panel, quantity in [(axes, "bound on the risk"), (margins, "bound less k/n")]:
            panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            panel.yaxis.set_major_formatter(PercentFormatter(1))
            panel.set(xlabel="k", ylabel=quantity)
        usual = np.sort([np.max(risk - sizes / n) for risk in risks.values()])[-2]
        margins.set_ylim(0, 1.3 * usual)
        axes.set_ylim(0, None)
        axes.set_title("The bounds compared")
        margins.set_title(setting, loc="right", size=9, weight="normal")
        figure.legend(loc="outside lower center", ncols=3)
    return figure


def _draw_simulated(axes: Axes, simulated: Simulated) -> None:
    at, value, lower, upper = simulated
    spans = np.stack([value - lower, upper - value])
    axes.errorbar(at, value, spans, fmt=".", color=INK, lw=1, label="simulated, 99% interval")


def _finish(axes: Axes, title: str, setting: str, corner: _Corner) -> None:
    axes.set_title(title)
    axes.legend(loc=corner, title=setting, title_fontsize=9, alignment="left")
