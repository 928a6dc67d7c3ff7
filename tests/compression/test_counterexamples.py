import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from riskcert.compression import (
    certify_compression,
    change_probability,
    find_counterexample,
    search,
)
from riskcert.errors import LearnerError, UnsoundError
from tests.support import assert_covers


def extremes(z):
    return [np.argmin(z), np.argmax(z)]


def median(z):
    return [np.argsort(z)[len(z) // 2]]


def farthest_from_mean(z):
    return [np.lexsort((z, np.abs(z - z.mean())))[-1]]


def top_tenth(z):
    return np.argsort(z)[-(1 + len(z) // 10) :]


def largest_and_more_when_many(z):
    return np.argsort(z)[-(1 if len(z) < 30 else 2) :]


@given(st.lists(st.integers(0, 4), max_size=14))
def test_preferent_compressions_pass_with_ties_and_repeats(values):
    for compress in (extremes, lambda z: np.flatnonzero(z == z.max()), lambda z: set()):
        assert find_counterexample(compress, np.array(values), tries=100) is None


@pytest.mark.parametrize(
    ("compress", "n", "smallest"),
    [(median, 5, 3), (median, 500, 3), (farthest_from_mean, 500, 3), (top_tenth, 500, 10)],
)
def test_a_breach_is_found_shrunk_and_real(compress, n, smallest):
    z = np.random.default_rng(1).normal(size=n)
    case = find_counterexample(compress, z)
    rows, other = np.array(case.rows), np.array(case.other_rows)
    assert (case.kind, len(rows), len(other)) == ("preference", smallest, smallest - 1)
    assert set(rows[compress(z[rows])]) == set(case.kept) <= set(other)
    assert set(other[compress(z[other])]) == set(case.other_kept) != set(case.kept)
    assert f"row {rows[0]}: {z[rows[0]]}" in str(case)


@pytest.mark.parametrize("n", [4, 9, 200])
def test_ties_broken_by_position_depend_on_order(n):
    frame = pd.DataFrame({"level": np.arange(n) % 2, "name": [f"n{i}" for i in range(n)]})
    case = find_counterexample(lambda rows: [rows["level"].argmax()], frame)
    assert (case.kind, len(case.rows)) == ("order", 2)
    assert "order" in str(case)


def test_a_breach_in_one_selection_of_a_thousand_is_found():
    def rarely_wrong(z):
        return [np.argmin(z) if set(z) == {1, 3, 4, 8} else np.argmax(z)]

    assert find_counterexample(rarely_wrong, np.arange(10)) is not None


def test_finding_none_says_how_many_tries():
    small, large = search(extremes, np.arange(3.0)), search(extremes, np.arange(99.0), tries=50)
    assert (small.tries, small.exhaustive) == (3 + 6 + 6, True)
    assert not large.exhaustive
    assert f"none found in {large.tries} tries" in str(large)


@pytest.mark.parametrize(
    "compress", [lambda z: [len(z)], lambda z: z > 0, lambda z: z[9], lambda z: [0, [0, 0]]]
)
def test_a_broken_compression_is_named(compress):
    with pytest.raises(LearnerError, match="compression"):
        find_counterexample(compress, np.arange(4.0))


def test_change_probability_counts_what_falls_outside():
    rng = np.random.default_rng(0)
    z, fresh = rng.random(20), rng.random(2000)
    estimate = change_probability(extremes, z, fresh)
    assert estimate.count == np.sum((fresh < z.min()) | (fresh > z.max()))
    assert estimate.lower < 1 - np.ptp(z) < estimate.upper


def test_a_copy_of_a_kept_sample_changes_nothing():
    assert change_probability(extremes, np.array([0, 1, 2]), np.array([2, 0, 3])).count == 1


def test_certifying_records_the_assumption_or_refuses():
    z = np.random.default_rng(0).random(1000)
    certificate = certify_compression(lambda z: np.argsort(z)[:50], z, beta=1e-6, tries=100)
    assert certificate.risk == pytest.approx(0.097890386283196245)
    assert "user's assumption" in str(certificate)
    with pytest.raises(UnsoundError, match="not preferent"):
        certify_compression(median, z)


def test_the_looser_bound_needs_every_dropped_sample_to_change_nothing():
    def extremes_unless_twenty(z):
        return np.argsort(z)[:3] if len(z) == 20 else extremes(z)

    z = np.random.default_rng(0).random(21)
    with pytest.raises(UnsoundError, match="not preferent"):
        certify_compression(extremes_unless_twenty, z)
    loose = certify_compression(extremes_unless_twenty, z, preferent=False)
    assert loose.risk == pytest.approx(1 - (0.01 / (21 * 210)) ** (1 / 19))
    with pytest.raises(UnsoundError, match="drops row"):
        certify_compression(
            largest_and_more_when_many, np.random.default_rng(0).random(40), preferent=False
        )


@pytest.mark.slow
def test_certificates_cover():
    data = np.random.default_rng(0).random((200, 30))
    risks = [certify_compression(extremes, z, beta=0.2, tries=1).risk for z in data]
    assert_covers(1 - np.ptp(data, axis=1), risks, 0.2, shrunk_to=0.35)


@pytest.mark.parametrize("n", [5, 60])
def test_row_numbers_may_come_from_a_frame_index(n):
    frame = pd.DataFrame({"x": np.random.default_rng(0).random(n)})
    certificate = certify_compression(lambda rows: [rows["x"].idxmax()], frame, tries=50)
    assert certificate.support == [frame["x"].argmax()]


def test_a_counterexample_of_ragged_samples_prints():
    pairs = [(np.ones(2), label) for label in "ab"]
    assert "row 1: (array([1., 1.]), 'b')" in str(find_counterexample(lambda z: [0], pairs))
