"""Reading a program file: its format, its keys, and the weights that both forms share."""

import difflib
import json
import math
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from riskcert.arrays import Floats
from riskcert.errors import FileError, InputError, ProgramError, bad_argument
from riskcert.formats.files import PathLike, read_limited
from riskcert.scenario.programs import mat_file
from riskcert.scenario.programs.matrices import (
    read_choice,
    read_column,
    read_matrix_program,
    read_scalar,
    refuse_keys,
)
from riskcert.scenario.programs.model_file import ModelFile, load_model, parse_model
from riskcert.scenario.programs.program import Program
from riskcert.scenario.programs.recipe import model_format
from riskcert.scenario.programs.words import WORD_KEYS, read_word_program
from riskcert.tables import as_utf8
from riskcert.tables.isolation import call_isolated

MAX_BYTES = 16 * 2**20
MAX_SWEEP = 100

# Comparing spellings is slow, and a file with more unknown keys than this has no mere slip.
_KEYS_SPELL_CHECKED = 100

_WEIGHT_KEYS = ("option", "rho", "tau", "x_ref", "p", "confidence")
_KEYS_IN_WORDS = (*WORD_KEYS, *_WEIGHT_KEYS)
_OTHER_SPELLINGS = {"minimize": "minimise", "maximize": "maximise", "beta": "confidence"}
_KEYS_IN_MATRICES = (
    *("type", "mode", "option", "c", "Q", "A_d", "b_d", "G", "h", "F_d", "E"),
    *("rho", "tau", "x_ref", "p", "confidence"),
    *("n_x", "rows_A", "rows_G", "lmi_size", "lmi_e_size"),
)
# Keys that other tools use, and Scen-Opt's key for the same.
_MEANT = {"A": "G", "b": "h", "F": "E", "beta": "confidence", "theta_bar": "x_ref", "norm": "p"}
# The values of Scen-Opt's key "option", and the weights that each switches on.
_WEIGHTS_IN_USE = {
    "robust": (),
    "relaxation": ("rho",),
    "regularization": ("tau",),
    "regularization-relaxation": ("rho", "tau"),
}


def load_program(path: PathLike) -> Program | ModelFile:
    """Return the program in a JSON, TOML or mat file, or the model in an MPS or LP file.

    An error names the key, cell or line at fault.
    """
    if model_kind := model_format(path):
        return load_model(path, model_kind)
    content = read_limited(path, MAX_BYTES)
    kind = "TOML" if Path(path).suffix.lower() == ".toml" else "JSON"
    try:
        if content.startswith(mat_file.SIGNATURE):
            kind = "MATLAB"
            return parse_program(call_isolated(mat_file.read_mat_program, content))
        text = as_utf8(content, str(path)).decode()
        if kind == "TOML":
            return parse_program(tomllib.loads(text))
        return parse_program(json.loads(text, object_pairs_hook=_refuse_repeated_keys))
    except ProgramError as error:
        raise ProgramError(f"{path}: ", *error.parts, place=error.place) from error
    except FileError:
        raise
    except InputError as error:
        raise FileError(f"{path}: ", *error.parts) from error
    except (ValueError, RuntimeError) as error:
        raise FileError(f"{path} is not a {kind} program: {error}.") from error


def parse_recorded(source: Mapping[str, Any]) -> Program | ModelFile:
    """Return the program or the model whose ``source`` a certificate records."""
    return parse_model(source) if "packed" in source else parse_program(source)


def parse_program(document: object) -> Program:
    """Return the program that a JSON object describes."""
    source, ignored = _split_keys(document)
    program = read_word_program(source) if "constraints" in source else read_matrix_program(source)
    rhos, taus = _read_weights(source, "rho"), _read_weights(source, "tau")
    if len(rhos) * len(taus) > MAX_SWEEP:
        raise InputError(f"rho and tau make more than the limit of {MAX_SWEEP} combinations.")
    return replace(
        program,
        source=source,
        ignored=ignored,
        rhos=rhos,
        taus=taus,
        x_ref=_read_reference(source, len(program.c)),
        p=_read_norm_order(source),
        beta=_read_beta(source),
    )


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if result.setdefault(key, value) != value:
            raise InputError(f"The key {key[:40]!r} stands twice, with different values.")
    return result


def _split_keys(document: object) -> tuple[dict[str, Any], list[str]]:
    """Return the entries that count, and the keys of the others. A likely slip is refused."""
    if not isinstance(document, Mapping):
        raise InputError('A program is a JSON object, such as {"type": "LP", "c": ...}.')
    given = {key: value for key, value in document.items() if value not in (None, "", [], {})}
    keys: Sequence[str] = _KEYS_IN_MATRICES
    if "c" not in given and given.keys() & {"variables", "constraints"}:
        keys, given = _KEYS_IN_WORDS, {_OTHER_SPELLINGS.get(key, key): given[key] for key in given}
        of_matrices_only = sorted(set(_KEYS_IN_MATRICES) - {"type", *keys})
        refuse_keys(given, tuple(of_matrices_only), "the constraints are text")
        given.setdefault("constraints", [])
    ignored = [key[:40] for key in given if key not in keys]
    for key in ignored[:_KEYS_SPELL_CHECKED]:
        if meant := _find_meant_key(key, keys):
            raise InputError(f"The key {key!r} is unknown. Did you mean {meant!r}?")
    return {key: given[key] for key in keys if key in given}, ignored


def _find_meant_key(unknown: str, keys: Sequence[str]) -> str | None:
    by_spelling = {key.lower(): key for key in keys}
    near = difflib.get_close_matches(unknown.lower(), by_spelling, n=1, cutoff=0.75)
    return by_spelling[near[0]] if near else _MEANT.get(unknown.removesuffix("_type"))


def _read_weights(source: Mapping[str, Any], key: str) -> list[float]:
    """Return the values of rho or tau: one, or a sweep such as "0.1, 1, 10"."""
    given = source.get(key, 0)
    option = read_choice(source, "option", tuple(_WEIGHTS_IN_USE), "regularization-relaxation")
    cells = given.split(",") if isinstance(given, str) else given
    weights = [read_scalar(cell, key) for cell in (cells if isinstance(cells, list) else [cells])]
    if min(weights) < 0:
        raise bad_argument(key, "0 or more", given)
    return list(dict.fromkeys(weights)) if key in _WEIGHTS_IN_USE[option] else [0.0]


def _read_reference(source: Mapping[str, Any], variables: int) -> Floats:
    """Return x_ref, for which one number may stand."""
    given = source.get("x_ref", 0)
    column = read_column(given.split(",") if isinstance(given, str) else given, "x_ref")
    if column.numbers.size > 1:
        column.require_shape(variables, 1, "the size of c")
    return np.broadcast_to(column.constant().ravel(), variables)


def _read_norm_order(source: Mapping[str, Any]) -> float:
    given = source.get("p", 2)
    named = {"inf": math.inf, "infinity": math.inf, "np.inf": math.inf, "fro": 2.0}
    order = named.get(given.strip().lower()) if isinstance(given, str) else None
    if (order := order or read_scalar(given, "p")) < 1 or 1000 < order < math.inf:
        raise bad_argument("p", "a number from 1 to 1000, 'inf' or 'fro'", given)
    return order


def _read_beta(source: Mapping[str, Any]) -> float | None:
    if "confidence" not in source:
        return None
    if not 0 < (beta := read_scalar(source["confidence"], "confidence")) < 1:
        allowed = "beta, the probability that the certificate is wrong: between 0 and 1"
        raise bad_argument("confidence", allowed, source["confidence"])
    return beta
