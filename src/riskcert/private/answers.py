"""What a user's model answers for each row alone, so that no row can sway another's answer."""

import copy
import io
import logging
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_array

from riskcert.private.retyping import retyped
from riskcert.private.values import Value, codes
from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices, is_a
from riskcert.samples.block import NO_INDICES

# These work cell by cell, so a batch gives exactly what its rows give one by one.
_SCALERS = (MinMaxScaler, StandardScaler)
_TREES = (DecisionTreeClassifier, ExtraTreesClassifier, RandomForestClassifier)
# A matrix product rounds a row differently by its place in the batch, which matters near a tie.
_LINEAR = (LinearSVC, LogisticRegression, SGDClassifier)
_SILENCING = threading.RLock()


def answers(model: Any, classes: Sequence[Value], rows: Batch, dtypes: Any = None) -> Indices:
    """Return the number of the class that ``model`` gives each row alone, or −1 for none."""
    with _silence():
        if _takes_batches(model) and dtypes is None and not isinstance(rows, list):
            return _by_halves(model, classes, rows)
        return _one_by_one(model, classes, rows, partial(retyped, dtypes=dtypes))


def _steps(model: Any) -> list[Any]:
    return [step for _, step in model.steps] if type(model) is Pipeline else [model]


def _takes_batches(model: Any) -> bool:
    *scalers, last = _steps(model)
    kind = type(last)
    return all(type(scaler) in _SCALERS for scaler in scalers) and (
        kind in _LINEAR
        or (kind in _TREES and last.n_outputs_ == 1)
        or (kind is GradientBoostingClassifier and last.init is None)
        or (kind is HistGradientBoostingClassifier and last.is_categorical_ is None)
    )


def _by_halves(model: Any, classes: Sequence[Value], rows: Batch) -> Indices:
    """Ask about all rows at once, and halve a batch that raises until the odd row is alone."""
    if (count := batches.count(rows)) <= 1:
        found = _one_by_one(model, classes, rows)
        # A linear model refuses numbers that another row's "?" has turned into text.
        return found if (found >= 0).all() else _one_by_one(model, classes, rows, retyped)
    # One null makes Polars hand over a whole column in another type.
    if not is_a(rows, "polars", "DataFrame") or not any(column.has_nulls() for column in rows):
        with suppress(Exception):
            return _at_once(model, classes, rows)
    halves = (slice(count // 2), slice(count // 2, count))
    return np.concatenate([_by_halves(model, classes, batches.take(rows, h)) for h in halves])


def _at_once(model: Any, classes: Sequence[Value], rows: Batch) -> Indices:
    *scalers, last = _steps(model)
    scaled = copy.deepcopy(rows)  # A scaler with copy=False writes into what it is given.
    for scaler in scalers:
        scaled = scaler.transform(scaled)
    found = codes(last.predict(scaled), classes)
    close = _near_ties(last, scaled) if type(last) in _LINEAR else NO_INDICES
    found[close] = _one_by_one(model, classes, batches.take(rows, close))
    return found


def _near_ties(linear: Any, rows: Batch) -> Indices:
    """Return the rows whose class could change with the order in which their sums are rounded."""
    scores = linear.decision_function(rows)
    margin = np.abs(scores) if scores.ndim == 1 else np.diff(np.sort(scores)[:, -2:]).ravel()
    cells = abs(check_array(rows, accept_sparse="csr", dtype=float))
    reach = np.max(cells @ np.abs(linear.coef_).T + np.abs(linear.intercept_), axis=1)
    # In any order, a sum of d terms in single precision or better is within d · 2⁻²⁴ · reach. Two
    # orders of two scores make that 4 times, and the rest is room for underflow and overflow.
    slack = (8 * reach).astype(np.float32) * ((cells.shape[1] + 2) * 2.0**-24) + 1e-30
    return np.flatnonzero(~(margin > slack))


def _one_by_one(
    model: Any,
    classes: Sequence[Value],
    rows: Batch,
    typed: Callable[[Batch], Batch] = copy.deepcopy,
) -> Indices:
    """Ask about each row. A model that takes batches makes floats of it, whatever its type."""
    found = [_answer(model, rows, row, typed) for row in range(batches.count(rows))]
    return codes(found, classes)


def _answer(model: Any, rows: Batch, row: int, typed: Callable[[Batch], Batch]) -> Any:
    with suppress(Exception, SystemExit):
        if isinstance(rows, list):
            alone = np.array([copy.deepcopy(rows[row])])
        else:
            alone = batches.take(rows, np.array([row]))
        return np.asarray(getattr(model, "predict", model)(typed(alone))).item()
    return None


@contextmanager
def _silence() -> Iterator[None]:
    """Hide what a model warns, prints or logs about a row. All three are set process-wide."""
    with (
        _SILENCING,
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
    ):
        level = logging.root.manager.disable
        logging.disable()
        try:
            yield
        finally:
            logging.disable(level)
