"""Two-stage programs against the one large linear program, and against feasibility cuts.

python -m benchmarks.recourse [--quick] [large-lp cuts growth kinds options]
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import highspy
import numpy as np
from scipy import sparse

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


@dataclass
class Network:
    """Buy x at ``prices``, so that some y >= 0 has ``serves @ y >= z``, ``uses @ y <= x``.

    Each z is met exactly if the network ``is_balanced``.
    """

    name: str
    prices: np.ndarray
    serves: np.ndarray
    uses: np.ndarray
    is_balanced: bool = False

    def as_case(self) -> Case:
        capacity, rng = cp.Variable(len(self.prices)), np.random.default_rng(0)
        size, spread = rng.uniform(0, 2, len(self.serves)), rng.uniform(0.1, 0.5, len(self.serves))

        def uncertain(demand: np.ndarray) -> list:
            y = cp.Variable((len(demand), self.uses.shape[1]), nonneg=True)
            served = y @ self.serves.T
            met = served == demand if self.is_balanced else served >= demand
            return [met, y @ self.uses.T <= capacity]

        def draw(rng: np.random.Generator, count: int) -> np.ndarray:
            own, common = rng.normal(size=(count, len(size))), rng.normal(size=(count, 1))
            return np.exp(size + spread * (0.8 * own + 0.6 * common))

        return Case(cp.Minimize(self.prices @ capacity), uncertain, [capacity >= 0], draw)

    def solve_by_cuts(self, demand: np.ndarray) -> float:
        """Return the least cost, by feasibility cuts with one warm LP for all second stages.

        Scenarios take turns, the largest first, until all are met in a row. Each cut is raised to
        the scenario that makes it deepest.
        """
        (needs, routes), kinds = self.serves.shape, len(self.prices)
        unmet = np.vstack([np.eye(needs), np.zeros((kinds, needs))])
        matrix = sparse.csr_array(np.hstack([np.vstack([self.serves, -self.uses]), unmet]))
        master = _start_highs(self.prices)
        second = _start_highs(np.repeat([0.0, 1.0], [routes, needs]))
        rows = np.arange(needs + kinds, dtype=np.int32)
        lower, upper = np.zeros(len(rows)), np.full(len(rows), np.inf)
        second.addRows(
            len(rows), lower, upper, matrix.nnz, matrix.indptr, matrix.indices, matrix.data
        )
        demand, turn, met = demand[np.argsort(-demand.sum(axis=1))], 0, 0
        while met < len(demand):
            lower[:needs] = demand[turn % len(demand)]
            second.changeRowsBounds(len(rows), rows, lower, upper)
            second.run()
            if second.getObjectiveValue() <= 1e-7:
                turn, met = turn + 1, met + 1
                continue
            of_needs, of_kinds = np.split(np.array(second.getSolution().row_dual), [needs])
            master.addRow((demand @ of_needs).max(), np.inf, kinds, rows[:kinds], of_kinds)
            master.run()
            lower[needs:], met = -np.array(master.getSolution().col_value), 0
        return master.getObjectiveValue()


def _start_highs(costs: np.ndarray) -> highspy.Highs:
    """Return HiGHS with a variable that is at least 0 for each of the ``costs``."""
    highs, count = highspy.Highs(), len(costs)
    highs.setOptionValue("output_flag", False)
    highs.addCols(count, costs, np.zeros(count), np.full(count, np.inf), 0, [], [], [])
    return highs


def depots(count: int, towns: int, reach: int = 2, *, is_balanced: bool = False) -> Network:
    """Each town draws on its ``reach`` nearest depots."""
    rng = np.random.default_rng([count, towns])
    distance = np.linalg.norm(rng.random((count, 1, 2)) - rng.random((towns, 2)), axis=2)
    start, end = np.nonzero(distance <= np.sort(distance, axis=0)[reach - 1])
    name = f"{count} depots, {towns} towns, {reach} roads each" + ", equalities" * is_balanced
    prices = np.linspace(1, 2, count)
    return Network(name, prices, np.eye(towns)[:, end], np.eye(count)[:, start], is_balanced)


def plant(machines: int, products: int) -> Network:
    """Each product has three recipes, which take time on three machines each."""
    rng = np.random.default_rng([machines, products])
    hours = rng.uniform(0.5, 2, (machines, 3 * products))
    hours *= rng.random(hours.shape).argsort(axis=0) < 3
    name, prices = f"{machines} machines, {products} products", rng.uniform(1, 2, machines)
    return Network(name, prices, np.repeat(np.eye(products), 3, axis=1), hours)


def against_cuts(quick: bool) -> None:
    def row(network: Network, count: int) -> list[object]:
        case = network.as_case()
        demand = drawn(case, count)
        repeats = 3 if demand.size < 200_000 else 1
        ours, result = solved(case, demand, repeats)
        theirs, cost = timed(lambda: network.solve_by_cuts(demand), repeats)
        if not np.isclose(result.cost, cost, rtol=1e-6):
            raise RuntimeError(f"{network.name}: cost {result.cost}, not {cost}")
        return [network.name, f"{count:,}", theirs, ours, theirs / ours]

    sized = [
        (depots(3, 6), 5000),
        (depots(6, 12), 5000),
        (depots(10, 25, 3), 5000),
        (depots(20, 60), 5000),
        (depots(15, 40, is_balanced=True), 5000),
        (plant(5, 10), 5000),
        (plant(12, 30), 5000),
        (depots(8, 18), 30_000),
        (depots(30, 80, 4), 5000),
        (depots(60, 200), 5000),
        (depots(25, 50), 50_000),
    ]
    print_table(
        "Against feasibility cuts with one warm LP (target: a ratio of 2, and a goal of 5)",
        ["Second stage", "Scenarios", "Cuts (s)", "riskcert (s)", "Ratio"],
        (row(*each) for each in sized[: 7 if quick else None]),
    )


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


PARTS = {
    "large-lp": against_large_lp,
    "cuts": against_cuts,
    "growth": growth,
    "kinds": kinds,
    "options": options,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    solved(capacity_with_recourse(), drawn(capacity_with_recourse(), 100))  # Imports.
    for part in arguments.parts or PARTS:
        PARTS[part](arguments.quick)
