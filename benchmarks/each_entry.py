"""The CPU time of a risk for each entry, of a closed loop's steps, and of a simulator's stream.

Run ``python -m benchmarks.each_entry [entries] [steps] [streams]``.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import cvxpy as cp
import numpy as np
from scipy.stats import binom, norm

import riskcert as rc
from benchmarks.harness import print_table

STEPS = 1000
DRAWS = 2 * 10**7
BLOCK = 50_000


def time_call(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def time_entries(width: int, n: int) -> list:
    demand, stock = np.random.default_rng(0).lognormal(3, 0.5, (n, width)), cp.Variable(width)
    cost, rank = cp.Minimize(cp.sum(stock)), int(binom.ppf(0.01 / width, n, 0.05))
    hand = time_call(lambda: cp.Problem(cost, [stock >= np.sort(demand, 0)[-rank]]).solve())
    by_hand, risk = cost.value, rc.scenario.each(0.05)
    ours = time_call(lambda: rc.scenario.solve(cost, lambda d: d <= stock, demand, risk=risk))
    return [width, n, hand, ours, cost.value / by_hand]


def entries() -> None:
    time_entries(3, 1000)  # Imports are not timed.
    print_table(
        "A risk of 5% for each entry",
        ["entries", "scenarios", "sort and solve (s)", "riskcert (s)", "ratio of costs"],
        [time_entries(30, 3000), time_entries(10_000, 2000)],
    )


def run_loop(n: int, by_hand: bool) -> list:
    """Keep two decaying states above 1, with a horizon of ten steps."""
    rng, decay, ahead = np.random.default_rng(0), 0.8, np.arange(10)
    forced = np.kron(np.tril(decay ** np.subtract.outer(ahead, ahead)), np.eye(2))
    state, lowest, moves = cp.Parameter(2, value=np.ones(2)), cp.Parameter(20), cp.Variable(20)
    plan = decay * forced[:, :2] @ state + forced @ moves
    cost = cp.Minimize(cp.sum_squares(plan) + cp.sum_squares(moves))

    def limits(w: np.ndarray) -> dict:
        states = plan + w @ forced.T
        return {"next": states[:, :2] >= 1, "later": states[:, 2:] >= 1}

    ours, direct = rc.scenario.Problem(cost, limits), cp.Problem(cost, [plan + lowest >= 1])
    target, risks = {"next": 0.05, "later": rc.scenario.each(0.025)}, []

    def take_step() -> None:
        w = rng.normal(0, 0.3, (n, 20))
        if by_hand:
            lowest.value = (w @ forced.T).min(axis=0)
            direct.solve(solver="CLARABEL")
        else:
            ours.solve(w, mean_risk=target)
        mean = decay * state.value + moves.value[:2]
        risks.append(1 - norm.cdf(mean, 1, 0.3).prod())
        state.value = mean + rng.normal(0, 0.3, 2)

    seconds = sum(time_call(take_step) for _ in range(STEPS))
    return ["by hand" if by_hand else "riskcert", n, np.mean(risks), 1e3 * seconds / STEPS]


def steps() -> None:
    print_table(
        f"A mean risk of 5%, over {STEPS:,} steps",
        ["controller", "scenarios", "mean true risk", "ms a step"],
        [run_loop(39, True), run_loop(39, False), run_loop(1000, False)],
    )


def streams() -> None:
    def draw(generator: np.random.Generator, count: int) -> np.ndarray:
        return generator.normal(size=(count, 10))

    x, rng = cp.Variable(10, nonneg=True), np.random.default_rng(0)
    once = sum(time_call(partial(draw, rng, BLOCK)) for _ in range(DRAWS // BLOCK))
    programs = {
        "additive": (cp.Minimize(cp.sum(x)), lambda z: z <= x),
        "uncertain coefficients": (cp.Maximize(cp.sum(x)), lambda z: (1 + 0.1 * z) @ x <= 1),
    }
    source = partial(rc.samples.drawn, draw, DRAWS)
    print_table(
        f"A risk of 1e-6 from {DRAWS:,} draws of ten numbers",
        ["program", "time, in units of drawing them once"],
        [
            [name, time_call(partial(rc.scenario.solve, *program, source(), risk=1e-6)) / once]
            for name, program in programs.items()
        ],
    )


if __name__ == "__main__":
    for study in sys.argv[1:] or ["entries", "steps", "streams"]:
        {"entries": entries, "steps": steps, "streams": streams}[study]()
