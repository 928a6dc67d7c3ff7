"""Coverage against closed-form risks, and searches for counterexamples to preference."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

import riskcert as rc
from tests.scenario.programs import cover, cube, cube_risk, halfspaces
from tests.support import assert_covers, fails_too_often

BETA, REPEATS, N, D = 0.2, 40, 100, 16


def plain(z, **options):
    result, x = cover(z, beta=BETA, **options)
    return result, x.value


def tied(z):
    x, s = cp.Variable(D), cp.Variable()
    return rc.scenario.solve(cp.Minimize(s), lambda z: [x >= z], z, [x <= s], BETA), x.value


def capped(z):
    """Every scenario is active, so each round of discarding goes through picks."""
    return plain(np.column_stack([z[:, :6], np.ones(len(z))]), discard=5)


def relaxed(z):
    x = cp.Variable(2, nonneg=True)
    return rc.scenario.solve(cp.Minimize([1, 1.3] @ x), lambda z: [x >= z], z, penalty=0.6), x.value


def mixed_integer(z):
    x = cp.Variable(z.shape[1], integer=True)
    result = rc.scenario.solve(cp.Minimize(cp.sum(x)), lambda z: [x >= 1e4 * z], z, beta=BETA)
    return result, x.value / 1e4


def own_solver(z, **options):
    solver, residuals = lambda z: z.max(axis=0, initial=0), lambda x, z: z - x
    result = rc.scenario.solve_with(solver, residuals, z, BETA, **options)
    return result, result.design


def riskiest_for_its_bound(z):
    x = cp.Variable(D)
    objective, rule = cp.Minimize(cp.sum(x)), lambda z: [x >= z]
    curve = rc.scenario.trade_off(objective, rule, z, beta=BETA, penalties=[0.6, 2])
    gaps = [cube_risk(each.design[x]) - each.certificate.risk for each in curve.results]
    return curve.choose(np.argmax(gaps)), x.value


def staged(z):
    x, rows = cp.Variable(D), iter(z)
    result = rc.scenario.solve_in_stages(
        cp.Minimize(cp.sum(x)),
        lambda z: [x >= z],
        lambda _, count: np.array([next(rows) for _ in range(count)]),
        beta=BETA,
        risk=0.33,
        stages=[70, N],
    )
    return result, x.value


@pytest.mark.slow
@pytest.mark.parametrize(
    ("route", "shrunk_to"),
    [
        (plain, 0.5),
        (tied, 0.5),
        (lambda z: plain(z, penalty=0.6), 0.4),
        (lambda z: plain(z, discard=10), 0.5),
        (capped, 0.4),
        (riskiest_for_its_bound, 0.5),
        (staged, 0.5),
        (lambda z: mixed_integer(z[:, :6]), 0.25),
        (own_solver, 0.4),
    ],
    ids=["plain", "tied", "penalty", "discard", "cap", "trade-off", "staged", "integer", "own"],
)
def test_coverage_on_the_cube(route, shrunk_to):
    runs = [route(cube(N, D, seed)) for seed in range(REPEATS)]
    risks, bounds = zip(*((cube_risk(x), each.certificate.risk) for each, x in runs), strict=True)
    assert_covers(risks, bounds, BETA, shrunk_to)


@pytest.mark.slow
def test_coverage_of_a_quadratic_program_on_gaussian_halfspaces():
    risks, bounds = [], []
    for seed in range(REPEATS):
        z, _, x = halfspaces(N, D, seed)
        objective = cp.Minimize(cp.sum_squares(x - 5))
        result = rc.scenario.solve(objective, lambda z, x=x: [z @ x <= 1], z, beta=BETA)
        risks.append(stats.norm.sf(1 / np.linalg.norm(x.value)))
        bounds.append(result.certificate.risk)
    assert_covers(risks, bounds, BETA)


@pytest.mark.slow
def test_coverage_of_both_ends_of_the_interval():
    runs = [plain(cube(N, D, seed), two_sided=True) for seed in range(30)]
    risks = [cube_risk(x) for _, x in runs]
    lower, upper = np.array([(each.certificate.lower, each.certificate.risk) for each, _ in runs]).T
    assert_covers(risks, upper, BETA, shrunk_to=0.4)
    assert not fails_too_often(lower, risks, BETA)
    assert fails_too_often(3 * lower, risks, BETA)


WITH_TIES = arrays(float, st.tuples(st.integers(4, 9), st.just(2)), elements=st.integers(0, 3))


@pytest.mark.parametrize("route", [mixed_integer, own_solver, lambda z: plain(z, solver="SCS")])
@settings(max_examples=4, phases=[Phase.generate])
@given(z=WITH_TIES)
def test_picks_are_preferent(route, z):
    def compress(z):
        return route(z)[0].certificate.support

    assert rc.compression.find_counterexample(compress, z, tries=20) is None


@pytest.mark.parametrize(
    "route",
    [
        plain,
        relaxed,
        lambda z: plain(z, discard=min(3, len(z) - 1)),
        lambda z: own_solver(z, discard=min(2, len(z) - 1)),
    ],
)
@settings(max_examples=3, phases=[Phase.generate])
@given(seed=st.integers(0, 1000))
def test_supports_without_ties_are_preferent(route, seed):
    def compress(z):
        return route(z)[0].certificate.support

    assert rc.compression.find_counterexample(compress, cube(12, 2, seed), tries=20) is None


@pytest.mark.parametrize("options", [{}, {"solver": "CLARABEL"}, {"discard": 2}, {"penalty": 0.6}])
@settings(max_examples=10, phases=[Phase.generate])
@given(z=WITH_TIES, data=st.data())
def test_with_ties_any_subset_that_holds_the_support_gives_the_design(options, z, data):
    """Several supports may exist then, so it is the decision that must not change."""
    result, design = plain(z, **options)
    others = data.draw(st.sets(st.integers(0, len(z) - 1), min_size=3))
    rows = data.draw(st.permutations(sorted(others | set(result.certificate.support))))
    np.testing.assert_allclose(plain(z[rows], **options)[1], design, atol=1e-6)


def partly_integer(z, **options):
    """Linear programs choose its picks between the integer solves."""
    x, open_ = cp.Variable(2), cp.Variable(2, boolean=True)
    objective, hard = cp.Minimize(cp.sum(x) + [1, 2] @ open_), [cp.sum(x) <= [3, 6] @ open_]
    return rc.scenario.solve(objective, lambda z: [x >= z], z, hard, **options)


def with_outliers(z):
    x = cp.Variable(2)
    rule, hard = lambda z: [x >= z], [x <= 2.4]
    return rc.scenario.solve(cp.Minimize(cp.sum(x)), rule, z, hard, discard=min(3, len(z) - 1))


@pytest.mark.parametrize("route", [partly_integer, with_outliers])
@pytest.mark.parametrize("seed", range(2))
def test_a_subset_that_holds_what_is_counted_gives_the_same_count(route, seed):
    z, rng = 2 * cube(30, 2, seed), np.random.default_rng(seed)
    z[:2] += 1.5
    support = np.array(route(z).certificate.support)
    for _ in range(3):
        rows = rng.permutation(np.union1d(support, rng.choice(30, 8)))
        assert sorted(rows[route(z[rows]).certificate.support]) == support.tolist()
