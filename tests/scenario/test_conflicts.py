"""A conflict is infeasible, and needs each of its members, by plain CVXPY."""

import pickle

import cvxpy as cp
import numpy as np
import pytest

import riskcert as rc
from riskcert.errors import InputError

WIND = np.random.default_rng(0).normal(0, 8, 500).round(6)


def conflict_of(*arguments, **options):
    with pytest.raises(rc.scenario.ConflictError) as raised:
        rc.scenario.solve(*arguments, **options)
    return raised.value


def texts(error):
    return [each.text for each in error.conflict]


@pytest.mark.parametrize("options", [{}, {"solver": "SCS"}, {"discard": 1}], ids=str)
def test_hard_constraints_go_by_name_or_label_or_number_and_text(options):
    p = cp.Variable(2, name="p")
    balance, cap = cp.sum(p) == 150, p[1] <= 50

    def find(hard):
        line = lambda w: {"line": p[0] + w <= 110, "floor": p[1] - w >= -99}  # noqa: E731
        return conflict_of(cp.Minimize([20, 30] @ p), line, WIND, hard, **options)

    error = find({"balance": balance, "caps": [p[0] <= 999, cap]})
    assert texts(error) == ["line", "balance", "caps[1]"]
    assert WIND[error.conflict[0].row] > 10
    assert f"These cannot all hold:\n  line, in row {error.conflict[0].row}\n  balance" in str(
        error
    )
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
    assert p.value is None
    assert texts(find([balance.set_label("energy"), cap]))[1:] == [
        "energy",
        "hard constraint 1: p[1] <= 50.0",
    ]


@pytest.mark.parametrize("kind", ["linear", "curved", "integer"])
@pytest.mark.parametrize("seed", range(3))
def test_a_conflict_is_infeasible_and_needs_every_member(seed, kind):
    rng = np.random.default_rng(seed)
    A, E = rng.normal(size=(2, 3, 5)).round(3), rng.integers(-2, 3, (2, 5))
    z = rng.normal(0, 3, (60, 2, 3)).round(3)
    x = cp.Variable(5, bounds=[-2, 3], integer=kind == "integer", name="x")

    def lines(x):
        return cp.reshape(A.reshape(6, 5) @ x, (2, 3), order="C")

    def size(x):
        return cp.sum_squares(x) <= 9 if kind == "curved" else cp.sum(x) <= 9

    hard = {"fixed": E @ x == 0, "size": size(x)}
    error = conflict_of(cp.Minimize(cp.sum(x)), lambda z: {"lines": lines(x) + z <= 4}, z, hard)
    y = cp.Variable(5)
    rebuilt = {
        "lines": lambda at, row: lines(y)[at] + z[row][at] <= 4,
        "fixed": lambda at, _: E[at] @ y == 0,
        "size": lambda *_: size(y),
        "lower bound": lambda at, _: y[at] >= -2,
        "upper bound": lambda at, _: y[at] <= 3,
        "integer": lambda at, _: y[at] == cp.Variable(integer=True, bounds=[-99, 99]),
    }
    members = [rebuilt[c.kind if c.name == "x" else c.name](c.entry, c.row) for c in error.conflict]

    def is_feasible(constraints):
        problem = cp.Problem(cp.Minimize(0), constraints)
        problem.solve(cp.CLARABEL if kind == "curved" else cp.HIGHS)
        return problem.status == cp.OPTIMAL

    assert not is_feasible(members)
    assert all(is_feasible(members[:at] + members[at + 1 :]) for at in range(len(members)))


@pytest.mark.parametrize("options", [{}, {"risk": 0.1}, {"penalty": 1.0}], ids=str)
def test_hard_constraints_and_bounds_may_conflict_with_no_scenario(options):
    x = cp.Variable((2, 2), nonneg=True, name="stock")
    hard = {"rows": cp.sum(x, axis=1) <= [5, -1]}
    error = conflict_of(
        cp.Minimize(cp.sum(x)), lambda z: [z <= x[0, 0] + 50], WIND, hard, **options
    )
    assert texts(error) == ["rows[1]", "the bound stock[1, 0] >= 0", "the bound stock[1, 1] >= 0"]


def test_being_whole_is_a_member_only_where_it_is_needed():
    n = cp.Variable(2, integer=True, name="n")
    band = lambda z: {"low": n[1] >= z, "high": n[1] <= z + 0.5}  # noqa: E731
    error = conflict_of(cp.Minimize(cp.sum(n)), band, [0.2, 0.3], [n >= 0])
    assert sorted(texts(error)) == ["high", "low", "n[1] is an integer"]


def test_a_recourse_shows_the_constraints_that_were_written():
    cap = cp.Variable(name="cap")

    def operate(z):
        flow = cp.Variable((len(z), 2), bounds=[0, 4], name="flow")
        return {"served": cp.sum(flow, axis=1) >= z, "built": flow[:, 0] <= cap}

    error = conflict_of(cp.Minimize(cap), operate, [1.0, 7.0, 2.0], {"budget": cap <= 2})
    assert texts(error) == ["served", "built", "budget", "the bound flow[0, 1] <= 4"]
    assert error.conflict[0].row == 1


def test_cones_sets_and_domains_are_members_too():
    x, points = cp.Variable(2, name="x"), np.array([[0.0, 0], [0.5, 0], [3, 0]])
    near = lambda z: {"near": cp.SOC(np.ones(len(z)), z - x, axis=1)}  # noqa: E731
    error = conflict_of(cp.Minimize(x[0]), near, points)
    assert [each.name for each in error.conflict] == ["near", "near"]
    below = lambda z: {"below": x[0] <= z}  # noqa: E731
    error = conflict_of(cp.Maximize(cp.log(x[0])), below, [2.0, -1.0])
    assert texts(error) == ["below", "the domain of the objective"]
    error = conflict_of(cp.Maximize(x[0]), below, [2.0, 0.5], {"sizes": cp.FiniteSet(x[0], [1, 2])})
    assert texts(error) == ["below", "sizes"]


def test_under_a_penalty_a_row_that_every_scenario_has_is_named():
    x = cp.Variable(2)
    limits = lambda z: {"load": x[0] >= z, "cap": x[1] + 0 * z <= 1}  # noqa: E731
    error = conflict_of(cp.Minimize(cp.sum(x)), limits, WIND, {"least": x[1] >= 2}, penalty=1)
    assert texts(error) == ["cap, in every scenario", "least"]


def test_with_groups_the_rows_are_the_users_own():
    x, z = cp.Variable(), np.zeros(60)
    z[[13, 47]] = -3, 3
    band = lambda z: {"low": x >= z - 2, "high": x <= z + 2}  # noqa: E731
    error = conflict_of(cp.Minimize(x), band, z, groups=np.arange(60) % 20, independent=True)
    assert sorted(map(str, error.conflict)) == ["high, in row 13", "low, in row 47"]


def test_a_long_conflict_is_complete_and_its_message_is_short():
    x = cp.Variable(3000, bounds=[0, 1], name="x")
    error = conflict_of(cp.Minimize(x[0]), lambda z: [cp.sum(x[:500]) >= z], [1.0, 501.0])
    assert len(error.conflict) == 501
    assert str(error).endswith("and 481 more")


def test_a_hard_constraints_name_is_text():
    x = cp.Variable()
    with pytest.raises(InputError, match="each name, as text"):
        rc.scenario.solve(cp.Minimize(x), lambda z: [z <= x], WIND, {0: x >= 0})
