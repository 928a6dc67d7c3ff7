"""The shares behind a claim about a random row of a new group."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from riskcert.plots.style import BLUE, INK, RED, new_figure

_BARS = 20


def plot_shares(shares: ArrayLike, bound: float) -> Figure:
    """Draw how many groups have each share of failing rows, their mean, and its ``bound``."""
    shares = np.asarray(shares, float)
    with new_figure(4.6, 3.1) as figure:
        axes = figure.subplots()
        axes.hist(shares, _BARS, range=(0, 1), color=BLUE)
        if len(shares):
            axes.axvline(float(shares.mean()), color=INK, linestyle=":", label="their mean")
        axes.axvline(bound, color=RED, label="the bound")
        axes.set(xlabel="share of a group's rows that fail", ylabel="groups")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.legend(loc="upper right")
    return figure
