"""From whatever the user holds to numbered samples."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskcert.errors import FileError, InputError, UnsoundError
from riskcert.samples import batches
from riskcert.samples.batches import Batch, is_a
from riskcert.samples.numbered import Grouped, InMemory, Samples
from riskcert.samples.stored import OnDask, Stored
from riskcert.samples.workers import jobs_for


@dataclass(frozen=True)
class InFileOrder:
    """A Polars lazy frame that only scans files and selects columns, so its row order is fixed."""

    frame: Any


def as_samples(
    data: Batch, *, groups: ArrayLike | None = None, n_jobs: int | None = None
) -> Samples:
    """Number the user's ``data`` as samples.

    Args:
        data: A batch; Dask arrays or frames, or memory-mapped arrays, alone or in a tuple or dict;
            or the path of a Parquet file or folder, which is read as Polars frames.
        groups: One label for each row, if whole groups are the independent samples.
        n_jobs: How many joblib workers score blocks. Dask data uses Dask's scheduler instead.
    """
    if isinstance(data, Samples):
        return data
    data = batches.map_leaves(_indexable, data)
    n_jobs = jobs_for(data, n_jobs)
    leaves = batches.leaves(data)
    on_dask = any(hasattr(type(leaf), "__dask_graph__") for leaf in leaves)
    lazy = any(is_a(leaf, "polars", "LazyFrame") for leaf in leaves)
    if groups is not None:
        if on_dask or lazy:
            raise InputError("groups needs data in memory. Or store each group as one row.")
        return Grouped(data, groups, n_jobs)
    if on_dask:
        return OnDask(data, n_jobs)
    if lazy or any(isinstance(leaf, np.memmap) for leaf in leaves):
        return Stored(data, n_jobs)
    return InMemory(data, n_jobs)


def _indexable(leaf: Any) -> Any:
    if isinstance(leaf, str | os.PathLike):
        return _parquet(leaf)
    if isinstance(leaf, InFileOrder):
        return leaf.frame
    if is_a(leaf, "polars", "LazyFrame"):
        raise UnsoundError(
            "A lazy frame may give its rows in another order at each reading. Collect it, or write "
            "it with sink_parquet and pass the path."
        )
    if batches.is_sparse(leaf):
        return leaf.tocsr()
    return list(leaf) if isinstance(leaf, range) else leaf


def _parquet(path: str | os.PathLike[str]) -> Any:
    import polars as pl

    try:
        frame = pl.scan_parquet(os.fspath(path))
        frame.collect_schema()
    except (OSError, pl.exceptions.PolarsError) as error:
        raise FileError(f"Cannot read {path} as a Parquet data set: {error}") from error
    return frame
