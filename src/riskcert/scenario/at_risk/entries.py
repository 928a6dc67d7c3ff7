"""Meeting target risks by order statistics of all the scenarios, where uncertainty is additive."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from riskcert import bounds
from riskcert.certificate import Claim, Rows, Wording
from riskcert.certificate.wording import id_of
from riskcert.compression.last_word import issue_certificate
from riskcert.compression.results import Portable
from riskcert.errors import Option, RiskcertError, SolverError, TargetError, UnsoundError
from riskcert.formats.files import to_plain
from riskcert.samples import Samples
from riskcert.samples.batches import Indices
from riskcert.samples.block import NO_INDICES
from riskcert.scenario.allowances import Allowance
from riskcert.scenario.at_risk.additive import AdditiveForm, find_thresholds, solve_tightened
from riskcert.scenario.at_risk.failures import Failures
from riskcert.scenario.at_risk.plan import is_tail_unseen, list_budgets
from riskcert.scenario.claim import FIXED_MODEL, describe_settings, word_violation
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.cvx.template import label_text
from riskcert.scenario.prices import Prices, Pricing, price_met
from riskcert.scenario.results import Certified, Result, build_result
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.outcome import Solved
from riskcert.scenario.search.program import Program
from riskcert.scenario.solvers.faults import Failure, no_optimum
from riskcert.scenario.soundness import require_sound
from riskcert.scenario.validation import shapes_of

METHOD = "scenario-order-statistics"


@dataclass(frozen=True)
class PathsDue:
    """Paths take the place of order statistics, with one of this many equal ``shares`` of beta."""

    shares: int = 1


def design_by_order_statistics(
    program: Program, samples: Samples, allowances: list[Allowance], beta: float
) -> Result | PathsDue:
    """Return the design whose every claim has its own share of ``beta``, unless paths are due.

    The model and the number of samples decide that, before any sample is seen. Only the samples
    can show that a name's coefficients do vary, so names keep one more share for that fall-back.
    """
    has_fall_back = allowances[0].name is not None and not any(a.is_each for a in allowances)
    n, shares = len(samples), sum(each.entries for each in allowances) + has_fall_back
    strictest = min(each.risk for each in allowances)
    # A path shares one risk among entries by their cost, which is better than an even split.
    splits_evenly = any(each.is_each for each in allowances) or is_tail_unseen(
        program, n, strictest
    )
    is_named_by_entry = allowances[0].name is not None and len(allowances) == program.template.width
    if samples.have_shares or not (splits_evenly or is_named_by_entry):
        return PathsDue()
    if (form := AdditiveForm.read(program)) is None or not form.is_additive.all():
        return PathsDue()
    if n < bounds.holdout_sample_size(0, strictest, beta / (shares + 1e-9)):
        return PathsDue()  # A path's claims share no beta, so they need fewer samples.
    budgets = list_budgets(n, [each.risk for each in allowances], beta, shares)
    pairs = list(zip(allowances, budgets, strict=True))
    if any(form.count_branches(a) > (budget + 1 if splits_evenly else 1) for a, budget in pairs):
        return PathsDue()

    ranks = np.sum([form.split_ranks(each, budget + 1) for each, budget in pairs], axis=0)
    thresholds = find_thresholds(form, samples, ranks)
    if has_fall_back and not thresholds.max() < np.inf:
        return PathsDue(shares)
    require_finite(form, thresholds)
    if (design := solve_tightened(program, form, thresholds)).point is None:
        raise explain_failure(program, design, n)
    failures = Failures.find(program.template, design, samples, program.form)
    solved = Solved(design, samples.at_ranks(np.arange(min(n, 2))))
    require_sound(program, samples, solved, is_compared=failures.is_compared)
    return _certify(program, samples, design, failures, pairs, beta, shares)


def require_finite(form: AdditiveForm, thresholds: Array) -> None:
    """Refuse thresholds that no design can meet."""
    if len(beyond := np.flatnonzero(~(thresholds < np.inf))):
        label = label_text(form.template.labels[form.column_of[beyond[0]]])
        raise TargetError(
            f"More scenarios than the risk allows hold NaN or infinity in {label}, or change its "
            "coefficients, which no scenario of a trial did. Repair such rows, or give ",
            Option("risk"),
            " as one number, or one for each name.",
        )


def explain_failure(program: Program, design: Design, n: int) -> RiskcertError:
    """Return the error for a tightened program that has no optimum."""
    if design.failure is not Failure.INFEASIBLE:
        return no_optimum(design.failure or Failure.INACCURATE, n)
    if program.subproblem.solve_under([]).failure is Failure.INFEASIBLE:
        return SolverError("The program is infeasible: its hard constraints cannot all be met.")
    return TargetError(
        "No design meets the hard constraints and as many of the scenarios as these risks need. "
        "Loosen the constraints, or ask for a higher risk. More scenarios may also help."
    )


def find_within_budget(failures: Failures, allowance: Allowance, budget: int) -> Indices:
    """Return the samples that fail the worst claim of ``allowance``, unless they are too many."""
    if len(failed := failures.of_worst_claim(allowance)) > budget:
        raise UnsoundError(
            "The design fails on scenarios that its limits were set to meet, so it gets no "
            "certificate. Either a row is not judged in the same way every time, or rounding "
            "decides: rescale the data to be near 1, or set ",
            Option("tolerance"),
            ".",
        )
    return failed


def word_event(samples: Samples, allowance: Allowance, tolerance: float) -> Wording:
    """Return the event of an ``allowance``, with the ``tolerance`` if there is one."""
    event = allowance.word_event(word_violation(samples, ""))
    return Wording(id_of(event), f"{event} by more than {tolerance:g}") if tolerance else event


def _certify(
    program: Program,
    samples: Samples,
    design: Design,
    failures: Failures,
    budgets: list[tuple[Allowance, int]],
    beta: float,
    shares: int,
) -> Result:
    tolerance = float(design.tolerances.tolerance.max())
    common = Claim(
        beta=beta,
        event=word_event(samples, Allowance(None, 1.0, slice(0)), tolerance),
        method=METHOD,
        kind="scenario",
        theorem="pick-budget",
        tolerance=tolerance,
        assumptions=[FIXED_MODEL],
    )
    parts = []
    for allowance, budget in budgets:
        failed = find_within_budget(failures, allowance, budget)
        claim = replace(
            common,
            event=word_event(samples, allowance, tolerance),
            budget=budget,
            shares=shares,
            entries=allowance.entries,
            settings=allowance.settings,
        )
        parts.append(issue_certificate(samples, claim, len(failed), samples.rows(failed)))
    violators, places = np.unique(failures.ids, return_inverse=True)
    rows, settings = samples.rows(violators), describe_settings(program)
    if budgets[0][0].name is None:
        certificate = replace(parts[0], settings=to_plain(settings))
    else:
        claim = replace(common, theorem="union", parts=parts, settings=settings)
        certificate = issue_certificate(samples, claim, len(violators), rows)
    certified = Certified(
        design=design.point,
        certificate=certificate,
        violated=Rows(rows),
        _event_tolerance=tolerance,
        _score=Portable(partial(program.score, design)),
        _shapes=shapes_of(samples),
    )
    given = rows if samples.are_single_rows else NO_INDICES
    design = replace(design, binding=(places, failures.columns))
    return with_prices(build_result(program, design, certified, given), program, samples, design)


def with_prices(result: Result, program: Program, samples: Samples, design: Design) -> Result:
    """Return ``result`` with the prices of its tightened entries, if the solver gave them."""
    if design.prices is None:
        pricing = price_met(program, samples, design.point, result._score, result.violated)
    else:
        pricing = Pricing(partial(Prices, program, design.prices, design.duals), is_quick=True)
    return replace(result, _pricing=pricing)
