"""Rough solutions to start from: libsvm's or liblinear's, through scikit-learn, in bounded time."""

import threading
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning

from riskcert.arrays import Floats
from riskcert.errors import SolverError
from riskcert.process import warnings_ignored
from riskcert.svm.gram import Gram
from riskcert.svm.hinges import HingeProgram
from riskcert.svm.kernels import Points, dense

# A start only has to come close. Past these limits, the active-set method is as quick.
_LIBSVM_ITERATIONS_PER_ROW = 2
_LIBSVM_BASE_ITERATIONS = 2000
_LIBLINEAR_PASSES = 200
# libsvm counts them in 32 bits.
_MOST_ITERATIONS = 2**31 - 1
# liblinear is the faster start from this many rows, in all and per column, up to this many columns.
_MANY_ROWS = 1500
_ROWS_PER_COLUMN = 4
_FEW_COLUMNS = 1000
# liblinear shuffles by one generator for the whole process, so threads take turns.
_liblinear_lock = threading.Lock()


def libsvm_start(
    machine: Any, gram: Gram, y: Any, sample_weight: Floats | None = None
) -> tuple[Floats, Any]:
    """Fit scikit-learn's ``machine``; return ``dual_coef_`` for every row, and ``n_iter_``."""
    if machine.max_iter == -1:
        machine.max_iter = _LIBSVM_ITERATIONS_PER_ROW * len(gram) + _LIBSVM_BASE_ITERATIONS
    machine.max_iter = min(machine.max_iter, _MOST_ITERATIONS)
    # Without a seed, even a machine that needs none draws one from NumPy's global generator.
    kernel, machine.random_state = gram.kernel, 0
    machine.kernel = kernel.kind if gram.matrix is None else "precomputed"
    machine.gamma, machine.degree, machine.coef0 = kernel.gamma, kernel.degree, kernel.coef0
    _fit(machine, gram.points if gram.matrix is None else gram.matrix, y, sample_weight)
    coefficients = np.zeros((machine.dual_coef_.shape[0], len(gram)))
    coefficients[:, machine.support_] = dense(machine.dual_coef_)
    return coefficients, machine.n_iter_


def suits_liblinear(gram: Gram, classes: int = 2) -> bool:
    """Return whether each program is linear, and so tall that libsvm would be far slower."""
    rows, columns = 2 * len(gram) / classes, gram.points.shape[1]
    is_tall = rows >= max(_MANY_ROWS, _ROWS_PER_COLUMN * columns) and columns <= _FEW_COLUMNS
    return gram.kernel.kind == "linear" and is_tall


def liblinear_start(
    machine: Any, program: HingeProgram, gram: Gram, y: Any, sample_weight: Floats | None = None
) -> tuple[Floats, int]:
    """Fit scikit-learn's linear ``machine``; return a coefficient for each hinge, and ``n_iter_``.

    liblinear gives w alone, so the hinges that w leaves lowest get their greatest coefficients.
    """
    points = gram.own_points
    machine.max_iter, machine.random_state = _LIBLINEAR_PASSES, 0
    # It penalises the intercept, which centring makes small.
    centred = points if issparse(points) else points - points.mean(axis=0)
    with _liblinear_lock:
        _fit(machine, centred, y, sample_weight)
    order = np.argsort(-program.bends(points @ machine.coef_.ravel()))
    coefficients, room = program.low.copy(), (program.high - program.low)[order]
    coefficients[order] += np.clip(program.imbalance(program.low) - room.cumsum() + room, 0, room)
    return coefficients, int(machine.n_iter_)


def _fit(machine: Any, X: Points, y: Any, sample_weight: Floats | None) -> None:
    if issparse(X):
        X = csr_array((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)
    checked_already = config_context(assume_finite=True, skip_parameter_validation=True)
    with checked_already, warnings_ignored(ConvergenceWarning):
        try:
            machine.fit(X, y, sample_weight)
        except ValueError as error:
            raise SolverError(f"scikit-learn's solver failed: {error}") from error
