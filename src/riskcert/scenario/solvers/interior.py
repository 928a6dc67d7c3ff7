"""The adaptor for Clarabel, an interior-point method for any conic program."""

from collections.abc import Sequence
from threading import Event
from typing import Any, NamedTuple

import clarabel
import numpy as np
from scipy import sparse

from riskcert.scenario.cvx.conic import Conic
from riskcert.scenario.solvers import limits
from riskcert.scenario.solvers.faults import Failure, unknown_option
from riskcert.scenario.solvers.solution import Solution

# With more entries than this, one run may outlast a user's patience with Ctrl-C.
_QUICK_ENTRIES = 20_000


class Accuracy(NamedTuple):
    """What Clarabel is asked for.

    It aims at this duality ``gap`` and ``infeasibility``, and settles for ``enough`` in both if it
    stalls. ``step`` is the largest share of the way to a cone's boundary that it goes at once.
    """

    gap: float
    infeasibility: float
    enough: float
    step: float = 0.99


def solve(conic: Conic, accuracies: Sequence[Accuracy], least_dual: float = 1.0) -> Solution:
    """Return the outcome at the first of the ``accuracies`` at which Clarabel has one.

    All duals of an interior point are positive, so those of inactive cones are set to 0 here. A
    cone counts as active if its duals are above ``least_dual`` times its slack.
    """
    upper = sparse.triu(conic.P, format="csc") if conic.P.nnz else conic.P
    for accuracy in accuracies:
        found = _run(upper, conic, _make_settings(accuracy))
        match str(found.status).removeprefix("Almost"):
            case "Solved":
                duals = np.array(found.z)
                gaps = np.bincount(conic.blocks, duals * found.s)
                active = np.bincount(conic.blocks, duals**2) > least_dual * np.abs(gaps)
                return Solution.optimal(np.array(found.x), duals * active[conic.blocks], duals)
            case "PrimalInfeasible":
                return Solution.failed(Failure.INFEASIBLE)
            case "DualInfeasible":
                return Solution.failed(Failure.UNBOUNDED)
    if least_dual == 1:  # A lower one is used only to break ties, which is allowed to fail.
        limits.refuse_if_stopped(found.status)
    return Solution.failed(Failure.INACCURATE)


def _make_settings(accuracy: Accuracy) -> Any:
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.max_threads = 1
    settings.max_step_fraction = accuracy.step
    settings.tol_gap_abs = settings.tol_gap_rel = accuracy.gap
    settings.tol_feas = accuracy.infeasibility
    settings.reduced_tol_gap_abs = settings.reduced_tol_gap_rel = accuracy.enough
    settings.reduced_tol_feas = accuracy.enough
    settings.time_limit = limits.seconds_left()
    for name, value in limits.user_options().items():
        try:
            setattr(settings, name, value)
        except (AttributeError, TypeError, OverflowError) as error:
            raise unknown_option("Clarabel", name, value) from error
    return settings


def _run(upper: Any, conic: Conic, settings: Any) -> Any:
    stop, long = Event(), conic.A.nnz + upper.nnz > _QUICK_ENTRIES

    def work() -> Any:
        solver = clarabel.DefaultSolver(upper, conic.q, conic.A, conic.b, conic.cones, settings)
        if long:
            solver.set_termination_callback(lambda _: stop.is_set())
        return solver.solve()

    found = limits.run_interruptibly(work, stop.set, long=long)
    limits.seconds_left()
    return found
