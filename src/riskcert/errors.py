"""Every error that riskcert raises."""

import reprlib


class RiskcertError(Exception):
    """Base of every error that riskcert raises."""


class InputError(RiskcertError, ValueError):
    """An argument or a sample is not of an allowed kind."""


class TargetError(InputError):
    """These samples cannot earn the target risk."""


class UnsoundError(RiskcertError, ValueError):
    """No theorem covers this set-up, so a certificate could be false."""


class FileError(RiskcertError, ValueError):
    """A file is missing, damaged, ambiguous, too large or in the way."""


class SolverError(RiskcertError, RuntimeError):
    """A program is infeasible or unbounded, or was not solved accurately."""


class LearnerError(RiskcertError, RuntimeError):
    """The user's ``fit`` or ``score`` raised, or returned something unusable."""


class BudgetError(RiskcertError, RuntimeError):
    """A private draw would spend more than the ledger has left."""


def bad_argument(name: str, allowed: str, got: object) -> InputError:
    """Return the error that gives the argument, what is allowed and what came."""
    return InputError(f"{name} must be {allowed}; got {reprlib.repr(got)}.")
