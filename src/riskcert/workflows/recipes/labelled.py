"""What the recipes for a table with a target share: the claims on offer, and the last word."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert import formats
from riskcert.certificate import Certificate
from riskcert.certificate.record import SHARE_THEOREMS, WORST_PART
from riskcert.certificate.tracking import Side
from riskcert.compression.shares import RowsOf
from riskcert.errors import (
    Answer,
    InputError,
    InputQuestion,
    Option,
    UnsoundError,
    bad_argument,
    find_mentions,
)
from riskcert.fields import RECORDED, About
from riskcert.fields.shared import Positive, Probability, Seed
from riskcert.learn.event_table import (
    ABSTAINS,
    FAILS,
    IN_CLASS,
    NOT_IN_SET,
    WRONG_ANSWER,
    WRONGLY_FLAGGED,
)
from riskcert.learn.subgroup_table import SubgroupTable
from riskcert.samples import Samples, as_samples, set_aside
from riskcert.samples.splits import for_picking, share_of
from riskcert.tables import Table
from riskcert.tables.spelling import plain_numbers
from riskcert.tables.table import NAMES_SHOWN, listed
from riskcert.workflows.observed import Observed, list_subgroups
from riskcert.workflows.recipes.base import CertifiedOutcome, TableRecipe
from riskcert.workflows.recount import (
    HOLDOUTS,
    PATHS,
    THRESHOLDS,
    Recount,
    narrow_to_subgroups,
    recount_model,
)
from riskcert.workflows.rows import labels_of
from riskcert.workflows.saved import Saved, SavedModel

if TYPE_CHECKING:
    from riskcert.workflows.models.table_model import TableModel

Task = Literal["classification", "regression"]

# With more, a column is most likely a measurement or a name.
_MOST_CLASSES = 200
# With no more groups than this, even a flawless result gets a bound of over a third.
_HANDFUL = 10
# Support vector regression adds its solver's margin to the tolerance, by less than this factor.
_SOLVERS_MARGIN = 1.01
# For these claims, a table of each class's wrong labels would say nothing, or mislead.
_NOT_ABOUT_EVERY_LABEL = (FAILS.id, NOT_IN_SET.id, WRONG_ANSWER.id)


class LabelledRecipe(TableRecipe, frozen=True, kw_only=True):
    """A recipe whose result predicts one of the table's columns."""

    FEWEST_CLASSES: ClassVar[int] = 2
    RESULT = formats.MODEL
    FILES = (formats.CERTIFICATE.file, RESULT.file)

    target: Annotated[
        str, About("Column of the truth", "The column that holds the truth.", "column", first=True)
    ]
    tolerance: Annotated[
        Positive | None,
        About("Error to allow", "Regression: the largest error that is no failure.", "number"),
    ] = None
    target_risk: Annotated[
        Probability | dict[str, Probability] | None,
        About(
            "Risk to allow",
            "The share of rows that may fall outside their intervals, or outside their sets of "
            "labels. Or, for a named class, the share of it that may be missed.",
            "by class",
            "[CLASS=]RISK",
            first=True,
        ),
    ] = None
    target_precision: Annotated[
        dict[str, Probability] | None,
        About(
            "Precision to reach",
            "The share of the rows given this label that must deserve it.",
            "by class",
            "CLASS=SHARE",
        ),
    ] = None
    side: Annotated[
        Side, About("Limits", "Regression: both ends of an interval, or one limit.", "choice")
    ] = "both"
    target_range: Annotated[
        str | None,
        About(
            "Range of the truth",
            "Regression: no interval reaches beyond this, as in 0:100, or 0: for no upper limit.",
            "text",
            "LEAST:GREATEST",
        ),
    ] = None
    per_class: Annotated[
        bool, About("A bound for each class", "Also bound each class's error rate.", "switch")
    ] = False
    abstain: Annotated[
        bool,
        About(
            "Answer only when sure",
            "Give no answer where in doubt, so that `target_risk` holds among the answers.",
            "switch",
        ),
    ] = False
    by: Annotated[
        str | None,
        About(
            "Column of subgroups",
            "Give each of its values its own bound, and under a target its own threshold.",
            "column",
        ),
    ] = None
    seed: Seed = 0
    # Another version may train another model, or save one otherwise.
    scikit_learn: Annotated[str, RECORDED] = msgspec.field(
        default_factory=lambda: version("scikit-learn")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tolerance is not None and (self.side != "both" or self.target_range is not None):
            rule = (
                "A `tolerance` fixes the intervals. Give `side` and `target_range` a `target_risk`."
            )
            raise InputError(*find_mentions(rule))
        if self.abstain and not isinstance(self.target_risk, float):
            rule = "With `abstain`, give the share of the answers that may be wrong: `target_risk`."
            raise InputError(*find_mentions(rule))
        if (
            self.by
            and self.group
            and isinstance(self.target_risk, dict)
            and len(self.target_risk) > 1
        ):
            raise InputError(
                *find_mentions("With `by` and `group`, `target_risk` takes one class.")
            )
        asked = {task: name for name, task in self.implied_tasks().items()}
        if len(asked) > 1:
            clash = (
                f"Here `{asked['regression']}` is for regression, and `{asked['classification']}` "
                "is for classification. Give options of one task only."
            )
            raise InputError(*find_mentions(clash))

    def implied_tasks(self) -> dict[str, Task]:
        """Return the options that are set and that only one task takes, each with that task."""
        implied: dict[str, Task] = {}
        if self.tolerance is not None:
            implied["tolerance"] = "regression"
        if self.side != "both":
            implied["side"] = "regression"
        if self.target_range is not None:
            implied["target_range"] = "regression"
        if isinstance(self.target_risk, dict) and self.target_risk:
            implied["target_risk"] = "classification"
        if self.abstain:
            implied["abstain"] = "classification"
        if self.target_precision:
            implied["target_precision"] = "classification"
        if self.per_class:
            implied["per_class"] = "classification"
        return implied

    def asked_task(self) -> Task | None:
        """Return the task that the options imply. A risk alone asks for intervals."""
        otherwise: Task | None = "regression" if self.target_risk else None
        return next(iter(self.implied_tasks().values()), otherwise)

    def doubt_options(self, table: Table) -> None:
        self.target_column(table)
        if self.group is None or self.independent or self.by is not None:
            return
        if 1 < (count := table.frame[table.find(self.group)].n_unique()) <= _HANDFUL:
            raise InputQuestion(
                f"{self.group!r} has only {count} values. As groups they make {count} samples, "
                "which earn hardly any bound.",
                Answer(Option("by", self.group), "each should get its own bound, and is no group"),
                Answer(
                    Option("independent", True), "they are drawn from many, as new ones will be"
                ),
            )

    def subgroup_column(self, table: Table) -> str | None:
        if self.by is None:
            return None
        if (name := table.find(self.by)) in (
            self.target_column(table),
            self.group and table.find(self.group),
        ):
            raise InputError(Option("by"), " needs a column other than the truth and the group.")
        return name

    def target_column(self, table: Table) -> str:
        """Return the target's name in ``table``."""
        if (target := table.find(self.target)) not in self.without_group(table).columns:
            raise InputError("The target and the group must be different columns.")
        return target

    def truths(self, table: Table, task: Task) -> NDArray[Any]:
        """Return the target: numbers, whole numbers as labels, or text."""
        target = self.target_column(table)
        if task == "regression":
            cells = table.frame[target]
            if not cells.dtype.is_numeric() and not plain_numbers(cells.cast(str), ".").count():
                raise self._refuse_labels(table, target)
            return table.numbers([target])[:, 0]
        labels = labels_of(table, target)
        if not self.FEWEST_CLASSES <= (kinds := labels.n_unique()) <= _MOST_CLASSES:
            raise InputError(
                f"Classification needs from 2 to {_MOST_CLASSES} classes; {target!r} has {kinds:,}."
            )
        return labels.to_numpy() if labels.dtype.is_integer() else labels.to_numpy().astype(str)

    def _refuse_labels(self, table: Table, target: str) -> InputError:
        """Return the error for a regression on a ``target`` that holds no number."""
        if self.implied_tasks() or not isinstance(self.target_risk, float):
            asking = next(iter(self.implied_tasks()), "task")
            return InputError(
                f"{target!r} holds no numbers, but ", Option(asking), " asks for a regression."
            )
        answers = (
            Answer(
                Option("target_risk", {label: self.target_risk}),
                f"it is the share of {label!r} that may be missed",
            )
            for label in labels_of(table, target).unique().sort().head(NAMES_SHOWN)
        )
        return InputQuestion(
            f"{target!r} holds labels. Name the class whose risk this is, or say what else it is.",
            *answers,
            Answer(Option("class_score"), "it is for sets of labels, from each class's score"),
            Answer(Option("abstain", True), "it is the error among the rows that get an answer"),
        )

    def class_targets(self, y: NDArray[Any]) -> dict[str, Any]:
        """Return ``target_risk`` and ``target_precision``, with the classes as ``y`` holds them."""
        asked = {"target_risk": self.target_risk, "target_precision": self.target_precision}
        return {k: by_label(v, y) if isinstance(v, dict) else v for k, v in asked.items()}

    def interval_options(self) -> dict[str, Any]:
        """Return ``side`` and ``target_range``, as a regressor takes them."""
        if self.target_range is None:
            return {"side": self.side}
        try:
            least, most = (
                float(end) if end.strip() else None for end in self.target_range.split(":")
            )
        except ValueError:
            allowed = "two numbers around a colon, of which one may be left out"
            raise bad_argument("target_range", allowed, self.target_range) from None
        return {"side": self.side, "target_range": (least, most)}

    def counted(self, samples: Samples, share: float) -> Samples:
        """Return the samples that are left when the run has set ``share`` of them aside."""
        return set_aside(samples, share_of(samples, share), self.seed)[1]

    def recount_of(
        self,
        table: Table,
        saved: Saved | None,
        claim: Certificate,
        rows: tuple[Any, NDArray[Any]],
        share: float,
    ) -> Recount:
        """Return the evidence for ``claim`` in the ``rows`` (X, y), of which ``share`` is spent."""
        samples = self.counted(
            as_samples(rows, groups=self.group_labels(table), per=self.per), share
        )
        model = saved.result if isinstance(saved, SavedModel) else None
        samples = self.tested_on(claim, samples, rows[1])
        found = recount_model(model, claim, rows, samples, self.seed)
        if self.tolerance is not None:
            found = replace(found, most_tolerance=self.tolerance * _SOLVERS_MARGIN)
        if not (self.target_risk or self.target_precision):
            return found
        if claim.theorem == WORST_PART and (self.by or self.per_class):
            return replace(found, theorems=(WORST_PART,))
        # The claims that come with a target, such as its false alarms, are plain counts.
        meets_it = PATHS if self.target_precision or self.abstain else THRESHOLDS
        target = self._find_target(claim, rows[1])
        others = HOLDOUTS
        if (
            samples.have_shares
            and isinstance(self.target_risk, dict)
            and len(self.target_risk) == 1
        ):
            # But these groups set the threshold too, so the bound must hold at every threshold.
            others = THRESHOLDS if claim.n else HOLDOUTS
        return replace(found, theorems=meets_it if target else others, target=target)

    def _find_target(self, claim: Certificate, y: NDArray[Any]) -> float | None:
        """Return the risk that was asked of ``claim``, if any was."""
        if isinstance(self.target_risk, float):
            return None if claim.event_id == ABSTAINS.id else self.target_risk
        risk, precision = self.class_targets(y).values()
        asked = {IN_CLASS.id: risk or {}}
        asked[WRONGLY_FLAGGED.id] = {label: 1 - share for label, share in (precision or {}).items()}
        by_class = asked.get(claim.event_id, {}).items()
        return next((one for label, one in by_class if label == claim.settings.get("class")), None)

    def tested_on(self, claim: Certificate, counted: Samples, y: NDArray[Any]) -> Samples:
        """Return those of the ``counted`` samples that the run sets apart for ``claim``, or all."""
        counted = narrow_to_subgroups(counted, claim)
        if not (counted.have_shares and isinstance(self.target_risk, dict)):
            return counted
        from riskcert.learn.goals.miss_rates import samples_for_claims

        labels, label = list(by_label(self.target_risk, y)), claim.settings.get("class")
        parts = samples_for_claims(counted, y, labels, self.seed)
        return parts[labels.index(label) if label in labels else -1]

    def conclude(
        self,
        table: Table,
        model: "TableModel",
        certificate: Certificate,
        y: NDArray[Any],
        counted: Samples,
        notes: Sequence[str],
    ) -> CertifiedOutcome:
        """Return the outcome, once the model as its file gives it back has had the last word."""
        saved, reopened = SavedModel(model), model.as_saved()
        answers = reopened.answers_to(inputs := reopened.inputs(table))
        uses_all_rows = certificate.theorem in (WORST_PART, *SHARE_THEOREMS)
        judged = counted if uses_all_rows else for_picking(counted, self.seed)
        rows, owners = RowsOf(judged).numbers, RowsOf(judged).samples_of_rows
        # Support vector methods set a pilot aside on their own, which may fail freely.
        pilot = len(counted) - certificate.n if certificate.kind == "support-vectors" else 0
        if certificate.loss_range is None:
            claims = (certificate, *certificate.parts)
            found = SavedModel(reopened).judge(claims, inputs, answers, pl.Series(y))
            for claim, failures in zip(claims, found, strict=True):
                failed = failures.failed[rows]
                failed &= np.isin(owners, self.tested_on(claim, counted, y).ids())
                if len(set(owners[failed & ~np.isin(rows, claim.support)])) > pilot:
                    raise UnsoundError(
                        "The saved model fails on counted rows that the fitted one got right, so "
                        "it gets no certificate. Try another ",
                        Option("model"),
                        ".",
                    )
        if y.dtype.kind == "f" or certificate.event_id in _NOT_ABOUT_EVERY_LABEL:
            certificate = self.recorded_in(certificate, *notes)
            return _with_subgroups(CertifiedOutcome.of(saved, certificate, [certificate]))
        seen = Observed.of(y[rows], answers["prediction"].to_numpy()[rows], certificate)
        certificate = self.recorded_in(certificate, *notes, *seen.notes())
        figures = {"observed": seen.to_dict()}
        return _with_subgroups(
            CertifiedOutcome.of(saved, certificate, [seen, certificate], figures, [seen.listing()])
        )


def _with_subgroups(made: CertifiedOutcome) -> CertifiedOutcome:
    """Return the outcome with the table of its subgroups first, if it has any."""
    if (table := SubgroupTable.of(made.certificate)) is None:
        return made
    return replace(
        made,
        paragraphs=[table, *made.paragraphs],
        figures={**made.figures, "subgroups": table.to_dicts()},
        tables=[list_subgroups(table), *made.tables],
    )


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
