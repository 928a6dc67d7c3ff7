"""JSON Lines for private learning: each line is read alone, and no error depends on one."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from riskcert.arrays import Mask
from riskcert.formats.files import PathLike
from riskcert.tables.arrays import flatten_object
from riskcert.tables.declared import Records
from riskcert.tables.table import folded

# Numbers stay as they are written, so that they mean what they would in a CSV file.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)


@dataclass(frozen=True, eq=False, repr=False)
class JsonRecords(Records):
    """One record for each line. It has no ``names``, since the keys belong to private rows."""

    FAULT = "no JSON object from the line's start to its end"

    @classmethod
    def read_lines(cls, source: PathLike) -> Self:
        """Return the lines of a UTF-8 file."""
        return cls.read(source, (), encoding="utf-8", delimiter=",", decimal=".", skip_rows=0)

    @property
    def opens_object(self) -> Mask:
        """Which lines start an object. One that is indented over many lines has one such line."""
        return self.text.str.starts_with("{").to_numpy()

    @cached_property
    def whole(self) -> Mask:
        """Which lines are one object."""
        return np.array([row is not None for row in self._objects], bool)

    def require(self, names: object) -> None:
        """Refuse nothing: a key that a line lacks is a missing cell."""

    def raw(self) -> pl.DataFrame:
        """Return a column of text for each key that any line has."""
        keys = dict.fromkeys(key for row in self._objects for key in row or ())
        return pl.DataFrame({key: self._take_named(key) for key in keys})

    def joined(self) -> Self:
        """Return these records, as JSON has no line break within a text."""
        return self

    @cached_property
    def _objects(self) -> list[dict[str, str | None] | None]:
        return list(map(_parse_object, self.text))

    def _take_named(self, name: str) -> pl.Series:
        def find(row: dict[str, str | None]) -> str | None:
            if name in row:
                return row[name]
            return next((cell for key, cell in row.items() if folded(key) == folded(name)), None)

        return pl.Series([find(row or {}) for row in self._objects], dtype=pl.String)


def _parse_object(line: str) -> dict[str, str | None] | None:
    """Return the cells of a line by their keys, or None if it is no object."""
    if line.startswith("{"):
        with suppress(ValueError, RecursionError):
            cells = flatten_object(_DECODER.decode(line))
            return {_spell(key): None if cell is None else _spell(cell) for key, cell in cells}
    return None


def _spell(cell: object) -> str:
    text = cell if isinstance(cell, str) else json.dumps(cell)
    return text.encode(errors="replace").decode()  # JSON can spell half a character.
