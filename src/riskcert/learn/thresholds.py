"""Thresholds that meet a target for a class: its miss rate, or the precision of its label."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from riskcert import bounds
from riskcert.arrays import Floats
from riskcert.certificate import Certificate, Claim, Theorem, Wording, risk_text
from riskcert.compression import scan
from riskcert.compression.last_word import certify_result
from riskcert.compression.targets import (
    budget_for,
    check_target,
    each_score,
    last_to_pass,
    threshold_for,
)
from riskcert.errors import InputError, TargetError, bad_argument
from riskcert.learn import supervised
from riskcert.learn.classes import IN_CLASS, class_counts, require_rows
from riskcert.learn.cross_validation import Unseen
from riskcert.learn.learner import on_a_copy, require_rowwise_on_copies
from riskcert.learn.predictors import Thresholds
from riskcert.learn.pretraining import Split
from riskcert.samples import Samples
from riskcert.samples.block import NO_INDICES
from riskcert.samples.labelled import Labelled

WRONGLY_FLAGGED = Wording(
    "wrongly-flagged", "a new sample that is labelled {label!r} is of another class"
)
FALSE_ALARM = Wording("false-alarm", "a new sample of another class is labelled {labels}")

_PATH_LENGTH = 80
# The same row may score this many last digits lower in another batch.
_ROUNDING_UNITS = 256


@dataclass(frozen=True)
class ClassTargets:
    """The risk that is allowed for each of some labels.

    Attributes:
        risks: By label: the share of that class that is missed, or that is wrong among the flagged.
        precision: Whether it is the latter.
    """

    risks: dict[Any, float]
    precision: bool

    @classmethod
    def checked(cls, target_risk: Any, target_precision: Any, classes: NDArray[Any]) -> Self | None:
        """Return the targets that the user's arguments ask for, if any."""
        if target_risk is not None and target_precision is not None:
            raise InputError(
                "One threshold meets one target: give target_risk or target_precision."
            )
        precision = target_precision is not None
        name = "target_precision" if precision else "target_risk"
        if (asked := target_precision if precision else target_risk) is None:
            return None
        known = classes.tolist()
        if not isinstance(asked, Mapping) or not asked or any(key not in known for key in asked):
            example = {known[-1]: 0.9 if precision else 0.05}
            raise bad_argument(name, f"a dict such as {example}, with labels among {known}", asked)
        if precision and len(asked) > 1:
            raise bad_argument(name, "for one label", asked)
        levels = {known[known.index(key)]: check_target(name, asked[key]) for key in asked}
        if precision:
            levels = {label: round(1 - level, 15) for label, level in levels.items()}
        return cls(levels, precision)


def certified_thresholds(
    model: Any,
    classes: NDArray[Any],
    targets: ClassTargets,
    split: Split,
    y: NDArray[Any],
    unseen: Unseen | None,
    per_class: list[Any],
    **claim: Any,
) -> tuple[Thresholds, Certificate]:
    """Set the thresholds, and certify the targets together with what they cost.

    Args:
        model: A classifier that no counted row has shaped.
        classes: The class of each column of its scores.
        targets: What the thresholds must meet.
        split: The samples.
        y: The label of every row, counted or not.
        unseen: For a precision, the scores for its label on uncounted rows.
        per_class: Further classes whose error rate is bounded.
        claim: The arguments of `certify` that all the claims share.
    """
    counted, labels = split.counted, list(targets.risks)
    require_rows("A target for a class", counted.unit)
    if missing := [label for label in labels if label not in classes.tolist()]:
        raise TargetError(f"The model has no score for {missing[0]!r}: it saw no such row.")
    rule = Thresholds(model, classes, labels, [math.inf] * len(labels))
    require_rowwise_on_copies(_class_scores, rule, counted)
    per_class = [label for label in per_class if label not in labels]
    shares = len(labels) + 1 + bool(per_class)
    certified = partial(_certified, rule, claim)

    if targets.precision:
        budget, tried = _set_for_precision(rule, targets, split, y, unseen, claim["beta"], shares)
        (label, risk), flagged = *targets.risks.items(), labelled_as(rule, labels[0], counted)
        about = {"label": label, "budget": budget, "target": risk, "shares": shares}
        claims = [certified(flagged, WRONGLY_FLAGGED, theorem="design-path", **about)]
        # Every class helped to choose the threshold, so these must hold all along the path.
        shares *= tried
        claims += [certified(of_class(counted, y, label), IN_CLASS, label=label, shares=shares)]
    else:
        claims = []
        for place, (label, risk) in enumerate(targets.risks.items()):
            own = of_class(counted, y, label)
            budget = budget_for(
                len(own),
                risk,
                claim["beta"],
                shares=shares,
                counted_share=split.counted_share,
                of=f"samples of class {label!r}",
            )
            _set_for_misses(rule, place, own, budget)
            about = {"label": label, "budget": budget, "shares": shares}
            # Later thresholds cannot take a row from an earlier label, so this claim stands.
            claims += [certified(own, IN_CLASS, theorem="pick-budget", **about)]
        # Only the targets' own rows set the thresholds, so all other rows are a hold-out.
        if len(others := of_other_classes(counted, y, labels)):
            event = FALSE_ALARM.filled(labels=" or ".join(map(repr, labels)))
            claims += [certified(others, event, judge=is_flagged, shares=shares)]
    claims += [
        certified(
            of_class(counted, y, label), IN_CLASS, label=label, shares=shares * len(per_class)
        )
        for label in per_class
    ]
    wrong = scan(counted, partial(on_a_copy, supervised.is_wrong), rule).ids
    return rule, claims[0].recomputed(
        parts=tuple(replace(part, notes=()) for part in claims[1:]),
        notes=(*claims[0].notes, *map(_threshold_note, labels, rule.thresholds)),
        settings=claim["settings"] | claims[0].settings,
        details={"thresholds": rule.thresholds, "classes": class_counts(y, counted, wrong)},
    )


def of_class(samples: Samples, y: NDArray[Any], label: Any) -> Samples:
    """Return the ``samples`` whose true class is ``label``."""
    return samples.without(np.flatnonzero(y != label))


def of_other_classes(samples: Samples, y: NDArray[Any], labels: list[Any]) -> Samples:
    """Return the ``samples`` whose true class is none of ``labels``."""
    return samples.without(np.flatnonzero(np.isin(y, labels)))


def labelled_as(rule: Thresholds, label: Any, samples: Samples) -> Samples:
    """Return the ``samples`` for which ``rule`` answers ``label``."""
    return samples.without(scan(samples, partial(on_a_copy, partial(_is_not, label)), rule).ids)


def _set_for_misses(rule: Thresholds, place: int, own: Samples, budget: int) -> None:
    """Set the highest threshold under which at most ``budget`` rows of the class are missed."""
    threshold = -threshold_for(own, partial(on_a_copy, partial(_shortfall, place)), rule, budget)
    if threshold == -math.inf:
        raise TargetError(
            f"No threshold meets the target for {rule.labels[place]!r}: more than {budget:,} of "
            f"its {len(own):,} counted samples have no score, or go to an earlier target's label."
        )
    rule.thresholds[place] = threshold


def _shortfall(place: int, rule: Thresholds, rows: Labelled) -> Floats:
    """Return minus the score for one label; infinity where an earlier label takes the row."""
    scores = rule.class_scores(rows[0])[:, list(map(rule.column, rule.labels))]
    taken = (scores[:, :place].astype(float) >= rule.thresholds[:place]).any(axis=1)
    return np.where(taken, np.inf, -_just_below(scores[:, place]))


def _just_below(scores: NDArray[Any]) -> Floats:
    noise = _ROUNDING_UNITS * np.finfo(scores.dtype).eps * np.abs(np.nan_to_num(scores))
    return np.asarray(np.minimum(scores.astype(float), np.finfo(float).max) - noise)


def _set_for_precision(
    rule: Thresholds,
    targets: ClassTargets,
    split: Split,
    y: NDArray[Any],
    unseen: Unseen | None,
    beta: float,
    shares: int,
) -> tuple[int, int]:
    """Lower the threshold until a test fails. Return its budget, and the length of the path."""
    ((label, risk),) = targets.risks.items()
    of = f"samples that the model labels {label!r}"
    allowed = partial(
        budget_for, risk=risk, beta=beta, shares=shares, counted_share=split.counted_share, of=of
    )
    is_other = np.delete(y, split.counted.left_out) != label
    allowed(len(is_other))
    if unseen is None:
        raise TargetError("A target for precision needs uncounted rows. Raise pretrain.")
    path = _path(_just_below(unseen.answers), unseen.rows[1] != label, risk)
    scores = each_score(split.counted, partial(on_a_copy, _first_score), rule)

    def counts(threshold: float) -> tuple[int, int]:
        flagged = scores >= threshold
        return int(is_other[flagged].sum()), int(flagged.sum())

    def over_budget(threshold: float) -> int:
        wrong, flagged = counts(threshold)
        return wrong - allowed(flagged)

    # The precision need not fall in step with the threshold, so the path is never bisected.
    if (threshold := last_to_pass(path, over_budget, [0])) is None:
        raise _out_of_reach(label, risk, *counts(path[0]), beta / shares)
    rule.thresholds[0] = threshold
    return allowed(counts(threshold)[1]), len(path)


def _path(scores: Floats, is_other: NDArray[np.bool_], risk: float) -> list[float]:
    """Return falling thresholds, from the one that is likeliest to pass its test."""
    order = np.argsort(-scores)[: np.count_nonzero(np.isfinite(scores))]
    if len(order) == 0:
        raise TargetError("The model's scores are not finite, so no threshold meets the target.")
    ranked, flagged = scores[order], np.arange(1, len(order) + 1)
    margin = (risk * flagged - np.cumsum(is_other[order])) / np.sqrt(flagged)
    # A threshold cannot part equal scores.
    margin[:-1][ranked[:-1] == ranked[1:]] = -np.inf
    start = flagged[margin.argmax()]
    # Past this many rows the precision is lost even if none of the class is missed.
    end = max(start, 1.25 * np.count_nonzero(~is_other) / (1 - risk))
    path = np.interp(np.linspace(start, end, _PATH_LENGTH), flagged, ranked)
    return list(map(float, np.unique(path)[::-1]))


def _out_of_reach(label: Any, risk: float, wrong: int, flagged: int, beta: float) -> TargetError:
    advice = "No number of samples would do: improve the model, or ask for a lower precision."
    for times in (1.5, 2, 3, 5, 10, 30, 100):
        if bounds.holdout(math.ceil(times * wrong), math.ceil(times * flagged), beta) <= risk:
            advice = f"At that rate, about {times:g} times as many samples would do."
            break
    return TargetError(
        f"A precision of {risk_text(round(1 - risk, 15), lower=True)} for {label!r} is not earned: "
        f"at the safest threshold, {wrong:,} of {flagged:,} flagged samples are wrong. {advice}"
    )


def _certified(
    rule: Thresholds,
    shared: dict[str, Any],
    samples: Samples,
    event: Wording,
    *,
    label: Any = None,
    judge: Any = supervised.is_wrong,
    theorem: Theorem = "holdout",
    **own: Any,
) -> Certificate:
    """Return the claim about ``samples``, judged by what ``rule`` predicts."""
    methods = {"pick-budget": "order statistic", "design-path": "path of thresholds"}
    stated: dict[str, Any] = shared | own
    stated["settings"] = {} if label is None else {"class": label}
    return certify_result(
        samples,
        partial(on_a_copy, judge, rule),
        NO_INDICES,
        Claim(
            event=event if label is None else event.filled(label=label),
            method=methods.get(theorem, "hold-out"),
            theorem=theorem,
            **stated,
        ),
        count_failures=True,
    )[0]


def _threshold_note(label: Any, threshold: float) -> str:
    return f"The answer is {label!r} where the score for it is at least {threshold!r}."


def _class_scores(rule: Thresholds, rows: Labelled) -> NDArray[Any]:
    return rule.class_scores(rows[0])


def _first_score(rule: Thresholds, rows: Labelled) -> Floats:
    return rule.score_samples(rows[0])


def is_flagged(rule: Thresholds, rows: Labelled) -> NDArray[np.bool_]:
    """Mark the rows for which ``rule`` answers a label that has a target."""
    return np.isin(rule.predict(rows[0]), rule.labels)


def _is_not(label: Any, rule: Thresholds, rows: Labelled) -> NDArray[np.bool_]:
    return np.asarray(rule.predict(rows[0]) != label)
