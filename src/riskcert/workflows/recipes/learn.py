"""The recipe of ``riskcert learn``."""

from dataclasses import replace
from importlib.metadata import version
from typing import Annotated, Any, Literal

import msgspec
import polars as pl
from numpy.typing import NDArray

from riskcert import formats
from riskcert.bounds.checks import as_probabilities
from riskcert.certificate import Certificate
from riskcert.compression.comparison import Comparison, Entry, compare
from riskcert.errors import InputError
from riskcert.samples import as_samples, set_aside
from riskcert.samples.splits import share_of
from riskcert.tables import Table
from riskcert.tables.spelling import plain_numbers
from riskcert.workflows.models import Columns, TableModel
from riskcert.workflows.models.table_model import threads_for
from riskcert.workflows.recipes.base import Outcome, RecordedSeed, Recount, TableRecipe, option

Task = Literal["classification", "regression"]
Method = Literal["holdout", "p2l", "svm", "compare"]
ModelName = Literal["auto", "linear", "forest", "boosting"]
_Share = Annotated[float, msgspec.Meta(gt=0, lt=1)]

_MOST_NUMBERED_CLASSES = 20
_MOST_CLASSES = 200
_TASK_INFERRED = (
    "The task was read off the target's values, so classification and regression share beta. "
    "Naming it with --task gives a slightly tighter bound."
)


class LearnRecipe(TableRecipe, frozen=True, kw_only=True, tag="learn"):
    """Train a model on a table and certify its error rate.

    Every other column is a feature; text and missing cells are fine. Running again with other
    options and keeping the best result voids the certificate: use --method compare for that.

    Example:

    \b
        riskcert learn examples/welds.csv --target verdict --out model
    """

    RESULT = formats.MODEL

    target: Annotated[str, option("The column to predict.", "COLUMN")]
    task: (
        Annotated[Task, option("By default words, or up to 20 whole numbers, are classes.")] | None
    ) = None
    method: Annotated[
        Method,
        option(
            "A hold-out is quickest and usually tightest; Pick-to-Learn trains a better model; svm "
            "is support vectors; compare keeps the tightest of all."
        ),
    ] = "holdout"
    model: Annotated[
        ModelName, option("What the hold-out or Pick-to-Learn trains; auto is the best of several.")
    ] = "auto"
    tolerance: (
        Annotated[float, option("Regression: the largest error that is no failure.", gt=0)] | None
    ) = None
    target_risk: (
        Annotated[
            _Share,
            option(
                "Regression: choose a tolerance for this risk.  "
                "[default: 0.1, or what few rows allow]"
            ),
        ]
        | None
    ) = None
    per_class: Annotated[bool, option("Also bound each class's error rate.")] = False
    pretrain: Annotated[
        _Share, option("The share of samples that train the first model, and are not counted.")
    ] = 0.5
    seed: RecordedSeed = 0
    # Another version may train another model.
    scikit_learn: str = msgspec.field(default_factory=lambda: version("scikit-learn"))

    def recount(self, table: Table, saved: Any, certificate: Certificate) -> Recount:
        table = self.as_recorded(table)
        target = table.find(self.target)
        columns = saved.columns if saved else self._features(table, target)[0]
        y = _targets(
            table, target, "classification" if certificate.tolerance is None else "regression"
        )
        samples = as_samples((columns.matrix(table), y), groups=self.group_labels(table))
        if certificate.kind == "learner":
            samples = set_aside(samples, share_of(samples, self.pretrain), self.seed)[1]

        def score(rows: Any) -> Any:
            predicted = saved.predict_coded(rows[0])
            if certificate.tolerance is None:
                return predicted != rows[1]
            return abs(predicted - rows[1]) - certificate.tolerance

        return Recount(("learner", "support-vectors"), samples, score)

    def _features(self, table: Table, target: str) -> tuple[Columns, list[str]]:
        features, notes = self.without_serial_numbers(self.ungrouped(table).drop([target]))
        return Columns.of(features, self.declared_text(table)), notes

    def _run(self, table: Table) -> Outcome:
        as_probabilities("pretrain", self.pretrain)
        used, target = self.ungrouped(table), table.find(self.target)
        if target not in used.columns:
            raise InputError("The target and the group must be different columns.")
        task, alternatives = self._task(table.frame.get_column(target))
        columns, notes = self._features(table, target)
        X, y = columns.matrix(table), _targets(table, target, task)
        groups = self.groups(table, used.select([*columns.names, target]))

        from riskcert.workflows.models.catalogue import candidates, predictor_of

        declared = candidates(self, task, samples=len(y) if groups is None else len(set(groups)))
        with threads_for(X):
            tried = _among(compare(declared, X, y, beta=self.beta, groups=groups), alternatives)
        if task == "regression" and self.tolerance is None:
            # Each aimed at the same risk, so the best is the one that needed the least tolerance.
            tried = Comparison((min(tried.entries, key=lambda e: e.certificate.tolerance or 0),))
        tolerance = tried.certificate.tolerance if task == "regression" else None
        model = TableModel(tried.best, columns, target, tolerance, predictor_of(tried.model))
        notes.insert(0, str(model))
        notes += [f"It is the best of: {', '.join(declared)}."] * (len(declared) > 1)
        notes += [_TASK_INFERRED] * (alternatives > 1)
        certificate = self.recorded_in(tried.certificate, *notes)
        paragraphs = [tried, certificate] if len(tried.entries) > 1 else [certificate]
        figures = {"comparison": [_summary(entry) for entry in tried.entries]}
        return Outcome(model, certificate, paragraphs, figures)

    def _task(self, target: pl.Series) -> tuple[Task, int]:
        """Return the task, and among how many the data chose it."""
        implied: set[Task | None] = {self.task}
        implied |= {"classification"} if self.per_class else set()
        implied |= {"regression"} if self.tolerance or self.target_risk else set()
        named = [task for task in implied if task is not None]
        if len(named) > 1:
            raise InputError(
                "--tolerance and --target-risk are for regression, and --per-class is for "
                "classification. Give options of one task only."
            )
        if named:
            return named[0], 1
        if not target.dtype.is_numeric():
            return "classification", 2 if plain_numbers(target, ".").count() else 1
        numbered = target.dtype.is_integer() and target.n_unique() <= _MOST_NUMBERED_CLASSES
        return "classification" if numbered else "regression", 2


def _targets(table: Table, target: str, task: Task) -> NDArray[Any]:
    if task == "regression":
        return table.numbers([target])[:, 0]
    labels, kinds = table.labels(target), table.frame.get_column(target).n_unique()
    if not 1 < kinds <= _MOST_CLASSES:
        raise InputError(
            f"Classification needs from 2 to {_MOST_CLASSES} classes; {target!r} has {kinds:,}."
        )
    return labels if labels.dtype.kind == "i" else labels.astype(str)


def _among(tried: Comparison, alternatives: int) -> Comparison:
    entries = (replace(e, certificate=e.certificate.among(alternatives)) for e in tried.entries)
    return Comparison(tuple(entries))


def _summary(entry: Entry) -> dict[str, Any]:
    made = entry.certificate
    return {"name": entry.name, "risk": made.risk, "k": made.k, "n": made.n}
