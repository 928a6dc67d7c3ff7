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
_LEAST_STORED, _MOSTLY_DISTINCT, _MANY = 20, 0.95, 0.5
_TREES, _SMALL_LEAF, _LEAST_SMALL_LEAVES, _MOST_ROWS_PER_TRAINED = 10, 2, 100, 2.5


def refuse_own_rows(model: Any, samples: Samples, table: Labelled) -> None:
    """Refuse the rows that ``model`` was fitted on, in whatever order. It can only refute."""
    # A bound method, such as model.predict, belongs to the same model.
    model = getattr(model, "__self__", model)
    (X, y), last = table, _last_step(model)
    own = getattr(getattr(last, "certificate", None), "fingerprint", None)
    if own == samples.fingerprint or _has_seen(model, last, X, y):
        advice = "Use its own certificate, or bring fresh rows."
    elif own is None and _shows_rows(model, last, X):
        advice = "Bring rows that it has never seen, or train with CertifiedClassifier."
    else:
        return
    raise UnsoundError(f"The model was trained on these very rows, or on some of them. {advice}")


def _last_step(model: Any) -> Any:
    last = getattr(model, "best_estimator_", model)
    return last.steps[-1][1] if hasattr(last, "steps") else last


def _has_seen(model: Any, last: Any, X: Any, y: Any) -> bool:
    """Return whether one of our estimators has these rows among its sketches."""
    if not (sketches := getattr(last, "_seen_", ())):
        return False
    X = last_input(model, X)
    is_detector = tags_of(last).estimator_type == "outlier_detector"
    return any(shared_rows(each, X if is_detector else (X, y)) for each in sketches)


def _shows_rows(model: Any, last: Any, X: Any) -> bool:
    held = getattr(last, "__dict__", {})
    if stored := [held[name] for name in _STORES if hasattr(held.get(name), "shape")]:
        return _holds_stored(last_input(model, X), stored[0])
    parts = [last] if "tree_" in held else held.get("estimators_", [])
    # A bagging model shows each tree other columns, and has no such method.
    if not hasattr(last, "apply") or not all(hasattr(part, "tree_") for part in parts):
        return False
    return _fills_every_leaf(last, [part.tree_ for part in parts[:_TREES]], model, X)


def _holds_stored(X: Any, stored: Any) -> bool:
    """Return whether many ``stored`` rows recur among rows that hardly ever repeat."""
    keys, copies = np.unique(row_keys(X), return_counts=True)
    lone, known = keys[copies == 1], np.unique(row_keys(stored))
    is_telling = len(known) >= _LEAST_STORED and len(lone) >= _MOSTLY_DISTINCT * copies.sum()
    are_many = np.isin(known, lone).sum() >= _MANY * min(len(known), len(lone))
    # On a grid that the stored rows fill, a few fresh rows are all among them by chance.
    return bool(is_telling and are_many and shared_rows(sketch(stored), X))


def _fills_every_leaf(last: Any, trees: list[Any], model: Any, X: Any) -> bool:
    """Return whether each leaf gets as many rows as it was grown on. Fresh rows miss small ones."""
    sizes = [np.where(tree.children_left < 0, tree.n_node_samples, 0) for tree in trees]
    small = sum(np.count_nonzero((size > 0) & (size <= _SMALL_LEAF)) for size in sizes)
    rows = batches.count(X)
    if small < _LEAST_SMALL_LEAVES or rows > _MOST_ROWS_PER_TRAINED * sizes[0].sum():
        return False
    leaves = last.apply(last_input(model, X)).reshape(rows, -1).T
    return all(
        np.all(np.bincount(reached, minlength=len(size)) >= size)
        for reached, size in zip(leaves, sizes, strict=False)
    )
