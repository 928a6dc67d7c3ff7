"""Scenario programs whose functions keep state or round differently, against the true risk."""

from collections.abc import Callable, Iterator
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.stats import norm

import riskcert as rc
from benchmarks.harness import print_table
from riskcert.errors import RiskcertError

RUNS = 40
BETA = 0.01
# A certificate, and the true probability of its event.
Outcome = tuple[rc.Certificate, float]


def edit_a_rare_scenario(rng: np.random.Generator) -> Outcome:
    """In a storm, which comes 3% of the time, the callable scales its scenario in place."""
    storm, x = rng.random(600) < 0.03, cp.Variable()

    def covered(scenarios: Any) -> Iterator[cp.Constraint]:
        for z in scenarios:
            if z[1] == 1:
                z[0] *= 0.4
            yield z[0] <= x

    loads = np.column_stack([rng.uniform(size=600) + 3 * storm, storm])
    result = rc.scenario.solve(cp.Minimize(x), covered, loads, beta=BETA)
    true = 0.97 * max(1 - x.value, 0) + 0.03 * np.clip(4 - x.value / 0.4, 0, 1)
    return result.certificate, true


def keep_rows_in_the_objective(rng: np.random.Generator) -> Outcome:
    """The objective's function keeps the peaks of its batch in a parameter."""
    x, peak = cp.Variable(100), cp.Parameter(100)

    def cost(z: Any) -> cp.Minimize:
        peak.value = z.max(axis=0) + 1e-4
        return cp.Minimize(cp.sum(x) + 10 * cp.sum(cp.pos(peak - x)))

    scenarios = rng.uniform(size=(1000, 100))
    result = rc.scenario.solve(cost, lambda z: [z <= x], scenarios, beta=BETA, objective_share=0.5)
    return result.certificate, 1 - np.prod(np.minimum(x.value, 1))


def put_a_scenario_in_a_parameter(rng: np.random.Generator) -> Outcome:
    """The callable gives a parameter each scenario's value in turn."""
    x, demand = cp.Variable(2), cp.Parameter(2)

    def covered(scenarios: Any) -> Iterator[cp.Constraint]:
        for demand.value in scenarios:
            yield demand <= x

    result = rc.scenario.solve(cp.Minimize(cp.sum(x)), covered, rng.random((200, 2)), beta=BETA)
    return result.certificate, 1 - np.prod(x.value)


def repeat_twelve_scenarios(rng: np.random.Generator) -> Outcome:
    """Twelve equally likely scenarios are judged one at a time, and not as a batch."""
    kinds, x = rng.integers(1, 10, (12, 5)).astype(float), cp.Variable(5, nonneg=True)
    gain, drawn = cp.Maximize(rng.uniform(1, 1.5, 5) @ x), kinds[rng.integers(12, size=3000)]
    claim = rc.scenario.solve(gain, lambda z: [z @ x <= 10], drawn, beta=BETA).certificate
    limit = 10 + (claim.tolerance if "more than" in claim.sentence() else 0)
    return claim, np.mean([z @ x.value > limit for z in kinds])


def bound_a_large_cost_from_below(rng: np.random.Generator) -> Outcome:
    """A worst cost near 250,000 gets an interval, which is about the limit that it prints."""
    x = cp.Variable(10)
    claim = rc.scenario.minimax(
        lambda z: 250_000 + cp.max(z - x, axis=1),
        rng.normal(size=(5000, 10)),
        [cp.sum(x) == 0],
        BETA,
        two_sided=True,
    ).certificate
    limit = float(claim.sentence().split("more than ")[1].split()[0].replace(",", ""))
    return claim, 1 - norm.cdf(limit - 250_000 + x.value).prod()


def count_outcomes(case: Callable[[np.random.Generator], Outcome]) -> list[int]:
    """Return how many runs are refused, and how many give a false certificate."""
    refused = false = 0
    for seed in range(RUNS):
        try:
            claim, true = case(np.random.default_rng(seed))
        except RiskcertError:
            refused += 1
        else:
            false += not (claim.lower or 0) <= true <= claim.risk
    return [refused, false]


def main() -> None:
    """Print the table."""
    cases = [
        edit_a_rare_scenario,
        keep_rows_in_the_objective,
        put_a_scenario_in_a_parameter,
        repeat_twelve_scenarios,
        bound_a_large_cost_from_below,
    ]
    print_table(
        f"Users' functions in scenario programs: {RUNS} runs each at beta = {BETA}",
        ["Set-up", "Refused", "False"],
        ([case.__name__.replace("_", " "), *count_outcomes(case)] for case in cases),
    )


if __name__ == "__main__":
    main()
