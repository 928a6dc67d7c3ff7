"""What every scikit-learn estimator of ours shares, and copies of the user's."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from inspect import ismethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from riskcert.certificate import Certificate, Wording
from riskcert.compression.results import CertifiedResult
from riskcert.errors import UnsoundError, bad_argument
from riskcert.samples import Samples
from riskcert.samples.batches import Batch
from riskcert.samples.labelled import labelled_samples

BLIND_ESTIMATOR = Wording(
    "blind-estimator",
    "The estimator, its settings and the columns were chosen without looking at the counted rows, "
    "and no step in front of it was fitted on them.",
)
FROZEN_PARTS = Wording(
    "frozen-parts",
    "The frozen parts of the estimator were fitted on other data, and never saw these rows, as the "
    "user vouches.",
)


class CertifyingEstimator(BaseEstimator):
    """An estimator that holds a ``certificate_`` only from a fit that ran to its end."""

    certificate_: Any

    @property
    def certificate(self) -> Any:
        """``certificate_``, under the name that every result has."""
        check_is_fitted(self)
        return self.certificate_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "certificate_")

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Forget the last fit, and this one too if it fails or is interrupted."""
        self._forget()
        try:
            yield
        except BaseException:
            self._forget()
            raise

    def _fitted_state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.endswith("_")}

    def _forget(self) -> None:
        for name in self._fitted_state():
            delattr(self, name)


class ValidatingEstimator(CertifyingEstimator, CertifiedResult):
    """An estimator whose certified event is a wrong label, or an error above a tolerance."""

    def _scores(self, batch: Batch) -> Any:
        return self._misses(self.certificate.tolerance, batch)

    def _misses(self, tolerance: float | None, batch: Batch) -> Any:
        """Score each row by what ``predict`` returns for it."""
        X, y = batch
        if tolerance is None:
            return np.ravel(self.predict(X)) != y
        return np.abs(np.ravel(self.predict(X)) - y) - tolerance

    def _samples(self, data: Any, groups: ArrayLike | None, n_jobs: int | None) -> Samples:
        classify = self.certificate.tolerance is None
        return labelled_samples(data, classify=classify, groups=groups, n_jobs=n_jobs)

    def _with_certificate(self, certificate: Certificate) -> Self:
        other = copy.copy(self)
        other.certificate_ = certificate
        return other


def fresh_copy(estimator: Any, seed: int, *, trust_frozen: bool = False) -> Any:
    """Return an unfitted copy in which every ``random_state`` that was unset is ``seed``.

    That takes in splitters and the estimators of a search grid. A fitted part that survives
    cloning may have seen the counted rows, so it is refused unless the user vouches for it.
    """
    try:
        unfitted = clone(estimator)
    except (TypeError, RuntimeError) as error:
        raise bad_argument("the estimator", "a scikit-learn estimator object", estimator) from error
    for part in _parts(unfitted):
        if _survived(part):
            if not trust_frozen:
                raise UnsoundError(
                    f"The estimator holds a {type(part).__name__} that stays fitted when cloned, "
                    "and may have seen these rows. Pass it unfitted; or, if it was fitted on other "
                    "data, vouch for that with trust_frozen=True."
                )
        elif getattr(part, "random_state", 0) is None:
            part.random_state = seed % 2**32
    return unfitted


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item)
    elif ismethod(value):
        yield from _parts(value.__self__)
    elif not isinstance(value, type):
        if hasattr(value, "get_params") or hasattr(value, "get_n_splits"):
            yield value
        if hasattr(value, "get_params") and not _survived(value):
            yield from _parts(value.get_params(deep=False))


def _survived(part: Any) -> bool:
    if isinstance(part, FrozenEstimator):
        return True
    learnt = {name for name in vars(part) if name.endswith("_") and not name.startswith("_")}
    if not learnt or not hasattr(part, "get_params"):
        return False
    # Some libraries set such attributes before any fit.
    return not learnt <= set(vars(type(part)(**part.get_params(deep=False))))
