"""HiGHS, and a linear program in it that keeps its basis while rows are added."""

from typing import Any

import highspy
import numpy as np

from riskcert.scenario.cvx.conic import Conic
from riskcert.scenario.cvx.residuals import Array, snapped
from riskcert.scenario.solvers import limits
from riskcert.scenario.solvers.bounds import Bounds
from riskcert.scenario.solvers.faults import Failure, unknown_option

_OPTIONS = {
    "output_flag": False,
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": 1e-9,
    "mip_feasibility_tolerance": 1e-9,
    "mip_rel_gap": 1e-6,
    "mip_abs_gap": 0.0,
}
_FAILURES = {
    "kInfeasible": Failure.INFEASIBLE,
    "kUnbounded": Failure.UNBOUNDED,
    "kUnboundedOrInfeasible": Failure.UNBOUNDED,
}
# With more entries than this, one run may outlast a user's patience with Ctrl-C.
_QUICK_ENTRIES = 20_000
_ZERO = 1e-11


def model(*, own_options: bool = False, **options: Any) -> Any:
    """Return an empty model with these ``options``, and unless they are its own, the user's."""
    highs = highspy.Highs()
    for name, value in (_OPTIONS | options).items():
        highs.setOptionValue(name, value)
    for name, value in () if own_options else limits.user_options().items():
        known = "output_flag" if name == "verbose" else name
        try:
            is_set = highs.setOptionValue(known, value) == highspy.HighsStatus.kOk
        except TypeError:
            is_set = False
        if not is_set:
            raise unknown_option("HiGHS", name, value)
    if "threads" in limits.user_options():  # HiGHS would keep the number that it first ran with.
        highs.resetGlobalScheduler(True)
    return highs


def run(highs: Any, *, long: bool = False) -> str:
    """Solve, within the time that is left, and return the name of the status."""
    highs.setOptionValue("time_limit", highs.getRunTime() + limits.seconds_left())
    limits.interruptible(
        highs.run,
        lambda: highs.setOptionValue("time_limit", 0.0),
        long=long or highs.getNumNz() > _QUICK_ENTRIES,
    )
    limits.seconds_left()
    status: str = highs.getModelStatus().name
    if status != "kOptimal" and status not in _FAILURES:
        limits.refuse_if_stopped(status)
    return status


def cost_unit(costs: Array) -> float:
    """Return a power of two in the middle of the ``costs``, since tolerances are absolute."""
    sizes = np.abs(costs[costs != 0]) if np.any(costs) else np.ones(1)
    middle = max(np.sqrt(sizes.min() * sizes.max()), 1e-8 * sizes.max())
    return float(np.exp2(np.round(np.log2(middle))))


class LinearProgram:
    """A linear program, in which no decision may pass ``radius``."""

    def __init__(self, conic: Conic, radius: float = np.inf, *, own_options: bool = False) -> None:
        self._highs = model(
            own_options=own_options, presolve="choose" if len(conic.integers) else "off"
        )
        self._unit, rows = cost_unit(conic.q), conic.A.tocsr()
        equal, far = np.arange(len(conic.b)) < conic.equalities, np.full(len(conic.q), np.inf)
        far[conic.decision] = radius
        self._bounds = bounds = Bounds(rows, conic.b, equal, far)
        self.add_columns(conic.q, bounds.lower, bounds.upper)
        kept = bounds.others
        self.add_rows(rows[kept], conic.b[kept], np.where(equal, conic.b, -np.inf)[kept])

    def add_columns(self, costs: Array, lower: Array, upper: Array) -> None:
        """Add variables that no row holds yet."""
        self._highs.addCols(len(costs), costs / self._unit, lower, upper, 0, [], [], [])

    def add_rows(self, rows: Any, upper: Array, lower: Array | None = None) -> None:
        """Add the constraints ``lower <= rows @ x <= upper``."""
        lower = np.full(len(upper), -np.inf) if lower is None else lower
        self._highs.addRows(
            len(upper), lower, upper, rows.nnz, rows.indptr, rows.indices, rows.data
        )

    def solve(self, *, long: bool = False) -> Array | Failure:
        """Return an optimum, starting from the last basis."""
        if (status := run(self._highs, long=long)) != "kOptimal":
            return _FAILURES.get(status, Failure.INACCURATE)
        return np.array(self._highs.getSolution().col_value)

    def duals(self) -> Array:
        """Return the dual of each row of the first program, and then of each added row."""
        solution, first = self._highs.getSolution(), self._bounds.others.sum()
        rows, columns = (
            -snapped(np.array(each), _ZERO) for each in (solution.row_dual, solution.col_dual)
        )
        duals = np.append(self._bounds.duals(columns, rows[:first]), rows[first:])
        return np.asarray(self._unit * duals)

    def solve_whole(self, integers: Array) -> Array | Failure:
        """Return an optimum in which the ``integers`` are whole, and the rest fit them exactly."""
        columns = integers.astype(np.int32)
        self._highs.changeColsIntegrality(len(columns), columns, np.ones(len(columns), np.uint8))
        if isinstance(x := self.solve(long=True), Failure):
            return x
        x[integers] = np.round(x[integers])
        self._highs.changeColsIntegrality(len(columns), columns, np.zeros(len(columns), np.uint8))
        exact = self.solve_with(integers, x[integers])
        return x if isinstance(exact, Failure) else exact

    def solve_with(self, integers: Array, values: Array | None) -> Array | Failure:
        """Solve with the ``integers`` fixed at ``values``, or with None free to be fractions."""
        free = self._bounds.lower[integers], self._bounds.upper[integers]
        ends = free if values is None else (values, values)
        self._highs.changeColsBounds(len(integers), integers.astype(np.int32), *ends)
        return self.solve()
