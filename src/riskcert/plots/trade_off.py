"""The objective of several designs against their certified risk."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from riskcert.plots.style import BLUE, GREY, INK, RED, new_figure, plain

# As a share of the axes: a label this close to the one before it would be unreadable.
_LABEL_GAP = 0.05


def plot_trade_off(
    cost: ArrayLike,
    risk: ArrayLike,
    setting: str = "setting",
    values: ArrayLike | None = None,
    chosen: int | None = None,
) -> Figure:
    """Draw one point for each of the ``values`` of ``setting``, and ring the ``chosen`` one."""
    points = np.column_stack([np.asarray(risk), np.asarray(cost)])
    order = np.argsort(points[:, 0] if values is None else np.asarray(values))
    labels = [] if values is None else [f"{value:.4g}" for value in np.asarray(values)[order]]
    spans = np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    with new_figure() as figure:
        axes = figure.subplots()
        axes.plot(*points[order].T, "o-", color=BLUE, label=f"one design for each {plain(setting)}")
        last = np.full(2, np.inf)
        for point, label in zip(points[order], labels, strict=False):
            if np.max(np.abs(point - last) / spans) > _LABEL_GAP:
                axes.annotate(label, point, (6, 6), textcoords="offset points", size=9)
                last = point
        if chosen is not None:
            axes.plot(*points[chosen], "o", color=INK, fillstyle="none", ms=13, label="chosen")
        axes.margins(0.1)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.set(xlabel="certified risk", ylabel="objective", title="What a lower risk costs")
        axes.legend()
    return figure


def plot_allowance(
    cost: ArrayLike, rate: ArrayLike, risk: float, plain_cost: float | None = None
) -> Figure:
    """Draw each design's ``cost`` against the ``rate`` at which counted samples violate it.

    The first is the chosen one, and only it is certified, to ``risk``. The rest are measured.
    """
    points = np.column_stack([np.asarray(rate), np.asarray(cost)])
    with new_figure() as figure:
        axes = figure.subplots()
        order = np.lexsort((-np.abs(points[:, 1] - points[0, 1]), points[:, 0]))
        axes.plot(*points[order].T, "o-", color=BLUE, label="designs tested, as measured")
        axes.plot(*points[0], "o", color=INK, fillstyle="none", ms=13, label="chosen")
        axes.axvline(risk, color=RED, label="certified risk of the chosen design")
        if plain_cost is not None:
            axes.axhline(plain_cost, color=GREY, ls="--", label="meeting every scenario")
        axes.margins(0.08)
        # The first designs are far safer than any that matters, and would flatten the rest.
        shown = np.append(points[points[:, 0] >= points[0, 0] / 4, 1], plain_cost or points[0, 1])
        if span := np.ptp(shown):
            axes.set_ylim(shown.min() - span / 4, shown.max() + span / 4)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.set(xlabel="share of scenarios violated", ylabel="objective")
        axes.set_title("What the allowance saves")
        axes.legend()
    return figure
