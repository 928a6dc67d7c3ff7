"""Intervals against split conformal prediction, and thresholds against MAPIE's risk control.

Run ``python -m benchmarks.targets [intervals] [tuned] [large] [thresholds] [losses]``. Both sides
get the same rows, model, target and confidence.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.stats import binom, entropy, gmean
from sklearn.base import clone
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

import riskcert as rc
from benchmarks import datasets
from benchmarks.harness import print_table
from benchmarks.learn import MODELS
from riskcert.compression.estimators import fresh_copy
from riskcert.errors import TargetError
from riskcert.samples import as_samples, set_aside

BETA, RISK, SPLITS, MOST_ROWS = 0.01, 0.1, 3, 3000
LARGE_ROWS, LARGE_COLUMNS = 400_000, 20


def splits(X: Any, y: Any, most: int = MOST_ROWS) -> Iterator[tuple[Any, ...]]:
    for split in range(SPLITS):
        order = np.random.default_rng(split).permutation(len(y))[: most + 3000]
        given, test = np.split(order, [min(most, 3 * len(y) // 4)])
        yield X[given], y[given], X[test], y[test]


def halves(X: Any, y: Any) -> tuple[Any, Any]:
    """Return the rows that train and those that calibrate, as our own estimators draw them."""
    train = set_aside(as_samples((X, y)), len(y) // 2, 0)[0]
    return train, np.setdiff1d(np.arange(len(y)), train)


def conformal_width(model: Any, X: Any, y: Any) -> float:
    train, rest = halves(X, y)
    errors = np.abs(fresh_copy(model, 0).fit(X[train], y[train]).predict(X[rest]) - y[rest])
    allowed = np.flatnonzero(binom.cdf(np.arange(len(rest)), len(rest), RISK) <= BETA)[-1]
    return 2 * float(np.sort(errors)[-1 - allowed])


def intervals(tables: dict[str, Callable[[], Any]] = datasets.NEW_REGRESSION) -> None:
    models = ("linear", "forest", "boosting")

    def outcome(model: Any, X: Any, y: Any, X_test: Any, y_test: Any) -> list[float]:
        ours = rc.CertifiedRegressor(model, target_risk=RISK, independent=True).fit(X, y)
        low, high = ours.predict_interval(X_test).T
        missed = np.mean((y_test < low) | (y_test > high))
        return [np.mean(high - low), conformal_width(model, X, y.astype(float)), missed]

    def lines() -> Iterator[list[Any]]:
        ratios = []
        for name, load in tables.items():
            table = load()
            found = np.array(
                [[outcome(MODELS[m][1], *split) for split in splits(*table)] for m in models]
            ).mean(axis=1)
            ratios.append(found[:, 0] / found[:, 1])
            yield [name, *ratios[-1], found[:, 2].mean()]
        yield ["geometric mean (target: 0.9)", *gmean(ratios), ""]
        yield ["worst (target: 1.05)", *np.max(ratios, axis=0), ""]

    title = f"Mean width over split conformal prediction's, at a risk of {RISK:.0%}"
    print_table(title, ["table", *models, "test rows outside"], lines())


def tuned() -> None:
    """The same on the tables that the model of the width was tuned on."""
    intervals(datasets.REGRESSION)


def large() -> None:
    """Time intervals of varying width on many rows, whose noise depends on them in three ways."""
    # Each maps the rows and standard normal noise to what a linear model cannot explain.
    kinds: dict[str, Callable[[Any, Any], Any]] = {
        "grows with one column": lambda X, noise: (0.3 + np.abs(X[:, 0])) * noise,
        "follows a product of columns": lambda X, noise: (
            np.exp(0.4 * X[:, 1] + 0.3 * X[:, 2] * X[:, 3]) * noise
        ),
        "steps, around a curve": lambda X, noise: (1 + 2 * (X[:, 4] > 1)) * noise + X[:, 0] ** 2,
    }

    def line(seed: int, kind: str) -> list[Any]:
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(LARGE_ROWS, LARGE_COLUMNS))
        y = X @ rng.normal(size=LARGE_COLUMNS) + kinds[kind](X, rng.normal(size=LARGE_ROWS))
        started = time.process_time()
        model = rc.CertifiedRegressor(Ridge(), target_risk=RISK).fit(X, y)
        fitted = time.process_time()
        ends = model.predict_interval(X)
        return [kind, fitted - started, time.process_time() - fitted, float(np.diff(ends).mean())]

    title = f"Intervals around a ridge model on {LARGE_ROWS:,} x {LARGE_COLUMNS} rows"
    header = ["noise", "fit, CPU s", "predict, CPU s", "mean width"]
    print_table(title, header, (line(seed, kind) for seed, kind in enumerate(kinds)))


def mapie_answers(model: Any, risk: str, level: float, method: str, X: Any, y: Any) -> Any:
    from mapie.risk_control import BinaryClassificationController

    controller = BinaryClassificationController(
        model.predict_proba, risk, level, 1 - BETA, fwer_method=method
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        controller.calibrate(X, y)
    return controller.predict if len(controller.valid_predict_params) else None


def thresholds() -> None:
    positives = {"adult": 1, "grid_stability": 1, "satellite": 4, "page_blocks": 2}
    methods = ("bonferroni_holm", "fixed_sequence")

    def outcome(risk: str, level: float, model: Any, *split: Any) -> list[float]:
        X, y, X_test, y_test = split
        train, rest = halves(X, y)
        fitted = clone(model).fit(X[train], y[train])
        target = {"target_risk": {1: 1 - level}} if risk == "recall" else {}
        target = target or {"target_precision": {1: level}}
        answers = []
        for make in (
            lambda: rc.CertifiedClassifier(model, independent=True, **target).fit(X, y),
            lambda: rc.learn.certify_model(fitted, X[rest], y[rest], independent=True, **target),
        ):
            try:
                answers.append(make().predict)
            except TargetError:
                answers.append(None)
        answers += [mapie_answers(fitted, risk, level, m, X[rest], y[rest]) for m in methods]
        # With no threshold, every row is flagged for a recall, and none for a precision.
        others = X_test[y_test == (risk != "recall")]
        return [1.0 if f is None else np.mean(f(others) == (risk == "recall")) for f in answers]

    def lines(risk: str, level: float) -> Iterator[list[Any]]:
        for name, label in positives.items():
            X, y = getattr(datasets, name)()
            table = X, (y == label).astype(int)
            for model in ("linear", "boosting"):
                found = [outcome(risk, level, MODELS[model][0], *s) for s in splits(*table, 6000)]
                yield [name, model, *np.mean(found, axis=0)]

    header = ["table", "model", "estimator", "certify_model", "MAPIE", "MAPIE, fixed sequence"]
    print_table("False alarms, with at most 10% missed", header, lines("recall", 0.9))
    print_table("Misses, at a precision of 70%", header, lines("precision", 0.7))


def hoeffding_bentkus(mean: float, n: int) -> float:
    """Return the bound on a mean in [0, 1] that MAPIE's risk control inverts."""

    def excess(risk: float) -> float:
        hoeffding = np.exp(-n * entropy([mean, 1 - mean], [risk, 1 - risk]))
        return min(hoeffding, np.e * binom.cdf(np.ceil(n * mean), n, risk)) - BETA

    return brentq(excess, mean, 1 - 1e-9)


def losses() -> None:
    def line(name: str) -> list[Any]:
        X, y, X_test, y_test = next(splits(*datasets.NEW_REGRESSION[name](), 1000))
        model, cap = clone(MODELS["boosting"][1]).fit(X, y), 2 * float(np.std(y))
        made = rc.learn.certify_model(
            model, X_test, y_test, loss="absolute", loss_range=(0, cap), independent=True
        )
        mean = float(np.mean(made.losses))
        theirs = cap * hoeffding_bentkus(mean / cap, made.n)
        return [name, made.n, mean, made.risk, theirs, (made.risk - mean) / (theirs - mean)]

    header = ["table", "rows", "mean", "bound", "Hoeffding-Bentkus", "ratio of the margins"]
    title = "The absolute error, capped at two standard deviations of the target"
    print_table(title, header, map(line, datasets.NEW_REGRESSION))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (intervals, large, thresholds, losses)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            (parts | {"tuned": tuned})[name]()
