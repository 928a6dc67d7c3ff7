"""The parts of a model as the user states them: checked, listed and sized."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np

from riskcert.errors import InputError, bad_argument
from riskcert.scenario.cvx.structure import mark_whole

Objective: TypeAlias = cp.Minimize | cp.Maximize
HardConstraints: TypeAlias = (
    Iterable[cp.Constraint] | Mapping[str, cp.Constraint | Iterable[cp.Constraint]]
)
# The one status of a solve that CVXPY does not export.
INFEASIBLE_OR_UNBOUNDED: str = cp.settings.INFEASIBLE_OR_UNBOUNDED


def checked_objective(objective: Any) -> Objective:
    """Return ``objective``, if it is one."""
    if not isinstance(objective, Objective):
        raise bad_argument("objective", "cp.Minimize(...) or cp.Maximize(...)", objective)
    return objective


def constraint_list(constraints: Any) -> list[cp.Constraint]:
    """Return the hard ``constraints`` as a list."""
    if constraints is None:
        return []
    if isinstance(constraints, Mapping):
        return [each for part in constraints.values() for each in constraint_list(part)]
    listed = list(constraints) if isinstance(constraints, Iterable) else [constraints]
    if not all(isinstance(constraint, cp.Constraint) for constraint in listed):
        raise bad_argument("constraints", "a list or dict of CVXPY constraints", constraints)
    return listed


def name_constraints(constraints: Any) -> tuple[list[cp.Constraint], dict[int, str]]:
    """Return the hard ``constraints`` as a list, and the names that a dict gives, by their ids."""
    if not isinstance(constraints, Mapping):
        return constraint_list(constraints), {}
    if not all(isinstance(name, str) and name for name in constraints):
        raise InputError("A dict of hard constraints maps each name, as text, to its constraints.")
    named = [(name, each) for name, part in constraints.items() for each in constraint_list(part)]
    return [each for _, each in named], {each.id: name for name, each in named}


def parameter_values(parameters: list[cp.Parameter]) -> dict[int, Any]:
    """Return a copy of each parameter's present value, by its id."""
    for parameter in parameters:
        if parameter.value is None:
            raise InputError(f"The parameter {parameter.name()} has no value.")
    return {parameter.id: copy.copy(parameter.value) for parameter in parameters}


def count_freedom(variable: cp.Variable) -> int:
    """Return the degrees of freedom of ``variable``: how many real numbers determine it."""
    if variable.is_complex():
        return int(variable.size * (1 if variable.is_hermitian() else 2))
    if variable.ndim == 2 and variable.is_symmetric():
        return int(variable.shape[0] * (variable.shape[0] + 1) // 2)
    return int(variable.size)


def round_whole(variable: cp.Variable, value: Any) -> Any:
    """Return ``value`` with the entries that must be whole numbers rounded to them."""
    return np.where(mark_whole(variable), np.round(value) + 0.0, value)  # + 0.0 turns −0 into 0.


def value_of(leaf: cp.Variable | cp.Parameter | cp.Constant) -> Any:
    """Return the present value of ``leaf``: an array, a sparse one, or None."""
    return leaf.value_sparse if leaf.attributes["sparsity"] else leaf.value
