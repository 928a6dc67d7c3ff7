"""Why a program has no solution, in errors that name the scenarios at fault."""

from collections.abc import Callable
from enum import Enum
from typing import Any, Literal, NamedTuple

import numpy as np

from riskcert.arrays import Floats
from riskcert.certificate.display import rows_text
from riskcert.errors import InputError, Option, Part, RiskcertError, SolverError
from riskcert.samples import Samples, batches
from riskcert.samples.batches import Batch, Indices

# The solves that are spent on narrowing a conflict down. After them, the error lists more rows.
_MOST_SOLVES = 300
# A large program gets fewer: as many as make up this size in all, but always a few.
_SIZE_SOLVED = 10**6
_FEWEST_SOLVES = 20
# A message lists at most so many constraints.
_MOST_LISTED = 20


class Failure(Enum):
    """Why there is no optimum."""

    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    INACCURATE = "inaccurate"


class UnboundedError(SolverError):
    """The scenarios so far do not bound the program."""


class Culprit(NamedTuple):
    """One entry of a constraint that takes part in a conflict.

    Attributes:
        kind: A scenario's constraint, a hard one, a variable's bound, its being an integer, or the
            domain of the objective.
        name: The constraint's name or number, or the variable's name.
        entry: The index into it, which is empty if it is a scalar or is meant as a whole.
        row: The scenario's row, from 0. None if the constraint holds whatever the scenario.
        text: What a person is told, without the row.
    """

    kind: Literal["scenario", "hard", "lower bound", "upper bound", "integer", "domain"]
    name: str | int
    entry: tuple[int, ...]
    row: int | None
    text: str

    def __str__(self) -> str:
        return self.text if self.row is None else f"{self.text}, in row {self.row}"


class LinearRows(NamedTuple):
    """The scenarios' inequalities ``A v <= b`` that a solver held, in the variables' entries.

    Attributes:
        components: Which of a scenario's residuals each one belongs to.
        owners: Each one's scenario, or a negative number if every scenario has it.
    """

    A: Any
    b: Floats
    components: Indices
    owners: Indices


class ConflictError(SolverError):
    """The program is infeasible.

    Attributes:
        conflict: A few constraints that cannot all hold. Empty if none could be singled out.
        objective_rows: The rows that an objective over a batch was given, in that batch's order.
    """

    conflict: tuple[Culprit, ...] = ()
    objective_rows: Indices | None = None
    # Until those are singled out: the scenarios in conflict with their rows, or their inequalities.
    scenarios: tuple[Batch, Indices] | LinearRows | None = None

    @property
    def parts(self) -> tuple[Part, ...]:
        if not self.conflict:
            return self.args
        lines = ["These cannot all hold:", *(f"  {each}" for each in self.conflict[:_MOST_LISTED])]
        if (more := len(self.conflict) - _MOST_LISTED) > 0:
            lines.append(f"  and {more:,} more")
        return (*self.args, "".join(f"\n{line}" for line in lines))


class InfeasibleError(ConflictError):
    """Some scenarios cannot all be met, although the hard constraints can.

    Attributes:
        picks: The samples that had been picked so far, and those of them that are in conflict.
            Both are in the order of picking.
    """

    picks: tuple[Indices, Indices] | None = None


class RowFault(RiskcertError):
    """A fault in some rows of a batch, before it is known which of the user's rows those are."""

    # The inequalities that conflict, if those are whole entries of the user's constraints.
    held: LinearRows | None = None

    def __init__(
        self, kind: type[RiskcertError], message: str, positions: Indices, *advice: Part
    ) -> None:
        self.kind, self.message, self.positions, self.advice = kind, message, positions, advice

    def among(self, samples: Samples, ids: Indices) -> RiskcertError:
        """Return the error for the user, given the samples that the batch was taken from."""
        rows = np.sort(samples.rows(ids)[self.positions])
        error = self.kind(self.message.format(rows_text(rows.tolist())), *self.advice)
        if isinstance(error, ConflictError) and (held := self.held) is not None:
            owners = np.where(held.owners < 0, -1, samples.rows(ids)[held.owners.clip(0)])
            error.scenarios = held._replace(owners=owners)
        elif isinstance(error, ConflictError):
            owners = np.unique(np.repeat(ids, samples.sizes(ids))[self.positions])
            owned = samples.rows(owners)
            at_fault = np.flatnonzero(np.isin(owned, rows))
            error.scenarios = batches.take(samples.take(owners), at_fault), owned[at_fault]
        return error


def no_optimum(failure: Failure, scenarios: int) -> SolverError:
    """Return the error of a program that still has no optimum with this many ``scenarios``."""
    if failure is Failure.UNBOUNDED:
        return UnboundedError(
            f"The program is unbounded with {scenarios:,} scenarios. Add hard constraints that "
            "bound the variables, or more scenarios; under a penalty, raise its price."
        )
    return SolverError(
        "The solver could not solve the program accurately. Rescale the data and the variables to "
        "be near 1, and check that the program is bounded."
    )


def unknown_option(solver: str, name: str, value: object) -> InputError:
    """Return the error for an entry of ``solver_options`` that the solver rejects."""
    return InputError(f"This program goes to {solver}, which takes no option {name}={value!r}.")


def not_finite(positions: Indices) -> RowFault:
    """Return the fault of scenarios whose constraints hold NaN or infinity."""
    message = (
        "The constraints of these scenarios hold NaN or an infinite number (rows, from 0): {}. "
        "Repair or drop such rows; a certificate then speaks of complete scenarios only."
    )
    return RowFault(InputError, message, positions)


def narrow_down(conflict: Indices, is_infeasible: Callable[[Indices], bool], size: int) -> Indices:
    """Return a part of the sorted ``conflict`` that keeps a program of this ``size`` infeasible.

    This is a deletion filter: a block is dropped if the rest stay infeasible, and the blocks are
    halved in each pass. If the solves suffice, every member that is left is needed.
    """
    step, solves = len(conflict), 0
    most_solves = min(max(_SIZE_SOLVED // size, _FEWEST_SOLVES), _MOST_SOLVES)
    while step > 1 and solves < most_solves:
        step = (step + 1) // 2
        for part in np.split(conflict, np.arange(step, len(conflict), step)):
            rest = np.setdiff1d(conflict, part)
            solves += 1
            if solves < most_solves and is_infeasible(rest):
                conflict = rest
    return conflict


def conflict_among(rows: int, is_infeasible: Callable[[Indices], bool], size: int) -> RiskcertError:
    """Return the error for an infeasible program, naming a few scenarios that cannot all be met."""
    if is_infeasible(np.arange(0)):
        return ConflictError("The program is infeasible: its hard constraints cannot all be met.")
    conflict = narrow_down(np.arange(rows), is_infeasible, size)
    message = (
        "The program is infeasible: no design meets the hard constraints and all of these "
        "scenarios (rows, from 0): {}. "
    )
    advice = "Loosen the constraints, price their slack with a penalty, or give scenarios up with "
    return RowFault(InfeasibleError, message, conflict, advice, Option("discard"), ".")
