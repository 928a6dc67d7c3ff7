"""All that is public about a table: its declared columns, and the tests that rules may make.

A column sorts its cells into levels 0, 1, …, and has one yes-or-no test for each level but the
first. Levels and tests are numbered across the columns. Literal 2t is test t, and 2t + 1 its
opposite.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from numbers import Integral
from statistics import mode
from typing import Any, Self

import numpy as np

from riskcert.arrays import Floats
from riskcert.errors import InputError, bad_argument
from riskcert.private.inputs import BatchLayout
from riskcert.private.losses import DeclaredLoss
from riskcert.private.rules import Clause, Condition, Rule, Term
from riskcert.private.values import Value, codes, column_at, declared_values, finite_range, numbers
from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices, is_sparse

# The literals that lead to an answer, and the answer's number.
LeafPath = tuple[tuple[int, ...], int]

_BOUNDS = "(low, high), each one number or one for each column, or a dict of such pairs by column"


@dataclass(frozen=True)
class Numeric:
    """A column whose tests are "> edge", for every ``step``-th inner edge of equal bins."""

    name: str
    position: int
    low: float
    high: float
    bins: int = 2
    step: int = 1

    @cached_property
    def edges(self) -> Floats:
        """The thresholds, rounded so that a rule in words is the rule itself."""
        return _cut_range(self.low, self.high, self.bins)[self.step - 1 :: self.step]

    @property
    def tests(self) -> int:
        """The number of tests."""
        return len(self.edges)

    def find_levels(self, cells: Any) -> Indices:
        """Return how many edges each cell is above: none, if it is missing."""
        # For a few dozen edges this is several times faster than a binary search.
        above = (numbers(cells) > self.edges[:, None]).view(np.uint8)
        levels: Indices = above.sum(axis=0, dtype=np.uint8)
        return levels

    def count_passing(self, counts: Indices) -> Indices:
        """Return how many rows pass each test, from counts by level on the first axis."""
        return np.cumsum(counts[:0:-1], axis=0)[::-1]

    def find_passing_levels(self, test: int) -> tuple[int, int]:
        """Return the lowest and the highest level that pass a test."""
        return test + 1, self.tests

    def make_condition(self, test: int, negated: bool) -> Condition:
        """Return a test, or its opposite."""
        return Condition(self.name, "<=" if negated else ">", float(self.edges[test]))


@dataclass(frozen=True)
class Categorical:
    """A column whose tests are "== category"."""

    name: str
    position: int
    categories: tuple[Value, ...]
    step = 1

    @property
    def tests(self) -> int:
        """The number of tests."""
        return len(self.categories)

    def find_levels(self, cells: Any) -> Indices:
        """Return each cell's category from 1, or 0 if it has none of the declared ones."""
        return codes(cells, self.categories) + 1

    def count_passing(self, counts: Indices) -> Indices:
        """Return how many rows pass each test, from counts by level on the first axis."""
        return counts[1:]

    def find_passing_levels(self, test: int) -> tuple[int, int]:
        """Return the lowest and the highest level that pass a test."""
        return test + 1, test + 1

    def make_condition(self, test: int, negated: bool) -> Condition:
        """Return a test, or its opposite."""
        return Condition(self.name, "!=" if negated else "==", self.categories[test])


Column = Numeric | Categorical


@lru_cache(maxsize=64)
def _cut_range(low: float, high: float, bins: int) -> Floats:
    step = (high - low) / bins
    if step == 0:
        return np.array([low])
    digits = 1 - math.floor(math.log10(step))
    # Adding 0 turns −0 into 0.
    return np.array(sorted({round(low + step * edge, digits) + 0.0 for edge in range(1, bins)}))


@dataclass(frozen=True)
class Domain:
    """The declared columns and target.

    Attributes:
        columns: The columns that rules may test.
        loss: The answers, and when each is an error.
        names: The name of every column, tested or not.
        named: Whether those are the table's own names.
    """

    columns: tuple[Column, ...]
    loss: DeclaredLoss
    names: tuple[str, ...]
    named: bool

    @property
    def classes(self) -> tuple[Value, ...]:
        """What a rule may answer."""
        return self.loss.answers

    @cached_property
    def first_tests(self) -> list[int]:
        """The number of each column's first test, and then the number of tests."""
        return [0, *accumulate(column.tests for column in self.columns)]

    @cached_property
    def spans(self) -> list[slice]:
        """The levels of each column."""
        firsts = [first + at for at, first in enumerate(self.first_tests)]
        return [slice(*ends) for ends in pairwise(firsts)]

    @cached_property
    def passing_levels(self) -> Indices:
        """Three rows: each test's column, and the lowest and highest of its levels that pass."""
        tests = [(at, c, test) for at, c in enumerate(self.columns) for test in range(c.tests)]
        return np.array([(at, *column.find_passing_levels(test)) for at, column, test in tests]).T

    def cut_ranges(self, bins: int) -> Self:
        """Return this domain with each range cut into ``bins``."""
        columns = (replace(c, bins=bins) if isinstance(c, Numeric) else c for c in self.columns)
        return replace(self, columns=tuple(columns))

    def coarsen(self, step: int) -> Self:
        """Return this domain with every ``step``-th threshold. Its levels are ours // step."""
        columns = (
            replace(c, step=min(step, c.tests)) if isinstance(c, Numeric) else c
            for c in self.columns
        )
        return replace(self, columns=tuple(columns))

    def find_finer_test(self, test: int, finer: "Domain") -> int:
        """Return the number that a test has in the domain of which `coarsen` made this one."""
        at, lowest, _ = self.passing_levels[:, test].tolist()
        return int(finer.first_tests[at] + lowest * self.columns[at].step - 1)

    def find_levels(self, features: Batch) -> Indices:
        """Return the level of each cell, by [column, row], in the narrowest type that holds it."""
        narrow = np.min_scalar_type(max(column.tests for column in self.columns))
        levels = np.empty((len(self.columns), batches.count(features)), narrow)
        if is_sparse(features):
            features = features.tocsc()
        for at, column in enumerate(self.columns):
            levels[at] = column.find_levels(column_at(features, column.position, len(self.names)))
        return levels

    def count_levels(self, levels: Indices, bins: Indices, width: int) -> Indices:
        """Return the counts by [level, bin], where each row is in one of ``width`` bins."""
        counts = [
            np.bincount(found * np.int64(width) + bins, minlength=(column.tests + 1) * width)
            for column, found in zip(self.columns, levels, strict=True)
        ]
        return np.concatenate(counts).reshape(-1, width)

    def count_passing(self, counts: Indices) -> Indices:
        """Return how many rows pass each test, from counts by level on the first axis."""
        columns = zip(self.columns, self.spans, strict=True)
        return np.concatenate([column.count_passing(counts[span]) for column, span in columns])

    def simplify(self, literals: Sequence[int]) -> tuple[Condition, ...] | None:
        """Return the literals that the others do not imply, or None if no row meets them all."""
        needed = [self._decode_literal(literal) for literal in literals]
        for at in reversed(range(len(needed))):
            column, _, passes = needed[at]
            others = -1  # A bit for each level that passes the column's other literals.
            for other, _, also in (*needed[:at], *needed[at + 1 :]):
                if other is column:
                    others &= also
            if not others & passes:
                return None
            if others & passes == others:
                del needed[at]
        return tuple(condition for _, condition, _ in needed)

    def make_rule(self, paths: Sequence[LeafPath], otherwise: int | None = None) -> Rule:
        """Return the rule of disjoint paths. Without ``otherwise``, they cover every row."""
        met = [(found, label) for p, label in paths if (found := self.simplify(p)) is not None]
        if otherwise is None:
            otherwise = mode(label for _, label in reversed(met))
        clauses = (Clause(found, self.classes[label]) for found, label in met if label != otherwise)
        constant = self._make_constant_rule(otherwise)
        return replace(constant, clauses=tuple(clauses), tolerance=self.loss.tolerance)

    def make_sum(self, paths: Iterable[tuple[tuple[int, ...], Indices]]) -> Rule:
        """Return the rule that adds the points of every path that a row is on."""
        terms = (
            Term(found, tuple((points - points.min()).tolist()))
            for path, points in paths
            if np.ptp(points) and (found := self.simplify(path)) is not None
        )
        return replace(self._make_constant_rule(0), terms=tuple(terms))

    def _make_constant_rule(self, answer: int) -> Rule:
        return Rule((), self.classes[answer], self.classes, self.names, self.named)

    def _decode_literal(self, literal: int) -> tuple[Column, Condition, int]:
        """Return a literal's column, its condition, and a bit for each level that passes it."""
        test, negated = divmod(int(literal), 2)
        at, lowest, highest = self.passing_levels[:, test].tolist()
        column, passes = self.columns[at], (2 << highest) - (1 << lowest)
        if negated:
            passes ^= (2 << column.tests) - 1
        return column, column.make_condition(lowest - 1, bool(negated)), passes


def declare(
    layout: BatchLayout, bounds: Any, categories: Any, loss: DeclaredLoss, names: Any
) -> Domain:
    """Return the domain that `RuleClassifier`'s arguments of these names declare."""
    if not isinstance(categories, Mapping | None):
        raise bad_argument("categories", "a dict of lists by column", categories)
    ends = None if isinstance(bounds, Mapping | None) else _parse_bounds(bounds)
    own_names = layout.names or (None if names is None else _check_names(names))
    width = _count_columns(layout, own_names, ends)
    names = own_names or tuple(f"x{position}" for position in range(width))
    positions = {name: position for position, name in enumerate(names)}
    if ends is None:
        ranges = {_find_column(key, positions): pair for key, pair in (bounds or {}).items()}
    else:
        ranges = dict(enumerate(np.broadcast_to(ends.reshape(2, -1), (2, width)).T.tolist()))
    columns: dict[int, Column] = {}
    for key, values in (categories or {}).items():
        at = _find_column(key, positions)
        if ends is None and at in ranges:
            raise InputError(f"{names[at]} is declared in both bounds and categories.")
        declared = declared_values(f"the categories of {names[at]}", values, 1)
        columns[at] = Categorical(names[at], at, declared)
    for at in ranges.keys() - columns.keys():
        columns[at] = Numeric(
            names[at], at, *finite_range(f"the bounds of {names[at]}", ranges[at])
        )
    if not columns:
        raise InputError("Declare bounds or categories for at least one column.")
    ordered = tuple(columns[at] for at in sorted(columns))
    return Domain(ordered, loss, names, own_names is not None)


def _parse_bounds(bounds: Any) -> Floats:
    try:
        low, high = (np.asarray(end, dtype=float) for end in bounds)
        ends = np.stack(np.broadcast_arrays(low, high))
    except (TypeError, ValueError, OverflowError):
        raise bad_argument("bounds", _BOUNDS, bounds) from None
    if ends.ndim > 2:
        raise bad_argument("bounds", _BOUNDS, bounds)
    return ends


def _check_names(names: Any) -> tuple[str, ...]:
    texts = tuple(map(str, names)) if np.iterable(names) and not isinstance(names, str) else ()
    if not texts or len(set(texts)) < len(texts):
        raise bad_argument("feature_names", "a list of different names", names)
    return texts


def _count_columns(layout: BatchLayout, names: Sequence[str] | None, ends: Floats | None) -> int:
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


def _find_column(key: Any, positions: Mapping[str, int]) -> int:
    if str(key) in positions:
        return positions[str(key)]
    if isinstance(key, Integral) and 0 <= int(key) < len(positions):
        return int(key)
    raise InputError(f"{key!r} is declared, but X has no such feature column.")
