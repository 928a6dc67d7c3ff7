"""For each event of a model: the rows that a claim is about, and those on which it fails.

Issuing a certificate, validating it on fresh rows and judging a table's answers can all read this
one table, by the event's stable id. It needs only arrays, and does not load scikit-learn.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Floats, Mask
from riskcert.certificate import Certificate, Claim
from riskcert.certificate.wording import BEYOND_TOLERANCE, MISCLASSIFIED, Case, Wording, id_of
from riskcert.errors import FileError
from riskcert.learn.outcomes import PASS
from riskcert.learn.predictors import worst_output

IN_CLASS = Wording("class-misclassified", "{row} of class {label!r}{where} is misclassified")
FALSE_ALARM = Wording("false-alarm", "{row} of another class{where} is labelled {labels}")
WRONGLY_FLAGGED = Wording(
    "wrongly-flagged", "{row} that is labelled {label!r}{where} is of another class"
)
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
    return _RULES[event_id]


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
    FAILS.id: EventRule(_is_no_pass),
    IN_CLASS.id: EventRule(_is_wrong, concerns=_is_of_class),
    FALSE_ALARM.id: EventRule(_is_flagged, concerns=_is_of_untargeted_class),
    WRONGLY_FLAGGED.id: EventRule(_is_wrong, concerns=_is_labelled_as_class),
    BEYOND_TOLERANCE.id: EventRule(_is_beyond_tolerance, classify=False),
    OUTSIDE.id: EventRule(_is_outside, classify=False),
}
