"""The user's objective, callable and hard constraints, and how they are read into a `Program`."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from riskcert.errors import InputError, bad_argument
from riskcert.samples import Samples, Seed, batches
from riskcert.samples.batches import Batch
from riskcert.samples.workers import one_thread
from riskcert.scenario.conflicts import explaining_conflicts
from riskcert.scenario.cvx.calls import ScenarioConstraints, TrialCalls
from riskcert.scenario.cvx.leaves import left_unchanged
from riskcert.scenario.cvx.stated import (
    HardConstraints,
    Objective,
    checked_objective,
    name_constraints,
)
from riskcert.scenario.objectives import SampledObjective, SampleObjective
from riskcert.scenario.options import Options
from riskcert.scenario.progress import shown_progress
from riskcert.scenario.recourse.program import RecourseProgram
from riskcert.scenario.search.program import Program
from riskcert.scenario.solvers import limits


class Model:
    """A scenario program as the user wrote it. It remembers the last `Program` read from it."""

    def __init__(
        self,
        objective: Objective | SampleObjective,
        scenario_constraints: ScenarioConstraints,
        constraints: HardConstraints,
    ) -> None:
        if not callable(scenario_constraints):
            raise bad_argument(
                "scenario_constraints", "a callable on a batch", scenario_constraints
            )
        self._objective = objective if callable(objective) else checked_objective(objective)
        self._scenario_constraints = scenario_constraints
        self._hard, self._names = name_constraints(constraints)
        self._last_read: tuple[object, Program] | None = None

    def sample_objective(
        self, samples: Samples, share: float | None, rng: Seed
    ) -> SampledObjective | None:
        """Return the objective on samples set aside for it; None if it is no function of them."""
        if callable(self._objective):
            return SampledObjective(self._objective, samples, share, rng)
        if share is not None:
            raise InputError("objective_share= needs an objective that is a function of a batch.")
        return None

    @contextmanager
    def open_program(
        self, some: Batch, options: Options, sampled: SampledObjective | None = None
    ) -> Iterator[Program]:
        """Yield the program, read with the help of ``some`` scenarios, to be solved in the block.

        There the user's limits apply, and BLAS has one thread. Afterwards no trial design is left
        in the user's variables.
        """
        stated = self._objective if sampled is None else sampled.stated
        with left_unchanged(stated, *self._hard):
            if sampled is None:
                program = self._reuse_or_read(some, options)
            else:
                hard = [*self._hard, *sampled.stated.constraints]
                program = self._read(sampled.stated.objective, hard, some, options)
                program = sampled.mark_uncounted(program, self._hard)
            rows = None if sampled is None else sampled.rows
            with solving(program, options.time_limit), explaining_conflicts(program, rows):
                yield program

    def _reuse_or_read(self, some: Batch, options: Options) -> Program:
        layout = batches.map_leaves(_describe_layout, some)
        key = options.solver, options.solver_options, options.tolerance, layout
        program = None
        if self._last_read is not None and self._last_read[0] == key:
            program = self._last_read[1].with_present_parameters()
        if program is None or not program.is_unchanged_on(some):
            program = self._read(checked_objective(self._objective), self._hard, some, options)
        self._last_read = key, program
        return program

    def _read(
        self, objective: Objective, hard: list[cp.Constraint], some: Batch, options: Options
    ) -> Program:
        trial = TrialCalls(self._scenario_constraints, some)
        kind = RecourseProgram if trial.makes_variables else Program
        program = kind.read(
            objective, trial, hard, some, options.solver, options.tolerance, options.solver_options
        )
        return replace(program, hard_names=self._names)


@contextmanager
def solving(program: Program, seconds: float | None) -> Iterator[None]:
    """Apply the user's limits in the block, and leave no trial design in their variables."""
    try:
        with (
            one_thread(),
            limits.limited(program.options, seconds or math.inf),
            shown_progress(),
            np.errstate(all="ignore"),
        ):
            yield
            limits.seconds_left()
    finally:
        program.clear()


def _describe_layout(leaf: Any) -> list[object]:
    kinds = getattr(leaf, "dtypes", getattr(leaf, "dtype", None))
    return [type(leaf), getattr(leaf, "shape", ())[1:], batches.column_names(leaf), str(kinds)]
