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
from riskcert.samples.block import NO_INDICES
from riskcert.scenario.cvx.branches import branch_values
from riskcert.scenario.cvx.linear import LONG_STEP, Inequalities, read_inequalities
from riskcert.scenario.cvx.residuals import Array, Point
from riskcert.scenario.cvx.structure import is_equality, is_piecewise_linear, is_whole
from riskcert.scenario.cvx.template import Piece
from riskcert.scenario.recourse.projections import Projections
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
# With more entries, projections go first on this many scenarios or more.
_FEWEST_PROJECTED = 64
# They get a new centre if the last one meets less than this share of the scenarios.
_ENOUGH_MET = 0.9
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

    _projections: Projections | None = None  # The latest, which likewise only save time.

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
        table = np.ascontiguousarray(stage.by_row(parts).T)
        return (
            np.vstack([table, -table[self._equality_rows]]) if len(self._equality_rows) else table
        )

    def limits(self, stage: Stage, point: Point) -> tuple[Array, Array]:
        """Return a right-hand side for each scenario, as columns, and a mask of those that fit.

        A scenario fits if its own constraints have these matrices, and its right-hand side is
        finite.
        """
        offsets = self.sides(stage, point, np.zeros((stage.rows, stage.size)))
        # A product of generic factors shows any other slope, as a table of generic numbers would.
        factors = np.random.default_rng(0).uniform(1, 2, stage.rows + stage.size)
        of_rows, of_entries = np.split(factors, [stage.rows])
        moved = self.sides(stage, point, np.outer(LONG_STEP * of_rows, of_entries))
        fits = agrees(moved, offsets, self._slopes, of_entries, of_rows)
        limits = np.empty((len(self.A), stage.rows))
        own, below, above = np.split(limits, np.cumsum([len(offsets), self._bounded[0].sum()]))
        np.negative(offsets, out=own)
        lower, upper = stage.bounds
        for rows, end, bounded in zip((below, above), (-lower, upper), self._bounded, strict=True):
            fits &= (end[:, ~bounded] == np.inf).all(axis=1)
            rows[:] = end.T[bounded]
        return limits, fits & np.isfinite(limits.sum(axis=0))

    def has_first_stage_of(self, stage: Stage, point: Point, offsets: Array) -> bool:
        """Return whether every scenario has these slopes, given its ``offsets`` at the origin."""
        far = Point({key: LONG_STEP * value for key, value in point.variables.items()}, {})
        moved = self.sides(stage, far, np.zeros((stage.rows, stage.size)))
        tried = np.concatenate([[], *point.variables.values()], axis=None)
        return bool(agrees(moved, offsets, self.first_stage, tried).all())

    def start_simplex(self) -> Simplex:
        """Return a solver for one scenario after another."""
        return Simplex(self.A, self._integers)

    def solve(self, limits: Array, *, cold: bool) -> Array:
        """Return the recourse for each column of ``limits``, as a row. NaN if there is none.

        Unless the start is ``cold``, what earlier scenarios have taught is used.
        """
        values = np.full((limits.shape[1], self.A.shape[1] - 1), np.nan)
        left = np.arange(len(values))
        if not cold:
            met, found = self.project(limits)
            values[met], left = found.T, np.delete(left, met)
        for columns, found, _ in self.bunches(limits.take(left, 1), [] if cold else self.known):
            values[left[columns]] = found[:-1].T
        return values

    def project(self, limits: Array) -> tuple[Indices, Array]:
        """Return the columns of ``limits`` that projections can meet, and their recourses."""
        count, met = limits.shape[1], (NO_INDICES, np.zeros((self.A.shape[1] - 1, 0)))
        if count < _FEWEST_PROJECTED or self.A.size <= _SMALL_MATRIX or len(self._integers):
            return met
        leeway = _choose_leeway(limits)
        if earlier := self._projections:
            met = earlier.find(limits, leeway)
        if len(met[0]) < _ENOUGH_MET * count and (
            centred := Projections.around(self.A[:, :-1], limits.mean(axis=1))
        ):
            self._projections, met = centred, centred.find(limits, leeway)
        return met

    def bunches(self, limits: Array, known: list[Basis]) -> Iterator[tuple[Indices, Array, Array]]:
        """Yield scenarios that share a basis, their (y, s) as columns, and their duals.

        New bases join the ``known`` ones.
        """
        left, pause, waited = np.arange(limits.shape[1]), 0, 0
        leeway = _choose_leeway(limits)

        def take_bunch(basis: Basis, served: Array) -> tuple[Indices, Array, Array]:
            nonlocal left, limits
            columns, found = left[served], basis.solution @ limits.compress(served, 1) + basis.start
            left, limits = left[~served], limits.compress(~served, 1)
            return columns, found, -basis.solution[-1]

        for basis in known[::-1]:  # The latest were made for the nearest first stage.
            if len(left) and (served := basis.serves(limits, leeway)).any():
                yield take_bunch(basis, served)
        simplex = self.start_simplex() if len(left) else None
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


def agrees(
    moved: Array, offsets: Array, slopes: Array, tried: Array, times: Array | float = 1.0
) -> Array:
    """Return a mask of the columns in which a finite difference matches these ``slopes``.

    ``offsets`` are the values at the origin, and ``moved`` those after `LONG_STEP` times ``tried``,
    which each column takes so many ``times``.
    """
    gaps = moved - offsets
    gaps -= (LONG_STEP * (slopes @ tried))[:, None] * times
    allowed = LONG_STEP * _AGREEMENT * np.abs(slopes).sum(axis=1)
    return np.asarray((np.abs(gaps, out=gaps) <= allowed[:, None]).all(axis=0))


def _choose_leeway(limits: Array) -> float:
    return _FEASIBILITY_TOLERANCE * typical_size(limits[:, :: 1 + limits.shape[1] // 16])


def _has_plain_attributes(variable: cp.Variable) -> bool:
    given = {name: on for name, on in variable.attributes.items() if on not in (None, False)}
    bounds = given.pop("bounds", ())
    is_plain = all(name in _PLAIN_ATTRIBUTES and on is True for name, on in given.items())
    return is_plain and not any(map(sparse.issparse, bounds))
