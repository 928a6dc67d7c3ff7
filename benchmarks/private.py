"""Private selection: speed against OpenDP, growth with size, and the risk bound.

python -m benchmarks.private [select] [scale] [shapes] [grown] [bound]
"""

import argparse
from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import datasets
from benchmarks.harness import peak_megabytes, print_table, seconds
from benchmarks.private_models import prepared
from riskcert.private import ModelSelector, RuleClassifier, select

Rows = Iterator[list[object]]


def against_opendp() -> Rows:
    import opendp.prelude as dp

    dp.enable_features("contrib")
    space = dp.vector_domain(dp.atom_domain(T="i64")), dp.linf_distance(T="i64", monotonic=True)
    rng, size = np.random.default_rng(0), 10**6
    cases = {
        "uniform to 1,000": (rng.integers(0, 1000, size), 1.0),
        "all tied": (np.full(size, 500), 1.0),
        "bell-shaped": (rng.binomial(30_000, 0.3, size), 0.1),
        "uniform to 1e6": (rng.integers(0, size, size), 1e-4),
    }
    for name, (errors, epsilon) in cases.items():
        ours = np.mean([seconds(partial(select, errors, epsilon), 1) for _ in range(30)])
        theirs = [
            seconds(partial(dp.m.make_noisy_max(*space, measure, 1 / epsilon, negate=True), errors))
            for measure in (dp.max_divergence(), dp.zero_concentrated_divergence())
        ]
        yield [name, epsilon, 1e3 * ours, *(f"{1e3 * t:.0f} ({t / ours:.0f}×)" for t in theirs)]


def growth() -> Rows:
    rng = np.random.default_rng(0)
    errors, X = rng.integers(0, 1000, 10**7), rng.random((10**7, 10))
    y = X[:, 0] + X[:, 1] > 1
    model = RuleClassifier(1.0, (0, 1), [0, 1])
    parts = [slice(start, start + 10**6) for start in range(0, 10**7, 10**6)]
    works = {
        "select, candidates": lambda rows: select(errors[rows], 1.0),
        "RuleClassifier, rows of 10": lambda rows: model.fit(X[rows], y[rows]),
    }
    for name, work in works.items():
        whole, tenths = partial(work, slice(None)), [partial(work, rows) for rows in parts]
        small, large = seconds(tenths[0]), seconds(whole)
        # Run again and again, one tenth stays in the cache, which the whole cannot.
        in_turn = seconds(lambda tenths=tenths: [tenth() for tenth in tenths]) / 10
        yield [name, small, large, large / small, large / in_turn, peak_megabytes(whole)]


def shapes() -> Rows:
    rng = np.random.default_rng(0)
    frame, income = datasets.adult_frame()
    text = frame.select(pl.selectors.string())
    declared = {
        "bounds": {c.name: (c.min(), c.max()) for c in frame.drop(text.columns)},
        "categories": {c.name: c.unique().sort().to_list() for c in text},
    }
    thin = sparse.random_array((20_000, 1000), density=0.01, format="csr", rng=rng)
    tables = {
        "Adult, Polars frame with text": (frame, income, declared),
        "Adult, pandas frame with text": (frame.to_pandas(), income, declared),
        "digits, 10 classes": (*datasets.digits(), {}),
        "MNIST, 784 columns": (*datasets.mnist(), {}),
        "100 × 10,000": (rng.random((100, 10_000)), rng.integers(0, 2, 100), {}),
        "sparse, 20,000 × 1,000": (thin, rng.integers(0, 2, 20_000), {}),
        "100 classes": (rng.random((100_000, 5)), rng.integers(0, 100, 100_000), {}),
    }
    for name, (X, y, columns) in tables.items():
        model = RuleClassifier(1.0, classes=np.unique(y), **{"bounds": (0, 1), **columns})
        fit = partial(model.fit, X, y)
        taken, certificate = seconds(fit, 1), model.certificate_
        yield [name, certificate.candidates, taken, peak_megabytes(fit)]
    X, y = datasets.adult()
    logistic = (make_pipeline(StandardScaler(), LogisticRegression(C=10**-i)) for i in range(5))
    selector = ModelSelector([model.fit(X[:1000], y[:1000]) for model in logistic], 1, [0, 1])
    fit = partial(selector.fit, X[1000:], y[1000:])
    yield ["Adult, ModelSelector", "5 logistic models", seconds(fit, 1), peak_megabytes(fit)]


def grown_against_single() -> Rows:
    rng = np.random.default_rng(0)
    X = rng.random((10**6, 20))
    score = X[:, :5].sum(axis=1) + rng.normal(0, 0.2, len(X))
    for classes in (2, 6):
        y = np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))
        models = [RuleClassifier(1, (0, 1), range(classes), rules=r) for r in ("single", "auto")]
        single, grown = (seconds(partial(model.fit, X, y), 2) for model in models)
        yield [classes, models[1].certificate_.candidates, single, grown, grown / single]


def risk_bound() -> Rows:
    data = prepared(*datasets.adult_frame(), splits=4)
    model, found = RuleClassifier(1, (0, 1), np.unique(data.y), categories=data.categories), []
    for train, test in zip(data.trains, data.tests, strict=True):
        model.fit(data.X[train], data.y[train])
        found.append([model.certificate_.risk, 1 - model.score(data.X[test], data.y[test])])
    risk, error = np.mean(found, axis=0).tolist()
    yield ["adult", risk, error, risk - error]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    arguments = parser.parse_args()
    tables = {
        "select": (
            "One selection among 1e6 (target: towards 100×)",
            ["errors", "epsilon", "riskcert, mean ms", "OpenDP pure DP, ms", "OpenDP zCDP, ms"],
            against_opendp(),
        ),
        "scale": (
            "Ten times the size (target: at most 10× the time, under 2,000 MB)",
            ["work", "1e6, s", "1e7, s", "ratio", "ratio to each tenth in turn", "extra MB at 1e7"],
            growth(),
        ),
        "shapes": ("One private fit", ["table", "candidates", "s", "extra MB"], shapes()),
        "grown": (
            "A fit on 1e6 rows of 20 columns (target: at most 5× one selection)",
            ["classes", "default model", "one selection, s", "default, s", "ratio"],
            grown_against_single(),
        ),
        "bound": (
            "The private risk bound at epsilon = 1 (target: within 0.02)",
            ["table", "mean bound", "mean test error", "gap"],
            risk_bound(),
        ),
    }
    for part in arguments.parts or tables:
        print_table(*tables[part])


if __name__ == "__main__":
    main()
