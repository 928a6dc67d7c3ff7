"""Shapes, order, edge cases and errors."""

import subprocess
import sys
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

from riskcert import RiskcertError, bounds
from tests.support import assert_covers

UPPER_BOUNDS = [
    bounds.compression,
    partial(bounds.compression, expected_k=7),
    partial(bounds.compression, expected_k=4 * 10**11),
    bounds.holdout,
    bounds.wait_and_judge,
    bounds.any_compression,
    lambda *evidence: bounds.compression_interval(*evidence)[1],
    lambda *evidence: bounds.holdout_interval(*evidence)[1],
]
LOWER_BOUNDS = [
    lambda *evidence: bounds.compression_interval(*evidence)[0],
    lambda *evidence: bounds.holdout_interval(*evidence)[0],
]


@pytest.mark.parametrize("bound", UPPER_BOUNDS + LOWER_BOUNDS)
@pytest.mark.parametrize("beta", [1e-300, 0.01, 1 - 1e-15])
def test_bound_rises_with_k(bound, beta):
    for n, first in [(200, 0), (1e12, 0), (1e12, 4e11 - 100), (1e12, 1e12 - 200)]:
        k = first + np.arange(201)
        assert np.all(np.diff(bound(k, n, beta)) >= 0)
        assert np.all(np.diff([bound(one, n, beta) for one in k[90:110]]) >= 0)


@pytest.mark.parametrize("bound", UPPER_BOUNDS + LOWER_BOUNDS)
def test_scalars_give_floats_and_arrays_broadcast(bound):
    assert type(bound(np.int8(3), np.array(100), np.float32(0.25))) is float
    assert bound(3.0, 1e2, Fraction(1, 4)) == bound(3, 100, 0.25)
    grid = bound([[0], [3], [40]], (40, 1000), 0.25)
    expected = [[bound(k, n, 0.25) for n in (40, 1000)] for k in (0, 3, 40)]
    np.testing.assert_allclose(grid, expected, rtol=1e-12)
    assert bound([], 10, 0.1).shape == (0,)


@pytest.mark.parametrize("bound", UPPER_BOUNDS)
def test_keeping_everything_proves_nothing(bound):
    assert bound(5, 5, 0.1) == bound(0, 0, 0.1) == 1


def test_no_evidence_gives_no_lower_end():
    assert bounds.compression_interval(0, 0, 0.9) == bounds.holdout_interval(0, 0, 0.9) == (0, 1)


def test_a_priori_says_nothing_with_too_few_scenarios():
    assert bounds.a_priori(11, 10, 0.1) == bounds.a_priori(5, 10, 0.1, discarded=6) == 1
    assert bounds.a_priori(10, 10, 0.1) == pytest.approx(0.9**0.1)


def test_a_good_guess_gains():
    gains = [
        1 - bounds.compression(k, 500, 0.035, expected_k=k) / bounds.compression(k, 500, 0.035)
        for k in (0, 4, 20)
    ]
    assert gains == pytest.approx([0.31, 0.10, 0.07], abs=0.005)


def test_no_guess_is_better_than_the_right_one_or_worse_than_a_tenth_of_beta():
    k = np.arange(61)
    by_guess = bounds.compression(k, 60, 0.05, expected_k=k[:, None])
    np.testing.assert_allclose(by_guess.min(axis=0), by_guess.diagonal(), rtol=1e-12)
    assert np.all(by_guess <= bounds.compression(k, 60, 0.005) * (1 + 1e-12))
    np.testing.assert_array_equal(bounds.compression(k, 60, 0.05, expected_k=999), by_guess[59])


@pytest.mark.slow
@pytest.mark.parametrize("expected_k", [None, 2])
def test_the_bound_covers_the_range_of_a_sample(expected_k):
    samples = np.random.default_rng(0).random((2000, 50))
    risks = np.full(2000, bounds.compression(2, 50, 0.2, expected_k=expected_k))
    assert_covers(1 - np.ptp(samples, axis=1), risks, 0.2, shrunk_to=0.4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((2.5, 10, 0.1), r"k must be a whole number from 0 to 1e12; got 2\.5"),
        ((-1, 10, 0.1), "k must .* got -1"),
        ((np.nan, 10, 0.1), "k must .* got nan"),
        (([1, np.inf], 10, 0.1), "k must .* got inf"),
        ((True, 10, 0.1), "k must .* got True"),
        (("3", 10, 0.1), "k must .* got '3'"),
        (([[1], [1, 2]], 10, 0.1), "k must"),
        ((11, 10, 0.1), "k must be at most n = 10; got 11"),
        (([1, 8], [9, 7], 0.1), "k must be at most n = 7; got 8"),
        ((1, 10**12 + 1, 0.1), "n must .* got 1000000000001"),
        ((1, 10**400, 0.1), "n must"),
        ((1, None, 0.1), "n must .* got None"),
        ((1, 10, 0), "beta must be a number strictly between 0 and 1; got 0"),
        ((1, 10, [0.1, 1]), "beta must .* got 1"),
        ((1, 10, np.nan), "beta must .* got nan"),
        ((1, 10, 0.1j), "beta must"),
        (([1, 2], 10, [0.1, 0.2, 0.3]), "must broadcast"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(RiskcertError, match=message):
        bounds.compression(*arguments)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: bounds.compression(1, 10, 0.1, expected_k=1.5), "expected_k"),
        (lambda: bounds.holdout(11, 10, 0.1), "errors"),
        (lambda: bounds.a_priori(0, 10, 0.1), "dimension"),
        (lambda: bounds.a_priori(2, 10, 0.1, discarded=11), "discarded"),
        (lambda: bounds.sample_size(1, 5, 0.1), "risk"),
        (lambda: bounds.check_beta([0.1, 0.2]), "beta"),
        (lambda: bounds.check_count("tries", 0, least=1), "tries"),
        (lambda: bounds.check_expected_k(-1), "expected_k"),
    ],
)
def test_every_function_uses_its_own_names(call, name):
    with pytest.raises(RiskcertError, match=f"^{name} must be"):
        call()


def test_the_bound_command_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "riskcert", "bound", "1", "10"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "numpy" in imported
    for heavy in ["scipy.stats", "cvxpy", "sklearn", "matplotlib", "polars", "joblib"]:
        assert heavy not in imported
