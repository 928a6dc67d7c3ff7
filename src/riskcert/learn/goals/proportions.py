"""How an interval's width varies from row to row and from output to output.

Only uncounted rows shape this, so no claim depends on how well it is done.
"""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from riskcert.arrays import Floats
from riskcert.learn.cross_validation import Unseen
from riskcert.learn.predictors import (
    Intervals,
    Widths,
    as_columns,
    forest_input,
    last_input,
    last_step,
    numbers_in,
    numeric_columns,
)
from riskcert.process import warnings_ignored
from riskcert.samples.batches import column_names

# With fewer uncounted rows, every row gets the same width.
_LEAST_ROWS = 40
# The size of the forest that predicts the errors, which bounds its time and its file.
_MOST_TREES = 100
_FEWEST_TREES = 16
_MOST_LEAVES = 400
# Beyond this many rows, leaves grow and vary less, so that fewer trees give the same widths.
_ROWS_FOR_MOST_TREES = 5_000
_MOST_ROWS_OF_A_TREE = 16_000
# The values of `Widths.trust` and `Widths.skew` that are tried.
_TRUSTS = (0.3, 0.5, 0.7, 0.85, 0.95)
_SKEWS = (0.0, 0.5, 1.0)
# The best of those looks a little better than it is, so it must be under this share of a constant.
_WIDTH_TO_BEAT = 0.99
# A transformation of the target is followed by straight lines between so many of its values.
_KNOTS = 200


def choose_proportions(
    plain: Intervals, unseen: Unseen, risk: float, may_vary: bool, seed: int
) -> Intervals:
    """Return the intervals, up to a factor, that are narrowest at ``risk`` on uncounted rows."""
    truth, predicted = as_columns(unseen.rows[1]), as_columns(unseen.answers)
    predicted = np.where(np.isfinite(predicted), predicted, truth)
    may_vary = may_vary and len(truth) >= _LEAST_ROWS and bool((truth != predicted).any())
    scales = [plain]
    if may_vary and (knots := _follow_transformation(plain.model, truth)) is not None:
        scales.append(replace(plain, knots=knots))
    trial = min((_Trial(each, truth, predicted, risk) for each in scales), key=_Trial.constant_cost)
    units = trial.units
    constant = replace(trial.intervals, scale=1.0 if len(units) == 1 else units)
    if not may_vary:
        return constant

    table = last_input(plain.model, unseen.rows[0])
    columns = numeric_columns(table)
    features = forest_input(numbers_in(table, columns), predicted)
    forest = _fit_error_forest(features, trial.errors / units, risk, seed)
    # Removed from the forest, so that a saved model does not grow with the rows.
    out_of_bag = vars(forest).pop("oob_prediction_")
    candidates = [Widths(forest, columns, units, *each) for each in product(_TRUSTS, _SKEWS)]
    best = min(candidates, key=lambda widths: trial.cost(widths.reach_from(out_of_bag)))
    reach = best.reach_from(out_of_bag)
    if trial.cost(reach) >= _WIDTH_TO_BEAT * trial.constant_cost():
        return constant
    largest, found = float((reach / units[:, None]).max()), column_names(table)
    # Where two columns have one name, only their positions tell them apart.
    names = [found[at] for at in columns] if found and len(set(found)) == len(found) else None
    return replace(trial.intervals, widths=replace(best, largest=largest, names=names))


class _Trial:
    """Measures proportions for ``intervals`` on uncounted rows.

    Attributes:
        errors: Each row's errors, on the scale on which the intervals work.
        units: Each output's mean absolute error on that scale.
    """

    def __init__(self, intervals: Intervals, truth: Floats, predicted: Floats, risk: float) -> None:
        self.intervals, self._truth, self._risk = intervals, truth, risk
        self._anchors = intervals.on_scale(predicted)[..., None]
        self.errors = intervals.on_scale(truth) - self._anchors[..., 0]
        self.units, self._own_units = _mean_sizes(self.errors), _mean_sizes(truth - predicted)

    def constant_cost(self) -> float:
        """Return the `cost` of the same reach for every row."""
        return self.cost(np.broadcast_to(self.units[:, None], (*self.errors.shape, 2)))

    def cost(self, reach: Floats) -> float:
        """Return the mean `Intervals.excess`, once ``reach`` is scaled to meet the risk."""
        # One quantile is noisy, so the factor is averaged over risks around the target.
        levels = 1 - np.minimum(self._risk * np.linspace(0.5, 1.5, 5), 1)
        factors = self.intervals.factors_to_hold(self._truth, self._anchors, reach)
        with np.errstate(all="ignore"):
            factor = np.quantile(np.nan_to_num(factors), levels).mean()
            ends = self.intervals.ends_from(self._anchors, factor * reach)
            return float((self.intervals.excess(ends, self._truth) / self._own_units).mean())


def _mean_sizes(errors: Floats) -> Floats:
    sizes: Floats = np.abs(errors).mean(axis=0)
    sizes[sizes == 0] = sizes.max() or 1
    return sizes


def _follow_transformation(model: Any, truth: Floats) -> Floats | None:
    """Return values of the target and their images, if the model transforms it monotonically."""
    transformer = getattr(last_step(model), "transformer_", None)
    if transformer is None or truth.shape[1] > 1:
        return None
    values = np.unique(np.quantile(truth, np.linspace(0, 1, _KNOTS), method="nearest"))
    try:
        with warnings_ignored():
            images = np.ravel(transformer.transform(values[:, None].copy())).astype(float)
    except ValueError:  # Rows that were set aside may lie outside its domain.
        return None
    images *= np.sign(images[-1] - images[0])
    is_rising = len(values) > 1 and np.isfinite(images).all() and (np.diff(images) > 0).all()
    return np.array([values, images]) if is_rising else None


def _fit_error_forest(features: Floats, errors: Floats, risk: float, seed: int) -> Any:
    """Return a forest that predicts the absolute and the signed errors, also out of bag."""
    # The very largest errors will fall outside anyway, and should not widen their neighbours.
    cap = np.maximum(np.quantile(np.abs(errors), 1 - risk / 10, axis=0), 1)
    errors, rows = np.clip(errors, -cap, cap), len(features)
    drawn = min(rows, _MOST_ROWS_OF_A_TREE)
    forest = ExtraTreesRegressor(
        int(np.clip(_MOST_TREES * _ROWS_FOR_MOST_TREES / rows, _FEWEST_TREES, _MOST_TREES)),
        min_samples_leaf=max(3, rows // _MOST_LEAVES),
        max_features=min(features.shape[1], 32),
        bootstrap=True,
        max_samples=None if drawn == rows else drawn,
        oob_score=True,
        random_state=seed % 2**32,
    )
    with warnings_ignored(UserWarning):  # A row that every tree drew merely looks easy.
        return forest.fit(features, np.hstack([np.abs(errors), errors]))
