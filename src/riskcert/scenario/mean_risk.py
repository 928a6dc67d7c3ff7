"""A mean risk: designs for the steps of a closed loop, of which a stated share may fail.

An additive claim is tightened by order statistics. Any other gets scenarios of its own, which are
all met. The model and the number of scenarios decide between the two, and nothing falls back.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

import cvxpy as cp
import numpy as np

from riskcert.certificate import INDEPENDENCE, Rows
from riskcert.certificate.mean_risk import MeanClaim, MeanRiskCertificate
from riskcert.compression.last_word import VOUCHED
from riskcert.compression.results import Portable
from riskcert.errors import InputError, Option, SolverError, TargetError, UnsoundError
from riskcert.formats.files import to_plain
from riskcert.samples import Samples, batches, set_aside
from riskcert.samples.batches import Batch, Indices
from riskcert.scenario.allowances import Allowance, Target, allowances_of, describe_target
from riskcert.scenario.at_risk import additive
from riskcert.scenario.at_risk.additive import AdditiveForm
from riskcert.scenario.at_risk.entries import (
    find_within_budget,
    require_finite,
    with_prices,
)
from riskcert.scenario.at_risk.failures import Failures
from riskcert.scenario.claim import FIXED_MODEL, describe_settings, word_violation
from riskcert.scenario.cvx.affine import features
from riskcert.scenario.cvx.residuals import Array, generic_point, select_entry
from riskcert.scenario.cvx.stated import count_freedom
from riskcert.scenario.earlier_steps import EarlierSteps
from riskcert.scenario.results import Certified, Result, build_result
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.outcome import Solved
from riskcert.scenario.search.program import Program
from riskcert.scenario.solvers.faults import Failure, no_optimum
from riskcert.scenario.soundness import draw_rows, require_sound
from riskcert.scenario.validation import shapes_of

_FRESH = (
    "Each step draws its scenarios afresh, from the law of what comes next given the past. Failing "
    "steps are as rare as independent ones only for constraints on the next disturbance."
)
_EVERY_CALL = "Every solve is a step: none is repeated with new scenarios to get another design."
# Where scenarios are all met, a miss within this share of their residuals is the solver's error.
_SOLVER_ERROR = 1e-10


@dataclass(frozen=True)
class _Share:
    """How a claim is earned: of ``n`` scenarios and the new case, at most ``rank`` could fail.

    Attributes:
        is_additive: If not, each entry of the ``allowance`` has ``n`` scenarios of its own.
    """

    allowance: Allowance
    n: int
    rank: int
    is_additive: bool


class Run:
    """The steps that one `Problem` has taken under a mean risk.

    Attributes:
        certificate: That of all the steps so far, or None before the first.
    """

    def __init__(self) -> None:
        self.certificate: MeanRiskCertificate | None = None
        self._earlier = EarlierSteps()
        self._form: AdditiveForm | None = None

    def take_step(self, program: Program, samples: Samples, target: Target, seed: int) -> Result:
        """Return the next step's design. A step that raises after its plan is made is counted."""
        allowances = allowances_of(program.template, target, "mean_risk")
        if self._form is None or not self._form.is_current(program):
            self._form = AdditiveForm.read(program)
        samples = draw_rows(program, samples, seed)
        if len(program.uncounted):
            samples = samples.without(program.uncounted)
        shares = _plan(program, self._form, allowances, len(samples))
        step = _describe_step(program, samples, shares, target)
        before = self.certificate
        if before and [p.settings for p in before.parts] != [p.settings for p in step.parts]:
            raise InputError(
                "The steps of one run share one certificate, so ",
                Option("mean_risk"),
                " must be about the same constraints in each. Make a new Problem for another run.",
            )
        self._earlier.add(1 + (before.steps if before else 0), samples)
        self.certificate = before.followed_by(step) if before else step

        form, self._form = self._form, None  # After a step that fails, the form is read again.
        with program.template.reusing_last_call():
            design, failures = _find_design(program, form, samples, shares, seed)
        self._form = form
        # At every step, since a controller may change its callable's mode or a parameter's source.
        solved = Solved(design, samples.at_ranks(np.arange(1)))
        require_sound(program, samples, solved, is_compared=failures.is_compared)
        tolerance = float(design.tolerances.tolerance.max())
        step = replace(step, without_design=0, tolerance=tolerance)
        self.certificate = certificate = before.followed_by(step) if before else step
        certified = Certified(
            design=design.point,
            certificate=certificate,  # type: ignore[arg-type]
            violated=Rows(samples.rows(np.unique(failures.ids))),
            _event_tolerance=tolerance,
            _score=Portable(partial(program.score, design)),
            _shapes=shapes_of(samples),
        )
        result = build_result(program, design, certified)._with_certificate(certified.certificate)
        return with_prices(result, program, samples, design)


def _plan(
    program: Program, form: AdditiveForm | None, allowances: list[Allowance], n: int
) -> list[_Share]:
    """Return how each claim is earned, from the model and the number of scenarios alone."""
    own, needed = {}, {}
    for at, allowance in enumerate(allowances):
        risk, is_additive = Fraction(repr(allowance.risk)), False
        if form is not None and form.is_additive[allowance.columns].all():
            needed[at], is_additive = math.ceil(form.count_branches(allowance) / risk) - 1, True
            if needed[at] <= n or not program.has_unique_optimum:
                continue
        rank = 1 + _count_directions(program, allowance)
        share = _Share(allowance, math.ceil(rank / risk) - 1, rank, False)
        if not is_additive or share.n * allowance.entries < needed[at]:
            own[at], needed[at] = share, 0
    spent = sum(share.n * share.allowance.entries for share in own.values())
    if (least := spent + max(needed.values())) > n:
        raise TargetError(
            f"This mean risk needs at least {least:,} scenarios at each step, and there are {n:,}. "
            "Bring more, ask for a higher one, or give the constraints that matter most a name and "
            "a risk of their own."
        )
    rest = n - spent
    return [
        own.get(at) or _Share(each, rest, int(Fraction(repr(each.risk)) * (rest + 1)), True)
        for at, each in enumerate(allowances)
    ]


def _count_directions(program: Program, allowance: Allowance) -> int:
    """Return the most directions of the variables that one claim of ``allowance`` can see."""
    template, form = program.template, program.form
    if not program.has_unique_optimum or template.has_recourse:
        raise InputError(
            "Where scenarios do more than shift linear constraints, ",
            Option("mean_risk"),
            " needs a convex program with no integers and no recourse, at our own solvers' full "
            "accuracy. Use ",
            Option("risk"),
            " for this one.",
        )
    if form is None:
        seen = sum(map(count_freedom, template.variables))
        return seen if program.has_one_shape else program.dimension
    column_of, ranks = np.repeat(form.components, form.offsets.shape[1]), []
    for columns in allowance.list_claims():
        rows = form.slopes[
            np.flatnonzero((column_of >= columns.start) & (column_of < columns.stop))
        ]
        rows = rows[np.diff(rows.indptr) > 0][:, np.unique(rows.indices)].toarray()
        for axis in (0, 1):  # The rank must not depend on units.
            rows /= np.abs(rows).max(axis=axis, keepdims=True, initial=1e-300)
        ranks.append(int(np.linalg.matrix_rank(rows)) if rows.size else 0)
    return max(ranks)


def _describe_step(
    program: Program, samples: Samples, shares: list[_Share], target: Target
) -> MeanRiskCertificate:
    """Return the certificate of one step that has no design yet."""
    parts = (
        MeanClaim(
            event=share.allowance.word_event(word_violation(samples, "")).replace("this", "the", 1),
            risk=share.allowance.risk,
            n=share.n,
            rank=share.rank,
            theorem="mean-order-statistic" if share.is_additive else "mean-support",
            entries=share.allowance.entries,
            settings=share.allowance.settings,
        )
        for share in shares
    )
    assumptions = [INDEPENDENCE.filled(unit=samples.unit), FIXED_MODEL, _FRESH, _EVERY_CALL]
    return MeanRiskCertificate(
        parts=tuple(parts),
        steps=1,
        without_design=1,
        tolerance=0.0,
        assumptions=tuple(map(str, assumptions + [VOUCHED] * (samples.admission == "vouched"))),
        fingerprint=samples.fingerprint,
        run=samples.fingerprint,
        unit=samples.unit,
        per=samples.per,
        settings=to_plain({**describe_settings(program), "mean_risk": describe_target(target)}),
    )


def _find_design(
    program: Program, form: AdditiveForm | None, samples: Samples, shares: list[_Share], seed: int
) -> tuple[Design, Failures]:
    """Return the step's design, and where it fails by the user's own callable."""
    rest, own = samples, []
    for share in (each for each in shares if not each.is_additive):
        for columns in share.allowance.list_claims():
            ids, rest = set_aside(rest, share.n, seed)
            own.append((columns, ids))
    thresholds, tightened = np.zeros(0), [each for each in shares if each.is_additive]
    if form is not None and tightened:
        ranks = np.sum([form.split_ranks(each.allowance, each.rank) for each in tightened], axis=0)
        thresholds = additive.find_thresholds(form, rest, ranks)
        if not thresholds.max() < np.inf and (anew := form.read_again(program)) is not None:
            form, thresholds = anew, additive.find_thresholds(anew, rest, ranks)
        require_finite(form, thresholds)
    if form is not None and not own:
        design = additive.solve_tightened(program, form, thresholds)
    else:
        design = _solve_for_own(program, samples, own, form if tightened else None, thresholds)
    if design.failure is Failure.INFEASIBLE:
        raise SolverError(
            "This step is infeasible: no design meets the hard constraints and as many scenarios "
            "as the mean risk needs. It is counted. Apply your fall-back, and do not draw again."
        )
    if design.point is None:
        raise no_optimum(design.failure or Failure.INACCURATE, len(samples))
    failures = Failures.find(program.template, design, samples, program.form)
    is_rest = ~np.isin(failures.ids, rest.left_out) if own else slice(None)
    for share in tightened:
        among_rest = Failures(failures.ids[is_rest], failures.columns[is_rest])
        find_within_budget(among_rest, share.allowance, share.rank - 1)
    return design, failures


def _solve_for_own(
    program: Program,
    samples: Samples,
    own: list[tuple[slice, Indices]],
    form: AdditiveForm | None,
    thresholds: Array,
) -> Design:
    """Return the design that meets each claim's ``own`` scenarios, and any ``thresholds``."""
    template, held = program.template, [(columns, samples.take(ids)) for columns, ids in own]
    constraints = [each for columns, batch in held for each in _select(program, columns, batch)]
    if form is not None:
        constraints += additive.restrict(form, thresholds).as_constraints()
    design = program.subproblem.solve_under(constraints, break_ties=True)
    if design.point is None:
        return design
    if not design.ties_broken:  # The bound on the support is for the one optimum.
        return Design.missing(Failure.INACCURATE)
    tables = [template.table(design.point, batch)[:, columns] for columns, batch in held]
    terms = np.concatenate([np.abs(table).max(axis=0) for table in tables])
    terms += max(np.abs(value).max() for value in design.point.variables.values()) * (terms < 1e-6)
    miss = np.concatenate([table.max(axis=0) for table in tables]).clip(_SOLVER_ERROR * terms)
    if form is not None:
        more_miss, more_terms = additive.measure_miss(form, thresholds, design)
        kept = thresholds > -np.inf
        miss, terms = np.append(miss, more_miss[kept]), np.append(terms, more_terms[kept])
    return design.within(additive.choose_tolerance(program.tolerance, miss, terms))


def _select(program: Program, columns: slice, batch: Batch) -> list[cp.Constraint]:
    """Return the constraints of ``batch`` that give these ``columns`` of its residuals."""
    template, form, pieces = program.template, program.form, program.template.pieces(batch)
    point = generic_point(program.variables)
    table = template.residuals(point, pieces, batches.count(batch))
    if form is not None and not form.agrees(point, features(batch), table).all():
        raise UnsoundError(
            "Some scenarios hold NaN or infinity, or make constraints of another form than those "
            "of a trial did, so the bound on their support is void. Repair such rows, or use ",
            Option("risk"),
            ".",
        )
    chosen = []
    for number, piece in enumerate(pieces):
        place, constraint = template.columns[number % len(template.columns)], piece.constraint
        if columns.start <= place.start and place.stop <= columns.stop:
            chosen.append(constraint)
        elif place.start <= columns.start < place.stop:
            chosen.append(
                select_entry(constraint, place.stop - place.start, columns.start - place.start)
            )
    return chosen
