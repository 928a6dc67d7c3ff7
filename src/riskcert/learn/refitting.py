"""A new copy of the user's estimator for each round, also when a class is rare among its rows."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from riskcert.learn.fit_parameters import FitParameters
from riskcert.learn.learner import NoModel
from riskcert.samples import batches
from riskcert.samples.batches import Indices
from riskcert.samples.labelled import Labelled

# Rows (X, y), and the arguments for ``fit`` that have a value for each of them.
FitData = tuple[Labelled, dict[str, Any]]

# On fewer rows than this, an estimator that raises may only be short of rows.
_FEW_ROWS = 50
# Rows of a class that are enough for the usual five inner folds, and for nested or many ones.
_ROWS_FOR_FOLDS = 5
_ROWS_FOR_NESTED_FOLDS = 20
# Labels that skip more numbers than this are codes, and not a numbering with gaps.
_MOST_GAPS = 50
# The weight of a row that is added only so that the estimator knows its label.
_FILLER_WEIGHT = 1e-6


@dataclass(frozen=True)
class Refitting:
    """Fits a new copy of ``template`` each round, so that no round inherits from another.

    A fit sees only some rows, and the split may not be stratified. So a class can be rare or absent
    in them, and many estimators raise on that. Such a fit is tried again on repaired rows. A repair
    uses no other row, so it does not affect the certificate.
    """

    template: Any
    parameters: FitParameters
    classify: bool

    def __call__(self, batch: tuple[Any, ...], previous: Any) -> Any:
        """Return a model of ``(X, y)``, or a `NoModel` if it needs more rows or more classes."""
        X, y = batch[:2]
        by_row = batch[2] if len(batch) > 2 else {}
        if len(y) == 0:
            return NoModel("there are no rows to train on.")
        has_one_class = self.classify and y.ndim == 1 and bool((y == y[0]).all())
        may_need_more_rows = has_one_class or len(y) < _FEW_ROWS
        errors = []
        for prepare in self._attempts((X, y), by_row):
            try:
                model = self.parameters.fit(clone(self.template), *prepare())
                if may_need_more_rows:
                    # Nearest neighbours, for one, fit on too few rows and raise only here.
                    model.predict(batches.copied(batches.take(X, slice(1))))
            except Exception as error:
                errors.append(error)
            else:
                return model
        # scikit-learn's error for a bad parameter is a TypeError too, and no row can cure it.
        if not may_need_more_rows or isinstance(errors[0], TypeError):
            raise errors[0]
        reason = f"fit raised {type(errors[0]).__name__}: {errors[0]}"
        if has_one_class:
            return NoModel(f"the rows hold only one class, {y.item(0)!r}, and {reason}", y[0])
        return NoModel(reason)

    def _attempts(self, rows: Labelled, by_row: dict[str, Any]) -> Iterator[Callable[[], FitData]]:
        """Yield functions that give the rows as they are, and then with each repair in turn."""
        y, repairs = rows[1], []
        if self.classify and y.ndim == 1:
            counts, no_labels = np.unique(y, return_counts=True)[1], np.empty(0, int)
            for least in (_ROWS_FOR_FOLDS, _ROWS_FOR_NESTED_FOLDS):
                if _copies_needed(counts, least).any():
                    repairs.append((least, no_labels))
            if len(absent := _absent_labels(y, self.template)):
                repairs.insert(1, (_ROWS_FOR_FOLDS, absent))
        # A fit may change its rows in place before it fails, and a repair needs them intact.
        yield lambda: batches.copied((rows, by_row)) if repairs else (rows, by_row)
        for least, labels in repairs:
            yield partial(self._repair, rows, by_row, least, labels)

    def _repair(
        self, rows: Labelled, by_row: dict[str, Any], least: int, absent: NDArray[Any]
    ) -> FitData:
        """Return rows with ``least`` of each class: copies, or fillers for an ``absent`` one."""
        y = rows[1]
        labels, counts = np.unique(y, return_counts=True)
        copies = [
            np.resize(np.flatnonzero(y == label), count)
            for label, count in zip(labels, _copies_needed(counts, least), strict=True)
        ]
        # A filler is the first row, with another label and almost no weight.
        fillers = np.repeat(absent, least)
        order = np.concatenate([np.arange(len(y)), *copies, np.zeros(len(fillers), int)])
        (X, y), by_row = batches.take((rows, by_row), order)
        if len(fillers):
            weights = by_row.setdefault(self.parameters.weights, np.ones(len(y)))
            y[-len(fillers) :], weights[-len(fillers) :] = fillers, _FILLER_WEIGHT
        return (X, y), by_row


def _copies_needed(counts: Indices, least: int) -> Indices:
    """Return how many rows each class lacks of ``least``, or of the largest class if smaller."""
    return np.asarray(np.maximum(min(least, counts.max()) - counts, 0))


def _absent_labels(y: NDArray[Any], estimator: Any) -> NDArray[Any]:
    """Return the labels that ``y`` lacks, though the class weights or the numbering imply them."""
    implied: list[Any] = []
    for name, weights in estimator.get_params().items():
        if name.endswith(("class_weight", "class_weights")) and isinstance(weights, Mapping):
            implied += weights
        elif name.endswith("class_weights") and isinstance(weights, list) and y.dtype.kind in "iu":
            implied += range(len(weights))
    present = set(np.unique(y).tolist())
    # XGBoost needs every number from 0.
    if y.dtype.kind in "iuf" and 0 <= y.min() <= y.max() < len(present) + _MOST_GAPS:
        implied += range(int(y.max()))
    return np.array([label for label in dict.fromkeys(implied) if label not in present], object)


class _Shared:
    """A container that a deep copy returns as it is."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


class _SharedList(_Shared, list[Any]):
    pass


class _SharedDict(_Shared, dict[Any, Any]):
    pass


def make_clonable(estimator: Any) -> Any:
    """Return ``estimator``, or a copy of it in which CatBoost's models can be cloned.

    Their ``get_params`` copies lists and dicts, and ``clone`` raises unless it gets back the very
    objects that it passed. So those settings are put in containers that cannot be copied.
    """
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        return estimator
    if batches.is_a(estimator, "catboost", "CatBoost"):
        kinds: dict[type, Any] = {list: _SharedList, dict: _SharedDict}
        settings = estimator.get_params().items()
        shared = {name: kinds[type(each)](each) for name, each in settings if type(each) in kinds}
        return type(estimator)(**dict(settings) | shared)
    parts = {
        name: make_clonable(part)
        for name, part in estimator.get_params().items()
        if batches.is_a(part, "catboost", "CatBoost")
    }
    return copy.deepcopy(estimator).set_params(**parts) if parts else estimator
