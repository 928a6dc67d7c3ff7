"""Which subgroup each row is in, and a predictor that answers each subgroup in its own way."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Mask
from riskcert.errors import InputError, Option, bad_argument
from riskcert.samples import Samples, batches, set_aside
from riskcert.samples.batches import Indices
from riskcert.samples.batches import WithSubgroups as WithSubgroups

# What names a subgroup. None is that of the rows whose value is missing.
Label = str | int | float | bool | None
# The name or the position of a column of X. None if the labels come beside X.
Column = str | int | None

_ANSWERS = ("predict", "predict_interval", "predict_set", "abstains", "score_samples")
_SHARED = ("labels", "classes", "classes_", "largest_reach")
# A subgroup that 44 groups hold is among this share of them 99 times in 100.
_NAMING_SHARE = 0.1


@dataclass(frozen=True)
class Subgroups:
    """The different ``labels`` of some rows, in order, and each row's place among those."""

    labels: list[Label]
    places: Indices

    @classmethod
    def of(cls, values: Any) -> Self:
        """Return the subgroups that ``values``, one for each row, name."""
        cells = np.asarray(values, object if isinstance(values, list | tuple) else None)
        if cells.ndim != 1:
            raise bad_argument("by", "a column of X, or one label for each row", values)
        if cells.dtype == object:
            seen = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
            kinds, places = list(seen), np.fromiter(map(seen.__getitem__, cells), np.int64)
        else:
            distinct = np.unique(cells)
            kinds, places = list(distinct), np.searchsorted(distinct, cells)
        named = list(map(_as_label, kinds))
        labels = sorted(set(named), key=lambda one: (one is None, isinstance(one, str), one))
        place_of = {label: place for place, label in enumerate(labels)}
        return cls(labels, np.array([place_of[label] for label in named], np.int64)[places])

    @classmethod
    def read(cls, X: Any, column: Column) -> Self:
        """Return the subgroups of the rows ``X``, from their ``column`` or from beside them."""
        if column is not None:
            return cls.of(_read_column(X, column))
        if isinstance(X, WithSubgroups):
            return cls.of(X.subgroups)
        raise InputError(
            "The subgroups were given as a label for each row, so new rows need theirs too. Pass ",
            Option("by"),
            ", or riskcert.learn.WithSubgroups(X, labels) in place of X.",
        )

    def mark(self, label: Label) -> Mask:
        """Return which rows are in the subgroup ``label``."""
        return np.asarray(self.places == (self.labels.index(label) if label in self.labels else -1))


@dataclass(eq=False)
class BySubgroup:
    """Answers each row with the predictor of its subgroup. It has the methods that those have.

    Attributes:
        model: The fitted model, which all subgroups share.
        column: Where a row's subgroup is read.
        subgroups: Those that have a threshold or a width of their own.
        predictors: One for each of ``subgroups``.
        others: What answers any other row.
    """

    model: Any
    column: Column
    subgroups: list[Label]
    predictors: list[Any]
    others: Any

    def __getattr__(self, name: str) -> Any:
        # While a saved one is loaded, it has no attributes yet.
        shared = getattr(vars(self).get("others"), name if name[0] != "_" else "", None)
        if shared is None or name not in (*_ANSWERS, *_SHARED):
            raise AttributeError(f"This predictor has no {name}.")
        return partial(self._answer, name) if name in _ANSWERS else shared

    def read_subgroups(self, X: Any) -> Subgroups:
        """Return each row's subgroup."""
        return Subgroups.read(X, self.column)

    def predictor_for(self, label: Label) -> Any:
        """Return what answers the subgroup ``label``."""
        is_own = label in self.subgroups
        return self.predictors[self.subgroups.index(label)] if is_own else self.others

    def _answer(self, method: str, X: Any) -> Any:
        rows = X.rows if isinstance(X, WithSubgroups) else X
        # Only a threshold for a class changes a prediction.
        is_shared = method == "predict" and not hasattr(self.others, "thresholds")
        if is_shared or not self.predictors or batches.count(rows) == 0:
            return getattr([*self.predictors, self.others][0], method)(rows)
        return self.gather(lambda predictor, some: getattr(predictor, method)(some), X)

    def gather(self, answer: Callable[[Any, Any], Any], X: Any) -> NDArray[Any]:
        """Return ``answer(predictor, rows)`` for each subgroup's rows, in the order of ``X``."""
        found, rows = self.read_subgroups(X), X.rows if isinstance(X, WithSubgroups) else X
        order = np.argsort(
            found.places.astype(np.min_scalar_type(len(found.labels))), kind="stable"
        )
        pieces = np.split(order, np.cumsum(np.bincount(found.places))[:-1])
        answers = np.concatenate(
            [
                # A copy, since a model may use the memory of its answers again.
                np.array(answer(self.predictor_for(label), batches.take(rows, numbers)))
                for label, numbers in zip(found.labels, pieces, strict=True)
            ]
        )
        in_order = np.empty_like(answers)
        in_order[order] = answers
        return in_order


def without_naming_groups(counted: Samples) -> Samples:
    """Return the samples that count for subgroups. Groups that are left out name the subgroups.

    Which subgroups a group holds may go with its failures, so a counted group must have no say in
    how many share beta. Groups that pre-train will do. Independent rows need none.
    """
    lacking = math.ceil(_NAMING_SHARE * counted.total) - len(counted.left_out)
    if counted.unit != "group" or lacking <= 0:
        return counted
    return set_aside(counted, min(lacking, len(counted) - 1), 0)[1]


def column_in(by: object, X: Any = None) -> Column:
    """Return the column that ``by`` names, by its name if ``X`` has names; None if it is none."""
    if not isinstance(by, int | np.integer):
        return by if isinstance(by, str) else None
    names = batches.column_names(X) or ()
    return names[by] if -len(names) <= by < len(names) else int(by)


def name_subgroup(label: Label) -> str:
    """Return how a sentence calls the subgroup ``label``."""
    return "missing" if label is None else repr(label)


def _as_label(cell: Any) -> Label:
    """Return a cell as a plain value, which is the same however a frame or a file typed it."""
    if cell is None or batches.is_a(cell, "pandas.api.typing", "NAType") or cell != cell:
        return None
    if isinstance(cell, date | np.datetime64) and getattr(cell, "tzinfo", None) is None:
        return str(np.datetime_as_string(np.datetime64(cell), "auto"))
    plain = cell.item() if isinstance(cell, np.number | np.bool_ | np.str_) else cell
    if isinstance(plain, float):
        return int(plain) if plain.is_integer() else plain if np.isfinite(plain) else str(plain)
    return plain if isinstance(plain, int) else str(plain)


def _read_column(X: Any, column: str | int) -> Any:
    X = batches.from_arrow(X)
    X = X if hasattr(X, "shape") else np.asarray(X, object)
    names = batches.column_names(X) or ()
    width = X.shape[1] if len(X.shape) == 2 else 0
    place = names.index(column) if column in names else column
    if isinstance(place, str) or not -width <= place < width:
        has = f"the columns {list(names)}" if names else f"{width} columns without names"
        raise InputError(Option("by", column), f" is no column of X, which has {has}.")
    if batches.is_sparse(X):
        return batches.dense(X.tocsr()[:, [place]]).ravel()
    return getattr(X, "iloc", X)[:, place]
