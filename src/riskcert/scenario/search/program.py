"""The facts about a scenario program's model. They are read once, and choose its search."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self, TypeVar

import cvxpy as cp

from riskcert.errors import InputError
from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES
from riskcert.scenario.cvx.affine import AffineForm
from riskcert.scenario.cvx.calls import TrialCalls
from riskcert.scenario.cvx.fixed_part import FixedModel
from riskcert.scenario.cvx.residuals import generic_point
from riskcert.scenario.cvx.stated import (
    Objective,
    count_freedom,
    parameter_values,
    value_of,
)
from riskcert.scenario.cvx.template import Built, Template
from riskcert.scenario.search.matrices import Matrices
from riskcert.scenario.search.picks import Score
from riskcert.scenario.search.scoring import quick_score, score
from riskcert.scenario.search.shared_rows import SharedRows, read_form_in_doubles
from riskcert.scenario.search.subproblem import Subproblem
from riskcert.scenario.solvers import limits
from riskcert.scenario.solvers.by_cvxpy import check_solver, require_scip

Leaf = TypeVar("Leaf", cp.Variable, cp.Parameter)


@dataclass(frozen=True, kw_only=True, eq=False)
class Program:
    """An objective, hard constraints and a template for the constraints of each scenario.

    Attributes:
        hard_names: The names that a dict gave to hard constraints, by the constraints' ids.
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
    subproblem_class: ClassVar[type[Subproblem]] = Subproblem

    objective: Objective
    hard: list[cp.Constraint]
    hard_names: Mapping[int, str] = field(default_factory=dict)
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
            dimension=sum(map(count_freedom, variables)),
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
            template.try_out(generic_point(variables), probe)
        return program

    def _classify(self, probe: Batch) -> Self:
        """Return this program with its class, and with the solver that the class needs."""
        whole = self.subproblem.build(self.template.pieces(probe), None)
        has_sets = any(isinstance(each, cp.FiniteSet) for each in self.hard)
        is_mixed_integer = has_sets or whole.is_mixed_integer()
        others = [each for each in whole.constraints if not isinstance(each, cp.FiniteSet)]
        is_linear, solver = cp.Problem(self.objective, others).is_lp(), self.solver
        if is_mixed_integer and solver is None and not is_linear:
            solver = require_scip()
        return replace(self, is_mixed_integer=is_mixed_integer, is_linear=is_linear, solver=solver)

    @property
    def subproblem(self) -> Subproblem:
        """What solves this program for a few scenarios that a search has chosen."""
        return self.subproblem_class(self)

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
        return replace(self.with_hard([self.shared.as_constraint()]), shared=None)

    def with_hard(self, more: list[cp.Constraint]) -> Self:
        """Return this program with ``more`` hard constraints on the same variables."""
        hard, matrices = [*self.hard, *more], self.matrices
        if matrices is not None:
            model = FixedModel(self.objective, hard, self.variables)
            matrices = Matrices(model, self.template, matrices.like, matrices.form)
        return replace(self, hard=hard, matrices=matrices)

    @property
    def hard_by_name(self) -> dict[str | int, list[cp.Constraint]]:
        """The hard constraints under their names, or else CVXPY's labels, or else their numbers."""
        named: dict[str | int, list[cp.Constraint]] = {}
        for number, each in enumerate(self.hard):
            named.setdefault(self.hard_names.get(each.id) or each.label or number, []).append(each)
        return named

    @contextmanager
    def as_it_was(self) -> Iterator[None]:
        """Give the parameters the values that they had in the solve, then restore every leaf."""
        leaves = [*self.cvx_parameters, *self.variables, *self.dual_variables]
        present = [value_of(leaf) for leaf in leaves]
        try:
            for parameter in self.cvx_parameters:
                parameter.save_value(self.parameters[parameter.id], sparse_path=True)
            yield
        finally:
            for leaf, value in zip(leaves, present, strict=True):
                leaf.save_value(value, sparse_path=True)

    def clear(self) -> None:
        """Forget what the solver left in the user's model: a trial design, and its duals."""
        for variable in (*self.variables, *self.dual_variables):
            variable.save_value(None)

    @property
    def dual_variables(self) -> list[cp.Variable]:
        """Those of the hard constraints."""
        return [dual for constraint in self.hard for dual in constraint.dual_variables]


def _without_repeats(leaves: list[Leaf]) -> list[Leaf]:
    return list({each.id: each for each in leaves}.values())
