"""A good whole-numbered point within a budget of work, where no certificate needs the optimum."""

from typing import Any

import highspy
import numpy as np

from riskcert.scenario.cvx.conic import Conic
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.solvers import highs
from riskcert.scenario.solvers.balancing import balance, find_remote_rows
from riskcert.scenario.solvers.faults import Failure

# A limit on nodes, unlike one on time, gives the same point on every machine.
_MOST_NODES = 300
# These save time on small programs. The caller fixes the integers, and solves again for the rest.
_OPTIONS: dict[str, Any] = {
    "mip_feasibility_tolerance": 1e-6,
    "primal_feasibility_tolerance": 1e-7,
    "mip_max_nodes": _MOST_NODES,
    "mip_allow_restart": False,
    "mip_detect_symmetry": False,
    "mip_heuristic_run_feasibility_jump": False,
}


class _Search(highs.Model):
    def start_from(self, columns: Array, values: Array) -> None:
        """Suggest values for the integer ``columns``. HiGHS completes them if it can."""
        self._highs.setSolution(len(columns), columns.astype(np.int32), values)

    def find_incumbent(self) -> Array | Failure:
        """Return the best point that was found when the gap closed or the work ran out."""
        failure = self.run(long=True)
        feasible = highspy.SolutionStatus.kSolutionStatusFeasible
        if (
            failure is Failure.INACCURATE
            and self._highs.getInfo().primal_solution_status == feasible
        ):
            failure = None
        return failure or self.values()


def find_integers(given: Conic, gap: float, start: Array | None) -> Array | Failure:
    """Return values for the integer columns of a linear program, within a relative ``gap``.

    The search may end sooner, for lack of work. ``start`` holds earlier values of those columns.
    """
    remote = find_remote_rows(given)
    conic = balance(given.without(remote[-1]) if remote else given)
    far, equal = np.full(len(conic.q), np.inf), np.arange(len(conic.b)) < conic.equalities
    sides = np.where(equal, conic.b, -np.inf), conic.b
    costs = conic.q / highs.cost_unit(conic.q)
    search = _Search(costs, (-far, far), conic.A.tocsr(), sides, mip_rel_gap=gap, **_OPTIONS)
    search.set_integer(conic.integers, True)
    if start is not None:
        search.start_from(conic.integers, start)
    found = search.find_incumbent()
    return found if isinstance(found, Failure) else np.round(found[conic.integers])
