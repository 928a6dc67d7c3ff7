"""Which model to fit, and how large, from public facts alone.

What a budget can learn depends on its *strength*: the number of choosing rows times the rate.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from riskcert.private.domain import Domain

DEEP_TREE, NAIVE_BAYES, SUM = GROWN = ("deep-tree", "naive-bayes", "sum")
MOST_DEPTH = 12

_WORDS = {
    DEEP_TREE: "trees of depth {depth}, grown test by test",
    NAIVE_BAYES: "naive Bayes models",
    SUM: "sums of naive Bayes and a tree of depth {depth}",
}
# The counts of one level, which are held several times over.
_MOST_COUNTS = 2**23
_MOST_COLUMNS = 1024
_STRENGTH_FOR_SUM = 5000
_STRENGTH_FOR_LAST_CHOICE = 300


@dataclass(frozen=True)
class Plan:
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


def plan_for(
    domain: Domain, rules: str, depth: int | None, rows: float, rate: Fraction
) -> Plan | None:
    """Return the model to grow on about ``rows`` rows, or None if one selection does better."""
    weights = domain.loss.weights
    # Weights are taken to balance the classes. The rate is divided by the largest.
    usable = len(weights) / float(np.sum(1 / weights) * weights.max())
    strength = max(rows * float(min(rate, Fraction(1000))) * usable, 1)
    per_table = strength / (len(domain.columns) * len(domain.classes))
    model = rules if rules in GROWN else _best_model(domain, strength, per_table)
    if model is None:
        return None
    tree, bayes = Fraction(model == DEEP_TREE), Fraction(model == NAIVE_BAYES)
    if model == SUM:
        last = min(Fraction(_STRENGTH_FOR_LAST_CHOICE, math.ceil(strength)), Fraction(1, 10))
        last = max(last.limit_denominator(100), Fraction(1, 100))
        tree, bayes = (1 - last) * Fraction(2, 5), (1 - last) * Fraction(3, 5)
    bins = 2 ** round(0.4 * math.log2(max(per_table * bayes, 2)) + 0.4)
    depth = depth or _depth(domain, rows, strength * tree)
    return Plan(model, strength, depth, min(bins, 16), tree, bayes)


def deepest(domain: Domain) -> int:
    """Return the greatest depth whose counts fit in memory."""
    at_root = domain.spans[-1].stop * len(domain.loss.weights)
    return min(max((_MOST_COUNTS // at_root).bit_length(), 1), MOST_DEPTH)


def _best_model(domain: Domain, strength: float, per_table: float) -> str | None:
    """The limits are where one model overtakes another on the benchmark's tables."""
    classes, columns = len(domain.classes), len(domain.columns)
    if columns > _MOST_COLUMNS or deepest(domain) < 3:
        return None
    if domain.loss.tolerance is not None:
        return DEEP_TREE if strength >= 2000 else None
    # Four leaves can name four labels, so more classes gain from a larger model sooner.
    if strength < (3000 if classes == 2 else 1500 if classes <= 4 else 600):
        return None
    if strength >= _STRENGTH_FOR_SUM:
        return SUM if per_table >= 8 else DEEP_TREE
    return NAIVE_BAYES if classes > 4 and columns <= 8 and per_table >= 12 else DEEP_TREE


def _depth(domain: Domain, rows: float, strength: float) -> int:
    labels = len(domain.classes) if domain.loss.tolerance is None else 2
    by_budget = 0.7 * math.log2(max(strength, 1) * labels / 60)
    by_rows = math.log2(max(rows, 1)) - 2
    return min(max(round(min(by_budget, by_rows, 10)), 3), deepest(domain))
