"""The constraints of some scenarios, with the variables that each of them owns."""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import Any

import cvxpy as cp
import numpy as np

from riskcert.errors import InputError
from riskcert.samples.batches import dense
from riskcert.scenario.cvx.residuals import Array, Point, residuals_of
from riskcert.scenario.cvx.template import Piece

Shapes = list[tuple[int, ...]]


def inner_variables(constraints: list[cp.Constraint], first_stage: set[int]) -> list[cp.Variable]:
    """Return the variables that are not of the ``first_stage``, in the order they were made."""
    found = {v.id: v for each in constraints for v in each.variables() if v.id not in first_stage}
    return [found[key] for key in sorted(found)]


class Stage:
    """The second stage of ``rows`` scenarios.

    A table of values has a row for each scenario, with the entries of its variables in C order.

    Attributes:
        owned: The inner variables, each with its rows and its columns in such a table.
        size: How many columns that table has.
    """

    def __init__(
        self, pieces: list[Piece], rows: int, first_stage: set[int], shapes: Shapes
    ) -> None:
        self.pieces, self.rows = pieces, rows
        self.constraints = [piece.constraint for piece in pieces]
        sizes = [math.prod(shape) for shape in shapes]
        edges = np.cumsum([0, *sizes]).tolist()
        self.size: int = edges[-1]
        self.owned: list[tuple[cp.Variable, slice | int, slice]] = []
        for where, own in groupby(pieces, attrgetter("rows")):
            variables = inner_variables([piece.constraint for piece in own], first_stage)
            count = rows if isinstance(where, slice) else 1
            if [each.size for each in variables] != [count * size for size in sizes]:
                raise InputError("Every scenario needs variables of the same sizes.")
            self.owned += [
                (each, where, slice(start, end))
                for each, start, end in zip(variables, edges, edges[1:], strict=False)
            ]

    def at(self, point: Point, values: Array) -> Point:
        """Return the first stage at ``point`` together with these ``values``."""
        inner = {v.id: values[rows, columns].reshape(v.shape) for v, rows, columns in self.owned}
        return Point({**point.variables, **inner}, point.parameters)

    def residuals(self, whole: Point) -> Array:
        """Return a row of residuals of the user's own constraints for each scenario."""
        return self.by_row(residuals_of(whole, self.constraints))

    def by_row(self, parts: list[Array]) -> Array:
        """Arrange an array for each constraint as one row for each scenario."""
        if isinstance(self.pieces[0].rows, slice):
            return np.hstack([part.reshape(self.rows, -1) for part in parts])
        return np.concatenate(parts, axis=None).reshape(self.rows, -1)

    def table_of(self, value: Callable[[cp.Variable], Any]) -> Array:
        """Return the table that holds ``value(variable)`` for each inner variable."""
        table = np.empty((self.rows, self.size))
        for variable, rows, columns in self.owned:
            spread = np.broadcast_to(dense(value(variable), float), variable.shape)
            table[rows, columns] = spread.reshape(table[rows, columns].shape)
        return table

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """The least and the largest values that the variables' attributes allow.

        Where all scenarios have the same by their form, each table has just one row.
        """
        if all(isinstance(rows, slice) and v.bounds is None for v, rows, _ in self.owned):
            sizes = [columns.stop - columns.start for _, _, columns in self.owned]
            ends = np.repeat([[_bound(v, 0), _bound(v, 1)] for v, _, _ in self.owned], sizes, 0)
            return ends[None, :, 0], ends[None, :, 1]
        return self.table_of(lambda v: _bound(v, 0)), self.table_of(lambda v: _bound(v, 1))

    def allowed(self, values: Array) -> Array:
        """Return ``values`` projected onto what the variables' attributes allow."""
        values = values.copy()
        for variable, rows, columns in self.owned:
            part = values[rows, columns]
            nearest = variable.project(part.reshape(variable.shape), strict=False)
            values[rows, columns] = dense(nearest).reshape(part.shape)
        return values

    def shortfalls(self, point: Point, values: Array) -> Array:
        """Return by how much each scenario's constraints fail at ``values``: 0, more, or NaN."""
        residuals = self.residuals(self.at(point, values))
        largest = residuals.max(axis=1, initial=0)
        # An infinite cell of the data may give −inf, which must not pass as satisfied.
        return np.where(np.isfinite(largest + residuals.min(axis=1)), largest, np.nan)


def _bound(variable: cp.Variable, side: int) -> Any:
    """Return the lower (``side`` 0) or upper (``side`` 1) bound that the attributes give."""
    given = (-np.inf, np.inf)[side] if variable.bounds is None else variable.bounds[side]
    has_sign = variable.is_nonpos() if side else variable.is_nonneg()
    ends: list[Any] = [dense(given, float)]
    if has_sign:
        ends.append(0.0)
    if variable.attributes["boolean"] is True:  # Otherwise it may list some entries only.
        ends.append(float(side))
    return (np.minimum if side else np.maximum).reduce(np.broadcast_arrays(*ends))
