"""Replay, preference and coverage."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from riskcert.compression import find_counterexample
from riskcert.svm import SVC, SVDD, SVR
from tests.support import assert_covers
from tests.svm.problems import blobs, replayed, values


@pytest.mark.parametrize(
    "estimator",
    [
        SVC(),
        SVC(kernel="linear", C=0.05),
        SVC(kernel="poly", coef0=1.0, degree=2),
        SVC(class_weight="balanced", preprocessor=StandardScaler()),
        SVC(preprocessor=make_pipeline(StandardScaler(), KMeans(4, n_init=1))),
        SVR(epsilon=0.8),
        SVR(epsilon=0.8, kernel="linear", preprocessor=StandardScaler()),
        SVDD(C=0.05),
    ],
)
def test_the_counted_rows_and_the_pilot_rebuild_the_model(estimator):
    (X, y), (new, _) = blobs(3), blobs(3, seed=1)
    model = clone(estimator).fit(X, y)
    assert model.certificate_.k < 0.75 * model.certificate_.n
    again = replayed(model, X, y)
    assert values(again, new) == pytest.approx(values(model, new), abs=1e-5)
    assert again.certificate_.k == again.certificate_.n == model.certificate_.k


PILOT = np.array([[0.0, 1, 0], [2, -1, 1], [1, 1, 1], [-2, 0, 0]])
rows = st.lists(
    st.tuples(st.integers(-3, 3), st.integers(-2, 2), st.integers(0, 2)), min_size=3, max_size=14
)


@pytest.mark.parametrize(
    "estimator",
    [
        SVC(kernel="linear", C=0.25),
        SVC(kernel="poly", degree=2, coef0=1.0, class_weight="balanced"),
        SVC(C=4, preprocessor=StandardScaler()),
        SVR(epsilon=0.5),
        SVR(kernel="linear", epsilon=1.0, C=0.25),
        SVDD(C=0.5, gamma=0.1),
    ],
)
@settings(max_examples=6)
@given(rows)
def test_the_search_finds_no_counterexample_to_preference(estimator, rows):
    def compress(table):
        table = np.vstack([PILOT, table])
        model = estimator.fit(table[:, :2], table[:, 2], pilot_rows=range(len(PILOT)))
        return np.array(model.certificate_.support) - len(PILOT)

    assert find_counterexample(compress, np.array(rows + rows[:2], float), tries=25) is None


RUNS, BETA = 80, 0.2
GRID = (np.arange(4000) + 0.5) / 4000


@pytest.mark.slow
def test_the_classifiers_bound_covers_its_error_rate():
    # Two unit Gaussians, 3 apart. The error rate of a line has a closed form.
    rng = np.random.default_rng(0)
    risks, bounds = [], []
    for _ in range(RUNS):
        signs = rng.choice([-1, 1], 200)
        X = rng.normal(size=(200, 3)) + np.outer(signs, [1.5, 0, 0])
        model = SVC(kernel="linear", beta=BETA).fit(X, signs)
        w, b = model.coef_[0], model.intercept_[0]
        risks.append(norm.cdf(-(1.5 * w[0] + np.array([b, -b])) / np.linalg.norm(w)).mean())
        bounds.append(model.certificate_.risk)
    assert_covers(risks, bounds, BETA, shrunk_to=0.25)


@pytest.mark.slow
def test_the_regressors_bound_covers_leaving_the_tube():
    rng = np.random.default_rng(1)
    risks, bounds = [], []
    for _ in range(RUNS):
        x = rng.random(200)
        model = SVR(epsilon=1.5, beta=BETA).fit(x[:, None], np.sin(6 * x) + rng.normal(size=200))
        bias, width = model.predict(GRID[:, None]) - np.sin(6 * GRID), model.certificate_.tolerance
        risks.append(np.mean(norm.cdf(bias - width) + norm.sf(bias + width)))
        bounds.append(model.certificate_.risk)
    assert_covers(risks, bounds, BETA, shrunk_to=0.7)


@pytest.mark.slow
def test_the_detectors_bound_covers_its_false_alarms():
    rng = np.random.default_rng(2)
    risks, bounds = [], []
    for _ in range(RUNS):
        model = SVDD(nu=0.1, beta=BETA).fit(rng.normal(size=(200, 1)))
        risks.append(np.mean(model.predict(norm.ppf(GRID)[:, None]) < 0))
        bounds.append(model.certificate_.risk)
    assert_covers(risks, bounds, BETA, shrunk_to=0.6)


def test_groups_are_what_is_split_and_counted():
    X, y = blobs(2, rows=600)
    groups = np.array([f"person {i}" for i in np.random.default_rng(0).permutation(600) % 200])
    model = SVC().fit(X, y, groups=groups)
    certificate, pilot = model.certificate_, set(groups[model.pilot_rows_])
    assert (len(pilot), len(model.pilot_rows_), certificate.n) == (20, 60, 180)
    inside = set(groups[(2 * y - 1) * model.decision_function(X) <= 1 + 1e-9]) - pilot
    assert certificate.k == len(inside)
    assert certificate.support == np.flatnonzero(np.isin(groups, list(inside)))
    assert certificate.unit == "group" and "some row of a new group" in certificate.event


def test_one_pilot_row_takes_its_whole_group():
    X, y = blobs(2)
    model = SVC().fit(X, y, groups=np.arange(240) % 80, pilot_rows=[3, 5, 83])
    assert sorted(model.pilot_rows_) == [3, 5, 83, 85, 163, 165]
    assert model.certificate_.n == 78


def test_with_groups_nu_does_not_use_the_number_of_rows():
    X, _ = blobs(2)
    assert SVDD(nu=0.1).fit(X, groups=np.arange(240) // 3).C_ == 1 / 8
