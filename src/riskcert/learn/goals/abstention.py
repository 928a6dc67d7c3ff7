"""The goal of answering only where the model is sure enough: Learn then Test, with fall-backs.

The error among the answered rows need not fall as the threshold rises, so it is tested along a
path of falling thresholds, which uncounted rows fix. A walk that starts with few rows may stop by
bad luck, and one that starts with many may start too late. So there are several starts, each with
a share of beta. A walk that gets as far as the next start hands its share on.

That is sound for the same reason as one walk. A false claim needs some walk to pass a threshold
whose risk is above the target. After each start, take the first such threshold. Each is tested
with at most the shares of the starts since the one before it, and those add up to beta at most.
Which of them arrive depends on the counted rows, so a pass must imply one at every larger share.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert import bounds
from riskcert.arrays import Floats, Mask
from riskcert.certificate import risk_text
from riskcert.certificate.wording import NEW_CASE
from riskcert.compression import require_rowwise
from riskcert.compression.loop import blamed_on
from riskcert.compression.shares import RowsOf
from riskcert.compression.targets import Target, check_target
from riskcert.errors import Option, TargetError
from riskcert.learn.event_table import ABSTAINS, WRONG_ANSWER, word_among_rows
from riskcert.learn.events import certify_claim, require_rate_for_rows
from riskcert.learn.goals.base import CertifiedPredictor, Goal
from riskcert.learn.goals.classes import require_one_label
from riskcert.learn.goals.parts import as_part
from riskcert.learn.goals.precision import advise_on_samples, margins_below_target
from riskcert.learn.goals.thresholds import just_below, probabilities_of
from riskcert.learn.label_predictors import Abstaining, is_confident
from riskcert.learn.learner import on_a_copy
from riskcert.learn.predictors import may_couple_rows
from riskcert.learn.pretraining import Split
from riskcert.learn.sources import ModelSource
from riskcert.samples.labelled import Labelled

# A longer path ends nearer the best threshold, but the bound on abstaining pays for every step.
_PATH_LENGTH = 200
# Each start's share of beta. Their numbers of answered rows rise by a constant factor, up to the
# one that looks best. The last is two to four times the first, as far as there are rows.
_START_SHARES = (0.25, 0.5, 0.25)
# Every sum of neighbouring shares, which a walk may carry.
_CARRIED_SHARES = (0.25, 0.5, 0.75, 1.0)
# Uncounted rows only place the thresholds, so a given model needs few of them.
UNCOUNTED_SHARE = 0.1


class AbstentionGoal(Goal):
    """Answers as many rows as the target allows, and bounds the share that gets no answer.

    The two claims share beta equally.
    """

    @property
    def needs_scores(self) -> bool:
        return True

    @property
    def uncounted_share(self) -> float:
        return UNCOUNTED_SHARE

    def certify(self, source: ModelSource, split: Split, y: NDArray[Any]) -> CertifiedPredictor:
        require_one_label(y)
        require_rate_for_rows(Option("abstain"), split.counted)
        risk, counted = check_target("target_risk", self.options.target_risk), split.counted
        event = word_among_rows(WRONG_ANSWER, counted.case)
        holdout = replace(source.holdout_claim(split, event, target_risk=risk), shares=2)
        target = Target(risk, holdout.beta, 2, split.counted_share, f"{counted.unit}s")
        target.budget(len(counted))  # Raises at once if even answering every row is too few.
        model, rows = source.fixed_model(split), RowsOf(counted)
        rule = Abstaining(_with_confidence(model, source, split), math.inf)
        path = _plan_path(source, split, target)
        with blamed_on("predict", 0):
            require_rowwise(_confidence, rule, counted, every_row=may_couple_rows(model))
            confidence, is_wrong = _judge_all(rule, rows)
            passes = _make_test(rows, confidence, is_wrong, target)
            if (least := _walk(path, passes)) is None:
                first = rows.losses(
                    is_wrong, is_confident(confidence, max(path, key=path.__getitem__))
                )
                raise _not_earned(target, first, counted.unit)
            rule.least_confidence = least

            # The counted rows chose the threshold, so this claim must hold all along the path.
            unanswered = ABSTAINS.filled(case=NEW_CASE[counted.case])
            along_path = replace(holdout, event=unanswered, shares=2 * _PATH_LENGTH)
            answered = counted.only(rows.numbers[is_confident(confidence, least)])
            claim = replace(
                target.claim_path(holdout, answered),
                method="path of thresholds",
                parts=[as_part(certify_claim(along_path, rule, counted))],
                notes=[*holdout.notes, _describe_threshold(least)],
            )
            return CertifiedPredictor(model, rule, certify_claim(claim, rule, answered))


def _with_confidence(model: Any, source: ModelSource, split: Split) -> Any:
    has_own = hasattr(model, "predict_with_confidence")
    return model if has_own else probabilities_of(model, source, split)


def _plan_path(source: ModelSource, split: Split, target: Target) -> dict[float, float]:
    """Return falling thresholds, each with the share of beta that joins the walk there."""

    def judge_rows(model: Any, rows: Labelled) -> Floats:
        return _judge_rows(_with_confidence(model, source, split), rows, with_margin=True)

    unseen = source.predict_unseen(split, judge_rows)
    if unseen is None or not (is_finite := np.isfinite(unseen.answers[:, 0])).any():
        raise TargetError(
            "Abstention needs uncounted rows that have a score. Raise ",
            Option("pretrain"),
            " or bring more rows.",
        )
    confidence, is_wrong = unseen.answers[is_finite].T
    order = np.argsort(-confidence, kind="stable")
    groups = unseen.samples_of_rows[is_finite][order] if split.counted.have_shares else None
    margins = margins_below_target(confidence[order], is_wrong[order] > 0, target.risk, groups)
    # With fewer counted rows than this, a test fails even if none of them is wrong.
    fewest = bounds.holdout_sample_size(
        0, target.risk, target.beta / target.shares * _START_SHARES[0]
    )
    needed = min(1.0, fewest / len(split.counted))
    # The uncounted rows place that share only roughly, so start two standard errors later.
    lowest = min(
        len(order), needed * len(order) + 2 * math.sqrt(needed * (1 - needed) * len(order))
    )
    last = max(margins.argmax() + 1, min(2 * lowest, len(order)))
    starts = np.geomspace(max(last / 4, lowest), last, len(_START_SHARES))
    answered = np.linspace(starts[0], len(order), _PATH_LENGTH - 1)
    thresholds = np.interp(answered, np.arange(1, len(order) + 1), confidence[order]).tolist()
    path = dict.fromkeys([*thresholds, -math.inf], 0.0)
    for count, share in zip(starts, _START_SHARES, strict=True):
        path[thresholds[np.abs(answered - count).argmin()]] += share
    return dict(sorted(path.items(), reverse=True))


def _make_test(
    rows: RowsOf, confidence: Floats, is_wrong: Mask, target: Target
) -> Callable[[float, float], bool]:
    """Return whether a threshold meets the ``target``, when tested with a share of its beta."""
    beta = math.nextafter(target.beta / target.shares, 0)
    if rows.samples.are_single_rows:
        is_finite = np.isfinite(confidence)
        every, wrong = np.sort(confidence[is_finite]), np.sort(confidence[is_finite & is_wrong])

    def passes(least: float, share: float) -> bool:
        if rows.samples.are_single_rows:
            k, n = (len(each) - int(np.searchsorted(each, least)) for each in (wrong, every))
            return n > 0 and bool(bounds.holdout(k, n, beta * share) <= target.risk)
        answered = is_confident(confidence, least)
        losses = rows.losses(is_wrong, answered)
        if len(losses) < bounds.holdout_sample_size(0, target.risk, beta * share):
            return False
        # Each share has its own bets, so a pass at one implies none at a larger one.
        larger = (each for each in _CARRIED_SHARES if each >= share)
        levels = (replace(target, beta=target.beta * each) for each in larger)
        return all(level.is_met(rows, is_wrong, answered) for level in levels)

    return passes


def _walk(path: dict[float, float], passes: Callable[[float, float], bool]) -> float | None:
    """Return the lowest threshold that passes its test, if any does."""
    passed, share = None, 0.0
    for least, joining in path.items():
        share += joining
        if share and passes(least, share):
            passed = least
        else:
            share = 0.0
    return passed


def _not_earned(target: Target, losses: Floats, unit: str) -> TargetError:
    wrong, answered = float(losses.sum()), len(losses)
    return TargetError(
        f"A risk of {risk_text(target.risk)} among the answered rows is not earned: at the most "
        f"promising threshold, {wrong:,.0f} of {answered:,} answered {unit}s are wrong. "
        + advise_on_samples(target, wrong, answered, "a higher risk")
    )


def _describe_threshold(least: float) -> str:
    if least == -math.inf:
        return "Every row that has a confidence is answered."
    return f"A row is answered where the confidence is at least {least!r}."


def _confidence(rule: Abstaining, rows: Labelled) -> Floats:
    return rule.score_samples(rows[0])


def _judge_all(rule: Abstaining, rows: RowsOf) -> tuple[Floats, Mask]:
    """Return each row's confidence and whether its label is wrong, from one pass."""
    found = rows.table(partial(on_a_copy, _judge_rows), rule.scorer)
    return found[:, 0], found[:, 1] > 0


def _judge_rows(scorer: Any, rows: Labelled, *, with_margin: bool = False) -> Floats:
    labels, confidence = scorer.predict_with_confidence(rows[0])
    return np.column_stack(
        [just_below(confidence) if with_margin else confidence, labels != rows[1]]
    )
