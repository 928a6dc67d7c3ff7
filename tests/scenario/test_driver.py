"""Which search runs, which declined before it, and what that costs."""

import cvxpy as cp
import numpy as np
import pytest

import riskcert as rc
from riskcert.samples.numbered import probe
from riskcert.scenario import driver
from riskcert.scenario.certified import solve_and_certify
from riskcert.scenario.model import Model
from riskcert.scenario.options import Options
from riskcert.scenario.results import admit_scenarios
from riskcert.scenario.search.outcome import Declined
from riskcert.scenario.search.searches import MatrixRows, Picks

N = 200
Z = np.random.default_rng(0).uniform(1, 2, N).round(6)
RARE = np.where(np.arange(N) == 101, 7.5, Z)


def run(constraints, z, *, integer=False, **options):
    """Return the evidence and the result of the least x that meets the ``constraints``."""
    x, options, seen = cp.Variable(integer=integer), Options(beta=0.01, **options), []

    class Watched(driver.Driver):
        def run(self, finish, discard):
            def watch(program, evidence):
                seen.append(evidence)
                return finish(program, evidence)

            return super().run(watch, discard)

    samples = admit_scenarios(z, None, None, True)
    model = Model(cp.Minimize(x), lambda z: constraints(x, z), [x >= 0])
    with model.open_program(probe(samples), options) as program:
        result = solve_and_certify(Watched(program, samples), options)
    return seen[-1], result


def with_recourse(x, z):
    y = cp.Variable(len(z))
    return [y >= z, y <= x]


def affine_but_for_one(x, z):
    return [np.where(z == 7.5, 9.0, z) <= x]


def linear_but_for_one(x, z):
    return [cp.square(x - 5) <= 4 if each == 7.5 else each <= x for each in z]


@pytest.mark.parametrize(
    ("constraints", "integer", "search", "cost"),
    [
        (with_recourse, False, "L-shaped cuts", Z.max()),
        (lambda x, z: [z <= x], False, "rows from matrices", Z.max()),
        (lambda x, z: [z**2 <= x], False, "rows from the callable", Z.max() ** 2),
        (lambda x, z: [cp.square(z - x) <= 1], False, "whole scenarios", Z.max() - 1),
        (lambda x, z: [z <= x], True, "picks", 2),
    ],
)
def test_the_model_alone_chooses_the_first_search(constraints, integer, search, cost):
    evidence, result = run(constraints, Z, integer=integer)
    assert (evidence.search, evidence.declined, result.certificate.shares) == (search, (), 1)
    assert result.cost == pytest.approx(cost, rel=1e-6)


def test_wrong_matrices_give_way_to_the_callable_for_free():
    evidence, result = run(affine_but_for_one, RARE)
    assert evidence.declined == (("rows from matrices", Declined.MISMATCH),)
    assert evidence.search == "rows from the callable"
    assert (result.cost, result.certificate.shares) == (9, 1)


def test_under_discarding_wrong_matrices_give_way_to_picks_at_the_reserve():
    def looser_for_one(x, z):
        return [np.where(z == 0.5, 0.25, z) <= x]

    evidence, result = run(looser_for_one, np.where(RARE == 7.5, 0.5, Z), discard=1)
    assert (evidence.search, result.certificate.shares) == ("picks", 2 * N)


def test_a_scenario_that_is_not_linear_gives_way_to_whole_scenarios_for_free():
    evidence, result = run(linear_but_for_one, RARE)
    assert evidence.declined[-1] == ("rows from the callable", Declined.NOT_LINEAR)
    assert (evidence.search, result.certificate.shares) == ("whole scenarios", 1)
    assert result.cost == pytest.approx(3, rel=1e-6)


@pytest.mark.parametrize(("expected_k", "shares"), [(None, 2 * N), (1, 20 * N)])
def test_picks_after_an_unconfirmed_support_are_paid_for(expected_k, shares, monkeypatch):
    monkeypatch.setattr(MatrixRows, "solve", lambda *_: Declined.UNCONFIRMED)
    monkeypatch.setattr(driver, "SEARCHES", (MatrixRows(), Picks()))
    _, result = run(lambda x, z: [z <= x], Z, expected_k=expected_k)
    assert (result.cost, result.certificate.shares) == (Z.max(), shares)
    assert "no smaller subset" in result.certificate.notes[0]


@pytest.mark.parametrize("seed", [12, 18, 20, 22])
def test_a_vertex_at_which_every_scenario_is_tight_is_certified(seed):
    # The support's rounding may be less than that of the other rows. Then another search runs.
    rng = np.random.default_rng(seed)
    z, vertex = rng.normal(size=(3000, 10)).round(9) + 3, rng.normal(size=10).round(9)
    x = cp.Variable(10)
    rc.scenario.solve(cp.Maximize(cp.sum(x)), lambda z: [z @ x <= z @ vertex], z)
    assert x.value == pytest.approx(vertex, abs=1e-8)


def test_a_largest_k_that_only_refuted_matrices_showed_is_not_replaced_by_another():
    x = cp.Variable()

    def solve(z):
        def rule(z):
            return [np.where(z == 7.5, 9.0, z) * x <= 1]

        return rc.scenario.solve(cp.Maximize(x), rule, z).certificate

    assert (solve(Z).largest_k, solve(Z).shares) == (1, 1)
    assert (solve(RARE).largest_k, solve(RARE).shares) == (None, 2)
