"""The adaptor for HiGHS, and a conic form in it that keeps its basis while rows are added."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import highspy
import numpy as np

from riskcert.samples.batches import Indices
from riskcert.scenario.cvx.conic import Conic
from riskcert.scenario.cvx.residuals import Array, snap_to_zero
from riskcert.scenario.solvers import limits
from riskcert.scenario.solvers.bounds import Bounds
from riskcert.scenario.solvers.faults import Failure, unknown_option

# HiGHS drops entries of the matrix up to this size, and allows no lower setting.
_SMALLEST_ENTRY = 1e-12
# A dropped entry does no harm below this share of both its row and its column, which is the
# feasibility tolerance...
_NEGLIGIBLE = 1e-9
# ...or below this share of either, where it is the rounding error of a 0.
_ROUNDING = 1e-14
# Tighter than HiGHS's defaults (1e-7 for feasibility, 1e-4 for the gap), which hide violations.
_OPTIONS = {
    "output_flag": False,
    "threads": 1,
    "small_matrix_value": _SMALLEST_ENTRY,
    "primal_feasibility_tolerance": 1e-9,
    "mip_feasibility_tolerance": 1e-9,
    "mip_rel_gap": 1e-6,
    "mip_abs_gap": 0.0,
}
# A first search for integers, without the heuristics that solve integer programs of their own. On a
# program with a tight relaxation, those take several times as long as the proof of optimality.
_SHORT_SEARCH = {
    "mip_max_nodes": 100,
    "mip_allow_restart": False,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
}
# With more entries than this, one run may outlast a user's patience with Ctrl-C.
_QUICK_ENTRIES = 20_000
# A dual below this, in units of `cost_unit`, is rounding error.
_ZERO_DUAL = 1e-11
# The cost unit is at least this share of the largest cost, so that no scaled cost is above 1e8.
_LEAST_COST_UNIT = 1e-8

# The lower and the upper limits of some columns or rows.
Range = tuple[Array, Array]


_starts_short = ContextVar("starts_short", default=False)


@contextmanager
def short_searches_first() -> Iterator[None]:
    """In the block, the costly heuristics run only where a short search for integers fails."""
    token = _starts_short.set(True)
    try:
        yield
    finally:
        _starts_short.reset(token)


class Model:
    """Minimise ``costs @ x``, with ``x`` within ``bounds`` and ``A @ x`` within ``sides``.

    Args:
        A: A sparse matrix, by rows or by columns.
        own_options: Ignore the user's ``solver_options``, which are meant for another program.
        options: HiGHS's options.
    """

    def __init__(
        self,
        costs: Array,
        bounds: Range,
        A: Any,
        sides: Range,
        *,
        own_options: bool = False,
        **options: Any,
    ) -> None:
        self._highs, self._is_as_given = highspy.Highs(), True
        for name, value in (_OPTIONS | options).items():
            if self._highs.setOptionValue(name, value) != highspy.HighsStatus.kOk:
                raise unknown_option("HiGHS", name, value)
        if not own_options:
            self._set_user_options()
        if A.format == "csc":
            self._check(self._highs.addRows(A.shape[0], *sides, 0, [], [], []))
            entries = A.nnz, A.indptr, A.indices, A.data
            self._check(self._highs.addCols(len(costs), costs, *bounds, *entries), A)
        else:
            self.add_columns(costs, bounds)
            self.add_rows(A, sides)

    def add_columns(self, costs: Array, bounds: Range) -> None:
        """Add variables that are in no row yet."""
        self._check(self._highs.addCols(len(costs), costs, *bounds, 0, [], [], []))

    def add_rows(self, A: Any, sides: Range) -> None:
        """Add the rows of a CSR matrix."""
        self._check(self._highs.addRows(A.shape[0], *sides, A.nnz, A.indptr, A.indices, A.data), A)

    def set_bounds(self, columns: Indices, bounds: Range) -> None:
        """Change the bounds of these variables."""
        self._check(self._highs.changeColsBounds(len(columns), columns.astype(np.int32), *bounds))

    def set_sides(self, sides: Range) -> None:
        """Change the limits of all rows."""
        count = len(sides[0])
        self._check(self._highs.changeRowsBounds(count, np.arange(count, dtype=np.int32), *sides))

    def set_integer(self, columns: Indices, is_integer: bool) -> None:
        """Make these variables integer, or continuous again."""
        kinds = np.full(len(columns), is_integer, np.uint8)
        self._check(
            self._highs.changeColsIntegrality(len(columns), columns.astype(np.int32), kinds)
        )

    def start_from(self, columns: Indices, values: Array) -> None:
        """Suggest values for the integer ``columns``. HiGHS completes them if it can."""
        self._highs.setSolution(len(columns), columns.astype(np.int32), values)

    @property
    def has_incumbent(self) -> bool:
        """Whether the last run found a feasible point, optimal or not."""
        status = self._highs.getInfo().primal_solution_status
        return bool(status == highspy.SolutionStatus.kSolutionStatusFeasible)

    def forget_basis(self) -> None:
        """Make the next run start from cold."""
        self._check(self._highs.clearSolver())

    def run(self, *, long: bool = False, if_unsure: Failure = Failure.UNBOUNDED) -> Failure | None:
        """Solve within the time that is left, and return why there is no optimum, if there is none.

        Args:
            long: Expect a long run, however small the matrix is.
            if_unsure: What to return where HiGHS says only "unbounded or infeasible".
        """
        if not self._is_as_given:
            return Failure.INACCURATE
        highs = self._highs
        highs.setOptionValue("time_limit", highs.getRunTime() + limits.seconds_left())
        outcome = limits.run_interruptibly(
            own_scheduler()(highs.run),
            lambda: highs.setOptionValue("time_limit", 0.0),
            long=long or highs.getNumNz() > _QUICK_ENTRIES,
        )
        limits.seconds_left()
        has_failed = outcome == highspy.HighsStatus.kError
        match status := (outcome if has_failed else highs.getModelStatus()).name:
            case "kOptimal":
                return None
            case "kInfeasible":
                return Failure.INFEASIBLE
            case "kUnbounded":
                return Failure.UNBOUNDED
            case "kUnboundedOrInfeasible":
                return if_unsure
        limits.refuse_if_stopped(status)
        return Failure.INACCURATE

    def search(self) -> Array | Failure:
        """Return an optimum with integers, or why there is none."""
        if _starts_short.get() and not limits.user_options():
            usual = {name: self._highs.getOptionValue(name)[1] for name in _SHORT_SEARCH}
            for name, value in _SHORT_SEARCH.items():
                self._highs.setOptionValue(name, value)
            failure = self.run(long=True)
            for name, value in usual.items():
                self._highs.setOptionValue(name, value)
            # Only an optimum is taken, since it comes with a point that is checked later.
            if failure is None:
                return self.values()
            if failure is not Failure.INACCURATE:
                self.forget_basis()
        return self.run(long=True) or self.values()

    def values(self) -> Array:
        """Return the optimum of the last run."""
        return np.array(self._highs.getSolution().col_value)

    def row_duals(self) -> Array:
        """Return the rows' duals, which are negative at an upper limit."""
        return np.array(self._highs.getSolution().row_dual)

    def column_duals(self) -> Array:
        """Return the reduced costs, which are negative at an upper bound."""
        return np.array(self._highs.getSolution().col_dual)

    def basis(self) -> tuple[Indices, Indices] | None:
        """Return the basic columns and the basic (slack) rows, or None if there is no basis."""
        status, basic = self._highs.getBasicVariables()
        if status != highspy.HighsStatus.kOk:
            return None
        return basic[basic >= 0], -1 - basic[basic < 0]

    def _check(self, status: Any, A: Any = None) -> None:
        """Note if HiGHS has refused a change, or has dropped entries of ``A`` that matter.

        It would go on to solve another program than ours, so every later run is inaccurate.
        """
        has_dropped = status == highspy.HighsStatus.kWarning and A is not None
        if status == highspy.HighsStatus.kError or (has_dropped and _needs_small_entries(A)):
            self._is_as_given = False

    def _set_user_options(self) -> None:
        for name, value in limits.user_options().items():
            known = "output_flag" if name == "verbose" else name
            try:
                is_set = self._highs.setOptionValue(known, value) == highspy.HighsStatus.kOk
            except TypeError:
                is_set = False
            if not is_set:
                raise unknown_option("HiGHS", name, value)


@contextmanager
def own_scheduler() -> Iterator[None]:
    """Give HiGHS a new pool of workers in this thread, and leave none behind.

    It keeps a pool for each thread that calls it, and refuses a later run that asks for another
    number of workers. With no pool left, the user's next run makes its own.
    """
    highspy.Highs.resetGlobalScheduler(True)
    try:
        yield
    finally:
        highspy.Highs.resetGlobalScheduler(True)


def _needs_small_entries(A: Any) -> bool:
    """Return whether some entry that is too small for HiGHS counts, in its row or its column."""
    entries = abs(A).tocoo()
    small = (entries.data > 0) & (entries.data <= _SMALLEST_ENTRY)
    of_row = entries.data / entries.max(axis=1).toarray().ravel()[entries.row].clip(1e-300)
    of_column = entries.data / entries.max(axis=0).toarray().ravel()[entries.col].clip(1e-300)
    is_rounding = np.minimum(of_row, of_column) < _ROUNDING
    return bool(np.any(small & ~is_rounding & (np.maximum(of_row, of_column) > _NEGLIGIBLE)))


def cost_unit(costs: Array) -> float:
    """Return a power of two near the geometric middle of the ``costs``, to divide them by.

    HiGHS's tolerances are absolute, so the costs should be near 1.
    """
    sizes = np.abs(costs[costs != 0]) if np.any(costs) else np.ones(1)
    middle = max(np.sqrt(sizes.min() * sizes.max()), _LEAST_COST_UNIT * sizes.max())
    return float(np.exp2(np.round(np.log2(middle))))


class LinearProgram:
    """A polyhedral ``conic`` form with a linear cost, and every decision within ±``radius``."""

    def __init__(self, conic: Conic, radius: float = np.inf, *, own_options: bool = False) -> None:
        self._unit, rows = cost_unit(conic.q), conic.A.tocsr()
        equal, far = np.arange(len(conic.b)) < conic.equalities, np.full(len(conic.q), np.inf)
        far[conic.decision] = radius
        self._bounds = bounds = Bounds(rows, conic.b, equal, far)
        kept = bounds.others
        self._model = Model(
            conic.q / self._unit,
            (bounds.lower, bounds.upper),
            rows[kept],
            (np.where(equal, conic.b, -np.inf)[kept], conic.b[kept]),
            own_options=own_options,
            presolve="choose" if len(conic.integers) else "off",
        )

    def add_slacks(self, count: int, price: float) -> None:
        """Add variables that are at least 0, and in no row yet."""
        bounds = np.zeros(count), np.full(count, np.inf)
        self._model.add_columns(np.full(count, price / self._unit), bounds)

    def add_rows(self, A: Any, b: Array) -> None:
        """Add the constraints ``A @ x <= b``."""
        self._model.add_rows(A, (np.full(len(b), -np.inf), b))

    def solve(self, *, long: bool = False) -> Array | Failure:
        """Return an optimum, starting from the last basis."""
        return self._model.run(long=long) or self._model.values()

    def duals(self) -> Array:
        """Return the dual of each row of the first program, and then of each added row."""
        first = self._bounds.others.sum()
        rows = -snap_to_zero(self._model.row_duals(), _ZERO_DUAL)
        columns = -snap_to_zero(self._model.column_duals(), _ZERO_DUAL)
        duals = np.append(self._bounds.duals(columns, rows[:first]), rows[first:])
        return np.asarray(self._unit * duals)

    def solve_whole(self, integers: Array) -> Array | Failure:
        """Return an optimum in which the ``integers`` are whole numbers.

        They are rounded, and the other variables are then solved for again to fit them exactly.
        """
        self._model.set_integer(integers, True)
        if isinstance(x := self._model.search(), Failure):
            return x
        x[integers] = np.round(x[integers])
        self._model.set_integer(integers, False)
        exact = self.solve_with(integers, x[integers])
        return x if isinstance(exact, Failure) else exact

    def solve_with(self, integers: Array, values: Array | None) -> Array | Failure:
        """Return an optimum with the ``integers`` fixed at ``values``, or relaxed for None."""
        free = self._bounds.lower[integers], self._bounds.upper[integers]
        self._model.set_bounds(integers, free if values is None else (values, values))
        return self.solve()
