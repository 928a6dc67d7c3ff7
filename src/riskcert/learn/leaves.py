"""The first trees of a forest or a booster: what grew each leaf, and which leaf a row reaches."""

import copy
import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from riskcert.arrays import Floats
from riskcert.process import warnings_ignored
from riskcert.samples.batches import is_a

# Only this many trees, or rounds of boosting, are read, to save time.
_TREES_READ = 20
_HISTOGRAM_BOOSTERS = ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor")


@dataclass(frozen=True)
class Leaves:
    """The leaves of one tree.

    Attributes:
        grown_on: The weight of the training rows in each leaf. An inner node has none.
        reached: The leaf that each of the given rows reaches.
        weights: What each of those rows would have weighed in training.
    """

    grown_on: NDArray[Any]
    reached: NDArray[Any]
    weights: Floats | float = 1.0


def read_leaves(model: Any, X: Any, y: NDArray[Any]) -> list[Leaves]:
    """Return the leaves of the first trees of ``model``, which `has_trees`."""
    if is_a(model, "lightgbm", "Booster", "LGBMModel"):
        return _of_lightgbm(getattr(model, "booster_", model), X)
    if is_a(model, "xgboost", "Booster", "XGBModel"):
        return _of_xgboost(model, X, y)
    if is_a(model, "catboost", "CatBoost"):
        return _of_catboost(model, X)
    if is_a(model, "sklearn.ensemble", *_HISTOGRAM_BOOSTERS):
        return _of_histograms(model, X)
    # An ensemble's trees were fitted without the columns' names.
    with warnings_ignored(UserWarning):
        return [
            Leaves(np.where(t.tree_.children_left < 0, t.tree_.n_node_samples, 0), t.apply(X))
            for t in _plain_trees(model)
        ]


def has_trees(model: Any) -> bool:
    """Return whether ``model`` is one whose leaves we can read."""
    return (
        is_a(model, "lightgbm", "Booster", "LGBMModel")
        or is_a(model, "xgboost", "Booster", "XGBModel")
        or is_a(model, "catboost", "CatBoost")
        or is_a(model, "sklearn.ensemble", *_HISTOGRAM_BOOSTERS)
        or bool(_plain_trees(model))
    )


def _plain_trees(model: Any) -> list[Any]:
    """Return scikit-learn's own trees in ``model``, if they read the columns that it reads."""
    state = getattr(model, "__dict__", {})
    parts = [model] if "tree_" in state else state.get("estimators_", [])
    parts = parts.ravel() if isinstance(parts, np.ndarray) else parts
    width = getattr(model, "n_features_in_", None)
    trees = [p for p in parts if hasattr(p, "tree_") and getattr(p, "n_features_in_", 0) == width]
    return trees[:_TREES_READ]


def _of_histograms(model: Any, X: Any) -> list[Leaves]:
    """Read scikit-learn's histogram booster, by a copy whose trees predict their leaf's number."""
    trees = copy.deepcopy([tree for each in model._predictors[:_TREES_READ] for tree in each])
    for tree in trees:
        tree.nodes = tree.nodes.copy()  # Those of a loaded model may be read-only.
        tree.nodes["value"] = np.arange(len(tree.nodes))
    probe = copy.copy(model)
    probe._predictors, probe._baseline_prediction = [trees], np.zeros((1, len(trees)))
    probe.n_trees_per_iteration_ = len(trees)
    return [
        Leaves(tree.nodes["count"] * tree.nodes["is_leaf"], reached.astype(int))
        for tree, reached in zip(trees, probe._raw_predict(X).T, strict=True)
    ]


def _of_lightgbm(booster: Any, X: Any) -> list[Leaves]:
    text = booster.model_to_string(num_iteration=_TREES_READ)
    counts = re.findall(r"^leaf_count=(.*)$", text, re.MULTILINE)
    reached = booster.predict(X, pred_leaf=True, num_iteration=_TREES_READ)
    reached = reached.toarray() if hasattr(reached, "toarray") else reached
    return [
        Leaves(np.array(line.split() or [0], int), leaves.astype(int))
        for line, leaves in zip(counts, reached.reshape(len(reached), -1).T, strict=False)
    ]


def _of_catboost(model: Any, X: Any) -> list[Leaves]:
    counts = model.get_tree_leaf_counts()
    if len(model.get_leaf_values()) == counts.sum():
        sizes = np.split(model.get_leaf_weights(), np.cumsum(counts)[:-1])
    elif model.get_text_feature_indices() or model.get_embedding_feature_indices():
        return []  # Such a model cannot be exported.
    else:
        # With several outputs, only an export gives the leaves' weights.
        with TemporaryDirectory() as folder:
            model.save_model(str(path := Path(folder, "model.json")), format="json")
            trees = json.loads(path.read_bytes()).get("oblivious_trees", [])
        sizes = [np.array(tree["leaf_weights"]) for tree in trees]
    reached = model.calc_leaf_indexes(X, ntree_end=min(_TREES_READ, model.tree_count_))
    return [Leaves(*each) for each in zip(sizes, reached.astype(int).T, strict=False)]


def _of_xgboost(model: Any, X: Any, y: NDArray[Any]) -> list[Leaves]:
    """Read XGBoost, which keeps no counts but each leaf's sum of second derivatives of the loss."""
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    if json.loads(booster.save_config())["learner"]["gradient_booster"]["name"] != "gbtree":
        return []
    booster = booster[: min(_TREES_READ, booster.num_boosted_rounds())]
    learner = json.loads(booster.save_raw("json"))["learner"]
    forest = learner["gradient_booster"]["model"]
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in forest["trees"]):
        return []
    missing = getattr(model, "missing", np.nan)
    rows = sys.modules["xgboost"].DMatrix(X, missing=missing, enable_categorical=True)
    reached, margins = (
        booster.predict(rows, validate_features=False, **{kind: True}).reshape(len(y), -1)
        for kind in ("pred_leaf", "output_margin")
    )
    found, ends = [], forest["iteration_indptr"]
    # Each round's trees are taken off the margins, to give the margins that they were grown at.
    for numbers in map(range, ends[-2::-1], ends[:0:-1]):
        trees = [(forest["trees"][n], forest["tree_info"][n], reached[:, n]) for n in numbers]
        for tree, output, leaves in trees:
            margins[:, output] -= np.array(tree["split_conditions"])[leaves.astype(int)]
        weights = _second_derivatives(learner["objective"], margins.astype(float), y)
        for tree, output, leaves in trees:
            sizes = np.where(np.array(tree["left_children"]) < 0, tree["sum_hessian"], 0)
            found.append(Leaves(sizes, leaves.astype(int), weights[:, output]))
    return found


def _second_derivatives(objective: dict[str, Any], margins: Floats, y: NDArray[Any]) -> Floats:
    """Return those of XGBoost's losses for classes. Any other is taken for the squared error."""
    if objective["name"].startswith("multi:"):
        chances = softmax(margins, axis=1)
        return np.asarray(2 * chances * (1 - chances))
    if ":logi" not in objective["name"]:
        return np.ones_like(margins)
    factor = float(objective["reg_loss_param"]["scale_pos_weight"])
    factors = np.where(y.reshape(len(y), -1) == 1, factor, 1)
    return np.asarray(factors * expit(margins) * expit(-margins))
