"""A scenario program as a learner: it fits a design to a few scenarios, and scores the others."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import cycle
from numbers import Real
from typing import Any, Self

import cvxpy as cp
import numpy as np

from riskcert.bounds.checks import check_tolerance
from riskcert.certificate import Certificate
from riskcert.errors import InputError, bad_argument
from riskcert.samples import batches
from riskcert.samples.batches import Batch
from riskcert.samples.block import NO_INDICES
from riskcert.scenario.cvx.calls import TrialCalls
from riskcert.scenario.cvx.residuals import Array, Point, anywhere, relaxed, tightened
from riskcert.scenario.cvx.stated import (
    Objective,
    checked_objective,
    constraint_list,
    freedom,
    parameter_values,
    value_of,
)
from riskcert.scenario.cvx.template import Built, Piece, Template
from riskcert.scenario.search.design import STALLED, Design
from riskcert.scenario.search.matrices import Matrices
from riskcert.scenario.search.scoring import score
from riskcert.scenario.search.tolerances import NO_TOLERANCES, measured_tolerances
from riskcert.scenario.search.wide_rows import WideRows
from riskcert.scenario.solvers import limits
from riskcert.scenario.solvers.backends import solve_compiled
from riskcert.scenario.solvers.by_cvxpy import check_solver, require_scip, solve_by_name
from riskcert.scenario.solvers.faults import Failure, conflict_among, not_finite
from riskcert.scenario.solvers.solution import Solution

_PERTURBATION = 1e-6


class Program:
    """An objective, hard constraints and a template for the constraints of each scenario.

    Attributes:
        variables: The decisions.
        dimension: How many numbers they hold.
        all_hard: The hard constraints, and those that the variables' attributes stand for.
        is_solved_here: Whether it goes to our own solvers, and not to one that CVXPY calls.
        has_unique_optimum: Whether the program is convex, and solved here with the tie-break.
        matrices: The program as matrices, if each scenario makes linear inequalities.
        score: ``score(design, batch)`` is above 0, or NaN, for each scenario that violates it.
        parameters: The value of each parameter, by its id.
        penalty: The price of a unit of slack, or None.
        tolerance: The tolerance that the user stated, or None.
        uncounted: The samples that shaped the objective. They are met too, but never counted.
    """

    template_class = Template
    uncounted = NO_INDICES
    # Solves for samples in memory, as `generate` does, where the learner has a way of its own.
    own_search: Callable[..., Any] | None = None

    def __init__(
        self,
        objective: Objective,
        trial: TrialCalls,
        constraints: cp.Constraint | Iterable[cp.Constraint],
        probe: Batch,
        solver: str | None,
        tolerance: float | None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.objective, self.hard = checked_objective(objective), constraint_list(constraints)
        self.template = self.template_class(trial)
        self.penalty: float | None = None
        self.tolerance = None if tolerance is None else check_tolerance(tolerance)
        stated = cp.Problem(objective, self.hard)
        by_id = {each.id: each for each in (*stated.variables(), *self.template.variables)}
        self.variables: list[cp.Variable] = list(by_id.values())
        if not self.variables:
            raise InputError("The program has no variable.")
        self.dimension = sum(map(freedom, self.variables))
        leaves = (*stated.parameters(), *self.template.parameters)
        self.leaves: list[cp.Parameter] = list({each.id: each for each in leaves}.values())
        self.parameters = parameter_values(self.leaves)
        self.constants = [each.value for each in stated.constants()]
        self.all_hard = [*self.hard, *(rule for each in self.variables for rule in each.domain)]
        self.score = partial(score, self.template)
        pieces = self.template.pieces(probe)
        whole = self._problem(pieces, None)
        has_sets = any(isinstance(each, cp.FiniteSet) for each in self.hard)
        self.is_mixed_integer: bool = has_sets or whole.is_mixed_integer()
        others = [each for each in whole.constraints if not isinstance(each, cp.FiniteSet)]
        self.is_linear: bool = cp.Problem(objective, others).is_lp()
        self.solver, self.options = check_solver(solver), options or {}
        if self.is_mixed_integer and self.solver is None and not self.is_linear:
            self.solver = require_scip()
        ours = [None, *[cp.HIGHS] * self.is_linear, *[cp.CLARABEL] * (not self.is_mixed_integer)]
        self.is_solved_here = self.solver in ours
        is_accurate = self.is_solved_here and limits.keep_accuracy(self.options)
        self.has_unique_optimum = is_accurate and not self.is_mixed_integer
        self.matrices: Matrices | None = None
        if self.is_solved_here:
            self.matrices = Matrices.of(objective, self.hard, self.variables, self.template, probe)
        is_compared = self.has_unique_optimum and self.matrices and self.matrices.form
        if self.template.is_one_by_one or not is_compared:
            self.template.try_out(anywhere(self.variables), probe)

    def is_unchanged_on(self, some: Batch) -> bool:
        """Return whether the callable still makes such constraints as it did when it was checked.

        What it makes for each scenario in turn may have been traced, with the numbers of that time.
        """
        if self.template.is_one_by_one:
            return False
        try:
            made = [piece.constraint for piece in self.example(some).pieces]
        except InputError:
            return False
        leaves = {leaf.id for each in made for leaf in (*each.variables(), *each.parameters())}
        return leaves == {leaf.id for leaf in (*self.template.variables, *self.template.parameters)}

    @property
    def has_one_shape(self) -> bool:
        """Whether the model shows that all scenarios use the same variables, and in the same way.

        Otherwise a rare kind of scenario may use one that the template has not seen.
        """
        return self.template.is_traced or bool(self.matrices and self.matrices.form)

    def example(self, some: Batch) -> Built:
        """Return ``some`` scenarios, or others whose constraints are built in any case."""
        matrices = self.matrices
        return (matrices and matrices.form and matrices.made_up) or Built(self.template, some)

    def refreshed(self) -> Self:
        """Return this program at the present values of its parameters."""
        fresh = copy.copy(self)
        fresh.parameters = parameter_values(self.leaves)
        fresh.matrices = self.matrices and self.matrices.refreshed()
        return fresh

    def without_form(self) -> Self:
        """Return this program, with every row to be read off the callable."""
        called = copy.copy(self)
        called.matrices = self.matrices and replace(self.matrices, may_be_affine=False)
        return called

    def worded(self, certificate: Certificate) -> Certificate:
        """Return ``certificate`` with its event in the terms of this kind of program."""
        return certificate

    def clear(self) -> None:
        """Forget what the solver left in the user's model: a trial design, and its duals."""
        for variable in (*self.variables, *self.dual_variables):
            variable.save_value(None)

    @property
    def dual_variables(self) -> list[cp.Variable]:
        """Those of the hard constraints."""
        return [dual for constraint in self.hard for dual in constraint.dual_variables]

    def with_penalty(self, penalty: float | None) -> Self:
        """Return this program with each scenario's slack at the price ``penalty``."""
        if penalty is not None and not (isinstance(penalty, Real) and 0 < penalty < math.inf):
            raise bad_argument("penalty", "a positive number, or None for no slack", penalty)
        priced = copy.copy(self)
        priced.penalty = None if penalty is None else float(penalty)
        return priced

    def fit(self, batch: Batch, previous: Design | None) -> Design:
        """Solve for the picks in ``batch``."""
        return self.for_picking(self.solve(batch, near=previous), previous)

    def for_picking(self, design: Design, previous: Design | None) -> Design:
        """Return what the next picks are judged by, where a solve gave ``design``."""
        if design.point is None or (design.failure and previous is STALLED):
            return Design.missing(design.failure or Failure.INACCURATE)
        if design.failure:  # A point far along the way out shows which scenarios would stop it.
            return replace(design, is_provisional=True)
        if self.tolerance is None or self.has_unique_optimum:
            return design
        return design.within(self.tolerance)  # Without a tie-break, that saves picks.

    def solve(
        self,
        batch: Batch,
        break_ties: bool = True,
        margins: Array | None = None,
        near: Design | None = None,
    ) -> Design:
        """Solve for the scenarios in ``batch``, and for nothing else.

        An unbounded program may give a point far along its way out. ``margins`` tighten the
        constraints, with one number for each residual of a scenario. A design ``near`` the optimum
        shows which linear rows to give the solver first.
        """
        rows, pieces = batches.count(batch), self.template.pieces(batch)
        if not _are_finite(pieces):
            alone = (
                self.template.pieces(batches.take(batch, slice(r, r + 1))) for r in range(rows)
            )
            raise not_finite(np.flatnonzero([not _are_finite(single) for single in alone]))
        slack = cp.Variable(rows, nonneg=True) if self.penalty and rows else None
        wide = WideRows(self._tightened(pieces, margins), rows, self.variables)
        if near is not None and near.point is not None:
            wide.hold_tight(near.point)
        while True:
            held = wide.constraints(slack)
            problem = self._problem(wide.others, slack, held)
            outcome = self._solve(problem, break_ties)
            if outcome.failure is Failure.INFEASIBLE:
                raise conflict_among(
                    rows, lambda kept: self.is_infeasible(batches.take(batch, kept))
                )
            if outcome.failure is not None and not outcome.has_point:
                if wide.hold_all():
                    continue
                return Design.missing(outcome.failure)
            point, paid = self._point(), np.zeros(rows) if slack is None else slack.value
            if not (wide.hold_violated(point, paid) or (outcome.failure and wide.hold_all())):
                break
        solved = problem.constraints[len(self.hard) :]
        dual_sizes = _dual_sizes(wide.others, solved, rows, set(point.variables))
        return self.design(
            point,
            pieces,
            paid,
            dual_sizes + wide.dual_sizes(held, rows),
            failure=outcome.failure,
            ties_broken=outcome.ties_broken,
            duals=outcome.hard_duals,
        )

    def solve_under(self, constraints: list[cp.Constraint], break_ties: bool = False) -> Design:
        """Solve with these ``constraints`` in place of any scenario's."""
        outcome = self._solve(
            self._problem([Piece(each, 0) for each in constraints], None), break_ties
        )
        if outcome.failure:
            return Design.missing(outcome.failure)
        return self.design(self._point(), [], np.zeros(0), np.zeros(0))

    def design(
        self, point: Point, pieces: list[Piece], paid: Array, dual_sizes: Array, **outcome: Any
    ) -> Design:
        """Measure ``point`` on the scenarios behind ``pieces``, which have this slack ``paid``."""
        with np.errstate(all="ignore"):
            cost = float(np.asarray(point.value(self.objective.expr)).item())
            objective = cost + self._price * float(paid.sum())
            design = Design(point, NO_TOLERANCES, cost=cost, objective=objective, **outcome)
            if not pieces:
                return replace(design, dual_sizes=dual_sizes)
            here, ahead, behind = (
                self.template.residuals(point.perturbed(step), pieces, len(paid))
                for step in (0, _PERTURBATION, -_PERTURBATION)
            )
            terms = np.where(np.isfinite(ahead), ahead - here, here - behind) / _PERTURBATION
            measured = measured_tolerances(here - paid[:, None], terms)
            at_edge = np.isnan(ahead + behind)  # CVXPY gives no dual for the edge of a domain.
        rows, columns = np.nonzero(at_edge | (here >= -measured.active))
        return replace(
            design,
            tolerances=measured.at_most(self.tolerance),
            dual_sizes=np.where(at_edge.any(axis=1), np.inf, dual_sizes),
            binding=(rows, columns),
        )

    def point(self, entries: Array, *, rounded: bool = True) -> Point:
        """Return the point whose variables hold these ``entries``, in C order."""
        parts = np.split(entries, np.cumsum([each.size for each in self.variables])[:-1])
        values = {
            variable.id: _frozen(variable, part.reshape(variable.shape), rounded)
            for variable, part in zip(self.variables, parts, strict=True)
        }
        return Point(values, self.parameters)

    def is_infeasible(self, batch: Batch) -> bool:
        """Return whether no design, with any slack that may be bought, meets these scenarios."""
        rows = batches.count(batch)
        slack = cp.Variable(rows, nonneg=True) if self.penalty and rows else None
        problem = self._problem(self.template.pieces(batch), slack)
        anything = cp.Minimize(self._zero())
        if not self.objective.expr.is_affine():
            anything = problem.objective  # Its domain is a constraint too.
        return self._solve(cp.Problem(anything, problem.constraints)).failure is Failure.INFEASIBLE

    def _tightened(self, pieces: list[Piece], margins: Array | None) -> list[Piece]:
        if margins is None:
            return pieces
        pairs = zip(pieces, cycle(self.template.columns))
        return [Piece(tightened(piece.constraint, margins[at]), piece.rows) for piece, at in pairs]

    def _point(self) -> Point:
        values = {each.id: _frozen(each, value_of(each)) for each in self.variables}
        return Point(values, self.parameters)

    @property
    def _price(self) -> float:
        return (self.penalty or 0) * (1 if isinstance(self.objective, cp.Minimize) else -1)

    def _zero(self) -> cp.Expression:
        real = (cp.real(each) if each.is_complex() else each for each in self.variables)
        return sum(0 * cp.sum(variable) for variable in real)

    def _problem(
        self, pieces: list[Piece], slack: cp.Variable | None, more: Iterable[cp.Constraint] = ()
    ) -> cp.Problem:
        cost = self.objective.expr
        constraints = [piece.constraint for piece in pieces]
        if slack is not None:
            cost = cost + self._price * cp.sum(slack)
            constraints = [relaxed(piece.constraint, slack[piece.rows]) for piece in pieces]
        problem = cp.Problem(type(self.objective)(cost), [*self.hard, *constraints, *more])
        if not pieces or {v.id for v in self.variables} - {v.id for v in problem.variables()}:
            # A variable that is left out would keep its value from another subset. And some
            # solvers need a constraint.
            problem = cp.Problem(problem.objective, [*problem.constraints, self._zero() <= 1])
        if not problem.is_dcp():
            parts = [self.objective, *problem.constraints]
            culprit = str(next(part for part in parts if not part.is_dcp()))
            raise InputError(
                f"CVXPY cannot tell that this is convex: {culprit[:300]}\nRewrite it by the DCP "
                "rules, or bring your own solver to rc.scenario.solve_with."
            )
        return problem

    def _solve(self, problem: cp.Problem, break_ties: bool = False) -> Solution:
        if self.is_solved_here:
            return solve_compiled(problem, self.variables, self.hard, self.solver, break_ties)
        return solve_by_name(problem, self.hard, str(self.solver))


def _frozen(variable: cp.Variable, value: Any, rounded: bool = True) -> Array:
    value = np.array(batches.dense(value))
    if rounded and (variable.attributes["integer"] or variable.attributes["boolean"]):
        value = np.array(variable.project(value), float)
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
