"""A chosen rule: in words, as versioned JSON, and applied to new rows."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, reduce
from operator import and_
from typing import TYPE_CHECKING, Any, Literal, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from riskcert import formats
from riskcert.arrays import Floats, Mask
from riskcert.errors import InputError
from riskcert.formats.files import PathLike, write_json
from riskcert.private.inputs import frame_names, over_rows
from riskcert.private.losses import find_tolerance_ends
from riskcert.private.values import Value, codes, column_at, declared_values, has_width, numbers
from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices

if TYPE_CHECKING:
    import polars as pl

RULE_FILE = formats.RULE.file
# Points are whole, so that no order of adding them can change an answer.
POINTS_PER_NAT = 100
_MOST_POINTS = 2**31  # No sum of terms then overflows 64 bits.
NO_PROBABILITIES = (
    "This rule holds no noisy counts, so it has no probabilities. Fit a classifier with "
    "rules='deep-tree', 'naive-bayes' or 'sum'."
)


class FileFormat(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How a text table is written.

    Attributes:
        names: Every column of a file without a header.
        line_breaks: Whether a quoted cell may span lines. If not, each line end ends a record.
    """

    encoding: str = "utf-8"
    delimiter: str = ","
    decimal: Literal[".", ","] = "."
    skip_rows: int = 0
    names: tuple[str, ...] | None = None
    line_breaks: bool = True


@dataclass(frozen=True)
class Condition:
    """A test of one column. A missing cell fails ">" and "==", and so passes "<=" and "!="."""

    column: str
    test: Literal[">", "<=", "==", "!="]
    value: Value

    @property
    def numeric(self) -> bool:
        """Whether the column is read as numbers."""
        return self.test in (">", "<=")

    def holds(self, cells: Any) -> Mask:
        """Return whether each cell passes."""
        if self.numeric:
            passes = numbers(cells) > float(self.value)
        else:
            passes = codes(cells, [self.value]) == 0
        return passes if self.test in (">", "==") else ~passes

    def __str__(self) -> str:
        return f"{self.column} {self.test} {_format_value(self.value)}"


@dataclass(frozen=True)
class Clause:
    """Rows that meet every condition get ``label``."""

    conditions: tuple[Condition, ...]
    label: Value


@dataclass(frozen=True)
class Term:
    """Rows that meet every condition get these points, one number for each class."""

    conditions: tuple[Condition, ...]
    points: tuple[int, ...]


@dataclass(frozen=True, repr=False)
class Rule:
    """A model of clauses, no two of which hold together, or of terms whose points add up.

    Attributes:
        clauses: The cases with a label of their own.
        otherwise: The label of every other row.
        classes: The declared labels, or the numbers that a regression rule may answer.
        columns: The names of the table's columns, in the order in which an array holds them.
        named: Whether those are the table's own names, by which a frame's columns are found.
        terms: If there are any, a row gets the first class with the most points.
        tolerance: For regression, the error that the certificate allows.
        target: The target's column, if a schema named it.
        reading: How the schema declared the file, which is how `answer_file` reads a new one.
        leaves: For a tree with noisy counts, which answers by clauses: each leaf's points.
        points_per_nat: The points of ``terms`` or ``leaves`` that make a class e times as likely.
            None if the rule has no probabilities.
    """

    clauses: tuple[Clause, ...]
    otherwise: Value
    classes: tuple[Value, ...]
    columns: tuple[str, ...]
    named: bool
    terms: tuple[Term, ...] = ()
    tolerance: float | None = None
    target: str | None = None
    reading: FileFormat | None = None
    leaves: tuple[Term, ...] = ()
    points_per_nat: int | None = None

    def __post_init__(self) -> None:
        declared_values("classes", self.classes, 2)
        labels = {self.otherwise, *(clause.label for clause in self.clauses)}
        tests = _list_conditions((*self.clauses, *self.terms, *self.leaves))
        if not labels <= set(self.classes) or not {t.column for t in tests} <= set(self.columns):
            raise InputError("a rule may use only its own classes and columns")
        if not all(clause.conditions for clause in self.clauses):
            raise InputError("each clause needs a condition")
        if self.terms and self.clauses:
            raise InputError("a rule has clauses or terms, and not both")
        for points in (term.points for term in (*self.terms, *self.leaves)):
            if len(points) != len(self.classes) or max(map(abs, points)) > _MOST_POINTS:
                raise InputError("each term needs one number of points for each class")
        if self.points_per_nat is not None and not 0 < self.points_per_nat <= _MOST_POINTS:
            raise InputError("points_per_nat must be above 0")
        numeric = all(isinstance(answer, float) for answer in self.classes)
        if self.tolerance is not None and not (numeric and self.tolerance > 0):
            raise InputError("a tolerance must be above 0, and its rule must answer floats")
        for condition in tests:
            if condition.numeric and not isinstance(condition.value, float):
                raise InputError(f"the threshold of {condition.column} must be a float")

    @property
    def conditions(self) -> list[Condition]:
        """Every condition that the rule's answers depend on, once."""
        return _list_conditions((*self.clauses, *self.terms))

    @property
    def needs(self) -> list[str]:
        """The columns that the rule reads."""
        return list(dict.fromkeys(condition.column for condition in self.conditions))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return a label for each row of ``X``, which may be anything that ``fit`` takes."""
        labels: NDArray[Any] = label_array(self.classes)[over_rows(self._predict_codes, X)]
        return labels

    def predict_proba(self, X: Any) -> Floats:
        """Return estimates by [row, class], from the noisy counts. They are not certified."""
        from scipy.special import softmax

        if self.points_per_nat is None:
            raise InputError(NO_PROBABILITIES)
        points = over_rows(lambda rows: self._add_points(self.terms or self.leaves, rows), X)
        probabilities: Floats = softmax(points / self.points_per_nat, axis=1)
        return probabilities

    def answers(self, X: Any) -> "pl.DataFrame":
        """Return each row's ``prediction`` in a frame; for regression also ``low`` and ``high``."""
        import polars as pl

        columns = {"prediction": pl.Series(self.classes, strict=False)}
        if self.tolerance is not None:
            ends = find_tolerance_ends(np.array(self.classes), self.tolerance)
            columns |= dict(zip(("low", "high"), map(pl.Series, ends), strict=True))
        return pl.DataFrame(columns)[over_rows(self._predict_codes, X)]

    def to_dict(self) -> dict[str, Any]:
        """Return what ``save`` writes."""
        return {**formats.RULE.header, **msgspec.to_builtins(self)}

    def save(self, path: PathLike) -> None:
        """Write versioned JSON; an interrupted write leaves ``path`` as it was."""
        write_json(path, self.to_dict())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Return a saved rule. No code in the file is run."""
        with formats.RULE.reading(path):
            return msgspec.convert(formats.RULE.read(path), cls)

    def __str__(self) -> str:
        if self.terms:
            lines = [f"{_format_case(t.conditions)}: {self._format_points(t)}" for t in self.terms]
            return "\n".join([*lines, "The class with the most points is the answer."])
        lines = [f"{_format_case(c.conditions)}: {_format_value(c.label)}" for c in self.clauses]
        last = f"{'otherwise' if lines else 'always'}: {_format_value(self.otherwise)}"
        return "\n".join([*lines, last])

    __repr__ = __str__

    def _format_points(self, term: Term) -> str:
        gains = zip(self.classes, term.points, strict=True)
        return ", ".join(f"{_format_value(label)} {points:+}" for label, points in gains if points)

    def _predict_codes(self, rows: Batch) -> Indices:
        if self.terms:
            return np.asarray(self._add_points(self.terms, rows).argmax(axis=1))
        find_rows = self._test_rows(self.conditions, rows)
        found = np.full(batches.count(rows), self.classes.index(self.otherwise))
        for clause in self.clauses:
            found[find_rows(clause)] = self.classes.index(clause.label)
        return found

    def _add_points(self, terms: tuple[Term, ...], rows: Batch) -> Indices:
        find_rows = self._test_rows(_list_conditions(terms), rows)
        points = np.zeros((batches.count(rows), len(self.classes)), np.int64)
        for term in terms:
            points[np.flatnonzero(find_rows(term))] += term.points
        return points

    def _test_rows(self, tests: list[Condition], rows: Batch) -> Callable[[Clause | Term], Mask]:
        """Return the function from a case that is made of ``tests`` to the rows that meet it."""
        names, everywhere = self._find_names(tests, rows), np.ones(batches.count(rows), bool)

        @cache
        def cells(name: str, numeric: bool) -> Any:
            column = column_at(rows, names.index(name), len(names))
            return numbers(column) if numeric else column

        holds = {test: test.holds(cells(test.column, test.numeric)) for test in tests}
        return lambda case: reduce(and_, (holds[test] for test in case.conditions), everywhere)

    def _find_names(self, tests: list[Condition], rows: Batch) -> tuple[str, ...]:
        width = len(self.columns)
        if self.named and (names := frame_names(rows)) is not None:
            if missing := [test.column for test in tests if test.column not in names]:
                raise InputError(f"The rule needs the column {missing[0]!r}, which X lacks.")
            return names
        if isinstance(rows, list):
            fits = not rows or any(has_width(row, width) for row in rows)
        else:
            fits = tuple(rows.shape[1:]) == (width,)
        if not fits:
            raise InputError(f"The rule needs rows of {width} columns.")
        return self.columns


def label_array(classes: tuple[Value, ...]) -> NDArray[Any]:
    """Return declared labels as an array that keeps the type of each."""
    return np.array(classes, dtype=None if len(set(map(type, classes))) == 1 else object)


def _list_conditions(cases: Iterable[Clause | Term]) -> list[Condition]:
    return list(dict.fromkeys(condition for case in cases for condition in case.conditions))


def _format_case(conditions: tuple[Condition, ...]) -> str:
    return f"if {' and '.join(map(str, conditions))}" if conditions else "always"


def _format_value(value: Value) -> str:
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    return repr(value).removesuffix(".0")
