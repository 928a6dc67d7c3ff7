"""Every kind of model, against CVXPY's solve of all rows."""

import cvxpy as cp
import numpy as np
import pytest

import riskcert as rc
from riskcert.scenario.cvx.calls import TrialCalls
from riskcert.scenario.cvx.residuals import generic_point
from riskcert.scenario.cvx.template import Template
from tests.scenario.programs import cover, cube, halfspaces, maximisers

pytestmark = pytest.mark.filterwarnings("ignore:.*(backend|not DPP)")

Z, C, x = halfspaces(150, 4)
A = -2 * np.eye(4) + 0.2 * np.random.default_rng(1).normal(size=(60, 4, 4))
U = cube(60, 2)
r, P, X = cp.Variable(), cp.Variable((4, 4), PSD=True), cp.Variable((4, 2))
nonneg, bounded = cp.Variable(4, nonneg=True), cp.Variable(4, bounds=[-0.2, 0.3])
complex_x, price = cp.Variable(4, complex=True), cp.Parameter(4, value=C)
linear, least_r, least_trace = cp.Minimize(C @ x), cp.Minimize(r), cp.Minimize(cp.trace(P))


def ones(z):
    return np.ones(len(z))


MODELS = {
    "LP": (linear, lambda z: [z @ x <= 1], Z, [x >= -5, x <= np.inf]),
    "QP": (cp.Minimize(cp.sum_squares(x - C)), lambda z: [z @ x <= 1], Z, []),
    "norm": (least_r, lambda z: [cp.norm(z - x, axis=1) <= r], Z, []),
    "SOC by rows": (least_r, lambda z: [cp.SOC(r * ones(z), z - x, axis=1)], Z, []),
    "SOC by columns": (least_r, lambda z: [cp.SOC(r * ones(z), (z - x).T)], Z, []),
    "SDP": (least_trace, lambda A: [A.mT @ P + P @ A << -np.eye(4)], A, []),
    "SDP one by one": (least_trace, lambda As: [A.T @ P + P @ A << -np.eye(4) for A in As], A, []),
    "ExpCone": (linear, lambda z: [cp.ExpCone(z @ x, ones(z), 2 * ones(z))], Z, []),
    "log-sum-exp": (linear, lambda A: [cp.log_sum_exp(A @ x, axis=1) <= 2], A, [cp.abs(x) <= 5]),
    "PowCone3D": (least_r, lambda z: [cp.PowCone3D(r * ones(z), z[:, 1] + 1, z[:, 0], 0.3)], U, []),
    "ellipsoid": (cp.Maximize(cp.log_det(P)), lambda z: [cp.norm(z @ P - x, axis=1) <= 1], Z, []),
    "matrix": (cp.Maximize(C @ X @ [1, 2]), lambda z: [cp.abs(z @ X) <= 1], Z, []),
    "portfolio": (cp.Maximize(r), lambda z: [z @ nonneg >= r], Z, [cp.sum(nonneg) == 1]),
    "bounds": (cp.Minimize(C @ bounded), lambda z: [cp.NonNeg(0.5 - z @ bounded)], Z, []),
    "equalities": (cp.Minimize(cp.sum_squares(x)), lambda z: [z @ x == z @ C], Z, []),
    "parameter": (cp.Minimize(price @ x), lambda z: [z @ x <= cp.sum_squares(price)], Z, []),
    "complex": (cp.Minimize(C @ cp.imag(complex_x)), lambda z: [cp.abs(z @ complex_x) <= 1], Z, []),
    "NumPy on each": (linear, lambda zs: [np.tanh(z) @ x <= 1 for z in zs], Z[:60], []),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_design_is_the_optimum_and_its_support_alone_gives_it(name):
    objective, rule, scenarios, hard = MODELS[name]
    result = rc.scenario.solve(objective, rule, scenarios, hard)
    assert result.certificate.method == "scenario-support"
    assert 0 < result.certificate.k <= sum(variable.size for variable in result.design)
    assert objective.value == pytest.approx(result.objective)
    for rows in (scenarios, scenarios[result.certificate.support]):
        optimum = cp.Problem(objective, hard + rule(rows)).solve(cp.CLARABEL)
        assert result.objective == pytest.approx(optimum, rel=1e-6)
    for variable, value in result.design.items():
        np.testing.assert_allclose(value, variable.value, atol=2e-3)


@pytest.mark.parametrize(
    ("name", "relaxed"),
    [
        ("QP", lambda z, s: [z @ x <= 1 + s]),
        ("portfolio", lambda z, s: [z @ nonneg + s >= r]),
        ("bounds", lambda z, s: [z @ bounded <= 0.5 + s]),
        ("equalities", lambda z, s: [cp.abs(z @ (x - C)) <= s]),
        ("matrix", lambda z, s: [cp.abs(z @ X) <= 1 + s[:, None]]),
        ("SOC by columns", lambda z, s: [cp.norm(z - x, axis=1) <= r + s]),
        ("ExpCone", lambda z, s: [cp.exp(z @ x) <= 2 + s]),
        *(
            (
                name,
                lambda As, s: [A.T @ P + P @ A << (s[i] - 1) * np.eye(4) for i, A in enumerate(As)],
            )
            for name in ("SDP", "SDP one by one")
        ),
    ],
)
def test_a_penalty_buys_one_slack_for_each_scenario(name, relaxed):
    objective, rule, scenarios, hard = MODELS[name]
    result = rc.scenario.solve(objective, rule, scenarios, hard, penalty=0.1)
    slack, sense = cp.Variable(len(scenarios), nonneg=True), type(objective)
    total = objective.expr + (0.1 if sense is cp.Minimize else -0.1) * cp.sum(slack)
    optimum = cp.Problem(sense(total), hard + relaxed(scenarios, slack)).solve(cp.CLARABEL)
    assert result.objective == pytest.approx(optimum, rel=1e-6)
    assert result.cost == pytest.approx(objective.value, rel=1e-3)
    assert set(np.flatnonzero(slack.value > 1e-4)) <= set(result.violated)
    assert set(result.violated) <= set(result.certificate.support)


@pytest.mark.parametrize(
    ("rule", "is_traced"),
    [
        (lambda A: [A.T @ P + P @ A << 0, A[0] @ x <= 1, x @ A / 2 == x], True),
        (lambda A: [cp.bmat([[P, A @ P], [P @ A.T, P]]) >> 0, cp.trace(A @ P) >= r], True),
        (lambda A: [cp.norm(A @ x) <= A[0, 1], cp.SOC(r, A[:, 0] - x), A + x <= r], True),
        (lambda A: [cp.sqrt(A @ x + 9) >= cp.multiply(A[1], x)], True),
        (lambda A: [(A * A) @ x <= 1], True),
        (lambda A: [x >= 0 if A[0, 1] > 0 else x <= 0], False),
    ],
)
def test_tracing_changes_no_residual(rule, is_traced):
    seen = []

    def one_by_one(batch):
        seen.append(len(batch))
        return [rule(each) for each in batch]

    template, point = Template(TrialCalls(one_by_one, A[:16])), generic_point([x, r, P])
    direct = template.residuals(point, template.pieces(A), len(A))
    seen.clear()
    np.testing.assert_allclose(template.table(point, A), direct, rtol=1e-12, atol=1e-12)
    assert (not seen) == is_traced


@pytest.mark.parametrize("options", [{}, {"discard": 5}])
def test_a_determinant_that_is_unbounded_on_the_first_scenarios(options):
    z = np.zeros((2000, 4))
    z[1001:1081] = 0.01 * Z[:80].round()
    objective, rule, *_ = MODELS["ellipsoid"]
    result = rc.scenario.solve(objective, rule, z, **options)
    kept = np.unique(np.delete(z, result.violated, axis=0), axis=0)
    assert result.objective == pytest.approx(cp.Problem(objective, rule(kept)).solve(), rel=1e-4)


def test_hundreds_of_variables():
    z = cube(400, 300)
    result, x = cover(z)
    assert result.certificate.support == maximisers(z)
    np.testing.assert_array_equal(x.value, z.max(axis=0))


def test_a_program_that_no_scenario_binds_has_no_support():
    result = rc.scenario.solve(least_r, lambda z: [r >= z @ x], 0 * Z, [r >= 2])
    assert (result.certificate.k, r.value, x.value.tolist()) == (0, 2, [0] * 4)


@pytest.mark.parametrize("attribute", ["integer", "boolean"])
def test_integer_programs_count_their_picks(attribute):
    whole = cp.Variable(4, **{attribute: True})
    objective, rule = cp.Maximize(np.abs(C) @ whole), lambda z: [z @ whole <= 3.5]
    result = rc.scenario.solve(objective, rule, Z)
    assert result.certificate.method == "scenario-picks"
    assert np.all(whole.value % 1 == 0)
    for rows in (Z, Z[result.certificate.support]):
        assert result.objective == pytest.approx(cp.Problem(objective, rule(rows)).solve(cp.HIGHS))


def test_picks_stay_within_three_times_the_deciding_scenarios():
    z, stock = 1e4 * cube(2000, 10), cp.Variable(10, integer=True)
    result = rc.scenario.solve(cp.Minimize(cp.sum(stock)), lambda z: [stock >= z], z)
    np.testing.assert_array_equal(stock.value, np.ceil(z.max(axis=0)))
    assert result.certificate.k <= 3 * len(maximisers(z))


@pytest.mark.parametrize("solver", ["SCS", "osqp", "HIGHS"])
def test_a_named_solver_is_counted_by_its_picks(solver):
    objective, rule, scenarios, _ = MODELS["QP"]
    exact = rc.scenario.solve(objective, rule, scenarios)
    result = rc.scenario.solve(objective, rule, scenarios, solver=solver)
    assert result.objective == pytest.approx(exact.objective, rel=1e-6)
    assert set(result.certificate.support) >= set(exact.certificate.support)
    assert solver.upper() in result.certificate.notes[0]
