"""Classifiers that admit doubt: one gives a set of labels, and one may give no answer.

Like those of `predictors`, they hold only arrays, numbers and estimators.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Floats, Mask
from riskcert.learn.predictors import read_scores, scores_pairs


@dataclass(eq=False)
class Probabilities:
    """A classifier's scores, on a scale on which different rows can be compared.

    No claim needs them to be true probabilities.

    Attributes:
        model: The fitted classifier.
        classes: The class of each column of its scores.
        are_margins: Whether those are margins or logits, which then pass through a softmax.
        by_pairs: Whether the model scores each pair of classes, and not each class.
    """

    model: Any
    classes: NDArray[Any]
    are_margins: bool
    by_pairs: bool

    @classmethod
    def of(cls, model: Any, classes: NDArray[Any], *, is_network: bool) -> Self:
        """Return the probabilities of ``model``. A function's scores are taken as they are."""
        has_own = hasattr(model, "predict_proba")
        are_margins = not has_own and (is_network or hasattr(model, "decision_function"))
        return cls(model, classes, are_margins, not has_own and scores_pairs(model))

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Return a score for each row and class. A lone score is the second class's."""
        scores = read_scores(self.model, X, self.classes, self.by_pairs)
        if scores.shape[1] < len(self.classes):
            scores = np.hstack([0 * scores if self.are_margins else 1 - scores, scores])
        if not self.are_margins:
            return scores
        with np.errstate(invalid="ignore"):
            weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's likeliest label."""
        return self.predict_with_confidence(X)[0]

    def predict_with_confidence(self, X: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return each row's likeliest label and its score, which is NaN if any score is."""
        scores = self.predict_proba(X)
        best = scores.argmax(axis=1)
        return self.classes[best], scores[np.arange(len(best)), best]


@dataclass(eq=False)
class Sets:
    """A classifier that answers with every label whose score reaches a threshold.

    Attributes:
        scorer: Gives the scores.
        classes: The label of each column of a set. One that the model lacks scores −∞.
        least_scores: The threshold of each of ``classes``.
    """

    scorer: Probabilities
    classes: NDArray[Any]
    least_scores: Floats

    @property
    def model(self) -> Any:
        """The fitted classifier."""
        return self.scorer.model

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's likeliest label, which no claim is about."""
        return self.scorer.predict(X)

    def predict_set(self, X: Any) -> Mask:
        """Return whether each row's set holds each label. It holds those whose score is NaN."""
        return np.asarray(~(self.class_scores(X) < self.least_scores))

    def class_scores(self, X: Any) -> NDArray[Any]:
        """Return a score for each row and each of ``classes``."""
        scores = self.scorer.predict_proba(X)
        if np.array_equal(self.classes, self.scorer.classes):
            return scores
        widened = np.full((len(scores), len(self.classes)), -np.inf, scores.dtype)
        widened[:, list(map(self.classes.tolist().index, self.scorer.classes.tolist()))] = scores
        return widened


@dataclass(eq=False)
class Abstaining:
    """A classifier that answers only where its confidence reaches a threshold.

    Attributes:
        scorer: Has ``predict_with_confidence``, as `Probabilities` does.
        least_confidence: The threshold. At infinity, no row is answered.
    """

    scorer: Any
    least_confidence: float

    @property
    def model(self) -> Any:
        """The fitted classifier."""
        return getattr(self.scorer, "model", self.scorer)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's label. The claim is only about those of the rows that are answered."""
        return np.asarray(self.scorer.predict_with_confidence(X)[0])

    def score_samples(self, X: Any) -> Floats:
        """Return each row's confidence."""
        return np.asarray(self.scorer.predict_with_confidence(X)[1], float)

    def abstains(self, X: Any) -> Mask:
        """Return the rows that get no answer, among them those whose confidence is not finite."""
        return ~is_confident(self.score_samples(X), self.least_confidence)


def mark_held(sets: Mask, classes: NDArray[Any], truth: NDArray[Any]) -> Mask:
    """Return whether each row's set holds its ``truth``. None holds a label outside ``classes``."""
    is_true = truth[:, None] == classes
    places = np.arange(len(truth)), is_true.argmax(axis=1)
    return np.asarray(is_true[places] & sets[places])


def is_confident(confidence: Floats, least: float) -> Mask:
    """Return which rows are answered at the threshold ``least``."""
    return np.asarray(np.isfinite(confidence) & (confidence >= least))
