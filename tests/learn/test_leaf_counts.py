"""Trees show their training rows by the counts in their leaves, and fresh rows pass."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.stats import qmc
from sklearn.datasets import make_blobs
from sklearn.ensemble import BaggingRegressor, GradientBoostingRegressor
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from riskcert.errors import UnsoundError
from riskcert.learn import certify_model

lightgbm, xgboost, catboost = map(pytest.importorskip, ("lightgbm", "xgboost", "catboost"))

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(4000, 5)).round(6), RNG.integers(1, 9, size=4000).astype(float)
OWN, FRESH = np.arange(2000), np.arange(2000, 4000)
TREE = DecisionTreeRegressor(random_state=0)


def light(trees=30, **options):
    return lightgbm.LGBMRegressor(n_estimators=trees, n_jobs=1, verbose=-1, **options)


def extreme(**options):
    return xgboost.XGBRegressor(n_estimators=15, n_jobs=1, **options)


def is_refused(model, X, y, **options):
    claim = {} if isinstance(model, DecisionTreeClassifier) else {"tolerance": 0.5}
    try:
        certify_model(model, X, y, independent=True, **claim, **options)
    except UnsoundError as error:
        return "these very rows" in str(error)
    return False


MODELS = {
    "bagged boosters": BaggingRegressor(light(), 2, random_state=0),
    "bagged columns": BaggingRegressor(TREE, 5, max_features=3, random_state=0),
    "half of the rows": light(100, subsample=0.5, subsample_freq=1),
    "the same in scikit-learn": GradientBoostingRegressor(
        subsample=0.5, max_depth=5, min_samples_leaf=20, max_features=2, random_state=0
    ),
    "goss": light(data_sample_strategy="goss"),
    "dart": extreme(booster="dart", rate_drop=0.2),
    "poisson": extreme(objective="count:poisson"),
    "tweedie": extreme(objective="reg:tweedie"),
    "gamma": extreme(objective="reg:gamma"),
    "huber": extreme(objective="reg:pseudohubererror", huber_slope=2, base_score=4),
}


@pytest.mark.parametrize("name", MODELS)
def test_own_rows_are_refused_and_fresh_ones_are_not(name):
    model = MODELS[name].fit(X[OWN], Y[OWN])
    assert is_refused(model, X[OWN], Y[OWN])
    assert not is_refused(model, X[FRESH], Y[FRESH])


def test_catboost_shows_its_rows_though_it_splits_on_categories():
    frame = pd.DataFrame(X).assign(kind=np.digitize(X[:, 0], np.arange(-4, 5) / 2).astype(str))
    options = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    model = catboost.CatBoostRegressor(20, cat_features=[5], **options).fit(frame[:2000], Y[OWN])
    assert is_refused(model, frame[:2000], Y[OWN])
    assert not is_refused(model, frame[2000:], Y[FRESH])


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("rows", [OWN[:1000], np.arange(200, 2400)], ids=["part", "mix"])
def test_a_part_of_the_training_rows_is_refused_even_among_others(rows, form):
    assert is_refused(light().fit(form(X[OWN]), Y[OWN]), form(X[rows]), Y[rows])


def test_a_few_stored_rows_are_refused_among_others():
    model = KNeighborsRegressor().fit(X[OWN], Y[OWN])
    assert is_refused(model, X[1800:2800], Y[1800:2800])


@pytest.mark.parametrize("share", [0.3, 0.5])
@pytest.mark.parametrize("by", ["class", "column", "cell"])
def test_a_stratified_split_passes_though_the_leaves_are_its_strata(by, share):
    rows, strata = make_blobs(1800, 4, centers=30, cluster_std=0.01, random_state=0)
    y = strata if by == "class" else np.random.default_rng(0).random(1800) < (strata + 1) / 31
    if by != "class":
        rows = np.c_[strata // 6, strata % 6] if by == "cell" else strata[:, None]
    parts = train_test_split(rows.round(6), y, test_size=share, stratify=strata, random_state=0)
    if by == "column":
        parts[:2] = np.c_[parts[0], 0 * parts[0]], np.c_[parts[1], X[: len(parts[1]), 0]]
    model = DecisionTreeClassifier(random_state=0).fit(parts[0], parts[2])
    assert not is_refused(model, parts[1], parts[3])


def test_new_groups_pass_though_each_was_measured_at_the_same_times():
    times, groups = np.arange(4000)[:, None] % 200, np.arange(2000) // 200
    model = TREE.fit(times[OWN], Y[OWN])
    assert not is_refused(model, times[FRESH], Y[FRESH], groups=groups)


def test_fresh_rows_pass_though_the_training_rows_were_spread_evenly():
    rows = np.r_[qmc.Sobol(3, scramble=False).random(512), RNG.random((4000, 3))].round(6)
    y = rows.sum(axis=1)
    assert not is_refused(light().fit(rows[:512], y[:512]), rows[512:], y[512:])


def test_few_fresh_rows_pass():
    for model in (TREE.fit(X[:30], Y[:30]), extreme().fit(X[:30], Y[:30])):
        assert not any(is_refused(model, X[30:stop], Y[30:stop]) for stop in range(31, 90, 4))
