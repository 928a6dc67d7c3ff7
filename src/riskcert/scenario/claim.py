"""From the record of a solve to a claim: its theorem, and its share of beta.

This is the only place that prices a choice which was made after seeing the data.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from riskcert import bounds
from riskcert.certificate import Claim, Wording
from riskcert.samples import Samples, batches
from riskcert.scenario.options import Options
from riskcert.scenario.search.exactness import NO_ATOMS, obstacle_in_data, obstacle_in_model
from riskcert.scenario.search.largest_support import largest_support
from riskcert.scenario.search.outcome import Declined, Evidence, Solved
from riskcert.scenario.search.program import Program
from riskcert.scenario.solvers.faults import Failure, no_optimum

FIXED_MODEL = Wording(
    "fixed-model", "The model and its settings were fixed without looking at these scenarios."
)
_SUBJECTS = {
    "sample": "a new scenario",
    "group": "a new group holds a scenario that",
    "row": "a random scenario of a new group",
}
# The bound spreads beta over the levels m = 0, ..., n - 1, and only a claim with k = 0 uses level
# 0. That level is the reserve which pays for a fall-back to picks. It holds at least beta / 2n...
_RESERVE_SHARES_PER_SAMPLE = 2
# ...and a tenth of that where `expected_k` has moved most of beta to the levels near the guess.
_SHARES_UNDER_A_GUESS = 10
# A claim with k = 0 has to do without the reserve. Up to this bound the other levels outweigh
# level 0, so that claiming at beta / 2 makes up for it. Above it there is no reserve.
_LARGEST_RISK_WITH_RESERVE = 0.4


def claim_for(
    program: Program,
    samples: Samples,
    evidence: Evidence,
    options: Options,
    *,
    notes: Sequence[str] = (),
    uses_largest_k: bool = False,
) -> Claim:
    """Return the claim that ``evidence`` earns on the counted ``samples``.

    Args:
        program: As the user stated it, before any fall-back.
        notes: Remarks for the certificate.
        uses_largest_k: Give a share of beta to the a priori bound, where that applies.

    Raises:
        SolverError: The solve fell back to picks, and the samples are too few to pay for that.
    """
    settings = {
        **describe_settings(program),
        "penalty": program.penalty,
        "discard": options.discard,
        "two_sided": options.two_sided,
    }
    claim = replace(
        start_claim(samples, evidence.last, options.beta, settings),
        expected_k=options.expected_k,
        assumptions=[FIXED_MODEL],
        notes=notes,
    )
    if options.two_sided:
        claim = _ask_for_interval(claim, program, samples, evidence, options.discard)
    may_fall_back = program.has_unique_optimum or program.shared is not None
    if evidence.by_picks and (program.has_unique_optimum or evidence.declined):
        return replace(claim, shares=_price_fall_back(program, samples, options))
    if may_fall_back and len(evidence.counted) == 0 and _has_reserve(samples, options.beta):
        claim = replace(claim, shares=2 * claim.shares)
    is_plain = not (options.discard or options.two_sided) and program.penalty is None
    if uses_largest_k and is_plain and program.has_unique_optimum:
        claim = _add_largest_k(claim, program, samples, evidence)
    return claim


def start_claim(
    samples: Samples, solved: Solved, beta: float, settings: Mapping[str, Any]
) -> Claim:
    """Return the compression's claim for a design at full ``beta``, with no assumptions yet."""
    return Claim(
        beta=beta,
        event=Wording("violates-design", word_violation(samples, "this design")),
        method="scenario-picks" if solved.by_picks else "scenario-support",
        kind="scenario",
        settings=settings,
        details={"path": solved.path} if solved.by_picks else {},
    )


def word_violation(samples: Samples, violated: str) -> str:
    """Return the clause that says that a new sample violates something."""
    return f"{_SUBJECTS[samples.case]} violates {violated}"


def describe_settings(program: Program) -> dict[str, Any]:
    """Return what a certificate records of the program: its solver and its parameters' values."""
    parameters = {}
    for number, each in enumerate(program.cvx_parameters):
        name, value = each.name(), batches.dense(program.parameters[each.id])
        is_named = name != f"param{each.id}" and name not in parameters
        parts = {"real": value.real, "imag": value.imag} if np.iscomplexobj(value) else value
        parameters[name if is_named else f"parameter {number}"] = parts
    given = {"parameters": parameters, "solver_options": dict(program.options)}
    return {
        "solver": program.solver,
        "tolerance": program.tolerance,
        **{name: value for name, value in given.items() if value},
    }


def _ask_for_interval(
    claim: Claim, program: Program, samples: Samples, evidence: Evidence, discard: int
) -> Claim:
    """Return ``claim`` as a two-sided one, or with a note on why it cannot be."""
    obstacle, shares = obstacle_in_model(program, discard), 1
    if obstacle is None:
        # If the data rules the interval out, the upper bound alone is claimed at beta / 2. That is
        # no lower than the interval's upper end, so it holds whichever of the two is reported.
        obstacle, shares = obstacle_in_data(program, samples, evidence), 2
    if obstacle is None:
        assumptions = [*claim.assumptions, NO_ATOMS]
        return replace(claim, theorem="two-sided-compression", assumptions=assumptions)
    note = f"There is no lower bound, because {obstacle}."
    return replace(claim, shares=shares, notes=[*claim.notes, note])


def _add_largest_k(claim: Claim, program: Program, samples: Samples, evidence: Evidence) -> Claim:
    """Return ``claim`` with the a priori bound, if the model shows a largest k."""
    one = samples.take(samples.at_ranks(np.arange(1)))
    largest = largest_support(program, len(samples), one)
    is_refuted = any(reason is Declined.MISMATCH for _, reason in evidence.declined)
    if not is_refuted or largest == largest_support(program.without_form(), len(samples), one):
        return replace(claim, largest_k=largest)
    # Only the matrices showed that k. Its share of beta is spent on the data sets that do not
    # refute them, so it cannot go to another a priori bound. The compression's even part is left.
    shares = 2 if claim.expected_k is None else 2 * _SHARES_UNDER_A_GUESS
    return replace(claim, shares=shares * claim.shares, expected_k=None)


def _price_fall_back(program: Program, samples: Samples, options: Options) -> int:
    """Return into how many shares beta is cut for picks that the data, not the model, chose."""
    if not _has_reserve(samples, options.beta):
        raise no_optimum(Failure.INACCURATE, len(samples))
    shares = _RESERVE_SHARES_PER_SAMPLE * len(samples)
    if options.expected_k is not None:
        shares *= _SHARES_UNDER_A_GUESS
    if program.shared is not None:
        shares *= 2  # Two runs of picks divide the reserve: with the shared rows hard, and without.
    return shares


def _has_reserve(samples: Samples, beta: float) -> bool:
    at_zero = bounds.compression(0, len(samples), beta / (2 * _SHARES_UNDER_A_GUESS))
    return bool(at_zero <= _LARGEST_RISK_WITH_RESERVE)
