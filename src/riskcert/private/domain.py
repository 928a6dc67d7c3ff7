"""The declared columns, and the yes-or-no tests that rules may make of them.

A column sorts its cells into levels 0, 1, …, and has one test for each level but the first.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from numbers import Integral
from typing import Any, Self

import numpy as np

from riskcert.errors import InputError, bad_argument
from riskcert.private.inputs import BatchLayout
from riskcert.private.rules import Condition
from riskcert.private.values import Floats, Value, codes, declared_values, numbers
from riskcert.samples.batches import Indices

_BOUNDS = "(low, high), each one number or one for each column, or a dict of such pairs by column"


@dataclass(frozen=True)
class Numeric:
    """A column whose tests are "> edge", for the inner edges of ``bins`` equal bins."""

    name: str
    position: int
    low: float
    high: float
    bins: int = 2

    @cached_property
    def edges(self) -> Floats:
        """The thresholds, rounded so that a rule in words is the rule itself."""
        return _edges(self.low, self.high, self.bins)

    @property
    def tests(self) -> int:
        """The number of tests."""
        return len(self.edges)

    def levels(self, cells: Any) -> Indices:
        """Return how many edges each cell is above: none, if it is missing."""
        # For a few dozen edges this is several times faster than a binary search.
        above = (numbers(cells) > self.edges[:, None]).view(np.uint8)
        levels: Indices = above.sum(axis=0, dtype=np.uint8).astype(np.int64)
        return levels

    def passing(self, counts: Indices) -> Indices:
        """Turn counts by level, on the first axis, into counts of the rows that pass each test."""
        return np.cumsum(counts[:0:-1], axis=0)[::-1]

    def condition(self, test: int, negated: bool) -> Condition:
        """Return a test, or its opposite."""
        return Condition(self.name, "<=" if negated else ">", float(self.edges[test]))


@dataclass(frozen=True)
class Categorical:
    """A column whose tests are "== category"."""

    name: str
    position: int
    categories: tuple[Value, ...]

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

    def condition(self, test: int, negated: bool) -> Condition:
        """Return a test, or its opposite."""
        return Condition(self.name, "!=" if negated else "==", self.categories[test])


Column = Numeric | Categorical


@dataclass(frozen=True)
class Domain:
    """All that is public about a table.

    Attributes:
        columns: The columns that rules may test.
        classes: The labels.
        names: The name of every column, tested or not.
        named: Whether those are the table's own names.
    """

    columns: tuple[Column, ...]
    classes: tuple[Value, ...]
    names: tuple[str, ...]
    named: bool

    def binned(self, bins: int) -> Self:
        """Return this domain with each range cut into ``bins``."""
        columns = (replace(c, bins=bins) if isinstance(c, Numeric) else c for c in self.columns)
        return replace(self, columns=tuple(columns))


def declare(layout: BatchLayout, bounds: Any, categories: Any, classes: Any, names: Any) -> Domain:
    """Return the domain that `RuleClassifier`'s arguments of these names declare."""
    if not isinstance(categories, Mapping | None):
        raise bad_argument("categories", "a dict of lists by column", categories)
    ends = None if isinstance(bounds, Mapping | None) else _ends("bounds", bounds)
    own_names = layout.names or (None if names is None else _checked_names(names))
    width = _width(layout, own_names, ends)
    names = own_names or tuple(f"x{position}" for position in range(width))
    positions = {name: position for position, name in enumerate(names)}
    if ends is None:
        ranges = {_position(key, positions): pair for key, pair in (bounds or {}).items()}
    else:
        ranges = dict(enumerate(np.broadcast_to(ends.reshape(2, -1), (2, width)).T.tolist()))
    columns: dict[int, Column] = {}
    for key, values in (categories or {}).items():
        at = _position(key, positions)
        if ends is None and at in ranges:
            raise InputError(f"{names[at]} is declared in both bounds and categories.")
        declared = declared_values(f"the categories of {names[at]}", values, 1)
        columns[at] = Categorical(names[at], at, declared)
    for at in ranges.keys() - columns.keys():
        columns[at] = Numeric(names[at], at, *_range(names[at], ranges[at]))
    if not columns:
        raise InputError("Declare bounds or categories for at least one column.")
    ordered = tuple(columns[at] for at in sorted(columns))
    return Domain(ordered, declared_values("classes", classes, 2), names, own_names is not None)


@lru_cache(maxsize=64)
def _edges(low: float, high: float, bins: int) -> Floats:
    step = (high - low) / bins
    if step == 0:
        return np.array([low])
    digits = 1 - math.floor(math.log10(step))
    # Adding 0 turns −0 into 0.
    return np.array(sorted({round(low + step * edge, digits) + 0.0 for edge in range(1, bins)}))


def _ends(name: str, bounds: Any) -> Floats:
    try:
        low, high = (np.asarray(end, dtype=float) for end in bounds)
        ends = np.stack(np.broadcast_arrays(low, high))
    except (TypeError, ValueError, OverflowError):
        raise bad_argument(name, _BOUNDS, bounds) from None
    if ends.ndim > 2:
        raise bad_argument(name, _BOUNDS, bounds)
    return ends


def _range(name: str, pair: Any) -> tuple[float, float]:
    ends = _ends(f"the bounds of {name}", pair)
    if ends.shape != (2,) or not -1e307 <= ends[0] <= ends[1] <= 1e307:
        raise bad_argument(f"the bounds of {name}", "two finite numbers, the lower first", pair)
    return float(ends[0]), float(ends[1])


def _checked_names(names: Any) -> tuple[str, ...]:
    texts = tuple(map(str, names)) if np.iterable(names) and not isinstance(names, str) else ()
    if not texts or len(set(texts)) < len(texts):
        raise bad_argument("feature_names", "a list of different names", names)
    return texts


def _width(layout: BatchLayout, names: Sequence[str] | None, ends: Floats | None) -> int:
    if layout.shape is not None and len(layout.shape) != 1:
        raise InputError("X must be 2-D: one row for each sample, one column for each feature.")
    stated = {
        "X has": None if layout.shape is None else layout.shape[0],
        "feature_names has": None if names is None or layout.names else len(names),
        "bounds has": None if ends is None or ends.ndim == 1 else ends.shape[1],
    }
    widths = {source: width for source, width in stated.items() if width is not None}
    if not widths:
        raise InputError(
            "The number of columns must be public, and a list shows it only through its rows. "
            "Pass X as a 2-D array or a frame, or give feature_names or a bound for each column."
        )
    if len(set(widths.values())) > 1:
        told = ", ".join(f"{source} {width}" for source, width in widths.items())
        raise InputError(f"The numbers of columns differ: {told}.")
    return max(widths.values())


def _position(key: Any, positions: Mapping[str, int]) -> int:
    if str(key) in positions:
        return positions[str(key)]
    if isinstance(key, Integral) and 0 <= int(key) < len(positions):
        return int(key)
    raise InputError(f"{key!r} is declared, but X has no such feature column.")
