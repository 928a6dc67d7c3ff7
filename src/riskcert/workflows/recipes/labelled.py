"""What the recipes for a table with a target share: the claims on offer, and the last word."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert import formats
from riskcert.certificate import Certificate
from riskcert.errors import InputError, UnsoundError
from riskcert.samples import Samples, as_samples, batches, set_aside
from riskcert.samples.keys import row_keys
from riskcert.samples.splits import share_of
from riskcert.tables import Table
from riskcert.tables.spelling import plain_numbers
from riskcert.tables.table import listed
from riskcert.workflows.answers import judged, labels_of
from riskcert.workflows.observed import Observed
from riskcert.workflows.recipes.base import Outcome, RecordedSeed, Recount, TableRecipe, option

Task = Literal["classification", "regression"]

_MOST_CLASSES = 200


class LabelledRecipe(TableRecipe, frozen=True, kw_only=True):
    """A recipe whose result predicts one of the table's columns."""

    RESULT = formats.MODEL

    target: Annotated[str, option("The column that holds the truth.", "COLUMN")]
    tolerance: (
        Annotated[float, option("Regression: the largest error that is no failure.", gt=0)] | None
    ) = None
    target_risk: Annotated[
        float | dict[str, float] | None,
        option(
            "Regression: the share of rows that may fall outside their intervals. Or, as in "
            "fault=0.05, the share of a class that may be missed.",
            "[CLASS=]RISK",
        ),
    ] = None
    target_precision: Annotated[
        dict[str, float] | None,
        option("The share of the rows given this label that must deserve it.", "CLASS=SHARE"),
    ] = None
    per_class: Annotated[bool, option("Also bound each class's error rate.")] = False
    seed: RecordedSeed = 0
    # Another version may train another model, or save one otherwise.
    scikit_learn: str = msgspec.field(default_factory=lambda: version("scikit-learn"))

    def asked_task(self, **others: Task | None) -> Task | None:
        """Return the task that the options imply, among them the ``others`` of a subclass."""
        by_class = isinstance(self.target_risk, dict)
        implied: dict[str, Task | None] = {
            "tolerance": "regression" if self.tolerance is not None else None,
            "target_risk": ("classification" if by_class else "regression")
            if self.target_risk
            else None,
            "target_precision": "classification" if self.target_precision else None,
            "per_class": "classification" if self.per_class else None,
            **others,
        }
        flags = {task: f"--{name.replace('_', '-')}" for name, task in implied.items() if task}
        if len(flags) > 1:
            raise InputError(
                f"Here {flags['regression']} is for regression, and {flags['classification']} is "
                "for classification. Give options of one task only."
            )
        return next(iter(flags), None)

    def target_column(self, table: Table) -> str:
        """Return the target's name in ``table``."""
        if (target := table.find(self.target)) not in self.ungrouped(table).columns:
            raise InputError("The target and the group must be different columns.")
        return target

    def truths(self, table: Table, task: Task) -> NDArray[Any]:
        """Return the target: numbers, whole numbers as labels, or text."""
        target = self.target_column(table)
        if task == "regression":
            if self.target_risk and not plain_numbers(table.frame[target].cast(str), ".").count():
                example = f"{table.labels(target)[0]}={self.target_risk}"
                raise InputError(f"Name the class whose risk this is: --target-risk {example!r}.")
            return table.numbers([target])[:, 0]
        labels = labels_of(table, target)
        if not 1 < (kinds := labels.n_unique()) <= _MOST_CLASSES:
            raise InputError(
                f"Classification needs from 2 to {_MOST_CLASSES} classes; {target!r} has {kinds:,}."
            )
        return labels.to_numpy() if labels.dtype.is_integer() else labels.to_numpy().astype(str)

    def class_targets(self, y: NDArray[Any]) -> dict[str, Any]:
        """Return ``target_risk`` and ``target_precision``, with the classes as ``y`` holds them."""
        asked = {"target_risk": self.target_risk, "target_precision": self.target_precision}
        return {k: by_label(v, y) if isinstance(v, dict) else v for k, v in asked.items()}

    def counted(self, samples: Samples, share: float) -> Samples:
        """Return the samples that are left when the run has set ``share`` of them aside."""
        return set_aside(samples, share_of(samples, share), self.seed)[1]

    def recount_of(
        self, table: Table, model: Any, claim: Certificate, rows: tuple[Any, Any], share: float
    ) -> Recount:
        """Return the evidence for ``claim`` in the ``rows`` (X, y), of which ``share`` is spent."""
        samples = self.counted(as_samples(rows, groups=self.group_labels(table)), share)

        def judge(batch: Any) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
            return judged(model, claim, model.answers_to(batch[0]), pl.Series(batch[1]))

        if model is not None and claim.loss_range is None:
            others = np.flatnonzero(~judge(rows)[0])
            samples = samples.without(others) if len(others) else samples
        return Recount(
            ("learner", "support-vectors"),
            samples,
            lambda batch: judge(batch)[1],
            least_k=_least_k(model, claim, rows[0]),
        )

    def outcome(
        self,
        table: Table,
        model: Any,
        certificate: Certificate,
        y: NDArray[Any],
        counted: Samples,
        notes: Sequence[str],
    ) -> Outcome:
        """Give the last word to the model as its file gives it back, on the table's own cells."""
        answered = model.as_saved().answers(table)
        ids = counted.at_ranks(np.arange(len(counted)))
        rows, owners = counted.rows(ids), np.repeat(ids, counted.sizes(ids))
        # Support vector methods set a pilot aside on their own, which may fail freely.
        pilot = len(counted) - certificate.n if certificate.kind == "support-vectors" else 0
        for claim in (certificate, *certificate.parts) * (certificate.loss_range is None):
            failed = judged(model, claim, answered, pl.Series(y))[1][rows]
            if len(set(owners[failed & ~np.isin(rows, claim.support)])) > pilot:
                raise UnsoundError(
                    "The saved model fails on counted rows that the fitted one got right, so it "
                    "gets no certificate. Try another --model."
                )
        if y.dtype.kind == "f":
            certificate = self.recorded_in(certificate, *notes)
            return Outcome(model, certificate, [certificate])
        seen = Observed.of(y[rows], answered["prediction"].to_numpy()[rows], certificate)
        certificate = self.recorded_in(certificate, *notes, *seen.notes())
        return Outcome(model, certificate, [seen, certificate], {"observed": seen.to_dict()})


def _least_k(model: Any, claim: Certificate, X: Any) -> int:
    """Return how many samples shaped the model, which need not fail on them."""
    if path := claim.details.get("path"):
        try:
            return int(path["picked"][path["kept"]])
        except (LookupError, TypeError, ValueError, OverflowError):
            return 0
    machine: Any = getattr(model, "predictor", None)
    if claim.unit != "sample" or not hasattr(machine, "pilot_rows_"):
        return 0
    vectors = np.setdiff1d(machine.support_, machine.pilot_rows_)
    # Copies may share a weight that one of them could carry.
    return len(np.unique(row_keys(batches.take(X, vectors[vectors < batches.count(X)]))))


def by_label(values: Mapping[str, float], y: NDArray[Any]) -> dict[Any, float]:
    """Return ``values`` under the labels of ``y`` that the user's words mean."""
    classes = np.unique(y).tolist()
    return {label_of(word, classes): value for word, value in values.items()}


def label_of(word: str, classes: list[Any]) -> Any:
    """Return the class that ``word`` names, in any letter case if that is clear."""
    for spelt in (str, str.lower):
        if len(found := [label for label in classes if spelt(str(label)) == spelt(word)]) == 1:
            return found[0]
    raise InputError(f"No class is called {word!r}. They are {listed(list(map(str, classes)))}.")
