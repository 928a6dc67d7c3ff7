"""Any convex or integer second stage: compiled for many scenarios at once, and solved in parts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from riskcert.errors import UnsoundError
from riskcert.samples.batches import Indices, dense
from riskcert.samples.block import NO_INDICES
from riskcert.scenario.cvx.conic import Compiled, Conic
from riskcert.scenario.cvx.residuals import Array, Point, finite_part, relax
from riskcert.scenario.cvx.structure import is_atom
from riskcert.scenario.recourse.stage import Stage
from riskcert.scenario.solvers import interior, limits
from riskcert.scenario.solvers.backends import solve_conic
from riskcert.scenario.solvers.by_cvxpy import as_our_errors, solve_by_scip
from riskcert.scenario.solvers.faults import Failure
from riskcert.scenario.solvers.highs import LinearProgram

# The simplex method takes this many scenarios at once, to share the cost of starting it. Other
# methods take one, since their gap is that of the sum, and one scenario's error would reach others.
_SCENARIOS_PER_SIMPLEX_RUN = 24
# HiGHS's tolerances are absolute, so a right-hand side is scaled until a typical entry is this.
_TYPICAL_LIMIT = 2.0**10
# A limit below 2**-40 (about 1e-12) may be rounding error, and counts as that when scaling.
_LEAST_LOG_LIMIT = -40
# Clarabel is asked for nearly full precision first, and then for its default.
_ACCURACIES = [interior.Accuracy(1e-11, 1e-11, 1e-9), interior.Accuracy(1e-8, 1e-8, 1e-6)]
# The kinds of row, in the order in which a conic form has them.
_EQUALITY, _INEQUALITY, _NONLINEAR = range(3)


def coupling_error() -> UnsoundError:
    """Return the error for a second stage that links scenarios."""
    return UnsoundError(
        "A constraint links the variables of several scenarios, so no scenario has a recourse of "
        "its own. Use only a scenario's own row of each variable that is made inside the "
        "callable. For a limit on a mean, pass the objective as a function of a batch."
    )


def solve_blocks(stage: Stage, point: Point, wanted: Array) -> tuple[Array, Array]:
    """Return the recourse of least shortfall for the ``wanted`` scenarios, and mark the solved."""
    shortfall = cp.Variable(stage.rows)
    constraints = [
        _loosen(with_values(piece.constraint, point), shortfall[piece.rows])
        for piece in stage.pieces
    ]
    problem = cp.Problem(cp.Minimize(cp.sum(shortfall)), [*constraints, shortfall >= 0])
    with as_our_errors():
        compiled = Compiled(problem, [shortfall])
        conic = compiled.conic
    of_rows, of_columns = find_components(conic)
    if len(np.unique(own := of_columns[conic.decision])) < stage.rows:
        raise coupling_error()
    # What no scenario's constraints reach, such as an entry that none uses, is one more part.
    owners = np.full(max(of_rows.max(), of_columns.max()) + 1, stage.rows)
    owners[own] = np.arange(stage.rows)
    parts = _Parts(conic, owners[of_rows], owners[of_columns], stage.rows + 1)
    x, solved = np.zeros(len(conic.q)), np.zeros(stage.rows + 1, bool)
    with limits.limited({}, limits.seconds_left()):  # The user's options are the first stage's.
        for scenarios, columns, found in parts.solve(np.append(wanted, True)):
            x[columns], solved[scenarios] = found, True
    with as_our_errors():
        compiled.unpack(x, np.zeros(len(conic.b)))
    return stage.table_of(lambda each: 0 if each.value is None else each.value), solved[:-1]


def with_values(part: Any, point: Point) -> Any:
    """Return a constraint or an expression with numbers for all that ``point`` fixes.

    NaN becomes 0, so that it spoils no other scenario. The user's own constraints still show it.
    """
    if isinstance(part, cp.Expression):
        if all(each.id in point.variables for each in part.variables()):
            value = part.value if isinstance(part, cp.Constant) else point.value(part)
            if sparse.issparse(value) and np.isfinite(value.data).all():
                return cp.Constant(value)
            return cp.Constant(finite_part(dense(value)).reshape(part.shape))
        if not is_atom(part):
            return part
    return part.copy([with_values(each, point) for each in part.args])


def find_components(conic: Conic) -> tuple[Indices, Indices]:
    """Number the independent parts of a program, and return the part of each row and column."""
    rows, columns = conic.A.nonzero()
    cones, width = conic.blocks.max(initial=-1) + 1, len(conic.q)
    links = sparse.coo_array(
        (np.ones(len(rows)), (conic.blocks[rows], cones + columns)), (cones + width,) * 2
    )
    parts = csgraph.connected_components(links, directed=False)[1]
    return parts[conic.blocks], parts[cones:]


def _loosen(constraint: cp.Constraint, slack: cp.Expression) -> cp.Constraint:
    """Return what `relax` does, also for a power cone."""
    if not isinstance(constraint, cp.PowCone3D):
        return relax(constraint, slack)
    x, y, z = constraint.args
    slack = cp.reshape(slack, slack.shape + (1,) * (x.ndim - slack.ndim), order="C")
    return cp.PowCone3D(x + slack, y + slack, z, constraint.alpha)


class _Parts:
    """A conic program that falls into independent parts, one for each scenario.

    ``of_rows`` and ``of_columns`` give the owner of each row and column. The matrix is sorted by
    owner, so that any run of owners is one block of it.
    """

    def __init__(self, conic: Conic, of_rows: Indices, of_columns: Indices, count: int) -> None:
        self._conic = conic
        is_equality = np.arange(len(conic.b)) < conic.equalities
        self._kinds = np.select(
            [is_equality, conic.is_inequality], [_EQUALITY, _INEQUALITY], _NONLINEAR
        )
        self._rows, self._columns = np.lexsort((self._kinds, of_rows)), np.argsort(of_columns)
        self._row_starts = np.searchsorted(of_rows[self._rows], np.arange(count + 1))
        self._column_starts = np.searchsorted(of_columns[self._columns], np.arange(count + 1))
        self._is_whole = np.isin(np.arange(len(conic.q)), conic.integers)
        self._A = conic.A.tocsr()[self._rows].tocsc()[:, self._columns]
        self._A.eliminate_zeros()
        self._A.sort_indices()
        # Tolerances are absolute, so each part is solved in the units of its own limits.
        self._units = np.ones(count)
        # An inequality that 0 meets may never be active, so its limit says nothing of the scale.
        given = np.flatnonzero(np.where(self._kinds == _INEQUALITY, conic.b < 0, conic.b))
        if not len(conic.integers) and len(given):
            log_limits = np.log2(np.abs(conic.b[given])).clip(_LEAST_LOG_LIMIT)
            logs = np.bincount(of_rows[given], log_limits, count)
            counts = np.maximum(np.bincount(of_rows[given], minlength=count), 1)
            self._units = np.exp2(np.round(logs / counts)) / (
                _TYPICAL_LIMIT if conic.is_polyhedral else 1
            )
        self._b, self._of_columns = conic.b / self._units[of_rows], of_columns
        self._is_linear = conic.is_polyhedral

    def solve(self, wanted: Array) -> Iterator[tuple[slice, Indices, Array]]:
        """Yield owners, their columns and their optimum, for those that have one."""
        step = _SCENARIOS_PER_SIMPLEX_RUN if self._is_linear and not self._is_whole.any() else 1
        for start in range(0, len(wanted), step):
            owners = slice(start, min(start + step, len(wanted)))
            if wanted[owners].any():
                yield from self._solve_or_split(owners)

    def _solve_or_split(self, owners: slice) -> Iterator[tuple[slice, Indices, Array]]:
        """Yield the optimum of these ``owners`` together, or if that fails, of each alone."""
        columns = self._columns[
            self._column_starts[owners.start] : self._column_starts[owners.stop]
        ]
        if len(columns) and (found := self._find_optimum(owners, columns)) is not None:
            yield owners, columns, found * self._units[self._of_columns[columns]]
        elif owners.stop > owners.start + 1:
            for owner in range(owners.start, owners.stop):
                yield from self._solve_or_split(slice(owner, owner + 1))

    def _find_optimum(self, owners: slice, columns: Indices) -> Array | None:
        conic, top, left = (
            self._conic,
            self._row_starts[owners.start],
            self._column_starts[owners.start],
        )
        rows = self._rows[top : self._row_starts[owners.stop]]
        starts = self._A.indptr[left : left + len(columns) + 1]
        entries = slice(starts[0], starts[-1])
        A = sparse.csc_array(
            (self._A.data[entries], self._A.indices[entries] - top, starts - starts[0]),
            (len(rows), len(columns)),
        )
        integers, kinds = np.flatnonzero(self._is_whole[columns]), self._kinds[rows]
        equalities, inequalities = np.bincount(kinds, minlength=2)[:2].tolist()
        if self._is_linear:
            order = np.argsort(kinds, kind="stable")
            part = replace(
                conic,
                q=conic.q[columns],
                A=A.tocsr()[order],
                b=self._b[rows[order]],
                equalities=equalities,
                decision=integers,
                integers=integers,
            )
            program = LinearProgram(part)
            found = program.solve_whole(integers) if len(integers) else program.solve()
            if found is Failure.INACCURATE:
                return _solve_in_balanced_units(part)
            return None if isinstance(found, Failure) else found
        curved = np.unique(conic.blocks[rows[kinds == _NONLINEAR]])
        part = replace(
            conic,
            q=conic.q[columns],
            A=A,
            b=self._b[rows],
            cones=conic.some_cones(equalities, inequalities, curved),
            blocks=np.unique(conic.blocks[rows], return_inverse=True)[1],
            integers=integers,
        )
        return _solve_and_refit(part) if len(integers) else _solve_by_clarabel(part)


def _solve_in_balanced_units(part: Conic) -> Array | None:
    """Return the optimum of a linear ``part`` whose own units HiGHS could not take."""
    height, width = part.A.shape
    whole = replace(
        part,
        P=sparse.csc_array((width, width)),
        A=part.A.tocsc(),
        cones=part.some_cones(part.equalities, height - part.equalities, NO_INDICES),
        blocks=np.arange(height),
        units=np.ones(width),
        origin=np.zeros(width),
    )
    found = solve_conic(whole, None, break_ties=False)
    return None if found.failure else found.x


def _solve_by_clarabel(part: Conic) -> Array | None:
    no_curvature = sparse.csc_array((len(part.q), len(part.q)))
    found = interior.solve(replace(part, P=no_curvature), _ACCURACIES)
    return None if found.failure else found.x


def _solve_and_refit(part: Conic) -> Array | None:
    """Return SCIP's integers, with the other columns fitted to them more exactly by Clarabel."""
    if (found := solve_by_scip(part)).failure:
        return None
    x, integers = found.x, part.integers
    rest = np.setdiff1d(np.arange(len(x)), integers)
    b = part.b - part.A[:, integers] @ x[integers]
    if (
        exact := _solve_by_clarabel(replace(part, q=part.q[rest], A=part.A[:, rest], b=b))
    ) is not None:
        x[rest] = exact
    return x
