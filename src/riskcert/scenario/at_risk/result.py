"""What solving for a target risk returns."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import cvxpy as cp

from riskcert.certificate import Rows
from riskcert.scenario.results import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Plain(NamedTuple):
    """The cost of meeting every scenario, if a design was found, and the rows that none meets."""

    cost: float | None
    impossible: Rows


class Comparison:
    """Finds the `Plain` when it is first needed. A pickle holds that alone, and no scenario.

    Attributes:
        is_quick: Whether a printed result may wait for it.
    """

    def __init__(self, find: Callable[[], Plain] | Plain, is_quick: bool = True) -> None:
        self._plain, self.is_quick = find, is_quick

    def __call__(self) -> Plain:
        if callable(self._plain):
            self._plain, self.is_quick = self._plain(), True
        return self._plain

    def __reduce__(self) -> tuple[Any, ...]:
        return Comparison, (self(),)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TargetResult(Result):
    """The cheapest design that was certified at the target. ``violated`` lists what it gives up.

    The first reading of ``plain_cost``, ``saved`` or ``impossible`` solves for every scenario.
    """

    _comparison: Comparison

    @classmethod
    def of(cls, result: Result, comparison: Comparison) -> Self:
        """Return ``result`` with its ``comparison`` to the plain design."""
        given = {each.name: getattr(result, each.name) for each in fields(Result)}
        made = cls(**given, _comparison=comparison)
        del vars(made)["impossible"]
        return made

    @cached_property
    def plain_cost(self) -> float | None:
        """The cost of the design that meets every scenario, or None if none was found."""
        return self._comparison().cost

    @cached_property
    def saved(self) -> float | None:
        """By how much this design's objective is better than that one's."""
        sign = -1 if isinstance(self._model[0], cp.Maximize) else 1
        return None if self.plain_cost is None else sign * (self.plain_cost - self.cost)

    @cached_property  # type: ignore[misc]
    def impossible(self) -> Rows:
        """The given-up scenarios that no design could meet."""
        return self._comparison().impossible

    def plot(self) -> "Figure":
        """Draw the cost of each design that was tested against the share that violates it."""
        from riskcert.plots.trade_off import plot_allowance

        curve = self.certificate.details["allowance"]
        return plot_allowance(**{**curve, "plain_cost": self.plain_cost})

    def __repr__(self) -> str:
        given_up = f"This design violates {len(self.violated):,} of the given scenarios."
        comparison = self._compare() if "saved" in vars(self) or self._comparison.is_quick else ""
        return f"Objective: {self.objective:.8g}\n{comparison}{given_up}\n{self.certificate}"

    def _compare(self) -> str:
        if self.plain_cost is None or self.saved is None:
            return "No design was found that meets every scenario. "
        share = f" ({abs(self.saved / self.plain_cost):.1%})" if self.plain_cost else ""
        verdict = "the allowance saves" if self.saved >= 0 else "certifying the target costs"
        return (
            f"Meeting every scenario gives {self.plain_cost:.8g}, so {verdict} "
            f"{abs(self.saved):.4g}{share}. "
        )
