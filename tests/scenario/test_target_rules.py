"""The rules under which a path of designs earns its certificate."""

from itertools import islice, pairwise

import cvxpy as cp
import numpy as np
import pytest
from scipy import stats

import riskcert as rc
from riskcert.errors import TargetError
from riskcert.samples import as_samples
from riskcert.scenario.allowances import allowances_of
from riskcert.scenario.at_risk import path_routes
from riskcert.scenario.at_risk.claims import claims_of
from riskcert.scenario.at_risk.walk import Walk
from riskcert.scenario.cvx.calls import TrialCalls
from riskcert.scenario.cvx.residuals import Point
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.tolerances import NO_TOLERANCES


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def box(scenarios, **options):
    x = cp.Variable(scenarios.shape[1:])
    return rc.scenario.solve(cp.Minimize(cp.sum(x)), lambda z: [x >= z], scenarios, **options)


def walked(scenarios, path, budgets, integer=False, looks_safe=None):
    """Return the corner of a box at which the walk along these corners ends."""
    x = cp.Variable(2, integer=integer)

    def named(z):
        return {"a": [x[0] >= z[:, 0]], "b": [x[1] >= z[:, 1]]}

    program = Program.read(cp.Minimize(cp.sum(x)), TrialCalls(named, scenarios), [], scenarios[:16])
    target = 0.5 if len(budgets) == 1 else {"a": 0.5, "b": 0.5}
    claims = claims_of(program, allowances_of(program.template, target))
    designs = (Design(Point({x.id: np.array(at, float)}, {}), NO_TOLERANCES) for at in path)
    walk = Walk(program, as_samples(scenarios), claims, 0.01, 1, budgets)
    passed = list(walk.along(designs, looks_safe))
    return passed[-1].design.point.value(x).tolist() if passed else None


@pytest.fixture
def first_rows_aside(monkeypatch):
    def aside(samples, count, seed):
        return np.arange(count), samples.without(np.arange(count))

    monkeypatch.setattr(path_routes, "set_aside", aside)


@pytest.mark.parametrize("kind", ["linear", "curved", "integer"])
def test_no_counted_scenario_shapes_a_path(kind, first_rows_aside, monkeypatch):
    x, paths = cp.Variable(2, integer=kind == "integer"), []

    class Recorded(Walk):
        def along(self, path, looks_safe):
            paths[-1] += [design.point.value(x) for design in path]
            return iter([])

    def rule(z):
        return [(cp.abs(z @ x) if kind == "curved" else z @ x) <= 10]

    monkeypatch.setattr(path_routes, "Walk", Recorded)
    for seed in (1, 2):
        z = np.vstack([normal(400, 2), seed * normal(600, 2, seed=seed)])
        paths.append([])
        rc.scenario.solve(cp.Maximize(cp.sum(x)), rule, z, risk=0.1, independent=True)
    assert len(paths[0]) >= 4 and np.array_equal(*paths)


def test_the_walk_stops_at_the_first_failure_although_later_designs_pass():
    path = [(4, 4), (0, 0), (3, 3), (2, 2)]
    assert walked(normal(200, 2), path, [20], integer=True) == [4, 4]


def test_no_blend_is_skipped_where_violators_are_not_nested():
    # Each end fails on one cluster. A third of the way along, a blend fails on both.
    z = np.array([[0, 0]] * 10 + [[2, 0]] * 3 + [[0, 2]] * 3, float)
    assert walked(z, [(2.5, 1), (1, 2.5)], [3]) == pytest.approx([2, 1.5], abs=2e-3)


@pytest.mark.parametrize("seed", range(8))
def test_the_walk_ends_where_a_test_of_every_blend_ends(seed):
    z, shares = normal(300, 2, seed=seed), np.arange(1024)[:, None] / 1024
    path = np.array([[4, 4], [1.6, 3], [3, 1.6], [1, 1]]) + 0.1 * normal(4, 2, seed=seed)
    blends = np.vstack([a + shares * (b - a) for a, b in pairwise(path)])
    over = (z > blends[:, None]).any(axis=2).sum(axis=1) > 18
    assert walked(z, path, [18]) == pytest.approx(blends[np.argmax(over) - 1])


def test_a_design_passes_only_if_every_claim_does():
    z = normal(300, 2)
    end = walked(z, [(4, 4), (0, 0)], [100, 5])
    assert end == pytest.approx([np.sort(z[:, 1])[-6]] * 2, abs=5e-3)


def test_if_the_first_design_fails_there_is_no_fall_back(first_rows_aside):
    assert walked(normal(200, 2), [(0, 0), (9, 9)], [20]) is None
    # The uncounted rows show nothing of the others. Few samples leave no share for another route.
    z = np.append(normal(10), 1e6 + normal(90))
    with pytest.raises(TargetError, match="safest design"):
        box(z, risk=0.05, independent=True)


def test_the_claim_is_the_budgets_and_every_declared_route_pays_its_share():
    z = np.random.default_rng(0).random(3000) < [[0.01], [0.5]]
    certificate = box(1.0 * z.T, risk=0.05).certificate
    n, budget, own = certificate.n, certificate.budget, 0.01 / certificate.shares
    assert certificate.shares == 3 and certificate.k < budget / 2 and n < 3000
    assert stats.binom.cdf(budget, n, 0.05) <= own < stats.binom.cdf(budget + 1, n, 0.05)
    assert certificate.risk == pytest.approx(stats.beta.isf(own, budget + 1, n - budget))


@pytest.mark.parametrize("kind", ["one stage", "integer", "two stages"])
def test_how_far_one_path_was_tested_does_not_change_the_next(kind, monkeypatch):
    x, on, seconds = cp.Variable(3, nonneg=True), cp.Variable(3, boolean=True), []
    hard = [x <= 30 * on] if kind == "integer" else []
    cost = cp.Minimize([1, 2, 3] @ x + (cp.sum(on) if hard else 0))

    def rule(z):
        if kind != "two stages":
            return [(3 + z) @ x >= 9]
        lent = cp.Variable(z.shape, nonneg=True)
        return [z + 3 + lent - 0.5 * lent[:, [1, 2, 0]] <= x]

    class Recorded(Walk):
        def along(self, path, looks_safe):
            self.begun = getattr(self, "begun", 0) + 1
            count = None if self.begun == 2 else taken
            designs = [design.point.value(x) for design in islice(path, count)]
            seconds.extend([designs] * (self.begun == 2))
            return iter([])

    monkeypatch.setattr(path_routes, "Walk", Recorded)
    for taken in (1, None):  # noqa: B007
        rc.scenario.solve(cost, rule, 0.5 * normal(600, 3), hard, risk=0.1)
    assert len(seconds[0]) >= 4 and np.array_equal(*seconds)


def test_designs_that_wait_for_one_pass_end_where_they_would_alone():
    z, path = normal(300, 2), [(4, 4), (1.6, 3), (3, 1.6), (1, 1)]
    assert walked(z, path, [22], looks_safe=lambda _: True) == walked(z, path, [22])
