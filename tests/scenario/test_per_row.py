"""Claims about a random scenario of a new group, where the true risk is known."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.stats import norm

import riskcert as rc
from riskcert.errors import InputError, UnsoundError
from tests.support import assert_covers


def days(seed, count=400, columns=1, shared=0.6):
    """Return standard normal rows in groups of 1 to 12, which share a part of their noise."""
    rng = np.random.default_rng(seed)
    day = np.repeat(np.arange(count), rng.integers(1, 13, count))
    common, own = rng.normal(size=(count, columns))[day], rng.normal(size=(len(day), columns))
    return (shared * common + np.sqrt(1 - shared**2) * own).round(6), day


def cover(z, **options):
    x = cp.Variable(z.shape[1])
    result = rc.scenario.solve(cp.Minimize(cp.sum(x)), lambda z: [z <= x], z, **options)
    return result, x.value


def test_a_plain_solve_meets_one_drawn_row_of_each_group():
    z, day = days(0)
    result, level = cover(z, groups=day, per="row")
    certificate = result.certificate
    assert (certificate.n, certificate.k, certificate.case) == (400, 1, "row")
    assert "a random scenario of a new group violates" in certificate.sentence()
    assert z[certificate.support[0]] == pytest.approx(level)
    assert list(result.violated) == np.flatnonzero(z[:, 0] > level + 1e-9).tolist() != []


def test_a_target_is_tested_on_the_shares_of_all_rows():
    z, day = days(1)
    result, level = cover(z, groups=day, per="row", risk=0.15)
    certificate = result.certificate
    assert (certificate.theorem, certificate.risk) == ("share-path", 0.15)
    assert certificate.mismatches() == []
    assert list(result.violated) == np.flatnonzero(z[:, 0] > level + 1e-9).tolist()
    assert 0.08 < norm.sf(level[0]) < 0.15
    assert level[0] < cover(z, groups=day, risk=0.15)[1][0] - 0.5


def test_named_risks_hold_together_per_row():
    z, day = days(2, 600, columns=2)
    x = cp.Variable(2)
    result = rc.scenario.solve(
        cp.Minimize(cp.sum(x)),
        lambda z: {"a": [z[:, 0] <= x[0]], "b": [z[:, 1] <= x[1]]},
        z,
        risk={"a": 0.2, "b": 0.05},
        groups=day,
        per="row",
    )
    assert [part.risk for part in result.certificate.parts] == [0.2, 0.05]
    assert result.certificate.risk == 0.25 and result.certificate.mismatches() == []
    assert np.all(norm.sf(x.value) < [0.2, 0.05]) and norm.sf(x.value[0]) > 0.05


def test_validate_takes_each_groups_share_once():
    z, day = days(3)
    result, level = cover(z, groups=day, per="row", risk=0.15)
    fresh, fresh_day = days(4, 1000)
    found = result.validate(fresh, groups=fresh_day)
    shares = np.bincount(fresh_day, fresh[:, 0] > level) / np.bincount(fresh_day)
    assert (found.n, found.rate) == (1000, pytest.approx(shares.mean()))
    assert found.lower < norm.sf(level[0]) < found.upper and "1,000 groups" in str(found)
    with pytest.raises(InputError, match="groups"):
        result.validate(fresh)


def test_a_trade_off_discards_drawn_rows():
    z, day = days(5)
    x = cp.Variable()
    curve = rc.scenario.trade_off(
        cp.Minimize(x), lambda z: [z <= x], z, discards=[0, 10], groups=day, per="row"
    )
    assert [result.certificate.k for result in curve.results] == [1, 11]
    assert curve.certificate.case == "row"
    assert len(curve.results[1].violated) == np.sum(z > curve.costs[1] + 1e-9) > 10


def test_two_stages_are_worded_per_row():
    z, day = days(6, 150)
    x = cp.Variable()

    def served(z):
        y = cp.Variable(z.shape)
        return [y >= z, y <= x]

    result = rc.scenario.solve(cp.Minimize(x), served, z, groups=day, per="row", risk=0.2)
    assert "a random scenario of a new group" in result.certificate.sentence()
    assert norm.sf(x.value) < 0.2


@pytest.mark.parametrize("options", [{}, {"risk": 0.2}])
def test_a_model_made_from_all_the_rows_is_refused(options):
    (z, day), x = days(7, columns=3), cp.Variable(3)
    cost = cp.Minimize(cp.sum_squares(x - z.mean(axis=0)))
    with pytest.raises(UnsoundError, match="scenarios themselves"):
        rc.scenario.solve(cost, lambda z: [z <= x], z, groups=day, per="row", **options)


def test_per_row_needs_groups():
    with pytest.raises(InputError, match="groups"):
        cover(days(0)[0], per="row")


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"risk": 0.2}, {"discard": 10}])
def test_coverage_where_a_groups_rows_nearly_agree(options):
    risks, bounds = [], []
    for seed in range(60):
        z, day = days(seed, 150, shared=0.95)
        result, level = cover(z, groups=day, per="row", beta=0.2, independent=True, **options)
        risks.append(norm.sf(level[0]))
        bounds.append(result.certificate.risk)
    assert_covers(risks, bounds, 0.2)
