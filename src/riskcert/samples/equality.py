"""Which rows of one batch are equal, as Python and NumPy compare them.

Content keys tell ``-0.0`` from ``0.0``, and ``(1, 2)`` from ``(1.0, 2.0)``. That is harmless in a
tie-break, but would split a group, or make two copies of a sample look like a counterexample.
"""

from collections.abc import Hashable, Mapping, Set
from datetime import date, timedelta
from numbers import Number
from typing import Any

import numpy as np

from riskcert.samples import batches
from riskcert.samples.batches import Batch, is_a
from riskcert.samples.keys import Keys, matrices, row_keys

_COMPARED_AS_THEY_ARE = (str, bytes, Number, date, timedelta, np.bool_, np.datetime64)


def equality_keys(batch: Batch) -> Keys:
    """Return keys that equal rows share, all missing values being alike. They hold in one batch."""
    batches.count(batch)
    parts = tuple(_canonical(cells) for leaf in batches.leaves(batch) for cells in matrices(leaf))
    return row_keys(parts or batch)


def _canonical(cells: Any) -> Any:
    if batches.is_sparse(cells):
        cells = cells.copy()
        cells.data = _canonical(cells.data)
    elif cells.dtype.kind == "f":
        cells = np.where(np.isnan(cells), np.nan, cells + 0.0)
    elif cells.dtype.kind == "O":
        codes: dict[Hashable, int] = {}
        coded = [codes.setdefault(_comparable(cell), len(codes)) for cell in cells.flat]
        cells = np.array(coded, np.int64).reshape(cells.shape)
    return cells


def _comparable(cell: Any) -> Hashable:
    if isinstance(cell, _COMPARED_AS_THEY_ARE):
        return cell if cell == cell else None
    if cell is None or is_a(cell, "pandas.api.typing", "NAType"):
        return None
    if isinstance(cell, np.ndarray):
        is_numeric = cell.dtype.kind in "biuf"
        values = int(equality_keys(cell[None])[0]) if is_numeric else _comparable(cell.tolist())
        return cell.shape, values
    if isinstance(cell, list | tuple):
        return tuple(map(_comparable, cell))
    if isinstance(cell, Set | Mapping):
        return frozenset(map(_comparable, cell.items() if isinstance(cell, Mapping) else cell))
    return type(cell).__name__, int(row_keys([cell])[0])
