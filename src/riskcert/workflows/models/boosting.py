"""Boosted trees whose class weights go by label."""

from typing import Any, Self

from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.utils.class_weight import compute_sample_weight


class WeightedBoosting(HistGradientBoostingClassifier):  # type: ignore[misc]
    """scikit-learn's own looks ``class_weight`` up by each class's number, and so fails on text."""

    def fit(self, X: Any, y: Any) -> Self:
        """Fit with each row weighted by its class."""
        weights, self.class_weight = self.class_weight, None  # type: ignore[has-type]
        try:
            super().fit(X, y, sample_weight=compute_sample_weight(weights, y))
        finally:
            self.class_weight = weights
        return self
