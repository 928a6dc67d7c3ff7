"""The recipe of ``riskcert certify``."""

from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

from riskcert.certificate import Certificate
from riskcert.errors import InputError
from riskcert.tables import Table
from riskcert.tables.table import listed
from riskcert.workflows.answers import labels_of
from riskcert.workflows.models.columns import Columns
from riskcert.workflows.models.given import Given
from riskcert.workflows.recipes.base import Outcome, Recount, option
from riskcert.workflows.recipes.labelled import LabelledRecipe, Task, by_label, label_of
from riskcert.workflows.rows import reading_of


class CertifyRecipe(LabelledRecipe, frozen=True, kw_only=True, tag="certify"):
    """Certify any tool's predictions or scores against the truth.

    No row of TABLE may have helped to train, tune or choose the model. The claim is about wrong
    labels, unless a tolerance, a target or a loss is given. With --out, `riskcert apply` then
    turns new scores into labels, or new predictions into intervals.

    Examples:

    \b
        riskcert certify examples/inspections.csv --target truth --prediction label
        riskcert certify examples/inspections.csv --target truth --score p --target-risk fault=0.1
    """

    prediction: Annotated[str, option("The model's label or number.", "COLUMN")] | None = None
    score: (
        Annotated[
            str, option("The model's score: higher for the class that a target names.", "COLUMN")
        ]
        | None
    ) = None
    threshold: Annotated[
        dict[str, float] | None,
        option("In place of a target: answer this class from this score up.", "CLASS=SCORE"),
    ] = None
    loss: (
        Annotated[Literal["absolute", "squared"], option("Bound the mean of this error, capped.")]
        | None
    ) = None
    cap: Annotated[float, option("The most that one row's --loss counts.", gt=0)] | None = None
    cost: Annotated[
        dict[str, float] | None,
        option("Bound the mean cost. Any other wrong label costs 1.", "TRUTH:PREDICTED=COST"),
    ] = None

    def recount(self, table: Table, saved: Any, certificate: Certificate) -> Recount:
        table = self.as_recorded(table)
        rows = self._columns(table).inputs(table), self.truths(table, self._task())
        return self.recount_of(table, saved, certificate, rows, self._spent())

    def _spent(self) -> float:
        from riskcert.learn.trained import SET_ASIDE

        return SET_ASIDE if self.target_precision else 0.0

    def _task(self) -> Task:
        asked = self.asked_task(
            score="classification" if self.score else None,
            cost="classification" if self.cost else None,
            loss="regression" if self.loss else None,
        )
        return asked or "classification"

    def _columns(self, table: Table) -> Columns:
        """Return the column of predictions or of scores, which must fit the other options."""
        named = (self.threshold, self.target_precision, self.target_risk)
        cuts = [each for each in named if isinstance(each, dict)]
        if (self.prediction is None) == (self.score is None):
            raise InputError("Name the model's column with either --prediction or --score.")
        if sum(map(len, cuts)) != (self.score is not None):
            raise InputError(
                "A --score goes with exactly one of --target-risk CLASS=RISK, --target-precision "
                "CLASS=SHARE and --threshold CLASS=SCORE, and a --prediction with none."
            )
        if (self.loss is None) != (self.cap is None) or (self.loss and self.cost):
            raise InputError("A --loss needs a --cap that you chose beforehand, and no --cost.")
        name = table.find(self.prediction or self.score or "")
        if name == self.target_column(table):
            raise InputError("The model's column and the target must be different columns.")
        if self.score or self._task() == "regression":
            table.numbers([name])
            return Columns((name,), (), complete=True)
        labels_of(table, name)
        is_text = not table.frame[self.target_column(table)].dtype.is_numeric()
        return Columns((name,), (name,) * is_text, (name,) * is_text, complete=True)

    def _run(self, table: Table) -> Outcome:
        from riskcert.learn import certify_model
        from riskcert.workflows.models.table_model import TableModel

        task, columns, target = self._task(), self._columns(table), self.target_column(table)
        X = columns.inputs(table)
        if task == "classification" and self.prediction:
            _require_labels(table, columns.names[0], target)
        y = self.truths(table, task)
        samples = self.admitted((X, y), table, columns.names, target)
        groups = self.group_labels(table)
        predictor, options = self._predictor(table, y)
        certificate = certify_model(
            predictor,
            X,
            y,
            tolerance=self.tolerance,
            per_class=self.per_class,
            beta=self.beta,
            groups=groups,
            independent=self.independent,
            random_state=self.seed,
            **self.class_targets(y),
            **options,
        )
        predictor = getattr(certificate, "predictor", predictor)
        about = (columns, target, certificate.tolerance, predictor, reading_of(table))
        model = TableModel("another tool's", *about)
        counted = self.counted(samples, self._spent())
        return self.outcome(table, model, certificate, y, counted, [str(model)])

    def _predictor(self, table: Table, y: NDArray[Any]) -> tuple[Any, dict[str, Any]]:
        """Return what answers a row, and the further arguments of `certify_model`."""
        from riskcert.learn.predictors import Thresholds

        given = Given(lowered=table.options.get("label_case") == "merge")
        options: dict[str, Any] = {}
        if self.loss:
            options = {"loss": self.loss, "loss_range": (0, self.cap)}
        elif self.cost:
            classes = np.unique(y).tolist()
            options = {"loss": {_pair(key, classes): cost for key, cost in self.cost.items()}}
        if self.score is None:
            return given, options
        named: Any = self.threshold or self.target_precision or self.target_risk
        ((label, value),) = by_label(named, y).items()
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
        raise InputError(
            f"{target!r} holds measurements. Say what to certify: --tolerance, --target-risk, or "
            "--loss with --cap."
        )
    if predicted.dtype.is_float():
        raise InputError(f"{prediction!r} holds scores, not labels. Name it with --score.")
    if predicted.dtype.is_integer() and not truth.dtype.is_integer():
        # The table no longer shows whether a cell said 1, 01 or 1.0, as `apply` will answer.
        raise InputError(
            f"{target!r} holds text, and {prediction!r} numbers. To compare them as they are "
            f"written, add --text {prediction!r}."
        )
    if not set(predicted.cast(str)) & (classes := set(truth.cast(str))):
        raise InputError(f"{prediction!r} holds none of the classes {listed(sorted(classes))}.")


def _pair(text: str, classes: list[Any]) -> tuple[Any, Any]:
    truth, colon, predicted = text.partition(":")
    if not colon:
        raise InputError(f"--cost takes TRUTH:PREDICTED=COST; got {text!r} before the '='.")
    return label_of(truth, classes), label_of(predicted, classes)
