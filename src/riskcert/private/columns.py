"""The declared columns, and the yes-or-no tests that rules may make of them.

A column sorts its cells into levels 0, 1, …, and has one test for each level but the first.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from riskcert.arrays import Floats
from riskcert.private.rules import Condition
from riskcert.private.values import Value, codes, numbers
from riskcert.samples.batches import Indices


@dataclass(frozen=True)
class Numeric:
    """A column whose tests are "> edge", for every ``step``-th inner edge of equal bins."""

    name: str
    position: int
    low: float
    high: float
    bins: int = 2
    step: int = 1

    @cached_property
    def edges(self) -> Floats:
        """The thresholds, rounded so that a rule in words is the rule itself."""
        return _edges(self.low, self.high, self.bins)[self.step - 1 :: self.step]

    @property
    def tests(self) -> int:
        """The number of tests."""
        return len(self.edges)

    def levels(self, cells: Any) -> Indices:
        """Return how many edges each cell is above: none, if it is missing."""
        # For a few dozen edges this is several times faster than a binary search.
        above = (numbers(cells) > self.edges[:, None]).view(np.uint8)
        levels: Indices = above.sum(axis=0, dtype=np.uint8)
        return levels

    def passing(self, counts: Indices) -> Indices:
        """Turn counts by level, on the first axis, into counts of the rows that pass each test."""
        return np.cumsum(counts[:0:-1], axis=0)[::-1]

    def passing_levels(self, test: int) -> tuple[int, int]:
        """Return the lowest and the highest level that pass a test."""
        return test + 1, self.tests

    def condition(self, test: int, negated: bool) -> Condition:
        """Return a test, or its opposite."""
        return Condition(self.name, "<=" if negated else ">", float(self.edges[test]))


@dataclass(frozen=True)
class Categorical:
    """A column whose tests are "== category"."""

    name: str
    position: int
    categories: tuple[Value, ...]
    step = 1

    @property
    def tests(self) -> int:
        """The number of tests."""
        return len(self.categories)

    def levels(self, cells: Any) -> Indices:
        """Return each cell's category from 1, or 0 if it has none of the declared ones."""
        return codes(cells, self.categories) + 1

    def passing(self, counts: Indices) -> Indices:
        """Turn counts by level, on the first axis, into counts of the rows that pass each test."""
        return counts[1:]

    def passing_levels(self, test: int) -> tuple[int, int]:
        """Return the lowest and the highest level that pass a test."""
        return test + 1, test + 1

    def condition(self, test: int, negated: bool) -> Condition:
        """Return a test, or its opposite."""
        return Condition(self.name, "!=" if negated else "==", self.categories[test])


Column = Numeric | Categorical


@lru_cache(maxsize=64)
def _edges(low: float, high: float, bins: int) -> Floats:
    step = (high - low) / bins
    if step == 0:
        return np.array([low])
    digits = 1 - math.floor(math.log10(step))
    # Adding 0 turns −0 into 0.
    return np.array(sorted({round(low + step * edge, digits) + 0.0 for edge in range(1, bins)}))
