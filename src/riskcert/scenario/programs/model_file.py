"""A model from an MPS or LP file, and the form in which a certificate records it.

The record holds the numbers that were read, so a replay needs neither the file nor its parser.
"""

import gzip
import io
import zlib
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from riskcert.errors import FileError, InputError
from riskcert.formats.files import PathLike, read_limited
from riskcert.scenario.programs.matrices import EIGENVALUE_NOISE
from riskcert.scenario.solvers.model_files import MatrixModel, read_model
from riskcert.tables import as_utf8

# For the file, for its unpacked text and for its record, which then fits in a certificate.
MAX_MODEL_BYTES = 128 * 2**20

_GZIP_SIGNATURE = b"\x1f\x8b"
_FLOAT, _INDEX = "<f8", "<i4"


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A model that is not yet a scenario program: a table's columns say what is uncertain.

    Attributes:
        source: What a certificate records. After a run it also names the table's ``columns``.
    """

    model: MatrixModel
    source: dict[str, Any]


class _Source(msgspec.Struct):
    model: str
    packed: str
    columns: list[str] = []


class _Packed(msgspec.Struct, array_like=True):
    """A `MatrixModel` whose arrays are bytes. A matrix is its values, columns and row starts."""

    variables: list[str]
    rows: list[str]
    maximises: bool
    constant: float
    c: bytes
    q: tuple[bytes, bytes, bytes]
    bounds: bytes
    is_integer: bytes
    matrix: tuple[bytes, bytes, bytes]
    sides: bytes


def load_model(path: PathLike, kind: str) -> ModelFile:
    """Return the model in a file, which may be gzipped."""
    content = read_limited(path, MAX_MODEL_BYTES)
    try:
        text = _unzip(content) if content.startswith(_GZIP_SIGNATURE) else content
        model = _checked(read_model(as_utf8(text, str(path)), kind))
        source = {"model": Path(path).name, "packed": _pack(model)}
    except InputError as error:
        raise FileError(f"{path}: ", *error.parts) from error
    return ModelFile(model, source)


def parse_model(source: Mapping[str, Any]) -> ModelFile:
    """Return the model that a certificate records."""
    try:
        model = _unpack(msgspec.convert(source, _Source).packed)
    except (ValueError, EOFError, msgspec.MsgspecError) as error:
        raise InputError(f"The recorded model is damaged: {str(error).rstrip('.')}.") from error
    return ModelFile(_checked(model), dict(source))


def _unzip(content: bytes) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
            return _within_limit(file.read(MAX_MODEL_BYTES + 1))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"It cannot be unpacked: {error}.") from error


def _within_limit(content: bytes) -> bytes:
    if len(content) > MAX_MODEL_BYTES:
        raise InputError(f"It unpacks to more than the limit of {MAX_MODEL_BYTES:,} bytes.")
    return content


def _pack(model: MatrixModel) -> str:
    def to_bytes(value: Any) -> Any:
        if sparse.issparse(value):
            return [to_bytes(part) for part in (value.data, value.indices, value.indptr)]
        if isinstance(value, np.ndarray):
            return value.astype({"f": _FLOAT, "i": _INDEX, "b": "?"}[value.dtype.kind]).tobytes()
        return value

    fields = [to_bytes(getattr(model, name)) for name in _Packed.__struct_fields__]
    packed = gzip.compress(_within_limit(msgspec.msgpack.encode(fields)), 1, mtime=0)
    return b64encode(packed).decode()


def _unpack(text: str) -> MatrixModel:
    packed = msgspec.msgpack.decode(_unzip(b64decode(text)), type=_Packed)
    width, height = len(packed.variables), len(packed.rows)

    def to_matrix(parts: tuple[bytes, bytes, bytes], height: int) -> sparse.csr_array:
        arrays = tuple(map(np.frombuffer, parts, (_FLOAT, _INDEX, _INDEX)))
        matrix = sparse.csr_array(arrays, shape=(height, width), copy=True)
        matrix.check_format(full_check=True)
        return matrix

    return MatrixModel(
        variables=packed.variables,
        rows=packed.rows,
        maximises=packed.maximises,
        constant=packed.constant,
        c=np.frombuffer(packed.c, _FLOAT).reshape(width),
        q=to_matrix(packed.q, width),
        bounds=np.frombuffer(packed.bounds, _FLOAT).reshape(2, width),
        is_integer=np.frombuffer(packed.is_integer, "?").reshape(width),
        matrix=to_matrix(packed.matrix, height),
        sides=np.frombuffer(packed.sides, _FLOAT).reshape(2, height),
    )


def _checked(model: MatrixModel) -> MatrixModel:
    if not model.variables or not model.rows:
        raise InputError(f"The model has no {'constraint' if model.variables else 'variable'}.")
    for noun, names, (lower, upper) in (
        ("variable", model.variables, model.bounds),
        ("row", model.rows, model.sides),
    ):
        if len(set(names)) < len(names):
            name = Counter(names).most_common(1)[0][0]
            raise InputError(f"The name {name[:60]!r} is used twice, for more than one {noun}.")
        if (is_empty := ~(lower <= upper) | (lower == np.inf) | (upper == -np.inf)).any():
            at = is_empty.argmax()
            raise InputError(
                f"The {noun} {names[at][:60]!r} must lie from {lower[at]:g} to {upper[at]:g}, "
                "which nothing does."
            )
    numbers = model.c, model.constant, model.q.data, model.matrix.data
    if not all(np.isfinite(each).all() for each in numbers):
        raise InputError("A cost or a coefficient is not finite.")
    if model.q.nnz and not _is_semidefinite(-model.q if model.maximises else model.q):
        raise InputError(f"The objective must be {'concave' if model.maximises else 'convex'}.")
    return model


def _is_semidefinite(q: sparse.csr_array) -> bool:
    """Return whether all pivots of a symmetric elimination are positive, but for rounding."""
    shifted = q + EIGENVALUE_NOISE * abs(q).max() * sparse.eye_array(q.shape[0])
    try:
        factors = splu(
            shifted.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
    except RuntimeError:  # A pivot is 0.
        return False
    return bool((factors.perm_r == factors.perm_c).all() and (factors.U.diagonal() > 0).all())
