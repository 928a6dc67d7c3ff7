"""Models drawn from CVXPY's atoms, attributes and scales, against a plain solve of all rows."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest

import riskcert as rc
from riskcert.errors import SolverError
from riskcert.scenario import driver
from riskcert.scenario.search.outcome import Declined

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(backend|not DPP|inaccurate)", "ignore::FutureWarning"
)

D, N = 4, 60
SEEDS = range(int(os.environ.get("RANDOM_MODELS", "48")))
ATTRIBUTES = [{}, {}, {"nonneg": True}, {"bounds": [-1, 2]}, {"integer": True}]
COSTS = [
    lambda x, c: c @ x,
    lambda x, c: cp.sum_squares(x - 3 * c),
    lambda x, c: c @ x + 0.2 * cp.norm1(x),
    lambda x, c: c @ x + cp.square(x[0]),
    lambda x, c: cp.norm(x - 3 * c),
    lambda x, c: cp.max(cp.hstack([c @ x, x[1] - 2])),
]
# The design 0 meets each of these, and M is a fixed matrix.
RULES = [
    lambda z, x, M: z @ x <= 3,
    lambda z, x, M: cp.abs(z @ M - x[:3]) <= 9,
    lambda z, x, M: cp.maximum(z @ x, -2 * z[:, 0] * x[1], x[2] - 1) <= 4,
    lambda z, x, M: cp.norm(cp.multiply(z, x[None, :]), "inf", axis=1) <= 5,
    lambda z, x, M: cp.min(x - z, axis=1) >= -6,
    lambda z, x, M: cp.pos(z @ x - 1) + cp.abs(x[0] + z[:, 1]) / 2 <= 5,
    lambda z, x, M: cp.cumsum(cp.multiply(z, x[None, :]), axis=1) <= 4,
    lambda z, x, M: cp.outer(z[:, 0], x) @ M + z[:, :3] >= -12,
    lambda z, x, M: cp.vstack([z @ x, z[:, ::-1] @ x - x[0]]).T <= 3,
    lambda z, x, M: cp.sum(cp.multiply(z**2, x[None, :]), axis=1) <= 9,
    lambda z, x, M: np.clip(z, -1, 1) @ x <= 2,
    lambda z, x, M: 0 * z[:, 0] + cp.sum(x) <= 1,
    lambda z, x, M: cp.norm1(z - x, axis=1) <= 14,
    lambda z, x, M: cp.norm(z - x, axis=1) <= 7,
    lambda z, x, M: [row @ x <= 3 for row in z],
]


@dataclass
class Drawn:
    z: np.ndarray
    model: Callable
    attributes: dict
    rules: list
    is_discrete: bool
    unit: float
    weight: float
    idle: float
    penalty: float | None

    def solve(self, z, penalty):
        """Return the result in awkward units, and its design in plain ones."""
        scaled = cp.Variable(D, **self.attributes)
        objective, uncertain, hard = self.model(scaled / self.unit, self.weight)
        hard = [*hard, scaled <= self.idle * self.unit]
        result = rc.scenario.solve(objective, uncertain, z, hard, penalty=penalty, independent=True)
        return result, scaled.value / self.unit


def draw(seed):
    rng = np.random.default_rng(seed)

    def one_of(choices):
        return choices[rng.integers(len(choices))]

    z, c, M = rng.normal(size=(N, D)), rng.normal(size=D), rng.normal(size=(D, 3))
    z = one_of([z, z, z.round()])
    attributes, cost = one_of(ATTRIBUTES), one_of(COSTS)
    rules = [RULES[seed % len(RULES)], one_of(RULES[:-1])][: 1 if seed % len(RULES) == 14 else 2]
    is_whole, has_set = "integer" in attributes, not attributes and seed % 4 == 0
    unit = 1.0 if attributes.keys() - {"nonneg"} or has_set else one_of([1, 1e-5, 1e5])
    weight, idle = one_of([1, 1e-9, 1e6]), one_of([1e3, 1e12, 1e30])
    penalty = None if is_whole or has_set else one_of([None, None, 0.3])
    if is_whole or has_set:
        cost, rules = one_of(COSTS[::2][:2]), [each for each in rules if each is not RULES[13]]

    def model(x, weight):
        hard = [weight * cp.sum(cp.abs(x)) <= weight * 20]
        hard += [cp.FiniteSet(x[0], [-1.5, 0, 0.7])] * has_set
        return cp.Minimize(cost(x, c)), lambda z: [rule(z, x, M) for rule in rules], hard

    return Drawn(z, model, attributes, rules, is_whole or has_set, unit, weight, idle, penalty)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_cost_is_that_of_a_plain_solve_and_the_design_is_feasible(seed):
    drawn = draw(seed)
    z, penalty, rules = drawn.z, drawn.penalty, drawn.rules
    result, design = drawn.solve(z, penalty)

    plain, slack = cp.Variable(D, **drawn.attributes), cp.Variable(N, nonneg=True)
    objective, uncertain, hard = drawn.model(plain, 1)
    made = [each for part in uncertain(z) for each in (part if isinstance(part, list) else [part])]
    rows = cp.hstack([cp.reshape(each.expr, (-1, each.size // N or 1), "C") for each in made])
    rows = cp.reshape(rows, (N, -1), "C")
    paid = [slack == 0] if penalty is None else []
    total = cp.Minimize(objective.expr + (penalty or 0) * cp.sum(slack))
    whole = cp.Problem(total, [*hard, *paid, rows <= slack[:, None]])
    optimum = whole.solve(cp.SCIP if drawn.is_discrete else cp.CLARABEL)
    if penalty is None or RULES[11] not in rules:  # That one is the same in all rows, and so hard.
        assert result.objective == pytest.approx(optimum, rel=1e-5, abs=1e-5)
    plain.save_value(design)
    assert max(np.max(each.violation()) for each in hard) <= 1e-6
    assert set(np.flatnonzero(rows.value.max(axis=1) > 1e-6)) <= set(result.violated)
    assert penalty or not result.violated


class Only:
    """Lets the driver use one search alone, and notes whether that took the program on."""

    def __init__(self, search):
        self.name, self.counts_picks = search.name, search.counts_picks
        self._search, self.accepted = search, False

    def accepts(self, program):
        self.accepted = self._search.accepts(program)
        return self.accepted

    def solve(self, *arguments):
        outcome = self._search.solve(*arguments)
        self.accepted = not isinstance(outcome, Declined)
        return outcome


def by_every_search(solve, z, monkeypatch):
    """Return what ``solve`` gives by each search that accepts the program, in both precisions."""
    found = {}
    for search in driver.SEARCHES:
        for dtype in ("float64", "float32"):
            with monkeypatch.context() as patched:
                patched.setattr(driver, "SEARCHES", [only := Only(search)])
                try:
                    found[search.name, dtype] = solve(z.astype(dtype))
                except SolverError:
                    if only.accepted:
                        raise
    return found


@pytest.mark.parametrize("penalty", [None, 0.3])
@pytest.mark.parametrize(
    "seed",
    [pytest.param(seed, marks=[pytest.mark.slow] if seed % 4 != 3 else []) for seed in SEEDS[:16]]
    + [*SEEDS[48:]],
)
def test_every_search_gives_the_same_design_in_both_precisions(seed, penalty, monkeypatch):
    drawn = draw(seed)
    z = np.round(16 * drawn.z[:30]) / 16  # Single precision holds these, and their squares.
    found = by_every_search(lambda z: drawn.solve(z, penalty), z, monkeypatch)
    assert len(found) >= (2 if drawn.is_discrete else 4)
    (first, design), *_ = found.values()
    for route, (result, other) in found.items():
        assert result.objective == pytest.approx(first.objective, rel=1e-5, abs=1e-5), route
        if not drawn.is_discrete:  # With integers there is no tie-break.
            assert other == pytest.approx(design, abs=2e-3), route


@pytest.mark.parametrize("options", [{}, {"solver": "CLARABEL"}, {"solver": "SCIPY"}])
@pytest.mark.parametrize("limit", [5.0, 0.1])
def test_a_row_that_every_scenario_has_is_hard_in_every_search(limit, options, monkeypatch):
    z = np.random.default_rng(0).normal(size=(200, 1)).round(3).astype("float32")

    def solve(z):
        x = cp.Variable(2)
        # Buying slack for all 200 scenarios would cost less than meeting the second row.
        result = rc.scenario.solve(
            cp.Minimize(cp.sum(x)),
            lambda z: [z[:, 0] <= x[0], 0 * z[:, 0] + limit <= x[1]],
            z,
            [x >= -10],
            penalty=0.0075,
            **options,
        )
        return x.value, result.certificate.k

    found = by_every_search(solve, z, monkeypatch)
    # At a price of 0.0075 it pays to violate 133 scenarios, and no more.
    for route, (design, _) in found.items():
        assert design == pytest.approx([np.sort(z[:, 0])[-134], limit], abs=1e-6), route
    if not options:
        assert found["rows from matrices", "float64"][1] == 134
        assert found["rows from the callable", "float32"][1] == 134


def test_a_row_that_only_made_up_scenarios_share_is_not_hard_and_that_choice_is_paid_for():
    x = cp.Variable()
    years = np.random.default_rng(0).uniform(1990, 2020, 300).round(3)

    def needs(year):
        return [np.where(np.abs(year - 2005) < 16, year / 1000, 50.0) <= x]

    result = rc.scenario.solve(cp.Minimize(x), needs, years, [x >= 0], penalty=2.0)
    assert x.value == pytest.approx(years.max() / 1000)
    assert (result.certificate.method, result.certificate.shares) == ("scenario-picks", 4 * 300)
