"""The goal of a regressor with a tolerance: a bound on how often its error is larger."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Floats
from riskcert.bounds.checks import check_tolerance
from riskcert.certificate.wording import BEYOND_TOLERANCE, NEW_CASE
from riskcert.errors import bad_argument
from riskcert.learn.goals.base import CertifiedPredictor, Goal
from riskcert.learn.learner import NoModel
from riskcert.learn.predictors import Intervals, worst_output
from riskcert.learn.pretraining import Split
from riskcert.learn.sources import Criterion, ModelSource
from riskcert.learn.supervised import predict_values
from riskcert.samples.labelled import Labelled


class ToleranceGoal(Goal):
    """Bounds the probability of an error beyond a given tolerance, by picks or a hold-out."""

    def certify(self, source: ModelSource, split: Split, y: NDArray[Any]) -> CertifiedPredictor:
        tolerance = _check_tolerances(self.options.tolerance, y)
        case = NEW_CASE[split.counted.case]
        criterion = Criterion(
            BEYOND_TOLERANCE.filled(case=case, tolerance=np.asarray(tolerance).tolist()),
            partial(_excess_error, tolerance),
            probes=(predict_values,),
            tolerance=tolerance if isinstance(tolerance, float) else None,
        )
        learned, _ = source.run_loop(split, criterion)
        intervals = Intervals(learned.model, tolerance)
        return CertifiedPredictor(learned.model, intervals, learned.certificate)


def _check_tolerances(tolerance: Any, y: NDArray[Any]) -> float | Floats:
    """Return one tolerance, or one for each column of ``y``."""
    if np.ndim(tolerance) == 0 or y.ndim == 1:
        return check_tolerance(tolerance)
    if len(tolerance) != y.shape[1]:
        raise bad_argument("tolerance", f"one number, or one for each of {y.shape[1]}", tolerance)
    return np.array(list(map(check_tolerance, tolerance)))


def _excess_error(tolerance: float | Floats, model: Any, rows: Labelled) -> Floats:
    """Return by how much each row's worst prediction misses, beyond ``tolerance``."""
    y = rows[1]
    if isinstance(model, NoModel):
        return np.full(len(y), np.inf)
    return worst_output(np.abs(predict_values(model, rows) - y) - tolerance)
