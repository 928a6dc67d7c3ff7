"""A backtest's failures against the bounds that were in force."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from riskcert.arrays import Floats
from riskcert.plots.style import BLUE, GREY, INK, RED, new_figure


def plot_backtest(starts: Floats, rates: Floats, bounds: Floats, of_losses: bool = False) -> Figure:
    """Draw the rate in each stretch, which ``starts`` at some row, against its bound."""
    with new_figure() as figure:
        axes, above = figure.subplots(), rates > bounds
        axes.plot(starts, rates, color=GREY, linewidth=0.8)
        axes.plot(starts, bounds, color=INK, drawstyle="steps-mid", label="bound from the past")
        for chosen, colour, label in [(~above, BLUE, "within it"), (above, RED, "above it")]:
            axes.plot(starts[chosen], rates[chosen], "o", color=colour, label=label, clip_on=False)
        if not of_losses:
            axes.set_ylim(bottom=0)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.set(
            xlabel="first row of the stretch, in time order",
            ylabel="mean loss" if of_losses else "failure rate",
            title="Backtest: a measurement, not a certificate",
        )
        figure.legend(loc="outside lower center", ncols=3)
    return figure
