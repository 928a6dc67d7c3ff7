"""The training rows as a solver sees them: through their kernel."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Self

import numpy as np

from riskcert.arrays import Floats
from riskcert.errors import InputError
from riskcert.samples.batches import Indices
from riskcert.svm.kernels import (
    Kernel,
    Points,
    blocks,
    refuse_coupled_kernel,
    refuse_indefinite_matrix,
)

# What we allow for rounding in a sum, as a share of the sum of its terms' sizes.
ROUNDING = 4 * float(np.finfo(np.float64).eps)
# libsvm computes only the columns that it needs, but each entry costs it several times more. So the
# whole matrix pays where it is small for each program that it serves, or the rows are long.
_ENTRIES_PER_PROGRAM = 400_000
_MANY_COLUMNS = 100
# Under this share of a row of the matrix, picking entries beats reading all of it.
_SMALL_SHARE = 0.15
# libsvm keeps kernel values in float32, which holds the square of this length.
_LONGEST = 1e18


@dataclass(frozen=True)
class Gram:
    """The kernel between training rows, whole or computed on demand.

    Attributes:
        points: All the training rows.
        matrix: Their whole kernel matrix, if it has been computed.
        rows: Which of them this Gram matrix is about.
        lengths: Each row's length in feature space, √K(x, x).
        rounding: How far rounding moves each row in feature space.
    """

    kernel: Kernel
    points: Points
    matrix: Floats | None
    rows: Indices
    lengths: Floats
    rounding: Floats

    @classmethod
    def of(cls, kernel: Kernel, points: Points) -> Self:
        """Return the Gram matrix of ``points``, or refuse a kernel that the theory excludes."""
        matrix = _custom_matrix(kernel, points) if kernel.is_custom else None
        with np.errstate(over="ignore", invalid="ignore"):
            lengths = kernel.lengths(points) if matrix is None else np.abs(matrix.diagonal()) ** 0.5
            rounding = ROUNDING * lengths * kernel.rounding_factor(points)
        if not max(rounding.max(), lengths.max()) < _LONGEST:
            raise InputError("The kernel overflows on these rows. Scale the features.")
        return cls(kernel, points, matrix, np.arange(len(lengths)), lengths, rounding)

    def __len__(self) -> int:
        return len(self.lengths)

    def among(self, rows: Indices) -> "Gram":
        """Return the Gram matrix of these ascending rows."""
        own = self.rows[rows], self.lengths[rows], self.rounding[rows]
        return Gram(self.kernel, self.points, self.matrix, *own)

    def cached(self, megabytes: float, programs: float = 1) -> Self:
        """Return it with the whole matrix, if that fits in ``megabytes`` and saves time.

        A program with few support vectors counts as a fraction of one.
        """
        entries, columns = len(self) ** 2, self.points.shape[1] * min(programs, 1)
        pays = entries <= _ENTRIES_PER_PROGRAM * programs or columns >= _MANY_COLUMNS
        if self.matrix is not None or not pays or 8 * entries > megabytes * 2**20:
            return self
        return replace(self, matrix=self.kernel.against(self.points)(self.points))

    def block(self, rows: Indices) -> Floats:
        """Return a new array of the kernel between these rows."""
        rows = self.rows[rows]
        if self.matrix is not None:
            return _entries(self.matrix, rows, rows)
        points = self.points[rows]
        return self.kernel.against(points)(points)

    def times(self, coefficients: Floats) -> tuple[Floats, float]:
        """Return Σⱼ aⱼ K(xⱼ, x) at each row x, and its rounding error per unit of x's length.

        The error is measured from a function that is within ``rounding @ |a|`` of that sum.
        """
        if self.kernel.kind == "linear":
            weights = coefficients @ self.own_points
            return self.own_points @ weights, ROUNDING * float(np.linalg.norm(weights))
        noise = float(self.rounding @ np.abs(coefficients))
        (places,) = coefficients.nonzero()
        rows, used = self.rows[places], coefficients[places]
        if len(rows) == 0:
            return np.zeros(len(self)), noise
        if self.matrix is None:
            kernel_with = self.kernel.against(self.points[rows])
            parts = blocks(len(self), len(rows))
            return np.concatenate([kernel_with(self.own_points[p]) @ used for p in parts]), noise
        if len(self) < _SMALL_SHARE * len(self.matrix):
            return used @ _entries(self.matrix, rows, self.rows), noise
        parts = blocks(len(rows), len(self.matrix), least=1)
        return reduce(add, (used[p] @ self.matrix[rows[p]] for p in parts))[self.rows], noise

    def times_extended(self, coefficients: Floats, places: Indices) -> tuple[Floats, float]:
        """Return the sums of `times` at a few rows, and their error, for the dense RBF kernel.

        They are computed in NumPy's long double, which on some processors is only float64.
        """
        (used,) = coefficients.nonzero()
        vectors, weights = self.own_points[used].astype(np.longdouble), coefficients[used]
        sums = [
            np.sum(weights * np.exp(-self.kernel.gamma * np.square(vectors - point).sum(axis=1)))
            for point in self.own_points[places]
        ]
        finer = float(np.finfo(np.longdouble).eps / np.finfo(np.float64).eps)
        return np.array(sums, np.float64), finer * float(self.rounding @ np.abs(coefficients))

    @cached_property
    def own_points(self) -> Points:
        """The points of ``rows``."""
        return self.points if len(self) == self.points.shape[0] else self.points[self.rows]


def _entries(matrix: Floats, rows: Indices, columns: Indices) -> Floats:
    return matrix.take(rows[:, None] * len(matrix) + columns)


def _custom_matrix(kernel: Kernel, points: Points) -> Floats:
    if callable(kernel.kind):
        refuse_coupled_kernel(kernel, points)
        matrix = np.ascontiguousarray(kernel.against(points)(points))
    elif points.shape[0] == points.shape[1]:
        matrix = points
    else:
        raise InputError(f"A precomputed kernel must be a square matrix; got {points.shape}.")
    refuse_indefinite_matrix(matrix)
    return matrix
