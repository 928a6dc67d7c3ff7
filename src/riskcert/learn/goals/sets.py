"""The goal of sets of labels: split conformal prediction, with a confidence.

A set holds the labels whose score reaches a threshold, which is an order statistic of the true
labels' scores. If the scores are the true probabilities, no other sets are smaller on average.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Floats
from riskcert.certificate import Certificate, Claim
from riskcert.certificate.wording import NEW_CASE
from riskcert.compression import require_rowwise
from riskcert.compression.loop import blamed_on
from riskcert.compression.targets import Target, check_target
from riskcert.errors import TargetError
from riskcert.learn.event_table import NOT_IN_SET, word_among_rows
from riskcert.learn.events import certify_claim
from riskcert.learn.goals.base import CertifiedPredictor, Goal
from riskcert.learn.goals.classes import classes_to_certify, for_class, require_one_label
from riskcert.learn.goals.parts import as_part, certify_worst_part
from riskcert.learn.goals.thresholds import just_below, probabilities_of
from riskcert.learn.label_predictors import Sets
from riskcert.learn.learner import on_a_copy
from riskcert.learn.predictors import may_couple_rows
from riskcert.learn.pretraining import Split
from riskcert.learn.sources import ModelSource
from riskcert.samples import Samples, batches
from riskcert.samples.labelled import Labelled
from riskcert.samples.numbered import evenly_spaced

# So many samples give the sets' mean size to about a percent.
_SAMPLES_MEASURED = 10_000
_REASONS_SHOWN = 2
_OF_CLASS = NOT_IN_SET.filled(row="{row} of class {label!r}{where}")
_OF_EACH_CLASS = NOT_IN_SET.filled(row="{row} of any one class that the model scores{where}")


class SetGoal(Goal):
    """Makes the smallest sets that lack the true label with at most a given risk.

    With ``per_class=True`` each class has its own threshold, and the classes share beta. With a
    list, those classes share half of it, and the claim about all rows keeps the other half.
    """

    @property
    def needs_scores(self) -> bool:
        return True

    def certify(self, source: ModelSource, split: Split, y: NDArray[Any]) -> CertifiedPredictor:
        require_one_label(y)
        risk, counted = check_target("target_risk", self.options.target_risk), split.counted
        labels = classes_to_certify(self.options.per_class, split, y)
        is_overall = not (labels and isinstance(self.options.per_class, bool | np.bool_))
        event = NOT_IN_SET.filled(row=NEW_CASE[counted.case])
        claim = source.holdout_claim(split, event, target_risk=risk)
        shares = 2 if labels and is_overall else 1
        target = Target(risk, claim.beta, shares, split.counted_share, f"{counted.unit}s")
        target.budget(len(counted))  # Raises before the model is trained, if rows are too few.
        scorer = probabilities_of(source.fixed_model(split), source, split)
        classes = (
            source.classes if np.isin(scorer.classes, source.classes).all() else scorer.classes
        )
        # A class that gets no threshold is in every set.
        sets = Sets(scorer, classes, np.where(np.isin(classes, labels), np.inf, -np.inf))
        with blamed_on("predict", 0):
            require_rowwise(_class_scores, sets, counted, every_row=may_couple_rows(sets.model))
            if is_overall:
                sets.least_scores[:] = _find_threshold(sets, counted, target)
            in_class = replace(target, shares=shares * len(labels))
            parts, notes = _meet_in_each_class(sets, labels, claim, in_class, counted, y)
            if not (is_overall or parts):
                raise TargetError("No class meets the target. ", " ".join(notes[:_REASONS_SHOWN]))
            X, _ = counted.take(evenly_spaced(counted, _SAMPLES_MEASURED))
            size = float(sets.predict_set(batches.copied(X)).sum(axis=1).mean())
            notes = [*claim.notes, f"A set holds {size:.3g} labels on average.", *notes]
            claim = replace(claim, notes=notes, parts=parts, details={"mean_size": size})
            if is_overall:
                certificate = certify_claim(target.claim_threshold(claim, counted), sets, counted)
            else:
                event = word_among_rows(_OF_EACH_CLASS, counted.case)
                certificate = certify_worst_part(replace(claim, event=event), parts, counted)
        return CertifiedPredictor(scorer.model, sets, certificate)


def _meet_in_each_class(
    sets: Sets, labels: list[Any], claim: Claim, target: Target, counted: Samples, y: NDArray[Any]
) -> tuple[list[Certificate], list[str]]:
    """Lower the thresholds of ``labels`` to meet the ``target``. Return their claims, and notes.

    A class's claim is about its own rows and its own threshold alone, so it holds within groups
    too. A class that cannot meet the target is in every set, and gets no claim.
    """
    parts, notes, known = [], [], sets.classes.tolist()
    for label in labels:
        if label not in known:
            notes.append(f"The model has no score for {label!r}, so no set holds it.")
            continue
        in_class, place = counted.only(np.flatnonzero(y == label)), known.index(label)
        of = f"{'groups with a row' if counted.have_shares else 'samples'} of class {label!r}"
        try:
            threshold = _find_threshold(sets, in_class, replace(target, of=of))
        except TargetError as error:
            sets.least_scores[place] = -np.inf
            notes.append(f"Every set holds {label!r}, which has no claim of its own. {error}")
            continue
        sets.least_scores[place] = min(sets.least_scores[place], threshold)
        own = for_class(target.claim_threshold(claim, in_class), label, counted, _OF_CLASS)
        parts.append(as_part(certify_claim(own, sets, in_class)))
    return parts, notes


def _find_threshold(sets: Sets, samples: Samples, target: Target) -> float:
    """Return the highest threshold that the true labels' scores reach often enough."""
    threshold = -target.threshold(samples, partial(on_a_copy, _negated_true_score), sets)
    if threshold == -math.inf:
        raise TargetError(
            f"No sets meet the target: too many of {len(samples):,} counted {samples.unit}s have "
            f"a label that the model lacks. It knows {sets.scorer.classes.tolist()}."
        )
    return threshold


def _negated_true_score(sets: Sets, rows: Labelled) -> Floats:
    """Return each row's conformal score: −∞ if its label is in any set, and ∞ if in none."""
    scores, is_true = sets.class_scores(rows[0]), rows[1][:, None] == sets.classes
    places = np.arange(len(scores)), is_true.argmax(axis=1)
    of_truth = np.where(is_true[places], scores[places], -np.inf)
    return np.where(np.isnan(of_truth), -np.inf, -just_below(of_truth))


def _class_scores(sets: Sets, rows: Labelled) -> NDArray[Any]:
    return sets.scorer.predict_proba(rows[0])
