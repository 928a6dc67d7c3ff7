"""The arithmetic in a program's cells: parsed into steps on arrays, and never executed."""

import ast
import math
import re
import reprlib
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.errors import InputError

MAX_CHARACTERS = 10_000
MAX_DEPTH = 50

# A step pushes a number (float) or a column of delta (int; −1 is the last),
# or applies a function to the stack.
Step = float | int | np.ufunc
# The weight of each column of delta, and under None the constant.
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
_FOREIGN_CHARACTER = re.compile(r"[^A-Za-z0-9\s.,+\-*/%^()\[\]]")


@dataclass(frozen=True)
class Formula:
    """A cell that depends on the scenario. Cells with the same steps are equal."""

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
        """Return it as a number plus multiples of columns, or of itself if it is not affine."""
        stack: list[_Affine] = []
        for step in self.steps:
            if isinstance(step, np.ufunc):
                if (result := _affine_result(step, stack[-step.nin :])) is None:
                    return 0.0, {self: 1.0}
                stack[-step.nin :] = [result]
            else:
                stack.append({step: 1.0} if isinstance(step, int) else {None: step})
        terms = {j: weight for j, weight in stack[0].items() if j is not None}
        multiples = {Formula.of_column(j, self.place): weight for j, weight in terms.items()}
        return stack[0].get(None, 0.0), multiples

    def __call__(self, delta: Mapping[int, NDArray[np.float64]]) -> Any:
        """Return its value in each scenario, given the columns of delta."""
        stack: list[Any] = []
        for step in self.steps:
            if isinstance(step, np.ufunc):
                stack[-step.nin :] = [step(*stack[-step.nin :])]
            else:
                stack.append(delta[step] if isinstance(step, int) else step)
        return stack[0]


def _affine_result(function: np.ufunc, operands: list[_Affine]) -> _Affine | None:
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
    try:
        value = _parsed(cell, place)
    except _NotArithmetic as error:
        raise InputError(f"{place} = {reprlib.repr(cell)}: {error}.") from None
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{place} = {reprlib.repr(cell)} is not a finite number.")
    return value


class _NotArithmetic(Exception):
    pass


def _parsed(cell: object, place: str) -> float | Formula:
    if isinstance(cell, bool) or not isinstance(cell, str | int | float):
        raise _NotArithmetic("a cell must be a number, or arithmetic in a string")
    if not isinstance(cell, str):
        return _number(cell)
    if len(cell) > MAX_CHARACTERS:
        raise _NotArithmetic(f"it is longer than the limit of {MAX_CHARACTERS:,} characters")
    with suppress(ValueError):
        return float(cell)
    text = " ".join(cell.replace("−", "-").split())
    formula = Formula(text, tuple(_steps(_tree(text), MAX_DEPTH)), place)
    if formula.columns:
        return formula
    with np.errstate(all="ignore"):
        return float(formula({}))


def _tree(text: str) -> ast.expr:
    if foreign := _FOREIGN_CHARACTER.search(text):
        raise _NotArithmetic(f"{foreign[0]!r} has no place in arithmetic")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.replace("^", "**"), mode="eval").body
    except SyntaxError as error:
        raise _NotArithmetic(f"it is not arithmetic ({error.msg})") from None
    except (RecursionError, MemoryError):
        raise _too_deep() from None


def _steps(node: ast.expr, depth_left: int) -> Iterator[Step]:
    if not depth_left:
        raise _too_deep()
    # A long sum leans left in the tree, but to its writer it is flat.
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
            yield _number(number)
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
                raise _NotArithmetic(f"{_name(callee)} takes {function.nin} argument(s)")
            for position, argument in enumerate(arguments, 1):
                yield from _steps(argument, depth_left)
                if position >= function.nin:
                    yield function
        case _ if _name(node) in CONSTANTS:
            yield CONSTANTS[_name(node)]
        case _:
            raise _NotArithmetic(
                "a cell may hold only numbers with a decimal point, delta[0], delta[1], ..., "
                f"+ - * / // % ^, brackets, pi, e and the functions {', '.join(_FUNCTIONS)}"
            )


def _name(node: ast.expr) -> str:
    match node:
        case ast.Name(name) | ast.Attribute(ast.Name("math"), name):
            return name.lower()
    return ""


def _operator(operator: ast.AST) -> np.ufunc:
    if type(operator) not in _OPERATORS:
        raise _NotArithmetic("its only operators may be + - * / // % and ^")
    return _OPERATORS[type(operator)]


def _number(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf


def _too_deep() -> _NotArithmetic:
    return _NotArithmetic(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
