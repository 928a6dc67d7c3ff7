"""The compiled program: solving it again, what it counts, and what an engineer reads off it."""

import logging
import pickle
import signal
import subprocess
import sys
import time

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import riskcert as rc
from benchmarks.problems import dense, power_flow, predictive_control, transport
from benchmarks.problems_baseline import RowGeneration
from riskcert.errors import InputError, SolverError
from riskcert.scenario import progress
from riskcert.scenario.cvx.fixed_part import FixedModel, FixedPart
from riskcert.scenario.search import subproblem
from riskcert.scenario.solvers import added_rows, by_cvxpy
from riskcert.scenario.solvers.active_set import DenseProgram
from tests.scenario.programs import cover, cube, halfspaces, maximisers

solve = rc.scenario.solve


def drawn(case, count, seed=0):
    return case.draw(np.random.default_rng(seed), count)


@pytest.fixture
def rows_solved(monkeypatch):
    """How many rows of scenarios each exact solve was given."""
    counts, exactly = [], added_rows.Extensible.exactly

    def watched(self, added, *others):
        counts.append(len(added.b))
        return exactly(self, added, *others)

    monkeypatch.setattr(added_rows.Extensible, "exactly", watched)
    return counts


@pytest.mark.parametrize(
    "case",
    [
        power_flow("case30", 5),
        power_flow("case30", 5, True),
        predictive_control(8),
        transport(3, 8),
        dense(100),
    ],
)
def test_real_programs_cost_what_a_hand_written_loop_finds(case, rows_solved):
    z = drawn(case, 500)
    result = solve(case.objective, case.uncertain, z, case.hard)
    assert result.cost == pytest.approx(RowGeneration(case, z.shape[1]).solve(z), rel=1e-7)
    assert 0 < max(rows_solved) <= sum(variable.size for variable in result.design)
    result.assign()
    others = np.delete(z, result.certificate.support, axis=0)
    assert max(each.expr.value.max() for each in case.uncertain(others)) <= 0
    assert "more than" not in result.certificate.event


@pytest.mark.parametrize("penalty", [None, 0.5])
def test_beside_a_cone_the_solver_gets_single_linear_rows(penalty, monkeypatch):
    case, sizes, solve_compiled = power_flow("case30", 5), [], subproblem.solve_compiled
    z, share = drawn(case, 150), case.hard[1].variables()[0]

    def watched(problem, *others):
        sizes.append(sum(each.size for each in problem.constraints))
        return solve_compiled(problem, *others)

    def uncertain(z):
        return [*case.uncertain(z), cp.norm(cp.outer(z[:, 0], share), axis=1) <= 9]

    plain = solve(case.objective, case.uncertain, z, case.hard, penalty=penalty)
    monkeypatch.setattr(subproblem, "solve_compiled", watched)
    result = solve(case.objective, uncertain, z, case.hard, penalty=penalty)
    assert result.objective == pytest.approx(plain.objective, rel=1e-6)
    assert max(sizes) <= 1100


def test_no_counted_scenario_of_a_degenerate_program_could_be_left_out():
    case = predictive_control(8)
    z, problem = drawn(case, 300), rc.scenario.Problem(case.objective, case.uncertain)
    result = problem.solve(z)
    support = list(result.certificate.support)

    def moved(rows):
        other = problem.solve(z[rows]).design
        return max(np.abs(other[x] - result.design[x]).max() for x in other)

    assert moved(support) < 1e-8
    assert all(moved([row for row in support if row != out]) > 1e-7 for out in support)


def test_a_guessed_vertex_is_taken_only_if_it_is_the_one_optimum():
    x = cp.Variable(2)
    rows, limits = sparse.csr_array([[1.0, 0], [0, 1], [1, 1], [1, -1]]), np.array([2, 2, 3, 1.5])

    def vertex(cost, guessed):
        fixed = FixedPart(FixedModel(cp.Maximize(cost @ x), [], [x]))
        return DenseProgram.of(fixed.conic).vertex(rows, limits, np.array(guessed))

    np.testing.assert_allclose(vertex(np.array([2, 1]), [1, 0, 1, 0])[0], [2, 1])
    assert vertex(np.array([2, 1]), [0, 1, 1, 0]) is None  # Feasible, but not the best.
    assert vertex(np.array([2, 1]), [1, 1, 0, 0]) is None  # Not feasible.
    assert vertex(np.array([1, 1]), [1, 0, 1, 0]) is None  # One optimum of many.


def test_a_problem_follows_its_parameters_and_remembers_no_scenario():
    x, floor, gain = cp.Variable(3), cp.Parameter(name="floor"), cp.Parameter(3, pos=True)
    objective, extra = cp.Minimize(cp.sum_squares(x - floor)), np.zeros(3)

    def uncertain(z):
        return [cp.multiply(gain, x) >= z + extra]

    problem = rc.scenario.Problem(objective, uncertain)
    with pytest.raises(InputError, match="floor has no value"):
        problem.solve(cube(5, 3))
    for step, (least, factor) in enumerate([(0, 1), (0.3, 1), (0.3, 2), (0.7, 2), (0, 2)]):
        floor.value, gain.value, z = least, np.full(3, factor), cube(50, 3, step) / (1 + step % 2)
        extra = np.full(3, step // 4)
        certificate = problem.solve(z).certificate
        np.testing.assert_allclose(x.value, np.maximum((z.max(axis=0) + extra) / factor, least))
        assert certificate.settings["parameters"] == {"floor": least, "parameter 1": [factor] * 3}
        assert certificate == solve(objective, uncertain, z).certificate


def test_a_problem_takes_other_layouts_and_options_in_turn():
    x, z = cp.Variable(), cube(100, 2)
    problem = rc.scenario.Problem(cp.Minimize(x), lambda z: [x >= z])
    assert problem.solve(z).cost == z.max()
    assert problem.solve(z[:, 0], discard=1).cost == np.sort(z[:, 0])[-2]
    assert problem.solve(z, solver="SCS").certificate.method == "scenario-picks"
    assert problem.solve(z, risk=0.3).certificate.risk <= 0.3


@pytest.mark.parametrize("discard", [0, 1])
def test_a_callable_that_is_affine_but_for_rare_scenarios_has_the_last_word(discard):
    z, x = cube(400, 1)[:, 0], cp.Variable()
    z[[7, 77, 177]] = 0.125, 0.25, 9.5

    def coded(z):
        return np.select([z == 0.125, z == 0.25, z == 9.5], [5, 4, 0], z)

    result = solve(cp.Minimize(x), lambda z: [x >= coded(z)], z, discard=discard)
    assert x.value == 5 - discard
    assert result.certificate.shares == (800 if discard else 1)


def test_a_row_that_no_scenario_changes_needs_no_support():
    z, x = cube(200, 2), cp.Variable(3)
    rule = lambda z: [x[:2] >= z, 0 * z[:, 0] + 3 * x[2] - x[0] >= 0.1]  # noqa: E731
    assert solve(cp.Minimize(cp.sum(x)), rule, z).certificate.support == maximisers(z)
    alone = solve(cp.Minimize(x[2]), rule, z, [x[:2] == 1.3])
    assert (alone.certificate.k, alone.certificate.shares) == (0, 2)
    assert alone.validate(cube(100, 2, 1)).count == 0


def test_only_the_violated_rows_of_a_group_are_solved(rows_solved):
    z, c, x = halfspaces(20_000, 3)
    groups = np.arange(20_000) % 50
    result = solve(cp.Minimize(c @ x), lambda z: [z @ x <= 1], z, groups=groups)
    tight = np.flatnonzero(z @ x.value > 1 - 1e-9)
    assert max(rows_solved) == 3
    assert result.binding == {(0, 0): tight}
    assert result.certificate.support == np.flatnonzero(np.isin(groups, groups[tight]))


def test_an_idle_boolean_costs_few_picks():
    (z, c, x), idle = halfspaces(2000, 10), cp.Variable(boolean=True)
    result = solve(cp.Minimize(c @ x + idle), lambda z: [z @ x <= 1], z)
    assert result.cost == pytest.approx(cp.Problem(cp.Minimize(c @ x), [z @ x <= 1]).solve())
    assert result.certificate.k <= 35


def test_integer_conic_programs_go_to_scip(monkeypatch):
    z, x = 5 * cube(50, 2), cp.Variable(2, integer=True)
    arguments = cp.Minimize(cp.norm(x)), lambda z: [x >= z], z
    assert solve(*arguments).certificate.settings["solver"] == "SCIP"
    assert x.value.tolist() == [5, 5]
    monkeypatch.setattr(by_cvxpy, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"riskcert\[scip\]"):
        solve(*arguments)


@pytest.mark.parametrize("options", [{}, {"solver": "CLARABEL"}, {"solver": "SCS"}, {"penalty": 9}])
@pytest.mark.parametrize("kind", ["linear", "quadratic", "cone", "maximised"])
def test_hard_constraints_get_the_duals_of_a_plain_solve(kind, options):
    z, c, x = halfspaces(100, 4)
    hard = [1e3 * cp.sum(x) == 100, x[1] <= -0.1, cp.norm(x) <= 0.3][: 3 if kind == "cone" else 2]
    cost = c @ x + (cp.sum_squares(x) if kind == "quadratic" else 0)
    objective = cp.Maximize(-50 * cost) if kind == "maximised" else cp.Minimize(cost / 1e3)
    options = options | ({"penalty": 1e4} if "penalty" in options else {})
    result = solve(objective, lambda z: [z @ x <= 1], z, hard, **options)
    ours = [each.dual_value for each in hard]
    cp.Problem(objective, [*hard, z @ x <= 1]).solve(cp.CLARABEL, tol_gap_abs=1e-13)
    theirs = [each.dual_value for each in hard]
    np.testing.assert_allclose(ours, theirs, rtol=3e-3, atol=1e-6 * np.abs(theirs).max())
    result.assign()
    assert [each.dual_value for each in hard] == ours


def test_the_result_names_what_binds_and_validation_what_fails():
    z, fresh, x = cube(100, 3), cube(2000, 3, seed=1), cp.Variable(3)

    def rule(z):
        return {
            "lines": [x[:2] >= z[:, :2]],
            "reserve": x[2] >= z[:, 2],
            "idle": x[0] <= 5 + z[:, 0],
        }

    result = pickle.loads(pickle.dumps(solve(cp.Minimize(cp.sum(x)), rule, z)))
    a, b, c = z.argmax(axis=0).tolist()
    assert result.binding == {("lines", 0): [a], ("lines", 1): [b], ("reserve", 0): [c]}
    assert result.certificate.details["binding"] == {"lines": sorted({a, b}), "reserve": [c]}
    fails, found = fresh > x.value, result.validate(fresh)
    assert found.by_constraint == {
        "lines": fails[:, :2].any(axis=1).sum(),
        "reserve": fails[:, 2].sum(),
    }
    assert found.by_entry["lines", 1] == fails[:, 1].sum()
    assert f"reserve, entry 0 ({fails[:, 2].sum()})" in str(found)


def test_a_limit_that_binds_in_every_scenario_under_a_penalty_is_named():
    wind = np.random.default_rng(0).normal(0, 20, 1000)
    power, share = cp.Variable(3), cp.Variable(3, nonneg=True)
    hard = [cp.sum(power) == 100, cp.sum(share) == 1]

    def certificate(hard):
        def rule(wind):
            return {
                "least": power - cp.outer(wind, share) >= 0,
                "most": power - cp.outer(wind, share) <= 150,
            }

        return solve(cp.Minimize([10, 11, 90] @ power), rule, wind, hard, penalty=0.5).certificate

    inflated, moved = certificate(hard), certificate([*hard, power[2] >= 0, share[2] == 0])
    assert "least, entry 2" in inflated.notes[0]
    assert "constraints=" in inflated.notes[0]
    assert moved.k < 10 < 100 < inflated.k


def test_options_reach_the_solver_and_loose_ones_mean_picks():
    z = cube(100, 3)
    quiet, loose = (
        cover(z, solver_options=options)[0].certificate
        for options in ({"threads": 1}, {"primal_feasibility_tolerance": 1e-3})
    )
    assert (quiet.method, loose.method) == ("scenario-support", "scenario-picks")
    assert (loose.shares, loose.settings["solver_options"]) == (
        1,
        {"primal_feasibility_tolerance": 1e-3},
    )
    for solver, options in [("CLARABEL", {"max_iter": 1}), ("SCS", {"max_iters": 1})]:
        with pytest.raises(SolverError, match="stopped short"):
            cover(z, solver=solver, solver_options=options)


HARD_INTEGER_PROGRAM = """
import cvxpy as cp, numpy as np, riskcert as rc
weights = np.random.default_rng(0).integers(100, size=(6, 50))
x, miss = cp.Variable(50, boolean=True), cp.Variable(6)
hard = [cp.abs(weights @ x - weights.sum(axis=1) // 2) <= miss]
def run(**options):
    rc.scenario.solve(cp.Minimize(cp.sum(miss)), lambda z: [z <= miss[0]], [-1.0], hard, **options)
"""


@pytest.mark.parametrize("limit", [{"time_limit": 0.3}, {"solver_options": {"time_limit": 0.3}}])
def test_a_run_that_the_clock_stops_has_no_certificate(limit):
    exec(HARD_INTEGER_PROGRAM, names := {})
    with pytest.raises(SolverError, match="time limit"):
        names["run"](**limit)
    assert names["x"].value is None


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize(
    "program",
    [
        f"{HARD_INTEGER_PROGRAM}\nrc.scenario.progress._SECONDS_BETWEEN_LINES = 0.3\nrun()",
        # Key stretching stands for any native code that never looks at signals.
        "import hashlib, sys\nfrom riskcert.cli.progress import shown_progress\n"
        "with shown_progress():\n print('at work', file=sys.stderr, flush=True)\n"
        " hashlib.pbkdf2_hmac('sha256', b'', b'', 2 * 10**9)",
    ],
    ids=["solver", "command"],
)
def test_long_work_shows_progress_and_ends_on_ctrl_c(program):
    start = "import riskcert.scenario.progress, signal\n"
    start += "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    with subprocess.Popen([sys.executable, "-c", start + program], stderr=subprocess.PIPE) as child:
        try:
            assert any(b"at work" in line for line in child.stderr)
            time.sleep(0.2)
            child.send_signal(signal.SIGINT)
            assert child.wait(30) in (130, -signal.SIGINT)
        finally:
            child.kill()


def test_progress_leaves_the_users_logging_as_it_was(monkeypatch, capsys, caplog):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    cover(cube(50, 2))
    assert "round 1" in capsys.readouterr().err
    assert not caplog.records
    with caplog.at_level(logging.WARNING, "riskcert"):
        cover(cube(50, 2))
    assert capsys.readouterr().err == ""
