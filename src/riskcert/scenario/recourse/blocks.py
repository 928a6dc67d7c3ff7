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
from riskcert.scenario.cvx.conic import Compiled, Conic
from riskcert.scenario.cvx.residuals import Array, Point, finite_part, relaxed
from riskcert.scenario.cvx.structure import is_atom
from riskcert.scenario.recourse.stage import Stage
from riskcert.scenario.solvers import interior, limits
from riskcert.scenario.solvers.by_cvxpy import as_our_errors, solve_by_scip
from riskcert.scenario.solvers.faults import Failure
from riskcert.scenario.solvers.highs import LinearProgram

# The simplex method takes this many scenarios at once. Other methods would mix their errors.
_TOGETHER = 24
_ZOOM = 2.0**10
_ACCURACIES = [interior.Accuracy(1e-11, 1e-11, 1e-9), interior.Accuracy(1e-8, 1e-8, 1e-6)]


def coupled() -> UnsoundError:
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
        _loosened(with_values(piece.constraint, point), shortfall[piece.rows])
        for piece in stage.pieces
    ]
    problem = cp.Problem(cp.Minimize(cp.sum(shortfall)), [*constraints, shortfall >= 0])
    with as_our_errors():
        compiled = Compiled(problem, [shortfall])
        conic = compiled.conic
    of_rows, of_columns = linked(conic)
    if len(np.unique(own := of_columns[conic.decision])) < stage.rows:
        raise coupled()
    # What no scenario's constraints reach, such as an entry that none uses, is one more part.
    owners = np.full(max(of_rows.max(), of_columns.max()) + 1, stage.rows)
    owners[own] = np.arange(stage.rows)
    parts = _Parts(conic, owners[of_rows], owners[of_columns], stage.rows + 1)
    x, solved = np.zeros(len(conic.q)), np.zeros(stage.rows + 1, bool)
    with limits.limited({}, limits.seconds_left()):  # The user's options are the first stage's.
        for scenarios, columns, found in parts.solved(np.append(wanted, True)):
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


def linked(conic: Conic) -> tuple[Indices, Indices]:
    """Number the independent parts of a program, and return the part of each row and column."""
    rows, columns = conic.A.nonzero()
    cones, width = conic.blocks.max(initial=-1) + 1, len(conic.q)
    links = sparse.coo_array(
        (np.ones(len(rows)), (conic.blocks[rows], cones + columns)), (cones + width,) * 2
    )
    parts = csgraph.connected_components(links, directed=False)[1]
    return parts[conic.blocks], parts[cones:]


def _loosened(constraint: cp.Constraint, slack: cp.Expression) -> cp.Constraint:
    if not isinstance(constraint, cp.PowCone3D):
        return relaxed(constraint, slack)
    x, y, z = constraint.args
    slack = cp.reshape(slack, slack.shape + (1,) * (x.ndim - slack.ndim), order="C")
    return cp.PowCone3D(x + slack, y + slack, z, constraint.alpha)


class _Parts:
    """A conic program with its rows and columns in the order of their owners."""

    def __init__(self, conic: Conic, of_rows: Indices, of_columns: Indices, count: int) -> None:
        self._conic = conic
        self._kinds = np.where(np.arange(len(conic.b)) < conic.equalities, 0, 2)
        self._kinds -= conic.is_inequality
        self._rows, self._columns = np.lexsort((self._kinds, of_rows)), np.argsort(of_columns)
        self._tops = np.searchsorted(of_rows[self._rows], np.arange(count + 1))
        self._lefts = np.searchsorted(of_columns[self._columns], np.arange(count + 1))
        self._is_whole = np.isin(np.arange(len(conic.q)), conic.integers)
        self._A = conic.A.tocsr()[self._rows].tocsc()[:, self._columns]
        self._A.eliminate_zeros()
        self._A.sort_indices()
        # Tolerances are absolute, so each part is solved in the units of its own limits.
        self._units = np.ones(count)
        given = np.flatnonzero(np.where(self._kinds == 1, conic.b < 0, conic.b))  # Never idle.
        if not len(conic.integers) and len(given):
            logs = np.bincount(of_rows[given], np.log2(np.abs(conic.b[given])).clip(-40), count)
            counts = np.maximum(np.bincount(of_rows[given], minlength=count), 1)
            self._units = np.exp2(np.round(logs / counts)) / (_ZOOM if conic.is_polyhedral else 1)
        self._b, self._of_columns = conic.b / self._units[of_rows], of_columns
        self._is_linear = conic.is_polyhedral

    def solved(self, wanted: Array) -> Iterator[tuple[slice, Indices, Array]]:
        """Yield owners, their columns and their optimum, for those that have one."""
        step = _TOGETHER if self._is_linear and not self._is_whole.any() else 1
        for start in range(0, len(wanted), step):
            owners = slice(start, min(start + step, len(wanted)))
            if wanted[owners].any():
                yield from self._solved(owners)

    def _solved(self, owners: slice) -> Iterator[tuple[slice, Indices, Array]]:
        columns = self._columns[self._lefts[owners.start] : self._lefts[owners.stop]]
        if len(columns) and (found := self._optimum(owners, columns)) is not None:
            yield owners, columns, found * self._units[self._of_columns[columns]]
        elif owners.stop > owners.start + 1:
            for owner in range(owners.start, owners.stop):
                yield from self._solved(slice(owner, owner + 1))

    def _optimum(self, owners: slice, columns: Indices) -> Array | None:
        conic, top, left = self._conic, self._tops[owners.start], self._lefts[owners.start]
        rows = self._rows[top : self._tops[owners.stop]]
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
            return None if isinstance(found, Failure) else found
        curved = np.unique(conic.blocks[rows[kinds == 2]])
        part = replace(
            conic,
            q=conic.q[columns],
            A=A,
            b=self._b[rows],
            cones=conic.some_cones(equalities, inequalities, curved),
            blocks=np.unique(conic.blocks[rows], return_inverse=True)[1],
            integers=integers,
        )
        return _by_scip(part) if len(integers) else _by_clarabel(part)


def _by_clarabel(part: Conic) -> Array | None:
    no_curvature = sparse.csc_array((len(part.q), len(part.q)))
    found = interior.solve(replace(part, P=no_curvature), _ACCURACIES)
    return None if found.failure else found.x


def _by_scip(part: Conic) -> Array | None:
    """Return SCIP's integers, with the other columns fitted to them more exactly by Clarabel."""
    if (found := solve_by_scip(part)).failure:
        return None
    x, integers = found.x, part.integers
    rest = np.setdiff1d(np.arange(len(x)), integers)
    b = part.b - part.A[:, integers] @ x[integers]
    if (exact := _by_clarabel(replace(part, q=part.q[rest], A=part.A[:, rest], b=b))) is not None:
        x[rest] = exact
    return x
