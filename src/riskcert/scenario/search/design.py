"""A solved design, with the tolerances by which scenarios are judged against it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.search.tolerances import NO_TOLERANCES, Tolerances
from riskcert.scenario.solvers.faults import Failure

_ACTIVE_WITHIN_TOLERANCES = 100


@dataclass(frozen=True)
class Design:
    """What a solver made of some scenarios.

    Attributes:
        point: The decision, or None if there is none to judge scenarios by.
        tolerances: How scenarios are judged against it.
        failure: Why ``point`` is no optimum, if it is none. More scenarios may cure that.
        ties_broken: Whether the tie-break chose ``point``, within the solver's precision.
        dual_sizes: For each row that the solver was given, the size of its duals.
        cost: The user's objective.
        objective: That with the penalty.
    """

    point: Any
    tolerances: Tolerances
    failure: Failure | None = None
    ties_broken: bool = False
    dual_sizes: Array | None = None
    cost: float = np.nan
    objective: float = np.nan

    @classmethod
    def missing(cls, failure: Failure) -> Self:
        """Return no design, which every scenario violates."""
        return cls(None, NO_TOLERANCES, failure)

    def within(self, tolerance: Array | float) -> Self:
        """Return this design with another ``tolerance``."""
        return replace(self, tolerances=replace(self.tolerances, tolerance=np.asarray(tolerance)))

    def tightened(self) -> Self:
        """Return this design, judged so that the scenarios that are active count as violated."""
        return self.within(-_ACTIVE_WITHIN_TOLERANCES * self.tolerances.tolerance - 1e-300)
