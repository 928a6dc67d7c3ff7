"""Gaussian-process regression that takes more rows without starting again, and its learner."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import LinAlgError, cholesky
from scipy.linalg.lapack import dtrtri
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.preprocessing import StandardScaler
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from riskcert.arrays import Floats
from riskcert.errors import InputError
from riskcert.process import warnings_ignored
from riskcert.samples import batches
from riskcert.samples.labelled import Labelled, as_input_errors

# The Cholesky factor of this many rows takes over 1 GB.
_MAX_ROWS = 12_000
# Tuning costs the cube of the number of rows, so it sees at most this many.
_TUNING_ROWS = 300
# With more columns than this, the default kernel has one length scale for all of them.
_MOST_LENGTH_SCALES = 32
# Added to the kernel's diagonal, so that repeated rows leave it positive definite.
_JITTER = 1e-8
# Tuning starts again if it takes more than this share of the variance for noise.
_MOSTLY_NOISE = 0.5
# 1 MB of kernel values, which fit in the processor's cache.
_VALUES_AT_ONCE = 2**17
# 1 GB of kernel values. Beyond that, each round predicts from scratch.
_MOST_CACHED_VALUES = 2**27
# When a `_BlockPosterior` updates, refreshes and prefetches. These three affect speed only.
_MOST_PICKS_TO_UPDATE = 4
_UPDATES_PER_REFRESH = 64
_PREFETCHED = 96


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
        self.kernel_ = _tune_kernel(
            self.kernel, self._standard_rows(X), self._standard_targets(targets)
        )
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
        mean, variance = np.empty(len(X)), np.array(self.kernel_.diag(X.copy()), dtype=float)
        for part in gen_batches(len(X), max(64, _VALUES_AT_ONCE // m)):
            covariance = _covariance(self.kernel_, self.X_train_, X[part])
            mean[part] = self._in_units_of_y(self.weights_ @ covariance)
            if return_std:
                variance[part] -= np.square(self._whitener[:m, :m] @ covariance).sum(axis=0)
        return (mean, self.scales_[-1] * np.sqrt(variance.clip(0))) if return_std else mean

    def _in_units_of_y(self, standard: Floats) -> Floats:
        targets: Floats = self.offsets_[-1] + self.scales_[-1] * standard
        return targets

    def _regression_weights(self, X: Floats, size: int) -> Floats:
        """Return K(X, T) K(T, T)⁻¹, where T is the first ``size`` training rows."""
        whitener = self._whitener[:size, :size]
        weights: Floats = _covariance(self.kernel_, X, self.X_train_[:size]) @ whitener.T @ whitener
        return weights

    def _standard_rows(self, X: Floats) -> Floats:
        standard: Floats = (X - self.offsets_[:-1]) / self.scales_[:-1]
        return standard

    def _standard_targets(self, y: Floats) -> Floats:
        standard: Floats = (y - self.offsets_[-1]) / self.scales_[-1]
        return standard

    def _condition_on(self, X: Floats, y: Floats) -> Self:
        """Add training rows, by a block update of the kernel matrix's Cholesky factor.

        ``_whitener`` holds the inverse of that factor, in the corner of an array with room to grow.
        A matrix product reads such a corner in place, where a triangular solve would copy it.
        """
        old, new = len(self.weights_), len(self.weights_) + len(X)
        if new > _MAX_ROWS:
            raise InputError(
                f"A GaussianProcess holds at most {_MAX_ROWS:,} rows; got {new:,}. Lower pretrain, "
                "or set max_picks."
            )
        X, y = self._standard_rows(X), self._standard_targets(y)
        whitener = self._whitener[:old, :old]
        shared = (
            whitener @ _covariance(self.kernel_, self.X_train_, X) if old else np.empty((0, len(X)))
        )
        own = _covariance(self.kernel_, X)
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


def _covariance(kernel: Any, *rows: Floats) -> Floats:
    """Return the kernel's values. The user's own may write to its rows, so it gets copies."""
    return np.array(kernel(*(each.copy() for each in rows)))


def _tune_kernel(kernel: Any, X: Floats, y: Floats) -> Any:
    """Return the kernel whose hyper-parameters maximise the marginal likelihood."""
    every_nth = slice(None, None, -(-len(X) // _TUNING_ROWS))

    def tune_from(start: Any) -> Any:
        # A length scale that runs to its limit only marks a column as irrelevant.
        with as_input_errors(), warnings_ignored(ConvergenceWarning):
            return GaussianProcessRegressor(start, alpha=_JITTER).fit(X[every_nth], y[every_nth])

    if kernel is not None:
        return tune_from(kernel).kernel_
    found = [tune_from(_default_kernel(X.shape[1], 1.0))]
    # Starting from long length scales, a wiggly function is taken for noise.
    if found[0].kernel_.k2.noise_level > _MOSTLY_NOISE:
        found.append(tune_from(_default_kernel(X.shape[1], 0.25)))
    return max(found, key=lambda tuner: tuner.log_marginal_likelihood_value_).kernel_


def _default_kernel(width: int, relative_scale: float) -> Any:
    scales = np.full(width if width <= _MOST_LENGTH_SCALES else 1, relative_scale * np.sqrt(width))
    signal = kernels.ConstantKernel(1.0, (1e-2, 1e3)) * kernels.RBF(scales, (1e-2, 1e3))
    return signal + kernels.WhiteKernel(0.1, (1e-6, 10))


def _inverse_factor(covariance: Floats) -> Floats:
    try:
        factor = cholesky(covariance, lower=True, overwrite_a=True)
    except LinAlgError as error:
        raise InputError("The kernel matrix is singular. Add a WhiteKernel for noise.") from error
    inverse: Floats = dtrtri(factor, lower=True, overwrite_c=True)[0]
    return inverse


class GaussianLearner:
    """The ``fit`` and ``score`` of a `GaussianProcess` in the loop, which reuse earlier rounds.

    ``fit`` adds only the new picks to the process. ``score`` gets the same blocks of rows in every
    round, so it keeps a `_BlockPosterior` for each.
    """

    def __init__(self, template: GaussianProcess, tolerance: float) -> None:
        self._template = template
        self._tolerance = tolerance
        self._this_round: list[_BlockPosterior] = []
        self._last_round: list[_BlockPosterior] = []

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker process could not send its additions back, so it is sent no cache.
        return GaussianLearner, (self._template, self._tolerance)

    def fit(self, rows: Labelled, previous: GaussianProcess | None) -> GaussianProcess:
        """Return a new process, or ``previous`` with the rows that it lacks, which come last."""
        self._last_round = [] if previous is None else self._this_round
        self._this_round = []
        if previous is not None:
            X, y = batches.take(rows, slice(len(previous.weights_), None))
            return previous._condition_on(np.asarray(X, dtype=np.float64), y)
        if len(rows[1]) < 2:
            raise InputError(
                "A GaussianProcess takes its hyper-parameters from the pre-training rows, but has "
                f"{len(rows[1])} samples of them. Raise pretrain."
            )
        model: GaussianProcess = clone(self._template).fit(*rows)
        return model

    def score(self, model: GaussianProcess, rows: Labelled) -> Floats:
        """Return by how much each prediction misses, beyond the tolerance."""
        X, y = np.asarray(rows[0], dtype=np.float64), rows[1]
        cached_rows = len(X) + sum(len(each.X) for each in self._this_round)
        if cached_rows * len(model.weights_) > _MOST_CACHED_VALUES:
            return np.asarray(np.abs(model.predict(rows[0]) - y) - self._tolerance)
        known = (each for each in self._last_round if each.has_rows(X, y))
        posterior = next(known, None)
        if posterior is None or posterior in self._this_round:
            posterior = _BlockPosterior(X, y, model._standard_rows(X))
        self._this_round.append(posterior)
        # Only a lone block can foresee the picks. With several, most come from another.
        return posterior.errors(model, prefetch=len(self._last_round) == 1) - self._tolerance


class _BlockPosterior:
    """The posterior mean on one block of rows, under a process whose training rows only grow.

    A *refresh* multiplies the weights by the cached kernel matrix, which would take most of a
    round. Between refreshes, each new training row instead adds its weight times its posterior
    covariance with the block: a rank-one update. Those covariances are prefetched, in one matrix
    product, for the rows with the largest errors, which are the likely picks. A wrong guess costs
    only time. With one pick a round, this halves the time of a run.
    """

    def __init__(self, X: Floats, y: Floats, standard: Floats) -> None:
        self.X, self._y, self._standard = X, y, standard
        self._kernel_values = np.empty((0, len(X)))
        self._errors = np.zeros(len(X))
        self._size_scored = 0
        self._reset_to(0, np.zeros(len(X)))

    def has_rows(self, X: Floats, y: Floats) -> bool:
        return np.array_equal(y, self._y) and np.array_equal(X, self.X)

    def errors(self, model: GaussianProcess, prefetch: bool) -> Floats:
        """Return each row's absolute error under ``model``."""
        size = len(model.weights_)
        can_update = (
            0 < size - self._size_scored <= _MOST_PICKS_TO_UPDATE
            and size - self._size_refreshed <= _UPDATES_PER_REFRESH
        )
        if prefetch and self._size_refreshed and can_update:
            self._update(model)
        else:
            self._refresh(model)
        self._size_scored = size
        since = model.weights_[self._size_refreshed :]
        mean = self._mean + since @ self._covariances[: len(since)]
        self._errors = np.abs(model._in_units_of_y(mean) - self._y)
        return self._errors

    def _reset_to(self, size: int, mean: Floats) -> None:
        self._size_refreshed, self._mean = size, mean
        self._prefetched: dict[bytes, Floats] = {}
        self._covariances = np.empty((_UPDATES_PER_REFRESH, len(self.X)))

    def _refresh(self, model: GaussianProcess) -> None:
        """Add the kernel values of the new training rows, and recompute the mean."""
        size = len(model.weights_)
        if size > len(self._kernel_values):
            known = self._kernel_values[: self._size_refreshed]
            self._kernel_values = np.empty((2 * size, len(self.X)))
            self._kernel_values[: self._size_refreshed] = known
        step = max(16, _VALUES_AT_ONCE // len(self.X))
        for first in range(self._size_refreshed, size, step):
            part = slice(first, min(first + step, size))
            self._kernel_values[part] = _covariance(
                model.kernel_, model.X_train_[part], self._standard
            )
        self._reset_to(size, model.weights_ @ self._kernel_values[:size])

    def _update(self, model: GaussianProcess) -> None:
        """Store the covariances of the latest picks. The first after a refresh also prefetches."""
        size = self._size_refreshed
        for number in range(self._size_scored, len(model.weights_)):
            pick = model.X_train_[number]
            if bytes(pick) not in self._prefetched:
                rows = np.vstack([pick, *self._likely_picks(model)])
                explained = model._regression_weights(rows, size) @ self._kernel_values[:size]
                covariances = _covariance(model.kernel_, rows, self._standard) - explained
                self._prefetched.update(zip(map(bytes, rows), covariances, strict=True))
            self._covariances[number - size] = self._prefetched[bytes(pick)]

    def _likely_picks(self, model: GaussianProcess) -> Iterable[Floats]:
        """Return the unpicked rows with the largest errors, once after each refresh."""
        if self._prefetched:
            return []
        taken = set(map(bytes, model.X_train_))
        rows = (self._standard[row] for row in np.argsort(-self._errors))
        return islice((row for row in rows if bytes(row) not in taken), _PREFETCHED)
