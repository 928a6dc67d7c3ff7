"""Trying each declared route to a target risk, and keeping the cheapest design."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from operator import call

import cvxpy as cp

from riskcert import bounds
from riskcert.certificate import Rows
from riskcert.compression import scan
from riskcert.compression.alternatives import try_each
from riskcert.errors import SolverError, TargetError
from riskcert.samples import Samples, Seed, seed_of
from riskcert.scenario.at_risk.claims import Target, claims_of
from riskcert.scenario.at_risk.impossible import impossible_among
from riskcert.scenario.at_risk.path_routes import PathRoutes
from riskcert.scenario.at_risk.plan import MOST_ROUNDS, plan_for
from riskcert.scenario.at_risk.refusals import too_few
from riskcert.scenario.at_risk.result import TargetResult
from riskcert.scenario.certified import solve_and_certify
from riskcert.scenario.driver import Driver
from riskcert.scenario.options import Options
from riskcert.scenario.results import Result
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
    plain = _meet_all(program, samples, beta)
    paths = PathRoutes(program, samples, claims, beta, plan, seed)
    routes: list[Callable[[], Result]] = [partial(paths.result, at) for at in range(plan.paths)]
    if plan.discard is not None:
        routes.append(
            partial(_solve_by_discarding, program, samples, beta, plan.discard, plain, paths)
        )

    allowed = sum(claim.risk for claim in claims)
    sign = -1 if isinstance(program.objective, cp.Maximize) else 1
    try:
        tried = try_each(call, routes, passing_over=(TargetError, SolverError)) if routes else ()
        results = [result for _, result in tried if result.certificate.risk <= allowed]
    except (TargetError, SolverError):
        results = []
    results.sort(key=lambda result: sign * result.cost)
    if (best := next(filter(paths.is_sound, results), None)) is None:
        raise paths.refusal() if plan.paths else too_few(samples, claims, beta)

    certificate, plain_cost = best.certificate, None if plain is None else plain.cost
    stated = {claim.name: claim.risk for claim in claims} if isinstance(risk, Mapping) else allowed
    curve, impossible = certificate.details.get("allowance"), best.impossible
    if curve is None or plain is None:
        violators = scan(samples, type(best)._scores, best).ids
        curve = curve or {"cost": [best.cost], "rate": [len(violators) / len(samples)]}
        if plain is None:
            impossible = Rows(samples.rows(impossible_among(program, samples, violators)))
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
