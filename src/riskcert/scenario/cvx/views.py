"""The forms in which the user's callable may get a batch. CVXPY takes no data frames."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from riskcert.samples import batches
from riskcert.samples.batches import Batch, is_frame

View = Callable[[Batch], Batch]


class _Columns(dict[Any, Any]):
    """A frame's columns as arrays: ``z["a"]``, ``z.a``, or a matrix ``z[["a", "b"]]``."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, list):
            return np.column_stack([self[name] for name in key])
        return super().__getitem__(key)

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def forms_of(batch: Batch) -> list[View]:
    """Return the forms to try, in order: as it is, and then with frames as arrays or columns."""
    others = [_as_arrays, _as_columns] if any(map(is_frame, batches.leaves(batch))) else []
    return [_unchanged, *others]


def copied(view: View, batch: Batch) -> Batch:
    """Return a ``view`` of a copy of ``batch``."""
    return view(deepcopy(batch))


def _unchanged(batch: Batch) -> Batch:
    return batch


def _as_arrays(batch: Batch) -> Batch:
    return batches.map_leaves(lambda leaf: leaf.to_numpy() if is_frame(leaf) else leaf, batch)


def _as_columns(batch: Batch) -> Batch:
    def columns(leaf: Any) -> Any:
        if hasattr(leaf, "columns"):
            return _Columns({name: leaf[name].to_numpy() for name in leaf.columns})
        return _as_arrays(leaf)

    return batches.map_leaves(columns, batch)
