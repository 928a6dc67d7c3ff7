"""Each subgroup's bound, beside what its counted samples show."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from riskcert.plots.style import BLUE, GREY, INK, RED, SKY, new_figure, plain

_INCHES_FOR_A_ROW = 0.26
_LONGEST_NAME = 28


def plot_subgroups(
    names: Sequence[str],
    bounds: Sequence[float | None],
    observed: Sequence[float | None],
    overall: float | None = None,
) -> Figure:
    """Draw a line for each subgroup, from its ``observed`` rate to its bound. None is no claim."""
    highs, lows, places = np.array(bounds, float), np.array(observed, float), np.arange(len(names))
    short = [name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}…" for name in names]
    with new_figure(5.6, 1.3 + _INCHES_FOR_A_ROW * len(names)) as figure:
        axes = figure.subplots()
        axes.hlines(places, lows, highs, color=SKY)
        axes.plot(lows, places, "o", color=BLUE, label="counted", clip_on=False)
        axes.plot(highs, places, "|", color=RED, markersize=12, markeredgewidth=2.5, label="bound")
        if overall is not None:
            axes.axvline(overall, color=INK, linestyle=":", label="bound for all rows")
        for place in places[np.isnan(highs)]:
            axes.text(0, place, "  no claim", color=GREY, va="center")
        axes.set_yticks(places, list(map(plain, short)))
        axes.set(xlabel="risk", xlim=(0, None), ylim=(len(names) - 0.4, -0.6))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        figure.legend(loc="outside upper center", ncols=3)
    return figure
