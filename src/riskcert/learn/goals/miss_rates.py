"""The goal of missing at most a given share of a class: a threshold at an order statistic."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Floats
from riskcert.compression.loop import blamed_on
from riskcert.compression.targets import budget_for, threshold_for
from riskcert.errors import Option, TargetError
from riskcert.learn.event_table import FALSE_ALARM
from riskcert.learn.goals import thresholds
from riskcert.learn.goals.base import CertifiedPredictor, Goal
from riskcert.learn.learner import on_a_copy
from riskcert.learn.predictors import Thresholds
from riskcert.learn.pretraining import Split
from riskcert.learn.sources import ModelSource
from riskcert.samples import Samples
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

        # Only the targets' own rows set the thresholds, so all other rows are a hold-out.
        event = FALSE_ALARM.filled(labels=" or ".join(map(repr, labels)))
        shares = len(labels) + (2 if others else 1)
        holdout = replace(source.holdout_claim(split, event), shares=shares)
        claims = []
        for place, (label, risk) in enumerate(risks.items()):
            in_class = split.counted.without(np.flatnonzero(y != label))
            budget = budget_for(
                len(in_class),
                risk,
                holdout.beta,
                shares=shares,
                counted_share=split.counted_share,
                of=f"samples of class {label!r}",
            )
            # A later threshold cannot take a row from an earlier label, so this one stays valid.
            rule.thresholds[place] = _find_threshold(rule, place, in_class, budget)
            claim = replace(holdout, method="order statistic", theorem="pick-budget", budget=budget)
            claims.append(thresholds.for_class(claim, label))
        if not np.isin(np.delete(y, split.counted.left_out), labels).all():
            claims.append(holdout)
        claims += thresholds.for_each_class(holdout, others)
        return thresholds.certify_thresholds(rule, claims, split, y)


def _find_threshold(rule: Thresholds, place: int, in_class: Samples, budget: int) -> float:
    """Return the highest threshold for label number ``place`` that misses at most ``budget``."""
    with blamed_on("predict", 0):
        score = partial(on_a_copy, partial(_negated_score, place))
        threshold = -threshold_for(in_class, score, rule, budget)
    if threshold == -math.inf:
        raise TargetError(
            f"No threshold meets the target for {rule.labels[place]!r}: more than {budget:,} of "
            f"its {len(in_class):,} counted samples have no score, or go to an earlier target's "
            "label."
        )
    return threshold


def _negated_score(place: int, rule: Thresholds, rows: Labelled) -> Floats:
    """Return minus the score for label number ``place``; infinity where an earlier label wins."""
    scores = rule.class_scores(rows[0])[:, list(map(rule.column, rule.labels))]
    is_taken = (scores[:, :place].astype(float) >= rule.thresholds[:place]).any(axis=1)
    return np.where(is_taken, np.inf, -thresholds.just_below(scores[:, place]))
