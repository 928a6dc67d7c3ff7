"""The linear constraints of a model that has curved ones too, given to the solver row by row."""

import cvxpy as cp
import numpy as np

from riskcert.scenario.cvx.linear import Inequalities, entries, read_inequalities
from riskcert.scenario.cvx.residuals import Array, Point
from riskcert.scenario.cvx.template import Piece

# Giving rows one at a time costs further solves. That pays only with more linear rows than this
# for each scenario...
_FEWEST_EACH = 16
# ...and in all.
_FEWEST_IN_ALL = 1000


class WideRows:
    """The rows of some scenarios' linear constraints, of which the solver has only a few.

    Attributes:
        others: The constraints that go to the solver whole.
    """

    def __init__(self, pieces: list[Piece], rows: int, variables: list[cp.Variable]) -> None:
        self._variables, self.others = variables, pieces
        self._read: Inequalities | None = None
        if sum(piece.constraint.size for piece in pieces) <= _FEWEST_IN_ALL:
            return
        linear = [piece for piece in pieces if _is_linear(piece, rows, variables)]
        size = sum(piece.constraint.size for piece in linear)
        is_real = not any(each.is_complex() for each in variables)
        if is_real and size > max(_FEWEST_EACH * rows, _FEWEST_IN_ALL):
            self._read = read_inequalities(linear, rows, variables)
        if self._read is not None:
            self._held = np.zeros(self._read.places.shape, bool)
            self.others = [piece for piece in pieces if all(piece is not each for each in linear)]

    def constraints(self, slack: cp.Variable | None) -> list[cp.Constraint]:
        """Return the held rows, as one constraint or none."""
        if self._read is None or not self._held.any():
            return []
        places, owners = self._read.places[self._held], np.nonzero(self._held)[0]
        v = cp.hstack([cp.vec(each, order="C") for each in self._variables])
        residuals = self._read.slopes[places] @ v + self._read.offsets[places]
        return [residuals <= (0 if slack is None else slack[owners])]

    def hold_violated(self, point: Point, paid: Array) -> bool:
        """Hold the worst row of each column that ``point`` violates; return whether any is new."""
        if self._read is None:
            return False
        excess = self._residuals(self._read, point) - paid[:, None]
        errors = np.where(self._held, excess, 0).max(axis=0, initial=0)
        violated = (excess > 2 * errors) & ~self._held
        worst = np.where(violated, excess, -np.inf)
        new = np.zeros_like(violated)
        new[worst.argmax(axis=0), np.arange(new.shape[1])] = True
        if paid.any():  # A scenario's duals add up to the penalty at most, so many are needed.
            new[np.arange(len(new)), worst.argmax(axis=1)] = True
        self._held |= new & violated
        return bool(violated.any())

    def hold_all(self) -> bool:
        """Hold every row, since a few have given no optimum; return whether any is new."""
        if self._read is None or self._held.all():
            return False
        self._held[:] = True
        return True

    def hold_tight(self, point: Point) -> None:
        """Hold the rows that are probably needed for an optimum near ``point``."""
        if self._read is not None:
            residuals = self._residuals(self._read, point)
            near = residuals.max(axis=0) >= -0.2 * np.ptp(residuals, axis=0) - 1e-9
            tightest = np.argsort(residuals[:, near], axis=0, kind="stable")[-3:]
            self._held[tightest, np.flatnonzero(near)] = True

    def dual_sizes(self, solved: list[cp.Constraint], rows: int) -> Array:
        """Return the size of each scenario's duals, once the `constraints` are ``solved``."""
        if not solved:
            return np.zeros(rows)
        duals, owners = solved[0].dual_value, np.nonzero(self._held)[0]
        return np.bincount(owners, None if duals is None else np.abs(np.ravel(duals)), rows)

    def _residuals(self, read: Inequalities, point: Point) -> Array:
        values = read.slopes @ entries(point, self._variables) + read.offsets
        return np.asarray(values[read.places])


def _is_linear(piece: Piece, rows: int, variables: list[cp.Variable]) -> bool:
    """Return whether ``piece`` is linear inequalities for a whole batch."""
    if not (isinstance(piece.rows, slice) and piece.constraint.is_dcp()):
        return False
    return read_inequalities([piece], rows, variables, with_slopes=False) is not None
