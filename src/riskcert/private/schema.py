"""A table's declared schema, from a TOML file, and a private fit that follows it."""

import re
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

import msgspec
import numpy as np
import polars as pl

from riskcert.arrays import Mask
from riskcert.errors import Answer, FileError, FileQuestion, InputError, Option
from riskcert.formats.files import PathLike, read_limited
from riskcert.private.choice import Chosen, Settings
from riskcert.private.domain import Domain, declare
from riskcert.private.files import cells_of, kind_of, lines_of, require_columns
from riskcert.private.growth import fit_rule
from riskcert.private.inputs import BatchLayout, Inputs, hiding_cells, stored_rows
from riskcert.private.losses import DeclaredLoss, declare_classes, declare_tolerance
from riskcert.private.rules import FileFormat, Rule
from riskcert.private.values import Value, codes
from riskcert.samples.sources import InFileOrder
from riskcert.tables import as_utf8
from riskcert.tables.declared import Records
from riskcert.tables.declared_json import JsonRecords
from riskcert.tables.spelling import plain_numbers

_MAX_BYTES = 2**20


class Schema(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """All that `riskcert private` knows of a table without paying for it.

    Attributes:
        drafted_from: The absolute path of the table whose cells a draft declared, or "-" for a
            pipe. Version 1 lacks it.
    """

    version: Literal[1, 2] = 2
    drafted_from: str | None = None
    target: str
    classes: list[Value] | None = None
    class_weight: dict[str, float] | None = None
    target_range: tuple[float, float] | None = None
    tolerance: float | None = None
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

    @property
    def numeric(self) -> list[str]:
        """The columns that are read as numbers."""
        return [*self.bounds, *([] if self.tolerance is None else [self.target])]

    def domain(self) -> Domain:
        """Return the declared columns and target."""
        names = tuple({**self.bounds, **self.categories})
        if self.target in names:
            raise InputError(f"The target {self.target!r} cannot also be a feature.")
        layout = BatchLayout(names, (len(names),), self.target)
        return declare(layout, self.bounds, self.categories, self._loss(), None)

    def fit(
        self,
        table: str,
        settings: Settings,
        group: str | None,
        rules: str,
        bins: int | None,
        depth: int | None,
        *,
        trust_schema: bool = False,
    ) -> Chosen[Rule]:
        """Choose a rule privately on the table at this path, or on standard input for "-"."""
        if self.drafted_from is not None and not trust_schema:
            _require_other_table(self.drafted_from, table)
        domain = self.domain()
        if group in (self.target, *domain.names):
            raise InputError(f"The group column {group!r} cannot also be the target or a feature.")
        columns = [*domain.names, self.target, *([] if group is None else [group])]
        with hiding_cells(table):
            inputs = Inputs(self._read(table, columns), self.target, group, None)
            chosen = fit_rule(domain, inputs, settings, rules, bins, depth)
        return replace(chosen, choice=replace(chosen.choice, target=self.target, reading=self.file))

    def stored(self, table: str, columns: list[str]) -> InFileOrder:
        """Return these columns of a Parquet file or folder."""
        frame = stored_rows(table, with_index=True).frame
        require_columns(columns, frame.collect_schema().names(), table)
        return InFileOrder(frame.select(pl.selectors.by_name(columns)))

    def records(self, table: str, columns: list[str]) -> Records:
        """Return the records of a text table that has these columns."""
        if kind_of(table) == "other":
            raise FileError(
                f"Save {table} as CSV or Parquet, or as JSON Lines in a file named .jsonl, where "
                "each row is read on its own."
            )
        if self.file.names is not None:
            require_columns(columns, self.file.names, "The schema's file.names")
        lines = lines_of(table, self.file)
        # Here, lest the column that an error names depend on whether any row spans lines.
        lines.require(columns)
        return lines.joined() if self.file.line_breaks else lines

    def _loss(self) -> DeclaredLoss:
        if self.tolerance is None and self.target_range is None:
            return declare_classes(self.classes, self.class_weight)
        if self.classes is not None or self.class_weight is not None:
            raise InputError("Declare classes, or else target_range and tolerance, but not both.")
        return declare_tolerance(self.target_range, self.tolerance)

    def _read(self, table: str, columns: list[str]) -> pl.DataFrame | InFileOrder:
        if kind_of(table) == "parquet":
            return self.stored(table, columns)
        records = self.records(table, columns)
        cells = cells_of(records, columns, self.numeric)
        return cells.filter(self._are_rows(records, cells))

    def _are_rows(self, records: Records, cells: pl.DataFrame) -> Mask:
        """Return which records have a cell that fits the schema, or are a row that is broken.

        A broken row is one error, lest the risk be understated. An unquoted line break cuts a row
        in pieces, of which only one has most of its delimiters, so no person counts twice.
        """
        if isinstance(records, JsonRecords):
            return records.opens_object
        worded = self.categories | ({self.target: self.classes} if self.classes else {})
        fitting = [codes(cells[name], declared) >= 0 for name, declared in worded.items()]
        fitting += [cells[name].is_not_null().to_numpy() for name in self.numeric]
        kept: Mask = np.logical_or.reduce(fitting)
        broken = np.flatnonzero(~records.whole & (2 * records.delimiters >= len(records.names)))
        marks = re.compile(f'["{re.escape(self.file.delimiter)}]')
        pieces = [marks.split(line) for line in records.text.gather(broken)]
        targets = self._are_targets(
            pl.Series([p for line in pieces for p in line], dtype=pl.String)
        )
        kept[broken.repeat(list(map(len, pieces)))[targets]] = True
        return kept

    def _are_targets(self, text: pl.Series) -> Mask:
        if self.classes is None:
            return plain_numbers(text.str.strip_chars(), self.file.decimal).is_not_null().to_numpy()
        return codes(text, self.classes) >= 0


def _require_other_table(drafted_from: str, table: str) -> None:
    """Ask, unless ``table`` is plainly another than the one that a schema was drafted from.

    Only the paths are compared. A refusal that followed from the contents would reveal a row.
    """
    draft, private = Path(drafted_from), Path(table).expanduser().resolve()
    if table == "-" or not (private.is_file() or private.is_dir()):
        if table != "-" and not private.exists():
            return  # Reading it gives the better message.
        doubt = "and these rows come through a pipe"
    elif drafted_from == "-" or not draft.exists():
        doubt = "which is not there to be told from this table"
    elif draft.samefile(private) or draft.is_relative_to(private) or private.is_relative_to(draft):
        doubt = "which holds the rows of this table"
    elif draft.stem == private.stem:
        doubt = "of which this table may be a copy"
    else:
        return
    origin = "a pipe" if drafted_from == "-" else drafted_from
    raise FileQuestion(
        f"The schema was drafted from {origin}, {doubt}. "
        "A draft copies labels, categories and ranges from single rows, and the rule would publish "
        "them. Write the schema by hand, or draft it from public or made-up rows.",
        Answer(Option("trust_schema", True), "nothing in it comes from a private row"),
    )
