"""A scenario program: the facts about its model, and its subproblem for a given few scenarios.

Which scenarios those are is for a search to choose. See `riskcert.scenario.driver`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import cycle
from typing import Any, ClassVar, Self, TypeVar

import cvxpy as cp
import numpy as np

from riskcert.errors import InputError
from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES
from riskcert.scenario.cvx.affine import AffineForm
from riskcert.scenario.cvx.calls import TrialCalls
from riskcert.scenario.cvx.fixed_part import FixedModel
from riskcert.scenario.cvx.residuals import Array, Point, anywhere, relaxed, tightened
from riskcert.scenario.cvx.stated import (
    Objective,
    freedom,
    parameter_values,
    value_of,
)
from riskcert.scenario.cvx.template import Built, Piece, Template
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.matrices import Matrices
from riskcert.scenario.search.picks import Score
from riskcert.scenario.search.scoring import quick_score, score
from riskcert.scenario.search.shared_rows import SharedRows, read_form_in_doubles
from riskcert.scenario.search.tolerances import NO_TOLERANCES, PERTURBATION, measured_tolerances
from riskcert.scenario.search.wide_rows import WideRows
from riskcert.scenario.solvers import limits
from riskcert.scenario.solvers.backends import solve_compiled
from riskcert.scenario.solvers.by_cvxpy import check_solver, require_scip, solve_by_name
from riskcert.scenario.solvers.faults import Failure, conflict_among, not_finite
from riskcert.scenario.solvers.solution import Solution

Leaf = TypeVar("Leaf", cp.Variable, cp.Parameter)


@dataclass(frozen=True, kw_only=True, eq=False)
class Program:
    """An objective, hard constraints and a template for the constraints of each scenario.

    Attributes:
        variables: The decisions.
        dimension: How many numbers they hold.
        domains: The constraints that the variables' attributes stand for.
        cvx_parameters: The model's parameters.
        parameters: The value of each of them, by its id.
        constants: The numbers in the objective and the hard constraints.
        like: A batch with the layout and the types of the scenarios. Its numbers are never read.
        solver: The solver's name, or None for our own choice.
        options: The user's options for it.
        tolerance: The tolerance that the user stated, or None.
        matrices: The program as matrices, if each scenario makes linear inequalities.
        penalty: The price of a unit of slack, or None.
        shared: Under a penalty, the rows that get no slack, since every scenario has them.
        uncounted: The samples that shaped the objective. They are met too, but never counted.
    """

    template_class: ClassVar[type[Template]] = Template

    objective: Objective
    hard: list[cp.Constraint]
    template: Template
    variables: list[cp.Variable]
    dimension: int
    domains: list[cp.Constraint]
    cvx_parameters: list[cp.Parameter]
    parameters: Mapping[int, Any]
    constants: list[Any]
    like: Batch
    is_mixed_integer: bool = False
    is_linear: bool = False
    solver: str | None
    options: Mapping[str, Any]
    tolerance: float | None
    matrices: Matrices | None = None
    penalty: float | None = None
    shared: SharedRows | None = None
    uncounted: Indices = field(default_factory=lambda: NO_INDICES)

    @classmethod
    def read(
        cls,
        objective: Objective,
        trial: TrialCalls,
        hard: list[cp.Constraint],
        probe: Batch,
        solver: str | None = None,
        tolerance: float | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> Self:
        """Return the program whose callable made the ``trial`` calls on the ``probe`` scenarios."""
        template, stated = cls.template_class(trial), cp.Problem(objective, hard)
        variables = _without_repeats([*stated.variables(), *template.variables])
        if not variables:
            raise InputError("The program has no variable.")
        cvx_parameters = _without_repeats([*stated.parameters(), *template.parameters])
        program = cls(
            objective=objective,
            hard=hard,
            template=template,
            variables=variables,
            dimension=sum(map(freedom, variables)),
            domains=[rule for each in variables for rule in each.domain],
            cvx_parameters=cvx_parameters,
            parameters=parameter_values(cvx_parameters),
            constants=[each.value for each in stated.constants()],
            like=batches.take(probe, slice(2)),
            solver=check_solver(solver),
            options=options or {},
            tolerance=tolerance,
        )._classify(probe)
        if program.is_solved_here:
            matrices = Matrices.of(objective, hard, variables, template, probe)
            program = replace(program, matrices=matrices)
        # Matrices cannot couple scenarios, and every scenario will be compared with them.
        is_compared = program.has_unique_optimum and program.form is not None
        if template.is_one_by_one or not is_compared:
            template.try_out(anywhere(variables), probe)
        return program

    def _classify(self, probe: Batch) -> Self:
        """Return this program with its class, and with the solver that the class needs."""
        whole = self._problem(self.template.pieces(probe), None)
        has_sets = any(isinstance(each, cp.FiniteSet) for each in self.hard)
        is_mixed_integer = has_sets or whole.is_mixed_integer()
        others = [each for each in whole.constraints if not isinstance(each, cp.FiniteSet)]
        is_linear, solver = cp.Problem(self.objective, others).is_lp(), self.solver
        if is_mixed_integer and solver is None and not is_linear:
            solver = require_scip()
        return replace(self, is_mixed_integer=is_mixed_integer, is_linear=is_linear, solver=solver)

    @property
    def is_solved_here(self) -> bool:
        """Whether it goes to our own solvers, and not to one that CVXPY calls."""
        if self.solver == cp.HIGHS:
            return self.is_linear
        if self.solver == cp.CLARABEL:
            return not self.is_mixed_integer
        return self.solver is None

    @property
    def has_unique_optimum(self) -> bool:
        """Whether the program is convex, and solved here at full accuracy with the tie-break."""
        is_accurate = self.is_solved_here and limits.keep_accuracy(self.options)
        return is_accurate and not self.is_mixed_integer

    @property
    def all_hard(self) -> list[cp.Constraint]:
        """The hard constraints, and the variables' domains."""
        return [*self.hard, *self.domains]

    @property
    def form(self) -> AffineForm | None:
        """The scenarios' constraints as matrices, if they are affine in the scenario too."""
        return None if self.matrices is None else self.matrices.form

    @property
    def score(self) -> Score:
        """``score(design, batch)`` is above 0, or NaN, for each scenario that violates it."""
        return partial(score, self.template)

    @property
    def quick_score(self) -> Score:
        """The quickest way to rank scenarios. No certificate rests on it."""
        return self.score if (form := self.form) is None else partial(quick_score, form)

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
        return self.template.is_traced or self.form is not None

    def example(self, some: Batch) -> Built:
        """Return ``some`` scenarios, or others whose constraints are built in any case."""
        matrices = self.matrices
        return (matrices and matrices.form and matrices.made_up) or Built(self.template, some)

    def with_present_parameters(self) -> Self:
        """Return this program at the present values of its parameters."""
        matrices = self.matrices and self.matrices.with_present_parameters()
        return replace(self, parameters=parameter_values(self.cvx_parameters), matrices=matrices)

    def without_form(self) -> Self:
        """Return this program, with every row to be read off the callable."""
        return replace(self, matrices=self.matrices and replace(self.matrices, like=None))

    def with_penalty(self, penalty: float | None) -> Self:
        """Return this program with each scenario's slack at the price ``penalty``."""
        shared = None if penalty is None else self.read_shared_rows()
        return replace(self, penalty=penalty, shared=shared)

    def read_shared_rows(self) -> SharedRows | None:
        """Return the rows that the model shows to be the same in every scenario, if any."""
        if self.matrices is not None and self.matrices.made_up is not None:
            form = self.form
        else:
            form = read_form_in_doubles(self.template, self.variables, self.like)
        return None if form is None else SharedRows.read(self.template, form, self.like)

    @cached_property
    def with_shared_rows(self) -> Self:
        """This program with its `shared` rows among the hard constraints.

        Every search solves that one, except row generation from `form`, which knows those rows.
        """
        if self.shared is None:
            return self
        hard, matrices = [*self.hard, self.shared.as_constraint()], self.matrices
        if matrices is not None:
            model = FixedModel(self.objective, hard, self.variables)
            matrices = Matrices(model, self.template, matrices.like, matrices.form)
        return replace(self, hard=hard, matrices=matrices, shared=None)

    def clear(self) -> None:
        """Forget what the solver left in the user's model: a trial design, and its duals."""
        for variable in (*self.variables, *self.dual_variables):
            variable.save_value(None)

    @property
    def dual_variables(self) -> list[cp.Variable]:
        """Those of the hard constraints."""
        return [dual for constraint in self.hard for dual in constraint.dual_variables]

    def fit(self, batch: Batch, previous: Design | None, final: bool = False) -> Design:
        """Return the design for the picks in ``batch``. It may be provisional, unless ``final``."""
        return self.prepare_for_picking(self.solve(batch, near=previous), final)

    def prepare_for_picking(self, design: Design, final: bool) -> Design:
        """Return what the next picks are judged by, where a solve gave ``design``."""
        if design.point is None or (design.failure and final):
            return Design.missing(design.failure or Failure.INACCURATE)
        if design.failure:  # A point far along an unbounded ray shows which scenarios block it.
            return replace(design, is_provisional=True)
        if self.tolerance is None or self.has_unique_optimum:
            return design
        # With no tie-break to keep, a scenario within the stated tolerance need not be picked.
        return design.within(self.tolerance)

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
        rows, pieces = batches.count(batch), self.template.pieces(batch)
        if not _are_finite(pieces):
            alone = (
                self.template.pieces(batches.take(batch, slice(r, r + 1))) for r in range(rows)
            )
            raise not_finite(np.flatnonzero([not _are_finite(single) for single in alone]))
        slack = cp.Variable(rows, nonneg=True) if self.penalty and rows else None
        wide = WideRows(self._tighten(pieces, margins), rows, self.variables)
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
            point, paid = self._read_point(), np.zeros(rows) if slack is None else slack.value
            if not (wide.hold_violated(point, paid) or (outcome.failure and wide.hold_all())):
                break
        solved = problem.constraints[len(self.hard) :]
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
            self._problem([Piece(each, 0) for each in constraints], None), break_ties
        )
        if outcome.failure:
            return Design.missing(outcome.failure)
        return self.measure(self._read_point(), [], np.zeros(0), np.zeros(0))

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
            cost = float(np.asarray(point.value(self.objective.expr)).item())
            objective = cost + self._price * float(paid.sum())
            design = Design(point, NO_TOLERANCES, cost=cost, objective=objective, **outcome)
            if not pieces:
                return replace(design, dual_sizes=dual_sizes)
            here, ahead, behind = (
                self.template.residuals(point.perturbed(step), pieces, len(paid))
                for step in (0, PERTURBATION, -PERTURBATION)
            )
            terms = np.where(np.isfinite(ahead), ahead - here, here - behind) / PERTURBATION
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
            variable.id: _freeze(variable, part.reshape(variable.shape), rounded)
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

    def _tighten(self, pieces: list[Piece], margins: Array | None) -> list[Piece]:
        if margins is None:
            return pieces
        pairs = zip(pieces, cycle(self.template.columns))
        return [Piece(tightened(piece.constraint, margins[at]), piece.rows) for piece, at in pairs]

    def _read_point(self) -> Point:
        values = {each.id: _freeze(each, value_of(each)) for each in self.variables}
        return Point(values, self.parameters)

    @property
    def _price(self) -> float:
        return (self.penalty or 0) * (1 if isinstance(self.objective, cp.Minimize) else -1)

    def _zero(self) -> cp.Expression:
        """Return 0, as an expression that mentions every variable."""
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


def _without_repeats(leaves: list[Leaf]) -> list[Leaf]:
    return list({each.id: each for each in leaves}.values())


def _freeze(variable: cp.Variable, value: Any, rounded: bool = True) -> Array:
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
