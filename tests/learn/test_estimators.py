from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse, stats
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, make_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import IsolationForest, RandomForestClassifier, StackingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import riskcert as rc
from riskcert import CertifiedClassifier, CertifiedRegressor
from riskcert.compression import find_counterexample
from riskcert.errors import InputError, LearnerError, UnsoundError
from tests.support import assert_covers

X, Y = make_classification(300, 4, n_redundant=0, flip_y=0.05, weights=[0.7], random_state=0)
X = X.round(6)
GIVEN = (X[200:], Y[200:])
X, Y = X[:200], Y[:200]
LINE = (X @ [1, 2, 3, 4] + np.random.default_rng(0).normal(size=200)).round(6)


def wrong_rows(model, X, y):
    return set(np.flatnonzero(model.predict(X) != y))


class Threshold(ClassifierMixin, BaseEstimator):
    """Predicts 1 above the largest 0 that it has seen."""

    def fit(self, X, y):
        self.classes_, self.cut_ = np.array([0, 1]), X[y == 0].max()
        return self

    def predict(self, X):
        return (X[:, 0] > self.cut_).astype(int)


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), SVC()),
        make_pipeline(StandardScaler(copy=False), LogisticRegression()),
        LogisticRegression(class_weight="balanced"),
        RandomForestClassifier(3),
        RandomForestClassifier(3, random_state=np.random.RandomState(0)),
        SGDClassifier(warm_start=True),
        DecisionTreeClassifier(max_depth=1),
        KNeighborsClassifier(2),
        GridSearchCV(
            make_pipeline(DummyClassifier()),
            {
                "dummyclassifier": [
                    DecisionTreeClassifier(splitter="random", max_depth=d) for d in (2, 3)
                ]
            },
            cv=ShuffleSplit(1),
        ),
    ],
    ids=lambda estimator: str(estimator)[:40],
)
@pytest.mark.parametrize("max_picks", [None, 3])
def test_a_replay_on_a_shuffled_subset_that_holds_the_support_changes_nothing(estimator, max_picks):
    def fitted(rows):
        model = CertifiedClassifier(estimator, max_picks=max_picks)
        return model.fit(X[rows], Y[rows], pretrain_data=GIVEN)

    rng = np.random.default_rng(0)
    first = fitted(np.arange(200))
    support = first.certificate_.support
    rows = rng.permutation(np.union1d(support, rng.choice(200, 30)))
    again = fitted(rows)
    assert sorted(rows[again.certificate_.support]) == support
    assert np.array_equal(first.predict(X.copy()), again.predict(X.copy()))
    assert wrong_rows(first, X.copy(), Y) <= set(support)


@pytest.mark.parametrize(
    "model",
    [
        CertifiedClassifier(DecisionTreeClassifier(max_depth=2), pretrain=0),
        CertifiedClassifier(KNeighborsClassifier(3), pretrain=0, batch=2),
        CertifiedRegressor(LinearRegression(), 0.7, pretrain=0),
    ],
)
@settings(max_examples=3)
@given(arrays(int, (9, 3), elements=st.integers(0, 2), fill=st.nothing()))
def test_no_counterexample_to_preference_turns_up(model, table):
    def compress(rows):
        try:
            return model.fit(rows[:, :2], rows[:, 2]).certificate_.support
        except LearnerError:  # Too few neighbours even with every row picked.
            return range(len(rows))

    assert find_counterexample(compress, table, tries=15) is None


@pytest.mark.slow
@pytest.mark.parametrize("method", ["p2l", "holdout"])
def test_the_bounds_cover_the_true_risks_on_files_sorted_by_label(method):
    risks, bounds = [], []
    for x in np.sort(np.random.default_rng(0).random((120, 80)), axis=1):
        model = CertifiedClassifier(Threshold(), method, 0.2, 0.3, per_class=[0])
        certificate = model.fit(x[:, None], (x > 0.5).astype(int)).certificate_
        missed = 0.5 - model.estimator_.cut_
        risks.append([missed, 2 * missed])
        bounds.append([certificate.risk, certificate.parts[0].risk])
    for claim in (0, 1):
        assert_covers(np.array(risks)[:, claim], np.array(bounds)[:, claim], 0.1, shrunk_to=0.2)


def test_a_holdout_uses_the_same_split():
    p2l, holdout = (
        CertifiedClassifier(SVC(), m, max_picks=20).fit(X, Y).certificate_
        for m in ("p2l", "holdout")
    )
    assert p2l.details["path"]["violators"][0] == holdout.k
    assert CertifiedClassifier(SVC(), max_picks=0).fit(X, Y).certificate_.support == holdout.support
    assert holdout.risk == rc.bounds.holdout(holdout.k, 100, 0.01)
    assert p2l.risk == rc.bounds.compression(p2l.k, 100, 0.01, expected_k=p2l.expected_k)
    assert p2l.risk < rc.bounds.compression(p2l.k, 100, 0.01)


@pytest.mark.parametrize("pretrain", [0.5, 0.3])
def test_where_picks_would_not_help_the_default_is_the_holdout(pretrain):
    def certificate(**options):
        model = CertifiedClassifier(LogisticRegression(), pretrain=pretrain, **options)
        X, y = make_classification(3000, 5, flip_y=0.4, random_state=0)
        return model.fit(X.round(6), y).certificate_

    default, holdout = certificate(), certificate(method="holdout")
    assert (default.theorem, default.risk) == ("holdout", holdout.risk)
    assert "none were made" in default.notes[-1]
    assert certificate(max_picks=1000).risk > default.risk


def test_where_picks_help_the_default_picks_as_far_as_the_pretraining_rows_say():
    def first_half(samples, count, seed):
        return np.arange(count), samples.without(np.arange(count))

    def fitted(y, **options):
        # A real split follows the fingerprint, and so the labels.
        with mock.patch("riskcert.learn.pretraining.set_aside", first_half):
            return CertifiedClassifier(SVC(C=1000), **options).fit(rows[:2000], y)

    rows = np.random.default_rng(0).normal(size=(6000, 5)).round(6)
    y = rows[:, 0] * rows[:, 1] > rows[:, 2]
    default, holdout = fitted(y[:2000]), fitted(y[:2000], method="holdout")
    assert default.certificate_.theorem == "preferent-compression"
    assert (
        default.validate((rows[2000:], y[2000:])).rate
        < 0.85 * holdout.validate((rows[2000:], y[2000:])).rate
    )
    flipped = y[:2000].copy()
    flipped[default.certificate_.support] ^= True
    undone, first = fitted(flipped), fitted(flipped, method="holdout")
    assert undone.certificate_.settings == default.certificate_.settings

    # Those labels make the picks harmful. The way back is paid for whether or not it is taken.
    made, k = undone.certificate_, first.certificate_.k
    assert (default.certificate_.shares, made.shares, made.theorem) == (2, 2, "holdout")
    assert made.risk == pytest.approx(stats.beta.isf(0.005, k + 1, 1000 - k))
    assert np.array_equal(undone.predict(rows), first.predict(rows))


def test_the_event_is_what_predict_returns():
    class Contrary(LogisticRegression):
        def predict(self, X):
            return 1 - super().predict(X)

    model = CertifiedClassifier(Contrary(), max_picks=1).fit(X, Y, pretrain_data=GIVEN)
    assert wrong_rows(model, X, Y) <= set(model.certificate_.support)
    assert model.certificate_.risk > 0.8


def test_an_estimator_that_comes_fitted_is_cloned():
    trained = RandomForestClassifier(3, warm_start=True).fit(X, Y)
    expected = CertifiedClassifier(RandomForestClassifier(3)).fit(X, Y).certificate_
    assert CertifiedClassifier(trained).fit(X, Y).certificate_ == expected


class Unclonable(Threshold):
    def __sklearn_clone__(self):
        return self


def test_the_steps_after_a_frozen_one_are_seeded():
    steps = make_pipeline(FrozenEstimator(StandardScaler().fit(GIVEN[0])), SGDClassifier())
    model = CertifiedClassifier(steps, trust_frozen=True, random_state=7).fit(X, Y)
    assert (model.estimator_[-1].random_state, steps[-1].random_state) == (7, None)


@pytest.mark.parametrize(
    "estimator",
    [
        Unclonable().fit(*GIVEN),
        FrozenEstimator(SVC().fit(*GIVEN)),
        make_pipeline(FrozenEstimator(StandardScaler().fit(GIVEN[0])), SVC()),
        make_pipeline(FunctionTransformer(StandardScaler().fit(GIVEN[0]).transform), SVC()),
    ],
)
def test_a_part_that_stays_fitted_needs_vouching_for(estimator):
    with pytest.raises(UnsoundError, match="trust_frozen"):
        CertifiedClassifier(estimator).fit(X, Y)
    certificate = CertifiedClassifier(estimator, trust_frozen=True).fit(X, Y).certificate_
    assert "frozen" in certificate.assumptions[-1]


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(FunctionTransformer(lambda X: X - 0.01 * X.mean(axis=0)), SVC()),
        DummyClassifier(strategy="stratified"),
        SVC(kernel="precomputed"),
    ],
)
def test_an_estimator_that_couples_rows_is_refused(estimator):
    with pytest.raises(UnsoundError):
        CertifiedClassifier(estimator).fit(X, Y)


def test_picks_may_hold_one_class_or_too_few_rows():
    for estimator in (LogisticRegression(), KNeighborsClassifier(7)):
        model = CertifiedClassifier(estimator, pretrain=0).fit(X, Y)
        assert type(model.estimator_) is type(estimator)
        assert wrong_rows(model, X, Y) <= set(model.certificate_.support)
    lone = CertifiedClassifier(DecisionTreeClassifier(), pretrain=0, max_picks=1).fit(X, Y)
    label = lone.predict(X)[0]
    assert lone.certificate_.k == 1 + np.sum(label != Y)
    assert (lone.predict_proba(X)[:, label] == 1).all()


@pytest.mark.parametrize("method", ["p2l", "holdout"])
def test_an_anomaly_detector_is_itself_certified(method):
    detector = IsolationForest(n_estimators=10, contamination=0.05)
    model = CertifiedClassifier(detector, method).fit(X, np.ones(200, int))
    assert model.predict(X[:3] + 1000).tolist() == [-1] * 3
    assert model.certificate_.k > 0
    assert np.array_equal(model.decision_function(X) < 0, model.predict(X) == -1)


@pytest.mark.parametrize(
    ("options", "y"),
    [
        ({}, 0 * Y),
        ({"method": "holdout"}, 0 * Y),
        # Words, since a pick of class 1 would imply a class 0, which a repair then adds.
        ({"pretrain": 0, "max_picks": 1}, np.where(Y, "yes", "no")),
    ],
)
def test_a_stand_in_never_gets_the_certificate(options, y):
    with pytest.raises(LearnerError, match="only one class"):
        CertifiedClassifier(LogisticRegression(), **options).fit(X, y)


def test_a_stand_in_is_no_checkpoint():
    y = np.arange(200) == 0
    model = CertifiedClassifier(SVC(), checkpoints=[0])
    assert type(model.fit(X, y, pretrain_data=(GIVEN[0], y[100:])).estimator_) is SVC


@pytest.mark.parametrize("method", ["p2l", "holdout"])
def test_a_class_may_be_missing_from_pretraining(method):
    iris = load_iris()
    names, given = iris.target_names[iris.target], np.arange(50, 150, 2)
    X, y = np.delete(iris.data, given, axis=0), np.delete(names, given)
    model = CertifiedClassifier(LogisticRegression(max_iter=500), method)
    model.fit(X, y, pretrain_data=(iris.data[given], names[given]))
    assert list(model.classes_) == list(iris.target_names)
    assert ("setosa" in model.predict(X)) == (method == "p2l")
    assert wrong_rows(model, X, y) <= set(model.certificate_.support)
    for columns in (model.predict_proba(X), model.decision_function(X)):
        assert np.array_equal(model.classes_[columns.argmax(axis=1)], model.predict(X))


def test_each_class_has_its_own_n_k_and_share_of_beta(tmp_path):
    model = CertifiedClassifier(SVC(), per_class=True, expected_k=None, checkpoints=[2])
    certificate = model.fit(X, Y, pretrain_data=GIVEN).certificate_
    assert certificate.risk == pytest.approx(rc.bounds.compression(certificate.k, 200, 0.01 / 4))
    for label, part in enumerate(certificate.parts):
        n, k = np.sum(label == Y), np.sum(Y[certificate.support] == label)
        assert (part.n, part.k) == (n, k)
        assert part.risk == pytest.approx(rc.bounds.compression(k, n, 0.01 / 8))
    certificate.save(tmp_path / "certificate.json")
    assert len(rc.load_certificate(tmp_path / "certificate.json").parts) == 2


def test_a_rare_class_shows_what_the_overall_bound_hides():
    y = np.where(np.arange(200) < 8, "ill", "well")
    certificate = CertifiedClassifier(DummyClassifier(), per_class=["ill"]).fit(X, y).certificate_
    (ill,) = certificate.parts
    assert certificate.risk < 0.2
    assert (ill.risk, ill.event) == (1, "a new sample of class 'ill' is misclassified")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_with_text_and_missing_cells(frame):
    table = frame({"size": np.where(X[:, 1] > 2, np.nan, X[:, 0]), "kind": np.where(Y, "a", "b")})
    columns = make_column_transformer(
        (SimpleImputer(), ["size"]), (OneHotEncoder(handle_unknown="ignore"), ["kind"])
    )
    # With so weak a penalty, the column that gives the label away decides under any split.
    model = CertifiedClassifier(make_pipeline(columns, LogisticRegression(C=1000)))
    assert model.fit(table, table["kind"]).certificate_.k == 0
    assert list(model.feature_names_in_) == ["size", "kind"]
    assert list(model.predict(table)) == list(table["kind"])


def test_a_stack_that_shows_its_methods_only_once_fitted():
    model = CertifiedClassifier(StackingClassifier([("svc", SVC())], cv=2), max_picks=2).fit(X, Y)
    assert np.array_equal(model.predict_proba(X).argmax(axis=1), model.predict(X))


def test_missing_labels_and_unseen_categories_are_named():
    with pytest.raises(InputError, match="row 1 of y holds None"):
        CertifiedClassifier(SVC()).fit(X, ["a", None, "b", "a"] * 50)
    with pytest.raises(LearnerError, match="handle_unknown"):
        CertifiedClassifier(make_pipeline(OneHotEncoder(), SVC())).fit(X, Y)


def test_sparse_rows_lists_and_documents():
    def support(X):
        return CertifiedClassifier(LogisticRegression()).fit(X, Y.tolist()).certificate_.support

    assert support(sparse.coo_matrix(X)) == support(X.tolist()) == support(X)
    reader = make_pipeline(CountVectorizer(), MultinomialNB())
    notes = [f"note {row} is {'good' if label else 'bad'}" for row, label in enumerate(Y)]
    assert CertifiedClassifier(reader).fit(notes, Y).certificate_.risk < 0.1


def test_groups_stay_on_one_side_of_the_split():
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(60), 5)
    X, y = rng.normal(size=(60, 3))[patients], rng.integers(0, 2, 60)[patients]
    model = CertifiedClassifier(KNeighborsClassifier(1))
    certificate = model.fit(X, y, groups=patients).certificate_
    assert (certificate.n, certificate.unit) == (30, "group")
    assert certificate.risk > 0.5
    with pytest.raises(InputError, match="groups"):
        model.set_params(per_class=True).fit(X, y, groups=patients)


def test_the_regressor_counts_every_miss():
    model = CertifiedRegressor(LinearRegression(), 1.5).fit(
        X[:150], LINE[:150], None, (X[150:], LINE[150:])
    )
    misses = set(np.flatnonzero(np.abs(model.predict(X[:150]) - LINE[:150]) > 1.5))
    assert set() < misses <= set(model.certificate_.support)
    assert model.tolerance_ == model.certificate_.tolerance == 1.5


def test_a_nan_prediction_is_a_miss():
    class Patchy(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            return self

        def predict(self, X):
            return np.where(X[:, 0] > 1, np.nan, 0)

    certificate = (
        CertifiedRegressor(Patchy(), 1, pretrain=0, max_picks=5).fit(X, 0 * Y).certificate_
    )
    assert set(np.flatnonzero(X[:, 0] > 1)) <= set(certificate.support)
    with pytest.raises(LearnerError, match="round 0, score gave NaN"):
        CertifiedRegressor(Patchy(), 1).fit(X + 100, Y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CertifiedRegressor(LinearRegression()), "how large an error"),
        (CertifiedRegressor(LinearRegression(), 1, target_risk=0.1), "either tolerance"),
        (CertifiedRegressor(LinearRegression(), -1), "tolerance must"),
        (CertifiedRegressor(LinearRegression(), target_risk=2), "target_risk must"),
        (CertifiedRegressor(LinearRegression(), target_risk=0.001), "needs at least 9,206 samples"),
        (CertifiedRegressor(LinearRegression(), target_risk=0.2, pretrain=0), "Raise pretrain"),
        (CertifiedRegressor(SVC(), 1), "no classifier"),
        (CertifiedClassifier(LinearRegression()), "no regressor"),
        (CertifiedClassifier(SVC), "estimator object"),
        (CertifiedClassifier(SVC(), "holdout", pretrain=0), "nothing to train on"),
        (CertifiedClassifier(SVC(), per_class=[7]), r"labels among \[0, 1\]"),
        (CertifiedClassifier(SVC(C=-1)), "round 0, fit raised InvalidParameterError"),
        (CertifiedClassifier(SVC(C=-1), pretrain=0), "round 1, fit raised InvalidParameterError"),
    ],
)
def test_a_bad_set_up_gets_its_reason(model, message):
    with pytest.raises(rc.RiskcertError, match=message):
        model.fit(X, Y)


def test_an_interrupted_fit_leaves_no_certificate():
    class Interrupted(SVC):
        def predict(self, X):
            raise KeyboardInterrupt

    model = CertifiedClassifier(SVC()).fit(X, Y)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(estimator=Interrupted()).fit(X, Y)
    assert not hasattr(model, "certificate_")
    assert not hasattr(model, "estimator_")


def test_a_fitted_estimator_survives_skops():
    model = CertifiedClassifier(LogisticRegression(), per_class=True).fit(X, Y)
    saved = skops.io.dumps(model)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    assert loaded.certificate_ == model.certificate_
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_a_trained_model_is_certified_on_fresh_data():
    model = SVC().fit(*GIVEN)
    certificate = rc.learn.certify_model(model, X, Y, per_class=[1])
    wrong = sorted(wrong_rows(model, X, Y))
    assert certificate.support == wrong
    assert certificate.parts[0].risk == pytest.approx(
        rc.bounds.holdout(Y[wrong].sum(), Y.sum(), 0.005)
    )
    line = make_pipeline(LinearRegression()).fit(X[100:], LINE[100:])
    misses = np.sum(np.abs(line.predict(X[:100]) - LINE[:100]) > 2)
    assert rc.learn.certify_model(line, X[:100], LINE[:100], tolerance=2).k == misses
    with pytest.raises(InputError, match="tolerance"):
        rc.learn.certify_model(line, X, Y)
    with pytest.raises(UnsoundError, match="these very rows"):
        rc.learn.certify_model(CertifiedClassifier(SVC()).fit(X, Y), X, Y)
