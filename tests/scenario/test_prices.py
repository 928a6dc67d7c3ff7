"""Prices against finite differences of the whole program, solved by plain CVXPY."""

import pickle

import cvxpy as cp
import numpy as np
import pytest

import riskcert as rc
from riskcert.errors import InputError
from riskcert.scenario import prices as pricing

WIND = np.random.default_rng(0).normal(0, 8, 3000).round(6)
STEP = 1e-3


def dispatch(is_integer=False):
    p, on = cp.Variable(2, nonneg=True), cp.Variable(2, boolean=True)
    hard = {"balance": cp.sum(p) == 150} | ({"committed": p <= 100 * on} if is_integer else {})
    cost = cp.Minimize([20, 30] @ p + (7 * cp.sum(on) if is_integer else 0))
    return cost, lambda w: {"line": p[0] + w <= 110, "floor": p[1] - w >= 0}, hard


@pytest.mark.parametrize("is_integer", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"risk": 0.05}, {"discard": 5}, {"penalty": 1.5}, {"solver": "SCIP"}], ids=str
)
def test_a_congested_line_costs_the_gap_between_two_generators(options, is_integer):
    cost, limits, hard = dispatch(is_integer)
    prices = rc.scenario.solve(cost, limits, WIND[:800], hard, **options).prices
    assert dict(prices) == pytest.approx({"line": 10, "floor": 0})
    assert prices["balance"] == prices[hard["balance"]] == pytest.approx(-30)
    assert prices.binding == pytest.approx({"balance": -30, "line": 10})
    assert ("has no certificate" in prices.note) == ("risk" in options)
    assert ("integer" in prices.note) == is_integer
    assert prices.note in repr(prices)


def slopes(solve, shape):
    """Central differences of ``solve(tightening)``."""
    found = np.empty(shape)
    for entry in np.ndindex(shape):
        step = np.zeros(shape)
        step[entry] = STEP
        found[entry] = (solve(step) - solve(-step)) / (2 * STEP)
    return found


def optimum(objective, constraints):
    tight = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}
    return cp.Problem(objective, constraints).solve(cp.CLARABEL, canon_backend="SCIPY", **tight)


x = cp.Variable((2, 3))
WEIGHTS = np.array([[1.0, 2, 3], [4, 5, 6]])
Z = np.random.default_rng(1).uniform(1, 2, (25, 2, 3)).round(6)
SQUARES, TOTAL = cp.sum_squares(x), cp.sum(cp.multiply(WEIGHTS, x))


def with_recourse(z, by):
    flow = cp.Variable((len(z), 3))
    return {"c": flow + by == z[:, 0], "other": cp.abs(flow) + z[:, 1] <= x[0] + x[1]}


# The objective, the constraints with "c" tightened by an array, and the shape of that.
MODELS = {
    "matrix": (cp.Minimize(TOTAL), lambda z, by: {"c": z + by <= x}, (2, 3)),
    "maximum": (cp.Maximize(TOTAL), lambda z, by: {"c": cp.multiply(z, x) + by <= 1}, (2, 3)),
    "abs": (cp.Minimize(SQUARES), lambda z, by: {"c": cp.abs(z - x) + by <= 0.7}, (2, 3)),
    "called rows": (cp.Minimize(TOTAL), lambda z, by: {"c": np.exp(z) + by <= x}, (2, 3)),
    "curved": (cp.Maximize(TOTAL), lambda z, by: {"c": cp.square(x - z) + by <= 2}, (2, 3)),
    "in turn": (cp.Minimize(TOTAL), lambda z, by: {"c": [each + by <= x for each in z]}, (2, 3)),
    "two in one": (
        cp.Minimize(TOTAL),
        lambda z, by: {"c": [z[:, 0] + by[:3] <= x[0], x[1] >= z[:, 1] + by[3:]]},
        (6,),
    ),
    "cone": (
        cp.Minimize(SQUARES),
        lambda z, by: {"c": cp.SOC(x[1, 0] - by + z[:, 1, 0] - 2, z[:, 0] - x[0], axis=1)},
        (),
    ),
    "semidefinite": (
        cp.Minimize(SQUARES),
        lambda z, by: {"c": [cp.diag(x[0, :2] - by) >> each @ each.T for each in z]},
        (),
    ),
    "recourse": (cp.Minimize(SQUARES), with_recourse, (3,)),
}


@pytest.mark.parametrize("model", MODELS)
def test_prices_are_the_slopes_of_the_optimum(model):
    objective, limits, shape = MODELS[model]
    found = rc.scenario.solve(objective, lambda z: limits(z, np.zeros(shape)), Z).prices["c"]

    def tightened(by):
        parts = (part if isinstance(part, list) else [part] for part in limits(Z, by).values())
        value = optimum(objective, [each for part in parts for each in part])
        return value if isinstance(objective, cp.Minimize) else -value

    assert np.shape(found) == shape
    assert np.all(found != 0)
    assert found == pytest.approx(slopes(tightened, shape), rel=2e-3)


def test_under_a_penalty_an_equality_has_a_sign_and_a_shared_row_has_no_slack():
    y, z = cp.Variable(2), Z[:, 0, 0]
    cost = cp.Minimize(cp.sum_squares(y - 5))
    found = rc.scenario.solve(cost, lambda z: {"c": y[0] == z}, z, penalty=0.5).prices["c"]
    moved = slopes(lambda by: optimum(cost + cp.Minimize(cp.norm1(y[0] + by - z) / 2), []), ())
    assert found == pytest.approx(moved, rel=1e-3)
    result = rc.scenario.solve(cost, lambda z: [y[0] <= z, y[1] + 0 * z <= 1], z, penalty=0.5)
    assert result.prices[1] == pytest.approx(8)


def test_under_a_target_they_are_those_of_the_best_design_for_the_scenarios_that_are_met():
    y, z = cp.Variable(2), np.random.default_rng(2).uniform(1, 2, (600, 2)).round(6)
    cost = cp.Minimize(cp.sum_squares(y))
    result = rc.scenario.solve(cost, lambda z: {"c": z <= y}, z, risk=0.1)
    design, met = y.value.copy(), np.delete(z, result.violated, axis=0)
    assert len(met) < len(z)
    assert result.prices["c"] == pytest.approx(2 * met.max(axis=0))
    assert np.array_equal(y.value, design)


def test_whole_entries_sets_and_an_integer_recourse_are_all_fixed():
    y, size = cp.Variable(2, integer=[(0,)], nonneg=True), cp.Variable()

    def covered(z):
        trucks = cp.Variable(len(z), integer=True, bounds=[0, 1])
        return {"c": y[0] + y[1] + size + trucks >= z}

    cost, sizes = cp.Minimize([2, 3] @ y + size), cp.FiniteSet(size, [0, 1, 20])
    result = rc.scenario.solve(cost, covered, [3.0, 7.25, 5.0], [sizes])
    assert y.value == pytest.approx([5, 0.25])
    assert result.prices["c"] == pytest.approx(3)


def test_prices_are_those_of_their_own_solve_and_leave_the_model_alone():
    whole, rest, price = cp.Variable(integer=True), cp.Variable(nonneg=True), cp.Parameter(value=3)
    problem = rc.scenario.Problem(
        cp.Minimize(2 * whole + price * rest), lambda z: [whole + rest >= z]
    )
    first = problem.solve([1.0, 4.25])
    price.value = 5
    second = problem.solve([1.0, 7.25])
    assert (first.prices[0], second.prices[0]) == pytest.approx((3, 5))
    assert (whole.value, rest.value, price.value) == pytest.approx((7, 0.25, 5))


@pytest.mark.parametrize("options", [{"penalty": 1.5}, {"risk": 0.05}], ids=str)
def test_a_callable_that_has_changed_since_gets_no_prices(options):
    y, spare = cp.Variable(), [0]
    result = rc.scenario.solve(cp.Minimize(y), lambda z: [z + spare[0] <= y], WIND, **options)
    spare[0] = 3
    with pytest.raises(InputError, match="changed since the solve"):
        _ = result.prices


def test_nothing_is_solved_for_prices_until_they_are_read(monkeypatch):
    solves, solve = [], pricing.solve_compiled
    monkeypatch.setattr(pricing, "solve_compiled", lambda *a: solves.append(a) or solve(*a))
    plain, whole = (rc.scenario.solve(c, f, WIND, h) for c, f, h in map(dispatch, (False, True)))
    assert pickle.loads(pickle.dumps(plain)).prices["line"] == pytest.approx(10)
    with pytest.raises(InputError, match="before you pickle"):
        _ = pickle.loads(pickle.dumps(whole)).prices
    assert not solves
    assert whole.prices["line"] == pickle.loads(pickle.dumps(whole)).prices["line"]
    assert len(solves) == 1
