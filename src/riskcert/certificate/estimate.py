"""A probability measured on fresh samples."""

from dataclasses import dataclass
from typing import Self

from riskcert import bounds
from riskcert.certificate.display import confidence_text, risk_text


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
