"""Drawing costly scenarios in declared stages, until a target risk is certified."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from riskcert import bounds
from riskcert.certificate import risk_text
from riskcert.compression.alternatives import try_each
from riskcert.errors import InputError, UnsoundError, bad_argument
from riskcert.samples import Seed, batches, seed_of
from riskcert.samples.batches import Batch
from riskcert.samples.numbered import probe
from riskcert.samples.overlap import shared_rows, sketch
from riskcert.scenario.certified import solve_and_certify
from riskcert.scenario.cvx.calls import ScenarioConstraints
from riskcert.scenario.cvx.stated import HardConstraints, Objective
from riskcert.scenario.driver import Driver
from riskcert.scenario.model import Model
from riskcert.scenario.options import Options
from riskcert.scenario.results import Result, admit_scenarios, as_scenarios
from riskcert.scenario.search.program import Program
from riskcert.scenario.solvers.faults import UnboundedError

Sampler = Callable[[np.random.Generator, int], Batch]

# Each default stage has this many times the scenarios of the one before.
_STAGE_GROWTH = 1.25
# Picks may outnumber the variables, so the default stages go this much further for them.
_PICKS_PER_VARIABLE = 4

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StagedResult(Result):
    """The result of the first stage that met the target, or else of the last.

    Attributes:
        scenarios: Everything that was drawn.
        stages: The declared totals.
        target_met: Whether the certified risk is at most the target. The certificate holds anyway.
        a_priori_size: How many scenarios the a priori bound asks for; None if it does not apply.
    """

    scenarios: Batch
    stages: tuple[int, ...]
    target_met: bool
    a_priori_size: int | None

    @property
    def saved(self) -> int | None:
        """How many fewer scenarios were drawn than the a priori bound asks for."""
        return None if self.a_priori_size is None else self.a_priori_size - self.certificate.n

    def __repr__(self) -> str:
        drawn = self.certificate.n
        summary = (
            f"The target was {'met' if self.target_met else 'NOT met'} with {drawn:,} scenarios, "
            f"at stage {self.stages.index(drawn) + 1} of {len(self.stages)}."
        )
        if self.saved is not None:
            verdict = "saved" if self.saved >= 0 else "more were drawn"
            summary += f" A priori: {self.a_priori_size:,}, so {abs(self.saved):,} {verdict}."
        return f"{summary}\n{super().__repr__()}"


def solve_in_stages(
    objective: Objective,
    scenario_constraints: ScenarioConstraints,
    sampler: Sampler,
    constraints: HardConstraints = (),
    beta: float = 0.01,
    *,
    risk: float,
    stages: Iterable[int] | None = None,
    solver: str | None = None,
    solver_options: Mapping[str, Any] | None = None,
    time_limit: float | None = None,
    tolerance: float | None = None,
    independent: bool = False,
    rng: Seed = 0,
) -> StagedResult:
    """Draw scenarios stage by stage, and stop as soon as ``risk`` is certified.

    The stages share ``beta``. The other arguments are those of `solve`.

    Args:
        sampler: ``sampler(generator, count)`` returns ``count`` new, independent scenarios.
        risk: The target.
        stages: The total number of scenarios at each stage, rising. By default they grow by a
            quarter, up to what the largest possible support needs.
        rng: Seeds the generator.
    """
    if callable(objective):
        raise InputError(
            "Stages take no objective over a batch. Draw scenarios for it beforehand, and write "
            "the objective with those."
        )
    fewest, seed = bounds.sample_size(0, risk, beta), seed_of(rng)
    totals = None if stages is None else _check_stages(stages)
    generator = np.random.default_rng(seed)
    drawn = _draw(sampler, generator, fewest if totals is None else totals[0])
    options = Options(
        beta=beta,
        solver=solver,
        solver_options=solver_options,
        time_limit=time_limit,
        tolerance=tolerance,
    )
    model = Model(objective, scenario_constraints, constraints)
    near = None

    def solve_stage(total: int) -> Result:
        nonlocal drawn, near
        if missing := total - batches.count(drawn):
            new = _draw(sampler, generator, missing)
            if not independent and (shared := shared_rows(sketch(drawn), new)):
                raise UnsoundError(
                    f"The sampler returned {shared:,} scenarios that it had given before. Draw "
                    "them from the generator that it is passed; do not seed it or slice a file."
                )
            drawn = batches.concatenate([drawn, new])
        driver = Driver(program, admit_scenarios(drawn, None, None, independent), near)
        result = solve_and_certify(driver, options)
        near = driver.near
        return result

    with model.open_program(probe(as_scenarios(drawn)), options) as program:
        totals = totals or _plan_stages(program, risk, beta)
        for total, result in try_each(solve_stage, totals, passing_over=UnboundedError):
            certificate = result.certificate
            _log.info("%d scenarios certify %s", total, risk_text(certificate.risk))
            if certificate.risk <= risk:
                break
    result.assign()
    settings = {**certificate.settings, "risk": float(risk), "stages": list(totals), "rng": seed}
    a_priori = bounds.a_priori_sample_size(program.dimension, risk, beta)
    return StagedResult(
        **{**vars(result), "certificate": replace(certificate, settings=settings)},
        scenarios=drawn,
        stages=totals,
        target_met=certificate.risk <= risk,
        a_priori_size=None if program.is_mixed_integer else a_priori,
    )


def _plan_stages(program: Program, risk: float, beta: float) -> tuple[int, ...]:
    largest_k = program.dimension * (1 if program.has_unique_optimum else _PICKS_PER_VARIABLE)
    span = bounds.sample_size(largest_k, risk, beta) / bounds.sample_size(1, risk, beta)
    count = 1 + math.ceil(math.log(span, _STAGE_GROWTH))
    share = beta / (count + 1e-9)  # Just below what the certificate will use.
    first, last = (bounds.sample_size(k, risk, share) for k in (1, largest_k))
    return tuple(np.unique(np.rint(np.geomspace(first, last, count)).astype(int)).tolist())


def _check_stages(stages: Iterable[int]) -> tuple[int, ...]:
    listed = stages if isinstance(stages, Iterable) else ()
    totals = tuple(bounds.check_count("each of stages", total, least=1) for total in listed)
    if not totals or any(later <= earlier for earlier, later in pairwise(totals)):
        raise bad_argument("stages", "a list of rising totals", stages)
    return totals


def _draw(sampler: Sampler, generator: np.random.Generator, count: int) -> Batch:
    if not callable(sampler):
        raise bad_argument("sampler", "a callable (generator, count) -> scenarios", sampler)
    drawn = sampler(generator, count)
    if batches.count(drawn) != count:
        raise InputError(f"The sampler returned {batches.count(drawn)} scenarios, not {count}.")
    return drawn
