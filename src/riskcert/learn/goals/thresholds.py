"""What the goals that cut a class's score at a threshold have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Floats
from riskcert.certificate import Claim
from riskcert.compression import require_rowwise
from riskcert.compression.loop import blamed_on
from riskcert.compression.shares import RowsOf
from riskcert.compression.targets import check_target
from riskcert.errors import InputError, Option, TargetError
from riskcert.learn.events import certify_claim, require_rate_for_rows
from riskcert.learn.goals.base import CertifiedPredictor, PerClass
from riskcert.learn.goals.classes import class_counts, classes_to_certify, require_one_label
from riskcert.learn.label_predictors import Probabilities
from riskcert.learn.learner import on_a_copy
from riskcert.learn.predictors import Thresholds
from riskcert.learn.pretraining import Split
from riskcert.learn.sources import ModelSource
from riskcert.learn.supervised import predict_labels
from riskcert.learn.wrappers import Network
from riskcert.samples import Samples
from riskcert.samples.labelled import Labelled

# In another batch, rounding may lower a row's score by this many units in the last place.
_ROUNDING_UNITS = 256


def check_class_targets(
    example: Option, asked: object, source: ModelSource, split: Split, y: NDArray[Any]
) -> dict[Any, float]:
    """Return the dict that the user ``asked`` for, with its labels as the model writes them.

    ``example`` names the option, with a usual value for one class.
    """
    require_one_label(y)
    require_rate_for_rows("A target for a class", split.counted)
    known = source.classes.tolist()
    if not isinstance(asked, Mapping) or not asked or any(key not in known for key in asked):
        usual = Option(example.name, {known[-1]: example.value})
        raise InputError(
            "A classifier's target names a class, as in ",
            usual,
            f", with labels among {known}; got {asked!r}.",
        )
    return {known[known.index(key)]: check_target(example.name, asked[key]) for key in asked}


def other_classes_to_certify(
    per_class: PerClass, targeted: list[Any], split: Split, y: NDArray[Any]
) -> list[Any]:
    """Return the labels that ``per_class`` asks for, less those that a target covers anyway."""
    return [label for label in classes_to_certify(per_class, split, y) if label not in targeted]


def start_thresholds(source: ModelSource, split: Split, labels: list[Any]) -> Thresholds:
    """Return the model with an infinite threshold for each of ``labels``, for a goal to lower."""
    model = source.fixed_model(split)
    with blamed_on("predict", 0):
        classes = source.score_classes(model, labels[0], split)
        if missing := [label for label in labels if label not in classes.tolist()]:
            raise TargetError(f"The model has no score for {missing[0]!r}: it saw no such row.")
        rule = Thresholds.unset(model, classes, labels)
        require_rowwise(_class_scores, rule, split.counted)
    return rule


def probabilities_of(model: Any, source: ModelSource, split: Split) -> Probabilities:
    """Return the scores of ``model`` for every class, on one scale."""
    with blamed_on("predict", 0):
        classes = source.score_classes(model, source.classes[-1], split)
    return Probabilities.of(model, classes, is_network=isinstance(model, Network))


def just_below(scores: NDArray[Any]) -> Floats:
    """Return thresholds that these scores will reach in any batch, whatever the rounding."""
    noise = _ROUNDING_UNITS * np.finfo(scores.dtype).eps * np.abs(np.nan_to_num(scores))
    return np.asarray(np.minimum(scores.astype(float), np.finfo(float).max) - noise)


def certify_thresholds(
    rule: Thresholds,
    claims: Sequence[Claim],
    split: Split,
    y: NDArray[Any],
    tested_on: Sequence[Samples] = (),
) -> CertifiedPredictor:
    """Return ``rule`` with a certificate of the first of ``claims``, whose parts are the others.

    ``tested_on`` holds each claim's samples, if those are not all the counted ones.
    """
    (main, own), *others = zip(claims, tested_on or [split.counted] * len(claims), strict=True)
    with blamed_on("predict", 0):
        parts = [certify_claim(_as_part(claim), rule, samples) for claim, samples in others]
        rows = RowsOf(split.counted)
        wrong = rows.numbers[rows.scores(partial(on_a_copy, _is_wrong), rule) > 0]
        main = replace(
            main,
            parts=parts,
            notes=[*main.notes, *map(_describe_threshold, rule.labels, rule.thresholds)],
            details={
                "thresholds": rule.thresholds,
                "classes": class_counts(y, split.counted, wrong),
            },
        )
        return CertifiedPredictor(rule.model, rule, certify_claim(main, rule, own))


def _as_part(claim: Claim) -> Claim:
    """Return ``claim`` without the notes and settings of the run, which the main claim holds."""
    settings = {"class": claim.settings["class"]} if "class" in claim.settings else {}
    return replace(claim, notes=(), settings=settings)


def _describe_threshold(label: Any, threshold: float) -> str:
    return f"The answer is {label!r} where the score for it is at least {threshold!r}."


def _class_scores(rule: Thresholds, rows: Labelled) -> NDArray[Any]:
    return rule.class_scores(rows[0])


def _is_wrong(rule: Thresholds, rows: Labelled) -> NDArray[Any]:
    return np.asarray(predict_labels(rule, rows) != rows[1])
