"""What a certificate is about: a fitted model, with the widths or thresholds that were set for it.

These hold only arrays, numbers and estimators, so that a saved one answers as the certified one.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Floats
from riskcert.certificate.tracking import Side
from riskcert.errors import InputError, LearnerError
from riskcert.samples import batches

# With more columns than this, the model of the widths reads only the predictions.
_MOST_FEATURES = 1000
# scikit-learn's trees sum the features in float32 to look for NaN, which must not overflow.
_LARGEST_FEATURE = 1e30
# In another batch, rounding may move a row's prediction by this many units in the last place.
_ROUNDING_UNITS = 16
# The factor of a row that any interval holds is minus this. It is finite, so that it can be scaled.
_NO_NEED = 1e100
_LINEAR = ("LinearRegression", "Ridge", "Lasso", "ElasticNet", "LogisticRegression")


@dataclass(eq=False)
class Intervals:
    """A regressor whose predictions come with intervals.

    Attributes:
        model: The fitted regressor.
        scale: How far an interval reaches to each side: one number, or one for each output.
        widths: If the width follows the row, the model of it. ``scale`` multiplies what it gives.
        side: ``"upper"`` or ``"lower"`` for that limit alone.
        target_range: No end lies beyond these.
        quantiles: Models of the lower and the upper end, from which an interval then reaches out,
            or in if ``scale`` is negative. The side that has no limit needs none.
        knots: If the reach is on a transformed scale, a row of values and a row of their images.
    """

    model: Any
    scale: float | Floats
    widths: "Widths | None" = None
    side: Side = "both"
    target_range: tuple[float, float] = (-np.inf, np.inf)
    quantiles: list[Any] | None = None
    knots: Floats | None = None

    @property
    def is_symmetric(self) -> bool:
        """Whether each interval is its prediction, plus and minus the reach."""
        is_whole = self.side == "both" and bool(np.isinf(self.target_range).all())
        return is_whole and self.quantiles is None and self.knots is None

    def predict(self, X: Any) -> Any:
        """Return the model's predictions."""
        return self.model.predict(X)

    def predict_interval(self, X: Any) -> Floats:
        """Return each row's lower and upper end: shape (rows, 2), or (rows, outputs, 2)."""
        anchors, reach = self.unscaled(X)
        # A value whose error rounds to the tolerance is no failure, so it must lie inside.
        reach = reach * np.nextafter(np.reshape(self.scale, (-1, 1)), np.inf)
        ends = self.ends_from(anchors, reach)
        return ends[:, 0] if ends.shape[1] == 1 else ends

    def unscaled(self, X: Any) -> tuple[NDArray[Any], Floats]:
        """Return where each interval's ends start from, and their reach at a scale of 1.

        Both broadcast to the shape (rows, outputs, 2), for the lower and the upper end.
        """
        if self.quantiles is not None:
            models = [each for each in self.quantiles if each is not None]
            ends = [as_columns(each.predict(batches.copied(X))) for each in models]
            return np.stack(ends, axis=-1), np.ones(2)
        if self.widths is None:
            return self.on_scale(as_columns(self.predict(X)))[..., None], np.ones(2)
        features = self.widths.read_features(last_input(self.model, X))
        predicted = as_columns(self.predict(X))
        reach = self.widths.predict_reach(forest_input(features, predicted))
        return self.on_scale(predicted)[..., None], reach

    def on_scale(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return values of the target on the scale on which the reach is added."""
        return values if self.knots is None else _follow_lines(values, *self.knots)

    def ends_from(self, anchors: NDArray[Any], reach: Floats) -> Floats:
        """Return the ends that lie ``reach`` from their ``anchors``, as `unscaled` shapes them."""
        ends: Floats = anchors + reach * [-1, 1]
        if self.is_symmetric:
            return ends
        if self.knots is not None:
            ends = _follow_lines(ends, *self.knots[::-1])
        if self.side == "both":
            # Ends that have crossed would hold nothing. They meet in the middle.
            is_crossed = ends[..., 0] > ends[..., 1]
            ends[is_crossed] = ends[is_crossed].mean(axis=-1, keepdims=True)
        else:
            ends[..., int(self.side == "lower")] = np.inf if self.side == "lower" else -np.inf
        return ends.clip(*self.target_range)

    def factors_to_hold(self, truth: Floats, anchors: NDArray[Any], reach: Floats) -> Floats:
        """Return the least multiple of ``reach`` at which each row's intervals hold its truths."""
        scaled = self.on_scale(truth)[..., None]
        beyond = (scaled - anchors) * [-1, 1]
        beyond += _ROUNDING_UNITS * np.finfo(anchors.dtype).eps * np.abs(anchors)
        needed, (least, most) = beyond / reach, self.target_range
        if self.is_symmetric:
            return worst_output(np.maximum(needed[..., 0], needed[..., 1]))
        # An end that is cut off at the range holds a truth on the range's other limit.
        below = np.where((self.side == "upper") | (truth >= most), -_NO_NEED, needed[..., 0])
        above = np.where((self.side == "lower") | (truth <= least), -_NO_NEED, needed[..., 1])
        is_possible = (least <= truth) & (truth <= most) & ~np.isnan(needed).any(axis=-1)
        return worst_output(np.where(is_possible, np.maximum(below, above), np.inf))

    def excess(self, ends: Floats, truth: Floats) -> Floats:
        """Return each interval's width; for one limit, how far that lies beyond the truth."""
        low = truth if self.side == "upper" else ends[..., 0]
        return np.asarray((truth if self.side == "lower" else ends[..., 1]) - low)

    def largest_reach(self) -> float | Floats:
        """Return a distance from the prediction that no row's interval exceeds."""
        if not self.is_symmetric:
            return np.inf
        if self.widths is None:
            return self.scale
        reach = self.scale * self.widths.largest * self.widths.units * (1 + 1e-9)
        return float(reach[0]) if len(reach) == 1 else reach


def _follow_lines(values: NDArray[Any], knots: Floats, images: Floats) -> Floats:
    """Return ``values`` mapped by straight lines between rising knots, which go on at both ends."""
    at = np.searchsorted(knots[1:-1], values)
    return np.asarray(images[at] + (values - knots[at]) * (np.diff(images) / np.diff(knots))[at])


@dataclass(eq=False)
class Widths:
    """A model of how far the truth lies below and above each prediction.

    Attributes:
        forest: Predicts each output's absolute error, then each one's signed error.
        columns: The positions of the features that it reads. It also reads the predictions.
        units: Each output's mean absolute error, which is the forest's unit.
        trust: The weight of the forest's widths, from 0 to 1. A constant width gets the rest.
        skew: How far the signed error moves width from one side to the other, from 0 to 1.
        largest: No width exceeds this many units.
        names: If the features are columns of a frame, their names. A frame is read by those.
    """

    forest: Any
    columns: list[int]
    units: Floats
    trust: float
    skew: float
    largest: float = np.inf
    names: list[str] | None = None

    def read_features(self, table: Any) -> Floats:
        """Return the columns of ``table`` that the forest reads."""
        found = batches.column_names(table)
        if self.names is None or found is None:
            return numbers_in(table, self.columns)
        if missing := [name for name in self.names if name not in found]:
            raise InputError(f"The intervals need the columns {missing}, which the rows lack.")
        return numbers_in(table, list(map(found.index, self.names)))

    def predict_reach(self, features: Floats) -> Floats:
        """Return the reach below and above each prediction, with shape (rows, outputs, 2)."""
        return self.reach_from(self.forest.predict(features))

    def reach_from(self, errors: Floats) -> Floats:
        """Return the reach that follows from the ``errors`` that the forest predicts."""
        size, signed = np.split(errors, 2, axis=1)
        sides = size[..., None] + self.skew * signed[..., None] * [-1, 1]
        reach = np.minimum(1 - self.trust + self.trust * sides, self.largest)
        return np.asarray(reach * self.units[:, None])


@dataclass(eq=False)
class Thresholds:
    """A classifier that answers a label wherever the score for it reaches a threshold.

    Attributes:
        model: The fitted classifier.
        classes: The class of each column of its scores.
        labels: The labels that have a threshold. The first that reaches its own is the answer.
            Where none does, the answer is the other class with the highest score.
        thresholds: One for each of ``labels``.
        by_pairs: Whether the model scores each pair of classes, and not each class.
    """

    model: Any
    classes: NDArray[Any]
    labels: list[Any]
    thresholds: list[float]
    by_pairs: bool = False

    @classmethod
    def unset(cls, model: Any, classes: NDArray[Any], labels: list[Any]) -> Self:
        """Return ``model`` with an infinite threshold for each of ``labels``."""
        by_pairs = scores_pairs(model) and not hasattr(model, "predict_proba")
        return cls(model, classes, labels, [np.inf] * len(labels), by_pairs)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's label."""
        scores, columns = self.class_scores(X), list(map(self.column, self.labels))
        others = np.array([c for c in range(len(self.classes)) if c not in columns] or columns[-1:])
        chosen = others[scores[:, others].argmax(axis=1)]
        for column, threshold in reversed(list(zip(columns, self.thresholds, strict=True))):
            chosen[scores[:, column].astype(float) >= threshold] = column
        return np.asarray(self.classes[chosen])

    def score_samples(self, X: Any) -> Floats:
        """Return each row's score for the first of ``labels``."""
        return self.scores_for(self.labels[0], X).astype(float)

    def scores_for(self, label: Any, X: Any) -> NDArray[Any]:
        """Return each row's score for ``label``, in the model's own precision."""
        return self.class_scores(X)[:, self.column(label)]

    def column(self, label: Any) -> int:
        """Return the position of ``label`` among the classes."""
        return int(self.classes.tolist().index(label))

    def class_scores(self, X: Any) -> NDArray[Any]:
        """Return a score for each row and class. A lone score is the second class's."""
        scores = read_scores(self.model, X, self.classes, self.by_pairs)
        return scores if scores.shape[1] == len(self.classes) else np.hstack([-scores, scores])


def read_scores(model: Any, X: Any, classes: NDArray[Any], by_pairs: bool) -> NDArray[Any]:
    """Return the model's score for each row and class. Two classes may have one column."""
    scores = as_columns((scoring_method(model) or model.predict)(X))
    if by_pairs:
        scores = votes_of_pairs(scores, len(classes))
    allowed = [1, 2] if len(classes) == 2 else [len(classes)]
    if scores.dtype.kind != "f" or scores.shape[1] not in allowed:
        raise LearnerError(
            f"A threshold needs a score for each of the classes {classes.tolist()}, from "
            f"predict_proba or decision_function; got {scores.dtype} of shape {scores.shape}."
        )
    return scores


def scoring_method(model: Any) -> Any:
    """Return the method whose scores a threshold cuts, if ``model`` has one."""
    return getattr(model, "predict_proba", None) or getattr(model, "decision_function", None)


def scores_pairs(model: Any) -> bool:
    """Return whether ``decision_function`` has a column for each pair of three or more classes."""
    last = last_step(model)
    if hasattr(inner := getattr(last, "estimator_", None), "classes_"):
        return scores_pairs(inner)
    return getattr(last, "decision_function_shape", None) == "ovo" and len(last.classes_) > 2


def votes_of_pairs(margins: Floats, class_count: int) -> Floats:
    """Return each class's score as scikit-learn's "ovr" gives it: its wins, graded by margins."""
    first, second = np.eye(class_count)[np.array(np.triu_indices(class_count, 1))]
    wins, sums = (margins >= 0) @ first + (margins < 0) @ second, margins @ (first - second)
    return np.asarray(wins + sums / (3 * (np.abs(sums) + 1)))


def scored_classes(model: Any) -> NDArray[Any]:
    """Return the class of each of the model's scores. An anomaly detector's are −1 and 1."""
    return np.asarray(getattr(model, "classes_", [-1, 1]))


def as_columns(answers: Any) -> NDArray[Any]:
    """Return ``answers`` with shape (rows, outputs). Whole numbers become floats."""
    table = batches.dense(answers)
    table = table.astype(float) if table.dtype.kind in "biu" else table
    return table[:, None] if table.ndim == 1 else table


def worst_output(values: NDArray[Any]) -> NDArray[Any]:
    """Return each row's largest value, since a row fails if any of its outputs does."""
    return values if values.ndim == 1 else np.asarray(values.max(axis=1))


def may_couple_rows(model: Any) -> bool:
    """Return False only for a model whose answer is known to be a product of one row and weights.

    Such a model need not be tested on every row. A subclass, or a replaced method, may do anything.
    """
    kind = type(model)
    is_linear = kind.__module__.startswith("sklearn.linear_model.") and kind.__name__ in _LINEAR
    return not is_linear or any(map(callable, vars(model).values()))


def last_step(model: Any) -> Any:
    """Return the last step of a pipeline, or of the best one of a search, or else ``model``."""
    if hasattr(model, "best_estimator_"):
        return last_step(model.best_estimator_)
    if batches.is_a(model, "sklearn.frozen", "FrozenEstimator"):
        return last_step(model.estimator)
    return last_step(model.steps[-1][1]) if hasattr(model, "steps") else model


def last_input(model: Any, X: Any) -> Any:
    """Return ``X`` as it reaches the last step of a pipeline, or of the best one of a search."""
    model = getattr(model, "best_estimator_", model)
    if len(getattr(model, "steps", ())) > 1 and hasattr(model[:-1], "transform"):
        # A step may change its input in place, and the prediction is still to come.
        return model[:-1].transform(batches.copied(X))
    return X


def numeric_columns(table: Any) -> list[int]:
    """Return the positions of the columns of a numeric type; none, if the table is very wide."""
    if len(getattr(table, "shape", ())) != 2 or table.shape[1] > _MOST_FEATURES:
        return []
    if batches.is_a(table, "polars", "DataFrame"):
        return [at for at, kind in enumerate(table.dtypes) if kind.is_numeric()]
    kinds = table.dtypes if batches.is_frame(table) else [table.dtype] * table.shape[1]
    return [at for at, kind in enumerate(kinds) if getattr(kind, "kind", "f") in "biuf"]


def numbers_in(table: Any, columns: list[int]) -> Floats:
    """Return a copy of those ``columns`` of an array, a sparse matrix, a frame or a list."""
    if not columns:
        return np.empty((batches.count(table), 0))
    if batches.is_a(table, "pandas", "DataFrame"):
        return np.array(table.iloc[:, columns].to_numpy(float, na_value=np.nan))
    if batches.is_sparse(table):
        return batches.dense(table.tocsr()[:, columns], float)
    return np.asarray((table if batches.is_frame(table) else np.asarray(table))[:, columns], float)


def forest_input(features: Floats, predicted: NDArray[Any]) -> Floats:
    """Return what the forest of `Widths` reads: the features, and then the predictions."""
    return np.asarray(np.hstack([features, predicted]).clip(-_LARGEST_FEATURE, _LARGEST_FEATURE))
