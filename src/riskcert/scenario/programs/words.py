"""Programs in words: named variables, and an objective and constraints as text.

Any name that is no variable is a column of the table of scenarios. Nothing is executed.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from riskcert.arrays import Floats
from riskcert.errors import InputError, Place, ProgramError
from riskcert.scenario.programs import algebra, formulas
from riskcert.scenario.programs.algebra import AlgebraError, Piecewise, Steps
from riskcert.scenario.programs.formulas import Formula, FormulaError, UnknownTermError
from riskcert.scenario.programs.matrices import EIGENVALUE_NOISE
from riskcert.scenario.programs.program import AffineConstraint, Program

# The coefficients are held densely, and this many take 80 MB.
MAX_CELLS = 10**7

# A sum that must be at most 0: the coefficient of each variable, and under None the constant.
_Row = dict[int | None, float | Formula]

_NAME = re.compile(r"[^\W\d]\w*")
# A name in backticks; or a plain name, with the bracket after it if it is a function's.
_NAME_IN_TEXT = re.compile(rf"`([^`]+)`|(?<![\w.])({_NAME.pattern})(\s*\()?")
_RELATION = re.compile(r"<=|>=|==|=|≤|≥|<|>")


class _Words(msgspec.Struct):
    """The keys that stand in place of Scen-Opt's matrices."""

    variables: list[str]
    constraints: list[str] | dict[str, str | list[str]]
    minimise: str | None = None
    maximise: str | None = None
    integer: list[str] = []


WORD_KEYS = _Words.__struct_fields__


def read_word_program(source: Mapping[str, Any]) -> Program:
    """Return the objective and the constraints that the texts in ``source`` describe."""
    try:
        words = msgspec.convert(source, _Words)
    except msgspec.ValidationError as error:
        raise InputError(f"{error}.") from error
    _check_names(words)
    reader, size = _Reader(words.variables), len(words.variables)
    c, q, constant = _read_objective(words, reader)

    named = words.constraints
    if isinstance(named, list):
        named = {text: text for text in named}
    uncertain: list[_Row] = []
    certain: list[_Row] = []
    rows_of_name, hard_rows_of_name = {}, {}
    for name, texts in named.items():
        first, first_hard = len(uncertain), len(certain)
        for text in [texts] if isinstance(texts, str) else texts:
            with reader.reading("constraints", text, f"The constraint {name[:60]!r}"):
                for row in reader.read_rows():
                    varies = any(isinstance(cell, Formula) for cell in row.values())
                    (uncertain if varies else certain).append(row)
            _refuse_large(len(uncertain) + len(certain), size)
        if len(uncertain) > first:
            rows_of_name[name] = slice(first, len(uncertain))
        hard_rows_of_name[name] = slice(first_hard, len(certain))
    if not uncertain:
        raise InputError("No constraint uses a column, so the scenarios would play no part.")
    return Program(
        c=c,
        q=q,
        constant=constant,
        maximises=words.maximise is not None,
        uncertain=_stack_rows(uncertain, size, rows_of_name),
        certain=[_stack_rows(certain, size, hard_rows_of_name)] if certain else [],
        variables=words.variables,
        integer=[words.variables.index(name) for name in words.integer],
        columns=reader.columns,
    )


class _Reader:
    """Reads a program's texts one by one, and numbers the columns that they name.

    Attributes:
        columns: Those columns in the order of their numbers, and where each first stands.
    """

    def __init__(self, variables: Sequence[str]) -> None:
        self._variables = {name: number for number, name in enumerate(variables)}
        self.columns: dict[str, Place] = {}
        self._names: list[str] = []

    @contextmanager
    def reading(self, key: str, text: str, subject: str) -> Iterator[None]:
        """Make ``text`` the one to read. An error calls it ``subject``, and gives its place."""
        self._place, self._subject = Place(key, text), subject
        try:
            yield
        except AlgebraError as error:
            raise self._error(f" {error}.") from None

    def read_polynomial(self) -> dict[algebra.Monomial, float]:
        """Return the objective: the number in front of each product of up to two variables."""
        found = self._read_side(0, len(self._place.text))
        if self.columns:
            name, place = next(iter(self.columns.items()))
            raise self._error(f" uses {name!r}, which is none of the variables.", place.position)
        if found.curvature or max(map(len, found.pieces[0])) > 2:
            raise AlgebraError("must be linear or quadratic in the variables")
        cells = {term: self._make_cell(steps) for term, steps in found.pieces[0].items()}
        return {term: cell for term, cell in cells.items() if isinstance(cell, float)}

    def read_rows(self) -> Iterator[_Row]:
        """Yield the rows of a constraint, which may be a chain such as ``0 <= x <= 1``."""
        # A column's name in backticks may hold any sign.
        text = re.sub("`[^`]*`", lambda name: "`" * len(name[0]), self._place.text)
        relations = list(_RELATION.finditer(text))
        if not relations:
            raise AlgebraError("needs <=, >= or ==")
        starts = [0, *(relation.end() for relation in relations)]
        ends = [*(relation.start() for relation in relations), len(text)]
        sides = list(map(self._read_side, starts, ends))
        for (left, right), relation in zip(pairwise(sides), relations, strict=True):
            sign = relation[0]
            if sign in ("<", ">"):
                raise self._error(f": write {sign}= for {sign}.", relation.start())
            if sign not in (">=", "≥"):
                yield from self._make_rows(left, right)
            if sign not in ("<=", "≤"):
                yield from self._make_rows(right, left)

    def _make_rows(self, smaller: Piecewise, larger: Piecewise) -> Iterator[_Row]:
        if smaller.curvature == algebra.CONCAVE or larger.curvature == algebra.CONVEX:
            raise AlgebraError(algebra.NOT_CONVEX)
        for piece in algebra.subtract(smaller, larger).pieces:
            if max(map(len, piece)) > 1:
                raise AlgebraError(algebra.NOT_LINEAR)
            yield {term[0] if term else None: self._make_cell(piece[term]) for term in piece}

    def _read_side(self, start: int, end: int) -> Piecewise:
        """Return the arithmetic between two positions of the text."""
        text = self._place.text[start:end]

        def as_delta(match: re.Match[str]) -> str:
            return self._write_as_delta(match, start)

        unreadable = f" cannot be read at {text.strip()[:60]!r}"
        try:
            cell = formulas.parse_arithmetic(_NAME_IN_TEXT.sub(as_delta, text), self._subject)
        except FormulaError as error:
            is_unknown = isinstance(error, UnknownTermError)
            reason = formulas.allowed_terms("names") if is_unknown else error.reason
            within = formulas.position_before(_NAME_IN_TEXT, as_delta, text, error.position)
            position = None if within is None else start + within
            raise self._error(f"{unreadable}: {reason}.", position) from None
        if isinstance(cell, float) and not math.isfinite(cell):
            raise self._error(f"{unreadable}: it is not a finite number.")
        steps = cell.steps if isinstance(cell, Formula) else (cell,)
        return algebra.multiply_out(steps, len(self._variables))

    def _write_as_delta(self, match: re.Match[str], offset: int) -> str:
        """Return a name as the parser of cells takes it: an entry of delta, variables first."""
        quoted, plain, bracket = match.groups()
        name = quoted or plain
        if name in self._variables and not bracket:
            return f"delta[{self._variables[name]}]"
        if bracket or plain in formulas.CONSTANTS:
            return match[0]
        if name not in self.columns:
            self.columns[name] = replace(self._place, position=offset + match.start())
            self._names.append(name)
        return f"delta[{len(self._variables) + self._names.index(name)}]"

    def _make_cell(self, steps: Steps) -> float | Formula:
        """Return a coefficient. A formula gets a spelling, by which equal ones are found."""
        spelt: list[str] = []
        for step in steps:
            if isinstance(step, np.ufunc):
                spelt[-step.nin :] = [f"{step.__name__}({', '.join(spelt[-step.nin :])})"]
            else:
                spelt.append(f"`{self._names[step]}`" if isinstance(step, int) else repr(step))
        formula = Formula(spelt[0], steps, self._subject)
        if formula.columns:
            return formula
        with np.errstate(all="ignore"):
            if not math.isfinite(number := float(formula({}))):
                raise AlgebraError("holds a number that is not finite")
        return number

    def _error(self, predicate: str, position: int | None = None) -> ProgramError:
        place = replace(self._place, position=position)
        return ProgramError(f"{self._subject}{predicate}", place=place)


def _check_names(words: _Words) -> None:
    _refuse_large(len(words.variables), len(words.variables))
    for name in words.variables:
        if not _NAME.fullmatch(name) or words.variables.count(name) > 1:
            raise ProgramError(
                f"The variable {name[:60]!r} needs a name of its own, made of letters, digits and "
                "underscores.",
                place=Place("variables", name),
            )
    for name in words.integer:
        if name not in words.variables:
            message = f"integer lists {name[:60]!r}, which is none of the variables."
            raise ProgramError(message, place=Place("integer", name))


def _read_objective(words: _Words, reader: _Reader) -> tuple[Floats, Floats | None, float]:
    """Return c, Q and the constant of the function to minimise, ½ x'Qx + c'x + constant."""
    if (words.minimise is None) == (words.maximise is None):
        raise InputError("Give either 'minimise' or 'maximise'.")
    key, sign = ("minimise", 1) if words.maximise is None else ("maximise", -1)
    size = len(words.variables)
    c, q = np.zeros(size), np.zeros((size, size))
    with reader.reading(key, getattr(words, key), "The objective"):
        terms = reader.read_polynomial()
        for term, number in terms.items():
            if term:
                (c if len(term) == 1 else q)[term] = sign * number
        q += q.T
        if q.any() and np.linalg.eigvalsh(q)[0] < -EIGENVALUE_NOISE * np.abs(q).max():
            raise AlgebraError(f"must be {'convex' if sign > 0 else 'concave'}")
    return c, q if q.any() else None, sign * terms.get((), 0.0)


def _stack_rows(rows: list[_Row], size: int, names: dict[str, slice]) -> AffineConstraint:
    fixed, varying = np.zeros((len(rows), size + 1)), {}
    for number, row in enumerate(rows):
        for variable, cell in row.items():
            place = number, size if variable is None else variable
            if isinstance(cell, Formula):
                varying[place] = cell
            else:
                fixed[place] = cell
    return AffineConstraint(fixed, varying, names=names)


def _refuse_large(rows: int, variables: int) -> None:
    if rows * variables > MAX_CELLS:
        raise InputError(f"The program has more than the limit of {MAX_CELLS:,} coefficients.")
