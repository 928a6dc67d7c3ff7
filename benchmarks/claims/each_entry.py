"""A risk for each entry, and a mean risk, against true risks that are known in closed form."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np
from scipy.stats import norm

import riskcert as rc
from benchmarks.harness import print_table

RUNS = 100
STEPS = 400
BETA = 0.3
RISK = 0.2
each = rc.scenario.each
OPTIONS = {"beta": BETA, "independent": True}


def products(rng: np.random.Generator) -> float:
    """Five normal demands, each with its own stock."""
    stock = cp.Variable(5)
    demand = rng.normal(size=(300, 5))
    cost = cp.Minimize(cp.sum(stock))
    rc.scenario.solve(cost, lambda z: z <= stock, demand, risk=each(RISK), **OPTIONS)
    return norm.sf(stock.value).max()


def two_sided(rng: np.random.Generator) -> float:
    """Three bands, whose two sides split each entry's budget."""
    centre, width, z = cp.Variable(3), cp.Variable(3), rng.normal(size=(300, 3))
    cost = cp.Minimize(cp.sum(width))
    rc.scenario.solve(cost, lambda z: cp.abs(z - centre) <= width, z, risk=each(RISK), **OPTIONS)
    return (norm.sf(centre.value + width.value) + norm.cdf(centre.value - width.value)).max()


def whole_days(rng: np.random.Generator) -> float:
    """Two entries, and groups of four independent rows of which any may fail."""
    stock, z, day = cp.Variable(2), rng.normal(size=(1200, 2)), np.arange(1200) // 4
    cost = cp.Minimize(cp.sum(stock))
    rc.scenario.solve(cost, lambda z: z <= stock, z, risk=each(RISK), groups=day, **OPTIONS)
    return (1 - norm.cdf(stock.value) ** 4).max()


def yields(rng: np.random.Generator) -> float:
    """Three uncertain coefficients, which are not additive and so take a path."""
    sown, crop = cp.Variable(3, nonneg=True), rng.normal(1, 0.1, (400, 3))
    cost = cp.Minimize(cp.sum(sown))
    rc.scenario.solve(cost, lambda z: cp.multiply(z, sown) >= 1, crop, risk=each(RISK), **OPTIONS)
    return norm.cdf(1 / sown.value, 1, 0.1).max()


def shifted(rng: np.random.Generator) -> list[float]:
    """One risk for two additive entries, from 39 scenarios."""
    stock = cp.Variable(2)
    problem = rc.scenario.Problem(cp.Minimize(cp.sum(stock)), lambda z: z <= stock)
    steps = (problem.solve(rng.normal(size=(39, 2)), mean_risk=RISK) for _ in range(STEPS))
    return [1 - norm.cdf(step.design[stock]).prod() for step in steps]


def scaled(rng: np.random.Generator) -> list[float]:
    """Two uncertain coefficients in one constraint, which gets scenarios of its own."""
    x = cp.Variable(2, nonneg=True)
    problem = rc.scenario.Problem(cp.Maximize(cp.sum(x)), lambda z: z @ x <= 1)
    steps = (problem.solve(rng.normal(1, 0.2, (39, 2)), mean_risk=RISK) for _ in range(STEPS))
    designs = [step.design[x] for step in steps]
    return [norm.sf(1, design.sum(), 0.2 * np.linalg.norm(design)) for design in designs]


def summarise_runs(case: Callable[[np.random.Generator], float]) -> list:
    risks = np.array([case(np.random.default_rng(seed)) for seed in range(RUNS)])
    return [case.__name__, float(risks.mean()), int(np.sum(risks > RISK))]


def summarise_steps(case: Callable[[np.random.Generator], list[float]]) -> list:
    risks = np.array(case(np.random.default_rng(0)))
    return [case.__name__, float(risks.mean()), float(risks.std() / np.sqrt(len(risks)))]


def main() -> None:
    print_table(
        f"A target of {RISK:.0%} for each entry at beta = {BETA}, in {RUNS} runs",
        ["case", "mean of the highest true risk", "runs with an entry above the target"],
        map(summarise_runs, (products, two_sided, whole_days, yields)),
    )
    print_table(
        f"A mean risk of {RISK:.0%}, in {STEPS} steps",
        ["case", "mean true risk", "standard error"],
        map(summarise_steps, (shifted, scaled)),
    )


if __name__ == "__main__":
    main()
