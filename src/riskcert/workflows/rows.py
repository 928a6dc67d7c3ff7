"""Reading new rows as the rows of a saved result were read."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from riskcert.certificate.recipe import AnyCertificate, recorded_recipe
from riskcert.errors import FileError, Option
from riskcert.formats.files import PathLike
from riskcert.tables import Table, converted, read_raw
from riskcert.tables.guessing.decimals import guess_decimal, note_mark
from riskcert.tables.guessing.summaries import drop_summaries
from riskcert.tables.options import checked

# The options that say what a cell means. The others say where one file keeps its cells.
_OF_CELLS = ("decimal", "missing", "code_page", "header", "label_case")


def reading_of(table: Table) -> dict[str, Any]:
    """Return what a result records of how its ``table`` was read."""
    read = {**table.options, **table.settled}
    return {name: read[name] for name in _OF_CELLS if name in read}


def as_trained(table: Table, reading: Mapping[str, Any] | None) -> Table:
    """Return ``table`` with a result's ``reading`` behind the options that it was given."""
    is_parsed = table.line_word == "line" and table.numeric_columns
    by_default = "decimal" not in {**table.options, **table.settled}
    if (reading or {}).get("decimal") == "," and is_parsed and by_default:
        raise FileError(
            f"This result was made from numbers with a decimal comma, but {table.name} was read "
            "with a point, so 2.520 may have changed. Use read_raw, or give read_table ",
            Option("decimal"),
            ".",
        )
    return replace(table, options=_merge_readings(reading or {}, table.options))


def coordinates(table: Table, names: Iterable[str], reading: Mapping[str, Any] | None) -> Table:
    """Return the named columns as the numbers that a region with this ``reading`` takes."""
    return converted(as_trained(table, reading), names, text=[])


def labels_of(table: Table, name: str) -> pl.Series:
    """Return a column in which no cell is missing. Merged labels are all in lower case."""
    labels = pl.Series(table.labels(name))
    is_merged = labels.dtype == pl.String and table.options.get("label_case") == "merge"
    return labels.str.to_lowercase() if is_merged else labels


def unused_name(name: str, taken: Collection[str]) -> str:
    """Return the name for a column of ours, beside a user's columns."""
    while name in taken:
        name = f"riskcert_{name}"
    return name


def read_rows(
    recorded: Mapping[str, Any] | None,
    certificate: AnyCertificate | None,
    source: PathLike,
    given: Mapping[str, Any],
) -> Table:
    """Return the raw cells of a file, with the options under which a result reads them.

    Those are the ``given`` ones, over what the result has ``recorded``, or else its certificate.
    Summary rows get the question that they got in the first table, since each file has its own.
    """
    recipe = recorded_recipe(certificate) or {}
    reading = recipe.get("reading", {}) if recorded is None else recorded
    checked(reading)
    of_cells = {name: reading[name] for name in _OF_CELLS if name in reading}
    of_cells |= {"code_page": reading["encoding"]} if "encoding" in reading else {}
    table = read_raw(source, **_merge_readings(of_cells, given))
    table = drop_summaries(table, checked(table.options))
    if recorded is not None or "decimal" in table.options:
        return table
    # A result that records no reading got its decimal mark from the file.
    mark = guess_decimal(table.frame.select(pl.col(pl.String)), table.name)
    table = table.with_notes(note_mark(mark)) if mark else table
    return replace(table, options={**table.options, "decimal": mark})


def _merge_readings(recorded: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    missing = {
        **dict.fromkeys(recorded.get("missing", [])),
        **dict.fromkeys(given.get("missing", [])),
    }
    return {**recorded, **given, "missing": list(missing)}
