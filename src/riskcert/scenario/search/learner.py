"""A scenario program as a learner: it fits a design to a few scenarios, and scores the others."""

import copy
import math
from collections.abc import Iterable
from numbers import Real
from typing import Any, Self, TypeAlias

import cvxpy as cp
import numpy as np

from riskcert.bounds.checks import check_tolerance
from riskcert.errors import InputError, bad_argument
from riskcert.samples import as_samples, batches
from riskcert.samples.batches import Batch
from riskcert.scenario.cvx.residuals import Array, Point, anywhere, relaxed
from riskcert.scenario.cvx.template import Piece, ScenarioConstraints, Template
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.tolerances import NO_TOLERANCES, Tolerances, measured_tolerances
from riskcert.scenario.solvers.backends import Status, check_solver, solve_by_name, solve_convex
from riskcert.scenario.solvers.faults import Failure, conflict_among, not_finite

Objective: TypeAlias = cp.Minimize | cp.Maximize

_PERTURBATION = 1e-6


class ProgramLearner:
    """An objective, hard constraints and a template for the constraints of each scenario.

    Attributes:
        variables: The decisions.
        dimension: How many numbers they hold.
        has_unique_optimum: Whether the program is convex, and solved here with the tie-break.
        penalty: The price of a unit of slack, or None.
        tolerance: The tolerance that the user stated, or None.
    """

    def __init__(
        self,
        objective: Objective,
        scenario_constraints: ScenarioConstraints,
        constraints: cp.Constraint | Iterable[cp.Constraint],
        probe: Batch,
        solver: str | None,
        tolerance: float | None,
    ) -> None:
        if not isinstance(objective, Objective):
            raise bad_argument("objective", "cp.Minimize(...) or cp.Maximize(...)", objective)
        self.objective, self.hard = objective, _constraint_list(constraints)
        self.template = Template(scenario_constraints, probe)
        self.penalty: float | None = None
        self.tolerance = None if tolerance is None else check_tolerance(tolerance)
        stated = cp.Problem(objective, self.hard)
        by_id = {each.id: each for each in (*stated.variables(), *self.template.variables)}
        self.variables: list[cp.Variable] = list(by_id.values())
        if not self.variables:
            raise InputError("The program has no variable.")
        self.dimension = sum(map(_freedom, self.variables))
        self._parameters = _parameter_values([*stated.parameters(), *self.template.parameters])
        self.solver = check_solver(solver)
        whole = self._problem(self.template.pieces(probe), None)
        self.is_mixed_integer: bool = whole.is_mixed_integer()
        self.is_linear: bool = whole.is_lp()
        if self.is_mixed_integer and self.solver is None and not self.is_linear:
            raise InputError(
                "HiGHS takes integer variables in linear programs only. Name a solver that takes "
                'this one, such as solver="SCIP", or bring your own to rc.scenario.solve_with.'
            )
        with_tie_break = (None, cp.CLARABEL, cp.HIGHS) if self.is_linear else (None, cp.CLARABEL)
        self.has_unique_optimum = self.solver in with_tie_break and not self.is_mixed_integer
        self.template.require_rowwise(anywhere(self.variables), as_samples(probe))

    def clear(self) -> None:
        """Forget what the solver left in the user's model: a trial design, and scaled duals."""
        duals = (dual for constraint in self.hard for dual in constraint.dual_variables)
        for variable in (*self.variables, *duals):
            variable.save_value(None)

    def with_penalty(self, penalty: float | None) -> Self:
        """Return this program with each scenario's slack at the price ``penalty``."""
        if penalty is not None and not (isinstance(penalty, Real) and 0 < penalty < math.inf):
            raise bad_argument("penalty", "a positive number, or None for no slack", penalty)
        priced = copy.copy(self)
        priced.penalty = None if penalty is None else float(penalty)
        return priced

    def score(self, design: Design, batch: Batch) -> Array:
        """Return one number for each scenario: above 0, or NaN, if it violates ``design``."""
        rows = batches.count(batch)
        if design.point is None or rows == 0:
            return np.ones(rows)
        return design.tolerances.scores(self.template.table(design.point, batch))

    def fit(self, batch: Batch, previous: Design | None) -> Design:
        """Solve for the picks in ``batch``. Without a tie-break, a stated tolerance saves picks."""
        design = self.solve(batch)
        if design.failure:
            return Design.missing(design.failure)
        if self.tolerance is None or self.has_unique_optimum:
            return design
        return design.within(self.tolerance)

    def solve(self, batch: Batch, break_ties: bool = True) -> Design:
        """Solve for the scenarios in ``batch``, and for nothing else.

        An unbounded program may give a point far along its way out.
        """
        rows, pieces = batches.count(batch), self.template.pieces(batch)
        if not _are_finite(pieces):
            alone = (
                self.template.pieces(batches.take(batch, slice(r, r + 1))) for r in range(rows)
            )
            raise not_finite(np.flatnonzero([not _are_finite(single) for single in alone]))
        slack = cp.Variable(rows, nonneg=True) if self.penalty and rows else None
        problem = self._problem(pieces, slack)
        outcome = self._solve(problem, break_ties)
        failure = outcome.failure
        if failure is Failure.INFEASIBLE:
            raise conflict_among(rows, lambda kept: self._is_infeasible(batches.take(batch, kept)))
        if failure is not None and not outcome.has_point:
            return Design.missing(failure)
        point = Point({each.id: _value(each) for each in self.variables}, self._parameters)
        paid = np.zeros(rows) if slack is None else slack.value
        with np.errstate(all="ignore"):
            cost = float(np.asarray(point.value(self.objective.expr)).item())
        measured, at_edge = self._measure(point, pieces, paid)
        dual_sizes = _dual_sizes(pieces, problem.constraints[len(self.hard) :], rows)
        return Design(
            point,
            measured,
            failure=failure,
            ties_broken=outcome.ties_broken,
            dual_sizes=np.where(at_edge, np.inf, dual_sizes),  # CVXPY gives no dual for a domain.
            cost=cost,
            objective=cost + self._price * float(paid.sum()),
        )

    def solve_under(self, constraints: list[cp.Constraint]) -> Design:
        """Solve with these ``constraints`` in place of any scenario's, and break no ties."""
        outcome = self._solve(self._problem([Piece(each, 0) for each in constraints], None))
        if outcome.failure:
            return Design.missing(outcome.failure)
        point = Point({each.id: _value(each) for each in self.variables}, self._parameters)
        with np.errstate(all="ignore"):
            cost = float(np.asarray(point.value(self.objective.expr)).item())
        return Design(point, NO_TOLERANCES, cost=cost, objective=cost)

    @property
    def _price(self) -> float:
        return (self.penalty or 0) * (1 if isinstance(self.objective, cp.Minimize) else -1)

    def _zero(self) -> cp.Expression:
        real = (cp.real(each) if each.is_complex() else each for each in self.variables)
        return sum(0 * cp.sum(variable) for variable in real)

    def _problem(self, pieces: list[Piece], slack: cp.Variable | None) -> cp.Problem:
        cost = self.objective.expr
        constraints = [piece.constraint for piece in pieces]
        if slack is not None:
            cost = cost + self._price * cp.sum(slack)
            constraints = [relaxed(piece.constraint, slack[piece.rows]) for piece in pieces]
        problem = cp.Problem(type(self.objective)(cost), self.hard + constraints)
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

    def _measure(self, point: Point, pieces: list[Piece], paid: Array) -> tuple[Tolerances, Array]:
        """Return the tolerances, and which rows hold ``point`` at the edge of an atom's domain."""
        if not pieces:
            return NO_TOLERANCES, np.zeros(0, bool)
        here, ahead, behind = (
            self.template.residuals(point.perturbed(step), pieces, len(paid))
            for step in (0, _PERTURBATION, -_PERTURBATION)
        )
        with np.errstate(all="ignore"):
            terms = np.where(np.isfinite(ahead), ahead - here, here - behind) / _PERTURBATION
            measured = measured_tolerances(here - paid[:, None], terms)
            return measured.at_most(self.tolerance), np.isnan(ahead + behind).any(axis=1)

    def _is_infeasible(self, batch: Batch) -> bool:
        problem = self._problem(self.template.pieces(batch), None)
        anything = cp.Minimize(self._zero())
        if not self.objective.expr.is_affine():
            anything = problem.objective  # Its domain is a constraint too.
        return self._solve(cp.Problem(anything, problem.constraints)).failure is Failure.INFEASIBLE

    def _solve(self, problem: cp.Problem, break_ties: bool = False) -> Status:
        if self.has_unique_optimum:
            return solve_convex(problem, self.variables, self.solver, break_ties)
        return solve_by_name(problem, self.solver or cp.HIGHS)


def _constraint_list(constraints: Any) -> list[cp.Constraint]:
    if constraints is None:
        return []
    listed = list(constraints) if isinstance(constraints, Iterable) else [constraints]
    if not all(isinstance(constraint, cp.Constraint) for constraint in listed):
        raise bad_argument("constraints", "a list of CVXPY constraints", constraints)
    return listed


def _parameter_values(parameters: list[cp.Parameter]) -> dict[int, Any]:
    for parameter in parameters:
        if parameter.value is None:
            raise InputError(f"The parameter {parameter.name()} has no value.")
    return {parameter.id: copy.copy(parameter.value) for parameter in parameters}


def _freedom(variable: cp.Variable) -> int:
    if variable.ndim == 2 and variable.is_symmetric():
        return int(variable.shape[0] * (variable.shape[0] + 1) // 2)
    return int(variable.size * (2 if variable.is_complex() else 1))


def _value(variable: cp.Variable) -> Array:
    value = variable.value_sparse if variable.attributes["sparsity"] else variable.value
    value = np.array(batches.dense(value))
    if variable.attributes["integer"] or variable.attributes["boolean"]:
        value = np.array(variable.project(value), float)
    value.setflags(write=False)
    return value


def _are_finite(pieces: list[Piece]) -> bool:
    values = (constant.value for piece in pieces for constant in piece.constraint.constants())
    return all(np.isfinite(each.data if batches.is_sparse(each) else each).all() for each in values)


def _dual_sizes(pieces: list[Piece], solved: list[cp.Constraint], rows: int) -> Array:
    """Return the size of each scenario's duals. Where CVXPY gives none, all are active."""
    dual_sizes = np.zeros(rows)
    for piece, constraint in zip(pieces, solved, strict=False):
        duals = constraint.dual_variables[: 1 if isinstance(constraint, cp.SOC) else None]
        for dual in duals:
            sizes = np.ones(rows) if dual.value is None else np.abs(dual.value)
            batched = isinstance(piece.rows, slice)
            dual_sizes[piece.rows] += (
                sizes.reshape(rows, -1).sum(axis=1) if batched else sizes.sum()
            )
    return dual_sizes
