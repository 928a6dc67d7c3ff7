"""Two-stage programs against the one large linear program.

python -m benchmarks.recourse [--quick] [large-lp growth kinds options]
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import cvxpy as cp
import highspy
import numpy as np

import riskcert as rc
from benchmarks.harness import print_table
from benchmarks.problems import Case, capacity_with_recourse


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """Return the least CPU time of some runs, and what the last one gave."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        found = work()
        times.append(time.process_time() - started)
    return min(times), found


def drawn(case: Case, count: int, seed: int = 1) -> np.ndarray:
    return case.draw(np.random.default_rng(seed), count)


def solved(
    case: Case, scenarios: np.ndarray, repeats: int = 1, **options: Any
) -> tuple[float, Any]:
    solve = rc.scenario.solve
    return timed(
        lambda: solve(case.objective, case.uncertain, scenarios, case.hard, **options), repeats
    )


def large_lp(case: Case, scenarios: np.ndarray) -> tuple[float, float]:
    """Return the time of HiGHS alone, with its default options, and the cost."""
    problem = cp.Problem(case.objective, [*case.hard, *case.uncertain(scenarios)])
    data = problem.get_problem_data(cp.HIGHS, canon_backend="COO")[0]
    rows, costs, upper = data["A"].tocsr(), data["c"], data["b"]
    lower = np.where(np.arange(len(upper)) < data["dims"].zero, upper, -np.inf)
    least, most = (
        np.full(len(costs), far) if data[key] is None else data[key]
        for key, far in (("lower_bounds", -np.inf), ("upper_bounds", np.inf))
    )
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.addCols(len(costs), costs, least, most, 0, [], [], [])
    highs.addRows(len(upper), lower, upper, rows.nnz, rows.indptr, rows.indices, rows.data)
    return timed(highs.run)[0], highs.getObjectiveValue()


def against_large_lp(quick: bool) -> None:
    def rows() -> Iterator[list[object]]:
        case = capacity_with_recourse()
        for count, target in [(2000, 10), (10_000, 50)][: 1 if quick else 2]:
            scenarios = drawn(case, count)
            (ours, result), (theirs, cost) = solved(case, scenarios, 5), large_lp(case, scenarios)
            gap = abs(result.cost / cost - 1)
            yield [f"{count:,}", theirs, ours, theirs / ours, target, gap, result.certificate.k]

    header = [
        "Scenarios",
        "Large LP (s)",
        "riskcert (s)",
        "Ratio",
        "Target",
        "Cost differs by",
        "k",
    ]
    print_table("Against the one large LP", header, rows())


def growth(quick: bool) -> None:
    def rows() -> Iterator[list[object]]:
        case = capacity_with_recourse()
        for count in [10**4, 10**5, 10**6][: 2 if quick else 3]:
            seconds, result = solved(case, drawn(case, count))
            yield [f"{count:,}", seconds, 1e6 * seconds / count, result.certificate.k]

    print_table("Growth", ["Scenarios", "Seconds", "Microseconds each", "k"], rows())


def variants() -> dict[str, Case]:
    """Return the capacity program with other second stages, and a larger one."""
    base = capacity_with_recourse()
    (capacity,) = base.objective.variables()

    def adding(more: Callable[[np.ndarray, cp.Variable], list]) -> Case:
        def uncertain(demand: np.ndarray) -> list:
            constraints = base.uncertain(demand)
            return [*constraints, *more(demand, constraints[0].variables()[0])]

        return replace(base, uncertain=uncertain)

    def lossy(demand: np.ndarray, flow: cp.Variable) -> list:
        return [cp.multiply(1 + demand[:, 0] / 20, cp.sum(flow, axis=1)) <= cp.sum(capacity)]

    def crews(demand: np.ndarray, flow: cp.Variable) -> list:
        sent = cp.Variable((len(demand), 3), integer=True)
        return [flow[:, :3] <= 2 * sent, cp.sum(sent, axis=1) <= capacity[0] / 2]

    return {
        "Linear, fixed matrices": base,
        "The same, 20 depots and 60 towns": capacity_with_recourse(20, 60),
        "Integer first stage": replace(base, hard=[capacity == cp.Variable(6, integer=True)]),
        "Uncertain matrices": adding(lossy),
        "Second-order cones": adding(lambda _, flow: [cp.norm(flow, axis=1) <= capacity[0]]),
        "Integer recourse": adding(crews),
    }


def kinds(quick: bool) -> None:
    def rows() -> Iterator[list[object]]:
        for name, case in variants().items():
            seconds, result = solved(case, drawn(case, count))
            yield [name, seconds, result.certificate.k, sum(each.size for each in result.design)]

    count = 200 if quick else 2000
    print_table(f"{count:,} scenarios", ["Second stage", "Seconds", "k", "Variables"], rows())


def options(quick: bool) -> None:
    def rows() -> Iterator[list[object]]:
        case = capacity_with_recourse()
        scenarios, fresh = drawn(case, 2000), drawn(case, 10**4 if quick else 10**5, 2)
        for option in [{}, {"penalty": 0.5}, {"discard": 50}, {"risk": 0.05}]:
            seconds, result = solved(case, scenarios, **option)
            rate = result.validate(fresh).count / len(fresh)
            yield [option, seconds, result.cost, f"{result.certificate.risk:.2%}", f"{rate:.2%}"]

    print_table("Options", ["Option", "Seconds", "Cost", "Certified", "On fresh scenarios"], rows())


PARTS = {"large-lp": against_large_lp, "growth": growth, "kinds": kinds, "options": options}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    solved(capacity_with_recourse(), drawn(capacity_with_recourse(), 100))  # Imports.
    for part in arguments.parts or PARTS:
        PARTS[part](arguments.quick)
