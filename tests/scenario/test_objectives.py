"""Objectives that are functions of a batch, and min-max."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from riskcert.errors import InputError, UnsoundError
from riskcert.scenario import Problem, minimax, solve, trade_off
from tests.support import assert_covers

w = cp.Variable(8)
BUDGET = [cp.sum(w) == 1]


def returns(count, seed=0):
    return np.random.default_rng(seed).normal(0.1, 1, (count, 8)) * np.linspace(0.5, 2, 8)


def loss_limit(z):
    return [-z @ w <= 1.2]


def mean_loss(z):
    return cp.Minimize(cp.mean(-z @ w))


def tail_by_hand(z):
    threshold, excess = cp.Variable(), cp.Variable(len(z), nonneg=True)
    return cp.Minimize(threshold + cp.mean(excess) / 0.1), [excess >= -z @ w - threshold]


def tail(losses):
    return np.sort(losses)[-len(losses) // 10 :].mean()


@pytest.mark.parametrize(
    ("objective", "value"),
    [
        (mean_loss, np.mean),
        (lambda z: cp.Minimize(cp.cvar(-z @ w, 0.9)), tail),
        (tail_by_hand, tail),
        (lambda z: cp.Problem(*tail_by_hand(z)), tail),
    ],
)
def test_the_objective_gets_rows_that_are_met_but_not_counted(objective, value):
    z = returns(400)
    result = solve(objective, loss_limit, z, BUDGET)
    rows, losses, certificate = result.objective_rows, -z @ result.design[w], result.certificate
    assert (len(rows), certificate.n) == (100, 300)
    assert [each.id for each in result.design] == [w.id]
    assert set(rows).isdisjoint(certificate.support)
    assert losses.max() <= 1.2 + 1e-9
    assert result.cost == pytest.approx(value(losses[rows]))
    assert result.counted_cost == pytest.approx(value(np.delete(losses, rows)))
    cost = cp.mean(-z[rows] @ w) if value is np.mean else cp.cvar(-z[rows] @ w, 0.9)
    for given in (z, z[[*rows, *certificate.support]]):
        best = cp.Problem(cp.Minimize(cost), BUDGET + loss_limit(given)).solve()
        assert result.cost == pytest.approx(best, abs=1e-7)


@pytest.mark.parametrize("option", [{"discard": 20}, {"penalty": 0.01}, {"risk": 0.1}])
def test_rows_of_the_objective_may_be_given_up_but_are_never_counted(option):
    z = returns(600)
    result = solve(mean_loss, loss_limit, z, BUDGET, objective_share=0.4, **option)
    rows, certificate = set(result.objective_rows), result.certificate
    assert result.violated == np.flatnonzero(-z @ result.design[w] > 1.2 + 1e-9).tolist()
    assert rows & set(result.violated)
    assert len(rows) == 240
    assert certificate.n <= 360
    assert rows.isdisjoint(certificate.support)


def test_the_share_is_random_and_takes_whole_groups():
    z, groups = returns(400), np.arange(400) // 4
    first, second = (
        solve(mean_loss, loss_limit, z, BUDGET, groups=groups, rng=seed) for seed in (0, 1)
    )
    assert first.objective_rows != second.objective_rows
    assert first.certificate.n == 75
    assert set(np.bincount(groups[first.objective_rows])) == {0, 4}


def test_a_cvar_limit_holds_on_the_objectives_rows():
    z = returns(400)
    result = solve(lambda z: (mean_loss(z), [cp.cvar(-z @ w, 0.9) <= 0.45]), loss_limit, z, BUDGET)
    assert tail(-z[result.objective_rows] @ result.design[w]) == pytest.approx(0.45)


def test_a_mean_second_stage_cost():
    """The newsvendor: stock costs 1 and a rush order 4, so stock the upper quartile."""
    stock = cp.Variable()

    def expected(demand):
        rush = cp.Variable(len(demand), nonneg=True)
        return cp.Minimize(stock + 4 * cp.mean(rush)), [stock + rush >= demand]

    def served(demand):
        rush = cp.Variable(len(demand), bounds=[0, 5])
        return [stock + rush >= demand]

    demand = np.random.default_rng(0).uniform(0, 10, 404)
    result = solve(expected, served, demand)
    assert stock.value == pytest.approx(np.sort(demand[result.objective_rows])[75])
    others = np.delete(demand, result.objective_rows)
    assert result.counted_cost == pytest.approx(
        stock.value + 4 * np.maximum(others - stock.value, 0).mean()
    )
    assert result.certificate.event_id == "no-recourse"


def test_a_problem_and_a_trade_off_split_each_set_of_scenarios_anew():
    problem = Problem(mean_loss, loss_limit, BUDGET)
    for seed in (0, 1):
        z = returns(200, seed)
        result = problem.solve(pd.DataFrame(z))
        assert result.cost == pytest.approx(np.mean(-z[result.objective_rows] @ w.value))
    curve = trade_off(mean_loss, loss_limit, z, BUDGET, discards=[0, 5])
    assert [each.certificate.n for each in curve.results] == [150, 150]
    assert curve.costs[0] > curve.costs[1]


@pytest.mark.parametrize("risk", [None, 0.2])
def test_counted_rows_in_the_objective_are_still_refused(risk):
    z = returns(300)
    for objective in (lambda _: mean_loss(z), lambda rows: mean_loss(z[: len(rows)])):
        with pytest.raises(UnsoundError, match="numbers from the scenarios"):
            solve(objective, loss_limit, z, BUDGET, risk=risk)


def test_rows_that_recur_among_the_counted_are_not_taken_for_them():
    z = returns(400)[np.random.default_rng(0).integers(400, size=400)]
    assert solve(mean_loss, loss_limit, z, BUDGET, independent=True).certificate.n == 300


@pytest.mark.parametrize(
    ("objective", "options", "message"),
    [
        (lambda z: cp.mean(z @ w), {}, "What the objective returns"),
        (lambda z: cp.Minimize(z @ w), {}, "the objective raised"),
        (mean_loss, {"objective_share": 1}, "objective_share"),
        (mean_loss, {"objective_share": 0.001}, "none would be left"),
        (cp.Minimize(w[0]), {"objective_share": 0.5}, "function of a batch"),
    ],
)
def test_bad_objectives_are_named(objective, options, message):
    with pytest.raises(InputError, match=message):
        solve(objective, loss_limit, returns(100), BUDGET, **options)


@pytest.mark.slow
@pytest.mark.parametrize("option", [{}, {"risk": 0.4}])
def test_the_bound_covers_the_true_risk_of_a_fitted_tail(option):
    """With the counted rows in this objective, the bound is false in nearly every run."""
    threshold = cp.Variable()

    def fitted(z):
        return cp.Minimize(threshold + cp.sum(cp.pos(-z @ w - threshold)) / 1.5)

    true, bounds = [], []
    for seed in range(25 if option else 40):
        z = np.random.default_rng(seed).normal(size=(36, 8))
        result = solve(
            fitted,
            lambda z: [-z @ w <= threshold],
            z,
            [*BUDGET, w >= -1],
            0.2,
            objective_share=0.4,
            **option,
        )
        true.append(norm.sf(threshold.value / np.linalg.norm(w.value)))
        bounds.append(result.certificate.risk)
    assert_covers(true, bounds, 0.2, shrunk_to=0.3)


def test_minimax_bounds_the_chance_of_a_higher_cost():
    z, fresh, x = *(np.random.default_rng(s).random(300) for s in (0, 1)), cp.Variable()
    result = minimax(lambda z: cp.abs(z - x), z)
    assert result.cost == pytest.approx(np.ptp(z) / 2)
    assert result.validate(fresh).count == np.sum((fresh < z.min()) | (fresh > z.max()))
    limit = float(result.certificate.event.split("costs more than ")[1].split()[0])
    assert result.cost <= limit <= result.cost * (1 + 1e-5)
    assert result.certificate.event_id == "costs-more"
    assert minimax(lambda z: cp.abs(z - x), z, risk=0.2).cost < result.cost
