"""Set-ups on which a bound from ``len(support_)`` is false or unjustified."""

import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.metrics.pairwise import rbf_kernel, sigmoid_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.random_projection import GaussianRandomProjection

import riskcert as rc
from riskcert.errors import InputError, LearnerError, UnsoundError
from riskcert.svm import SVC, SVDD, SVR
from tests.svm.problems import blobs, replayed, values


@pytest.mark.parametrize("seed", range(3))
def test_feature_selection_on_noise_earns_no_bound_below_a_half(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(100, 10_000)), rng.integers(2, size=100)
    usual = make_pipeline(SelectKBest(k=20), svm.SVC(kernel="linear")).fit(X, y)
    assert rc.bounds.compression(len(usual[-1].support_), 100, 0.01) < 0.5
    assert SVC(kernel="linear", preprocessor=SelectKBest(k=20)).fit(X, y).certificate_.risk > 0.5


def test_gamma_the_scaler_and_the_class_weights_come_from_the_pilot_alone():
    X, y = blobs(2)
    model = SVC(preprocessor=StandardScaler(with_std=False), class_weight="balanced").fit(X, y)
    pilot = model.pilot_rows_
    assert model.preprocessor_.mean_ == pytest.approx(X[pilot].mean(axis=0))
    assert model.kernel_.gamma == pytest.approx(1 / (5 * X[pilot].var(axis=0).mean()))
    assert model.class_weight_ == pytest.approx(len(pilot) / (2 * np.bincount(y[pilot])))
    assert (len(pilot), model.certificate_.n) == (48, 192)
    assert not set(pilot) & set(model.certificate_.support)
    assert set(pilot) & set(model.support_)


@pytest.mark.parametrize("settings", [{"kernel": "linear"}, {"gamma": 0.1}, {"gamma": "auto"}])
def test_with_everything_fixed_there_is_no_pilot(settings):
    model = SVC(**settings).fit(*blobs(2))
    assert (len(model.pilot_rows_), model.certificate_.n) == (0, 240)


@pytest.mark.parametrize(
    ("rows", "settings", "size"),
    [
        (500, {}, 50),
        (60, {}, 20),
        (2000, {"preprocessor": StandardScaler()}, 300),
        (4000, {"preprocessor": StandardScaler()}, 400),
        (500, {"preprocessor": StandardScaler(), "pilot": 0.1}, 50),
    ],
)
def test_the_size_of_the_pilot(rows, settings, size):
    assert len(SVDD(**settings).fit(blobs(2, rows)[0]).pilot_rows_) == size


def test_the_pilot_is_replayable_but_is_at_no_fixed_positions():
    (X, y), other = blobs(2), blobs(2, seed=1)
    model = SVC().fit(X, y)
    assert SVC().fit(X, y).certificate_ == model.certificate_
    assert set(SVC().fit(*other).pilot_rows_) != set(model.pilot_rows_)
    assert set(SVC(random_state=1).fit(X, y).pilot_rows_) != set(model.pilot_rows_)


def test_a_grid_shares_beta_and_keeps_the_least_bound():
    X, y = blobs(2)
    model = SVC(grid={"C": [0.1, 10], "kernel": ["rbf", "linear", "poly"]}).fit(X, y)
    rivals = [
        SVC(C=C, kernel=kernel, beta=0.01 / 6).fit(X, y)
        for C in (0.1, 10)
        for kernel in ("rbf", "linear", "poly")
    ]
    best = min(rivals, key=lambda rival: rival.certificate_.risk)
    assert model.best_params_ == {"C": best.C, "kernel": best.kernel}
    assert model.certificate_.risk == pytest.approx(best.certificate_.risk)
    assert (model.certificate_.beta, model.certificate_.shares) == (0.01, 6)
    assert model.decision_function(X) == pytest.approx(best.decision_function(X))


def test_a_grid_reaches_into_the_preprocessor_and_leaves_the_users_objects_alone():
    reducer = PCA()
    grid = [{"preprocessor": [reducer], "preprocessor__n_components": [1, 3]}, {"C": [1e-3]}]
    model = SVC(grid=grid).fit(*blobs(3))
    assert model.preprocessor_.n_components_ == 3
    assert reducer.n_components is None and model.preprocessor is None


def test_nu_becomes_a_price_for_each_row_that_a_replay_holds_fixed():
    X, y = blobs(2)
    model = SVDD(nu=0.1).fit(X)
    expected = pytest.approx(model.decision_function(X), abs=1e-5)
    assert model.C_ == 1 / 24
    assert replayed(model, X, y, C=model.C_).decision_function(X) == expected
    assert replayed(model, X, y).decision_function(X) != expected


def test_the_intercept_does_not_depend_on_rows_outside_the_margin():
    X, y = np.array([[-1.0], [1], [-30], [8]]), np.array([0, 1, 0, 1])
    theirs = [svm.SVC(kernel="linear", C=0.1).fit(X[:n], y[:n]).intercept_[0] for n in (2, 4)]
    assert abs(theirs[0] - theirs[1]) > 0.05
    for n in (2, 3, 4):
        model = SVC(kernel="linear", C=0.1).fit(X[:n], y[:n])
        assert (model.coef_[0, 0], model.intercept_[0]) == pytest.approx((0.2, 0))


def test_copies_on_the_margin_are_counted_as_far_as_they_carry_weight():
    X = np.repeat([[-2.0], [-1], [1], [1.5]], 300, axis=0)
    y = X[:, 0] > 0
    # Each of ±1 has the dual weight 1/2. One of the longest rows is counted too.
    for price, k in [(2, 3), (0.15, 4 + 4 + 1), (0.0021, 239 + 239 + 1)]:
        model = SVC(kernel="linear", C=price, independent=True).fit(X, y)
        assert model.certificate_.k == k
        again = replayed(model, X, y)
        assert np.r_[again.coef_[0], again.intercept_] == pytest.approx([1, 0], abs=1e-7)


@pytest.mark.parametrize(
    "estimator",
    [SVC(), SVC(C=0.3, class_weight={0: 3}), SVC(kernel="poly", coef0=1.0), SVDD(C=0.1)],
)
@pytest.mark.parametrize("classes", [2, 3])
def test_a_few_distinct_rows_give_a_small_bound_and_rebuild_the_model(estimator, classes):
    corners = np.indices((2, 2, 2)).reshape(3, 8).T
    X = corners[np.random.default_rng(0).integers(8, size=2000)]
    y = X[:, : classes - 1].sum(axis=1)
    model = clone(estimator).set_params(gamma=1.0).fit(X, y)
    assert model.certificate_.risk < 0.05
    again, new = replayed(model, X, y, independent=True), np.random.default_rng(1).random((50, 3))
    assert values(again, new) == pytest.approx(values(model, new), abs=1e-5)


def test_every_copy_inside_the_margin_is_counted():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(1000, 1))
    y = X[:, 0] ^ (rng.random(1000) < 0.2)
    assert SVC(gamma=1.0).fit(X, y).certificate_.k >= 2 * np.sum(X[:, 0] != y)


def test_where_w_is_zero_every_row_is_counted():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, 2)), rng.random(1500) < 0.2
    assert len(svm.SVC(kernel="linear").fit(X, y).support_) < 700
    model = SVC(kernel="linear").fit(X, y)
    assert model.coef_ == pytest.approx(0, abs=1e-9)
    assert (model.certificate_.k, model.certificate_.notes) == (1500, ())


def test_unscaled_features_are_solved_though_libsvm_stops_early():
    X, y = load_breast_cancer(return_X_y=True)
    model = SVC(kernel="linear").fit(X, y)
    assert model.n_iter_[0] < 20_000
    assert 55 <= model.certificate_.k <= 65
    assert replayed(model, X, y).decision_function(X) == pytest.approx(
        model.decision_function(X), abs=1e-4
    )


def test_hopelessly_scaled_features_end_with_everything_counted():
    X, y = blobs(2)
    certificate = SVC(kernel="linear").fit(X * [1, 1, 1e9, 1e12, 1e-9], y).certificate_
    assert certificate.risk == 1
    assert "Scale the features" in certificate.notes[0]


def test_a_class_that_the_pilot_lacks_is_learned_and_counted():
    X, y = blobs(2)
    X[-1], y[-1] = 9.0, 2
    model = SVC(class_weight="balanced").fit(X, y, pilot_rows=range(30))
    assert model.class_weight_ == pytest.approx([*(15 / np.bincount(y[:30])), 15])
    assert model.predict(X[-1:]) == [2]
    assert 239 in model.certificate_.support
    assert "pilot rows were chosen" in model.certificate_.assumptions[-1]


def test_the_pilot_grows_until_the_preprocessor_fits():
    X, y = blobs(2, columns=200)
    model = SVC(preprocessor=PCA(40)).fit(X, y)
    assert (len(model.pilot_rows_), model.certificate_.n) == (48, 192)
    with pytest.raises(LearnerError, match=r"pilot of 120 samples.*raise pilot"):
        SVC(preprocessor=PCA(150)).fit(X, y)
    assert SVC(preprocessor=PCA(150), pilot=0.75).fit(X, y).certificate_.n == 60


def test_a_category_that_the_pilot_lacks_is_refused_with_the_cure():
    with pytest.raises(LearnerError, match="handle_unknown"):
        SVC(preprocessor=OneHotEncoder(), independent=True).fit(np.c_[:100], np.arange(100) % 2)


def test_an_unseeded_preprocessor_is_seeded():
    X, y = blobs(2)
    estimator = SVC(preprocessor=make_pipeline(GaussianRandomProjection(3)))
    assert estimator.fit(X, y).certificate_ == estimator.fit(X, y).certificate_


def test_a_preprocessor_that_has_seen_the_rows_is_refitted_or_refused():
    X, y = blobs(2)
    fitted = StandardScaler().fit(X)
    assert SVC(preprocessor=fitted).fit(X, y).preprocessor_.n_samples_seen_ == 48
    with pytest.raises(UnsoundError, match="trust_frozen"):
        SVC(preprocessor=FrozenEstimator(fitted)).fit(X, y)
    other = FrozenEstimator(StandardScaler().fit(blobs(2, seed=1)[0]))
    model = SVC(preprocessor=other, trust_frozen=True).fit(X, y)
    assert "never saw" in model.certificate_.assumptions[-1]


@pytest.mark.parametrize(
    "settings",
    [
        {"preprocessor": FunctionTransformer(lambda X: X - X.mean(axis=0))},
        {"preprocessor": FunctionTransformer(lambda X: np.c_[1e9 * X, X / np.abs(X).max()])},
        {"preprocessor": FunctionTransformer(lambda X: X[:, X.max(axis=0) >= X[:, 0].max()])},
        {"kernel": lambda A, B: rbf_kernel(A, B, gamma=1 / A.var())},
        {"kernel": lambda A, B: rbf_kernel(A, B, gamma=1 / B.var())},
    ],
)
def test_a_step_that_couples_rows_is_refused(settings):
    with pytest.raises(UnsoundError, match="depends on the other rows"):
        SVC(**settings).fit(*blobs(2))


def test_a_coupling_that_touches_one_row_is_refused():
    X, y = blobs(2)
    X[101, 2] = np.nan
    filler = FunctionTransformer(lambda X: np.where(np.isnan(X), np.nanmean(X, axis=0), X))
    with pytest.raises(UnsoundError, match="depends on the other rows"):
        SVC(preprocessor=filler).fit(X, y)


def test_a_coupling_cannot_hide_by_writing_into_its_input():
    def fill_frame(frame):
        frame[0] = frame[0].fillna(frame[0].mean())
        return frame

    def fill_lists(rows):
        mean = np.nanmean(rows)
        for row in rows:
            row[0] = mean if np.isnan(row[0]) else row[0]
        return rows

    X, y = blobs(2)
    X[::7, 0] = np.nan
    for fill, table in ((fill_frame, pd.DataFrame(X)), (fill_lists, X.tolist())):
        with pytest.raises(UnsoundError, match="depends on the other rows"):
            SVC(preprocessor=FunctionTransformer(fill)).fit(table, y)


def test_a_scaler_that_works_in_place_is_accepted_and_leaves_the_rows_alone():
    X, y = blobs(2)
    searched = [
        SVC(preprocessor=StandardScaler(copy=copy), grid={"C": [0.1, 1]}).fit(X, y)
        for copy in (True, False)
    ]
    assert searched[0].certificate_ == searched[1].certificate_
    assert (searched[0].predict(X) == searched[1].predict(X)).all()
    assert (blobs(2)[0] == X).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_in_a_preprocessor_is_no_coupling(dtype):
    X, y = load_breast_cancer(return_X_y=True)
    assert SVC(preprocessor=PCA(30)).fit(X.astype(dtype), y).certificate_.risk < 0.5


@pytest.mark.parametrize("estimator", [SVC, SVR])
@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": "sigmoid"},
        {"kernel": "poly", "coef0": -1.0},
        {"kernel": sigmoid_kernel},
        {"grid": {"kernel": ["rbf", "sigmoid"]}},
    ],
)
def test_an_indefinite_kernel_is_refused_with_the_reason(estimator, settings):
    with pytest.raises(UnsoundError, match=r"not positive semi-definite.*not convex"):
        estimator(**settings).fit(*blobs(2))


def test_a_precomputed_matrix_must_be_a_kernel():
    X, y = blobs(2)
    with pytest.raises(UnsoundError, match="not positive semi-definite"):
        SVC(kernel="precomputed", independent=True).fit(sigmoid_kernel(X), y)
    with pytest.raises(UnsoundError, match="not symmetric"):
        SVC(kernel="precomputed", independent=True).fit(np.tril(rbf_kernel(X)), y)
    with pytest.raises(InputError, match="square"):
        SVC(kernel="precomputed", independent=True).fit(X, y)
    assert (
        SVC(kernel="precomputed", independent=True).fit(X @ X.T, y).certificate_.risk < 0.5
    )  # Rank 5 is fine.


def test_a_scaler_of_the_users_own_is_tested_for_coupled_rows():
    class Recentring(StandardScaler):
        def transform(self, X):
            return X - X.mean(axis=0)

    rows = np.random.default_rng(0).normal(size=(200, 2))
    with pytest.raises(UnsoundError, match="other rows in its batch"):
        rc.svm.SVC(preprocessor=Recentring()).fit(rows, rows[:, 0] > 0)
