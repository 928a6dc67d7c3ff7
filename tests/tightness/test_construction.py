from itertools import product
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from riskcert import RiskcertError, bounds
from riskcert.compression import change_probability, find_counterexample
from riskcert.tightness import Construction
from tests.bounds.oracle import mp
from tests.support import assert_covers


def law_by_recursion(thresholds):
    """P(size = k) = C(n, k) v_k (1 - t_k)^(n - k), where the v_k cancel too badly for floats."""
    with mp.workdps(450):
        n, spared, v = len(thresholds), [1 - mp.mpf(t) for t in thresholds] + [mp.zero], []
        for k in range(n + 1):
            v.append(1 - mp.fsum(comb(k, j) * v[j] * spared[j] ** (k - j) for j in range(k)))
        return [float(comb(n, k) * v[k] * spared[k] ** (n - k)) for k in range(n + 1)]


def test_it_keeps_the_smallest_samples_until_one_misses_its_threshold():
    built = Construction(10, 0.05, 0)  # The thresholds begin 0.346, 0.500, 0.616, 0.713.
    assert built([0.6, 0.72, 0.3, 0.45, 0.73]).tolist() == [2, 3, 0]
    assert built([[0.35], [0.4]]).tolist() == built([]).tolist() == []
    assert built([built.thresholds[0]] * 2).tolist() == [0, 1]
    assert len(built(np.zeros(25))) == 10


@given(
    st.lists(st.floats(0, 1) | st.sampled_from([0.0, 0.25, 0.5, 1.0]), min_size=1, max_size=7),
    st.integers(1, 8),
    st.sampled_from([0, 1e-5, 0.2]),
)
def test_it_is_preferent(samples, n, eta):
    assert find_counterexample(Construction(n, 0.3, eta), np.array(samples), tries=200) is None


@pytest.mark.parametrize("samples", [[0.9], [0.1, 0.2, 0.99], [0.1, 0.2, 0.3, 0.4, 0.45]])
def test_its_probability_of_change_is_what_new_samples_show(samples):
    built, grid = Construction(4, 0.3, 0.02), (np.arange(500) + 0.5) / 500
    measured = change_probability(built, np.array(samples), grid).rate
    assert built.change_probability(samples) == pytest.approx(measured, abs=1 / 500)


@pytest.mark.parametrize(
    ("n", "beta", "eta", "expected_k"),
    [
        (1, 0.5, 0.1, None),
        (10, 0.05, 1e-5, None),
        (10, 0.999, 0, None),
        (30, 0.05, 2, None),
        (60, 0.05, 0.5, None),
        (80, 1e-6, 1e-3, 5),
        (150, 1e-40, 0, None),
    ],
)
def test_the_law_agrees_with_the_recursion(n, beta, eta, expected_k):
    built = Construction(n, beta, eta, expected_k=expected_k)
    expected = law_by_recursion(built.thresholds)
    np.testing.assert_allclose(built.size_distribution(), expected, rtol=1e-10, atol=1e-300)


def test_the_papers_failure_probabilities():
    found = [Construction(10, 0.05, eta).failure_probability() for eta in (1e-5, 1e-3, 0)]
    assert found == pytest.approx([0.0499022455599, 0.0443322642788, 0], abs=1e-12)


@pytest.mark.parametrize(("n", "beta"), [(1, 0.3), (40, 0.035), (3000, 1e-4)])
@pytest.mark.parametrize("expected_k", [None, 0, 4, 20, 5000])
def test_at_eta_0_a_short_compression_has_probability_beta(n, beta, expected_k):
    built = Construction(n, beta, 0, expected_k=expected_k)
    assert built.size_distribution()[:-1].sum() == pytest.approx(beta, rel=1e-7)
    assert built.failure_probability() == 0


def test_the_law_survives_a_tiny_beta():
    # Floats round the last thresholds up to 1, which forgoes their part of beta.
    law = Construction(5000, 1e-300, 0).size_distribution()
    assert 0.9e-300 < law[:-1].sum() < 1e-300


def exactly_the_first(compress, cells, size, total):
    """Return P(the first ``size`` of ``total`` samples are kept), by enumerating their cells."""
    chance = 0
    for drawn in product(cells, repeat=total):
        values = np.array([value for value, _ in drawn])
        if sorted(compress(values)) == list(range(size)):
            chance += np.prod([width for _, width in drawn])
    return chance


def test_the_proofs_two_relations_are_equalities():
    n, built = 4, Construction(4, 0.3, 0)
    edges = np.array([0, *built.thresholds, 1])
    cells = list(zip(edges[1:], np.diff(edges), strict=True))
    v = {(k, m): exactly_the_first(built, cells, k, m) for m in range(n + 1) for k in range(m + 1)}
    for m in range(n + 1):
        assert sum(comb(m, k) * v[k, m] for k in range(m + 1)) == pytest.approx(1, abs=1e-12)
    for k, m in [(k, m) for k, m in v if m < n]:
        assert v[k, m + 1] == pytest.approx((1 - built.risks[k]) * v[k, m], abs=1e-12)


@pytest.mark.slow
def test_the_two_relations_are_inequalities_for_the_largest_samples():
    # Keep the two largest of m uniform samples. The probability of change is the gap above the
    # smaller of them, whose law is Beta(2, m - 1); each pair is kept with equal probability.
    n, risk = 12, bounds.compression(2, 12, 0.3)
    samples = np.random.default_rng(0).random((400_000, n))
    p = {}
    for m in range(2, n + 1):
        smaller = samples[:, :2].min(axis=1)
        kept = np.all(samples[:, 2:m] < smaller[:, None], axis=1)
        p[m] = np.mean(kept & (1 - smaller > risk))
        exact = (1 - risk) ** m + m * risk * (1 - risk) ** (m - 1)
        assert comb(m, 2) * p[m] == pytest.approx(exact, abs=0.01)
    assert all(comb(m, 2) * p[m] < 1 for m in p)
    assert all(p[m + 1] < (1 - risk) * p[m] for m in range(2, n))
    assert comb(n, 2) * p[n] < 0.3


@pytest.mark.slow
def test_the_bound_holds_on_a_distribution_with_atoms():
    n, beta, atoms = 6, 0.2, (np.arange(40) + 1) / 40
    built = Construction(n, beta, 0.025)
    datasets = np.random.default_rng(0).choice(atoms, (600, n))
    kept = [samples[built(samples)] for samples in datasets]
    changes = [
        np.mean([not np.array_equal((more := np.append(old, z))[built(more)], old) for z in atoms])
        for old in kept
    ]
    risks = built.risks[[len(old) for old in kept]]
    assert np.any(changes > risks)
    assert_covers(changes, risks, beta)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Construction(0, 0.05, 0), "n must"),
        (lambda: Construction(10**9, 0.05, 0), "limit of 200,000"),
        (lambda: Construction(10, 1, 0), "beta must"),
        (lambda: Construction(10, 0.05, -1e-9), "eta must"),
        (lambda: Construction(10, 0.05, np.nan), "eta must"),
        (lambda: Construction(10, 0.05, "0"), "eta must"),
        (lambda: Construction(10, 0.05, 0)([0.1, np.nan]), "none of them NaN"),
        (lambda: Construction(10, 0.05, 0)(np.ones((3, 2))), "one number each"),
        (lambda: Construction(10, 0.05, 0)(["a"]), "one number each"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(RiskcertError, match=message):
        call()
