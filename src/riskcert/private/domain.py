"""All that is public about a table, and the numbering of its tests.

Levels and tests are numbered across the columns. Literal 2t is test t, and 2t + 1 its opposite.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from statistics import mode
from typing import Any, Self

import numpy as np

from riskcert.private.columns import Column, Numeric
from riskcert.private.losses import Loss
from riskcert.private.rules import Clause, Condition, Rule, Term
from riskcert.private.values import Value, column_at
from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices, is_sparse

# The literals that lead to an answer, and the answer's number.
Path = tuple[tuple[int, ...], int]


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
    loss: Loss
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
        columns = enumerate(self.columns)
        return np.array([(at, *c.passing_levels(t)) for at, c in columns for t in range(c.tests)]).T

    def binned(self, bins: int) -> Self:
        """Return this domain with each range cut into ``bins``."""
        columns = (replace(c, bins=bins) if isinstance(c, Numeric) else c for c in self.columns)
        return replace(self, columns=tuple(columns))

    def coarser(self, step: int) -> Self:
        """Return this domain with every ``step``-th threshold. Its levels are ours // step."""
        columns = (
            replace(c, step=min(step, c.tests)) if isinstance(c, Numeric) else c
            for c in self.columns
        )
        return replace(self, columns=tuple(columns))

    def finer_test(self, test: int, finer: "Domain") -> int:
        """Return the number that a test has in the domain that this one is `coarser` than."""
        at, lowest, _ = self.passing_levels[:, test].tolist()
        return int(finer.first_tests[at] + lowest * self.columns[at].step - 1)

    def levels(self, features: Batch) -> Indices:
        """Return the level of each cell, by [column, row], in the narrowest type that holds it."""
        narrow = np.min_scalar_type(max(column.tests for column in self.columns))
        levels = np.empty((len(self.columns), batches.count(features)), narrow)
        if is_sparse(features):
            features = features.tocsc()
        for at, column in enumerate(self.columns):
            levels[at] = column.levels(column_at(features, column.position, len(self.names)))
        return levels

    def histograms(self, levels: Indices, bins: Indices, width: int) -> Indices:
        """Count rows by [level, bin], where each row is in one of ``width`` bins."""
        counts = [
            np.bincount(found * np.int64(width) + bins, minlength=(column.tests + 1) * width)
            for column, found in zip(self.columns, levels, strict=True)
        ]
        return np.concatenate(counts).reshape(-1, width)

    def passing(self, counts: Indices) -> Indices:
        """Turn the first axis from levels into tests: the counts of the rows that pass each."""
        columns = zip(self.columns, self.spans, strict=True)
        return np.concatenate([column.passing(counts[span]) for column, span in columns])

    def conditions(self, literals: Sequence[int]) -> tuple[Condition, ...] | None:
        """Return the literals that the others do not imply, or None if no row meets them all."""
        needed = [self._literal(literal) for literal in literals]
        for at in reversed(range(len(needed))):
            column, _, passes = needed[at]
            others = -1
            for other, _, also in (*needed[:at], *needed[at + 1 :]):
                others &= also if other is column else -1
            if not others & passes:
                return None
            if others & passes == others:
                del needed[at]
        return tuple(condition for _, condition, _ in needed)

    def rule(self, paths: Sequence[Path], otherwise: int | None = None) -> Rule:
        """Return the rule of disjoint paths. Without ``otherwise``, they cover every row."""
        met = [(found, label) for p, label in paths if (found := self.conditions(p)) is not None]
        if otherwise is None:
            otherwise = mode(label for _, label in reversed(met))
        clauses = (Clause(found, self.classes[label]) for found, label in met if label != otherwise)
        return self._rule(tuple(clauses), otherwise, tolerance=self.loss.tolerance)

    def sum_of_rules(self, paths: Iterable[tuple[tuple[int, ...], Indices]]) -> Rule:
        """Return the rule that adds the points of every path that a row is on."""
        terms = (
            Term(found, tuple((points - points.min()).tolist()))
            for path, points in paths
            if np.ptp(points) and (found := self.conditions(path)) is not None
        )
        return self._rule((), 0, terms=tuple(terms))

    def _rule(self, clauses: tuple[Clause, ...], otherwise: int, **more: Any) -> Rule:
        return Rule(clauses, self.classes[otherwise], self.classes, self.names, self.named, **more)

    def _literal(self, literal: int) -> tuple[Column, Condition, int]:
        """Return a literal's column, its condition, and a bit for each level that passes it."""
        test, negated = divmod(int(literal), 2)
        at, lowest, highest = self.passing_levels[:, test].tolist()
        column, passes = self.columns[at], (2 << highest) - (1 << lowest)
        if negated:
            passes ^= (2 << column.tests) - 1
        return column, column.condition(lowest - 1, bool(negated)), passes
