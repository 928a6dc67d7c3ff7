"""Finite classes of rules, whose errors all come from histograms and prefix sums.

Tests are numbered across the columns. Literal 2t is test t, and literal 2t + 1 is its opposite.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from typing import Any, ClassVar

import numpy as np

from riskcert.private.domain import Column, Domain, Numeric
from riskcert.private.rules import Clause, Condition, Rule
from riskcert.private.sampler import Errors
from riskcert.private.values import column_at
from riskcert.samples.batches import Batch, Indices, is_sparse

# The literals that lead to a label, and the label's number.
Path = tuple[tuple[int, ...], int]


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
        self._first_tests = [0, *accumulate(column.tests for column in domain.columns)]
        self._tests = self._first_tests[-1]
        first_levels = [first + at for at, first in enumerate(self._first_tests)]
        self._levels = [slice(*ends) for ends in pairwise(first_levels)]

    @abstractmethod
    def count(self, features: Batch, labels: Indices) -> Indices:
        """Return histograms of levels and labels."""

    @abstractmethod
    def errors(self, counts: Indices) -> Callable[[int], Sequence[Errors]]:
        """Return the function from a branch to the errors of its parts."""

    @abstractmethod
    def choice(self, branch: int, options: list[int]) -> Rule:
        """Return the rule that was drawn."""

    def _levels_of(self, features: Batch) -> Iterator[Indices]:
        """Yield the levels of each column in turn."""
        if is_sparse(features):
            features = features.tocsc()
        width = len(self.domain.names)
        for column in self.domain.columns:
            yield column.levels(column_at(features, column.position, width))

    def _passing(self, counts: Indices) -> Indices:
        """Turn the first axis from the levels of all columns into their tests."""
        columns = zip(self.domain.columns, self._levels, strict=True)
        return np.concatenate([column.passing(counts[levels]) for column, levels in columns])

    def _rule(self, paths: Sequence[Path], otherwise: int) -> Rule:
        clauses = [
            Clause(conditions, self.classes[label])
            for literals, label in paths
            if label != otherwise and (conditions := self._conditions(literals))
        ]
        domain = self.domain
        return Rule(
            tuple(clauses), self.classes[otherwise], self.classes, domain.names, domain.named
        )

    def _conditions(self, literals: Sequence[int]) -> tuple[Condition, ...]:
        """Return one or two literals without one that is implied, or nothing if no row fits."""
        (column, first, a), (other, second, b) = map(self._literal, (literals[0], literals[-1]))
        if column is not other:
            return first, second
        if not (a & b).any():
            return ()
        return (first,) if (a <= b).all() else (second,) if (b <= a).all() else (first, second)

    def _literal(self, literal: int) -> tuple[Column, Condition, Any]:
        """Return a literal's column, its condition, and which of the column's levels pass it."""
        test, negated = divmod(literal, 2)
        at = int(np.searchsorted(self._first_tests, test, side="right")) - 1
        column, own = self.domain.columns[at], test - self._first_tests[at]
        levels = np.arange(column.tests + 1)
        passes = levels > own if isinstance(column, Numeric) else levels == own + 1
        return column, column.condition(own, bool(negated)), passes != negated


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
        firsts = zip(self._spans, self._first_tests, strict=False)
        return np.concatenate([pairs[span] + first for span, first in firsts], axis=1)

    def count(self, features: Batch, labels: Indices) -> Indices:
        if is_sparse(features):
            return self._count_stored(features, labels)
        kinds = len(self.classes)
        columns = zip(self.domain.columns, self._levels_of(features), strict=True)
        histograms = [
            np.bincount(levels * kinds + labels, minlength=(column.tests + 1) * kinds)
            for column, levels in columns
        ]
        return np.concatenate(histograms).reshape(-1, kinds)

    def _count_stored(self, features: Batch, labels: Indices) -> Indices:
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
        kinds, sizes = len(self.classes), np.diff(cells.indptr)
        starts = np.array([span.start for span in self._levels])
        counts = np.zeros((self._levels[-1].stop, kinds), np.int64)
        counts[starts + zeros] = np.bincount(labels, minlength=kinds)
        np.add.at(counts, ((starts + zeros).repeat(sizes), labels[cells.indices]), -1)
        np.add.at(counts, (starts.repeat(sizes) + np.concatenate(levels), labels[cells.indices]), 1)
        return counts

    @cached_property
    def _runs(self) -> list[tuple[Column, int]]:
        """Each run of columns that are declared alike, and its length."""
        nameless = (replace(column, name="", position=0) for column in self.domain.columns)
        return [(column, len(list(run))) for column, run in groupby(nameless)]

    def errors(self, counts: Indices) -> Callable[[int], Sequence[Errors]]:
        total, passing = counts[self._levels[0]].sum(axis=0), self._passing(counts)
        lower, upper = self._intervals()
        inside = np.concatenate([passing, passing[lower] - passing[upper]]).T.copy()
        missed = total.sum() - total[:, None] + inside
        return lambda label: [(missed - inside[label]).ravel()]

    def choice(self, branch: int, options: list[int]) -> Rule:
        otherwise, region = divmod(options[0], self._regions)
        if region < self._tests:
            return self._rule([((2 * region,), branch)], otherwise)
        lower, upper = self._intervals()[:, region - self._tests].tolist()
        return self._rule([((2 * lower, 2 * upper + 1), branch)], otherwise)


class Intervals(Thresholds):
    """One test or one interval of a numeric column, with a label inside and one outside."""

    words = "interval rules"

    def _interval_ends(self, column: Column) -> int:
        return column.tests if isinstance(column, Numeric) else 0
