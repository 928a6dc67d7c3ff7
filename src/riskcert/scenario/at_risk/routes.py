"""Trying each declared route to a target risk, and keeping the cheapest design."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import cvxpy as cp

from riskcert import bounds
from riskcert.certificate import Rows
from riskcert.compression import scan
from riskcert.errors import SolverError, TargetError
from riskcert.samples import Samples, Seed, seed_of
from riskcert.samples.splits import for_picking
from riskcert.scenario.at_risk.claims import Target, claims_of
from riskcert.scenario.at_risk.impossible import impossible_among
from riskcert.scenario.at_risk.path_routes import PathRoutes
from riskcert.scenario.at_risk.plan import MOST_ROUNDS, plan_for
from riskcert.scenario.at_risk.refusals import too_few
from riskcert.scenario.at_risk.result import TargetResult
from riskcert.scenario.certified import solve_and_certify
from riskcert.scenario.driver import Driver
from riskcert.scenario.options import Options
from riskcert.scenario.results import Result, with_drawn_rows
from riskcert.scenario.search.program import Program
from riskcert.scenario.solvers.faults import Failure, UnboundedError


def design_for_risk(
    program: Program, samples: Samples, risk: Target, beta: float, rng: Seed = 0
) -> TargetResult:
    """Return the cheapest design that the declared routes certify at ``risk``.

    Raises:
        TargetError: If none of them does.
    """
    beta, claims, seed = bounds.check_beta(beta), claims_of(program, risk), seed_of(rng)
    plan = plan_for(program, samples, claims, beta)
    drawn = for_picking(samples, seed)
    plain = _meet_all(program, drawn, beta)
    paths = PathRoutes(program, samples, claims, beta, plan, seed)
    routes: list[Callable[[], Result]] = [partial(paths.result, at) for at in range(plan.paths)]
    if plan.discard is not None:

        def discarding() -> Result:
            result = _solve_by_discarding(program, drawn, beta, plan.discard or 0, plain, paths)
            result = result._with_certificate(result.certificate.among(plan.shares))
            return with_drawn_rows(result, samples, seed)

        routes.append(discarding)

    allowed = sum(claim.risk for claim in claims)
    sign = -1 if isinstance(program.objective, cp.Maximize) else 1
    results = []
    for route in routes:
        with suppress(TargetError, SolverError):
            if (result := route()).certificate.risk <= allowed:
                results.append(result)
    results.sort(key=lambda result: sign * result.cost)
    if (best := next(filter(paths.is_sound, results), None)) is None:
        raise paths.refusal() if plan.paths else too_few(samples, claims, beta)

    certificate, plain_cost = best.certificate, None if plain is None else plain.cost
    stated = {claim.name: claim.risk for claim in claims} if isinstance(risk, Mapping) else allowed
    curve, impossible = certificate.details.get("allowance"), best.impossible
    if curve is None or plain is None:
        violators = scan(drawn, type(best)._scores, best).ids
        curve = curve or {"cost": [best.cost], "rate": [len(violators) / len(samples)]}
        if plain is None:
            impossible = Rows(drawn.rows(impossible_among(program, drawn, violators)))
    allowance = {**curve, "risk": certificate.risk, "plain_cost": plain_cost}
    certificate = replace(
        certificate,
        settings={**certificate.settings, "discard": 0, "risk": stated, "rng": seed},
        details={**certificate.details, "allowance": allowance},
    )
    return TargetResult(
        **{**vars(best), "certificate": certificate, "impossible": impossible},
        plain_cost=plain_cost,
        saved=None if plain_cost is None else sign * (plain_cost - best.cost),
    )


def _meet_all(program: Program, samples: Samples, beta: float) -> Result | None:
    """Return the design that meets every scenario, if any.

    A failure that giving up scenarios could not cure is raised.
    """
    try:
        return solve_and_certify(Driver(program, samples), Options(beta=beta), uses_largest_k=True)
    except UnboundedError:
        raise
    except SolverError:
        if program.subproblem.solve_under([]).failure is Failure.INFEASIBLE:
            raise
        return None


def _solve_by_discarding(
    program: Program,
    samples: Samples,
    beta: float,
    discard: int,
    plain: Result | None,
    paths: PathRoutes,
) -> Result:
    """Return the design after as many discards as were declared.

    What the scenarios show may cancel this route, whose share of beta is then lost. It may not
    change the number, which would be a choice that nothing pays for.
    """
    if plain is not None and paths.any_passed and discard > MOST_ROUNDS * plain.certificate.k:
        raise TargetError("Discarding would take too many rounds.")
    if discard:
        return solve_and_certify(Driver(program, samples), Options(beta=beta, discard=discard))
    if plain is None:
        raise TargetError("No design meets every scenario.")
    return plain
