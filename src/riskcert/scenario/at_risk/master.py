"""The objective and the hard constraints, compiled once, to be solved under an approximation.

A path's designs need not be optimal, so integers may be relaxed, fixed, or found within a gap.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from riskcert.scenario.cvx.conic import Conic
from riskcert.scenario.cvx.fixed_part import FixedModel, FixedPart
from riskcert.scenario.cvx.linear import entries
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.program import Program
from riskcert.scenario.solvers import limits
from riskcert.scenario.solvers.backends import solve_conic
from riskcert.scenario.solvers.by_cvxpy import as_our_errors
from riskcert.scenario.solvers.faults import Failure
from riskcert.scenario.solvers.rough import (
    find_integers,
    with_cones,
    with_free_columns,
    with_integers_at,
)

# The gap of a search for integers where they can be neither relaxed nor fixed.
_DEFAULT_GAP = 2e-3
# With up to this many entries in its matrix, a program is solved in a few milliseconds.
_FEW_ENTRIES = 2000


@dataclass(frozen=True)
class Integers:
    """What a solve does with integer variables. By default it relaxes them.

    Attributes:
        gap: They are searched for, until the cost is within this share of its bound.
        like: The search starts from this design's. With no ``gap``, they are fixed at them.
    """

    gap: float | None = None
    like: Design | None = None


RELAXED = Integers()


@dataclass(frozen=True)
class Restriction:
    """Constraints on v = (1, x), where x holds the entries of some ``variables`` in C order.

    Attributes:
        rows: ``rows @ v <= helpers @ y``, for new variables y. Both matrices are sparse.
        cones: For each matrix in this stack, the first entry of ``matrix @ v`` is at least the
            norm of the others.
    """

    variables: list[cp.Variable]
    rows: Any
    helpers: Any = None
    cones: Array | None = None

    def as_constraints(self) -> list[cp.Constraint]:
        """Return the same in CVXPY's terms."""
        v = cp.hstack([np.ones(1), *(cp.vec(each, order="C") for each in self.variables)])
        room = 0 if self.helpers is None else self.helpers @ cp.Variable(self.helpers.shape[1])
        constraints = [self.rows @ v <= room] if self.rows.shape[0] else []
        if self.cones is not None:
            stacked = sparse.csr_array(self.cones.reshape(-1, v.size)) @ v
            sides = cp.reshape(stacked, self.cones.shape[:2], order="C")
            constraints.append(cp.SOC(sides[:, 0], sides[:, 1:], axis=1))
        return constraints


class Master:
    """Solves a ``program`` with other constraints in place of its scenarios'.

    Attributes:
        takes_cones: Whether our own solvers get the solves that search for no integers.
        is_precise: Whether they work at their finest accuracy, which takes longer.
    """

    def __init__(self, program: Program) -> None:
        self._program, self.is_precise = program, False
        is_ours = program.is_solved_here or (program.is_mixed_integer and program.solver == cp.SCIP)
        self.takes_cones = is_ours and not any(each.is_complex() for each in program.variables)

    @property
    def is_costly(self) -> bool:
        """Whether a solve takes long even with few rows added."""
        return not self.takes_cones or self._fixed.conic.A.nnz > _FEW_ENTRIES

    def solve(self, restriction: Restriction, integers: Integers) -> Design:
        """Return the best design under a ``restriction``."""
        if not self._is_ours(self._fixed if self.takes_cones else None, integers):
            return self._solve_by_cvxpy(restriction.as_constraints(), integers)
        return self._solve(self._fixed, self._extend(restriction), integers)

    def solve_under(self, constraints: list[cp.Constraint], integers: Integers) -> Design:
        """Return the best design under CVXPY ``constraints``, which are compiled anew."""
        is_compiled = self.takes_cones and self._program.is_mixed_integer
        if is_compiled and self._is_ours(fixed := self._compile(constraints), integers):
            return self._solve(fixed, fixed.conic, integers)
        return self._solve_by_cvxpy(constraints, integers)

    def _is_ours(self, fixed: FixedPart | None, integers: Integers) -> bool:
        if fixed is None or len(fixed.conic.integers) == 0 or integers == RELAXED:
            return fixed is not None
        if integers.gap is None and _shows_integers(fixed):
            return True
        return self._program.is_solved_here

    @cached_property
    def _fixed(self) -> FixedPart:
        matrices = self._program.matrices
        is_same = matrices is not None and matrices.model.hard is self._program.hard
        return matrices.fixed if matrices and is_same else self._compile([])

    def _compile(self, constraints: list[cp.Constraint]) -> FixedPart:
        program = self._program
        with as_our_errors():
            return FixedPart(
                FixedModel(program.objective, [*program.hard, *constraints], program.variables)
            )

    def _extend(self, restriction: Restriction) -> Conic:
        """Return the fixed program with the ``restriction``, whose helpers are its last columns."""
        conic, variables = self._fixed.conic, self._program.variables
        ends = dict(zip(variables, np.cumsum([each.size for each in variables]), strict=True))
        own = [np.arange(ends[each] - each.size, ends[each]) for each in restriction.variables]
        in_columns = self._fixed.entries[np.concatenate(own)]
        if (cones := restriction.cones) is not None:
            sides = cones.reshape(-1, cones.shape[2])
            slopes = sparse.csr_array(-sides[:, 1:]) @ in_columns
            conic = with_cones(conic, slopes, sides[:, 0], len(cones))
        rows, limit = restriction.rows[:, 1:] @ in_columns, -restriction.rows[:, [0]].toarray()
        if (helpers := restriction.helpers) is not None:
            conic = with_free_columns(conic, helpers.shape[1])
            rows = sparse.hstack([rows, -helpers], format="csr")
        return conic.with_rows(rows, limit.ravel()) if len(limit) else conic

    def _solve(self, fixed: FixedPart, conic: Conic, integers: Integers) -> Design:
        program, values = self._program, None
        if len(conic.integers) and integers != RELAXED:
            if integers.like is not None and _shows_integers(fixed):
                x = entries(integers.like.point, program.variables)
                values = np.round(fixed.entries[:, conic.integers].T @ x)
            if integers.gap is not None or values is None:
                found = find_integers(conic, integers.gap or _DEFAULT_GAP, values)
                if isinstance(found, Failure):
                    return Design.missing(found)
                values = found
        # The user's options are for the solver that their own program would go to.
        is_theirs = not len(conic.integers) and conic.is_polyhedral == fixed.conic.is_polyhedral
        with _with_options(program.options if is_theirs else {}):
            solver = program.solver if is_theirs else None
            solution = solve_conic(with_integers_at(conic, values), solver, self.is_precise)
        if solution.failure:
            return Design.missing(solution.failure)
        x = fixed.entries @ solution.x[: len(fixed.conic.q)]
        point = program.subproblem.point(x, rounded=values is not None)
        return program.subproblem.measure(point, [], np.zeros(0), np.zeros(0))

    def _solve_by_cvxpy(self, constraints: list[cp.Constraint], integers: Integers) -> Design:
        program = self._program
        takes_gap = program.is_mixed_integer and program.solver in (None, cp.HIGHS, cp.SCIP)
        gap = {"mip_rel_gap": integers.gap or _DEFAULT_GAP} if takes_gap else {}
        with _with_options({**gap, **program.options}):
            return program.subproblem.solve_under(constraints, self.is_precise)


def _with_options(options: Any) -> AbstractContextManager[None]:
    return limits.limited(options, limits.seconds_left())


def _shows_integers(fixed: FixedPart) -> bool:
    """Return whether each integer column is one entry of a variable, so that a design gives it."""
    return bool(np.all(abs(fixed.entries[:, fixed.conic.integers]).sum(axis=0) == 1))
