"""What every solver returns."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.solvers.faults import Failure


@dataclass(frozen=True)
class Solution:
    """The outcome of one solve.

    Attributes:
        x: The optimum. For an unbounded program, it may be a distant feasible point. Else empty.
        duals: For each row, the tie-break's share included. Exactly 0 where a row is not needed.
        balanced_duals: Those duals in the solver's balanced units, in which rows can be compared.
        prices: The duals of the cost alone, without the tie-break.
        failure: Why ``x`` is no optimum, if it is none.
        ties_broken: Whether ``x`` is the tie-break's choice, to the solver's precision.
        hard_duals: For a CVXPY problem, the hard constraints' dual values, by their ids.
    """

    x: Array
    duals: Array
    balanced_duals: Array
    prices: Array
    failure: Failure | None = None
    ties_broken: bool = False
    hard_duals: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def optimal(
        cls, x: Array, duals: Array, prices: Array | None = None, *, ties_broken: bool = False
    ) -> Self:
        """Return an optimum in the solver's own units. The ``prices`` default to the ``duals``."""
        return cls(x, duals, duals, duals if prices is None else prices, ties_broken=ties_broken)

    @classmethod
    def failed(cls, failure: Failure) -> Self:
        """Return a solution with no point."""
        return cls(np.empty(0), np.empty(0), np.empty(0), np.empty(0), failure)

    @property
    def has_point(self) -> bool:
        """Whether there is an ``x``, optimal or not."""
        return len(self.x) > 0
