"""The last step of a grown model: the few ways to add up a tree and naive Bayes, as candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riskcert.private.bayes import NaiveBayes
from riskcert.private.domain import Domain
from riskcert.private.greedy import Tree
from riskcert.private.listed import Listed
from riskcert.private.rules import Rule
from riskcert.samples.batches import Indices

# How many times the tree's points count, and those of naive Bayes.
_MIXES = ((0, 1), (1, 3), (1, 1), (3, 1), (10, 1))


@dataclass(frozen=True)
class Blends(Listed):
    """Each tree alone, and then naive Bayes, alone or added to the first tree."""

    domain: Domain
    trees: Sequence[Tree]
    bayes: NaiveBayes | None

    @property
    def size(self) -> int:
        """The number of candidates."""
        return len(self.trees) + len(self._mixes)

    def count(self, features: Indices, kinds: Indices) -> Indices:
        """Return the errors by [candidate, kind]."""
        points = [tree.points.take(tree.leaves(features), axis=0) for tree in self.trees[:1]]
        answers = [each.argmax(axis=1) for each in points]
        answers += [tree.answers(features) for tree in self.trees[1:]]
        if self.bayes is not None:
            of_tree, of_bayes = points[0] if points else 0, self.bayes.points(features)
            answers += [(a * of_tree + b * of_bayes).argmax(axis=1) for a, b in self._mixes]
        misses = self.domain.loss.misses
        wrong = (kinds[misses[kinds, each] > 0] for each in answers)
        return np.array([np.bincount(each, minlength=len(misses)) for each in wrong])

    def choice(self, branch: int, options: list[int]) -> Rule:
        """Return the rule that was drawn."""
        if self.bayes is None or options[0] < len(self.trees):
            return self.trees[options[0]].rule()
        of_tree, of_bayes = self._mixes[options[0] - len(self.trees)]
        paths = [(path, of_bayes * points) for path, points in self.bayes.paths()]
        if of_tree:
            paths += self.trees[0].paths(of_tree * self.trees[0].points)
        return self.domain.sum_of_rules(paths)

    @property
    def _mixes(self) -> Sequence[tuple[int, int]]:
        return () if self.bayes is None else _MIXES if self.trees else _MIXES[:1]
