"""Drafting and checking a private run's schema, on a table that is public or made up."""

import json
import math
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert.errors import Answer, FileError, FileQuestion, Option, find_mentions
from riskcert.formats.files import PathLike, write_atomically
from riskcert.private.files import cells_of, kind_of, lines_of, require_keys
from riskcert.private.inputs import hiding_cells
from riskcert.private.rules import FileFormat
from riskcert.private.schema import Schema
from riskcert.private.values import Value, codes, meaning, numbers
from riskcert.tables import Table
from riskcert.tables.declared_json import JsonRecords
from riskcert.tables.spelling import is_missing_mark
from riskcert.tables.table import counted, folded, listed

_MOST_CATEGORIES = 200
_EXAMPLES = 8


@dataclass(frozen=True)
class Draft:
    """A schema, why it leaves out each column that it does, and the cells that it cannot read."""

    schema: Schema
    left_out: dict[str, str]
    misfits: list["Misfit"]

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values."""
        content: dict[str, Any] = msgspec.to_builtins(self)
        return content

    def save(self, path: PathLike) -> None:
        """Write the TOML file."""
        write_atomically(path, f"{self}\n".encode())

    def __str__(self) -> str:
        content = msgspec.to_builtins(self.schema)
        tables = {name: content.pop(name) for name in ("bounds", "categories", "file")}
        lines = ["# Drafted from public rows. Add the labels and categories that those lack."]
        lines += [f"# Left out: {_toml(name)} {why}." for name, why in self.left_out.items()]
        lines += _entries(content)
        for name, entries in tables.items():
            lines += ["", f"[{name}]", *_entries(entries)] if entries else []
        return "\n".join(lines)


def draft_schema(table: Table, source: str, target: str, tolerance: float | None) -> Draft:
    """Declare what ``table``, which was read from ``source``, holds."""
    column = table.label_column(target)
    declared: dict[str, Any] = {"bounds": {}, "categories": {}, "tolerance": tolerance}
    if tolerance is not None:
        declared["target_range"] = _range(
            pl.Series(table.numbers([target], allow_missing=True)[:, 0])
        )
    elif 2 <= len(labels := _distinct(column)) <= _MOST_CATEGORIES:
        declared["classes"] = labels
    else:
        raise FileQuestion(
            f"{column.name!r} has {counted(len(labels), 'value')}, and a target needs 2 to "
            f"{_MOST_CATEGORIES} labels.",
            Answer(Option("tolerance"), "it holds a number to predict"),
        )
    left_out, times = {}, table.time_columns
    for cells in table.frame.drop(column.name):
        if cells.null_count() == len(cells):
            left_out[cells.name] = "is empty"
        elif cells.dtype.is_numeric():
            declared["bounds"][cells.name] = _range(cells)
        elif cells.name in times:
            left_out[cells.name] = "holds dates or times, which rules cannot test"
        elif len(kinds := _distinct(cells)) > min(_MOST_CATEGORIES, max(len(cells) // 2, 30)):
            left_out[cells.name] = f"has {len(kinds):,} different texts, like names or notes"
        else:
            declared["categories"][cells.name] = kinds
    file = _file_format(table, source)
    schema = Schema(drafted_from=_locate(source), target=column.name, file=file, **declared)
    schema.domain()
    # The reader of public tables makes numbers of more spellings than the private one does.
    can_reread = Path(source).is_file() and kind_of(source) != "other"
    return Draft(schema, left_out, check_schema(schema, source).misfits if can_reread else [])


def _locate(source: str) -> str:
    """Return the absolute path of a table, as text that TOML can hold, or "-" for a pipe."""
    path = Path(source).expanduser().resolve()
    is_stored = source != "-" and (path.is_file() or path.is_dir())
    return os.fsencode(path).decode(errors="replace") if is_stored else "-"


def _distinct(cells: pl.Series) -> list[Value]:
    values = cells.drop_nulls().unique().sort().to_list()
    return list({meaning(value): value for value in reversed(values)}.values())[::-1]


def _range(cells: pl.Series) -> tuple[float, float]:
    """Return the ends, rounded outwards to three digits of their distance."""
    values = numbers(cells)
    if not len(values := values[np.isfinite(values)]):
        raise FileError(f"The column {cells.name!r} holds no number.")
    low, high = float(values.min()), float(values.max())
    if not 1e-300 < high - low < 1e300:
        return low, high
    digits = 2 - math.floor(math.log10(high - low))
    ends = math.floor(round(low * 10**digits, 6)), math.ceil(round(high * 10**digits, 6))
    return round(ends[0] / 10**digits, digits), round(ends[1] / 10**digits, digits)


def _file_format(table: Table, source: str) -> FileFormat:
    """Return the declaration under which the private reader finds the table's own columns."""
    given, names = table.options, tuple(table.file_columns or table.columns)
    if table.line_word != "line" or kind_of(source) != "text":
        return FileFormat()
    encodings = [given["encoding"]] if "encoding" in given else ["utf-8", "cp1252"]
    delimiters = [given["delimiter"]] if "delimiter" in given else ",;\t| "
    above = range(int(table.lines[0]) - table.has_header - 1, -1, -1)
    formats = [
        FileFormat(
            encoding,
            delimiter,
            table.settled.get("decimal") or ".",
            skip_rows,
            None if table.has_header else names,
        )
        for skip_rows, encoding, delimiter in product(above[:4], encodings, delimiters)
    ]
    if not Path(source).is_file():  # A pipe cannot be read again.
        return formats[0]
    for file in formats:
        with suppress(FileError):
            lines = lines_of(source, file).joined().without_blanks()
            named = {folded(name) for name in table.columns} <= set(map(folded, lines.names))
            garbled = lines.text.str.contains("\ufffd", literal=True).any()
            if named and lines.whole.mean() > 0.5 and not garbled:
                return file
    raise FileError(
        f"A private run could not read {source}: it needs one delimiter, one line of names, and "
        "UTF-8 or a code page. ",
        *find_mentions("Save it as plain CSV, or give `delimiter` and `encoding`."),
    )


def _entries(values: dict[str, Any]) -> list[str]:
    return [
        f"{key if re.fullmatch('[A-Za-z0-9_-]+', key) else _toml(key)} = {_toml(value)}"
        for key, value in values.items()
        if value is not None
    ]


def _toml(value: Any) -> str:
    # JSON's texts, numbers and lists are TOML's, but for this one character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


@dataclass(frozen=True)
class Misfit:
    """Cells of one column that share a problem: how many, where the first is, and some of them."""

    column: str | None
    problem: str
    count: int
    first: str
    examples: list[str]

    def __str__(self) -> str:
        what = "record" if self.column is None else "cell"
        where = "" if self.column is None else f"{self.column!r}: "
        shown = f": {listed(self.examples)}" if self.examples else ""
        return f"{where}{counted(self.count, what)} {self.problem}, first on {self.first}{shown}"


@dataclass(frozen=True)
class SchemaCheck:
    """What a private run would make of a table.

    Attributes:
        misfits: What it would read as missing, or count as an error of every rule.
        remarks: What it takes in its stride: empty cells, and numbers outside their range.
        unseen: By column, the declared labels and categories that no row has.
    """

    rows: int
    misfits: list[Misfit]
    remarks: list[Misfit]
    unseen: dict[str, list[Value]]

    @property
    def fits(self) -> bool:
        """Whether there are rows, and every cell means what it says."""
        return self.rows > 0 and not self.misfits

    @property
    def verdict(self) -> str:
        """The sentence that says whether it `fits`."""
        verb = "fits" if self.fits else "does not fit"
        return f"The schema {verb} the {counted(self.rows, 'row')} of this table."

    def __str__(self) -> str:
        lines = [self.verdict, *(f"  {misfit}" for misfit in self.misfits)]
        notes = [*map(str, self.remarks)]
        notes += [f"{k!r}: no row has {listed([*map(str, v)])}" for k, v in self.unseen.items()]
        return "\n".join([*lines, *(["Also:"] if notes else []), *(f"  {n}" for n in notes)])


def check_schema(schema: Schema, source: str) -> SchemaCheck:
    """Read ``source`` as a private run would, and report what that would keep silent about."""
    declared = {**schema.bounds, **schema.categories}
    columns = [*declared, schema.target]
    misfits: list[Misfit] = []
    remarks: list[Misfit] = []

    def report(
        to: list[Misfit], cells: pl.Series, flagged: NDArray[np.bool_], problem: str
    ) -> None:
        if flagged.any():
            examples = cells.filter(flagged).drop_nulls().unique(maintain_order=True)
            shown = list(map(str, examples.head(_EXAMPLES)))
            first = f"{word} {places[flagged][0]}"
            to.append(Misfit(cells.name or None, problem, int(flagged.sum()), first, shown))

    if kind_of(source) == "parquet":
        with hiding_cells(source):
            written = values = schema.stored(source, columns).frame.collect()
        word, places = "row", np.arange(1, len(values) + 1)
    else:
        records = schema.records(source, columns).without_blanks()
        word, places, whole = "line", records.numbers, records.whole
        report(misfits, records.text, ~whole, f"with {records.FAULT}")
        if isinstance(records, JsonRecords) and whole.any():
            require_keys(columns, records)
        places, written = places[whole], cells_of(records, columns, ()).filter(whole)
        values = cells_of(records, columns, schema.numeric).filter(whole)
    unseen = {}
    for name in columns:
        cells, is_target = written[name], name == schema.target
        empty = cells.is_null().to_numpy()
        if name in schema.numeric:
            low, high = schema.bounds.get(name) or schema.target_range or (0, 0)
            found = numbers(values[name])
            if cells.dtype == pl.String:
                empty = empty | is_missing_mark(cells).to_numpy()
            report(misfits, cells, np.isnan(found) & ~empty, "with no plain number")
            report(remarks, cells, (found < low) | (found > high), "outside the range")
        else:
            known = schema.categories.get(name) or schema.classes or []
            places_in_known = codes(values[name], known)
            problem = f"with no declared {'label' if is_target else 'category'}"
            report(misfits, cells, (places_in_known < 0) & ~empty, problem)
            seen = set(np.unique(places_in_known).tolist())
            if absent := [value for at, value in enumerate(known) if at not in seen]:
                unseen[name] = absent
        report(misfits if is_target else remarks, cells, empty, "with nothing")
    return SchemaCheck(len(values), misfits, remarks, unseen)
