"""What counts as an error: another label, or a number that is off by more than a tolerance.

A row's target falls into one of finitely many kinds, and its kind settles which answers are wrong.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from riskcert.arrays import Floats
from riskcert.errors import bad_argument
from riskcert.private.budget import parse_amount
from riskcert.private.values import Value, codes, declared_values, finite_range, numbers
from riskcert.samples.batches import Indices

_LARGEST_WEIGHT = 1024  # Weights are whole numbers, so their ratios keep three digits.
_MOST_STEPS = 48  # Between the answers of a regression. The work grows with its square.


@dataclass(frozen=True, eq=False)
class Misclassification:
    """The kinds are the declared labels, and so are the answers.

    Attributes:
        weights: What an error on each class costs in the choice, as whole numbers.
    """

    answers: tuple[Value, ...]
    weights: Indices
    tolerance = None

    @cached_property
    def misses(self) -> Indices:
        """By [kind, answer], 1 where that is an error."""
        return 1 - np.eye(len(self.answers), dtype=np.int64)

    def find_kinds(self, targets: Any) -> Indices:
        """Return each row's kind, or −1 if every answer is wrong on it."""
        return codes(targets, self.answers)


@dataclass(frozen=True, eq=False)
class BeyondTolerance:
    """The answers are a grid. The kinds are the stretches on which the same answers are right."""

    answers: tuple[float, ...]
    tolerance: float

    @cached_property
    def weights(self) -> Indices:
        """Every error costs 1."""
        return np.ones(len(self.misses), np.int64)

    @cached_property
    def misses(self) -> Indices:
        """By [kind, answer], 1 where that is an error."""
        low, high = find_tolerance_ends(np.array(self.answers), self.tolerance)
        starts = np.append(-np.inf, self._edges)[:, None]
        misses: Indices = ((starts < low) | (starts > high)).astype(np.int64)
        return misses

    def find_kinds(self, targets: Any) -> Indices:
        """Return each row's kind, or −1 if its target is not a number. No target is clipped."""
        values = numbers(targets)
        return np.where(np.isnan(values), -1, np.searchsorted(self._edges, values, side="right"))

    @cached_property
    def _edges(self) -> Floats:
        low, high = find_tolerance_ends(np.array(self.answers), self.tolerance)
        return np.union1d(low, np.nextafter(high, np.inf))


DeclaredLoss = Misclassification | BeyondTolerance


def declare_classes(classes: Any, class_weight: Any = None) -> Misclassification:
    """Return the loss that these arguments of `RuleClassifier` declare."""
    if classes is None:
        allowed = "declared, as in classes=[0, 1]: reading them from the rows would reveal a row"
        raise bad_argument("classes", allowed, classes)
    labels = declared_values("classes", classes, 2)
    given = {} if class_weight is None else class_weight
    places = codes(list(given), labels).tolist() if isinstance(given, Mapping) else [-1]
    if -1 in places or len(set(places)) < len(places):
        allowed = "a dict from declared classes to weights, which may not come from the rows"
        raise bad_argument("class_weight", allowed, class_weight)
    by_place = dict(zip(places, given.values(), strict=True))
    weights = [parse_amount(by_place.get(at, 1), "each class weight") for at in range(len(labels))]
    shares = [weight / max(weights) for weight in weights]
    scale = min(math.lcm(*(share.denominator for share in shares)), _LARGEST_WEIGHT)
    return Misclassification(labels, np.array([max(round(scale * share), 1) for share in shares]))


def declare_tolerance(target_range: Any, tolerance: Any) -> BeyondTolerance:
    """Return the loss that these arguments of `RuleRegressor` declare."""
    low, high = finite_range("target_range", target_range)
    if low == high:
        raise bad_argument("target_range", "two different numbers, the lower first", target_range)
    if not isinstance(tolerance, Real) or not 1e-300 <= float(tolerance) <= 1e307:
        raise bad_argument("tolerance", "a finite number above 0", tolerance)
    width = float(tolerance)
    step = min(max(width / 2, (high - low) / _MOST_STEPS), (high - low) / 2)
    digits = 2 - math.floor(math.log10(step or high - low))
    inner = (round(low + step * at, digits) + 0.0 for at in range(1, _MOST_STEPS))
    return BeyondTolerance(tuple(sorted({low, high, *(v for v in inner if low < v < high)})), width)


def find_tolerance_ends(answers: Floats, tolerance: float) -> tuple[Floats, Floats]:
    """Return ends between which ``abs(target - answer) <= tolerance`` holds in floats too."""
    low, high = (
        np.where(np.abs(end - answers) > tolerance, np.nextafter(end, answers), end)
        for end in (answers - tolerance, answers + tolerance)
    )
    return low, high
