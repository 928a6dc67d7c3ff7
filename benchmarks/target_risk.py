"""Scenario programs at a target risk: the excess cost over the best design of that true risk.

Parts: excess, splits, speed, by_hand, plain. Further arguments select programs, data, sizes and
risks, as in `excess dense skewed 2000 0.05`. `full` adds the large programs and 20,000 scenarios.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import product
from statistics import geometric_mean

import cvxpy as cp
import numpy as np
from scipy import optimize, special

import riskcert as rc
from benchmarks import problems, risk_programs
from benchmarks.harness import print_table, seconds
from benchmarks.problems_baseline import RowGeneration
from riskcert.errors import SolverError, TargetError

BETA = 0.01
SMALL = {
    "grid30": lambda: problems.power_flow("case30", 5),
    "control": lambda: problems.predictive_control(feedback=False, noise=0.07),
    "dense": lambda: problems.dense(10),
    "transport": lambda: problems.transport(4, 12),
}
LARGE = {"grid118": problems.power_flow, "transport400": problems.transport}
SIZES, RISKS = (500, 2000, 20_000), (0.05, 0.01)
_FITTED, _CHECKED, _CHUNK = 200_000, 2_000_000, 50_000
_BANDWIDTHS, _RISK_MISSED_BY = (0.05, 0.01, 0.003), 0.005
_LEAST_SHARE, _BIG_M, _SECONDS_FOR_BIG_M = 0.01, 10, 2


def _clustered(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    centres = np.random.default_rng(0).normal(size=(4, shape[1])) * [[0], [0.8], [1.2], [1.5]]
    regimes = rng.choice(4, shape[0], p=[0.78, 0.15, 0.05, 0.02])
    return centres[regimes] + 0.7 * rng.normal(size=shape)


NOISES = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "heavy": lambda rng, shape: rng.standard_t(4, shape) / np.sqrt(2),
    "skewed": lambda rng, shape: rng.standard_exponential(shape) - 1,
    "clustered": _clustered,
}


class Setting:
    """A program whose scenarios keep their mean and scale, with noise of another shape."""

    def __init__(self, program: str, noise: str) -> None:
        self.case, self._noise = (SMALL | LARGE)[program](), NOISES[noise]
        own = self.case.draw(np.random.default_rng(0), 20_000)
        self._mean, self._root = own.mean(axis=0), np.linalg.cholesky(np.cov(own.T))

    def draw(self, count: int, seed: int) -> np.ndarray:
        noise = self._noise(np.random.default_rng([seed, count]), (count, len(self._mean)))
        return self._mean + noise @ self._root.T

    def solve(self, scenarios: np.ndarray, **options: object) -> rc.scenario.Result:
        case = self.case
        return rc.scenario.solve(case.objective, case.uncertain, scenarios, case.hard, **options)

    @cached_property
    def matrices(self) -> RowGeneration:
        return RowGeneration(self.case, len(self._mean))

    def cost(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        model = self.matrices
        curved = 0 * x if model.hessian is None else model.hessian @ x
        return model.offset + (model.linear + curved / 2) @ x, model.linear + curved

    def flat(self, result: rc.scenario.Result) -> np.ndarray:
        constraints = self.case.hard + self.case.uncertain(self.draw(2, 0))
        variables = cp.Problem(self.case.objective, constraints).variables()
        return np.concatenate([result.design[each].ravel(order="F") for each in variables])

    def scores(self, x: np.ndarray, scenarios: np.ndarray) -> np.ndarray:
        """Return each scenario's worst residual, in standard deviations."""
        slopes = self.matrices.tensor @ np.r_[1, x]
        spread = np.linalg.norm(slopes[:, 1:] @ self._root, axis=1)
        near = (spread > 1e-7) & (slopes[:, 0] + slopes[:, 1:] @ self._mean > -12 * spread)
        slopes = slopes[near] / spread[near, None]
        chunks = np.array_split(scenarios, 1 + len(scenarios) // _CHUNK)
        return np.concatenate([(slopes[:, 1:] @ z.T + slopes[:, :1]).max(axis=0) for z in chunks])


@cache
def best_cost(setting: Setting, risk: float) -> float:
    """Return the least cost at this true risk, from 100 times the largest sample.

    SLSQP minimises the cost under a smoothed violation rate on 200,000 scenarios. Its limit is
    then corrected until the plain rate on 2,000,000 others is the target. If that fails, as it may
    at the edge of a distribution, the smoothing is narrowed.
    """
    fitted, checked = setting.draw(_FITTED, 1), setting.draw(_CHECKED, 2)
    start = setting.solve(fitted[: _FITTED // 2], risk=risk)
    for bandwidth in _BANDWIDTHS:
        for x, true in _refined(setting, setting.flat(start), fitted, checked, risk, bandwidth):
            if abs(true / risk - 1) < _RISK_MISSED_BY and setting.cost(x)[0] < start.cost:
                return setting.cost(x)[0]
    raise RuntimeError("No reference design was found.")


def _refined(
    setting: Setting,
    x: np.ndarray,
    fitted: np.ndarray,
    checked: np.ndarray,
    risk: float,
    bandwidth: float,
) -> Iterator[tuple[np.ndarray, float]]:
    """Yield designs with their true risks, each from the rows that are worst for the one before."""
    model = setting.matrices
    slopes = model.tensor @ np.r_[1, x]
    spread = (slopes[:, 1:] @ fitted[:5000].T).std(axis=1)
    varies = spread > 1e-7
    # A constraint that the design has made certain stays so.
    level = np.vstack([model.equalities, *model.tensor[~varies, 1:]])
    _, sizes, directions = np.linalg.svd(level[:, 1:])
    free = directions[np.count_nonzero(sizes > 1e-9) :].T
    limits = np.vstack([model.inequalities, model.tensor[~varies, 0]])
    limits = limits[np.abs(limits[:, 1:] @ free).max(axis=1, initial=0) > 1e-9]
    tensor, limit = model.tensor[varies] / spread[varies, None, None], risk
    for round in range(5):
        tail = fitted[np.argsort(-setting.scores(x, fitted))[: int(4 * risk * _FITTED)]]
        z = np.column_stack([np.ones(len(tail)), tail])
        near = tensor[(tensor @ np.r_[1, x] @ z.T).max(axis=1) > -1]
        x = _least_cost(setting, x, free, limits, near, z, limit * _FITTED, bandwidth)
        true = np.mean(setting.scores(x, checked) > 0)
        if not risk / 2 < true < 1.3 * risk:
            return
        if round:
            yield x, true
        limit *= risk / true


def _least_cost(
    setting: Setting,
    start: np.ndarray,
    free: np.ndarray,
    limits: np.ndarray,
    tensor: np.ndarray,
    z: np.ndarray,
    violations: float,
    bandwidth: float,
) -> np.ndarray:
    """Minimise from ``start`` along the ``free`` directions, with so many smoothed violations."""
    typical = np.r_[1, z[:, 1:].std(axis=0)][:, None]
    free = free / np.linalg.norm(tensor[:, :, 1:] @ free * typical, axis=1).max()
    unit = np.linalg.norm(setting.cost(start)[1] @ free)

    @cache
    def room(key: bytes) -> tuple[float, np.ndarray]:
        residuals = tensor @ np.r_[1, start + free @ np.frombuffer(key)] @ z.T
        worst = residuals.argmax(axis=0)
        soft = special.expit(residuals[worst, np.arange(len(z))] / bandwidth)
        weights = np.zeros(residuals.shape)
        weights[worst, np.arange(len(z))] = soft * (1 - soft) / bandwidth
        slope = np.tensordot(weights @ z, tensor, 2)[1:] @ free
        return np.log(violations / soft.sum()), -slope / soft.sum()

    def cost(y: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = setting.cost(start + free @ y)
        return (value - setting.cost(start)[0]) / unit, slope @ free / unit

    rate = {"fun": lambda y: room(y.tobytes())[0], "jac": lambda y: room(y.tobytes())[1]}
    hard = {
        "fun": lambda y: -limits @ np.r_[1, start + free @ y],
        "jac": lambda y: -limits[:, 1:] @ free,
    }
    constraints = [{"type": "ineq", **each} for each in (rate, hard)[: 1 + bool(len(limits))]]
    options = {"maxiter": 60, "ftol": 1e-5}
    found = optimize.minimize(
        cost,
        np.zeros(free.shape[1]),
        jac=True,
        method="SLSQP",
        constraints=constraints,
        options=options,
    )
    return start + free @ found.x


def most_discarded(setting: Setting, scenarios: np.ndarray, risk: float) -> float | None:
    """Return the cost after discarding as many as the bound allows, found in hindsight."""
    if (first := setting.solve(scenarios)).certificate.risk > risk:
        return None
    largest = int(rc.bounds.largest_k(len(scenarios), risk, BETA))
    discard = largest - first.certificate.k
    while discard > 0:
        result = setting.solve(scenarios, discard=discard)
        if result.certificate.risk <= risk:
            return result.cost
        discard -= max(1, result.certificate.k - largest)
    return first.cost


def _cases(words: list[str], sizes: tuple[int, ...]) -> Iterator[tuple[str, Setting, int, float]]:
    def chosen(default: object, every: object) -> list:
        return [each for each in every if str(each) in words] or list(default)

    full = "full" in words
    programs = chosen(SMALL | LARGE if full else SMALL, SMALL | LARGE)
    for program, noise in product(programs, chosen(NOISES, NOISES)):
        setting = Setting(program, noise)
        for risk, n in product(chosen(RISKS, RISKS), chosen(SIZES if full else sizes, SIZES)):
            yield f"{program}, {noise}", setting, n, risk


def _shares(setting: Setting, risk: float, plain: float, *costs: float) -> list[float]:
    """Return each excess cost as a share of the plain design's. Luck may take one below 1%."""
    best = best_cost(setting, risk)
    return [max((cost - best) / (plain - best), _LEAST_SHARE) for cost in costs]


def _table(title: str, header: list[str], rows: Iterator[list]) -> np.ndarray:
    kept: list[list] = []
    print_table(title, ["case", "n", "risk", *header], (kept.append(row) or row for row in rows))
    figures = np.array([row[3:] for row in kept], float)
    means = (
        f"{name} {geometric_mean(each):.3g}" for name, each in zip(header, figures.T, strict=True)
    )
    print(f"\nGeometric means over {len(kept)} cases: {', '.join(means)}.")
    return figures


def excess(words: list[str]) -> None:
    def rows() -> Iterator[list]:
        for name, setting, n, risk in _cases(words, SIZES[:2]):
            scenarios = setting.draw(n, 10)
            with suppress(SolverError):  # No design meets every scenario.
                if (discarded := most_discarded(setting, scenarios, risk)) is not None:
                    result = setting.solve(scenarios, risk=risk)
                    shares = _shares(setting, risk, result.plain_cost, result.cost, discarded)
                    yield [name, n, risk, *shares, shares[0] / shares[1]]

    figures = _table(
        "Excess cost, as a share of the plain design's (targets: 0.2; ratio 0.75, or better 0.5)",
        ["risk=", "discard=", "ratio"],
        rows(),
    )
    behind = np.max(figures[:, 0] - figures[:, 1])
    print(f"Furthest behind discarding: {behind:.2f} of the plain excess (target: 0.1).")


def validated(setting: Setting, held: np.ndarray, risk: float, designs: Iterator) -> float | None:
    """Return the cost of the last design, from safe to bold, that the ``held`` rows certify."""
    cost = None
    for x in designs:
        failures = np.count_nonzero(setting.scores(x, held) > 1e-6)
        if rc.bounds.holdout(failures, len(held), BETA) > risk:
            break
        cost = setting.cost(x)[0]
    return cost


def _sampled_program(setting: Setting, scenarios: np.ndarray) -> tuple:
    """Return variables, objective, hard constraints, and residuals in units of their spread."""
    model = setting.matrices
    x = cp.Variable(model.size)
    one = cp.hstack([np.ones(1), x])
    cost = model.linear @ x
    if model.hessian is not None:
        cost += cp.quad_form(x, cp.psd_wrap(model.hessian)) / 2
    hard = [
        rows @ one <= 0
        for rows in (model.inequalities, model.equalities, -model.equalities)
        if len(rows)
    ]
    z = np.column_stack([np.ones(len(scenarios)), scenarios])
    plain = model.tensor @ np.r_[1, setting.flat(setting.solve(scenarios))] @ z.T
    spread = plain.std(axis=1)
    scale = np.where(spread > 1e-7, spread, 1e-3 * spread.max())
    residuals = [z @ matrix / unit @ one for matrix, unit in zip(model.tensor, scale, strict=True)]
    return x, cp.Minimize(cost), hard, residuals


def by_cvar(setting: Setting, scenarios: np.ndarray, risk: float) -> Iterator[np.ndarray]:
    """Yield the designs of the CVaR approximation, for ever wider tails."""
    x, objective, hard, residuals = _sampled_program(setting, scenarios)
    threshold, over, tail = cp.Variable(), cp.Variable(len(scenarios), nonneg=True), cp.Parameter()
    limits = [each <= threshold + over for each in residuals]
    problem = cp.Problem(objective, [*hard, *limits, tail * threshold + cp.mean(over) <= 0])
    for tail.value in risk * np.geomspace(0.05, 6, 16):
        problem.solve(cp.CLARABEL)
        yield x.value


def by_big_m(setting: Setting, scenarios: np.ndarray, risk: float) -> Iterator[np.ndarray]:
    """Yield the designs of the sample average program, with ever more scenarios violated."""
    x, objective, hard, residuals = _sampled_program(setting, scenarios)
    violated, allowed = cp.Variable(len(scenarios), boolean=True), cp.Parameter()
    limits = [each <= _BIG_M * violated for each in residuals]
    problem = cp.Problem(objective, [*hard, *limits, cp.sum(violated) <= allowed])
    for allowed.value in np.unique(np.rint(np.linspace(0, risk * len(scenarios), 9))):
        with warnings.catch_warnings(action="ignore"):  # Its best design so far is used.
            problem.solve(cp.HIGHS, time_limit=_SECONDS_FOR_BIG_M)
        if x.value is not None:
            yield x.value


def splits(words: list[str]) -> None:
    def rows() -> Iterator[list]:
        chosen = words if set(words) & set(SMALL | LARGE) else [*words, "dense", "transport"]
        for name, setting, n, risk in _cases([*chosen, "0.05"], (2000,)):
            scenarios = setting.draw(n, 10)
            fitted, held = np.split(scenarios, 2)
            costs = [
                validated(setting, held, risk, designs(setting, fitted, risk))
                for designs in (by_cvar, by_big_m)
            ]
            if None not in costs:
                result = setting.solve(scenarios, risk=risk)
                yield [
                    name,
                    n,
                    risk,
                    *_shares(setting, risk, result.plain_cost, result.cost, *costs),
                ]

    _table(
        "Excess cost against programs that are fitted on one half and validated on the other",
        ["risk=", "CVaR", "big-M"],
        rows(),
    )


def speed(words: list[str]) -> None:
    def rows() -> Iterator[list]:
        for name, setting, n, risk in _cases([*words, "gaussian"], SIZES):
            solve = partial(setting.solve, setting.draw(n, 10))
            with suppress(SolverError, TargetError):
                plain, ours = seconds(solve), seconds(partial(solve, risk=risk), budget=0.5)
                yield [name, n, risk, plain, ours, ours / plain]

    figures = _table(
        "Time (target: at most 20 plain solves)", ["plain, s", "risk=, s", "ratio"], rows()
    )
    print(f"Largest ratio: {figures[:, 2].max():.3g}.")


def _timed(work: Callable[[], float]) -> tuple[float, float]:
    """Return the least CPU time of up to three runs within a second, and the result."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 1:
        started, result = time.process_time(), work()
        times.append(time.process_time() - started)
    return min(times), result


def _solve_job(job: risk_programs.Job, **options: object) -> float:
    return rc.scenario.solve(job.objective, job.uncertain, job.scenarios, job.hard, **options).cost


def by_hand(words: list[str]) -> None:
    for title, jobs in (
        ("tuned on", risk_programs.TUNED),
        ("kept aside", risk_programs.KEPT_ASIDE),
    ):
        rows = []
        for name in [name for name in jobs if name in words or not set(words) - set(PARTS)]:
            job = jobs[name]()
            ours, cost = _timed(partial(_solve_job, job, risk=job.risk))
            theirs, baseline = _timed(job.by_hand)
            more = 100 * job.sign * (cost - baseline) / abs(baseline)
            rows.append([name, theirs, ours, theirs / ours, more])
        if rows:
            print_table(
                f"Against a few lines by hand: programs {title} (targets: 3 times as fast, at most "
                "0.1 s slower, at most 0.5% costlier)",
                ["program", "by hand, s", "risk=, s", "times as fast", "cost, % more"],
                rows,
            )
            print(f"\nGeometric mean: {geometric_mean(row[3] for row in rows):.3g} times as fast.")


def plain(words: list[str]) -> None:
    def rows() -> Iterator[list]:
        for make in (risk_programs.commitment, risk_programs.commitment_two_stage):
            job = make()
            (ours, cost), (theirs, own) = map(_timed, (partial(_solve_job, job), job.plain_by_hand))
            yield [make.__name__, theirs, ours, cost / own]

    header = ["program", "by hand, s", "riskcert, s", "ratio of costs"]
    print_table("Plain solves with integers (target: the time by hand)", header, rows())


PARTS = {part.__name__: part for part in (excess, splits, speed, by_hand, plain)}

if __name__ == "__main__":
    for name in [word for word in sys.argv[1:] if word in PARTS] or PARTS:
        PARTS[name](sys.argv[1:])
