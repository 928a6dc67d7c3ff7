"""From a checked program and admitted scenarios to a certified result."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np

from riskcert import bounds
from riskcert.certificate import Rows, Wording
from riskcert.compression import scan
from riskcert.errors import InputError, SolverError, bad_argument
from riskcert.samples import Samples, batches
from riskcert.samples.batches import Indices
from riskcert.samples.block import NO_INDICES
from riskcert.samples.numbered import Pool, probe
from riskcert.samples.workers import one_thread
from riskcert.scenario.cvx.affine import AffineForm, Comparison, MismatchError, Tabulated, features
from riskcert.scenario.cvx.residuals import anywhere
from riskcert.scenario.cvx.template import Built
from riskcert.scenario.notes import notes_on
from riskcert.scenario.progress import shown_progress
from riskcert.scenario.results import Result, judged, result_of
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.discarding import Evidence, check_discard, discard_in_rounds
from riskcert.scenario.search.exactness import ASSUMPTION, obstacle_in_data, obstacle_in_model
from riskcert.scenario.search.largest_support import largest_support
from riskcert.scenario.search.margins import moved_inside
from riskcert.scenario.search.picks import Solved
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.rounds import ProgramRounds
from riskcert.scenario.search.scoring import compared_score
from riskcert.scenario.search.tolerances import NO_TOLERANCES
from riskcert.scenario.solvers import limits
from riskcert.scenario.solvers.faults import Failure, UnconfirmedError, no_optimum
from riskcert.scenario.soundness import require_met, require_sound

FIXED_MODEL = Wording(
    "fixed-model", "The model and its settings were fixed without looking at these scenarios."
)
# Picks after a failed search for the support are paid for from the level m = 0 of the bound, which
# only k = 0 uses. Its weight is at least beta / 2n, and a tenth of that under a guess of k.
_RESERVE_PER_SAMPLE, _UNDER_A_GUESS = 2, 10
# Up to this bound at k = 0, the other levels outweigh that one, so half of beta replaces it.
_LARGEST_RISK_WITH_RESERVE = 0.4
_MISSES_TRIED, _ROUNDING = 64, 1e-9


@contextmanager
def working_on(program: Program, time_limit: float = math.inf) -> Iterator[None]:
    """Apply the user's limits, use one BLAS thread, and leave no uncertified design behind."""
    try:
        with (
            one_thread(),
            limits.limited(program.options, time_limit),
            shown_progress(),
            np.errstate(all="ignore"),
        ):
            yield
            limits.seconds_left()
    finally:
        program.clear()


def best_design(
    program: Program,
    samples: Samples,
    near: Design | None = None,
    first: Indices = NO_INDICES,
) -> Solved:
    """Return the best design that meets ``samples``, with no certificate.

    A convex search starts from a design ``near`` it, and any other with the picks ``first``.
    """
    try:
        try:
            return ProgramRounds(program, near).solve(samples, first)
        except MismatchError:
            return ProgramRounds(program.without_form(), near).solve(samples, first)
    except UnconfirmedError:
        return ProgramRounds(program, by_picks=True).solve(samples, first)


@dataclass(frozen=True)
class _Asked:
    """What the user asked for."""

    beta: float
    discard: int
    expected_k: int | None
    two_sided: bool
    uses_largest_k: bool


def certified_design(
    program: Program,
    samples: Samples,
    beta: float,
    discard: int = 0,
    expected_k: int | None = None,
    two_sided: bool = False,
    *,
    rounds: ProgramRounds | None = None,
    uses_largest_k: bool = False,
) -> Result:
    """Solve and certify a program that is already checked.

    Args:
        rounds: Earlier work on this program, to go on from.
        uses_largest_k: Give a share of beta to the a priori bound, where that applies.
    """
    beta, expected_k = bounds.check_beta(beta), bounds.check_expected_k(expected_k)
    discard = check_discard(discard, samples)
    if discard and program.penalty is not None:
        raise InputError("Give penalty= or discard=, not both.")
    if two_sided and expected_k is not None:
        raise bad_argument("expected_k", "None for a two-sided interval", expected_k)
    asked = _Asked(beta, discard, expected_k, bool(two_sided), uses_largest_k)
    try:
        try:
            return _checked_result(rounds or ProgramRounds(program), samples, asked)
        except MismatchError:
            _require_same_optimum(program, samples, asked)
            return _result(ProgramRounds(program.without_form()), samples, asked)
    except UnconfirmedError:
        if not _has_reserve(samples.without(program.uncounted), asked):
            raise no_optimum(Failure.INACCURATE, len(samples)) from None
        return _result(ProgramRounds(program, by_picks=True), samples, asked)


def _form(rounds: ProgramRounds) -> AffineForm | None:
    """Return the matrices that the search uses in place of the callable, if any."""
    matrices = rounds.program.matrices
    return None if matrices is None or rounds.by_picks else matrices.form


def _checked_result(rounds: ProgramRounds, samples: Samples, asked: _Asked) -> Result:
    """Pass on an error of the search only if the matrices that led to it are the callable's."""
    try:
        return _result(rounds, samples, asked)
    except SolverError:
        if form := _form(rounds):
            program, point = rounds.program, anywhere(rounds.program.variables)
            compared = partial(compared_score, program.template, Comparison(form, point))
            scan(samples, compared, Design(point, NO_TOLERANCES), 1)
        raise


def _require_same_optimum(program: Program, samples: Samples, asked: _Asked) -> None:
    """Let a search without the matrices share their beta only if it is the same algorithm."""
    form = program.matrices and program.matrices.form
    if asked.discard:
        raise UnconfirmedError
    if form and form.is_constant.any():  # These were taken as hard, so a scenario must have them.
        point, some = anywhere(program.variables), probe(samples)
        if not form.agrees(point, features(some), program.template.table(point, some)).any():
            raise UnconfirmedError


def _has_reserve(samples: Samples, asked: _Asked) -> bool:
    at_zero = bounds.compression(0, len(samples), asked.beta / (2 * _UNDER_A_GUESS))
    return bool(at_zero <= _LARGEST_RISK_WITH_RESERVE)


def _result(rounds: ProgramRounds, samples: Samples, asked: _Asked) -> Result:
    program, form = rounds.program, _form(rounds)
    has_slack = program.penalty is not None
    evidence = discard_in_rounds(samples, rounds, asked.discard, may_drop_impossible=has_slack)
    rest = samples.without(evidence.counted)
    build = Built if form is None else partial(Tabulated, form=form)
    others = build(program.template, probe(rest)) if len(rest) else None
    counted, support = samples, evidence.counted
    if len(program.uncounted):
        counted = samples.without(program.uncounted)
        evidence = replace(evidence, counted=np.setdiff1d(support, program.uncounted))
    claim = _claim(rounds, counted, evidence, asked, others)
    settings = {
        **settings_of(program),
        "penalty": program.penalty,
        "discard": asked.discard,
        "two_sided": asked.two_sided,
    }

    def judge(solved: Solved) -> tuple[Callable[[], dict[str, Any]], Indices]:
        if solved is not evidence.last:
            require_met(program.all_hard, solved.design.point, program.tolerance)
        compared = None
        if form is not None:
            compared = partial(
                compared_score, program.template, Comparison(form, solved.design.point)
            )
        return judged(
            replace(evidence, last=solved),
            counted,
            program.score,
            settings,
            exact=compared,
            meets_all=not (has_slack or len(evidence.discarded)),
            can_be_exact=not program.template.has_equalities,
            **claim,
        )

    require_sound(program, samples, evidence.last, others, is_compared=form is not None)
    solved = evidence.last if others is None else moved_inside(evidence.last, others)
    fields, missed = judge(solved)
    if len(missed) and others:  # Scenarios on the boundary that are too rare to be among those.
        some = batches.concatenate([samples.take(missed[:_MISSES_TRIED]), others.batch])
        moved = moved_inside(solved, Built(program.template, some))
        fields = fields if moved is solved else judge(moved)[0]
        solved = moved
    return result_of(
        program,
        solved.design,
        _with_uncounted(rounds, samples, solved.design, support, fields()),
        given=samples.rows(solved.ids),
        impossible=samples.rows(evidence.impossible),
    )


def _with_uncounted(
    rounds: ProgramRounds,
    samples: Samples,
    design: Design,
    support: Indices,
    fields: dict[str, Any],
) -> dict[str, Any]:
    """Give the last word on the objective's samples too, and list those that were given up."""
    program, form = rounds.program, _form(rounds)
    if len(program.uncounted) == 0:
        return fields
    violated = scan(Pool(samples, program.uncounted), call, fields["_score"]).ids
    if len(missed := np.setdiff1d(violated, support)):
        # An objective may put the design on the very limits of its own rows, as a CVaR does.
        template, batch = program.template, samples.take(missed)
        none = np.zeros(batches.count(batch))
        found = program.design(design.point, template.pieces(batch), none, none).tolerances
        if not np.all(found.error <= _ROUNDING * found.size):
            raise MismatchError if form else UnconfirmedError
        violated = np.intersect1d(violated, support)
    return {**fields, "violated": Rows(np.append(fields["violated"], samples.rows(violated)))}


def settings_of(program: Program) -> Mapping[str, Any]:
    """Return what a certificate records of the program: its solver and its parameters' values."""
    parameters = {}
    for number, each in enumerate(program.leaves):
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


def _claim(
    rounds: ProgramRounds, samples: Samples, evidence: Evidence, asked: _Asked, others: Built | None
) -> dict[str, Any]:
    """Return the theorem that the evidence earns, with the price of each choice that data made."""
    program, shares, obstacle, largest_k = rounds.program, 1, None, None
    notes = notes_on(program, samples, evidence, others)
    if asked.two_sided:
        obstacle = obstacle_in_model(program, asked.discard)
        if not obstacle and (obstacle := obstacle_in_data(program, samples, evidence)):
            shares = 2  # This one-sided bound is no lower than the interval's upper end.
        notes += [f"There is no lower bound, because {obstacle}."] * bool(obstacle)
    if program.has_unique_optimum and evidence.by_picks:
        guess = 1 if asked.expected_k is None else _UNDER_A_GUESS
        shares = _RESERVE_PER_SAMPLE * guess * len(samples)
    elif program.has_unique_optimum:
        shares *= 2 if len(evidence.counted) == 0 and _has_reserve(samples, asked) else 1
        is_plain = not (asked.discard or asked.two_sided) and program.penalty is None
        if asked.uses_largest_k and is_plain:
            largest_k = largest_support(
                program, len(samples), samples.take(samples.at_ranks(np.arange(1)))
            )
    interval = asked.two_sided and not obstacle
    return {
        "beta": asked.beta,
        "shares": shares,
        "expected_k": asked.expected_k,
        "largest_k": largest_k,
        "theorem": "two-sided-compression" if interval else "preferent-compression",
        "assumptions": [FIXED_MODEL, *[ASSUMPTION] * interval],
        "notes": notes,
    }
