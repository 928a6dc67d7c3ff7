"""Ordinary data on which a careless choice of units gives a poor design, or none."""

import cvxpy as cp
import numpy as np
import pytest

import riskcert as rc
from tests.scenario.programs import cube, halfspaces, maximisers

solve = rc.scenario.solve
NOISE, _, _ = halfspaces(300, 6)
TIMES = 10 * cube(300, 1)
FEATURES = {
    "a column of years": NOISE[:, :5] * [1, 10, 100, 0.1, 1] + [0, 50, 0, 0, 2000],
    "bell curves": np.exp(-((TIMES - np.linspace(0, 10, 20)) ** 2) / 2),
    "zeros with rounding errors": np.sin(np.pi * TIMES.round(1) * np.arange(1, 11)),
}


@pytest.mark.parametrize("name", FEATURES)
@pytest.mark.parametrize("squared", [False, True])
def test_minimax_regression_matches_the_bare_solve(name, squared):
    X = FEATURES[name]
    y, w, h = X.sum(axis=1) + NOISE[:, 5], cp.Variable(X.shape[1]), cp.Variable()
    objective = cp.Minimize(h + 0.01 * cp.sum_squares(w))

    def rule(z):
        return [(cp.square if squared else cp.abs)(z[0] @ w - z[1]) <= h]

    result = solve(objective, rule, (X, y))
    optimum = cp.Problem(objective, rule((X, y))).solve(cp.CLARABEL)
    assert result.objective == pytest.approx(optimum, rel=1e-5)


@pytest.mark.parametrize("unit", [1e-6, 1e3, 1e6])
def test_logarithms_are_solved_alike_in_any_units(unit):
    P, t, w = cp.Variable((3, 3), PSD=True), cp.Variable(), cp.Variable(3, nonneg=True)
    ellipsoid = cp.log_det(P), lambda z: [cp.sum(cp.multiply(z @ P, z), axis=1) <= 1], [], -6
    growth = t, lambda z: [cp.log(z @ w) >= t], [cp.sum(w) == 1], 1
    z = np.exp(NOISE[:, :3])
    for gain, rule, hard, power in (ellipsoid, growth):
        plain, scaled = (solve(cp.Maximize(gain), rule, u * z, hard) for u in (1, unit))
        assert scaled.certificate.support == plain.certificate.support
        assert scaled.objective == pytest.approx(plain.objective + power * np.log(unit), abs=1e-6)


def test_the_tie_break_holds_far_from_the_origin():
    z, x, s = cube(300, 10), cp.Variable(10), cp.Variable()
    result = solve(cp.Minimize(s), lambda z: [x >= z], z + 1e4, [x <= s], solver="CLARABEL")
    assert set(result.certificate.support) >= set(maximisers(z))
    np.testing.assert_allclose(x.value - 1e4, z.max(axis=0), atol=1e-8)


def test_a_tiny_objective_still_steers_an_integer_program():
    count = cp.Variable(2, integer=True)
    solve(cp.Maximize(1e-9 * cp.sum(count)), lambda z: [count <= z], [[5, 9], [7, 3]], [count >= 0])
    assert count.value.tolist() == [5, 3]


@pytest.mark.parametrize("seed", range(5))
def test_points_on_a_circle_are_all_active_and_not_refused(seed):
    z, centre, radius = halfspaces(3000, 2, seed)[0], cp.Variable(2), cp.Variable()
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    result = solve(cp.Minimize(radius), lambda z: [cp.norm(z - centre, axis=1) <= radius], z)
    assert result.objective == pytest.approx(1)
    assert result.certificate.k <= 6


@pytest.mark.parametrize("bound", [1e12, 1e20, 1e30])
@pytest.mark.parametrize("curved", [False, True])
def test_an_idle_bound_of_any_size_changes_nothing(bound, curved):
    z, x = 0.5 + cube(200, 3), cp.Variable(3)

    def rule(z):
        return [cp.norm(cp.multiply(z, x[None, :]), axis=1) <= 1 if curved else z @ x <= 1]

    result = solve(cp.Maximize(cp.sum(x)), rule, z, [cp.abs(x) <= bound])
    optimum = cp.Problem(cp.Maximize(cp.sum(x)), rule(z)).solve(cp.CLARABEL)
    assert result.objective == pytest.approx(optimum, rel=1e-6)


def test_a_remote_limit_of_the_scenarios_bounds_the_program():
    z, x = 1 + cube(200, 2), cp.Variable(2)
    solve(
        cp.Maximize(x @ [1e-7, 1]), lambda z: [cp.multiply(z, x[None]) <= np.array([[1e7, 1]])], z
    )
    np.testing.assert_allclose(x.value, [1e7, 1] / z.max(axis=0))


def test_an_equality_that_holds_in_every_scenario_is_not_taken_for_an_error():
    z, x, a = NOISE[:, 0], cp.Variable(2, nonneg=True), cp.Variable(2)
    rule = lambda z: [z * a[0] + z * a[1] == z, z * a[0] <= x[0], z * a[1] <= x[1]]  # noqa: E731
    objective = cp.Minimize(x @ [1, 2] + cp.sum_squares(a))
    result = solve(objective, rule, z)
    assert result.objective == pytest.approx(cp.Problem(objective, rule(z)).solve(cp.CLARABEL))


def test_a_remote_bound_that_binds_is_kept():
    x = cp.Variable(2)
    solve(cp.Maximize(x[0] / 1e12 - x[1]), lambda z: [x[1] >= z], TIMES[:, 0], [x[0] <= 1e12])
    np.testing.assert_allclose(x.value, [1e12, TIMES.max()])


@pytest.mark.parametrize("unit", [1e-9, 1e-13])
def test_small_coefficients_hold_in_an_integer_program(unit):
    z, x, n = 0.5 + cube(50, 3), cp.Variable(3, nonneg=True), cp.Variable(3, integer=True)
    hard = [unit * cp.sum(x) <= unit * 3, n <= 20]
    solve(cp.Maximize(cp.sum(x - n)), lambda z: [unit * 10 * z <= unit * n, z @ x <= n[0]], z, hard)
    assert (x.value.sum(), n.value.tolist()) == (pytest.approx(3), np.ceil(10 * z.max(0)).tolist())


def test_powers_of_timestamps_are_not_taken_for_infeasible():
    times, w, h = 1.7e9 + 3e6 * TIMES[:, 0], cp.Variable(3), cp.Variable()
    y, rule = NOISE[:, 0], lambda z: [cp.abs(z[1] - z[0] @ w) <= h]
    result = solve(cp.Minimize(h), rule, (np.vander(times, 3), y))
    optimum = cp.Problem(cp.Minimize(h), rule((np.vander(TIMES[:, 0], 3), y))).solve()
    assert result.objective == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize("cost", [cp.sum, cp.sum_squares, cp.norm])
@pytest.mark.parametrize("mixing", [np.eye(3), np.eye(3) + 0.1 * cube(3, 3)])
def test_scenarios_at_a_cap_pass_the_users_exact_test(cost, mixing):
    z, x = np.minimum(np.random.default_rng(0).poisson(4, (500, 3)), 5.0), cp.Variable(3)
    result = solve(cp.Minimize(cost(x)), lambda z: [z <= mixing @ x], z)
    assert np.all(z <= mixing @ x.value)
    np.testing.assert_allclose(mixing @ x.value, 5, rtol=1e-7 if mixing[0, 1] else 0)
    assert "more than" not in result.certificate.sentence()


def test_a_boundary_that_rounding_cannot_meet_is_in_the_sentence():
    z, point, x = halfspaces(100, 3)
    result = solve(cp.Minimize(cp.sum(x)), lambda z: [cp.abs(z @ x - z @ point / 3) <= 0], z)
    certificate = result.certificate
    assert f"violates this design by more than {certificate.tolerance:g}" in certificate.sentence()


def test_an_interior_point_is_projected_onto_the_rows_that_hold_it():
    """Clarabel stops 1e-12 or more inside, where a binding scenario would pass for a slack one."""
    z, x = np.random.default_rng(2).normal(size=(200, 4)).round(2), cp.Variable(4, nonneg=True)
    objective = cp.Minimize(np.array([1, 2, 3, -1]) @ x + cp.square(x[0]))
    rc.scenario.solve(objective, lambda z: [z @ x <= 3], z)
    assert x.value == pytest.approx([0, 0, 0, 3 / z[:, 3].max()], rel=0, abs=1e-14)
