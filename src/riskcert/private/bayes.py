"""Naive Bayes from exact noisy counts. A row is in every column's table, so the tables add up."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from riskcert.arrays import Floats
from riskcert.private.budget import Budget
from riskcert.private.domain import Domain, Numeric
from riskcert.private.passes import Passes
from riskcert.private.rules import POINTS_PER_NAT
from riskcert.samples.batches import Indices


@dataclass(frozen=True, eq=False)
class NaiveBayes:
    """Log-probabilities as whole points: by [class], and for each column by [level, class]."""

    domain: Domain
    prior: Indices
    tables: tuple[Indices, ...]

    def score(self, levels: Indices) -> Indices:
        """Return the points by [row, class]."""
        points = np.tile(self.prior, (levels.shape[1], 1))
        for table, found in zip(self.tables, levels, strict=True):
            points += table.take(found, axis=0)
        return points

    def list_paths(self) -> Iterator[tuple[tuple[int, ...], Indices]]:
        """Yield the points that every row gets, and those that each test adds where it passes."""
        yield (), self.prior + sum(table[0] for table in self.tables)
        steps = [
            np.diff(table, axis=0) if isinstance(column, Numeric) else table[1:] - table[0]
            for column, table in zip(self.domain.columns, self.tables, strict=True)
        ]
        for test, points in enumerate(np.concatenate(steps)):
            yield (2 * test,), points


def fit_naive_bayes(
    passes: Passes, domain: Domain, budget: Budget, share: Fraction, bins: int
) -> NaiveBayes:
    """Return the model that ``share`` buys, with each range joined into about ``bins``."""
    classes, weights = len(domain.classes), domain.loss.weights
    counts = passes.add_up(lambda parts: domain.count_levels(*parts.choosing, classes))
    noisy, cells = [], []
    for column, span in zip(domain.columns, domain.spans, strict=True):
        levels = np.arange(column.tests + 1)
        joined = isinstance(column, Numeric) and bins < len(levels)
        cells.append(levels * bins // len(levels) if joined else levels)
        table = np.add.reduceat(counts[span], np.unique(cells[-1], return_index=True)[1])
        released, scale = budget.release_counts(table, share / len(domain.columns), "naive Bayes")
        noisy.append(released)
    # Each table also measures the classes' sizes, the better the fewer cells it has.
    precision = [1 / len(table) for table in noisy]
    sizes = np.maximum(np.average([t.sum(axis=0) for t in noisy], 0, precision), 1 + scale)
    points = [_estimate_log_likelihoods(table, sizes, scale) for table in noisy]
    tables = tuple(table[at] for table, at in zip(points, cells, strict=True))
    return NaiveBayes(domain, _round_to_points(sizes * weights), tables)


def _estimate_log_likelihoods(table: Floats, sizes: Floats, scale: float) -> Indices:
    """Return points from a noisy table, shrunk towards independence as far as it may be noise."""
    table = table + (sizes - table.sum(axis=0)) / len(table)
    independent = np.outer(table.sum(axis=1), sizes / sizes.sum())
    signal = np.sum((table - independent) ** 2)
    noise = 2 * scale**2 * (len(table) - 1) * (len(sizes) - 1)
    kept = 1 - noise / signal if signal > noise else 0.0
    # Smoothing in proportion to its size favours no class in a cell that is empty.
    smoothing = (0.5 + scale / 2) * sizes / sizes.mean()
    table = np.maximum(independent + kept * (table - independent), 0) + smoothing
    return _round_to_points(table / table.sum(axis=0))


def _round_to_points(probabilities: Floats) -> Indices:
    points: Indices = np.rint(POINTS_PER_NAT * np.log(probabilities)).astype(np.int64)
    return points
