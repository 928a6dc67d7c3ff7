"""The design is judged by the user's own definition, or refused."""

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms.partial_optimize import partial_optimize

import riskcert as rc
from riskcert.errors import SolverError, UnsoundError
from riskcert.scenario.cvx.calls import TrialCalls
from riskcert.scenario.cvx.residuals import Point
from riskcert.scenario.cvx.template import Template
from riskcert.scenario.soundness import require_met

WEIGHTS = np.array([[1.0, 2.0], [3.0, 5.0]])


def guarded(A):
    try:
        return np.linalg.inv(A + 9 * np.eye(2)).ravel()
    except TypeError:
        return A.ravel()


# What a callable may make of one 2 by 2 scenario, and whether that can be done for a batch at once.
ON_A_SCENARIO = {
    "flatten": (lambda A: A.flatten(), True),
    "reshape": (lambda A: A.T.reshape(4), True),
    "star": (lambda A: (A * WEIGHTS).ravel(), True),
    "star of a sum": (lambda A: (WEIGHTS * (A + 1)).ravel(), True),
    "two scenarios' cells": (lambda A: A.ravel() * A.T.ravel(), True),
    "odd power": (lambda A: (-A).ravel() ** 3, True),
    "ufunc": (lambda A: np.maximum(np.sin(A), 0.1).ravel(), True),
    "product": (lambda A: (WEIGHTS @ A @ A).ravel() - A[0] @ WEIGHTS[1], True),
    "reduction": (lambda A: (A - A.mean(axis=0) + A.max()).ravel(), True),
    "deviation": (lambda A: A.ravel() / (1 + A.std()), False),
    "dot": (lambda A: np.dot(A, WEIGHTS).ravel(), False),
    "branch": (lambda A: A.ravel() * (2 if A[0, 1] else 1), False),
    "caught error": (guarded, False),
}


@pytest.mark.parametrize("name", ON_A_SCENARIO)
def test_constraints_in_turn_mean_what_numpy_means(name):
    (coefficients, is_traced), x = ON_A_SCENARIO[name], cp.Variable(4)
    scenarios = np.random.default_rng(0).uniform(1, 2, (40, 2, 2))
    usual = scenarios[:16] * np.eye(2)  # On these, most other meanings agree.
    template = Template(TrialCalls(lambda As: [coefficients(A) @ x <= 1 for A in As], usual))
    design = np.array([1.0, -2.0, 3.0, 0.5])
    expected = [coefficients(A) @ design - 1 for A in scenarios]
    assert template.table(Point({x.id: design}, {}), scenarios)[:, 0] == pytest.approx(expected)
    assert (template._trace is not None) == is_traced


@pytest.mark.parametrize("in_turn", [False, True])
def test_named_constraints_have_their_own_columns(in_turn):
    x, z = cp.Variable(3), np.random.default_rng(0).random((20, 3))

    def named(zs):
        parts = list(zs) if in_turn else [zs]
        return {"each": [z <= x for z in parts], "sum": [[z @ x <= 9, z @ x >= 0] for z in parts]}

    assert Template(TrialCalls(named, z)).names == {"each": slice(0, 3), "sum": slice(3, 5)}
    rc.scenario.solve(cp.Minimize(cp.sum(x)), named, z)
    assert x.value == pytest.approx(z.max(axis=0))


@pytest.mark.parametrize("square", [False, True])
@pytest.mark.parametrize(
    ("span", "noise"), [(86400, 1e-3), (86400, 1e-5), (3e7, 1e-2), (3e7, 1e-4)]
)
def test_the_tolerance_never_hides_the_noise_around_a_precise_law(span, noise, square):
    generator = np.random.default_rng(0)
    t = generator.uniform(0, span, 500)
    y = 1.00002 * t + 0.25 + generator.normal(0, noise, 500)
    a, b, h = cp.Variable(), cp.Variable(), cp.Variable()
    try:
        rc.scenario.solve(
            cp.Minimize(h**2 if square else h), lambda z: [cp.abs(z[1] - a * z[0] - b) <= h], (t, y)
        )
    except SolverError:
        assert square or span / noise > 1e8
    else:
        assert np.max(np.abs(y - a.value * t - b.value)) <= h.value + 0.01 * noise


@pytest.mark.parametrize("in_turn", [False, True])
@pytest.mark.parametrize("units", [(1, 1, 1), (0.1, 1, 10), (1e-3, 1e4, 1e4), (1e-4, 10, 1e4)])
def test_a_matrix_inequality_holds_in_every_coordinate(units, in_turn):
    z, P = np.random.default_rng(0).normal(size=(200, 3)), cp.Variable((3, 3), symmetric=True)
    outer, scale = z[:, :, None] * z[:, None, :], np.outer(units, units)
    below = (lambda Ms: [M << P for M in Ms]) if in_turn else (lambda M: [M << P])
    try:
        rc.scenario.solve(cp.Minimize(cp.trace(P)), below, outer * scale)
    except SolverError:
        assert max(units) > 100
    else:
        assert np.linalg.eigvalsh(P.value / scale - outer).min() > -0.02


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_a_hard_constraint_is_checked_in_its_own_units(unit):
    x = cp.Variable(2)
    for hard, met, broken in [
        (unit * cp.sum(x) <= 3 * unit, [1, 2 + 1e-9], [1, 2.001]),
        (unit * x >= 0, [-1e-11, 1], [-1e-4, 1]),
        (cp.norm(x) <= 5 * unit, [3 * unit, 4.000000001 * unit], [3 * unit, 4.01 * unit]),
        (cp.FiniteSet(x, [0, 2 * unit]), [0, 2 * unit], [unit, 0]),
    ]:
        require_met([hard], Point({x.id: np.array(met, float)}, {}), None)
        with pytest.raises(SolverError, match="hard constraint"):
            require_met([hard], Point({x.id: np.array(broken, float)}, {}), None)


def test_transforms_that_solve_a_problem_of_their_own_are_evaluated():
    z, x, t = np.random.default_rng(0).uniform(0.5, 1.5, (30, 3)), cp.Variable(3), cp.Variable(3)
    least = partial_optimize(cp.Problem(cp.Minimize(cp.sum(t)), [t >= x, t >= -x]), [t], [x])
    for cost, same in [
        (cp.transforms.indicator([x >= 0]) + cp.sum(x), cp.norm1(x)),
        (cp.suppfunc(t, [cp.norm(t) <= 1])(x), cp.norm(x)),
        (least, cp.norm1(x)),
    ]:
        expected = cp.Problem(cp.Minimize(same), [z @ x >= 1]).solve()
        found = rc.scenario.solve(cp.Minimize(cost), lambda z: [z @ x >= 1], z)
        assert found.objective == pytest.approx(expected, rel=1e-4)


w, level = cp.Variable(4), cp.Variable()
FROM_THE_ROWS = {
    "CVaR": lambda R: level + cp.sum(cp.pos(-R @ w - level)) / 15,
    "scaled, transposed": lambda R: cp.sum(cp.pos(w @ (R.T / 7 + 1))),
    "projected": lambda R: cp.sum_squares(R @ [1, 2, 3, 4] - level),
    "bent": lambda R: cp.sum_squares(np.exp(R[:, 0]) - level),
    "one by one": lambda R: sum(cp.pos(r @ w) for r in R),
    "shuffled": lambda R: cp.sum(cp.pos(np.sort(R, axis=0) @ w)),
    "parameter": lambda R: cp.sum(cp.pos(cp.Parameter(R.shape, value=R) @ w)),
}
STATISTICS = {
    "some rows": lambda R: cp.sum(cp.pos(R[:20] @ w)),
    "mean": lambda R: -R.mean(axis=0) @ w,
    "covariance": lambda R: cp.quad_form(w, np.cov(R.T)),
    "extremes": lambda R: R.max(axis=0) @ w,
}


@pytest.mark.parametrize(
    ("name", "digits"),
    [*((name, 15) for name in FROM_THE_ROWS | STATISTICS), *((name, 2) for name in FROM_THE_ROWS)],
)
def test_a_model_made_from_the_counted_rows_is_refused(name, digits):
    R, other = np.random.default_rng(0).normal(size=(2, 60, 4)).round(digits)
    term = (FROM_THE_ROWS | STATISTICS)[name]
    loss, hard = lambda z: [-z @ w <= level], [cp.sum(w) == 1, w >= 0]
    rc.scenario.solve(cp.Minimize(term(other) + level), loss, R, hard)
    with pytest.raises(UnsoundError, match="scenarios themselves"):
        rc.scenario.solve(cp.Minimize(term(R) + level), loss, R, hard)


def test_the_counted_rows_are_seen_in_constraints_too():
    R = np.random.default_rng(0).normal(size=(60, 4))
    for uncertain, hard in [
        (lambda z: [z <= w], [w >= R]),
        (lambda z: [z + cp.max(cp.pos(R - w)) <= w], []),
    ]:
        with pytest.raises(UnsoundError, match="scenarios themselves"):
            rc.scenario.solve(cp.Minimize(cp.sum(w)), uncertain, R, hard)


FOLDED = {
    "shifted": lambda R: lambda z: [z - R.max(axis=0) <= level],
    "scaled": lambda R: lambda z: [z / R.max(axis=0) <= level],
    "standardised": lambda R: lambda z: [(z - R.mean(axis=0)) / R.std(axis=0) <= level],
    "curved": lambda R: lambda z: [cp.norm(z / R.max(axis=0) - level, axis=1) <= 9],
    "one by one": lambda R: lambda z: [row - R.max(axis=0) <= level for row in z],
}


@pytest.mark.parametrize("name", FOLDED)
@pytest.mark.parametrize("risk", [None, 0.3])
def test_a_statistic_that_the_callable_folds_into_the_scenario_is_refused(name, risk):
    R, other = np.random.default_rng(0).normal(size=(2, 60, 4))
    rc.scenario.solve(cp.Minimize(level), FOLDED[name](other), R)
    with pytest.raises(UnsoundError, match="scenarios themselves"):
        rc.scenario.solve(cp.Minimize(level), FOLDED[name](R), R, risk=risk)


def test_a_parameter_from_the_last_design_needs_fresh_scenarios():
    R, fresh = np.random.default_rng(0).normal(size=(2, 200, 4))
    centre = cp.Parameter(4, value=np.sqrt([2, 3, 5, 7]))
    problem = rc.scenario.Problem(cp.Minimize(cp.sum_squares(w - centre)), lambda z: [z @ w <= 1])
    problem.solve(R)
    centre.value = w.value
    with pytest.raises(UnsoundError, match="last design"):
        problem.solve(R)
    problem.solve(fresh)


def test_a_design_that_a_parameter_fixed_may_be_solved_for_again():
    R, least = np.random.default_rng(0).normal(size=(200, 4)), cp.Parameter(4)
    problem = rc.scenario.Problem(cp.Minimize(cp.sum(w)), lambda z: [z <= w], [w >= least])
    for last in (0, 9):
        least.value = np.sqrt([201, 301, 501, last])
        assert problem.solve(R).design[w] == pytest.approx(np.maximum(least.value, R.max(axis=0)))


@pytest.mark.parametrize("options", [{}, {"penalty": 5}, {"discard": 3}])
def test_scenarios_that_miss_a_hard_limit_by_rounding_alone_are_certified(options):
    shares, fresh = np.random.default_rng(0).dirichlet(np.ones(4), (2, 300))
    objective = cp.Maximize(cp.sum(w))
    result = rc.scenario.solve(objective, lambda z: [z @ w <= 1], shares, [w <= 1], **options)
    assert w.value == pytest.approx(1)
    assert np.mean(fresh @ w.value > 1) <= result.certificate.risk < 0.06


def test_a_cap_that_the_model_shares_with_the_scenarios_is_no_such_thing():
    caps = np.sqrt([2, 3, 5, 7])
    R = np.minimum(np.random.default_rng(0).uniform(0, 3, (100, 4)), caps)
    rc.scenario.solve(cp.Minimize(cp.sum(w)), lambda z: [z <= w], R, [w <= caps + 0, w >= -caps])
    assert w.value == pytest.approx(caps)
