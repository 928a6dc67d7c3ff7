"""The plain design, which meets every scenario: a route, a diagnosis and a cost to compare with."""

from functools import cached_property

import numpy as np

from riskcert.certificate import Rows
from riskcert.compression import scan
from riskcert.errors import InputError, SolverError
from riskcert.samples import Samples
from riskcert.samples.batches import Indices
from riskcert.scenario.at_risk.impossible import impossible_among
from riskcert.scenario.at_risk.result import Comparison, Plain
from riskcert.scenario.certified import solve_and_certify
from riskcert.scenario.driver import Driver
from riskcert.scenario.model import solving
from riskcert.scenario.options import Options
from riskcert.scenario.results import Result
from riskcert.scenario.search.program import Program
from riskcert.scenario.solvers.faults import Failure, UnboundedError
from riskcert.scenario.solvers.limits import StoppedError

# With more residuals, printing a result does not wait for the plain design.
_MOST_RESIDUALS_IF_QUICK = 2**22


class PlainRoute:
    """Solves for all the ``samples``, at most once."""

    def __init__(self, program: Program, samples: Samples, options: Options) -> None:
        self._program, self._samples, self._options = program, samples, options

    @cached_property
    def result(self) -> Result | None:
        """The design at full beta, if any. A failure that no allowance could cure is raised."""
        driver, options = Driver(self._program, self._samples), Options(beta=self._options.beta)
        try:
            return solve_and_certify(driver, options, uses_largest_k=True)
        except (UnboundedError, StoppedError):
            raise
        except SolverError:
            if self._program.subproblem.solve_under([]).failure is Failure.INFEASIBLE:
                raise
            return None

    def compare_with(self, chosen: Result) -> Comparison:
        """Return the comparison with the ``chosen`` design, to be made when it is first read."""
        if known := vars(self).get("result"):
            return Comparison(Plain(known.cost, Rows()))
        program = self._program

        def find() -> Plain:
            with program.as_it_was(), solving(program, None):
                violators = scan(self._samples, type(chosen)._scores, chosen).ids
                self._refuse_changes(violators, chosen)
            try:
                with program.as_it_was(), solving(program, self._options.time_limit):
                    if self.result is not None:
                        return Plain(self.result.cost, Rows())
                    impossible = impossible_among(program, self._samples, violators)
                    return Plain(None, Rows(self._samples.rows(impossible)))
            except SolverError:
                return Plain(None, Rows())

        is_quick = program.has_unique_optimum and self._options.time_limit == np.inf
        is_small = len(self._samples) * program.template.width <= _MOST_RESIDUALS_IF_QUICK
        return Comparison(find, is_quick and is_small)

    def _refuse_changes(self, violators: Indices, chosen: Result) -> None:
        """Refuse scenarios or a callable under which the ``chosen`` design fails on other rows."""
        samples, listed = self._samples, np.asarray(chosen.violated, np.int64)
        rows = samples.rows(violators)
        is_same = np.isin(rows, listed).all() and (
            samples.case == "row" or len(rows) == len(listed)
        )
        if not is_same:
            raise InputError(
                "The scenarios, or numbers that the callable reads, have changed since the solve. "
                "Read plain_cost, saved and impossible before you change them."
            )
