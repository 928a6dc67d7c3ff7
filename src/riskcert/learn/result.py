"""What a run of Pick-to-Learn returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from riskcert.certificate import Certificate
from riskcert.compression.results import CertifiedResult, Portable
from riskcert.samples.batches import Batch

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class PickPath:
    """The course of a run, with one entry for each round.

    Attributes:
        picked: How many samples the round's model was given, beyond those for pre-training.
        violators: How many of the other counted samples it fails on.
        kept: The round whose model was returned.
        stop: Why the run ended.
    """

    picked: list[int]
    violators: list[int]
    kept: int
    stop: str

    def plot(self) -> "Figure":
        """Draw the picks, the violators left and their sum, round by round."""
        from riskcert.plots.path import plot_path

        return plot_path(self.picked, self.violators, self.kept)


@dataclass(frozen=True, repr=False)
class Learned(CertifiedResult):
    """A model and its certificate.

    Attributes:
        model: What ``fit`` returned in the round that was kept.
        certificate: The bound on the probability that a new sample scores above 0.
    """

    model: Any
    certificate: Certificate
    _score: Portable = field(compare=False)

    @property
    def path(self) -> PickPath:
        """The course of the run."""
        return PickPath(**self.certificate.details["path"])

    def plot(self) -> "Figure":
        """Draw the `path`."""
        return self.path.plot()

    def _scores(self, batch: Batch) -> Any:
        return self._score(batch)

    def __repr__(self) -> str:
        return str(self.certificate)
