"""The certified event of a predictor, on fresh rows."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from riskcert.certificate import Certificate
from riskcert.compression.results import ValidatingCertificate
from riskcert.learn import intervals, supervised, thresholds
from riskcert.learn.classes import IN_CLASS, require_rows
from riskcert.learn.predictors import Intervals
from riskcert.learn.thresholds import FALSE_ALARM, WRONGLY_FLAGGED
from riskcert.samples import Samples, as_samples
from riskcert.samples.labelled import Labelled, as_labelled, pair_of


@dataclass(frozen=True)
class Event:
    """What ``certificate`` says of ``predictor``. Calling it scores rows: above 0 is a failure."""

    predictor: Any
    certificate: Certificate

    def __call__(self, rows: Labelled) -> Any:
        if self.certificate.event_id == FALSE_ALARM.id:
            return thresholds.is_flagged(self.predictor, rows)
        if self._classifies:
            return supervised.is_wrong(self.predictor, rows)
        return intervals.excess(self.certificate.tolerance, self.predictor, rows)

    def samples(self, data: Any, groups: ArrayLike | None, n_jobs: int | None) -> Samples:
        """Return those of the fresh ``(X, y)`` that the claim is about: all, or some labels'."""
        X, y = as_labelled(*pair_of("The samples", data), classify=self._classifies, several=True)
        samples = as_samples((X, y), groups=groups, n_jobs=n_jobs)
        event, label = self.certificate.event_id, self.certificate.settings.get("class")
        if event not in (IN_CLASS.id, FALSE_ALARM.id, WRONGLY_FLAGGED.id):
            return samples
        require_rows("A claim for a class", samples.unit)
        if event == IN_CLASS.id:
            return thresholds.of_class(samples, y, label)
        if event == FALSE_ALARM.id:
            return thresholds.of_other_classes(samples, y, self.predictor.labels)
        return thresholds.labelled_as(self.predictor, label, samples)

    def as_result(self) -> ValidatingCertificate:
        """Return the certificate, able to ``validate`` fresh rows."""
        return ValidatingCertificate.of(self.certificate, self, self.samples)

    @property
    def _classifies(self) -> bool:
        return self.certificate.tolerance is None and not isinstance(self.predictor, Intervals)
