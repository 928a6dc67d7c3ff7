"""Meeting a target risk: the budget that it allows, and the two ways to spend that.

The budget is how many counted samples may fail. It is spent on an order statistic (`threshold_for`)
or along a path of designs (`last_to_pass`).

Both earn the hold-out's formula at the budget, which is fixed before the counted samples are seen.
The claim is the budget's, never that of a smaller count: give the `Claim` its ``budget``.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import add
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from riskcert import bounds
from riskcert.bounds.checks import as_probabilities
from riskcert.bounds.planning import first_count
from riskcert.certificate import risk_text
from riskcert.compression.violators import Score, Scores, scores_of
from riskcert.errors import TargetError, bad_argument
from riskcert.samples import Samples
from riskcert.samples.block import Block

Step = TypeVar("Step")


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
        raise TargetError(
            f"A risk of {risk_text(risk)} at beta = {beta:g} needs at least "
            f"{math.ceil(least / counted_share):,} {of}, and several times that for a good result. "
            "Bring more, or ask for a higher risk."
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
