"""Discarding is a compression in degenerate programs too: the counted rows rebuild the design."""

from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest

import riskcert as rc


def enclose(points, discard, **options):
    centre, radius = cp.Variable(2), cp.Variable()

    def rule(z):
        return [cp.norm(z - centre, axis=1) <= radius]

    result = rc.scenario.solve(cp.Minimize(radius), rule, points, discard=discard, **options)
    return result, np.append(centre.value, radius.value)


def fit_band(points, discard, **options):
    line, width = cp.Variable(2), cp.Variable()

    def rule(z):
        return [cp.abs(z[:, 1] - line[0] * z[:, 0] - line[1]) <= width]

    result = rc.scenario.solve(cp.Minimize(width), rule, points, discard=discard, **options)
    return result, np.append(line.value, width.value)


def on_grid(seed, count=40):
    return np.random.default_rng(seed).integers(-3, 4, (count, 2)).astype(float)


@pytest.mark.parametrize("solve", [enclose, fit_band])
@pytest.mark.parametrize("seed", [22, 27, 57, 63, 80, 95])
def test_any_rows_that_hold_the_counted_ones_give_the_design(solve, seed):
    points, rng = on_grid(seed), np.random.default_rng(seed)
    result, design = solve(points, 4)
    assert result.certificate.method == "scenario-support"
    for extra in (0, 12):
        rows = rng.permutation(np.union1d(result.certificate.support, rng.choice(40, extra)))
        np.testing.assert_allclose(solve(points[rows], 4)[1], design, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("solve", [enclose, fit_band])
def test_every_subset_that_holds_the_counted_rows_gives_the_design(solve):
    points = on_grid(95)
    result, design = solve(points, 4)
    counted = list(result.certificate.support)
    outermost = np.argsort(-np.square(points).sum(axis=1), kind="stable")
    others = [row for row in outermost if row not in counted][:5]
    for size in range(len(others) + 1):
        for extra in combinations(others, size):
            np.testing.assert_allclose(solve(points[[*counted, *extra]], 4)[1], design, atol=1e-3)


def test_an_offset_that_hides_which_scenarios_are_active_gives_way_to_picks():
    points = np.random.default_rng(1).normal(size=(500, 2)).round(4)
    plain, moved = enclose(points, 10)[0], enclose(points + 1e5, 10)[0]
    assert (plain.certificate.shares, moved.certificate.shares) == (1, 2 * len(points))
    assert moved.cost == pytest.approx(plain.cost, rel=0.05)
