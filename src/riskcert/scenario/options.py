"""The settings of a solve, checked once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from riskcert import bounds
from riskcert.bounds.checks import check_tolerance
from riskcert.errors import InputError, Option, bad_argument
from riskcert.scenario.solvers import limits


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the user asked for. Each field means what it does in `riskcert.scenario.solve`.

    Once built, the numbers are plain Python ones, and a time limit that was among the
    ``solver_options`` has moved to ``time_limit``.
    """

    beta: float
    solver: str | None = None
    solver_options: Mapping[str, Any] | None = None
    time_limit: float | None = None
    tolerance: float | None = None
    penalty: float | None = None
    discard: int = 0
    expected_k: int | None = None
    two_sided: bool = False

    def __post_init__(self) -> None:
        solver_options, time_limit = limits.checked(self.solver_options, self.time_limit)
        vars(self).update(
            beta=bounds.check_beta(self.beta),
            solver_options=solver_options,
            time_limit=time_limit,
            tolerance=None if self.tolerance is None else check_tolerance(self.tolerance),
            penalty=None if self.penalty is None else _check_penalty(self.penalty),
            discard=bounds.check_count("discard", self.discard),
            expected_k=bounds.check_expected_k(self.expected_k),
            two_sided=bool(self.two_sided),
        )
        if self.discard and self.penalty is not None:
            raise InputError("Give a penalty or ", Option("discard"), ", not both.")
        if self.two_sided and self.expected_k is not None:
            raise bad_argument("expected_k", "None for a two-sided interval", self.expected_k)


def _check_penalty(penalty: float) -> float:
    if not (isinstance(penalty, Real) and 0 < penalty < math.inf):
        raise bad_argument("penalty", "a positive number, or None for no slack", penalty)
    return float(penalty)
