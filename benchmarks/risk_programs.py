"""Programs of many kinds for a target risk, each with the few lines that a user would write.

`TUNED` shaped the library's rules of thumb. `KEPT_ASIDE` was first run after they were fixed.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy.stats import binom

from benchmarks import problems

RISK, BETA = 0.05, 0.01
TAILS = (0.2, 0.15, 0.1, 0.07, 0.05)


@dataclass
class Job:
    """A program with its scenarios.

    Attributes:
        uncertain: Maps a batch to constraints ``a <= b``, whose first axis is the scenario.
        own_baseline: Returns a cost, where the job has a better way by hand than `by_cvar`.
        second_stage: For two stages, maps a batch and each scenario's slack to constraints.
        plain_by_hand: Returns the cost of meeting every scenario, as an expert would find it.
    """

    objective: object
    uncertain: Callable
    hard: list
    scenarios: object
    risk: object = RISK
    own_baseline: Callable | None = None
    second_stage: Callable | None = None
    plain_by_hand: Callable | None = None

    @property
    def sign(self) -> int:
        objective = self.objective
        objective = objective(self.scenarios[:2]) if callable(objective) else objective
        return -1 if isinstance(objective, cp.Maximize) else 1

    def by_hand(self) -> float:
        return self.own_baseline() if self.own_baseline else by_cvar(self)


def solve(objective: object, constraints: list, gap: float = 0.01) -> float:
    problem = cp.Problem(objective, constraints)
    if problem.is_lp():
        return problem.solve(cp.HIGHS, mip_rel_gap=gap)
    if problem.is_mixed_integer():
        return problem.solve(cp.SCIP, scip_params={"limits/gap": gap})
    return problem.solve(cp.CLARABEL)


def passes(failures: int, count: int, designs: int = len(TAILS)) -> bool:
    return binom.cdf(failures, count, RISK) <= BETA / designs


def by_cvar(job: Job) -> float:
    """Return the cost of the cheapest of five CVaR designs that passes a hold-out, or NaN."""
    fitted, held = np.split(job.scenarios, [len(job.scenarios) // 4])
    objective = job.objective(fitted) if callable(job.objective) else job.objective
    threshold, excess, costs = cp.Variable(), cp.Variable(len(fitted), nonneg=True), []
    if job.second_stage:
        limits = job.second_stage(fitted, threshold + excess)
    else:
        limits = [threshold + excess >= each.expr.T for each in job.uncertain(fitted)]
    for tail in TAILS:
        cost = solve(objective, [*job.hard, *limits, threshold + cp.mean(excess) / tail <= 0])
        if np.isfinite(cost) and passes(_count_failures(job, held), len(held)):
            costs.append(cost)
    return job.sign * min((job.sign * cost for cost in costs), default=np.nan)


def _count_failures(job: Job, held: np.ndarray) -> int:
    if job.second_stage:
        short = cp.Variable(len(held), nonneg=True)
        solve(cp.Minimize(cp.sum(short)), job.second_stage(held, short, fixed=True))
        return int(np.sum(short.value > 1e-6))
    residuals = [each.expr.value.reshape(len(held), -1) for each in job.uncertain(held)]
    return int(np.sum(np.hstack(residuals).max(axis=1) > 1e-6))


def _of_case(case: problems.Case, count: int = 2000) -> Job:
    scenarios = case.draw(np.random.default_rng(1), count)
    return Job(case.objective, case.uncertain, case.hard, scenarios)


def _correlated(rng: np.random.Generator, count: int, hours: int) -> np.ndarray:
    lags = abs(np.subtract.outer(range(hours), range(hours)))
    return rng.standard_t(6, (count, hours)) @ np.linalg.cholesky(0.8**lags).T


def growth_portfolio() -> Job:
    """The mean logarithm of wealth over a batch, with a floor on wealth."""
    returns = 1 + np.random.default_rng(0).normal(0.01, 0.06, (3000, 5))
    w = cp.Variable(5, nonneg=True)
    return Job(
        lambda r: cp.Maximize(cp.mean(cp.log(r @ w))),
        lambda r: [r @ w >= 0.95],
        [cp.sum(w) == 1],
        returns,
    )


def line_outages() -> Job:
    """Dispatch on the RTS-24 network, under a random line outage and load errors."""
    from pypower.api import case24_ieee_rts, ext2int, makePTDF

    case, rng = ext2int(case24_ieee_rts()), np.random.default_rng(0)
    bus, gen, lines = case["bus"], case["gen"], case["branch"]
    load, rating, price = bus[:, 2], 0.8 * lines[:, 5], case["gencost"][:, 5] + 1
    shifts = [makePTDF(100, bus, lines)]
    for out in np.delete(np.arange(len(lines)), 10):  # Line 10 is a generator's only link.
        rest = lines.copy()
        rest[out, 10] = 0
        shifts.append(makePTDF(100, bus, rest))
    shifts = np.array(shifts)
    outages = np.where(rng.random(2000) < 0.7, 0, rng.integers(1, len(shifts), 2000))
    scenarios = {"out": outages, "err": rng.normal(0, 0.03, (2000, 24)) * load}
    power = cp.Variable(len(gen), bounds=[0, gen[:, 8]])
    hard = [cp.sum(power) == load.sum()]

    def flows(z: dict) -> tuple[np.ndarray, np.ndarray]:
        shift = shifts[z["out"]]
        return shift[:, :, gen[:, 0].astype(int)], np.einsum("nlb,nb->nl", shift, load + z["err"])

    def secure(z: dict) -> list:
        slopes, offsets = flows(z)
        return [cp.abs(slopes @ power - offsets) <= rating]

    def by_penalties() -> float:
        (slopes, offsets), costs = flows(scenarios), [np.nan]
        for penalty in (0.5, 1, 2, 5, 20):
            given = np.eye(1, 500 * len(lines), dtype=bool).reshape(500, -1)
            while True:
                slack, (row, line) = cp.Variable(500, nonneg=True), np.nonzero(given)
                flow = cp.abs(slopes[row, line] @ power - offsets[row, line])
                cost = cp.Minimize(price @ power + penalty * cp.sum(slack))
                solve(cost, [*hard, flow <= rating[line] - 2 + slack[row]])
                over = abs(slopes @ power.value - offsets) - rating
                if not np.any(new := (over[:500] > -2 + 1e-6) & ~given):
                    break
                given |= new
            if passes(np.sum(over[500:].max(axis=1) > 1e-7), 1500):
                costs.append(price @ power.value)
        return np.nanmin(costs)

    return Job(cp.Minimize(price @ power), secure, hard, scenarios, own_baseline=by_penalties)


_HOURS, _UNITS = 24, 6
_MOST = np.array([200, 150, 100, 80, 60, 50.0])[:, None]
_RUNNING = np.array([400, 300, 200, 120, 80, 50.0])
_LOAD = 330 + 110 * np.sin((np.arange(_HOURS) - 9) * np.pi / 12)


def commitment() -> Job:
    """Six units and a battery over a day, which share the load's error by an affine policy."""
    errors = 10 * _correlated(np.random.default_rng(1), 44_000, _HOURS)[40_000:]
    fuel, shape = np.array([18, 22, 28, 35, 48, 60.0]), (_UNITS, _HOURS)
    on, power = cp.Variable(shape, boolean=True), cp.Variable(shape)
    battery, own_share = cp.Variable(_HOURS), cp.Variable(_HOURS, nonneg=True)
    start, share, up, down = (cp.Variable(shape, nonneg=True) for _ in range(4))
    hourly = fuel @ power + _RUNNING @ on + 3 * _RUNNING @ start + 0.25 * fuel @ (up + down)
    cost = cp.Minimize(cp.sum(hourly))
    hard = [
        power + up <= cp.multiply(_MOST, on),
        power - down >= cp.multiply(0.3 * _MOST, on),
        start[:, 1:] >= cp.diff(on, axis=1),
        cp.abs(cp.diff(power, axis=1)) <= 0.5 * _MOST,
        cp.sum(power, axis=0) + battery == _LOAD,
        cp.sum(share, axis=0) + own_share == 1,
        cp.sum(battery) == 0,
    ]

    def charge(e: np.ndarray) -> list:
        level = 100 - cp.cumsum(battery + cp.multiply(e, own_share), axis=1)
        return [level >= 0, level <= 200]

    def secure(e: np.ndarray) -> list:
        moves = [cp.multiply(e, share[unit]) for unit in range(_UNITS)]
        return [
            *(move <= up[unit] for unit, move in enumerate(moves)),
            *(-move <= down[unit] for unit, move in enumerate(moves)),
            cp.abs(battery + cp.multiply(e, own_share)) <= 40,
            *charge(e),
        ]

    def meet_all(e: np.ndarray) -> float:
        """Bound each hour by its extremes, and add the days that overrun the battery."""
        box = secure(np.array([e.max(axis=0), e.min(axis=0)]))[:-2]
        days = {*e.cumsum(axis=1).argmax(axis=0), *e.cumsum(axis=1).argmin(axis=0)}
        while True:
            value = solve(cost, [*hard, *box, *charge(e[sorted(days)])], gap=1e-4)
            over = abs((battery.value + e * own_share.value).cumsum(axis=1)) - 100
            if not (new := set(over.argmax(axis=0)[over.max(axis=0) > 1e-6])):
                return value
            days |= new

    def by_stretching() -> float:
        best = np.nan
        for stretch in (1.1, 1.05, 1, 0.95, 0.9, 0.85, 0.8):
            value = meet_all(stretch * errors[:1000])
            if not passes(_count_failures(job, errors[1000:]), 3000, designs=1):
                break
            best = value
        return best

    job = Job(cost, secure, hard, errors, own_baseline=by_stretching)
    job.plain_by_hand = lambda: meet_all(errors)
    return job


def commitment_two_stage() -> Job:
    """Commit the units now, and dispatch them within their ramps once the load is known."""
    loads = _LOAD + 15 * _correlated(np.random.default_rng(1), 1000, _HOURS)
    on = cp.Variable((_UNITS, _HOURS), boolean=True)
    start = cp.Variable((_UNITS, _HOURS - 1), nonneg=True)
    cost = cp.Minimize(cp.sum(_RUNNING @ on) + cp.sum(3 * _RUNNING @ start))
    hard = [start >= cp.diff(on, axis=1)]

    def within_limits(count: int, running: object) -> tuple[cp.Expression, list]:
        power = cp.Variable((count, _UNITS, _HOURS), nonneg=True)
        return cp.sum(power, axis=1), [
            power <= cp.multiply(_MOST, running),
            power >= cp.multiply(0.3 * _MOST, running),
            cp.abs(power[:, :, 1:] - power[:, :, :-1]) <= 0.55 * _MOST,
        ]

    def dispatch(load: np.ndarray) -> list:
        total, limits = within_limits(len(load), on)
        return [total == load, *limits]

    def shortfalls(load: np.ndarray) -> np.ndarray:
        (total, limits), short = within_limits(len(load), on.value), cp.Variable(len(load))
        solve(cp.Minimize(cp.sum(short)), [*limits, short >= cp.abs(total - load).T])
        return short.value

    def meet_all(load: np.ndarray) -> float:
        """Bound each hour's capacity by its extremes, and add the days that the ramps fail."""
        capacity, days = _MOST[:, 0] @ on, []
        hourly = [capacity >= load.max(axis=0), 0.3 * capacity <= load.min(axis=0)]
        while True:
            value = solve(cost, [*hard, *hourly, *(dispatch(load[days]) if days else [])], 1e-4)
            if (short := shortfalls(load)).max() < 1e-6:
                return value
            days.append(short.argmax())

    def by_stretching() -> float:
        best, mean = np.nan, loads[:250].mean(axis=0)
        for stretch in (1.3, 1.15, 1, 0.9, 0.8):
            value = meet_all(mean + stretch * (loads[:250] - mean))
            if not passes(np.sum(shortfalls(loads[250:]) > 1e-6), 750, designs=1):
                break
            best = value
        return best

    job = Job(cost, dispatch, hard, loads, own_baseline=by_stretching)
    job.plain_by_hand = lambda: meet_all(loads)
    return job


def knapsack(items: int = 30, sacks: int = 1, seed: int = 0) -> Job:
    """Items of uncertain sizes, in one or several dimensions."""
    rng = np.random.default_rng(seed)
    size, spread = rng.uniform(5, 30, (sacks, items)), rng.uniform(0.05, 0.4, items)
    value, taken = (
        size.mean(axis=0) * rng.uniform(0.7, 1.5, items),
        cp.Variable(items, boolean=True),
    )
    sizes = size * rng.lognormal(0, spread, (2000, sacks, items))
    return Job(
        cp.Maximize(value @ taken),
        lambda z: [z[:, sack] @ taken <= 0.45 * size[sack].sum() for sack in range(sacks)],
        [],
        sizes,
    )


def lot_sizing(periods: int = 20) -> Job:
    """Production with set-up costs, which must keep up with the demand so far."""
    rng = np.random.default_rng(0)
    mean = rng.uniform(30, 90, periods)
    made, set_up = cp.Variable(periods, nonneg=True), cp.Variable(periods, boolean=True)
    cost = 250 * cp.sum(set_up) + cp.sum(cp.cumsum(made) - mean.cumsum()) + 2 * cp.sum(made)
    return Job(
        cp.Minimize(cost),
        lambda demand: [demand.cumsum(axis=1) <= cp.cumsum(made)],
        [made <= 400 * set_up],
        rng.gamma(16, mean / 16, (2000, periods)),
    )


def many_products(products: int = 30) -> Job:
    """Each product has a risk of its own, which an order statistic meets."""
    rng, stock = np.random.default_rng(0), cp.Variable(products)
    demand = rng.lognormal(3, rng.uniform(0.1, 0.9, products), (3000, products))
    rank = int(binom.ppf(BETA / products, len(demand), RISK))
    return Job(
        cp.Minimize(cp.sum(stock)),
        lambda d: {f"p{at}": d[:, at] <= stock[at] for at in range(products)},
        [],
        demand,
        risk={f"p{at}": RISK for at in range(products)},
        own_baseline=lambda: solve(
            cp.Minimize(cp.sum(stock)), [stock >= np.sort(demand, axis=0)[-rank]]
        ),
    )


def _supply(uses: np.ndarray, serves: np.ndarray, price: np.ndarray, demand: np.ndarray) -> Job:
    """Buy resources now. Later, activities that use them must serve the demand."""
    bought = cp.Variable(len(price))

    def second_stage(d: np.ndarray, short: object, fixed: bool = False) -> list:
        done = cp.Variable((len(d), len(uses)), nonneg=True)
        limit = np.maximum(bought.value, 0) if fixed else bought
        return [d - done @ serves <= cp.reshape(short, (-1, 1), order="C"), done @ uses <= limit]

    objective, hard = cp.Minimize(price @ bought), [bought >= 0]
    return Job(
        objective,
        lambda d: second_stage(d, np.zeros(len(d))),
        hard,
        demand,
        second_stage=second_stage,
    )


def depots() -> Job:
    """Build six depots. Each of twelve towns draws on its two nearest."""
    rng = np.random.default_rng(0)
    distance = np.linalg.norm(rng.random((6, 1, 2)) - rng.random((12, 2)), axis=2)
    links = np.argwhere(distance <= np.sort(distance, axis=0)[1])
    demand = np.exp(rng.uniform(0, 2, 12) + rng.uniform(0.1, 0.5, 12) * _correlated(rng, 2000, 12))
    return _supply(np.eye(6)[links[:, 0]], np.eye(12)[links[:, 1]], np.linspace(1, 2, 6), demand)


def flexible_plants() -> Job:
    """Eight plants in a chain, each of which can make two neighbouring products."""
    rng, plant = np.random.default_rng(2), np.repeat(np.arange(8), 2)
    serves = np.eye(8)[(plant + np.tile([0, 1], 8)) % 8] * np.tile([1, 0.8], 8)[:, None]
    return _supply(np.eye(8)[plant], serves, rng.uniform(1, 2, 8), rng.gamma(6, 10, (2000, 8)))


def blending() -> Job:
    """The cheapest feed, whose ingredients hold uncertain amounts of five nutrients."""
    rng, mix = np.random.default_rng(3), cp.Variable(12, nonneg=True)
    content = rng.uniform(1, 10, (5, 12))
    drawn = content * rng.lognormal(0, rng.uniform(0.05, 0.3, 12), (2000, 5, 12))
    cost = cp.Minimize(content.mean(axis=0) * rng.uniform(0.8, 1.2, 12) @ mix)
    return Job(cost, lambda z: [z[:, at] @ mix >= 5 for at in range(5)], [], drawn)


def bandwidth() -> Job:
    """Fair rates, by the sum of their logarithms, on links whose capacity fades."""
    rng, rate = np.random.default_rng(4), cp.Variable(20)
    routes = (rng.random((10, 20)) < 0.25) | np.eye(10, dtype=bool)[:, np.arange(20) % 10]
    capacity = rng.uniform(50, 150, 10) * rng.beta(8, 2, (3000, 10))
    return Job(cp.Maximize(cp.sum(cp.log(rate))), lambda z: [routes @ rate <= z], [], capacity)


def enclosing_ball() -> Job:
    """The smallest ball around skewed points: a cone for each scenario."""
    centre, radius = cp.Variable(4), cp.Variable()
    points = np.random.default_rng(5).gamma(4, [1, 1, 2, 0.5], (2000, 4))
    return Job(cp.Minimize(radius), lambda z: [cp.norm(z - centre, axis=1) <= radius], [], points)


def markowitz() -> Job:
    """Return less a conic measure of risk, for 25 assets with heavy tails and a floor on loss."""
    rng, w = np.random.default_rng(6), cp.Variable(25, nonneg=True)
    mean, loads = rng.uniform(0, 0.03, 25), rng.normal(0.02, 0.01, (3, 25))
    returns = mean + rng.standard_t(5, (3000, 3)) @ loads + rng.normal(0, 2 * mean, (3000, 25))
    objective = cp.Maximize(1 + mean @ w - 0.05 * cp.norm(loads @ w))
    return Job(objective, lambda r: [r @ w >= -0.04], [cp.sum(w) <= 1], returns)


def shifts() -> Job:
    """Whole numbers of staff on eight-hour shifts, against calls that come in whole numbers."""
    rng, staff = np.random.default_rng(7), cp.Variable(24, integer=True)
    covers = (np.subtract.outer(range(24), range(24)) % 24 < 8).astype(float)
    calls = rng.poisson(_LOAD / 8 * rng.gamma(50, 1 / 50, (2000, 1)))
    cost = cp.Minimize(rng.uniform(1, 1.5, 24) @ staff)
    return Job(cost, lambda z: [z <= covers @ staff], [staff >= 0], calls)


def reservoir() -> Job:
    """Releases of water over a year, at a quadratic cost, between a floor and a spill."""
    rng, release = np.random.default_rng(8), cp.Variable(12, bounds=[0, 90])
    inflow = (50 + 25 * np.cos(np.arange(12) / 2)) * np.exp(0.08 * _correlated(rng, 3000, 12))

    def levels(z: np.ndarray) -> list:
        stored = 150 + z.cumsum(axis=1) - cp.cumsum(release)
        return [stored >= 20, stored <= 400]

    return Job(cp.Minimize(cp.sum_squares(release - 70)), levels, [], inflow)


TUNED: dict[str, Callable[[], Job]] = {
    "growth": growth_portfolio,
    "outages": line_outages,
    "commitment": commitment,
    "two-stage-commitment": commitment_two_stage,
    "knapsack": knapsack,
    "lot-sizing": lot_sizing,
    "products": many_products,
    "depots": depots,
    "ball": enclosing_ball,
    "grid30": lambda: _of_case(problems.power_flow("case30", 5)),
    "control": lambda: _of_case(problems.predictive_control(feedback=False, noise=0.07)),
    "dense": lambda: _of_case(problems.dense(10)),
    "transport": lambda: _of_case(problems.transport(4, 12)),
}
KEPT_ASIDE: dict[str, Callable[[], Job]] = {
    "plants": flexible_plants,
    "blending": blending,
    "bandwidth": bandwidth,
    "markowitz": markowitz,
    "shifts": shifts,
    "reservoir": reservoir,
    "three-sacks": lambda: knapsack(20, sacks=3, seed=9),
    "opening": lambda: _of_case(problems.transport(6, 15, opening=True)),
}
