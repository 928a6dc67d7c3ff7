"""Sets, abstention and subgroups beside MAPIE: sizes, rows answered, and CPU times.

Every method gets the same trained model, the same fresh rows and the same share of beta.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from mapie.classification import SplitConformalClassifier
from mapie.regression import SplitConformalRegressor
from mapie.risk_control import BinaryRisk, MultiClassificationLTTController
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import datasets
from benchmarks.harness import print_table
from riskcert.errors import TargetError
from riskcert.learn import certify_model

BETA = 0.01
RISK = 0.05
SPLITS = 5
MOST_ROWS = 10_000
TABLES = {
    **{name: datasets.CLASSIFICATION[name] for name in ("digits", "segment", "satellite")},
    **{name: datasets.CLASSIFICATION[name] for name in ("page_blocks", "grid_stability", "adult")},
    **{name: datasets.NEW_CLASSIFICATION[name] for name in ("car", "splice")},
}
# MAPIE's own grid of thresholds on the likeliest label's probability.
GRID = np.linspace(0, 0.99, 100)
WRONG_ANSWER = BinaryRisk(lambda y, said: said != y, lambda _, said: ~np.isnan(said), False)

Rows = tuple[np.ndarray, np.ndarray]


def trained_on_splits(name: str) -> Iterator[tuple[Any, Rows, Rows]]:
    """Yield a model of 30% of the table, with 50% of it to certify on and 20% to test on."""
    X, y = TABLES[name]()
    y = np.unique(y, return_inverse=True)[1]
    for seed in range(SPLITS):
        order = np.random.default_rng(seed).permutation(len(y))[:MOST_ROWS]
        train, fresh, test = np.split(order, [len(order) * 3 // 10, len(order) * 8 // 10])
        model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=200))
        yield model.fit(X[train], y[train]), (X[fresh], y[fresh]), (X[test], y[test])


def equal_level(n: int, risk: float, beta: float) -> float:
    """Return the highest level at which MAPIE takes the order statistic that earns ``beta``."""
    budget = int(binom.ppf(beta, n, risk)) - 1
    return (n - budget - 0.5) / (n + 1)


def measure_sets(name: str) -> list[Any]:
    """Return the mean size of our sets and of MAPIE's, and how often ours and its best miss."""
    sizes: dict[str, list[float]] = {}
    misses: dict[str, list[float]] = {}
    for model, fresh, (X, y) in trained_on_splits(name):
        made: Any = certify_model(model, *fresh, target_risk=RISK, beta=BETA, independent=True)
        found = {"ours": made.predict_set(X)}
        for score in ("lac", "aps", "raps", "top_k") if y.max() > 1 else ("lac",):
            # RAPS tunes its penalty on a fifth of the rows.
            level = equal_level(int(len(fresh[1]) * (0.8 if score == "raps" else 1)), RISK, BETA)
            mapie = SplitConformalClassifier(model, level, score, random_state=0)
            randomised = {"include_last_label": "randomized"} if "aps" in score else None
            sets = mapie.conformalize(*fresh).predict_set(X, conformity_score_params=randomised)
            found[score] = sets[1][..., 0]
        for method, sets in found.items():
            sizes.setdefault(method, []).append(sets.sum(axis=1).mean())
            misses.setdefault(method, []).append(1 - sets[np.arange(len(y)), y].mean())
    means = {method: float(np.mean(each)) for method, each in sizes.items()}
    ours, best = means.pop("ours"), min(means, key=means.__getitem__)
    missed = [f"{np.mean(misses[method]):.1%}" for method in ("ours", best)]
    return [
        name,
        f"{ours:.3f}",
        f"{means[best]:.3f} ({best})",
        f"{ours / means[best]:.3f}",
        *missed,
    ]


def threshold_by_mapie(model: Any, fresh: Rows, risk: float) -> float:
    """Return the lowest threshold that MAPIE's controller passes, at our claim's share of beta."""
    controller = MultiClassificationLTTController(
        model.predict_proba, [WRONG_ANSWER], [risk], 1 - BETA / 2, WRONG_ANSWER
    )
    return float(min(controller.calibrate(*fresh).valid_predict_params, default=np.inf))


def thresholds_by_hand(model: Any, fresh: Rows, risk: float) -> tuple[float, float]:
    """Return Learn then Test's threshold on that grid: with beta shared, and in fixed sequence."""
    confidence, is_wrong = (
        model.predict_proba(fresh[0]).max(axis=1),
        model.predict(fresh[0]) != fresh[1],
    )
    answered = confidence >= GRID[:, None]
    chances = binom.cdf((answered & is_wrong).sum(axis=1), answered.sum(axis=1), risk)
    in_sequence = np.logical_and.accumulate(chances[::-1] <= BETA / 2)[::-1]
    shared = chances <= BETA / 2 / len(GRID)
    return GRID[shared].min(initial=np.inf), GRID[in_sequence].min(initial=np.inf)


def measure_abstention(name: str) -> list[Any]:
    """Return the share of the rows that each method answers. A refusal answers none."""
    answered, splits = [], list(trained_on_splits(name))
    # Half the model's own error rate, so that every table needs some abstention.
    risk = round(float(np.mean([1 - model.score(*test) for model, _, test in splits])) / 2, 3)
    for model, fresh, (X, _) in splits:
        try:
            options: dict[str, Any] = {"abstain": True, "beta": BETA, "independent": True}
            ours = certify_model(model, *fresh, target_risk=risk, **options).threshold
        except TargetError:
            ours = np.inf
        others = threshold_by_mapie(model, fresh, risk), *thresholds_by_hand(model, fresh, risk)
        confidence = model.predict_proba(X).max(axis=1)
        answered.append([np.mean(confidence >= least) for least in (ours, *others)])
    return [name, f"{risk:.1%}", *(f"{share:.1%}" for share in np.mean(answered, axis=0))]


def cpu_seconds(work: Callable[[], object], repeats: int) -> float:
    """Return the least CPU time of ``work``."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def measure_times(n: int) -> Iterator[list[Any]]:
    """Yield the time to certify a given model on ``n`` rows of 20 columns, and MAPIE's."""
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(n + 2000, 20)), rng.normal(size=(20, 10))
    labels = (X @ weights + rng.gumbel(size=(len(X), 10))).argmax(axis=1)
    values, site = X @ weights[:, 0] + rng.normal(size=len(X)), rng.integers(4, size=n)
    classifier, ridge = LogisticRegression().fit(X[n:], labels[n:]), Ridge().fit(X[n:], values[n:])
    X, labels, values = X[:n], labels[:n], values[:n]

    def conformalize_sets() -> None:
        # MAPIE finds its quantile only when it first predicts.
        SplitConformalClassifier(classifier, 0.9).conformalize(X, labels).predict_set(X[:1])

    def conformalize_each_site() -> None:
        for own in (site == each for each in range(4)):
            mapie = SplitConformalRegressor(ridge, 0.9).conformalize(X[own], values[own])
            mapie.predict_interval(X[:1])

    works = {
        "sets": (lambda: certify_model(classifier, X, labels, target_risk=0.1), conformalize_sets),
        "abstention": (
            lambda: certify_model(classifier, X, labels, target_risk=0.15, abstain=True),
            lambda: threshold_by_mapie(classifier, (X, labels), 0.15),
        ),
        "intervals in 4 subgroups": (
            lambda: certify_model(ridge, X, values, target_risk=0.1, by=site),
            conformalize_each_site,
        ),
    }
    for goal, pair in works.items():
        ours, theirs = (cpu_seconds(work, 5 if n < 100_000 else 2) for work in pair)
        yield [goal, f"{n:,}", ours, theirs, ours / theirs]


def main() -> None:
    """Print the tables that the arguments name: sets, abstention or times. By default, all."""
    warnings.simplefilter("ignore")
    asked = sys.argv[1:] or ["sets", "abstention", "times"]
    if "sets" in asked:
        print_table(
            f"Mean size of a set at a risk of {RISK:.0%}, over {SPLITS} splits",
            ["Table", "Ours", "MAPIE's best score", "Ratio", "Ours miss", "MAPIE's miss"],
            map(measure_sets, TABLES),
        )
    if "abstention" in asked:
        print_table(
            f"Rows answered, over {SPLITS} splits",
            ["Table", "Risk", "Ours", "MAPIE", "By hand, beta shared", "By hand, in sequence"],
            map(measure_abstention, TABLES),
        )
    if "times" in asked:
        print_table(
            "CPU seconds to certify a given model",
            ["Goal", "Rows", "Ours", "MAPIE", "Ratio"],
            (row for n in (1000, 1_000_000) for row in measure_times(n)),
        )


if __name__ == "__main__":
    main()
