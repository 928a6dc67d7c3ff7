"""Meeting a target risk: the budget that it allows, and the two ways to spend that.

The budget is how many counted samples may fail. It is spent on an order statistic (`threshold_for`)
or along a path of designs (`last_to_pass`).

Both earn the hold-out's formula at the budget, which is fixed before the counted samples are seen.
The claim is the budget's, never that of a smaller count: give the `Claim` its ``budget``.

For a claim per row of a group there is no count. `Target` then bets on the groups' shares instead.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from operator import add
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from riskcert import bounds
from riskcert.arrays import Mask
from riskcert.bounds.checks import as_probabilities
from riskcert.bounds.planning import first_count
from riskcert.certificate import Claim, risk_text
from riskcert.compression.shares import RowsOf
from riskcert.compression.violators import Score, Scores, scores_of
from riskcert.errors import TargetError, bad_argument
from riskcert.samples import Samples
from riskcert.samples.block import Block

Step = TypeVar("Step")

# The bounds that `claim_at_any_threshold` may state. They are evenly spaced in standard errors of a
# rate, and rounded to the digits that a sentence shows. More of them would each get less of beta.
_LEVELS = [float(f"{math.sin(step * math.pi / 130) ** 2:.3g}") for step in range(1, 65)]


@dataclass(frozen=True)
class Target:
    """A risk to meet, on samples of any kind: by a budget, or by betting on each group's share.

    Attributes:
        risk: The target.
        beta: The probability that the certificate is wrong.
        shares: How many declared claims share ``beta``.
        counted_share: Which share of the user's samples is counted. Only an error uses it.
        of: What an error calls the samples.
    """

    risk: float
    beta: float
    shares: int = 1
    counted_share: float = 1.0
    of: str = "samples"

    def budget(self, n: int) -> int:
        """Return how many of ``n`` samples may fail, as `budget_for` does, or raise."""
        return budget_for(
            n,
            self.risk,
            self.beta,
            shares=self.shares,
            counted_share=self.counted_share,
            of=self.of,
        )

    def threshold(self, samples: Samples, score: Score, model: object) -> float:
        """Return the least threshold that meets the risk, if failing is scoring strictly above it.

        It is infinite if too many scores are NaN or infinite. No refit may follow.
        """
        budget = self.budget(len(samples))
        if not samples.have_shares:
            return threshold_for(samples, score, model, budget)
        rows = RowsOf(samples)
        scores = rows.scores(score, model)
        scores[np.isnan(scores)] = np.inf
        candidates = np.unique(scores)

        def is_met(threshold: float) -> bool:
            shares = rows.losses(scores > threshold)
            return bounds.proves_mean_below(shares, self.risk, self._beta_for_shares)

        # Failures are nested and the stakes are fixed, so the test passes from one candidate on.
        if (first := bisect_left(candidates, True, key=is_met)) == len(candidates):
            least = next(n for n in count(len(samples)) if self._is_met_without_failures(n))
            raise TargetError(
                f"A risk of {risk_text(self.risk)} at beta = {self.beta:g} needs more than "
                f"{len(samples):,} counted {self.of}. Bring more, or ask for a higher risk.",
                needed=math.ceil(least / self.counted_share),
                had=len(samples) / self.counted_share,
            )
        return float(candidates[first])

    def _is_met_without_failures(self, n: int) -> bool:
        return bounds.proves_mean_below(np.zeros(n), self.risk, self._beta_for_shares)

    def is_met(self, rows: RowsOf, failed: Mask, among: Mask | None = None) -> bool:
        """Return whether a step of a path passes its test. The masks are as in `RowsOf.losses`."""
        losses = rows.losses(failed, among)
        budget = self.budget(len(losses))
        if rows.samples.have_shares:
            return bounds.mean_loss(losses, (0, 1), self._beta_for_shares) <= self.risk
        return bool(losses.sum() <= budget)

    def claim_threshold(self, claim: Claim, samples: Samples) -> Claim:
        """Return ``claim`` as one about the `threshold` that these ``samples`` set."""
        claim, budget = replace(claim, shares=self.shares), self.budget(len(samples))
        if samples.have_shares:
            method = "threshold by betting"
            return replace(claim, method=method, theorem="share-threshold", target=self.risk)
        return replace(claim, method="order statistic", theorem="pick-budget", budget=budget)

    def claim_path(self, claim: Claim, samples: Samples) -> Claim:
        """Return ``claim`` as one about the last step of a path that passed on ``samples``."""
        claim = replace(claim, shares=self.shares, target=self.risk)
        if samples.have_shares:
            return replace(claim, theorem="share-path")
        return replace(claim, theorem="design-path", budget=self.budget(len(samples)))

    @property
    def _beta_for_shares(self) -> float:
        # A hair stricter than the certificate's own test, which must pass on any processor.
        return self.beta / self.shares * (1 - 1e-7)


def claim_at_any_threshold(claim: Claim, shares_failing: ArrayLike) -> Claim:
    """Return a claim per row that holds even if these same groups chose the threshold.

    The failures must be nested in that one threshold. A test with fixed stakes against a fixed
    level then holds for all thresholds at once, as in `Target.threshold`. The levels share beta,
    and the least that passes is stated.
    """
    claim = replace(claim, shares=claim.shares * len(_LEVELS), theorem="share-threshold")
    targets = (Target(level, claim.beta, claim.shares) for level in _LEVELS)
    met = (
        t for t in targets if bounds.proves_mean_below(shares_failing, t.risk, t._beta_for_shares)
    )
    # If none is met, the certificate's own test fails too, and it states a bound of 1.
    least = next((target.risk for target in met), _LEVELS[-1])
    return replace(claim, method="betting at every threshold", target=least)


def check_target(name: str, risk: object) -> float:
    """Return a target ``risk`` as a float, or raise unless it is one number between 0 and 1."""
    if not isinstance(target := as_probabilities(name, risk), float):
        raise bad_argument(name, "one number", risk)
    return target


def budget_for(
    n: int,
    risk: float,
    beta: float,
    *,
    shares: int = 1,
    counted_share: float = 1.0,
    of: str = "samples",
) -> int:
    """Return the largest count K among ``n`` for which the hold-out's bound is at most ``risk``.

    Args:
        n: How many samples are counted.
        risk: The target.
        beta: The probability that the certificate is wrong.
        shares: How many declared claims share ``beta``.
        counted_share: Which share of the user's samples is counted. Only the error uses it.
        of: What the error calls them.

    Raises:
        TargetError: If even K = 0 is too many. It says how many samples would do.
    """
    own_beta = beta if shares == 1 else math.nextafter(beta / shares, 0)
    if n < (least := int(bounds.holdout_sample_size(0, risk, own_beta))):
        needed = math.ceil(least / counted_share)
        raise TargetError(
            f"A risk of {risk_text(risk)} at beta = {beta:g} needs at least {needed:,} {of}, and "
            "several times that for a good result. Bring more, or ask for a higher risk.",
            needed=needed,
            had=n / counted_share,
        )
    return int(first_count(lambda k: bounds.holdout(k, n, own_beta) > risk, 0.0, float(n))) - 1


def threshold_for(samples: Samples, score: Score, model: object, budget: int) -> float:
    """Return the least threshold that at most ``budget`` of the samples score strictly above.

    This spends what is left of a budget of picks (theorem "pick-budget"), so no refit may
    follow. A group scores as its worst row, and NaN as infinity.
    """
    top = samples.fold(partial(_top_in_block, score, model, budget + 1), partial(_top, budget + 1))
    return float(top.min()) if len(top) > budget else -math.inf


def each_score(samples: Samples, score: Score, model: object) -> Scores:
    """Return the score of every sample, in order. A group scores as its worst row."""
    return np.concatenate(samples.fold(partial(_block_scores, score, model), add))


def last_to_pass(
    path: Iterable[Step], failures: Callable[[Step], ArrayLike], budgets: Sequence[int]
) -> Step | None:
    """Return the design before the first that fails on more counted samples than its budget.

    This is a test in fixed sequence (theorem "design-path"), so no beta is shared, and all of a
    design's claims hold together. The ``path`` runs from safe to bold, and no counted sample may
    have shaped it. If its first design fails, there is none: a fall-back needs its own beta.

    Args:
        path: The designs, which are only made as far as they are needed.
        failures: A design's count for each claim, on the counted samples.
        budgets: Each claim's budget.
    """
    passed = None
    for design in path:
        if np.any(np.asarray(failures(design)) > budgets):
            break
        passed = design
    return passed


def _block_scores(score: Score, model: object, block: Block) -> list[Scores]:
    if len(block.ids) == 0:
        return [np.empty(0)]
    scores = scores_of(score, model, block.batch)
    if block.edges is not None:
        scores = np.maximum.reduceat(scores, block.edges[:-1])
    return [np.delete(scores, block.hidden)]


def _top_in_block(score: Score, model: object, count: int, block: Block) -> Scores:
    (scores,) = _block_scores(score, model, block)
    return _top(count, np.where(np.isnan(scores), np.inf, scores))


def _top(count: int, *parts: Scores) -> Scores:
    scores = np.concatenate(parts)
    return scores if len(scores) <= count else np.partition(scores, -count)[-count:]
