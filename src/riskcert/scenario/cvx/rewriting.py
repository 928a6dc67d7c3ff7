"""Writing a model's constraints again: on other variables, or for some entries only."""

from collections.abc import Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy import constraints as kinds

from riskcert.samples.batches import Indices, dense
from riskcert.scenario.cvx.residuals import Array, relax
from riskcert.scenario.cvx.structure import is_equality
from riskcert.scenario.cvx.template import residual_shape

# The attributes that only limit single entries of a variable.
_ENTRYWISE = {"nonneg", "nonpos", "pos", "neg", "bounds", "integer", "boolean"}
_CONES = kinds.SOC | kinds.PSD | kinds.ExpCone


def substitute(part: Any, replacements: Mapping[int, cp.Expression]) -> Any:
    """Return an expression or a constraint with ``replacements`` for variables, by their ids."""
    found = {
        id(each): replacements[each.id] for each in part.variables() if each.id in replacements
    }
    return part.tree_copy(found) if found else part


def write_rows(A: Any, b: Array, variables: list[cp.Variable]) -> cp.Constraint:
    """Return ``A v <= b``, where v holds the entries of the ``variables`` in C order."""
    return A @ cp.hstack([cp.vec(each, order="C") for each in variables]) <= b


def read_bounds(variable: cp.Variable) -> tuple[Array, Array] | None:
    """Return each entry's limits, or None if its attributes say more than those and wholeness."""
    given = {name for name, value in variable.attributes.items() if value not in (None, False)}
    if given - _ENTRYWISE or any(isinstance(end, cp.Expression) for end in variable.bounds or ()):
        return None
    lower, upper = (
        np.array(np.broadcast_to(dense(end, float), variable.shape), ndmin=1)
        for end in variable.get_bounds()
    )
    if variable.boolean_idx:
        at = variable._discrete_numpy_index(variable.boolean_idx)
        lower[at], upper[at] = np.maximum(lower[at], 0), np.minimum(upper[at], 1)
    return lower.reshape(variable.shape), upper.reshape(variable.shape)


def has_entries(constraint: cp.Constraint) -> bool:
    """Return whether each entry of the residual of ``constraint`` can be loosened on its own."""
    return is_elementwise(constraint) or isinstance(constraint, _CONES)


def is_elementwise(constraint: cp.Constraint) -> bool:
    """Return whether ``constraint`` is written with ``<=``, ``>=`` or ``==``."""
    inequalities = kinds.Inequality | kinds.NonPos | kinds.NonNeg
    return is_equality(constraint) or isinstance(constraint, inequalities)


def select_entries(constraint: cp.Constraint, entries: Indices) -> cp.Constraint:
    """Return ``constraint`` for these ``entries`` of its residual only, which are in C order."""
    shape = residual_shape(constraint)
    if not is_elementwise(constraint):
        is_dropped = ~np.isin(np.arange(int(np.prod(shape))), entries).reshape(shape)
        return relax(constraint, cp.multiply(is_dropped, cp.Variable(shape)))
    chosen = cp.vec(constraint.expr, order="C")[entries]
    if is_equality(constraint):
        return chosen == 0
    return chosen >= 0 if isinstance(constraint, kinds.NonNeg) else chosen <= 0


def loosen(constraint: cp.Constraint, slack: cp.Expression) -> list[cp.Constraint]:
    """Return what `relax` does, but a real equality as its upper and then its lower side."""
    if not (is_equality(constraint) and constraint.expr.is_real()):
        return [relax(constraint, slack)]
    return [relax(side <= 0, slack) for side in (constraint.expr, -constraint.expr)]


def read_prices(sides: list[cp.Constraint], duals: Mapping[int, Any]) -> Array:
    """Return the price of each entry of one constraint, or of the two ``sides`` from `loosen`.

    That is the rate at which the optimum improves as `relax` loosens the entry, or NaN if unknown.
    """
    first = sides[0]
    dual = duals.get(first.dual_variables[-1 if isinstance(first, kinds.ExpCone) else 0].id)
    if dual is None or not has_entries(first):
        return np.full(residual_shape(first), np.nan).ravel()
    dual = dense(dual)
    if isinstance(first, kinds.PSD):
        dual = np.trace(dual.reshape(first.args[0].shape), axis1=-2, axis2=-1).real
    return np.asarray(np.ravel(dual) - (read_prices(sides[1:], duals) if sides[1:] else 0))
