"""A scikit-learn estimator as a learner, and what counts as its failure."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.utils import Tags, TargetTags, get_tags

from riskcert.certificate.wording import BEYOND_TOLERANCE, MISCLASSIFIED, NEW_CASE, Wording
from riskcert.compression.violators import Scores
from riskcert.errors import LearnerError
from riskcert.learn.learner import Fit, Guarded
from riskcert.samples import batches
from riskcert.samples.labelled import Labelled

# On fewer rows than this, an estimator that complains may only be short of rows.
_FEW_ROWS = 50


@dataclass(frozen=True)
class NoModel:
    """Stands in until there are enough rows to fit on. Every sample violates it."""

    reason: str


@dataclass(frozen=True)
class Refitting:
    """Fits a new copy of ``template`` each round, so that no round inherits from another."""

    template: Any
    classify: bool

    def __call__(self, rows: Labelled, previous: Any) -> Any:
        """Return a model of ``rows``, or a stand-in if they are too few or of one class."""
        X, y = rows
        if len(y) == 0:
            return NoModel("there are no rows to train on.")
        if self.classify and (y == y[0]).all():
            return DummyClassifier(strategy="most_frequent").fit(X, y)
        model = clone(self.template)
        if len(y) >= _FEW_ROWS or isinstance(previous, type(model)):
            model.fit(X, y)
            return model
        try:
            model.fit(X, y)
            model.predict(batches.take(X, slice(1)))
        except TypeError:
            # scikit-learn's error for a bad parameter is both kinds, and more rows cannot cure it.
            raise
        except ValueError as error:
            return NoModel(f"fit raised {type(error).__name__}: {error}")
        return model


def tags_of(estimator: Any) -> Tags:
    """Return scikit-learn's tags, or blank ones for an object that has none."""
    if hasattr(estimator, "__sklearn_tags__"):
        return get_tags(estimator)
    return Tags(estimator_type=None, target_tags=TargetTags(required=True))


def event_of(unit: str, tolerance: float | None) -> Wording:
    """Return the failure in words; without a ``tolerance``, it is a wrong label."""
    event = MISCLASSIFIED if tolerance is None else BEYOND_TOLERANCE
    return event.filled(case=NEW_CASE[unit], tolerance=tolerance)


def learner_for(fit: Fit, tolerance: float | None, seed: int) -> Guarded:
    """Return the learner that fails beyond ``tolerance``; without one, at a wrong label."""
    if tolerance is None:
        return Guarded(fit, _misclassification, seed, probes=(_is_wrong, _leaning))
    return Guarded(fit, partial(_excess_error, tolerance), seed, probes=(_prediction,))


def _misclassification(model: Any, rows: Labelled) -> Scores:
    """Return −1 where ``predict`` is right; elsewhere 1, plus the lead of the wrong class."""
    is_wrong = _is_wrong(model, rows)
    wrong, scores = np.flatnonzero(is_wrong), np.full(len(is_wrong), -1.0)
    if len(wrong):
        scores[wrong] = 1 + np.fmax(_lead(model, batches.take(rows, wrong)), 0)
    return scores


def _excess_error(tolerance: float, model: Any, rows: Labelled) -> Scores:
    """Return by how much each prediction misses, beyond ``tolerance``."""
    X, y = rows
    if isinstance(model, NoModel):
        return np.full(len(y), np.inf)
    excess: Scores = np.abs(_predictions(model, X, len(y)) - y) - tolerance
    return excess


def _is_wrong(model: Any, rows: Labelled) -> NDArray[np.bool_]:
    X, y = rows
    if isinstance(model, NoModel):
        return np.ones(len(y), bool)
    return np.asarray(_predictions(model, X, len(y)) != y)


def _leaning(model: Any, rows: Labelled) -> Scores:
    """Return a number that shows any change in the model's view of a row, short of a new label."""
    X, y = rows
    if _voting(model) is None:
        return _is_wrong(model, rows).astype(float)
    return _lead(model, (X, np.full(len(y), model.classes_[0])))


def _prediction(model: Any, rows: Labelled) -> NDArray[Any]:
    X, y = rows
    return np.zeros(len(y)) if isinstance(model, NoModel) else _predictions(model, X, len(y))


def _predictions(model: Any, X: Any, rows: int) -> NDArray[Any]:
    predicted = np.asarray(model.predict(X))
    if predicted.shape not in ((rows,), (rows, 1)):
        raise LearnerError(
            f"predict must return one value for each of {rows} rows; got shape {predicted.shape}."
        )
    return predicted.reshape(rows)


def _voting(model: Any) -> Any:
    """Return the method that rates each of the model's classes, if it has one."""
    if not hasattr(model, "classes_"):
        return None
    # A margin still orders the rows whose probability has been rounded to 1.
    return getattr(model, "decision_function", None) or getattr(model, "predict_proba", None)


def _lead(model: Any, rows: Labelled) -> Scores:
    """Return how far the best other class is ahead of the true one; 0 if the model cannot say."""
    X, y = rows
    if (method := _voting(model)) is None:
        return np.zeros(len(y))
    votes = np.asarray(method(X), dtype=float)
    if votes.ndim == 1:
        votes = np.column_stack([-votes, votes])
    is_true = y[:, None] == np.asarray(model.classes_)
    if votes.shape != is_true.shape:
        return np.zeros(len(y))
    best_other = np.where(is_true, -np.inf, votes).max(axis=1)
    with np.errstate(invalid="ignore"):
        lead: Scores = best_other - np.where(is_true, votes, -np.inf).max(axis=1)
    return lead
