"""The recipe of ``riskcert certify``."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

from riskcert.certificate import Certificate
from riskcert.certificate.record import Theorem
from riskcert.errors import Answer, InputError, InputQuestion, Option, find_mentions
from riskcert.fields import About
from riskcert.fields.shared import Positive
from riskcert.tables import Table
from riskcert.tables.table import listed
from riskcert.workflows.models.columns import Columns
from riskcert.workflows.models.given import Given
from riskcert.workflows.recipes.base import CertifiedOutcome
from riskcert.workflows.recipes.labelled import LabelledRecipe, Task, by_label, label_of
from riskcert.workflows.recount import (
    HOLDOUTS,
    Recount,
)
from riskcert.workflows.rows import labels_of, reading_of
from riskcert.workflows.saved import Saved


class CertifyRecipe(LabelledRecipe, frozen=True, kw_only=True, tag="certify"):
    """Certify any tool's predictions or scores against the truth.

    No row of TABLE may have helped to train, tune or choose the model. The claim is about wrong
    labels, unless a tolerance, a target or a loss is given. With `out`, `riskcert apply` then
    turns new scores into labels, or new predictions into intervals.
    """

    EXAMPLES = (
        "riskcert certify examples/inspections.csv --target truth --prediction label",
        "riskcert certify examples/inspections.csv --target truth --score p "
        "--target-risk fault=0.1",
    )

    prediction: Annotated[
        str | None,
        About("Column of predictions", "The model's label or number.", "column", first=True),
    ] = None
    score: Annotated[
        str | None,
        About(
            "Column of scores",
            "The model's score: higher for the class that a target names.",
            "column",
            first=True,
        ),
    ] = None
    threshold: Annotated[
        dict[str, float] | None,
        About(
            "Threshold",
            "In place of a target: answer this class from this score up.",
            "by class",
            "CLASS=SCORE",
        ),
    ] = None
    loss: Annotated[
        Literal["absolute", "squared"] | None,
        About("Loss", "Bound the mean of this error, capped.", "choice"),
    ] = None
    cap: Annotated[
        Positive | None,
        About("Cap on the loss", "The most that one row's `loss` counts.", "number"),
    ] = None
    cost: Annotated[
        dict[str, float] | None,
        About(
            "Costs of wrong labels",
            "Bound the mean cost. Any other wrong label costs 1.",
            "by pair of classes",
            "TRUTH:PREDICTED=COST",
        ),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.prediction is None) == (self.score is None):
            rule = "Name the model's column with either `prediction` or `score`."
            raise InputError(*find_mentions(rule))
        if len(self._scored_classes()) != (self.score is not None):
            rule = (
                "A `score` goes with exactly one of `target_risk` CLASS=RISK, `target_precision` "
                "CLASS=SHARE and `threshold` CLASS=SCORE, and a `prediction` with none."
            )
            raise InputError(*find_mentions(rule))
        if (self.loss is None) != (self.cap is None):
            raise InputError(*find_mentions("A `loss` needs a `cap` that you chose beforehand."))
        for pair in self.cost or ():
            if ":" not in pair:
                raise InputError(
                    Option("cost"), f" takes TRUTH:PREDICTED=COST; got {pair!r} before the '='."
                )

    def implied_tasks(self) -> dict[str, Task]:
        implied = super().implied_tasks()
        if self.score:
            implied["score"] = "classification"
        if self.cost:
            implied["cost"] = "classification"
        if self.loss:
            implied["loss"] = "regression"
        return implied

    def recount(self, table: Table, saved: Saved | None, certificate: Certificate) -> Recount:
        table = self.as_recorded(table)
        rows = self._columns(table).inputs(table), self.truths(table, self._task())
        found = self.recount_of(table, saved, certificate, rows, self._share_set_aside())
        if self.target_risk or self.target_precision:
            return replace(found, kinds=("learner",))
        theorems: tuple[Theorem, ...] = ("betting",) if self.loss or self.cost else HOLDOUTS
        return replace(found, kinds=("learner",), theorems=theorems, is_given=True)

    def _share_set_aside(self) -> float:
        from riskcert.learn.trained import SET_ASIDE

        return SET_ASIDE if self.target_precision else 0.0

    def _task(self) -> Task:
        return self.asked_task() or "classification"

    def _scored_classes(self) -> list[tuple[str, float]]:
        """Return each class that has a threshold or a target, with that number."""
        options = (self.threshold, self.target_precision, self.target_risk)
        return [pair for named in options if isinstance(named, dict) for pair in named.items()]

    def _columns(self, table: Table) -> Columns:
        """Return the column of predictions or of scores."""
        name = table.find(self.prediction or self.score or "")
        if name == self.target_column(table):
            raise InputError("The model's column and the target must be different columns.")
        if self.score or self._task() == "regression":
            table.numbers([name])
            return Columns((name,), (), complete=True)
        labels_of(table, name)
        as_text = () if table.frame[self.target_column(table)].dtype.is_numeric() else (name,)
        return Columns((name,), as_text, as_text, complete=True)

    def _run(self, table: Table) -> CertifiedOutcome:
        from riskcert.learn.trained import certify_model, errors_of
        from riskcert.workflows.models.table_model import TableModel

        task, columns, target = self._task(), self._columns(table), self.target_column(table)
        X = columns.inputs(table)
        if task == "classification" and self.prediction:
            _require_labels(table, columns.names[0], target)
        y = self.truths(table, task)
        predictor, options = self._predictor(table, y)
        errors = partial(errors_of, predictor, task == "classification")
        needs_more = self.score or self.per_class or self.cost
        samples = self.admit((X, y), table, columns.names, target, None if needs_more else errors)
        groups = self.group_labels(table)
        certificate = certify_model(
            predictor,
            X,
            y,
            tolerance=self.tolerance,
            per_class=self.per_class,
            beta=self.beta,
            groups=groups,
            per=self.per,
            independent=self.independent,
            random_state=self.seed,
            **self.class_targets(y),
            **options,
        )
        predictor = getattr(certificate, "predictor", predictor)
        about = (columns, target, certificate.tolerance, predictor, reading_of(table))
        model = TableModel("another tool's", *about)
        counted = self.counted(samples, self._share_set_aside())
        return self.conclude(table, model, certificate, y, counted, [str(model)])

    def _predictor(self, table: Table, y: NDArray[Any]) -> tuple[Any, dict[str, Any]]:
        """Return what answers a row, and the further arguments of `certify_model`."""
        from riskcert.learn.predictors import Thresholds

        given = Given(lowered=table.options.get("label_case") == "merge")
        options: dict[str, Any] = {}
        if self.loss:
            options = {"loss": self.loss, "loss_range": (0, self.cap)}
        elif self.cost:
            classes = np.unique(y).tolist()
            options = {"loss": {_read_pair(key, classes): cost for key, cost in self.cost.items()}}
        if self.score is None:
            return given, options
        ((label, value),) = by_label(dict(self._scored_classes()), y).items()
        if len(others := np.setdiff1d(y, [label])) > 1:
            raise InputError(
                f"One score tells two classes apart; the target has {len(others) + 1}."
            )
        order = np.append(others, label)
        if self.threshold:
            return Thresholds(given, order, [label], [value]), options
        return given, options | {"classes": order}


def _require_labels(table: Table, prediction: str, target: str) -> None:
    predicted, truth = (labels_of(table, name) for name in (prediction, target))
    if truth.dtype.is_float():
        raise InputQuestion(
            f"{target!r} holds measurements. Say what to certify.",
            Answer(Option("tolerance"), "an error above a limit is a failure"),
            Answer(Option("target_risk"), "you want intervals that miss at most so often"),
            Answer(Option("loss"), "you want a bound on the mean error"),
        )
    if predicted.dtype.is_float():
        raise InputError(
            f"{prediction!r} holds scores, not labels. Name it with ", Option("score"), "."
        )
    if predicted.dtype.is_integer() and not truth.dtype.is_integer():
        # The table no longer shows whether a cell said 1, 01 or 1.0, as `apply` will answer.
        raise InputQuestion(
            f"{target!r} holds text, and {prediction!r} numbers.",
            Answer(Option("text", [prediction]), "they are to be compared as they are written"),
        )
    if not set(predicted.cast(str)) & (classes := set(truth.cast(str))):
        raise InputError(f"{prediction!r} holds none of the classes {listed(sorted(classes))}.")


def _read_pair(text: str, classes: list[Any]) -> tuple[Any, Any]:
    truth, _, predicted = text.partition(":")
    return label_of(truth, classes), label_of(predicted, classes)
