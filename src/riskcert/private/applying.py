"""A saved rule's answers for a new file, whose cells are read as the fit read its own.

The answers are not private, so errors and remarks may show a row here.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
import polars as pl

from riskcert.errors import FileError, InputError
from riskcert.formats.files import PathLike
from riskcert.private.files import cells_of, kind_of, lines_of, require_columns, require_keys
from riskcert.private.inputs import hiding_cells, stored_rows
from riskcert.private.rules import FileFormat, Rule
from riskcert.private.values import numbers
from riskcert.tables.cells import tidied
from riskcert.tables.declared import Records
from riskcert.tables.declared_json import JsonRecords
from riskcert.tables.table import counted, listed

_OVERRIDES = {"delimiter", "decimal", "encoding", "skip_rows", "header"}


@dataclass(frozen=True)
class Answered:
    """A file's ``cells`` as they stand, a row of ``answers`` for each, and remarks on them."""

    cells: pl.DataFrame
    answers: pl.DataFrame
    remarks: list[str]


def answer_file(
    rule: Rule, source: PathLike, reading: Mapping[str, Any] | None = None
) -> Answered | None:
    """Answer every row of a text or Parquet table, or return None if the rule cannot say how.

    That is so for a spreadsheet, and for a rule that was not fitted from a schema.

    Args:
        rule: A rule from `riskcert private`.
        source: The table's path, or "-" for standard input.
        reading: Where this file is written otherwise than the schema declared: ``delimiter``,
            ``decimal``, ``encoding``, ``skip_rows`` or ``header``.
    """
    table = str(source)
    if rule.reading is None or kind_of(table) == "other":
        return None
    file = _overridden(rule.reading, reading or {})
    numeric = {condition.column for condition in rule.conditions if condition.numeric}
    if kind_of(table) == "parquet":
        with hiding_cells(table):
            cells = values = written = stored_rows(table, with_index=True).frame.collect()
        require_columns(rule.needs, cells.columns, table)
    else:
        records = _whole_records(table, file, rule.target)
        cells, written = records.raw(), cells_of(records, rule.needs, ())
        if isinstance(records, JsonRecords) and len(cells):
            require_keys(rule.needs, records)
        values = cells_of(records, rule.needs, numeric) if rule.needs else cells
    remarks = [
        f"In {counted(len(odd), 'row')}, {name!r} is not a plain number, and so counts as "
        f"missing, as it did in the fit: {listed(odd.unique(maintain_order=True).to_list())}."
        for name in rule.needs
        if name in numeric and len(odd := _unread(written[name], values[name]))
    ]
    return Answered(cells, rule.answers(values), remarks)


def _overridden(file: FileFormat, reading: Mapping[str, Any]) -> FileFormat:
    if extra := sorted(reading.keys() - _OVERRIDES):
        raise InputError(
            f"A private rule reads cells as its schema declared, so {extra[0]} cannot be set."
        )
    changes = dict(reading)
    if (header := changes.pop("header", None)) is False and file.names is None:
        raise InputError("The rule's schema declared a header, so the table needs one.")
    return msgspec.structs.replace(file, **changes, names=None if header else file.names)


def _whole_records(table: str, file: FileFormat, target: str | None) -> Records:
    """Return the records, or refuse the first that the fit would not have read as a row."""
    lines = lines_of(table, file)
    layouts = [lines]
    if file.names is not None:  # New rows often lack the target.
        layouts.append(replace(lines, names=[name for name in file.names if name != target]))
    faults = []
    for layout in layouts:
        records = (layout.joined() if file.line_breaks else layout).without_blanks()
        if records.whole.all():
            return records
        faults.append(records.numbers[~records.whole][0])
    if isinstance(lines, JsonRecords):
        raise FileError(f"{table}, line {faults[0]} has {lines.FAULT}.")
    raise FileError(
        f"{table}, line {max(faults)}: the row has a stray quote, or not the "
        f"{counted(len(lines.names), 'cell')} of the others."
    )


def _unread(written: pl.Series, values: pl.Series) -> pl.Series:
    if written.dtype != pl.String:
        return pl.Series(dtype=pl.String)
    return tidied(written).filter(np.isnan(numbers(values))).drop_nulls()
