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
from riskcert.samples.batches import is_a

_HISTOGRAM_BOOSTERS = ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor")


@dataclass(frozen=True)
class Leaves:
    """The leaves of one tree.

    Attributes:
        grown_on: The weight of the training rows in each leaf. An inner node has none.
        reached: The leaf that each of the given rows reaches.
        weights: What each of those rows would have weighed in training.
        drawn: The share of the training rows that was drawn at random for this tree, if known.
    """

    grown_on: NDArray[Any]
    reached: NDArray[Any]
    weights: Floats | float = 1.0
    drawn: float = 1.0


def read_leaves(model: Any, X: Any, y: NDArray[Any], rounds: int) -> list[Leaves]:
    """Return the leaves of a tree, or of a booster's first ``rounds``, if it `has_trees`."""
    if is_a(model, "lightgbm", "Booster", "LGBMModel"):
        return _of_lightgbm(getattr(model, "booster_", model), X, rounds)
    if is_a(model, "xgboost", "Booster", "XGBModel"):
        return _of_xgboost(model, X, y, rounds)
    if is_a(model, "catboost", "CatBoost"):
        return _of_catboost(model, X, rounds)
    if is_a(model, "sklearn.ensemble", *_HISTOGRAM_BOOSTERS):
        return _of_histograms(model, X, rounds)
    tree = model.tree_
    return [Leaves(np.where(tree.children_left < 0, tree.n_node_samples, 0), model.apply(X))]


def has_trees(model: Any) -> bool:
    """Return whether ``model`` is one whose leaves we can read."""
    return (
        is_a(model, "lightgbm", "Booster", "LGBMModel")
        or is_a(model, "xgboost", "Booster", "XGBModel")
        or is_a(model, "catboost", "CatBoost")
        or is_a(model, "sklearn.ensemble", *_HISTOGRAM_BOOSTERS)
        or is_plain_tree(model)
    )


def is_plain_tree(model: Any) -> bool:
    """Return whether ``model`` is a single fitted tree of scikit-learn."""
    return hasattr(getattr(model, "__dict__", {}).get("tree_"), "n_node_samples")


def _of_histograms(model: Any, X: Any, rounds: int) -> list[Leaves]:
    """Read scikit-learn's histogram booster, by a copy whose trees predict their leaf's number."""
    trees = copy.deepcopy([tree for each in model._predictors[:rounds] for tree in each])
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


def _of_lightgbm(booster: Any, X: Any, rounds: int) -> list[Leaves]:
    text = booster.model_to_string(num_iteration=rounds)
    counts = re.findall(r"^leaf_count=(.*)$", text, re.MULTILINE)
    bagging = dict(re.findall(r"^\[bagging_(fraction|freq): (.*)\]$", text, re.MULTILINE))
    drawn = float(bagging["fraction"]) if int(bagging.get("freq", 0)) > 0 else 1.0
    reached = booster.predict(X, pred_leaf=True, num_iteration=rounds)
    reached = reached.toarray() if hasattr(reached, "toarray") else reached
    return [
        Leaves(np.array(line.split() or [0], int), leaves.astype(int), drawn=drawn)
        for line, leaves in zip(counts, reached.reshape(len(reached), -1).T, strict=False)
    ]


def _of_catboost(model: Any, X: Any, rounds: int) -> list[Leaves]:
    reached = model.calc_leaf_indexes(X, ntree_end=min(rounds, model.tree_count_)).astype(int).T
    counts, trees = model.get_tree_leaf_counts(), []
    has_one_output = len(model.get_leaf_values()) == counts.sum()
    can_export = not (model.get_text_feature_indices() or model.get_embedding_feature_indices())
    # Only an export gives the kinds of splits, and the leaves' weights for several outputs.
    if can_export and (model.get_cat_feature_indices() or not has_one_output):
        with TemporaryDirectory() as folder:
            model.save_model(str(path := Path(folder, "model.json")), format="json")
            trees = json.loads(path.read_bytes()).get("oblivious_trees", [])
    if has_one_output and not trees:
        sizes = np.split(model.get_leaf_weights(), np.cumsum(counts)[:-1])
        return [Leaves(*each) for each in zip(sizes, reached, strict=False)]
    found = []
    for tree, leaves in zip(trees, reached, strict=False):
        # Each split is one bit of a leaf's number. Those on a category's mean target sent rows
        # elsewhere in training than they do now, so the leaves that they part are joined.
        splits = enumerate(tree["splits"] or ())
        kept = sum(1 << bit for bit, split in splits if split["split_type"] != "OnlineCtr")
        weights = tree["leaf_weights"]
        found.append(Leaves(np.bincount(np.arange(len(weights)) & kept, weights), leaves & kept))
    return found


def _of_xgboost(model: Any, X: Any, y: NDArray[Any], rounds: int) -> list[Leaves]:
    """Read XGBoost, which keeps no counts but each leaf's sum of second derivatives of the loss."""
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    if json.loads(booster.save_config())["learner"]["gradient_booster"]["name"] == "gblinear":
        return []
    booster = booster[: min(rounds, booster.num_boosted_rounds())]
    learner = json.loads(booster.save_raw("json"))["learner"]
    boosting = learner["gradient_booster"]
    forest = boosting.get("gbtree", boosting)["model"]
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in forest["trees"]):
        return []
    # Dart shrinks earlier trees, and drops some in each round, so its margins are approximate.
    scales = boosting.get("weight_drop", np.ones(len(forest["trees"])))
    missing = getattr(model, "missing", np.nan)
    rows = sys.modules["xgboost"].DMatrix(X, missing=missing, enable_categorical=True)
    reached, margins = (
        booster.predict(rows, validate_features=False, **{kind: True}).reshape(len(y), -1)
        for kind in ("pred_leaf", "output_margin")
    )
    found, ends, margins = [], forest["iteration_indptr"], margins.astype(float)
    # Each round's trees are taken off the margins, to give the margins that they were grown at.
    for numbers in map(range, ends[-2::-1], ends[:0:-1]):
        trees = [(forest["trees"][n], forest["tree_info"][n], reached[:, n]) for n in numbers]
        for number, (tree, output, leaves) in zip(numbers, trees, strict=True):
            values = scales[number] * np.array(tree["split_conditions"])
            margins[:, output] -= values[leaves.astype(int)]
        weights = _second_derivatives(learner["objective"], margins, y.reshape(len(y), -1))
        for tree, output, leaves in trees:
            sizes = np.where(np.array(tree["left_children"]) < 0, tree["sum_hessian"], 0)
            found.append(Leaves(sizes, leaves.astype(int), weights[:, output]))
    return found[::-1]


def _second_derivatives(objective: dict[str, Any], margins: Floats, y: NDArray[Any]) -> Floats:
    """Return those of XGBoost's losses. One that we do not know is taken for the squared error."""
    name = objective["name"]
    settings = {k: v for each in objective.values() if each != name for k, v in each.items()}
    if name.startswith("multi:"):
        chances = softmax(margins, axis=1)
        return np.asarray(2 * chances * (1 - chances))
    if ":logi" in name:
        factors = np.where(y == 1, float(settings["scale_pos_weight"]), 1)
        return np.asarray(factors * expit(margins) * expit(-margins))
    if name == "count:poisson":
        return np.asarray(np.exp(margins + float(settings["max_delta_step"])))
    if name in ("reg:tweedie", "reg:gamma"):
        power = float(settings.get("tweedie_variance_power", 2))
        factors = (power - 1) * y * np.exp(-margins) + 2 - power
        return np.asarray(factors * np.exp((2 - power) * margins))
    if name == "reg:pseudohubererror":
        return np.asarray((1 + ((margins - y) / float(settings["huber_slope"])) ** 2) ** -1.5)
    return np.ones_like(margins)
