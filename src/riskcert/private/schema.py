"""A table's declared schema, from a TOML file, and a private fit that follows it."""

import tomllib
from pathlib import Path
from typing import Literal, Self

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert.errors import FileError, InputError
from riskcert.formats.files import PathLike, read_limited
from riskcert.private.catalogue import family_for
from riskcert.private.choice import Chosen, Settings, choose
from riskcert.private.domain import Domain, declare
from riskcert.private.inputs import BatchLayout, private_inputs
from riskcert.private.rules import Rule
from riskcert.private.values import Value, codes, meaning
from riskcert.samples.sources import InFileOrder
from riskcert.tables import as_utf8, read_declared

_MAX_BYTES = 2**20
# No header can hold this name.
_LINE = "\nline"
# One row of these can change how the others are read.
_OTHER_KINDS = (".xlsx", ".xlsm", ".xls", ".ods", ".npy", ".npz", ".mat")


class FileFormat(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How a text table is written. ``names`` lists every column of a file without a header."""

    encoding: str = "utf-8"
    delimiter: str = ","
    decimal: Literal[".", ","] = "."
    skip_rows: int = 0
    names: list[str] | None = None


class Schema(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """All that `riskcert private` knows of a table without paying for it."""

    version: Literal[1] = 1
    target: str
    classes: list[Value]
    bounds: dict[str, tuple[float, float]] = {}
    categories: dict[str, list[Value]] = {}
    file: FileFormat = FileFormat()

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Return the schema in a TOML file, or say what is wrong with it."""
        content = as_utf8(read_limited(path, _MAX_BYTES), str(path))
        try:
            schema = msgspec.convert(tomllib.loads(content.decode()), cls)
            schema.domain()
        except (ValueError, msgspec.ValidationError, RecursionError) as error:
            raise FileError(f"{path} is not a valid schema: {str(error).rstrip('.')}.") from error
        return schema

    def domain(self) -> Domain:
        """Return the declared columns and classes."""
        names = tuple({**self.bounds, **self.categories})
        if self.target in names:
            raise InputError(f"The target {self.target!r} cannot also be a feature.")
        layout = BatchLayout(names, (len(names),), self.target)
        return declare(layout, self.bounds, self.categories, self.classes, None)

    def fit(
        self, table: str, settings: Settings, group: str | None, rules: str, bins: int | None
    ) -> Chosen[Rule]:
        """Choose a rule privately on the table at this path, or on standard input for "-"."""
        domain = self.domain()
        family = family_for(domain, rules, bins)
        if group in (self.target, *domain.names):
            raise InputError(f"The group column {group!r} cannot also be the target or a feature.")
        columns = [*domain.names, self.target, *([] if group is None else [group])]
        try:
            inputs = private_inputs(self._read(table, columns), self.target, group, None)
            return choose(family, inputs, settings)
        except (OSError, pl.exceptions.PolarsError):
            # The library's own message may quote a row.
            raise FileError(f"Cannot read {table} as a Parquet data set.") from None

    def _read(self, table: str, columns: list[str]) -> pl.DataFrame | InFileOrder:
        """Return ``columns``. The file's name decides its kind, and never its content."""
        path, file = Path(table), self.file
        if path.suffix.lower() in _OTHER_KINDS:
            raise FileError(f"Save {table} as CSV or Parquet, where each row is read on its own.")
        if path.suffix.lower() in (".parquet", ".pq") or path.is_dir():
            frame = pl.scan_parquet(path, glob=path.is_dir())
            _require(columns, frame.collect_schema().names(), table)
            return InFileOrder(frame.select(pl.selectors.by_name(columns)))
        stored = columns if file.names is None else file.names
        _require(columns, stored, "The schema's file.names")
        lines = read_declared(
            table,
            {name: "number" if name in self.bounds else "text" for name in stored},
            header=file.names is None,
            encoding=file.encoding,
            delimiter=file.delimiter,
            decimal=file.decimal,
            skip_rows=file.skip_rows,
            line_column=_LINE,
        )
        return lines[columns].filter(self._are_rows(lines))

    def _are_rows(self, lines: pl.DataFrame) -> NDArray[np.bool_]:
        """Return which lines have a cell that fits the schema, or a label in any place.

        A cell with line breaks spreads one record over many unreadable lines. Counting them all
        would let one person move the risk by many errors, and counting none would understate it.
        So the line with the record's label stands for it.
        """
        worded = {self.target: self.classes, **self.categories}
        fitting = [codes(lines[name], declared) >= 0 for name, declared in worded.items()]
        fitting += [lines[name].is_not_null().to_numpy() for name in self.bounds]
        kept: NDArray[np.bool_] = np.logical_or.reduce(fitting)
        labels = set(map(meaning, self.classes))
        for row, line in zip(np.flatnonzero(~kept), lines[_LINE].filter(~kept), strict=True):
            pieces = [*line.split(self.file.delimiter), *line.split('"')]
            kept[row] = not labels.isdisjoint(map(meaning, pieces))
        return kept


def _require(columns: list[str], names: list[str], source: str) -> None:
    if len(set(names)) < len(names):
        raise FileError(f"{source} names a column twice.")
    if missing := [name for name in columns if name not in names]:
        raise FileError(f"{source} has no column {missing[0]!r}.")
