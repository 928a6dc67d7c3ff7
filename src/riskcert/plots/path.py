"""The course of a Pick-to-Learn run."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from riskcert.plots.style import BLUE, INK, RED, new_figure

_MOST_MARKERS = 40  # More would run together.


def plot_path(picked: ArrayLike, violators: ArrayLike, kept: int | None = None) -> Figure:
    """Draw the picks, the violators left and their sum k, and ring the round that was ``kept``."""
    picked, violators = np.asarray(picked), np.asarray(violators)
    k = picked + violators
    kept = len(k) - 1 if kept is None else kept
    with new_figure() as figure:
        axes = figure.subplots()
        marker = "." if len(k) <= _MOST_MARKERS else None
        axes.plot(picked, color=BLUE, marker=marker, label="picked")
        axes.plot(violators, color=RED, marker=marker, label="violators left")
        axes.plot(k, color=INK, linestyle=":", label="their sum, k")
        label = f"model kept, k = {k[kept]:,}"
        axes.plot(kept, k[kept], "o", color=INK, fillstyle="none", markersize=10, label=label)
        if k.max() > 10 * max(k[kept], 1):
            axes.set_yscale("symlog", linthresh=10, linscale=0.7)
            axes.yaxis.set_major_formatter("{x:,.0f}")
        else:
            axes.yaxis.set_major_locator(MaxNLocator(integer=True))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set(xlabel="round", ylabel="samples", title="Picks and violators, round by round")
        figure.legend(loc="outside lower center", ncols=4)
    return figure
