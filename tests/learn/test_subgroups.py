"""A claim for each subgroup."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import beta as beta_law
from scipy.stats import binom
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

import riskcert as rc
from riskcert.errors import InputError, SamplingQuestion, TargetError, UnsoundError
from riskcert.learn import WithSubgroups, certify_model, certify_outcomes
from tests.support import assert_covers

SPREADS = {"a": 1.0, "b": 5.0, "rare": 2.0}


def zero(X):
    return np.zeros(len(X))


def draw(seed=0, sizes=(600, 400, 10)):
    rng = np.random.default_rng(seed)
    site = rng.permutation(np.repeat(list(SPREADS), sizes))
    y = rng.normal(0, [SPREADS[each] for each in site]).round(6)
    return rng.normal(size=(len(y), 1)).round(6), y, site


def upper_limit(k, n, beta):
    return beta_law.isf(beta, k + 1, n - k)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, None])
def test_each_subgroup_gets_its_own_order_statistic(kind):
    X, y, site = draw()
    X = X if kind is None else kind({"x": X[:, 0], "site": site})
    made = certify_model(zero, X, y, target_risk=0.1, by=site if kind is None else "site")
    ends = pickle.loads(pickle.dumps(made)).predict_interval(X, by=None if kind else site)
    for part in made.parts:
        own = site == part.settings["subgroup"]
        budget = np.sum(binom.cdf(np.arange(own.sum()), own.sum(), 0.1) <= 0.01 / 3) - 1
        assert ends[own, 1] == pytest.approx(np.sort(np.abs(y[own]))[-budget - 1], rel=1e-3)
        assert (part.n, part.budget) == (own.sum(), budget)
    assert np.isinf(ends[site == "rare"]).all()
    assert made.risk == max(part.risk for part in made.parts) <= 0.1
    assert made.sum_spent_beta() == pytest.approx(0.02 / 3)
    assert not made.mismatches()
    # 0.9 to the power 55 is the first that is below a third of beta.
    assert "has 10 samples, needs 55" in str(made.subgroups)


def test_new_rows_need_their_subgroups_and_an_unseen_one_gets_no_limits():
    X, y, site = draw()
    made = certify_model(zero, X, y, target_risk=0.1, by=site, width="auto")
    assert np.isinf(made.predict_interval(X[:3], by=["a", "z", None])[:, 1]).tolist() == [0, 1, 1]
    with pytest.raises(InputError, match="need theirs too"):
        made.predict_interval(X)
    X, y, site = draw(1)
    y[site == "a"] *= 3
    watches = rc.audit.Monitor(made).update((WithSubgroups(X, site), y)).watches
    assert [watch.cases for watch in watches] == [1000, 600, 400]
    assert [watch.alarm_at is not None for watch in watches[1:]] == [True, False]


def test_without_a_target_each_subgroup_has_its_own_counts():
    X, y, site = draw()
    made = certify_model(zero, X, y, tolerance=3, by=site)
    assert made.risk == pytest.approx(upper_limit(np.sum(abs(y) > 3), 1010, 0.005))
    for part, label in zip(made.parts, SPREADS, strict=True):
        own = abs(y[site == label]) > 3
        assert part.risk == pytest.approx(upper_limit(own.sum(), len(own), 0.005 / 3))
    assert "too small" in str(made.subgroups).splitlines()[-1]
    assert len(made.subgroups.plot().axes[0].get_yticklabels()) == 3


def test_a_missing_value_is_a_subgroup_and_whole_floats_are_whole_numbers():
    passed = np.random.default_rng(0).random(300) < 0.9
    made = certify_outcomes(passed, by=np.tile([1.0, 2.0, np.nan], 100), independent=True)
    assert [(part.settings["subgroup"], part.k) for part in made.parts] == [
        (label, np.sum(~passed[place::3])) for place, label in enumerate([1, 2, None])
    ]
    watches = rc.audit.Monitor(made).update(WithSubgroups([True, False], [1, None])).watches
    assert [watch.failed for watch in watches] == [1, 0, 0, 1]


@pytest.mark.parametrize("per", ["row", "group"])
def test_a_group_counts_for_a_subgroup_by_its_rows_of_that_subgroup(per):
    groups, topic = np.repeat(np.arange(100), 4), np.tile(["a", "a", "b", "b"], 100)
    passed = np.ones(400, bool)
    passed[::4] = False
    made = certify_outcomes(passed, groups=groups, per=per, by=topic, independent=True)
    first, second = made.parts
    assert (made.n, first.n, first.k, second.n, second.k) == (100, 90, 90, 90, 0)
    assert sum(first.losses) == (45 if per == "row" else 0)


@pytest.mark.parametrize("options", [{"tolerance": 1.0}, {"target_risk": 0.3}])
def test_no_counted_group_changes_how_many_subgroups_share_beta(options):
    # Each group has a row of "all" and a row of a subgroup of its own, and fails on the first.
    groups, y = np.repeat(np.arange(60), 2), np.tile([2.0, 0.0], 60)
    y[::2] += np.random.default_rng(0).random(60).round(6)
    topic = np.where(y > 0, "all", groups.astype(str))
    made = certify_model(
        lambda X: X[:, 0],
        np.zeros((120, 1)),
        y,
        by=topic,
        groups=groups,
        independent=True,
        **options,
    )
    (part,) = (each for each in made.parts if each.settings["subgroup"] == "all")
    # The six groups that are set aside name seven subgroups. The other 54 name none.
    assert (part.n, part.shares) == (54, 7 if made.meets_target else 14)
    assert len(made.subgroups.rows) == 61


def test_picks_count_in_their_own_subgroup():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=600).round(6), rng.integers(2, size=600)])
    made = rc.CertifiedClassifier(LogisticRegression(), max_picks=20, by=1).fit(X, X[:, 0] > 0)
    whole = made.certificate_
    assert [part.theorem for part in whole.parts] == ["preferent-compression"] * 2
    assert [part.k for part in whole.parts] == np.bincount(
        X[whole.support, 1] > 0, None, 2
    ).tolist()
    assert sum(part.n for part in whole.parts) == whole.n


def test_the_subgroups_share_one_fit():
    class Counting(LinearRegression):
        fits = 0

        def fit(self, X, y):
            Counting.fits += 1
            return super().fit(X, y)

    X, y, site = draw(sizes=(300, 300, 300))
    X = np.column_stack([X, np.unique(site, return_inverse=True)[1]])
    made = rc.CertifiedRegressor(Counting(), target_risk=0.2, width="constant", by=-1).fit(X, y)
    assert (Counting.fits, len(made.subgroups_.rows), made.tolerance_) == (1, 3, np.inf)


def test_the_column_of_subgroups_is_not_taken_for_a_unit():
    rng = np.random.default_rng(0)
    site = rng.integers(12, size=2400)
    X = pd.DataFrame({"site": site, "x": (rng.normal(size=12)[site] + rng.normal(size=2400))})
    X, y = X.round(6), rng.normal(size=2400).round(6)
    model = rc.CertifiedRegressor(DummyRegressor(), target_risk=0.2, width="constant")
    with pytest.raises(SamplingQuestion, match="site"):
        model.fit(X, y)
    assert len(model.set_params(by="site").fit(X, y).certificate_.parts) == 12


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"by": "site"}, InputError, "no column of X"),
        ({"by": 0}, InputError, "200 are the most"),
        ({"by": ["a", "b"]}, InputError, "has 2 labels"),
        ({"by": np.arange(1010) % 50}, TargetError, "None of 50 subgroups"),
        ({"by": 0, "loss": "absolute", "target_risk": None}, InputError, "not both"),
    ],
)
def test_subgroups_that_make_no_sense_are_refused(options, error, words):
    X, y, _ = draw()
    with pytest.raises(error, match=words):
        certify_model(zero, X, y, **{"target_risk": 0.1} | options)


@pytest.mark.slow
def test_all_subgroups_hold_together():
    # The errors are uniform up to 1, so an interval that reaches r fails with probability 1 - r.
    rng, worst, site = np.random.default_rng(0), [], np.arange(400) % 4
    for _ in range(100):
        X, y = np.zeros((400, 1)), rng.random(400).round(6)
        made = certify_model(zero, X, y, target_risk=0.2, beta=0.3, by=site, independent=True)
        worst.append(1 - made.predict_interval(X[:4], by=site[:4])[:, 1].min())
    assert_covers(worst, np.full(100, 0.2), 0.3, shrunk_to=0.8)


@pytest.mark.parametrize("is_subclass", [False, True])
def test_a_linear_model_with_a_changed_method_is_tested_on_every_row(is_subclass):
    def fill_from_batch(X):
        return np.where(np.isnan(X[:, 0]), np.nanmean(X[:, 0]), X[:, 0])

    X = np.random.default_rng(0).normal(size=(3000, 1)).round(6)
    y, X[2000::100] = X[:, 0].copy(), np.nan
    method = {"predict": staticmethod(fill_from_batch)}
    model = type("Ridge", (Ridge,), method)() if is_subclass else Ridge()
    vars(model).update({} if is_subclass else {"predict": fill_from_batch})
    with pytest.raises(UnsoundError, match="other rows"):
        certify_model(model, X, y, target_risk=0.1, independent=True)


@pytest.mark.parametrize("unit", ["D", "ns"])
def test_a_date_names_one_subgroup_however_it_is_typed(unit):
    X, y, site = draw(sizes=(600, 400, 0))
    months = np.where(site == "a", "2024-01-01", "2024-02-01").astype(f"datetime64[{unit}]")
    made = certify_model(zero, X, y, target_risk=0.1, by=months)
    assert [row.label for row in made.subgroups.rows] == ["2024-01-01", "2024-02-01"]
    expected = certify_model(zero, X, y, target_risk=0.1, by=site).predict_interval(X, by=site)
    for typed in months, pd.Series(months), list(pd.Series(months)), pl.Series(months).dt.date():
        assert np.array_equal(made.predict_interval(X, by=typed), expected)


def test_outcomes_take_no_target():
    with pytest.raises(InputError, match="Leave out target_risk"):
        certify_outcomes([True, False] * 100, target_risk=0.1)
