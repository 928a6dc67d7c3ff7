"""Counting, selecting and joining rows, whatever holds them.

A batch is an array, a sparse matrix, a tensor, a data frame or a list, or a tuple or dict of those.
Its first axis is the row.
"""

import copy
import math
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from riskcert.errors import InputError, Option, bad_argument

Batch = Any
Indices = NDArray[np.int64]

_IMMUTABLE = {str, int, float, bool, type(None)}


class WithSubgroups(NamedTuple):
    """``rows`` for a model, and beside them the ``subgroups``: a label that it never sees."""

    rows: Any
    subgroups: Any


def is_a(value: object, module: str, *names: str) -> bool:
    """``isinstance`` for a library that we need not import: its objects cannot exist before it."""
    if type(value) is np.ndarray or (library := sys.modules.get(module)) is None:
        return False
    return isinstance(value, tuple(getattr(library, name) for name in names))


def is_sparse(value: object) -> bool:
    """Return whether ``value`` is a SciPy sparse matrix or array."""
    return is_a(value, "scipy.sparse", "spmatrix", "sparray")


def is_frame(value: object) -> bool:
    """Return whether ``value`` is a pandas or Polars frame or series."""
    kinds = "DataFrame", "Series"
    return is_a(value, "pandas", *kinds) or is_a(value, "polars", *kinds)


def dense(value: Any, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Return ``value`` as an array, also if it is sparse."""
    return np.asarray(value.toarray() if is_sparse(value) else value, dtype)


def column_names(batch: Batch) -> tuple[str, ...] | None:
    """Return a frame's column names as text, and None for anything else."""
    if is_a(batch, "pyarrow", "Table", "RecordBatch"):
        return tuple(batch.column_names)
    return tuple(map(str, batch.columns)) if hasattr(batch, "columns") else None


def in_order(batch: Batch, names: Sequence[str] | None) -> Batch:
    """Return the columns ``names`` of a frame that has them all, and anything else as it is."""
    if isinstance(batch, WithSubgroups):
        return batch._replace(rows=in_order(batch.rows, names))
    found = column_names(batch := from_arrow(batch))
    if found is None or names is None or found == tuple(names) or not set(names) <= set(found):
        return batch
    labels = dict(zip(found, batch.columns, strict=True))
    return batch[[labels[name] for name in names]]


def from_arrow(leaf: Any) -> Any:
    """Return an Arrow table as a Polars frame, a column as an array, and anything else as it is."""
    if is_a(leaf, "pyarrow", "Table", "RecordBatch"):
        import polars as pl

        return pl.from_arrow(leaf)
    return np.asarray(leaf) if is_a(leaf, "pyarrow", "Array", "ChunkedArray") else leaf


def leaves(batch: Batch) -> list[Any]:
    """Return the arrays, frames and lists inside ``batch``."""
    if isinstance(batch, Mapping):
        return [leaf for key in sorted(batch, key=str) for leaf in leaves(batch[key])]
    if isinstance(batch, tuple):
        return [leaf for part in batch for leaf in leaves(part)]
    return [batch]


def map_leaves(function: Callable[..., Any], *batches: Batch) -> Batch:
    """Apply ``function`` to the matching leaves of ``batches``, and keep their structure."""
    first = batches[0]
    if isinstance(first, Mapping):
        return {key: map_leaves(function, *(batch[key] for batch in batches)) for key in first}
    if isinstance(first, tuple):
        parts = (map_leaves(function, *matching) for matching in zip(*batches, strict=True))
        return getattr(first, "_make", tuple)(parts)
    return function(*batches)


def count(batch: Batch) -> int:
    """Return the number of rows."""
    if type(batch) is np.ndarray and batch.ndim:  # A small solve asks this a hundred times.
        return len(batch)
    lengths = [_length(leaf) for leaf in leaves(batch)]
    if len(set(lengths)) != 1:
        raise InputError(f"Every part of the samples needs the same number of rows; got {lengths}.")
    return lengths[0]


def _length(leaf: Any) -> int:
    if isinstance(leaf, list):
        return len(leaf)
    if is_a(leaf, "polars", "LazyFrame"):
        return int(leaf.select(sys.modules["polars"].len()).collect().item())
    if len(getattr(leaf, "shape", ())) == 0:
        allowed = "an array, a data frame or a list, or a tuple or dict of those"
        if is_a(leaf, "riskcert.samples.records", "Periods"):
            raise InputError(
                "Periods are no samples as they are. Pass their .scenarios, or their .rows with ",
                Option("groups"),
                " set to their .groups.",
            )
        raise bad_argument("samples", allowed, leaf)
    return int(leaf.shape[0])


def take(batch: Batch, rows: Indices | slice) -> Batch:
    """Return the given rows, in the given order."""
    numbers = rows if isinstance(rows, np.ndarray) and rows.dtype.kind == "i" else None

    def from_leaf(leaf: Any) -> Any:
        if isinstance(leaf, list) and not isinstance(rows, slice):
            return [leaf[row] for row in rows]
        if numbers is not None and type(leaf) is np.ndarray and leaf.flags.c_contiguous:
            return leaf.take(numbers, axis=0)  # Several times as fast as indexing, for short rows.
        return getattr(leaf, "iloc", leaf)[rows]

    return map_leaves(from_leaf, batch)


def copied(batch: Batch) -> Batch:
    """Return a copy that shares no memory with ``batch``, for a user's function to do as it likes.

    A function may write to its argument in a rare branch, which no trial call would show. So every
    call of users' code gets such a copy.
    """
    return map_leaves(_copy_leaf, batch)


def holds_objects(leaf: Any) -> bool:
    """Return whether a list, an array or a frame holds things that can be changed in place."""
    if is_a(leaf, "pandas", "DataFrame"):
        places = np.flatnonzero(leaf.dtypes == np.dtype(object))
        return any(holds_objects(leaf.iloc[:, place]) for place in places)
    if is_a(leaf, "pandas", "Series") and leaf.dtype == object:
        leaf = leaf.to_numpy()
    if isinstance(leaf, np.ndarray) and leaf.dtype == object:
        leaf = leaf.ravel().tolist()
    return isinstance(leaf, list) and not set(map(type, leaf)) <= _IMMUTABLE


def _copy_leaf(leaf: Any) -> Any:
    if is_a(leaf, "torch", "Tensor"):
        return leaf.clone()
    if isinstance(leaf, np.ndarray | list) and not holds_objects(leaf):
        return copy.copy(leaf)
    if is_a(leaf, "pandas", "DataFrame", "Series") and holds_objects(leaf):
        # pandas' own deep copy shares the lists and arrays in its cells.
        return pickle.loads(pickle.dumps(leaf))
    return copy.deepcopy(leaf)


def concatenate(batches: Sequence[Batch]) -> Batch:
    """Return the rows of all ``batches``, in order."""
    return map_leaves(_join, *batches)


def _join(*parts: Any) -> Any:
    first = parts[0]
    if isinstance(first, list):
        return [row for part in parts for row in part]
    if is_sparse(first):
        return sys.modules["scipy.sparse"].vstack(parts, format="csr")
    for library in ("pandas", "polars"):
        if is_a(first, library, "DataFrame", "Series"):
            return sys.modules[library].concat(list(parts))
    if is_a(first, "torch", "Tensor"):
        return sys.modules["torch"].cat(parts)
    return np.concatenate(parts)


def width(batch: Batch) -> int:
    """Return how many columns there are, the empty ones of a sparse matrix included."""
    return sum(
        leaf.shape[1] if is_sparse(leaf) else numbers_per_row(leaf) for leaf in leaves(batch)
    )


def numbers_per_row(batch: Batch) -> int:
    """Return about how many values one row holds."""

    def in_leaf(leaf: Any) -> int:
        if is_sparse(leaf):
            return int(leaf.nnz // max(leaf.shape[0], 1))
        if is_a(leaf, "polars", "LazyFrame"):
            return len(leaf.collect_schema())
        return int(math.prod(getattr(leaf, "shape", ())[1:]))

    return max(1, sum(map(in_leaf, leaves(batch))))
