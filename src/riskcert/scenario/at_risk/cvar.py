"""Designs under which the worst constraint has a CVaR below zero, by a margin."""

import cvxpy as cp
import numpy as np
from scipy import sparse

from riskcert.samples import batches
from riskcert.scenario.at_risk.affine import ResidualMatrices
from riskcert.scenario.at_risk.uncounted import Uncounted, is_certain
from riskcert.scenario.cvx.residuals import Array, Point, anywhere, relaxed
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.tolerances import NO_TOLERANCES
from riskcert.scenario.solvers.faults import Failure

# A wider tail than the target's averages more scenarios; the margin makes up the difference.
_TAIL_SHARE, _TAIL_IN_AIMS = 0.2, 3
# Each row of the tail costs time: least in a simplex run, most if it is built or branched on.
_LARGEST_TAIL, _LARGEST_CURVED_TAIL, _LARGEST_COSTLY_TAIL = 300, 100, 35
_INTERIOR_POINT_COEFFICIENTS = 8000
_MOST_ROUNDS = 8
# In units of the scales: how far the true CVaR may exceed that of the rows that were given.
_OVERLOOKED, _NEAR, _REACH = 0.1, 0.5, 20


def _largest_tail(program: Program, is_affine: bool) -> int:
    if program.is_mixed_integer or (program.template.is_one_by_one and not is_affine):
        return _LARGEST_COSTLY_TAIL
    if is_affine and program.is_linear:
        return _LARGEST_TAIL
    most = _LARGEST_TAIL if is_affine else _LARGEST_CURVED_TAIL
    return max(_LARGEST_COSTLY_TAIL, min(most, _INTERIOR_POINT_COEFFICIENTS // program.dimension))


class CVaR:
    """Residuals are in units of their own tails, in which the margin is measured too.

    The program is Rockafellar and Uryasev's, solved by constraint generation.
    """

    def __init__(self, uncounted: Uncounted, rows: ResidualMatrices | None) -> None:
        self._uncounted, self._rows = uncounted, rows
        template, count = uncounted.program.template, batches.count(uncounted.batch)
        largest = _largest_tail(uncounted.program, rows is not None)
        share = min(max(_TAIL_SHARE, _TAIL_IN_AIMS * uncounted.aims.max()), 0.5)
        self._tail = max(1, min(int(share * count), largest))
        self._scale = np.zeros(template.width)
        self._given = np.zeros((count, template.width), bool)
        self.is_precise = False
        self.first_margins = np.zeros(len(uncounted.claims))
        # A design may cancel a constraint's spread, and then shows nothing of its worst rows.
        generic = anywhere(uncounted.program.variables)
        table = self._table(generic)
        self._extremes = np.array([table.argmin(axis=0), table.argmax(axis=0)])
        self.needed_margins(Design(generic, NO_TOLERANCES))

    def solve(self, margins: Array, rounds: int = _MOST_ROUNDS) -> Design:
        """Return the best design with these margins, or what these ``rounds`` get of it."""
        for _ in range(rounds):
            design = self._uncounted.program.solve_under(
                self._constraints(margins), self.is_precise
            )
            if design.point is None:
                if design.failure is Failure.INFEASIBLE or self._given.all():
                    break
                self._given[: 2 * max(self._given.all(axis=1).sum(), self._tail)] = True
                continue
            table = self._table(design.point)
            true = self._cvar(self._scaled(table))
            seen = self._cvar(self._scaled(np.where(self._given, table, -np.inf)))
            hard = table[:, self._scale == 0]
            missed = hard > np.where(self._given[:, self._scale == 0], hard, 0).max(0, initial=0)
            if np.all(true <= np.maximum(seen, -margins) + _OVERLOOKED) and not missed.any():
                break
            self._given |= self._decisive(table)
        return design

    def needed_margins(self, design: Design) -> Array:
        """Measure the scales at ``design``. Return the margin at which each row would be met."""
        table = self._table(design.point)
        top = np.partition(table, -self._tail - 1, axis=0)[-self._tail - 1 :]
        spread = top[1:].mean(axis=0) - top[0]
        spread = np.where(spread > 0, spread, table.std(axis=0))
        self._scale = np.where(is_certain(self._table, design.point), 0, spread)
        self._given = self._decisive(table)
        if self._rows is not None:
            # No residual's own CVaR is above that of the worst: one cheap cut for each.
            self._own_tails = self._rows.averaged(table >= top[1:].min(axis=0))
            self._in_reach = top[0] >= -_REACH * spread
            self._in_reach[np.argmax(top[0])] = True
        scaled = self._scaled(table)
        with np.errstate(invalid="ignore"):
            return np.asarray(self._uncounted.worst(scaled) - self._cvar(scaled))

    def _table(self, point: Point) -> Array:
        if self._rows is not None:
            return self._rows.table(point)
        table = self._uncounted.table(point)
        defined = np.isfinite(table)
        return np.where(defined, table, np.where(defined, np.abs(table), 0).max(axis=0) + 1e-9)

    def _scaled(self, table: Array) -> Array:
        varies = self._scale > 0
        return np.where(varies, table / np.where(varies, self._scale, 1), -np.inf)

    def _cvar(self, scaled: Array) -> Array:
        worst = np.partition(self._uncounted.worst(scaled), -self._tail, axis=0)
        return np.asarray(worst[-self._tail :].mean(axis=0))

    def _decisive(self, table: Array) -> Array:
        """Return a mask of the residuals that are in the tail or near it."""
        scaled, claim_of = self._scaled(table), self._uncounted.claim_of
        worst = self._uncounted.worst(scaled)
        rank = min(len(table), int(1.5 * self._tail) + 1)
        edge = np.partition(worst, -rank, axis=0)[-rank]
        decisive = (scaled >= np.maximum(edge, worst - _NEAR)[:, claim_of]) & (self._scale > 0)
        # Ties may be many, as among repeated scenarios.
        decisive &= np.cumsum(decisive, axis=0) <= 2 * rank
        certain = np.flatnonzero(self._scale == 0)
        decisive[self._extremes[:, certain], certain] = True
        decisive[table[:, certain].argmax(axis=0), certain] = True
        if self._rows is not None:
            return np.asarray(decisive)
        decisive[table.argmax(axis=0)] = True
        return np.asarray(decisive | decisive.any(axis=1, keepdims=True))

    def _constraints(self, margins: Array) -> list[cp.Constraint]:
        rows, columns = np.nonzero(self._given)
        distinct, place = np.unique(rows, return_inverse=True)
        claims = len(margins)
        # For each claim, the excess of each row over a threshold, and last that threshold.
        tail = cp.Variable((len(distinct) + 1) * claims)
        table = cp.reshape(tail, (len(distinct) + 1, claims), order="C")
        constraints = [table[:-1] >= 0, table[-1] + cp.sum(table[:-1], 0) / self._tail <= -margins]
        entries = np.column_stack([place, np.full(len(rows), len(distinct))]) * claims
        entries += self._uncounted.claim_of[columns, None]
        allowance = sparse.csr_array(
            (np.repeat(self._scale[columns], 2), entries.ravel(), np.arange(len(rows) + 1) * 2),
            shape=(len(rows), tail.size),
        )
        if self._rows is not None:
            residuals = self._rows.expression(self._rows.coefficients(rows, columns))
            own = self._rows.expression(self._own_tails[self._in_reach])
            limits = -self._scale * margins[self._uncounted.claim_of]
            return [*constraints, residuals <= allowance @ tail, own <= limits[self._in_reach]]
        program = self._uncounted.program
        point, pairs = anywhere(program.variables), np.arange(len(rows)).reshape(len(distinct), -1)
        start = 0
        for piece in program.template.pieces(batches.take(self._uncounted.batch, distinct)):
            with np.errstate(all="ignore"):
                shape = np.shape(point.residual(piece.constraint))
            owned = pairs[piece.rows]
            width = int(np.prod(shape)) * pairs.shape[1] // owned.size
            slack = allowance[owned[..., start : start + width].ravel()] @ tail
            constraints.append(relaxed(piece.constraint, cp.reshape(slack, shape, order="C")))
            start = (start + width) % pairs.shape[1]
        return constraints
