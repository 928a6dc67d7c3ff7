"""The goal of missing at most a given share of a class: a threshold at an order statistic."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Floats
from riskcert.compression.loop import blamed_on
from riskcert.compression.targets import Target
from riskcert.errors import Option, TargetError
from riskcert.learn.event_table import FALSE_ALARM, word_among_rows
from riskcert.learn.goals import thresholds
from riskcert.learn.goals.base import CertifiedPredictor, Goal
from riskcert.learn.goals.classes import for_class, for_each_class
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
        counted, shares = split.counted, len(labels) + (2 if others else 1)
        event = word_among_rows(FALSE_ALARM, counted.case, labels=" or ".join(map(repr, labels)))
        holdout = replace(source.holdout_claim(split, event), shares=shares)
        claims = []
        for place, (label, risk) in enumerate(risks.items()):
            in_class = counted.only(np.flatnonzero(y == label))
            of = f"{'groups with a row' if counted.have_shares else 'samples'} of class {label!r}"
            target = Target(risk, holdout.beta, shares, split.counted_share, of)
            # A later threshold cannot take a row from an earlier label, so this one stays valid.
            rule.thresholds[place] = _find_threshold(rule, place, in_class, target)
            claim = target.claim_threshold(holdout, in_class)
            claims.append(for_class(claim, label, counted))
        if not np.isin(y[counted.rows(counted.ids())], labels).all():
            claims.append(holdout)
        claims += for_each_class(holdout, others, counted)
        return thresholds.certify_thresholds(rule, claims, split, y)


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
