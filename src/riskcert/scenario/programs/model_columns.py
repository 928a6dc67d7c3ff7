"""Which number of a model each column of a table replaces, and the questions about that."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from riskcert.arrays import Floats
from riskcert.errors import Answer, FileError, FileQuestion, InputError, InputQuestion, Option
from riskcert.scenario.programs.model_names import Names, match_pattern, plain_name
from riskcert.scenario.programs.recipe import ProgramSettings
from riskcert.scenario.solvers.model_files import MatrixModel
from riskcert.tables import Table
from riskcert.tables.repeats import is_running_number
from riskcert.tables.table import can_be_shown, counted, list_option, listed

LOWER, UPPER = 0, 1
_SIDES = {"lower": LOWER, "upper": UPPER}
# A row is shown with so many of its certain terms.
_TERMS_SHOWN = 4
# A column has a sign of its own if that many standard errors more than half of its cells have it.
_CLEAR_MAJORITY = 3
# Files round their numbers, to 12 digits at the least.
_ROUNDING = 1e-11


@dataclass(frozen=True)
class Cell:
    """A number of the model that is ``sign`` times a scenario's ``column``, plus ``shift``.

    Attributes:
        rows: The row that it stands in. A range that Pyomo wrote is two.
        variable: The variable that it multiplies, or None for a right-hand side.
        side: For a right-hand side, `LOWER` or `UPPER`; None for both sides of an equality.
        is_vouched: Whether the user has said how the column is meant.
    """

    column: str
    rows: tuple[int, ...]
    variable: int | None
    side: int | None
    sign: int
    shift: float
    is_vouched: bool

    def __str__(self) -> str:
        text = f"{'-' if self.sign < 0 else ''}`{self.column}`"
        return f"({text} {_signed(self.shift)})" if self.shift else text


class ColumnReader:
    """Reads the names of a table's columns as places in a ``model``."""

    def __init__(self, model: MatrixModel, settings: ProgramSettings) -> None:
        self.model, self._settings = model, settings
        self.rows, self.variables = Names(model.rows), Names(model.variables)

    def choose_columns(self, table: Table) -> list[str]:
        """Return the columns that are scenarios. Ask about any that may be a misspelt one."""
        table = table.without_index()
        if not table.has_header:
            raise FileQuestion(
                f"{table.name} needs a header that names rows of the model.",
                Answer(Option("header", True), "its first row holds the names"),
            )
        if empty := [name for name in table.empty_columns if self._locate(name)]:
            raise FileQuestion(
                f"In {table.name}, the column {empty[0][:60]!r} names a row of the model, but has "
                "no values. Fill it in.",
                Answer(list_option("exclude", empty[0]), "the model's own number is certain"),
            )
        chosen = [name for name in table.columns if self._locate(name)]
        for name in sorted(set(table.columns) - set(chosen), key=table.columns.index):
            column = table.frame[name]
            is_label = not column.dtype.is_numeric() or is_running_number(column)
            if not is_label or ":" in name or self.rows.nearest(name):
                self._ask_about_stranger(table, name)
        if not chosen:
            raise FileError(
                f"No column of {table.name} is named like a row of the model. "
                + self.rows.advise(table.columns[0])
            )
        return chosen

    def read_cells(self, columns: Sequence[str]) -> list[Cell]:
        """Return the cell that each of the ``columns`` fills."""
        settings = self._settings
        lower, upper, negated, as_written = (
            _select_columns(option, getattr(settings, option), columns)
            for option in ("lower", "upper", "negated", "as_written")
        )
        shifts = {
            name: shift
            for pattern, shift in settings.shift.items()
            for name in _select_columns("shift", [pattern], columns)
        }
        _refuse_both(lower & upper, "lower", "upper")
        _refuse_both(negated & as_written, "negated", "as_written")
        cells, filled = [], dict[tuple[int, int | None, int | None], str]()
        for name in columns:
            if (place := self._locate(name)) is None:
                raise InputError(f"The recorded column {name[:60]!r} fits no row of the model.")
            rows, variable, side = place
            if variable is None:
                stated = LOWER if name in lower else UPPER if name in upper else None
                rows, side = self._choose_side(name, rows, stated if side is None else side)
            for end in (LOWER, UPPER) if side is None else (side,):
                if (other := filled.setdefault((rows[0], variable, end), name)) != name:
                    raise InputError(
                        f"The columns {other!r} and {name!r} give the same number of the model."
                    )
            sign, is_vouched = (
                -1 if name in negated else 1,
                name in {*negated, *as_written, *shifts},
            )
            cells.append(
                Cell(name, tuple(rows), variable, side, sign, shifts.get(name, 0), is_vouched)
            )
        return cells

    def ask_about_signs(self, cells: Sequence[Cell], table: Table) -> None:
        """Ask where the file's own value suggests that its tool flipped or moved the number."""
        values = table.numbers([cell.column for cell in cells]).T
        doubts = [
            (cell, doubt)
            for cell, column in zip(cells, values, strict=True)
            if not cell.is_vouched and (doubt := self._doubt(cell, column))
        ]
        if not doubts:
            return
        (cell, doubt), others = doubts[0], [each.column for each, _ in doubts[1:]]
        alike = f" The same goes for {listed(others)}." if others else ""
        names = _abbreviate([cell.column, *others], [each.column for each in cells])
        raise InputQuestion(
            f"The model has the row {self.describe(cell.rows[0])}. {doubt} Modelling tools move "
            f"constants and flip signs, so the column may not mean that number.{alike}",
            Answer(Option("as_written", names), "the column replaces the number as it stands"),
            Answer(Option("negated", names), "the number is minus the column"),
            Answer(Option("shift"), "the number is the column plus a constant"),
        )

    def describe(self, row: int, cells: Iterable[Cell] = (), sides: Floats | None = None) -> str:
        """Return a row as text, with the ``cells`` that stand in it and any other ``sides``."""
        model, (lower, upper) = self.model, self.model.sides[:, row] if sides is None else sides
        ends = [f"{end:.12g}" if math.isfinite(end) else "" for end in (lower + 0, upper + 0)]
        terms, uncertain = [], set()
        for cell in cells:
            if cell.variable is not None:
                uncertain.add(cell.variable)
                terms.append(f"+ {cell} {plain_name(model.variables[cell.variable])}")
            else:
                ends = [str(cell) if cell.side in (None, at) else e for at, e in enumerate(ends)]
        start, stop = model.matrix.indptr[row : row + 2]
        certain = [at for at in range(start, stop) if model.matrix.indices[at] not in uncertain]
        for at in certain[:_TERMS_SHOWN]:
            name = plain_name(model.variables[model.matrix.indices[at]])
            terms.append(f"{_signed(model.matrix.data[at])} {name}".replace(" 1 ", " ", 1))
        if (more := len(certain) - _TERMS_SHOWN) > 0:
            terms.append(f"+ {counted(more, 'more term')}")
        text = " ".join(terms).replace("+ -", "- ").removeprefix("+ ") or "0"
        if ends[LOWER] == ends[UPPER]:
            text = f"{text} = {ends[UPPER]}"
        elif all(ends):
            text = f"{ends[LOWER]} <= {text} <= {ends[UPPER]}"
        else:
            text = f"{text} >= {ends[LOWER]}" if ends[LOWER] else f"{text} <= {ends[UPPER]}"
        line = f"{plain_name(model.rows[row])}: {text}"
        return line if line.isprintable() else repr(line)

    def _locate(self, name: str) -> tuple[list[int], int | None, int | None] | None:
        """Return the rows that a column names, and the variable or the side if it names one."""
        is_split = ":" in name and name not in self.model.rows
        for head, tail in _splits(name) if is_split else ():
            if rows := self.rows.find(head):
                if variables := self.variables.find(tail):
                    return self.rows.with_other_side(rows[0]), variables[0], None
                if tail.casefold() in _SIDES:
                    return rows, None, _SIDES[tail.casefold()]
        # Otherwise the coefficient cap:x of a misspelt variable could be taken for the row cap_x.
        if is_split and any(self.rows.find(head) for head, _ in _splits(name)):
            return None
        return (rows, None, None) if (rows := self.rows.find(name)) else None

    def _choose_side(
        self, name: str, rows: list[int], side: int | None
    ) -> tuple[list[int], int | None]:
        """Return the one row and the side of it that a column gives."""
        sides = self.model.sides
        limits = [(at, end) for at in rows for end in (LOWER, UPPER) if np.isfinite(sides[end, at])]
        fitting = [(at, end) for at, end in limits if side in (None, end)]
        if len(fitting) == 1:
            return [fitting[0][0]], fitting[0][1]
        shown = " and ".join(map(self.describe, rows))
        if not fitting:
            raise InputError(f"The column {name!r} gives a limit that its row lacks: {shown}.")
        is_equality = sides[LOWER, rows[0]] == sides[UPPER, rows[0]]
        if is_equality and self._settings.recourse:
            return rows, None
        if is_equality:
            ask_about_equality(name, shown)
        raise InputQuestion(
            f"The column {name!r} names a row with two sides, {shown}.",
            Answer(list_option("lower", name), "it is the lower limit"),
            Answer(list_option("upper", name), "it is the upper limit"),
        )

    def _doubt(self, cell: Cell, column: Floats) -> str | None:
        """Return why the ``column`` may not mean the file's own number, if there is a reason."""
        matrix, row = self.model.matrix, cell.rows[0]
        stored = slice(*matrix.indptr[row : row + 2])
        if cell.variable is None:
            own = self.model.sides[cell.side or LOWER, row]
        else:
            own = matrix.data[stored][matrix.indices[stored] == cell.variable].sum()
        low, high, slack = column.min(), column.max(), _ROUNDING * abs(own)
        seen = f"Where it has {own + 0:.12g}, {cell.column!r} runs from {low:.6g} to {high:.6g}"
        # A 0 at the end of a range is as likely to be a placeholder, and it has no sign.
        if not low - slack <= own <= high + slack or (own == 0 and low * high == 0 < high - low):
            return f"{seen}."
        if np.sum(column * own < 0) > (len(column) + _CLEAR_MAJORITY * math.sqrt(len(column))) / 2:
            return f"{seen}, and mostly has the other sign."
        # The signs of the row's other terms tell nothing: load + charge - grid <= 0 is flipped too.
        if low < -own < high:
            return f"{seen}, which fits either sign."
        return None

    def _ask_about_stranger(self, table: Table, name: str) -> NoReturn:
        noun, advice = "row", self.rows.advise(name.partition(":")[0])
        if tails := [tail for head, tail in _splits(name) if self.rows.find(head)]:
            noun, advice = "variable", self.variables.advise(tails[0])
        elif self.variables.find(name):
            advice = "It names a variable. Write an uncertain bound as a row, with a name."
        raise InputQuestion(
            f"In {table.name}, the column {name[:60]!r} fits no {noun} of the model. {advice} "
            "If it is misspelt, rename it.",
            Answer(list_option("exclude", name), "it is no part of a scenario"),
            Answer(Option("group", name if can_be_shown(name) else None), "it labels groups"),
        )


def ask_about_equality(column: str, row: str) -> NoReturn:
    """Ask what is meant by an uncertain right-hand side of an equality with no later variable."""
    raise InputQuestion(
        f"The column {column!r} names a row with two sides, the equality {row}. No one design "
        "meets that in every scenario.",
        Answer(Option("recourse"), "some of its variables are decided later"),
        Answer(list_option("lower", column), "the row need only be at least the column"),
        Answer(list_option("upper", column), "the row need only be at most the column"),
    )


def _splits(name: str) -> list[tuple[str, str]]:
    """Return each way to read ``name`` as row:variable. Either may hold a time of day."""
    return [(name[:at].strip(), name[at + 1 :].strip()) for at, c in enumerate(name) if c == ":"]


def _signed(number: float) -> str:
    return f"{'-' if number < 0 else '+'} {abs(number):.12g}"


def _select_columns(option: str, patterns: Iterable[str], columns: Sequence[str]) -> set[str]:
    chosen = set()
    for pattern in patterns:
        if not (found := match_pattern(pattern, columns)):
            raise InputError(
                Option(option), f" names {pattern[:60]!r}, but the columns are {listed(columns)}."
            )
        chosen |= {columns[at] for at in found}
    return chosen


def _refuse_both(columns: set[str], first: str, second: str) -> None:
    if columns:
        both = f" both name {listed(sorted(columns))}."
        raise InputError(Option(first), " and ", Option(second), both)


def _abbreviate(names: list[str], columns: list[str]) -> list[str] | None:
    """Return a pattern that means just these ``names``, or they themselves if they are few."""
    pattern = f"{os.path.commonprefix(names)}*"  # noqa: RUF071 (They are no paths.)
    is_exact = len(names) > 1 and len(match_pattern(pattern, columns)) == len(names)
    short = [pattern] if is_exact else names
    return short if len(short) <= _TERMS_SHOWN and all(map(can_be_shown, short)) else None
