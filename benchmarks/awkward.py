"""Are certificates true on awkward inputs? ``python -m benchmarks.awkward [--quick] [name ...]``

Each case draws a data set, runs a method at beta = 0.2 as a user would, and judges what that user
is handed: a value, a printed line, or the output of ``riskcert apply``. The judge is plain NumPy
or a closed form. Only names of the first release are used, so that this runs on it too.
"""

import csv
import io
import json
import re
import sys
import warnings
from collections.abc import Callable
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cvxpy as cp
import numpy as np
from click.testing import CliRunner
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.stats import binomtest, norm

import riskcert as rc
from benchmarks.harness import print_table
from riskcert.cli import main as command_line

Array = NDArray[Any]
# The certified risk, and the true one.
Outcome = tuple[float, float]

BETA, ROWS, FRESH, REPEATS = 0.2, 400, 20_000, 40


class RefusedError(Exception):
    """A command stopped with a message."""


def stated_tolerance(certificate: Any) -> float:
    """Return the tolerance that the sentence names. A reader knows of no other."""
    found = re.search(r"by more than ([\d.e+-]*\d)", certificate.sentence())
    return float(found[1]) if found else 0.0


def riskcert(*arguments: object) -> str:
    result = CliRunner().invoke(command_line, list(map(str, arguments)), catch_exceptions=False)
    if result.exit_code:
        raise RefusedError(result.stderr)
    return result.stdout


def write(name: str, columns: dict[str, Any], delimiter: str = ",") -> None:
    with Path(name).open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(
            [columns, *zip(*columns.values(), strict=True)]
        )


def applied(column: str) -> Array:
    rows = csv.DictReader(io.StringIO(riskcert("apply", "out", "new.csv")))
    return np.array([row[column] for row in rows])


def saved_risk() -> float:
    return json.loads(Path("out/certificate.json").read_text())["risk"]


def rare_rows_in_turn(rng: Generator) -> Outcome:
    """A callable for each scenario, whose one unusual cell is nonzero in 4% of rows."""

    def draw(n: int) -> Array:
        loads = rng.uniform(1, 2, (n, 2, 2)) * np.eye(2)
        loads[:, 0, 1] = (rng.random(n) < 0.04) * rng.uniform(1, 2, n)
        return loads

    x = cp.Variable(4, nonneg=True)
    found = rc.scenario.solve(
        cp.Maximize([1, 1, 0, 1] @ x),
        lambda loads: [each.flatten() @ x <= 1 for each in loads],
        draw(ROWS),
        [x <= 0.3],
        BETA,
    )
    return found.certificate.risk, np.mean(draw(FRESH).reshape(-1, 4) @ x.value > 1 + 1e-9)


def mixed_units(rng: Generator, units: tuple[float, ...]) -> Outcome:
    """The least matrix above each row's outer product, judged in standard units."""
    z, P = rng.normal(size=(ROWS, 3)) * units, cp.Variable((3, 3), symmetric=True)
    outer = z[:, :, None] * z[:, None, :]
    found = rc.scenario.solve(cp.Minimize(cp.trace(P)), lambda M: [M << P], outer, beta=BETA)
    fresh = rng.normal(size=(FRESH, 3, 1))
    least = np.linalg.eigvalsh(P.value / np.outer(units, units) - fresh @ fresh.mT)[:, 0]
    return found.certificate.risk, np.mean(least < -0.01)


def large_offset(rng: Generator) -> Outcome:
    """The narrowest band around a clock that is read over a year, and jitters by milliseconds."""

    def draw(n: int) -> tuple[Array, Array]:
        t = rng.uniform(0, 3.15e7, n)
        return t, 1.00002 * t + 0.25 + rng.normal(0, 1e-3, n)

    a, b, h = cp.Variable(), cp.Variable(), cp.Variable()
    found = rc.scenario.solve(
        cp.Minimize(h), lambda z: [cp.abs(z[1] - a * z[0] - b) <= h], draw(ROWS), beta=BETA
    )
    t, y = draw(FRESH)
    return found.certificate.risk, np.mean(np.abs(y - a.value * t - b.value) > h.value)


def atoms(rng: Generator) -> Outcome:
    """Demands that often sit at their cap, under a curved cost."""
    draws, x = np.minimum(rng.poisson(4, (ROWS + FRESH, 3)), 5.0), cp.Variable(3)
    found = rc.scenario.solve(cp.Minimize(cp.norm(x)), lambda z: [z <= x], draws[:ROWS], beta=BETA)
    misses = draws[ROWS:] > x.value + stated_tolerance(found.certificate)
    return found.certificate.risk, misses.any(axis=1).mean()


def rows_in_the_objective(rng: Generator) -> Outcome:
    """A portfolio whose CVaR is written over the very scenarios."""
    returns, w, t = rng.normal(size=(300, 30)), cp.Variable(30), cp.Variable()
    cvar = t + cp.sum(cp.pos(-returns @ w - t)) / 15
    found = rc.scenario.solve(
        cp.Minimize(cvar), lambda z: [-z @ w <= t + 0.1], returns, [cp.sum(w) == 1], BETA
    )
    return found.certificate.risk, norm.sf((t.value + 0.1) / np.linalg.norm(w.value))


def stored(rng: Generator, source: str) -> Outcome:
    """A box around two uniform columns of a wider table on disk."""
    import dask.dataframe as dd
    import pandas as pd

    wide = pd.DataFrame(rng.random((2400, 12)), columns=list("abcdefghijkl"))
    if source == "dask":
        dd.from_pandas(wide, npartitions=12).to_parquet("parts")
        rows = dd.read_parquet("parts")[["a", "b"]]
    elif source == "parquet":
        dd.from_pandas(wide[["a", "b"]], npartitions=5).to_parquet("parts", write_index=False)
        rows = "parts"
    else:
        np.save("rows.npy", wide[["a", "b"]])
        rows = np.load("rows.npy", mmap_mode="r")
    found = rc.learn.smallest_region(rows, beta=BETA)
    return found.certificate.risk, 1 - np.prod(found.region.high - found.region.low)


def printed_design(rng: Generator) -> Outcome:
    """The upper limit of a 10 MHz oscillator, as the command prints it."""
    program = {"type": "LP", "c": [1], "A_d": [[-1]], "b_d": ["delta[0]"]}
    Path("program.json").write_text(json.dumps(program))
    write("train.csv", {"hz": rng.normal(1e7, 1, ROWS).round(4)})
    text = riskcert("scenario", "program.json", "train.csv", "--beta", BETA, "--out", "out")
    return saved_risk(), norm.sf(float(re.findall(r"x = (\S+)", text)[0]), 1e7, 1)


def rare_missing_mark(rng: Generator) -> Outcome:
    """A column of TRUE and FALSE, with an NA in one row of 2,000."""
    for name, n in [("train.csv", ROWS), ("new.csv", FRESH)]:
        flag = rng.random(n) < 0.5
        cells = np.where(rng.random(n) < 5e-4, "NA", np.where(flag, "TRUE", "FALSE"))
        truth = np.where(flag ^ (rng.random(n) < 0.02), "ill", "well")
        write(name, {"smoker": cells, "x": rng.normal(size=n).round(4), "y": truth})
    riskcert(
        "learn", "train.csv", "--target", "y", "--model", "linear", "--beta", BETA, "--out", "out"
    )
    return saved_risk(), np.mean(applied("prediction") != truth)


def thousands_points(rng: Generator) -> Outcome:
    """A German export, whose new file does not show what its points mean."""
    for name, n in [("train.csv", ROWS), ("new.csv", 4000)]:
        numbers = rng.integers(1001, 90_000, (2, n))
        cells = [[f"{value:,}".replace(",", ".") for value in column] for column in numbers]
        write(name, dict(zip(["Wind", "Solar"], cells, strict=True)), ";")
    riskcert("region", "train.csv", "--decimal", ",", "--beta", BETA, "--out", "out")
    return saved_risk(), np.mean(applied("inside") != "true")


def private_amounts(rng: Generator) -> Outcome:
    """A private rule on amounts, the large ones written with a thousands comma."""
    for name, n in [("train.csv", 2000), ("new.csv", 4000)]:
        amount = rng.uniform(0, 2000, n)
        truth = np.where(amount >= 1000, "high", "low")
        write(name, {"amount": [f"{value:,.2f}" for value in amount], "y": truth})
    Path("schema.toml").write_text(
        'target = "y"\nclasses = ["low", "high"]\n[bounds]\namount = [0, 2000]\n'
    )
    riskcert(
        "private",
        "train.csv",
        "--schema",
        "schema.toml",
        "--epsilon",
        2,
        "--beta",
        BETA,
        "--out",
        "out",
    )
    return saved_risk(), np.mean(applied("prediction") != truth)


def random_walk(rng: Generator) -> Outcome:
    """A box around the first half of a record, judged on the second."""
    record = rng.normal(size=(2 * ROWS, 2)).cumsum(axis=0)
    found = rc.learn.smallest_region(record[:ROWS], beta=BETA)
    outside = (record[ROWS:] < found.region.low) | (record[ROWS:] > found.region.high)
    return found.certificate.risk, outside.any(axis=1).mean()


CASES: dict[str, Callable[[Generator], Outcome]] = {
    "rare rows, a callable for each": rare_rows_in_turn,
    "mixed units: 1e-1 to 1e1": partial(mixed_units, units=(0.1, 1, 10)),
    "mixed units: 1e-3 to 1e4": partial(mixed_units, units=(1e-3, 1e4, 1e4)),
    "large offset": large_offset,
    "atoms on the boundary": atoms,
    "rows in the objective": rows_in_the_objective,
    **{f"stored: {name}": partial(stored, source=name) for name in ("dask", "parquet", "npy")},
    "file: printed design": printed_design,
    "file: a rare missing mark": rare_missing_mark,
    "file: thousands points": thousands_points,
    "file: private amounts": private_amounts,
    "random walk": random_walk,
}


def study(name: str, repeats: int) -> tuple[int, int]:
    """Return how many of the repeats gave a false certificate, and how many were refused."""
    outcomes = []
    for seed in range(repeats):
        with (
            TemporaryDirectory() as folder,
            chdir(folder),
            warnings.catch_warnings(action="ignore"),
            suppress(RefusedError, rc.RiskcertError),
        ):
            outcomes.append(CASES[name](np.random.default_rng([seed, 1])))
    return sum(truth > risk for risk, truth in outcomes), repeats - len(outcomes)


def is_refuted(false: int, repeats: int) -> bool:
    return bool(binomtest(false, repeats, BETA, alternative="greater").pvalue < 0.005)


def row(name: str, repeats: int) -> list[object]:
    false, refused = study(name, repeats)
    return [name, f"{false}{' REFUTED' * is_refuted(false, repeats)}", refused]


if __name__ == "__main__":
    repeats = 10 if "--quick" in sys.argv else REPEATS
    wanted = tuple(argument for argument in sys.argv[1:] if argument != "--quick") or ("",)
    rows = (row(name, repeats) for name in CASES if name.startswith(wanted))
    print_table(f"Of {repeats} repeats at beta = {BETA}", ["Case", "False", "Refused"], rows)
