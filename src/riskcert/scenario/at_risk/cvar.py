"""Designs under which the worst constraint has a CVaR below zero, by a margin."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from riskcert.samples import batches
from riskcert.scenario.at_risk.affine import ResidualMatrices
from riskcert.scenario.at_risk.master import RELAXED, Integers, Master, Restriction
from riskcert.scenario.at_risk.uncounted import Uncounted, is_certain
from riskcert.scenario.cvx.residuals import Array, Point, generic_point, relax
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.tolerances import NO_TOLERANCES
from riskcert.scenario.solvers.faults import Failure

# These rules of thumb only shape designs. The test of a path is valid for any of them.
# The tail is at least this share of the scenarios. One that is wider than the target averages more
# of them, and the margin makes up the difference.
_TAIL_SHARE = 0.2
# It is also at least this many times the share that the target allows.
_TAIL_IN_AIMS = 3
# Each row of the tail costs time. The most rows for constraints that are affine in the variables:
_LARGEST_TAIL = 300
# for nonlinear constraints:
_LARGEST_CURVED_TAIL = 100
# and where each row is built by a call of its own, or there are integers to branch on.
_LARGEST_COSTLY_TAIL = 35
# The most rows times variables that an interior-point method is given.
_INTERIOR_POINT_COEFFICIENTS = 8000
# The rounds of constraint generation for one design, which need not be exactly optimal.
_MOST_ROUNDS = 6
# The same where each of them is a search for integers.
_MOST_SEARCHES = 2
# The rest are in units of each residual's own tail.
# Generation stops once the CVaR of all rows is within this of that of the rows in the program.
_CVAR_TOLERANCE = 0.1
# A residual joins the program if it is within this of its scenario's worst.
_NEAR_WORST = 0.5
# A constraint whose tail begins further than this below 0 gets no cut.
_REACH_OF_CUTS = 20


def _largest_tail(program: Program, is_affine: bool, searches: bool) -> int:
    """Return the most scenarios that the tail may hold, for a solve to stay quick."""
    if searches or (program.template.is_one_by_one and not is_affine):
        return _LARGEST_COSTLY_TAIL
    if is_affine and program.is_linear:
        return _LARGEST_TAIL
    most = _LARGEST_TAIL if is_affine else _LARGEST_CURVED_TAIL
    return max(_LARGEST_COSTLY_TAIL, min(most, _INTERIOR_POINT_COEFFICIENTS // program.dimension))


class CVaR:
    """The CVaR approximation of the chance constraint, after Rockafellar and Uryasev.

    Each residual is divided by its scale, the mean excess in its own tail, so that constraints in
    different units can be compared. The CVaR of a scenario's worst scaled residual must be at most
    minus the margin. A residual that no scenario moves has the scale 0, and is simply met. The
    program is solved by constraint generation. Its tail is short if it ``searches`` for integers.
    """

    def __init__(
        self, uncounted: Uncounted, rows: ResidualMatrices | None, master: Master, searches: bool
    ) -> None:
        self._uncounted, self._rows, self.master = uncounted, rows, master
        self._claim_of = (rows or uncounted).claim_of
        count = batches.count(uncounted.batch)
        largest = _largest_tail(uncounted.program, rows is not None, searches)
        share = min(max(_TAIL_SHARE, _TAIL_IN_AIMS * uncounted.aims.max()), 0.5)
        self._tail = max(1, min(int(share * count), largest))
        self._scale = np.zeros(len(self._claim_of))
        self._in_program = np.zeros((count, len(self._claim_of)), bool)
        self.first_margins = np.zeros(len(uncounted.claims))
        # A design may cancel a constraint's dependence on the scenario, and so hide its worst rows.
        # Those are therefore found at a generic point.
        generic = generic_point(uncounted.program.variables)
        table = self._table(generic)
        self._extremes = np.array([table.argmin(axis=0), table.argmax(axis=0)])
        self.needed_margins(Design(generic, NO_TOLERANCES))

    def solve(self, margins: Array, integers: Integers = RELAXED) -> Design:
        """Return the best design with these margins, or the last one of a few rounds."""
        rounds = _MOST_ROUNDS
        if integers.gap is not None and self.master.takes_cones:
            self.solve(margins)  # The relaxation finds most of the rows, at far less cost.
            rounds = _MOST_SEARCHES
        for _ in range(rounds):
            design = self._solve_once(margins, integers)
            if design.point is None:
                if design.failure is Failure.INFEASIBLE or self._in_program.all():
                    break
                # Too few rows to bound the program: give it twice as many in full.
                self._in_program[: 2 * max(self._in_program.all(axis=1).sum(), self._tail)] = True
                continue
            table = self._table(design.point)
            true = self._cvar(self._in_tail_units(table))
            seen = self._cvar(self._in_tail_units(np.where(self._in_program, table, -np.inf)))
            # A residual with no scale must be met, as well as those in the program are.
            hard = table[:, self._scale == 0]
            missed = hard > np.where(self._in_program[:, self._scale == 0], hard, 0).max(
                0, initial=0
            )
            if np.all(true <= np.maximum(seen, -margins) + _CVAR_TOLERANCE) and not missed.any():
                break
            self._in_program |= self._select_residuals(table)
        return design

    def needed_margins(self, design: Design) -> Array:
        """Return the margin at which each row would be met. Measure the scales at ``design``."""
        table = self._table(design.point)
        top = np.partition(table, -self._tail - 1, axis=0)[-self._tail - 1 :]
        # The branches of one residual, such as the sides of an interval, keep one scale.
        whole = table if self._rows is None else self._rows.join_branches(table)
        tail = np.partition(whole, -self._tail - 1, axis=0)[-self._tail - 1 :]
        spread = tail[1:].mean(axis=0) - tail[0]
        spread = np.where(spread > 0, spread, whole.std(axis=0))
        self._scale = np.where(is_certain(self._table, design.point), 0, spread)
        self._in_program = self._select_residuals(table)
        if self._rows is not None:
            # A residual's mean over its own tail is at most the CVaR of the worst residual. That
            # gives one valid linear cut for each, which saves rounds.
            self._tail_cuts = self._rows.averaged(table >= top[1:].min(axis=0))
            self._in_reach = top[0] >= -_REACH_OF_CUTS * spread
            self._in_reach[np.argmax(top[0])] = True
        scaled = self._in_tail_units(table)
        with np.errstate(invalid="ignore"):
            return np.asarray(self._uncounted.worst(scaled, self._claim_of) - self._cvar(scaled))

    def is_met(self, design: Design, margins: Array) -> bool:
        """Return whether ``design`` has these margins, or very nearly."""
        table = self._table(design.point)
        is_within = self._cvar(self._in_tail_units(table)) <= _CVAR_TOLERANCE - margins
        return bool(is_within.all() and np.all(table[:, self._scale == 0] <= 0))

    def _table(self, point: Point) -> Array:
        """Return the uncounted rows' residuals. An undefined one counts as its column's worst."""
        if self._rows is not None:
            return self._rows.table(point)
        table = self._uncounted.table(point)
        defined = np.isfinite(table)
        return np.where(defined, table, np.where(defined, np.abs(table), 0).max(axis=0) + 1e-9)

    def _in_tail_units(self, table: Array) -> Array:
        varies = self._scale > 0
        return np.where(varies, table / np.where(varies, self._scale, 1), -np.inf)

    def _cvar(self, scaled: Array) -> Array:
        """Return, for each claim, the mean of the worst residual over the rows of the tail."""
        worst = np.partition(self._uncounted.worst(scaled, self._claim_of), -self._tail, axis=0)
        return np.asarray(worst[-self._tail :].mean(axis=0))

    def _select_residuals(self, table: Array) -> Array:
        """Return a mask of the residuals that are in the tail or near it."""
        scaled, claim_of = self._in_tail_units(table), self._claim_of
        worst = self._uncounted.worst(scaled, self._claim_of)
        rank = min(len(table), int(1.5 * self._tail) + 1)
        edge = np.partition(worst, -rank, axis=0)[-rank]
        decisive = (scaled >= np.maximum(edge, worst - _NEAR_WORST)[:, claim_of]) & (
            self._scale > 0
        )
        # Repeated scenarios can tie in great numbers, so limit the rows for each residual.
        decisive &= np.cumsum(decisive, axis=0) <= 2 * rank
        certain = np.flatnonzero(self._scale == 0)
        decisive[self._extremes[:, certain], certain] = True
        decisive[table[:, certain].argmax(axis=0), certain] = True
        if self._rows is not None:
            return np.asarray(decisive)
        decisive[table.argmax(axis=0)] = True
        return np.asarray(decisive | decisive.any(axis=1, keepdims=True))

    def _solve_once(self, margins: Array, integers: Integers) -> Design:
        """Return the design under the CVaR of the residuals that are in the program so far."""
        rows, columns = np.nonzero(self._in_program)
        distinct, place = np.unique(rows, return_inverse=True)
        # New variables hold each row's excess over a threshold for each claim, and last the
        # thresholds. A residual may be as large as its scale times the sum of those two.
        claims, claim_of = len(margins), self._claim_of[columns]
        owners, excess = np.unique(place * claims + claim_of, return_inverse=True)
        count = len(owners)
        entries = np.column_stack([excess, count + claim_of]).ravel()
        allowance = sparse.csr_array(
            (np.repeat(self._scale[columns], 2), entries, np.arange(len(rows) + 1) * 2),
            shape=(len(rows), count + claims),
        )
        allowance.eliminate_zeros()
        # Each excess is at least 0, and each claim's CVaR is at most minus its margin.
        weights = np.repeat([1.0, -1 / self._tail, -1.0], [count, count, claims])
        at = np.concatenate([np.arange(count), count + owners % claims, count + np.arange(claims)])
        of = np.append(np.arange(count), np.arange(count + claims))
        tails, least = sparse.csr_array((weights, (at, of))), np.append(np.zeros(count), margins)
        if self._rows is None:
            tail = cp.Variable(count + claims)
            relaxed = self._relax_rows(distinct, allowance, tail)
            return self.master.solve_under([tails @ tail >= least, *relaxed], integers)
        own = self._tail_cuts[np.flatnonzero(self._in_reach)]
        blank = sparse.csr_array((len(least), own.shape[1]))
        matrix = sparse.vstack([self._rows.coefficients(rows, columns), blank, own], format="csr")
        limits = (self._scale * margins[self._claim_of])[self._in_reach]
        constants = np.concatenate([np.zeros(len(rows)), least, limits])[:, None]
        matrix += sparse.csr_array(constants) @ sparse.eye_array(1, own.shape[1])
        matrix = self._rows.in_variables(matrix)
        helpers = sparse.vstack([allowance, tails], format="csr")
        helpers.resize(matrix.shape[0], count + claims)
        return self.master.solve(Restriction(self._rows.variables, matrix, helpers), integers)

    def _relax_rows(self, rows: Array, allowance: Any, tail: cp.Variable) -> list[cp.Constraint]:
        """Return the callable's constraints for these ``rows``, each with its ``allowance``."""
        program, constraints = self._uncounted.program, []
        point, pairs = (
            generic_point(program.variables),
            np.arange(allowance.shape[0]).reshape(len(rows), -1),
        )
        start = 0
        for piece in program.template.pieces(batches.take(self._uncounted.batch, rows)):
            with np.errstate(all="ignore"):
                shape = np.shape(point.residual(piece.constraint))
            owned = pairs[piece.rows]
            width = int(np.prod(shape)) * pairs.shape[1] // owned.size
            slack = allowance[owned[..., start : start + width].ravel()] @ tail
            constraints.append(relax(piece.constraint, cp.reshape(slack, shape, order="C")))
            start = (start + width) % pairs.shape[1]
        return constraints
