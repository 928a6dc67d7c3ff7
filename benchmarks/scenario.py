"""Scenario programs: solved and certified, against CVXPY's bare solve of all rows.

Parts: large, small, routes, scale. The bare solve is the faster of two solvers; the second is
stopped once it has taken as long as the first.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from statistics import geometric_mean
from typing import Any

import cvxpy as cp
import numpy as np

import riskcert as rc
from benchmarks.harness import peak_megabytes, print_table, seconds
from riskcert.samples import as_samples

_TIME_LIMITS = {cp.HIGHS: "time_limit", cp.OSQP: "time_limit", cp.SCS: "time_limit_secs"}


@dataclass
class Case:
    name: str
    objective: Any
    rule: Callable[[Any], list[Any]]
    scenarios: np.ndarray
    rival: str
    hard: list[Any] = field(default_factory=list)
    penalty: float | None = None
    bare_rule: Callable[[Any], list[Any]] | None = None

    def certified(self) -> Any:
        return rc.scenario.solve(
            self.objective, self.rule, self.scenarios, self.hard, 1e-6, penalty=self.penalty
        )

    def whole(self) -> cp.Problem:
        if self.penalty is None:
            return cp.Problem(
                self.objective, self.hard + (self.bare_rule or self.rule)(self.scenarios)
            )
        slack = cp.Variable(len(self.scenarios), nonneg=True)
        relaxed = [constraint.expr <= slack for constraint in self.rule(self.scenarios)]
        cost = self.objective.expr + self.penalty * cp.sum(slack)
        return cp.Problem(cp.Minimize(cost), self.hard + relaxed)


def bare(case: Case) -> tuple[float, str, float]:
    """Return the least time of a bare solve, its solver, and Clarabel's objective."""
    runs: list[tuple[float, str, float]] = []
    for solver in [cp.CLARABEL, case.rival] * (3 if len(case.scenarios) < 5000 else 1):
        limit = {_TIME_LIMITS[solver]: runs[0][0]} if solver == case.rival else {}
        started, problem = time.perf_counter(), case.whole()
        with warnings.catch_warnings(action="ignore"):
            try:
                problem.solve(solver, **limit)
            except cp.SolverError:
                continue
        if problem.status == cp.OPTIMAL or not runs:
            runs.append((time.perf_counter() - started, solver, problem.value))
    return *min(runs)[:2], runs[0][2]


def convex(kind: str, n: int, d: int) -> Case:
    rng = np.random.default_rng([n, d])
    z, c, x = rng.normal(size=(n, d)), rng.normal(size=d), cp.Variable(d)
    name = f"{kind}, {d} variables"
    if kind == "LP":
        return Case(name, cp.Minimize(c @ x), lambda z: [z @ x <= 1], z, cp.HIGHS, [x >= -5])
    if kind == "QP":
        return Case(name, cp.Minimize(cp.sum_squares(x - c)), lambda z: [z @ x <= 1], z, cp.OSQP)
    return Case(name, cp.Minimize(c @ x), lambda z: [z @ x + 0.5 * cp.norm(x) <= 1], z, cp.SCS)


def ball(n: int, d: int) -> Case:
    z, centre, radius = np.random.default_rng(d).normal(size=(n, d)), cp.Variable(d), cp.Variable()

    def inside(z: np.ndarray) -> list[Any]:
        return [cp.norm(z - centre, axis=1) <= radius]

    return Case(
        f"SOCP with a cone a row, {d + 1} variables", cp.Minimize(radius), inside, z, cp.SCS
    )


def relaxed_lp() -> Case:
    case = convex("LP", 100_000, 20)
    case.name, case.penalty = "relaxed LP, 1e5 scenarios", 1.2e-3
    return case


def lyapunov(one_by_one: bool) -> Case:
    systems = -2 * np.eye(4) + 0.2 * np.random.default_rng(0).normal(size=(10_000, 4, 4))
    P = cp.Variable((4, 4), symmetric=True)

    def batched(As: np.ndarray) -> list[Any]:
        return [As.mT @ P + P @ As << -np.eye(4)]

    def in_turn(As: np.ndarray) -> list[Any]:
        return [A.T @ P + P @ A << -np.eye(4) for A in As]

    # The bare solve is always batched: written in turn, it takes minutes.
    name, rule = ("in turn, against batched", in_turn) if one_by_one else ("batched", batched)
    objective = cp.Minimize(cp.trace(P))
    return Case(
        f"SDP, 1e4 scenarios, {name}", objective, rule, systems, cp.SCS, [P >> 0], None, batched
    )


def all_active() -> Case:
    case = convex("LP", 3000, 20)
    x, y = case.objective.variables()[0], cp.Variable()
    case.name = "degenerate LP, 3,000 scenarios, 21 variables"
    case.objective = cp.Minimize(case.objective.expr + y)
    case.rule = lambda z: [z @ x <= 1, np.ones(len(z)) <= y]
    return case


def compare(title: str, cases: Iterator[Case]) -> list[float]:
    """Print a table of times, and return the ratios."""
    ratios = []

    def row(case: Case) -> list[object]:
        result, ours = case.certified(), seconds(case.certified)
        theirs, solver, objective = bare(case)
        if not np.isclose(result.objective, objective, rtol=1e-5):
            raise RuntimeError(f"{case.name}: objective {result.objective}, not {objective}")
        ratios.append(theirs / ours)
        counts = [result.certificate.k, len(result.violated)]
        return [case.name, *counts, ours, theirs, solver, ours - theirs, theirs / ours]

    header = ["program", "k", "violated", "certified, s", "bare, s", "by", "slower by, s", "ratio"]
    print_table(title, header, map(row, cases))
    return ratios


def standard(n: int) -> Iterator[Case]:
    yield from (convex(kind, n, d) for kind in ("LP", "QP", "SOCP") for d in (20, 50))
    yield ball(n, 19)


def large() -> None:
    ratios = compare("1e5 scenarios (target: a ratio of 20 each)", standard(100_000))
    print(f"\nGeometric mean of the ratios: {geometric_mean(ratios):.3g} (target: 50).")


def small() -> None:
    compare("500 scenarios (target: at most 0.1 s slower)", standard(500))


def routes() -> None:
    cases = iter([relaxed_lp(), lyapunov(False), lyapunov(True), all_active()])
    compare("Other routes (target ratios: 10, 20, 20 and 1/3)", cases)


def scale() -> None:
    def row(size: tuple[int, int]) -> list[object]:
        case = convex("LP", *size)
        z, x = case.scenarios, np.ones(size[1])
        one_pass, hashing = seconds(lambda: z @ x), seconds(lambda: as_samples(z).fingerprint)
        total = seconds(case.certified, budget=4)
        memory = peak_megabytes(case.certified) / (z.nbytes / 1e6)
        return [f"{size[0]:,}", size[1], total, hashing, (total - hashing) / one_pass, memory]

    print_table(
        "A linear program at scale (targets: 30 passes at 1e7 rows; extra memory under 1)",
        ["scenarios", "variables", "total, s", "fingerprint, s", "the rest, in passes", "memory"],
        map(row, [(10**6, 50), (10**7, 10), (10**7, 20)]),
    )


PARTS = {part.__name__: part for part in (large, small, routes, scale)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
