"""Refusing kernels for which the program is not convex, or couples its rows."""

import numpy as np
from scipy.linalg import LinAlgError, cho_factor

from riskcert.arrays import Floats
from riskcert.compression import require_rowwise
from riskcert.errors import UnsoundError
from riskcert.svm.kernels import Kernel, Points

_ROWS_PROBED = 32
_ROWS_PER_FACTOR = 4096
_ROUNDING = 1e-12
_WHY = (
    "Training is then not convex, so rows outside the margin can change the model and no "
    "certificate follows from the support vectors. rc.CertifiedClassifier and "
    "rc.CertifiedRegressor can certify any estimator."
)


def refuse_indefinite_kind(kind: object, coef0: float) -> None:
    """Refuse the built-in kernels that are not positive semi-definite."""
    if kind == "sigmoid":
        raise UnsoundError(f"The sigmoid kernel is not positive semi-definite. {_WHY}")
    if kind == "poly" and coef0 < 0:
        raise UnsoundError(
            f"A polynomial kernel with a negative coef0 is not positive semi-definite. {_WHY}"
        )


def refuse_indefinite_matrix(matrix: Floats) -> None:
    """Refuse a kernel matrix that is not symmetric and positive semi-definite.

    A large one is tested on interleaved sets of rows, which keeps the cost linear in their number.
    """
    parts = -(-len(matrix) // _ROWS_PER_FACTOR)
    for part in (matrix[first::parts, first::parts].copy() for first in range(parts)):
        allowance = _ROUNDING * np.abs(part.diagonal()).sum() + np.finfo(float).tiny
        if np.abs(part - part.T).max() > allowance:
            raise UnsoundError(f"The kernel matrix is not symmetric. {_WHY}")
        part.flat[:: len(part) + 1] += allowance
        try:
            cho_factor(part.T, overwrite_a=True, check_finite=False)
        except LinAlgError:
            raise UnsoundError(
                "The kernel matrix is not positive semi-definite (if it should be, compute it in "
                f"float64). {_WHY}"
            ) from None


def refuse_coupled_kernel(kernel: Kernel, points: Points) -> None:
    """Refuse a function that takes a scale or a width from either batch that it is given."""
    few = points[:: points.shape[0] // _ROWS_PROBED + 1]
    require_rowwise(lambda _, batch: kernel.against(few)(batch).sum(axis=1), None, few)
    require_rowwise(lambda _, batch: kernel.against(batch)(few).sum(axis=0), None, few)
