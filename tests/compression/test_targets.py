import numpy as np
import pytest
from scipy.stats import binom, binomtest

from riskcert.certificate import Claim, certify
from riskcert.compression.targets import budget_for, last_to_pass, threshold_for
from riskcert.errors import TargetError
from riskcert.samples import as_samples


def itself(_, z):
    return z


@pytest.mark.parametrize(
    ("n", "risk", "beta"), [(2000, 0.05, 0.01), (90, 0.05, 0.01), (60, 0.13, 0.2)]
)
def test_the_budget_is_the_largest_count_that_the_binomial_law_allows(n, risk, beta):
    budget = budget_for(n, risk, beta)
    assert binom.cdf(budget, n, risk) <= beta < binom.cdf(budget + 1, n, risk)


def test_too_few_samples_are_told_how_many_would_do():
    with pytest.raises(TargetError, match="at least 180 samples"):
        budget_for(89, 0.05, 0.01, counted_share=0.5)


def test_the_claim_is_the_budgets_and_a_run_above_it_has_none():
    def risk(k):
        claim = {"event": "e", "method": "m", "theorem": "pick-budget", "budget": 77}
        return certify(Claim(beta=0.01, **claim), k=k, n=2000, support=range(k)).risk

    assert 0.049 < risk(0) == risk(77) <= 0.05
    assert risk(78) == 1


def test_the_threshold_is_an_exact_order_statistic_of_the_counted_samples():
    z = np.array([0.1, 0.9, np.nan, 0.3 + 1e-16, 0.7, 0.3, 0.2, 0.8])
    assert threshold_for(as_samples(z), itself, None, 4) == 0.3 + 1e-16
    assert threshold_for(as_samples(z).without(np.array([1])), itself, None, 1) == 0.8
    assert threshold_for(as_samples(z, groups=[0, 0, 1, 1, 2, 2, 3, 3]), itself, None, 3) == 0.7


@pytest.mark.slow
def test_a_threshold_fails_just_as_often_as_beta_allows():
    budget, data = budget_for(60, 0.13, 0.2), np.random.default_rng(0).random((3000, 60))
    false = sum(1 - threshold_for(as_samples(z), itself, None, budget) > 0.13 for z in data)
    assert binomtest(false, 3000, binom.cdf(budget, 60, 0.13)).pvalue > 0.001


def test_a_path_ends_at_its_first_failure_on_any_claim():
    counts = {"a": [0, 0], "b": [5, 1], "c": [2, 2], "d": [0, 0]}
    assert last_to_pass("abcd", counts.get, [5, 1]) == "b"
    assert last_to_pass("cd", counts.get, [5, 1]) is None
