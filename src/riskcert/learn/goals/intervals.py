"""The goal of intervals at a target risk: split conformal prediction, with a confidence.

Uncounted rows choose the intervals' proportions: how their width varies from row to row and from
output to output. The counted rows set one factor for all of them, which is an order statistic.
"""

import math
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesRegressor

from riskcert.arrays import Floats
from riskcert.certificate.display import rounded
from riskcert.certificate.wording import BEYOND_TOLERANCE, NEW_CASE
from riskcert.compression import require_rowwise
from riskcert.compression.loop import blamed_on
from riskcert.compression.shares import RowsOf
from riskcert.compression.targets import Target, check_target, each_score
from riskcert.errors import TargetError
from riskcert.learn.cross_validation import Unseen
from riskcert.learn.event_table import OUTSIDE
from riskcert.learn.events import certify_claim
from riskcert.learn.goals.base import CertifiedPredictor, Goal
from riskcert.learn.learner import on_a_copy
from riskcert.learn.predictors import (
    Intervals,
    Widths,
    as_columns,
    forest_input,
    last_input,
    numbers_in,
    numeric_columns,
)
from riskcert.learn.pretraining import Split
from riskcert.learn.sources import ModelSource
from riskcert.learn.supervised import predict_ends, predict_values
from riskcert.samples import Samples
from riskcert.samples.batches import column_names
from riskcert.samples.labelled import Labelled

# With fewer uncounted rows, every row gets the same width.
_LEAST_ROWS = 40
# The size of the forest that predicts the errors, which bounds its time and its file.
_TREES = 100
_MOST_LEAVES = 400
# The values of `Widths.trust` and `Widths.skew` that are tried.
_TRUSTS = (0.3, 0.5, 0.7, 0.85, 0.95)
_SKEWS = (0.0, 0.5, 1.0)
# The best of those looks a little better than it is, so it must be under this share of a constant.
_WIDTH_TO_BEAT = 0.99
# In another batch, rounding may move a row's prediction by this many units in the last place.
_ROUNDING_UNITS = 16


class IntervalGoal(Goal):
    """Makes the narrowest intervals that a new target falls outside with at most a given risk."""

    @property
    def needs_uncounted_rows(self) -> bool:
        return self.options.width == "auto"

    def certify(self, source: ModelSource, split: Split, y: NDArray[Any]) -> CertifiedPredictor:
        risk, counted = check_target("target_risk", self.options.target_risk), split.counted
        case = NEW_CASE[counted.case]
        claim = source.holdout_claim(split, OUTSIDE.filled(case=case), target_risk=risk)
        target = Target(risk, claim.beta, counted_share=split.counted_share, of=f"{counted.unit}s")
        claim = target.claim_threshold(claim, counted)
        model, may_vary = source.fixed_model(split), self.options.width == "auto"
        unseen = source.predict_unseen(split, predict_values) if may_vary or y.ndim > 1 else None
        with blamed_on("predict", 0):
            unscaled = _choose_proportions(model, unseen, risk, may_vary, source.plan.seed)
            intervals = _scale_to_target(unscaled, counted, target)
            widths = _widths(intervals, counted)
            mean_width = float(widths[np.isfinite(widths)].mean())
            claim = replace(claim, details={"mean_width": mean_width})
            if intervals.widths is None and isinstance(intervals.scale, float):
                # One width for all rows is a tolerance, which the sentence can state.
                event = BEYOND_TOLERANCE.filled(case=case, tolerance=intervals.scale)
                claim = replace(claim, event=event, tolerance=intervals.scale)
            return CertifiedPredictor(model, intervals, certify_claim(claim, intervals, counted))


def _choose_proportions(
    model: Any, unseen: Unseen | None, risk: float, may_vary: bool, seed: int
) -> Intervals:
    """Return the intervals, up to a factor, that are narrowest at ``risk`` on uncounted rows."""
    if unseen is None:
        return Intervals(model, 1.0)
    (X, y), predicted = unseen.rows, as_columns(unseen.answers)
    errors = as_columns(y) - predicted
    errors[~np.isfinite(errors)] = 0
    units = np.abs(errors).mean(axis=0)
    units[units == 0] = units.max() or 1
    constant = Intervals(model, 1.0 if len(units) == 1 else units)
    if not may_vary or len(errors) < _LEAST_ROWS or not errors.any():
        return constant

    table = last_input(model, X)
    columns = numeric_columns(table)
    features = forest_input(numbers_in(table, columns), predicted)
    forest = _fit_error_forest(features, errors / units, risk, seed)
    # Removed from the forest, so that a saved model does not grow with the rows.
    out_of_bag = vars(forest).pop("oob_prediction_")

    def mean_width(reach: Floats) -> float:
        # One quantile is noisy, so the factor is averaged over risks around the target.
        levels = 1 - np.minimum(risk * np.linspace(0.5, 1.5, 5), 1)
        factor = np.quantile(_factor_to_hold(errors, reach), levels).mean()
        return float(factor * (reach / units[:, None]).mean())

    candidates = [Widths(forest, columns, units, *each) for each in product(_TRUSTS, _SKEWS)]
    best = min(candidates, key=lambda widths: mean_width(widths.reach_from(out_of_bag)))
    reach = best.reach_from(out_of_bag)
    if mean_width(reach) >= _WIDTH_TO_BEAT * mean_width(np.ones_like(reach) * units[:, None]):
        return constant
    largest, found = float((reach / units[:, None]).max()), column_names(table)
    # Where two columns have one name, only their positions tell them apart.
    names = [found[at] for at in columns] if found and len(set(found)) == len(found) else None
    return Intervals(model, 1.0, replace(best, largest=largest, names=names))


def _fit_error_forest(features: Floats, errors: Floats, risk: float, seed: int) -> Any:
    """Return a forest that predicts the absolute and the signed errors, also out of bag."""
    # The very largest errors will fall outside anyway, and should not widen their neighbours.
    cap = np.maximum(np.quantile(np.abs(errors), 1 - risk / 10, axis=0), 1)
    errors = np.clip(errors, -cap, cap)
    forest = ExtraTreesRegressor(
        _TREES,
        min_samples_leaf=max(3, len(features) // _MOST_LEAVES),
        max_features=min(features.shape[1], 32),
        bootstrap=True,
        oob_score=True,
        random_state=seed % 2**32,
    )
    return forest.fit(features, np.hstack([np.abs(errors), errors]))


def _scale_to_target(unscaled: Intervals, counted: Samples, target: Target) -> Intervals:
    """Return the least multiple of these intervals that meets the ``target``."""
    require_rowwise(predict_ends, unscaled, counted)
    factor = target.threshold(counted, partial(on_a_copy, _factor_for_rows), unscaled)
    if not math.isfinite(factor):
        raise TargetError(
            f"The prediction is not a finite number for too many of {len(counted):,} "
            f"counted {counted.unit}s, so no interval meets the target."
        )
    # Rounding up keeps the row that set the factor inside its interval, in floats too.
    scales = [float(rounded(each * (1 + 1e-9), 4)) for each in np.ravel(factor * unscaled.scale)]
    return replace(unscaled, scale=scales[0] if len(scales) == 1 else np.array(scales))


def _widths(intervals: Intervals, counted: Samples) -> Floats:
    """Return the width for each case that the claim is about: a row, or a group's widest."""
    score = partial(on_a_copy, _width)
    if counted.have_shares:
        return RowsOf(counted).scores(score, intervals)
    return each_score(counted, score, intervals)


def _width(intervals: Intervals, rows: Labelled) -> Floats:
    return np.asarray(np.diff(predict_ends(intervals, rows)).mean(axis=(1, 2)))


def _factor_for_rows(intervals: Intervals, rows: Labelled) -> Floats:
    """Return each row's conformal score: the factor that its interval needs to hold the truth."""
    predicted, reach = intervals.unscaled(rows[0])
    errors = as_columns(rows[1]) - predicted
    noise = _ROUNDING_UNITS * np.finfo(predicted.dtype).eps * np.abs(predicted)
    errors = errors + np.copysign(noise, errors)
    return _factor_to_hold(errors, reach * np.reshape(intervals.scale, (-1, 1)))


def _factor_to_hold(errors: NDArray[Any], reach: Floats) -> Floats:
    """Return the least multiple of ``reach``, below and above, that holds all of a row's errors."""
    return np.asarray(np.maximum(-errors / reach[..., 0], errors / reach[..., 1]).max(axis=1))
