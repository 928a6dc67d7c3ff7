"""Gaussian-process regression that takes more rows without starting again, and its learner."""

import warnings
from collections.abc import Iterator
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
from riskcert.samples import batches
from riskcert.samples.labelled import Labelled, as_input_errors

MAX_ROWS = 12_000
_TUNING_ROWS = 300
_MOST_LENGTH_SCALES = 32
_JITTER = 1e-8
_MOSTLY_NOISE = 0.5
NUMBERS_AT_ONCE = 2**17
_NUMBERS_REMEMBERED = 2**27
_MOST_PICKS_TO_UPDATE = 4
_UPDATES_PER_REFRESH, _PREFETCHED = 64, 96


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


class GaussianLearner:
    """Adds each round's picks to the process, and keeps up to 1 GB of kernel values."""

    def __init__(self, template: GaussianProcess, tolerance: float) -> None:
        self._template = template
        self._tolerance = tolerance
        self._this_round: list[_Posterior] = []
        self._last_round: list[_Posterior] = []

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker process cannot send back what it computes, so it is sent none of it.
        return GaussianLearner, (self._template, self._tolerance)

    def fit(self, rows: Labelled, previous: GaussianProcess | None) -> GaussianProcess:
        """Add the rows that ``previous`` lacks, which come last."""
        self._last_round, self._this_round = self._this_round if previous else [], []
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
        remembered = len(X) + sum(len(each.X) for each in self._this_round)
        if remembered * len(model.weights_) > _NUMBERS_REMEMBERED:
            return np.asarray(np.abs(model.predict(rows[0]) - y) - self._tolerance)
        known = (each for each in self._last_round if each.is_of(X, y))
        posterior = next(known, None)
        if posterior is None or posterior in self._this_round:
            posterior = _Posterior(X, y, model._standard_rows(X))
        self._this_round.append(posterior)
        # With several blocks, most picks come from another, and this one cannot prefetch for them.
        return posterior.errors(model, prefetch=len(self._last_round) == 1) - self._tolerance


class _Posterior:
    """The mean on one block of rows, under a process whose training rows only grow.

    The mean is the weights times the kernel matrix, and that product would take most of a round.
    By the rank-one update of a Gaussian posterior, each new training row instead adds its weight
    times its posterior covariance with the block. One matrix product prefetches those covariances
    for the rows with the largest errors, which are the likely picks. A miss costs only time.
    """

    def __init__(self, X: Floats, y: Floats, standard: Floats) -> None:
        self.X, self._y, self._standard = X, y, standard
        self._kernel_values = np.empty((0, len(X)))
        self._errors = np.zeros(len(X))
        self._scored = 0
        self._start_from(0, np.zeros(len(X)))

    def is_of(self, X: Floats, y: Floats) -> bool:
        return np.array_equal(y, self._y) and np.array_equal(X, self.X)

    def errors(self, model: GaussianProcess, prefetch: bool) -> Floats:
        """Return the size of each row's error."""
        size = len(model.weights_)
        is_near = (
            0 < size - self._scored <= _MOST_PICKS_TO_UPDATE
            and size - self._start <= _UPDATES_PER_REFRESH
        )
        if prefetch and self._start and is_near:
            self._update(model)
        else:
            self._refresh(model)
        self._scored = size
        since = model.weights_[self._start :]
        mean = self._mean + since @ self._covariances[: len(since)]
        self._errors = np.abs(model._in_units_of_y(mean) - self._y)
        return self._errors

    def _start_from(self, size: int, mean: Floats) -> None:
        self._start, self._mean = size, mean
        self._prefetched: dict[bytes, Floats] = {}
        self._covariances = np.empty((_UPDATES_PER_REFRESH, len(self.X)))

    def _refresh(self, model: GaussianProcess) -> None:
        """Bring the kernel values up to date, and find the mean from them."""
        size = len(model.weights_)
        if size > len(self._kernel_values):
            known = self._kernel_values[: self._start]
            self._kernel_values = np.empty((2 * size, len(self.X)))
            self._kernel_values[: self._start] = known
        step = max(16, NUMBERS_AT_ONCE // len(self.X))
        for first in range(self._start, size, step):
            part = slice(first, min(first + step, size))
            self._kernel_values[part] = model.kernel_(model.X_train_[part], self._standard)
        self._start_from(size, model.weights_ @ self._kernel_values[:size])

    def _update(self, model: GaussianProcess) -> None:
        """Note the covariances of the latest picks. The first since a refresh prefetches more."""
        for number in range(self._scored, len(model.weights_)):
            pick = model.X_train_[number]
            if bytes(pick) not in self._prefetched:
                rows = pick[None] if self._prefetched else np.vstack([pick, *self._worst(model)])
                explained = model._explained(rows, self._start) @ self._kernel_values[: self._start]
                covariances = model.kernel_(rows, self._standard) - explained
                self._prefetched.update(zip(map(bytes, rows), covariances, strict=True))
            self._covariances[number - self._start] = self._prefetched[bytes(pick)]

    def _worst(self, model: GaussianProcess) -> Iterator[Floats]:
        taken = set(map(bytes, model.X_train_))
        rows = (self._standard[row] for row in np.argsort(-self._errors))
        return islice((row for row in rows if bytes(row) not in taken), _PREFETCHED)
