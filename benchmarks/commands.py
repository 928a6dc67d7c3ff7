"""Whole-process time and peak memory of each command, at a usual size and at ten times that.

Run ``python -m benchmarks.commands``, or name parts: ``demo``, ``region``, ``learn``, ``solvers``,
``start``, ``wide``.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import print_table, seconds

Row = tuple[object, ...]

HEADER = ["Command", "Rows", "Seconds", "Peak MB"]
# A child inherits its parent's peak memory, so a child makes the tables too.
MAKE_TABLE = """
import sys, numpy as np, polars as pl
path, rows, mixed = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "True"
generator = np.random.default_rng(0)
x = (generator.normal(size=(rows, 10)) @ generator.normal(size=(10, 10))).round(4)
frame = pl.DataFrame(x, schema=[f"x{j}" for j in range(10)], orient="row")
if mixed:
    site = generator.integers(0, 12, rows)
    signal = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] / 9 + site % 2 + generator.normal(0, 0.3, rows)
    frame = frame.with_columns(
        x3=pl.Series(np.where(generator.random(rows) < 0.05, np.nan, x[:, 3]), nan_to_null=True),
        site=pl.Series(np.array(list("abcdefghijkl"))[site]),
        size=signal.round(4),
        verdict=pl.Series(np.where(signal > 0.5, "good", "bad")),
    )
frame.write_csv(path)
"""
MAKE_WIDE_TABLE = """
import sys, numpy as np, polars as pl
generator = np.random.default_rng(0)
codes = generator.integers(0, 40, (54_000, 100))
score = generator.normal(size=(100, 40))[np.arange(10), codes[:, :10]].sum(axis=1)
words = np.array([f"kind{j:02}" for j in range(40)])
frame = pl.DataFrame({f"c{j}": words[codes[:, j]] for j in range(100)})
frame.with_columns(y=pl.Series(np.where(score > 0, "good", "bad"))).write_csv(sys.argv[1])
"""
# The two models of `riskcert learn`, each trained on half of the rows and tested on the rest.
BY_HAND = """
import sys, pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
X = pd.read_csv(sys.argv[1])
y = X.pop("y")
X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
flags = OneHotEncoder(handle_unknown="ignore", max_categories=33)
ranks = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, max_categories=33)
boosting = HistGradientBoostingClassifier(early_stopping=False, min_samples_leaf=5)
for steps in [(flags, LogisticRegression(max_iter=1000)), (ranks, boosting)]:
    print(make_pipeline(*steps).fit(X, y).score(X_test, y_test))
"""


def measured(*arguments: object) -> tuple[float, int]:
    """Return the seconds and the peak megabytes of one riskcert process."""
    started = time.perf_counter()
    megabytes = python("-m", "riskcert", *arguments)[1]
    return time.perf_counter() - started, megabytes


def python(*arguments: object) -> tuple[float, int]:
    """Return the CPU seconds and the peak megabytes of one Python process."""
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"This failed: {' '.join(command)}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024


def table_in(folder: Path, rows: int, mixed: bool) -> Path:
    path = folder / "table.csv"
    subprocess.run([sys.executable, "-c", MAKE_TABLE, path, str(rows), str(mixed)], check=True)
    return path


def afterwards(out: Path, table: Path, rows: int, kind: str) -> Iterator[Row]:
    for name, options in [
        ("apply", ["--out", out / "answers.csv", "--force"]),
        ("verify", []),
        ("report", ["--force"]),
    ]:
        yield f"`{name}` ({kind})", f"{rows:,}", *measured(name, out, table, *options)


def demo(folder: Path) -> None:
    print_table("The demo", HEADER, [("`demo`", 442, *measured("demo"))])


def region(folder: Path) -> None:
    def rows() -> Iterator[Row]:
        for count in (100_000, 1_000_000):
            table, out = table_in(folder, count, mixed=False), folder / f"region{count}"
            for shape in ("box", "ball", "ellipsoid"):
                figures = measured("region", table, "--shape", shape, "--out", out, "--force")
                yield f"`region --shape {shape}`", f"{count:,}", *figures
            yield from afterwards(out, table, count, "ellipsoid")

    print_table("Regions, 10 columns", HEADER, rows())


def learn(folder: Path) -> None:
    def rows() -> Iterator[Row]:
        for count in (200, 2_000, 10_000, 100_000):
            table, out = table_in(folder, count, mixed=True), folder / f"learn{count}"
            for target, other in [("size", "verdict"), ("verdict", "size")]:
                options = ["--target", target, "--exclude", other, "--out", out, "--force"]
                task = "regression" if target == "size" else "classification"
                yield f"`learn` ({task})", f"{count:,}", *measured("learn", table, *options)
            if count >= 10_000:
                yield from afterwards(out, table, count, "classifier")

    print_table("Models, 11 columns with text and missing cells", HEADER, rows())


def solvers(folder: Path) -> None:
    import cvxpy as cp
    import numpy as np

    import riskcert as rc

    def conic(points: np.ndarray, shape: str) -> None:
        width = points.shape[1]
        center, matrix = cp.Variable((1, width)), cp.Variable((width, width), PSD=True)
        if shape == "ball":
            problem = cp.Problem(cp.Minimize(cp.max(cp.norm(points - center, axis=1))))
        else:
            inside = cp.norm(points @ matrix - center, axis=1) <= 1
            problem = cp.Problem(cp.Maximize(cp.log_det(matrix)), [inside])
        problem.solve(cp.CLARABEL, canon_backend=cp.SCIPY_CANON_BACKEND)

    def row(shape: str, count: int, width: int) -> Row:
        points = np.random.default_rng(0).normal(size=(count, width))
        ours = seconds(lambda: rc.learn.smallest_region(points, shape))
        theirs = seconds(lambda: conic(points, shape), repeats=1)
        return shape, f"{count:,} × {width}", ours, theirs, f"{theirs / ours:.0f}×"

    cases = [
        ("ball", 500, 3),
        ("ball", 20_000, 10),
        ("ellipsoid", 500, 3),
        ("ellipsoid", 5_000, 10),
    ]
    header = ["Shape", "Points", "Found and certified, s", "CVXPY and Clarabel, s", "Ratio"]
    print_table("Regions against a conic solver", header, (row(*case) for case in cases))


def start(folder: Path) -> None:
    table, few = table_in(folder, 2_000, mixed=True), folder / "few.csv"
    few.write_text("".join(table.read_text().splitlines(keepends=True)[:6]))

    def row(model: str) -> Row:
        options = ["--target", "verdict", "--exclude", "size", "--model", model]
        measured("learn", table, *options, "--out", folder / model)
        runs = [["-m", "riskcert", "apply", folder / model, few], ["-c", "import sklearn"]]
        pairs = [[python(*run)[0] for run in runs] for _ in range(5)]
        ours, theirs = map(min, zip(*pairs, strict=True))
        return model, ours, theirs, ours / theirs

    header = ["Model", "`apply`, CPU s", "`import sklearn`, CPU s", "Ratio"]
    print_table("Applying a model to five rows", header, map(row, ["linear", "boosting"]))


def wide(folder: Path) -> None:
    python("-c", MAKE_WIDE_TABLE, table := folder / "wide.csv")
    ours = python("-m", "riskcert", "learn", table, "--target", "y", "--out", folder / "wide")
    theirs = python("-c", BY_HAND, table)
    ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
    print_table(
        f"100 text columns, {table.stat().st_size / 1e6:.0f} MB",
        ["", "CPU s", "Peak MB"],
        [("`learn`", *ours), ("scikit-learn by hand", *theirs), ("Ratio", *ratios)],
    )


PARTS = {part.__name__: part for part in (demo, region, learn, solvers, start, wide)}

if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or PARTS:
            PARTS[name](Path(scratch))
