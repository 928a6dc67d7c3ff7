"""The least shortfall of one linear second stage after another, and the basis that gives it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.solvers import highs
from riskcert.scenario.solvers.faults import Failure

# HiGHS's tolerances are absolute, so a typical right-hand side is made this large.
_ZOOM = 2.0**10
_ROUNDING, _WHOLE = 1e-12, 1e-11
# HiGHS's own search takes as long to start as this many nodes do.
_MOST_NODES = 80
# Beyond so many products, this many rows of a basis sift the scenarios before the others are tried.
_FEW_PRODUCTS, _SIEVE = 2 * 10**5, 6


@dataclass
class Basis:
    """The optimum is ``solution @ limits + start``, where ``slack @ limits + spare >= 0``."""

    solution: Array
    start: Array
    slack: Array
    spare: Array

    def serves(self, limits: Array, leeway: float) -> Array:
        """Mark the columns of ``limits`` for which this basis is feasible."""
        least = -leeway - self.spare
        if self.slack.size * limits.shape[1] <= _FEW_PRODUCTS:
            return np.asarray((self.slack @ limits >= least).all(axis=0))
        served = np.asarray((self.slack[:_SIEVE] @ limits >= least[:_SIEVE]).all(axis=0))
        left = np.flatnonzero(served)
        served[left] = (self.slack[_SIEVE:] @ limits.take(left, 1) >= least[_SIEVE:]).all(axis=0)
        return served

    def tried_on(self, limits: Array, leeway: float) -> Array:
        """Return the same, and put first the rows that fail most often, as a sieve."""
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
        self._model = highs.Model(
            is_shortfall.astype(float),
            (np.where(is_shortfall, 0, -np.inf), np.full(width, np.inf)),
            sparse.csr_array(A),
            (self._no_lower_limits, -self._no_lower_limits),
            own_options=True,
            presolve="off",
            # This heuristic takes milliseconds, however small the program.
            mip_heuristic_run_feasibility_jump=False,
        )

    def solve(self, limits: Array) -> tuple[Array, Array] | None:
        """Return the optimum and its duals."""
        model, count = self._model, len(self._integers)
        zoom = 1.0 if count else float(np.exp2(np.round(np.log2(_ZOOM / typical(limits)))))
        model.set_sides((self._no_lower_limits, zoom * limits))
        if count:
            if (whole := self._best_integers()) is None:
                return None
            model.set_bounds(self._integers, (whole, whole))
        if model.run():
            model.forget_basis()
            if model.run():
                return None
        return model.values() / zoom, -model.row_duals()

    def basis(self, optimum: Array) -> Basis | None:
        """Return the basis of the last solve."""
        A, is_mixed = self._A, len(self._integers) > 0
        if (basic := self._model.basis()) is None or (is_mixed and optimum[-1] > 0):
            return None  # Other integers may leave another scenario less short.
        columns, loose = basic
        tight = np.ones(len(A), bool)
        tight[loose] = False
        solution, start = np.zeros(A.shape[::-1]), np.zeros(A.shape[1])
        try:
            solution[columns[:, None], tight] = np.linalg.inv(A[tight][:, columns])
        except np.linalg.LinAlgError:
            return None
        start[self._integers] = optimum[self._integers]
        start -= solution @ (A @ start)
        slack = -A[loose] @ solution
        slack[np.arange(len(loose)), loose] += 1
        signs = np.array([1, -1][: 1 + is_mixed])
        spare = np.append(-A[loose] @ start, signs * start[-1])
        slack = np.vstack([slack, signs[:, None] * solution[-1]])
        return Basis(solution, start[:, None], slack, spare[:, None])

    def _best_integers(self) -> Array | None:
        """Branch depth first from the warm basis. Leave to HiGHS what that does not settle soon."""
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
            if (gaps := np.abs(values - whole)).max() <= _WHOLE:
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


def typical(limits: Array) -> float:
    """Return the median size of the ``limits`` that a recourse of 0 misses. Others may be idle."""
    sizes = np.sort(-limits[limits < 0])
    # Of two terms that differ only by rounding, the difference shows no size.
    sizes = sizes[sizes > _ROUNDING * sizes[-1]] if len(sizes) else np.ones(1)
    return float(sizes[(len(sizes) - 1) // 2])
