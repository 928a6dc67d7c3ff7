"""Solving a fixed conic program with rows added.

A search adds a few rows in each round, and uses a quick solver that starts from its last solution.
The final solve starts from cold and breaks ties, so that only its rows decide the design.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from riskcert.samples.batches import Indices
from riskcert.scenario.cvx.conic import Conic
from riskcert.scenario.cvx.residuals import Array, snap_to_zero
from riskcert.scenario.solvers import limits
from riskcert.scenario.solvers.active_set import DenseProgram
from riskcert.scenario.solvers.backends import snap_to_bounds, solve_conic
from riskcert.scenario.solvers.balancing import balance, find_remote_rows
from riskcert.scenario.solvers.faults import Failure
from riskcert.scenario.solvers.highs import LinearProgram
from riskcert.scenario.solvers.solution import Solution

# In balanced units, the box that keeps a search finite while its rows do not bound the program.
_RADIUS = 1e4
# In balanced units, a value below this is rounding error.
_ZERO = 1e-11
# The limits below are rules of thumb, which choose between methods for speed.
# With more added entries, a guessed vertex is checked before the simplex method starts from cold.
_MOST_FOR_SIMPLEX = 8000
# DAQP is used in place of HiGHS for a linear program with up to this many columns,
_MOST_COLUMNS_IF_SPARSE = 150
# or up to this many, if its rows are dense.
_MOST_COLUMNS_IF_DENSE = 3000
# Rows are dense if this share of their entries is not 0.
_DENSE_SHARE = 0.15
# DAQP is used in place of Clarabel for a quadratic program with up to this many columns.
_MOST_COLUMNS_IF_QUADRATIC = 700


@dataclass(frozen=True)
class Added:
    """The rows ``A x - slack <= b``.

    Attributes:
        slacks: The number of each row's slack, or -1 for none.
        duals: What an earlier solve gave them, and 0 for new rows.
    """

    A: Any
    b: Array
    slacks: Indices
    duals: Array

    @property
    def slack_count(self) -> int:
        """How many slacks there are."""
        return int(self.slacks.max(initial=-1)) + 1

    def with_slack_columns(self) -> Any:
        """Return ``A`` with a column for each slack."""
        if not self.slack_count:
            return self.A
        rows = np.flatnonzero(self.slacks >= 0)
        entries = (np.full(len(rows), -1.0), (rows, self.slacks[rows]))
        loose = sparse.csr_array(entries, (len(self.b), self.slack_count))
        return sparse.hstack([self.A, loose], format="csr")


# In a solution, the slacks come after the fixed program's columns, and the added rows come last.
Solve = Callable[[Added], Solution]


class Extensible:
    """A conic program that takes further rows, whose slacks have the given ``price``.

    If an ``earlier`` one has the very same matrices, their dense form is not made again.
    """

    def __init__(
        self,
        conic: Conic,
        solver: str | None,
        price: float | None = None,
        earlier: "Extensible | None" = None,
    ) -> None:
        self.conic, self._solver, self._price = conic, solver, price or 0.0
        is_alike = earlier is not None and earlier.conic.A is conic.A and earlier.conic.P is conic.P
        self._earlier_dense: DenseProgram | None = vars(earlier).get("_dense") if is_alike else None

    @property
    def is_interior(self) -> bool:
        """Whether `exactly` takes an interior-point method."""
        if self._dense and self._dense.is_strictly_convex:
            return False
        return self._solver == "CLARABEL" or self.conic.P.nnz > 0 or not self.conic.is_polyhedral

    def whole(self, added: Added) -> Conic:
        """Return the program with the ``added`` rows."""
        count = added.slack_count
        conic = self.conic.with_slacks(count, self._price) if count else self.conic
        return conic.with_rows(added.with_slack_columns(), added.b)

    def exactly(self, added: Added, guessed: Array | None = None) -> Solution:
        """Return the optimum with the tie-break, whatever was solved before.

        ``guessed`` duals of the fixed rows only save time: the vertex that they suggest is used if
        it is proved to be the unique optimum.
        """
        is_priced = added.slack_count and not len(self.conic.integers)
        if is_priced and self._is_below_price(added, added.duals):
            # If no slack is used, solve without the penalty, which would cost accuracy.
            strict = self._without_penalty.exactly(replace(added, slacks=np.full(len(added.b), -1)))
            if not strict.failure and self._is_below_price(added, strict.prices):
                return replace(strict, x=np.pad(strict.x, (0, added.slack_count)))
        dense, found = self._dense, None
        if dense and dense.is_strictly_convex:
            found = dense.solve(added.A, added.b)
        elif dense and guessed is not None and added.A.nnz > _MOST_FOR_SIMPLEX:
            found = dense.vertex(added.A, added.b, np.append(guessed, added.duals))
        if dense and found:
            x, duals = found
            x = snap_to_bounds(dense.sparse_rows, self.conic.b, x, duals[: len(self.conic.b)])
            x = snap_to_bounds(added.A, added.b, x, duals[len(self.conic.b) :])
            return Solution.optimal(x, duals, ties_broken=True)
        return solve_conic(self.whole(added), self._solver, break_ties=True)

    def linear(self, added: Added, choices: list[Array | None]) -> Solution:
        """Return an optimum with the integers fixed at the first feasible of the ``choices``.

        A choice of None relaxes them.
        """
        whole = _balance_without_remote_rows(self.whole(added))
        program = LinearProgram(whole)
        for values in choices:
            if not isinstance(x := program.solve_with(whole.integers, values), Failure):
                return Solution.optimal(
                    snap_to_zero(x, _ZERO) * whole.units, np.zeros(len(whole.b))
                )
        return Solution.failed(Failure.INACCURATE)

    def search(self, typical: Callable[[], Added]) -> tuple[Solve, bool]:
        """Return a quick solver for rows like the ``typical`` ones, and whether it can drop any.

        If not, each call must repeat the rows of the call before. What the solver finds only
        suggests the rows that `exactly` is given.
        """
        conic, dense = self.conic, self._dense
        if dense and dense.is_strictly_convex:
            return _ActiveSet(dense, len(conic.b), None), True
        is_linear = conic.is_polyhedral and not conic.P.nnz
        if is_linear or dense:
            sample = typical()
            units = _balance_without_remote_rows(conic.with_rows(sample.A, sample.b)).units
            width = len(conic.q)
            is_dense = sample.A.nnz >= _DENSE_SHARE * width * len(sample.b)
            if dense and (not is_linear or width <= _MOST_COLUMNS_IF_SPARSE or is_dense):
                return _ActiveSet(dense, len(conic.b), units), True
            sizes = abs(sample.A) @ units
            slack_unit = float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
            return _Simplex(conic, units, self._price, slack_unit), False
        return lambda added: solve_conic(self.whole(added), self._solver, False), not self._price

    def _is_below_price(self, added: Added, duals: Array) -> bool:
        """Return whether each slack's rows have ``duals`` well below its price: it stays 0."""
        slack_duals = np.bincount(added.slacks + 1, duals[len(duals) - len(added.b) :])[1:]
        return bool(slack_duals.max() < self._price / 2)

    @cached_property
    def _without_penalty(self) -> "Extensible":
        return Extensible(self.conic, self._solver)

    @cached_property
    def _dense(self) -> DenseProgram | None:
        if self._price or self._solver or limits.user_options():
            return None
        if self._earlier_dense is not None:
            return self._earlier_dense.with_vectors_of(self.conic)
        most = _MOST_COLUMNS_IF_QUADRATIC if self.conic.P.nnz else _MOST_COLUMNS_IF_DENSE
        return DenseProgram.of(self.conic) if len(self.conic.decision) <= most else None


class _ActiveSet:
    """DAQP, started from the rows that were active before."""

    def __init__(self, dense: DenseProgram, fixed_rows: int, units: Array | None) -> None:
        self._dense, self._fixed_rows, self._units = dense, fixed_rows, units
        self._last: tuple[Array, Array] | None = None

    def __call__(self, added: Added) -> Solution:
        radius = np.inf if self._units is None else _RADIUS
        start = self._last and (self._last[0], np.append(self._last[1], added.duals))
        found = self._dense.solve(added.A, added.b, self._units, radius, start)
        if found is None and start is not None:
            found = self._dense.solve(added.A, added.b, self._units, radius)
        if found is None:
            return Solution.failed(Failure.INACCURATE)
        x, duals = found
        self._last = x, duals[: self._fixed_rows]
        return Solution.optimal(x, duals)


class _Simplex:
    """HiGHS's dual simplex method, which goes on from its basis. Rows are only ever appended."""

    def __init__(self, conic: Conic, units: Array, price: float, slack_unit: float) -> None:
        self._units, self._price, self._slack_unit = units, price, slack_unit
        A, self._factors = _normalise_rows(conic.A.tocsr(), units)
        scaled = replace(conic, A=A, b=conic.b * self._factors, q=conic.q * units)
        self._program, self._fixed_rows, self._slacks = (
            LinearProgram(scaled, _RADIUS, own_options=True),
            len(conic.b),
            0,
        )

    def __call__(self, added: Added) -> Solution:
        if more := added.slack_count - self._slacks:
            self._program.add_slacks(more, self._price * self._slack_unit)
            self._units = np.append(self._units, np.full(more, self._slack_unit))
            self._slacks += more
        new = slice(len(self._factors) - self._fixed_rows, None)
        rows, factors = _normalise_rows(added.with_slack_columns()[new], self._units)
        self._program.add_rows(rows, added.b[new] * factors)
        self._factors = np.append(self._factors, factors)
        if isinstance(x := self._program.solve(), Failure):
            return Solution.failed(x)
        duals = self._program.duals() * self._factors
        return Solution.optimal(snap_to_zero(x, _ZERO) * self._units, duals)


def _balance_without_remote_rows(conic: Conic) -> Conic:
    """Return ``conic`` balanced, without its remotest limits, which would distort the units."""
    remote = find_remote_rows(conic)
    return balance(conic.without(remote[-1]) if remote else conic)


def _normalise_rows(rows: Any, units: Array) -> tuple[Any, Array]:
    """Return the rows in these ``units``, each with a largest entry of 1, and their factors."""
    data, counts = rows.data * units[rows.indices], np.diff(rows.indptr)
    factors = np.ones(len(counts))
    if len(data):
        factors[counts > 0] = 1 / np.maximum.reduceat(np.abs(data), rows.indptr[:-1][counts > 0])
    data *= np.repeat(factors, counts)
    return sparse.csr_array((data, rows.indices, rows.indptr), rows.shape), factors
