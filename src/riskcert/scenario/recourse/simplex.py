"""The simplex method for linear second stages that differ only in their right-hand sides."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.solvers import highs
from riskcert.scenario.solvers.faults import Failure

# HiGHS's tolerances are absolute, so the right-hand side is scaled until a typical entry is this.
_TYPICAL_LIMIT = 2.0**10
# A limit below this share of the largest is rounding error.
_ROUNDING = 1e-12
# A value this near a whole number is taken to be one.
_INTEGER_TOLERANCE = 1e-11
# HiGHS's own integer search takes about as long to start as this many nodes do here.
_MOST_NODES = 80
# Up to this many multiplications, a basis is tested on all scenarios in one product.
_FEW_PRODUCTS = 2 * 10**5
# Beyond that, this many of its rows go first, and only scenarios that pass them meet the rest.
_SIEVE_ROWS = 6


@dataclass
class Basis:
    """An optimal basis, as an affine map from a right-hand side ``limits`` to the optimum.

    The optimum is ``solution @ limits + start`` wherever the basis is feasible, which is where
    ``slack @ limits + spare >= 0``.
    """

    solution: Array
    start: Array
    slack: Array
    spare: Array

    def serves(self, limits: Array, leeway: float) -> Array:
        """Return a mask of the columns of ``limits`` for which this basis is feasible."""
        least = -leeway - self.spare
        if self.slack.size * limits.shape[1] <= _FEW_PRODUCTS:
            return np.asarray((self.slack @ limits >= least).all(axis=0))
        served = np.asarray((self.slack[:_SIEVE_ROWS] @ limits >= least[:_SIEVE_ROWS]).all(axis=0))
        left = np.flatnonzero(served)
        served[left] = (self.slack[_SIEVE_ROWS:] @ limits.take(left, 1) >= least[_SIEVE_ROWS:]).all(
            axis=0
        )
        return served

    def serves_and_sort(self, limits: Array, leeway: float) -> Array:
        """Return what `serves` does, and move the rows that fail most often to the front."""
        holds = self.slack @ limits >= -leeway - self.spare
        order = np.argsort(holds.sum(axis=1), kind="stable")
        self.slack, self.spare = self.slack[order], self.spare[order]
        return np.asarray(holds.all(axis=0))


class Simplex:
    """Minimise the last entry of u, which is at least 0, with ``A @ u <= limits``."""

    def __init__(self, A: Array, integers: Array) -> None:
        self._A, self._integers, (height, width) = A, integers, A.shape
        self._no_lower_limits = np.full(height, -np.inf)
        is_shortfall = np.arange(width) == width - 1
        self._row_factors, self._units = _choose_units(A, integers)
        self._model = highs.Model(
            is_shortfall.astype(float),
            (np.where(is_shortfall, 0, -np.inf), np.full(width, np.inf)),
            sparse.csr_array(self._row_factors[:, None] * A * self._units),
            (self._no_lower_limits, -self._no_lower_limits),
            own_options=True,
            presolve="off",
            # This heuristic takes milliseconds, however small the program.
            mip_heuristic_run_feasibility_jump=False,
        )

    def solve(self, limits: Array) -> tuple[Array, Array] | None:
        """Return the optimum and its duals, or None if HiGHS finds none."""
        model, count, limits = self._model, len(self._integers), self._row_factors * limits
        scale = (
            1.0
            if count
            else float(np.exp2(np.round(np.log2(_TYPICAL_LIMIT / typical_size(limits)))))
        )
        model.set_sides((self._no_lower_limits, scale * limits))
        if count:
            if (whole := self._branch_and_bound()) is None:
                return None
            model.set_bounds(self._integers, (whole, whole))
        if model.run():
            model.forget_basis()
            if model.run():
                return None
        return self._units * model.values() / scale, -self._row_factors * model.row_duals()

    def basis(self, optimum: Array) -> Basis | None:
        """Return the basis of the last solve, or None if it cannot serve other scenarios."""
        A, is_mixed = self._A, len(self._integers) > 0
        if (basic := self._model.basis()) is None or (is_mixed and optimum[-1] > 0):
            return None  # With a shortfall, other integers may be better for another scenario.
        columns, slack_rows = basic
        tight = np.ones(len(A), bool)
        tight[slack_rows] = False
        # The tight rows determine the basic columns. Integers stay at their values in `start`.
        solution, start = np.zeros(A.shape[::-1]), np.zeros(A.shape[1])
        try:
            solution[columns[:, None], tight] = np.linalg.inv(A[tight][:, columns])
        except np.linalg.LinAlgError:
            return None
        start[self._integers] = optimum[self._integers]
        start -= solution @ (A @ start)
        slack = -A[slack_rows] @ solution
        slack[np.arange(len(slack_rows)), slack_rows] += 1
        # The shortfall must be at least 0. Fixed integers are surely optimal only where it is 0.
        signs = np.array([1, -1] if is_mixed else [1])
        spare = np.append(-A[slack_rows] @ start, signs * start[-1])
        slack = np.vstack([slack, signs[:, None] * solution[-1]])
        return Basis(solution, start[:, None], slack, spare[:, None])

    def _branch_and_bound(self) -> Array | None:
        """Return the best values of the integers, or None if there are none.

        The search is depth first, from the warm basis. HiGHS takes over after `_MOST_NODES` nodes.
        """
        model, columns, count = self._model, self._integers, len(self._integers)
        free = np.full(count, -np.inf), np.full(count, np.inf)
        nodes, best, least = [free], None, np.inf
        for _ in range(_MOST_NODES):
            if not nodes or least <= 0:
                return best
            lower, upper = nodes.pop()
            model.set_bounds(columns, (lower, upper))
            if (failure := model.run()) is Failure.INFEASIBLE:
                continue
            if failure:
                break
            if (found := model.values())[-1] >= least:
                continue
            values, whole = found[columns], np.round(found[columns])
            if (gaps := np.abs(values - whole)).max() <= _INTEGER_TOLERANCE:
                best, least = whole, found[-1]
                continue
            at = np.arange(count) == gaps.argmax()
            below = lower, np.where(at, np.floor(values), upper)
            above = np.where(at, np.ceil(values), lower), upper
            nodes += [above, below] if (whole < values)[at] else [below, above]
        model.set_bounds(columns, free)
        model.set_integer(columns, True)
        best = None if model.run() else np.round(model.values()[columns])
        model.set_integer(columns, False)
        return best


def _choose_units(A: Array, integers: Array) -> tuple[Array, Array]:
    """Return powers of two for the rows and the columns, which bring the entries of ``A`` near 1.

    The user's rows hold the shortfall, and keep its unit. The other rows are bounds, and take the
    unit of their variable.
    """
    is_bound = A[:, -1] == 0
    largest = np.abs(A[~is_bound]).max(axis=0, initial=0)
    largest[integers] = 1
    units = np.exp2(-np.round(np.log2(np.where(largest > 0, largest, 1))))
    return 1 / np.where(is_bound, np.abs(A) @ units, 1), units


def typical_size(limits: Array) -> float:
    """Return the median size of the negative ``limits``, which a recourse of 0 would miss.

    The others may belong to rows that are never active, and so say nothing of the scale.
    """
    sizes = np.sort(-limits[limits < 0])
    # A limit that is only the rounding error of a difference says nothing of the scale either.
    sizes = sizes[sizes > _ROUNDING * sizes[-1]] if len(sizes) else np.ones(1)
    return float(sizes[(len(sizes) - 1) // 2])
