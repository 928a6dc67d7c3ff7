"""Features and targets, checked but left in the form that the user's estimator expects."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from riskcert.errors import InputError, RiskcertError, bad_argument
from riskcert.samples import batches
from riskcert.samples.numbered import Samples
from riskcert.samples.sources import as_samples

Labelled = tuple[Any, NDArray[Any]]


class DataError(InputError, TypeError):
    """scikit-learn refused the data. Its callers expect a ValueError or a TypeError."""


@contextmanager
def as_input_errors() -> Iterator[None]:
    """Raise scikit-learn's complaints about the data as our own, in the same words."""
    try:
        yield
    except RiskcertError:
        raise
    except (ValueError, TypeError) as error:
        raise DataError(str(error)) from error


def labelled_samples(
    data: Any,
    *,
    classify: bool,
    several: bool = False,
    columns: Sequence[str] | None = None,
    **options: Any,
) -> Samples:
    """Number a pair ``(X, y)`` as samples. The ``options`` are those of `as_samples`.

    A frame that has the named ``columns`` is put in their order.
    """
    X, y = pair_of("The samples", data)
    pair = batches.in_order(X, columns), y
    return as_samples(as_labelled(*pair, classify=classify, several=several), **options)


def pair_of(name: str, data: Any) -> tuple[Any, Any]:
    """Return ``data``, which must be a pair ``(X, y)``."""
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise bad_argument(name, "a pair (X, y)", data)
    return data[0], data[1]


def as_labelled(X: Any, y: Any, *, classify: bool, several: bool = False) -> Labelled:
    """Return rows that can be indexed, and a label or a finite number for each.

    With ``several``, ``y`` may also be a matrix, with several targets for each row.
    """
    if y is None:
        raise InputError("This requires y to be passed, but the target y is None.")
    with as_input_errors():
        X, y = batches.from_arrow(X), batches.from_arrow(y)
        X, table = _as_rows(X), batches.dense(y)
        is_table = several and table.ndim == 2 and table.shape[1] > 1
        y = table if is_table else column_or_1d(y, warn=True)
        if classify and y.dtype == object:
            _require_text(y)
        y = y if classify else y.astype(float, copy=False)
        assert_all_finite(y, input_name="y")
        if classify:
            check_classification_targets(y)
    if (rows := batches.count(X)) != len(y):
        raise InputError(f"X has {rows:,} rows, but y has {len(y):,}.")
    return X, y


def _require_text(labels: NDArray[Any]) -> None:
    for (row, *_), label in np.ndenumerate(labels):
        if not isinstance(label, str):
            raise InputError(
                f"Unknown label type: row {row} of y holds {label!r}. Labels must be all text or "
                "an array of whole numbers, with none missing."
            )


def _as_rows(X: Any) -> Any:
    """Return ``X`` in a form from which rows can be selected, changed as little as possible."""
    if isinstance(X, batches.WithSubgroups):
        labels = X.subgroups if hasattr(X.subgroups, "shape") else np.array(X.subgroups, object)
        return batches.WithSubgroups(_as_rows(X.rows), np.asarray(labels))
    if isinstance(X, list | tuple):
        are_documents = any(isinstance(row, str | bytes | Mapping) for row in X[:1])
        if are_documents or len(set(map(np.size, X))) > 1:
            return list(X)
        array = np.asarray(X)
        return np.array(X, dtype=object) if array.dtype.kind in "SU" else array
    if batches.is_sparse(X):
        return X.tocsr()
    if hasattr(X, "shape") and hasattr(X, "__getitem__"):
        return X
    if hasattr(X, "__array__"):
        return np.asarray(X)
    raise bad_argument("X", "an array, a sparse matrix, a data frame or a list of rows", X)
