"""The matrices of a program file, with their shapes checked."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.errors import InputError
from riskcert.scenario.programs.formulas import Formula, parse_cell


@dataclass(frozen=True)
class Matrix:
    """Numbers, with zeros at the (row, column) places that ``formulas`` fill."""

    name: str
    numbers: NDArray[np.float64]
    formulas: dict[tuple[int, int], Formula]

    def constant(self) -> NDArray[np.float64]:
        """Return the numbers of a matrix that may not depend on the scenario."""
        refuse_formulas(self.formulas.values())
        return self.numbers

    def shaped(self, rows: int, columns: int, reason: str) -> "Matrix":
        """Return this matrix if it has this shape."""
        if self.numbers.shape != (rows, columns):
            height, width = self.numbers.shape
            raise InputError(
                f"{self.name} is {height} by {width}, but must be {rows} by {columns}: {reason}."
            )
        return self

    def mirrored_formulas(self) -> Iterator[tuple[float | Formula, Formula]]:
        """Check a square matrix's symmetry, and yield the pairs that only scenarios can check."""
        differs = ~are_close(self.numbers, self.numbers.T)
        for (i, j), formula in self.formulas.items():
            differs[i, j] = differs[j, i] = False
            if (mirror := self.formulas.get((j, i), float(self.numbers[j, i]))) != formula:
                yield mirror, formula
        if differs.any():
            i, j = np.argwhere(differs)[0]
            raise InputError(f"{self.name} must be symmetric, but [{i}][{j}] is not [{j}][{i}].")


def refuse_formulas(formulas: Iterable[Formula]) -> None:
    """Refuse cells that depend on the scenario, in a part of the program that may not."""
    if (formula := next(iter(formulas), None)) is not None:
        raise InputError(f"{formula.place} uses delta, which only A_d, b_d and F_d may do.")


def are_close(first: Any, second: Any) -> Any:
    """Return where two cells agree to the digits that files usually keep."""
    return np.isclose(first, second, rtol=1e-6, atol=1e-12)


def read_matrix(rows: object, name: str) -> Matrix:
    """Parse a list of rows."""
    if not (isinstance(rows, list) and all(isinstance(row, list) and row for row in rows) and rows):
        raise InputError(f'{name} must be a list of rows, such as [["1", "0"], ["0", "1"]].')
    for i, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise InputError(f"{name}[{i}] has {len(row)} cells, but {name}[0] has {len(rows[0])}.")
    numbers, formulas = np.zeros((len(rows), len(rows[0]))), {}
    for i, row in enumerate(rows):
        for j, cell in enumerate(row):
            if cell == "0":
                continue
            value = parse_cell(cell, f"{name}[{i}][{j}]")
            if isinstance(value, Formula):
                formulas[i, j] = value
            else:
                numbers[i, j] = value
    return Matrix(name, numbers, formulas)


def read_column(rows: object, name: str) -> Matrix:
    """Parse a column, which may also be written as one flat list."""
    cells = rows if isinstance(rows, list) else [rows]
    matrix = read_matrix([cell if isinstance(cell, list) else [cell] for cell in cells], name)
    return matrix.shaped(matrix.numbers.size, 1, "it is a column")


def read_pencil(terms: object, name: str, variables: int) -> list[Matrix]:
    """Parse the square matrices "0" to "d" of a matrix inequality."""
    keys = [str(j) for j in range(variables + 1)]
    if not isinstance(terms, dict) or set(terms) != set(keys):
        raise InputError(
            f'{name} must be an object with exactly the keys "0" to "{variables}": a constant '
            "matrix, and one for each row of c."
        )
    matrices = [read_matrix(terms[key], f'{name}["{key}"]') for key in keys]
    size = len(matrices[0].numbers)
    return [matrix.shaped(size, size, "all are square and of one size") for matrix in matrices]
