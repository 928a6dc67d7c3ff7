"""The default private model's accuracy, against one selection, other private models and boosting.

    python -m benchmarks.private_models [accuracy] [rare] [regression] [--tables A] [--peer PYTHON]

PYTHON is an interpreter with diffprivlib and scikit-learn 1.7.2, in an environment of its own.
Every side gets the tables' ranges and categories as public, and the same 75/25 splits.
"""

import argparse
import json
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from benchmarks import datasets
from benchmarks.harness import print_table
from riskcert.private import RuleClassifier, RuleRegressor

Rows = Iterator[list[object]]

EPSILONS = (0.1, 1.0, 5.0)


def _words(name: str) -> tuple[pl.DataFrame, np.ndarray]:
    lines = datasets._common(f"classification/{name}/{name}.dat").read_text().splitlines()
    rows = [line.replace(" ", "").split(",") for line in lines if line and line[0] != "@"]
    frame = pl.DataFrame(rows, orient="row")
    return frame[:, :-1], frame[:, -1].to_numpy().astype(str)


def _busy_computer() -> datasets.Table:
    X, y = datasets.computer_activity()
    return X, y > np.median(y)


TABLES = {
    "breast_cancer": datasets.breast_cancer,
    "grid_stability": datasets.grid_stability,
    "busy_computer": _busy_computer,
    "adult": datasets.adult_frame,
    "splice": partial(_words, "splice"),
    "nursery": partial(_words, "nursery"),
    "page_blocks": datasets.page_blocks,
    "satellite": datasets.satellite,
    "segment": datasets.segment,
    "digits": datasets.digits,
}


@dataclass
class Prepared:
    """Numbers scaled to [0, 1], categories and labels numbered from 0, and the splits."""

    X: np.ndarray
    y: np.ndarray
    categories: dict[int, range]
    trains: np.ndarray
    tests: np.ndarray

    def accuracy(self, predict: Callable[..., np.ndarray], most: int | None = None) -> float:
        splits = list(zip(self.trains, self.tests, strict=True))[:most]
        X, y = self.X, self.y
        return float(np.mean([np.mean(predict(X[a], y[a], X[b]) == y[b]) for a, b in splits]))


def prepared(X: object, y: np.ndarray, splits: int | None = None) -> Prepared:
    columns, categories = [], {}
    for at, column in enumerate(pl.DataFrame(X)):
        if column.dtype == pl.String:
            columns.append(column.rank("dense").to_numpy() - 1)
            categories[at] = range(column.n_unique())
        else:
            values = column.to_numpy()
            columns.append((values - values.min()) / (np.ptp(values) or 1))
    rng, cut = np.random.default_rng(0), len(y) * 3 // 4
    splits = splits or (16 if len(y) < 1000 else 6 if len(y) < 20_000 else 3)
    orders = np.array([rng.permutation(len(y)) for _ in range(splits)])
    return Prepared(np.column_stack(columns), y, categories, orders[:, :cut], orders[:, cut:])


def ours(data: Prepared, epsilon: float, rules: str) -> float:
    model = RuleClassifier(epsilon, (0, 1), np.unique(data.y), 0)
    model.set_params(categories=data.categories, rules=rules)
    return data.accuracy(lambda X, y, new: model.fit(X, y).predict(new))


def naive_bayes(data: Prepared, epsilon: float, bins: int) -> float:
    """The textbook model: Laplace noise on the class counts and on a table for each column."""
    rng, classes = np.random.default_rng(0), data.y.max() + 1

    def predict(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
        def noisy(cells: np.ndarray, size: int) -> np.ndarray:
            counts = np.bincount(cells * classes + y, minlength=size * classes).reshape(size, -1)
            return np.maximum(rng.laplace(counts, (X.shape[1] + 1) / epsilon), 0) + 1

        scores = np.log(noisy(0 * y, 1))
        for at in range(X.shape[1]):
            size = len(data.categories.get(at, range(bins)))
            scale = 1 if at in data.categories else bins
            old, fresh = (np.minimum(Z[:, at] * scale, size - 1).astype(int) for Z in (X, new))
            table = noisy(old, size)
            scores = scores + np.log(table / table.sum(axis=0))[fresh]
        return scores.argmax(axis=1)

    return data.accuracy(predict)


def diffprivlib(python: str, data: Prepared) -> list[dict[str, float]]:
    """Return each model's accuracy at each epsilon. It gets categories as 0/1 columns."""
    columns = [
        column[:, None] == np.array(data.categories[at]) if at in data.categories else column
        for at, column in enumerate(data.X.T)
    ]
    with TemporaryDirectory() as folder:
        path = Path(folder, "splits.npz")
        np.savez(path, X=np.column_stack(columns), y=data.y, trains=data.trains, tests=data.tests)
        command = [python, "-m", "benchmarks.private_peer", str(path), *map(str, EPSILONS)]
        return json.loads(subprocess.check_output(command))


def accuracy(names: list[str], peer: str | None) -> Rows:
    gaps = []
    for name in names:
        X, y = TABLES[name]()
        data = prepared(X, np.unique(y, return_inverse=True)[1])
        model = HistGradientBoostingClassifier(
            learning_rate=0.15, max_iter=60, l2_regularization=1, early_stopping=False
        )
        boosting = data.accuracy(lambda X, y, new, model=model: model.fit(X, y).predict(new), 2)
        peers = diffprivlib(peer, data) if peer else [{}] * len(EPSILONS)
        for epsilon, theirs in zip(EPSILONS, peers, strict=True):
            default, single = (ours(data, epsilon, rules) for rules in ("auto", "single"))
            bayes = max(naive_bayes(data, epsilon, bins) for bins in (4, 8))
            best = max(theirs.values(), default=np.nan)
            lead = 100 * (default - np.nanmax([single, bayes, best]))
            gaps.append((boosting - default, boosting - single))
            scores = (f"{score:.3f}" for score in (default, single, bayes, best, boosting))
            verdict = f"{lead:+.1f}{' MISSED' if lead < -1 else ''}"
            yield [name, data.y.max() + 1, epsilon, *scores, verdict]
    means = np.reshape(gaps, (len(names), len(EPSILONS), 2)).mean(axis=0)
    for epsilon, (default, single) in zip(EPSILONS, means, strict=True):
        shown = [f"{default:.3f}", f"{single:.3f}", "", "", "", f"{default / single:.2f}×"]
        yield ["mean gap to boosting", "", epsilon, *shown]


def rare_class() -> Rows:
    """Adult, with the high incomes thinned to 5% of the rows."""
    frame, income = datasets.adult_frame()
    high = income == ">50K"
    kept = ~high | (np.cumsum(high) <= np.sum(~high) // 19)
    data = prepared(frame.filter(kept), high[kept])
    for weight in (1, 19):
        model = RuleClassifier(1, (0, 1), [False, True], categories=data.categories)
        model.set_params(class_weight={True: weight}, per_class=True)
        found = []
        for train, test in zip(data.trains, data.tests, strict=True):
            y = data.y[test]
            wrong = model.fit(data.X[train], data.y[train]).predict(data.X[test]) != y
            bounds = dict(model.certificate_.class_risks)
            found.append([wrong[y].mean(), bounds[True], wrong[~y].mean(), bounds[False]])
        yield [weight, *np.mean(found, axis=0).tolist()]


def regression() -> Rows:
    for name, load in datasets.REGRESSION.items():
        data = prepared(*load(), splits=3)
        X, y, tolerance = data.X, data.y, float(f"{data.y.std() / 2:.2g}")
        declared = {"bounds": (0, 1), "target_range": (y.min(), y.max()), "tolerance": tolerance}
        models = [RuleRegressor(1, **declared, rules="single")]
        models += [RuleRegressor(epsilon, **declared) for epsilon in (1, 5)]
        cells = []
        for model in (*models, HistGradientBoostingRegressor()):
            found = []
            for train, test in zip(data.trains, data.tests, strict=True):
                errors = np.abs(model.fit(X[train], y[train]).predict(X[test]) - y[test])
                bound = model.certificate_.risk if model in models else np.nan
                found.append([np.mean(errors > tolerance), bound])
            cells.append("{:.3f} ({:.3f})".format(*np.mean(found, axis=0)).removesuffix(" (nan)"))
        yield [name, tolerance, *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--tables", default=",".join(TABLES))
    parser.add_argument("--peer", metavar="PYTHON")
    arguments = parser.parse_args()
    others = ["one selection", "private naive Bayes", "best of diffprivlib", "boosting"]
    tables = {
        "accuracy": (
            "Mean test accuracy with holdout=0 (targets: lead ≥ −1; gap ≤ 0.6× at 1, ≤ 0.5× at 5)",
            ["table", "classes", "epsilon", "default", *others, "lead in points"],
            accuracy(arguments.tables.split(","), arguments.peer),
        ),
        "rare": (
            "5% positives at epsilon = 1",
            ["weight", "positives missed", "bound", "negatives missed", "bound"],
            rare_class(),
        ),
        "regression": (
            "Share of test errors above the tolerance (and the certified bound)",
            ["table", "tolerance", "one selection, 1", "default, 1", "default, 5", "boosting"],
            regression(),
        ),
    }
    for part in arguments.parts or tables:
        print_table(*tables[part])


if __name__ == "__main__":
    main()
