"""A saved region, model or rule, applied to new rows."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from riskcert.errors import FileError
from riskcert.learn.regions import Region
from riskcert.private import Rule
from riskcert.tables import Table
from riskcert.tables.table import counted, listed
from riskcert.workflows.models import TableModel
from riskcert.workflows.results import SavedDesign


def reading_for(result: Any, reading: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options with which new rows read as the training rows did."""
    if not isinstance(result, TableModel):
        return dict(reading)
    carried = {"text": result.columns.wordy, "missing": result.columns.missing}
    return {**reading, **{key: [*reading.get(key, []), *more] for key, more in carried.items()}}


def apply(result: Any, table: Table) -> pl.DataFrame:
    """Return the answer for each row: ``inside``, or ``prediction`` and perhaps its range."""
    if isinstance(result, Region):
        points = table.numbers(result.columns, allow_missing=True)
        return pl.DataFrame({"inside": result.contains(points)})
    if isinstance(result, SavedDesign):
        raise FileError("A design gives no answer for a row. Name a region, a model or a rule.")
    if isinstance(result, Rule):
        needed = {name: table.frame.get_column(table.find(name)) for name in result.needs}
        return pl.DataFrame({"prediction": result.predict(pl.DataFrame(needed or table.frame))})
    predicted = result.predict(table)
    if result.tolerance is None:
        return pl.DataFrame({"prediction": predicted})
    low, high = predicted - result.tolerance, predicted + result.tolerance
    return pl.DataFrame({"prediction": predicted, "low": low, "high": high})


def remarks(result: Any, table: Table) -> list[str]:
    """Return what the answers do not show: the words that a model could make no use of."""
    return [
        f"In {counted(len(cells), 'row')}, {cells.name!r} holds a word that the model does not "
        f"know, and so ignores: {listed(cells.unique(maintain_order=True).to_list())}."
        for cells in (result.unknown_words(table) if isinstance(result, TableModel) else [])
    ]


def beside(table: Table, answers: pl.DataFrame) -> pl.DataFrame:
    """Return the table's columns and then the answers, renamed where a name is taken."""
    frame = table.frame
    for column in answers:
        name = column.name
        while name in frame.columns:
            name = f"riskcert_{name}"
        frame = frame.hstack([column.alias(name)])
    return frame
