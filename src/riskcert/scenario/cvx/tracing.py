"""Evaluating per-scenario constraints for a whole batch at once.

Building CVXPY constraints for each scenario costs far more than judging them. So the callable is
run once, on a placeholder, and what it returns is evaluated along a new first axis.
"""

from collections.abc import Callable
from functools import reduce
from operator import itemgetter
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy import constraints as kinds

from riskcert.samples import batches
from riskcert.samples.batches import Batch, dense
from riskcert.scenario.cvx.placeholders import Misuse, Placeholder, flat, product, with_rank
from riskcert.scenario.cvx.residuals import Array, Point, least_eigenvalues
from riskcert.scenario.cvx.structure import REARRANGING, has_domain

# By the name of the atom's class. Any other atom is evaluated row by row.
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "AddExpression": lambda *terms: reduce(np.add, terms),
    "NegExpression": np.negative,
    "multiply": np.multiply,
    "DivExpression": np.divide,
}


class Trace:
    """What ``function`` returns for a placeholder that is shaped like one scenario of ``batch``.

    If ``function`` needs real numbers, this raises `TypeError` or the function's own exception.
    """

    def __init__(self, function: Callable[[Batch], list[cp.Constraint]], batch: Batch) -> None:
        places = {id(leaf): place for place, leaf in enumerate(batches.leaves(batch))}
        misuse = Misuse()

        def placeholder(leaf: Any) -> list[Placeholder]:
            if type(leaf) is not np.ndarray or leaf.dtype.kind not in "iuf":
                raise TypeError("A placeholder stands for numbers only.")
            return [Placeholder(leaf.shape[1:], itemgetter(places[id(leaf)]), misuse)]

        self._constraints = function(batches.map_leaves(placeholder, batch))
        parameters = cp.Problem(cp.Minimize(0), self._constraints).parameters()
        self._used = [each for each in parameters if isinstance(each, Placeholder)]
        # CVXPY hashes the placeholders that end up in constraints. If any other was hashed, the
        # callable looked it up in a set or a dict, which is a branch on the scenario.
        if misuse.refused or misuse.hashed - {each.id for each in self._used}:
            raise TypeError("The callable needs a scenario's real numbers.")

    def residuals(self, point: Point, batch: Batch) -> Array:
        """Return a row of residuals for each scenario."""
        rows = batches.count(batch)
        arrays = [np.asarray(leaf) for leaf in batches.leaves(batch)]
        with np.errstate(all="ignore"):
            columns = {each.id: np.asarray(each.compute(arrays), float) for each in self._used}
            evaluator = _BatchEvaluator(point, columns, rows)
            return np.hstack(
                [_to_table(evaluator.residual(each), rows) for each in self._constraints]
            )


class _BatchEvaluator:
    """Evaluates traced expressions for all scenarios at once.

    Every value has the scenario as its first axis, which has length 1 if the value does not vary.
    """

    def __init__(self, point: Point, columns: dict[int, Array], rows: int) -> None:
        self._point, self._columns, self.rows = point, columns, rows

    def residual(self, constraint: cp.Constraint) -> Array:
        """Return the signed residuals of ``constraint`` in each scenario."""
        match constraint:
            case kinds.Inequality() | kinds.Equality():
                rank = len(constraint.shape)
                left, right = (with_rank(self._value(side), rank) for side in constraint.args)
                gap: Array = left - right
                return gap if isinstance(constraint, kinds.Inequality) else np.abs(gap)
            case kinds.PSD():
                return -least_eigenvalues(self._value(constraint.expr))
        return self._evaluate_each_row(lambda point: point.residual(constraint))

    def _value(self, expression: cp.Expression) -> Array:
        if not any(parameter.id in self._columns for parameter in expression.parameters()):
            return dense(self._point.value(expression)).reshape(1, *expression.shape)
        if isinstance(expression, cp.Parameter):
            return self._columns[expression.id]
        kind, arguments = type(expression).__name__, expression.args
        if kind in _ELEMENTWISE:
            aligned = (with_rank(self._value(each), expression.ndim) for each in arguments)
            return np.asarray(_ELEMENTWISE[kind](*aligned))
        if kind in REARRANGING and not has_domain(expression):
            return self._apply_rearrangement(expression)
        if kind == "MulExpression" and all(each.ndim in (1, 2) for each in arguments):
            return product(*map(self._value, arguments)).reshape(-1, *expression.shape)
        values = self._evaluate_each_row(lambda point: dense(point.value(expression)))
        return values.reshape(-1, *expression.shape)

    def _apply_rearrangement(self, atom: cp.Expression) -> Array:
        """Apply the atom to the positions of its arguments' entries, and gather those."""
        cells = np.hstack([_to_table(self._value(each), self.rows) for each in atom.args])
        ends = np.cumsum([each.size for each in atom.args])
        positions = [
            np.arange(end - each.size, end, dtype=float).reshape(each.shape)
            for each, end in zip(atom.args, ends, strict=True)
        ]
        return cells[:, np.asarray(atom.numeric(positions), int).reshape(atom.shape)]

    def _evaluate_each_row(self, evaluate: Callable[[Point], Array]) -> Array:
        def at(row: int) -> Point:
            scenario = {key: column[row] for key, column in self._columns.items()}
            return Point(self._point.variables, {**self._point.parameters, **scenario})

        return np.array([evaluate(at(row)) for row in range(self.rows)])


def _to_table(values: Array, rows: int) -> Array:
    """Return one flat row for each scenario, repeating ``values`` that do not vary."""
    return np.broadcast_to(flat(values), (rows, values[0].size))
