"""DAQP's dual active-set method, for dense linear and quadratic programs of moderate size."""

import copy
from threading import Event
from typing import Any

import daqp
import numpy as np
from scipy import sparse
from scipy.linalg import lapack, lu_factor, lu_solve

from riskcert.process import warnings_ignored
from riskcert.scenario.cvx.conic import Conic
from riskcert.scenario.cvx.residuals import Array, snap_to_zero
from riskcert.scenario.solvers import limits
from riskcert.scenario.solvers.bounds import Bounds

# The most entries of a program that is made dense, which take 160 MB.
_MOST_NUMBERS = 2 * 10**7
# A scaled matrix counts as singular if a pivot is below this: the root of a float's precision.
_LEAST_PIVOT = 1e-8
# In scaled units, a value or a dual below this is rounding error.
_ZERO = 1e-12
# By what share of its terms a row may be missed: the other solvers' feasibility tolerance.
_PRECISION = 1e-9
# Where DAQP's proximal steps stop, for a cost that is not strictly convex.
_PROXIMAL_PRECISION = 1e-10
# DAQP's own number for "no bound".
_INFINITY = 1e30
# DAQP's flag for a row that is an equality.
_EQUALITY = 5
# DAQP's exit flag for an optimum.
_SOLVED = 1
# Columns squared times rows: beyond this, a run may outlast a user's patience with Ctrl-C.
_QUICK_WORK = 10**8


class DenseProgram:
    """A polyhedral program in dense arrays, with CVXPY's auxiliary variables eliminated.

    CVXPY makes such a variable to name an affine expression. Each of the ``defining`` rows is the
    equality that gives one of the ``defined`` columns.

    Attributes:
        columns: The columns that are left.
        sparse_rows: All the rows as they were given, in CSR form.
        is_strictly_convex: Whether the cost alone makes the optimum unique.
    """

    def __init__(self, conic: Conic, defining: Array, defined: Array) -> None:
        self.columns = np.setdiff1d(np.arange(len(conic.q)), defined, assume_unique=True)
        self._rows = np.setdiff1d(np.arange(len(conic.b)), defining, assume_unique=True)
        self.sparse_rows, count = conic.A.tocsr(), len(self.columns)
        definitions = self.sparse_rows[defining].toarray()
        self._defining, self._defined = defining, defined
        self._pivots = definitions[np.arange(len(defined)), defined]
        # All columns are `_expansion @ x + _shift`, where x holds those that are left.
        self._expansion = np.zeros((len(conic.q), count))
        self._expansion[self.columns, np.arange(count)] = 1
        self._expansion[defined] = -definitions[:, self.columns] / self._pivots[:, None]
        self._hessian = self._expansion.T @ (conic.P @ self._expansion) if conic.P.nnz else None
        self._A = (self.sparse_rows @ self._expansion)[self._rows]
        self._sparse_A, self._equal = sparse.csr_array(self._A), self._rows < conic.equalities
        self.is_strictly_convex = self._hessian is not None and _is_definite(self._hessian)
        self._read_vectors(conic)

    def with_vectors_of(self, conic: Conic) -> "DenseProgram":
        """Return the dense form of a ``conic`` program that differs from ours in q and b alone."""
        other = copy.copy(self)
        other._read_vectors(conic)
        return other

    def _read_vectors(self, conic: Conic) -> None:
        self._conic, self._shift = conic, np.zeros(len(conic.q))
        self._shift[self._defined] = conic.b[self._defining] / self._pivots
        self._costs = (conic.q + conic.P @ self._shift) @ self._expansion
        self._b = (conic.b - self.sparse_rows @ self._shift)[self._rows]
        self._bounds: dict[bytes, Bounds] = {}

    @classmethod
    def of(cls, conic: Conic) -> "DenseProgram | None":
        """Return the dense form of ``conic``, unless it has curved cones or is too large."""
        if not conic.is_polyhedral or len(conic.integers):
            return None
        is_auxiliary = np.ones(len(conic.q), bool)
        is_auxiliary[conic.decision] = False
        columns = np.repeat(np.arange(len(conic.q)), np.diff(conic.A.indptr))
        made = is_auxiliary[columns] & (conic.A.indices < conic.equalities)
        rows, columns = conic.A.indices[made], columns[made]
        alone = np.bincount(rows)[rows] == 1
        defined, first = np.unique(columns[alone], return_index=True)
        if (len(conic.b) + len(conic.q)) * len(conic.q) > _MOST_NUMBERS:
            return None
        return cls(conic, rows[alone][first], defined)

    def solve(
        self,
        A: Any,
        b: Array,
        units: Array | None = None,
        radius: float = np.inf,
        start: tuple[Array, Array] | None = None,
    ) -> tuple[Array, Array] | None:
        """Return x and the duals of all rows, with ``A x <= b`` added; None if that went wrong.

        Args:
            units: Each column's typical size. With None it is read off the strictly convex cost.
            radius: How many units a column may be from 0.
            start: An earlier x and the duals that go with it.
        """
        # Scale the columns to their units, and then each row and the cost to a largest entry of 1.
        # DAQP lists the columns' bounds first, and then the rows.
        added = A.toarray()[:, self.columns]
        units = self._choose_units(added, b) if units is None else units[self.columns]
        bounds = self._bounds_within(radius * units)
        rows = np.vstack([self._A[bounds.others], added]) * units
        sizes = np.abs(rows).max(axis=1, initial=1e-300)
        rows /= sizes[:, None]
        equal = np.zeros(len(units) + len(rows), bool)
        equal[len(units) : len(equal) - len(b)] = self._equal[bounds.others]
        with np.errstate(over="ignore"):
            upper = np.append(bounds.upper / units, np.append(self._b[bounds.others], b) / sizes)
        lower = np.where(equal, upper, np.append(bounds.lower / units, np.full(len(rows), -np.inf)))
        hessian = None if self._hessian is None else self._hessian * np.outer(units, units)
        costs = self._costs * units
        weight = (np.abs(costs).max() if hessian is None else hessian.max()) or 1.0
        settings: dict[str, Any] = {"primal_tol": 10 * _ZERO, "iter_limit": 200 * len(upper)}
        if not self.is_strictly_convex:  # By default DAQP would stop short of the vertex.
            settings["eta_prox"] = _PROXIMAL_PRECISION
        if start is not None:
            x, duals = start[0][self.columns], start[1]
            own = duals[self._rows]
            of_columns = np.where(bounds.others, 0, own) @ self._A * units
            of_rows = np.append(own[bounds.others], duals[len(self._conic.b) :]) * sizes
            settings["dual_start"] = np.append(of_columns, of_rows) / weight
            if not self.is_strictly_convex:
                settings["primal_start"] = x / units
        settings["time_limit"] = min(limits.seconds_left(), _INFINITY)
        y, _, flag, info = _run(
            None if hessian is None else hessian / weight,
            costs / weight,
            rows,
            np.clip([upper, lower], -_INFINITY, _INFINITY),
            (_EQUALITY * equal).astype(np.int32),
            settings,
        )
        limits.seconds_left()
        if flag != _SOLVED:
            return None
        # Undo the scaling, and give each bound's dual back to the row that it came from.
        x, found = snap_to_zero(y, _ZERO) * units, weight * snap_to_zero(info["lam"], _ZERO)
        of_rows = found[len(units) :] / sizes
        duals = np.zeros(len(self._conic.b) + len(b))
        duals[self._rows] = bounds.duals(found[: len(units)] / units, of_rows[: len(rows) - len(b)])
        duals[len(self._conic.b) :] = of_rows[len(rows) - len(b) :]
        if start is None and radius == np.inf and not self._is_feasible(x, units, added, b):
            return None
        return self._expansion @ x + self._shift, duals

    def vertex(self, A: Any, b: Array, guessed: Array) -> tuple[Array, Array] | None:
        """Return x and the duals, if the rows with ``guessed`` duals meet in the unique optimum.

        That is so if they are as many as the columns, their point meets all rows, and their duals
        are all above 0. Two linear solves show it, whatever solver made the guess.
        """
        places = np.append(self._rows, len(self._conic.b) + np.arange(len(b)))
        added, equal = A.toarray()[:, self.columns], self._mark_equalities(b)
        tight = equal | (guessed[places] != 0)
        if self._hessian is not None or np.count_nonzero(tight) != len(self.columns):
            return None
        rows = np.vstack([self._A, added])[tight]
        sizes, units, *_, failed = lapack.dgeequ(rows)
        with warnings_ignored():
            factors = lu_factor(rows * np.outer(sizes, units), check_finite=False)
        if failed or not lapack.dgecon(factors[0], len(rows))[0] > _LEAST_PIVOT:
            return None
        x = units * lu_solve(factors, sizes * np.append(self._b, b)[tight])
        found = lu_solve(factors, -units * self._costs, trans=1)
        is_unique = np.all(found[~equal[tight]] > _LEAST_PIVOT * np.abs(found).max())
        if not (is_unique and self._is_feasible(x, 0 * units, added, b)):
            return None
        duals = np.zeros(len(guessed))
        duals[places[tight]] = sizes * found
        return self._expansion @ x + self._shift, duals

    def _choose_units(self, added: Array, b: Array) -> Array:
        """Return units in which the Hessian's diagonal is constant, and the optimum is near 1."""
        units = np.diagonal(self._hessian) ** -0.5  # type: ignore[arg-type]
        rows, b = np.vstack([self._A, added]), np.append(self._b, b)
        missed = np.where(self._mark_equalities(added), np.abs(b), -b)
        sizes = np.abs(rows) @ units
        far = np.divide(missed, sizes, np.zeros(len(b)), where=sizes > 0).max(initial=0)
        size = max(far, np.abs(self._costs * units).max()) or 1.0
        return np.asarray(np.exp2(np.round(np.log2(units * size))))

    def _mark_equalities(self, added: Array) -> Array:
        return np.concatenate([self._equal, np.zeros(len(added), bool)])

    def _bounds_within(self, radius: Array) -> Bounds:
        if (key := radius.tobytes()) not in self._bounds:
            self._bounds[key] = Bounds(self._sparse_A, self._b, self._equal, radius)
        return self._bounds[key]

    def _is_feasible(self, x: Array, units: Array, added: Array, b: Array) -> bool:
        """Return whether ``x`` meets every row, relative to the size of that row's own terms.

        The solver has one tolerance for all rows, which could hide a miss in a small one.
        """
        rows, b = np.vstack([self._A, added]), np.append(self._b, b)
        missed = rows @ x - b
        missed = np.where(self._mark_equalities(added), np.abs(missed), missed)
        terms = np.abs(rows) @ np.abs(x) + np.where(b == 0, 0.1 * np.abs(rows) @ units, np.abs(b))
        return bool(np.all(missed <= _PRECISION * terms))


def _run(
    hessian: Array | None,
    costs: Array,
    rows: Array,
    sides: Array,
    kinds: Array,
    settings: dict[str, Any],
) -> Any:
    """Return what `daqp.solve` does. A long run ends on Ctrl-C."""
    if rows.size * len(costs) <= _QUICK_WORK:
        return daqp.solve(hessian, costs, rows, *sides, kinds, **settings)
    # Only a model can be stopped from outside: it reads its limit of iterations at each step.
    model, is_cancelled = daqp.Model(), Event()
    starts = {name: settings.pop(name, None) for name in ("primal_start", "dual_start")}
    model.settings = settings
    if hessian is None:  # A model needs one. With these proximal steps, it is solved as linear.
        hessian, model.settings = np.zeros((len(costs), len(costs))), {"eps_prox": 1.0}

    def work() -> Any:
        flag, _ = model.setup(hessian, costs, rows, *sides, kinds, **starts)
        if is_cancelled.is_set():  # The set-up puts the settings back.
            cancel()
        return (None, None, flag, None) if flag < 0 else model.solve()

    def cancel() -> None:
        is_cancelled.set()
        model.settings = {"iter_limit": 0}

    return limits.run_interruptibly(work, cancel, long=True)


def _is_definite(hessian: Array) -> bool:
    """Return whether ``hessian`` is clearly positive definite, once its diagonal is scaled to 1."""
    if np.any((diagonal := np.diagonal(hessian)) <= 0):
        return False
    try:
        factor = np.linalg.cholesky(hessian / np.sqrt(np.outer(diagonal, diagonal)))
    except np.linalg.LinAlgError:
        return False
    return bool(np.diagonal(factor).min() ** 2 > _LEAST_PIVOT)
