"""The private table as samples. Every check here is of its format, and none of its rows."""

import os
import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from operator import iadd
from typing import Any, NamedTuple, TypeVar

import numpy as np

from riskcert.errors import FileError, InputError, Job, RiskcertError
from riskcert.private.silence import silenced
from riskcert.private.values import NESTED_GROUPS, column_at, has_width, identities
from riskcert.samples import Samples, as_samples
from riskcert.samples.batches import Batch, Indices, column_names, is_a, is_frame, is_sparse
from riskcert.samples.block import Block
from riskcert.samples.sources import InFileOrder, scan_parquet
from riskcert.samples.stored import DATA_CHANGES
from riskcert.samples.workers import worker_count

T = TypeVar("T")

_UNEVEN = "X, y and groups must have the same number of rows."
# Any other error may quote a cell, even one of ours from a step that the user wrote.
_SAFE_MESSAGES = (_UNEVEN, NESTED_GROUPS, DATA_CHANGES)
_SHUFFLING = re.compile("[Ss]huffle|Merge|Join|SortValues|SetIndex|DropDuplicates|groupby")
# How Dask names the steps of its readers of text: in a frame, and fused into an array's tasks.
_TEXT_READER = re.compile("read-csv-|read_json_")
_FUSED_TEXT_READER = re.compile(r"\('read-(\w+-)*values-|read_json_")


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


class _Rows(NamedTuple):
    samples: Samples
    groups: list[Hashable] | None


class Inputs:
    """What ``fit`` was given. A lazy source is not read until its rows are asked for.

    Ask only after the charge: reading runs other people's code, which one row can make fail.
    """

    def __init__(self, X: Any, y: Any, groups: Any, n_jobs: int | None) -> None:
        """Check the format. In a frame, ``y`` and ``groups`` may name columns."""
        path = X if isinstance(X, str | os.PathLike) else None
        X = _as_rows(X) if path is None else _with_named_index(path, y, groups)
        _require_one_order(X, y, groups)
        _refuse_text_readers(X, y, groups)
        worker_count(n_jobs)
        self._batch = X if isinstance(y, str) else (X, _as_column("y", y))
        named = isinstance(groups, str | None)
        self._groups = groups if named else _as_column("groups", groups, flat=True)
        self._n_jobs, self._path = n_jobs, path
        self._is_lazy = not all(map(_is_in_memory, (X, y, groups)))
        if is_a(X, "polars", "LazyFrame"):
            as_samples(X)  # Refuses it, unread.
        if isinstance(X, InFileOrder):
            X = X.frame.clear().collect()
        self.layout = _layout(X, y, groups)
        self.is_grouped = groups is not None
        self.on_dask = any(map(_is_dask, (X, y)))
        if not self._is_lazy:
            _ = self._rows  # No row can fail here, and unequal lengths should cost nothing.

    @property
    def count(self) -> int:
        """The number of rows."""
        return len(self._rows.samples)

    @property
    def groups(self) -> list[Hashable] | None:
        """Each row's group, which is None where it has none."""
        return self._rows.groups

    def fold(self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """Return the results of ``visit`` on each block, merged."""
        return self._read(partial(self._rows.samples.fold, visit, merge))

    @cached_property
    def _rows(self) -> _Rows:
        return self._read(partial(_number_rows, self._batch, self._groups, self._n_jobs))

    def _read(self, reading: Callable[[], T]) -> T:
        """Return what ``reading`` does, and hide all that a lazy source says of its cells."""
        if not self._is_lazy:
            return reading()
        try:
            with silenced():
                return reading()
        except Exception as error:
            if isinstance(error, RiskcertError) and str(error) in _SAFE_MESSAGES:
                raise
            source = "the rows" if self._path is None else f"{self._path} as a Parquet data set"
        # Raised out here, so that it does not hold the first error as its context.
        raise FileError(
            f"Cannot read {source}. The cause is hidden, since it may quote a private cell, and "
            "the fit stays charged. Try the same reading on made-up rows."
        )


def _number_rows(batch: Batch, groups: Any, n_jobs: int | None) -> _Rows:
    samples = _samples(batch, n_jobs)
    if groups is None:
        return _Rows(samples, None)
    if isinstance(groups, str):
        labels = samples.fold(partial(_named_identities, groups), iadd)
    else:
        labels = identities(groups)
    if len(labels) != len(samples):
        raise InputError(_UNEVEN)
    return _Rows(samples, labels)


def over_rows(function: Callable[[Batch], Indices], X: Any, n_jobs: int | None = None) -> Indices:
    """Return ``function`` of each block of ``X``, joined in order."""
    samples = as_samples(_as_rows(X), n_jobs=n_jobs)
    return np.concatenate(samples.fold(lambda block: [function(block.batch)], iadd))


def stored_rows(path: str | os.PathLike[str], *, with_index: bool = False) -> InFileOrder:
    """Return Parquet data. The values in folder names are text, whatever other folders hold."""
    with hiding_cells(path, FileError):
        return InFileOrder(scan_parquet(path, text_partitions=True, with_index=with_index))


def _with_named_index(path: str | os.PathLike[str], *named: Any) -> InFileOrder:
    """Return Parquet data, and those levels of its pandas index that are ``named``."""
    import polars as pl

    columns = stored_rows(path).frame.collect_schema().names()
    frame = stored_rows(path, with_index=True).frame
    wanted = {*columns, *(name for name in named if isinstance(name, str))}
    unwanted = [name for name in frame.collect_schema().names() if name not in wanted]
    return InFileOrder(frame.drop(pl.selectors.by_name(unwanted)) if unwanted else frame)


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


def _refuse_text_readers(*given: Any) -> None:
    if any(_reads_text(data) for data in given if _is_dask(data)):
        raise InputError(
            "Dask's readers of text guess the types, and stop at a row that does not fit. That "
            "would reveal the row. Store the table as Parquet, or declare it for ",
            Job("private", "riskcert.tables.read_declared"),
            ".",
        )


def _reads_text(data: Any) -> bool:
    if is_a(data, "dask.dataframe", "DataFrame", "Series", "Index"):
        steps = list(data.expr.walk())
        delayed = (part for step in steps for part in step.operands if _is_delayed(part))
        names = [*(step._name for step in steps), *(str(part.key) for part in delayed)]
        return any(map(_TEXT_READER.match, names))
    tasks = data.__dask_graph__().items()
    return any(_FUSED_TEXT_READER.match(str(key)) and callable(task) for key, task in tasks)


def _is_delayed(operand: Any) -> bool:
    return is_a(operand, "dask.delayed", "Delayed")


def _is_in_memory(data: Any) -> bool:
    is_plain = isinstance(data, str | list | tuple | range | np.ndarray | None)
    return is_plain or is_frame(data) or is_sparse(data)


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
