"""The samples that are not counted, and the settings that may be learnt from them."""

import logging
import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskcert import bounds
from riskcert.compression import scan
from riskcert.compression.loop import blamed_on
from riskcert.compression.violators import Scores
from riskcert.errors import InputError, RiskcertError, UnsoundError, bad_argument
from riskcert.learn.learner import Guarded, global_generators_restored
from riskcert.learn.plan import Plan
from riskcert.samples import Samples, admit, as_samples, batches, set_aside
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES, Block
from riskcert.samples.keys import Keys, row_keys
from riskcert.samples.splits import share_of

ENOUGH_FAILURES = 20
_FOLDS = 5
_ROUNDS_AIMED_AT = 8
_FALSE_ALARM = 1e-4

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Split:
    """Pre-training samples, which shape the model freely, and counted ones.

    Attributes:
        rows: The pre-training rows.
        pretraining: Those rows as samples.
        counted: The samples behind the certificate.
        share: The share that was drawn for pre-training, or None if the user gave the rows.
    """

    rows: Batch
    pretraining: Samples
    counted: Samples
    share: float | None

    def training_rows(self, picked: Batch) -> Batch:
        """Return a new batch of the pre-training rows and then the ``picked`` ones."""
        return batches.concatenate([self.rows, picked]) if len(self.pretraining) else picked


def split_samples(
    data: Batch,
    share: float,
    given: Batch | None,
    *,
    groups: ArrayLike | None,
    n_jobs: int | None,
    independent: bool,
    seed: int,
) -> Split:
    """Set a random ``share`` of ``data`` aside for pre-training, unless such rows are ``given``."""
    if not isinstance(share, Real) or not 0 <= share < 1:
        raise bad_argument("pretrain", "a share of the samples, from 0 and below 1", share)
    samples = admit(data, groups=groups, n_jobs=n_jobs, independent=independent)
    if given is not None:
        rows = _in_memory(given, like=samples)
        _refuse_overlap(rows, samples)
        return Split(rows, as_samples(rows), samples, None)
    count = share_of(samples, share)
    ids, counted = set_aside(samples, count, seed)
    rows = samples.take(ids)
    labels = None if groups is None or count == 0 else np.repeat(ids, samples.sizes(ids))
    return Split(rows, as_samples(rows, groups=labels), counted, float(share))


def _in_memory(given: Batch, like: Samples) -> Batch:
    source, empty = as_samples(given), like.take(NO_INDICES)
    rows = source.take(np.arange(len(source)))
    needs = "The pre-training samples need the same form and columns as the others"
    try:
        joined = batches.concatenate([empty, rows])
    except Exception as error:
        raise InputError(f"{needs}: {error}") from error
    # pandas fills in the columns that one side lacks.
    widths = _column_counts(joined)
    if widths != _column_counts(empty) or _column_counts(rows) not in ([], widths):
        raise InputError(f"{needs}.")
    return joined


def _column_counts(batch: Batch) -> list[int]:
    leaves = batches.leaves(batch)
    return [leaf.shape[1] for leaf in leaves if batches.is_a(leaf, "pandas", "DataFrame")]


def _refuse_overlap(rows: Batch, samples: Samples) -> None:
    """Refuse pre-training rows that recur in ``samples`` more often than chance allows."""
    given, counted = row_keys(rows), np.concatenate(samples.fold(_keys_of, list.__add__))
    for visitors, hosts in [(given, counted), (counted, given)]:
        keys, copies = np.unique(hosts, return_counts=True)
        shared = int(np.isin(keys[copies == 1], visitors).sum())
        # By Good and Turing, a new row meets a lone row about as often as rows stand in pairs.
        chance = bounds.holdout(2 * np.sum(copies == 2), len(hosts), _FALSE_ALARM)
        if shared and bounds.holdout_interval(shared, len(visitors), _FALSE_ALARM)[0] > chance:
            raise UnsoundError(
                f"{shared:,} pre-training rows are also among the counted samples, so the model "
                "would be judged on rows that it has seen. Pass each row in one place only."
            )


def _keys_of(block: Block) -> list[Keys]:
    return [block.keys() if block.edges is None else row_keys(block.batch)]


@dataclass(frozen=True)
class CrossValidation:
    """A cross-validation on the pre-training samples.

    Attributes:
        tested: The samples that were scored by a model that had not seen them.
        failed: Those of them that violate.
        scores: By how much.
    """

    tested: Indices
    failed: Indices
    scores: Scores

    def above(self, threshold: float) -> "CrossValidation":
        """Return the outcome if only scores above ``threshold`` are failures."""
        still = self.scores > threshold
        return CrossValidation(self.tested, self.failed[still], self.scores[still])


def cross_validate(
    split: Split, learner: Guarded, enough: float = ENOUGH_FAILURES
) -> CrossValidation:
    """Cross-validate on the pre-training samples, fold by fold until ``enough`` have failed."""
    samples, found = split.pretraining, CrossValidation(NO_INDICES, NO_INDICES, np.empty(0))
    ids = np.arange(len(samples))
    for fold in range(min(_FOLDS, len(ids)) if len(ids) > 1 else 0):
        held = ids % _FOLDS == fold
        with global_generators_restored(), blamed_on("cross-validation", 0):
            model = learner.fit(samples.take(ids[~held]), None)
            worst = scan(samples.without(ids[~held]), learner.score, model)
        found = CrossValidation(
            np.append(found.tested, ids[held]),
            np.append(found.failed, worst.ids),
            np.append(found.scores, worst.scores),
        )
        _log.info("pre-training: %d of %d held out fail", len(found.failed), len(found.tested))
        if len(found.failed) >= enough:
            break
    return found


def cross_validate_if_needed(split: Split, learner: Guarded, plan: Plan) -> CrossValidation | None:
    """Return what `informed` needs. A learner that fails here is left to fail in its round."""
    if not plan.needs_cross_validation:
        return None
    try:
        return cross_validate(split, learner)
    except RiskcertError as error:
        _log.info("pre-training: no guess of k. %s", error)
        return None


def informed(plan: Plan, split: Split, validation: CrossValidation | None) -> Plan:
    """Return ``plan`` with numbers for the settings that were left to the pre-training samples."""
    numbers: dict[str, Any] = {"batch": 1, "expected_k": None}
    if validation is not None and len(validation.tested):
        failed, tested = len(validation.failed), len(validation.tested)
        # A share fixes the ratio of the two parts. Given rows do not, and picks must not follow n.
        size = len(split.pretraining if split.share is None else split.counted)
        numbers = {
            "batch": max(1, failed * size // (tested * _ROUNDS_AIMED_AT)),
            "expected_k": guess_k(failed, tested, len(split.counted), split),
        }
    return replace(
        plan, **{name: numbers[name] for name in numbers if getattr(plan, name) == "auto"}
    )


def guess_k(failed: int, tested: int, n: int, split: Split) -> int:
    """Return the k to expect among ``n`` counted samples, if ``failed`` of ``tested`` did.

    Failures that are noise grow in step with n. Those that a pick cures grow with its logarithm.
    Nothing tells which these are, so this is the geometric mean of the two.
    """
    ratio = len(split.counted) / len(split.pretraining)
    return min(n, math.ceil(max(failed, 0.5) / tested * n * math.sqrt(math.log1p(ratio) / ratio)))
