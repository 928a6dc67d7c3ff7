"""A small program in conic form."""

from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Self

import clarabel
import cvxpy as cp
import numpy as np
from cvxpy.atoms.perspective import PerspectiveAtom
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL
from cvxpy.reductions.solvers.solver_inverse_data import SolverInverseData
from cvxpy.reductions.solvers.solving_chain import _diffengine_eligible
from scipy import sparse

from riskcert.scenario.cvx.residuals import Array, generic

# The entries of a matrix variable beyond which `choose_backend` avoids CVXPY's default. A rule of
# thumb, which affects only speed.
_LARGE_MATRIX = 2000


@dataclass(frozen=True)
class Conic:
    """Minimise ½ x'Px + q'x, with b − Ax in a product of cones.

    Attributes:
        cones: Clarabel's cones, in the order of the rows. Equalities come first, then inequalities.
        blocks: For each row, the number of its cone; a linear row is a cone of its own.
        equalities: How many rows are equalities.
        decision: The columns of the user's own variables.
        integers: The columns that must be whole numbers.
        units: The scale of each column. The compiled program's x is ``origin + units * x``.
        origin: The shift of each column.
        row_maps: The factors or matrices by which the rows were multiplied, in that order.
        constant: What the user's objective adds to the compiled one.
    """

    P: Any
    q: Array
    A: Any
    b: Array
    cones: list[Any]
    blocks: Array
    equalities: int
    decision: Array
    integers: Array
    units: Array
    origin: Array
    row_maps: tuple[Any, ...] = ()
    constant: float = 0.0

    @classmethod
    def of_inequalities(cls, A: Any, b: Array) -> Self:
        """Return the program with no cost whose constraints are ``A @ x <= b``."""
        (height, width), zeros = A.shape, np.zeros(A.shape[1])
        return cls(
            P=sparse.csc_array((width, width)),
            q=zeros,
            A=A,
            b=b,
            cones=[clarabel.NonnegativeConeT(height)],
            blocks=np.arange(height),
            equalities=0,
            decision=np.arange(width),
            integers=np.zeros(0, int),
            units=np.ones(width),
            origin=zeros,
        )

    @property
    def is_polyhedral(self) -> bool:
        """Whether every constraint is linear."""
        linear = clarabel.ZeroConeT | clarabel.NonnegativeConeT
        return all(isinstance(cone, linear) for cone in self.cones)

    @property
    def is_inequality(self) -> Array:
        """A mask of the rows that are linear inequalities."""
        alone = np.bincount(self.blocks)[self.blocks] == 1
        return np.asarray(alone & (np.arange(len(alone)) >= self.equalities))

    @property
    def is_centred(self) -> bool:
        """Whether the origin was moved, to a rough solution."""
        return bool(self.origin.any())

    @property
    def largest_cost(self) -> float:
        """The largest number in the objective."""
        return float(max(np.abs(self.q).max(), np.abs(self.P.data).max(initial=0)))

    def first_rows(self, kind: type) -> Array:
        """Return the first row of each nonlinear cone of this ``kind``."""
        places = np.flatnonzero([isinstance(cone, kind) for cone in self.cones])
        return np.searchsorted(self.blocks, places + self._block_offset)

    def some_cones(self, equalities: int, inequalities: int, blocks: Array) -> list[Any]:
        """Return the cones of a subprogram: its linear rows, and the nonlinear ``blocks``."""
        linear = [clarabel.ZeroConeT(equalities), clarabel.NonnegativeConeT(inequalities)]
        return linear + [self.cones[block - self._block_offset] for block in blocks]

    def cost(self, x: Array) -> float:
        """Return the objective at ``x``."""
        return float(x @ (self.P @ x) / 2 + self.q @ x)

    def normalised(self) -> Self:
        """Return the same program with a largest cost of 1."""
        size = self.largest_cost or 1.0
        return replace(self, P=self.P / size, q=self.q / size)

    def boxed(self, radius: float) -> Self:
        """Return this program with every decision between −``radius`` and ``radius``."""
        chosen = sparse.eye_array(len(self.q), format="csr")[self.decision]
        rows = sparse.vstack([chosen, -chosen])
        return self.with_rows(rows, np.full(2 * len(self.decision), radius))

    def with_rows(self, rows: Any, limits: Array) -> Self:
        """Return this program with the further inequalities ``rows @ x <= limits``."""
        return self._append_inequalities(
            sparse.vstack([self.A.tocsr(), rows.tocsr()]).tocsc(), limits
        )

    def with_slacks(self, count: int, price: float) -> Self:
        """Return this program with ``count`` more columns, each at least 0 and at this price."""
        width = len(self.q) + count
        wider = replace(
            self,
            P=_pad_matrix(self.P, (width, width)),
            q=np.append(self.q, np.full(count, price)),
            A=_pad_matrix(self.A, (len(self.b), width)),
            units=np.append(self.units, np.ones(count)),
            origin=np.append(self.origin, np.zeros(count)),
        )
        return wider.with_rows(-sparse.eye_array(count, width, k=len(self.q)), np.zeros(count))

    def without(self, rows: Array) -> Self:
        """Return this program with 0 <= 1 in place of the marked inequalities."""
        A = self.A.copy()
        A.data[rows[A.indices]] = 0
        A.eliminate_zeros()
        return replace(self, A=A, b=np.where(rows, 1.0, self.b))

    def unscaled(self, duals: Array) -> Array:
        """Return ``duals`` for the rows as they were compiled."""
        for factor in reversed(self.row_maps):
            duals = factor * duals if factor.ndim == 1 else factor.T @ duals
        return duals

    def with_norm(self) -> tuple[Self, Array]:
        """Return this program with a column for each |decision|, and the tie-break's cost vector.

        That cost is a 1-norm with fixed, generic weights, so exactly one optimum has the least.
        """
        size, (height, width) = len(self.decision), self.A.shape
        # The new rows are x - t <= 0 and then -x - t <= 0, where t is a new column.
        given, added, own = self.A.tocoo(), height + np.arange(2 * size), width + np.arange(size)
        values = np.concatenate([given.data, np.repeat([1.0, -1.0], [size, 3 * size])])
        rows = np.concatenate([given.row, added, added])
        columns = np.concatenate([given.col, self.decision, self.decision, own, own])
        A = sparse.csc_array((values, (rows, columns)), (height + 2 * size, width + size))
        start = (self.origin / self.units)[self.decision]  # The new columns count from |start|.
        limits = np.concatenate([np.abs(start) - start, np.abs(start) + start])
        wider = replace(
            self._append_inequalities(A, limits),
            P=_pad_matrix(self.P, (width + size, width + size)),
            q=np.pad(self.q, (0, size)),
        )
        weights = generic((size,)) * self.units[self.decision]
        return wider, np.pad(weights / weights.max(), (len(self.q), 0))

    @property
    def _block_offset(self) -> int:
        """A nonlinear cone's block less its place in ``cones``, which merges linear rows."""
        return int(self.cones[0].dim + self.cones[1].dim - 2)

    def _append_inequalities(self, rows: Any, limits: Array) -> Self:
        """Return this program with the matrix ``rows``, whose added rows have these ``limits``."""
        return replace(
            self,
            A=rows,
            b=np.concatenate([self.b, limits]),
            cones=[*self.cones, clarabel.NonnegativeConeT(len(limits))],
            blocks=np.append(self.blocks, self.blocks.max(initial=-1) + 1 + np.arange(len(limits))),
        )


class _AnyCone(CLARABEL):  # type: ignore[misc]
    """Makes CVXPY write Clarabel's form also where variables are integers."""

    MIP_CAPABLE = True
    MI_SUPPORTED_CONSTRAINTS = CLARABEL.SUPPORTED_CONSTRAINTS

    def name(self) -> str:
        return "RISKCERT"


_ANY_CONE = _AnyCone()


class Compiled:
    """A CVXPY problem and its conic form. ``variables`` are the decisions, in a fixed order.

    CVXPY keeps what it needs for new parameters if the problem `fits_engine`, or ``uses_dpp``.
    """

    def __init__(
        self, problem: cp.Problem, variables: list[cp.Variable], *, uses_dpp: bool = False
    ) -> None:
        self._problem = problem
        data, self._chain, self._inverse = problem.get_problem_data(
            # A perspective compiles its function for the same solver, which it finds by name.
            cp.CLARABEL if PerspectiveAtom in problem.atoms() else _ANY_CONE,
            ignore_dpp=not uses_dpp,
            canon_backend=choose_backend(problem),
            solver_opts={},
        )
        self._data, self._variables = data, variables
        self._matrix_form, self.q, self.b = data[cp.settings.PARAM_PROB], data["c"], data["b"]

    @cached_property
    def conic(self) -> Conic:
        """The conic form."""
        data, stuffed, variables = self._data, self._matrix_form, self._variables
        q, A, b = data["c"], sparse.csc_array(data["A"], copy=True), data["b"]
        cones, sizes = _make_cones(data["dims"])
        boolean, integer = (
            np.array(places, int).ravel()
            for places in (stuffed.x.boolean_idx, stuffed.x.integer_idx)
        )
        conic = Conic(
            P=sparse.csc_array(data.get("P", (len(q), len(q)))),
            q=q,
            A=A,
            b=b,
            cones=cones,
            blocks=np.repeat(np.arange(len(sizes)), sizes),
            equalities=data["dims"].zero,
            decision=self._find_decision_columns(stuffed, variables),
            integers=np.union1d(boolean, integer),
            units=np.ones(len(q)),
            origin=np.zeros(len(q)),
            constant=float(self._inverse[-1][cp.settings.OFFSET]),
        ).without(np.isposinf(b))
        if len(boolean):
            chosen = sparse.eye_array(len(q), format="csr")[boolean]
            limits = np.repeat([1.0, 0.0], len(boolean))
            conic = conic.with_rows(sparse.vstack([chosen, -chosen]), limits)
        return conic

    def has_matrices_of(self, other: "Compiled") -> bool:
        """Return whether the two differ at most in q, and in finite entries of b."""
        pairs = [(self._data.get(key), other._data.get(key)) for key in ("P", "A")]
        return (
            self._matrix_form is other._matrix_form
            and bool(np.isfinite([self.b, other.b]).all())
            and all(
                np.array_equal(getattr(one, part, None), getattr(two, part, None))  # type: ignore[arg-type]
                for one, two in pairs
                for part in ("data", "indices", "indptr")
            )
        )

    def rows_of(self, constraint: cp.Constraint) -> slice:
        """Return the rows of a linear ``constraint`` of the problem."""
        start = 0
        for each in self._matrix_form.constraints:
            if each.id == constraint.id:
                break
            start += each.size
        return slice(start, start + constraint.size)

    def unpack(self, x: Array, duals: Array) -> None:
        """Give the problem's variables and constraints these values, as a solver would."""
        solution = SimpleNamespace(
            status="Solved", x=x, z=duals[: len(self.b)], obj_val=0.0, solve_time=0, iterations=0
        )
        # CVXPY's own unpacking also evaluates the objective, which fails for a perspective at 0.
        found = self._chain.invert(solution, self._inverse)
        for variable in self._problem.variables():
            variable.save_value(found.primal_vars[variable.id])
        for constraint in self._problem.constraints:
            if constraint.id in found.dual_vars:
                constraint.save_dual_value(found.dual_vars[constraint.id])

    def duals(self, constraints: list[cp.Constraint], x: Array, prices: Array) -> dict[int, Any]:
        """Return the ``constraints``' dual values by their ids, given the rows' ``prices``."""
        if not constraints or self._matrix_form.is_mixed_integer():
            return {}
        self.unpack(x, prices)
        return dual_values(constraints)

    def _find_decision_columns(self, stuffed: Any, variables: list[cp.Variable]) -> Array:
        renamed = self._chain.compose_var_id_map()
        keys = [key for variable in variables for key in renamed.get(variable.id, [variable.id])]
        sizes = {variable.id: variable.size for variable in stuffed.variables}
        return np.concatenate(
            [stuffed.var_id_to_col[key] + np.arange(sizes[key]) for key in keys if key in sizes]
        )


def compile_for(problem: cp.Problem, solver: str, options: dict[str, Any]) -> tuple[Any, Any, Any]:
    """Return what ``problem.get_problem_data`` does, without the bounds that CVXPY would infer.

    It bounds its auxiliary variables by interval arithmetic, in which 0 times infinity can end as
    the interval [0, 0]. In ``cp.pos(2 * (z @ x))`` that cuts the optimum off.
    """
    chain = problem._construct_chain(
        solver=solver, ignore_dpp=True, canon_backend=choose_backend(problem), solver_opts=options
    )
    chain.solver_context.solver_supports_bounds = False
    data, inverse = chain.apply(problem)
    if solver == cp.SCIP:  # CVXPY misreads its duals after an empty row, and skips a MIP's.
        inverse[-1]["is_mip"] = True
    inverse[-1] = SolverInverseData(inverse[-1], chain.solver, options)
    return data, chain, inverse


def fits_engine(problem: cp.Problem) -> bool:
    """Return whether CVXPY compiles ``problem`` by its differentiation engine, if DPP is ignored.

    That takes less than half the time of the parametrised (DPP) form, at first and for new values.
    """
    is_dense = not any(each.attributes["sparsity"] for each in problem.parameters())
    is_small = choose_backend(problem) is None
    return is_dense and is_small and bool(_diffengine_eligible(problem, False, _ANY_CONE))


def choose_backend(problem: cp.Problem) -> str | None:
    """Return the backend with which CVXPY should compile ``problem``, or None for its default.

    The default takes quadratic time and memory for a large matrix variable under ``@``.
    """
    is_large = any(each.ndim > 1 and each.size > _LARGE_MATRIX for each in problem.variables())
    return cp.COO_CANON_BACKEND if is_large else None


def dual_values(constraints: list[cp.Constraint], factor: float = 1.0) -> dict[int, Any]:
    """Return the value of each dual variable that has one, by its id."""
    duals = (dual for constraint in constraints for dual in constraint.dual_variables)
    return {dual.id: factor * dual.value for dual in duals if dual.value is not None}


def _pad_matrix(matrix: Any, shape: tuple[int, int]) -> Any:
    starts = np.pad(matrix.indptr, (0, shape[1] - matrix.shape[1]), mode="edge")
    return sparse.csc_array((matrix.data, matrix.indices, starts), shape)


def _make_cones(dims: Any) -> tuple[list[Any], list[int]]:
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
