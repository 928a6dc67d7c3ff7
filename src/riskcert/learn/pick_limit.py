"""How far an estimator picks, which a cross-validation of the loop on pre-training rows decides.

Picks teach a model that lacks data, but on noisy rows they break as many predictions as they mend,
and each one counts in k. No counted row has a say here, so the limit costs no beta. Undoing the
picks is a choice on the counted rows, and costs half.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riskcert import bounds
from riskcert.compression import scan
from riskcert.compression.loop import blamed_on
from riskcert.compression.targets import each_score
from riskcert.errors import LearnerError, RiskcertError
from riskcert.learn.learner import Guarded, NoModel, global_generators_restored
from riskcert.learn.plan import Plan
from riskcert.learn.pretraining import (
    CrossValidation,
    Split,
    cross_validate,
    cross_validate_if_needed,
    guess_k,
    informed,
)
from riskcert.learn.result import Learned
from riskcert.samples.block import NO_INDICES

# From a plan, and notes for the certificate, to the result.
Run = Callable[[Plan, list[str]], Learned]

_FOLDS, _STEPS = 3, 4
_LEAST_SAMPLES, _TELLING_FAILURES, _ENOUGH_FAILURES = 30, 30, 300
# In logarithms: what a looser bound costs in errors, how loose it may get, and the least net gain.
_PRICE_OF_BOUND, _LOOSEST, _LEAST_GAIN = 1.25, 0.125, 0.03
# Picks are undone if their bound ends above this multiple of the hold-out's.
_LOOSEST_KEPT = 1.1
# Under this share, the counted rows outnumber any that a cross-validation could pick from.
_SMALL_SHARE = 0.4
_PICKED_SHARE, _LEAST_LIMIT = 0.08, 20

_NO_GAIN = "On the pre-training rows, picks did not improve the model enough, so none were made."
_UNDONE = "Picks loosened the bound by more than a tenth, so the model from before them was kept."
_ONE_CLASS = "The pre-training rows hold one class, so rows of the others had to be picked."

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Curves:
    """Sums over the folds, with an entry for each step of picks from none.

    Attributes:
        errors: Failures among rows that were neither trained on nor picked from.
        sizes: Those rows' scores. For a regressor they rise with the mean error.
        ks: Picks and remaining violators.
        tested: How many samples ``errors`` counts among.
    """

    errors: NDArray[np.float64]
    sizes: NDArray[np.float64]
    ks: NDArray[np.float64]
    tested: int


def run_to_limit(
    plan: Plan, split: Split, learner: Guarded, run: Run, *, classify: bool
) -> tuple[Learned, CrossValidation | None]:
    """Call ``run`` with a limit, unless the user set one. Also return what guessed k."""
    notes, validation, may_fall_back = [], None, False
    if plan.method == "holdout" and classify and _needs_another_class(split, learner):
        plan = replace(plan, method="p2l", max_picks=_LEAST_LIMIT, batch=_LEAST_LIMIT // _STEPS)
        notes = [_ONE_CLASS]
    elif plan.max_picks is None and not plan.checkpoints and split.share:
        curves = _cross_validated(split, learner)
        if curves is None or split.share < _SMALL_SHARE:
            limit = 0 if curves and _shows_no_gain(curves) else _generous_limit(split, split.share)
        else:
            limit, validation = _best_limit(curves, split, learner, plan.beta, classify)
            may_fall_back = True
        if limit == 0:
            return run(plan.without_picks(), [_NO_GAIN]), None
        plan = replace(plan, max_picks=limit)
    validation = validation or cross_validate_if_needed(split, learner, plan)
    result = run(informed(plan, split, validation), notes)
    return _or_holdout(result, plan, run) if may_fall_back else result, validation


def _or_holdout(picked: Learned, plan: Plan, run: Run) -> Learned:
    """Go back to the first model if the picks cost too much. The two share beta."""
    made = picked.certificate.among(2)
    unpicked = bounds.holdout(picked.path.violators[0], made.n, plan.beta / 2)
    if made.risk <= _LOOSEST_KEPT * unpicked:
        return replace(picked, certificate=made)
    first = run(plan.without_picks(), [_UNDONE])
    return replace(first, certificate=replace(first.certificate.among(2), settings=made.settings))


def _best_limit(
    curves: _Curves, split: Split, learner: Guarded, beta: float, classify: bool
) -> tuple[int, CrossValidation | None]:
    """Return the number of picks that best trades test errors against the bound."""
    n = len(split.counted)
    k = guess_k(int(curves.errors[0]), curves.tested, n, split)
    # Even at the same k, the compression bound is above the hold-out's.
    handicap = bounds.compression(k, n, beta, expected_k=k) / bounds.holdout(k, n, beta)
    steps = np.arange(_STEPS + 1.0)
    gain = _gain(curves)
    loosening = math.log(handicap) + _trend(curves.ks, steps, steps**2)
    worth = gain - _PRICE_OF_BOUND * loosening - _LEAST_GAIN
    # One step is too short to tell from noise.
    allowed = (steps > 1) & (loosening <= _LOOSEST) & (classify | (curves.sizes <= curves.sizes[0]))
    if (best := int(np.where(allowed, worth, 0).argmax())) == 0:
        return 0, None
    # Models of most of the pre-training rows tell better how many failures there will be.
    if validation := cross_validate(split, learner, _ENOUGH_FAILURES // _FOLDS):
        k = guess_k(len(validation.failed), len(validation.tested), n, split)
    return math.ceil(best / _STEPS * k), validation


def _gain(curves: _Curves) -> NDArray[np.float64]:
    return -_trend(curves.errors, np.arange(_STEPS + 1) ** 0.75)


def _trend(counts: NDArray[np.float64], *shapes: ArrayLike) -> NDArray[np.float64]:
    """Return the logarithm of each count over the first, smoothed by least squares."""
    basis, change = np.column_stack(shapes), np.log((counts + 0.5) / (counts[0] + 0.5))
    return np.asarray(basis @ np.linalg.lstsq(basis, change)[0])


def _shows_no_gain(curves: _Curves) -> bool:
    return bool(curves.errors[0] >= _TELLING_FAILURES and _gain(curves)[-1] < _LEAST_GAIN)


def _generous_limit(split: Split, share: float) -> int:
    """The smaller the share for pre-training, the more there is for picks to teach."""
    n = len(split.counted)
    return max(_LEAST_LIMIT, int(min(_PICKED_SHARE * n * max(1, 1 / share - 1), n)))


def _cross_validated(split: Split, learner: Guarded) -> _Curves | None:
    """Train on one part of the pre-training samples, pick from a second and test on a third."""
    if (count := len(split.pretraining)) < _LEAST_SAMPLES:
        return None
    trained_share = (1 - 1 / _FOLDS) * max(1 - split.counted_share, 0.5)
    totals, tested = np.zeros((_STEPS + 1, 3)), 0
    try:
        with global_generators_restored(), blamed_on("cross-validation", 0):
            for fold in range(_FOLDS):
                # The samples stand in random order.
                place = ((np.arange(count) + 0.5) / count + fold / _FOLDS) % 1
                tests, trains = place < 1 / _FOLDS, place >= 1 - trained_share
                totals += _one_fold(split, learner, trains, tests)
                tested += int(tests.sum())
                _log.info("pre-training: errors by step of picks %s", totals[:, 0])
                if totals[0, 0] >= _ENOUGH_FAILURES:
                    break
    except RiskcertError as error:
        # A learner that fails here is left to fail in its round.
        _log.info("pre-training: no trial of picks. %s", error)
        return None
    return _Curves(totals[:, 0], totals[:, 1], totals[:, 2], tested)


def _one_fold(
    split: Split, learner: Guarded, trains: NDArray[np.bool_], tests: NDArray[np.bool_]
) -> list[tuple[Any, ...]]:
    """Return the errors, scores and k of each step."""
    inner, test = split.within(trains, ~trains & ~tests), split.within(trains, tests).counted
    steps: list[tuple[Any, ...]] = []
    picked, model = NO_INDICES, None
    while len(steps) <= _STEPS:
        if isinstance(model := learner.fit(inner.for_fit(picked), model), NoModel):
            raise LearnerError(model.reason)
        worst = scan(inner.counted.without(picked), learner.score, model)
        scores = each_score(test, learner.score, model)
        if not steps:
            batch = math.ceil(worst.violators / _STEPS)
        steps.append(
            (np.count_nonzero(~(scores <= 0)), np.nansum(scores), len(picked) + worst.violators)
        )
        if worst.violators == 0:
            break
        picked = np.append(picked, worst.ids[:batch])
    return steps + steps[-1:] * (_STEPS + 1 - len(steps))


def _needs_another_class(split: Split, learner: Guarded) -> bool:
    y = split.rows[1]
    if len(y) == 0 or (y != y[0]).any():
        return False
    with global_generators_restored(), blamed_on("fit", 0):
        return isinstance(learner.fit(split.for_fit(), None), NoModel)
