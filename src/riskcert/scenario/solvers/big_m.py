"""Big-M constraints such as ``x <= M * on``, cut down to a size that a solver can honour.

A solver takes 1e-9 for the integer 0, so at M = 1e9 it allows x = 1 for nothing. Far below that,
such a coefficient already misleads its search. Any M above all that an optimum can need gives the
same optimum, so a small one is tried, and linear programs then prove that it was large enough.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from riskcert.errors import SolverError
from riskcert.samples.block import NO_INDICES
from riskcert.scenario.cvx.conic import Conic
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.solvers.bounds import Bounds
from riskcert.scenario.solvers.faults import Failure
from riskcert.scenario.solvers.solution import Solution

Solve = Callable[[Conic], Solution]

# A coefficient is a big-M if it is this many times the size of its row's other terms. At HiGHS's
# integer tolerance of 1e-9, a smaller one lets those terms be wrong by 0.1% of their size at most.
_BIG = 1e6
# Offsets are taken off that size only beside a coefficient that is this many times all of it. In a
# tight row, terms that nearly cancel are the solver's noise.
_ABOVE_OFFSET = 10
# A big-M that cannot be cut below this many times that size is kept from the solver.
_TOO_BIG = 1e7
# A big-M is first cut to this many times that size, and by this much less while that is infeasible.
_ROOM = 1e3
# A row's switches are its integers with a coefficient within this factor of the largest.
_ALIKE = 1e3
# A row is met within this share of its size: the solvers' feasibility tolerance.
_PRECISION = 1e-9
# The solves that are spent on rows which cannot be cut down, before they are refused.
_MOST_NODES = 200
# The cost may exceed the best known by this share in the proof, which covers the solver's error.
_COST_MARGIN = 1e-6


def solve_with_small_ms(conic: Conic, solve: Solve) -> Solution:
    """Return the optimum of a linear program with integers, by ``solve`` on safer ones."""
    if (solved := _substitute_equalities(conic)) is None:
        return _solve_inequalities(conic, solve)
    rest, definitions = solved
    if not (found := _solve_inequalities(rest, solve)).has_point:
        return found
    x = found.x.copy()
    for column, row, limit in reversed(definitions):
        x[column] = 0
        x[column] = limit - (row @ x).item()
    return replace(found, x=x)


def _substitute_equalities(conic: Conic) -> tuple[Conic, list[tuple[int, Any, float]]] | None:
    """Return the program without the equalities that hold a big-M, or None if it has none.

    One such as ``cap == M * on`` defines a column, and hides ``x <= M * on`` behind ``x <= cap``.
    Each definition reads ``row @ x == limit``, where the row has a 1 in its column. That column is
    then held at 0.
    """
    is_whole, width = np.isin(np.arange(len(conic.q)), conic.integers), len(conic.q)
    if conic.equalities == 0:
        return None
    sizes = abs(conic.A.tocsr()[: conic.equalities])
    whole, others = ((sizes * kind).max(axis=1).toarray().ravel() for kind in (is_whole, ~is_whole))
    if len(rows := np.flatnonzero((others > 0) & (whole >= _BIG * others))) == 0:
        return None
    # The cost is the last row.
    A, b = sparse.vstack([conic.A, conic.q[None]], format="csr"), np.append(conic.b, 0)
    definitions = []
    for at in rows:
        A.eliminate_zeros()
        row = A[[at]]
        if len(columns := row.indices[~is_whole[row.indices]]) == 0:
            continue
        # The column in the fewest rows spreads the big-M least. It is the slack, if there is one.
        column = columns[np.bincount(A.indices, minlength=width)[columns].argmin()]
        row, limit, factors = row / row[0, column], b[at] / row[0, column], A[:, [column]]
        held = sparse.csr_array(([1.0], ([at], [column])), A.shape)
        A, b = A - factors @ row, b - factors.toarray()[:, 0] * limit
        is_other = np.arange(len(b)) != at
        A, b = sparse.csr_array(A * is_other[:, None] + held), b * is_other
        definitions.append((column, row, limit))
    return replace(conic, A=A[:-1].tocsc(), b=b[:-1], q=A[[-1]].toarray()[0]), definitions


def _solve_inequalities(conic: Conic, solve: Solve) -> Solution:
    if (big := _BigRows.find(conic, solve)) is None:
        return solve(conic)
    # Smaller coefficients only remove designs, so any that is found meets the user's constraints.
    caps = _ROOM * big.sizes
    while (found := solve(big.cut_to(caps))).failure:
        if found.failure is Failure.UNBOUNDED or np.all(caps >= big.largest):
            return found
        if found.failure is Failure.INFEASIBLE and solve(big.without_switches()).failure:
            return found
        caps = _ROOM * caps
    needed = big.find_needed(conic.cost(found.x), solve)
    if np.all(needed <= caps) and np.all(caps <= _TOO_BIG * big.sizes):
        return found
    sizes = np.maximum(big.sizes, np.abs(big.others @ found.x - big.limits))
    if np.any(is_too_big := needed > _TOO_BIG * sizes):
        return _branch_on_rows(big, needed, is_too_big, found, solve)
    return solve(big.cut_to(needed))


def _branch_on_rows(
    big: "_BigRows", caps: Array, is_too_big: Array, best: Solution, solve: Solve
) -> Solution:
    """Return the optimum, by a search in which the solver never sees a row that ``is_too_big``.

    Such a row is left out until a solution breaks it. Then either it holds without its big-M, or
    one of its switches is on. ``best`` is a design that meets all rows.
    """
    conic, none = big.conic, np.zeros(len(caps), bool)
    nodes = [(none, none)]
    for _ in range(_MOST_NODES):
        is_held, is_on = nodes.pop()
        is_open = is_too_big & ~is_held & ~is_on
        found = solve(big.cut_to(caps * ~is_too_big, is_open, is_on))
        least = conic.cost(best.x)
        if found.failure is Failure.INFEASIBLE:
            pass
        elif not found.has_point:
            break
        elif found.failure or conic.cost(found.x) < least - _COST_MARGIN * abs(least):
            is_broken = big.mark_broken(found.x) & (is_open | is_on)
            if not (found.failure or is_broken.any()):
                best = found
            elif (choices := is_open if found.failure else is_open & is_broken).any():
                row = np.arange(len(caps)) == choices.argmax()
                nodes += [(is_held, is_on | row), (is_held | row, is_on)]
            else:
                break
        if not nodes:
            return best
    worst = np.argmax(is_too_big * caps / big.sizes)
    raise SolverError(
        f"A constraint multiplies an integer variable by {big.largest[worst]:.3g}, where its "
        f"other terms are about {big.sizes[worst]:.3g}. No solver can honour so large a big-M, and "
        "the cost and the constraints imply no smaller one. Use the least value that is safe, "
        "or bound the variables that it switches."
    )


@dataclass(frozen=True)
class _BigRows:
    """The ``rows`` of ``conic`` that read ``others @ x + switches @ (x - ends) <= limits``.

    Attributes:
        switches: The big-Ms, in integer columns.
        ends: For each of their entries, the bound of its column at which the row is tightest.
        limits: What the other terms may reach there.
        sizes: How far those terms are from their limit, roughly.
    """

    conic: Conic
    rows: Array
    switches: Any
    others: Any
    ends: Array
    limits: Array
    sizes: Array

    @classmethod
    def find(cls, conic: Conic, solve: Solve) -> Self | None:
        """Return the rows with a big-M, or None. Sizes come from the linear relaxation."""
        A, is_whole = conic.A.tocsr(), np.isin(np.arange(len(conic.q)), conic.integers)
        A.eliminate_zeros()
        height, row = len(conic.b), np.repeat(np.arange(len(conic.b)), np.diff(A.indptr))
        bounds = Bounds(A, conic.b, ~conic.is_inequality, np.full(len(conic.q), np.inf))
        ends = np.where(
            A.data > 0, np.floor(bounds.upper)[A.indices], np.ceil(bounds.lower)[A.indices]
        )
        weights = np.abs(A.data) * (is_whole[A.indices] & conic.is_inequality[row])
        largest = np.zeros(height)
        np.maximum.at(largest, row, weights)
        is_switch = (_ALIKE * weights > largest[row]) & np.isfinite(ends)
        limits = conic.b - np.bincount(row[is_switch], (A.data * ends)[is_switch], height)
        others = _keep_entries(A, ~is_switch)
        has_switch = np.bincount(row[is_switch], minlength=height) > 0
        has_others = np.diff(others.indptr) > 0
        is_suspect = has_switch & (_ABOVE_OFFSET * np.abs(limits) < largest)
        is_suspect &= has_others | (limits != 0) & (_BIG * np.abs(limits) < largest)
        if not is_suspect.any() or not (relaxed := solve(_relax(conic))).has_point:
            return None
        typical = _estimate_columns(others, limits, relaxed.x, conic.q)
        sizes = np.abs(limits) + abs(others) @ np.maximum(typical, is_whole)
        is_suspect &= _ABOVE_OFFSET * sizes < largest
        sizes *= _share_without_offsets(others, limits, relaxed.x, is_suspect & has_others)
        spans = abs(others) @ (bounds.upper - bounds.lower)
        sizes = np.where(spans > 0, np.minimum(sizes, spans), sizes)
        if len(rows := np.flatnonzero(is_suspect & (sizes > 0) & (_BIG * sizes < largest))) == 0:
            return None
        switches, ends = _keep_entries(A, is_switch)[rows], ends[is_switch & np.isin(row, rows)]
        return cls(conic, rows, switches, others[rows], ends, limits[rows], sizes[rows])

    @property
    def largest(self) -> Array:
        """Each row's largest big-M."""
        return np.maximum.reduceat(np.abs(self.switches.data), self.switches.indptr[:-1])

    def cut_to(
        self, caps: Array, is_left_out: Array | None = None, is_on: Array | None = None
    ) -> Conic:
        """Return the program with no switch of a row above that row's cap.

        Args:
            is_left_out: Marks rows to drop.
            is_on: Marks rows that say instead that one of their switches is off its end.
        """
        none = np.zeros(len(caps), bool)
        is_left_out, is_on = (none if each is None else each for each in (is_left_out, is_on))
        is_kept, switches = ~(is_left_out | is_on), self.switches.copy()
        cap = np.repeat(np.where(is_kept, caps, is_on), np.diff(switches.indptr))
        switches.data = np.clip(switches.data, -cap, cap)
        limits = np.select([is_kept, is_on], [self.limits, -1.0], 1.0)
        shifts = np.add.reduceat(switches.data * self.ends, switches.indptr[:-1])
        return self._with_rows(self.others * is_kept[:, None] + switches, limits + shifts)

    def mark_broken(self, x: Array) -> Array:
        """Return a mask of the rows that ``x``, whose integers are whole, does not meet."""
        switches, excess = self.switches, self.others @ x - self.limits
        steps = switches.data * (x[switches.indices] - self.ends)
        excess += np.add.reduceat(steps, switches.indptr[:-1])
        return np.asarray(excess > _PRECISION * self.sizes)

    def without_switches(self) -> Conic:
        """Return a relaxation of the program: its linear one, without these rows."""
        return _relax(self.cut_to(self.sizes, is_left_out=np.ones(len(self.rows), bool)))

    def find_needed(self, cost: float, solve: Solve) -> Array:
        """Return each row's least cap that removes no design with this ``cost`` or a lower one."""
        q = self.conic.q
        limit = np.array([cost + _COST_MARGIN * abs(cost)])
        cheap = self.without_switches().with_rows(sparse.csr_array(q[None]), limit)
        needed = self.largest
        for at, limit in enumerate(self.limits):
            terms = self.others[[at]].toarray()[0]
            if not (highest := solve(replace(cheap, q=-terms))).failure:
                excess = terms @ highest.x - limit
                needed[at] = min(needed[at], max(2 * excess, self.sizes[at]))
        return needed

    def _with_rows(self, rows: Any, limits: Array) -> Conic:
        conic, b = self.conic, self.conic.b.copy()
        order = np.arange(len(b))
        order[self.rows], b[self.rows] = len(b) + np.arange(len(self.rows)), limits
        A = sparse.vstack([conic.A.tocsr(), rows], format="csr")[order].tocsc()
        A.eliminate_zeros()
        return replace(conic, A=A, b=b)


def _relax(conic: Conic) -> Conic:
    return replace(conic, integers=NO_INDICES)


def _keep_entries(A: Any, kept: Array) -> Any:
    part = sparse.csr_array((A.data * kept, A.indices, A.indptr), A.shape, copy=True)
    part.eliminate_zeros()
    return part


def _share_without_offsets(A: Any, b: Array, x: Array, is_suspect: Array) -> Array:
    """Return the share of each row's terms that is left at ``x`` once they have cancelled.

    In ``x - 1e5 <= M * on``, the switch decides about the distance from 1e5, however small that is.
    A row that is met exactly shows no distance, so it takes the least share of the others.
    """
    terms = np.abs(b) + abs(A) @ np.abs(x)
    shares = np.divide(
        np.abs(A @ x - b), terms, out=np.ones(len(b)), where=is_suspect & (terms > 0)
    )
    is_shown = shares > _PRECISION
    return np.asarray(np.where(is_shown, shares, shares[is_shown].min(initial=1)))


def _estimate_columns(A: Any, b: Array, x: Array, costs: Array) -> Array:
    """Return a typical size for each column, also where ``x`` is 0. It is 0 if nothing shows one.

    In each row, and in the cost, a column matters once its term is as large as all terms at ``x``.
    The size is the geometric mean of those values. The limits ``b`` may be loose, so they serve
    only for a column whose rows have no terms at ``x``.
    """
    entries = abs(sparse.vstack([A, sparse.csr_array(costs[None])], format="coo"))
    sizes = np.zeros(len(x))
    for terms in (np.append(np.abs(b), 0)[entries.row], (entries @ np.abs(x))[entries.row]):
        shown = terms > 0
        columns, logs = entries.col[shown], np.log(terms[shown] / entries.data[shown])
        counts = np.bincount(columns, minlength=len(x))
        means = np.bincount(columns, logs, len(x)) / counts.clip(1)
        sizes = np.where(counts > 0, np.exp(means), sizes)
    return sizes
