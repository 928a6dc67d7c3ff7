"""What every scikit-learn estimator of ours shares, and copies of the user's."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from riskcert.certificate import Certificate, Wording
from riskcert.compression.guards.enclosures import refuse_learning_enclosure
from riskcert.compression.guards.trained_state import is_network, parts_of, trained_within
from riskcert.compression.results import CertifiedResult
from riskcert.errors import Answer, Option, SamplingQuestion, bad_argument
from riskcert.process import global_generators_borrowed
from riskcert.samples import Samples
from riskcert.samples.batches import Batch, is_a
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

    # A private estimator's is of another type, and a saved model's is None.
    certificate_: Any
    _ADVICE_IF_ENCLOSED: ClassVar[str] = (
        "Fit it on the raw rows, and declare ranges, categories and settings without them."
    )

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
        # Only a private estimator is no CertifiedResult, and no check may read its rows.
        refuse_learning_enclosure(
            self, self._ADVICE_IF_ENCLOSED, may_read_rows=isinstance(self, CertifiedResult)
        )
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

    _ADVICE_IF_ENCLOSED = (
        "Wrap the whole pipeline or search instead, as in "
        "CertifiedClassifier(make_pipeline(step, model)), or choose with rc.audit.compare."
    )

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

    That includes splitters and the estimators of a search grid. A fitted part that survives
    cloning may have seen the counted rows, so it is refused unless the user vouches for it. A
    PyTorch module gets new weights instead.
    """
    try:
        unfitted = clone(estimator)
    except (TypeError, RuntimeError) as error:
        raise bad_argument("the estimator", "a scikit-learn estimator object", estimator) from error
    for part in list(parts_of(unfitted)):
        if (trained := trained_within(part)) is not None:
            if not trust_frozen:
                raise SamplingQuestion(
                    f"The estimator holds a {type(trained).__name__} that stays fitted when "
                    "cloned, and may have seen these rows. If it has, pass it unfitted.",
                    Answer(Option("trust_frozen", True), "it was fitted on other data"),
                )
        elif is_network(part):
            if not trust_frozen:
                _reset_weights(part, seed)
        elif is_a(part, "skorch", "NeuralNet"):
            if not (trust_frozen or is_network(part.module)):
                from riskcert.compression.guards.weights import build_untrained

                part.module = partial(build_untrained, part.module)
        elif _is_seedable(part) and getattr(part, "random_state", 0) is None:
            part.random_state = seed % 2**32
    return unfitted


def _is_seedable(part: Any) -> bool:
    return hasattr(part, "get_params") or hasattr(part, "get_n_splits")


def _reset_weights(network: Any, seed: int) -> None:
    import torch

    from riskcert.compression.guards.weights import reset_state

    with global_generators_borrowed():
        # The seed is hashed. Otherwise the weights could be those that made simulated data.
        torch.default_generator.manual_seed(int(np.random.SeedSequence(seed).generate_state(1)[0]))
        reset_state(network.cpu(), "trust_frozen")
