"""Noticing when users' code changes a parameter or a constant, which the model would not show.

Constraints are built first and evaluated later. If a scenario reaches them through a value that is
set on the side, all of them are evaluated at whichever scenario came last.
"""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import cvxpy as cp
import numpy as np

from riskcert.errors import UnsoundError
from riskcert.samples.batches import is_sparse
from riskcert.scenario.cvx.stated import value_of


class Snapshot:
    """The values that some parameters and constants had when they were first seen."""

    def __init__(self, leaves: Iterable[Any] = ()) -> None:
        self._first: dict[int, tuple[Any, Any]] = {}
        self.add(leaves)

    def add(self, leaves: Iterable[Any]) -> None:
        """Keep the values of new ``leaves``, and refuse known ones whose value has changed."""
        for leaf in leaves:
            if id(leaf) not in self._first:
                self._first[id(leaf)] = leaf, copy.copy(value_of(leaf))
            elif not are_equal(self._first[id(leaf)][1], value_of(leaf)):
                raise _changed_error(leaf)

    def require_unchanged(self) -> None:
        """Refuse if any of the values has changed."""
        self.add([leaf for leaf, _ in self._first.values()])

    def restore(self) -> None:
        """Give each leaf, which must be a parameter, its first value again."""
        for leaf, value in self._first.values():
            leaf.save_value(value, sparse_path=True)


@contextmanager
def left_unchanged(*parts: Any) -> Iterator[None]:
    """Refuse a block that changes a parameter or a constant of these objectives or constraints."""
    before = Snapshot(leaf for part in parts for leaf in (*part.parameters(), *part.constants()))
    try:
        yield
    finally:  # Such a change is also the cause of whatever else went wrong.
        before.require_unchanged()


def are_equal(one: Any, other: Any) -> bool:
    """Return whether two values, dense or sparse, hold the same numbers."""
    if one is None or other is None:
        return one is other
    if np.shape(one) != np.shape(other):
        return False
    if is_sparse(one) or is_sparse(other):
        return bool((one != other).sum() == 0)
    return np.array_equal(one, other) or np.array_equal(one, other, equal_nan=True)


def _changed_error(leaf: Any) -> UnsoundError:
    which = f"the parameter {leaf.name()}" if isinstance(leaf, cp.Parameter) else "a cp.Constant"
    return UnsoundError(
        f"The value of {which} changed while the callable ran, so scenarios would not be judged "
        "by their own numbers. Put the scenario itself into the constraints, as in `z <= x`, and "
        "set parameters before solving."
    )
