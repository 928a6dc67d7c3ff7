"""Pick-to-Learn against a hold-out, and what its loop costs.

Run ``python -m benchmarks.learn [tables] [network] [gaussian] [overhead] [noisy]``. After
``tables``, the names of some tables or models select those.
"""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from scipy.stats import gmean
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from threadpoolctl import threadpool_limits

import riskcert as rc
from benchmarks import datasets
from benchmarks.harness import peak_megabytes, print_table, seconds
from riskcert.compression.estimators import fresh_copy
from riskcert.learn.learner import Guarded

SPLITS = 5
METHODS = ("p2l", "holdout")
VERSUS = ["bound", "hold-out's", "ratio", "test error", "hold-out's", "ratio"]


def scaled(estimator: Any) -> Any:
    return make_pipeline(StandardScaler(), estimator)


def standard_target(regressor: Any) -> Any:
    return TransformedTargetRegressor(regressor, transformer=StandardScaler())


# Small models, so that a run takes minutes.
MODELS = {
    "linear": (scaled(LogisticRegression(max_iter=500)), scaled(Ridge())),
    "kernel": (scaled(SVC(C=10)), standard_target(scaled(SVR(C=3)))),
    "forest": (RandomForestClassifier(30), RandomForestRegressor(20, max_features=0.5)),
    "boosting": (
        HistGradientBoostingClassifier(max_iter=25, learning_rate=0.3, max_bins=63),
        HistGradientBoostingRegressor(max_iter=30, learning_rate=0.25, max_bins=63),
    ),
    "Gaussian process": (None, rc.learn.GaussianProcess()),
}
NEW_TABLES = datasets.NEW_CLASSIFICATION | dict(list(datasets.NEW_REGRESSION.items())[:6])
REGRESSION = datasets.NEW_REGRESSION | datasets.REGRESSION
TABLES = NEW_TABLES | datasets.CLASSIFICATION | REGRESSION
MOST_ROWS = 1500


def certified(model: str, tolerance: float | None, **settings: Any) -> Any:
    # Some of these tables repeat rows or stand in the order of a record. No figure here minds.
    settings |= {"independent": True}
    if tolerance is None:
        return rc.CertifiedClassifier(MODELS[model][0], **settings)
    return rc.CertifiedRegressor(MODELS[model][1], tolerance, **settings)


def versus(X: Any, y: Any, rows: int, outcome: Callable[..., tuple[float, ...]]) -> list[float]:
    """Return for each figure of ``outcome`` the mean over the splits, the hold-out's, the ratio."""
    found = []
    for split in range(SPLITS):
        given, test = np.split(np.random.default_rng(split).permutation(len(y))[:5000], [rows])
        found.append([outcome(m, X[given], y[given], X[test], y[test]) for m in METHODS])
    ours, holdouts = np.mean(found, axis=0)
    return np.column_stack([ours, holdouts, ours / holdouts]).ravel().tolist()


def estimator_outcome(
    model: str, tolerance: float | None, method: str, X: Any, y: Any, X_test: Any, y_test: Any
) -> tuple[float, ...]:
    fitted = certified(model, tolerance, method=method).fit(X, y)
    errors = np.abs(fitted.predict(X_test) - y_test)
    failures = errors > (tolerance or 0)
    return fitted.certificate_.risk, failures.mean(), np.mean(errors if tolerance else failures)


def tolerance_of(model: str, X: Any, y: Any, rows: int) -> float:
    """Return the error that a model of so many rows exceeds one time in ten."""
    given, test = np.split(np.random.default_rng(SPLITS).permutation(len(y))[:5000], [rows])
    fitted = fresh_copy(MODELS[model][1], 0).fit(X[given], y[given])
    return float(np.quantile(np.abs(fitted.predict(X[test]) - y[test]), 0.9))


def tables(*only: str) -> None:
    names = [name for name in TABLES if name in only] or NEW_TABLES
    models = [model for model in MODELS if model in only] or list(MODELS)[:4]

    def lines() -> Iterator[list[Any]]:
        found = []
        for table in names:
            X, y = TABLES[table]()
            rows = min(MOST_ROWS, 2 * len(y) // 3)
            for model in models:
                is_regression = table in REGRESSION
                tolerance = tolerance_of(model, X, y, rows // 2) if is_regression else None
                found.append(versus(X, y, rows, partial(estimator_outcome, model, tolerance)))
                mean_error = found[-1][-1] if is_regression else ""
                yield [table, rows, model, *found[-1][:6], mean_error]
        ratios = np.array(found)[:, [2, 5]]
        by_table = gmean(ratios.reshape(len(names), -1, 2), axis=1)
        for name, (bound, error) in {
            "geometric mean (targets: 1.04, 0.92)": gmean(ratios),
            "worst table (targets: 1.1, 1.02)": by_table.max(axis=0),
            "worst line": ratios.max(axis=0),
        }.items():
            yield [name, "", "", "", "", bound, "", "", error, ""]

    title = f"The default and a hold-out, {SPLITS} splits"
    print_table(title, ["table", "rows", "model", *VERSUS, "mean error, ratio"], lines())


def small_network() -> Any:
    import torch
    from torch import nn

    torch.set_num_threads(1)
    network = nn.Sequential(nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 2))
    return rc.learn.TorchLearner(network, nn.CrossEntropyLoss())


def network_outcome(method: str, X: Any, y: Any, X_test: Any, y_test: Any) -> tuple[float, float]:
    learner = small_network()
    result = rc.pick_to_learn(
        (X, y), learner.fit, learner.score, pretrain=0.5, method=method, stop_early=True
    )
    return result.certificate.risk, np.mean(learner.score(result.model, (X_test, y_test)) > 0)


def network() -> None:
    images = {"MNIST": datasets.mnist, "Fashion-MNIST": partial(datasets.fashion_mnist, "t10k")}

    def line(name: str) -> list[Any]:
        X, y = images[name]()
        return [name, *versus(X, (y >= 5).astype(int), 1000, network_outcome)]

    title = f"A 784-64-2 network on 1,000 images, classes 0-4 against 5-9, {SPLITS} splits"
    print_table(title, ["images", *VERSUS], map(line, images))


def gaussian_line(table: str, tolerance: float) -> list[Any]:
    X, y = getattr(datasets, table)()
    given, counted = (X[:300], y[:300]), (X[300:8000], y[300:8000])
    tuned = rc.learn.GaussianProcess().fit(*given)
    offsets, scales, results = tuned.offsets_, tuned.scales_, {}
    kernel = tuned.kernel_.clone_with_theta(tuned.kernel_.theta)
    kernel.set_params(**{f"{each.name}_bounds": "fixed" for each in kernel.hyperparameters})
    one_at_a_time = {"batch": 1, "growth": 0, "expected_k": None, "independent": True}

    def ours() -> None:
        model = rc.CertifiedRegressor(rc.learn.GaussianProcess(kernel), tolerance, **one_at_a_time)
        results["ours"] = model.fit(*counted, pretrain_data=given).certificate_

    def standard(rows: Any) -> Any:
        return (np.column_stack(rows) - offsets) / scales

    def fit(rows: Any, previous: Any) -> Any:
        model = GaussianProcessRegressor(kernel, alpha=1e-8, optimizer=None)
        return model.fit(rows[:, :-1], rows[:, -1])

    def score(model: Any, rows: Any) -> Any:
        return np.abs(model.predict(rows[:, :-1]) - rows[:, -1]) - tolerance / scales[-1]

    def refitting() -> None:
        results["theirs"] = rc.pick_to_learn(
            standard(counted), fit, score, pretrain_samples=standard(given), **one_at_a_time
        ).certificate

    fast, slow = seconds(ours, budget=5), seconds(refitting, repeats=1)
    same = results["ours"].support == results["theirs"].support
    return [f"{table} ±{tolerance:g}", results["ours"].k, same, fast, slow, slow / fast]


def gaussian() -> None:
    cases = [("power_plant", 8.0), ("power_plant", 6.5), ("computer_activity", 5.0)]
    print_table(
        "Gaussian process on 8,000 rows, one pick a round (target: 25×)",
        ["table", "picks", "same picks", "ours (s)", "scikit-learn refit (s)", "speed-up"],
        (gaussian_line(*case) for case in cases),
    )


@contextmanager
def learner_clock() -> Iterator[Counter[str]]:
    """Yield the seconds spent in the learner: in the loop, and in the test for coupled rows."""
    spent: Counter[str] = Counter()

    def timed(part: str, function: Callable[..., Any], *arguments: Any) -> Any:
        started = time.perf_counter()
        answer = function(*arguments)
        spent[part] += time.perf_counter() - started
        return answer

    def with_clock(self: Guarded, fit: Any, score: Any, seed: int, probes: Any) -> None:
        fit, score = (partial(timed, "loop", function) for function in (fit, score))
        initialise(self, fit, score, seed, tuple(partial(timed, "test", each) for each in probes))

    initialise = Guarded.__init__
    with mock.patch.object(Guarded, "__init__", with_clock):
        yield spent


def noisy_table(rows: int) -> tuple[Any, Any]:
    return make_classification(rows, 20, n_informative=10, flip_y=0.2, random_state=0)


def overhead() -> None:
    X, y = datasets.fashion_mnist("t10k")
    learner, cube = small_network(), np.random.default_rng(0).random((100_000, 50))
    runs = {
        "SVC, satellite": partial(certified("kernel", None).fit, *datasets.satellite()),
        "logistic, adult": partial(certified("linear", None).fit, *datasets.adult()),
        "logistic, 50,000 noisy rows": partial(certified("linear", None).fit, *noisy_table(50_000)),
        "forest, breast_cancer": partial(certified("forest", None).fit, *datasets.breast_cancer()),
        "ridge, power_plant": partial(certified("linear", 8.0).fit, *datasets.power_plant()),
        "Gaussian process, airfoil": partial(
            certified("Gaussian process", 5.0).fit, *datasets.airfoil()
        ),
        "network, Fashion-MNIST": partial(
            rc.pick_to_learn, (X[:1000], y[:1000] // 5), learner.fit, learner.score, pretrain=0.5
        ),
        "column maxima, 100,000 × 50": partial(
            rc.pick_to_learn, cube, lambda z, _: z.max(0, initial=0), lambda x, z: (z - x).max(1)
        ),
    }

    def once(name: str) -> tuple[float, Counter[str]]:
        with learner_clock() as spent:
            return seconds(runs[name], repeats=1), spent

    def line(name: str) -> list[Any]:
        total, spent = min((once(name) for _ in range(3)), key=lambda run: run[0])
        own = total - spent["loop"] - spent["test"]
        return [name, spent["loop"], own, f"{own / spent['loop']:.1%}", spent["test"]]

    header = ["learner", "in fit and score (s)", "our own (s)", "share", "scoring again (s)"]
    title = "Our own time (target: under 10%), and the learner's in the test for coupled rows"
    print_table(title, header, map(line, runs))


def noisy() -> None:
    def line(model: str, rows: int, pretrain: float) -> list[Any]:
        X, y = noisy_table(rows)
        ours, holdout = (
            certified(model, None, pretrain=pretrain),
            certified(model, None, method="holdout"),
        )
        times = [seconds(partial(each.fit, X, y), repeats=1) for each in (ours, holdout)]
        rounds = len(ours.certificate_.details["path"]["picked"])
        memory = peak_megabytes(partial(ours.fit, X, y)) if model == "linear" else ""
        risks = ours.certificate_.risk, holdout.certificate_.risk
        return [model, rows, pretrain, rounds, *times, *risks, memory]

    cases = [
        ("linear", 50_000, 0.5),
        ("linear", 500_000, 0.5),
        ("linear", 50_000, 0.0),
        ("boosting", 50_000, 0.5),
    ]
    header = [
        "model",
        "rows",
        "pretrain",
        "rounds",
        "time (s)",
        "hold-out's",
        *VERSUS[:2],
        "peak MB",
    ]
    print_table("20 columns, with 10% of the labels wrong", header, (line(*case) for case in cases))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tables, network, gaussian, overhead, noisy)}
    # One thread for both sides: on small problems, threads only add noise to the ratios.
    with threadpool_limits(1):
        only = [word for word in sys.argv[1:] if word in MODELS or word in TABLES]
        parts["tables"] = partial(tables, *only)
        for name in [word for word in sys.argv[1:] if word not in only] or parts:
            parts[name]()
