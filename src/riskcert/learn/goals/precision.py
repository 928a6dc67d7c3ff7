"""The goal of a precision for one label: Learn then Test, along a path of thresholds.

The precision need not fall as the threshold does, so no order statistic or bisection can find the
threshold. Uncounted rows fix a sequence of falling thresholds. The counted rows test them in that
order, and the last one before the first failure is kept.
"""

import math
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert import bounds
from riskcert.arrays import Floats, Mask
from riskcert.certificate import risk_text
from riskcert.compression.loop import blamed_on
from riskcert.compression.shares import RowsOf
from riskcert.compression.targets import Target
from riskcert.errors import InputError, Option, TargetError
from riskcert.learn.event_table import WRONGLY_FLAGGED
from riskcert.learn.goals import thresholds
from riskcert.learn.goals.base import CertifiedPredictor, Goal
from riskcert.learn.goals.classes import for_class, for_each_class
from riskcert.learn.learner import on_a_copy
from riskcert.learn.predictors import Thresholds
from riskcert.learn.pretraining import Split
from riskcert.learn.sources import ModelSource
from riskcert.samples.batches import Indices
from riskcert.samples.labelled import Labelled

# A longer path ends nearer the best threshold, but the bound on the misses pays for every step.
_PATH_LENGTH = 80
# The path goes this much further than the uncounted rows say is possible, as they may be wrong.
_OVERSHOOT = 1.25


class PrecisionGoal(Goal):
    """Sets the lowest threshold that earns the precision, and bounds the share that it misses.

    Beta is shared equally by the precision, the misses, and all of ``per_class`` together.
    """

    @property
    def needs_scores(self) -> bool:
        return True

    @property
    def needs_uncounted_rows(self) -> bool:
        return True

    def certify(self, source: ModelSource, split: Split, y: NDArray[Any]) -> CertifiedPredictor:
        label, risk = self._label_and_risk(source, split, y)
        others = thresholds.other_classes_to_certify(self.options.per_class, [label], split, y)
        rule = thresholds.start_thresholds(source, split, [label])
        holdout = replace(source.holdout_claim(split, WRONGLY_FLAGGED), shares=3 if others else 2)
        counted = split.counted
        of = f"{'groups with a row' if counted.have_shares else 'samples'} that the model labels"
        target = Target(risk, holdout.beta, holdout.shares, split.counted_share, f"{of} {label!r}")
        target.budget(len(counted))  # Raises at once if even flagging every row is too few.
        path, rows = _plan_path(source, split, label, risk), RowsOf(counted)
        with blamed_on("predict", 0):
            scores = rows.scores(partial(on_a_copy, _score_rows), rule)
        is_other = y[rows.numbers] != label

        def passes(threshold: float) -> bool:
            return target.is_met(rows, is_other, among=scores >= threshold)

        if not (passed := list(takewhile(passes, path))):
            losses = rows.losses(is_other, among=scores >= path[0])
            raise _not_earned(label, target, float(losses.sum()), len(losses), counted.unit)
        rule.thresholds[0] = passed[-1]

        flagged = counted.only(rows.numbers[scores >= passed[-1]])
        precision = target.claim_path(replace(holdout, method="path of thresholds"), flagged)
        # Rows of every class chose the threshold, so the other claims must hold all along the path.
        along_path = replace(holdout, shares=holdout.shares * len(path))
        claims = [
            for_class(precision, label, counted, WRONGLY_FLAGGED),
            for_class(along_path, label, counted),
            *for_each_class(along_path, others, counted),
        ]
        return thresholds.certify_thresholds(rule, claims, split, y)

    def _label_and_risk(
        self, source: ModelSource, split: Split, y: NDArray[Any]
    ) -> tuple[Any, float]:
        """Return the target's label, and the share of the rows given it that may be wrong."""
        example, asked = Option("target_precision", 0.9), self.options.target_precision
        targets = thresholds.check_class_targets(example, asked, source, split, y)
        if len(targets) > 1:
            raise InputError(Option(example.name), f" takes one label; got {list(targets)}.")
        ((label, precision),) = targets.items()
        return label, round(1 - precision, 15)


def _plan_path(source: ModelSource, split: Split, label: Any, risk: float) -> list[float]:
    """Return the thresholds to test, from the scores of uncounted rows."""

    def score_label(model: Any, rows: Labelled) -> NDArray[Any] | None:
        classes = source.score_classes(model, label, split)
        if label not in classes.tolist():
            return None
        return Thresholds.unset(model, classes, [label]).scores_for(label, rows[0])

    if (unseen := source.predict_unseen(split, score_label)) is None:
        raise TargetError(
            f"A target for precision needs uncounted rows of class {label!r}. Raise ",
            Option("pretrain"),
            " or bring more rows.",
        )
    scores, is_other = thresholds.just_below(unseen.answers), unseen.rows[1] != label
    groups = unseen.samples_of_rows if split.counted.have_shares else None
    return _falling_thresholds(scores, is_other, risk, groups)


def _falling_thresholds(
    scores: Floats, is_other: Mask, risk: float, groups: Indices | None
) -> list[float]:
    """Return thresholds evenly spaced in rank, from the one that is likeliest to pass its test."""
    order = np.argsort(-scores)[: np.count_nonzero(np.isfinite(scores))]
    if len(order) == 0:
        raise TargetError("The model's scores are not finite, so no threshold meets the target.")
    ranked, flagged = scores[order], np.arange(1, len(order) + 1)
    ranked_groups = None if groups is None else groups[order]
    margin = margins_below_target(ranked, is_other[order], risk, ranked_groups)
    start = flagged[margin.argmax()]
    # Past this many flagged rows the precision is lost, even if they include the whole class.
    end = max(start, _OVERSHOOT * np.count_nonzero(~is_other) / (1 - risk))
    path = np.interp(np.linspace(start, end, _PATH_LENGTH), flagged, ranked)
    return list(map(float, np.unique(path)[::-1]))


def margins_below_target(
    ranked: Floats, is_wrong: Mask, risk: float, groups: Indices | None
) -> Floats:
    """Return how far the mistakes among the first 1, 2, ... rows lie below the target ``risk``.

    That is in proportion to their standard error. The ``ranked`` scores fall from row to row.
    """
    flagged = np.arange(1, len(ranked) + 1)
    margin: Floats = (risk * flagged - np.cumsum(is_wrong)) / np.sqrt(flagged)
    if groups is not None:
        margin = _margins_of_groups(groups, is_wrong, risk)
    # No threshold falls between equal scores.
    margin[:-1][ranked[:-1] == ranked[1:]] = -np.inf
    return margin


def _margins_of_groups(groups: Indices, is_other: Mask, risk: float) -> Floats:
    """Return that margin for the groups' shares, as their rows are flagged in this order."""
    by_group = np.argsort(groups, kind="stable")
    first = np.searchsorted(groups[by_group], groups[by_group])
    flagged, mistakes = np.arange(len(groups)) - first + 1, np.cumsum(is_other[by_group])
    shares = (mistakes - np.append(0, mistakes)[first]) / flagged
    # Each flagged row changes its group's share, and the first adds a group to the count.
    change, is_new = np.empty(len(groups)), np.empty(len(groups))
    change[by_group] = shares - np.where(flagged == 1, 0, np.roll(shares, 1))
    is_new[by_group] = flagged == 1
    return np.asarray((risk * np.cumsum(is_new) - np.cumsum(change)) / np.sqrt(np.cumsum(is_new)))


def _not_earned(label: Any, target: Target, wrong: float, flagged: int, unit: str) -> TargetError:
    """Return the error for a path whose first threshold fails, with how many samples would do."""
    risk, advice = target.risk, advise_on_samples(target, wrong, flagged, "a lower precision")
    return TargetError(
        f"A precision of {risk_text(round(1 - risk, 15), lower=True)} for {label!r} is not earned: "
        f"at the safest threshold, {wrong:,.0f} of {flagged:,} flagged {unit}s are wrong. {advice}"
    )


def advise_on_samples(target: Target, wrong: float, tested: int, easier: str) -> str:
    """Return how many times as many samples would meet the ``target``, at the rate seen."""
    beta = target.beta / target.shares
    for times in (1.5, 2, 3, 5, 10, 30, 100):
        if bounds.holdout(math.ceil(times * wrong), math.ceil(times * tested), beta) <= target.risk:
            return f"At that rate, about {times:g} times as many samples would do."
    return f"No number of samples would do: improve the model, or ask for {easier}."


def _score_rows(rule: Thresholds, rows: Labelled) -> Floats:
    return rule.score_samples(rows[0])
