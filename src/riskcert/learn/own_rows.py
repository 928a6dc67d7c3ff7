"""Refusing to test a model on rows that trained it, where the model shows which those were."""

from typing import Any

import numpy as np
from scipy.sparse import csc_array, hstack

from riskcert.arrays import Floats
from riskcert.errors import UnsoundError
from riskcert.learn.leaves import Leaves, has_trees, read_leaves
from riskcert.learn.predictors import last_input, last_step
from riskcert.learn.supervised import tags_of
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
    ("ensemble", "StackingClassifier", "StackingRegressor"): "estimators_",
    ("ensemble", "VotingClassifier", "VotingRegressor"): "estimators_",
    ("model_selection", "FixedThresholdClassifier", "TunedThresholdClassifierCV"): "estimator_",
    ("multiclass", "OneVsOneClassifier", "OneVsRestClassifier"): "estimators_",
    ("multioutput", "MultiOutputClassifier", "MultiOutputRegressor"): "estimators_",
}
# Each member that is read adds its own small chance of refusing fresh rows.
_MEMBERS_READ = 5
# Stored rows are evidence if there are this many, and this share of the test rows is unique.
_LEAST_STORED = 20
_LEAST_UNIQUE_SHARE = 0.95
# The smallest leaves are those that fresh rows would miss most often.
_LEAVES_TESTED = 500
# Fresh rows are refused if they fill the leaves and none of these draws does. That happens to at
# most about one table in e times this many.
_DRAWS = 5000
# XGBoost sums its weights in float32.
_ROUNDING = 1e-3


def refuse_own_rows(model: Any, samples: Samples, table: Labelled) -> None:
    """Refuse the rows that ``model`` was fitted on, in any order, as far as that can be seen."""
    # A bound method, such as model.predict, belongs to the same model.
    model = getattr(model, "__self__", model)
    (X, y), last = table, last_step(model)
    own = getattr(getattr(last, "certificate", None), "fingerprint", None)
    if own == samples.fingerprint or _is_in_sketches(model, last, X, y):
        advice = "Use its own certificate, or bring fresh rows."
    elif own is None and _is_evident_in_model(model, last, X, y):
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


def _is_evident_in_model(model: Any, last: Any, X: Any, y: Any) -> bool:
    """Return whether the ``last`` step's stored rows or its leaves show that X trained it."""
    state = getattr(last, "__dict__", {})
    if stored := [state[name] for name in _STORES if hasattr(state.get(name), "shape")]:
        return _repeats_stored_rows(_input_of_last_step(model, X), stored[0])
    if members := _list_members(last):
        inner = _input_of_last_step(model, X)
        return any(_is_evident_in_model(each, last_step(each), inner, y) for each in members)
    if not has_trees(last):
        return False
    return _fills_leaves_beyond_chance(
        read_leaves(last, *batches.copied((_input_of_last_step(model, X), y)))
    )


def _list_members(model: Any) -> list[Any]:
    """Return the first few fitted models inside a wrapper that hands them its own columns."""
    for (module, *names), attribute in _WRAPPERS.items():
        if batches.is_a(model, f"sklearn.{module}", *names):
            held = getattr(model, attribute, [])
            members = [*held[:_MEMBERS_READ]] if isinstance(held, list | tuple) else [held]
            return [each.estimator for each in members] if module == "calibration" else members
    return []


def _repeats_stored_rows(X: Any, stored: Any) -> bool:
    """Return whether half the ``stored`` rows recur among rows that hardly ever repeat."""
    keys, copies = np.unique(row_keys(X), return_counts=True)
    unique, known = keys[copies == 1], np.unique(row_keys(stored))
    is_evidence = len(known) >= _LEAST_STORED and len(unique) >= _LEAST_UNIQUE_SHARE * copies.sum()
    are_many = np.isin(known, unique).sum() >= min(len(known), len(unique)) / 2
    # On a grid that the stored rows fill, a few fresh rows are all among them by chance.
    return bool(is_evidence and are_many and shared_rows(sketch(stored), X))


def _fills_leaves_beyond_chance(trees: list[Leaves]) -> bool:
    """Return whether each leaf gets as many rows as it was grown on, and fresh rows would not."""
    filled = [np.bincount(t.reached, _weights(t), len(t.grown_on)) for t in trees]
    pairs = list(zip(trees, filled, strict=True))
    if not trees or any((got < tree.grown_on * (1 - _ROUNDING)).any() for tree, got in pairs):
        return False
    # Where trees were grown on parts of the rows, the least part makes chance look the likeliest.
    ratio = min(tree.grown_on.sum() / got.sum() for tree, got in pairs)
    sizes = np.concatenate([tree.grown_on / _weights(tree).mean() for tree in trees])
    smallest = np.flatnonzero(sizes)[np.argsort(sizes[sizes != 0], kind="stable")[:_LEAVES_TESTED]]
    members = hstack(list(map(_members, trees)), format="csc")[:, smallest]
    return len(smallest) > 0 and not _could_fill_by_chance(members, ratio)


def _weights(tree: Leaves) -> Floats:
    return np.broadcast_to(tree.weights, len(tree.reached))


def _members(tree: Leaves) -> Any:
    """Return a matrix of rows by leaves, with each row's weight in its leaf; 1 on average."""
    weights, rows = _weights(tree), np.arange(len(tree.reached))
    shape = len(rows), len(tree.grown_on)
    return csc_array((weights / weights.mean(), (rows, tree.reached)), shape)


def _could_fill_by_chance(members: Any, ratio: float) -> bool:
    """Return whether a sample like these rows ever fills leaves grown on an independent sample.

    That one is ``ratio`` times as large. The surplus in each leaf is then about normal, and leaves
    that share rows vary together. So a booster's trees, which are often alike, do not count twice.
    """
    filled = members.sum(axis=0)
    covariance = (members.T @ members).toarray() - np.outer(filled, filled) / members.shape[0]
    surplus = np.random.default_rng(0).multivariate_normal(
        (1 - ratio) * filled, (1 + ratio) * covariance, _DRAWS, check_valid="ignore", method="eigh"
    )
    # Half a row is the correction for counts, which are whole.
    return bool((surplus > -0.5).all(axis=1).any())
