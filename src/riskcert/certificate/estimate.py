"""A probability, or a mean loss, measured on fresh samples."""

from dataclasses import dataclass
from typing import Self

from riskcert import bounds
from riskcert.arrays import Floats
from riskcert.certificate.display import confidence_text, loss_text, risk_text


@dataclass(frozen=True)
class Estimate:
    """``event`` came ``count`` times in ``n`` independent tries.

    With confidence 1 − ``beta`` its probability lies in [``lower``, ``upper``], an exact interval.
    """

    event: str
    count: int
    n: int
    beta: float
    lower: float
    upper: float

    @classmethod
    def of(cls, event: str, count: int, n: int, beta: float) -> Self:
        """Return the estimate that these counts earn."""
        lower, upper = bounds.holdout_interval(count, n, beta)
        return cls(str(event), int(count), int(n), beta, lower, upper)

    @property
    def rate(self) -> float:
        """The share of tries in which the event came."""
        return self.count / self.n

    def __str__(self) -> str:
        return (
            f"With confidence {confidence_text(self.beta)}, {self.event} with probability between "
            f"{risk_text(self.lower, lower=True)} and {risk_text(self.upper)} "
            f"({self.count:,} of {self.n:,} tries)."
        )


@dataclass(frozen=True)
class MeanEstimate:
    """The loss that ``event`` names had this ``mean`` on ``n`` independent samples.

    With confidence 1 − ``beta`` its true mean lies in [``lower``, ``upper``].
    """

    event: str
    mean: float
    n: int
    beta: float
    lower: float
    upper: float

    def __str__(self) -> str:
        return (
            f"With confidence {confidence_text(self.beta)}, {self.event} is on average between "
            f"{loss_text(self.lower, lower=True)} and {loss_text(self.upper)} "
            f"({self.mean:.4g} in {self.n:,} tries)."
        )


@dataclass(frozen=True)
class ShareEstimate(Estimate):
    """``event`` came in ``count`` of ``n`` independent groups, and in a ``mean`` share of the rows.

    The interval is for that mean: the probability on a random row of a new group.
    """

    mean: float

    @classmethod
    def of_shares(cls, event: str, shares: Floats, beta: float) -> Self:
        """Return the estimate that each group's share earns. They must be in random order."""
        lower = 1 - bounds.mean_loss(1 - shares, (0, 1), beta / 2)
        upper = bounds.mean_loss(shares, (0, 1), beta / 2)
        return cls(
            str(event),
            int((shares > 0).sum()),
            len(shares),
            beta,
            lower,
            upper,
            float(shares.mean()),
        )

    @property
    def rate(self) -> float:
        """The mean share."""
        return self.mean

    def __str__(self) -> str:
        return (
            f"With confidence {confidence_text(self.beta)}, {self.event} with probability between "
            f"{risk_text(self.lower, lower=True)} and {risk_text(self.upper)} "
            f"({self.mean:.2%} on average in {self.n:,} groups)."
        )
