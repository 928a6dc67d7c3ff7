"""Users' functions share no state with a solve, and what they return means what it says."""

import cvxpy as cp
import numpy as np
import pytest

import riskcert as rc
from riskcert.errors import SolverError, UnsoundError
from riskcert.scenario import minimax, solve, solve_with, trade_off
from riskcert.scenario.cvx import branches
from riskcert.scenario.cvx.residuals import Point
from riskcert.scenario.soundness import require_met


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).uniform(size=shape).round(6)


def with_storms():
    """Return loads with a flag. The flag is rare, and no trial call meets it."""
    z = np.column_stack([uniform(300), np.zeros(300)])
    z[[151, 202, 263]] += [3, 1]
    return z


def serve(z):
    z[z[:, 1] == 1, 0] *= 0.4
    return z[:, 0]


def serve_in_turn(scenarios):
    for z in scenarios:
        if z[1] == 1:
            z[0] *= 0.4
        yield z[0]


@pytest.mark.parametrize(
    "run",
    [
        lambda x, z: solve(cp.Minimize(x), lambda z: [serve(z) <= x], z).objective,
        lambda x, z: solve(cp.Minimize(x), lambda z: [s <= x for s in serve_in_turn(z)], z).cost,
        lambda x, z: minimax(lambda z: serve(z) + x, z, [x == 0]).cost,
        lambda x, z: (
            solve_with(lambda z: serve(z).max(initial=0), lambda x, z: serve(z) - x, z).design
        ),
    ],
)
def test_a_function_that_edits_a_rare_scenario_gets_a_copy(run):
    z = with_storms()
    assert run(cp.Variable(), z) == pytest.approx(0.4 * with_storms()[:, 0].max())
    assert np.array_equal(z, with_storms())


def test_a_buffer_that_the_callable_reuses_is_read_when_it_is_returned():
    z, x, buffer = uniform(60, 2), cp.Variable(2), np.zeros(2)

    def covered(scenarios):
        for buffer[:] in scenarios:
            yield x >= buffer

    solve(cp.Minimize(cp.sum(x)), covered, z)
    assert x.value == pytest.approx(z.max(axis=0))


def test_a_solver_and_residuals_may_reuse_their_buffers():
    z, design, table = uniform(200, 2), np.zeros(2), np.zeros((200, 2))

    def solver(batch):
        return np.max(batch, axis=0, initial=0, out=design)

    def residuals(x, batch):
        x *= -1
        return np.add(batch, x, out=table[: len(batch)])

    result = solve_with(solver, residuals, z)
    solver(z[:1])
    assert result.design.tolist() == z.max(axis=0).tolist()
    assert result.validate(z + 0.1).count == np.sum((z + 0.1 > z.max(axis=0)).any(axis=1))


@pytest.mark.parametrize("options", [{}, {"risk": 0.1}])
@pytest.mark.parametrize("is_rare", [False, True])
@pytest.mark.parametrize("kind", ["parameter", "in place", "constant"])
def test_a_scenario_that_is_put_in_a_leaf_is_refused(kind, is_rare, options):
    x = cp.Variable(2)
    leaf = cp.Constant(np.ones(2)) if kind == "constant" else cp.Parameter(2, value=np.ones(2))

    def covered(scenarios):
        for z in scenarios:
            if is_rare and z[1] == 0:
                yield z <= x
                continue
            if kind == "parameter":
                leaf.value = z
            else:
                leaf.value[:] = z
            yield leaf <= x

    with pytest.raises(UnsoundError, match="changed while the callable ran"):
        solve(cp.Minimize(cp.sum(x)), covered, with_storms(), **options)


def test_a_callable_that_sets_a_parameter_of_the_objective_is_refused():
    x, peak = cp.Variable(), cp.Parameter(name="peak", value=0)

    def covered(z):
        peak.value = max(peak.value, min(z.max(), 0.9))
        return [z <= x]

    with pytest.raises(UnsoundError, match="parameter peak"):
        solve(cp.Minimize(cp.abs(x - 2 * peak)), covered, uniform(100))


@pytest.mark.parametrize("share", [None, 0.5])
def test_the_objective_sees_no_counted_row_until_the_design_is_fixed(share):
    z, x, peak = uniform(200, 8), cp.Variable(8), cp.Parameter(8, value=np.zeros(8))

    def cost(batch):
        peak.value = np.maximum(peak.value, batch.max(axis=0) + 1)
        return cp.Minimize(cp.sum_squares(x - peak))

    result = solve(cost, lambda z: [z <= x], z, objective_share=share)
    own = z[list(result.objective_rows)].max(axis=0) + 1
    assert x.value == pytest.approx(own)
    assert peak.value == pytest.approx(own)


def test_no_design_of_a_trade_off_is_shaped_by_the_cost_report_of_another():
    z, x, peak = uniform(200, 8), cp.Variable(8), cp.Parameter(8)

    def cost(batch):
        peak.value = batch.max(axis=0) + 1
        return cp.Minimize(cp.sum_squares(x - peak))

    for result in trade_off(cost, lambda z: [z <= x], z, penalties=[1, 2]).results:
        assert result.design[x] == pytest.approx(z[list(result.objective_rows)].max(axis=0) + 1)


def test_a_solver_and_minimax_make_claims_per_row_from_one_drawn_row_of_each_group():
    z, options = uniform(600, seed=2), {"groups": np.arange(600) // 6, "per": "row"}
    own = solve_with(lambda z: z.max(initial=0), lambda x, z: z - x, z, **options)
    x = cp.Variable()
    worst = minimax(lambda z: z + x, z, [x == 0], **options)
    for result in (own, worst):
        assert "a random scenario of a new group" in result.certificate.sentence()
        assert (result.certificate.n, result.certificate.per) == (100, "row")
        assert result.violated == np.flatnonzero(z > own.design).tolist() != []


def shortage_problem():
    z, x, t = 10 * uniform(60, 2), cp.Variable(2, nonneg=True), cp.Variable()
    cost = cp.Minimize(cp.sum(x) + 5 * t)

    def short(z):
        return [cp.norm(cp.pos(z - x), "inf", axis=1) <= t]

    return solve(cost, short, z).objective, cp.Problem(cost, short(z)).solve(cp.CLARABEL)


def test_the_norm_of_a_shortage_ignores_a_surplus():
    ours, plain = shortage_problem()
    assert ours == pytest.approx(plain)


def test_rows_that_are_tighter_than_the_callable_are_not_used(monkeypatch):
    def both_signs(reader, argument):
        return branches._stack_branches([reader.read(argument), -reader.read(argument)])

    monkeypatch.setattr(branches.BranchReader, "_read_absolute_value", both_signs)
    ours, plain = shortage_problem()
    assert ours == pytest.approx(plain)


def test_an_entry_does_not_pass_for_its_transpose():
    flow, route = cp.Variable((2, 2), nonneg=True), cp.Parameter((2, 2))
    problem = rc.scenario.Problem(
        cp.Minimize(2 * flow[0, 1] + 3 * flow[1, 0]),
        lambda z: [z <= cp.sum(cp.multiply(route, flow))],
        [flow[0, 1] <= 5],
    )
    route.value = np.array([[0, 1], [0, 0.0]])
    problem.solve(uniform(50))
    route.value, z = route.value.T, 10 * uniform(50, seed=1)
    assert problem.solve(z).objective == pytest.approx(3 * z.max())


def test_a_complex_variable_counts_its_imaginary_parts():
    parts = np.random.default_rng(0).normal(size=(2, 100, 3)).round(6)
    v, matrix = parts[0] + 1j * parts[1], cp.Variable((3, 3), complex=True, PSD=True)
    result = solve(
        cp.Maximize(cp.real(cp.trace(matrix))),
        lambda h: [cp.real(h @ cp.vec(matrix, order="C")) <= 1],
        np.einsum("ni,nj->nij", v.conj(), v).reshape(100, 9),
    )
    assert result.certificate.largest_k >= 9


def test_the_limit_of_a_two_sided_minimax_is_not_rounded():
    x = cp.Variable()
    result = minimax(lambda z: 250_000 + cp.abs(z - x), uniform(500), two_sided=True)
    sentence = result.certificate.sentence()
    assert result.certificate.lower is not None
    assert float(sentence.split("more than ")[1].split()[0].replace(",", "")) == result.cost


@pytest.mark.parametrize("common", [12, 1], ids=["common", "rare"])
def test_repeated_scenarios_pass_the_plain_sentence_in_any_order_of_summation(common):
    for seed in range(12):
        rng, x = np.random.default_rng(seed), cp.Variable(5, nonneg=True)
        kinds = rng.integers(1, 10, (12, 5)).astype(float)
        z = np.vstack([kinds[rng.integers(common, size=1000)], kinds, kinds])
        gain = cp.Maximize(rng.uniform(1, 1.5, 5).round(6) @ x)
        result = solve(gain, lambda z, x=x: [z @ x <= 10], rng.permutation(z), independent=True)
        assert "more than" not in result.certificate.sentence()
        orders = [rng.permutation(5) for _ in range(20)]
        assert max(sum((row * x.value)[order]) for row in kinds for order in orders) <= 10


@pytest.mark.parametrize("is_whole", [True, False])
def test_a_big_m_earns_a_hard_constraint_no_allowance(is_whole):
    x, on, off = cp.Variable(), cp.Variable(boolean=is_whole), cp.Variable(boolean=True)

    def judge(value):
        point = Point({x.id: np.array(value), on.id: np.array(0.0), off.id: np.array(1.0)}, {})
        return [
            lambda c=c: require_met([c], point, None) for c in (x <= 1e9 * on, x <= 1e9 * (1 - off))
        ]

    for with_noise, broken in zip(judge(1e-12), judge(0.14), strict=True):
        with_noise()
        with pytest.raises(SolverError, match="breaks the hard constraint"):
            broken()
