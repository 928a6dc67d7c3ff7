"""From whatever the user holds to numbered samples, and to those that a certificate may count."""

import copy
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from riskcert.certificate.record import Per
from riskcert.errors import FileError, InputError, Option, UnsoundError, bad_argument
from riskcert.formats.parquet import find_index_columns, find_odd_zone
from riskcert.samples import batches
from riskcert.samples.batches import Batch, is_a
from riskcert.samples.datasets import dataset_rows, is_dataset
from riskcert.samples.numbered import Grouped, InMemory, Samples
from riskcert.samples.screen.excerpts import Errors, Source
from riskcert.samples.screen.refusal import refuse_dependent
from riskcert.samples.simulated import Drawn
from riskcert.samples.stored import OnDask, Stored
from riskcert.samples.workers import jobs_for


@dataclass(frozen=True)
class InFileOrder:
    """A Polars lazy frame that only scans files and selects columns, so its row order is fixed."""

    frame: Any


def as_samples(
    data: Batch, *, groups: ArrayLike | None = None, per: Per = "group", n_jobs: int | None = None
) -> Samples:
    """Return the user's ``data`` as numbered samples.

    Args:
        data: A batch; Dask arrays or frames, or memory-mapped arrays, alone or in a tuple or dict;
            or the path of a Parquet file or folder, which is read as Polars frames.
        groups: One label for each row, if whole groups are the independent samples.
        per: With groups, ``"row"`` makes claims about a random row of a new group, and not any row.
        n_jobs: How many joblib workers score blocks. Dask data uses Dask's scheduler instead.
    """
    if isinstance(data, Drawn):
        if groups is not None:
            raise InputError(Option("groups"), " needs data in memory. Draw each group as one row.")
        data = copy.copy(data)
        data.n_jobs = n_jobs or data.n_jobs
    if isinstance(data, Samples):
        return data
    if not isinstance(per, str) or per not in get_args(Per):
        raise bad_argument("per", '"group" or "row"', per)
    if per == "row" and groups is None:
        raise InputError(
            Option("per", "row"), " is about a row of a new group, so it needs ", Option("groups")
        )
    path = data if isinstance(data, str | os.PathLike) else None
    data = batches.map_leaves(_make_indexable, data)
    n_jobs = jobs_for(data, n_jobs)
    leaves = batches.leaves(data)
    on_dask = any(hasattr(type(leaf), "__dask_graph__") for leaf in leaves)
    lazy = any(is_a(leaf, "polars", "LazyFrame") for leaf in leaves)
    if groups is not None:
        if on_dask or lazy:
            raise InputError(
                Option("groups"), " needs data in memory. Or store each group as one row."
            )
        return Grouped(data, groups, n_jobs, per)
    if on_dask:
        return OnDask(data, n_jobs)
    if lazy or any(isinstance(leaf, np.memmap) for leaf in leaves):
        stored = Stored(data, n_jobs)
        if path is not None:
            dated = scan_parquet(path, with_times=True)
            if dated.collect_schema() != data.collect_schema():
                stored.dated = Stored(dated, n_jobs)
        return stored
    return InMemory(data, n_jobs)


def _make_indexable(leaf: Any) -> Any:
    if isinstance(leaf, str | os.PathLike):
        return _refuse_wide_integers(scan_parquet(leaf))
    if is_a(leaf, "polars", "DataFrame", "Series"):
        return _refuse_wide_integers(leaf)
    if is_dataset(leaf):
        return dataset_rows(leaf)
    if isinstance(leaf, InFileOrder):
        return leaf.frame
    if is_a(leaf, "polars", "LazyFrame"):
        raise UnsoundError(
            "A lazy frame may give its rows in another order at each reading. Collect it, or write "
            "it with sink_parquet and pass the path."
        )
    if batches.is_sparse(leaf):
        return leaf.tocsr()
    return list(leaf) if isinstance(leaf, range) else batches.from_arrow(leaf)


def _refuse_wide_integers(leaf: Any) -> Any:
    """Return a Polars frame or series, unless it has a type that NumPy lacks."""
    is_series = is_a(leaf, "polars", "Series")
    for name, kind in ({leaf.name: leaf.dtype} if is_series else leaf.collect_schema()).items():
        if kind.is_integer() and str(kind).endswith("128"):
            raise InputError(
                f"The column {name!r} holds 128-bit integers, which NumPy lacks. Cast it to Int64, "
                "or to String if it holds identifiers."
            )
    return leaf


def scan_parquet(
    path: str | os.PathLike[str],
    *,
    text_partitions: bool = False,
    with_times: bool = False,
    with_index: bool = False,
) -> Any:
    """Return a lazy frame of a Parquet file, or of a folder's visible files in order of name.

    An index that pandas stored is left out, as it is no part of the samples.

    Args:
        path: Taken literally, never as a pattern.
        text_partitions: Read the values in folder names, such as ``wave=3``, as text. Otherwise
            their type is inferred from all the names. Files may then also differ in their types.
        with_times: Keep an index of dates or times.
        with_index: Keep an index that has a name.
    """
    import polars as pl

    folder = Path(path).expanduser()
    drop_index = partial(_drop_index, with_times=with_times, with_index=with_index)
    try:
        if folder.is_dir():
            return _scan_folder(folder, text_partitions, drop_index)
        return drop_index(pl.scan_parquet(str(folder), glob=False), str(folder))
    except (OSError, ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error)
        if zone := re.search(r"time zone: ('.*?')", reason):
            reason = f"Polars does not know its time zone {zone[1]}. Convert the times to UTC."
        raise FileError(f"Cannot read {path} as a Parquet data set: {reason}") from error


def _drop_index(frame: Any, file: str, with_times: bool, with_index: bool) -> Any:
    """Return the ``frame`` of one ``file`` without the index that pandas stored."""
    import polars as pl

    if zone := find_odd_zone(file):
        raise ValueError(f"time zone: {zone!r}")
    kinds = frame.collect_schema()
    index = [name for name in find_index_columns(file) if name in kinds]
    if with_index:
        index = [name for name in index if name.startswith("__index_level_")]
    dropped = [name for name in index if not (with_times and kinds[name].is_temporal())]
    return frame.drop(pl.selectors.by_name(dropped)) if dropped else frame


def _scan_folder(folder: Path, text_partitions: bool, drop_index: Callable[[Any, str], Any]) -> Any:
    import polars as pl

    files = sorted(map(str, _visible_files(folder)))
    if not files:
        raise FileNotFoundError("the folder has no files.")
    outer = _partition_keys(folder)
    inner = _partition_keys(Path(files[0]).parent.relative_to(folder))
    types = dict.fromkeys(outer + inner, pl.String) if inner and text_partitions else None
    scan = partial(pl.scan_parquet, glob=False, hive_partitioning=bool(inner), hive_schema=types)
    parts = [drop_index(scan(file), file) for file in files]
    schemas = {tuple(part.collect_schema().items()) for part in parts}
    # A file that was written on its own has types that its own rows chose.
    if len(schemas) > 1:
        frame = _join_without_widening(parts) if text_partitions else _join_alike(parts, files)
    else:
        # pandas stores no index where that is a range, so some files may have columns to spare.
        frame = scan(files, extra_columns="ignore", missing_columns="insert")
        frame = frame.select(pl.selectors.by_name(parts[0].collect_schema().names()))
    # Polars also makes columns of the folders above this one.
    frame = frame.drop(set(outer) - set(inner)) if inner else frame
    frame.collect_schema()
    return frame


def _join_alike(frames: list[Any], files: list[str]) -> Any:
    """Return the frames as one, if they differ only in their columns' order and kinds of number."""
    import polars as pl

    def list_kinds(frame: Any) -> set[tuple[str, str]]:
        kinds = frame.collect_schema().items()
        return {(name, "numbers" if kind.is_numeric() else str(kind)) for name, kind in kinds}

    for frame, file in zip(frames, files, strict=True):
        if odd := list_kinds(frame) ^ list_kinds(frames[0]):
            raise pl.exceptions.SchemaError(
                f"{files[0]} and {file} differ in the column {min(odd)[0]!r}, or in its type."
            )
    return pl.concat(frames, how="diagonal_relaxed")


def _join_without_widening(frames: list[Any]) -> Any:
    """Return the frames as one, with each column whose types differ as text.

    A wider numeric type would let one file change the values of another's rows.
    """
    import polars as pl

    def spell_as_text(name: str, kind: Any) -> Any:
        if not (kind.is_numeric() or kind in (pl.Boolean, pl.String, pl.Categorical, pl.Enum)):
            raise pl.exceptions.SchemaError(f"its files differ in the type of {name!r}.")
        column = pl.selectors.by_name(name).as_expr()
        if not kind.is_float():
            return column.cast(pl.String)
        number = column.cast(pl.Float64).fill_nan(None)
        whole = pl.when(number % 1 == 0).then(number.cast(pl.Int128, strict=False))
        return whole.cast(pl.String).fill_null(number.cast(pl.String))

    schemas = [[p for p in each.collect_schema().items() if p[1] != pl.Null] for each in frames]
    kinds = Counter(name for name, _ in set().union(*schemas))
    parts = (
        frame.with_columns(spell_as_text(name, kind) for name, kind in schema if kinds[name] > 1)
        for frame, schema in zip(frames, schemas, strict=True)
    )
    return pl.concat(parts, how="diagonal_relaxed")


def _visible_files(folder: Path) -> Iterator[Path]:
    """Yield the files, but for what tools leave: .DS_Store, _SUCCESS, _temporary/."""
    for entry in folder.iterdir():
        if entry.name.startswith(".") or (entry.name.startswith("_") and "=" not in entry.name):
            continue
        if entry.is_dir():
            yield from _visible_files(entry)
        elif entry.stat().st_size:
            yield entry


def _partition_keys(folder: Path) -> list[str]:
    """Return the columns that a path names, such as wave for a folder wave=3."""
    return [part.partition("=")[0] for part in folder.parts if "=" in part]


def admit(
    data: Batch,
    *,
    groups: ArrayLike | None = None,
    per: Per = "group",
    n_jobs: int | None = None,
    independent: bool = False,
    source: Source | None = None,
    errors: Errors | None = None,
    by: str | int | None = None,
) -> Samples:
    """Return `as_samples` of ``data``, screened for dependence and marked as fit to count.

    Args:
        independent: The user vouches for rows that look dependent. The certificate records that.
        source: The table behind ``data``, whose names, dates and lines the screen then uses.
        errors: A given model's error on each row, if the claim depends on nothing else. The screen
            then judges those in place of the columns.
        by: The name or the position of a column of subgroups, which is a label and no unit.
    """
    if not isinstance(independent, bool | np.bool_):
        raise bad_argument("independent", "True or False", independent)
    samples = as_samples(data, groups=groups, per=per, n_jobs=n_jobs)
    if samples.admission is not None:
        return samples
    if len(samples) == 0:
        raise InputError("There are no samples.")
    if not independent:
        refuse_dependent(samples.for_screen(), source, errors, by)
        if isinstance(samples, Stored) and samples.dated is not None:
            refuse_dependent(samples.dated, source)
    admitted = copy.copy(samples)
    admitted.admission = "vouched" if independent else "screened"
    return admitted
