"""A new copy of the user's estimator for each round, also when a class is rare among its rows."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from riskcert.learn.fit_parameters import FitParameters
from riskcert.learn.learner import NoModel
from riskcert.samples import batches
from riskcert.samples.labelled import Labelled

Attempt = tuple[Labelled, dict[str, Any]]

# On fewer rows than this, an estimator that complains may only be short of rows.
_FEW_ROWS = 50
# Enough rows of a class for the usual number of inner folds, and for nested or many ones.
_COPIES = (5, 20)
_MOST_GAPS = 50
_NEXT_TO_NOTHING = 1e-6


@dataclass(frozen=True)
class Refitting:
    """Fits a new copy of ``template`` each round, so that no round inherits from another."""

    template: Any
    parameters: FitParameters
    classify: bool

    def __call__(self, batch: tuple[Any, ...], previous: Any) -> Any:
        """Return a model of ``(X, y)``, or a stand-in if it needs more rows or more classes."""
        X, y = batch[:2]
        by_row = batch[2] if len(batch) > 2 else {}
        if len(y) == 0:
            return NoModel("there are no rows to train on.")
        is_lone = self.classify and y.ndim == 1 and bool((y == y[0]).all())
        may_wait = is_lone or len(y) < _FEW_ROWS
        errors = []
        for attempt in self._attempts((X, y), by_row):
            try:
                model = self.parameters.fit(clone(self.template), *attempt())
                if may_wait:
                    model.predict(copy.deepcopy(batches.take(X, slice(1))))
            except Exception as error:
                errors.append(error)
            else:
                return model
        # scikit-learn's error for a bad parameter is a TypeError too, and no row can cure it.
        if not may_wait or isinstance(errors[0], TypeError):
            raise errors[0]
        reason = f"fit raised {type(errors[0]).__name__}: {errors[0]}"
        if is_lone:
            reason = f"the rows hold only one class, {y[:1].tolist()[0]!r}, and {reason}"
        return NoModel(reason, y[0] if is_lone else None)

    def _attempts(self, rows: Labelled, by_row: dict[str, Any]) -> Iterator[Callable[[], Attempt]]:
        """Yield the rows, and then repairs for rare classes, which use no other row."""
        y = rows[1]
        counts: Any = np.unique(y, return_counts=True)[1] if self.classify and y.ndim == 1 else []
        repairs = [(least, np.empty(0, int)) for least in _COPIES if _lacking(counts, least).any()]
        if len(counts) and len(gaps := _gaps(y, self.template)):
            repairs.insert(1, (_COPIES[0], gaps))
        # A fit may change its rows in place before it fails.
        yield lambda: copy.deepcopy((rows, by_row)) if repairs else (rows, by_row)
        for least, gaps in repairs:
            yield partial(self._repaired, rows, by_row, least, gaps)

    def _repaired(self, rows: Labelled, by_row: dict[str, Any], least: int, gaps: Any) -> Attempt:
        """Repeat the rows of rare classes, and add rows of no weight for the labels ``gaps``."""
        y = rows[1]
        labels, counts = np.unique(y, return_counts=True)
        copies = [
            np.resize(np.flatnonzero(y == label), count)
            for label, count in zip(labels, _lacking(counts, least), strict=True)
        ]
        fillers = np.repeat(gaps, least)
        order = np.concatenate([np.arange(len(y)), *copies, np.zeros(len(fillers), int)])
        (X, y), by_row = batches.take((rows, by_row), order)
        if len(fillers):
            weights = by_row.setdefault(self.parameters.weights, np.ones(len(y)))
            y[-len(fillers) :], weights[-len(fillers) :] = fillers, _NEXT_TO_NOTHING
        return (X, y), by_row


def _lacking(counts: Any, least: int) -> Any:
    return np.maximum(min(least, max(counts, default=0)) - np.asarray(counts), 0)


def _gaps(y: Any, estimator: Any) -> Any:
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
    def __deepcopy__(self, memo: object) -> Self:
        return self


class _SharedList(_Shared, list[Any]):
    pass


class _SharedDict(_Shared, dict[Any, Any]):
    pass


def make_clonable(estimator: Any) -> Any:
    """Return ``estimator``, or a copy of it in which CatBoost's models can be cloned.

    Their ``get_params`` copies lists and dicts, which scikit-learn takes for changing them.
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
