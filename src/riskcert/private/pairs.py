"""Rules that test two columns on one path: two-term rules and depth-2 trees."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from riskcert.private.domain import Domain, Path
from riskcert.private.families import Family
from riskcert.private.rules import Rule
from riskcert.private.sampler import Errors
from riskcert.samples.batches import Batch, Indices

# A pair's histogram on a small table takes as long as this many error counts.
_PAIR_WORK = 4_000


class _Passing(NamedTuple):
    """The errors of each label: on all rows, by [label, test passed], by [test, label, test]."""

    total: Indices
    single: Indices
    both: Indices

    def within(self, literal: int) -> tuple[Indices, Indices]:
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
        return self.count_levels(self.domain.levels(features), kinds)

    def count_levels(self, levels: Indices, kinds: Indices) -> Indices:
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

    def errors(self, counts: Indices, weights: Indices) -> Callable[[int], Sequence[Errors]]:
        spans, passing = self.domain.spans, self.domain.passing
        joint, start = np.empty((spans[-1].stop, spans[-1].stop, self._kinds), np.int64), 0
        for first, second in combinations_with_replacement(spans, 2):
            shape = (self._kinds, first.stop - first.start, second.stop - second.start)
            histogram = counts[start : (start := start + math.prod(shape))].reshape(shape)
            joint[first, second] = histogram.transpose(1, 2, 0)
            joint[second, first] = histogram.transpose(2, 1, 0)
        costs = self._costs(joint, weights).transpose(0, 2, 1)
        by_level = costs[:, :, spans[0]].sum(axis=2)
        both = np.ascontiguousarray(passing(passing(costs).T))
        single, total = passing(by_level).T, by_level[spans[0]].sum(axis=0)
        return partial(self._parts, _Passing(total, single, both))

    def _unravel(self, option: int, regions: int) -> list[int]:
        labels = len(self.classes)
        return [int(index) for index in np.unravel_index(option, (labels, labels, regions))]

    @abstractmethod
    def _parts(self, passing: _Passing, branch: int) -> Sequence[Errors]: ...


class TwoTerms(_OfPairs):
    """One label where two literals both hold, and one elsewhere. A branch is the first literal."""

    words = "two-term rules"

    def __init__(self, domain: Domain) -> None:
        super().__init__(domain)
        self.branches = 2 * self._tests
        self.size = self._stumps * (2 * self._tests + 1)

    def _parts(self, passing: _Passing, branch: int) -> Sequence[Errors]:
        total, yes = passing.within(branch)
        literals = np.stack([yes, total[:, None] - yes], axis=2).reshape(len(total), -1)
        return [_stump_errors(passing.total, literals[:, branch:])]

    def choice(self, branch: int, options: list[int]) -> Rule:
        inside, otherwise, later = self._unravel(options[0], self.branches - branch)
        return self.domain.rule([((branch, branch + later), inside)], otherwise)


class Trees(_OfPairs):
    """Three tests and four leaves. A branch is the root's test, and its parts are the two sides."""

    words = "depth-2 trees"

    def __init__(self, domain: Domain) -> None:
        super().__init__(domain)
        self.branches = self._tests
        self.size = self._tests * self._stumps**2

    def _parts(self, passing: _Passing, branch: int) -> Sequence[Errors]:
        return [_stump_errors(*passing.within(side)) for side in (2 * branch, 2 * branch + 1)]

    def choice(self, branch: int, options: list[int]) -> Rule:
        paths: list[Path] = []
        for side, option in enumerate(options, 2 * branch):
            yes, no, test = self.stump(option)
            split = [((side, 2 * test), yes), ((side, 2 * test + 1), no)]
            paths += [((side,), yes)] if yes == no else split
        return self.domain.rule(paths)

    def stump(self, option: int) -> list[int]:
        """Return one side's label for "yes", its label for "no", and its test."""
        return self._unravel(option, self._tests)


def _stump_errors(total: Indices, inside: Indices) -> Errors:
    """Return the errors of every (label inside, label outside, region), from each label's."""
    return np.ravel(total[:, None] - inside + inside[:, None])
