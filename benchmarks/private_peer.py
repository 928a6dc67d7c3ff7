"""diffprivlib's side of benchmarks/private_models.py, run by an interpreter that has diffprivlib.

It reads the splits from an .npz file, and prints each classifier's mean accuracy at each epsilon.
"""

import json
import sys
import warnings

import numpy as np
from diffprivlib import models


def classifiers(epsilon: float, X: np.ndarray, y: np.ndarray) -> dict[str, object]:
    """Each gets the same public ranges as riskcert. ``X`` is scaled by them to [0, 1]."""
    bounds = (np.zeros(X.shape[1]), np.ones(X.shape[1]))
    trees = {"epsilon": epsilon, "bounds": bounds, "classes": np.unique(y)}
    # The largest norm in the table is given away too, which favours the peer.
    linear = {"epsilon": epsilon, "data_norm": np.linalg.norm(X, axis=1).max()}
    return {
        "GaussianNB": models.GaussianNB(epsilon=epsilon, bounds=bounds),
        "LogisticRegression": models.LogisticRegression(**linear),
        "LogisticRegression(C=0.01)": models.LogisticRegression(C=0.01, **linear),
        "DecisionTreeClassifier": models.DecisionTreeClassifier(**trees),
        "RandomForestClassifier": models.RandomForestClassifier(**trees),
    }


def accuracies(
    epsilon: float, X: np.ndarray, y: np.ndarray, trains: np.ndarray, tests: np.ndarray
) -> dict[str, float]:
    scores: dict[str, list[float]] = {}
    for train, test in zip(trains, tests, strict=True):
        for name, model in classifiers(epsilon, X, y).items():
            score = model.fit(X[train], y[train]).score(X[test], y[test])
            scores.setdefault(name, []).append(score)
    return {name: np.mean(values) for name, values in scores.items()}


def main(path: str, *epsilons: str) -> None:
    warnings.simplefilter("ignore")
    with np.load(path) as saved:
        print(json.dumps([accuracies(float(epsilon), **saved) for epsilon in epsilons]))


if __name__ == "__main__":
    main(*sys.argv[1:])
