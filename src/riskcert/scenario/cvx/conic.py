"""A small program in conic form."""

from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Self

import clarabel
import cvxpy as cp
import numpy as np
from scipy import sparse

from riskcert.scenario.cvx.residuals import Array, generic


@dataclass(frozen=True)
class Conic:
    """Minimise ½ x'Px + q'x, with b − Ax in a product of cones.

    Attributes:
        cones: Clarabel's cones, in the order of the rows. Equalities come first, then inequalities.
        blocks: For each row, the number of its cone; a linear row is a cone of its own.
        equalities: How many rows are equalities.
        decision: The columns of the user's own variables.
        units: What 1 in each column stands for.
        origin: What 0 in each column stands for.
    """

    P: Any
    q: Array
    A: Any
    b: Array
    cones: list[Any]
    blocks: Array
    equalities: int
    decision: Array
    units: Array
    origin: Array

    @property
    def is_polyhedral(self) -> bool:
        """Whether every constraint is linear."""
        linear = clarabel.ZeroConeT | clarabel.NonnegativeConeT
        return all(isinstance(cone, linear) for cone in self.cones)

    @property
    def is_centred(self) -> bool:
        """Whether the origin was moved, to a rough solution."""
        return bool(self.origin.any())

    @property
    def largest_cost(self) -> float:
        """The largest number in the objective."""
        return float(max(np.abs(self.q).max(), np.abs(self.P.data).max(initial=0)))

    def first_rows(self, kind: type) -> Array:
        """Return the first row of each curved cone of this ``kind``."""
        skipped = self.cones[0].dim + self.cones[1].dim - 2
        blocks = [skipped + at for at, cone in enumerate(self.cones) if isinstance(cone, kind)]
        return np.searchsorted(self.blocks, blocks)

    def cost(self, x: Array) -> float:
        """Return the objective at ``x``."""
        return float(x @ (self.P @ x) / 2 + self.q @ x)

    def normalised(self) -> Self:
        """Return the same program with a largest cost of 1."""
        size = self.largest_cost or 1.0
        return replace(self, P=self.P / size, q=self.q / size)

    def boxed(self, radius: float) -> Self:
        """Return this program with every decision between −``radius`` and ``radius``."""
        rows = sparse.vstack([self.A, self._chosen, -self._chosen], format="csc")
        return self._extended(rows, np.full(2 * len(self.decision), radius))

    def with_norm(self) -> tuple[Self, Array]:
        """Add a column for each |decision|, and return the costs that make the tie-break's norm.

        The norm is a 1-norm with fixed, generic weights, so exactly one optimum has the least.
        """
        size = len(self.decision)
        bound = -sparse.eye_array(size)
        rows = [[self.A, None], [self._chosen, bound], [-self._chosen, bound]]
        start = (self.origin / self.units)[self.decision]  # The new columns count from |start|.
        limits = np.concatenate([np.abs(start) - start, np.abs(start) + start])
        wider = replace(
            self._extended(sparse.block_array(rows, format="csc"), limits),
            P=sparse.block_diag([self.P, sparse.csc_array((size, size))], format="csc"),
            q=np.pad(self.q, (0, size)),
        )
        weights = generic((size,)) * self.units[self.decision]
        return wider, np.pad(weights / weights.max(), (len(self.q), 0))

    @cached_property
    def _chosen(self) -> Any:
        return sparse.eye_array(len(self.q), format="csr")[self.decision]

    def _extended(self, rows: Any, limits: Array) -> Self:
        return replace(
            self,
            A=rows,
            b=np.concatenate([self.b, limits]),
            cones=[*self.cones, clarabel.NonnegativeConeT(len(limits))],
            blocks=np.append(self.blocks, self.blocks.max(initial=-1) + 1 + np.arange(len(limits))),
        )


class Compiled:
    """A CVXPY problem and its conic form. ``variables`` are the decisions, in a fixed order."""

    def __init__(self, problem: cp.Problem, variables: list[cp.Variable]) -> None:
        self._problem = problem
        data, self._chain, self._inverse = problem.get_problem_data(
            cp.CLARABEL, ignore_dpp=True, solver_opts={}
        )
        q, A, b = data["c"], sparse.csc_array(data["A"], copy=True), data["b"]
        cones, sizes = _cones(data["dims"])
        unlimited = np.isposinf(b)
        A.data[unlimited[A.indices]] = 0
        A.eliminate_zeros()
        self.conic = Conic(
            P=sparse.csc_array(data.get("P", (len(q), len(q)))),
            q=q,
            A=A,
            b=np.where(unlimited, 1.0, b),
            cones=cones,
            blocks=np.repeat(np.arange(len(sizes)), sizes),
            equalities=data["dims"].zero,
            decision=self._columns(data[cp.settings.PARAM_PROB], variables),
            units=np.ones(len(q)),
            origin=np.zeros(len(q)),
        )

    def unpack(self, x: Array, duals: Array) -> None:
        """Give the problem's variables and constraints these values, as a solver would."""
        solution = SimpleNamespace(
            status="Solved", x=x, z=duals, obj_val=self.conic.cost(x), solve_time=0, iterations=0
        )
        self._problem.unpack_results(solution, self._chain, self._inverse)

    def _columns(self, stuffed: Any, variables: list[cp.Variable]) -> Array:
        renamed = self._chain.compose_var_id_map()
        keys = [key for variable in variables for key in renamed.get(variable.id, [variable.id])]
        sizes = {variable.id: variable.size for variable in stuffed.variables}
        return np.concatenate(
            [stuffed.var_id_to_col[key] + np.arange(sizes[key]) for key in keys if key in sizes]
        )


def _cones(dims: Any) -> tuple[list[Any], list[int]]:
    """Return Clarabel's cones in CVXPY's order, and the number of rows in each block."""
    curved = [
        *((clarabel.SecondOrderConeT(size), size) for size in dims.soc),
        *((clarabel.PSDTriangleConeT(side), side * (side + 1) // 2) for side in dims.psd),
        *((clarabel.ExponentialConeT(), 3) for _ in range(dims.exp)),
        *((clarabel.PowerConeT(alpha), 3) for alpha in dims.p3d),
        *((clarabel.GenPowerConeT(alpha, 1), len(alpha) + 1) for alpha in dims.pnd),
    ]
    linear = [clarabel.ZeroConeT(dims.zero), clarabel.NonnegativeConeT(dims.nonneg)]
    return (
        linear + [cone for cone, _ in curved],
        [1] * (dims.zero + dims.nonneg) + [size for _, size in curved],
    )
