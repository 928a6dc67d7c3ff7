"""Regions at a target risk against a Mahalanobis distance, and bounds that use more than a count.

Run ``python -m benchmarks.regions [volumes] [largest_k] [mean_loss]``.
"""

import sys
from collections.abc import Callable

import numpy as np
from scipy import optimize, special, stats

import riskcert as rc
from benchmarks.harness import print_table

RISK, BETA, RUNS = 0.05, 0.01, 5
Draw = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]
LAWS: dict[str, Draw] = {
    "Gaussian": lambda rng, size: rng.normal(size=size),
    "Student's t, 4": lambda rng, size: (
        rng.normal(size=size) / np.sqrt(rng.chisquare(4, (size[0], 1)))
    ),
    "log-normal": lambda rng, size: rng.lognormal(0, 0.7, size),
    "two clusters": lambda rng, size: rng.normal(size=size) + 3 * (rng.random((size[0], 1)) < 0.2),
}


def log_volume(transform: np.ndarray, center: np.ndarray, fresh: np.ndarray, n: int) -> float:
    """Return the volume where the order statistic of n rows falls on average.

    One run's order statistic moves a volume in 40 columns by 40%, which would hide any difference.
    """
    outside = stats.binom.ppf(BETA, n, RISK) / (n + 1)
    radius = np.quantile(np.linalg.norm((fresh - center) @ transform, axis=1), 1 - outside)
    return len(center) * np.log(radius) - np.linalg.slogdet(transform)[1]


def mahalanobis(points: np.ndarray, share: float, fresh: np.ndarray) -> float:
    """Fit on a share of the rows; take the order statistic of the rest at the same confidence."""
    fitted, counted = np.split(points, [int(share * len(points))])
    transform = np.linalg.cholesky(np.linalg.inv(np.cov(fitted.T)))
    return log_volume(transform, fitted.mean(axis=0), fresh, len(counted))


def volumes() -> None:
    def measured(law: str, rows: int, columns: int, is_mixed: bool) -> tuple[object, ...]:
        rng, ratios, rates = np.random.default_rng(0), [], []
        for _ in range(RUNS):
            mixing = rng.normal(size=(columns, columns)) if is_mixed else np.eye(columns)
            points, fresh = (LAWS[law](rng, (n, columns)) @ mixing for n in (rows, 50_000))
            found = rc.learn.smallest_region(points, "ellipsoid", risk=RISK, beta=BETA)
            region = found.region
            ours = log_volume(region.transform, region.center, fresh, found.certificate.n)
            ratios.append([ours - mahalanobis(points, s, fresh) for s in (0.5, 0.25, 0.75)])
            rates.append(1 - region.contains(fresh).mean())
        ratio = np.exp(np.mean(ratios, axis=0))
        name = f"{law}, {'mixed' if is_mixed else 'unrelated'} columns, {rows:,} × {columns}"
        return name, f"{np.mean(rates):.1%}", ratio[0], ratio.max()

    sizes = [(2000, 40, True), (2000, 40, False), (10_000, 40, True), (2000, 3, True)]
    header = ["Samples", "Outside", "Volume ÷ Mahalanobis, half fitted (≤ 1)", "÷ its best split"]
    rows = (measured(law, *size) for size in sizes for law in LAWS)
    print_table(f"The ellipsoid at 5%, geometric means of {RUNS} runs", header, rows)


def largest_k() -> None:
    def measured(d: int, beta: float, n: int = 10_000) -> tuple[object, ...]:
        k, beforehand = np.arange(d + 1), rc.bounds.a_priori(d, n, beta)
        ours, plain = (
            rc.bounds.bounded_compression(k, d, n, beta),
            rc.bounds.compression(k, n, beta),
        )
        return d, beta, plain[-1] / beforehand, ours[-1] / beforehand, (ours / plain).max()

    header = ["d", "beta", "Compression ÷ a priori at k = d", "Shared ÷ a priori (≤ 1.2)"]
    rows = (measured(d, beta) for beta in (0.01, 1e-6) for d in (1, 2, 5, 20, 100))
    print_table("A known largest k", [*header, "Worst shared ÷ compression (≤ 1.1)"], rows)


def hoeffding_bentkus(mean: float, n: int) -> float:
    def p_value(m: float) -> float:
        divergence = special.rel_entr(mean, m) + special.rel_entr(1 - mean, 1 - m)
        return min(np.exp(-n * divergence), np.e * stats.binom.cdf(np.ceil(n * mean), n, m))

    return optimize.brentq(lambda m: p_value(m) - BETA, mean, 1 - 1e-12)


def mean_loss() -> None:
    def measured(a: float, b: float, n: int) -> tuple[object, ...]:
        law = stats.beta(a, b)
        files = law.rvs((100, n), random_state=0)
        ours = np.mean([rc.bounds.mean_loss(losses, (0, 1), BETA) for losses in files])
        theirs = np.mean([hoeffding_bentkus(losses.mean(), n) for losses in files])
        margins = ours - files.mean(), theirs - files.mean()
        return f"{n:,}", law.mean(), law.std(), ours, theirs, margins[0] / margins[1]

    laws = [(20, 80), (2, 8), (1, 49), (0.2, 0.8), (0.002, 0.008)]
    header = ["n", "Mean", "Deviation", "Betting", "Hoeffding-Bentkus", "Ratio of the margins"]
    rows = (measured(*law, n) for n in (200, 2000) for law in laws)
    print_table("A mean loss in [0, 1], beta-distributed, means of 100 runs", header, rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (volumes, largest_k, mean_loss)}
    for name in sys.argv[1:] or parts:
        parts[name]()
