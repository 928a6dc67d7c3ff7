"""Reading a program file."""

import difflib
import json
import math
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from riskcert.arrays import Floats
from riskcert.errors import FileError, InputError, bad_argument
from riskcert.formats.files import PathLike, read_limited
from riskcert.scenario.programs import mat_file
from riskcert.scenario.programs.matrices import (
    _choice,
    _matrix_fields,
    _refuse_keys,
    _scalar,
    read_column,
)
from riskcert.scenario.programs.program import Program
from riskcert.scenario.programs.words import NamedForm, named_fields
from riskcert.tables import as_utf8
from riskcert.tables.apart import apart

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
