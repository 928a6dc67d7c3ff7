"""Finite classes of rules, whose errors all come from histograms and prefix sums."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import ClassVar

import numpy as np

from riskcert.private.domain import Column, Domain, Numeric
from riskcert.private.rules import Rule
from riskcert.private.sampler import Errors
from riskcert.samples.batches import Batch, Indices, is_sparse


class Family(ABC):
    """The rules of one shape over a domain: `Candidates` whose choice is a `Rule`.

    ``size`` counts rules as they are listed, also where two of them classify alike. ``work`` is
    how many error counts a draw computes.
    """

    words: ClassVar[str]
    size: int
    branches: int
    work: int

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.classes = domain.classes
        self._tests = domain.first_tests[-1]
        self._kinds = len(domain.loss.weights)

    @abstractmethod
    def count(self, features: Batch, kinds: Indices) -> Indices:
        """Return histograms of levels and kinds."""

    @abstractmethod
    def errors(self, counts: Indices, weights: Indices) -> Callable[[int], Sequence[Errors]]:
        """Return the function from a branch to the errors of its parts."""

    @abstractmethod
    def choice(self, branch: int, options: list[int]) -> Rule:
        """Return the rule that was drawn."""

    def _costs(self, counts: Indices, weights: Indices) -> Indices:
        """Turn the last axis from rows of each kind into the weighted errors of each answer."""
        costs: Indices = counts @ (self.domain.loss.misses * weights[:, None])
        return costs


class Thresholds(Family):
    """One test, and a label for either answer. A branch is the label for "yes"."""

    words = "one-test rules"

    def __init__(self, domain: Domain) -> None:
        super().__init__(domain)
        self.branches = len(self.classes)
        self._spans = [self._interval_ends(column) for column in domain.columns]
        self._regions = self._tests + sum(math.comb(span, 2) for span in self._spans)
        self.size = self.work = self._regions * len(self.classes) ** 2

    def _interval_ends(self, column: Column) -> int:
        """Return how many of a column's tests may end an interval."""
        return 0

    def _intervals(self) -> Indices:
        """Return the lower tests and the upper tests of all intervals."""
        pairs = {span: np.array(np.triu_indices(span, 1)) for span in set(self._spans)}
        firsts = zip(self._spans, self.domain.first_tests, strict=False)
        return np.concatenate([pairs[span] + first for span, first in firsts], axis=1)

    def count(self, features: Batch, kinds: Indices) -> Indices:
        if is_sparse(features):
            return self._count_stored(features, kinds)
        return self.domain.histograms(self.domain.levels(features), kinds, self._kinds)

    def _count_stored(self, features: Batch, kinds: Indices) -> Indices:
        """Count every cell of a sparse block as 0, and then move the stored cells."""
        features = features.tocsr(copy=True)
        features.sum_duplicates()
        cells = features.tocsc()[:, [column.position for column in self.domain.columns]]
        zeros, levels, first = [], [], 0
        for column, width in self._runs:
            stored = cells.data[cells.indptr[first] : cells.indptr[first := first + width]]
            found = column.levels(np.append(stored, np.zeros(1, stored.dtype)))
            levels.append(found[:-1])
            zeros += [found[-1]] * width
        sizes = np.diff(cells.indptr)
        starts = np.array([span.start for span in self.domain.spans])
        counts = np.zeros((self.domain.spans[-1].stop, self._kinds), np.int64)
        counts[starts + zeros] = np.bincount(kinds, minlength=self._kinds)
        np.add.at(counts, ((starts + zeros).repeat(sizes), kinds[cells.indices]), -1)
        np.add.at(counts, (starts.repeat(sizes) + np.concatenate(levels), kinds[cells.indices]), 1)
        return counts

    @cached_property
    def _runs(self) -> list[tuple[Column, int]]:
        """Each run of columns that are declared alike, and its length."""
        nameless = (replace(column, name="", position=0) for column in self.domain.columns)
        return [(column, len(list(run))) for column, run in groupby(nameless)]

    def errors(self, counts: Indices, weights: Indices) -> Callable[[int], Sequence[Errors]]:
        costs = self._costs(counts, weights)
        total, passing = costs[self.domain.spans[0]].sum(axis=0), self.domain.passing(costs)
        lower, upper = self._intervals()
        inside = np.concatenate([passing, passing[lower] - passing[upper]]).T.copy()
        outside = total[:, None] - inside
        return lambda label: [(outside + inside[label]).ravel()]

    def choice(self, branch: int, options: list[int]) -> Rule:
        otherwise, region = divmod(options[0], self._regions)
        if region < self._tests:
            return self.domain.rule([((2 * region,), branch)], otherwise)
        lower, upper = self._intervals()[:, region - self._tests].tolist()
        return self.domain.rule([((2 * lower, 2 * upper + 1), branch)], otherwise)


class Intervals(Thresholds):
    """One test or one interval of a numeric column, with a label inside and one outside."""

    words = "interval rules"

    def _interval_ends(self, column: Column) -> int:
        return column.tests if isinstance(column, Numeric) else 0
