"""Picks for a program whose scenarios make linear inequalities.

The solver is given only those rows of the picked scenarios that were violated. Between two integer
solves, linear programs choose the picks. All of it follows from the picks alone, so the rules of
Pick-to-Learn hold.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from riskcert.samples import Samples
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES
from riskcert.scenario.cvx.branches import NotLinearError
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.cvx.structure import mark_whole
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.generation import Generation
from riskcert.scenario.search.outcome import Solved
from riskcert.scenario.search.picks import run_picks
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.rows import CallableSource
from riskcert.scenario.solvers.faults import Failure, LinearRows
from riskcert.scenario.solvers.highs import short_searches_first
from riskcert.scenario.solvers.solution import Solution


def solve_by_picks(program: Program, samples: Samples, start: Indices = NO_INDICES) -> Solved:
    """Return the design that the loop of picks ends with, when it goes on from ``start``."""
    program, distinct = program.with_shared_rows, program.penalty is None
    if program.matrices is not None:
        picker = RowPicker(program)
        solved = run_picks(picker, samples, distinct, start)
        return replace(solved, with_margins=picker.with_margins, held=picker.held)
    solved = run_picks(program.subproblem, samples, distinct, start)
    return replace(
        solved,
        with_margins=lambda margins: program.subproblem.solve(
            samples.take(solved.ids), True, margins
        ),
    )


class RowPicker:
    """A learner for one run of picks. Each batch must begin with the one before."""

    def __init__(self, program: Program) -> None:
        self._program, self.score = program, program.score
        self._generation: Generation | None = None
        self._last: Solution | None = None
        self._integers: Array | None = None
        # Linear relaxations choose picks only if the scenarios' constraints have a continuous
        # variable. Otherwise the scenarios that they violate are picked in vain.
        self._relaxes = program.is_mixed_integer and not all(
            mark_whole(each).all() for each in program.template.variables
        )

    @property
    def held(self) -> LinearRows | None:
        """The inequalities of the last solve, unless they have slack."""
        if self._generation is None or self._program.penalty is not None:
            return None
        return self._generation.held.rows

    def fit(self, batch: Batch, previous: Design | None, final: bool = False) -> Design:
        """Return the design for the picks in ``batch``: of a relaxation, unless it is ``final``."""
        program, held = self._program, self._generation.held if self._generation else None
        source = CallableSource(program, batch)
        self._generation = generation = Generation(program, source, held)
        if self._last is not None:
            generation.add_violated(self._last)
        found = None
        if self._relaxes and previous is not None and not final:
            # One solve is enough to choose the next picks. Later rounds add the missing rows.
            found = self._solve_linear(generation)
        is_provisional = found is not None and not found.failure
        if found is None or found.failure:
            found = self._solve_exactly(generation)
        if source.declined:  # Picks are the last resort, so no other search can take over.
            raise NotLinearError
        if found.failure is Failure.INFEASIBLE:
            raise generation.find_conflict()
        self._last = found if len(found.x) else None
        design, _ = generation.measure(found, is_final=not is_provisional, on_all=True)
        design = program.subproblem.prepare_for_picking(design, final)
        return replace(design, is_provisional=True) if is_provisional else design

    def with_margins(self, margins: Array) -> Design:
        """Return the design for the same rows and the same integers, with these ``margins``."""
        if (generation := self._generation) is None:
            raise TypeError("Nothing was solved yet.")
        if not self._program.is_mixed_integer:
            return generation.with_margins(margins)
        added = generation.added(generation.held, margins)
        return generation.measure(generation.extensible.linear(added, [self._integers]))[0]

    def _solve_exactly(self, generation: Generation) -> Solution:
        """Return the optimum for the picks, with the integers as integers."""
        is_first = self._last is None

        def solve() -> Solution:
            nonlocal is_first
            if self._relaxes and not is_first:
                # Linear programs find the other rows that the last integers need, and cost less.
                generation.grow(partial(self._solve_linear, generation))
            is_first = False
            with short_searches_first():
                found = generation.extensible.exactly(generation.added(generation.held))
            if len(found.x) and not found.failure:
                self._integers = np.round(found.x[generation.extensible.conic.integers])
            return found

        return generation.grow(solve)

    def _solve_linear(self, generation: Generation) -> Solution:
        """Keep the last integers if that is feasible, and else let them be fractions."""
        choices: list[Array | None] = [None] if self._integers is None else [self._integers, None]
        return generation.extensible.linear(generation.added(generation.held), choices)
