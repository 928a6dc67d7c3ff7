"""What solving for a target risk returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from riskcert.scenario.results import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TargetResult(Result):
    """The cheapest design that was certified at the target. ``violated`` lists what it gives up.

    Attributes:
        plain_cost: The cost of the design that meets every scenario, or None if none was found.
        saved: By how much this design's objective is better than that one's.
    """

    plain_cost: float | None
    saved: float | None

    def plot(self) -> "Figure":
        """Draw the cost of each design that was tested against the share that violates it."""
        from riskcert.plots.trade_off import plot_allowance

        return plot_allowance(**self.certificate.details["allowance"])

    def __repr__(self) -> str:
        if self.plain_cost is None or self.saved is None:
            comparison = "No design was found that meets every scenario."
        else:
            share = f" ({abs(self.saved / self.plain_cost):.1%})" if self.plain_cost else ""
            verdict = "the allowance saves" if self.saved >= 0 else "certifying the target costs"
            comparison = (
                f"Meeting every scenario gives {self.plain_cost:.8g}, so {verdict} "
                f"{abs(self.saved):.4g}{share}."
            )
        given_up = f"This design violates {len(self.violated):,} of the given scenarios."
        return f"Objective: {self.objective:.8g}\n{comparison} {given_up}\n{self.certificate}"
