"""A program that MATLAB saved, as the JSON object that it stands for."""

import io
import re
from typing import Any

import numpy as np

from riskcert.errors import InputError

SIGNATURE = b"MATLAB 5.0 MAT"

_MATRICES = ("c", "Q", "A_d", "b_d", "G", "h")
_MATRIX_INEQUALITIES = ("F_d", "E")
_MAX_CELLS = 10**7


def read_mat_program(content: bytes) -> dict[str, Any]:
    """Return the keys of a program: the file's variables, or the fields of its one struct."""
    from scipy.io import loadmat, whosmat

    if sum(np.prod(shape) for _, shape, _ in whosmat(io.BytesIO(content))) > _MAX_CELLS:
        raise InputError(f"It holds more than the limit of {_MAX_CELLS:,} numbers.")
    saved = {key: value for key, value in loadmat(io.BytesIO(content)).items() if key[0] != "_"}
    if len(saved) == 1 and (only := next(iter(saved.values()))).dtype.names:
        saved = _read_struct(only)
    return {key: _read_entry(key, value) for key, value in saved.items()}


def _read_struct(struct: Any) -> dict[str, Any]:
    return {name: struct.flat[0][name] for name in struct.dtype.names}


def _read_entry(key: str, value: Any) -> Any:
    """Return what JSON would hold under ``key``. SciPy gives every value as a 2-D array."""
    if 0 in value.shape:
        return None
    if key in _MATRIX_INEQUALITIES:
        return _read_lmi_terms(value)
    if key == "constraints" and value.dtype.names:
        return {
            name: _read_entry("variables", texts) for name, texts in _read_struct(value).items()
        }
    rows = _read_rows(value)
    if key in _MATRICES:
        # MATLAB users write a column as a row as often as not.
        return rows[0] if key in ("c", "b_d", "h") and len(rows) == 1 else rows
    cells = [cell for row in rows for cell in row]
    return cells if len(cells) > 1 or key in ("variables", "integer", "constraints") else cells[0]


def _read_lmi_terms(value: Any) -> dict[str, Any]:
    """Return the matrices "0" to "d", from a struct, a 3-D array or a cell array."""
    if value.dtype.names:  # A field's name cannot begin with a digit, so F0 or x0 stands for "0".
        return {
            re.sub(r"^\D+", "", name): _read_rows(term)
            for name, term in _read_struct(value).items()
        }
    terms = np.moveaxis(value, -1, 0) if value.ndim == 3 else value.ravel()
    return {str(number): _read_rows(term) for number, term in enumerate(terms)}


def _read_rows(value: Any) -> list[list[Any]]:
    matrix = np.atleast_2d(value.toarray() if hasattr(value, "toarray") else value)
    return [[_read_cell(cell) for cell in row] for row in matrix]


def _read_cell(cell: Any) -> Any:
    value = np.asarray(cell).item() if np.size(cell) == 1 else np.asarray(cell).tolist()
    return value.strip() if isinstance(value, str) else value
