"""Reading a program file."""

import difflib
import json
import math
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from riskcert.arrays import Floats
from riskcert.errors import FileError, InputError, bad_argument
from riskcert.formats.files import PathLike, read_limited
from riskcert.scenario.programs import mat_file
from riskcert.scenario.programs.constraints import Residuals
from riskcert.scenario.programs.formulas import Formula, parse_cell
from riskcert.scenario.programs.matrices import (
    Matrix,
    read_column,
    read_matrix,
    read_pencil,
    refuse_formulas,
)
from riskcert.scenario.programs.words import NamedForm, named_fields
from riskcert.tables import Table, as_utf8
from riskcert.tables.apart import apart
from riskcert.tables.layout import MAX_COLUMNS
from riskcert.tables.table import counted, listed

MAX_BYTES = 16 * 2**20
MAX_SWEEP = 100

_WEIGHT_KEYS = ("option", "rho", "tau", "x_ref", "p", "confidence")
_NAMED_KEYS = (*NamedForm.__struct_fields__, *_WEIGHT_KEYS)
_SAME_KEYS = {"minimize": "minimise", "maximize": "maximise", "beta": "confidence"}
_KEYS = (
    *("type", "mode", "option", "c", "Q", "A_d", "b_d", "G", "h", "F_d", "E"),
    *("rho", "tau", "x_ref", "p", "confidence"),
    *("n_x", "rows_A", "rows_G", "lmi_size", "lmi_e_size"),
)
_MEANT = {"A": "G", "b": "h", "F": "E", "beta": "confidence", "theta_bar": "x_ref", "norm": "p"}
_WEIGHTS_IN_USE = {
    "robust": (),
    "relaxation": ("rho",),
    "regularization": ("tau",),
    "regularization-relaxation": ("rho", "tau"),
}


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise ½ x'Qx + c'x + tau·‖x − x_ref‖_p + rho·Σ slack, subject to the scenarios.

    Attributes:
        source: The file's keys that count, as JSON values.
        ignored: The file's other keys.
        uncertain: The constraint that each scenario makes.
        certain: G x + h and the matrix inequality E, where present.
        width: In numeric mode, how many numbers a scenario has.
        rhos: The prices of slack to try; 0 allows no slack.
        taus: The weights of the norm to try.
        beta: The file's ``confidence``, if it has one.
        variables: The names of the entries of x, if they have any.
        integer: The entries that must be whole numbers.
        columns: The names of the columns of delta, if the file names them.
        constant: A further term of the objective.
        maximises: Whether the file maximises, and so states the negative of this objective.
    """

    source: dict[str, Any]
    ignored: list[str]
    c: Floats
    q: Floats | None
    uncertain: Residuals
    certain: list[Residuals]
    rhos: list[float]
    taus: list[float]
    x_ref: Floats
    p: float
    beta: float | None
    width: int | None = None
    variables: Sequence[str] = ()
    integer: Sequence[int] = ()
    columns: Sequence[str] = ()
    constant: float = 0.0
    maximises: bool = False

    def read_among(self, table: Table) -> list[str]:
        """Return the columns of ``table`` that the scenarios are made of, in their order."""
        if self.columns:
            try:
                return [table.find(self.columns[j]) for j in self.uncertain.columns]
            except FileError as error:
                raise FileError(f"{error} A name that is no variable must be a column.") from error
        width = len(table.columns)
        has = f"{table.name} has {counted(width, 'column')}"
        if self.width not in (None, width):
            raise InputError(
                f"In numeric mode a row holds this program's flattened matrices, {self.width:,} "
                f"numbers in all, but {has}."
            )
        for formula in self.uncertain.varying.values():
            for column in formula.columns:
                if not -width <= column < width:
                    raise InputError(
                        f"{formula.place} reads delta[{str(column)[:20]}], but {has} "
                        f"({listed(table.columns)}), so the last is delta[{width - 1}]."
                    )
        return [table.columns[j] for j in self.uncertain.columns]


def load_program(path: PathLike) -> Program:
    """Read a JSON, TOML or mat file. An error names the key or the cell that is wrong."""
    content = read_limited(path, MAX_BYTES)
    kind = "TOML" if Path(path).suffix.lower() == ".toml" else "JSON"
    try:
        if content.startswith(mat_file.SIGNATURE):
            kind = "MATLAB"
            return parse_program(apart(mat_file.read_mat_program, content))  # type: ignore[arg-type]
        text = as_utf8(content, str(path)).decode()
        if kind == "TOML":
            return parse_program(tomllib.loads(text))
        return parse_program(json.loads(text, object_pairs_hook=_without_repeats))
    except FileError:
        raise
    except InputError as error:
        raise FileError(f"{path}: {error}") from error
    except (ValueError, RuntimeError) as error:
        raise FileError(f"{path} is not a {kind} program: {error}.") from error


def parse_program(document: object) -> Program:
    """Return the program that a JSON object describes."""
    source, ignored = _known_keys(document)
    fields = named_fields(source) if "constraints" in source else _matrix_fields(source)
    rhos, taus = _weights(source, "rho"), _weights(source, "tau")
    if len(rhos) * len(taus) > MAX_SWEEP:
        raise InputError(f"rho and tau make more than the limit of {MAX_SWEEP} combinations.")
    return Program(
        source=source,
        ignored=ignored,
        rhos=rhos,
        taus=taus,
        x_ref=_reference(source, len(fields["c"])),
        p=_norm_order(source),
        beta=_beta(source),
        **fields,
    )


def _matrix_fields(source: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a program in Scen-Opt's form, but for its weights."""
    kind = _choice(source, "type", ("LP", "QP", "SDP"), None)
    is_numeric = _choice(source, "mode", ("symbolic", "numeric"), "symbolic") == "numeric"
    c = read_column(_required(source, "c"), "c").constant().ravel()
    _check_size(source, "n_x", len(c))
    read = _semidefinite if kind == "SDP" else _linear
    uncertain = read(source, len(c), is_numeric)
    if not uncertain.varying:
        raise InputError("No cell uses delta, so the scenarios would play no part.")
    return {
        "c": c,
        "q": _quadratic(source, kind, len(c)),
        "uncertain": uncertain,
        "certain": _certain(source, len(c)),
        "width": len(uncertain.varying) if is_numeric else None,
    }


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if result.setdefault(key, value) != value:
            raise InputError(f"The key {key[:40]!r} stands twice, with different values.")
    return result


def _known_keys(document: object) -> tuple[dict[str, Any], list[str]]:
    if not isinstance(document, Mapping):
        raise InputError('A program is a JSON object, such as {"type": "LP", "c": ...}.')
    given = {key: value for key, value in document.items() if value not in (None, "", [], {})}
    keys: Sequence[str] = _KEYS
    if "c" not in given and given.keys() & {"variables", "constraints"}:
        keys, given = _NAMED_KEYS, {_SAME_KEYS.get(key, key): given[key] for key in given}
        _refuse_keys(given, tuple(sorted(set(_KEYS) - {"type", *keys})), "the constraints are text")
        given.setdefault("constraints", [])
    ignored = [key[:40] for key in given if key not in keys]
    by_spelling = {key.lower(): key for key in keys}
    for key in ignored[:100]:
        near = difflib.get_close_matches(key.lower(), by_spelling, 1, 0.75)
        if meant := (by_spelling[near[0]] if near else _MEANT.get(key.removesuffix("_type"))):
            raise InputError(f"The key {key!r} is unknown. Did you mean {meant!r}?")
    return {key: given[key] for key in keys if key in given}, ignored


def _required(source: Mapping[str, Any], key: str) -> Any:
    if key not in source:
        raise InputError(f"The key {key!r} is missing or empty.")
    return source[key]


def _choice(
    source: Mapping[str, Any], key: str, allowed: tuple[str, ...], usual: str | None
) -> str:
    given = source.get(key, usual)
    for choice in allowed:
        if isinstance(given, str) and given.strip().lower() == choice.lower():
            return choice
    raise bad_argument(key, " or ".join(map(repr, allowed)), given)


def _scalar(cell: object, key: str) -> float:
    value = parse_cell(cell, key)
    if isinstance(value, Formula):
        raise bad_argument(key, "a number", cell)
    return value


def _check_size(source: Mapping[str, Any], key: str, size: int) -> None:
    # Scen-Opt's form leaves 0 in a size that was never set.
    if _scalar(source.get(key, 0), key) not in (0, size):
        raise InputError(f"{key} is {source[key]}, but the matrices make it {size}.")


def _refuse_keys(source: Mapping[str, Any], keys: tuple[str, ...], reason: str) -> None:
    for key in keys:
        if key in source:
            raise InputError(f"The key {key!r} would be ignored, because {reason}.")


def _linear(source: Mapping[str, Any], variables: int, is_numeric: bool) -> Residuals:
    _refuse_keys(source, ("F_d",), "the type is not 'SDP'")
    if is_numeric:
        rows = _numeric_size(source, "rows_A")
        return Residuals.linear(*_from_row({"A": (rows, variables), "b": (rows, 1)}))
    return _affine(source, "A_d", "b_d", "rows_A", variables)


def _semidefinite(source: Mapping[str, Any], variables: int, is_numeric: bool) -> Residuals:
    _refuse_keys(source, ("A_d", "b_d"), "the type is 'SDP'")
    if is_numeric:
        size = _numeric_size(source, "lmi_size")
        shapes = {f"F_{j}": (size, size) for j in range(variables + 1)}
        return Residuals.semidefinite(_from_row(shapes))
    terms = read_pencil(_required(source, "F_d"), "F_d", variables)
    _check_size(source, "lmi_size", len(terms[0].numbers))
    return Residuals.semidefinite(terms)


def _affine(source: Mapping[str, Any], a: str, b: str, size: str, variables: int) -> Residuals:
    matrix, offsets = read_matrix(_required(source, a), a), read_column(_required(source, b), b)
    rows = len(matrix.numbers)
    _check_size(source, size, rows)
    return Residuals.linear(
        matrix.shaped(rows, variables, "one column for each row of c"),
        offsets.shaped(rows, 1, f"one row for each row of {a}"),
    )


def _numeric_size(source: Mapping[str, Any], key: str) -> int:
    size = _scalar(_required(source, key), key)
    if not (size.is_integer() and 1 <= size <= MAX_COLUMNS):
        raise bad_argument(key, f"a whole number from 1 to {MAX_COLUMNS:,}", source[key])
    return int(size)


def _from_row(shapes: Mapping[str, tuple[int, int]]) -> list[Matrix]:
    """Return the matrices of numeric mode: each is flattened by rows, one after the other."""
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


def _certain(source: Mapping[str, Any], variables: int) -> list[Residuals]:
    certain = []
    if "G" in source or "h" in source:
        certain.append(_affine(source, "G", "h", "rows_G", variables))
    if "E" in source:
        terms = read_pencil(source["E"], "E", variables)
        _check_size(source, "lmi_e_size", len(terms[0].numbers))
        certain.append(Residuals.semidefinite(terms))
    for residuals in certain:
        refuse_formulas(residuals.varying.values())
    return certain


def _quadratic(source: Mapping[str, Any], kind: str, variables: int) -> Floats | None:
    if "Q" not in source:
        return None
    matrix = read_matrix(source["Q"], "Q").shaped(variables, variables, "the size of c")
    if not (q := matrix.constant() / 2 + matrix.constant().T / 2).any():
        return None
    if kind == "LP":
        _refuse_keys(source, ("Q",), "the type is 'LP' rather than 'QP'")
    eigenvalues = np.linalg.eigvalsh(q)
    if not eigenvalues[0] >= -1e-10 * eigenvalues[-1]:
        raise InputError(
            f"Q must be positive semidefinite, but has the eigenvalue {eigenvalues[0]:.3g}."
        )
    return q


def _weights(source: Mapping[str, Any], key: str) -> list[float]:
    """Return the values of rho or tau: one, or a sweep such as "0.1, 1, 10"."""
    given = source.get(key, 0)
    option = _choice(source, "option", tuple(_WEIGHTS_IN_USE), "regularization-relaxation")
    cells = given.split(",") if isinstance(given, str) else given
    weights = [_scalar(cell, key) for cell in (cells if isinstance(cells, list) else [cells])]
    if min(weights) < 0:
        raise bad_argument(key, "0 or more", given)
    return list(dict.fromkeys(weights)) if key in _WEIGHTS_IN_USE[option] else [0.0]


def _reference(source: Mapping[str, Any], variables: int) -> Floats:
    given = source.get("x_ref", 0)
    column = read_column(given.split(",") if isinstance(given, str) else given, "x_ref")
    if column.numbers.size > 1:
        column.shaped(variables, 1, "the size of c")
    return np.broadcast_to(column.constant().ravel(), variables)


def _norm_order(source: Mapping[str, Any]) -> float:
    given = source.get("p", 2)
    named = {"inf": math.inf, "infinity": math.inf, "np.inf": math.inf, "fro": 2.0}
    order = named.get(given.strip().lower()) if isinstance(given, str) else None
    if (order := order or _scalar(given, "p")) < 1 or 1000 < order < math.inf:
        raise bad_argument("p", "a number from 1 to 1000, 'inf' or 'fro'", given)
    return order


def _beta(source: Mapping[str, Any]) -> float | None:
    if "confidence" not in source:
        return None
    if not 0 < (beta := _scalar(source["confidence"], "confidence")) < 1:
        allowed = "beta, the probability that the certificate is wrong: between 0 and 1"
        raise bad_argument("confidence", allowed, source["confidence"])
    return beta
