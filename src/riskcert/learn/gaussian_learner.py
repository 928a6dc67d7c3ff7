"""A `GaussianProcess` as a learner that carries its work over from round to round."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from sklearn.base import clone

from riskcert.arrays import Floats
from riskcert.errors import InputError
from riskcert.learn.gaussian import NUMBERS_AT_ONCE, GaussianProcess
from riskcert.samples import batches
from riskcert.samples.labelled import Labelled

_NUMBERS_REMEMBERED = 2**27
_MOST_PICKS_TO_UPDATE = 4
_UPDATES_PER_REFRESH, _PREFETCHED = 64, 96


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
