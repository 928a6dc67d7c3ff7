"""What counts as the failure of a classifier or a regressor."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags, TargetTags, get_tags

from riskcert.bounds.checks import check_tolerance
from riskcert.certificate.wording import BEYOND_TOLERANCE, MISCLASSIFIED, NEW_CASE, Wording
from riskcert.compression.violators import Scores
from riskcert.errors import LearnerError, bad_argument
from riskcert.learn.learner import Fit, Guarded, NoModel
from riskcert.samples import batches
from riskcert.samples.labelled import Labelled

# The largest error that is no failure: one number, or one for each output.
Tolerance = float | NDArray[np.float64]

_SCORES = (
    " If these are probabilities or scores, turn them into labels, or have a threshold chosen "
    "with target_risk={label: risk}."
)


def tags_of(estimator: Any) -> Tags:
    """Return scikit-learn's tags, or blank ones for an object that has none."""
    if hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type):
        return get_tags(estimator)
    return Tags(estimator_type=None, target_tags=TargetTags(required=True))


def checked_tolerance(tolerance: Any, y: NDArray[Any]) -> Tolerance:
    """Return one tolerance, or one for each column of ``y``."""
    if np.ndim(tolerance) == 0 or y.ndim == 1:
        return check_tolerance(tolerance)
    if len(tolerance) != y.shape[1]:
        raise bad_argument("tolerance", f"one number, or one for each of {y.shape[1]}", tolerance)
    return np.array(list(map(check_tolerance, tolerance)))


def event_of(unit: str, tolerance: Tolerance | None) -> Wording:
    """Return the failure in words; without a ``tolerance``, it is a wrong label."""
    event = MISCLASSIFIED if tolerance is None else BEYOND_TOLERANCE
    return event.filled(case=NEW_CASE[unit], tolerance=np.asarray(tolerance).tolist())


def learner_for(fit: Fit, tolerance: Tolerance | None, seed: int) -> Guarded:
    """Return the learner that fails beyond ``tolerance``; without one, at a wrong label."""
    if tolerance is None:
        return Guarded(fit, _misclassification, seed, probes=(is_wrong, _leaning))
    return Guarded(fit, partial(excess_error, tolerance), seed, probes=(prediction,))


def _misclassification(model: Any, rows: Labelled) -> Scores:
    """Return −1 where ``predict`` is right; elsewhere 1, plus the lead of the wrong class."""
    failed = is_wrong(model, rows)
    wrong, scores = np.flatnonzero(failed), np.full(len(failed), -1.0)
    if len(wrong):
        scores[wrong] = 1 + np.fmax(_lead(model, batches.take(rows, wrong)), 0)
    return scores


def excess_error(tolerance: Tolerance, model: Any, rows: Labelled) -> Scores:
    """Return by how much each row's worst prediction misses, beyond ``tolerance``."""
    y = rows[1]
    if isinstance(model, NoModel):
        return np.full(len(y), np.inf)
    return _worst(np.abs(prediction(model, rows) - y) - tolerance)


def is_wrong(model: Any, rows: Labelled) -> NDArray[np.bool_]:
    """Mark the rows for which ``predict`` gives any wrong label."""
    y = rows[1]
    if isinstance(model, NoModel):
        return _worst(y != model.label)
    return _worst(predicted_labels(model, rows) != y)


def _worst(values: NDArray[Any]) -> NDArray[Any]:
    return values if values.ndim == 1 else np.asarray(values.max(axis=1))


def _leaning(model: Any, rows: Labelled) -> Scores:
    """Return a number that shows any change in the model's view of a row, short of a new label."""
    X, y = rows
    if y.ndim > 1 or _voting(model) is None:
        return is_wrong(model, rows).astype(float)
    return _lead(model, (X, np.full(len(y), model.classes_[0])))


def prediction(model: Any, rows: Labelled) -> NDArray[Any]:
    """Return what ``predict`` gives, in the shape of y."""
    X, y = rows
    if isinstance(model, NoModel):
        return np.zeros(y.shape)
    predicted = batches.dense(model.predict(X))
    if predicted.shape not in (y.shape, (*y.shape, 1)):
        advice = _SCORES * (predicted.dtype.kind == "f" and y.dtype.kind != "f")
        raise LearnerError(
            f"predict must return {'one value' if y.ndim == 1 else f'{y.shape[1]} values'} for "
            f"each of {len(y)} rows; got shape {predicted.shape}.{advice}"
        )
    return predicted.reshape(y.shape)


def predicted_labels(model: Any, rows: Labelled) -> NDArray[Any]:
    """Return what ``predict`` gives, unless that cannot be labels like y's."""
    predicted, y = prediction(model, rows), rows[1]
    odd = predicted.ravel()[:0]
    if predicted.dtype.kind == "f":
        odd = predicted[np.nan_to_num(predicted, posinf=0, neginf=0) % 1 != 0]
    advice = _SCORES * bool(len(odd))
    if predicted.dtype != object and (predicted.dtype.kind in "SU") != (y.dtype.kind in "SUO"):
        odd = odd if len(odd) else predicted.ravel()
    if len(odd):
        raise LearnerError(
            f"predict returns values such as {odd[0].item()!r} that are not labels; y holds labels "
            f"such as {y.ravel()[:1].tolist()[0]!r}.{advice}"
        )
    return predicted


def _voting(model: Any) -> Any:
    """Return the method that rates each of the model's classes, if it has one."""
    if not hasattr(model, "classes_"):
        return None
    # A margin still orders the rows whose probability has been rounded to 1.
    return getattr(model, "decision_function", None) or getattr(model, "predict_proba", None)


def _lead(model: Any, rows: Labelled) -> Scores:
    """Return how far the best other class is ahead of the true one; 0 if the model cannot say."""
    X, y = rows
    if y.ndim > 1 or (method := _voting(model)) is None:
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
