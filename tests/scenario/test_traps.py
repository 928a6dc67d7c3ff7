"""Set-ups on which the obvious implementation gives a false certificate."""

import cvxpy as cp
import numpy as np
import pytest

import riskcert as rc
from riskcert.errors import InputError, SolverError, UnsoundError
from tests.scenario.programs import cover, cube, cube_risk, halfspaces, maximisers

solve = rc.scenario.solve
both_methods = pytest.mark.parametrize("solver", [None, "CLARABEL"])
Z = cube(500, 50)


@both_methods
def test_a_huge_term_in_the_objective_hides_no_support(solver):
    x, w = cp.Variable(50), cp.Variable()
    objective = cp.Minimize(cp.sum(x) + 1e7 * w)
    result = solve(objective, lambda z: [x >= z], Z, [w >= 1], 1e-6, solver=solver)
    assert set(result.certificate.support) >= set(maximisers(Z))
    assert cube_risk(x.value) <= result.certificate.risk


@both_methods
@pytest.mark.parametrize("unit", [1, 1e6, 1e-6])
def test_many_optima_are_settled_by_least_norm_in_any_units(solver, unit):
    x, s = cp.Variable(50), cp.Variable()
    result = solve(cp.Minimize(s), lambda z: [x >= z], unit * Z, [x <= s], 1e-6, solver=solver)
    assert result.certificate.support == maximisers(Z)
    np.testing.assert_allclose(x.value / unit, Z.max(axis=0), atol=1e-5)
    assert result.certificate.tolerance < 1e-6 * unit


@pytest.mark.parametrize("units", [np.logspace(-6, 6, 8), np.logspace(9, -9, 8)])
def test_one_constraints_tolerance_hides_nothing_in_another(units):
    z = cube(300, 8)
    result, x = cover(z * units)
    assert result.certificate.support == maximisers(z)
    np.testing.assert_allclose(x.value / units, z.max(axis=0), rtol=1e-12)


@pytest.mark.parametrize("unit", [1e-5, 1e2, 1e5])
def test_squares_are_solved_alike_in_any_units(unit):
    z, centre, bound = halfspaces(300, 4)[0], cp.Variable(4), cp.Variable()
    ball = solve(cp.Minimize(bound), lambda z: [cp.norm(z - centre, axis=1) <= bound], z)
    squared = solve(
        cp.Minimize(bound), lambda z: [cp.sum(cp.square(z - centre), axis=1) <= bound], unit * z
    )
    assert squared.certificate.support == ball.certificate.support
    assert squared.objective == pytest.approx((unit * ball.objective) ** 2, rel=1e-6, abs=0)


def test_ties_that_the_solver_cannot_resolve_are_counted_by_picks():
    z, units, x, s = cube(200, 6), np.logspace(-6, 6, 6), cp.Variable(6), cp.Variable()
    result = solve(cp.Minimize(s), lambda z: [x >= z], z * units, [x <= s], solver="CLARABEL")
    assert result.certificate.method == "scenario-picks"
    assert np.all(x.value / units >= z.max(axis=0) - 1e-8)


@both_methods
def test_a_large_offset_hides_no_violation(solver):
    z = cube(300, 8)
    result, x = cover(z + 1e6, solver=solver)
    assert result.certificate.support == maximisers(z)
    assert np.all(x.value - 1e6 >= z.max(axis=0) - 1e-5)


def test_an_offset_that_leaves_too_few_digits_is_refused():
    with pytest.raises(SolverError, match="subtract large offsets"):
        cover(cube(300, 8) + 1e12)


def test_a_solver_that_is_too_coarse_for_the_units_is_refused():
    x = cp.Variable()
    with pytest.raises(SolverError, match="Rescale"):
        solve(cp.Minimize(x), lambda z: [z <= x], 1e-13 * Z[:, 0], [x >= 0], solver="SCS")
    assert x.value is None


@both_methods
@pytest.mark.parametrize("z", [cube(300, 6).round(1), np.repeat(cube(60, 6), 5, axis=0)])
def test_repeated_scenarios_leave_a_subset_that_gives_the_design(solver, z):
    result, x = cover(z, solver=solver, independent=True)
    certificate = result.certificate
    np.testing.assert_array_equal(z[certificate.support].max(axis=0), z.max(axis=0))
    assert 1 <= certificate.k <= 12
    # The solver's error must not turn a whole atom into violations.
    assert np.all(z - x.value <= certificate.tolerance)


def test_an_interior_point_solver_is_screened_to_the_true_support():
    z, c, x = halfspaces(2000, 10)
    result = solve(cp.Minimize(c @ x), lambda z: [z @ x <= 1], z, solver="CLARABEL")
    assert result.certificate.support == np.flatnonzero(z @ x.value > 1 - 1e-7)
    assert result.certificate.k == 10


@pytest.mark.parametrize("cost", [cp.sum, lambda x: cp.sum_squares(x + 5)])
def test_thousands_of_active_scenarios_need_few_solves_and_a_small_support(cost):
    z, x, batches = np.column_stack([cube(3000, 9), np.ones(3000)]), cp.Variable(10), []

    def rule(z):
        batches.append(len(z))
        return [x >= z]

    result = solve(cp.Minimize(cost(x)), rule, z)
    assert set(maximisers(z[:, :9])) <= set(result.certificate.support)
    assert result.certificate.k <= 10
    assert len(batches) < 100


def test_scenarios_that_all_meet_in_one_point_leave_a_small_support():
    z, point, x = halfspaces(3000, 10)
    z += 3
    result = solve(cp.Maximize(cp.sum(x)), lambda z: [z @ x <= 0], z)
    assert not x.value.any() and result.certificate.k <= 10
    # Away from the origin, rounding decides which of the 3,000 tight rows are missed and counted.
    result = solve(cp.Maximize(cp.sum(x)), lambda z: [z @ x <= z @ point], z, tolerance=1e-9)
    np.testing.assert_allclose(x.value, point, atol=1e-9)
    assert result.certificate.k <= 100


@pytest.mark.parametrize(
    "rule",
    [
        lambda z, x: [(z - z.mean(0)) @ x <= 1],
        lambda z, x: [z @ x <= 1, 1e-9 * (z / z.std()) @ x <= 1e-9],
        lambda z, x: [cp.cumsum(z @ x) <= 1],
        lambda z, x: [np.sort(z, axis=0) @ x <= 1],
        lambda z, x: [z @ x <= 1 + np.random.default_rng().random(len(z))],
        lambda z, x: [(row - np.mean(z, axis=0)) @ x <= 1 for row in z],
    ],
)
def test_coupled_rows_are_refused(rule):
    z, c, x = halfspaces(100, 3)
    with pytest.raises(UnsoundError, match="other rows in its batch"):
        solve(cp.Minimize(c @ x), lambda z: rule(z, x), z)


def test_a_scenario_outside_an_atoms_domain_is_violated():
    z, x = 0.1 + Z[:, 0], cp.Variable()
    result = solve(cp.Minimize(x), lambda z: [cp.inv_pos(z * x) <= 30], z)
    assert x.value == pytest.approx(1 / (30 * z.min()))
    assert result.validate(np.array([1, -1, 0, 2, -5.0])).count == 3
    z[77] = -1
    with pytest.raises(SolverError, match=r"infeasible.*\b77\b"):
        solve(cp.Minimize(x), lambda z: [cp.inv_pos(z * x) <= 30], z)


@pytest.mark.parametrize("atom", [cp.sqrt, cp.entr, lambda u: -cp.power(u, 3)])
def test_scenarios_that_bind_through_a_domain_alone_are_counted(atom):
    z, c, x = halfspaces(300, 4)
    plain = solve(cp.Minimize(c @ x), lambda z: [1 + z @ x >= 0], z)
    result = solve(cp.Minimize(c @ x), lambda z: [atom(1 + z @ x) >= -100], z)
    assert result.certificate.support == plain.certificate.support
    assert result.objective == pytest.approx(plain.objective, rel=1e-6)


def test_the_logarithm_of_a_negative_number_is_violated():
    z, c, x = halfspaces(300, 4)
    result = solve(cp.Minimize(c @ x), lambda z: [cp.log(1 + z @ x) >= -1], z)
    fresh = 3 * halfspaces(1000, 4, seed=1)[0]
    assert result.validate(fresh).count == np.sum(1 + fresh @ x.value < np.exp(-1))


def test_a_cone_without_a_signed_residual_is_refused_by_name():
    x = cp.Variable(2)
    with pytest.raises(InputError, match="FiniteSet cannot be a scenario constraint"):
        solve(cp.Minimize(cp.sum(x)), lambda z: [cp.FiniteSet(z @ x, [0, 1])], Z[:, :2])


def test_a_shared_variable_made_inside_the_callable_is_refused():
    z, c, x = halfspaces(100, 3)
    with pytest.raises(UnsoundError, match=r"spare of shape .* is made inside the callable"):
        solve(cp.Minimize(c @ x), lambda z: [z @ x <= cp.Variable(name="spare")], z)


@pytest.mark.parametrize("integer", [False, True])
def test_an_infeasible_program_names_the_rows_in_conflict(integer):
    z, x = np.zeros(400), cp.Variable(integer=integer)
    z[[123, 321]] = -6, 6
    with pytest.raises(SolverError, match=r"infeasible.*: 123, 321\."):
        solve(cp.Minimize(x), lambda z: [cp.abs(x - z) <= 4], z)
    assert x.value is None
    with pytest.raises(SolverError, match="hard constraints cannot all be met"):
        solve(cp.Minimize(x), lambda z: [x >= z], z, [x >= 1, x <= 0])


@pytest.mark.parametrize("options", [{}, {"solver": "CLARABEL"}, {"penalty": 1e-3}])
@pytest.mark.parametrize("integer", [False, True])
def test_an_unbounded_program_is_refused(options, integer):
    x = cp.Variable(integer=integer and "solver" not in options)
    rule = (lambda z: [x >= z]) if "penalty" in options else (lambda z: [x <= z])
    with pytest.raises(SolverError, match="unbounded with 50 scenarios"):
        solve(cp.Minimize(x), rule, Z[:50, 0], **options)
    assert x.value is None


def test_one_rare_scenario_may_bound_the_program():
    z, x = np.zeros(50_000), cp.Variable()
    z[33_333] = 1e-9
    result = solve(cp.Maximize(x), lambda z: [z * x <= 1], z)
    assert (result.certificate.support, x.value) == ([33_333], pytest.approx(1e9))


def test_coupling_that_only_a_large_batch_shows_is_refused():
    def clipped(z):  # No row of a batch of 16 can be four deviations out.
        return np.minimum(z, z.mean() + 4 * z.std())

    z, x = np.exp(halfspaces(2000, 1)[0][:, 0]).round(9), cp.Variable()
    with pytest.raises(UnsoundError, match="other rows in its batch"):
        solve(cp.Minimize(x), lambda z: [x >= clipped(z)], z)
    with pytest.raises(UnsoundError, match="other rows in its batch"):
        rc.scenario.solve_with(lambda z: z.max(initial=0), lambda x, z: clipped(z) - x, z)


@pytest.mark.parametrize("share", [lambda up: 1 if up else 0.5, lambda up: {0: 0.5}.get(up, 1)])
def test_a_branch_that_few_scenarios_take_is_not_passed_over(share):
    z, x = np.column_stack([np.linspace(0.6, 1, 1000), np.ones(1000)]), cp.Variable()
    z[40:60, 1] = 0
    solve(cp.Minimize(x), lambda z: [share(row[1]) * x >= row[0] for row in z], z, independent=True)
    assert x.value == pytest.approx(2 * z[59, 0])


def test_a_variable_that_some_scenarios_lack_keeps_no_value_from_uncounted_ones():
    z, x, y = Z[:100, :2], cp.Variable(), cp.Variable()
    result = solve(cp.Minimize(x), lambda z: [(x if b > 0.5 else y) >= a for a, b in z], z)
    sides = (np.where(side, z[:, 0], 0).argmax() for side in (z[:, 1] > 0.5, z[:, 1] <= 0.5))
    assert result.certificate.support == sorted(sides)
