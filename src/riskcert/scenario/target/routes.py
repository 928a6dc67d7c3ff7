"""Trying each declared route to a target risk, and keeping the cheapest design."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import cvxpy as cp
import numpy as np

from riskcert import bounds
from riskcert.certificate import Certificate, Rows, Wording
from riskcert.compression import scan
from riskcert.compression.alternatives import try_each
from riskcert.errors import SolverError, TargetError
from riskcert.samples import Samples, Seed, seed_of, set_aside
from riskcert.samples.pool import Pool
from riskcert.scenario.certified import FIXED_MODEL, best_design, certified_design, settings_of
from riskcert.scenario.results import Result, certified_fields, result_of
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.discarding import Evidence
from riskcert.scenario.search.learner import ProgramLearner
from riskcert.scenario.search.picks import Solved
from riskcert.scenario.solvers.faults import Failure, UnboundedError
from riskcert.scenario.soundness import require_sound
from riskcert.scenario.target.claims import Claim, Target, claims_of
from riskcert.scenario.target.paths import paths_for
from riskcert.scenario.target.plan import Plan, plan_for
from riskcert.scenario.target.refusals import out_of_reach, too_few
from riskcert.scenario.target.result import TargetResult
from riskcert.scenario.target.uncounted import Uncounted
from riskcert.scenario.target.walk import Trial, Walk

_NAMED_EVENTS = {
    "sample": Wording("violates-named", "a new scenario violates the constraints {name!r}"),
    "group": Wording(
        "violates-named", "a new group holds a scenario that violates the constraints {name!r}"
    ),
}
_TIGHTEST = 16


def design_for_risk(
    program: ProgramLearner, samples: Samples, risk: Target, beta: float, rng: Seed = 0
) -> TargetResult:
    """Return the cheapest design that the declared routes certify at ``risk``.

    Raises:
        TargetError: If none of them does.
    """
    beta, claims, seed = bounds.check_beta(beta), claims_of(program, risk), seed_of(rng)
    plan = plan_for(program, samples, claims, beta)
    plain_cost = _plain_cost(program, samples)
    run = _Run(program, samples, claims, beta, seed, plan)
    sign = 1 if isinstance(program.objective, cp.Minimize) else -1
    allowed = sum(claim.risk for claim in claims)
    try:
        results = [
            result
            for _, result in try_each(_call, run.routes, passing_over=(TargetError, SolverError))
            if result.certificate.risk <= allowed
        ]
    except (TargetError, SolverError):
        results = []
    if not results:
        raise run.refusal()
    best = min(results, key=lambda result: sign * result.cost)

    certificate = best.certificate
    stated = {claim.name: claim.risk for claim in claims} if isinstance(risk, Mapping) else allowed
    alone = {"cost": [best.cost], "rate": [certificate.k / certificate.n], "chosen": 0}
    curve = certificate.details.get("allowance", alone)
    allowance = {**curve, "risk": certificate.risk, "plain_cost": plain_cost}
    certificate = replace(
        certificate,
        settings={**certificate.settings, "discard": 0, "risk": stated, "rng": seed},
        details={**certificate.details, "allowance": allowance},
    )
    return TargetResult(
        **{**vars(best), "certificate": certificate},
        plain_cost=plain_cost,
        saved=None if plain_cost is None else sign * (plain_cost - best.cost),
    )


def _call(route: Callable[[], Result]) -> Result:
    return route()


def _plain_cost(program: ProgramLearner, samples: Samples) -> float | None:
    """Return the cost of meeting every scenario. Raise if no allowance could cure its lack."""
    try:
        return best_design(program, samples).design.cost
    except UnboundedError:
        raise
    except SolverError:
        if program.solve_under([]).failure is Failure.INFEASIBLE:
            raise
        return None


class _Run:
    """The routes of one plan. Each makes a result at full beta, with the budget of its share."""

    def __init__(
        self,
        program: ProgramLearner,
        samples: Samples,
        claims: list[Claim],
        beta: float,
        seed: int,
        plan: Plan,
    ) -> None:
        self._program, self._samples, self._claims = program, samples, claims
        self._beta, self._plan = beta, plan
        self._aside, self._counted = set_aside(samples, plan.uncounted, seed)
        self._first_trials: list[Trial] = []
        self._errors: list[SolverError] = []
        self.routes: list[Callable[[], Result]] = [
            partial(self._along, number) for number in range(plan.paths)
        ]
        if plan.discard is not None and claims[0].name is None:
            self.routes.append(partial(certified_design, program, samples, beta, plan.discard))
        if not self.routes:
            raise self.refusal()

    @cached_property
    def _uncounted(self) -> Uncounted:
        aims = (np.array(self._plan.budgets) + 1) / (len(self._counted) + 1)
        pool = Pool(self._samples, self._aside)
        return Uncounted(self._program, pool, self._claims, aims)

    @cached_property
    def _paths(self) -> list[tuple[str, Iterator[Design]]]:
        return [*paths_for(self._uncounted, self._plan.paths).items(), ("", iter(()))]

    def _along(self, number: int) -> Result:
        program, pool = self._program, self._uncounted.pool
        name, path = self._paths[number]
        walk = Walk(program, self._counted, self._claims, list(self._plan.budgets))
        passed = walk.along(path)
        self._first_trials += walk.solved[:1]
        if passed is None:
            raise TargetError(name)
        design = passed.design
        given_up = scan(pool, program.score, design).ids
        tightest = scan(pool.without(given_up), program.score, design, _TIGHTEST, above=-np.inf)
        try:
            require_sound(program, self._counted, Solved(design, tightest.ids))
        except SolverError as error:
            self._errors.append(error)
            raise
        parts = [
            self._part(design, *each)
            for each in zip(self._claims, passed.by_claim, self._plan.budgets, strict=True)
            if each[0].name is not None
        ]
        budget = min(sum(self._plan.budgets), len(self._counted))
        fields = self._fields(design, program.score, passed.violators, budget)
        shown = [trial for trial in walk.solved if trial is not passed]
        curve = {
            "cost": [trial.design.cost for trial in (passed, *shown)],
            "rate": [len(trial.violators) / len(self._counted) for trial in (passed, *shown)],
            "chosen": 0,
        }
        fields["certificate"] = replace(
            fields["certificate"],
            method=f"scenario-{name}",
            parts=tuple(replace(part, method=f"scenario-{name}") for part in parts),
            notes=(f"{len(pool):,} other {pool.unit}s shaped the design, and are not counted.",),
            details={"allowance": curve},
        )
        fields["violated"] = Rows(np.append(fields["violated"], self._samples.rows(given_up)))
        return result_of(program, replace(design, objective=design.cost, duals={}), fields)

    def _part(self, design: Design, claim: Claim, violators: Any, budget: int) -> Certificate:
        fields = self._fields(design, partial(claim.score, self._program), violators, budget)
        part: Certificate = fields["certificate"]
        event = _NAMED_EVENTS[part.unit].filled(name=claim.name)
        beyond = part.event.partition("this design")[2]
        return part.recomputed(event=Wording(event.id, event + beyond))

    def _fields(self, design: Design, score: Any, violators: Any, budget: int) -> dict[str, Any]:
        """Let the last word confirm that ``design`` fails on the ``violators`` alone."""
        program = self._program
        return certified_fields(
            Evidence(Solved(design, violators), violators, violators, by_picks=False),
            self._counted,
            score,
            settings_of(program),
            beta=self._beta,
            theorem="design-path",
            budget=budget,
            assumptions=[FIXED_MODEL],
        )

    def refusal(self) -> Exception:
        """Return the error that says why no route earned the target, and what would."""
        if self._errors:
            return self._errors[0]
        if not self._plan.paths:
            return too_few(self._samples, self._claims, self._beta)
        return out_of_reach(self._counted, self._claims, self._beta, self._first_trials)
