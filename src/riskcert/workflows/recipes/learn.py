"""The recipe of ``riskcert learn``."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
import polars as pl

from riskcert.certificate import Certificate, risk_text
from riskcert.certificate.record import Kind, Theorem
from riskcert.compression.comparison import Comparison, Entry, compare
from riskcert.errors import InputError, Option, find_mentions
from riskcert.fields import About
from riskcert.fields.shared import Positive, Probability
from riskcert.tables import Table
from riskcert.tables.spelling import plain_numbers
from riskcert.tables.table import listed
from riskcert.workflows.models.columns import Columns
from riskcert.workflows.outcome import Listing
from riskcert.workflows.recipes.base import CertifiedOutcome
from riskcert.workflows.recipes.labelled import LabelledRecipe, Task
from riskcert.workflows.recount import (
    HOLDOUTS,
    REGRESSION_EVENTS,
    THRESHOLDS,
    Recount,
)
from riskcert.workflows.rows import reading_of
from riskcert.workflows.saved import Saved, SavedModel

if TYPE_CHECKING:
    from riskcert.workflows.models.table_model import TableModel

Method = Literal["holdout", "p2l", "svm", "compare"]
ModelName = Literal["auto", "linear", "forest", "boosting"]

_MOST_NUMBERED_CLASSES = 20
_PICKS: Theorem = "preferent-compression"
_KINDS: dict[Method, tuple[Kind, ...]] = {
    "svm": ("support-vectors",),
    "compare": ("learner", "support-vectors"),
}
_TASK_INFERRED = (
    "The task was read off the target's values, so classification and regression share beta. "
    "Naming the task gives a slightly tighter bound."
)


class LearnRecipe(LabelledRecipe, frozen=True, kw_only=True, tag="learn"):
    """Train a model on a table and certify its error rate.

    Every other column is a feature; text and missing cells are fine. Regression gives intervals,
    by default at a risk of 0.1, and a risk for labels gives sets of them. Running again with other
    options and keeping the best result voids the certificate: set `method` to compare for that.
    """

    EXAMPLES = (
        "riskcert learn examples/welds.csv --target verdict --out model",
        "riskcert learn examples/welds.csv --target verdict --target-risk weak=0.2",
    )

    task: Annotated[
        Task | None,
        About("Task", "By default words, or up to 20 whole numbers, are classes.", "choice"),
    ] = None
    method: Annotated[
        Method,
        About(
            "Method",
            "A hold-out is quickest and usually tightest; Pick-to-Learn also trains on the rows "
            "that it gets wrong; svm is support vectors; compare keeps the tightest of all.",
            "choice",
        ),
    ] = "holdout"
    model: Annotated[
        ModelName,
        About(
            "Model",
            "What the hold-out or Pick-to-Learn trains; auto is the best of several.",
            "choice",
        ),
    ] = "auto"
    class_weight: Annotated[
        Literal["balanced"] | dict[str, Positive] | None,
        About(
            "Weights of the classes",
            "How much a class's rows weigh in training. The risk stays unweighted.",
            "by class",
            "balanced|CLASS=WEIGHT",
        ),
    ] = None
    pretrain: Annotated[
        Probability,
        About(
            "Share for training",
            "The share of samples that train the first model, and are not counted.",
            "number",
        ),
    ] = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method == "svm" and (self.model != "auto" or self.per_class or self.by):
            rest = find_mentions(" takes neither `model` nor `per_class` nor `by`.")
            raise InputError(Option("method", "svm"), *rest)

    def implied_tasks(self) -> dict[str, Task]:
        implied = super().implied_tasks()
        if self.task:
            implied["task"] = self.task
        if self.class_weight:
            implied["class_weight"] = "classification"
        return implied

    def recount(self, table: Table, saved: Saved | None, certificate: Certificate) -> Recount:
        from riskcert.workflows.models.version_1 import HashedColumns

        table = self.as_recorded(table)
        columns = (
            saved.result.columns if isinstance(saved, SavedModel) else self._features(table)[0]
        )
        if certificate.release == "0.1.0":
            X = HashedColumns(*msgspec.structs.astuple(columns)[:3]).matrix(table.frame)
        else:
            X = columns.inputs(table)
        is_regression = certificate.event_id in REGRESSION_EVENTS
        y = self.truths(table, "regression" if is_regression else "classification")
        share = self._share_set_aside(certificate)
        found = self.recount_of(table, saved, certificate, (X, y), share)
        if not (self.target_risk or self.target_precision):
            found = replace(found, theorems=self._list_theorems(certificate, is_regression))
        kinds = _KINDS.get(self.method, ("learner",))
        return replace(found, kinds=kinds, alternatives=self._count_alternatives(table))

    def _list_theorems(self, claim: Certificate, is_regression: bool) -> tuple[Theorem, ...]:
        """Return the theorems that a run can use, if no target was named."""
        if claim.kind == "support-vectors":
            return (_PICKS,)
        # Pick-to-Learn is a hold-out where its training rows show that picks will not pay.
        theorems = HOLDOUTS if self.method == "holdout" else (*HOLDOUTS, _PICKS)
        return (*theorems, *THRESHOLDS) if is_regression and self.tolerance is None else theorems

    def _count_alternatives(self, table: Table) -> int:
        """Return among how many runs, at least, every release has shared beta."""
        is_numeric = table.frame[self.target_column(table)].dtype.is_numeric()
        tasks = 2 if is_numeric and not self.asked_task() else 1
        models = 2 if self.model == "auto" and self.method != "svm" else 1
        return tasks * models * (2 if self.method == "compare" else 1)

    def _share_set_aside(self, certificate: Certificate) -> float:
        """Return the share of the samples that the run set aside."""
        return self.pretrain if certificate.kind == "learner" else 0.0

    def _features(self, table: Table) -> tuple[Columns, list[str]]:
        others = self.without_group(table).drop([self.target_column(table)])
        features, notes = self.without_serial_numbers(others)
        return Columns.of(features, self.declared_text(table)), notes

    def _run(self, table: Table) -> CertifiedOutcome:
        target = self.target_column(table)
        task, alternatives = self._task(table.frame.get_column(target))
        columns, notes = self._features(table)
        X, y = columns.inputs(table), self.truths(table, task)
        samples = self.admit((X, y), table, columns.names, target)
        groups = self.group_labels(table)

        from riskcert.workflows.models.catalogue import candidates
        from riskcert.workflows.models.table_model import TableModel, predictor_of, threads_for

        if (by := self.subgroup_column(table)) not in (None, *columns.names):
            raise InputError(Option("by", by), " only numbers the rows.")
        declared = candidates(self, task, len(samples), columns.declared_text, y)
        if by is not None:
            declared = {name: each.set_params(by=by) for name, each in declared.items()}
        with threads_for(X):
            tried = compare(declared, X, y, beta=self.beta, groups=groups, shares=alternatives)
        if tried.certificate.meets_target:
            # Each meets the same target, so the best is the one that pays least for it.
            tried = Comparison((min(tried.entries, key=lambda entry: entry.price),))
        certificate, predictor = tried.certificate, predictor_of(tried.model)
        tolerance = certificate.tolerance if task == "regression" else None
        model = TableModel(tried.best, columns, target, tolerance, predictor, reading_of(table))
        notes = [str(model), *notes, *_notes_on_columns(model), *_notes_on_widths(certificate)]
        if len(declared) > 1:
            notes.append(f"It is the best of: {', '.join(declared)}.")
        if alternatives > 1:
            notes.append(_TASK_INFERRED)
        counted = self.counted(samples, self._share_set_aside(certificate))
        made = self.conclude(table, model, certificate, y, counted, notes)
        compared = list(map(_summarise, tried.entries))
        made = replace(made, figures={**made.figures, "comparison": compared})
        if len(compared) == 1:
            return made
        tables = [_list_comparison(tried), *made.tables]
        return replace(made, paragraphs=[tried, *made.paragraphs], tables=tables)

    def _task(self, target: pl.Series) -> tuple[Task, int]:
        """Return the task, and among how many the data chose it."""
        has_numbers = target.dtype.is_numeric() or plain_numbers(target, ".").count() > 0
        if (asked := self.asked_task()) and (has_numbers or self.implied_tasks()):
            return asked, 1
        if not target.dtype.is_numeric():
            return "classification", 2 if has_numbers else 1
        numbered = target.dtype.is_integer() and target.n_unique() <= _MOST_NUMBERED_CLASSES
        return "classification" if numbered else "regression", 2


def _notes_on_widths(certificate: Certificate) -> list[str]:
    if "mean_margin" in certificate.details:
        return [
            f"A limit lies {certificate.details['mean_margin']:.4g} beyond the truth on average."
        ]
    if certificate.event_id != "outside-interval" or "mean_width" not in certificate.details:
        return []
    return [f"An interval is {certificate.details['mean_width']:.4g} wide on average."]


def _notes_on_columns(model: "TableModel") -> list[str]:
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


def _list_comparison(tried: Comparison) -> Listing:
    claims = {entry.name: entry.certificate for entry in tried.entries}
    cells = [[name, risk_text(c.risk), f"{c.k:,}", f"{c.n:,}"] for name, c in claims.items()]
    caption = "These share beta, so the tightest may be kept."
    return Listing("The models that were tried", caption, ["method", "bound", "k", "n"], cells)


def _summarise(entry: Entry) -> dict[str, Any]:
    made = entry.certificate
    return {"name": entry.name, "risk": made.risk, "k": made.k, "n": made.n}
