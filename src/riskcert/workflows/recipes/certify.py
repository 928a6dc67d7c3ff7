"""The recipe of ``riskcert certify``."""

from dataclasses import replace
from functools import partial
from itertools import count
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

from riskcert.certificate import Certificate
from riskcert.certificate.record import Theorem
from riskcert.errors import Answer, InputError, InputQuestion, Option, find_mentions
from riskcert.fields import About
from riskcert.fields.shared import Positive
from riskcert.learn.outcomes import FAIL, PASS, Outcomes, meaning_of
from riskcert.tables import Table
from riskcert.tables.table import listed
from riskcert.workflows.models.columns import Columns
from riskcert.workflows.models.given import Given, GivenConfidence, GivenScores
from riskcert.workflows.outcome import Listing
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
        "riskcert certify runs.jsonl --passed ok --group question --per row",
    )

    FEWEST_CLASSES = 1

    target: Annotated[
        str | None,
        About("Column of the truth", "The column that holds the truth.", "column", first=True),
    ] = None  # type: ignore[assignment]
    passed: Annotated[
        str | None,
        About(
            "Column of outcomes",
            "In place of a truth and a prediction: true or false, 1 or 0, or pass or fail.",
            "column",
            first=True,
        ),
    ] = None
    prediction: Annotated[
        str | None,
        About("Column of predictions", "The model's label or number.", "column", first=True),
    ] = None
    score: Annotated[
        str | None,
        About(
            "Column of scores",
            "The model's score: higher for the class that a target names. With `abstain`, its "
            "confidence.",
            "column",
            first=True,
        ),
    ] = None
    class_score: Annotated[
        tuple[str, ...],
        About(
            "Columns of each class's score",
            "For sets of labels, or `abstain`: once for each class, or for one of two.",
            "texts",
            "CLASS=COLUMN",
        ),
    ] = ()
    low: Annotated[
        str | None,
        About("Column of lower ends", "The model's own, to be moved to `target_risk`.", "column"),
    ] = None
    high: Annotated[
        str | None,
        About("Column of upper ends", "The model's own, to be moved to `target_risk`.", "column"),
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
        if self.passed is not None:
            others = ["target", "prediction", *self.implied_tasks(), "target_risk"]
            if self.abstain:
                others = [
                    name for name in others if name not in ("abstain", "score", "target_risk")
                ]
            if clash := next((name for name in others if getattr(self, name)), None):
                raise InputError(
                    Option("passed"), " says all by itself. Leave out ", Option(clash), "."
                )
        elif self.target is None or not (self._named_columns() or self.class_score):
            raise InputQuestion(
                "Say which columns to compare, or which holds the outcomes.",
                Answer(Option("passed", self.target), "a column says whether each case passed"),
                *([] if self.target else [Answer(Option("target"), "a column holds the truth")]),
                Answer(Option("prediction"), "another holds the model's labels or numbers"),
                Answer(Option("score"), "another holds its scores"),
            )
        elif self.prediction and self.score and not self.abstain:
            rule = "Name the model's column with either `prediction` or `score`."
            raise InputError(*find_mentions(rule))
        if self.class_score:
            self._check_class_scores()
        elif self.abstain:
            if not (self.score and (self.prediction or self.passed)) or self._scored_classes():
                rule = (
                    "For `abstain`, name the confidence with `score`, beside a `prediction` or "
                    "`passed`. Or give `class_score`."
                )
                raise InputError(*find_mentions(rule))
        elif len(self._scored_classes()) != (self.score is not None):
            rule = (
                "A `score` goes with exactly one of `target_risk` CLASS=RISK, `target_precision` "
                "CLASS=SHARE and `threshold` CLASS=SCORE, and a `prediction` with none."
            )
            raise InputError(*find_mentions(rule))
        if (self.low or self.high) and not isinstance(self.target_risk, float):
            raise InputError(*find_mentions("A `low` or a `high` needs a `target_risk` to meet."))
        if (self.low or self.high) and self.side not in ("both", self._side_of_ends()):
            rule = "For one limit, name only its column, with `low` or `high`. Leave out `side`."
            raise InputError(*find_mentions(rule))
        if (self.loss is None) != (self.cap is None):
            raise InputError(*find_mentions("A `loss` needs a `cap` that you chose beforehand."))
        for pair in self.cost or ():
            if ":" not in pair:
                raise InputError(
                    Option("cost"), f" takes TRUTH:PREDICTED=COST; got {pair!r} before the '='."
                )

    def _side_of_ends(self) -> str:
        return "both" if self.low and self.high else "lower" if self.low else "upper"

    def _check_class_scores(self) -> None:
        if self._named_columns() or self.threshold or not isinstance(self.target_risk, float):
            rule = "A `class_score` goes with one number as `target_risk`, and no other column."
            raise InputError(*find_mentions(rule))
        if odd := [pair for pair in self.class_score if "=" not in pair]:
            raise InputError(Option("class_score"), f" takes CLASS=COLUMN; got {odd[0]!r}.")

    def _named_columns(self) -> list[str]:
        """Return the model's columns, other than those of ``class_score``, in the order of X."""
        outcome = None if self.abstain else self.passed
        return list(filter(None, (outcome, self.prediction, self.score, self.low, self.high)))

    def named_columns(self) -> list[str]:
        return [*super().named_columns(), *(pair.partition("=")[2] for pair in self.class_score)]

    def implied_tasks(self) -> dict[str, Task]:
        implied = super().implied_tasks()
        if self.score:
            implied["score"] = "classification"
        if self.cost:
            implied["cost"] = "classification"
        if self.class_score:
            implied["class_score"] = "classification"
        for name in ("loss", "low", "high"):
            if getattr(self, name):
                implied[name] = "regression"
        return implied

    def recount(self, table: Table, saved: Saved | None, certificate: Certificate) -> Recount:
        table = self.as_recorded(table)
        rows = self._columns(table).inputs(table), self.truths(table, self._task())
        found = self.recount_of(table, saved, certificate, rows, self._share_set_aside())
        if self.target_risk or self.target_precision:
            return replace(found, kinds=("learner",))
        theorems: tuple[Theorem, ...] = ("betting",) if self.loss or self.cost else HOLDOUTS
        return replace(found, kinds=("learner",), theorems=theorems, is_given=True)

    def target_column(self, table: Table) -> str:
        return table.find(self.passed) if self.passed else super().target_column(table)

    def truths(self, table: Table, task: Task) -> NDArray[Any]:
        return (
            np.full(len(table), PASS)
            if self.passed and not self.abstain
            else super().truths(table, task)
        )

    def _share_set_aside(self) -> float:
        from riskcert.learn.goals.abstention import UNCOUNTED_SHARE
        from riskcert.learn.goals.base import SET_ASIDE

        return SET_ASIDE if self.target_precision else UNCOUNTED_SHARE if self.abstain else 0.0

    def _task(self) -> Task:
        return self.asked_task() or "classification"

    def _scored_classes(self) -> list[tuple[str, float]]:
        """Return each class that has a threshold or a target, with that number."""
        options = (self.threshold, self.target_precision, self.target_risk)
        return [pair for named in options if isinstance(named, dict) for pair in named.items()]

    def _columns(self, table: Table) -> Columns:
        """Return the columns that the model gave, and then any of the subgroups."""
        own = self._model_columns(table)
        if (by := self.subgroup_column(table)) is None or by in own.names:
            return own
        added = Columns.of(table.select([by]), self.declared_text(table))
        return Columns(
            (*own.names, by),
            (*own.wordy, *added.wordy),
            (*own.declared_text, *added.declared_text),
            own.complete,
            optional=(*own.optional, by),
        )

    def _model_columns(self, table: Table) -> Columns:
        """Return the columns that the model gave: outcomes, predictions, scores or ends."""
        scored = [pair.partition("=")[2] for pair in self.class_score]
        names = tuple(map(table.find, scored or self._named_columns()))
        name, target = names[0], self.target_column(table)
        if not self.passed and len({*names, target}) <= len(names):
            raise InputError("The model's columns and the target must be different columns.")
        # A set holds a label whose score is missing, and a row without a confidence gets no answer.
        optional = names if self.class_score else names[-1:] if self.abstain else ()
        if optional:
            table.numbers(optional, allow_missing=True)
        if self.passed:
            _require_outcomes(table, target)
        if optional == names:
            return Columns(names, (), complete=True, optional=optional)
        if (self.score and not self.abstain) or self._task() == "regression":
            table.numbers(names)
            return Columns(names, (), complete=True)
        if not self.passed:
            labels_of(table, name)
        is_numeric = table.frame[target].dtype.is_numeric() and not self._outcomes(table)
        as_text = () if is_numeric else (name,)
        return Columns(names, as_text, as_text, complete=True, optional=optional)

    def _outcomes(self, table: Table) -> Outcomes | None:
        """Return what reads pass-or-fail results, or predictions like True for a truth like 1."""
        if self.passed:
            return Outcomes()
        if not self.prediction or self._task() != "classification":
            return None
        names = self.prediction, self.target_column(table)
        predicted, truths = (labels_of(table, name).unique().sort().to_list() for name in names)
        spelt = {meaning_of(label): label for label in truths}
        are_outcomes = None not in [*spelt, *map(meaning_of, predicted)] and len(spelt) == len(
            truths
        )
        if not are_outcomes or {*map(str, predicted)} & {*map(str, truths)}:
            return None
        usual = (FAIL, PASS) if isinstance(truths[0], str) else (0, 1)
        return Outcomes([spelt.get(meaning, usual[meaning]) for meaning in (False, True)])

    def _run(self, table: Table) -> CertifiedOutcome:
        from riskcert.learn.trained import certify_model, errors_of
        from riskcert.workflows.models.table_model import TableModel

        task, columns, target = self._task(), self._columns(table), self.target_column(table)
        X = columns.inputs(table)
        if task == "classification" and self.prediction and not self._outcomes(table):
            _require_labels(table, columns.names[0], target)
        y = self.truths(table, task)
        predictor, options = self._predictor(table, y)
        errors = partial(errors_of, predictor, task == "classification")
        needs_more = self.score or self.per_class or self.cost or self.low or self.high
        is_plain = not (needs_more or self.class_score or self.by)
        samples = self.admit((X, y), table, columns.names, target, errors if is_plain else None)
        groups = self.group_labels(table)
        certificate = certify_model(
            predictor,
            X,
            y,
            tolerance=self.tolerance,
            per_class=self.per_class,
            abstain=self.abstain,
            by=self.subgroup_column(table),
            beta=self.beta,
            groups=groups,
            per=self.per,
            independent=self.independent,
            random_state=self.seed,
            **self.class_targets(y),
            **(self.interval_options() | options),
        )
        predictor = getattr(certificate, "predictor", predictor)
        about = (columns, target, certificate.tolerance, predictor, reading_of(table))
        model = TableModel("another tool's", *about)
        note = f"The outcomes are in {target!r}." if self.passed else str(model)
        counted = self.counted(samples, self._share_set_aside())
        if not any("reach" in each.details for each in (certificate, *certificate.parts)):
            return self.conclude(table, model, certificate, y, counted, [note])
        # The sentence alone would pass for a claim about the numbers in the table.
        moved = self._describe_move(certificate.details.get("reach"))
        made = self.conclude(table, model, certificate, y, counted, [note, moved])
        listing = Listing("The ends were moved", moved, [], [])
        return replace(made, paragraphs=[moved, *made.paragraphs], tables=[listing, *made.tables])

    def _describe_move(self, reach: float | None) -> str:
        """Return how the certified ends follow from the model's columns, by one reach or many."""
        amount = "its subgroup's reach" if reach is None else f"{abs(reach):.12g}"
        is_outwards = reach is None or reach >= 0
        if self.low or self.high:
            how = f"moved {'outwards' if is_outwards else 'inwards'} by {amount}"
            return f"The claim is not about the ends in the table, but about each end {how}."
        cut = "" if self.target_range is None else f", cut off at the range {self.target_range}"
        if self.side == "both":
            return f"Each interval is the prediction plus and minus {amount}{cut}."
        sign = "plus" if is_outwards == (self.side == "upper") else "minus"
        return f"Each {self.side} limit is the prediction {sign} {amount}{cut}."

    def _predictor(self, table: Table, y: NDArray[Any]) -> tuple[Any, dict[str, Any]]:
        """Return what answers a row, and the further arguments of `certify_model`."""
        from riskcert.learn.predictors import Thresholds

        given = self._outcomes(table) or Given(lowered=table.options.get("label_case") == "merge")
        options: dict[str, Any] = {}
        if self.class_score:
            return GivenScores(len(self.class_score)), {"classes": self._score_order(y)}
        if self.abstain and self.passed:
            # Every answer is meant to pass, so a case that failed is a wrong answer.
            return GivenConfidence(_spell_pass(y)), options
        if self.abstain:
            return GivenConfidence(given), options
        if self.low or self.high:
            places = count(int(self.prediction is not None))
            ends = [
                Given(positions=(next(places),)) if end else None for end in (self.low, self.high)
            ]
            options = {"quantiles": ends, "side": self._side_of_ends()}
            if self.prediction is None and all(ends):
                given = Given(positions=(0, 1))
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

    def _score_order(self, y: NDArray[Any]) -> NDArray[Any]:
        """Return the class of each column of scores. A lone score is the second class's."""
        classes = np.unique(y).tolist()
        named = [label_of(pair.partition("=")[0].strip(), classes) for pair in self.class_score]
        others = [label for label in classes if label not in named]
        if len(set(named)) < len(named) or (len(named) == 1 and len(others) != 1):
            classes_text = listed(list(map(str, classes)))
            raise InputError("Give ", Option("class_score"), f" once for each of {classes_text}.")
        return np.array(others + named if len(named) == 1 else named)


def _spell_pass(outcomes: NDArray[Any]) -> Any:
    """Return the one value that says of these ``outcomes`` that a case passed."""
    spellings = [cell for cell in np.unique(outcomes).tolist() if meaning_of(cell)]
    if len(spellings) != 1:
        found = listed(list(map(str, spellings))) or "none"
        raise InputError(Option("abstain"), f" needs one way to write a pass; found {found}.")
    return spellings[0]


def _require_outcomes(table: Table, name: str) -> None:
    cells = table.frame[name]
    known = [cell for cell in cells.unique() if meaning_of(cell) is not None]
    if (is_odd := ~cells.is_in(known).fill_null(False)).any():
        problem = "is neither a pass nor a fail. Record a case without an outcome as failed."
        raise table.cell_error(cells, is_odd, problem)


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
