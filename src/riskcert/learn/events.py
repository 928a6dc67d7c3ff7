"""A claim's event, judged by running the predictor: on the counted samples, and on fresh ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riskcert.arrays import Floats, Mask
from riskcert.certificate import Certificate, Claim
from riskcert.compression.last_word import certify_result
from riskcert.compression.results import ValidatingCertificate
from riskcert.compression.shares import RowsOf
from riskcert.errors import Answer, InputQuestion, Option, Part
from riskcert.learn.event_table import FAILS, Statement, rule_for
from riskcert.learn.label_predictors import mark_held
from riskcert.learn.learner import on_a_copy
from riskcert.learn.outcomes import as_labelled_outcomes
from riskcert.learn.subgroups import Subgroups
from riskcert.learn.supervised import predict_ends, predict_labels, predict_values
from riskcert.samples import Samples, batches
from riskcert.samples.block import NO_INDICES
from riskcert.samples.labelled import Labelled, labelled_samples


def certify_claim(claim: Claim, predictor: Any, counted: Samples) -> Certificate:
    """Return the certificate of ``claim``, from the failures among the samples that it is about."""
    samples = _select_concerned(claim, predictor, counted)
    judge = partial(_mark_failures, claim, predictor)
    return certify_result(samples, judge, NO_INDICES, claim, count_failures=True)[0]


@dataclass(frozen=True)
class Event:
    """What ``certificate`` says of ``predictor``. Calling it marks the rows that fail.

    Attributes:
        columns: If the counted rows were a frame, the names of its columns.
    """

    predictor: Any
    certificate: Certificate
    columns: Sequence[str] | None = None

    def __call__(self, rows: Labelled) -> Mask:
        return _mark_failures(self.certificate, self.predictor, rows)

    def samples(self, data: Any, groups: ArrayLike | None, n_jobs: int | None) -> Samples:
        """Return those of the fresh ``(X, y)`` that the claim is about."""
        classify = rule_for(self.certificate).classify
        if self.certificate.event_id == FAILS.id and isinstance(data, batches.WithSubgroups):
            rows, truth = as_labelled_outcomes(data.rows)
            data = data._replace(rows=rows), truth
        elif self.certificate.event_id == FAILS.id and not isinstance(data, tuple):
            data = as_labelled_outcomes(data)
        fresh = labelled_samples(
            data,
            classify=classify,
            several=True,
            columns=self.columns,
            groups=groups,
            per=self.certificate.per,
            n_jobs=n_jobs,
        )
        return _select_concerned(self.certificate, self.predictor, fresh)

    def as_result(self) -> ValidatingCertificate:
        """Return the certificate, able to ``validate`` fresh rows."""
        return ValidatingCertificate.of(self.certificate, self, self.samples)


def require_rate_for_rows(asked: Part, samples: Samples) -> None:
    """Refuse what is ``asked`` for a class where the claim is about whole groups."""
    if samples.case == "group":
        raise InputQuestion(
            asked,
            " cannot be used with ",
            Option("groups"),
            " alone, since a bound for whole groups gives no rate for some of their rows.",
            Answer(Option("per", "row"), "you want the rate on a random row of a new group"),
        )


def _mark_failures(claim: Statement, predictor: Any, rows: Labelled) -> Mask:
    rule = rule_for(claim)
    return rule.fails(claim, _LazyPredictions(predictor, rows, rule.classify))


def _select_concerned(claim: Statement, predictor: Any, samples: Samples) -> Samples:
    rule = rule_for(claim)
    if (concerns := rule.concerns) is None:
        return samples
    if "class" in claim.settings:
        require_rate_for_rows("A claim for a class", samples)

    def mark_concerned(predictor: Any, rows: Labelled) -> Mask:
        return concerns(claim, _LazyPredictions(predictor, rows, rule.classify))

    rows = RowsOf(samples)
    return samples.only(rows.numbers[rows.scores(mark_concerned, predictor) != 0])


@dataclass
class _LazyPredictions:
    """The `Predictions` for ``rows``. The predictor runs only if the event reads its answers."""

    predictor: Any
    rows: Labelled
    classify: bool

    @property
    def truth(self) -> NDArray[Any]:
        return self.rows[1]

    @cached_property
    def predicted(self) -> NDArray[Any]:
        predict = predict_labels if self.classify else predict_values
        return np.asarray(on_a_copy(predict, self.predictor, self.rows))

    @cached_property
    def ends(self) -> Floats:
        return np.asarray(on_a_copy(predict_ends, self.predictor, self.rows))

    @property
    def targeted_labels(self) -> list[Any]:
        return list(self.predictor.labels)

    @cached_property
    def is_in_set(self) -> Mask:
        sets = self.predictor.predict_set(batches.copied(self.rows[0]))
        return mark_held(sets, self.predictor.classes, self.truth)

    @cached_property
    def abstains(self) -> Mask:
        return np.asarray(self.predictor.abstains(batches.copied(self.rows[0])))

    @cached_property
    def subgroups(self) -> Subgroups:
        return Subgroups.read(self.rows[0], self.predictor.column)
