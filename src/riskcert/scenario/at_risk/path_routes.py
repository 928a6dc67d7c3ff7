"""From a path of designs to a certified result."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from riskcert.certificate import Certificate, Rows, Wording
from riskcert.compression import scan
from riskcert.compression.targets import Target
from riskcert.errors import RiskcertError, SolverError, TargetError
from riskcert.samples import Samples, as_samples, set_aside
from riskcert.samples.batches import Indices
from riskcert.samples.numbered import Pool
from riskcert.scenario.at_risk.claims import RiskTarget, sum_of
from riskcert.scenario.at_risk.paths import Path, paths_for
from riskcert.scenario.at_risk.plan import Plan
from riskcert.scenario.at_risk.refusals import out_of_reach
from riskcert.scenario.at_risk.uncounted import Uncounted
from riskcert.scenario.at_risk.walk import Trial, Walk
from riskcert.scenario.claim import FIXED_MODEL, describe_settings, start_claim, word_violation
from riskcert.scenario.last_word import LastWord
from riskcert.scenario.results import Certified, Result, build_result, failing_rows
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.outcome import Solved
from riskcert.scenario.search.picks import Score
from riskcert.scenario.search.program import Program
from riskcert.scenario.soundness import require_sound

# A design is checked for soundness on so many of the scenarios that are tightest at it.
_TIGHTEST = 16
# `binding` lists at most so many of the scenarios that a design violates.
_MOST_LISTED = 10_000


class PathRoutes:
    """The paths of one plan. Each makes a result with its share of beta."""

    def __init__(
        self,
        program: Program,
        samples: Samples,
        claims: list[RiskTarget],
        beta: float,
        plan: Plan,
        seed: int,
    ) -> None:
        self._program, self._samples, self._claims = program, samples, claims
        self._beta, self._plan = beta, plan
        spent = program.uncounted
        more = max(plan.uncounted - len(spent), 0)
        aside, self._counted = set_aside(samples.without(spent), more, seed)
        self._aside = Pool(samples, np.append(spent, aside))
        self._walk = Walk(program, self._counted, claims, beta, plan)
        self._first_trials: list[Trial] = []
        self._errors: list[SolverError] = []
        self._unchecked: dict[str, Design] = {}

    def result(self, number: int) -> Result:
        """Return the last design of this path that passes its test."""
        try:
            if number < len(self._paths):
                name, path = self._paths[number]
                passed = self._walk.along(path)
                self._first_trials += self._walk.solved[:1]
                if passed is not None:
                    return self._certify(name, passed, self._walk.solved)
        except SolverError as error:
            self._errors.append(error)
            raise
        raise TargetError("The path has no design that passes.")

    @property
    def any_passed(self) -> bool:
        """Whether some path has given a result."""
        return bool(self._unchecked)

    def is_sound(self, result: Result) -> bool:
        """Check the design of a ``result`` that is to be handed over, if a path made it."""
        if (design := self._unchecked.get(result.certificate.method)) is None:
            return True
        program, pool = self._program, self._aside
        tightest = scan(pool, program.score, design, _TIGHTEST, above=-np.inf).ids
        try:  # On all samples: a model that was made from them has seen the counted ones.
            require_sound(program, self._samples, Solved(design, tightest))
        except SolverError as error:
            self._errors.append(error)
            return False
        return True

    def refusal(self) -> RiskcertError:
        """Return the error that says why no path earned the target, and what would."""
        if self._errors:
            return self._errors[0]
        return out_of_reach(self._counted, self._claims, self._beta, self._first_trials)

    @cached_property
    def _uncounted(self) -> Uncounted:
        aims = (np.array(self._plan.budgets) + 1) / (len(self._counted) + 1)
        pool = self._aside
        if pool.have_shares:  # The target is about rows, so each of them shapes the designs.
            rows = as_samples(pool.held.batch)
            pool = Pool(rows, rows.ids())
        return Uncounted(self._program, pool, self._claims, aims)

    @cached_property
    def _paths(self) -> list[Path]:
        return paths_for(self._uncounted, self._plan.paths)

    def _certify(self, name: str, passed: Trial, solved: list[Trial]) -> Result:
        program, pool, design = self._program, self._aside, passed.design
        budgets, method = self._plan.budgets, f"scenario-{name}"
        self._unchecked[method] = design
        parts = (
            replace(self._certify_part(design, claim, violators, budget), method=method)
            for claim, violators, budget in zip(self._claims, passed.by_claim, budgets, strict=True)
            if claim.name is not None
        )
        # A design within every budget is within their sum, so that is one more of its tests.
        in_all = min(sum(budgets), len(self._counted))
        certified = self._confirm(
            design, program.score, passed.violators, in_all, sum_of(self._claims)
        )
        shown = [passed, *(trial for trial in solved if trial is not passed)]
        curve = {
            "cost": [trial.design.cost for trial in shown],
            "rate": [trial.rate for trial in shown],
        }
        certificate = replace(
            certified.certificate,
            method=method,
            parts=tuple(parts),
            notes=(f"{len(pool):,} other {pool.unit}s shaped the design, and are not counted.",),
            details={"allowance": curve},
        )
        counted = certificate.support if pool.have_shares else certified.violated
        violated = Rows(np.append(counted, failing_rows(pool, program.score, design)))
        certified = replace(certified, certificate=certificate, violated=violated)
        return self._with_binding(design, np.sort(passed.violators)[:_MOST_LISTED], certified)

    def _with_binding(self, design: Design, violators: Indices, certified: Certified) -> Result:
        """Return the result. Its binding constraints are those that the ``violators`` violate."""
        design = replace(design, objective=design.cost, duals={})
        if len(violators):
            table = self._program.template.table(design.point, self._counted.take(violators))
            rows, columns = np.nonzero(~(table <= design.tolerances.tolerance))
            design = replace(design, binding=(rows, columns))
        return build_result(self._program, design, certified, given=self._counted.rows(violators))

    def _certify_part(
        self, design: Design, claim: RiskTarget, violators: Indices, budget: int
    ) -> Certificate:
        """Return the certificate of one named group of constraints."""
        text = word_violation(self._counted, f"this design's constraints {claim.name!r}")
        event = Wording("violates-named-constraints", text)
        score = partial(claim.score, self._program)
        return self._confirm(design, score, violators, budget, claim.risk, event).certificate

    def _confirm(
        self,
        design: Design,
        score: Score,
        violators: Indices,
        budget: int,
        risk: float,
        event: Wording | None = None,
    ) -> Certified:
        """Return ``design`` certified, if the last word finds that only the ``violators`` fail."""
        program, samples = self._program, self._counted
        plain = start_claim(
            samples, Solved(design, violators), self._beta, describe_settings(program)
        )
        claim = replace(
            plain,
            event=event or plain.event,
            theorem="design-path",
            budget=budget,
            shares=self._plan.shares,
            assumptions=[FIXED_MODEL],
        )
        if samples.have_shares:
            target = Target(risk, self._beta, self._plan.shares)
            claim = target.claim_path(replace(claim, budget=None), samples)
        # The event is the one that the walk tested, whatever the counted samples show.
        is_exact = not np.any(design.tolerances.tolerance)
        last_word = LastWord(claim, samples, violators, score, program.tolerance, is_exact)
        return last_word.certify(design)
