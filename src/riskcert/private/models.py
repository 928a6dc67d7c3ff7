"""The user's own models as candidates. Each is asked about every row alone.

No row may sway another's answer, and that includes its type. A library picks a column's type and
categories from all its cells: one missing cell turns every 1 into 1.0, one "?" turns it into "1",
and one new town renumbers the others. So a row gets types that come from its own cells.
"""

import copy
import math
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from riskcert.certificate.private import SUPPLIED_MODELS
from riskcert.errors import InputError, bad_argument
from riskcert.private.choice import Listed
from riskcert.private.inputs import BatchLayout
from riskcert.private.silence import silenced
from riskcert.private.values import Value, codes
from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices, is_a, is_sparse
from riskcert.samples.block import NO_INDICES

# These work cell by cell, so a batch gives exactly what its rows give one by one.
_SCALERS = (MinMaxScaler, StandardScaler)
_TREES = (DecisionTreeClassifier, ExtraTreesClassifier, RandomForestClassifier)
# A matrix product rounds a row differently by its place in the batch, which matters near a tie.
_LINEAR = (LinearSVC, LogisticRegression, SGDClassifier)
# Threads share a model. If it works in a buffer of its own, one row could sway another's answer.
_ONE_CALL_AT_A_TIME = threading.RLock()

# A leading zero marks a code, such as a postcode.
_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?|-?inf|nan")
_TRUTH = {"true": True, "false": False}


class Models(Listed):
    """Fitted classifiers or callables: `Candidates` whose choice is a position in the list."""

    words = SUPPLIED_MODELS

    def __init__(
        self, models: Sequence[Any], classes: tuple[Value, ...], layout: BatchLayout, dtypes: Any
    ) -> None:
        if not isinstance(models, Sequence) or not models:
            raise bad_argument("candidates", "a list of one or more models", models)
        self._models = [_check_and_copy(position, model) for position, model in enumerate(models)]
        for position, model in enumerate(models):
            _require_matching(position, model, classes, layout)
        check_dtypes(dtypes, layout.names)
        self._classes, self._dtypes = classes, dtypes
        self.size = len(models)

    def count(self, features: Batch, kinds: Indices) -> Indices:
        """Return the errors by [model, class]."""
        classes, width = self._classes, len(self._classes)
        found = (ask_each_row(model, classes, features, self._dtypes) for model in self._models)
        return np.array([np.bincount(kinds[each != kinds], minlength=width) for each in found])

    def build_choice(self, branch: int, options: list[int]) -> int:
        """Return the position of the model that was drawn."""
        return options[0]


def _check_and_copy(position: int, model: Any) -> Any:
    """Return a copy to meet the rows, so that the caller's model keeps nothing of them."""
    if not callable(getattr(model, "predict", model)) or isinstance(model, type):
        raise bad_argument(f"candidate {position}", "a fitted classifier or a callable", model)
    try:
        if isinstance(model, BaseEstimator) and hasattr(model, "fit"):
            check_is_fitted(model)
        return copy.deepcopy(model)
    except NotFittedError:
        raise InputError(f"Fit candidate {position} first, on public rows.") from None
    except TypeError as error:
        raise InputError(f"Wrap candidate {position} in a function: {error}.") from error


def _require_matching(
    position: int, model: Any, classes: Sequence[Value], layout: BatchLayout
) -> None:
    """Refuse, from what is public, a model that would be wrong on every row in silence."""
    own = np.array(getattr(model, "classes_", classes), object).ravel().tolist()
    if np.all(codes(own, classes) < 0):
        allowed = f"every label, such as those of candidate {position}, {own}"
        raise bad_argument("classes", allowed, list(classes))
    # From a frame, a model may pick its columns by name.
    width = getattr(model, "n_features_in_", None)
    if width and layout.names is None and layout.shape and layout.shape[0] != width:
        raise InputError(f"Candidate {position} takes {width} columns; X has {layout.shape[0]}.")


def ask_each_row(model: Any, classes: Sequence[Value], rows: Batch, dtypes: Any = None) -> Indices:
    """Return the number of the class that ``model`` gives each row alone, or −1 for none."""
    with _ONE_CALL_AT_A_TIME, silenced():
        if _takes_batches(model) and dtypes is None and not isinstance(rows, list):
            return _ask_by_halves(model, classes, rows)
        return _ask_one_by_one(model, classes, rows, partial(retype, dtypes=dtypes))


def _list_steps(model: Any) -> list[Any]:
    return [step for _, step in model.steps] if type(model) is Pipeline else [model]


def _takes_batches(model: Any) -> bool:
    *scalers, last = _list_steps(model)
    kind = type(last)
    return all(type(scaler) in _SCALERS for scaler in scalers) and (
        kind in _LINEAR
        or (kind in _TREES and last.n_outputs_ == 1)
        or (kind is GradientBoostingClassifier and last.init is None)
        or (kind is HistGradientBoostingClassifier and last.is_categorical_ is None)
    )


def _ask_by_halves(model: Any, classes: Sequence[Value], rows: Batch) -> Indices:
    """Return the answers to a batch. One that raises is halved until the odd row is alone."""
    if (count := batches.count(rows)) <= 1:
        found = _ask_one_by_one(model, classes, rows)
        # A linear model refuses numbers that another row's "?" has turned into text.
        return found if (found >= 0).all() else _ask_one_by_one(model, classes, rows, retype)
    # One null makes Polars hand over a whole column in another type.
    if not is_a(rows, "polars", "DataFrame") or not any(column.has_nulls() for column in rows):
        with suppress(Exception):
            return _ask_at_once(model, classes, rows)
    halves = (slice(count // 2), slice(count // 2, count))
    return np.concatenate([_ask_by_halves(model, classes, batches.take(rows, h)) for h in halves])


def _ask_at_once(model: Any, classes: Sequence[Value], rows: Batch) -> Indices:
    *scalers, last = _list_steps(model)
    scaled = batches.copied(rows)  # A scaler with copy=False writes into what it is given.
    for scaler in scalers:
        scaled = scaler.transform(scaled)
    found = codes(last.predict(scaled), classes)
    close = _find_near_ties(last, scaled) if type(last) in _LINEAR else NO_INDICES
    found[close] = _ask_one_by_one(model, classes, batches.take(rows, close))
    return found


def _find_near_ties(linear: Any, rows: Batch) -> Indices:
    """Return the rows whose class could change with the order in which their sums are rounded."""
    scores = linear.decision_function(rows)
    margin = np.abs(scores) if scores.ndim == 1 else np.diff(np.sort(scores)[:, -2:]).ravel()
    cells = abs(check_array(rows, accept_sparse="csr", dtype=float))
    reach = np.max(cells @ np.abs(linear.coef_).T + np.abs(linear.intercept_), axis=1)
    # In any order, a sum of d terms in single precision or better is within d · 2⁻²⁴ · reach. Two
    # orders of two scores make that 4 times, and the rest is room for underflow and overflow.
    slack = (8 * reach).astype(np.float32) * ((cells.shape[1] + 2) * 2.0**-24) + 1e-30
    return np.flatnonzero(~(margin > slack))


def _ask_one_by_one(
    model: Any,
    classes: Sequence[Value],
    rows: Batch,
    typed: Callable[[Batch], Batch] = batches.copied,
) -> Indices:
    """Return the answers to single rows. A model that takes batches makes floats of any type."""
    found = [_ask_row(model, rows, row, typed) for row in range(batches.count(rows))]
    return codes(found, classes)


def _ask_row(model: Any, rows: Batch, row: int, typed: Callable[[Batch], Batch]) -> Any:
    with suppress(Exception, SystemExit):
        if isinstance(rows, list):
            alone = np.array([copy.deepcopy(rows[row])])
        else:
            alone = batches.take(rows, np.array([row]))
        return np.asarray(getattr(model, "predict", model)(typed(alone))).item()
    return None


def check_dtypes(dtypes: Any, names: Sequence[str] | None) -> None:
    """Refuse a declaration under which every row would fail to be cast, in silence."""
    by_column = dtypes if isinstance(dtypes, Mapping) else {}
    kinds = by_column.values() if isinstance(dtypes, Mapping) else [dtypes]
    if not set(map(str, by_column)) <= set(names or ()) or not all(map(_is_type, kinds)):
        raise bad_argument("dtypes", "one type, or a dict of types by the columns of X", dtypes)


def _is_type(kind: Any) -> bool:
    """Return False for a misspelt name. Besides NumPy's, pandas has "Int64" and others."""
    if not isinstance(kind, str) or kind in ("category", "string", "boolean"):
        return True
    return kind.lower() in np.sctypeDict or re.fullmatch(r"[<>]?[USfiu]\d+", kind) is not None


def retype(row: Batch, dtypes: Any = None) -> Batch:
    """Return a copy of a batch of one row, cast to ``dtypes`` if those are declared."""
    if is_a(row, "polars", "DataFrame", "Series"):
        import polars as pl

        is_frame = isinstance(row, pl.DataFrame)
        row = pl.DataFrame(list(map(_retype_polars, row))) if is_frame else _retype_polars(row)
        return row if dtypes is None else row.cast(dtypes)
    if is_a(row, "pandas", "DataFrame"):
        import pandas as pd

        columns = {at: _retype_pandas(column) for at, (_, column) in enumerate(row.items())}
        row = pd.DataFrame(columns).set_axis(row.columns, axis=1)
    elif is_a(row, "pandas", "Series"):
        row = _retype_pandas(row)
    elif is_sparse(row):
        row = row.astype(float if _find_float32(row) is None else row.dtype)
    else:
        row = _retype_array(row) if isinstance(row, np.ndarray) else batches.copied(row)
    return row if dtypes is None else row.astype(dtypes)


def _retype_cell(cell: Any, missing: Any = math.nan) -> Any:
    """Return a whole number as an int, any other as a float, and text as text."""
    if isinstance(cell, str):
        text = cell.strip()
        cell = float(text) if _NUMBER.fullmatch(text) else _TRUTH.get(text.lower(), cell)
    if isinstance(cell, np.generic) and cell.dtype.kind in "biuf":
        cell = cell.item()
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        number = float(cell)
        if number.is_integer() and abs(number) < 2**53:
            return int(number)
        return missing if math.isnan(number) else number
    return missing if cell is None else copy.deepcopy(cell)


def _find_float32(column: Any) -> Any:
    """Return the type if it is single precision, which no library infers from cells."""
    return column.dtype if str(column.dtype).lower() == "float32" else None


def _retype_polars(column: Any) -> Any:
    return type(column)(column.name, [_retype_cell(column[0], None)], _find_float32(column))


def _retype_pandas(column: Any) -> Any:
    """Return the cell as a new series. The old index is a position, which earlier rows change."""
    cell = math.nan if column.isna().iloc[0] else _retype_cell(column.iloc[0])
    dtype = "category" if column.dtype == "category" else _find_float32(column)
    return type(column)([cell], dtype=dtype, name=column.name)


def _retype_array(row: Any) -> Any:
    if _find_float32(row) is not None or row.dtype.kind not in "iufUTO":
        return batches.copied(row)
    cells = [_retype_cell(cell) for cell in row.ravel().tolist()]
    alike = all(isinstance(c, int | float) for c in cells) or all(isinstance(c, str) for c in cells)
    return (np.array(cells) if alike else np.fromiter(cells, object)).reshape(row.shape)
