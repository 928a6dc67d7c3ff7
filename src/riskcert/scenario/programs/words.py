"""Programs in words: named variables, and an objective and constraints as text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import msgspec
import numpy as np

from riskcert.errors import InputError
from riskcert.scenario.programs.formulas import CONSTANTS, Formula, Step, parse_cell
from riskcert.scenario.programs.program import Residuals

MAX_TERMS = 100_000

Steps = tuple[Step, ...]
# For each product of variables, its coefficient: arithmetic on numbers and a scenario's columns.
Polynomial = dict[tuple[int, ...], Steps]

NAME = re.compile(r"[^\W\d]\w*")
_NAME_IN_TEXT = re.compile(rf"`([^`]+)`|(?<![\w.])({NAME.pattern})(\s*\()?")
_RELATION = re.compile(r"(<=|>=|==|=|≤|≥|<|>)")
_SHAPE = (
    "a variable may be added, or multiplied by numbers and columns. abs and max may hold variables "
    "on the smaller side of a constraint, and min on the larger"
)


@dataclass(frozen=True)
class _Envelope:
    """The greatest of some polynomials if ``bend`` is 1, and the least if it is −1."""

    pieces: list[Polynomial]
    bend: int = 0

    @property
    def is_data(self) -> bool:
        return self.bend == 0 and self.pieces[0].keys() == {()}


class Algebra:
    """Reads text about ``variables``. Any other name is a column of the scenarios.

    Attributes:
        columns: The names of those columns, in the order in which formulas number them.
    """

    def __init__(self, variables: Sequence[str]) -> None:
        self._variables = {name: number for number, name in enumerate(variables)}
        self.columns: list[str] = []

    def objective(self, text: str, place: str) -> dict[tuple[int, ...], float]:
        """Return the number in front of each product of up to two variables."""
        envelope = self._parsed(text, place)
        if self.columns:
            raise InputError(f"{place} uses {self.columns[0]!r}, which is none of the variables.")
        if envelope.bend or max(map(len, envelope.pieces[0])) > 2:
            raise InputError(f"{place} must be linear or quadratic in the variables.")
        numbers = {term: self._cell(steps, place) for term, steps in envelope.pieces[0].items()}
        return {term: number for term, number in numbers.items() if isinstance(number, float)}

    def rows(self, text: str, place: str) -> Iterator[dict[int | None, float | Formula]]:
        """Yield the coefficients of each sum that must be at most 0; None keys its constant."""
        parts = _split_at_relations(text)
        if len(parts) == 1:
            raise InputError(f"{place} needs <=, >= or ==.")
        sides = [self._parsed(side, place) for side in parts[::2]]
        for left, relation, right in zip(sides, parts[1::2], sides[1:], strict=False):
            if relation in "<>":
                raise InputError(f"{place}: write {relation}= for {relation}.")
            pairs = [(left, right)] * (relation not in (">=", "≥"))
            for smaller, larger in pairs + [(right, left)] * (relation not in ("<=", "≤")):
                if smaller.bend < 0 or larger.bend > 0:
                    raise InputError(f"{place} is not convex: {_SHAPE}.")
                for piece in _sum(smaller, _negated(larger), place).pieces:
                    if max(map(len, piece)) > 1:
                        raise InputError(f"{place} is not linear: {_SHAPE}.")
                    yield {(*term, None)[0]: self._cell(piece[term], place) for term in piece}

    def _parsed(self, text: str, place: str) -> _Envelope:
        # Each name becomes a column of the one parser of cells, the variables first.
        try:
            cell = parse_cell(_NAME_IN_TEXT.sub(self._numbered, text), place)
        except InputError as error:
            cause = (
                str(error).removeprefix(place).partition(": ")[2] or "it is not a finite number."
            )
            cause = cause.replace("delta[0], delta[1], ...", "names")
            raise InputError(f"{place} cannot be read at {text.strip()[:60]!r}: {cause}") from None
        stack: list[_Envelope] = []
        for step in cell.steps if isinstance(cell, Formula) else (cell,):
            if isinstance(step, np.ufunc):
                stack[-step.nin :] = [_applied(step, stack[-step.nin :], place)]
            elif isinstance(step, float):
                stack.append(_Envelope([{(): (step,)}]))
            elif (column := step - len(self._variables)) >= 0:
                stack.append(_Envelope([{(): (column,)}]))
            else:
                stack.append(_Envelope([{(step,): (1.0,)}]))
        return stack[0]

    def _numbered(self, match: re.Match[str]) -> str:
        quoted, name, call = match.groups()
        if not call and (quoted or name) in self._variables:
            return f"delta[{self._variables[quoted or name]}]"
        if call or name in CONSTANTS:
            return match[0]
        if (quoted or name) not in self.columns:
            self.columns.append(quoted or name)
        return f"delta[{len(self._variables) + self.columns.index(quoted or name)}]"

    def _cell(self, steps: Steps, place: str) -> float | Formula:
        words: list[str] = []
        for step in steps:
            if isinstance(step, np.ufunc):
                words[-step.nin :] = [f"{step.__name__}({', '.join(words[-step.nin :])})"]
            else:
                words.append(f"`{self.columns[step]}`" if isinstance(step, int) else repr(step))
        formula = Formula(words[0], steps, place)
        if formula.columns:
            return formula
        with np.errstate(all="ignore"):
            if not np.isfinite(number := float(formula({}))):
                raise InputError(f"{place} holds a number that is not finite.")
        return number


def _split_at_relations(text: str) -> list[str]:
    """Return sides and relations in turn. A column's name in backticks may hold any sign."""
    hidden = re.sub("`[^`]*`", lambda name: "`" * len(name[0]), text)
    edges = [0, *(edge for found in _RELATION.finditer(hidden) for edge in found.span()), len(text)]
    return [text[start:end] for start, end in pairwise(edges)]


def _applied(function: np.ufunc, operands: list[_Envelope], place: str) -> _Envelope:
    first, last = operands[0], operands[-1]
    if all(operand.is_data for operand in operands):
        steps = (step for operand in operands for step in operand.pieces[0][()])
        return _Envelope([{(): (*steps, function)}])
    bend = (function is np.maximum) - (function is np.minimum)
    if function is np.positive:
        return first
    if function is np.negative:
        return _negated(first)
    if function in (np.add, np.subtract):
        return _sum(first, last if function is np.add else _negated(last), place)
    if function is np.divide and last.is_data:
        return _product(first, _Envelope([{(): (1.0, *last.pieces[0][()], np.divide)}]), place)
    if function is np.multiply:
        return _product(first, last, place)
    if function is np.power and last.pieces == [{(): (2.0,)}]:
        return _product(first, first, place)
    if function in (np.abs, np.fabs) and first.bend == 0:
        return _Envelope(first.pieces + _negated(first).pieces, 1)
    if bend and -bend not in (first.bend, last.bend):
        return _Envelope(first.pieces + last.pieces, bend)
    raise InputError(f"{place} is not linear: {_SHAPE}.")


def _negated(envelope: _Envelope) -> _Envelope:
    pieces = [{term: (*piece[term], np.negative) for term in piece} for piece in envelope.pieces]
    return _Envelope(pieces, -envelope.bend)


def _sum(first: _Envelope, second: _Envelope, place: str) -> _Envelope:
    if first.bend * second.bend < 0:
        raise InputError(f"{place} is not convex: {_SHAPE}.")
    _refuse_large(_size(first) * len(second.pieces) + _size(second) * len(first.pieces), place)
    pairs = product(first.pieces, second.pieces)
    pieces = [_collected([*one.items(), *other.items()]) for one, other in pairs]
    return _Envelope(pieces, first.bend or second.bend)


def _product(first: _Envelope, second: _Envelope, place: str) -> _Envelope:
    if second.bend:
        first, second = second, first
    bend = first.bend
    if bend:  # Only a plain number has one sign in every scenario.
        if not second.is_data or (factor := Formula("", second.pieces[0][()], place)).columns:
            raise InputError(f"{place} is not convex: {_SHAPE}.")
        with np.errstate(all="ignore"):
            bend *= -1 if factor({}) < 0 else 1
    (other,) = second.pieces
    _refuse_large(_size(first) * len(other) + _size(second) * sum(map(len, first.pieces)), place)
    terms = (
        [(tuple(sorted(a + b)), (*one[a], *other[b], np.multiply)) for a, b in product(one, other)]
        for one in first.pieces
    )
    return _Envelope(list(map(_collected, terms)), bend)


def _collected(terms: list[tuple[tuple[int, ...], Steps]]) -> Polynomial:
    total: Polynomial = {}
    for term, steps in terms:
        total[term] = (*total[term], *steps, np.add) if term in total else steps
    return total


def _size(envelope: _Envelope) -> int:
    return sum(len(steps) for piece in envelope.pieces for steps in piece.values())


def _refuse_large(size: int, place: str) -> None:
    if size > MAX_TERMS:
        raise InputError(f"{place} expands to more than the limit of {MAX_TERMS:,} terms.")


MAX_CELLS = 10**7

Row = dict[int | None, float | Formula]


class NamedForm(msgspec.Struct, forbid_unknown_fields=True):
    """The keys that stand in place of Scen-Opt's matrices."""

    variables: list[str]
    constraints: list[str] | dict[str, str | list[str]]
    minimise: str | None = None
    maximise: str | None = None
    integer: list[str] = []


def named_fields(source: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of the `Program` that ``source`` describes, but for its weights."""
    given = {key: source[key] for key in NamedForm.__struct_fields__ if key in source}
    try:
        form = msgspec.convert(given, NamedForm)
    except msgspec.ValidationError as error:
        raise InputError(f"{error}.") from error
    _check_names(form)
    algebra, size = Algebra(form.variables), len(form.variables)
    fields = _objective(form, algebra)

    named = form.constraints
    uncertain: list[Row] = []
    certain: list[Row] = []
    names = {}
    for name, texts in (
        named if isinstance(named, dict) else dict(zip(named, named, strict=True))
    ).items():
        first, place = len(uncertain), f"The constraint {name[:60]!r}"
        for text in [texts] if isinstance(texts, str) else texts:
            for row in algebra.rows(text, place):
                varies = any(isinstance(cell, Formula) for cell in row.values())
                (uncertain if varies else certain).append(row)
            _refuse_many_cells(len(uncertain) + len(certain), size)
        if len(uncertain) > first:
            names[name] = slice(first, len(uncertain))
    if not uncertain:
        raise InputError("No constraint uses a column, so the scenarios would play no part.")
    return {
        **fields,
        "uncertain": _residuals(uncertain, size, names),
        "certain": [_residuals(certain, size, {})] if certain else [],
        "variables": form.variables,
        "integer": [form.variables.index(name) for name in form.integer],
        "columns": algebra.columns,
    }


def _check_names(form: NamedForm) -> None:
    _refuse_many_cells(len(form.variables), len(form.variables))
    for name in form.variables:
        if not NAME.fullmatch(name) or form.variables.count(name) > 1:
            raise InputError(
                f"The variable {name[:60]!r} needs a name of its own, made of letters, digits and "
                "underscores."
            )
    for name in form.integer:
        if name not in form.variables:
            raise InputError(f"integer lists {name[:60]!r}, which is none of the variables.")


def _objective(form: NamedForm, algebra: Algebra) -> dict[str, Any]:
    if (form.minimise is None) == (form.maximise is None):
        raise InputError("Give either 'minimise' or 'maximise'.")
    size, sign = len(form.variables), 1 if form.maximise is None else -1
    terms = algebra.objective(form.minimise or form.maximise or "", "The objective")
    c, q = np.zeros(size), np.zeros((size, size))
    for term, number in terms.items():
        if term:
            (c if len(term) == 1 else q)[term] = sign * number
    q += q.T
    if q.any() and np.linalg.eigvalsh(q)[0] < -1e-10 * np.abs(q).max():
        raise InputError(f"The objective must be {'convex' if sign > 0 else 'concave'}.")
    constant = sign * terms.get((), 0.0)
    return {"c": c, "q": q if q.any() else None, "constant": constant, "maximises": sign < 0}


def _residuals(rows: list[Row], size: int, names: dict[str, slice]) -> Residuals:
    fixed, varying = np.zeros((len(rows), size + 1)), {}
    for number, row in enumerate(rows):
        for variable, cell in row.items():
            place = number, size if variable is None else variable
            if isinstance(cell, Formula):
                varying[place] = cell
            else:
                fixed[place] = cell
    return Residuals(fixed, varying, names=names)


def _refuse_many_cells(rows: int, variables: int) -> None:
    if rows * variables > MAX_CELLS:
        raise InputError(f"The program has more than the limit of {MAX_CELLS:,} coefficients.")
