"""Regions for a target risk, and the signed distance."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from riskcert.errors import InputError, TargetError
from riskcert.learn.regions import Ball, Box, load_region, smallest_region
from tests.learn.test_regions import AWKWARD, CLOUD, SHAPES
from tests.support import assert_covers

HARD = {name: rows[:600] for name, rows in AWKWARD.items() if len(rows) > 200} | {
    "equal rows": np.full((200, 3), 0.1),
    "wide": CLOUD.reshape(150, 60),
    "rare flags": np.c_[CLOUD, CLOUD > 1.9][:600],
    "whole numbers": CLOUD[:600].round(),
    "a vast outlier": np.vstack([CLOUD[:599], np.full(3, 1e290)]),
}


def at_risk(rows, shape, risk=0.05, **options):
    return smallest_region(rows, shape, risk=risk, independent=True, **options)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("case", HARD)
def test_the_target_is_met_and_the_distance_agrees_with_contains(shape, case, tmp_path):
    found = at_risk(rows := HARD[case], shape)
    made = found.certificate
    assert made.risk <= 0.05
    assert stats.binom.cdf(made.budget, made.n, 0.05) <= 0.01
    assert stats.binom.cdf(made.budget + 1, made.n, 0.05) > 0.01
    found.region.save(tmp_path / "region.json")
    outside = ~load_region(tmp_path / "region.json").contains(rows)
    assert outside[made.support].all()
    assert outside.mean() < 0.1
    np.testing.assert_array_equal(found.distance(rows) > 0, outside)


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_on_sorted_files_it_fails_about_as_often_as_beta_and_no_more(shape):
    rng, risks, bounds = np.random.default_rng(0), [], []
    population = rng.lognormal(size=(20_000, 2))
    for _ in range(150):
        rows = rng.choice(population, 90)
        found = at_risk(rows[rows[:, 0].argsort()], shape, 0.2, beta=0.3)
        risks.append(1 - found.contains(population).mean())
        bounds.append(found.certificate.risk)
    assert_covers(risks, bounds, 0.3, shrunk_to=0.8)


@pytest.mark.parametrize("shape", SHAPES)
def test_outliers_do_not_stretch_it(shape):
    spoilt = CLOUD.copy()
    spoilt[::150] *= 1e9
    assert np.abs(at_risk(spoilt, shape).region.extent()).max() < 3.6


def test_the_volume_is_near_the_least_possible():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(5, 5))
    ellipsoid = at_risk((rng.normal(size=(5000, 5)) @ mixing).round(6), "ellipsoid").region
    radius = abs(np.linalg.det(mixing @ ellipsoid.transform)) ** (-1 / 5)
    assert 1 < radius / stats.chi(5).isf(0.05) < 1.04
    # The least box of two exponential columns cuts their upper tails alone.
    rows = rng.exponential(size=(5000, 2)).round(6)
    boxes = [at_risk(rows, "box", rng=seed).region for seed in range(5)]
    volume = np.median([np.prod(box.high - box.low) for box in boxes])
    assert 1 < volume / stats.expon.ppf(0.95**0.5) ** 2 < 1.25


@pytest.mark.parametrize("shape", SHAPES)
def test_whole_groups_are_counted(shape):
    groups = np.arange(len(CLOUD)) // 6
    found = at_risk(CLOUD, shape, 0.1, groups=groups)
    made = found.certificate
    assert (made.unit, made.k) == ("group", made.budget)
    assert made.n <= 400
    assert set(groups[made.support]) <= set(groups[~found.contains(CLOUD)])


def test_the_error_names_a_number_of_samples_that_is_enough():
    with pytest.raises(TargetError, match="at least 113 samples"):
        at_risk(CLOUD[:100], "ellipsoid")
    assert at_risk(CLOUD[:113], "ellipsoid").certificate.risk <= 0.05
    for options in [{"risk": 5}, {"risk": [0.1]}, {"expected_k": 3}, {"rng": -1}]:
        with pytest.raises(InputError, match=r"risk|seed"):
            at_risk(CLOUD, "box", **options)


def test_distances_by_hand():
    box = Box(low=np.array([0.0, 10, 5]), high=np.array([2.0, 30, 5]))
    rows = [[1, 20, 5], [2, 20, 5], [1, 45, 5], [1, 20, 6], [np.nan, 20, 5]]
    assert box.distance(rows).tolist() == [-1, 0, 1.5, np.inf, np.inf]
    ball = Ball(center=np.zeros(2), radius=5.0)
    assert ball.distance([[0, 0], [6, 8]]) == pytest.approx([-1, 1])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_column_of_dates_is_refused(frame):
    dates = np.arange(3).astype("datetime64[ms]")
    with pytest.raises(InputError, match="real numbers"):
        smallest_region(frame({"when": dates, "flow": [1.0, 3.0, 2.0]}))
