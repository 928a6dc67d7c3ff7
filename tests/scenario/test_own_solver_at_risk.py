"""`solve_with` at a target risk, on boxes whose true risk is known."""

import numpy as np
import pytest

import riskcert as rc
from riskcert.errors import InputError, TargetError, UnsoundError
from tests.support import assert_covers


def least_box(z):
    return z.max(axis=0, initial=0)


def outside(box, z):
    return z - box


def draw(seed, n=1000, width=2):
    return np.random.default_rng(seed).uniform(size=(n, width)).round(9)


def test_one_limit_ends_at_the_order_statistic_of_the_budget():
    z = draw(0, 2000, 1)
    result = rc.scenario.solve_with(least_box, outside, z, risk=0.05)
    certificate = result.certificate
    assert (certificate.theorem, certificate.budget, certificate.k) == ("pick-budget", 77, 77)
    assert certificate.risk <= 0.05
    assert result.design == np.sort(z, axis=0)[-77]
    assert list(result.violated) == np.flatnonzero(z > result.design).tolist()
    assert certificate.recomputed().risk == certificate.risk


def test_the_solver_sees_counted_scenarios_only_and_no_other_changes_the_design():
    z, seen = draw(1), set()

    def solver(batch):
        seen.update(map(tuple, batch))
        return least_box(batch)

    result = rc.scenario.solve_with(solver, outside, z, risk=0.05)
    assert len(seen) <= result.certificate.budget
    unseen = np.array([tuple(row) not in seen and np.all(row < 0.9) for row in z])
    z[unseen] /= 2
    again = rc.scenario.solve_with(least_box, outside, z, risk=0.05, independent=True)
    assert np.array_equal(again.design, result.design)


@pytest.mark.slow
@pytest.mark.parametrize("levels", [None, 40])
def test_the_target_holds(levels):
    true, bounds = [], []
    for seed in range(150):
        z = draw(seed, 100) if levels is None else np.ceil(draw(seed, 100) * levels) / levels
        result = rc.scenario.solve_with(least_box, outside, z, 0.2, risk=0.15, independent=True)
        true.append(1 - result.design.prod())
        bounds.append(result.certificate.risk)
    assert_covers(true, bounds, 0.2, shrunk_to=0.6)


def test_it_costs_no_more_than_the_best_fixed_discard():
    def costs(**options):
        results = [rc.scenario.solve_with(least_box, outside, draw(s), **options) for s in range(4)]
        return np.mean([r.design.sum() for r in results]), max(r.certificate.risk for r in results)

    fixed = [costs(discard=count) for count in (22, 25, 28)]
    assert fixed[0][1] <= 0.05 < fixed[-1][1]
    assert costs(risk=0.05)[0] < min(cost for cost, risk in fixed if risk <= 0.05)


def test_scenarios_that_no_design_meets_are_given_up():
    z = draw(2)
    z[[5, 700]] += 50

    def capped(batch):
        return None if len(batch) == 0 or batch.max() > 2 else least_box(batch)

    result = rc.scenario.solve_with(capped, outside, z, risk=0.05)
    assert {5, 700} < set(result.violated) and result.design.max() < 1


def test_groups_are_counted_whole_or_by_one_row():
    z, day = draw(3, 1200), np.arange(1200) % 400
    for per in ("group", "row"):
        result = rc.scenario.solve_with(least_box, outside, z, risk=0.1, groups=day, per=per)
        assert (result.certificate.n, result.certificate.case) == (400, per)
        assert set(np.flatnonzero((z > result.design + 1e-6).any(axis=1))) <= set(result.violated)


def test_what_cannot_be_certified_is_refused():
    with pytest.raises(TargetError, match="needs at least 90 scenarios"):
        rc.scenario.solve_with(least_box, outside, draw(0, 50), risk=0.05)
    with pytest.raises(TargetError, match="be given 3 of these 200"):
        rc.scenario.solve_with(least_box, outside, draw(0, 200, 30), risk=0.05)
    with pytest.raises(InputError, match="Leave out discard="):
        rc.scenario.solve_with(least_box, outside, draw(0), risk=0.05, discard=3)
    with pytest.raises(InputError, match="risk"):
        rc.scenario.solve_with(least_box, outside, draw(0), risk=5)
    rng = np.random.default_rng(0)
    with pytest.raises(UnsoundError, match="two different designs"):
        rc.scenario.solve_with(
            lambda z: least_box(z) + rng.random() / 99, outside, draw(0), risk=0.05
        )
