"""The model behind a table of predictions, which another tool made."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray


@dataclass(eq=False)
class Given:
    """Answers with a column that it reads, in lower case if it is ``lowered``.

    With several ``positions``, it answers with the mean of those columns.
    """

    lowered: bool = False
    positions: tuple[int, ...] = (0,)

    def predict(self, X: pl.DataFrame) -> NDArray[Any]:
        """Return the column: labels, numbers or scores."""
        if len(self.positions) > 1:
            return X[:, list(self.positions)].mean_horizontal().to_numpy()
        column = X.to_series(self.positions[0])
        is_lowered = self.lowered and column.dtype == pl.String
        return (column.str.to_lowercase() if is_lowered else column).to_numpy()


@dataclass(eq=False)
class GivenScores:
    """Answers with the first ``count`` columns, which hold a score for each class."""

    count: int

    def predict(self, X: pl.DataFrame) -> NDArray[Any]:
        """Return the scores, with NaN for one that is missing."""
        return X[:, : self.count].to_numpy().astype(float)


@dataclass(eq=False)
class GivenConfidence:
    """Answers with the label in the first column, and the confidence in the second.

    Attributes:
        labels: What reads that label. Or else the one label of every row, such as "pass"; the
            confidence is then in the first column.
    """

    labels: Any

    def predict(self, X: pl.DataFrame) -> NDArray[Any]:
        """Return each row's label."""
        return self.predict_with_confidence(X)[0]

    def predict_with_confidence(self, X: pl.DataFrame) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return each row's label, and its confidence, which is NaN if it is missing."""
        is_read = hasattr(self.labels, "predict")
        labels = self.labels.predict(X) if is_read else np.full(len(X), self.labels)
        return labels, X.to_series(int(is_read)).to_numpy().astype(float)
