"""The recipe of ``riskcert learn``."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import msgspec
import polars as pl

from riskcert.bounds.checks import as_probabilities
from riskcert.certificate import Certificate
from riskcert.compression.comparison import Comparison, Entry, compare
from riskcert.tables import Table
from riskcert.tables.spelling import plain_numbers
from riskcert.tables.table import listed
from riskcert.workflows.models.columns import Columns
from riskcert.workflows.recipes.base import Outcome, Recount, option
from riskcert.workflows.recipes.labelled import LabelledRecipe, Task
from riskcert.workflows.rows import reading_of

Method = Literal["holdout", "p2l", "svm", "compare"]
ModelName = Literal["auto", "linear", "forest", "boosting"]

_MOST_NUMBERED_CLASSES = 20
_TASK_INFERRED = (
    "The task was read off the target's values, so classification and regression share beta. "
    "Naming it with --task gives a slightly tighter bound."
)


class LearnRecipe(LabelledRecipe, frozen=True, kw_only=True, tag="learn"):
    """Train a model on a table and certify its error rate.

    Every other column is a feature; text and missing cells are fine. Regression gives intervals,
    by default at a risk of 0.1. Running again with other options and keeping the best result
    voids the certificate: use --method compare for that.

    Examples:

    \b
        riskcert learn examples/welds.csv --target verdict --out model
        riskcert learn examples/welds.csv --target verdict --target-risk weak=0.2
    """

    task: (
        Annotated[Task, option("By default words, or up to 20 whole numbers, are classes.")] | None
    ) = None
    method: Annotated[
        Method,
        option(
            "A hold-out is quickest and usually tightest; Pick-to-Learn also trains on the rows "
            "that it gets wrong; svm is support vectors; compare keeps the tightest of all."
        ),
    ] = "holdout"
    model: Annotated[
        ModelName, option("What the hold-out or Pick-to-Learn trains; auto is the best of several.")
    ] = "auto"
    class_weight: Annotated[
        Literal["balanced"] | dict[str, float] | None,
        option(
            "How much a class's rows weigh in training. The risk stays unweighted.",
            "balanced|CLASS=WEIGHT",
        ),
    ] = None
    pretrain: Annotated[
        float,
        option("The share of samples that train the first model, and are not counted.", gt=0, lt=1),
    ] = 0.5

    def recount(self, table: Table, saved: Any, certificate: Certificate) -> Recount:
        from riskcert.workflows.models.version_1 import HashedColumns

        table = self.as_recorded(table)
        columns = saved.columns if saved else self._features(table)[0]
        if certificate.release == "0.1.0":
            X = HashedColumns(*msgspec.structs.astuple(columns)[:3]).matrix(table.frame)
        else:
            X = columns.inputs(table)
        is_regression = certificate.event_id in ("beyond-tolerance", "outside-interval")
        y = self.truths(table, "regression" if is_regression else "classification")
        return self.recount_of(table, saved, certificate, (X, y), self._spent(certificate))

    def _spent(self, certificate: Certificate) -> float:
        return self.pretrain if certificate.kind == "learner" else 0.0

    def _features(self, table: Table) -> tuple[Columns, list[str]]:
        others = self.ungrouped(table).drop([self.target_column(table)])
        features, notes = self.without_serial_numbers(others)
        return Columns.of(features, self.declared_text(table)), notes

    def _run(self, table: Table) -> Outcome:
        as_probabilities("pretrain", self.pretrain)
        target = self.target_column(table)
        task, alternatives = self._task(table.frame.get_column(target))
        columns, notes = self._features(table)
        X, y = columns.inputs(table), self.truths(table, task)
        samples = self.admitted((X, y), table, columns.names, target)
        groups = self.group_labels(table)

        from riskcert.workflows.models.catalogue import candidates
        from riskcert.workflows.models.table_model import TableModel, predictor_of, threads_for

        declared = candidates(self, task, len(samples), columns.declared_text, y)
        with threads_for(X):
            tried = compare(declared, X, y, beta=self.beta, groups=groups, shares=alternatives)
        if tried.certificate.budget is not None:
            # Each meets the same target, so the best is the one that pays least for it.
            tried = Comparison((min(tried.entries, key=lambda entry: entry.price),))
        certificate, predictor = tried.certificate, predictor_of(tried.model)
        tolerance = certificate.tolerance if task == "regression" else None
        model = TableModel(tried.best, columns, target, tolerance, predictor, reading_of(table))
        notes = [str(model), *notes, *_on_columns(model), *_on_widths(certificate)]
        notes += [f"It is the best of: {', '.join(declared)}."] * (len(declared) > 1)
        notes += [_TASK_INFERRED] * (alternatives > 1)
        counted = self.counted(samples, self._spent(certificate))
        made = self.outcome(table, model, certificate, y, counted, notes)
        return replace(
            made,
            paragraphs=[*[tried] * (len(tried.entries) > 1), *made.paragraphs],
            figures={"comparison": list(map(_summary, tried.entries)), **made.figures},
        )

    def _task(self, target: pl.Series) -> tuple[Task, int]:
        """Return the task, and among how many the data chose it."""
        weights: Task | None = "classification" if self.class_weight else None
        if asked := self.asked_task(task=self.task, class_weight=weights):
            return asked, 1
        if not target.dtype.is_numeric():
            return "classification", 2 if plain_numbers(target, ".").count() else 1
        numbered = target.dtype.is_integer() and target.n_unique() <= _MOST_NUMBERED_CLASSES
        return "classification" if numbered else "regression", 2


def _on_widths(certificate: Certificate) -> list[str]:
    if certificate.event_id != "outside-interval":
        return []
    return [f"An interval is {certificate.details['mean_width']:.4g} wide on average."]


def _on_columns(model: Any) -> list[str]:
    """Return which columns the model takes as free text, and which it cannot use."""
    if (encoder := model.encoder) is None:
        return []
    used = {*encoder.numeric_, *encoder.categories_, *encoder.terms_}
    unused = [name for name in model.columns.names if name not in used]
    found = {
        "Read as free text, word by word": list(encoder.terms_),
        "Ignored, as no number varies and no word recurs in the training rows": unused,
    }
    return [f"{what}: {listed(names)}." for what, names in found.items() if names]


def _summary(entry: Entry) -> dict[str, Any]:
    made = entry.certificate
    return {"name": entry.name, "risk": made.risk, "k": made.k, "n": made.n}
