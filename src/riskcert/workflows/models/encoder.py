"""The first step of every built-in model. It learns from the rows that the model may see."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin

from riskcert.workflows.models.columns import FIRST_WORD

Matrix = NDArray[np.float64]

_MOST_WORDS = 32
_FARTHEST = 1e6


class Encoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Standardise numbers, and flag missing cells and the commonest words of each column.

    What does not vary in the rows given to ``fit`` yields no feature, so the output is the same
    whatever the other rows of the table hold.
    """

    def fit(self, X: Matrix, y: Any = None) -> Self:
        """Learn means, scales and words from ``X``, as `Columns.matrix` makes it."""
        is_number, is_word, is_missing = X < FIRST_WORD, X >= FIRST_WORD, np.isnan(X)
        least = np.min(X, axis=0, where=is_number, initial=np.inf)
        self.numeric_ = np.flatnonzero(least < np.max(X, axis=0, where=is_number, initial=-np.inf))
        numbers, known = X[:, self.numeric_], is_number[:, self.numeric_]
        self.means_ = numbers.mean(axis=0, where=known)
        spreads = np.where(known, numbers - self.means_, 0).std(axis=0)
        self.scales_ = np.maximum(spreads, np.finfo(float).tiny)
        self.gappy_ = np.flatnonzero(is_missing.any(axis=0) & ~is_missing.all(axis=0))
        self.words_ = [
            (int(column), _common(X[is_word[:, column], column]))
            for column in np.flatnonzero(is_word.any(axis=0))
        ]
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X: Matrix) -> Matrix:
        """Return the features. A missing number is the mean, and an unknown word sets no flag."""
        numbers = X[:, self.numeric_]
        with np.errstate(over="ignore"):
            scaled = np.where(numbers < FIRST_WORD, (numbers - self.means_) / self.scales_, 0)
        flags = [X[:, [column]] == words for column, words in self.words_]
        features = np.hstack(
            [scaled.clip(-_FARTHEST, _FARTHEST), np.isnan(X[:, self.gappy_]), *flags]
        )
        return features if features.shape[1] else np.zeros((len(X), 1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _common(words: Matrix) -> Matrix:
    kinds, counts = np.unique(words, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_WORDS]
    return np.sort(kinds[commonest[counts[commonest] > 1]])
