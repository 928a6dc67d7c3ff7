"""Trying each declared route to a target risk, and keeping the cheapest design."""

from dataclasses import replace

from riskcert.samples import Samples
from riskcert.scenario.allowances import Allowance, Target, allowances_of, describe_target
from riskcert.scenario.at_risk.claims import claims_of, sum_of
from riskcert.scenario.at_risk.entries import PathsDue, design_by_order_statistics
from riskcert.scenario.at_risk.path_routes import PathRoutes
from riskcert.scenario.at_risk.plain import PlainRoute
from riskcert.scenario.at_risk.plan import plan_for
from riskcert.scenario.at_risk.refusals import too_few
from riskcert.scenario.at_risk.result import Comparison
from riskcert.scenario.cvx.residuals import Point
from riskcert.scenario.options import Options
from riskcert.scenario.prices import price_met
from riskcert.scenario.results import Result, with_drawn_rows
from riskcert.scenario.search.program import Program
from riskcert.scenario.solvers import limits
from riskcert.scenario.soundness import draw_rows

_STOPPED = (
    "The time limit ended the search. This is the best design that had passed its test by then, "
    "and with more time it could be another."
)


def design_for_risk(
    program: Program, samples: Samples, risk: Target, options: Options, seed: int
) -> tuple[Result, Comparison]:
    """Return the cheapest design that the declared routes certify at ``risk``, within the time.

    The last word on that design is not timed. With it comes its comparison with the plain design.

    Raises:
        TargetError: If no route earns the target.
    """
    allowances = allowances_of(program.template, risk)
    plain = PlainRoute(program, draw_rows(program, samples, seed), options)
    with limits.limited(program.options, options.time_limit or float("inf")):
        best = design_by_order_statistics(program, samples, allowances, options.beta)
    if isinstance(best, PathsDue):
        best = _design_by_paths(program, samples, allowances, options, seed, plain, best.shares)
    if best._pricing.prices is None:  # Such a design is the optimum of no scenario program.
        point = Point({each.id: value for each, value in best.design.items()}, program.parameters)
        pricing = price_met(program, samples, point, best._score, best.violated)
        best = replace(best, _pricing=pricing)
    certificate = best.certificate
    alone = {
        "cost": [best.cost],
        "rate": [certificate.k / certificate.n * certificate.meets_target],
    }
    curve = {**certificate.details.get("allowance", alone), "risk": certificate.risk}
    certificate = replace(
        certificate,
        settings={**certificate.settings, "discard": 0, "risk": describe_target(risk), "rng": seed},
        details={**certificate.details, "allowance": curve},
    )
    return replace(best, certificate=certificate), plain.compare_with(best)


def _design_by_paths(
    program: Program,
    samples: Samples,
    allowances: list[Allowance],
    options: Options,
    seed: int,
    plain: PlainRoute,
    among: int,
) -> Result:
    claims = claims_of(program, allowances)
    plan = replace(plan_for(program, samples, claims, options.beta / among), among=among)
    paths = PathRoutes(program, samples, claims, options.beta, plan, seed)
    results, is_stopped = [], False
    try:
        with limits.limited(program.options, options.time_limit or float("inf")):
            paths.walk()
            # The plain solve also says best what is wrong with a model or with its data.
            needs_plain = plan.plain_may_win or not paths.any_passed or paths.met_undefined
            if needs_plain and (found := plain.result) is not None and plan.has_plain:
                found = found._with_certificate(found.certificate.among(plan.shares))
                results.append(with_drawn_rows(found, samples, seed))
    except limits.StoppedError:
        if not paths.any_passed:
            raise
        is_stopped = True

    results += filter(None, [paths.certify_best()])
    if not (earned := [each for each in results if each.certificate.risk <= sum_of(claims)]):
        raise paths.refusal() if plan.paths else too_few(samples, claims, options.beta / among)
    best = min(earned, key=lambda result: paths.sign * result.cost)
    if not is_stopped:
        return best
    certificate = best.certificate
    details = {**certificate.details, "stopped_after": paths.tested}
    certificate = replace(certificate, details=details, notes=(*certificate.notes, _STOPPED))
    return replace(best, certificate=certificate)
