"""Finite classes of rules, whose errors all come from histograms and prefix sums."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import combinations_with_replacement, groupby
from typing import ClassVar, NamedTuple

import numpy as np

from riskcert.private.domain import Column, Domain, LeafPath, Numeric
from riskcert.private.rules import Rule
from riskcert.private.sampler import BranchErrors, ErrorCounts
from riskcert.samples.batches import Batch, Indices, is_sparse

# A pair's histogram on a small table takes as long as this many error counts.
_PAIR_WORK = 4_000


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
    def compute_errors(self, counts: Indices, weights: Indices) -> BranchErrors:
        """Return the function from a branch to the errors of its parts."""

    @abstractmethod
    def build_choice(self, branch: int, options: list[int]) -> Rule:
        """Return the rule that was drawn."""

    def _weigh_errors(self, counts: Indices, weights: Indices) -> Indices:
        """Return the weighted errors of each answer, from counts by kind on the last axis."""
        costs: Indices = counts @ (self.domain.loss.misses * weights[:, None])
        return costs


class OneTestRules(Family):
    """One test, and a label for either answer. A branch is the label for "yes"."""

    words = "one-test rules"

    def __init__(self, domain: Domain) -> None:
        super().__init__(domain)
        self.branches = len(self.classes)
        self._spans = [self._count_interval_ends(column) for column in domain.columns]
        self._regions = self._tests + sum(math.comb(span, 2) for span in self._spans)
        self.size = self.work = self._regions * len(self.classes) ** 2

    def _count_interval_ends(self, column: Column) -> int:
        """Return how many of a column's tests may end an interval."""
        return 0

    def _list_intervals(self) -> Indices:
        """Return the lower tests and the upper tests of all intervals."""
        pairs = {span: np.array(np.triu_indices(span, 1)) for span in set(self._spans)}
        firsts = zip(self._spans, self.domain.first_tests, strict=False)
        return np.concatenate([pairs[span] + first for span, first in firsts], axis=1)

    def count(self, features: Batch, kinds: Indices) -> Indices:
        if is_sparse(features):
            return self._count_stored(features, kinds)
        return self.domain.count_levels(self.domain.find_levels(features), kinds, self._kinds)

    def _count_stored(self, features: Batch, kinds: Indices) -> Indices:
        """Return a sparse block's histograms: count every cell as 0, then move the stored ones."""
        features = features.tocsr(copy=True)
        features.sum_duplicates()
        cells = features.tocsc()[:, [column.position for column in self.domain.columns]]
        zeros, levels, first = [], [], 0
        for column, width in self._runs:
            stored = cells.data[cells.indptr[first] : cells.indptr[first := first + width]]
            found = column.find_levels(np.append(stored, np.zeros(1, stored.dtype)))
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

    def compute_errors(self, counts: Indices, weights: Indices) -> BranchErrors:
        costs = self._weigh_errors(counts, weights)
        total, passing = costs[self.domain.spans[0]].sum(axis=0), self.domain.count_passing(costs)
        lower, upper = self._list_intervals()
        inside = np.concatenate([passing, passing[lower] - passing[upper]]).T.copy()
        outside = total[:, None] - inside
        return lambda label: [(outside + inside[label]).ravel()]

    def build_choice(self, branch: int, options: list[int]) -> Rule:
        otherwise, region = divmod(options[0], self._regions)
        if region < self._tests:
            return self.domain.make_rule([((2 * region,), branch)], otherwise)
        lower, upper = self._list_intervals()[:, region - self._tests].tolist()
        return self.domain.make_rule([((2 * lower, 2 * upper + 1), branch)], otherwise)


class IntervalRules(OneTestRules):
    """One test or one interval of a numeric column, with a label inside and one outside."""

    words = "interval rules"

    def _count_interval_ends(self, column: Column) -> int:
        return column.tests if isinstance(column, Numeric) else 0


class _Passing(NamedTuple):
    """The errors of each label: on all rows, by [label, test passed], by [test, label, test]."""

    total: Indices
    single: Indices
    both: Indices

    def restrict(self, literal: int) -> tuple[Indices, Indices]:
        """Return ``total`` and ``single`` among the rows where ``literal`` holds."""
        test, negated = divmod(literal, 2)
        total, single = self.single[:, test], self.both[test]
        return (self.total - total, self.single - single) if negated else (total, single)


class _OfPairs(Family):
    """Rules that test two columns on one path, and so need a histogram for each pair."""

    def __init__(self, domain: Domain) -> None:
        super().__init__(domain)
        self._stumps = self._tests * len(self.classes) ** 2
        self.work = 2 * self._tests * self._stumps + _PAIR_WORK * len(domain.columns) ** 2 // 2

    def count(self, features: Batch, kinds: Indices) -> Indices:
        return self.count_pairs(self.domain.find_levels(features), kinds)

    def count_pairs(self, levels: Indices, kinds: Indices) -> Indices:
        """Return what `count` does, from cells that are binned already."""
        sizes = [column.tests + 1 for column in self.domain.columns]
        histograms = []
        for first, size in enumerate(sizes):
            outer = kinds * size + levels[first]
            spread = {inner: outer * inner for inner in set(sizes[first:])}
            histograms += [
                np.bincount(spread[inner] + second, minlength=self._kinds * size * inner)
                for inner, second in zip(sizes[first:], levels[first:], strict=True)
            ]
        return np.concatenate(histograms)

    def compute_errors(self, counts: Indices, weights: Indices) -> BranchErrors:
        spans, passing = self.domain.spans, self.domain.count_passing
        joint, start = np.empty((spans[-1].stop, spans[-1].stop, self._kinds), np.int64), 0
        for first, second in combinations_with_replacement(spans, 2):
            shape = (self._kinds, first.stop - first.start, second.stop - second.start)
            histogram = counts[start : (start := start + math.prod(shape))].reshape(shape)
            joint[first, second] = histogram.transpose(1, 2, 0)
            joint[second, first] = histogram.transpose(2, 1, 0)
        costs = self._weigh_errors(joint, weights).transpose(0, 2, 1)
        by_level = costs[:, :, spans[0]].sum(axis=2)
        both = np.ascontiguousarray(passing(passing(costs).T))
        single, total = passing(by_level).T, by_level[spans[0]].sum(axis=0)
        return partial(self._compute_parts, _Passing(total, single, both))

    def _unravel(self, option: int, regions: int) -> list[int]:
        labels = len(self.classes)
        return [int(index) for index in np.unravel_index(option, (labels, labels, regions))]

    @abstractmethod
    def _compute_parts(self, passing: _Passing, branch: int) -> Sequence[ErrorCounts]: ...


class TwoTermRules(_OfPairs):
    """One label where two literals both hold, and one elsewhere. A branch is the first literal."""

    words = "two-term rules"

    def __init__(self, domain: Domain) -> None:
        super().__init__(domain)
        self.branches = 2 * self._tests
        self.size = self._stumps * (2 * self._tests + 1)

    def _compute_parts(self, passing: _Passing, branch: int) -> Sequence[ErrorCounts]:
        total, yes = passing.restrict(branch)
        literals = np.stack([yes, total[:, None] - yes], axis=2).reshape(len(total), -1)
        return [_count_stump_errors(passing.total, literals[:, branch:])]

    def build_choice(self, branch: int, options: list[int]) -> Rule:
        inside, otherwise, later = self._unravel(options[0], self.branches - branch)
        return self.domain.make_rule([((branch, branch + later), inside)], otherwise)


class Trees(_OfPairs):
    """Three tests and four leaves. A branch is the root's test, and its parts are the two sides."""

    words = "depth-2 trees"

    def __init__(self, domain: Domain) -> None:
        super().__init__(domain)
        self.branches = self._tests
        self.size = self._tests * self._stumps**2

    def _compute_parts(self, passing: _Passing, branch: int) -> Sequence[ErrorCounts]:
        sides = (passing.restrict(literal) for literal in (2 * branch, 2 * branch + 1))
        return [_count_stump_errors(*side) for side in sides]

    def build_choice(self, branch: int, options: list[int]) -> Rule:
        paths: list[LeafPath] = []
        for side, option in enumerate(options, 2 * branch):
            yes, no, test = self.decode_stump(option)
            split = [((side, 2 * test), yes), ((side, 2 * test + 1), no)]
            paths += [((side,), yes)] if yes == no else split
        return self.domain.make_rule(paths)

    def decode_stump(self, option: int) -> list[int]:
        """Return one side's label for "yes", its label for "no", and its test."""
        return self._unravel(option, self._tests)


def _count_stump_errors(total: Indices, inside: Indices) -> ErrorCounts:
    """Return the errors of every (label inside, label outside, region), from each label's."""
    return np.ravel(total[:, None] - inside + inside[:, None])
