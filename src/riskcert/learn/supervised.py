"""Calling a classifier or a regressor, and checking that its answers can be compared with y."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags, TargetTags, get_tags

from riskcert.arrays import Floats
from riskcert.errors import LearnerError, Option
from riskcert.learn.learner import NoModel
from riskcert.learn.predictors import Intervals
from riskcert.samples import batches
from riskcert.samples.labelled import Labelled

_ADVICE_FOR_SCORES = (
    " If these are probabilities or scores, turn them into labels, or give ",
    Option("target_risk"),
    " for a class to have a threshold chosen.",
)


def tags_of(estimator: Any) -> Tags:
    """Return scikit-learn's tags, or blank ones for an object that has none."""
    if hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type):
        return get_tags(estimator)
    return Tags(estimator_type=None, target_tags=TargetTags(required=True))


def predict_values(model: Any, rows: Labelled) -> NDArray[Any]:
    """Return what ``predict`` gives, in the shape of y."""
    X, y = rows
    if isinstance(model, NoModel):
        return np.zeros(y.shape)
    predicted = batches.dense(model.predict(X))
    if predicted.shape not in (y.shape, (*y.shape, 1)):
        may_be_scores = predicted.dtype.kind == "f" and y.dtype.kind != "f"
        raise LearnerError(
            f"predict must return {'one value' if y.ndim == 1 else f'{y.shape[1]} values'} for "
            f"each of {len(y)} rows; got shape {predicted.shape}.",
            *(_ADVICE_FOR_SCORES if may_be_scores else ()),
        )
    return predicted.reshape(y.shape)


def predict_labels(model: Any, rows: Labelled) -> NDArray[Any]:
    """Return what ``predict`` gives, or raise if no such value could ever equal a label of y."""
    predicted, y = predict_values(model, rows), rows[1]
    if predicted.dtype.kind == "f":
        fractions = predicted[np.nan_to_num(predicted, posinf=0, neginf=0) % 1 != 0]
        if len(fractions):
            raise LearnerError(_describe_non_labels(fractions, y), *_ADVICE_FOR_SCORES)
    is_text, should_be_text = predicted.dtype.kind in "SU", y.dtype.kind in "SUO"
    if predicted.size and predicted.dtype != object and is_text != should_be_text:
        raise LearnerError(_describe_non_labels(predicted, y))
    return predicted


def _describe_non_labels(predicted: NDArray[Any], y: NDArray[Any]) -> str:
    return (
        f"predict returns values such as {predicted.item(0)!r} that are not labels; y holds "
        f"labels such as {y.item(0)!r}."
    )


def predict_ends(intervals: Intervals, rows: Labelled) -> Floats:
    """Return the lower and upper end of each interval, with shape (rows, outputs, 2)."""
    X, y = rows
    ends = intervals.predict_interval(X)
    if ends.size != 2 * y.size:
        raise LearnerError(f"predict must return the shape of y, {y.shape}; got {ends.shape[:-1]}.")
    return ends.reshape(len(y), -1, 2)
