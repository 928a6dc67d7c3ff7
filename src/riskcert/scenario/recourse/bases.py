"""A linear second stage with fixed matrices, solved by bunching.

Scenarios then move the right-hand side only. An optimal basis is a linear map from that side to the
recourse, and is optimal for every scenario in which it is feasible. So few need the simplex method.
"""

from collections.abc import Iterator
from typing import Self

import cvxpy as cp
import numpy as np
from scipy import sparse

from riskcert.samples.batches import Indices
from riskcert.scenario.cvx.linear import LONG_STEP, Inequalities, branch_values, read_inequalities
from riskcert.scenario.cvx.residuals import Array, Point
from riskcert.scenario.cvx.structure import is_equality, is_piecewise_linear, is_whole
from riskcert.scenario.cvx.template import Piece
from riskcert.scenario.recourse.simplex import Basis, Simplex, typical_size
from riskcert.scenario.recourse.stage import Stage

# The attributes of a variable that amount to bounds and integrality.
_PLAIN_ATTRIBUTES = {"nonneg", "nonpos", "bounds", "integer", "boolean"}
# How far a scenario's slopes may differ from the fixed ones, as a share of a row: rounding error.
_AGREEMENT = 1e-12
# By what share of a typical right-hand side a basis may be infeasible, and still be used.
_FEASIBILITY_TOLERANCE = 1e-12
# The most entries of the dense matrices, which take 32 MB.
_MOST_ENTRIES = 4 * 10**6
# The limits below are rules of thumb, which affect only speed.
# Every stored basis is tried on every batch, so only the latest are kept.
_MOST_KEPT_BASES = 200
# With up to this many entries, a basis is so cheap to try that it is kept for a single scenario.
_SMALL_MATRIX = 2000
# A new basis is tried on this many scenarios first, and on the rest only if it serves one of those.
_TRIAL_SCENARIOS = 256
# After bases that served none, up to this many scenarios are solved without extracting one.
_LONGEST_PAUSE = 64


class FixedRecourse:
    """Minimise the shortfall s ≥ 0, with ``A @ (y, s) <= limits``.

    Its rows are the branches of the user's inequalities, each equality twice, and then the
    variables' bounds.

    Attributes:
        first_stage: The slopes of the user's rows in the first stage's entries.
        known: Bases from earlier scenarios. They save time, and change no shortfall.
    """

    def __init__(self, one: Stage, read: Inequalities) -> None:
        slopes, heights = read.slopes.toarray(), np.prod(read.blocks, axis=1)
        are_equalities = [is_equality(each) for each in one.constraints]
        self._equality_rows = np.flatnonzero(np.repeat(are_equalities, heights))
        slopes = np.vstack([slopes, -slopes[self._equality_rows]])
        self.first_stage, self._slopes = np.hsplit(slopes, [slopes.shape[1] - one.size])
        self._bounded = [np.isfinite(each[0]) for each in one.bounds]
        below, above = (np.eye(one.size, one.size + 1)[each] for each in self._bounded)
        self.A = np.vstack([np.column_stack([self._slopes, -np.ones(len(slopes))]), -below, above])
        self._integers = np.flatnonzero(one.table_of(is_whole)[0]).astype(np.int32)
        self.known: list[Basis] = []

    @classmethod
    def of(cls, one: Stage, variables: list[cp.Variable]) -> Self | None:
        """Return the matrices of ``one`` scenario, or None if its second stage is not linear."""
        height = sum(each.size for each in one.constraints) + one.size
        if height * (height + sum(each.size for each in variables)) > _MOST_ENTRIES:
            return None
        inner = [variable for variable, _, _ in one.owned]
        if not (is_linear(one) and all(map(_has_plain_attributes, inner))):
            return None
        pieces = [Piece(each.expr <= 0, 0) for each in one.constraints]
        if (read := read_inequalities(pieces, 1, [*variables, *inner])) is None:
            return None
        found = cls(one, read)
        return found if np.isfinite(found.A).all() else None

    def sides(self, stage: Stage, point: Point, values: Array) -> Array:
        """Return the left sides of the user's rows, by the callable: a column for each scenario.

        They are NaN, which fits no matrices, if the ``stage`` does not have as many linear rows.
        """
        parts = branch_values([each.expr for each in stage.constraints], stage.at(point, values))
        expected = stage.rows * (len(self._slopes) - len(self._equality_rows))
        if parts is None or sum(each.size for each in parts) != expected:
            return np.full((len(self._slopes), stage.rows), np.nan)
        if isinstance(stage.pieces[0].rows, slice):
            parts = [each.reshape(len(each), stage.rows, -1).swapaxes(0, 1) for each in parts]
        table = stage.by_row(parts).T
        return np.vstack([table, -table[self._equality_rows]])

    def limits(self, stage: Stage, point: Point) -> tuple[Array, Array]:
        """Return a right-hand side for each scenario, as columns, and a mask of those that fit.

        A scenario fits if its own constraints have these matrices, and its right-hand side is
        finite.
        """
        offsets = self.sides(stage, point, np.zeros((stage.rows, stage.size)))
        tried = np.random.default_rng(0).uniform(1, 2, (stage.rows, stage.size))
        moved = self.sides(stage, point, LONG_STEP * tried)
        fits = agrees(moved, offsets, self._slopes, tried.T)
        ends = [-stage.bounds[0], stage.bounds[1]]
        for end, bounded in zip(ends, self._bounded, strict=True):
            fits &= np.isposinf(end[:, ~bounded]).all(axis=1)
        ends = [end.T[bounded] for end, bounded in zip(ends, self._bounded, strict=True)]
        limits = np.vstack([-offsets, *ends])
        return limits, fits & np.isfinite(limits.sum(axis=0))

    def has_first_stage_of(self, stage: Stage, point: Point, offsets: Array) -> bool:
        """Return whether every scenario has these slopes, given its ``offsets`` at the origin."""
        far = Point({key: LONG_STEP * value for key, value in point.variables.items()}, {})
        moved = self.sides(stage, far, np.zeros((stage.rows, stage.size)))
        tried = np.concatenate([[], *point.variables.values()], axis=None)[:, None]
        return bool(agrees(moved, offsets, self.first_stage, tried).all())

    def solve(self, limits: Array, known: list[Basis]) -> Array:
        """Return the recourse for each column of ``limits``, as a row. NaN if there is none."""
        values = np.full((limits.shape[1], self.A.shape[1] - 1), np.nan)
        for columns, found, _ in self.bunches(limits, known):
            values[columns] = found[:-1].T
        return values

    def bunches(self, limits: Array, known: list[Basis]) -> Iterator[tuple[Indices, Array, Array]]:
        """Yield scenarios that share a basis, their (y, s) as columns, and their duals.

        New bases join the ``known`` ones.
        """
        left, pause, waited = np.arange(limits.shape[1]), 0, 0
        leeway = _FEASIBILITY_TOLERANCE * typical_size(limits[:, :: 1 + len(left) // 16])

        def take_bunch(basis: Basis, served: Array) -> tuple[Indices, Array, Array]:
            nonlocal left, limits
            columns, found = left[served], basis.solution @ limits.compress(served, 1) + basis.start
            left, limits = left[~served], limits.compress(~served, 1)
            return columns, found, -basis.solution[-1]

        for basis in known[::-1]:  # The latest were made for the nearest first stage.
            if len(left) and (served := basis.serves(limits, leeway)).any():
                yield take_bunch(basis, served)
        simplex = Simplex(self.A, self._integers) if len(left) else None
        while simplex and len(left):
            one, optimum = left[:1], simplex.solve(limits[:, 0])
            left, limits = left[1:], limits[:, 1:]
            if optimum is None:
                continue
            waited += 1
            new = simplex.basis(optimum[0]) if waited > pause else None
            yield one, optimum[0][:, None], optimum[1]
            if new is None:
                continue
            # Where bases are seldom shared, trying each on all the rest would take quadratic time.
            is_shared = new.serves_and_sort(limits[:, :_TRIAL_SCENARIOS], leeway).any()
            pause, waited = 0 if is_shared else min(2 * pause + 1, _LONGEST_PAUSE), 0
            if is_shared or self.A.size <= _SMALL_MATRIX:
                known.append(new)
                del known[:-_MOST_KEPT_BASES]
            if is_shared:
                yield take_bunch(new, new.serves(limits, leeway))


def is_linear(stage: Stage) -> bool:
    """Return whether every constraint is a linear equality, or a piecewise linear inequality."""
    return all(map(is_piecewise_linear, stage.constraints))


def agrees(moved: Array, offsets: Array, slopes: Array, tried: Array) -> Array:
    """Return a mask of the columns in which a finite difference matches these ``slopes``.

    ``offsets`` are the values at the origin, and ``moved`` those after `LONG_STEP` times ``tried``.
    """
    gaps = np.abs((moved - offsets) / LONG_STEP - slopes @ tried)
    return np.asarray((gaps <= _AGREEMENT * np.abs(slopes).sum(axis=1)[:, None]).all(axis=0))


def _has_plain_attributes(variable: cp.Variable) -> bool:
    given = {name: on for name, on in variable.attributes.items() if on not in (None, False)}
    bounds = given.pop("bounds", ())
    is_plain = all(name in _PLAIN_ATTRIBUTES and on is True for name, on in given.items())
    return is_plain and not any(map(sparse.issparse, bounds))
