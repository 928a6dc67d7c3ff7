"""The samples that are not counted, and the settings that may be learnt from them."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riskcert.certificate import Wording
from riskcert.compression import scan
from riskcert.compression.loop import blamed_on
from riskcert.errors import InputError, RiskcertError, UnsoundError, bad_argument
from riskcert.learn.learner import Guarded, global_generators_restored
from riskcert.learn.plan import Plan
from riskcert.samples import Samples, admit, as_samples, batches, set_aside
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES
from riskcert.samples.overlap import shared_rows, sketch
from riskcert.samples.splits import share_of

_GIVEN_ROWS = Wording(
    "independent-pretraining",
    "The pre-training samples, given apart, are independent of the counted ones.",
)

_ENOUGH_FAILURES = 20
_ENOUGH_UNSEEN = 10_000
_FOLDS = 5
_ROUNDS_AIMED_AT = 8

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Split:
    """Pre-training samples, which shape the model freely, and counted ones.

    Attributes:
        rows: The pre-training rows.
        pretraining: Those rows as samples.
        counted: The samples behind the certificate.
        share: The share that was drawn for pre-training, or None if the user gave the rows.
        by_row: Arguments for ``fit``, such as weights, with a value for each of the user's rows.
        pretraining_by_row: The same arguments for ``rows``.
    """

    rows: Batch
    pretraining: Samples
    counted: Samples
    share: float | None
    by_row: dict[str, Any] = field(default_factory=dict)
    pretraining_by_row: dict[str, Any] = field(default_factory=dict)

    @property
    def counted_share(self) -> float:
        """Which share of the user's samples is counted."""
        return 1 - (self.share or 0)

    @property
    def assumptions(self) -> list[str]:
        """What a certificate assumes of the split."""
        return [_GIVEN_ROWS] * (self.share is None)

    @property
    def notes(self) -> list[str]:
        """What a certificate says of the split."""
        spent, unit = len(self.pretraining), self.pretraining.unit
        return [f"{spent:,} further {unit}s went to pre-training."] * (spent > 0)

    def training_rows(self, picked: Indices = NO_INDICES) -> Batch:
        """Return a new batch of the pre-training rows and then the ``picked`` samples' rows."""
        rows = self.counted.take(picked)
        return batches.concatenate([self.rows, rows]) if len(self.pretraining) else rows

    def for_fit(self, picked: Indices = NO_INDICES) -> Batch:
        """Return `training_rows`, and as a last part their arguments for ``fit``, if any."""
        if not self.by_row:
            return self.training_rows(picked)
        own = batches.take(self.by_row, self.counted.rows(picked))
        return *self.training_rows(picked), batches.concatenate([self.pretraining_by_row, own])

    def within(self, trains: NDArray[np.bool_], counts: NDArray[np.bool_]) -> "Split":
        """Return a split of the pre-training samples, which ``trains`` and ``counts`` mark."""
        samples, ids = self.pretraining, np.flatnonzero(trains)
        counted = samples.without(np.flatnonzero(~counts))
        return _split_of(samples, ids, counted, self.share, self.pretraining_by_row)


def _split_of(
    samples: Samples, ids: Indices, counted: Samples, share: float | None, by_row: dict[str, Any]
) -> Split:
    rows, is_grouped = samples.take(ids), samples.unit == "group" and len(ids) > 0
    pretraining = as_samples(
        rows, groups=np.repeat(ids, samples.sizes(ids)) if is_grouped else None
    )
    return Split(rows, pretraining, counted, share, by_row, batches.take(by_row, samples.rows(ids)))


def split_samples(
    data: Batch,
    share: float,
    given: Batch | None,
    *,
    groups: ArrayLike | None,
    n_jobs: int | None,
    independent: bool,
    seed: int,
    by_row: dict[str, Any] | None = None,
) -> Split:
    """Set a random ``share`` of ``data`` aside for pre-training, unless such rows are ``given``."""
    if not isinstance(share, Real) or not 0 <= share < 1:
        raise bad_argument("pretrain", "a share of the samples, from 0 and below 1", share)
    samples = admit(data, groups=groups, n_jobs=n_jobs, independent=independent)
    if given is not None:
        rows = _in_memory(given, like=samples)
        _refuse_overlap(rows, samples)
        return Split(rows, as_samples(rows), samples, None)
    ids, counted = set_aside(samples, share_of(samples, share), seed)
    return _split_of(samples, ids, counted, float(share), by_row or {})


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
    if shared := shared_rows(sketch(rows, batches.count(rows)), samples):
        raise UnsoundError(
            f"{shared:,} pre-training rows are also among the counted samples, so the model "
            "would be judged on rows that it has seen. Pass each row in one place only."
        )


@dataclass(frozen=True)
class CrossValidation:
    """A cross-validation on the pre-training samples.

    Attributes:
        tested: The samples that were scored by a model that had not seen them.
        failed: Those of them that violate.
    """

    tested: Indices
    failed: Indices


def _folds(split: Split, learner: Guarded) -> Iterator[tuple[Indices, Samples, Any]]:
    """Yield each fold of the pre-training samples, and a model of the others."""
    ids = np.arange(len(split.pretraining))
    for fold in range(min(_FOLDS, len(ids)) if len(ids) > 1 else 0):
        held = ids % _FOLDS == fold
        inner = split.within(~held, held)
        yield ids[held], inner.counted, learner.fit(inner.for_fit(), None)


def _cross_validate(split: Split, learner: Guarded, enough: int) -> CrossValidation:
    """Cross-validate on the pre-training samples, fold by fold until ``enough`` have failed."""
    found = CrossValidation(NO_INDICES, NO_INDICES)
    with global_generators_restored(), blamed_on("cross-validation", 0):
        for ids, held, model in _folds(split, learner):
            failed = scan(held, learner.score, model).ids
            found = CrossValidation(np.append(found.tested, ids), np.append(found.failed, failed))
            _log.info("pre-training: %d of %d held out fail", len(found.failed), len(found.tested))
            if len(found.failed) >= enough:
                break
    return found


@dataclass(frozen=True)
class Unseen:
    """Uncounted ``rows``, with the ``answers`` of a model that had not seen them."""

    rows: Batch
    answers: NDArray[Any]


def cross_predict(
    split: Split, learner: Guarded, answer: Callable[[Any, Batch], Any]
) -> Unseen | None:
    """Return pre-training rows with the ``answer`` of their fold's model, where that has one."""
    found = []
    with global_generators_restored(), blamed_on("cross-validation", 0):
        for ids, held, model in _folds(split, learner):
            if (answers := answer(model, held.take(ids))) is not None:
                found.append((held.take(ids), answers))
            if sum(len(answers) for _, answers in found) >= _ENOUGH_UNSEEN:
                break
    return Unseen(*batches.concatenate(found)) if found else None


def cross_validate_if_needed(split: Split, learner: Guarded, plan: Plan) -> CrossValidation | None:
    """Return what `informed` needs."""
    return cross_validate(split, learner) if plan.needs_cross_validation else None


def cross_validate(
    split: Split, learner: Guarded, enough: int = _ENOUGH_FAILURES
) -> CrossValidation | None:
    """Return a cross-validation. A learner that fails here is left to fail in its round."""
    try:
        return _cross_validate(split, learner, enough)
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
