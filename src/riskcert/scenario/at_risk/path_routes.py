"""From a path of designs to a certified result."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby

import cvxpy as cp
import numpy as np

from riskcert.certificate import Certificate, Rows, Wording
from riskcert.compression import scan
from riskcert.compression.targets import Target
from riskcert.errors import RiskcertError, SolverError
from riskcert.samples import Samples, as_samples, set_aside
from riskcert.samples.batches import Indices
from riskcert.samples.numbered import Pool
from riskcert.scenario.at_risk.claims import RiskTarget, sum_of
from riskcert.scenario.at_risk.paths import Path, paths_for
from riskcert.scenario.at_risk.plan import Plan, list_budgets
from riskcert.scenario.at_risk.refusals import out_of_reach
from riskcert.scenario.at_risk.uncounted import Uncounted
from riskcert.scenario.at_risk.walk import Trial, Walk
from riskcert.scenario.claim import FIXED_MODEL, describe_settings, start_claim, word_violation
from riskcert.scenario.last_word import LastWord
from riskcert.scenario.results import Certified, Result, build_result, failing_rows
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.margins import measure_clearance
from riskcert.scenario.search.outcome import Solved
from riskcert.scenario.search.picks import Score
from riskcert.scenario.search.program import Program
from riskcert.scenario.solvers.limits import seconds_left
from riskcert.scenario.soundness import require_sound

# A design is checked for soundness on so many of the scenarios that are tightest at it.
_TIGHTEST = 16
# `binding` lists at most so many of the scenarios that a design violates.
_MOST_LISTED = 10_000
# With more counted residuals, a pass over them costs more than a design that is solved in vain.
_COSTLY_PASS = 2 * 10**6
# A second path is followed if it saves this share of what dividing the risk by e costs.
_WORTH_A_PATH = 0.02

_log = logging.getLogger(__name__)


@dataclass
class _Route:
    """A path's cheapest design that has passed so far, and the designs that it has solved for."""

    name: str
    best: Trial
    solved: list[Trial]


class PathRoutes:
    """The paths of one plan.

    Attributes:
        sign: 1 if a lower objective is better, and otherwise -1.
        tested: For each path that was begun, how many designs it has passed, blends included.
    """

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
        self.sign = -1 if isinstance(program.objective, cp.Maximize) else 1
        spent = program.uncounted
        more = max(plan.uncounted - len(spent), 0)
        aside, self._counted = set_aside(samples.without(spent), more, seed)
        self._aside = Pool(samples, np.append(spent, aside))
        self.tested: dict[str, int] = {}
        self._routes: dict[str, _Route] = {}
        self._first_trials: list[Trial] = []
        self._errors: list[SolverError] = []

    def walk(self) -> None:
        """Test each path in turn. If the time runs out, what has passed by then is kept."""
        is_large = len(self._counted) * self._program.template.width > _COSTLY_PASS
        looks_safe = self._uncounted.looks_safe if is_large else None
        for path in self._paths:
            with self._noting_errors():
                if self._cannot_win(path):
                    continue
                self.tested[path.name] = 0
                for trial in self._walk.along(path.designs, looks_safe):
                    self._keep(path.name, trial)
                self._first_trials += self._walk.solved[:1]

    @property
    def any_passed(self) -> bool:
        """Whether some path has a design that passed."""
        return bool(self._routes)

    @property
    def met_undefined(self) -> bool:
        """Whether some scenario's residual was not a number, which may be a fault in the data."""
        return self._walk.met_undefined or self._uncounted.has_undefined

    def certify_best(self) -> Result | None:
        """Return the cheapest design that has passed and is sound, or None."""
        program = self._program
        for route in sorted(self._routes.values(), key=lambda route: self._expense(route.best)):
            design = route.best.design
            tightest = scan(self._aside, program.score, design, _TIGHTEST, above=-np.inf).ids
            with self._noting_errors():
                # On all samples: a model that was made from them has seen the counted ones.
                require_sound(program, self._samples, Solved(design, tightest))
                return self._certify(route.name, route.best, route.solved)
        return None

    def _cannot_win(self, path: Path) -> bool:
        """Return whether the path before does as well as this one's preview, at the same rate.

        The counted samples may cancel a path, whose share of beta is then lost.
        """
        if path.preview is None or not self._routes or len(self._claims) > 1:
            return False
        (earlier,) = self._routes.values()
        known = sorted((each.rate, self._expense(each)) for each in (earlier.best, *earlier.solved))
        rates, expenses = np.array(known).T
        seen = self._walk.measure(path.preview())
        if not 0 < rates[rates <= seen.rate].max(initial=0) <= seen.rate <= rates[-1]:
            return False
        logs = np.log(np.maximum(rates, 1 / len(self._counted)))
        here, safer = np.interp(np.log(seen.rate) - np.arange(2), logs, expenses)
        return bool(self._expense(seen) >= here - _WORTH_A_PATH * (safer - here))

    def _keep(self, name: str, trial: Trial) -> None:
        self.tested[name] += 1
        route = self._routes.setdefault(name, _Route(name, trial, self._walk.solved))
        route.best = min(trial, route.best, key=self._expense)
        best = min((each.best for each in self._routes.values()), key=self._expense)
        cost = best.design.cost
        # The walk has a bolder design at hand whenever it tests blends.
        gap = self._expense(best) - min(map(self._expense, (best, *route.solved)))
        _log.info(
            "route %s: the best cost that has passed is %.7g, with a gap of %.2g%% to the boldest",
            *(name, cost, 100 * gap / (abs(cost) or 1)),
        )

    def _expense(self, trial: Trial) -> float:
        return self.sign * trial.design.cost

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        """Let a solver's failure end only this route. The time limit ends them all."""
        try:
            yield
        except SolverError as error:
            seconds_left()
            self._errors.append(error)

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
        with self._noting_errors():
            return paths_for(self._uncounted, self._plan.paths) if self._plan.paths else []
        return []

    @cached_property
    def _shares(self) -> int:
        """The paths that the uncounted samples chose divide what the plain design leaves."""
        return (len(self._paths) + self._plan.has_plain) * self._plan.among

    @cached_property
    def _budgets(self) -> list[int]:
        if self._shares == self._plan.shares and self._plan.among == 1:
            return list(self._plan.budgets)
        n, shares = len(self._counted), self._shares
        return list_budgets(n, [claim.risk for claim in self._claims], self._beta, shares)

    @cached_property
    def _walk(self) -> Walk:
        return Walk(
            self._program, self._counted, self._claims, self._beta, self._shares, self._budgets
        )

    def _certify(self, name: str, passed: Trial, solved: list[Trial]) -> Result:
        program, pool, design = self._program, self._aside, passed.design
        budgets, method = self._budgets, f"scenario-{name}"
        parts = (
            replace(
                self._certify_part(design, claim, passed.by_claim[at], budgets[at]), method=method
            )
            for at, claim in self._list_worst_claims(passed)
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

    def _list_worst_claims(self, passed: Trial) -> Iterator[tuple[int, RiskTarget]]:
        """Yield each name's claim with its number; of one for each entry, that which fails most."""
        for name, numbered in groupby(enumerate(self._claims), key=lambda pair: pair[1].name):
            if name is not None:
                yield max(numbered, key=lambda pair: passed.rates[pair[0]])

    def _certify_part(
        self, design: Design, claim: RiskTarget, violators: Indices, budget: int
    ) -> Certificate:
        """Return the certificate of one named group of constraints."""
        allowance, score = claim.allowance, partial(claim.score, self._program)
        event = allowance.word_event(word_violation(self._counted, ""))
        part = self._confirm(design, score, violators, budget, claim.risk, event).certificate
        settings = {**part.settings, **allowance.settings}
        return replace(part, entries=allowance.entries, settings=settings)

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
            shares=self._shares,
            assumptions=[FIXED_MODEL],
        )
        if samples.have_shares:
            target = Target(risk, self._beta, self._shares)
            claim = target.claim_path(replace(claim, budget=None), samples)
        # The event is the one that the walk tested, whatever the counted samples show.
        is_exact = not np.any(design.tolerances.tolerance)
        last_word = LastWord(
            claim,
            samples,
            violators,
            score,
            program.tolerance,
            is_exact,
            clearance=partial(measure_clearance, program.template),
        )
        return last_word.certify(design)
