"""Programs with hundreds of constraints a scenario, against a hand-written row generation.

Parts: programs, others, control, integer, atoms, options, support. On request, since each takes
minutes: bare (CVXPY's solve of all rows) and large. All times are CPU seconds, and riskcert's
include the certificate.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import geometric_mean
from typing import Any

import cvxpy as cp
import numpy as np

import riskcert as rc
from benchmarks.harness import peak_megabytes, print_table
from benchmarks.problems import Case, dense, power_flow, predictive_control, transport
from benchmarks.problems_baseline import RowGeneration

Sized = tuple[partial[Case], int]

PROGRAMS: list[Sized] = [
    (partial(power_flow, "case30", 5), 1000),
    (partial(power_flow), 10_000),
    (partial(power_flow, quadratic=True), 10_000),
    (partial(power_flow, "case300", 20), 10_000),
    (partial(predictive_control, feedback=False), 2000),
    (partial(predictive_control), 1000),
    (partial(dense, 300), 10_000),
    (partial(transport), 10_000),
]
# Sizes at which CVXPY's solve of all rows ends within about a minute.
WITHIN_REACH: list[Sized] = [
    (partial(power_flow, "case30", 5), 1000),
    (partial(predictive_control, feedback=False), 2000),
    (partial(transport), 1000),
    (partial(dense, 300), 2000),
    (partial(predictive_control), 200),
    (partial(power_flow), 100),
]
OTHERS: list[Sized] = [
    (partial(power_flow, "case57", 8, seed=3), 5000),
    (partial(power_flow, "case118", 30, seed=1), 3000),
    (partial(power_flow, "case300", 10, quadratic=True, seed=2), 5000),
    (partial(power_flow, "case118", seed=4), 100_000),
    (partial(predictive_control, 20), 5000),
    (partial(predictive_control, 40, feedback=False, noise=0.05), 20_000),
    (partial(dense, 100, seed=1), 50_000),
    (partial(transport, 20, 100), 20_000),
]


def cpu_seconds(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """Return the least time of a few runs, and what the work gave. A slow one runs once."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < 1:
        started, outcome = time.process_time(), work()
        times.append(time.process_time() - started)
    return min(times), outcome


def drawn(make: Callable[[], Case], count: int) -> tuple[Case, np.ndarray]:
    case = make()
    return case, case.draw(np.random.default_rng(1), count)


def solve(case: Case, scenarios: np.ndarray, **options: Any) -> Any:
    return rc.scenario.solve(case.objective, case.uncertain, scenarios, case.hard, **options)


def bare_solve(case: Case, scenarios: np.ndarray, solver: str) -> float:
    return cp.Problem(case.objective, case.hard + case.uncertain(scenarios)).solve(solver)


def name_of(make: partial[Case]) -> str:
    given = [*map(repr, make.args), *(f"{key}={value}" for key, value in make.keywords.items())]
    return f"`{make.func.__name__}({', '.join(given)})`"


def against_baseline(title: str, programs: list[Sized]) -> None:
    gains = []

    def row(sized: Sized) -> list[object]:
        case, scenarios = drawn(*sized)
        baseline = RowGeneration(case, scenarios.shape[1])
        theirs, cost = cpu_seconds(partial(baseline.solve, scenarios))
        ours, result = cpu_seconds(partial(solve, case, scenarios))
        if not np.isclose(result.objective, cost, rtol=1e-6):
            raise RuntimeError(f"{name_of(sized[0])}: cost {result.objective}, not {cost}")
        gains.extend([theirs / ours] * (theirs > 0.1))
        counts = f"{sized[1]:,}", result.certificate.k
        return [name_of(sized[0]), *counts, theirs, ours, 2 * theirs + 0.05, theirs / ours]

    header = ["program", "scenarios", "k", "baseline, s", "riskcert, s", "allowed, s", "ratio"]
    print_table(title, header, map(row, programs))
    mean = geometric_mean(gains)
    print(f"\nWhere the baseline takes over 0.1 s, the ratios' geometric mean is {mean:.3g}.")


def programs() -> None:
    against_baseline("Real programs (target: a mean ratio of 1, and a goal of 2)", PROGRAMS)


def others() -> None:
    against_baseline("The same kinds at other sizes", OTHERS)


def large() -> None:
    sized = [(partial(predictive_control, 30), 2000), (partial(dense, 1000), 10_000)]
    against_baseline("Large programs", sized)
    rows = ([name_of(each[0]), peak_megabytes(partial(solve, *drawn(*each)))] for each in sized)
    print_table("Their memory (target: under 2 GB)", ["program", "peak, MB"], rows)


def bare() -> None:
    def row(sized: Sized) -> list[object]:
        case, scenarios = drawn(*sized)
        theirs = cpu_seconds(partial(bare_solve, case, scenarios, cp.CLARABEL))[0]
        ours = cpu_seconds(partial(solve, case, scenarios))[0]
        return [name_of(sized[0]), f"{sized[1]:,}", theirs, ours, theirs / ours]

    header = ["program", "scenarios", "CVXPY with Clarabel, s", "riskcert, s", "ratio"]
    print_table("Against CVXPY's bare solve of all rows", header, map(row, WITHIN_REACH))


def control() -> None:
    case, scenarios = drawn(partial(predictive_control, feedback=False), 2000)
    problem, rng = rc.scenario.Problem(case.objective, case.uncertain), np.random.default_rng(2)
    theirs, times = cpu_seconds(partial(bare_solve, case, scenarios, cp.CLARABEL))[0], []
    for position in np.linspace(4, 1, 50):
        case.parameters["start"].value = [position, 0]
        times.append(cpu_seconds(partial(problem.solve, case.draw(rng, 2000)), 1)[0])
    ours = float(np.median(times))
    print_table(
        "A controller's step, with new scenarios and a new state (target ratio: 100)",
        ["CVXPY with Clarabel, s", "`Problem.solve`, median s", "ratio"],
        [[theirs, ours, theirs / ours]],
    )


def integer() -> None:
    case, scenarios = drawn(partial(transport, 15, 40, opening=True), 2000)
    theirs, cost = cpu_seconds(partial(bare_solve, case, scenarios.max(axis=0)[None], cp.HIGHS))
    ours, result = cpu_seconds(partial(solve, case, scenarios))
    print_table(
        "`transport(15, 40, opening=True)` (target: at most 6 times one solve)",
        ["one solve on the maxima, s", "its cost", "riskcert, s", "its cost", "k", "times"],
        [[theirs, float(cost), ours, result.cost, result.certificate.k, ours / theirs]],
    )


def atoms() -> None:
    case, scenarios = drawn(power_flow, 10_000)

    def row(form: tuple[str, Callable[[Any, Any], list[Any]]]) -> list[object]:
        def uncertain(wind: np.ndarray) -> list[Any]:
            *outputs, upper, _ = case.uncertain(wind)
            flow, limit = upper.args
            return [*outputs, *form[1](flow, limit)]

        ours, result = cpu_seconds(partial(solve, replace(case, uncertain=uncertain), scenarios))
        return [f"`{form[0]}`", ours, result.cost]

    forms = {
        "flow <= limit, flow >= -limit": lambda f, limit: [f <= limit, f >= -limit],
        "cp.abs": lambda f, limit: [cp.abs(f) <= limit],
        "cp.maximum": lambda f, limit: [cp.maximum(f, -f) <= limit],
        'cp.norm(..., "inf")': lambda f, limit: [cp.norm(f / limit, "inf", axis=1) <= 1],
    }
    print_table("One limit, written in four ways", ["form", "s", "cost"], map(row, forms.items()))


def options() -> None:
    case, scenarios = drawn(power_flow, 1000)
    x, many = cp.Variable(10), np.random.default_rng(0).normal(size=(2 * 10**6, 10))
    grouped = Case(cp.Maximize(cp.sum(x)), lambda z: [z @ x <= 1], [], np.empty)
    runs = {
        "`power_flow()`, 1,000 scenarios, `penalty=5`": partial(solve, case, scenarios, penalty=5),
        "the same, `discard=20`": partial(solve, case, scenarios, discard=20),
        "an LP on 200 groups of 10,000 rows, 160 MB": partial(
            solve, grouped, many, groups=np.arange(len(many)) // 10_000
        ),
    }

    def row(run: tuple[str, Callable[[], Any]]) -> list[object]:
        ours, result = cpu_seconds(run[1], 1)
        return [run[0], ours, peak_megabytes(run[1]), result.certificate.k]

    print_table("Options", ["run", "s", "peak, MB", "k"], map(row, runs.items()))


def support() -> None:
    def row(sized: Sized) -> list[object]:
        case, scenarios = drawn(*sized)
        problem = rc.scenario.Problem(case.objective, case.uncertain, case.hard)
        result = problem.solve(scenarios)
        kept = list(result.certificate.support)
        for scenario in list(kept):
            rest = [each for each in kept if each != scenario]
            other = problem.solve(scenarios[rest], independent=True).design if rest else {}
            if other and all(np.allclose(other[x], result.design[x], 0, 1e-6) for x in other):
                kept = rest
        return [name_of(sized[0]), result.certificate.k, len(kept)]

    sized = [(make, min(count, 2000)) for make, count in PROGRAMS if make.func is not dense]
    header = ["program", "k", "after removing each row that changes nothing"]
    print_table("The support (target: within 10%, or 1)", header, map(row, sized))


USUAL = (programs, others, control, integer, atoms, options, support)
PARTS = {part.__name__: part for part in (*USUAL, bare, large)}

if __name__ == "__main__":
    for part in [PARTS[name] for name in sys.argv[1:]] or USUAL:
        part()
