"""A region and its samples, seen along two columns."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from riskcert.arrays import Floats
from riskcert.plots.style import BLUE, GREY, RED, new_figure, plain


def plot_region(
    outline: Floats, others: Floats, deciding: Floats, names: Sequence[str], label: str
) -> Figure:
    """Draw a region's ``outline``, the rows ``deciding`` it and the ``others``, as (x, y) pairs."""
    with new_figure() as figure:
        axes = figure.subplots()
        axes.fill(*outline.T, facecolor=(BLUE, 0.08), edgecolor=BLUE, linewidth=1.5)
        axes.plot(*others.T, ".", color=GREY, markersize=3)
        axes.plot(*deciding.T, "o", color=RED, markersize=5, label=label)
        axes.set(xlabel=plain(names[0]), ylabel=plain(names[1]))
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return figure
