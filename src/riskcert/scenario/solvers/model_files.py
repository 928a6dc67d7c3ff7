"""Reading MPS and LP files with HiGHS, and writing a solution that HiGHS reads back."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import highspy
import numpy as np
from scipy import sparse

from riskcert.arrays import Floats, Mask
from riskcert.errors import InputError

# HiGHS drops coefficients up to this size, and takes no lower limit.
_SMALLEST_COEFFICIENT = 1e-12
# HiGHS warns and reads on where it leaves out or guesses a part of a file. Only these do no harm.
_HARMLESS = re.compile(
    r"are summed|\|values?\| in \[.*(below|less than)|inconsistent bounds"
    r"|: not integer|BOUNDS section: ignored 0 duplicate"  # Pyomo writes no limit as 1e21.
)
_COMPLAINT = re.compile(r"^(?:WARNING|ERROR): +(.*(?:\n(?: |\d+ +\|).*)*)", re.M)
# PuLP states the sense of an MPS file in a comment, which HiGHS skips.
_PULP_MAXIMISES = b"*SENSE:Maximize"
_COMPLAINT_LENGTH = 400


@dataclass(frozen=True, eq=False)
class MatrixModel:
    """Optimise ½ x'Qx + c'x + constant, with ``matrix @ x`` within ``sides``.

    Attributes:
        bounds: The lower and the upper limit of each variable, as two rows.
        sides: The same for each row of the matrix.
    """

    variables: list[str]
    rows: list[str]
    maximises: bool
    constant: float
    c: Floats
    q: sparse.csr_array
    bounds: Floats
    is_integer: Mask
    matrix: sparse.csr_array
    sides: Floats


def read_model(content: bytes, kind: str) -> MatrixModel:
    """Return the model in an "mps" or "lp" file. Refuse one of which HiGHS would skip a part."""
    highs = highspy.Highs()
    with TemporaryDirectory() as folder:
        file, log = Path(folder, f"model.{kind}"), Path(folder, "log")
        file.write_bytes(content)
        highs.setOptionValue("log_to_console", False)
        highs.setOptionValue("small_matrix_value", _SMALLEST_COEFFICIENT)
        highs.setOptionValue("log_file", str(log))
        status = highs.readModel(str(file))
        highs.setOptionValue("log_file", "")
        said = log.read_text(errors="replace").replace(str(file), "line").replace("line:", "line ")
    complaints = [each for each in _COMPLAINT.findall(said) if not _HARMLESS.search(each)]
    if complaints or status == highspy.HighsStatus.kError:
        raise _unreadable(complaints[0] if complaints else "It gives no reason", kind)
    model = highs.getModel()
    lp, size = model.lp_, highs.getNumCol()
    kinds = np.array(list(map(int, lp.integrality_)) or np.zeros(size))
    if (odd := np.flatnonzero(kinds > int(highspy.HighsVarType.kInteger))).size:
        raise InputError(
            f"{lp.col_names_[odd[0]]!r} is semi-continuous. Write that with a binary variable."
        )
    lower = _to_sparse(model.hessian_, size, size) if model.hessian_.dim_ else None
    return MatrixModel(
        variables=lp.col_names_,
        rows=lp.row_names_,
        maximises=lp.sense_ == highspy.ObjSense.kMaximize or content.startswith(_PULP_MAXIMISES),
        constant=lp.offset_,
        c=np.array(lp.col_cost_),
        q=sparse.csr_array((size, size) if lower is None else lower + sparse.tril(lower, -1).T),
        bounds=np.array([lp.col_lower_, lp.col_upper_]),
        is_integer=kinds > 0,
        matrix=_to_sparse(lp.a_matrix_, lp.num_row_, size),
        sides=np.array([lp.row_lower_, lp.row_upper_]),
    )


def solution_text(values: Mapping[str, float], objective: float) -> str:
    """Return a solution file in MIPLIB's format, which may leave variables out."""
    lines = (f"{name} {value!r}\n" for name, value in values.items())
    return f"=obj= {objective!r} riskcert\n{''.join(lines)}"


def _to_sparse(by_columns: Any, height: int, width: int) -> sparse.csr_array:
    parts = np.array(by_columns.value_), by_columns.index_, by_columns.start_
    matrix = sparse.csc_array(parts, shape=(height, width)).tocsr()
    matrix.eliminate_zeros()
    return matrix


def _unreadable(complaint: str, kind: str) -> InputError:
    lines = complaint[:_COMPLAINT_LENGTH].splitlines()
    shown = "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)
    if "with spaces" in complaint:
        shown += "\nThe line names a row that ROWS does not list, or a name holds a space."
    elif kind == "lp" and "expected" in complaint:
        shown += "\nIf the file is whole, write it as MPS, which allows more names and ranges."
    return InputError(f"HiGHS cannot read all of it as an {kind.upper()} file: {shown}")
