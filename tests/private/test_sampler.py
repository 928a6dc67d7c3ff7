import math
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from itertools import product
from random import Random, SystemRandom

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import binomtest, chi2_contingency, chisquare, dlaplace

from riskcert import RiskcertError
from riskcert.private import coins, holdout, select, select_by_risk
from riskcert.private.budget import parse_amount, round_down_epsilon
from riskcert.private.sampler import draw

LEVEL = 1e-3


def agrees(draws, law):
    return chisquare(np.bincount(draws, minlength=len(law)), len(draws) * law).pvalue > LEVEL


@pytest.mark.slow
@pytest.mark.parametrize("x", [0, Fraction(1, 3), 1, Fraction(5, 2)])
def test_the_exponential_coin(x, system):
    heads = sum(coins.exp_coin(Fraction(x), system) for _ in range(5000))
    assert binomtest(heads, 5000, math.exp(-x)).pvalue > LEVEL


@pytest.mark.slow
def test_the_correcting_coin_is_told_from_the_first_terms_of_its_series(system):
    heads = sum(coins.eight_over_three_e_coin(system) for _ in range(60_000))
    assert binomtest(heads, 60_000, 8 / (3 * math.e)).pvalue > LEVEL
    assert binomtest(heads, 60_000, 1 - 1 / 45).pvalue < LEVEL


@pytest.mark.slow
@pytest.mark.parametrize("rate", [Fraction(3, 10), Fraction(3, 2)])
def test_discrete_laplace_noise(rate, system):
    noise = np.array([coins.discrete_laplace(rate, system) for _ in range(4000)])
    law = np.diff(dlaplace(float(rate)).cdf([-np.inf, -3, -2, -1, 0, 1, 2, np.inf]))
    assert agrees(np.clip(noise, -3, 3) + 3, law)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("errors", "epsilon"),
    [([0, 1], 1), ([7, 5, 9, 5, 20, 13], 0.3), ([0, 4, 5], 1), ([0, 1, 1], 2.5)],
)
def test_draws_follow_the_exact_law_and_not_that_of_a_doubled_rate(errors, epsilon):
    draws = [select(errors, epsilon) for _ in range(3000)]
    assert agrees(draws, softmax(-epsilon * np.array(errors)))
    assert not agrees(draws, softmax(-2 * epsilon * np.array(errors)))


@pytest.mark.slow
def test_far_candidates_are_not_drawn_at_the_rounded_weights_of_the_proposal():
    errors = np.append(0, np.full(22_000, 10))
    draws = [min(select(errors, 1), 1) for _ in range(3000)]
    assert agrees(draws, softmax([0, math.log(22_000) - 10]))
    assert not agrees(draws, softmax([0, math.log(22_000 * (3 / 8) ** 10)]))


@pytest.mark.slow
def test_each_held_out_count_gets_noise_of_its_own(system, monkeypatch):
    seen, rate = [], Fraction(1, 2)
    monkeypatch.setattr(holdout.bounds, "holdout", lambda *given: seen.append(given[:2]) or 1.0)
    for _ in range(2000):
        holdout.private_risk(100, 900, rate, 0.01, system)
    (wrong, rows), shift = np.transpose(seen), holdout.noise_tail(rate, 0.01 / 4)
    signs = np.sign([wrong - shift - 100, rows - wrong + shift - 900]) + 1
    law = np.diff(dlaplace(0.5).cdf([-np.inf, -1, 0, np.inf]))
    assert agrees(3 * signs[0] + signs[1], np.outer(law, law).ravel())


@pytest.mark.slow
def test_branches_with_parts_follow_the_law_of_their_sums(system):
    branches = [[[0, 2, 5], [1, 1]], [[3], [0, 4, 1]], [[6, 7], [2]]]
    listed = {
        (branch, options): sum(part[option] for part, option in zip(parts, options, strict=True))
        for branch, parts in enumerate(branches)
        for options in product(*(range(len(part)) for part in parts))
    }
    arrays = [[np.array(part) for part in parts] for parts in branches]
    found = (draw(arrays.__getitem__, 3, 3, Fraction(3, 5), system) for _ in range(3000))
    draws = [list(listed).index((branch, tuple(options))) for branch, options in found]
    assert agrees(draws, softmax(-0.6 * np.array(list(listed.values()))))


@pytest.mark.slow
def test_a_long_list_is_drawn_from_as_one():
    errors = np.full(150_000, 12)
    errors[[5, 149_999]] = 0, 1
    draws = [{5: 0, 149_999: 1}.get(select(errors, 1), 2) for _ in range(400)]
    assert agrees(draws, softmax([0, -1, math.log(149_998) - 12]))


@pytest.mark.slow
def test_draws_match_the_gumbel_form_of_opendp():
    import opendp.prelude as dp

    dp.enable_features("contrib")
    space = dp.vector_domain(dp.atom_domain(T=int)), dp.linf_distance(T=int, monotonic=True)
    gumbel = dp.m.make_noisy_max(*space, dp.zero_concentrated_divergence(), 2.0, negate=True)
    errors = [3, 0, 1, 5]
    ours = Counter(select(errors, 0.5) for _ in range(2000))
    theirs = Counter(gumbel(errors) for _ in range(2000))
    # OpenDP cannot be seeded, so the level is one that chance never reaches.
    assert chi2_contingency([[side[i] for i in range(4)] for side in (ours, theirs)]).pvalue > 1e-8


@pytest.mark.parametrize("gap", [38, 800, 5000])
def test_no_gap_has_probability_zero(gap):
    class Luckiest(Random):
        """Proposes the last bucket, and gives every coin an even run: possible draws, all."""

        def randrange(self, stop):
            # A series that starts with the ratio 1 has one success for certain; add a second.
            lucky, self.certain = getattr(self, "certain", False) and stop == 2, stop == 1
            return 0 if lucky else stop - 1

    errors = np.array([0, gap])
    assert draw(lambda _: [errors], 1, 2, Fraction(2 * gap + 1, 2 * gap), Luckiest()) == (0, [1])


def test_huge_tied_counts_stay_fair():
    for errors in ([10**30, 10**30], [2**63, 2**63, 2**64 + 5], np.full(2, 2**64 - 1, np.uint64)):
        assert {select(errors, 1) for _ in range(40)} == {0, 1}
    assert select([2**63 + 1, 2**63, 2**63 - 1], 100) == 2


@pytest.mark.parametrize(
    "dtype", [np.int8, np.uint8, np.int16, np.uint32, np.uint64, float, object]
)
def test_every_kind_of_whole_number(dtype):
    errors = np.array([127, 0, 126], dtype)
    assert select(errors, 1e300) == 1
    assert {select(errors, 1e-300) for _ in range(40)} == {0, 1, 2}
    assert type(select(errors, 1)) is int
    assert errors.tolist() == [127, 0, 126]


@pytest.mark.parametrize("errors", [[], [[1]], [1, [2]], [1.5], [-1], [np.nan], ["1"], None, 3])
def test_bad_counts_are_refused(errors):
    with pytest.raises(RiskcertError, match="whole numbers from 0"):
        select(errors, 1)


@pytest.mark.parametrize("epsilon", [0, -1, np.nan, np.inf, "x", None, "1e999999999", [1], 10**400])
def test_a_bad_epsilon_is_refused(epsilon):
    with pytest.raises(RiskcertError, match="epsilon must be"):
        select([1], epsilon)


def test_a_table_below_the_minimum_size_is_not_refused():
    assert select_by_risk([0, 0], 1, size=0, min_size=100) in (0, 1)


@given(st.floats(1e-300, 1e300) | st.fractions(Fraction(1, 99), 99))
def test_no_more_is_spent_than_is_charged_or_stated(epsilon):
    stated = float(epsilon)
    assert round_down_epsilon(epsilon) <= min(
        parse_amount(epsilon), Fraction(stated), Fraction(repr(stated))
    )
    assert float(round_down_epsilon(epsilon)) == pytest.approx(stated, rel=1e-15)


def test_amounts_are_read_as_written():
    assert {parse_amount(x) for x in (0.1, np.float64(0.1), "0.1", Decimal("0.1"))} == {
        Fraction(1, 10)
    }


def test_randomness_comes_from_the_operating_system(monkeypatch):
    monkeypatch.undo()
    assert type(coins.randomness(None)) is SystemRandom
