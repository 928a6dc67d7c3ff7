"""The goal of intervals at a target risk: split conformal prediction, with a confidence.

Uncounted rows choose the intervals' proportions: how their width varies from row to row and from
output to output. The counted rows set one factor for all of them, which is an order statistic.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Floats
from riskcert.certificate import Wording
from riskcert.certificate.display import rounded
from riskcert.certificate.wording import BEYOND_TOLERANCE, NEW_CASE
from riskcert.compression import require_rowwise
from riskcert.compression.loop import blamed_on
from riskcert.compression.shares import RowsOf
from riskcert.compression.targets import Target, check_target, each_score
from riskcert.errors import LearnerError, Option, TargetError, bad_argument
from riskcert.learn.event_table import OUTSIDE
from riskcert.learn.events import certify_claim
from riskcert.learn.goals.base import CertifiedPredictor, Goal
from riskcert.learn.goals.proportions import choose_proportions
from riskcert.learn.learner import on_a_copy
from riskcert.learn.predictors import Intervals, as_columns, last_step, may_couple_rows
from riskcert.learn.pretraining import Split
from riskcert.learn.sources import ModelSource
from riskcert.learn.supervised import predict_ends, predict_values
from riskcert.samples import Samples
from riskcert.samples.labelled import Labelled
from riskcert.samples.numbered import Pool, evenly_spaced

_EVENTS = {
    "both": OUTSIDE,
    "upper": Wording(OUTSIDE.id, "{case} lies above its predicted limit"),
    "lower": Wording(OUTSIDE.id, "{case} lies below its predicted limit"),
}
# The mean width is only reported, and so many samples give it to about three digits.
_MEASURED_SAMPLES = 20_000


class IntervalGoal(Goal):
    """Makes the narrowest intervals that a new target falls outside with at most a given risk."""

    @property
    def needs_uncounted_rows(self) -> bool:
        return self.options.width == "auto" and self.options.quantiles is None

    def certify(self, source: ModelSource, split: Split, y: NDArray[Any]) -> CertifiedPredictor:
        risk, counted = check_target("target_risk", self.options.target_risk), split.counted
        side, case = self.options.side, NEW_CASE[counted.case]
        claim = source.holdout_claim(split, _EVENTS[side].filled(case=case), target_risk=risk)
        target = Target(risk, claim.beta, counted_share=split.counted_share, of=f"{counted.unit}s")
        claim = target.claim_threshold(claim, counted)
        unscaled = self._shape(source, split, y, risk)
        with blamed_on("predict", 0):
            intervals = _scale_to_target(unscaled, counted, target)
            measure = "mean_width" if side == "both" else "mean_margin"
            claim = replace(claim, details={measure: _mean_excess(intervals, counted)})
            is_constant = intervals.widths is None and intervals.knots is None
            if is_constant and isinstance(reach := intervals.scale, float):
                if intervals.is_symmetric:
                    # One width for all rows is a tolerance, which the sentence can state.
                    event = BEYOND_TOLERANCE.filled(case=case, tolerance=reach)
                    claim = replace(claim, event=event, tolerance=reach)
                else:
                    claim = replace(claim, details={**claim.details, "reach": reach})
            certificate = certify_claim(claim, intervals, counted)
        return CertifiedPredictor(intervals.model, intervals, certificate)

    def _shape(self, source: ModelSource, split: Split, y: NDArray[Any], risk: float) -> Intervals:
        """Return the intervals up to one factor. No counted row has a say in them."""
        options, limits = self.options, _check_range(self.options.target_range)
        plain = Intervals(source.fixed_model(split), 1.0, side=options.side, target_range=limits)
        if options.quantiles is not None:
            return replace(plain, quantiles=source.fixed_quantiles(split))
        may_vary = options.width == "auto"
        unseen = source.predict_unseen(split, predict_values) if may_vary or y.ndim > 1 else None
        if unseen is None:
            return plain
        with blamed_on("predict", 0):
            return choose_proportions(plain, unseen, risk, may_vary, source.plan.seed)


def _check_range(declared: Any) -> tuple[float, float]:
    try:
        least, most = (None, None) if declared is None else declared
        limits = (
            -math.inf if least is None else float(least),
            math.inf if most is None else float(most),
        )
    except (TypeError, ValueError):
        limits = math.nan, math.nan
    if not limits[0] < limits[1]:
        raise bad_argument("target_range", "(least, greatest), with None for no limit", declared)
    return limits


def _scale_to_target(unscaled: Intervals, counted: Samples, target: Target) -> Intervals:
    """Return the least multiple of these intervals that meets the ``target``."""
    # Our own forest judges each row alone, so only the user's code need be tested.
    is_plain = unscaled.quantiles is None and last_step(unscaled.model) is unscaled.model
    every_row = not is_plain or may_couple_rows(unscaled.model)
    require_rowwise(
        predict_values if is_plain else predict_ends, unscaled, counted, every_row=every_row
    )
    factor = target.threshold(counted, partial(on_a_copy, _factor_for_rows), unscaled)
    if not math.isfinite(factor):
        in_range = (
            () if unscaled.is_symmetric else (", or the truth is outside ", Option("target_range"))
        )
        raise TargetError(
            f"For too many of {len(counted):,} counted {counted.unit}s the prediction is not a "
            "finite number",
            *in_range,
            ", so no interval meets the target.",
        )
    if unscaled.side == "both" and unscaled.quantiles is None:
        factor = max(factor, 0.0)
    # Rounding up keeps the row that set the factor inside its interval, in floats too.
    exact = np.ravel(factor * unscaled.scale)
    scales = [float(rounded(each + 1e-9 * abs(each), 4)) for each in exact]
    return replace(unscaled, scale=scales[0] if len(scales) == 1 else np.array(scales))


def _mean_excess(intervals: Intervals, counted: Samples) -> float:
    """Return the mean `Intervals.excess` of a row, or of each whole group's widest."""
    some, score = (
        Pool(counted, evenly_spaced(counted, _MEASURED_SAMPLES)),
        partial(on_a_copy, _excess),
    )
    each = (
        RowsOf(some).scores(score, intervals)
        if some.have_shares
        else each_score(some, score, intervals)
    )
    return float(each[np.isfinite(each)].mean())


def _excess(intervals: Intervals, rows: Labelled) -> Floats:
    ends = predict_ends(intervals, rows)
    return np.asarray(intervals.excess(ends, as_columns(rows[1])).mean(axis=1))


def _factor_for_rows(intervals: Intervals, rows: Labelled) -> Floats:
    """Return each row's conformal score: the factor that its interval needs to hold the truth."""
    truth, (anchors, reach) = as_columns(rows[1]), intervals.unscaled(rows[0])
    if anchors.shape[:2] != truth.shape:
        raise LearnerError(f"predict must return the shape of y, {rows[1].shape}.")
    return intervals.factors_to_hold(truth, anchors, reach * np.reshape(intervals.scale, (-1, 1)))
