"""Inequalities with one entry, which active-set methods take as bounds at no cost."""

from typing import Any

import numpy as np

from riskcert.scenario.cvx.residuals import Array


class Bounds:
    """The bounds among the rows ``A x <= b``, of which those marked ``equal`` are equalities.

    Attributes:
        lower: Each column's least value.
        upper: Each column's largest value.
        others: A mask of the rows that are left: all but the bounds, and empty rows that hold.
    """

    def __init__(self, A: Any, b: Array, equal: Array, radius: Array) -> None:
        counts = np.diff(A.indptr)
        self._rows = np.flatnonzero((counts == 1) & ~equal)
        self._columns, self._entries = A.indices[A.indptr[self._rows]], A.data[A.indptr[self._rows]]
        self._limits, up = b[self._rows] / self._entries, self._entries > 0
        self.lower, self.upper = -radius, radius.copy()
        np.minimum.at(self.upper, self._columns[up], self._limits[up])
        np.maximum.at(self.lower, self._columns[~up], self._limits[~up])
        self.others = (counts > 1) | equal | ((counts == 0) & (b < 0))

    def duals(self, of_columns: Array, of_others: Array) -> Array:
        """Return the dual of every row, given the columns' (positive at an upper bound)."""
        duals = np.zeros(len(self.others))
        duals[self.others] = of_others
        shares = of_columns[self._columns] / self._entries
        ends = np.where(self._entries > 0, self.upper[self._columns], self.lower[self._columns])
        # A column's dual goes to the first of the rows that give its active bound.
        holding = np.flatnonzero((shares > 0) & (self._limits == ends))
        first = holding[np.unique(self._columns[holding], return_index=True)[1]]
        duals[self._rows[first]] = shares[first]
        return duals
