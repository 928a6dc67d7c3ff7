"""The certified event of a predictor, on fresh rows."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from riskcert.certificate import Certificate
from riskcert.learn import intervals, supervised, thresholds
from riskcert.learn.classes import IN_CLASS, require_rows
from riskcert.learn.predictors import Intervals
from riskcert.samples import Samples, as_samples
from riskcert.samples.labelled import Labelled, as_labelled, pair_of


@dataclass(frozen=True)
class Event:
    """What ``certificate`` says of ``predictor``. Calling it scores rows: above 0 is a failure."""

    predictor: Any
    certificate: Certificate

    def __call__(self, rows: Labelled) -> Any:
        if self._classifies:
            return supervised.is_wrong(self.predictor, rows)
        return intervals.excess(self.certificate.tolerance, self.predictor, rows)

    def samples(self, data: Any, groups: ArrayLike | None, n_jobs: int | None) -> Samples:
        """Return those of the fresh ``(X, y)`` that the claim is about: all, or one label's."""
        X, y = as_labelled(*pair_of("The samples", data), classify=self._classifies, several=True)
        samples = as_samples((X, y), groups=groups, n_jobs=n_jobs)
        if self.certificate.event_id not in (IN_CLASS.id, thresholds.WRONGLY_FLAGGED.id):
            return samples
        require_rows("A claim for a class", samples.unit)
        label = self.certificate.settings["class"]
        if self.certificate.event_id == IN_CLASS.id:
            return thresholds.of_class(samples, y, label)
        return thresholds.labelled_as(self.predictor, label, samples)

    @property
    def _classifies(self) -> bool:
        return self.certificate.tolerance is None and not isinstance(self.predictor, Intervals)
