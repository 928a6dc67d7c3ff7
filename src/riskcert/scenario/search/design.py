"""A solved design, with the tolerances by which scenarios are judged against it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from riskcert.samples.batches import Indices
from riskcert.samples.block import NO_INDICES
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.search.tolerances import NO_TOLERANCES, Tolerances
from riskcert.scenario.solvers.faults import Failure

# Two solves give the same decision if they agree to this share of its largest entry.
SAME_DECISION = 1e-3


@dataclass(frozen=True)
class Design:
    """What a solver made of some scenarios.

    Attributes:
        point: The decision: a `Point`, or whatever the user's own solver returned. None if there
            is none to judge scenarios by.
        tolerances: How scenarios are judged against it.
        failure: Why ``point`` is no optimum, if it is none. More scenarios may cure that.
        ties_broken: Whether the tie-break chose ``point``, within the solver's precision.
        dual_sizes: For each scenario that the solver was given, the size of its duals.
        cost: The user's objective.
        objective: That with the penalty.
        binding: The rows and columns, in those scenarios' table of residuals, that are active.
        duals: The values of the hard constraints' dual variables, by their ids.
        prices: For each of a scenario's residuals, the sum of its duals, if the solve gave those.
        is_provisional: Whether it solves a relaxation, and only serves to pick the next scenarios.
    """

    point: Any
    tolerances: Tolerances
    failure: Failure | None = None
    ties_broken: bool = False
    dual_sizes: Array | None = None
    cost: float = np.nan
    objective: float = np.nan
    binding: tuple[Indices, Indices] = (NO_INDICES, NO_INDICES)
    duals: dict[int, Array] = field(default_factory=dict)
    prices: Array | None = None
    is_provisional: bool = False

    @classmethod
    def missing(cls, failure: Failure) -> Self:
        """Return no design, which every scenario violates."""
        return cls(None, NO_TOLERANCES, failure)

    def within(self, tolerance: Array | float) -> Self:
        """Return this design with another ``tolerance``."""
        return replace(self, tolerances=replace(self.tolerances, tolerance=np.asarray(tolerance)))

    def tightened(self) -> Self:
        """Return this design, judged so that the scenarios that are active count as violated."""
        return self.within(-self.tolerances.active - 1e-300)

    def has_decision_of(self, other: "Design", precision: float) -> bool:
        """Return whether the two agree to this share of the largest entry."""
        if self.failure:
            return False
        mine, theirs = (
            np.concatenate(list(each.point.variables.values()), axis=None) for each in (self, other)
        )
        return bool(np.abs(mine - theirs).max() <= precision * np.abs(theirs).max())
