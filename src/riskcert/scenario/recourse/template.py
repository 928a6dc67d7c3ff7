"""A callable with variables of its own, as one constraint on the first stage.

A scenario's residual is its shortfall: the least, over all recourses, of the most by which one of
its constraints fails. Unlike the recourse, that number is unique. It is always read off the user's
own constraints, at the recourse that a solver found.
"""

import copy
from typing import Self

import cvxpy as cp
import numpy as np

from riskcert.compression.coupling import require_among, require_rowwise
from riskcert.errors import InputError, UnsoundError
from riskcert.samples import Samples, batches
from riskcert.samples.batches import Batch, dense
from riskcert.scenario.cvx.calls import TrialCalls
from riskcert.scenario.cvx.residuals import (
    Array,
    Point,
    generic,
    generic_point,
    residuals_of,
    unshared_variable_error,
)
from riskcert.scenario.cvx.structure import is_whole, number_attributes, skip_ids_below
from riskcert.scenario.cvx.template import (
    Built,
    Piece,
    Template,
)
from riskcert.scenario.recourse.bases import FixedRecourse, is_linear
from riskcert.scenario.recourse.blocks import coupling_error, solve_blocks
from riskcert.scenario.recourse.stage import Stage, inner_variables
from riskcert.scenario.solvers.limits import seconds_left

# A batch is solved in parts, to bound memory and the time between checks of the clock.
# The values of inner variables in one part that is solved by bases, which take 2 MB.
_VALUES_PER_BUNCHED_PART = 2**18
# The same for a part that CVXPY compiles, which costs far more for each value.
_VALUES_PER_COMPILED_PART = 2**13
# The scenarios in one part, if the callable builds constraints for each in turn.
_ROWS_PER_PART_IN_TURN = 64
# The scenarios that are searched for linked variables. The work grows with their square.
_ROWS_FOR_LINKS = 5
# By what share a residual may differ between two batches, through the order of a sum.
_ROUNDING = 1e-10


class RecourseTemplate(Template):
    """Turns a batch of scenarios into constraints on new variables, or into shortfalls.

    Attributes:
        shapes: The shape of each inner variable, for one scenario.
        inner_names: Their names, or None where the user gave none.
        fixed: The matrices that a linear second stage has in the first scenario, with its bases.
    """

    has_recourse = True

    def __init__(self, trial: TrialCalls) -> None:
        self._first_stage = {each.id for each in trial.variables}
        self._first_free_id = skip_ids_below(0)
        self._read_shapes(trial)
        super().__init__(trial)
        self._written_width = self.width
        self.width, self.columns, self.names = 1, [slice(0, 1)], {}
        self.labels = [("recourse", 0)]
        # A recourse meets its constraints only to the solver's precision, as an equality does.
        self.has_equalities, self.has_matrices = True, False
        one = Stage(self.pieces(trial.batch(1)), 1, self._first_stage, self.shapes)
        self._attributes = one.table_of(number_attributes)
        inner = [variable for variable, _, _ in one.owned]
        self.inner_names = [None if v.name() == f"var{v.id}" else v.name() for v in inner]
        self.has_integer_recourse = any(map(is_whole, inner))
        if any(each.is_complex() for each in inner):
            raise InputError("A variable that is made inside the callable must be real.")
        bounds = [end for each in inner for end in each.bounds or ()]
        if any(isinstance(end, cp.Expression) for end in bounds):
            raise InputError("Give a recourse numbers as bounds=, or write them as constraints.")
        self._has_bounds = bool(bounds)
        with np.errstate(all="ignore"):
            self.fixed = FixedRecourse.of(one, self.variables)

    def made_from(self, batch: Batch) -> Self:
        """Return this template with the matrices of ``batch``, and no basis from elsewhere."""
        fresh = copy.copy(self)
        with np.errstate(all="ignore"):
            fresh.fixed = FixedRecourse.of(
                self.stage(batches.take(batch, slice(1))), self.variables
            )
        return fresh

    def stage(self, batch: Batch) -> Stage:
        """Return the second stage of ``batch``."""
        return self.stage_of(self.pieces(batch), batches.count(batch))

    def stage_of(self, pieces: list[Piece], rows: int) -> Stage:
        """Return the second stage of the ``rows`` scenarios behind ``pieces``."""
        stage = Stage(pieces, rows, self._first_stage, self.shapes)
        # The program's class was read from a few scenarios. A list of entries may also name a row
        # by its place, which the test for coupled rows would take for rounding.
        if np.any(stage.table_of(number_attributes) != self._attributes):
            raise _attribute_error()
        return stage

    def parts(self, batch: Batch) -> list[Batch]:
        """Cut ``batch`` into parts that are solved at once."""
        size = max(sum(map(np.prod, self.shapes)), self._written_width)
        step = max(
            int((_VALUES_PER_BUNCHED_PART if self.fixed else _VALUES_PER_COMPILED_PART) // size), 1
        )
        step = min(step, _ROWS_PER_PART_IN_TURN) if self.is_one_by_one else step
        starts = range(0, batches.count(batch), step)
        return [batches.take(batch, slice(start, start + step)) for start in starts]

    def solved(self, point: Point, stage: Stage, *, cold: bool = False) -> tuple[Array, Array]:
        """Return each scenario's recourse and its shortfall, which is NaN if none was found.

        Which of a scenario's recourses is found depends on earlier ones, unless it starts ``cold``.
        """
        seconds_left()
        values = np.full((stage.rows, stage.size), np.nan)
        with np.errstate(all="ignore"):
            if self.fixed and is_linear(stage):
                limits, fits = self.fixed.limits(stage, point)
                limits = limits if fits.all() else limits[:, fits]
                values[fits] = self.fixed.solve(limits, cold=cold)
            is_solved = ~np.isnan(values[:, 0])
            if not is_solved.all():
                others, are_solved = solve_blocks(stage, point, ~is_solved)
                values[~is_solved] = others[~is_solved]
                is_solved |= are_solved
            values = stage.allowed(values)
            shortfalls = stage.shortfalls(point, values)
        return values, np.where(is_solved, shortfalls, np.nan)

    def table(self, point: Point, batch: Batch) -> Array:
        found = [self.solved(point, self.stage(part))[1] for part in self.parts(batch)]
        return np.concatenate([np.zeros(0), *found])[:, None]

    def tables(self, point: Point, batch: Batch) -> list[Array]:
        return [self.table(point, batch)]

    def residuals(self, point: Point, pieces: list[Piece], rows: int) -> Array:
        return self.solved(point, self.stage_of(pieces, rows))[1][:, None]

    def spread_table(self, point: Point, others: Built) -> Array:
        """Return the residuals of the written constraints, since most shortfalls are 0 alike."""
        stage = self.stage_of(others.pieces, others.count)
        size = max((np.abs(value).max() for value in point.variables.values()), default=0) or 1
        return stage.residuals(stage.at(point, np.full((stage.rows, stage.size), size)))

    def try_out(self, point: Point, probe: Batch) -> None:
        # Skip the full check if half a batch agrees with the whole. It has another first row.
        if not self.is_one_by_one and (count := batches.count(probe)) > 1:
            half = slice(1, 1 + count // 2)
            whole, part = (
                self._written_residuals(point, z) for z in (probe, batches.take(probe, half))
            )
            if np.allclose(whole[half], part, rtol=_ROUNDING, atol=0):
                return
        super().try_out(point, probe)

    def require_rowwise(self, point: Point, samples: Samples) -> None:
        if not self.is_one_by_one:
            return require_rowwise(self._written_residuals, point, samples, makes_copies=True)
        # A callable written in turn is otherwise given one scenario at a time, which would hide
        # any coupling. So compare one call on all of them with those single calls.
        batch = samples.take(samples.at_ranks(np.arange(len(samples))))
        whole, stage = self._call(batch), self.stage(batch)
        ones = {v.id: np.ones(v.shape) for v in inner_variables(whole, self._first_stage)}
        together = residuals_of(Point({**point.variables, **ones}, point.parameters), whole)
        alone = stage.residuals(stage.at(point, np.ones((stage.rows, stage.size))))
        require_among(np.concatenate(together, axis=None), alone)
        for variable in inner_variables(whole, self._first_stage):
            if not np.isin(number_attributes(variable), self._attributes).all():
                raise _attribute_error()
        if self._has_bounds:
            ends, given = (
                [
                    dense(end)
                    for v in inner_variables(each, self._first_stage)
                    for end in v.bounds or ()
                ]
                for each in (whole, stage.constraints)
            )
            require_among(np.concatenate(ends, axis=None), np.concatenate(given, axis=None))
        return self._require_unlinked(batches.take(batch, slice(_ROWS_FOR_LINKS)))

    def _written_residuals(self, point: Point, batch: Batch) -> Array:
        """Return the residuals of the written constraints at one recourse, and any given bounds.

        This shows scenarios that are coupled by their data. Solving shows linked variables.
        """
        stage = self.stage(batch)
        values = np.broadcast_to(generic((stage.size,)), (stage.rows, stage.size))
        residuals = stage.residuals(stage.at(point, values))
        if not self._has_bounds:
            return residuals
        return np.hstack([residuals, *(np.broadcast_to(end, values.shape) for end in stage.bounds)])

    def _require_unlinked(self, batch: Batch) -> None:
        """Refuse a callable written in turn if one scenario's variables move another's residuals.

        Inner variables are set to NaN one at a time, to count how many each residual depends on.
        Without links, the counts for a batch are those for its scenarios alone.
        """

        def count_dependencies(constraints: list[cp.Constraint]) -> list[int]:
            inner = inner_variables(constraints, self._first_stage)
            start = {
                **generic_point(self.variables).variables,
                **{v.id: np.ones(v.shape) for v in inner},
            }
            here = np.concatenate(residuals_of(Point(start, {}), constraints), axis=None)
            counts = np.zeros(len(here), int)
            for variable in inner:
                for index in range(len(start[variable.id])) if self._has_scenario_axis else [...]:
                    moved = start[variable.id].copy()
                    moved[index] = np.nan
                    there = residuals_of(Point({**start, variable.id: moved}, {}), constraints)
                    counts += np.isnan(np.concatenate(there, axis=None)) & ~np.isnan(here)
            return sorted(counts.tolist())

        singles = (batches.take(batch, slice(row, row + 1)) for row in range(batches.count(batch)))
        if count_dependencies(self._call(batch)) != sorted(
            n for one in singles for n in count_dependencies(self._call(one))
        ):
            raise coupling_error()

    def _call(self, batch: Batch) -> list[cp.Constraint]:
        # In another process CVXPY counts from 1 again, and would reuse the first stage's ids.
        first_new_id = skip_ids_below(self._first_free_id)
        constraints = super()._call(batch)
        for variable in inner_variables(constraints, self._first_stage):
            if variable.id < first_new_id:
                raise unshared_variable_error(variable)
        return constraints

    def _read_shapes(self, trial: TrialCalls) -> None:
        """Find each inner variable's shape for one scenario. Refuse one that scenarios share."""
        (few, small), (many, large) = trial.made.items()
        first, second = (inner_variables(each, self._first_stage) for each in (small, large))
        self._has_scenario_axis = len(first) == len(second)
        if self._has_scenario_axis:
            self.shapes = [each.shape[1:] for each in second]
            for one, other in zip(first, second, strict=True):
                if (one.shape, other.shape) != tuple((n, *other.shape[1:]) for n in trial.made):
                    raise _shared_variable_error(
                        f"The variable {other.name()} of shape {other.shape}", many
                    )
        elif len(small) == len(large) or len(first) * many != len(second) * few:
            raise _shared_variable_error(f"One of {len(second)} variables", many)
        else:
            one_scenario = trial.caller.constraints(trial.batch(1))
            self.shapes = [each.shape for each in inner_variables(one_scenario, self._first_stage)]

    def _try_tracing(self, probe: Batch) -> None:
        """Return no trace: each scenario needs variables of its own."""
        return


def _attribute_error() -> UnsoundError:
    return UnsoundError(
        "A variable that is made inside the callable has other attributes in some scenarios. Give "
        "every scenario the same integer entries and signs, and bounds= to all or to none. Only "
        "the numbers in bounds= may vary."
    )


def _shared_variable_error(which: str, rows: int) -> UnsoundError:
    return UnsoundError(
        f"{which} is made inside the callable, but does not belong to one of the {rows} scenarios "
        "that it was given. For a recourse, give it the scenario as its first axis, as in "
        "`cp.Variable((len(z), 3))`, or make one for each scenario in turn. Make a variable that "
        "scenarios share outside the callable."
    )
