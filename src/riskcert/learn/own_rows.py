"""Refusing to test a model on rows that trained it, where the model shows which those were."""

from typing import Any

import numpy as np

from riskcert.errors import UnsoundError
from riskcert.learn.predictors import last_input
from riskcert.learn.supervised import tags_of
from riskcert.samples import Samples, batches
from riskcert.samples.keys import row_keys
from riskcert.samples.labelled import Labelled
from riskcert.samples.overlap import shared_rows, sketch

# Where scikit-learn's neighbours, support vectors, Gaussian processes and kernel ridge keep rows.
_STORES = ("_fit_X", "support_vectors_", "X_train_", "X_fit_")
# Stored rows are evidence if there are this many, and this share of the test rows is unique.
_LEAST_STORED = 20
_LEAST_UNIQUE_SHARE = 0.95
# Only the first trees of a forest are read, to save time.
_TREES_READ = 10
# Their leaves are evidence if this many were grown on only one or two rows.
_LEAST_SMALL_LEAVES = 100
# With more test rows than this for each training row, fresh rows could fill all leaves by chance.
_MOST_ROWS_PER_TRAINED = 2.5


def refuse_own_rows(model: Any, samples: Samples, table: Labelled) -> None:
    """Refuse the rows that ``model`` was fitted on, in any order, as far as that can be seen."""
    # A bound method, such as model.predict, belongs to the same model.
    model = getattr(model, "__self__", model)
    (X, y), last = table, _last_step(model)
    own = getattr(getattr(last, "certificate", None), "fingerprint", None)
    if own == samples.fingerprint or _is_in_sketches(model, last, X, y):
        advice = "Use its own certificate, or bring fresh rows."
    elif own is None and _is_evident_in_model(model, last, X):
        advice = "Bring rows that it has never seen, or train with CertifiedClassifier."
    else:
        return
    raise UnsoundError(f"The model was trained on these very rows, or on some of them. {advice}")


def _last_step(model: Any) -> Any:
    last = getattr(model, "best_estimator_", model)
    return last.steps[-1][1] if hasattr(last, "steps") else last


def _is_in_sketches(model: Any, last: Any, X: Any, y: Any) -> bool:
    """Return whether these rows are in the sketch that our estimators keep of their data."""
    if not (sketches := getattr(last, "_seen_", ())):
        return False
    X = last_input(model, X)
    is_detector = tags_of(last).estimator_type == "outlier_detector"
    return any(shared_rows(each, X if is_detector else (X, y)) for each in sketches)


def _is_evident_in_model(model: Any, last: Any, X: Any) -> bool:
    """Return whether the ``last`` step's stored rows or its leaves show that X trained it."""
    state = getattr(last, "__dict__", {})
    if stored := [state[name] for name in _STORES if hasattr(state.get(name), "shape")]:
        return _repeats_stored_rows(last_input(model, X), stored[0])
    parts = [last] if "tree_" in state else state.get("estimators_", [])
    # A bagging model shows each tree other columns, and has no such method.
    if not hasattr(last, "apply") or not all(hasattr(part, "tree_") for part in parts):
        return False
    return _fills_every_leaf(last, [part.tree_ for part in parts[:_TREES_READ]], model, X)


def _repeats_stored_rows(X: Any, stored: Any) -> bool:
    """Return whether half the ``stored`` rows recur among rows that hardly ever repeat."""
    keys, copies = np.unique(row_keys(X), return_counts=True)
    unique, known = keys[copies == 1], np.unique(row_keys(stored))
    is_evidence = len(known) >= _LEAST_STORED and len(unique) >= _LEAST_UNIQUE_SHARE * copies.sum()
    are_many = np.isin(known, unique).sum() >= min(len(known), len(unique)) / 2
    # On a grid that the stored rows fill, a few fresh rows are all among them by chance.
    return bool(is_evidence and are_many and shared_rows(sketch(stored), X))


def _fills_every_leaf(last: Any, trees: list[Any], model: Any, X: Any) -> bool:
    """Return whether each leaf gets as many rows as it was grown on. Fresh rows miss small ones."""
    sizes = [np.where(tree.children_left < 0, tree.n_node_samples, 0) for tree in trees]
    small = sum(np.count_nonzero((size > 0) & (size <= 2)) for size in sizes)
    rows = batches.count(X)
    if small < _LEAST_SMALL_LEAVES or rows > _MOST_ROWS_PER_TRAINED * sizes[0].sum():
        return False
    leaves = last.apply(last_input(model, X)).reshape(rows, -1).T
    return all(
        np.all(np.bincount(reached, minlength=len(size)) >= size)
        for reached, size in zip(leaves, sizes, strict=False)
    )
