"""Trying each declared route to a target risk, and keeping the cheapest design."""

from collections.abc import Mapping
from dataclasses import replace

from riskcert.samples import Samples
from riskcert.scenario.at_risk.claims import Target, claims_of, sum_of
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
    claims, drawn = claims_of(program, risk), draw_rows(program, samples, seed)
    plan = plan_for(program, samples, claims, options.beta)
    paths = PathRoutes(program, samples, claims, options.beta, plan, seed)
    plain, results, is_stopped = PlainRoute(program, drawn, options), [], False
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
        raise paths.refusal() if plan.paths else too_few(samples, claims, options.beta)
    best = min(earned, key=lambda result: paths.sign * result.cost)
    if best._pricing.prices is None:  # A design on a path is the optimum of no scenario program.
        point = Point({each.id: value for each, value in best.design.items()}, program.parameters)
        pricing = price_met(program, samples, point, best._score, best.violated)
        best = replace(best, _pricing=pricing)

    certificate = best.certificate
    curve = certificate.details.get("allowance", {"cost": [best.cost], "rate": [0.0]})
    stated = (
        {each.name: each.risk for each in claims} if isinstance(risk, Mapping) else sum_of(claims)
    )
    details = {**certificate.details, "allowance": {**curve, "risk": certificate.risk}}
    certificate = replace(
        certificate,
        settings={**certificate.settings, "discard": 0, "risk": stated, "rng": seed},
        details=details | ({"stopped_after": paths.tested} if is_stopped else {}),
        notes=(*certificate.notes, *[_STOPPED] * is_stopped),
    )
    return replace(best, certificate=certificate), plain.compare_with(best)
