"""`solve_with` at a target risk: against the true risk, and against the best fixed ``discard``."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import linprog
from scipy.stats import norm

import riskcert as rc
from benchmarks.harness import print_table
from riskcert.errors import TargetError

# Coverage is measured on few scenarios and at a large beta, where failures can be seen.
RUNS, SMALL_N, SMALL_RISK, LARGE_BETA = 200, 120, 0.2, 0.2
COST_RUNS, N, RISK = 6, 2000, 0.05
DISCARDS = range(0, 72, 3)
SLOPES = np.array([1.0, 0.5, 0.25, 0.7])


@dataclass(frozen=True)
class Case:
    """A solver whose designs have a known true risk."""

    draw: Callable[[np.random.Generator, int], Any]
    solver: Callable[[Any], Any]
    residuals: Callable[[Any, Any], Any]
    true_risk: Callable[[Any], float]
    cost: Callable[[Any], float]

    def solve(self, seed: int, n: int, **options: Any) -> Any:
        scenarios = self.draw(np.random.default_rng(seed), n)
        return rc.scenario.solve_with(
            self.solver, self.residuals, scenarios, independent=True, **options
        )


def box(width: int, levels: int = 10**9) -> Case:
    """Cover uniform numbers, which are rounded up to so many ``levels``."""
    return Case(
        lambda rng, n: np.ceil(rng.random((n, width)) * levels) / levels,
        lambda z: z.max(axis=0, initial=0),
        lambda limits, z: z - limits,
        lambda limits: 1 - limits.prod(),
        np.sum,
    )


def solve_halfspaces(z: Any) -> Any:
    return linprog(-SLOPES, z, np.ones(len(z)), bounds=(-9, 9)).x


def fit_cells(z: Any) -> Any:
    """Return a limit on the second number for each tenth of the range of the first."""
    design = np.full(10, 0.5)
    np.maximum.at(design, (10 * z[:, 0]).astype(int), z[:, 1])
    return design


CASES = {
    "one limit": box(1),
    "a box of 5": box(5),
    "a box of 2, on 200 levels": box(2, 200),
    "4 normal coefficients": Case(
        lambda rng, n: rng.normal(size=(n, 4)),
        solve_halfspaces,
        lambda x, z: z @ x - 1,
        lambda x: norm.sf(1 / np.linalg.norm(x)),
        lambda x: -SLOPES @ x,
    ),
    "a limit for each of 10 cells": Case(
        lambda rng, n: rng.random((n, 2)),
        fit_cells,
        lambda design, z: z[:, 1] - design[(10 * z[:, 0]).astype(int)],
        lambda design: 1 - design.mean(),
        np.sum,
    ),
}


def count_failures(case: Case) -> list[object]:
    true, refused = [], 0
    for seed in range(RUNS):
        try:
            result = case.solve(seed, SMALL_N, beta=LARGE_BETA, risk=SMALL_RISK)
            true.append(case.true_risk(result.design))
        except TargetError:
            refused += 1
    return [f"{np.sum(np.array(true) > SMALL_RISK) / RUNS:.1%}", refused]


def compare_costs(case: Case) -> list[object]:
    """Return the mean cost at the target, and that of the largest discard that always meets it."""
    at_risk = np.mean([case.cost(case.solve(s, N, risk=RISK).design) for s in range(COST_RUNS)])
    for discard in reversed(DISCARDS):
        costs = []
        for seed in range(COST_RUNS):
            if (result := case.solve(seed, N, discard=discard)).certificate.risk > RISK:
                break
            costs.append(case.cost(result.design))
        else:
            return [f"{at_risk:.4f}", f"{np.mean(costs):.4f}", discard]
    return [f"{at_risk:.4f}", "none", ""]


def main() -> None:
    """Print the table."""
    header = ["case", f"false at beta = {LARGE_BETA}", "refused", "cost", "fixed", "discard"]
    rows = ([name, *count_failures(case), *compare_costs(case)] for name, case in CASES.items())
    print_table(f"Your own solver at a risk: {RUNS} runs for coverage", header, rows)


if __name__ == "__main__":
    main()
