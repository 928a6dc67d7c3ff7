"""Picks for a program whose scenarios make linear inequalities.

The solver is given only those rows of the picked scenarios that were violated. Between two integer
solves, linear programs choose the picks. All of it follows from the picks alone, so the rules of
Pick-to-Learn hold.
"""

from dataclasses import replace

import numpy as np

from riskcert.samples import Samples
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.search.design import STALLED, Design
from riskcert.scenario.search.generation import Generation
from riskcert.scenario.search.picks import Solved, by_picks
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.rows import CalledRows
from riskcert.scenario.solvers.faults import Failure
from riskcert.scenario.solvers.solution import Solution


def picked(program: Program, samples: Samples, start: Indices = NO_INDICES) -> Solved:
    """Return the design that the loop of picks ends with, when it goes on from ``start``."""
    distinct = program.penalty is None
    if program.matrices is None:
        solved = by_picks(program, samples, distinct, start)
        return replace(
            solved, again=lambda margins: program.solve(samples.take(solved.ids), True, margins)
        )
    picker = RowPicker(program)
    return replace(by_picks(picker, samples, distinct, start), again=picker.with_margins)


class RowPicker:
    """A learner for one run of picks. Each batch must begin with the one before."""

    def __init__(self, program: Program) -> None:
        self._program, self.score = program, program.score
        self._generation: Generation | None = None
        self._last: Solution | None = None
        self._whole: Array | None = None
        # With integers alone in the scenarios' constraints, fractions would pick in vain.
        self._has_fractions = program.is_mixed_integer and not all(
            each.attributes["integer"] or each.attributes["boolean"]
            for each in program.template.variables
        )

    def fit(self, batch: Batch, previous: Design | None) -> Design:
        """Solve for the picks in ``batch``."""
        program, held = self._program, self._generation.held if self._generation else None
        self._generation = generation = Generation(program, CalledRows(program, batch), held)
        if self._last is not None:
            generation.add_violated(self._last)
        if self._has_fractions and previous is not None and previous is not STALLED:
            found = generation.grow(lambda: self._solve_linear(generation))
            if not found.failure:
                return replace(self._design(generation, found, previous), is_provisional=True)
        while len((found := generation.extensible.exactly(generation.added(generation.held))).x):
            generation.held = generation.held.with_duals(found.duals)
            if not found.failure:
                self._whole = np.round(found.x[generation.extensible.conic.integers])
            if not generation.add_violated(found):
                break
            if self._has_fractions:  # Linear programs find the other rows that these integers need.
                generation.grow(lambda: self._solve_linear(generation))
        if found.failure is Failure.INFEASIBLE:
            raise generation.conflict()
        return self._design(generation, found, previous, is_final=True)

    def with_margins(self, margins: Array) -> Design:
        """Solve for the same rows and the same integers, with these ``margins``."""
        if (generation := self._generation) is None:
            raise TypeError("Nothing was solved yet.")
        if not self._program.is_mixed_integer:
            return generation.with_margins(margins)
        added = generation.added(generation.held, margins)
        return generation.design(generation.extensible.linear(added, [self._whole]))[0]

    def _solve_linear(self, generation: Generation) -> Solution:
        """Keep the last integers if that is feasible, and else let them be fractions."""
        choices: list[Array | None] = [None] if self._whole is None else [self._whole, None]
        return generation.extensible.linear(generation.added(generation.held), choices)

    def _design(
        self,
        generation: Generation,
        found: Solution,
        previous: Design | None,
        is_final: bool = False,
    ) -> Design:
        self._last = found if len(found.x) else None
        design, _ = generation.design(found, is_final=is_final, everyone=True)
        return self._program.for_picking(design, previous)
