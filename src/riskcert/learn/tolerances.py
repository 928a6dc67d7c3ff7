"""A regressor's tolerance, chosen from the pre-training rows for a target risk."""

import math

import numpy as np

from riskcert import bounds
from riskcert.certificate.display import rounded
from riskcert.errors import InputError
from riskcert.learn.learner import Guarded
from riskcert.learn.plan import Plan
from riskcert.learn.pretraining import ENOUGH_FAILURES, CrossValidation, Split, cross_validate

_STANDARD_ERRORS_SPARED = 1.5


def tolerance_for(
    target_risk: float, split: Split, learner: Guarded, plan: Plan
) -> tuple[float, CrossValidation]:
    """Return a tolerance likely to earn ``target_risk``, and the cross-validation at it.

    ``learner`` scores the size of the error.
    """
    n = len(split.counted)
    allowed = int(bounds.largest_k(n, target_risk, plan.beta / (len(plan.checkpoints) + 1)))
    validation = cross_validate(split, learner, enough=5 * ENOUGH_FAILURES / target_risk)
    tested = len(validation.tested)
    errors = np.append(np.sort(validation.scores)[::-1], 0.0)
    # Both the quantile and k vary, so aim below the k that the target allows.
    spread = math.sqrt(allowed * (1 + n / max(tested, 1)))
    misses = max(0, int((allowed - _STANDARD_ERRORS_SPARED * spread) / n * (tested + 1)) - 1)
    error = float(errors[min(misses, len(errors) - 1)])
    if tested == 0 or not math.isfinite(error):
        raise InputError(
            f"No tolerance follows from {len(split.pretraining):,} pre-training samples: they are "
            "too few to cross-validate on, or the predictions are not finite. Raise pretrain, or "
            "give a tolerance."
        )
    tolerance = float(rounded(error, 3))
    return tolerance, validation.above(tolerance)
