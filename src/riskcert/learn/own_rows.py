"""Refusing to test a model on rows that trained it, where the model shows which those were."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from riskcert.errors import UnsoundError
from riskcert.learn.leaf_counts import match_beyond_chance
from riskcert.learn.leaves import has_trees, is_plain_tree, read_leaves
from riskcert.learn.predictors import last_input, last_step
from riskcert.learn.supervised import tags_of
from riskcert.process import warnings_ignored
from riskcert.samples import Samples, batches
from riskcert.samples.keys import row_keys
from riskcert.samples.labelled import Labelled
from riskcert.samples.overlap import shared_rows, sketch

# Where scikit-learn's neighbours, support vectors, Gaussian processes and kernel ridge keep rows.
_STORES = ("_fit_X", "support_vectors_", "X_train_", "X_fit_")
# scikit-learn's wrappers, by module and names, and where each keeps its fitted models.
_WRAPPERS = {
    ("calibration", "CalibratedClassifierCV"): "calibrated_classifiers_",
    ("compose", "TransformedTargetRegressor"): "regressor_",
    ("ensemble", "AdaBoostClassifier", "AdaBoostRegressor"): "estimators_",
    ("ensemble", "BaggingClassifier", "BaggingRegressor", "IsolationForest"): "estimators_",
    ("ensemble", "StackingClassifier", "StackingRegressor"): "estimators_",
    ("ensemble", "VotingClassifier", "VotingRegressor"): "estimators_",
    ("model_selection", "FixedThresholdClassifier", "TunedThresholdClassifierCV"): "estimator_",
    ("multiclass", "OneVsOneClassifier", "OneVsRestClassifier"): "estimators_",
    ("multioutput", "MultiOutputClassifier", "MultiOutputRegressor"): "estimators_",
}
_PLAIN_BOOSTERS = ("GradientBoostingClassifier", "GradientBoostingRegressor")
# Each member that is read adds its own small chance of refusing fresh rows.
_MEMBERS_READ = 5
# Stored rows are evidence if there are this many, this share of the test rows is unique, and this
# share of the smaller set is in both.
_LEAST_STORED = 20
_LEAST_UNIQUE_SHARE = 0.95
_LEAST_SHARED = 0.1
# Between so many trees, or rounds of boosting, are read: as many as keep rows times trees small.
_FEWEST_TREES, _MOST_TREES = 20, 100
_CELLS_READ = 4_000_000


def refuse_own_rows(model: Any, samples: Samples, table: Labelled) -> None:
    """Refuse the rows that ``model`` was fitted on, in any order, as far as that can be seen."""
    # A bound method, such as model.predict, belongs to the same model.
    model = getattr(model, "__self__", model)
    (X, y), last = table, last_step(model)
    own = getattr(getattr(last, "certificate", None), "fingerprint", None)
    match = partial(match_beyond_chance, samples=samples, X=X, y=y)
    if own == samples.fingerprint or _is_in_sketches(model, last, X, y):
        advice = "Use its own certificate, or bring fresh rows."
    elif own is None and _is_evident_in_model(model, X, y, match):
        advice = "Bring rows that it has never seen, or train with CertifiedClassifier."
    else:
        return
    raise UnsoundError(f"The model was trained on these very rows, or on some of them. {advice}")


def _input_of_last_step(model: Any, X: Any) -> Any:
    """As `last_input`, but through a pipeline or a search that ends in another."""
    best = getattr(model, "best_estimator_", model)
    if batches.is_a(best, "sklearn.frozen", "FrozenEstimator"):
        return _input_of_last_step(best.estimator, X)
    X = last_input(best, X)
    return _input_of_last_step(best.steps[-1][1], X) if hasattr(best, "steps") else X


def _is_in_sketches(model: Any, last: Any, X: Any, y: Any) -> bool:
    """Return whether these rows are in the sketch that our estimators keep of their data."""
    if not (sketches := getattr(last, "_seen_", ())):
        return False
    X = _input_of_last_step(model, X)
    is_detector = tags_of(last).estimator_type == "outlier_detector"
    return any(shared_rows(each, X if is_detector else (X, y)) for each in sketches)


def _is_evident_in_model(model: Any, X: Any, y: Any, match: Callable[..., bool]) -> bool:
    """Return whether the stored rows or the leaves of ``model`` show that X trained it."""
    last = last_step(model)
    state, members = getattr(last, "__dict__", {}), _list_members(last)
    stored = [state[name] for name in _STORES if hasattr(state.get(name), "shape")]
    if not (stored or members or has_trees(last)):
        return False
    X = _input_of_last_step(model, X)
    if stored:
        return _repeats_stored_rows(X, stored[0])
    if not all(map(is_plain_tree, members)):
        parts = _pair_with_columns(last, members[:_MEMBERS_READ], X)
        return any(_is_evident_in_model(each, rows, y, match) for each, rows in parts)
    count = int(np.clip(_CELLS_READ // len(y), _FEWEST_TREES, _MOST_TREES))
    X, y = batches.copied((X, y))
    # An ensemble's trees were fitted without the columns' names.
    with warnings_ignored(UserWarning):
        parts = _pair_with_columns(last, members[:count] or [last], X)
        trees = [tree for each, rows in parts for tree in read_leaves(each, rows, y, count)]
    if batches.is_a(last, "sklearn.ensemble", *_PLAIN_BOOSTERS):
        trees = [replace(tree, drawn=last.subsample) for tree in trees]
    return match(trees[:_MOST_TREES])


def _list_members(model: Any) -> list[Any]:
    """Return the fitted models inside a wrapper or a forest that hands them its own columns."""
    for (module, *names), attribute in _WRAPPERS.items():
        if batches.is_a(model, f"sklearn.{module}", *names):
            held = getattr(model, attribute, [])
            members = [*held] if isinstance(held, list | tuple) else [held]
            return [each.estimator for each in members] if module == "calibration" else members
    held = getattr(model, "__dict__", {}).get("estimators_", [])
    width = getattr(model, "n_features_in_", None)
    held = held.ravel() if isinstance(held, np.ndarray) else held
    return [each for each in held if is_plain_tree(each) and each.n_features_in_ == width]


def _pair_with_columns(model: Any, members: list[Any], X: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each of the ``members`` of ``model``, with the columns of X that it reads."""
    if (chosen := getattr(model, "estimators_features_", None)) is None:
        return ((each, X) for each in members)
    matrix = X.tocsr() if batches.is_sparse(X) else np.asarray(X)
    return ((each, matrix[:, columns]) for each, columns in zip(members, chosen, strict=False))


def _repeats_stored_rows(X: Any, stored: Any) -> bool:
    """Return whether many of the ``stored`` rows recur among rows that hardly ever repeat."""
    keys, copies = np.unique(row_keys(X), return_counts=True)
    unique, known = keys[copies == 1], np.unique(row_keys(stored))
    is_evidence = len(known) >= _LEAST_STORED and len(unique) >= _LEAST_UNIQUE_SHARE * copies.sum()
    are_many = np.isin(known, unique).sum() >= _LEAST_SHARED * min(len(known), len(unique))
    # On a grid that the stored rows fill, a few fresh rows are all among them by chance.
    return bool(is_evidence and are_many and shared_rows(sketch(stored), X))
