"""A record within its limits, and its failures against what the claim allows."""

import numpy as np
from matplotlib.figure import Figure

from riskcert.arrays import Floats, Mask
from riskcert.plots.style import BLUE, GREY, INK, RED, SKY, new_figure

# A longer record is drawn as pixels, also in an SVG file, which would otherwise take megabytes.
_MOST_VECTOR_ROWS = 2_000


def plot_tracking(
    truth: Floats, low: Floats, high: Floats, failed: Mask, allowed: Floats
) -> Figure:
    """Draw the ``truth`` between its limits, and under it the running count of failures."""
    rows = np.arange(len(truth))
    has_limit = np.isfinite(low) | np.isfinite(high)
    # The widest limits are left out of the range, or they would flatten the rest.
    ends = np.concatenate([low, high])
    typical = np.quantile(ends[np.isfinite(ends)] if has_limit.any() else 0, [0.002, 0.998])
    shown = np.concatenate([truth[np.isfinite(truth)], typical])
    margin = 0.05 * (np.ptp(shown) or 1)
    bottom, top = shown.min() - margin, shown.max() + margin
    as_pixels = len(rows) > _MOST_VECTOR_ROWS
    with new_figure(7.2, 5.0) as figure:
        record, count = figure.subplots(2, sharex=True, height_ratios=[2, 1])
        band = [np.where(has_limit, np.clip(end, bottom, top), np.nan) for end in (low, high)]
        record.fill_between(
            rows, *band, color=SKY, alpha=0.45, lw=0, label="within limits", rasterized=as_pixels
        )
        record.plot(rows, truth, color=INK, lw=0.5, label="truth", rasterized=as_pixels)
        record.plot(rows[failed], truth[failed], "o", color=RED, ms=2.5, label="failure")
        if not has_limit.all():
            edge = np.full(np.count_nonzero(~has_limit), bottom + margin / 2)
            record.plot(rows[~has_limit], edge, "|", color=GREY, label="no limit")
        record.set(ylim=(bottom, top), title="The record and its limits")

        count.plot(rows, np.cumsum(failed), color=BLUE, label="failures so far")
        count.plot(rows, allowed, "--", color=GREY, lw=1.2, label="allowed")
        count.set(xlabel="case, in order of time", ylabel="failures", ylim=(0, None))
        count.xaxis.set_major_formatter("{x:,.0f}")
        figure.legend(loc="outside lower center", ncols=6, columnspacing=1.2)
    return figure
