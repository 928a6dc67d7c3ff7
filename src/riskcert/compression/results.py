"""What every method returns: a result with its certificate, which can judge fresh samples."""

import copy
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import wraps
from numbers import Real
from typing import TYPE_CHECKING, Any, Self, TypeVar

from numpy.typing import ArrayLike

from riskcert import bounds
from riskcert.certificate import Certificate, Estimate
from riskcert.certificate.estimate import ShareEstimate
from riskcert.certificate.record import WORST_PART
from riskcert.certificate.wording import NEW_CASE
from riskcert.compression.shares import RowsOf
from riskcert.compression.violators import scan
from riskcert.errors import InputError, Option
from riskcert.samples import Samples, as_samples
from riskcert.samples.batches import Batch

T = TypeVar("T")


def taking_x_and_y(validate: Callable[..., T]) -> Callable[..., T]:
    """Let ``validate(X, y)`` stand for ``validate((X, y))``. A lone number there is still beta."""

    @wraps(validate)
    def either(self: Any, fresh: Any, *more: Any, **options: Any) -> T:
        if "y" in options:
            fresh = fresh, options.pop("y")
        elif more and not isinstance(more[0], Real | str | None):
            fresh, more = (fresh, more[0]), more[1:]
        return validate(self, fresh, *more, **options)

    return either


class CertifiedResult(ABC):
    """A design, model or region, with the certificate that it earned.

    Attributes:
        certificate: The bound on the probability that it fails on a new sample.
    """

    if TYPE_CHECKING:

        @property
        def certificate(self) -> Certificate: ...

    @abstractmethod
    def _scores(self, batch: Batch) -> ArrayLike:
        """Return a number for each row: above 0, or NaN, exactly where the certified event is."""

    def _samples(self, data: Any, groups: ArrayLike | None, n_jobs: int | None) -> Samples:
        """Return the samples in ``data`` that the claim is about."""
        return as_samples(data, groups=groups, n_jobs=n_jobs)

    def _judge_of(self, part: Certificate) -> "CertifiedResult | None":
        """Return what validates one of the certificate's parts, if anything can."""
        return None

    def _with_certificate(self, certificate: Certificate) -> Self:
        """Return a copy that holds another ``certificate``."""
        other = copy.copy(self)
        vars(other)["certificate"] = certificate
        return other

    @taking_x_and_y
    def validate(
        self,
        fresh: Any,
        beta: float = 0.01,
        *,
        groups: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> Estimate:
        """Count on how many ``fresh`` samples the certified event happens, with an exact interval.

        For a claim per row, each complete group counts once, by the share of its rows that fail.

        Args:
            fresh: New draws, in the form of those that made this result: ``(X, y)`` for a model,
                which may also be given as two arguments.
            beta: The probability that the interval misses the true risk.
            groups: One label for each row, if whole groups are the independent samples.
            n_jobs: How many joblib workers score the samples.
        """
        beta, samples = bounds.check_beta(beta), self._fresh(fresh, groups, n_jobs)
        event = self.certificate.event
        if self.certificate.theorem == WORST_PART:
            event = f"it fails on {NEW_CASE[samples.case]}, over all its subgroups or classes,"
        if samples.have_shares:
            rows = RowsOf(samples)
            shares = rows.losses(~(rows.scores(type(self)._scores, self) <= 0))
            return ShareEstimate.of_shares(event, shares, beta)
        failures = scan(samples, type(self)._scores, self, 1).violators
        if samples.unit != self.certificate.unit:
            event = f"it fails on a new {samples.unit}"
        return Estimate.of(event, failures, len(samples), beta)

    def _fresh(self, data: Any, groups: ArrayLike | None, n_jobs: int | None) -> Samples:
        if self.certificate.case == "row" and groups is None:
            raise InputError("The claim is about a row of a new group. Give ", Option("groups"))
        # A simulator must not repeat the draws that shaped the result.
        stream = int(self.certificate.fingerprint or "0", 16)
        samples = copy.copy(self._samples(data, groups, n_jobs).for_stream(stream))
        samples.per = self.certificate.per
        bounds.check_count("the number of fresh samples", len(samples), least=1)
        if samples.fingerprint == self.certificate.fingerprint:
            raise InputError("These are the samples that shaped the result. Use fresh ones.")
        return samples


@dataclass(frozen=True)
class Portable:
    """Wraps the user's function, so that a result that holds it pickles even if it is a lambda."""

    function: Callable[..., Any]

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return _unpickled, (cloudpickle.dumps(self.function),)

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _unpickled(content: bytes) -> Portable:
    return Portable(pickle.loads(content))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ValidatingCertificate(Certificate, CertifiedResult):
    """The certificate of something that the user made. It can also ``validate`` fresh samples."""

    _score: Portable = field(repr=False)
    _wrap: Callable[..., Samples] = field(repr=False)

    @classmethod
    def of(
        cls,
        certificate: Certificate,
        score: Callable[[Batch], ArrayLike],
        wrap: Callable[..., Samples] = as_samples,
    ) -> Self:
        """Return ``certificate`` with the ``score`` of its event, on the samples of ``wrap``."""
        stated = {each.name: getattr(certificate, each.name) for each in fields(Certificate)}
        return cls(**stated, _score=Portable(score), _wrap=wrap)

    def to_dict(self) -> dict[str, Any]:
        stated = {each.name: getattr(self, each.name) for each in fields(Certificate)}
        return Certificate(**stated).to_dict()

    def _scores(self, batch: Batch) -> Any:
        return self._score(batch)

    def _samples(self, data: Any, groups: ArrayLike | None, n_jobs: int | None) -> Samples:
        return self._wrap(data, groups=groups, n_jobs=n_jobs)

    def _with_certificate(self, certificate: Certificate) -> Self:
        return self.of(certificate, self._score.function, self._wrap)
