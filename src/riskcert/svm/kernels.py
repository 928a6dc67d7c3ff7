"""Kernel matrices from BLAS products, and the refusal of kernels that the theory excludes."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, cho_factor
from scipy.sparse import issparse
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from riskcert.arrays import Floats
from riskcert.compression import require_rowwise
from riskcert.errors import LearnerError, UnsoundError
from riskcert.samples import batches
from riskcert.samples.workers import one_thread

# A float64 array or CSR matrix, one point a row.
Points = Any

# 1 MB of kernel values, which fit in the processor's cache.
_ENTRIES_PER_BLOCK = 2**17
_LEAST_ROWS_PER_BLOCK = 256
# For fewer multiplications in a block, threads cost more than they save.
_WORK_FOR_THREADS = 10**9
# Above this share of non-zeros, BLAS on an array beats a sparse product.
_DENSE_IS_FASTER = 0.05
# Past this value of gamma·|x|², expanding |x − z|² into products loses too many digits.
_FAR = 1e4
# A user's kernel is tested for coupled rows on this many,
_ROWS_PROBED = 32
# and for definiteness on sets of this many, allowing for rounding of this share of the trace.
_ROWS_PER_FACTOR = 4096
_ROUNDING = 1e-12
_REASON = (
    "Training is then not convex, so rows outside the margin can change the model and no "
    "certificate follows from the support vectors. rc.CertifiedClassifier and "
    "rc.CertifiedRegressor can certify any estimator."
)


@dataclass(frozen=True)
class Kernel:
    """A kernel whose every setting is a number.

    Attributes:
        kind: "linear", "rbf", "poly", "precomputed" or the user's function.
    """

    kind: str | Callable[[Points, Points], Any]
    gamma: float
    degree: int
    coef0: float

    @property
    def is_custom(self) -> bool:
        """Whether the user computes the kernel."""
        return callable(self.kind) or self.kind == "precomputed"

    def against(self, right: Points) -> Callable[[Points], Floats]:
        """Return the function from points to their kernel with ``right``, which it prepares once.

        For a precomputed kernel, ``right`` holds the numbers of training rows.
        """
        if callable(self.kind):
            return lambda left: _call_users_kernel(self.kind, left, right)
        if self.kind == "precomputed":
            return lambda left: left[:, right]
        if self.kind == "rbf":
            return (_sparse_rbf if issparse(right) else _dense_rbf)(self.gamma, right)
        products = _products_with(right)
        return products if self.kind == "linear" else lambda left: self._power(products(left))

    def lengths(self, points: Points) -> Floats:
        """Return √K(x, x) for each point, under a kernel of ours."""
        if self.kind == "rbf":
            return np.ones(points.shape[0])
        squares = row_norms(points, squared=True)
        lengths: Floats = np.sqrt(squares if self.kind == "linear" else self._power(squares))
        return lengths

    def rounding_factor(self, points: Points) -> Floats | float:
        """Return by what factor each point's kernel values are less exact than one product."""
        if self.kind != "rbf":
            return max(self.degree, 1) if self.kind == "poly" else 1.0
        if issparse(points):
            return np.asarray(1 + self.gamma * row_norms(points, squared=True))
        exponents = self.gamma * row_norms(points - _middle(points), squared=True)
        return np.asarray(1 + np.minimum(exponents, _FAR))

    def _power(self, products: Floats) -> Floats:
        products *= self.gamma
        products += self.coef0
        power = np.ones_like(products)
        for _ in range(self.degree):  # Far faster than pow, at the usual degrees.
            power *= products
        return power


def blocks(rows: int, columns: int, least: int = _LEAST_ROWS_PER_BLOCK) -> Iterator[slice]:
    """Cut the rows of a matrix into runs that fit the cache, unless they would be too few."""
    step = max(least, _ENTRIES_PER_BLOCK // columns)
    return (slice(start, start + step) for start in range(0, rows, step))


def threads_for(vectors: Points) -> AbstractContextManager[object]:
    """Allow more threads only if the kernel of ``vectors`` with a block of rows repays them."""
    is_small = math.prod(vectors.shape) * _LEAST_ROWS_PER_BLOCK < _WORK_FOR_THREADS
    return one_thread(when=is_small)


def dense_if_faster(points: Points) -> Points:
    """Return a sparse matrix as an array if it is full enough for BLAS to win."""
    if issparse(points) and points.nnz > _DENSE_IS_FASTER * np.prod(points.shape):
        return points.toarray()
    return points


def dense(points: Points) -> Floats:
    """Return an array of float64, whatever holds the points."""
    return batches.dense(points, np.float64)


def _middle(points: Floats) -> Floats:
    """Return a point near most of ``points``, whatever the outliers."""
    few = np.sort(points[:: len(points) // 32 + 1], axis=0)
    middle: Floats = few[len(few) // 2]
    return middle


def _products_with(right: Points) -> Callable[[Points], Floats]:
    columns = right.T.tocsr() if issparse(right) else right.T
    return lambda left: safe_sparse_dot(left, columns, dense_output=True)


def _dense_rbf(gamma: float, right: Floats) -> Callable[[Points], Floats]:
    # With two more columns on each side, one product gives the whole exponent.
    middle = _middle(right)
    moved = right - middle
    squares = gamma * row_norms(moved, squared=True)
    columns = np.column_stack([2 * gamma * moved, -squares, np.full(len(right), -gamma)]).T
    far = np.flatnonzero(squares > _FAR)

    def rbf(left: Points) -> Floats:
        left = dense(left)
        rows = np.ones((len(left), len(columns)))
        rows[:, -1] = row_norms(np.subtract(left, middle, out=rows[:, :-2]), squared=True)
        exponents: Floats = rows @ columns
        if len(far):
            exponents[:, far] = -gamma * cdist(left, right[far], "sqeuclidean")
        return np.exp(exponents, out=exponents)

    return rbf


def _sparse_rbf(gamma: float, right: Points) -> Callable[[Points], Floats]:
    products = _products_with(2 * gamma * right)
    squares = gamma * row_norms(right, squared=True)

    def rbf(left: Points) -> Floats:
        exponents = products(left)
        exponents -= squares
        exponents -= gamma * row_norms(left, squared=True)[:, None]
        return np.exp(exponents, out=exponents)

    return rbf


def _call_users_kernel(function: Any, left: Points, right: Points) -> Floats:
    shape = (left.shape[0], right.shape[0])
    try:
        matrix = dense(function(*batches.copied((left, right)))).copy()
    except Exception as error:
        raise LearnerError(f"The kernel raised {type(error).__name__}: {error}") from error
    if matrix.shape != shape or not np.isfinite(matrix).all():
        raise LearnerError(
            f"The kernel must return finite numbers of shape {shape}; got shape {matrix.shape}."
        )
    return matrix


def refuse_indefinite_kind(kind: object, coef0: float) -> None:
    """Refuse the built-in kernels that are not positive semi-definite."""
    if kind == "sigmoid":
        raise UnsoundError(f"The sigmoid kernel is not positive semi-definite. {_REASON}")
    if kind == "poly" and coef0 < 0:
        raise UnsoundError(
            f"A polynomial kernel with a negative coef0 is not positive semi-definite. {_REASON}"
        )


def refuse_indefinite_matrix(matrix: Floats) -> None:
    """Refuse a kernel matrix that is not symmetric and positive semi-definite.

    A large one is tested on interleaved sets of rows, which keeps the cost linear in their number.
    """
    parts = -(-len(matrix) // _ROWS_PER_FACTOR)
    for part in (matrix[first::parts, first::parts].copy() for first in range(parts)):
        allowance = _ROUNDING * np.abs(part.diagonal()).sum() + np.finfo(float).tiny
        if np.abs(part - part.T).max() > allowance:
            raise UnsoundError(f"The kernel matrix is not symmetric. {_REASON}")
        part.flat[:: len(part) + 1] += allowance
        try:
            cho_factor(part.T, overwrite_a=True, check_finite=False)
        except LinAlgError:
            raise UnsoundError(
                "The kernel matrix is not positive semi-definite (if it should be, compute it in "
                f"float64). {_REASON}"
            ) from None


def refuse_coupled_kernel(kernel: Kernel, points: Points) -> None:
    """Refuse a function that takes a scale or a width from either batch that it is given."""
    few = points[:: points.shape[0] // _ROWS_PROBED + 1]
    require_rowwise(lambda _, batch: kernel.against(few)(batch).sum(axis=1), None, few)
    require_rowwise(lambda _, batch: kernel.against(batch)(few).sum(axis=0), None, few)
