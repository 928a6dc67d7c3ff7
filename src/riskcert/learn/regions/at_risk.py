"""The region for a target risk: proportions from a pilot, and the size from an order statistic."""

import numpy as np
from scipy.special import chdtri

from riskcert import bounds
from riskcert.certificate import risk_text
from riskcert.compression.targets import budget_for, threshold_for
from riskcert.errors import TargetError
from riskcert.learn.regions.points import as_points
from riskcert.learn.regions.proportions import pilot_region
from riskcert.learn.regions.shapes import Region
from riskcert.samples import Samples, set_aside
from riskcert.samples.batches import Indices
from riskcert.samples.splits import share_of

_SHARES = np.arange(4, 17) / 20
_LARGEST_PILOT = 20_000
# Rounding must not push out the row that sets the size.
_WIDENING = 1e-6


def region_at_risk(
    samples: Samples, shape: str, columns: int, risk: float, beta: float, seed: int
) -> tuple[Region, Samples, int]:
    """Return the region, the counted samples, and how many of those were allowed outside."""
    size = pilot_size(samples, shape, columns, risk, beta)
    pilot, counted = set_aside(samples, size, seed)
    budget = budget_for(len(counted), risk, beta, counted_share=1 - _SHARES[0], of=_plural(samples))
    rough = pilot_region(as_points(samples.take(pilot)), shape, _outside(samples, pilot, budget))
    distance = threshold_for(counted, type(rough).distance, rough, budget)
    with np.errstate(over="ignore"):
        region = rough.scaled((1 + distance + _WIDENING) * (1 + _WIDENING))
    if not np.isfinite(distance) or not np.isfinite(region.extent()).all():
        raise TargetError(
            f"No {shape} was found for a risk of {risk_text(risk)}: a column that is constant, or "
            f"follows from others, in the {size:,} {_plural(samples)} that set its proportions is "
            "not so in too many others. Bring more, leave that column out, or use a ball."
        )
    return region, counted, budget


def pilot_size(samples: Samples, shape: str, columns: int, risk: float, beta: float) -> int:
    """Return the size that would give the least volume on Gaussian samples. It reads none.

    A larger pilot estimates the proportions better, and leaves a more cautious order statistic.
    """
    # A box's faces rest on the tails, and so on fewer rows than a mean does.
    parameters = {"box": 10 * columns, "ball": columns, "ellipsoid": columns * (columns + 3) / 2}
    least = bounds.holdout_sample_size(0, risk, beta)

    def log_volume(size: int) -> float:
        if (n := len(samples) - size) < least:
            return np.inf
        level = chdtri(columns, (budget_for(n, risk, beta) + 1) / (n + 1))
        return float(parameters[shape] / max(size - columns, 1) + columns * np.log(level))

    sizes = {min(max(share_of(samples, share), 1), _LARGEST_PILOT) for share in _SHARES}
    return min(sorted(sizes), key=log_volume)


def _outside(samples: Samples, pilot: Indices, budget: int) -> float:
    """Return about which share of the rows will lie outside. One row takes a whole group out."""
    return (budget + 1) / (len(samples) - len(pilot) + 1) / float(samples.sizes(pilot).mean())


def _plural(samples: Samples) -> str:
    return f"{samples.unit}s"
