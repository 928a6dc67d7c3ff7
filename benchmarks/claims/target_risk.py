"""Designs for a target risk against their true risks: per row, with integers, and in two stages."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np
from scipy.stats import norm

import riskcert as rc
from benchmarks.harness import print_table

RUNS = 100
BETA = 0.3
RISK = 0.2
OPTIONS = {"beta": BETA, "risk": RISK, "independent": True}


def per_row(rng: np.random.Generator) -> float:
    """Standard normal rows, in groups of 1 to 12 that nearly agree."""
    day, level = np.repeat(np.arange(200), rng.integers(1, 13, 200)), cp.Variable()
    z = 0.96 * rng.normal(size=200)[day] + 0.28 * rng.normal(size=len(day))
    rc.scenario.solve(
        cp.Minimize(level), lambda z: [z <= level], z, groups=day, per="row", **OPTIONS
    )
    return norm.sf(level.value)


def set_ups(rng: np.random.Generator) -> float:
    """Two plants with fixed costs, and a normal demand."""
    made, on = cp.Variable(2, nonneg=True), cp.Variable(2, boolean=True)
    cost, demand = cp.Minimize([3, 1] @ on + [1, 1.2] @ made), rng.normal(10, 1, 300)
    rc.scenario.solve(cost, lambda z: [z <= cp.sum(made)], demand, [made <= 20 * on], **OPTIONS)
    return norm.sf(made.value.sum(), 10)


def two_stages(rng: np.random.Generator) -> float:
    """One stock serves two normal demands, once they are known."""
    stock = cp.Variable()

    def served(z: np.ndarray) -> list:
        sent = cp.Variable(z.shape)
        return [sent >= z, cp.sum(sent, axis=1) <= stock]

    rc.scenario.solve(cp.Minimize(stock), served, rng.normal(5, 1, (300, 2)), **OPTIONS)
    return norm.sf(stock.value, 10, np.sqrt(2))


def summarise(case: Callable[[np.random.Generator], float]) -> list:
    risks = np.array([case(np.random.default_rng(seed)) for seed in range(RUNS)])
    return [case.__name__, float(risks.mean()), int(np.sum(risks > RISK))]


def main() -> None:
    print_table(
        f"A target of {RISK:.0%} at beta = {BETA}, in {RUNS} runs",
        ["case", "mean true risk", "runs above the target"],
        map(summarise, (per_row, set_ups, two_stages)),
    )


if __name__ == "__main__":
    main()
