"""The one way from a table's cells to a saved result's answers, and to where those are wrong.

Regions, models, private rules and designs come from packages that know nothing of one another.
Each has a `Saved` here, so that the rest need not ask which it holds.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert import formats
from riskcert.arrays import Floats, Mask
from riskcert.certificate import Certificate
from riskcert.certificate.recipe import AnyCertificate, recorded_recipe
from riskcert.errors import Answer, FileError, Option
from riskcert.formats.files import PathLike, write_json
from riskcert.learn.event_table import FAILS, mark_concerned, rule_for
from riskcert.learn.label_predictors import mark_held
from riskcert.learn.subgroups import BySubgroup, Subgroups
from riskcert.tables import Table, converted, read_table, spelling
from riskcert.tables.table import counted, fold_labels, listed
from riskcert.workflows.outcome import Listing
from riskcert.workflows.rows import as_trained, coordinates, labels_of, read_rows
from riskcert.workflows.running import FrontEnd

if TYPE_CHECKING:
    from riskcert.learn.regions import Region
    from riskcert.private import Rule
    from riskcert.workflows.models.table_model import TableModel

SavedResult: TypeAlias = "Region | TableModel | Rule | DesignFile"
Reading = Mapping[str, Any]

# The reading options that say where one file keeps its table.
_OF_ONE_FILE = ("skip_rows", "skip_footer", "sheet", "delimiter")
# The reading options that choose columns. A private rule finds its own.
_OF_COLUMNS = ("columns", "exclude", "text")


class Failures(NamedTuple):
    """The rows that a claim is ``about``, such as those of one class, and those that ``failed``."""

    about: Mask
    failed: Mask


@dataclass(frozen=True)
class Saved:
    """A ``result`` that a command saves beside its certificate, in the file of ``FORMAT``."""

    FORMAT: ClassVar[formats.Format]

    result: SavedResult

    @property
    def reading(self) -> Reading | None:
        """How the cells of its table were read, if it records that."""
        return self.result.to_dict().get("reading")

    def read_rows(self, certificate: AnyCertificate | None, source: str, given: Reading) -> Table:
        """Return a file of new rows, read as the rows that made the result were."""
        return read_rows(self.reading, certificate, source, given)

    def answers(self, table: Table) -> pl.DataFrame:
        """Return the answer for each row."""
        raise NotImplementedError

    def failures(self, claim: Certificate, table: Table) -> Failures:
        """Return where the event of ``claim``, a certificate or a part of one, happens."""
        raise NotImplementedError

    def failures_of_each(self, claims: Sequence[Certificate], table: Table) -> list[Failures]:
        """Return the `failures` of several ``claims``."""
        return [self.failures(claim, table) for claim in claims]

    def remarks(self, table: Table) -> list[str]:
        """Return what a user should know, and the answers do not show."""
        return []

    def apply(
        self, certificate: AnyCertificate | None, source: str, given: Reading, front: FrontEnd
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return a file's cells as they stand, and the answers for its rows."""
        table = self.read_rows(certificate, source, given)
        answers = self.answers(table)
        for remark in (table.summary(front.spell), *self.remarks(table)):
            front.remark(remark)
        return table.frame, answers

    def figures(self) -> dict[str, Any]:
        """Return the result as a command prints it for a program."""
        return {self.FORMAT.noun: self.result.to_dict()}

    def tables(self) -> list[Listing]:
        """Return the result for a page, as far as tables can show it."""
        return []


@dataclass(frozen=True)
class SavedRegion(Saved):
    """A region says whether a row is inside, and how far from its boundary."""

    FORMAT = formats.REGION

    result: "Region"

    def points(self, table: Table) -> Floats:
        """Return the coordinates of each row, which are NaN where a cell is missing."""
        names = self.result.columns or table.without_index().columns
        return coordinates(table, names, self.result.reading).numbers(allow_missing=True)

    def answers(self, table: Table) -> pl.DataFrame:
        points = self.points(table)
        distance = pl.Series(self.result.distance(points)).replace(np.inf, None)
        return pl.DataFrame({"inside": self.result.contains(points), "distance": distance})

    def failures(self, claim: Certificate, table: Table) -> Failures:
        return Failures(np.ones(len(table), bool), ~self.result.contains(self.points(table)))

    def tables(self) -> list[Listing]:
        region = self.result
        lows, highs = (map(repr, ends.tolist()) for ends in region.extent())
        cells = list(zip(region.names, lows, highs, strict=True))
        caption = "" if region.shape == "box" else "It lies within these, and does not fill them."
        return [Listing(f"The {region.shape}", caption, ["column", "from", "to"], cells)]


@dataclass(frozen=True)
class _ModelPredictions:
    """A model's ``answers`` beside the ``truth``, as the table of events reads them."""

    model: "TableModel"
    answers: pl.DataFrame
    truth: NDArray[Any]
    inputs: Any

    @property
    def predicted(self) -> NDArray[Any]:
        return self.answers["prediction"].to_numpy()

    @property
    def ends(self) -> Floats:
        return self.answers.select("low", "high").to_numpy()

    @property
    def targeted_labels(self) -> list[Any]:
        return list(self.model.predictor.labels)

    @cached_property
    def is_in_set(self) -> Mask:
        sets = self.answers.drop("prediction").to_numpy()
        return mark_held(sets, self.model.predictor.classes, self.truth)

    @property
    def abstains(self) -> Mask:
        return self.answers["abstains"].to_numpy()

    @cached_property
    def subgroups(self) -> Subgroups:
        return Subgroups.read(self.inputs, self.model.predictor.column)


@dataclass(frozen=True)
class SavedModel(Saved):
    """A model predicts one column, and may add an interval or a score."""

    FORMAT = formats.MODEL

    result: "TableModel"

    def answers(self, table: Table) -> pl.DataFrame:
        return self.result.answers(table)

    def failures(self, claim: Certificate, table: Table) -> Failures:
        return self.failures_of_each([claim], table)[0]

    def failures_of_each(self, claims: Sequence[Certificate], table: Table) -> list[Failures]:
        model = self.result
        answers = model.answers_to(inputs := model.inputs(table))
        if claims[0].event_id == FAILS.id:  # The answers say all, however the file spells them.
            return self.judge(claims, inputs, answers, answers["prediction"])
        as_text = [model.target] if answers["prediction"].dtype == pl.String else []
        truth = converted(as_trained(table, model.reading), [model.target], text=as_text)
        labels = labels_of(truth, model.target)
        if as_text:
            named = [claim.settings["class"] for claim in claims if "class" in claim.settings]
            named += list(getattr(model.predictor, "classes", ()))
            known = {*answers["prediction"].unique(), *getattr(model.predictor, "classes_", ())}
            labels = _spell_as_known(truth, labels.alias(model.target), [*known, *named])
        return self.judge(claims, inputs, answers, labels)

    def judge(
        self, claims: Sequence[Certificate], inputs: Any, answers: pl.DataFrame, truth: pl.Series
    ) -> list[Failures]:
        """Return the `failures` of each claim, among the model's ``answers`` to its ``inputs``."""
        rows = _ModelPredictions(self.result, answers, truth.to_numpy(), inputs)
        concerned = ((claim, mark_concerned(claim, rows)) for claim in claims)
        return [Failures(at, at & rule_for(claim).fails(claim, rows)) for claim, at in concerned]

    def remarks(self, table: Table) -> list[str]:
        return [*self._remark_on_words(table), *self._remark_on_subgroups(table)]

    def _remark_on_subgroups(self, table: Table) -> list[str]:
        predictor = self.result.predictor
        if not isinstance(predictor, BySubgroup) or not predictor.subgroups:
            return []
        found = predictor.read_subgroups(self.result.inputs(table))
        others = [label for label in found.labels if label not in predictor.subgroups]
        rows = counted(sum(int(found.mark(label).sum()) for label in others), "row")
        names = listed([str(label) if label is not None else "(missing)" for label in others])
        remark = f"The most cautious answer goes to {rows} of a subgroup without a claim: {names}."
        return [remark] if others else []

    def _remark_on_words(self, table: Table) -> list[str]:
        return [
            f"In {counted(len(cells), 'row')}, {cells.name!r} holds a word that the model does not "
            f"know, and so ignores: {listed(cells.unique(maintain_order=True).to_list())}."
            for cells in self.result.unknown_words(table)
        ]


def _spell_as_known(table: Table, labels: pl.Series, known: Iterable[object]) -> pl.Series:
    """Return new ``labels`` as the model spells its classes. Ask where only the typing differs."""
    classes = pl.Series(sorted(set(map(str, known))), dtype=pl.String)
    meant = fold_labels(labels).replace_strict(
        dict(zip(fold_labels(classes), classes, strict=True)), default=None, return_dtype=pl.String
    )
    is_odd, answer = (
        meant.is_not_null() & ~labels.is_in(classes.implode()),
        table.options.get("label_case"),
    )
    if answer == "keep" or not is_odd.any():
        return labels
    if answer == "merge":
        return meant.zip_with(is_odd, labels)
    raise table.cell_error(
        labels,
        is_odd,
        f"differs from the class {meant.filter(is_odd)[0]!r} only in how it is typed.",
        Answer(Option("label_case", "merge"), "they mean the same"),
        Answer(Option("label_case", "keep"), "it is another class, on which the model fails"),
    )


@dataclass(frozen=True)
class SavedRule(Saved):
    """A private rule reads cells as its schema declared, if it was fitted from one."""

    FORMAT = formats.RULE

    result: "Rule"

    def read_rows(self, certificate: AnyCertificate | None, source: str, given: Reading) -> Table:
        raise FileError("A private rule is not watched, since an alarm would reveal new rows.")

    def apply(
        self, certificate: AnyCertificate | None, source: str, given: Reading, front: FrontEnd
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        from riskcert.private import answer_file

        layout = {name: value for name, value in given.items() if name not in _OF_COLUMNS}
        if (found := answer_file(self.result, source, layout)) is None:
            return self._apply_undeclared(source, given, front)
        for remark in found.remarks:
            front.remark(remark)
        return found.cells, found.answers

    def _apply_undeclared(
        self, source: str, given: Reading, front: FrontEnd
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Apply a rule without a schema, which takes a cell that is no plain number as missing."""
        table = read_rows(None, None, source, given)
        names, decimal = self.result.needs or table.columns[:1], table.options.get("decimal")
        columns = []
        for column in converted(table, names, text=names, keep_case=True).frame:
            numbers = spelling.numbers(column, decimal)
            is_plain = spelling.plain_numbers(column, decimal or ".").is_not_null()
            if (typeset := numbers.is_not_null() & ~is_plain).any() and "decimal" not in given:
                raise table.cell_error(
                    column,
                    typeset,
                    "is no plain number, and a private fit took such a cell as missing.",
                    Answer(Option("decimal"), "this rule was learnt from plain numbers"),
                )
            columns.append(numbers.cast(pl.String).fill_null(column) if decimal else column)
        front.remark(table.summary(front.spell))
        return table.frame, self.result.answers(pl.DataFrame(columns))


@dataclass(frozen=True)
class DesignFile:
    """The ``content`` of design.json."""

    content: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """Return what `save` writes."""
        return dict(self.content)

    def save(self, path: PathLike) -> None:
        """Write versioned JSON."""
        write_json(path, self.content)

    def __str__(self) -> str:
        return "\n".join(f"{name} = {self.content[name]}" for name in ("x", "objective"))


@dataclass(frozen=True)
class SavedDesign(Saved):
    """A design answers no row. Only its recipe, which holds the program, can judge one."""

    FORMAT = formats.DESIGN

    result: DesignFile

    def read_rows(self, certificate: AnyCertificate | None, source: str, given: Reading) -> Table:
        recorded = (recorded_recipe(certificate) or {}).get("reading", {})
        reading = {name: value for name, value in recorded.items() if name not in _OF_ONE_FILE}
        return read_table(source, **{**reading, **given})

    def apply(
        self, certificate: AnyCertificate | None, source: str, given: Reading, front: FrontEnd
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        raise FileError("A design gives no answer for a row. Name a region, a model or a rule.")

    def figures(self) -> dict[str, Any]:
        content = self.result.content
        return {name: content[name] for name in content if name not in self.FORMAT.header}

    def tables(self) -> list[Listing]:
        content = self.result.content
        values = dict(zip(content.get("variables", ()), content["x"], strict=False))
        return [list_design(values or {"x": content["x"]}, content["objective"])]


def list_prices(prices: Mapping[str, float], note: str) -> Listing:
    """Return the table of the ``prices`` that are not 0, with the ``note`` on them."""
    caption = (
        "What the objective loses for each unit by which a limit is tightened, or by which a model "
        f"file's equality has its right-hand side raised. {note}"
    )
    cells = [[name, f"{price:.7g}"] for name, price in prices.items()]
    return Listing("Prices", caption.strip(), [], cells)


def list_design(values: Mapping[str, Any], objective: float) -> Listing:
    """Return the table of a design, whose variables have these ``values``."""
    cells = [
        [f"{name}{list(place) or ''}", repr(np.asarray(value)[place].item())]
        for name, value in values.items()
        for place in np.ndindex(np.shape(value))
    ]
    caption = "Every digit is shown, since rounding may change the risk."
    return Listing("The design", caption, [], [["objective", f"{objective:.7g}"], *cells])
