"""The inequalities that a model has in every scenario, such as a limit that no scenario moves.

They are hard constraints, also under a penalty. Which they are is read from made-up scenarios in
double precision, so it depends neither on the data's type nor on the search or the solver.
"""

from dataclasses import dataclass
from typing import Any, Self

import cvxpy as cp
import numpy as np
from scipy import sparse

from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices
from riskcert.scenario.cvx.affine import AffineForm, made_up_scenarios, scenarios_like
from riskcert.scenario.cvx.linear import entries, read_inequalities
from riskcert.scenario.cvx.residuals import Array, generic_point
from riskcert.scenario.cvx.rewriting import write_rows
from riskcert.scenario.cvx.template import Template

# Two rows are the same if they agree to this share of their terms, as matrices and callable must.
_AGREEMENT = 1e-11


@dataclass(frozen=True)
class SharedRows:
    """Inequalities ``A v <= b`` in the entries v of the ``variables``.

    Attributes:
        is_shared: Marks them among all the inequalities of one scenario.
        components: Which of a scenario's residuals each one belongs to.
    """

    template: Template
    variables: list[cp.Variable]
    is_shared: Array
    A: sparse.csr_array
    b: Array
    components: Indices

    @classmethod
    def read(cls, template: Template, form: AffineForm, like: Batch) -> Self | None:
        """Return the constant rows of ``form``, or None if it has none.

        Their numbers come from a scenario of zeros with the types of ``like``, so that they are
        rounded as those of a real scenario are.
        """
        if not form.is_constant.any():
            return None
        zeros = batches.map_leaves(_make_zero_row, like)
        read = read_inequalities(template.pieces(zeros), 1, form.variables)
        if read is None or read.places.shape[1] != len(form.is_constant):
            return None
        places = read.places[0, form.is_constant]
        A, b = read.slopes[places], -read.offsets[places]
        return cls(
            template, form.variables, form.is_constant, A, b, form.components[form.is_constant]
        )

    def as_constraint(self) -> cp.Constraint:
        """Return the rows as one CVXPY constraint."""
        return write_rows(self.A, self.b, self.variables)

    def are_in_any(self, batch: Batch) -> bool:
        """Return whether some scenario of ``batch`` has all these rows."""
        singles = (batches.take(batch, slice(row, row + 1)) for row in range(batches.count(batch)))
        return any(map(self._are_in, singles))

    def _are_in(self, scenario: Batch) -> bool:
        read = read_inequalities(self.template.pieces(scenario), 1, self.variables)
        if read is None or read.places.shape[1] != len(self.is_shared):
            return False
        v = entries(generic_point(self.variables), self.variables)
        residuals = (read.slopes @ v + read.offsets)[read.places[0, self.is_shared]]
        allowed = _AGREEMENT * (abs(self.A) @ np.abs(v) + np.abs(self.b))
        return bool(np.all(np.abs(residuals - (self.A @ v - self.b)) <= allowed))


def read_form_in_doubles(
    template: Template, variables: list[cp.Variable], like: Batch
) -> AffineForm | None:
    """Return the affine form that the callable has on float64 scenarios, or None if it has none."""
    if template.has_recourse or not template.is_polyhedral:
        return None
    if any(each.is_complex() for each in variables) or not all(map(_is_real, batches.leaves(like))):
        return None
    doubles = scenarios_like(like, np.zeros((1, batches.numbers_per_row(like))))
    made_up = made_up_scenarios(template, doubles)
    return None if made_up is None else AffineForm.of(made_up, variables, None)


def _is_real(leaf: Any) -> bool:
    array = leaf.to_numpy() if batches.is_frame(leaf) else leaf
    return type(array) in (np.ndarray, np.memmap) and array.size > 0 and array.dtype.kind in "biuf"


def _make_zero_row(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray):
        return np.zeros((1, *leaf.shape[1:]), leaf.dtype)
    return scenarios_like(leaf, np.zeros((1, batches.numbers_per_row(leaf))))
