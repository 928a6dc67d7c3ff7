"""Samples as a matrix of numbers, one point a row."""

import re
from collections.abc import Sequence

import numpy as np

from riskcert.arrays import Floats
from riskcert.compression import scan
from riskcert.errors import InputError
from riskcert.samples import Samples
from riskcert.samples.batches import Batch, column_names, in_order, is_sparse, leaves

# Sums and differences of values up to this stay finite.
LARGEST = 1e300
_TEMPORAL = re.compile("date|time|duration|period", re.IGNORECASE)


def as_points(batch: Batch, columns: Sequence[str] | None = None) -> Floats:
    """Return the rows as points. From a frame, take the named ``columns`` in their order."""
    names = column_names(batch := in_order(batch, columns))
    if names is not None and (missing := [name for name in columns or () if name not in names]):
        raise InputError(f"The region needs the columns {missing}, which the rows lack.")
    parts = [_as_matrix(leaf) for leaf in leaves(batch)]
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def _as_matrix(leaf: Batch) -> Floats:
    try:
        # Converting a frame would silently turn its dates into numbers.
        if dates := [kind for kind in map(str, _column_types(leaf)) if _TEMPORAL.match(kind)]:
            raise TypeError(f"got {dates[0]} values")
        values = np.atleast_1d(leaf.toarray() if is_sparse(leaf) else leaf)
        if values.dtype.kind in "cmM":
            raise TypeError(f"got {values.dtype} values")
        values = np.ma.filled(values.astype(np.float64, copy=False), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"A region needs real numbers in every column: {error}.") from error
    return values.reshape(len(values), int(np.prod(values.shape[1:])))


def _column_types(leaf: Batch) -> set[object]:
    return set(leaf.dtypes) if hasattr(leaf, "columns") else set()


def require_finite(samples: Samples) -> None:
    """Refuse samples with a missing, infinite or huge value, and name the first such cell."""
    unusable = scan(samples, _excess_size, None).ids
    if len(unusable) == 0:
        return
    first = unusable.min(keepdims=True)
    batch = samples.take(first)
    points, names = as_points(batch), column_names(batch)
    row, column = np.argwhere(~(np.abs(points) <= LARGEST))[0]
    raise InputError(
        f"Row {samples.rows(first)[row]} (from 0) holds {points[row, column]} in column "
        f"{repr(names[column]) if names else column}. A region needs a number within "
        f"±{LARGEST:g} in every cell."
    )


def _excess_size(_: None, batch: Batch) -> Floats:
    points = as_points(batch)
    if points.min() >= -LARGEST and points.max() <= LARGEST:
        return np.zeros(len(points))
    excess: Floats = np.abs(points).max(axis=1) - LARGEST
    return excess


def squared_lengths(vectors: Floats) -> Floats:
    """Return the squared length of each row."""
    lengths: Floats = np.einsum("ij,ij->i", vectors, vectors)
    return lengths
