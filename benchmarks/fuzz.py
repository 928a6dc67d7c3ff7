"""Damaged files for every parser: each must give a result or a RiskcertError, and in time.

python -m benchmarks.fuzz [--seconds 10] [--seed 0] [parser ...]

Each parser runs in a process of its own under a cap on memory and on the time for one input. An
input that fails is kept, and its path is printed.
"""

import argparse
import faulthandler
import io
import json
import multiprocessing
import resource
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from tempfile import mkdtemp
from typing import Any
from unittest import mock

import numpy as np
import polars as pl
from scipy.io import savemat

import riskcert as rc
from benchmarks.harness import print_table
from riskcert.private.schema import Schema
from riskcert.scenario.programs import load_program, solve_program
from riskcert.scenario.programs.formulas import parse_cell
from riskcert.tables import read_declared, read_table, refuse_repeats

MAX_BYTES = 4 * 2**30
SECONDS_PER_INPUT = 20

ROOT = Path(__file__).parents[1]
_PIECES = [
    *(bytes([byte]) for byte in b"\n\r\t\0\xff\xe9 \"',;|.-+e019#()[]{}=^*/:"),
    *(b"\n\n", b'""', b"NA", b"nan", b"inf", b"1e999", b"9" * 400, b"\xef\xbb\xbf", b"Total"),
    *(b"delta[0]", b"delta[99]", b"column_1", b"(" * 300, b"[" * 3000, b"true", "−½٣".encode()),
]
_VALUES = [
    *(None, True, 0, -1, 1, 2, 0.5, 1e-320, 1e300, -1e300, 10**30, 10**400, float("nan")),
    *("", "x", "0", "-1", "1e308", "1,2", "delta[1]^99", "1/delta[0]", "\ud800", "numeric", "SDP"),
    *([], {}, [[]], [1, 1], [["1"]], [[1, 2], [3]], {"0": []}),
]


def damaged(content: bytes, random: Random) -> bytes:
    """Return ``content`` with a few bytes, or one of its JSON values, changed."""
    if content.startswith(b"{") and random.random() < 0.8:
        return json.dumps(_changed(json.loads(content), random)).encode()
    for _ in range(random.choice([1, 1, 2, 5])):
        start = random.randrange(random.choice([40, len(content) + 1]))
        stop = start + random.choice([0, 1, 1, 1, 2, 9, len(content)])
        copied = content[start:stop] * 2
        piece = random.choice([b"", copied, random.randbytes(1), *random.choices(_PIECES, k=4)])
        content = content[:start] + piece + content[stop:]
    return content


def _changed(value: Any, random: Random) -> Any:
    if not (value and isinstance(value, dict | list)) or random.random() < 0.15:
        return random.choice(_VALUES)
    key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if random.random() < 0.1:
        del value[key]
    else:
        value[key] = _changed(value[key], random)
    return value


def _frame(rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    sites = rng.choice(["north", "Zoë", "a, b"], rows)
    return pl.DataFrame({"x": rng.normal(size=rows).round(2), "n": range(rows), "site": sites})


def _texts() -> list[bytes]:
    numbers = _frame(70).drop("site")
    return [
        _frame(4).write_csv().encode(),
        _frame(70).write_csv().encode(),
        _frame(70).write_csv(separator=";", decimal_comma=True).encode("cp1252"),
        b"Title\r\n\r\n" + numbers.write_csv(separator="\t", line_terminator="\r\n").encode(),
        numbers.write_csv(include_header=False, separator=" ").encode(),
        numbers.drop("n").write_csv().encode(),
        b"# rig\n# x n\n#m s\n"
        + numbers.head(9).write_csv(include_header=False, separator=" ").encode(),
        b"id,x,n,Note\n,m,s\n" + b"a,1.5,2\nb,2.5,4\nc,3.5,9\nTotal,7.5,15\n" * 2,
        _frame(3).write_json().encode(),
        b'{"z": [[1, 2.5], [3, null]]}',
    ]


def _binaries() -> list[bytes]:
    frame, files = _frame(5), [io.BytesIO(), io.BytesIO()]
    frame.write_excel(files[0])
    np.save(files[1], frame.drop("site").to_numpy())
    return [file.getvalue() for file in files]


def _read_apart() -> list[bytes]:
    frame, files = _frame(5), [io.BytesIO(), io.BytesIO()]
    frame.write_parquet(files[0], compression="uncompressed")
    savemat(files[1], {"z": frame.drop("site").to_numpy()})
    return [file.getvalue() for file in files]


def _programs() -> list[bytes]:
    cooling = json.loads((ROOT / "examples/cooling.json").read_text())
    full = {"type": "QP", "Q": np.eye(3).tolist(), "rho": "50", "tau": "1", "x_ref": [1, 2, 3]}
    numeric = {"type": "LP", "mode": "numeric", "rows_A": 1, "c": [1, 1], "tau": 9, "p": "inf"}
    made = [json.dumps(program).encode() for program in (cooling | full, numeric)]
    return [*made, *_stored("examples/stability.json")]


def _stored(pattern: str) -> list[bytes]:
    return [path.read_bytes() for path in sorted(ROOT.glob(pattern))]


def _use_table(path: Path) -> None:
    table = read_table(path)
    table.summary()
    refuse_repeats(table)
    table.numbers(table.numeric_columns, allow_missing=True)


def _use_text(path: Path) -> None:
    """Also require that Polars' result counts only where the csv module gives the same."""
    table = read_table(path)
    with mock.patch("riskcert.tables.text._read_with_polars", return_value=None):
        strict = read_table(path)
    if not (table.frame.equals(strict.frame) and np.array_equal(table.lines, strict.lines)):
        raise AssertionError("Polars and the csv module disagree.")
    _use_table(path)


def _use_declared(path: Path) -> None:
    try:
        read_declared(path, {"x": "number", "n": "number", "site": "text"}, header=False)
    except rc.RiskcertError as error:
        raise AssertionError("An error depends on the rows.") from error


def _use_cell(path: Path) -> None:
    parse_cell(path.read_bytes().decode(errors="replace"), "cell")


def _use_program(path: Path) -> None:
    solve_program(load_program(path), read_table(ROOT / "examples/heat.csv").without_last(390))


def _use_certificate(path: Path) -> None:
    str(rc.load_certificate(path))


PARSERS: dict[str, tuple[Callable[[], list[bytes]], Callable[[Path], object]]] = {
    "text": (_texts, _use_text),
    "xlsx-npy": (_binaries, _use_table),
    "parquet-mat": (_read_apart, _use_table),
    "declared": (_texts, _use_declared),
    "cells": (lambda: [b"-max(delta[0], 2.5e-1)^2 / math.sin(pi * delta[12]) % 3"], _use_cell),
    "programs": (_programs, _use_program),
    "certificates": (lambda: _stored("tests/released/*certificate*.json"), _use_certificate),
    "schemas": (lambda: _stored("examples/*.toml"), Schema.load),
}


def outcomes(parser: str, path: Path, seed: int) -> Iterator[str]:
    """Write one damaged input after another to ``path``, and yield "read" or "refused"."""
    samples, use = PARSERS[parser]
    random, originals = Random(seed), samples()
    while True:
        path.write_bytes(damaged(random.choice(originals), random))
        try:
            with warnings.catch_warnings(action="error"):
                use(path)
        except rc.RiskcertError:
            yield "refused"
        else:
            yield "read"


def _capped_run(parser: str, path: Path, seconds: float, seed: int) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    tally: Counter[str] = Counter()
    deadline = time.monotonic() + seconds
    faulthandler.dump_traceback_later(SECONDS_PER_INPUT, exit=True)
    for outcome in outcomes(parser, path, seed):
        faulthandler.dump_traceback_later(SECONDS_PER_INPUT, exit=True)
        tally[outcome] += 1
        if time.monotonic() > deadline:
            break
    path.write_text(f"{tally['read']} {tally['refused']}")


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("parsers", nargs="*", default=list(PARSERS), help=", ".join(PARSERS))
    options.add_argument("--seconds", type=float, default=10, help="for each parser")
    options.add_argument("--seed", type=int, default=0)
    given, rows = options.parse_args(), []
    folder = Path(mkdtemp(prefix="riskcert-fuzz-"))
    for parser in given.parsers:
        path = folder / parser
        run = multiprocessing.get_context("spawn").Process(
            target=_capped_run, args=(parser, path, given.seconds, given.seed)
        )
        run.start()
        run.join()
        if run.exitcode:
            rows.append([parser, "", "", f"exit code {run.exitcode} on {path}"])
        else:
            rows.append([parser, *path.read_text().split(), "none"])
            path.unlink()
    print_table("Damaged input", ["Parser", "Read", "Refused clearly", "Faults"], rows)
    if any(folder.iterdir()):
        return 1
    folder.rmdir()
    return 0


if __name__ == "__main__":
    sys.exit(main())
