"""A program with the constraints of a few scenarios only, as one CVXPY problem."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import cycle
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np

from riskcert.errors import InputError
from riskcert.samples import batches
from riskcert.samples.batches import Batch
from riskcert.scenario.cvx.residuals import Array, Point, relax, tighten
from riskcert.scenario.cvx.stated import round_whole, value_of
from riskcert.scenario.cvx.structure import is_whole
from riskcert.scenario.cvx.template import Piece
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.tolerances import NO_TOLERANCES, PERTURBATION, measured_tolerances
from riskcert.scenario.search.wide_rows import WideRows
from riskcert.scenario.solvers.backends import solve_compiled
from riskcert.scenario.solvers.by_cvxpy import solve_by_name
from riskcert.scenario.solvers.faults import Failure, conflict_among, not_finite
from riskcert.scenario.solvers.solution import Solution

if TYPE_CHECKING:
    from riskcert.scenario.search.program import Program


class Subproblem:
    """Solves a ``program`` for given scenarios. It is also a learner for the loop of picks."""

    def __init__(self, program: "Program") -> None:
        self.program, self.score = program, program.score

    def fit(self, batch: Batch, previous: Design | None, final: bool = False) -> Design:
        """Return the design for the picks in ``batch``. It may be provisional, unless ``final``."""
        return self.prepare_for_picking(self.solve(batch, near=previous), final)

    def prepare_for_picking(self, design: Design, final: bool) -> Design:
        """Return what the next picks are judged by, where a solve gave ``design``."""
        if design.point is None or (design.failure and final):
            return Design.missing(design.failure or Failure.INACCURATE)
        if design.failure:  # A point far along an unbounded ray shows which scenarios block it.
            return replace(design, is_provisional=True)
        if self.program.tolerance is None or self.program.has_unique_optimum:
            return design
        # With no tie-break to keep, a scenario within the stated tolerance need not be picked.
        return design.within(self.program.tolerance)

    def solve(
        self,
        batch: Batch,
        break_ties: bool = True,
        margins: Array | None = None,
        near: Design | None = None,
    ) -> Design:
        """Return the design for the scenarios in ``batch``, and for nothing else.

        An unbounded program may give a point far along a ray. ``margins`` tighten the
        constraints, with one number for each residual of a scenario. A design ``near`` the optimum
        shows which linear rows to give the solver first.
        """
        rows, pieces = batches.count(batch), self.program.template.pieces(batch)
        if not _are_finite(pieces):
            alone = (
                self.program.template.pieces(batches.take(batch, slice(r, r + 1)))
                for r in range(rows)
            )
            raise not_finite(np.flatnonzero([not _are_finite(single) for single in alone]))
        slack = cp.Variable(rows, nonneg=True) if self.program.penalty and rows else None
        wide = WideRows(self._tighten(pieces, margins), rows, self.program.variables)
        if near is not None and near.point is not None:
            wide.hold_tight(near.point)
        while True:
            held = wide.constraints(slack)
            problem = self.build(wide.others, slack, held)
            outcome = self._solve(problem, break_ties)
            if outcome.failure is Failure.INFEASIBLE:
                raise conflict_among(
                    rows,
                    lambda kept: self.is_infeasible(batches.take(batch, kept)),
                    self.program.dimension,
                )
            if outcome.failure is not None and not outcome.has_point:
                if wide.hold_all():
                    continue
                return Design.missing(outcome.failure)
            point, paid = self._read_point(), np.zeros(rows) if slack is None else slack.value
            if not (wide.hold_violated(point, paid) or (outcome.failure and wide.hold_all())):
                break
        solved = problem.constraints[len(self.program.hard) :]
        dual_sizes = _dual_sizes(wide.others, solved, rows, set(point.variables))
        return self.measure(
            point,
            pieces,
            paid,
            dual_sizes + wide.dual_sizes(held, rows),
            failure=outcome.failure,
            ties_broken=outcome.ties_broken,
            duals=outcome.hard_duals,
        )

    def solve_under(self, constraints: list[cp.Constraint], break_ties: bool = False) -> Design:
        """Return the design with these ``constraints`` in place of any scenario's."""
        outcome = self._solve(
            self.build([Piece(each, 0) for each in constraints], None), break_ties
        )
        if outcome.failure:
            return Design.missing(outcome.failure)
        point, nothing = self._read_point(), np.zeros(0)
        return self.measure(point, [], nothing, nothing, ties_broken=outcome.ties_broken)

    def measure(
        self, point: Point, pieces: list[Piece], paid: Array, dual_sizes: Array, **outcome: Any
    ) -> Design:
        """Return ``point`` as a design, with tolerances from the scenarios behind ``pieces``.

        Args:
            paid: The slack of each of those scenarios.
            dual_sizes: The size of each one's duals.
            outcome: Further fields of the `Design`.
        """
        with np.errstate(all="ignore"):
            cost = float(np.asarray(point.value(self.program.objective.expr)).item())
            objective = cost + self._price * float(paid.sum())
            design = Design(point, NO_TOLERANCES, cost=cost, objective=objective, **outcome)
            if not pieces:
                return replace(design, dual_sizes=dual_sizes)
            here, ahead, behind = (
                self.program.template.residuals(point.perturbed(step), pieces, len(paid))
                for step in (0, PERTURBATION, -PERTURBATION)
            )
            terms = np.where(np.isfinite(ahead), ahead - here, here - behind) / PERTURBATION
            measured = measured_tolerances(here - paid[:, None], terms)
            at_edge = np.isnan(ahead + behind)  # CVXPY gives no dual for the edge of a domain.
        rows, columns = np.nonzero(at_edge | (here >= -measured.active))
        return replace(
            design,
            tolerances=measured.at_most(self.program.tolerance),
            dual_sizes=np.where(at_edge.any(axis=1), np.inf, dual_sizes),
            binding=(rows, columns),
        )

    def point(self, entries: Array, *, rounded: bool = True) -> Point:
        """Return the point whose variables hold these ``entries``, in C order."""
        parts = np.split(entries, np.cumsum([each.size for each in self.program.variables])[:-1])
        values = {
            variable.id: _freeze(variable, part.reshape(variable.shape), rounded)
            for variable, part in zip(self.program.variables, parts, strict=True)
        }
        return Point(values, self.program.parameters)

    def is_infeasible(self, batch: Batch) -> bool:
        """Return whether no design, with any slack that may be bought, meets these scenarios."""
        rows = batches.count(batch)
        slack = cp.Variable(rows, nonneg=True) if self.program.penalty and rows else None
        problem = self.build(self.program.template.pieces(batch), slack)
        anything = cp.Minimize(self._zero())
        if not self.program.objective.expr.is_affine():
            anything = problem.objective  # Its domain is a constraint too.
        return self._solve(cp.Problem(anything, problem.constraints)).failure is Failure.INFEASIBLE

    def _tighten(self, pieces: list[Piece], margins: Array | None) -> list[Piece]:
        if margins is None:
            return pieces
        pairs = zip(pieces, cycle(self.program.template.columns))
        return [Piece(tighten(piece.constraint, margins[at]), piece.rows) for piece, at in pairs]

    def _read_point(self) -> Point:
        values = {each.id: _freeze(each, value_of(each)) for each in self.program.variables}
        return Point(values, self.program.parameters)

    @property
    def _price(self) -> float:
        return (self.program.penalty or 0) * (
            1 if isinstance(self.program.objective, cp.Minimize) else -1
        )

    def _zero(self) -> cp.Expression:
        """Return 0, as an expression that mentions every variable."""
        real = (cp.real(each) if each.is_complex() else each for each in self.program.variables)
        return sum(0 * cp.sum(variable) for variable in real)

    def build(
        self, pieces: list[Piece], slack: cp.Variable | None, more: Iterable[cp.Constraint] = ()
    ) -> cp.Problem:
        """Return the CVXPY problem with ``pieces``, relaxed by each scenario's ``slack``."""
        cost = self.program.objective.expr
        constraints = [piece.constraint for piece in pieces]
        if slack is not None:
            cost = cost + self._price * cp.sum(slack)
            constraints = [relax(piece.constraint, slack[piece.rows]) for piece in pieces]
        problem = cp.Problem(
            type(self.program.objective)(cost), [*self.program.hard, *constraints, *more]
        )
        if not pieces or {v.id for v in self.program.variables} - {
            v.id for v in problem.variables()
        }:
            # A variable that is left out would keep its value from another subset. And some
            # solvers need a constraint.
            problem = cp.Problem(problem.objective, [*problem.constraints, self._zero() <= 1])
        if not problem.is_dcp():
            parts = [self.program.objective, *problem.constraints]
            culprit = str(next(part for part in parts if not part.is_dcp()))
            raise InputError(
                f"CVXPY cannot tell that this is convex: {culprit[:300]}\nRewrite it by the DCP "
                "rules, or bring your own solver to rc.scenario.solve_with."
            )
        return problem

    def _solve(self, problem: cp.Problem, break_ties: bool = False) -> Solution:
        if self.program.is_solved_here:
            return solve_compiled(
                problem, self.program.variables, self.program.hard, self.program.solver, break_ties
            )
        return solve_by_name(problem, self.program.hard, str(self.program.solver))


def _freeze(variable: cp.Variable, value: Any, rounded: bool = True) -> Array:
    value = np.array(batches.dense(value))
    if rounded and is_whole(variable):
        value = round_whole(variable, value)
    value.setflags(write=False)
    return np.asarray(value)


def _are_finite(pieces: list[Piece]) -> bool:
    values = (constant.value for piece in pieces for constant in piece.constraint.constants())
    return all(np.isfinite(each.data if batches.is_sparse(each) else each).all() for each in values)


def _dual_sizes(
    pieces: list[Piece], solved: list[cp.Constraint], rows: int, decisions: set[int]
) -> Array:
    """Return the size of each scenario's duals. Where CVXPY gives none, all are active."""
    dual_sizes = np.zeros(rows)
    for piece, constraint in zip(pieces, solved, strict=False):
        if decisions.isdisjoint(each.id for each in piece.constraint.variables()):
            continue  # It is about a recourse alone.
        duals = constraint.dual_variables[: 1 if isinstance(constraint, cp.SOC) else None]
        for dual in duals:
            sizes = np.ones(rows) if dual.value is None else np.abs(dual.value)
            batched = isinstance(piece.rows, slice)
            dual_sizes[piece.rows] += (
                sizes.reshape(rows, -1).sum(axis=1) if batched else sizes.sum()
            )
    return dual_sizes
