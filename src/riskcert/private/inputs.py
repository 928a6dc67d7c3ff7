"""The private table as samples. Every check here is of its format, and none of its rows."""

import os
import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from operator import iadd
from typing import Any

import numpy as np

from riskcert.errors import FileError, InputError
from riskcert.private.values import column_at, has_width, identities
from riskcert.samples import Samples, as_samples
from riskcert.samples.batches import Batch, Indices, column_names, is_a
from riskcert.samples.block import NO_INDICES, Block
from riskcert.samples.sources import InFileOrder, scan_parquet

_UNEVEN = "X, y and groups must have the same number of rows."
_SHUFFLING = re.compile("[Ss]huffle|Merge|Join|SortValues|SetIndex|DropDuplicates|groupby")


@dataclass(frozen=True)
class BatchLayout:
    """Where the features and the label are in a batch.

    Attributes:
        names: The features' names, if they come in a frame.
        shape: The shape of one row of features, unless they come in a list.
        target: The name of the label's column, if a batch is one frame and not a pair.
    """

    names: tuple[str, ...] | None
    shape: tuple[int, ...] | None
    target: str | None

    def split(self, batch: Batch) -> tuple[Batch, Any]:
        """Return the features and the labels."""
        if self.target is not None:
            return batch[list(self.names or ())], batch[self.target]
        features, labels = batch
        return features, column_at(labels, 0, 1) if len(labels.shape) == 2 else labels


@dataclass(frozen=True, repr=False)
class Inputs:
    """The rows, how to read them, and each row's group (None where it has none)."""

    samples: Samples
    layout: BatchLayout
    groups: list[Hashable] | None
    on_dask: bool


def private_inputs(X: Any, y: Any, groups: Any, n_jobs: int | None) -> Inputs:
    """Return what ``fit`` was given. In a frame, ``y`` and ``groups`` may name columns."""
    X = _as_rows(X)
    _require_one_order(X, y, groups)
    on_dask = any(map(_is_dask, (X, y)))
    samples = _samples(X if isinstance(y, str) else (X, _as_column("y", y)), n_jobs)
    if _is_stored(X):
        nothing = samples.take(NO_INDICES)
        X = nothing if isinstance(y, str) else nothing[0]
    layout = _layout(X, y, groups)
    if groups is None:
        return Inputs(samples, layout, None, on_dask)
    if not isinstance(groups, str):
        labels = identities(_as_column("groups", groups, flat=True))
    else:
        labels = samples.fold(partial(_named_identities, groups), iadd)
    if len(labels) != len(samples):
        raise InputError(_UNEVEN)
    return Inputs(samples, layout, labels, on_dask)


def over_rows(function: Callable[[Batch], Indices], X: Any, n_jobs: int | None = None) -> Indices:
    """Return ``function`` of each block of ``X``, joined in order."""
    samples = as_samples(_as_rows(X), n_jobs=n_jobs)
    return np.concatenate(samples.fold(lambda block: [function(block.batch)], iadd))


def stored_rows(path: str | os.PathLike[str]) -> InFileOrder:
    """Return Parquet data. The values in folder names are text, whatever other folders hold."""
    with hiding_cells(path, FileError):
        return InFileOrder(scan_parquet(path, text_partitions=True))


@contextmanager
def hiding_cells(X: Any, *also: type[Exception]) -> Iterator[None]:
    """Replace an error in reading the path ``X``. It may quote a cell, or a folder named by one."""
    if not isinstance(X, str | os.PathLike):
        yield
        return
    from polars.exceptions import PolarsError

    hidden: tuple[type[Exception], ...] = (OSError, PolarsError, *also)
    try:
        yield
    except hidden:
        raise FileError(f"Cannot read {X} as a Parquet data set.") from None


def _require_one_order(X: Any, y: Any, groups: Any) -> None:
    """Refuse arguments that are matched by position, where Dask does not keep positions.

    One person's rows would then count for other people, or change every other row's label.
    """
    given = (X, y, groups)
    frames = any(is_a(each, "dask.dataframe", "DataFrame", "Series", "Index") for each in given)
    shuffled = any(map(_is_shuffled, given))
    if groups is not None and (frames or shuffled):
        raise InputError("A Dask frame may reorder its rows, so store it as Parquet to use groups.")
    if shuffled and not isinstance(y, str):
        raise InputError(
            "After a merge, a sort, a groupby or a shuffle, Dask orders rows anew at each reading. "
            "Pass one frame, and the name of its column as y."
        )


def _is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def _is_shuffled(data: Any) -> bool:
    if not _is_dask(data):
        return False
    # A frame's expression is what the user wrote. Its graph would depend on the rows.
    if is_a(data, "dask.dataframe", "DataFrame", "Series", "Index"):
        steps = (str(type(step)) for step in data.expr.walk())
    else:
        steps = (str(key) for key in data.__dask_graph__())
    return any(map(_SHUFFLING.search, steps))


def _as_rows(X: Any) -> Batch:
    """Return ``X`` as a batch, without letting NumPy infer a type or a shape from its cells."""
    if isinstance(X, str | os.PathLike):
        return stored_rows(X)
    # An array made of no rows has lost its width, as a list has.
    if isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.shape == (0,)):
        return list(X)
    # Arrow's `columns` are the cells themselves, which would be shown as names.
    if is_a(X, "pyarrow", "Table", "RecordBatch"):
        import polars as pl

        return pl.from_arrow(X)
    if isinstance(X, np.matrix) or (hasattr(X, "__array__") and not hasattr(X, "shape")):
        return np.asarray(X)
    if _is_stored(X) or len(getattr(X, "shape", ())) > 0:
        return X
    raise InputError("X must be an array, a data frame, a list of rows or a Parquet path.")


def _is_stored(X: Any) -> bool:
    return isinstance(X, InFileOrder) or is_a(X, "polars", "LazyFrame")


def frame_names(X: Batch) -> tuple[str, ...] | None:
    """Return a frame's column names as text, and None for anything else."""
    names = column_names(X)
    if names is not None and len(set(names)) < len(names):
        raise InputError("The columns of X must have different names.")
    return names


def _layout(X: Batch, y: Any, groups: Any) -> BatchLayout:
    names = frame_names(X)
    named = [name for name in (y, groups) if isinstance(name, str)]
    for name in named:
        if name not in list(getattr(X, "columns", ())):
            raise InputError(f"X is not a frame with a column named {name!r}.")
    if isinstance(groups, str) and not isinstance(y, str):
        raise InputError("groups may name a column only if y names one too.")
    if names is None:
        return BatchLayout(None, None if isinstance(X, list) else tuple(X.shape[1:]), None)
    if named and names != tuple(X.columns):
        raise InputError("y may name a column only if every column's name is text.")
    features = tuple(name for name in names if name not in named)
    return BatchLayout(features, (len(features),), y if named else None)


def _as_column(name: str, values: Any, *, flat: bool = False) -> Any:
    if isinstance(values, list | tuple | range):
        return np.fromiter(map(_unwrapped, values), object, len(values))
    shape = getattr(values, "shape", ())
    if len(shape) == 1 or (shape[1:] == (1,) and not flat):
        return values
    raise InputError(f"{name} must have one label for each row, or name a column of X.")


def _unwrapped(cell: Any) -> Any:
    return cell[0] if has_width(cell, 1) else cell


def _samples(batch: Batch, n_jobs: int | None) -> Samples:
    try:
        return as_samples(batch, n_jobs=n_jobs)
    except InputError:
        # The original message gives the row counts.
        raise InputError(_UNEVEN) from None


def _named_identities(name: str, block: Block) -> list[Hashable]:
    return identities(block.batch[name])
