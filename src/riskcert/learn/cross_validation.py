"""Cross-validation on the pre-training samples. It reads no counted sample, so it costs no beta."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Mask
from riskcert.compression import scan
from riskcert.compression.loop import blamed_on
from riskcert.compression.shares import RowsOf
from riskcert.errors import RiskcertError
from riskcert.learn.learner import Guarded
from riskcert.learn.plan import LoopPlan
from riskcert.learn.pretraining import Split
from riskcert.process import global_generators_borrowed
from riskcert.samples import Samples, batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES
from riskcert.samples.splits import for_picking

T = TypeVar("T")

_FOLDS = 5
# This many failures give their rate to within about a quarter, which is enough to guess k.
_ENOUGH_FAILURES = 20
# More out-of-fold predictions than this are not worth the time of another fit.
_ENOUGH_PREDICTIONS = 10_000
# With batch="auto", the expected failures are picked in about this many rounds.
_ROUNDS_AIMED_AT = 8

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fold:
    """One division of the pre-training samples.

    Attributes:
        split: Its pre-training samples train the fold's model. The loop may pick its counted ones.
        held_out: The samples that test the model.
        held_out_ids: Their numbers among the pre-training samples.
    """

    split: Split
    held_out: Samples
    held_out_ids: Indices


@dataclass(frozen=True)
class CrossValidation:
    """The pre-training samples that were ``tested`` out of fold, and those that ``failed``."""

    tested: Indices
    failed: Indices


@dataclass(frozen=True)
class Unseen:
    """Uncounted ``rows``, with the ``answers`` of a model that was not trained on them.

    ``samples_of_rows`` holds the number of each row's sample, which tells its group.
    """

    rows: Batch
    answers: NDArray[Any]
    samples_of_rows: Indices


def evaluate_folds(
    split: Split, masks: Iterable[tuple[Mask, Mask]], evaluate: Callable[[Fold], T]
) -> Iterator[tuple[Fold, T]]:
    """Yield each fold with what ``evaluate`` makes of it. A caller that stops early saves fits.

    ``masks`` marks, for each fold, the pre-training samples that train and those that test.
    """
    for trains, tests in masks:
        held_out = split.pretraining.without(np.flatnonzero(~tests))
        fold = Fold(split.within(trains, ~trains & ~tests), held_out, np.flatnonzero(tests))
        with global_generators_borrowed(), blamed_on("cross-validation", 0):
            result = evaluate(fold)
        yield fold, result


def _k_fold_masks(split: Split) -> list[tuple[Mask, Mask]]:
    count = len(split.pretraining)
    if count < 2:
        return []
    fold_of = np.arange(count) % _FOLDS
    return [(fold_of != fold, fold_of == fold) for fold in range(min(_FOLDS, count))]


def cross_validate(
    split: Split, learner: Guarded, enough: int = _ENOUGH_FAILURES
) -> CrossValidation | None:
    """Return the out-of-fold failures, from as many folds as it takes to find ``enough``.

    If the learner raises, there are none to return. The real run has more rows, and may succeed;
    if it does not, it reports the error with its round.
    """

    def find_failures(fold: Fold) -> Indices:
        held_out = for_picking(fold.held_out, learner.seed)
        return scan(held_out, learner.score, learner.fit(fold.split.for_fit(), None)).ids

    tested = failed = NO_INDICES
    try:
        for fold, failures in evaluate_folds(split, _k_fold_masks(split), find_failures):
            tested, failed = np.append(tested, fold.held_out_ids), np.append(failed, failures)
            _log.info("pre-training: %d of %d held out fail", len(failed), len(tested))
            if len(failed) >= enough:
                break
    except RiskcertError as error:
        _log.info("pre-training: no guess of k. %s", error)
        return None
    return CrossValidation(tested, failed)


def cross_predict(
    split: Split, fit: Callable[[Batch], Any], answer: Callable[[Any, Batch], NDArray[Any] | None]
) -> Unseen | None:
    """Return pre-training rows with out-of-fold answers. A fold whose answer is None is skipped."""

    def answer_held_out(fold: Fold) -> NDArray[Any] | None:
        rows = batches.copied(fold.held_out.take(fold.held_out_ids))
        answers = answer(fit(fold.split.for_fit()), rows)
        return None if answers is None else answers.copy()

    found = []
    for fold, answers in evaluate_folds(split, _k_fold_masks(split), answer_held_out):
        if answers is not None:
            rows = fold.held_out.take(fold.held_out_ids)
            found.append((rows, answers, RowsOf(fold.held_out).samples_of_rows))
        if sum(len(answers) for _, answers, _ in found) >= _ENOUGH_PREDICTIONS:
            break
    return Unseen(*batches.concatenate(found)) if found else None


def resolve_auto(plan: LoopPlan, split: Split, validation: CrossValidation | None) -> LoopPlan:
    """Return ``plan`` with numbers for a ``batch`` and an ``expected_k`` that were "auto"."""
    batch, expected_k = 1, None
    if validation is not None and len(validation.tested):
        failed, tested = len(validation.failed), len(validation.tested)
        # The batch may not depend on n, or leaving out an unpicked sample could change the picks.
        # Under a share, the number of pre-training samples already tells n.
        size = len(split.pretraining if split.share is None else split.counted)
        batch = max(1, failed * size // (tested * _ROUNDS_AIMED_AT))
        expected_k = guess_k(failed, tested, len(split.counted), split)
    return replace(
        plan,
        batch=batch if plan.batch == "auto" else plan.batch,
        expected_k=expected_k if plan.expected_k == "auto" else plan.expected_k,
    )


def guess_k(failed: int, tested: int, n: int, split: Split) -> int:
    """Return the k to expect among ``n`` counted samples, if ``failed`` of ``tested`` did.

    Failures that are noise grow in step with n. Those that a pick cures grow with its logarithm.
    Nothing tells which kind these are, so this is the geometric mean of the two forecasts.
    """
    ratio = len(split.counted) / len(split.pretraining)
    return min(n, math.ceil(max(failed, 0.5) / tested * n * math.sqrt(math.log1p(ratio) / ratio)))
