"""The bound that gives the a priori bound a share of beta."""

from dataclasses import replace

import numpy as np
import pytest

from riskcert import bounds
from riskcert.certificate import Claim, certify, load_certificate
from riskcert.errors import InputError
from tests.bounds import oracle
from tests.support import assert_covers, fails_too_often


@pytest.mark.parametrize("beta", [0.3, 0.01, 1e-9])
@pytest.mark.parametrize(("k", "largest"), [(0, 1), (1, 1), (1, 12), (4, 4), (9, 4), (38, 40)])
def test_it_is_the_first_root_of_two_equations(k, largest, beta):
    def ratio(k, n, beta, risk):
        first = beta * max(beta ** (oracle.mp.one / 9), oracle.mp.mpf(3) / 5)
        beforehand = oracle.holdout(largest - 1, n, beta - first, risk) if k <= largest else 0
        return max(oracle.compression(k, n, first, risk), beforehand)

    oracle.assert_rounded_up(bounds.bounded_compression(k, largest, 300, beta), ratio, k, 300, beta)


@pytest.mark.parametrize("n", [60, 1000, 10**9])
def test_it_is_near_the_better_of_the_two_bounds(n):
    k, betas = np.arange(50)[:, None], np.array([1e-12, 1e-6, 1e-3, 0.01, 0.05, 0.2, 0.4])
    at_largest = bounds.bounded_compression(k + 1, k + 1, n, betas[:4])
    assert np.all(at_largest <= 1.2 * bounds.a_priori(k + 1, n, betas[:4]))
    elsewhere = bounds.bounded_compression(k, 45, n, betas)
    assert np.all(elsewhere <= 1.1 * bounds.compression(k, n, betas))
    assert np.all(np.diff(elsewhere, axis=0) >= 0)


@pytest.mark.slow
def test_it_covers_an_interval():
    points = np.random.default_rng(0).random((2000, 100))
    risks = 1 - np.ptp(points, axis=1)
    assert_covers(risks, np.full(2000, bounds.bounded_compression(2, 2, 100, 0.2)), 0.2)


@pytest.mark.slow
def test_a_program_that_can_be_infeasible_needs_one_more_than_its_variables():
    """With chance r each, a scenario asks for x >= u or x <= u. Every x in [0, 1] has risk r."""
    rng, n, beta, runs = np.random.default_rng(0), 200, 0.01, 5000
    for largest, is_false in [(1, True), (2, False)]:
        bound = bounds.bounded_compression(1, largest, n, beta)
        risk, draws = 1.001 * bound, rng.random((runs, n))
        least = np.where(draws < risk, draws / risk, 0).max(axis=1)
        most = np.where(1 - draws < risk, (1 - draws) / risk, 1).min(axis=1)
        risks = np.where(least <= most, risk, 0)
        assert fails_too_often(risks, np.full(runs, bound), beta) == is_false


def test_a_saved_certificate_recomputes_it(tmp_path):
    claim = Claim(beta=0.01, event="e", method="m", largest_k=2)
    counts = {"k": 2, "n": 500, "support": [3, 7]}
    made = certify(claim, **counts)
    made.save(tmp_path / "c.json")
    assert load_certificate(tmp_path / "c.json") == made
    assert made.theorem == "bounded-compression"
    assert made.risk == pytest.approx(bounds.a_priori(2, 500, 0.004))
    assert made.among(4).risk == pytest.approx(bounds.a_priori(2, 500, 0.001))
    assert certify(replace(claim, theorem="holdout"), **counts).largest_k is None
    with pytest.raises(InputError, match="largest_k"):
        made.recomputed(largest_k=None)
