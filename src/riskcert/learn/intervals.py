"""Intervals at a target risk: widths from uncounted rows, scaled by an order statistic."""

import math
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesRegressor

from riskcert.arrays import Floats
from riskcert.certificate import Certificate, Claim, Wording
from riskcert.certificate.display import rounded
from riskcert.certificate.wording import NEW_CASE
from riskcert.compression.last_word import certify_result
from riskcert.compression.targets import budget_for, each_score, threshold_for
from riskcert.errors import LearnerError, TargetError, bad_argument
from riskcert.learn import supervised
from riskcert.learn.cross_validation import Unseen
from riskcert.learn.learner import on_a_copy, require_rowwise_on_copies
from riskcert.learn.predictors import (
    Intervals,
    Widths,
    as_columns,
    last_input,
    numbers_in,
    numeric_columns,
    with_predictions,
)
from riskcert.learn.pretraining import Split
from riskcert.samples.block import NO_INDICES
from riskcert.samples.labelled import Labelled

OUTSIDE = Wording("outside-interval", "{case} falls outside its predicted interval")

_LEAST_ROWS = 40
_TREES = 100
_LEAVES = 400
_TRUSTS, _SKEWS = (0.3, 0.5, 0.7, 0.85, 0.95), (0.0, 0.5, 1.0)
# The best of several looks a little better than it is, so a constant wins a close contest.
_LEAST_GAIN = 0.99
# The same row may be predicted this many last digits apart in another batch.
_ROUNDING_UNITS = 16


def check_width(width: object) -> bool:
    """Return whether the width may follow the row."""
    if not isinstance(width, str) or width not in ("auto", "constant"):
        raise bad_argument("width", '"auto" or "constant"', width)
    return width == "auto"


def interval_budget(split: Split, risk: float, beta: float) -> int:
    """Return how many counted samples may fall outside their intervals."""
    counted = split.counted
    of = f"{counted.unit}s"
    return budget_for(len(counted), risk, beta, counted_share=split.counted_share, of=of)


def shape_for(
    model: Any, unseen: Unseen | None, risk: float, *, vary: bool, seed: int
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
    if not vary or len(errors) < _LEAST_ROWS or not errors.any():
        return constant

    table = last_input(model, X)
    columns = numeric_columns(table)
    cells = with_predictions(numbers_in(table, columns), predicted)
    forest = _forest(cells, errors / units, risk, seed)
    foretold = vars(forest).pop("oob_prediction_")

    def mean_width(reach: Floats) -> float:
        # One quantile is noisy, so its neighbours vote too.
        levels = 1 - np.minimum(risk * np.linspace(0.5, 1.5, 5), 1)
        return float(
            np.quantile(_needed(errors, reach), levels).mean() * (reach / units[:, None]).mean()
        )

    candidates = [Widths(forest, columns, units, *each) for each in product(_TRUSTS, _SKEWS)]
    best = min(candidates, key=lambda widths: mean_width(widths.given(foretold)))
    reach = best.given(foretold)
    if mean_width(reach) >= _LEAST_GAIN * mean_width(np.ones_like(reach) * units[:, None]):
        return constant
    return Intervals(model, 1.0, replace(best, largest=float((reach / units[:, None]).max())))


def _forest(cells: Floats, errors: Floats, risk: float, seed: int) -> Any:
    """Return a forest of the errors' size and sign, with its out-of-bag predictions."""
    # Errors that the risk gives up anyway should not stretch their neighbours' intervals.
    cap = np.maximum(np.quantile(np.abs(errors), 1 - risk / 10, axis=0), 1)
    errors = np.clip(errors, -cap, cap)
    forest = ExtraTreesRegressor(
        _TREES,
        min_samples_leaf=max(3, len(cells) // _LEAVES),
        max_features=min(cells.shape[1], 32),
        bootstrap=True,
        oob_score=True,
        random_state=seed % 2**32,
    )
    return forest.fit(cells, np.hstack([np.abs(errors), errors]))


def certified_intervals(
    shape: Intervals, split: Split, budget: int, **claim: Any
) -> tuple[Intervals, Certificate]:
    """Scale ``shape`` until only ``budget`` counted samples fall outside, and certify that."""
    counted = split.counted
    require_rowwise_on_copies(_ends, shape, counted)
    factor = threshold_for(counted, partial(on_a_copy, _needed_factor), shape, budget)
    if not math.isfinite(factor):
        raise TargetError(
            f"The prediction is not a finite number for more than {budget:,} of {len(counted):,} "
            f"counted {counted.unit}s, so no interval meets the target."
        )
    # Rounding up keeps the row that set the factor inside its interval, in floats too.
    scales = [float(rounded(each * (1 + 1e-9), 4)) for each in np.ravel(factor * shape.scale)]
    intervals = replace(shape, scale=scales[0] if len(scales) == 1 else np.array(scales))
    tolerance = scales[0] if shape.widths is None and len(scales) == 1 else None
    event = OUTSIDE.filled(case=NEW_CASE[counted.unit])
    widths = each_score(counted, partial(on_a_copy, _width), intervals)
    certificate, _ = certify_result(
        counted,
        partial(on_a_copy, partial(excess, tolerance), intervals),
        NO_INDICES,
        Claim(
            event=event if tolerance is None else supervised.event_of(counted.unit, tolerance),
            tolerance=tolerance,
            method="order statistic",
            theorem="pick-budget",
            budget=budget,
            details={"mean_width": float(widths[np.isfinite(widths)].mean())},
            **claim,
        ),
        count_failures=True,
    )
    return intervals, certificate


def largest_reach(intervals: Intervals) -> float | Floats:
    """Return a distance from the prediction that no row's interval exceeds."""
    if (widths := intervals.widths) is None:
        return intervals.scale
    reach = intervals.scale * widths.largest * widths.units * (1 + 1e-9)
    return float(reach[0]) if len(reach) == 1 else reach


def excess(tolerance: float | None, intervals: Intervals, rows: Labelled) -> Floats:
    """Return by how much each row misses: the ``tolerance``, or without one its interval."""
    if tolerance is not None:
        return supervised.excess_error(tolerance, intervals, rows)
    ends, y = _ends(intervals, rows), as_columns(rows[1])
    return np.asarray(np.maximum(ends[..., 0] - y, y - ends[..., 1]).max(axis=1))


def _ends(intervals: Intervals, rows: Labelled) -> Floats:
    X, y = rows
    ends = intervals.predict_interval(X)
    if ends.size != 2 * y.size:
        raise LearnerError(f"predict must return the shape of y, {y.shape}; got {ends.shape[:-1]}.")
    return ends.reshape(len(y), -1, 2)


def _width(intervals: Intervals, rows: Labelled) -> Floats:
    return np.asarray(np.diff(_ends(intervals, rows)).mean(axis=(1, 2)))


def _needed_factor(shape: Intervals, rows: Labelled) -> Floats:
    predicted, reach = shape.unscaled(rows[0])
    errors = as_columns(rows[1]) - predicted
    noise = _ROUNDING_UNITS * np.finfo(predicted.dtype).eps * np.abs(predicted)
    return _needed(errors + np.copysign(noise, errors), reach * np.reshape(shape.scale, (-1, 1)))


def _needed(errors: NDArray[Any], reach: Floats) -> Floats:
    """Return the least multiple of ``reach`` that holds all of a row's ``errors``."""
    return np.asarray(np.maximum(-errors / reach[..., 0], errors / reach[..., 1]).max(axis=1))
