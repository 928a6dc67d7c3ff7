"""Programs in Scen-Opt's form: an LP, QP or SDP as matrices, whose cells may be formulas."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from riskcert.arrays import Floats
from riskcert.errors import InputError, bad_argument
from riskcert.scenario.programs.formulas import Formula, parse_cell
from riskcert.scenario.programs.program import AffineConstraint, Matrix, Program, refuse_formulas
from riskcert.tables.layout import MAX_COLUMNS

# A negative eigenvalue of Q counts as rounding noise, up to this share of the matrix's size.
EIGENVALUE_NOISE = 1e-10


def read_matrix_program(source: Mapping[str, Any]) -> Program:
    """Return the objective and the constraints that Scen-Opt's keys describe."""
    kind = read_choice(source, "type", ("LP", "QP", "SDP"), None)
    is_numeric = read_choice(source, "mode", ("symbolic", "numeric"), "symbolic") == "numeric"
    c = read_column(_require(source, "c"), "c").constant().ravel()
    _check_size(source, "n_x", len(c))
    read = _read_semidefinite if kind == "SDP" else _read_linear
    uncertain = read(source, len(c), is_numeric)
    if not uncertain.varying:
        raise InputError("No cell uses delta, so the scenarios would play no part.")
    return Program(
        c=c,
        q=_read_quadratic(source, kind, len(c)),
        uncertain=uncertain,
        certain=_read_certain(source, len(c)),
        width=len(uncertain.varying) if is_numeric else None,
    )


def read_matrix(rows: object, name: str) -> Matrix:
    """Return the matrix that a list of rows describes."""
    if not (isinstance(rows, list) and all(isinstance(row, list) and row for row in rows) and rows):
        raise InputError(f'{name} must be a list of rows, such as [["1", "0"], ["0", "1"]].')
    for i, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise InputError(f"{name}[{i}] has {len(row)} cells, but {name}[0] has {len(rows[0])}.")
    numbers, formulas = np.zeros((len(rows), len(rows[0]))), {}
    for i, row in enumerate(rows):
        for j, cell in enumerate(row):
            if cell == "0":  # Most cells of a large program, so worth sparing the parser.
                continue
            value = parse_cell(cell, f"{name}[{i}][{j}]")
            if isinstance(value, Formula):
                formulas[i, j] = value
            else:
                numbers[i, j] = value
    return Matrix(name, numbers, formulas)


def read_column(rows: object, name: str) -> Matrix:
    """Return a matrix of one column, which may also be written as one flat list."""
    cells = rows if isinstance(rows, list) else [rows]
    matrix = read_matrix([cell if isinstance(cell, list) else [cell] for cell in cells], name)
    return matrix.require_shape(matrix.numbers.size, 1, "it is a column")


def _read_lmi_terms(terms: object, name: str, variables: int) -> list[Matrix]:
    """Return the square matrices F_0 to F_d of a linear matrix inequality."""
    keys = [str(j) for j in range(variables + 1)]
    if not isinstance(terms, dict) or set(terms) != set(keys):
        raise InputError(
            f'{name} must be an object with exactly the keys "0" to "{variables}": a constant '
            "matrix, and one for each row of c."
        )
    matrices = [read_matrix(terms[key], f'{name}["{key}"]') for key in keys]
    size = len(matrices[0].numbers)
    return [
        matrix.require_shape(size, size, "all are square and of one size") for matrix in matrices
    ]


def _require(source: Mapping[str, Any], key: str) -> Any:
    if key not in source:
        raise InputError(f"The key {key!r} is missing or empty.")
    return source[key]


def read_choice(
    source: Mapping[str, Any], key: str, allowed: tuple[str, ...], default: str | None
) -> str:
    """Return which of the ``allowed`` words stands under ``key``, in any letter case."""
    given = source.get(key, default)
    for choice in allowed:
        if isinstance(given, str) and given.strip().lower() == choice.lower():
            return choice
    raise bad_argument(key, " or ".join(map(repr, allowed)), given)


def read_scalar(cell: object, key: str) -> float:
    """Return the number in a cell that may not depend on the scenario."""
    value = parse_cell(cell, key)
    if isinstance(value, Formula):
        raise bad_argument(key, "a number", cell)
    return value


def _check_size(source: Mapping[str, Any], key: str, size: int) -> None:
    # Scen-Opt's form leaves 0 in a size that was never set.
    if read_scalar(source.get(key, 0), key) not in (0, size):
        raise InputError(f"{key} is {source[key]}, but the matrices make it {size}.")


def refuse_keys(source: Mapping[str, Any], keys: tuple[str, ...], reason: str) -> None:
    """Raise if any of these ``keys`` is given, since it would have no effect."""
    for key in keys:
        if key in source:
            raise InputError(f"The key {key!r} would be ignored, because {reason}.")


def _read_linear(source: Mapping[str, Any], variables: int, is_numeric: bool) -> AffineConstraint:
    refuse_keys(source, ("F_d",), "the type is not 'SDP'")
    if is_numeric:
        rows = _read_size(source, "rows_A")
        return AffineConstraint.linear(*_numeric_matrices({"A": (rows, variables), "b": (rows, 1)}))
    return _read_inequalities(source, "A_d", "b_d", "rows_A", variables)


def _read_semidefinite(
    source: Mapping[str, Any], variables: int, is_numeric: bool
) -> AffineConstraint:
    refuse_keys(source, ("A_d", "b_d"), "the type is 'SDP'")
    if is_numeric:
        size = _read_size(source, "lmi_size")
        shapes = {f"F_{j}": (size, size) for j in range(variables + 1)}
        return AffineConstraint.semidefinite(_numeric_matrices(shapes))
    terms = _read_lmi_terms(_require(source, "F_d"), "F_d", variables)
    _check_size(source, "lmi_size", len(terms[0].numbers))
    return AffineConstraint.semidefinite(terms)


def _read_inequalities(
    source: Mapping[str, Any], a: str, b: str, size: str, variables: int
) -> AffineConstraint:
    """Return A x + b <= 0, from the keys of the matrix, the offsets and the number of rows."""
    matrix, offsets = read_matrix(_require(source, a), a), read_column(_require(source, b), b)
    rows = len(matrix.numbers)
    _check_size(source, size, rows)
    return AffineConstraint.linear(
        matrix.require_shape(rows, variables, "one column for each row of c"),
        offsets.require_shape(rows, 1, f"one row for each row of {a}"),
    )


def _read_size(source: Mapping[str, Any], key: str) -> int:
    size = read_scalar(_require(source, key), key)
    if not (size.is_integer() and 1 <= size <= MAX_COLUMNS):
        raise bad_argument(key, f"a whole number from 1 to {MAX_COLUMNS:,}", source[key])
    return int(size)


def _numeric_matrices(shapes: Mapping[str, tuple[int, int]]) -> list[Matrix]:
    """Return the matrices of numeric mode, whose cells are the columns of delta, row by row."""
    if sum(map(math.prod, shapes.values())) > MAX_COLUMNS:
        raise InputError(f"A scenario would have more than the limit of {MAX_COLUMNS:,} columns.")
    columns = iter(range(MAX_COLUMNS))
    return [
        Matrix(
            name,
            np.zeros(shape),
            {
                (i, j): Formula.of_column(next(columns), f"{name}[{i}][{j}]")
                for i, j in np.ndindex(shape)
            },
        )
        for name, shape in shapes.items()
    ]


def _read_certain(source: Mapping[str, Any], variables: int) -> list[AffineConstraint]:
    certain = []
    if "G" in source or "h" in source:
        certain.append(_read_inequalities(source, "G", "h", "rows_G", variables))
    if "E" in source:
        terms = _read_lmi_terms(source["E"], "E", variables)
        _check_size(source, "lmi_e_size", len(terms[0].numbers))
        certain.append(AffineConstraint.semidefinite(terms))
    for constraint in certain:
        refuse_formulas(constraint.varying.values())
    return certain


def _read_quadratic(source: Mapping[str, Any], kind: str, variables: int) -> Floats | None:
    """Return the symmetric part of Q, or None if that is zero."""
    if "Q" not in source:
        return None
    matrix = read_matrix(source["Q"], "Q").require_shape(variables, variables, "the size of c")
    if not (q := matrix.constant() / 2 + matrix.constant().T / 2).any():
        return None
    if kind == "LP":
        refuse_keys(source, ("Q",), "the type is 'LP' rather than 'QP'")
    eigenvalues = np.linalg.eigvalsh(q)
    if not eigenvalues[0] >= -EIGENVALUE_NOISE * eigenvalues[-1]:
        raise InputError(
            f"Q must be positive semidefinite, but has the eigenvalue {eigenvalues[0]:.3g}."
        )
    return q
