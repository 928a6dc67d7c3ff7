"""Why a program has no solution, in errors that name the scenarios at fault."""

from collections.abc import Callable
from enum import Enum

import numpy as np

from riskcert.certificate.display import rows_text
from riskcert.errors import InputError, Option, Part, RiskcertError, SolverError
from riskcert.samples.batches import Indices

# The solves that are spent on narrowing a conflict down. After them, the error lists more rows.
_MOST_SOLVES = 300


class Failure(Enum):
    """Why there is no optimum."""

    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    INACCURATE = "inaccurate"


class UnboundedError(SolverError):
    """The scenarios so far do not bound the program."""


class InfeasibleError(SolverError):
    """Some scenarios cannot all be met, although the hard constraints can.

    Attributes:
        picks: The samples that had been picked so far, and those of them that are in conflict.
            Both are in the order of picking.
    """

    picks: tuple[Indices, Indices] | None = None


class RowFault(RiskcertError):
    """A fault in some rows of a batch, before it is known which of the user's rows those are."""

    def __init__(
        self, kind: type[RiskcertError], message: str, positions: Indices, *advice: Part
    ) -> None:
        self.kind, self.message, self.positions, self.advice = kind, message, positions, advice

    def in_rows(self, rows: Indices) -> RiskcertError:
        """Return the error for the user, given the ``rows`` that the batch was taken from."""
        named = rows_text(np.sort(rows[self.positions]).tolist())
        return self.kind(self.message.format(named), *self.advice)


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


def conflict_among(rows: int, is_infeasible: Callable[[Indices], bool]) -> RiskcertError:
    """Return the error for an infeasible program, naming a few scenarios that cannot all be met.

    They are found by a deletion filter: a block of rows is dropped if the rest stay infeasible, and
    the blocks are halved in each pass.
    """
    conflict = np.arange(rows)
    if is_infeasible(conflict[:0]):
        return SolverError("The program is infeasible: its hard constraints cannot all be met.")
    step, solves = rows, 0
    while step > 1 and solves < _MOST_SOLVES:
        step = (step + 1) // 2
        for part in np.split(conflict, np.arange(step, len(conflict), step)):
            rest = np.setdiff1d(conflict, part)
            solves += 1
            if solves < _MOST_SOLVES and is_infeasible(rest):
                conflict = rest
    message = (
        "The program is infeasible: no design meets the hard constraints and all of these "
        "scenarios (rows, from 0): {}. "
    )
    advice = "Loosen the constraints, price their slack with a penalty, or give scenarios up with "
    return RowFault(InfeasibleError, message, conflict, advice, Option("discard"), ".")
