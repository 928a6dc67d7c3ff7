"""The objective and the hard constraints, compiled once. Scenarios' rows are added to that."""

from dataclasses import replace
from typing import Any

import clarabel
import cvxpy as cp
import numpy as np

from riskcert.scenario.cvx.conic import Compiled
from riskcert.scenario.cvx.residuals import Array

# Beyond this many numbers in parameters, CVXPY's reusable form costs more than compiling again.
_MOST_PARAMETERS = 2000


class FixedModel:
    """What no scenario changes, as a CVXPY problem that remembers how it is compiled."""

    def __init__(
        self, objective: Any, hard: list[cp.Constraint], variables: list[cp.Variable]
    ) -> None:
        # The rows of this constraint show in which column each entry of each variable ends up.
        self.marker = cp.NonNeg(cp.hstack([cp.vec(each, order="C") for each in variables]))
        self.problem = cp.Problem(objective, [*hard, self.marker])
        self.hard, self.variables = hard, variables
        size = sum(each.size for each in self.problem.parameters())
        self.is_reusable = size == 0 or (size <= _MOST_PARAMETERS and self.problem.is_dpp())


class FixedPart:
    """A `FixedModel` at the present values of its parameters.

    Attributes:
        conic: Its conic form.
        entries: The matrix from that form's columns to the entries of the user's variables.
    """

    def __init__(self, model: FixedModel) -> None:
        self._hard = model.hard
        self._compiled = Compiled(model.problem, model.variables, reusable=model.is_reusable)
        marked, whole = self._compiled.rows_of(model.marker), self._compiled.conic
        rows, self._kept = whole.A.tocsr(), np.ones(len(whole.b), bool)
        self._kept[marked] = False
        self.entries = -rows[marked]
        zero, nonnegative, *others = whole.cones
        self.conic = replace(
            whole,
            A=rows[self._kept].tocsc(),
            b=whole.b[self._kept],
            cones=[zero, clarabel.NonnegativeConeT(nonnegative.dim - model.marker.size), *others],
            blocks=np.unique(whole.blocks[self._kept], return_inverse=True)[1],
        )

    def duals(self, x: Array, prices: Array) -> dict[int, Any]:
        """Return the hard constraints' duals, from those of a program that begins like this one."""
        spread = np.zeros(len(self._kept))
        spread[self._kept] = prices[: len(self.conic.b)]
        return self._compiled.duals(self._hard, x[: len(self.conic.q)], spread)
