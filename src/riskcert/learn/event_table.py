"""For each event of a model: the rows that a claim is about, and those on which it fails.

Issuing a certificate, validating it on fresh rows and judging a table's answers can all read this
one table, by the event's stable id. It needs only arrays, and does not load scikit-learn.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Floats, Mask
from riskcert.certificate import Certificate, Claim
from riskcert.certificate.record import WORST_PART
from riskcert.certificate.wording import BEYOND_TOLERANCE, MISCLASSIFIED, Case, Wording, id_of
from riskcert.errors import FileError
from riskcert.learn.outcomes import PASS
from riskcert.learn.predictors import worst_output
from riskcert.learn.subgroups import Subgroups

IN_CLASS = Wording("class-misclassified", "{row} of class {label!r}{where} is misclassified")
FALSE_ALARM = Wording("false-alarm", "{row} of another class{where} is labelled {labels}")
WRONGLY_FLAGGED = Wording(
    "wrongly-flagged", "{row} that is labelled {label!r}{where} is of another class"
)
NOT_IN_SET = Wording("not-in-set", "the set for {row} lacks its label")
WRONG_ANSWER = Wording("wrong-answer", "{row} that is answered{where} is misclassified")
ABSTAINS = Wording("abstains", "{case} gets no answer")
FAILS = Wording("fails", "{case} fails")
OUTSIDE = Wording("outside-interval", "{case} falls outside its predicted interval")

# A claim before or after it is certified. The table reads its event, class and tolerance.
Statement = Claim | Certificate


class Predictions(Protocol):
    """The truth and a predictor's answers, for the same rows. An event reads only what it needs."""

    @property
    def truth(self) -> NDArray[Any]:
        """One value for each row, or a column for each output."""

    @property
    def predicted(self) -> NDArray[Any]:
        """The predictions, in the same shape."""

    @property
    def ends(self) -> Floats:
        """Each interval's lower and upper end, along a last axis of length 2."""

    @property
    def targeted_labels(self) -> Sequence[Any]:
        """The labels that have a threshold."""

    @property
    def is_in_set(self) -> Mask:
        """Whether each row's set of labels holds its truth."""

    @property
    def abstains(self) -> Mask:
        """Whether each row gets no answer."""

    @property
    def subgroups(self) -> Subgroups:
        """Each row's subgroup."""


@dataclass(frozen=True)
class EventRule:
    """What an event means.

    Attributes:
        fails: Marks the rows on which it happens, if the claim is about them.
        concerns: Marks the rows among which the claim bounds a rate. None means all rows.
        classify: Whether the truth is a label, and not a number.
    """

    fails: Callable[[Statement, Predictions], Mask]
    concerns: Callable[[Statement, Predictions], Mask] | None = None
    classify: bool = True


def word_among_rows(event: Wording, case: Case, **values: object) -> Wording:
    """Return an ``event`` that is about some rows only, such as those of a class, in full."""
    if case == "sample":
        return event.filled(row="a new sample", where="", **values)
    return event.filled(row="a random row", where=", in a new group that has one,", **values)


def rule_for(claim: Statement) -> EventRule:
    """Return the meaning of the event that ``claim`` bounds."""
    event_id = claim.event_id if isinstance(claim, Certificate) else id_of(claim.event)
    if event_id not in _RULES:
        raise FileError(f"A model's answers do not tell whether {claim.event}.")
    rule = _RULES[event_id]
    if claim.theorem == WORST_PART:
        return replace(rule, concerns=_is_in_a_part)
    if event_id == NOT_IN_SET.id and "class" in claim.settings:
        rule = replace(rule, concerns=_is_of_class)
    if "subgroup" in claim.settings:
        return replace(rule, concerns=partial(_is_in_subgroup, rule.concerns))
    return rule


def is_known_event(claim: Certificate) -> bool:
    """Return whether a model's answers tell where the event of ``claim`` happens."""
    return claim.event_id in _RULES


def mark_concerned(claim: Statement, rows: Predictions) -> Mask:
    """Return the rows that ``claim`` is about."""
    concerns = rule_for(claim).concerns
    return np.ones(len(rows.truth), bool) if concerns is None else concerns(claim, rows)


def _is_in_a_part(claim: Statement, rows: Predictions) -> Mask:
    assert isinstance(claim, Certificate), "Such a claim is never judged before it is issued."
    found = np.zeros(len(rows.truth), bool)
    for part in claim.summed_parts:
        found |= mark_concerned(part, rows)
    return found


def _is_in_subgroup(
    concerns: Callable[[Statement, Predictions], Mask] | None, claim: Statement, rows: Predictions
) -> Mask:
    is_in = rows.subgroups.mark(claim.settings["subgroup"])
    return is_in if concerns is None else is_in & concerns(claim, rows)


def _is_not_in_set(claim: Statement, rows: Predictions) -> Mask:
    return ~rows.is_in_set


def _is_unanswered(claim: Statement, rows: Predictions) -> Mask:
    return rows.abstains


def _is_answered(claim: Statement, rows: Predictions) -> Mask:
    return ~rows.abstains


def _is_wrong(claim: Statement, rows: Predictions) -> Mask:
    return worst_output(rows.predicted != rows.truth)


def _is_no_pass(claim: Statement, rows: Predictions) -> Mask:
    return np.asarray(rows.predicted != PASS)


def _is_flagged(claim: Statement, rows: Predictions) -> Mask:
    return np.isin(rows.predicted, rows.targeted_labels)


def _is_beyond_tolerance(claim: Statement, rows: Predictions) -> Mask:
    if claim.tolerance is None:
        # Each output has its own tolerance, which only the intervals hold.
        return _is_outside(claim, rows)
    # Negated, here and below, so that a prediction of NaN fails.
    return worst_output(~(np.abs(rows.predicted - rows.truth) <= claim.tolerance))


def _is_outside(claim: Statement, rows: Predictions) -> Mask:
    low, high = rows.ends[..., 0], rows.ends[..., 1]
    truth = rows.truth.reshape(low.shape)
    return worst_output(~((low <= truth) & (truth <= high)))


def _is_of_class(claim: Statement, rows: Predictions) -> Mask:
    return np.asarray(rows.truth == claim.settings["class"])


def _is_of_untargeted_class(claim: Statement, rows: Predictions) -> Mask:
    return ~np.isin(rows.truth, rows.targeted_labels)


def _is_labelled_as_class(claim: Statement, rows: Predictions) -> Mask:
    return np.asarray(rows.predicted == claim.settings["class"])


_RULES = {
    MISCLASSIFIED.id: EventRule(_is_wrong),
    NOT_IN_SET.id: EventRule(_is_not_in_set),
    WRONG_ANSWER.id: EventRule(_is_wrong, concerns=_is_answered),
    ABSTAINS.id: EventRule(_is_unanswered),
    FAILS.id: EventRule(_is_no_pass),
    IN_CLASS.id: EventRule(_is_wrong, concerns=_is_of_class),
    FALSE_ALARM.id: EventRule(_is_flagged, concerns=_is_of_untargeted_class),
    WRONGLY_FLAGGED.id: EventRule(_is_wrong, concerns=_is_labelled_as_class),
    BEYOND_TOLERANCE.id: EventRule(_is_beyond_tolerance, classify=False),
    OUTSIDE.id: EventRule(_is_outside, classify=False),
}
