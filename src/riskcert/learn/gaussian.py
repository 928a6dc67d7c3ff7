"""Gaussian-process regression that takes more rows without starting again."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import LinAlgError, cholesky
from scipy.linalg.lapack import dtrtri
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.preprocessing import StandardScaler
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from riskcert.arrays import Floats
from riskcert.errors import InputError
from riskcert.samples.labelled import as_input_errors

MAX_ROWS = 12_000
_TUNING_ROWS = 300
_MOST_LENGTH_SCALES = 32
_JITTER = 1e-8
_MOSTLY_NOISE = 0.5
NUMBERS_AT_ONCE = 2**17


class GaussianProcess(RegressorMixin, BaseEstimator):
    """Exact Gaussian-process regression, in which adding a row to m others costs m², not m³.

    ``fit`` standardises X and y and tunes the kernel; ``partial_fit`` keeps both and adds rows. So
    under `CertifiedRegressor`, the pre-training rows alone set the hyper-parameters.

    Args:
        kernel: A scikit-learn kernel on the standardised data. Its free hyper-parameters maximise
            the marginal likelihood of up to 300 rows. The default is a constant times an RBF, plus
            white noise, with a length scale for each column up to 32 columns.

    Attributes:
        kernel_: The tuned kernel.
        X_train_: The standardised rows.
        weights_: The mean is the sum of these times the kernel at ``X_train_``.
    """

    def __init__(self, kernel: Any = None) -> None:
        self.kernel = kernel

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Tune the hyper-parameters on these rows, and condition on them."""
        with as_input_errors():
            X, targets = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        scaler = StandardScaler().fit(np.column_stack([X, targets]))
        self.offsets_, self.scales_ = scaler.mean_, scaler.scale_
        self.kernel_ = _tuned(self.kernel, self._standard_rows(X), self._standard_targets(targets))
        self.X_train_, self.y_train_, self.weights_ = X[:0].copy(), np.empty(0), np.empty(0)
        self._whitener = np.empty((0, 0))
        return self._condition_on(X, targets)

    def partial_fit(self, X: Any, y: ArrayLike) -> Self:
        """Condition on more rows. The first call is a ``fit``."""
        if not hasattr(self, "kernel_"):
            return self.fit(X, y)
        with as_input_errors():
            X, targets = validate_data(self, X, y, dtype=np.float64, y_numeric=True, reset=False)
        return self._condition_on(X, targets)

    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Return the posterior mean, and on request the standard deviation of a new observation."""
        check_is_fitted(self)
        with as_input_errors():
            X = self._standard_rows(validate_data(self, X, dtype=np.float64, reset=False))
        m = len(self.weights_)
        mean, variance = np.empty(len(X)), np.array(self.kernel_.diag(X), dtype=float)
        for part in gen_batches(len(X), max(64, NUMBERS_AT_ONCE // m)):
            covariance = self.kernel_(self.X_train_, X[part])
            mean[part] = self._in_units_of_y(self.weights_ @ covariance)
            if return_std:
                variance[part] -= np.square(self._whitener[:m, :m] @ covariance).sum(axis=0)
        return (mean, self.scales_[-1] * np.sqrt(variance.clip(0))) if return_std else mean

    def _in_units_of_y(self, standard: Floats) -> Floats:
        targets: Floats = self.offsets_[-1] + self.scales_[-1] * standard
        return targets

    def _explained(self, X: Floats, size: int) -> Floats:
        """Return the weights with which the first ``size`` training rows stand in for ``X``."""
        whitener = self._whitener[:size, :size]
        weights: Floats = self.kernel_(X, self.X_train_[:size]) @ whitener.T @ whitener
        return weights

    def _standard_rows(self, X: Floats) -> Floats:
        standard: Floats = (X - self.offsets_[:-1]) / self.scales_[:-1]
        return standard

    def _standard_targets(self, y: Floats) -> Floats:
        standard: Floats = (y - self.offsets_[-1]) / self.scales_[-1]
        return standard

    def _condition_on(self, X: Floats, y: Floats) -> Self:
        """Add rows to the Cholesky factor.

        It is kept inverted, as the whitener, since a product can read the filled corner of a larger
        array in place where a triangular solve would copy it.
        """
        old, new = len(self.weights_), len(self.weights_) + len(X)
        if new > MAX_ROWS:
            raise InputError(
                f"A GaussianProcess holds at most {MAX_ROWS:,} rows; got {new:,}. Lower pretrain, "
                "or set max_picks."
            )
        X, y = self._standard_rows(X), self._standard_targets(y)
        whitener = self._whitener[:old, :old]
        shared = whitener @ self.kernel_(self.X_train_, X) if old else np.empty((0, len(X)))
        own = self.kernel_(X)
        own[np.diag_indices_from(own)] += _JITTER
        corner = _inverse_factor(own - shared.T @ shared if old else own)
        rows = np.hstack([-corner @ (shared.T @ whitener), corner])
        if new > len(self._whitener):
            self._whitener = np.zeros((new + new // 4,) * 2)
            self._whitener[:old, :old] = whitener
        self._whitener[old:new, :new] = rows
        self.X_train_, self.y_train_ = np.vstack([self.X_train_, X]), np.append(self.y_train_, y)
        self.weights_ = np.append(self.weights_, np.zeros(len(X))) + (rows @ self.y_train_) @ rows
        return self


def _tuned(kernel: Any, X: Floats, y: Floats) -> Any:
    spread_out = slice(None, None, -(-len(X) // _TUNING_ROWS))

    def from_start(start: Any) -> Any:
        with as_input_errors(), warnings.catch_warnings():
            # A length scale that runs to its limit only marks a column as irrelevant.
            warnings.simplefilter("ignore", ConvergenceWarning)
            return GaussianProcessRegressor(start, alpha=_JITTER).fit(X[spread_out], y[spread_out])

    if kernel is not None:
        return from_start(kernel).kernel_
    found = [from_start(_default_kernel(X.shape[1], 1.0))]
    # From long scales, a wiggly function is taken for noise.
    if found[0].kernel_.k2.noise_level > _MOSTLY_NOISE:
        found.append(from_start(_default_kernel(X.shape[1], 0.25)))
    return max(found, key=lambda tuner: tuner.log_marginal_likelihood_value_).kernel_


def _default_kernel(width: int, reach: float) -> Any:
    scales = np.full(width if width <= _MOST_LENGTH_SCALES else 1, reach * np.sqrt(width))
    signal = kernels.ConstantKernel(1.0, (1e-2, 1e3)) * kernels.RBF(scales, (1e-2, 1e3))
    return signal + kernels.WhiteKernel(0.1, (1e-6, 10))


def _inverse_factor(covariance: Floats) -> Floats:
    try:
        factor = cholesky(covariance, lower=True, overwrite_a=True)
    except LinAlgError as error:
        raise InputError("The kernel matrix is singular. Add a WhiteKernel for noise.") from error
    inverse: Floats = dtrtri(factor, lower=True, overwrite_c=True)[0]
    return inverse
