"""Support vector methods against scikit-learn's, and against the other ways to certify them.

Run ``python -m benchmarks.svm [targets] [shapes] [methods]``, or ``hardest`` for a few targets.
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskcert as rc
from benchmarks import datasets
from benchmarks.harness import peak_megabytes, print_table, seconds

BETA = 0.01
BATCH = 10_000
PEERS = {"SVC": svm.SVC, "SVR": svm.SVR, "SVDD": svm.OneClassSVM}

# Table, rows to train on, estimator, settings, whether to standardise.
Case = tuple[str, int, str, dict[str, Any], bool]
TARGETS: list[Case] = [
    ("breast_cancer", 500, "SVC", {}, True),
    ("breast_cancer", 500, "SVC", {"kernel": "linear"}, True),
    ("digits", 500, "SVC", {}, False),
    ("digits", 1400, "SVC", {}, False),
    ("mnist", 3000, "SVC", {}, False),
    ("segment", 500, "SVC", {}, True),
    ("segment", 1800, "SVC", {"C": 10}, True),
    ("page_blocks", 500, "SVC", {}, False),
    ("page_blocks", 4400, "SVC", {}, True),
    ("satellite", 5000, "SVC", {}, True),
    ("satellite", 5000, "SVC", {"kernel": "poly", "coef0": 1.0}, True),
    ("grid_stability", 8000, "SVC", {"C": 10}, True),
    ("grid_stability", 8000, "SVC", {"kernel": "linear"}, True),
    ("grid_stability", 5000, "SVC", {"C": 100, "gamma": 0.5}, True),
    ("adult", 3000, "SVC", {}, False),
    ("adult", 20_000, "SVC", {}, True),
    ("concrete", 800, "SVR", {"C": 100, "epsilon": 12}, True),
    ("airfoil", 1200, "SVR", {"C": 100, "epsilon": 6}, True),
    ("power_plant", 7500, "SVR", {"C": 100, "epsilon": 9}, True),
    ("page_blocks", 500, "SVDD", {"nu": 0.05}, True),
    ("power_plant", 500, "SVDD", {"nu": 0.05}, False),
    ("satellite", 5000, "SVDD", {"nu": 0.02}, True),
    ("grid_stability", 8000, "SVDD", {"nu": 0.05}, True),
]
METHODS: list[Case] = [
    ("breast_cancer", 500, "SVC", {}, True),
    ("digits", 1400, "SVC", {}, False),
    ("satellite", 3000, "SVC", {}, True),
    ("grid_stability", 4000, "SVC", {"C": 10}, True),
    ("concrete", 800, "SVR", {"C": 100, "epsilon": 20}, True),
    ("power_plant", 4000, "SVR", {"C": 100, "epsilon": 9}, True),
    ("power_plant", 4000, "SVR", {"C": 100, "epsilon": 15}, True),
    ("power_plant", 4000, "SVDD", {"nu": 0.01}, True),
    ("satellite", 3000, "SVDD", {"nu": 0.02}, True),
]


def split(table: str, rows: int) -> tuple[np.ndarray, ...]:
    X, y = getattr(datasets, table)()
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [rows])
    return X[train], y[train], X[test[:BATCH]], y[test[:BATCH]]


def name_of(case: Case) -> str:
    table, rows, kind, settings, scaled = case
    arguments = ", ".join(f"{name}={value}" for name, value in settings.items())
    return f"{'scaled ' if scaled else ''}{table}, {rows:,} rows, {kind}({arguments})"


def pair(kind: str, settings: dict[str, Any], scaled: bool) -> tuple[Any, Any]:
    """Return our estimator and scikit-learn's."""
    peer = PEERS[kind](**settings)
    ours = getattr(rc.svm, kind)(**settings, preprocessor=StandardScaler() if scaled else None)
    return ours, make_pipeline(StandardScaler(), peer) if scaled else peer


def bare(peer: Any) -> Any:
    return peer[-1] if hasattr(peer, "steps") else peer


def failures(model: Any, case: Case, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    _, _, kind, settings, _ = case
    predicted = model.predict(X)
    if kind == "SVR":
        return np.abs(predicted - y) > settings["epsilon"]
    return predicted != (y if kind == "SVC" else 1)


def speed(ours: Any, peer: Any, X: Any, y: np.ndarray, batch: Any) -> tuple[float, ...]:
    """Fit both; return our time, its ratio to theirs, and how many times faster we predict."""
    fit, their_fit = (seconds(lambda m=m: m.fit(X, y), 9, 0.5) for m in (ours, peer))
    theirs = getattr(peer, "decision_function", peer.predict)
    their_scores = seconds(lambda: theirs(batch), 3, 0.3)
    return fit, fit / their_fit, their_scores / seconds(lambda: ours.predict(batch), 3, 0.3)


def targets(cases: list[Case] = TARGETS) -> None:
    def measured(case: Case) -> tuple[object, ...]:
        X, y, X_test, y_test = split(*case[:2])
        ours, peer = pair(*case[2:])
        timings = speed(ours, peer, X, y, np.resize(X_test, (BATCH, X.shape[1])))
        usual = rc.bounds.compression(len(bare(peer).support_), len(y), BETA)
        errors = (f"{failures(model, case, X_test, y_test).mean():.2%}" for model in (ours, peer))
        risk = ours.certificate_.risk
        return name_of(case), f"{risk:.1%}", risk / usual, *errors, *timings

    header = ["Case", "Bound", "÷ bound from `support_` (≤ 1.15)", "Test failures"]
    header += ["scikit-learn's (within a point)", "Fit, s", "÷ bare fit (≤ 2)"]
    header += ["Prediction, × faster (≥ 2)"]
    print_table("Against scikit-learn", header, map(measured, cases))


def hardest() -> None:
    """Measure only the unscaled and heavy-tailed tables, and a program of nearly all free rows."""
    sizes = [("page_blocks", 500), ("adult", 3000), ("grid_stability", 5000)]
    targets([case for case in TARGETS if case[:2] in sizes])


def made_up() -> Iterator[tuple[str, str, dict[str, Any], Any, np.ndarray]]:
    rng = np.random.default_rng(0)
    for rows in (1000, 10_000):
        X = rng.normal(size=(rows, 2))
        yield f"{rows:,} × 2, noisy", "SVC", {}, X, X[:, 0] + rng.normal(size=rows) > 0
        yield f"{rows:,} × 2, separable", "SVC", {}, X + 3 * np.sign(X[:, :1]), X[:, 0] > 0
        yield f"{rows:,} × 2, novelty", "SVDD", {"nu": 0.01}, X, X[:, 0]
    X = rng.normal(size=(3000, 3)).round()
    yield "3,000 × 3, repeated rows", "SVC", {}, X, X[:, 0] + rng.normal(size=3000) > 0
    X = rng.normal(size=(500, 5000))
    yield "500 × 5,000", "SVC", {}, X, X[:, :5].sum(axis=1) > 0
    X = sparse.random_array((2000, 20_000), density=0.002, rng=0, format="csr")
    y = X @ rng.normal(size=20_000) > 0
    yield "2,000 × 20,000, sparse", "SVC", {}, X, y
    yield "2,000 × 20,000, sparse, linear", "SVC", {"kernel": "linear"}, X, y
    for classes in (40, 100):
        y = np.arange(2000) % classes
        X = rng.normal(size=(2000, 20)) + rng.normal(size=(classes, 20))[y]
        yield f"2,000 × 20, {classes} classes", "SVC", {}, X, y
    yield "2,000 × 20, kernel function", "SVC", {"kernel": laplacian_kernel}, X, y % 2


def shapes() -> None:
    def measured(name: str, kind: str, settings: dict, X: Any, y: np.ndarray) -> tuple[object, ...]:
        ours, peer = pair(kind, settings, scaled=False)
        batch = X[np.arange(3000) % len(y)]
        return name, *speed(ours, peer, X, y, batch), peak_megabytes(lambda: ours.fit(X, y))

    header = ["Made-up data", "Fit, s", "÷ bare fit", "Prediction, × faster", "Peak MB"]
    print_table("Other shapes", header, (measured(*case) for case in made_up()))


def rival_bounds(case: Case, peer: Any, X: np.ndarray, y: np.ndarray) -> list[str]:
    """Return the bounds of Pick-to-Learn and of a hold-out, each training on half at first."""
    _, _, kind, settings, _ = case
    if kind == "SVDD":
        half = len(y) // 2
        alarms = failures(clone(peer).fit(X[:half]), case, X[half:], y[half:])
        return ["", f"{rc.bounds.holdout(alarms.sum(), len(alarms), BETA):.2%}"]
    wrappers = (
        rc.CertifiedClassifier(peer, method=method)
        if kind == "SVC"
        else rc.CertifiedRegressor(peer, tolerance=settings["epsilon"], method=method)
        for method in ("p2l", "holdout")
    )
    return [f"{wrapper.fit(X, y).certificate_.risk:.2%}" for wrapper in wrappers]


def methods() -> None:
    def measured(case: Case) -> tuple[object, ...]:
        X, y, X_test, y_test = split(*case[:2])
        ours, peer = pair(*case[2:])
        risk = ours.fit(X, y).certificate_.risk
        observed = failures(ours, case, X_test, y_test).mean()
        return name_of(case), f"{observed:.2%}", f"{risk:.2%}", *rival_bounds(case, peer, X, y)

    header = ["Case", "Test failures", "`rc.svm`", "Pick-to-Learn", "Hold-out"]
    print_table("Which method gives the least bound", header, map(measured, METHODS))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (targets, shapes, methods, hardest)}
    for name in sys.argv[1:] or ["targets", "shapes", "methods"]:
        parts[name]()
