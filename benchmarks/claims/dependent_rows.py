"""Claims per row against their true risk, and how tight they are beside one row of each group."""

from functools import partial

import numpy as np
from scipy.stats import norm

import riskcert as rc
from benchmarks.harness import print_table
from riskcert.arrays import Floats

RUNS, GROUPS, BETA = 200, 300, 0.2
CORRELATIONS = (0.0, 0.3, 0.7, 1.0)
RATE = 0.15


def draw(rng: np.random.Generator, correlation: float) -> tuple[Floats, Floats, Floats]:
    """Return zeros to predict from, standard normal errors, and groups of 4 to 12 rows."""
    groups = np.repeat(np.arange(GROUPS), rng.integers(4, 13, GROUPS))
    shared, own = rng.normal(size=GROUPS)[groups], rng.normal(size=len(groups))
    errors = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
    return np.zeros((len(groups), 1)), errors, groups


def study(correlation: float) -> list[object]:
    rng, tolerance = np.random.default_rng(0), norm.isf(RATE / 2)
    false, bounds, one_row = np.zeros(3), [], []
    for _ in range(RUNS):
        X, y, groups = draw(rng, correlation)
        grouping = {"groups": groups, "per": "row", "independent": True}
        certify = partial(rc.learn.certify_model, lambda X: X[:, 0], X, y, **grouping)
        intervals = certify(target_risk=RATE, beta=BETA)
        box = rc.learn.smallest_region(y[:, None], beta=BETA, **grouping)
        (low,), (high,) = box.region.extent()
        false += [
            certify(tolerance=tolerance, beta=BETA).risk < RATE,
            2 * norm.sf(intervals.tolerance) > RATE,
            norm.cdf(low) + norm.sf(high) > box.certificate.risk,
        ]
        bounds.append(certify(tolerance=tolerance).risk)
        first = np.unique(groups, return_index=True)[1]
        one_row.append(rc.bounds.holdout(int(np.sum(np.abs(y[first]) > tolerance)), GROUPS, 0.01))
    shares = [f"{count / RUNS:.1%}" for count in false]
    return [correlation, *shares, float(np.mean(bounds)) / RATE, float(np.mean(one_row)) / RATE]


def main() -> None:
    """Print the false certificates at beta = 0.2, and the bounds at 0.01 over the true rate."""
    header = ["Correlation in a group", "Hold-out false", "Intervals false", "Box false"]
    header += ["Bound / rate", "From one row a group"]
    print_table(f"{GROUPS} groups, a rate of {RATE:.0%}", header, map(study, CORRELATIONS))


if __name__ == "__main__":
    main()
