"""The searches for a program's best design. Each says which programs it accepts.

All but `Picks` need a unique optimum. Then any path to it will do, and k is the size of a small
subset of the scenarios that gives the same decision: a support.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

from riskcert.samples import Samples
from riskcert.samples.batches import Indices
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.generation import generate_rows
from riskcert.scenario.search.outcome import Declined, Solved
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.row_picks import solve_by_picks
from riskcert.scenario.search.support import find_optimum
from riskcert.scenario.search.whole_scenarios import generate_scenarios


class Search(ABC):
    """One way to find the best design. It keeps nothing between calls."""

    name: ClassVar[str]
    counts_picks: ClassVar[bool] = False

    @abstractmethod
    def accepts(self, program: Program) -> bool:
        """Return whether the search applies, judging by the model alone."""

    @abstractmethod
    def solve(
        self, program: Program, samples: Samples, near: Design | None, first: Indices
    ) -> Solved | Declined:
        """Return the best design for ``samples``, or why another search has to find it.

        A search for a support may start from a design ``near`` the optimum. A run of picks may
        not, and goes on from the picks ``first``.

        Raises:
            SolverError: The program itself is infeasible or unbounded.
        """


class MatrixRows(Search):
    """Row generation from matrices, for constraints that are affine in the scenario too."""

    name = "rows from matrices"

    def accepts(self, program: Program) -> bool:
        return program.has_unique_optimum and program.form is not None

    def solve(
        self, program: Program, samples: Samples, near: Design | None, first: Indices
    ) -> Solved | Declined:
        return find_optimum(generate_rows, program, samples, near)


class CalledRows(Search):
    """Row generation from the user's callable, for any other linear inequalities."""

    name = "rows from the callable"

    def accepts(self, program: Program) -> bool:
        return program.has_unique_optimum and program.matrices is not None and program.form is None

    def solve(
        self, program: Program, samples: Samples, near: Design | None, first: Indices
    ) -> Solved | Declined:
        return find_optimum(generate_rows, program.with_shared_rows, samples, near)


class WholeScenarios(Search):
    """Constraint generation with all the constraints of a few scenarios, for any convex program."""

    name = "whole scenarios"

    def accepts(self, program: Program) -> bool:
        return program.has_unique_optimum

    def solve(
        self, program: Program, samples: Samples, near: Design | None, first: Indices
    ) -> Solved | Declined:
        return find_optimum(generate_scenarios, program.with_shared_rows, samples, near)


class Picks(Search):
    """The Pick-to-Learn loop, which counts every scenario that the solver saw. Any solver may."""

    name = "picks"
    counts_picks = True

    def accepts(self, program: Program) -> bool:
        return True

    def solve(
        self, program: Program, samples: Samples, near: Design | None, first: Indices
    ) -> Solved:
        return solve_by_picks(program, samples, first)
