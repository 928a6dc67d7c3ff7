"""True risk against the certified bound, one point for each repeat of an experiment."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from riskcert.arrays import Floats
from riskcert.plots.style import BLUE, GREY, RED, new_figure


def coverage_figure(risks: Floats, true_risks: Floats, beta: float) -> Figure:
    """Return the scatter plot, in which false certificates lie above the diagonal."""
    false = true_risks > risks
    top = 1.08 * max(risks.max(), true_risks.max())
    with new_figure(width=5.2, height=4.6) as figure:
        axes = figure.subplots()
        axes.plot([0, top], [0, top], color=GREY, linewidth=1, label="true risk = bound")
        for shown, color, word in ((~false, BLUE, "holds"), (false, RED, "exceeded")):
            label = f"{word}: {shown.sum():,} ({shown.mean():.1%})"
            axes.scatter(risks[shown], true_risks[shown], s=12, alpha=0.4, color=color, label=label)
        axes.set(xlim=(0, top), ylim=(0, top), xlabel="certified bound", ylabel="true risk")
        axes.set_title(f"{len(risks):,} repeats at beta = {beta:g}")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        axes.legend(loc="upper left")
    return figure
