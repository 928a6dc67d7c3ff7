"""A chosen rule: in words, as versioned JSON, and applied to new rows."""

import json
from dataclasses import dataclass
from typing import Any, Literal, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from riskcert import formats
from riskcert.errors import InputError
from riskcert.formats.files import PathLike, write_json
from riskcert.private.inputs import frame_names, over_rows
from riskcert.private.values import Value, codes, column_at, declared_values, has_width, numbers
from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices

RULE_FILE = formats.RULE.file


@dataclass(frozen=True)
class Condition:
    """A test of one column. A missing cell fails ">" and "==", and so passes "<=" and "!="."""

    column: str
    test: Literal[">", "<=", "==", "!="]
    value: Value

    def holds(self, cells: Any) -> NDArray[np.bool_]:
        """Return whether each cell passes."""
        if self.test in (">", "<="):
            passes = numbers(cells) > float(self.value)
        else:
            passes = codes(cells, [self.value]) == 0
        return passes if self.test in (">", "==") else ~passes

    def __str__(self) -> str:
        return f"{self.column} {self.test} {_value_text(self.value)}"


@dataclass(frozen=True)
class Clause:
    """Rows that meet every condition get ``label``."""

    conditions: tuple[Condition, ...]
    label: Value


@dataclass(frozen=True, repr=False)
class Rule:
    """A classifier of a few clauses, no two of which hold together.

    Attributes:
        clauses: The cases with a label of their own.
        otherwise: The label of every other row.
        classes: The declared labels.
        columns: The names of the table's columns, in the order in which an array holds them.
        named: Whether those are the table's own names, by which a frame's columns are found.
    """

    clauses: tuple[Clause, ...]
    otherwise: Value
    classes: tuple[Value, ...]
    columns: tuple[str, ...]
    named: bool

    def __post_init__(self) -> None:
        declared_values("classes", self.classes, 2)
        labels = {self.otherwise, *(clause.label for clause in self.clauses)}
        if not labels <= set(self.classes) or not set(self.needs) <= set(self.columns):
            raise InputError("a rule may use only its own classes and columns")
        if not all(clause.conditions for clause in self.clauses):
            raise InputError("each clause needs a condition")
        for condition in self._conditions():
            if condition.test in (">", "<=") and not isinstance(condition.value, float):
                raise InputError(f"the threshold of {condition.column} must be a float")

    @property
    def needs(self) -> list[str]:
        """The columns that the rule reads."""
        return list(dict.fromkeys(condition.column for condition in self._conditions()))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return a label for each row of ``X``, which may be anything that ``fit`` takes."""
        labels: NDArray[Any] = label_array(self.classes)[over_rows(self._codes, X)]
        return labels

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
        lines = [
            f"if {' and '.join(map(str, clause.conditions))}: {_value_text(clause.label)}"
            for clause in self.clauses
        ]
        last = f"{'otherwise' if lines else 'always'}: {_value_text(self.otherwise)}"
        return "\n".join([*lines, last])

    __repr__ = __str__

    def _codes(self, rows: Batch) -> Indices:
        names = self._names_of(rows)
        cells = {name: column_at(rows, names.index(name), len(names)) for name in self.needs}
        found = np.full(batches.count(rows), self.classes.index(self.otherwise))
        for clause in self.clauses:
            passes = [condition.holds(cells[condition.column]) for condition in clause.conditions]
            found[np.all(passes, axis=0)] = self.classes.index(clause.label)
        return found

    def _conditions(self) -> list[Condition]:
        return [condition for clause in self.clauses for condition in clause.conditions]

    def _names_of(self, rows: Batch) -> tuple[str, ...]:
        width = len(self.columns)
        if self.named and (names := frame_names(rows)) is not None:
            if missing := [name for name in self.needs if name not in names]:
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


def _value_text(value: Value) -> str:
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    return repr(value).removesuffix(".0")
