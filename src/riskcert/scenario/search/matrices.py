"""A program whose scenarios make linear inequalities, as the matrices that are compiled once."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import cvxpy as cp
import numpy as np

from riskcert.samples import batches
from riskcert.samples.batches import Batch
from riskcert.scenario.cvx.affine import AffineForm, made_up_scenarios
from riskcert.scenario.cvx.fixed_part import FixedModel, FixedPart
from riskcert.scenario.cvx.linear import read_inequalities
from riskcert.scenario.cvx.stated import Objective
from riskcert.scenario.cvx.template import Built, Template
from riskcert.scenario.solvers.added_rows import Extensible
from riskcert.scenario.solvers.by_cvxpy import as_our_errors

_BySolverAndPrice = dict[tuple[str | None, float | None], Extensible]


@dataclass(frozen=True)
class Matrices:
    """What is kept between solves. It holds no row, basis or design that a scenario gave.

    Attributes:
        like: A batch with the layout of the scenarios. Its numbers are never read. None if no
            affine form is to be read, because real scenarios have shown that there is none.
        earlier: The affine form under earlier parameters.
        earlier_fixed: The fixed part under those.
        earlier_extensible: What `extensible` gave under those.
    """

    model: FixedModel
    template: Template
    like: Batch | None
    earlier: AffineForm | None = None
    earlier_fixed: FixedPart | None = None
    earlier_extensible: _BySolverAndPrice = field(default_factory=dict)
    _extensible: _BySolverAndPrice = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls,
        objective: Objective,
        hard: list[cp.Constraint],
        variables: list[cp.Variable],
        template: Template,
        probe: Batch,
    ) -> Self | None:
        """Return the matrices of a program, or None if it is of another kind."""
        like = batches.take(probe, slice(2))
        if not template.is_polyhedral or any(each.is_complex() for each in variables):
            return None
        matrices = cls(FixedModel(objective, hard, variables), template, like)
        if template.is_one_by_one or template.has_recourse or matrices.form is None:
            pieces, rows = template.pieces(like), batches.count(like)
            if read_inequalities(pieces, rows, variables, with_slopes=False) is None:
                return None
        return matrices

    def with_present_parameters(self) -> Self:
        """Return these matrices for the present values of the parameters."""
        known = vars(self)
        return replace(
            self,
            earlier=known.get("form"),
            earlier_fixed=known.get("fixed"),
            earlier_extensible=self._extensible,
        )

    @cached_property
    def fixed(self) -> FixedPart:
        """The objective and the hard constraints."""
        with as_our_errors():
            return FixedPart(self.model, self.earlier_fixed)

    @cached_property
    def form(self) -> AffineForm | None:
        """The scenarios' constraints, if they are affine in the scenario too."""
        if self.made_up is None:
            return None
        with np.errstate(all="ignore"):
            return AffineForm.of(self.made_up, self.model.variables, self.earlier)

    @cached_property
    def made_up(self) -> Built | None:
        """The scenarios that the form is read from."""
        return None if self.like is None else made_up_scenarios(self.template, self.like)

    def extensible(self, solver: str | None, price: float | None) -> Extensible:
        """Return the fixed part, ready to be solved with rows whose slack has this ``price``."""
        if (key := (solver, price)) not in self._extensible:
            earlier = self.earlier_extensible.get(key)
            self._extensible[key] = Extensible(self.fixed.conic, solver, price, earlier)
        return self._extensible[key]
