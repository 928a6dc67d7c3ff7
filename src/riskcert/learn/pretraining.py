"""The split of the user's samples into those that pre-train and those that are counted."""

from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskcert.arrays import Mask
from riskcert.certificate import Wording
from riskcert.certificate.record import Per
from riskcert.errors import InputError, UnsoundError, bad_argument
from riskcert.samples import Samples, admit, as_samples, batches, set_aside
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES
from riskcert.samples.overlap import shared_rows, sketch
from riskcert.samples.splits import share_of

_GIVEN_ROWS = Wording(
    "independent-pretraining",
    "The pre-training samples, given apart, are independent of the counted ones.",
)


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
        row_numbers: The number of each of ``rows`` among the user's, unless they were given apart.
    """

    rows: Batch
    pretraining: Samples
    counted: Samples
    share: float | None
    by_row: dict[str, Any] = field(default_factory=dict)
    pretraining_by_row: dict[str, Any] = field(default_factory=dict)
    row_numbers: Indices = field(default_factory=lambda: NO_INDICES)

    @property
    def counted_share(self) -> float:
        """The share of the user's samples that is counted."""
        return 1 - (self.share or 0)

    @property
    def assumptions(self) -> list[str]:
        """What a certificate assumes of the split."""
        return [_GIVEN_ROWS] if self.share is None else []

    @property
    def notes(self) -> list[str]:
        """What a certificate says of the split."""
        count, unit = len(self.pretraining), self.pretraining.unit
        return [f"{count:,} further {unit}s went to pre-training."] if count else []

    def training_rows(self, picked: Indices = NO_INDICES) -> Batch:
        """Return a new batch of the pre-training rows and then the ``picked`` samples' rows."""
        rows = self.counted.take(picked)
        return batches.concatenate([self.rows, rows]) if len(self.pretraining) else rows

    def for_fit(self, picked: Indices = NO_INDICES) -> Batch:
        """Return `training_rows`; if there are ``by_row`` arguments, as (X, y, arguments)."""
        if not self.by_row:
            return self.training_rows(picked)
        of_picks = batches.take(self.by_row, self.counted.rows(picked))
        return *self.training_rows(picked), batches.concatenate([self.pretraining_by_row, of_picks])

    def within(self, trains: Mask, counts: Mask) -> "Split":
        """Return a split of the pre-training samples alone, for a cross-validation."""
        samples, ids = self.pretraining, np.flatnonzero(trains)
        counted = samples.without(np.flatnonzero(~counts))
        return _make_split(samples, ids, counted, self.share, self.pretraining_by_row)


def _make_split(
    samples: Samples, ids: Indices, counted: Samples, share: float | None, by_row: dict[str, Any]
) -> Split:
    rows, is_grouped = samples.take(ids), samples.unit == "group" and len(ids) > 0
    pretraining = as_samples(rows)
    if is_grouped:
        pretraining = as_samples(rows, groups=np.repeat(ids, samples.sizes(ids)), per=samples.per)
    numbers = samples.rows(ids)
    return Split(rows, pretraining, counted, share, by_row, batches.take(by_row, numbers), numbers)


def split_samples(
    data: Batch,
    share: float,
    given: Batch | None,
    *,
    groups: ArrayLike | None,
    per: Per,
    n_jobs: int | None,
    independent: bool,
    seed: int,
    by_row: dict[str, Any] | None = None,
    by: str | int | None = None,
) -> Split:
    """Return a split that pre-trains on the ``given`` rows, or else on a random ``share``."""
    if not isinstance(share, Real) or not 0 <= share < 1:
        raise bad_argument("pretrain", "a share of the samples, from 0 and below 1", share)
    samples = admit(data, groups=groups, per=per, n_jobs=n_jobs, independent=independent, by=by)
    if given is not None:
        rows = _load_like(given, like=samples)
        _refuse_overlap(rows, samples)
        return Split(rows, as_samples(rows), samples, None)
    ids, counted = set_aside(samples, share_of(samples, share), seed)
    return _make_split(samples, ids, counted, float(share), by_row or {})


def _load_like(given: Batch, like: Samples) -> Batch:
    """Return the ``given`` rows in memory, in the same kind of container as ``like``."""
    source, empty = as_samples(given), like.take(NO_INDICES)
    rows = source.take(np.arange(len(source)))
    needs = "The pre-training samples need the same form and columns as the others"
    try:
        joined = batches.concatenate([empty, rows])
    except Exception as error:
        raise InputError(f"{needs}: {error}") from error
    # pandas joins frames with different columns without complaint, so count them.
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
