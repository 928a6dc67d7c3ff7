"""Evaluating per-scenario constraints for a whole batch at once.

Building CVXPY constraints for each scenario costs far more than judging them. So the callable is
run once, on a placeholder, and what it returns is evaluated along a new first axis.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NoReturn

import cvxpy as cp
import numpy as np
from cvxpy import constraints as kinds

from riskcert.samples import batches
from riskcert.samples.batches import Batch, dense
from riskcert.scenario.cvx.residuals import Array, Point, least_eigenvalues

# By the name of the atom's class. Any other atom is evaluated row by row.
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "AddExpression": lambda *terms: reduce(np.add, terms),
    "NegExpression": np.negative,
    "multiply": np.multiply,
    "DivExpression": np.divide,
}
_REARRANGING = {
    *("index", "special_index", "transpose", "reshape", "Promote", "broadcast_to"),
    *("Hstack", "Vstack", "Concatenate"),
}


class _Placeholder(cp.Parameter):  # type: ignore[misc]
    """Some ``cells`` of one scenario, in one ``leaf`` of the batch.

    A plain parameter is always true, and is in no set or dict. A callable that asked would be
    traced along one branch, whatever a rare scenario holds. So a test of truth raises, and a
    look-up is noted in ``hashed``.
    """

    def __init__(self, leaf: int, cells: Array, hashed: set[int]) -> None:
        super().__init__(cells.shape)
        self.leaf, self.cells, self.hashed = leaf, cells, hashed

    def __getitem__(self, key: Any) -> "_Placeholder":
        return _Placeholder(self.leaf, np.asarray(self.cells[key]), self.hashed)

    def __bool__(self) -> NoReturn:
        raise TypeError("The callable branches on a scenario.")

    def __hash__(self) -> int:
        self.hashed.add(self.id)
        return id(self)


class Trace:
    """What ``function`` returns for a placeholder that is shaped like one scenario of ``batch``.

    Raises whatever shows that ``function`` needs real numbers.
    """

    def __init__(self, function: Callable[[Batch], list[cp.Constraint]], batch: Batch) -> None:
        places = {id(leaf): place for place, leaf in enumerate(batches.leaves(batch))}
        hashed: set[int] = set()

        def placeholder(leaf: Any) -> list[_Placeholder]:
            if not isinstance(leaf, np.ndarray) or leaf.dtype.kind not in "iuf":
                raise TypeError("A placeholder stands for numbers only.")
            cells = np.arange(leaf[0].size).reshape(leaf.shape[1:])
            return [_Placeholder(places[id(leaf)], cells, hashed)]

        self._constraints = function(batches.map_leaves(placeholder, batch))
        parameters = cp.Problem(cp.Minimize(0), self._constraints).parameters()
        self._used = [each for each in parameters if isinstance(each, _Placeholder)]
        if hashed - {each.id for each in self._used}:  # CVXPY hashes those that it uses.
            raise TypeError("The callable looks a scenario up.")

    def residuals(self, point: Point, batch: Batch) -> Array:
        """Return a row of residuals for each scenario."""
        rows = batches.count(batch)
        tables = [np.asarray(leaf, float).reshape(rows, -1) for leaf in batches.leaves(batch)]
        columns = {each.id: tables[each.leaf].take(each.cells, axis=1) for each in self._used}
        along = _Along(point, columns, rows)
        with np.errstate(all="ignore"):
            return np.hstack([_flat(along.residual(each), rows) for each in self._constraints])


class _Along:
    """Values with a first axis for the scenario; it has length 1 where they do not vary."""

    def __init__(self, point: Point, columns: dict[int, Array], rows: int) -> None:
        self._point, self._columns, self.rows = point, columns, rows

    def residual(self, constraint: cp.Constraint) -> Array:
        match constraint:
            case kinds.Inequality():
                return self._value(constraint.expr)
            case kinds.Equality():
                return np.abs(self._value(constraint.expr))
            case kinds.PSD():
                return -least_eigenvalues(self._value(constraint.expr))
        return self._row_by_row(lambda point: point.residual(constraint))

    def _value(self, expression: cp.Expression) -> Array:
        if not any(parameter.id in self._columns for parameter in expression.parameters()):
            return dense(self._point.value(expression)).reshape(1, *expression.shape)
        if isinstance(expression, cp.Parameter):
            return self._columns[expression.id]
        kind, arguments = type(expression).__name__, expression.args
        if kind in _ELEMENTWISE:
            aligned = (_with_rank(self._value(each), expression.ndim) for each in arguments)
            return np.asarray(_ELEMENTWISE[kind](*aligned))
        if kind in _REARRANGING:
            return self._rearranged(expression)
        if kind == "MulExpression" and all(each.ndim in (1, 2) for each in arguments):
            left, right = map(self._value, arguments)
            product = _with_rank(left, 2) @ (right if right.ndim == 3 else right[..., None])
            return np.asarray(product).reshape(-1, *expression.shape)
        values = self._row_by_row(lambda point: dense(point.value(expression)))
        return values.reshape(-1, *expression.shape)

    def _rearranged(self, atom: cp.Expression) -> Array:
        """Apply the atom to the positions of its arguments' entries, and gather those."""
        cells = np.hstack([_flat(self._value(each), self.rows) for each in atom.args])
        ends = np.cumsum([each.size for each in atom.args])
        positions = [
            np.arange(end - each.size, end, dtype=float).reshape(each.shape)
            for each, end in zip(atom.args, ends, strict=True)
        ]
        return cells[:, np.asarray(atom.numeric(positions), int).reshape(atom.shape)]

    def _row_by_row(self, evaluate: Callable[[Point], Array]) -> Array:
        def at(row: int) -> Point:
            scenario = {key: column[row] for key, column in self._columns.items()}
            return Point(self._point.variables, {**self._point.parameters, **scenario})

        return np.array([evaluate(at(row)) for row in range(self.rows)])


def _with_rank(values: Array, rank: int) -> Array:
    return np.expand_dims(values, tuple(range(1, rank + 2 - values.ndim)))


def _flat(values: Array, rows: int) -> Array:
    values = values.reshape(len(values), -1)
    return np.broadcast_to(values, (rows, values.shape[1]))
