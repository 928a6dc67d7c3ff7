"""A deep tree, grown level by level. Each test is one private choice.

The nodes of a level hold disjoint rows, so they share that level's epsilon. The levels add up.
Empty and pure nodes split like any other, so the work done shows nothing.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

import numpy as np

from riskcert.arrays import Floats
from riskcert.private.budget import Budget
from riskcert.private.catalogue import coarsen_trees
from riskcert.private.domain import Domain
from riskcert.private.families import Trees
from riskcert.private.losses import DeclaredLoss
from riskcert.private.passes import Parts, Passes
from riskcert.private.rules import POINTS_PER_NAT, Rule
from riskcert.private.sampler import draw, draw_index
from riskcert.samples.batches import Indices

# These decide a tree's accuracy alone, which `benchmarks.private_models` measures.
_ENOUGH_FOR_TOP = 1200  # The first two levels gain little from more rows times their rate.
_LEAVES = Fraction(1, 4)  # The leaves' part of what is left after the first two levels.
_LEAST_PROBABILITY = 0.01  # Added to each class's, so that no leaf rules a class out in a sum.


@dataclass(frozen=True, eq=False)
class Tree:
    """A full binary tree. Node i leads to 2i where its test passes, and else to 2i + 1.

    Attributes:
        tests: For each level, the test of each node.
        points: By [leaf, answer]. A leaf gives the first answer with the most.
    """

    domain: Domain
    tests: tuple[Indices, ...]
    points: Indices

    def find_leaves(self, levels: Indices) -> Indices:
        """Return the leaf of each row."""
        nodes, rows = np.zeros(levels.shape[1], np.int64), np.arange(levels.shape[1])
        for tests in self.tests:
            column, lowest, highest = self.domain.passing_levels[:, tests]
            found = levels.ravel().take((column * len(rows)).take(nodes) + rows)
            nodes = 2 * nodes + ((found < lowest.take(nodes)) | (found > highest.take(nodes)))
        return nodes

    def predict(self, levels: Indices) -> Indices:
        """Return the number of each row's answer."""
        answers: Indices = self.points.argmax(axis=1)[self.find_leaves(levels)]
        return answers

    def list_paths(
        self, values: Indices, path: tuple[int, ...] = ()
    ) -> Iterator[tuple[tuple[int, ...], Indices]]:
        """Yield the literals that lead to each subtree whose leaves have the same ``values``."""
        if self.domain.simplify(path) is None:
            return
        if (values == values[0]).all():
            yield path, values[0]
            return
        node = sum((literal % 2) << height for height, literal in enumerate(reversed(path)))
        for side, half in enumerate(np.split(values, 2)):
            yield from self.list_paths(half, (*path, 2 * int(self.tests[len(path)][node]) + side))

    def make_rule(self) -> Rule:
        """Return the tree as clauses, and a classifier's points as its probabilities."""
        paths = self.list_paths(self.points.argmax(axis=1))
        rule = self.domain.make_rule([(path, int(answer)) for path, answer in paths])
        if rule.tolerance is not None:
            return rule
        leaves = self.domain.make_sum(self.list_paths(self.points)).terms
        return replace(rule, leaves=leaves, points_per_nat=POINTS_PER_NAT)


def grow(
    passes: Passes, domain: Domain, budget: Budget, share: Fraction, depth: int, strength: float
) -> list[Tree]:
    """Return a tree of ``depth``, and then its first two levels if they were drawn at once.

    Args:
        passes: The rows, binned by ``domain``.
        domain: The columns and their tests.
        budget: What pays.
        share: How much of it.
        depth: The number of levels.
        strength: The number of rows times the whole budget's rate, as far as that is public.
    """
    tree, tops = Tree(domain, (), np.zeros((1, len(domain.classes)), np.int64)), []
    if depth > 2 and (family := coarsen_trees(domain)) is not None:
        wanted = _ENOUGH_FOR_TOP / max(strength * share, 1)
        part = share * Fraction(round(100 * min(max(wanted, 0.12), 0.4)), 100)
        tree, share = _draw_top(passes, domain, family, budget, part), share - part
        tops.append(tree)
    each = share * (1 - _LEAVES) / (depth - len(tree.tests))
    while len(tree.tests) < depth:
        counts = passes.add_up(partial(_count_by_leaf, tree))
        tests, in_leaves = _draw_splits(domain, counts, budget, each)
        tree = Tree(domain, (*tree.tests, tests), tree.points.repeat(2, axis=0))
    if domain.loss.tolerance is not None:
        points = _label_by_choice(tree, in_leaves, budget, share * _LEAVES)
        return [replace(tree, points=points), *tops]
    by_level = _label_by_counts(tree, in_leaves, budget, share * _LEAVES)
    tops = [_keep_answers(top, by_level[len(top.tests)]) for top in tops]
    return [replace(tree, points=by_level[-1]), *tops]


def _keep_answers(tree: Tree, points: Indices) -> Tree:
    """Return the tree with these points, but for a lead of one for the answers that it drew."""
    leaves, answers = np.arange(len(points)), tree.points.argmax(axis=1)
    lifted = points.copy()
    lifted[leaves, answers] = points.max(axis=1) + 1
    return replace(tree, points=lifted)


def _draw_top(
    passes: Passes, domain: Domain, family: Trees, budget: Budget, share: Fraction
) -> Tree:
    """Return two levels from one draw, which takes less epsilon than one level after another."""
    steps = np.array([[column.step] for column in family.domain.columns], np.uint8)
    counts = passes.add_up(
        lambda parts: family.count_pairs(parts.choosing.features // steps, parts.choosing.kinds)
    )
    weights = domain.loss.weights
    rate = budget.take(share, "tree") / int(weights.max())
    root, options = draw(
        family.compute_errors(counts, weights), family.branches, family.size, rate, budget.random
    )
    sides = np.array([family.decode_stump(option) for option in options])
    finer = np.array([family.domain.find_finer_test(test, domain) for test in (root, *sides[:, 2])])
    points = np.eye(len(domain.classes), dtype=np.int64)[sides[:, :2].ravel()]
    return Tree(domain, (finer[:1], finer[1:]), points)


def _count_by_leaf(tree: Tree, parts: Parts) -> Indices:
    """Return the counts of the choosing rows by [level of a column, leaf, kind]."""
    levels, kinds = parts.choosing
    shape = len(tree.points), len(tree.domain.loss.weights)
    bins = tree.find_leaves(levels) * shape[1] + kinds
    return tree.domain.count_levels(levels, bins, math.prod(shape)).reshape(-1, *shape)


def _draw_splits(
    domain: Domain, counts: Indices, budget: Budget, share: Fraction
) -> tuple[Indices, Indices]:
    """Return a privately drawn test for each node, and the secret counts by [child, kind]."""
    passing = domain.count_passing(counts)
    failing = counts[domain.spans[0]].sum(axis=0) - passing
    yes, sensitivity = measure_impurity(passing, domain.loss)
    no, _ = measure_impurity(failing, domain.loss)
    rate = budget.take(share, "tree") / sensitivity
    tests = np.array([draw_index(scores, rate, budget.random) for scores in (yes + no).T.copy()])
    children = [side[tests, np.arange(len(tests))] for side in (passing, failing)]
    return tests, np.stack(children, axis=1).reshape(2 * len(tests), -1)


def measure_impurity(counts: Indices, loss: DeclaredLoss) -> tuple[Indices, int]:
    """Return the impurity of counts by kind (the last axis), and the most that a row adds to it.

    No row lowers it. For labels it is the Gini mass, which a row of weight w raises by 0 to 2w,
    plus twice the errors of the best label. Errors stand out more from the noise; Gini also sees a
    split that changes no label yet.
    """
    if loss.tolerance is not None:
        # Floats are exact for counts, and their product is many times faster.
        return (counts @ loss.misses.astype(float)).min(axis=-1).astype(np.int64), 1
    weighted = counts * loss.weights
    if weighted.sum(axis=-1).max(initial=0) >= 2**31:
        weighted = weighted.astype(object)  # The squares would overflow.
    total = weighted.sum(axis=-1)
    gini = (total**2 - (weighted**2).sum(axis=-1)) // np.maximum(total, 1)
    scores = gini + 2 * (total - weighted.max(axis=-1))
    return scores.astype(np.int64), 4 * int(loss.weights.max())


def _label_by_counts(tree: Tree, counts: Indices, budget: Budget, share: Fraction) -> list[Indices]:
    """Return each level's log-probabilities. A node that drowns in noise follows its parent."""
    noisy, scale = budget.release_counts(counts, share, "tree")
    weights = tree.domain.loss.weights
    shares: Floats = 1 / weights[None, :] / np.sum(1 / weights)
    points = []
    for level in range(len(tree.tests) + 1):
        below = noisy.reshape(2**level, -1, len(weights))
        deviation = scale * math.sqrt(2 * below.shape[1])
        mass = np.maximum(below.sum(axis=1) - deviation, 0)
        mass += (2 * deviation + 2) * shares.repeat(len(mass) // len(shares), axis=0)
        shares = mass / mass.sum(axis=1, keepdims=True)
        weighted = shares * weights / (shares @ weights)[:, None]
        points.append(np.rint(POINTS_PER_NAT * np.log(weighted + _LEAST_PROBABILITY)).astype(int))
    return points


def _label_by_choice(tree: Tree, counts: Indices, budget: Budget, share: Fraction) -> Indices:
    """Return a point for each leaf's drawn answer. With few rows it tends to be its parent's."""
    rate, answers = budget.take(share, "tree"), len(tree.domain.classes)
    head_start = min(math.ceil(answers.bit_length() / rate), 2**40)
    errors = counts @ tree.domain.loss.misses + head_start * (1 - tree.points)
    return np.eye(answers, dtype=np.int64)[[draw_index(e, rate, budget.random) for e in errors]]
