"""A private fit of a rule: one selection, or a model that is grown from many.

Which model to grow, and how large, follows from public facts alone. What a budget can learn depends
on its *strength*: the number of choosing rows times the rate.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from riskcert.bounds import check_count
from riskcert.errors import InputError, Option, bad_argument
from riskcert.private.bayes import NaiveBayes, fit_naive_bayes
from riskcert.private.catalogue import SINGLE, check_bins, family_for
from riskcert.private.choice import Chosen, Listed, PrivateFit, Settings
from riskcert.private.domain import Domain
from riskcert.private.greedy import Tree, grow
from riskcert.private.inputs import Inputs
from riskcert.private.rules import POINTS_PER_NAT, Rule
from riskcert.samples.batches import Indices

DEEP_TREE = "deep-tree"
NAIVE_BAYES = "naive-bayes"
SUM = "sum"
GROWN = (DEEP_TREE, NAIVE_BAYES, SUM)
RULES = ("auto", *GROWN, *SINGLE)
_WORDS = {
    DEEP_TREE: "trees of depth {depth}, grown test by test",
    NAIVE_BAYES: "naive Bayes models",
    SUM: "sums of naive Bayes and a tree of depth {depth}",
}

_MOST_DEPTH = 12  # Its last level takes 2,048 private draws, one after another.
_MOST_COUNTS = 2**23  # For one level. That is 64 MB, and it is held several times over.
_WIDE = 200  # With more columns, ranges are cut coarser, which leaves room for a deeper tree.

# These, and the numbers in the plan below, decide a model's accuracy and never its privacy. The
# limits are where one model overtakes another on the tables of `benchmarks.private_models`.
_COUNT_SHARE = Fraction(1, 50)  # Of epsilon, for counting rows where no size is declared.
_MOST_COLUMNS = 1024  # A wider table gets one selection.
_STRENGTH_FOR_SUM = 5000  # From here on, the budget pays for two models.
_STRENGTH_FOR_LAST_CHOICE = 300  # What the choice among `Blends` needs.
# How many times the tree's points count, and those of naive Bayes.
_MIXES = ((0, 1), (1, 3), (1, 1), (3, 1), (10, 1))


@dataclass(frozen=True)
class GrowthPlan:
    """A grown model, and how it shares what is left of the budget. The last choice gets the rest.

    Attributes:
        strength: The number of choosing rows times the rate.
        bins: Into how many parts naive Bayes cuts a range.
    """

    model: str
    strength: float
    depth: int
    bins: int
    tree_share: Fraction
    bayes_share: Fraction

    @property
    def words(self) -> str:
        """What the model is chosen from, as a plural noun."""
        return _WORDS[self.model].format(depth=self.depth)


def plan_growth(
    domain: Domain, rules: str, depth: int | None, rows: float, rate: Fraction
) -> GrowthPlan | None:
    """Return the model to grow on about ``rows`` rows, or None if one selection does better."""
    weights = domain.loss.weights
    # Weights are taken to balance the classes. The rate is divided by the largest.
    usable = len(weights) / float(np.sum(1 / weights) * weights.max())
    strength = max(rows * float(min(rate, Fraction(1000))) * usable, 1)
    per_table = strength / (len(domain.columns) * len(domain.classes))
    model = rules if rules in GROWN else _choose_model(domain, strength, per_table)
    if model is None:
        return None
    if model == DEEP_TREE:
        tree, bayes = Fraction(1), Fraction(0)
    elif model == NAIVE_BAYES:
        tree, bayes = Fraction(0), Fraction(1)
    else:
        last = min(Fraction(_STRENGTH_FOR_LAST_CHOICE, math.ceil(strength)), Fraction(1, 10))
        last = max(last.limit_denominator(100), Fraction(1, 100))
        tree, bayes = (1 - last) * Fraction(2, 5), (1 - last) * Fraction(3, 5)
    bins = 2 ** round(0.4 * math.log2(max(per_table * bayes, 2)) + 0.4)
    depth = depth or _choose_depth(domain, rows, strength * tree)
    return GrowthPlan(model, strength, depth, min(bins, 16), tree, bayes)


def find_max_depth(domain: Domain) -> int:
    """Return the greatest depth whose counts fit in memory."""
    at_root = domain.spans[-1].stop * len(domain.loss.weights)
    return min(max((_MOST_COUNTS // at_root).bit_length(), 1), _MOST_DEPTH)


def _choose_model(domain: Domain, strength: float, per_table: float) -> str | None:
    """Return the grown model that does best at this strength, or None for one selection."""
    classes, columns = len(domain.classes), len(domain.columns)
    if columns > _MOST_COLUMNS or find_max_depth(domain) < 3:
        return None
    if domain.loss.tolerance is not None:
        return DEEP_TREE if strength >= 2000 else None
    # Four leaves can name four labels, so more classes gain from a larger model sooner.
    if strength < (3000 if classes == 2 else 1500 if classes <= 4 else 600):
        return None
    if strength >= _STRENGTH_FOR_SUM:
        return SUM if per_table >= 8 else DEEP_TREE
    return NAIVE_BAYES if classes > 4 and columns <= 8 and per_table >= 12 else DEEP_TREE


def _choose_depth(domain: Domain, rows: float, strength: float) -> int:
    labels = len(domain.classes) if domain.loss.tolerance is None else 2
    by_budget = 0.7 * math.log2(max(strength, 1) * labels / 60)
    by_rows = math.log2(max(rows, 1)) - 2
    return min(max(round(min(by_budget, by_rows, 10)), 3), find_max_depth(domain))


def fit_rule(
    domain: Domain,
    inputs: Inputs,
    settings: Settings,
    rules: str,
    bins: int | None,
    depth: int | None,
) -> Chosen[Rule]:
    """Return a rule and its certificate. Every refusal comes before the ledger is charged."""
    if rules not in RULES:
        raise bad_argument("rules", f"one of {', '.join(RULES)}", rules)
    binned = domain.cut_ranges(check_bins(bins) or (32 if len(domain.columns) <= _WIDE else 8))
    _check_model(binned, rules, depth)
    if rules in SINGLE:
        return PrivateFit(domain.loss, inputs, settings).select(family_for(domain, rules, bins))
    # The default's fall-back is settled here: after the charge it is too late to refuse.
    family = None if rules in GROWN else family_for(domain, "single", bins)
    fit = PrivateFit(domain.loss, inputs, settings)
    if settings.min_size is None:
        fit.charge("a rule, sized by a noisy count")
        count = np.array(fit.split.count_choosing(inputs.count))
        rows = float(fit.budget.release_counts(count, _COUNT_SHARE, "count")[0])
    else:
        rows = settings.min_size * (1 - settings.holdout)
    plan = plan_growth(binned, rules, depth, rows, fit.budget.rate)
    if plan is not None:
        fit.charge(f"a choice among {plan.words}")
        return _grow_model(fit, binned, plan)
    assert family is not None
    return fit.select(family)


def _grow_model(fit: PrivateFit, domain: Domain, plan: GrowthPlan) -> Chosen[Rule]:
    passes, budget, left = fit.passes.bin_cells(domain), fit.budget, fit.budget.left
    trees, bayes = [], None
    if plan.tree_share:
        trees = grow(passes, domain, budget, left * plan.tree_share, plan.depth, plan.strength)
    if plan.bayes_share:
        bayes = fit_naive_bayes(passes, domain, budget, left * plan.bayes_share, plan.bins)
    blends = Blends(domain, trees if plan.model == SUM else trees[:1], bayes)
    return fit.finish(blends, passes, plan.words, None)


def _check_model(domain: Domain, rules: str, depth: int | None) -> None:
    tree = Option("rules", DEEP_TREE)
    if domain.loss.tolerance is not None and rules in GROWN and rules != DEEP_TREE:
        raise InputError(Option("rules", rules), " predicts labels. For a number, use ", tree, ".")
    if depth is None:
        return
    if rules not in (DEEP_TREE, SUM):
        raise InputError(Option("depth"), " needs ", tree, " or ", Option("rules", SUM), ".")
    if check_count("depth", depth, 1) > (most := find_max_depth(domain)):
        raise bad_argument("depth", f"at most {most} with these columns, bins and classes", depth)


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
        points = [tree.points.take(tree.find_leaves(features), axis=0) for tree in self.trees[:1]]
        answers = [each.argmax(axis=1) for each in points]
        answers += [tree.predict(features) for tree in self.trees[1:]]
        if self.bayes is not None:
            of_tree, of_bayes = points[0] if points else 0, self.bayes.score(features)
            answers += [(a * of_tree + b * of_bayes).argmax(axis=1) for a, b in self._mixes]
        misses = self.domain.loss.misses
        wrong = (kinds[misses[kinds, each] > 0] for each in answers)
        return np.array([np.bincount(each, minlength=len(misses)) for each in wrong])

    def build_choice(self, branch: int, options: list[int]) -> Rule:
        """Return the rule that was drawn."""
        if self.bayes is None or options[0] < len(self.trees):
            return self.trees[options[0]].make_rule()
        of_tree, of_bayes = self._mixes[options[0] - len(self.trees)]
        paths = [(path, of_bayes * points) for path, points in self.bayes.list_paths()]
        if of_tree:
            paths += self.trees[0].list_paths(of_tree * self.trees[0].points)
        # Both models estimate the same log-probabilities, so their weighted mean does too.
        scale = POINTS_PER_NAT * (of_tree + of_bayes)
        return replace(self.domain.make_sum(paths), points_per_nat=scale)

    @property
    def _mixes(self) -> Sequence[tuple[int, int]]:
        if self.bayes is None:
            return ()
        return _MIXES if self.trees else _MIXES[:1]
