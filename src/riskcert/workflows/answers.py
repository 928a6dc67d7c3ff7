"""The one way from a table's cells to a saved result's answers, and to where those are wrong."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert.arrays import Mask
from riskcert.errors import FileError
from riskcert.formats.files import PathLike
from riskcert.samples.batches import is_a
from riskcert.tables import Table, converted, spelling
from riskcert.tables.table import counted, listed
from riskcert.workflows.results import SavedDesign, open_result
from riskcert.workflows.rows import as_trained, coordinates, read_rows

_OF_SOME_ROWS = ("class-misclassified", "false-alarm", "wrongly-flagged")


@dataclass(frozen=True)
class Applied:
    """A file's ``cells`` as they stood, the ``answers`` for its rows, and ``remarks`` on those."""

    cells: pl.DataFrame
    answers: pl.DataFrame
    remarks: list[str]

    @property
    def table(self) -> pl.DataFrame:
        """The file's columns and then the answers, renamed where a name is taken."""
        frame = self.cells
        for column in self.answers:
            name = column.name
            while name in frame.columns:
                name = f"riskcert_{name}"
            frame = frame.hstack([column.alias(name)])
        return frame


def apply(saved: PathLike, source: PathLike, reading: Mapping[str, Any]) -> Applied:
    """Apply the result in a file or a folder to the rows of ``source``."""
    result, certificate = open_result(saved)
    if isinstance(result, SavedDesign):
        raise FileError("A design gives no answer for a row. Name a region, a model or a rule.")
    if is_a(result, "riskcert.private.rules", "Rule"):
        return _apply_rule(result, source, reading)
    table = read_rows(result, certificate, source, reading)
    return Applied(table.frame, answers(result, table), [table.summary(), *_remarks(result, table)])


def answers(result: Any, table: Table) -> pl.DataFrame:
    """Return the answer of a region or a model for each row."""
    if not hasattr(result, "contains"):
        found: pl.DataFrame = result.answers(table)
        return found
    points = _points(result, table)
    distance = pl.Series(result.distance(points)).replace(np.inf, None)
    return pl.DataFrame({"inside": result.contains(points), "distance": distance})


def _points(region: Any, table: Table) -> NDArray[np.float64]:
    """Return the coordinates of each row, which are NaN where a cell is missing."""
    names = region.columns or table.columns
    return coordinates(table, names, region.reading).numbers(allow_missing=True)


def failures(result: Any, claim: Any, table: Table) -> Mask:
    """Return the rows on which the event of ``claim``, a certificate or a part of one, happens."""
    if hasattr(result, "contains"):
        return np.asarray(~result.contains(_points(result, table)))
    return judged(result, claim, result.answers(table), truths(result, table))[1]


def concerned(result: Any, claim: Any, table: Table) -> Mask:
    """Return the rows among which ``claim`` bounds a rate, such as those of one class."""
    if claim.event_id not in _OF_SOME_ROWS:
        return np.ones(len(table), bool)
    return judged(result, claim, result.answers(table), truths(result, table))[0]


def truths(model: Any, table: Table) -> pl.Series:
    """Return the column that ``model`` predicts: numbers if it answers in numbers, or text."""
    is_text = model.answers(table.without_last(len(table) - 1))["prediction"].dtype == pl.String
    cells = converted(
        as_trained(table, model.reading), [model.target], text=[model.target] * is_text
    )
    return labels_of(cells, model.target)


def labels_of(table: Table, name: str) -> pl.Series:
    """Return a column in which no cell is missing. Merged labels are all in lower case."""
    labels = pl.Series(table.labels(name))
    is_merged = labels.dtype == pl.String and table.options.get("label_case") == "merge"
    return labels.str.to_lowercase() if is_merged else labels


def judged(model: Any, claim: Any, answered: pl.DataFrame, truth: pl.Series) -> tuple[Mask, Mask]:
    """Return the rows that ``claim`` is about, and those on which its event happens."""
    predicted, y = answered["prediction"].to_numpy(), truth.to_numpy()
    label, everyone = claim.settings.get("class"), np.ones(len(y), bool)
    match claim.event_id:
        case "misclassified":
            return everyone, predicted != y
        case "class-misclassified":
            return y == label, (y == label) & (predicted != label)
        case "false-alarm":
            others = ~np.isin(y, model.predictor.labels)
            return others, others & np.isin(predicted, model.predictor.labels)
        case "wrongly-flagged":
            return predicted == label, (y != label) & (predicted == label)
        case "beyond-tolerance":
            return everyone, ~(np.abs(predicted - y) <= claim.tolerance)
        case "outside-interval":
            return everyone, ~((answered["low"] <= truth) & (truth <= answered["high"])).to_numpy()
    raise FileError(f"A model's answers do not tell whether {claim.event}.")


def _apply_rule(rule: Any, source: PathLike, reading: Mapping[str, Any]) -> Applied:
    from riskcert.private import answer_file

    # A rule finds its own columns, and all others pass through.
    layout = {k: v for k, v in reading.items() if k not in ("columns", "exclude", "text")}
    if found := answer_file(rule, source, layout):
        return Applied(found.cells, found.answers, found.remarks)
    # This rule declares no reading. It takes a cell that is no plain number as missing.
    table = read_rows(None, None, source, reading)
    names, decimal = rule.needs or table.columns[:1], table.options.get("decimal")
    cells, columns = converted(table, names, text=names, rules=1), []
    for column in cells.frame:
        numbers = spelling.numbers(column, decimal)
        typeset = numbers.is_not_null() & spelling.plain_numbers(column, decimal or ".").is_null()
        if typeset.any() and "decimal" not in reading:
            raise table.cell_error(
                column,
                typeset,
                "is no plain number, and `riskcert private` took such a cell as missing. If this "
                "rule was learnt from plain numbers, name the decimal mark with --decimal.",
            )
        columns.append(numbers.cast(pl.String).fill_null(column) if decimal else column)
    return Applied(table.frame, rule.answers(pl.DataFrame(columns)), [table.summary()])


def _remarks(result: Any, table: Table) -> list[str]:
    """Return what the answers do not show: the words that a model could make no use of."""
    return [
        f"In {counted(len(cells), 'row')}, {cells.name!r} holds a word that the model does not "
        f"know, and so ignores: {listed(cells.unique(maintain_order=True).to_list())}."
        for cells in (result.unknown_words(table) if hasattr(result, "unknown_words") else [])
    ]
