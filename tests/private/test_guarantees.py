import math
import subprocess
import sys
from dataclasses import fields, replace
from fractions import Fraction
from pathlib import Path

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, dlaplace

import riskcert as rc
from riskcert.private import (
    RuleClassifier,
    excess_risk,
    least_size,
    select,
    select_by_risk,
    sufficient_size,
)
from riskcert.private.holdout import noise_tail, private_risk
from tests.support import assert_covers, fails_too_often

SAMPLE = Path(__file__).parents[1] / "released" / "private-certificate-1.json"


@pytest.mark.parametrize("size", [2, 1000, 10**400])
def test_the_formulas(size):
    n, epsilon, beta = 5000, mpmath.mpf("0.3"), mpmath.mpf("0.05")
    sampling = 2 * mpmath.sqrt((mpmath.log(size) + mpmath.log(4 / beta)) / (2 * n))
    privacy = 2 * (mpmath.log(size) + mpmath.log(2 / beta)) / (epsilon * n)
    whole, halved = float(sampling + privacy), float(sampling + privacy / 2)
    assert excess_risk(size, n, 0.3, 0.05) == pytest.approx(whole)
    assert excess_risk(size, n, 0.3, 0.05, "count") == pytest.approx(halved)
    assert excess_risk(size, n, 0.3, 0.05, "count", adjacency="replace-one") == pytest.approx(whole)


def test_one_candidate_has_no_excess():
    assert excess_risk(1, 10, 1, 0.05) == excess_risk(1, 10, 1, 0.05, "count") == 0
    assert least_size(1, 0.1, 1, 0.05) == sufficient_size(1, 0.1, 1, 0.05) == 1


def test_the_sufficient_size():
    assert sufficient_size(4, 0.1, 1, 0.05) == math.ceil(2400 * math.log(80))
    assert sufficient_size(4, 0.1, 0.01, 0.05) == math.ceil(24000 * math.log(80))


@given(st.integers(2, 10**12), st.floats(0.01, 0.99), st.floats(1e-3, 50), st.floats(1e-9, 0.99))
def test_the_least_size_is_least(size, excess, epsilon, beta):
    n = least_size(size, excess, epsilon, beta)
    assert excess_risk(size, n, epsilon, beta) <= excess < excess_risk(size, n - 1, epsilon, beta)
    assert n <= sufficient_size(size, excess, epsilon, beta)


@pytest.mark.parametrize(
    "arguments",
    [
        (0, 9, 1, 0.1),
        (2.5, 9, 1, 0.1),
        (2, 0, 1, 0.1),
        (2, 9, 0, 0.1),
        (2, 9, 1, 1),
        (2, 9, 1, 0.1, "x"),
    ],
)
def test_bad_arguments(arguments):
    with pytest.raises(rc.RiskcertError, match="must be"):
        excess_risk(*arguments)


def test_the_guarantees_do_not_load_scikit_learn():
    code = "import sys, riskcert.private; assert not {'sklearn', 'polars'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["risk", "count"])
def test_the_excess_risk_bound_covers(weights):
    rng, n, epsilon = np.random.default_rng(0), 2000, 0.005
    true = np.linspace(0, 1, 200) ** 0.3
    selector = {
        "risk": lambda e: select_by_risk(e, epsilon, n, n),
        "count": lambda e: select(e, epsilon),
    }
    excess = [true[selector[weights](rng.binomial(n, true))] for _ in range(300)]
    bound = excess_risk(200, n, epsilon, 0.2, weights)
    assert_covers(excess, np.full(300, bound), 0.2, shrunk_to=0.25)


@pytest.mark.parametrize("rate", [0.01, 0.5, 3, 40])
def test_the_noise_tail(rate):
    shift, noise = noise_tail(Fraction(rate), 0.0025), dlaplace(rate)
    assert noise.sf(shift) <= 0.0025 < noise.sf(shift - 1)


@pytest.mark.slow
def test_the_risk_bound_covers_only_because_of_its_noise_shift(system, monkeypatch):
    def bounds():
        return [private_risk(w, 300 - w, Fraction(1, 30), 0.2, system) for w in wrong.tolist()]

    wrong = np.random.default_rng(0).binomial(300, 0.3, 400)
    assert_covers(np.full(400, 0.3), bounds(), 0.2, shrunk_to=0.4)
    monkeypatch.setattr("riskcert.private.holdout.noise_tail", lambda *_: 0)
    assert fails_too_often(np.full(400, 0.3), bounds(), 0.2)


@pytest.mark.slow
@pytest.mark.parametrize("copies", [1, 10])
def test_both_bounds_of_a_fit_cover_on_sorted_rows_and_on_copied_groups(copies):
    rng, grid = np.random.default_rng(0), (np.arange(800)[:, None] + 0.5) / 800
    chance = np.where(grid[:, 0] > 0.5, 0.8, 0.2)
    model = RuleClassifier(1, (0, 1), [0, 1], rules="thresholds", bins=8, beta=0.2, min_size=400)
    true, risks = [], []
    for _ in range(200):
        at = np.sort(rng.integers(800, size=400))
        X, y, person = (
            a.repeat(copies, 0) for a in (grid[at], rng.random(400) < chance[at], np.arange(400))
        )
        model.fit(X, y, person if copies > 1 else None)
        true.append(np.abs(model.predict(grid) - chance).mean())
        risks.append(model.certificate_.risk)
    assert_covers(true, risks, 0.2, shrunk_to=0.6)
    assert max(true) - 0.2 <= model.certificate_.excess_risk < 0.5


def test_the_excess_risk_allows_for_the_rows_that_are_held_out():
    model = RuleClassifier(0.5, (0, 1), [0, 1], rules="single", min_size=9000)
    model.fit(np.empty((0, 1)), [])
    size, n = model.certificate_.class_size, int(binom.ppf(0.005, 9000, 0.75))
    assert model.certificate_.excess_risk == excess_risk(size, n, 0.5, 0.005, "count")
    model.set_params(holdout=0, adjacency="replace-one").fit(np.empty((0, 1)), [])
    assert model.certificate_.excess_risk == excess_risk(size, 9000, 0.25, 0.01, "count")
    assert model.certificate_.risk is None


def test_several_rows_of_a_group_earn_no_excess_risk():
    model = RuleClassifier(1, (0, 1), [0, 1], min_size=10, max_rows=2)
    certificate = model.fit(np.zeros((2, 1)), [0, 1], groups=[5, 5]).certificate_
    assert (certificate.unit, certificate.excess_risk) == ("group", None)
    assert "a row picked at random from a new group" in certificate.sentence()


@pytest.mark.parametrize("epsilon", [1e-300, 1e300])
def test_extreme_budgets(epsilon):
    X = np.linspace(0, 1, 400)[:, None]
    certificate = (
        RuleClassifier(epsilon, (0, 1), [0, 1], min_size=1).fit(X, X[:, 0] > 0.5).certificate_
    )
    assert certificate.risk == 1 if epsilon < 1 else certificate.risk < 0.1


def test_a_saved_certificate_has_only_the_allowed_fields(tmp_path):
    certificate = rc.load_certificate(SAMPLE)
    allowed = (
        "epsilon adjacency unit max_rows candidates class_size beta holdout min_size "
        "excess_risk risk class_risks class_weights tolerance shares"
    )
    assert [field.name for field in fields(certificate)] == allowed.split()
    assert certificate.sentence().endswith("with probability at most 10.9%.")
    certificate.save(tmp_path / "again.json")
    assert rc.load_certificate(tmp_path / "again.json") == certificate


@pytest.mark.parametrize(
    "change",
    [
        {"excess_risk": 0.01},
        {"min_size": None},
        {"risk": 0},
        {"holdout": 0},
        {"epsilon": None},
        {"epsilon": -1},
        {"max_rows": 2},
        {"beta": 2},
        {"class_size": 0},
        {"min_size": 10**400},
    ],
)
def test_an_altered_certificate_is_refused(change, tmp_path):
    replace(rc.load_certificate(SAMPLE), **change).save(tmp_path / "altered.json")
    with pytest.raises(rc.RiskcertError, match="damaged"):
        rc.load_certificate(tmp_path / "altered.json")
