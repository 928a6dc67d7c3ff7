"""The goal of missing at most a given share of a class: a threshold at an order statistic."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Floats
from riskcert.certificate import Claim
from riskcert.compression.loop import blamed_on
from riskcert.compression.targets import Target, claim_at_any_threshold
from riskcert.errors import Option, TargetError
from riskcert.learn.event_table import FALSE_ALARM, word_among_rows
from riskcert.learn.events import certify_claim
from riskcert.learn.goals import thresholds
from riskcert.learn.goals.base import CertifiedPredictor, Goal
from riskcert.learn.goals.classes import for_class, for_each_class
from riskcert.learn.learner import on_a_copy
from riskcert.learn.predictors import Thresholds
from riskcert.learn.pretraining import Split
from riskcert.learn.sources import ModelSource
from riskcert.samples import Samples, set_aside
from riskcert.samples.labelled import Labelled


class MissRateGoal(Goal):
    """Sets the highest thresholds that meet each class's target, and bounds the false alarms.

    Beta is shared equally by each target, the false alarms, and all of ``per_class`` together.
    """

    @property
    def needs_scores(self) -> bool:
        return True

    def certify(self, source: ModelSource, split: Split, y: NDArray[Any]) -> CertifiedPredictor:
        example = Option("target_risk", 0.05)
        risks = thresholds.check_class_targets(example, self.options.target_risk, source, split, y)
        labels = list(risks)
        others = thresholds.other_classes_to_certify(self.options.per_class, labels, split, y)
        rule = thresholds.start_thresholds(source, split, labels)

        counted, shares = split.counted, len(labels) + (2 if others else 1)
        event = word_among_rows(FALSE_ALARM, counted.case, labels=" or ".join(map(repr, labels)))
        holdout = replace(source.holdout_claim(split, event), shares=shares)
        further = [holdout] if _has_other_rows(counted, y, labels) else []
        further += for_each_class(holdout, others, counted)
        parts = samples_for_claims(counted, y, labels, source.plan.seed)
        claims = []
        for place, (label, risk) in enumerate(risks.items()):
            in_class = parts[place].only(np.flatnonzero(y == label))
            of = f"{'groups with a row' if counted.have_shares else 'samples'} of class {label!r}"
            counted_share = split.counted_share * len(parts[place]) / len(counted)
            target = Target(risk, holdout.beta, shares, counted_share, of)
            # A later threshold cannot take a row from an earlier label, so this one stays valid.
            rule.thresholds[place] = _find_threshold(rule, place, in_class, target)
            claim = target.claim_threshold(holdout, in_class)
            claims.append(for_class(claim, label, counted))
        if counted.have_shares and len(labels) == 1:
            further = [_whatever_the_threshold(claim, rule, counted) for claim in further]
        tested_on = parts[: len(labels)] + parts[-1:] * len(further)
        return thresholds.certify_thresholds(rule, claims + further, split, y, tested_on)


def samples_for_claims(
    counted: Samples, y: NDArray[Any], labels: list[Any], seed: int
) -> list[Samples]:
    """Return the samples that set each label's threshold. The last also test any further claim.

    Only a target's own rows set its threshold, so other single rows are independent of that. But a
    group's rows of one class depend on its rows of another. So each of several thresholds is set
    on groups of its own, and the further claims are tested on yet others.
    """
    if not counted.have_shares or len(labels) == 1:
        return [counted] * len(labels)
    return _deal(counted, len(labels) + _has_other_rows(counted, y, labels), seed)


def _has_other_rows(counted: Samples, y: NDArray[Any], labels: list[Any]) -> bool:
    return not np.isin(y[counted.rows(counted.ids())], labels).all()


def _deal(samples: Samples, count: int, seed: int) -> list[Samples]:
    """Return ``samples`` in ``count`` random parts of about equal size."""
    if count == 1:
        return [samples]
    _, rest = set_aside(samples, len(samples) // count, seed)
    return [samples.without(rest.ids()), *_deal(rest, count - 1, seed)]


def _whatever_the_threshold(claim: Claim, rule: Thresholds, counted: Samples) -> Claim:
    """Return a hold-out's ``claim`` as one that holds though these groups set the threshold."""
    with blamed_on("predict", 0):
        shares_failing = certify_claim(claim, rule, counted).losses
    return claim_at_any_threshold(claim, shares_failing) if len(shares_failing) else claim


def _find_threshold(rule: Thresholds, place: int, in_class: Samples, target: Target) -> float:
    """Return the highest threshold for label number ``place`` that meets the ``target``."""
    with blamed_on("predict", 0):
        score = partial(on_a_copy, partial(_negated_score, place))
        threshold = -target.threshold(in_class, score, rule)
    if threshold == -math.inf:
        raise TargetError(
            f"No threshold meets the target for {rule.labels[place]!r}: too many of its "
            f"{len(in_class):,} counted {in_class.unit}s have no score, or go to an earlier "
            "target's label."
        )
    return threshold


def _negated_score(place: int, rule: Thresholds, rows: Labelled) -> Floats:
    """Return minus the score for label number ``place``; infinity where an earlier label wins."""
    scores = rule.class_scores(rows[0])[:, list(map(rule.column, rule.labels))]
    is_taken = (scores[:, :place].astype(float) >= rule.thresholds[:place]).any(axis=1)
    return np.where(is_taken, np.inf, -thresholds.just_below(scores[:, place]))
