"""The certificate of a mean loss, for a result that no counted sample has shaped."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskcert import bounds
from riskcert.bounds.checks import check_loss_range
from riskcert.certificate import Claim, MeanEstimate, Wording
from riskcert.compression.last_word import certify_result
from riskcert.compression.results import ValidatingCertificate, taking_x_and_y
from riskcert.compression.violators import Scores, scores_of
from riskcert.errors import InputError, UnsoundError
from riskcert.samples import Samples, as_samples, set_aside
from riskcert.samples.batches import Batch, Indices, count
from riskcert.samples.block import NO_INDICES, Block

LossOf = Callable[[Batch], ArrayLike]

# The cap is part of the claim, so that it stays true if a new loss leaves the declared range.
_EVENTS = {
    "sample": Wording("mean-loss", "the {name} of a new sample, capped at {high:.15g},"),
    "group": Wording(
        "mean-group-loss",
        "the {name}, capped at {high:.15g} and averaged over the rows of a new group,",
    ),
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LossCertificate(ValidatingCertificate):
    """A certificate whose ``risk`` bounds a mean loss, in the loss's own units."""

    @taking_x_and_y
    def validate(  # type: ignore[override]
        self,
        fresh: Any,
        beta: float = 0.01,
        *,
        groups: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> MeanEstimate:
        """Measure the mean of the capped loss on ``fresh`` samples, with an interval."""
        beta, samples = bounds.check_beta(beta), self._fresh(fresh, groups, n_jobs)
        low, high = check_loss_range(self.loss_range)
        losses = _shuffled_losses(samples, self._score, low, high, seed=0)[0]
        event = self.event if samples.unit == self.unit else f"the loss of a new {samples.unit}"
        lower = -bounds.mean_loss(-losses, (-high, -low), beta / 2)
        upper = bounds.mean_loss(losses, (low, high), beta / 2)
        return MeanEstimate(event, float(losses.mean()), len(samples), beta, lower, upper)


def certify_mean_loss(
    samples: Samples,
    loss: LossOf,
    loss_range: ArrayLike,
    *,
    beta: float,
    seed: int = 0,
    name: str = "loss",
    assumptions: Iterable[str] = (),
    wrap: Callable[..., Samples] = as_samples,
) -> LossCertificate:
    """Bound the mean of ``loss`` on a new sample. A group's loss is the mean of its rows' losses.

    Args:
        samples: The counted samples, from `admit`.
        loss: One number for each row of a batch, by the user's own definition, for the very result
            that is certified. NaN counts as the greatest loss.
        loss_range: The least and the greatest loss, declared without looking at the samples.
        beta: The probability that the certificate is wrong.
        seed: With the samples' fingerprint, it draws the order of the bets.
        name: What the sentence calls the loss.
        assumptions: What the method assumes.
        wrap: How ``validate`` numbers fresh data.
    """
    beta, (low, high) = bounds.check_beta(beta), check_loss_range(loss_range)
    losses, out_of_range = _shuffled_losses(samples, loss, low, high, seed)
    if len(out_of_range):
        first = out_of_range[:1]
        values = scores_of(_call_loss, loss, samples.take(first))
        at = np.argmax((values < low) | (values > high))
        raise InputError(
            f"The {name} of row {samples.rows(first)[at]} (from 0) is {values[at]:g}, outside "
            f"the declared range of {low:g} to {high:g}. Cap the {name} at a limit that does not "
            "come from these rows."
        )
    # The user's own loss has just judged every sample, and a mean has no failures to count.
    certificate, _ = certify_result(
        samples,
        lambda rows: np.zeros(count(rows)),
        NO_INDICES,
        Claim(
            assumptions=tuple(assumptions),
            beta=beta,
            event=_EVENTS[samples.unit].filled(name=name, high=high),
            method="hold-out",
            kind="learner",
            theorem="betting",
            loss_range=(low, high),
            losses=losses.tolist(),
        ),
    )
    return LossCertificate.of(certificate, loss, wrap)


def _shuffled_losses(
    samples: Samples, loss: LossOf, low: float, high: float, seed: int
) -> tuple[Scores, Indices]:
    """Return each sample's capped loss, and the samples that needed the cap.

    The order is drawn like a split: bets in the order of a sorted file would make the bound false.
    """
    parts = samples.fold(partial(_losses_in_block, loss, low, high), add)
    ids, losses, out_of_range = map(np.concatenate, zip(*parts, strict=True))
    if not np.array_equal(np.sort(ids), samples.at_ranks(np.arange(len(samples)))):
        raise UnsoundError(
            f"The data should hold {len(samples):,} {samples.unit}s, but a pass over it met "
            f"{len(ids):,}. It changes as it is read: store it, or persist it, first."
        )
    by_id = np.empty(samples.total)
    by_id[ids] = losses
    return by_id[set_aside(samples, len(samples), seed)[0]], ids[out_of_range]


def _losses_in_block(loss: LossOf, low: float, high: float, block: Block) -> list[tuple[Any, ...]]:
    """Return the block's samples, their capped losses, and which of them left the range."""
    raw = scores_of(_call_loss, loss, block.batch) if len(block.ids) else np.empty(0)
    losses = np.clip(np.where(np.isnan(raw), high, raw), low, high)
    out_of_range = (raw < low) | (raw > high)
    if block.edges is not None and len(block.ids):
        starts = block.edges[:-1]
        losses = np.clip(np.add.reduceat(losses, starts) / np.diff(block.edges), low, high)
        out_of_range = np.logical_or.reduceat(out_of_range, starts)
    return [tuple(np.delete(each, block.hidden) for each in (block.ids, losses, out_of_range))]


def _call_loss(loss: LossOf, batch: Batch) -> ArrayLike:
    return loss(batch)
