"""The arithmetic in a program's cells. It is parsed into postfix steps, and never executed.

Scen-Opt calls a scenario ``delta``, so ``delta[j]`` is column j of the table of scenarios.
"""

import ast
import math
import re
import reprlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from riskcert.arrays import Floats
from riskcert.errors import Place, ProgramError
from riskcert.process import warnings_ignored

# Far more than anyone types, and little enough for Python's parser and our recursion.
MAX_CHARACTERS = 10_000
MAX_DEPTH = 50

# One step of a stack machine: push a number (float), push a column of delta (int; −1 is the
# last), or replace the top of the stack by a function of it.
Step = float | int | np.ufunc
# An affine function of delta: the weight of each column, and under None the constant.
_Affine = dict[int | None, float]

_OPERATORS: dict[type[ast.AST], np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
}
_FUNCTIONS: dict[str, np.ufunc] = {
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("asin", "acos", "atan", "atan2", "hypot", "pow")},
    **{name: getattr(np, name) for name in ("exp", "log", "log10", "log2", "sqrt")},
    **{name: getattr(np, name) for name in ("abs", "fabs", "floor", "ceil")},
    **{"ln": np.log, "ceiling": np.ceil, "min": np.minimum, "max": np.maximum},
}
CONSTANTS = {"pi": math.pi, "e": math.e}
_FOREIGN_CHARACTER = re.compile(r"[^A-Za-z0-9\s.,+\-−*/%^()\[\]]")
# What Python's parser needs written otherwise: spaces and line breaks, minus signs and powers.
_NOT_PYTHON = re.compile(r"\s+|[−^]")


class FormulaError(Exception):
    """Some text is not arithmetic. The caller knows where it stands, and raises `ProgramError`.

    Attributes:
        reason: Why not, as a clause.
        position: The character at fault, from 0, if it is one.
    """

    def __init__(self, reason: str, position: int | None = None) -> None:
        self.reason, self.position = reason, position


class UnknownTermError(FormulaError):
    """The text is valid Python, but holds something other than the `allowed_terms`."""


def allowed_terms(symbols: str) -> str:
    """Return the clause that says what arithmetic may hold, besides these ``symbols``."""
    return (
        f"a cell may hold only numbers with a decimal point, {symbols}, + - * / // % ^, brackets, "
        f"pi, e and the functions {', '.join(_FUNCTIONS)}"
    )


@dataclass(frozen=True)
class Formula:
    """A cell that depends on the scenario. Cells that are spelt alike are equal.

    Attributes:
        spelling: Its text, with tidy spaces.
        steps: How to compute it.
        place: What an error calls the cell.
    """

    spelling: str
    steps: tuple[Step, ...] = field(compare=False)
    place: str = field(compare=False)

    @classmethod
    def of_column(cls, column: int, place: str) -> "Formula":
        """Return the formula ``delta[column]``."""
        return cls(f"delta[{column}]", (column,), place)

    @property
    def columns(self) -> set[int]:
        """The columns of delta that it reads."""
        return {step for step in self.steps if isinstance(step, int)}

    def split(self) -> tuple[float, dict["Formula", float]]:
        """Return a constant and weighted features whose sum is this formula.

        The features of an affine formula are its columns. Any other is its own one feature.
        """
        stack: list[_Affine] = []
        for step in self.steps:
            if isinstance(step, np.ufunc):
                if (result := _apply_to_affine(step, stack[-step.nin :])) is None:
                    return 0.0, {self: 1.0}
                stack[-step.nin :] = [result]
            else:
                stack.append({step: 1.0} if isinstance(step, int) else {None: step})
        terms = {j: weight for j, weight in stack[0].items() if j is not None}
        multiples = {Formula.of_column(j, self.place): weight for j, weight in terms.items()}
        return stack[0].get(None, 0.0), multiples

    def __call__(self, delta: Mapping[int, Floats]) -> Any:
        """Return its value in each scenario, given the columns of delta."""
        stack: list[Any] = []
        for step in self.steps:
            if isinstance(step, np.ufunc):
                stack[-step.nin :] = [step(*stack[-step.nin :])]
            else:
                stack.append(delta[step] if isinstance(step, int) else step)
        return stack[0]


def _apply_to_affine(function: np.ufunc, operands: list[_Affine]) -> _Affine | None:
    """Return ``function`` of affine operands, or None if that is not affine or not finite."""
    first, last = operands[0], operands[-1]
    with np.errstate(all="ignore"):
        if function in (np.add, np.subtract, np.negative) or all(map(_is_constant, operands)):
            keys = {key: None for operand in operands for key in operand}
            result = {key: function(*(each.get(key, 0.0) for each in operands)) for key in keys}
        elif function in (np.multiply, np.divide) and _is_constant(last):
            result = {key: function(weight, last[None]) for key, weight in first.items()}
        elif function is np.multiply and _is_constant(first):
            result = {key: first[None] * weight for key, weight in last.items()}
        else:
            return None
    return result if all(map(math.isfinite, result.values())) else None


def _is_constant(affine: _Affine) -> bool:
    return affine.keys() == {None}


def parse_cell(cell: object, place: str) -> float | Formula:
    """Return a cell's number or formula. ``place`` is what an error calls the cell."""
    where = Place(place, cell if isinstance(cell, str) else "")
    try:
        value = parse_arithmetic(cell, place)
    except FormulaError as error:
        message = f"{place} = {reprlib.repr(cell)}: {error.reason}."
        raise ProgramError(message, place=replace(where, position=error.position)) from None
    if isinstance(value, float) and not math.isfinite(value):
        raise ProgramError(f"{place} = {reprlib.repr(cell)} is not a finite number.", place=where)
    return value


def parse_arithmetic(cell: object, place: str) -> float | Formula:
    """Return a cell's formula, or its number, which may be infinite. Or raise `FormulaError`."""
    if isinstance(cell, bool) or not isinstance(cell, str | int | float):
        raise FormulaError("a cell must be a number, or arithmetic in a string")
    if not isinstance(cell, str):
        return _as_float(cell)
    if len(cell) > MAX_CHARACTERS:
        raise FormulaError(f"it is longer than the limit of {MAX_CHARACTERS:,} characters")
    with suppress(ValueError):
        return float(cell)
    if foreign := _FOREIGN_CHARACTER.search(cell):
        raise FormulaError(f"{foreign[0]!r} has no place in arithmetic", foreign.start())
    try:
        steps = tuple(_steps(_parse_python(_NOT_PYTHON.sub(_in_python, cell)), MAX_DEPTH))
    except FormulaError as error:
        error.position = position_before(_NOT_PYTHON, _in_python, cell, error.position)
        raise
    formula = Formula(" ".join(cell.replace("−", "-").split()), steps, place)
    if formula.columns:
        return formula
    with np.errstate(all="ignore"):
        return float(formula({}))


def position_before(
    pattern: re.Pattern[str], rewrite: Callable[[re.Match[str]], str], text: str, after: int | None
) -> int | None:
    """Return the position in ``text`` that is ``after`` in ``pattern.sub(rewrite, text)``."""
    if after is None:
        return None
    grown = 0
    for match in pattern.finditer(text):
        start, length = match.start() + grown, len(rewrite(match))
        if after < start + length:
            return min(after - grown, match.start())
        grown += length - len(match[0])
    return after - grown


def _in_python(match: re.Match[str]) -> str:
    if match[0].isspace():
        return " " if match.start() else ""  # Python takes a leading space for an indent.
    return "**" if match[0] == "^" else "-"


def _parse_python(text: str) -> ast.expr:
    try:
        with warnings_ignored():
            return ast.parse(text, mode="eval").body
    except SyntaxError as error:
        # Python counts from 1, and gives no position if the text ends too soon.
        position = error.offset - 1 if error.offset else len(text)
        raise FormulaError(f"it is not arithmetic ({error.msg})", position) from None
    except (RecursionError, MemoryError):
        raise _too_deep() from None


def _steps(node: ast.expr, depth_left: int) -> Iterator[Step]:
    """Yield the steps of a syntax tree, in postfix order."""
    if not depth_left:
        raise _too_deep()
    # Python nests a + b + c + ... to the left. Loop down that side, so that a long sum does not
    # count as deep.
    chain = []
    while isinstance(node, ast.BinOp):
        chain.append(node)
        node = node.left
    yield from _operand_steps(node, depth_left - 1)
    for link in reversed(chain):
        yield from _steps(link.right, depth_left - 1)
        yield _operator(link.op)


def _operand_steps(node: ast.expr, depth_left: int) -> Iterator[Step]:
    match node:
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            yield _as_float(number)
        case ast.Subscript(ast.Name("delta"), ast.Constant(int(column))) if type(column) is int:
            yield column
        case ast.Subscript(ast.Name("delta"), ast.UnaryOp(ast.USub(), ast.Constant(int(back)))):
            yield -back
        case ast.UnaryOp(operator, operand):
            yield from _steps(operand, depth_left)
            yield _operator(operator)
        case ast.Call(callee, arguments, []) if _name(callee) in _FUNCTIONS:
            function = _FUNCTIONS[_name(callee)]
            takes_many = function in (np.minimum, np.maximum) and len(arguments) > 2
            if len(arguments) != function.nin and not takes_many:
                raise FormulaError(
                    f"{_name(callee)} takes {function.nin} argument(s)", node.col_offset
                )
            for position, argument in enumerate(arguments, 1):
                yield from _steps(argument, depth_left)
                if position >= function.nin:
                    yield function
        case _ if _name(node) in CONSTANTS:
            yield CONSTANTS[_name(node)]
        case _:
            raise UnknownTermError(allowed_terms("delta[0], delta[1], ..."), node.col_offset)


def _name(node: ast.expr) -> str:
    """Return "sin" for sin, Sin or math.sin, and "" for what is no name."""
    match node:
        case ast.Name(name) | ast.Attribute(ast.Name("math"), name):
            return name.lower()
    return ""


def _operator(operator: ast.AST) -> np.ufunc:
    if type(operator) not in _OPERATORS:
        raise FormulaError("its only operators may be + - * / // % and ^")
    return _OPERATORS[type(operator)]


def _as_float(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf


def _too_deep() -> FormulaError:
    return FormulaError(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
