"""The objective and the hard constraints, compiled once. Scenarios' rows are added to that."""

from dataclasses import replace
from typing import Any

import clarabel
import cvxpy as cp
import numpy as np
from scipy import sparse

from riskcert.scenario.cvx.conic import Compiled, Conic, fits_engine
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.cvx.stated import Objective

# With more entries in its parameters, CVXPY's parametrised (DPP) form of a problem costs more than
# compiling it again. A rule of thumb, which affects only speed.
_MOST_PARAMETERS = 2000


class FixedModel:
    """The objective and the hard constraints, as a CVXPY problem that caches its compilation."""

    def __init__(
        self, objective: Objective, hard: list[cp.Constraint], variables: list[cp.Variable]
    ) -> None:
        # The rows of this constraint show in which column each entry of each variable ends up.
        self.marker = cp.NonNeg(cp.hstack([cp.vec(each, order="C") for each in variables]))
        self.problem = cp.Problem(objective, [*hard, self.marker])
        self.hard, self.variables = hard, variables
        size = sum(each.size for each in self.problem.parameters())
        self.uses_dpp = size == 0 or (
            size <= _MOST_PARAMETERS and not fits_engine(self.problem) and self.problem.is_dpp()
        )


class FixedPart:
    """A `FixedModel` at the present values of its parameters.

    Attributes:
        conic: Its conic form.
        entries: The matrix from that form's columns to the entries of the user's variables.
    """

    def __init__(self, model: FixedModel, earlier: "FixedPart | None" = None) -> None:
        self._hard = model.hard
        self._compiled = Compiled(model.problem, model.variables, uses_dpp=model.uses_dpp)
        self.entries: Any
        self.conic: Conic
        self._kept: Array
        if earlier is not None and self._compiled.has_matrices_of(earlier._compiled):
            # Only the costs and the right-hand side have changed, so the matrices are reused.
            self.entries, self._kept, b = earlier.entries, earlier._kept, earlier.conic.b.copy()
            given = self._compiled.b[self._kept[: len(self._compiled.b)]]
            b[: len(given)] = given
            self.conic = replace(earlier.conic, q=self._compiled.q, b=b)
            return
        # Read the columns off the marker's rows, and then remove those rows.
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

    def in_columns(self, rows: Any) -> Any:
        """Turn sparse ``rows`` in the variables' entries into rows in the conic form's columns."""
        if self.entries.nnz != self.entries.shape[0] or self.entries.nnz != len(
            self.conic.decision
        ):
            return rows @ self.entries
        columns = self.entries.indices[rows.indices]  # Each entry has a column of its own.
        return sparse.csr_array(
            (rows.data.copy(), columns, rows.indptr), (rows.shape[0], len(self.conic.q))
        )

    def duals(self, x: Array, prices: Array) -> dict[int, Any]:
        """Return the hard constraints' dual values, by their ids.

        ``x`` and ``prices`` solve this program with further rows and columns at its end.
        """
        spread = np.zeros(len(self._kept))
        spread[self._kept] = prices[: len(self.conic.b)]
        return self._compiled.duals(self._hard, x[: len(self.conic.q)], spread)
