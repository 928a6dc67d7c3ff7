import subprocess
import sys
from itertools import combinations, product
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import riskcert as rc
from riskcert.errors import FileError, InputError
from riskcert.learn.regions import load_region, smallest_region
from riskcert.learn.regions.flat import smallest_flat
from riskcert.samples import as_samples
from tests.support import assert_covers

SHAPES = ["box", "ball", "ellipsoid"]
SAMPLES = Path(__file__).parents[1] / "released"
CLOUD = np.random.default_rng(0).normal(size=(3000, 3)).round(6)
AWKWARD = {
    "one row": CLOUD[:1],
    "one column": CLOUD[:, 0],
    "equal rows": np.full((20, 3), 0.1),
    "zeros": np.zeros((20, 3)),
    "constant column": np.c_[CLOUD, np.full(len(CLOUD), 0.7)],
    "collinear": np.c_[CLOUD, CLOUD[:, 0] - 3 * CLOUD[:, 1] + 5],
    "nearly collinear": np.c_[CLOUD, np.round(CLOUD[:, 0] + CLOUD[:, 1], 10)],
    "wide": CLOUD[:200].reshape(6, 100),
    "scales": CLOUD * [1e-12, 1, 1e12],
    "tiny": CLOUD * 1e-200,
    "huge": CLOUD * 1e200,
    "far from 0": CLOUD + 1e9,
    "heavy tails": CLOUD / CLOUD[::-1] ** 2,
    "on a sphere": CLOUD / np.linalg.norm(CLOUD, axis=1, keepdims=True),
    "one-hot": np.eye(4)[np.arange(100) % 4],
}


def parameters(region):
    if region.shape == "ellipsoid":
        return np.r_[region.center, (region.axes.T @ region.axes).ravel()]
    return np.ravel(region.extent())


def test_the_box_is_the_range_of_each_column():
    found = smallest_region(CLOUD, beta=0.05)
    assert np.array_equal(found.region.extent(), [CLOUD.min(0), CLOUD.max(0)])
    assert found.certificate.support == sorted({*CLOUD.argmin(0), *CLOUD.argmax(0)})
    assert found.certificate.risk == rc.bounds.bounded_compression(6, 6, 3000, 0.05)
    assert not found.contains([np.nextafter(CLOUD.max(0), np.inf), [0, np.nan, 0]]).any()


def test_the_ball_and_the_ellipsoid_match_a_conic_solver():
    points = CLOUD[:60] @ [[2, 1, 0], [0, 1, 0], [0, 3, 1]]
    center, matrix = cp.Variable((1, 3)), cp.Variable((3, 3), PSD=True)
    radius = cp.Problem(cp.Minimize(cp.max(cp.norm(points - center, axis=1)))).solve(cp.CLARABEL)
    assert smallest_region(points, "ball").region.radius == pytest.approx(radius, rel=1e-6)
    inside = [cp.norm(points @ matrix - center, axis=1) <= 1]
    log_det = cp.Problem(cp.Maximize(cp.log_det(matrix)), inside).solve(cp.CLARABEL)
    transform = smallest_region(points, "ellipsoid").region.transform
    assert np.linalg.slogdet(transform)[1] == pytest.approx(log_det, abs=1e-5)


@pytest.mark.parametrize(("shape", "most"), [("ball", 5), ("ellipsoid", 14)])
def test_a_cube_has_more_corners_on_the_boundary_than_are_counted(shape, most):
    found = smallest_region(np.array(list(product([-1, 1], repeat=4))), shape)
    assert found.certificate.k == most
    low, high = found.region.extent()
    assert np.all(high >= 2)
    assert np.allclose([-low, high], 2, rtol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("case", AWKWARD)
def test_every_row_is_inside_alone_together_and_after_saving(shape, case, tmp_path):
    points = AWKWARD[case]
    found = smallest_region(points, shape)
    found.region.save(tmp_path / "region.json")
    loaded = load_region(tmp_path / "region.json")
    assert loaded.to_dict() == found.region.to_dict()
    assert loaded.contains(points).all()
    assert all(found.contains(points[[row]]).all() for row in found.certificate.support)
    assert not found.contains(10 * np.abs(points).max(axis=0, keepdims=True) + 1e-9).any()
    assert found.certificate.k >= 1


@pytest.mark.parametrize("shape", ["box", "ellipsoid"])
def test_units_do_not_change_the_support(shape):
    support = smallest_region(CLOUD, shape).certificate.support
    assert smallest_region(AWKWARD["scales"], shape).certificate.support == support


def test_a_flat_ellipsoid_stays_flat():
    collinear = smallest_region(AWKWARD["collinear"], "ellipsoid")
    assert collinear.contains([[0, 0, 0, 5], [0, 0, 0, 5 + 1e-6]]).tolist() == [True, False]
    constant = smallest_region(AWKWARD["constant column"], "ellipsoid")
    assert constant.contains([[0, 0, 0, 0.7], [0, 0, 0, 0.7 + 1e-15]]).tolist() == [True, False]
    assert constant.certificate.support == smallest_region(CLOUD, "ellipsoid").certificate.support
    assert smallest_region(AWKWARD["wide"], "ellipsoid").certificate.risk == 1


def test_the_one_row_off_a_flat_is_counted():
    points = AWKWARD["collinear"].copy()
    points[1234, 3] += 1e-6
    assert 1234 in smallest_region(points, "ellipsoid").certificate.support


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=15)
@given(arrays(np.int8, st.tuples(st.integers(1, 7), st.just(2)), elements=st.integers(-2, 2)))
def test_with_ties_some_k_rows_give_the_same_region(shape, points):
    found = smallest_region(points, shape)
    subsets = [found.certificate.support, *combinations(range(len(points)), found.certificate.k)]
    regions = (smallest_region(points[list(rows)], shape).region for rows in subsets)
    assert any(
        np.allclose(parameters(each), parameters(found.region), atol=1e-4) for each in regions
    )


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=5)
@given(st.lists(st.integers(0, 15), min_size=2, max_size=25), st.sampled_from(["plain", "flat"]))
def test_no_counterexample_to_preference(shape, rows, kind):
    points = CLOUD[rows, :2] if kind == "plain" else CLOUD[rows, :2] @ [[1, 0, 1], [0, 1, 1]]
    points = np.round(points) if shape == "box" else points

    def compress(samples):
        return smallest_region(samples, shape).certificate.support

    assert rc.compression.find_counterexample(compress, points, tries=8) is None


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_coverage(shape):
    # The law is uniform on these points, so the true risk is the share of them outside.
    generator, risks, bounds = np.random.default_rng(1), [], []
    population = np.round(CLOUD[:, :2], 1)
    for _ in range(150):
        found = smallest_region(generator.choice(population, 60), shape, beta=0.2)
        risks.append(1 - found.contains(population).mean())
        bounds.append(found.certificate.risk)
    assert_covers(risks, bounds, 0.2, shrunk_to=0.35)


@pytest.mark.parametrize("shape", SHAPES)
def test_groups_are_counted_whole(shape):
    points, groups = np.repeat(CLOUD[:200], 5, axis=0), np.repeat(np.arange(200), 5)
    grouped = smallest_region(points, shape, groups=groups).certificate
    plain = smallest_region(CLOUD[:200], shape).certificate
    assert (grouped.n, grouped.k, grouped.risk) == (200, plain.k, plain.risk)
    assert sorted({row // 5 for row in grouped.support}) == plain.support
    assert "a new group has a row outside" in grouped.sentence()


@pytest.mark.parametrize("shape", SHAPES)
def test_many_blocks_and_their_order_change_nothing(shape):
    points = np.random.default_rng(2).normal(size=(300_000, 4))
    forwards, backwards = smallest_region(points, shape), smallest_region(points[::-1], shape)
    mirrored = [len(points) - 1 - row for row in backwards.certificate.support]
    assert forwards.certificate.support == sorted(mirrored)
    assert forwards.contains(points).all()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frames_columns_are_found_by_name(frame):
    found = smallest_region(frame({"a": [0, 1], "b": [10.0, 20.0]}))
    rows = frame({"note": ["x", "y"], "b": [15.0, 0.5], "a": [0.5, 15.0]})
    assert found.contains(rows).tolist() == [True, False]
    with pytest.raises(InputError, match=r"needs the columns \['b'\]"):
        found.contains(frame({"a": [0.5]}))


@pytest.mark.parametrize(
    ("samples", "shape", "message"),
    [
        (np.empty((0, 2)), "box", "at least one row"),
        (np.empty((5, 0)), "ball", "one column"),
        ([[1, 2], [3, np.nan]], "box", "Row 1 .* nan in column 1"),
        (pl.DataFrame({"a": [1.0, np.inf]}), "ball", "inf in column 'a'"),
        ([["a", "b"]], "box", "real numbers"),
        ([[1, 2], [3]], "box", "real numbers"),
        (np.ones((3, 2), complex), "box", "complex"),
        (CLOUD, "cone", "shape must be"),
        (np.eye(200), "ellipsoid", "limited to 100"),
    ],
)
def test_bad_input_names_its_cause(samples, shape, message):
    with pytest.raises(InputError, match=message):
        smallest_region(samples, shape)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("case", ["scales", "collinear"])
def test_the_drawn_outline_reaches_as_far_as_the_region(shape, case):
    found = smallest_region(AWKWARD[case], shape)
    (outline,) = found.plot(AWKWARD[case], (2, 1)).axes[0].patches
    drawn = [outline.get_xy().min(axis=0), outline.get_xy().max(axis=0)]
    assert np.allclose(drawn, np.array(found.region.extent())[:, [2, 1]], rtol=1e-3, atol=0)


def test_the_first_saved_format_still_opens(tmp_path):
    sample = SAMPLES / "region-1.json"
    rows = pl.DataFrame({"x": [0.0, 0.0, 2.1], "y": [0.0, 0.0, 0.0], "z": [3.0, 3.1, 3.0]})
    assert load_region(sample).contains(rows).tolist() == [True, False, False]
    for old, new in [
        ('"version": 1', '"version": 0'),
        ('"free"', '"lost"'),
        ("}", ""),
        ('"x",', ""),
    ]:
        (tmp_path / "region.json").write_text(sample.read_text().replace(old, new))
        with pytest.raises(FileError, match="damaged, or is not a region"):
            load_region(tmp_path / "region.json")


def test_regions_load_no_heavy_library():
    code = (
        "import sys, riskcert as rc; rc.learn.smallest_region([[0, 1], [1, 0]], 'ellipsoid');"
        "assert not {'sklearn', 'cvxpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_masked_cell_is_missing():
    masked = np.ma.masked_equal([[1.0, 2], [3, -999]], -999)
    with pytest.raises(InputError, match="Row 1"):
        rc.learn.smallest_region(masked)
    assert rc.learn.smallest_region(masked.data).contains(masked).tolist() == [True, False]


def test_columns_whose_ratio_overflows_are_refused():
    with pytest.raises(InputError, match="Rescale"):
        smallest_region(CLOUD * [1e-200, 1, 1e200], "ellipsoid")


def test_the_rows_that_fix_a_slanted_flat_are_counted():
    points = np.column_stack([CLOUD[:, :2], CLOUD[:, 0] + CLOUD[:, 1]])
    _, spanning = smallest_flat(as_samples(points))
    on_boundary = smallest_region(CLOUD[:, :2], "ellipsoid").certificate.support
    assert not set(spanning) <= set(on_boundary)
    assert smallest_region(points, "ellipsoid").certificate.support == sorted(
        {*spanning, *on_boundary}
    )
