"""Penalties, discarding, trade-offs, stages, two-sided intervals, own solvers and validation."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize, stats

import riskcert as rc
from riskcert.errors import InputError, LearnerError, SolverError, UnsoundError
from tests.scenario.programs import cover, cube, maximisers

DEMAND = np.array([[3, 2], [6, 1], [9, 3], [2, 3.5], [4, 7], [5, 4]])
LEVELS = cube(2000, 1)


@pytest.mark.parametrize(
    ("penalty", "design", "objective", "support", "violated"),
    [(None, [9, 7], 39, [2, 4], []), (1.8, [6, 4], 34.8, [1, 2, 4, 5], [2, 4])],
)
def test_a_capacity_plan_that_can_be_checked_by_eye(penalty, design, objective, support, violated):
    x = cp.Variable(2)
    result = rc.scenario.solve(cp.Minimize([2, 3] @ x), lambda z: [x >= z], DEMAND, penalty=penalty)
    assert (x.value.tolist(), result.objective) == (design, pytest.approx(objective))
    assert (result.certificate.support, result.violated) == (support, violated)


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_a_penalty_gives_a_quantile_and_the_solver_sees_few_rows(solver, monkeypatch):
    z, rows, compile_ = cube(20_000, 1), [], cp.Problem.get_problem_data

    def watched(problem, *arguments, **options):
        rows.append(problem.constraints[-1].size)
        return compile_(problem, *arguments, **options)

    monkeypatch.setattr(cp.Problem, "get_problem_data", watched)
    result, x = cover(z, penalty=1 / 200.5, solver=solver)
    assert result.certificate.support == np.sort(np.argsort(z[:, 0])[-201:])
    assert x.value == pytest.approx(np.sort(z[:, 0])[-201])
    assert max(rows) < 1000


def test_a_penalty_counts_every_copy_of_a_violated_scenario():
    z = np.repeat(cube(50, 1), 4, axis=0)
    result, x = cover(z, penalty=1 / 10.5, independent=True)
    assert x.value == np.sort(z[:, 0])[-11]
    assert (len(result.violated), result.certificate.k) == (8, 11)


def test_discarding_in_one_dimension_drops_the_largest():
    result, x = cover(LEVELS, discard=12)
    order = np.argsort(LEVELS[:, 0])
    assert x.value == LEVELS[order[-13]]
    assert result.violated == np.sort(order[-12:])
    assert result.certificate.support == np.sort(order[-13:])


def test_discarding_counts_every_rounds_support_and_keeps_to_its_budget():
    z = cube(400, 5)
    first = maximisers(z)
    rest = np.setdiff1d(np.arange(400), first)
    second = rest[maximisers(z[rest])].tolist()
    assert cover(z, discard=len(first))[0].certificate.support == sorted(first + second)
    partial = cover(z, discard=len(first) + 2)[0]
    assert len(partial.violated) == len(first) + 2
    assert set(first + second) < set(partial.certificate.support)


def test_scenarios_that_tie_at_a_cap_do_not_use_up_the_discards():
    z = np.minimum(cube(400, 2), [1, 0.6])
    result, x = cover(z, discard=20)
    assert x.value[0] <= np.sort(z[:, 0])[-10]
    assert len(result.violated) <= 20 <= result.certificate.k <= 25


def test_what_is_discarded_does_not_depend_on_the_order_of_tied_rows():
    z = cube(150, 3).round(1)
    designs = {
        tuple(cover(np.roll(z, shift, 0), discard=18)[1].value) for shift in range(0, 150, 30)
    }
    assert len(designs) == 1


def test_a_trade_off_shares_beta_and_assigns_the_chosen_design():
    x = cp.Variable()
    penalties = [1e-5, 1 / 200.5, 1 / 50.5, 2]
    curve = rc.scenario.trade_off(cp.Minimize(x), lambda z: [x >= z], LEVELS, penalties=penalties)
    assert x.value is None
    assert (curve.values, curve.unbounded) == (penalties[1:], (1e-5,))
    assert curve.risks == pytest.approx(rc.bounds.compression([201, 51, 1], 2000, 0.01 / 4))
    chosen = curve.cheapest(0.05)
    assert x.value == chosen.cost == np.sort(LEVELS[:, 0])[-51]
    assert chosen.certificate.details["trade_off"]["chosen"] == 1
    assert curve.choose(-1).cost == x.value == LEVELS.max()
    assert "unbounded" in str(curve)
    drawn = curve.plot().axes[0].lines[0].get_xydata()
    np.testing.assert_array_equal(drawn, np.column_stack([curve.risks, curve.costs]))
    with pytest.raises(InputError, match="No design is certified"):
        curve.cheapest(1e-4)


def test_the_cheapest_design_of_a_maximisation_has_the_highest_objective():
    x = cp.Variable()
    curve = rc.scenario.trade_off(cp.Maximize(x), lambda z: [x <= z], LEVELS, discards=[0, 8, 3])
    assert curve.cheapest(0.5).cost == np.sort(LEVELS[:, 0])[8]


@pytest.mark.parametrize(
    "lists", [{}, {"penalties": [1], "discards": [1]}, {"penalties": []}, {"discards": 3}]
)
def test_a_trade_off_needs_one_list(lists):
    x = cp.Variable()
    with pytest.raises(InputError, match=r"either|a list"):
        rc.scenario.trade_off(cp.Minimize(x), lambda z: [x >= z], LEVELS, **lists)


def staged(asked, **options):
    """Only one of 30 variables is ever decided by a scenario."""
    x = cp.Variable(30)

    def sampler(generator, count):
        asked.append(count)
        return generator.random(count)

    objective, rule = cp.Minimize(cp.sum(x)), lambda z: [x[0] >= z]
    return rc.scenario.solve_in_stages(objective, rule, sampler, [x >= 0], **options), x


def test_stages_stop_at_the_target_and_save_samples():
    asked = []
    result, x = staged(asked, risk=0.05)
    certificate = result.certificate
    assert result.target_met
    assert certificate.n == sum(asked) == len(result.scenarios) == result.stages[0]
    assert certificate.shares == len(result.stages) > 1
    assert x.value[0] == result.scenarios.max()
    assert result.saved == rc.bounds.a_priori_sample_size(30, 0.05, 0.01) - certificate.n > 500
    assert f"{result.saved} saved" in str(result)


def test_declared_stages_may_miss_the_target():
    asked = []
    result, _ = staged(asked, risk=0.01, stages=[10, 30, 100])
    assert (asked, result.target_met) == ([10, 20, 70], False)
    assert result.certificate.risk == pytest.approx(rc.bounds.compression(1, 100, 0.01 / 3))
    with pytest.raises(InputError, match="rising"):
        staged(asked, risk=0.01, stages=[30, 30])


def test_a_two_sided_interval_on_request():
    z = cube(500, 20)
    certificate = cover(z, two_sided=True)[0].certificate
    interval = rc.bounds.compression_interval(len(maximisers(z)), 500, 0.01)
    assert (certificate.lower, certificate.risk) == interval
    assert "degenerate" in certificate.assumptions[-1]
    assert cover(z)[0].certificate.lower is None


@pytest.mark.parametrize(
    ("z", "options", "reason"),
    [
        (cube(100, 3), {"discard": 1}, "discarding"),
        (cube(100, 3), {"solver": "SCS"}, "picks"),
        (cube(100, 3), {"tolerance": 0.1}, "tolerance"),
        (np.vstack([cube(100, 3), np.zeros((2, 3))]), {}, "repeated"),
        (np.column_stack([cube(100, 3), np.ones(100)]), {}, "degenerate"),
    ],
)
def test_no_lower_bound_is_given_without_the_exact_support(z, options, reason):
    certificate = cover(z, two_sided=True, **options)[0].certificate
    assert (certificate.lower, certificate.theorem) == (None, "preferent-compression")
    assert reason in certificate.notes[-1]


def test_validation_gives_the_exact_interval():
    z, fresh = cube(100, 4), cube(5000, 4, seed=1)
    result, x = cover(z)
    estimate = result.validate(fresh, beta=0.05)
    exact = stats.binomtest(int(np.any(fresh > x.value, axis=1).sum()), 5000)
    assert estimate.count == exact.k
    assert (estimate.lower, estimate.upper) == pytest.approx(tuple(exact.proportion_ci(0.95)))
    with pytest.raises(InputError, match="fresh"):
        result.validate(z)


def outside_ring(design, z):
    distances = np.linalg.norm(z - design[:2], axis=1)
    return np.column_stack([design[2] - distances, distances - design[3]])


def thinnest_ring(z):
    if len(z) < 4:
        return None
    inside = {"type": "ineq", "fun": lambda design: -outside_ring(design, z).ravel()}
    limits = [(-1, 1)] * 2 + [(0, 5)] * 2
    return optimize.minimize(
        lambda v: v[3] - v[2], [0, 0, 1, 3], bounds=limits, constraints=inside
    ).x


def test_a_local_solver_is_certified_by_its_picks():
    angle, radius = (cube(1000, 2) * [2 * np.pi, 0.3] + [0, 2]).T
    z = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
    result = rc.scenario.solve_with(thinnest_ring, outside_ring, z)
    np.testing.assert_allclose(result.design, [0, 0, 2, 2.3], atol=0.01)
    assert outside_ring(result.design, z).max() <= result.certificate.tolerance < 1e-5
    assert 4 <= result.certificate.k <= 16
    assert result.certificate.method == "scenario-picks"


@pytest.mark.parametrize(
    ("solver", "residuals", "error", "message"),
    [
        (lambda z: 1 + np.random.default_rng().random(), lambda x, z: z - x, UnsoundError, "Seed"),
        (lambda z: z.max(initial=0) / 2, lambda x, z: z - x, SolverError, "inaccurate"),
        (lambda z: None, lambda x, z: z - x, SolverError, "unbounded"),
        (lambda z: 9, lambda x, z: z - z.mean() - x, UnsoundError, "other rows"),
        (lambda z: 9, lambda x, z: z.max() - x, LearnerError, "first axis"),
        (lambda z: z.max(), lambda x, z: z - x, LearnerError, "round 0"),
    ],
)
def test_a_faulty_solver_is_refused(solver, residuals, error, message):
    with pytest.raises(error, match=message):
        rc.scenario.solve_with(solver, residuals, LEVELS[:100])


def test_scenarios_that_no_design_meets_are_given_up_counted_and_listed():
    z, u = np.random.default_rng(0).normal(0, 0.3, 1000), cp.Variable(bounds=[-1, 1])
    z[[5, 50, 500]] = 5, -6, 7
    arguments = cp.Minimize(u), lambda w: [cp.abs(u + w) <= 1.5], z
    result, inliers = rc.scenario.solve(*arguments, discard=4), np.sort(z)[1:-2]
    assert u.value == pytest.approx(-1.5 - inliers[1])
    assert (result.impossible, len(result.violated)) == ([5, 50, 500], 4)
    assert set(result.violated) < set(result.certificate.support)
    with pytest.raises(SolverError, match=r"infeasible.*after 2 were discarded"):
        rc.scenario.solve(*arguments, discard=2)


def test_scenarios_in_conflict_with_each_other_are_discarded_too():
    z, x = cube(200, 1)[:, 0], cp.Variable()
    z[[20, 120]] = -1.2, 2.2
    result = rc.scenario.solve(cp.Minimize(x), lambda z: [cp.abs(x - z) <= 1], z, discard=3)
    assert {20, 120} <= set(result.violated) <= set(result.certificate.support)
    assert not result.impossible


def test_a_penalty_gives_up_what_no_slack_can_meet():
    z, x = 0.1 + cube(200, 1)[:, 0], cp.Variable()
    z[77] = -1
    rule = lambda z: [cp.inv_pos(z * x) <= 30]  # noqa: E731
    result = rc.scenario.solve(cp.Minimize(x), rule, z, [x >= 0.01], penalty=1)
    assert result.impossible == result.violated == [77]
    assert x.value == pytest.approx(1 / (30 * z[z > 0].min()))


def test_a_fall_back_that_the_data_chose_pays_for_itself():
    repeated = np.vstack([cube(100, 3), np.zeros((2, 3))])
    certificate = cover(repeated, two_sided=True)[0].certificate
    assert certificate.risk == pytest.approx(rc.bounds.compression(3, 102, 0.005))
    assert certificate.risk >= rc.bounds.compression_interval(3, 102, 0.01)[1]
    assert cover(repeated, two_sided=True, discard=1)[0].certificate.shares == 1


@pytest.mark.parametrize(
    ("rule", "hard", "largest_k"),
    [
        (lambda z, x: [x >= z], lambda x: [x >= 0], 2),
        (lambda z, x: [z @ x <= 1], lambda x: [x >= -5], 2),
        (lambda z, x: [cp.abs(z[:, 0] - x[0]) <= 2 * x[1]], lambda x: [], 3),
        (lambda z, x: [cp.norm(z - x[0], axis=1) <= x[1]], lambda x: [], 3),
        (lambda z, x: [x >= z], lambda x: [x <= 2], 3),
        (lambda z, x: [z @ x >= 1], lambda x: [x >= 0], 3),
        (lambda z, x: [z @ x <= 1], lambda x: [x >= 0.1], 3),
    ],
)
def test_the_largest_k_is_one_more_unless_no_scenario_could_be_infeasible(rule, hard, largest_k):
    x, z = cp.Variable(2), cube(50, 2)
    objective = cp.Minimize(cp.sum_squares(x + 1))
    found = rc.scenario.solve(objective, lambda z: rule(z, x), z, hard(x)).certificate.largest_k
    assert found == largest_k
    assert cover(z, penalty=0.6)[0].certificate.largest_k is None


@pytest.mark.parametrize(
    "rule",
    [
        lambda kinds, z, x: [x[kind] >= value for kind, value in zip(kinds, z, strict=True)],
        lambda kinds, z, x: [cp.hstack([x[kind] for kind in kinds]) >= z],
    ],
)
def test_variables_that_only_rare_scenarios_use_are_not_overlooked(rule):
    generator, x = np.random.default_rng(1), [cp.Variable(nonneg=True) for _ in range(9)]
    kinds = np.where(generator.random(200) < 0.1, generator.integers(1, 9, 200), 0)
    model = cp.Minimize(sum(x)), lambda z: rule(*z, x), (kinds, generator.random(200))
    assert rc.scenario.solve(*model).certificate.largest_k >= 9
    assert rc.scenario.solve(*model, risk=0.2).certificate.risk <= 0.2


def test_a_rare_kind_of_scenario_that_could_be_infeasible_raises_the_largest_k():
    x, z = cp.Variable(), np.column_stack([np.arange(200) % 97 == 90, cube(200, 1)])
    result = rc.scenario.solve(
        cp.Minimize(x), lambda z: [x <= 2 * v + 1 if kind == 1 else x >= v for kind, v in z], z
    )
    assert result.certificate.largest_k == 2


def test_a_sampler_that_repeats_itself_is_refused():
    x = cp.Variable()
    with pytest.raises(UnsoundError, match="given before"):
        rc.scenario.solve_in_stages(
            cp.Minimize(x), lambda z: [x >= z], lambda _, n: cube(n, 1), risk=0.01, stages=[30, 60]
        )
