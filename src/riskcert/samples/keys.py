"""A 64-bit key for each row, from its content alone.

Keys order tied samples and make the fingerprint. Equal values get equal keys whether they come as
integers or floats, dense or sparse, in an array or in a frame. Saved fingerprints depend on every
constant here.
"""

from collections.abc import Hashable, Iterator, Mapping, Set
from datetime import date, timedelta
from functools import lru_cache
from hashlib import blake2b
from numbers import Number, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.samples.batches import Batch, count, is_a, is_frame, is_sparse, leaves

Keys = NDArray[np.uint64]

# Two odd multipliers of the SplitMix64 generator. The first is 2**64 over the golden ratio.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ODD = np.uint64(0xBF58476D1CE4E5B9)
# So many cells are hashed at once, which is 256 KiB and stays in the processor's cache.
_CELLS_AT_ONCE = 2**15
# In a longer column of text it pays to hash each distinct value only once.
_FEW_ROWS = 500
_COMPARED_AS_THEY_ARE = (str, bytes, Number, date, timedelta, np.bool_, np.datetime64)


def row_keys(batch: Batch) -> Keys:
    """Return each row's key: the sum over its cells of a scrambled value times a column weight."""
    keys = np.zeros(count(batch), np.uint64)
    first_column = 0
    for cells in (cells for leaf in leaves(batch) for cells in _matrices_to_hash(leaf)):
        width = cells.shape[1]
        column_numbers = np.arange(first_column + 1, first_column + width + 1, dtype=np.uint64)
        weights = _scramble_twice(column_numbers) | np.uint64(1)  # An odd factor loses no bit.
        first_column += width
        if is_sparse(cells):
            terms = _scramble(_to_bits(cells.data)) * weights[cells.indices]
            keys += np.diff(np.insert(np.cumsum(terms), 0, 0)[cells.indptr])
            continue
        step = max(1, _CELLS_AT_ONCE // max(width, 1))
        for start in range(0, len(keys), step):
            bits = _scramble(_to_bits(cells[start : start + step]))
            keys[start : start + step] += np.einsum("ij,j->i", bits, weights)
    return _scramble_twice(keys)


def tie_to_positions(keys: Keys, positions: NDArray[np.int64]) -> Keys:
    """Return keys that depend on their positions too, so that their sum identifies a sequence."""
    return _scramble_twice(keys + (positions + 1).astype(np.uint64) * _GOLDEN)


def _scramble(bits: Keys) -> Keys:
    """Return the bits mixed, one to one. 0 stays 0, so that a sparse matrix can skip its zeros."""
    mixed = bits >> np.uint64(32)
    mixed ^= bits
    mixed *= _ODD
    mixed ^= mixed >> np.uint64(29)
    return mixed


def _scramble_twice(bits: Keys) -> Keys:
    return _scramble(_scramble(bits) * _GOLDEN)


def matrices(leaf: Any) -> Iterator[Any]:
    """Yield the cells of ``leaf``, from left to right, as matrices with one row for each row."""
    if is_sparse(leaf):
        yield leaf.tocsr()
    elif is_a(leaf, "pandas", "DataFrame"):
        for _, column in leaf.items():
            yield from matrices(column)
    elif is_a(leaf, "polars", "DataFrame"):
        for column in leaf.iter_columns():
            yield from matrices(column)
    elif is_frame(leaf):
        yield from matrices(_column_values(leaf))
    elif is_a(leaf, "torch", "Tensor"):
        tensor = leaf.detach().cpu()
        yield from matrices((tensor.double() if tensor.is_floating_point() else tensor).numpy())
    elif isinstance(leaf, list):
        yield np.fromiter(leaf, object, len(leaf))[:, None]
    elif (array := np.asarray(leaf)).dtype.names:
        for name in array.dtype.names:
            yield from matrices(array[name])
    elif array.dtype.kind == "c":
        yield from (*matrices(array.real), *matrices(array.imag))
    else:
        yield array.reshape(len(array), int(np.prod(array.shape[1:])))


def _matrices_to_hash(leaf: Any) -> Iterator[Any]:
    """As `matrices`, but a long Polars column of text comes as its hashes, in a float's bits."""
    if is_a(leaf, "polars", "DataFrame"):
        for column in leaf.iter_columns():
            yield from _matrices_to_hash(column)
    elif is_a(leaf, "polars", "Series") and str(leaf.dtype) == "String" and len(leaf) > _FEW_ROWS:
        distinct = leaf.unique()
        bits = np.fromiter(map(_object_to_bits, distinct.to_list()), np.uint64, len(distinct))
        yield leaf.replace_strict(distinct, bits).to_numpy().view(np.float64)[:, None]
    else:
        yield from matrices(leaf)


def _column_values(column: Any) -> Any:
    values = column.to_numpy()
    # One missing cell turns a column of integers into floats, which would round the large ones.
    widened = values.dtype.kind == "f" and "float" not in str(column.dtype).lower()
    if widened and values.ndim == 1 and np.any(np.abs(values) >= 2.0**53):
        return column.to_list()
    return values


def _to_bits(cells: NDArray[Any]) -> Keys:
    """Return 64 bits for each cell: those of a number as a float, or else a hash."""
    if cells.dtype.kind in "mM":
        cells = cells.astype(np.int64)
    if cells.dtype.kind not in "biuf":
        bits = np.fromiter(map(_object_to_bits, cells.ravel().tolist()), np.uint64, cells.size)
        return bits.reshape(cells.shape)
    floats = cells.astype(np.float64, copy=False)
    if cells.dtype.kind == "f" or cells.dtype.itemsize < 8:
        return floats.view(np.uint64)
    # Integers past 2**53, such as seeds, differ in bits that a float drops.
    dropped = np.where(np.abs(floats) > 2.0**53, cells & 0xFFFF, 0).astype(np.uint64)
    return floats.view(np.uint64) + dropped * _GOLDEN


def _object_to_bits(value: object) -> int:
    if isinstance(value, str):
        return _hash_text(value)
    if value is None or is_a(value, "pandas.api.typing", "NAType"):
        value = np.nan
    if isinstance(value, Real) and (number := np.array([value])).dtype != object:
        return int(_to_bits(number)[0])
    import joblib

    return _hash_text(joblib.hash(value))


@lru_cache(maxsize=2**14)
def _hash_text(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest())


def equality_keys(batch: Batch) -> Keys:
    """Return keys that equal rows share as Python and NumPy compare them, within this batch alone.

    `row_keys` tells ``-0.0`` from ``0.0``, and ``(1, 2)`` from ``(1.0, 2.0)``. That is harmless in
    a tie-break, but would split a group, or make two copies of a sample look like a counterexample.
    Here all missing values are equal too.
    """
    count(batch)  # Refuses what is no batch.
    parts = tuple(_normalize(cells) for leaf in leaves(batch) for cells in matrices(leaf))
    return row_keys(parts or batch)


def _normalize(cells: Any) -> Any:
    """Return a matrix in which equal cells have the same bits."""
    if is_sparse(cells):
        cells = cells.copy()
        cells.data = _normalize(cells.data)
    elif cells.dtype.kind == "f":
        cells = np.where(np.isnan(cells), np.nan, cells + 0.0)
    elif cells.dtype.kind == "O":
        codes: dict[Hashable, int] = {}
        coded = [codes.setdefault(_to_hashable(cell), len(codes)) for cell in cells.flat]
        cells = np.array(coded, np.int64).reshape(cells.shape)
    return cells


def _to_hashable(cell: Any) -> Hashable:
    """Return a dictionary key that equal objects share. It is None for a missing value."""
    if isinstance(cell, _COMPARED_AS_THEY_ARE):
        return cell if cell == cell else None
    if cell is None or is_a(cell, "pandas.api.typing", "NAType"):
        return None
    if isinstance(cell, np.ndarray):
        is_numeric = cell.dtype.kind in "biuf"
        values = int(equality_keys(cell[None])[0]) if is_numeric else _to_hashable(cell.tolist())
        return cell.shape, values
    if isinstance(cell, list | tuple):
        return tuple(map(_to_hashable, cell))
    if isinstance(cell, Set | Mapping):
        return frozenset(map(_to_hashable, cell.items() if isinstance(cell, Mapping) else cell))
    return type(cell).__name__, int(row_keys([cell])[0])
