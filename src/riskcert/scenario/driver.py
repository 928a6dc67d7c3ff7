"""The one way through a solve: try the searches in order, and record what each of them did.

A solve has four steps.

1. `model.Model` reads the user's objective and callable into a frozen `Program`.
2. `Driver.run` takes the first of `SEARCHES` that accepts the program, and runs the rounds of
   discarding with it (one round, if nothing is discarded). A search returns `Solved`, or a reason
   in `Declined`, and then the next one starts afresh. The record of all that is the `Evidence`.
3. `claim.claim_for` turns the evidence into a claim and its share of beta.
4. `certified` checks the design, and lets the user's callable judge every counted scenario. If that
   shows the compiled matrices to be wrong, the search counts as declined and step 2 goes on.

The searches for a support all find the same unique optimum, so moving from one to the next is free.
Moving on to `Picks` is a different algorithm, chosen after seeing the data, and step 3 pays for it.
A program that is infeasible or unbounded raises, and no other search is tried.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from riskcert.errors import SolverError
from riskcert.samples import Samples
from riskcert.samples.batches import Indices
from riskcert.samples.block import NO_INDICES
from riskcert.samples.numbered import probe
from riskcert.scenario.cvx.residuals import generic_point
from riskcert.scenario.recourse.cuts import Cuts
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.discarding import discard_in_rounds
from riskcert.scenario.search.outcome import Declined, Evidence, Solved
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.rounds import ProgramRounds
from riskcert.scenario.search.scoring import matrices_agree
from riskcert.scenario.search.searches import CalledRows, MatrixRows, Picks, Search, WholeScenarios
from riskcert.scenario.solvers.faults import Failure, no_optimum

# The quickest comes first, and the last accepts every program.
SEARCHES: tuple[Search, ...] = (Cuts(), MatrixRows(), CalledRows(), WholeScenarios(), Picks())

Finished = TypeVar("Finished")
# Makes the caller's result from the program as it was searched and the evidence, or declines.
Finish = Callable[[Program, Evidence], Finished | Declined]

_log = logging.getLogger(__name__)


class Driver:
    """Solves one program for one set of samples. Runs with other discards share their rounds.

    Attributes:
        near: The latest design. A search for a support starts from it, which only saves time.
    """

    def __init__(self, program: Program, samples: Samples, near: Design | None = None) -> None:
        self.program, self.samples, self.near = program, samples, near
        self._rounds: dict[tuple[Search, Program], ProgramRounds] = {}

    def run(
        self, finish: Finish[Finished], discard: int = 0, first: Indices = NO_INDICES
    ) -> Finished:
        """Return what ``finish`` makes of the evidence of the first search that does not decline.

        Args:
            discard: How many scenarios to give up.
            first: The picks that a run of picks starts from.
        """
        program, waiting = self.program, list(SEARCHES)
        declined: list[tuple[str, Declined]] = []
        if program.shared is not None and not program.shared.are_in_any(probe(self.samples)):
            declined.append(("shared rows as hard constraints", Declined.NOT_SHARED))
            program, waiting = replace(program, shared=None), _only_picks(waiting)
        while waiting:
            if not (search := waiting.pop(0)).accepts(program):
                continue
            outcome = self._attempt(search, program, finish, discard, first, declined)
            if not isinstance(outcome, Declined):
                return outcome
            _log.debug("the search by %s declined: %s", search.name, outcome.value)
            declined.append((search.name, outcome))
            if outcome is Declined.MISMATCH:
                is_same = not discard and self._has_same_optimum_without_form(program)
                program = program.without_form()
                waiting = list(SEARCHES) if is_same else _only_picks(SEARCHES)
            elif outcome is Declined.NOT_ACTIVE:  # Any search for a support ends at that design.
                waiting = _only_picks(waiting)
        raise no_optimum(Failure.INACCURATE, len(self.samples))

    def _attempt(
        self,
        search: Search,
        program: Program,
        finish: Finish[Finished],
        discard: int,
        first: Indices,
        declined: list[tuple[str, Declined]],
    ) -> Finished | Declined:
        """Return the finished result of one search, or why it declined."""
        rounds = self._rounds.setdefault(
            (search, program), ProgramRounds(program, search, self.near)
        )
        has_slack = program.penalty is not None
        try:
            evidence = discard_in_rounds(
                self.samples, rounds, discard, first=first, may_drop_impossible=has_slack
            )
            if isinstance(evidence, Declined):
                return evidence
            self.near = rounds.near
            return finish(program, replace(evidence, search=search.name, declined=tuple(declined)))
        except SolverError:
            # The failure is the user's program's only if the matrices are that program. Comparing
            # them takes a pass over all the data, which is why it is not done before the search.
            if search.counts_picks or (form := program.form) is None:
                raise
            if matrices_agree(
                program.template, form, generic_point(program.variables), self.samples
            ):
                raise
            return Declined.MISMATCH

    def _has_same_optimum_without_form(self, program: Program) -> bool:
        """Return whether a search without the matrices solves the same program as one with them.

        The matrices take their constant rows as hard. That changes nothing if some real scenario
        has those rows. With discarding it might, since that scenario could be given up.
        """
        shared = program.read_shared_rows()
        return shared is None or shared.are_in_any(probe(self.samples))


def best_design(
    program: Program, samples: Samples, near: Design | None = None, first: Indices = NO_INDICES
) -> Solved:
    """Return the best design that meets ``samples``, with no certificate.

    A search for a support starts from a design ``near`` it, and a run of picks from ``first``.
    """
    return Driver(program, samples, near).run(_take_design, first=first)


def _take_design(program: Program, evidence: Evidence) -> Solved:
    return evidence.last


def _only_picks(searches: Sequence[Search]) -> list[Search]:
    return [search for search in searches if search.counts_picks]
