"""From the evidence of a search to a certified result: the checks, the claim and the last word."""

from dataclasses import replace
from functools import partial
from operator import call

import numpy as np

from riskcert.certificate import Rows
from riskcert.compression import scan
from riskcert.samples import Samples, batches
from riskcert.samples.batches import Indices
from riskcert.samples.numbered import Pool, probe
from riskcert.scenario.claim import claim_for
from riskcert.scenario.cvx.affine import AffineForm, MatrixCheck, Tabulated
from riskcert.scenario.cvx.template import Built
from riskcert.scenario.driver import Driver
from riskcert.scenario.last_word import ExactTest, LastWord
from riskcert.scenario.notes import notes_on
from riskcert.scenario.options import Options
from riskcert.scenario.prices import price_support
from riskcert.scenario.results import Certified, Result, build_result
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.discarding import check_discard
from riskcert.scenario.search.margins import measure_clearance, move_inside
from riskcert.scenario.search.outcome import Declined, Evidence, Solved
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.scoring import matrices_agree, score_and_compare
from riskcert.scenario.soundness import require_met, require_sound

# So many of the scenarios that fail the exact test show the design which way to move.
_MISSES_TRIED = 64
# A residual below this share of its terms is the solver's rounding.
_ROUNDING = 1e-9


def solve_and_certify(driver: Driver, options: Options, *, uses_largest_k: bool = False) -> Result:
    """Return the best design for the ``driver``'s program and samples, with its certificate.

    Args:
        uses_largest_k: Give a share of beta to the a priori bound, where that applies.
    """
    discard = check_discard(options.discard, driver.samples)
    return driver.run(partial(_certify, driver, options, uses_largest_k), discard)


def _certify(
    driver: Driver, options: Options, uses_largest_k: bool, program: Program, evidence: Evidence
) -> Result | Declined:
    """Return the certified result of ``program`` as it was searched, or why the search is void."""
    samples, form = driver.samples, None if evidence.by_picks else program.form
    others = _take_others(program, samples.without(evidence.counted), form)
    counted, support = samples, evidence.counted
    if len(program.uncounted):
        counted = samples.without(program.uncounted)
        evidence = replace(evidence, counted=np.setdiff1d(support, program.uncounted))
    notes = notes_on(program, counted, evidence, others)
    claim = claim_for(
        driver.program, counted, evidence, options, notes=notes, uses_largest_k=uses_largest_k
    )
    last_word = LastWord(
        claim,
        counted,
        evidence.counted,
        program.score,
        program.tolerance,
        can_be_exact=not program.template.has_equalities,
        meets_all=program.penalty is None and len(evidence.discarded) == 0,
        clearance=partial(measure_clearance, program.template),
    )
    require_sound(program, samples, evidence.last, others, is_compared=form is not None)
    settled = _settle_design(program, form, last_word, evidence.last, others)
    if isinstance(settled, Declined):
        return settled
    solved, tested = settled
    if tested and not evidence.by_picks and last_word.fails_tolerance(solved.design, tested):
        return Declined.NO_TOLERANCE
    certified = last_word.certify(solved.design, tested)
    if len(program.uncounted):
        given_up = _find_given_up(program, samples, solved.design, support, certified)
        if given_up is None:
            return Declined.UNCONFIRMED if form is None else Declined.MISMATCH
        violated = Rows(np.append(certified.violated, samples.rows(given_up)))
        certified = replace(certified, violated=violated)
    given, impossible = samples.rows(solved.ids), samples.rows(evidence.impossible)
    result = build_result(program, solved.design, certified, given, impossible)
    return replace(result, _pricing=price_support(program, samples, solved))


def _take_others(program: Program, rest: Samples, form: AffineForm | None) -> Built | None:
    """Return a few scenarios from outside the support, or None if there are none."""
    if len(rest) == 0:
        return None
    if form is None:
        return Built(program.template, probe(rest))
    return Tabulated(program.template, probe(rest), form)


def _settle_design(
    program: Program,
    form: AffineForm | None,
    last_word: LastWord,
    found: Solved,
    others: Built | None,
) -> tuple[Solved, ExactTest | None] | Declined:
    """Return the design to hand over, moved off any limit that it misses by rounding.

    With it comes its exact test, if one was needed. That pass also compares the matrices of
    ``form`` with the callable on every counted scenario.
    """

    def test(solved: Solved) -> ExactTest | Declined | None:
        design = solved.design
        if solved is not found:
            require_met(program.all_hard, design.point, program.tolerance)
        if form is None:
            return last_word.test_exactly(design) if last_word.is_exact else None
        score = partial(score_and_compare, program.template, MatrixCheck(form, design.point))
        tested = last_word.test_exactly(design, score)
        # Scenarios on which the two disagree fail this score. Tell them from real violators.
        if len(tested.missed):
            failures = Pool(last_word.samples, tested.failures)
            if not matrices_agree(program.template, form, design.point, failures):
                return Declined.MISMATCH
        return tested

    solved = found if others is None else move_inside(found, others)
    tested = test(solved)
    if isinstance(tested, ExactTest) and last_word.is_exact and len(tested.missed) and others:
        # These scenarios lie on the boundary too, but are too rare to have been among the others.
        missed = last_word.samples.take(tested.missed[:_MISSES_TRIED])
        more = Built(program.template, batches.concatenate([missed, others.batch]))
        if (moved := move_inside(solved, more)) is not solved:
            solved, tested = moved, test(moved)
    return tested if isinstance(tested, Declined) else (solved, tested)


def _find_given_up(
    program: Program, samples: Samples, design: Design, support: Indices, certified: Certified
) -> Indices | None:
    """Return the objective's samples that were given up; None if the design fails any other."""
    violated = scan(Pool(samples, program.uncounted), call, certified._score).ids
    if len(missed := np.setdiff1d(violated, support)):
        # An objective may put the design on the very limits of its own rows, as a CVaR does.
        batch = samples.take(missed)
        zeros = np.zeros(batches.count(batch))
        found = program.subproblem.measure(
            design.point, program.template.pieces(batch), zeros, zeros
        )
        if not np.all(found.tolerances.error <= _ROUNDING * found.tolerances.size):
            return None
    return np.intersect1d(violated, support)
