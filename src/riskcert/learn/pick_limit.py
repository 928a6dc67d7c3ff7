"""How many rows an estimator may pick, if the user sets no limit.

Picks teach a model that lacks data, but on noisy rows they break as many predictions as they mend,
and each one counts in k. So the loop is first tried on the pre-training rows alone, in a few steps
of picks, and the step that best trades test errors against the bound sets the limit. No counted row
has a say in that, so it costs no beta. Undoing the picks afterwards is a choice on the counted
rows, and costs half of beta.

The constants here were tuned on real tables. No claim depends on them.
"""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from riskcert import bounds
from riskcert.arrays import Floats, Mask
from riskcert.compression import scan
from riskcert.compression.loop import blamed_on
from riskcert.compression.targets import each_score
from riskcert.errors import RiskcertError
from riskcert.learn.cross_validation import (
    CrossValidation,
    Fold,
    cross_validate,
    evaluate_folds,
    guess_k,
    resolve_auto,
)
from riskcert.learn.learner import Guarded, NoModel
from riskcert.learn.plan import LoopPlan
from riskcert.learn.pretraining import Split
from riskcert.learn.result import Learned
from riskcert.process import global_generators_borrowed
from riskcert.samples.block import NO_INDICES

# Runs the loop under a plan, with these notes for its certificate.
RunLoop = Callable[[LoopPlan, list[str]], Learned]

_FOLDS = 3
# A trial picks as many rows as its first model fails on, in this many equal steps.
_STEPS = 4
# With fewer pre-training samples there is no trial.
_LEAST_SAMPLES = 30
# A trial with fewer test errors cannot show that picks are useless.
_LEAST_ERRORS = 30
# Once the first models have made this many test errors, no more folds are tried.
_ENOUGH_ERRORS = 300
# Below this share of pre-training, the real run picks from far more rows than a trial can.
_SMALL_SHARE = 0.4
# Where no trial sets the limit: this share of the counted samples, and at least this many.
_DEFAULT_PICKED_SHARE = 0.08
_LEAST_LIMIT = 20

# A bound that is 1% looser must buy this many percent fewer test errors.
_PRICE_OF_LOOSENING = 1.25
# Picks may raise the logarithm of the bound by this much, which is about 13%.
_MOST_LOOSENING = 0.125
# They must lower the logarithm of the test errors by this much, which is about 3%.
_LEAST_GAIN = 0.03
# Picks are undone if their bound ends above this multiple of the hold-out's.
_LOOSEST_KEPT = 1.1

_NO_GAIN = "On the pre-training rows, picks did not improve the model enough, so none were made."
_UNDONE = "Picks loosened the bound by more than a tenth, so the model from before them was kept."
_ONE_CLASS = "The pre-training rows hold one class, so rows of the others had to be picked."

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Trial:
    """The loop's course on pre-training rows, summed over folds. Entry i is after i steps of picks.

    Attributes:
        errors: Failures among the test rows, which were neither trained on nor picked from.
        score_sums: The sum of those rows' scores. For a regressor it rises with the mean error.
        ks: Picks plus remaining violators.
        tested: How many test samples there were.
    """

    errors: Floats
    score_sums: Floats
    ks: Floats
    tested: int

    @property
    def gain(self) -> Floats:
        """The fall in the logarithm of the errors, fitted by a curve of diminishing returns."""
        return -_fit_log_change(self.errors, np.arange(_STEPS + 1) ** 0.75)

    @property
    def shows_no_gain(self) -> bool:
        """Whether there were enough errors to tell, and picks hardly lowered them."""
        return bool(self.errors[0] >= _LEAST_ERRORS and self.gain[-1] < _LEAST_GAIN)


def run_with_pick_limit(
    plan: LoopPlan, split: Split, learner: Guarded, run: RunLoop, *, classify: bool
) -> tuple[Learned, CrossValidation | None]:
    """Return the result of ``run`` under a limit, and the cross-validation that guessed its k."""
    has_no_limit = plan.max_picks is None and not plan.checkpoints
    if has_no_limit and split.counted.have_shares and len(split.pretraining):
        # Picks could see only one row of each group, where a hold-out is judged on them all.
        plan = plan.without_picks()
    if plan.method == "holdout" and classify and _needs_another_class(split, learner):
        plan = replace(plan, method="p2l", max_picks=_LEAST_LIMIT, batch=_LEAST_LIMIT // _STEPS)
        return run(plan, [_ONE_CLASS]), None

    validation, may_undo = None, False
    if plan.max_picks is None and not plan.checkpoints and split.share:
        trial = _try_picking(split, learner)
        if trial is not None and split.share >= _SMALL_SHARE:
            limit, validation = _best_limit(trial, split, learner, plan.beta, classify)
            may_undo = True
        elif trial is not None and trial.shows_no_gain:
            limit = 0
        else:
            limit = _default_limit(len(split.counted), split.share)
        if limit == 0:
            return run(plan.without_picks(), [_NO_GAIN]), None
        plan = replace(plan, max_picks=limit)

    if validation is None and plan.has_auto:
        validation = cross_validate(split, learner)
    result = run(resolve_auto(plan, split, validation), [])
    return (_undo_if_looser(result, plan, run) if may_undo else result), validation


def _undo_if_looser(picked: Learned, plan: LoopPlan, run: RunLoop) -> Learned:
    """Return ``picked``, or the hold-out if its bound is much tighter. The two share beta."""
    certificate = picked.certificate.among(2)
    holdout_risk = bounds.holdout(picked.path.violators[0], certificate.n, plan.beta / 2)
    if certificate.risk <= _LOOSEST_KEPT * holdout_risk:
        return replace(picked, certificate=certificate)
    holdout = run(plan.without_picks(), [_UNDONE])
    certificate = replace(holdout.certificate.among(2), settings=certificate.settings)
    return replace(holdout, certificate=certificate)


def _best_limit(
    trial: _Trial, split: Split, learner: Guarded, beta: float, classify: bool
) -> tuple[int, CrossValidation | None]:
    """Return the number of picks that best trades test errors against the bound."""
    n = len(split.counted)
    k = guess_k(int(trial.errors[0]), trial.tested, n, split)
    # Even at the same k, the compression bound is above the hold-out's.
    ratio_at_same_k = bounds.compression(k, n, beta, expected_k=k) / bounds.holdout(k, n, beta)
    steps = np.arange(_STEPS + 1.0)
    loosening = math.log(ratio_at_same_k) + _fit_log_change(trial.ks, steps, steps**2)
    net_gain = trial.gain - _PRICE_OF_LOOSENING * loosening - _LEAST_GAIN
    # The gain of a single step cannot be told from noise.
    allowed = (steps > 1) & (loosening <= _MOST_LOOSENING)
    if not classify:
        # Picks may bring more rows within the tolerance and yet raise the mean error.
        allowed &= trial.score_sums <= trial.score_sums[0]
    if (best := int(np.where(allowed, net_gain, 0).argmax())) == 0:
        return 0, None
    # A cross-validation trains on more rows than the trial did, so it predicts k better.
    if validation := cross_validate(split, learner, _ENOUGH_ERRORS // _FOLDS):
        k = guess_k(len(validation.failed), len(validation.tested), n, split)
    return math.ceil(best / _STEPS * k), validation


def _fit_log_change(counts: Floats, *basis: ArrayLike) -> Floats:
    """Return log(count / first count), smoothed by a least-squares fit of the ``basis`` curves."""
    curves, change = np.column_stack(basis), np.log((counts + 0.5) / (counts[0] + 0.5))
    return np.asarray(curves @ np.linalg.lstsq(curves, change)[0])


def _default_limit(n: int, share: float) -> int:
    """Return a limit that grows as the pre-training ``share`` falls, leaving more to be learnt."""
    return max(_LEAST_LIMIT, int(min(_DEFAULT_PICKED_SHARE * n * max(1, 1 / share - 1), n)))


def _try_picking(split: Split, learner: Guarded) -> _Trial | None:
    """Return a trial of the loop, or None if the rows are too few for it or for the learner."""
    if len(split.pretraining) < _LEAST_SAMPLES:
        return None
    totals, tested = np.zeros((_STEPS + 1, 3)), 0
    try:
        for fold, steps in evaluate_folds(split, _trial_masks(split), partial(_pick_in, learner)):
            if steps is None:
                return None
            totals += steps
            tested += len(fold.held_out)
            _log.info("pre-training: errors by step of picks %s", totals[:, 0])
            if totals[0, 0] >= _ENOUGH_ERRORS:
                break
    except RiskcertError as error:
        # If the learner fails in the real run too, that run reports it with its round.
        _log.info("pre-training: no trial of picks. %s", error)
        return None
    return _Trial(totals[:, 0], totals[:, 1], totals[:, 2], tested)


def _trial_masks(split: Split) -> Iterator[tuple[Mask, Mask]]:
    """Yield each fold's training and test samples. The loop picks from those in between."""
    count = len(split.pretraining)
    trained_share = (1 - 1 / _FOLDS) * max(1 - split.counted_share, 0.5)
    for fold in range(_FOLDS):
        # The samples are in random order. Each fold rotates them, and then cuts at fixed places.
        place = ((np.arange(count) + 0.5) / count + fold / _FOLDS) % 1
        yield place >= 1 - trained_share, place < 1 / _FOLDS


def _pick_in(learner: Guarded, fold: Fold) -> list[tuple[int, float, int]] | None:
    """Return the test errors, the sum of scores and k after each step; None if no model fits."""
    steps: list[tuple[int, float, int]] = []
    picked, model = NO_INDICES, None
    while len(steps) <= _STEPS:
        model = learner.fit(fold.split.for_fit(picked), model)
        if isinstance(model, NoModel):
            _log.info("pre-training: no trial of picks, since %s", model.reason)
            return None
        worst = scan(fold.split.counted.without(picked), learner.score, model)
        scores = each_score(fold.held_out, learner.score, model)
        if not steps:
            batch = math.ceil(worst.violators / _STEPS)
        errors = int(np.count_nonzero(~(scores <= 0)))
        steps.append((errors, np.nansum(scores), len(picked) + worst.violators))
        if worst.violators == 0:
            break
        picked = np.append(picked, worst.ids[:batch])
    # With no violator left, further steps would change nothing.
    return steps + steps[-1:] * (_STEPS + 1 - len(steps))


def _needs_another_class(split: Split, learner: Guarded) -> bool:
    """Return whether the pre-training rows hold one class, and the estimator cannot fit that."""
    y = split.rows[1]
    if len(y) == 0 or (y != y[0]).any():
        return False
    with global_generators_borrowed(), blamed_on("fit", 0):
        return isinstance(learner.fit(split.for_fit(), None), NoModel)
