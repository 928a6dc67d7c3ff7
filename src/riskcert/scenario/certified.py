"""From a checked program and admitted scenarios to a certified result."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from riskcert import bounds
from riskcert.certificate import Wording
from riskcert.errors import InputError, bad_argument
from riskcert.samples import Samples
from riskcert.samples.workers import one_thread
from riskcert.scenario.results import (
    Result,
    Values,
    certified_fields,
)
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.discarding import Evidence, check_discard, discard_in_rounds
from riskcert.scenario.search.exactness import ASSUMPTION, obstacle_to_lower_bound
from riskcert.scenario.search.learner import ProgramLearner
from riskcert.scenario.search.picks import Solved, by_picks
from riskcert.scenario.search.support import UnconfirmedError, optimum
from riskcert.scenario.soundness import require_sound

_FIXED_MODEL = Wording(
    "fixed-model", "The model and its settings were fixed without looking at these scenarios."
)


@contextmanager
def working_on(program: ProgramLearner) -> Iterator[None]:
    """Use one BLAS thread, and leave no uncertified design in the user's variables."""
    try:
        with one_thread():
            yield
    finally:
        program.clear()


def certified_design(
    program: ProgramLearner,
    samples: Samples,
    beta: float,
    discard: int = 0,
    expected_k: int | None = None,
    two_sided: bool = False,
) -> Result:
    """Solve and certify a program that is already checked."""
    beta, expected_k = bounds.check_beta(beta), bounds.check_expected_k(expected_k)
    discard = check_discard(discard, samples)
    if discard and program.penalty is not None:
        raise InputError("Give penalty= or discard=, not both.")
    if two_sided and expected_k is not None:
        raise bad_argument("expected_k", "None for a two-sided interval", expected_k)
    evidence = discard_in_rounds(samples, partial(best_design, program), program, discard)
    design = evidence.last.design
    require_sound(program, samples, evidence.last)

    notes = _notes(program, evidence)
    obstacle = obstacle_to_lower_bound(program, samples, evidence) if two_sided else None
    if obstacle:
        notes.append(f"There is no lower bound, because {obstacle}.")
    interval = two_sided and not obstacle
    settings = {
        "solver": program.solver,
        "tolerance": program.tolerance,
        "penalty": program.penalty,
        "discard": discard,
        "two_sided": bool(two_sided),
    }
    fields = certified_fields(
        evidence,
        samples,
        program.score,
        settings,
        beta=beta,
        expected_k=expected_k,
        theorem="two-sided-compression" if interval else "preferent-compression",
        assumptions=[_FIXED_MODEL, *([ASSUMPTION] if interval else [])],
        notes=notes,
    )
    return Result(
        design=Values(program.variables, design.point.variables),
        objective=design.objective,
        cost=design.cost,
        **fields,
    )


def best_design(
    program: ProgramLearner, samples: Samples, previous: Design | None = None
) -> Solved:
    """Return the best design that meets ``samples``, as yet with no certificate."""
    if program.has_unique_optimum:
        with suppress(UnconfirmedError):
            return optimum(program, samples, previous)
    return by_picks(program, samples, distinct=program.penalty is None)


def _notes(program: ProgramLearner, evidence: Evidence) -> list[str]:
    if not evidence.by_picks:
        return []
    if program.is_mixed_integer:
        reason = "the program has integer variables"
    elif program.has_unique_optimum:
        reason = "no smaller subset gave the same decision at the solver's precision"
    else:
        reason = f"{program.solver} breaks ties in its own way"
    return [f"k counts every scenario that the solver was given, because {reason}."]
