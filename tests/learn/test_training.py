"""Models as people train them: weights, fit parameters, early stopping, rare classes, boosters."""

import pickle
from typing import ClassVar

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.class_weight import compute_sample_weight

import riskcert as rc
from riskcert import CertifiedClassifier, CertifiedRegressor
from riskcert.errors import InputError, UnsoundError
from riskcert.samples import as_samples, set_aside

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3)).round(6)
LINE = (X @ [2, 1, 0] + RNG.normal(size=400)).round(6)
Y = (LINE > 1).astype(int)
CATBOOST = {"iterations": 8, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
LIGHTGBM = {"n_estimators": 8, "verbose": -1, "n_jobs": 1}
XGBOOST = {"n_estimators": 8, "n_jobs": 1}


class Spy(LogisticRegression):
    calls: ClassVar[list[dict]] = []

    def fit(self, X, y, sample_weight=None, **more):
        self.calls.append({"X": X, "y": y, "sample_weight": sample_weight, **more})
        return super().fit(X, y, sample_weight)


@pytest.fixture
def calls():
    Spy.calls.clear()
    return Spy.calls


def rows_of(part):
    return np.argmax(part[:, :1] == X[:, 0], axis=1)


def visible(model, y=Y):
    return {*set_aside(as_samples((X, y)), 200, 0)[0], *model.certificate_.support}


@pytest.mark.parametrize("groups", [None, RNG.permutation(400) // 2])
@pytest.mark.parametrize("max_picks", [None, 10])
def test_arguments_with_a_value_for_each_row_follow_their_rows(calls, groups, max_picks):
    weights, tags = np.exp(X[:, 1]), list(range(400))
    model = CertifiedClassifier(Spy(), max_picks=max_picks)
    model.fit(X, Y, groups, sample_weight=pd.Series(weights), tags=tags, colour=["red"])
    assert len(calls) > 2
    for call in calls:
        assert np.array_equal(call["tags"], rows_of(call["X"]))
        assert np.array_equal(call["sample_weight"], weights[call["tags"]])
        assert call["colour"] == ["red"]
        assert groups is not None or set(call["tags"]) <= visible(model)


def test_weights_only_train():
    def fitted(**arguments):
        model = CertifiedClassifier(
            make_pipeline(StandardScaler(), LogisticRegression()), "holdout"
        )
        return model.fit(X, Y, **arguments)

    plain, tilted = fitted(), fitted(sample_weight=1 + 20 * Y)
    assert fitted(sample_weight=np.ones(400)).certificate_ == plain.certificate_
    assert fitted(logisticregression__sample_weight=1 + 20 * Y).certificate_ == tilted.certificate_
    assert tilted.predict(X).sum() > 1.3 * plain.predict(X).sum()
    counted = set_aside(as_samples((X, Y)), 200, 0)[1].at_ranks(np.arange(200))
    wrong = np.sum(tilted.predict(X[counted]) != Y[counted])
    assert tilted.certificate_.risk == rc.bounds.holdout(wrong, 200, 0.01)


def test_balanced_weights_are_computed_anew_from_the_rows_of_each_fit(calls):
    model = CertifiedClassifier(Spy(), max_picks=10)
    model.fit(X, Y, sample_weight=compute_sample_weight("balanced", Y))
    for call in calls:
        assert np.allclose(np.bincount(call["y"], call["sample_weight"]), len(call["y"]) / 2)


def test_rows_given_apart_have_a_weight_of_one(calls):
    model, given = CertifiedClassifier(Spy(), max_picks=3), (X[300:], Y[300:])
    model.fit(X[:300], Y[:300], pretrain_data=given, sample_weight=np.full(300, 2))
    assert calls[-1]["sample_weight"].tolist() == [1] * 100 + [2] * 3
    with pytest.raises(InputError, match="no values for tags"):
        model.fit(X[:300], Y[:300], pretrain_data=given, tags=np.arange(300))


@pytest.mark.parametrize("weights", [np.ones(399), -np.ones(400), np.full(400, np.nan), "heavy"])
def test_bad_weights_are_named(weights):
    with pytest.raises(InputError, match="sample_weight must be"):
        CertifiedClassifier(LogisticRegression()).fit(X, Y, sample_weight=weights)


def test_weights_pass_through_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        steps = make_pipeline(LogisticRegression().set_fit_request(sample_weight=True))
        model = CertifiedClassifier(steps, "holdout").set_fit_request(sample_weight=True)
        weights = {"sample_weight": 1 + 1000 * Y}
        assert cross_val_score(model, X, Y, cv=2, params=weights, scoring=recall).min() > 0.95
        assert cross_val_score(model, X, Y, cv=2, scoring=recall).max() < 0.9


def recall(model, X, y):
    return model.predict(X[y == 1]).mean()


@pytest.mark.parametrize("options", [{"tolerance": 2}, {"target_risk": 0.2}])
@pytest.mark.parametrize("wrap", [lambda search: search, make_pipeline])
def test_a_grouped_search_inside_gets_the_groups(options, wrap):
    search = wrap(GridSearchCV(Ridge(), {"alpha": [1]}, cv=GroupKFold(2)))
    groups = [f"site {row // 2}" for row in range(400)]
    assert CertifiedRegressor(search, **options).fit(X, LINE, groups).certificate_.n == 100


@pytest.mark.parametrize("name", ["eval_set", "X_val"])
def test_validation_rows_come_from_those_that_the_model_may_see(calls, name):
    given = {"eval_set": [(X, Y)]} if name == "eval_set" else {"X_val": X, "y_val": Y}
    model = CertifiedClassifier(Spy(), max_picks=10).fit(X, Y, **given)
    for call in calls:
        held, labels = call["eval_set"][0] if name == "eval_set" else (call["X_val"], call["y_val"])
        assert set() < set(rows_of(held)) <= visible(model) - set(rows_of(call["X"]))
        assert np.array_equal(labels, Y[rows_of(held)])
    assert "validation rows" in model.certificate_.notes[-1]


def test_boosters_stop_early_without_rows_of_their_own():
    def fitted(booster, **arguments):
        return CertifiedClassifier(booster, "holdout").fit(X, Y, **arguments).estimator_

    long = {"n_estimators": 500, "learning_rate": 0.5}
    booster = xgboost.XGBClassifier(**XGBOOST | long, early_stopping_rounds=3)
    assert fitted(booster, verbose=False).best_iteration < 50
    # The validation rows must be scaled as the training rows are, or no tree would help.
    steps = CertifiedClassifier(make_pipeline(StandardScaler(), booster), "holdout")
    steps.fit(X + 100, Y, xgbclassifier__verbose=False)
    assert steps.estimator_[-1].best_score < 0.5
    stop = [lightgbm.early_stopping(3, verbose=False)]
    assert (
        0 < fitted(lightgbm.LGBMClassifier(**LIGHTGBM | long), callbacks=stop).best_iteration_ < 50
    )
    booster = catboost.CatBoostClassifier(**CATBOOST | {"iterations": 500, "learning_rate": 0.5})
    assert fitted(booster, early_stopping_rounds=3).tree_count_ < 50


def test_a_trained_start_needs_vouching_for():
    start = xgboost.XGBClassifier(**XGBOOST).fit(X, Y).get_booster()
    with pytest.raises(UnsoundError, match="trust_frozen"):
        CertifiedClassifier(xgboost.XGBClassifier(**XGBOOST)).fit(X, Y, xgb_model=start)


CAT = catboost.CatBoostClassifier(**CATBOOST, cat_features=["kind"], class_weights={0: 1, 1: 2})


@pytest.mark.parametrize(
    ("booster", "arguments"),
    [
        (CAT, {}),
        (make_pipeline(CAT), {}),
        (catboost.CatBoostClassifier(**CATBOOST), {"cat_features": ["kind"]}),
        (lightgbm.LGBMClassifier(**LIGHTGBM), {"categorical_feature": ["kind"]}),
        (xgboost.XGBClassifier(**XGBOOST, enable_categorical=True), {"sample_weight": 1 + Y}),
    ],
)
def test_boosters_with_categories(booster, arguments):
    table = pd.DataFrame({"x": X[:, 2], "kind": pd.Categorical(np.where(LINE > 0.8, "a", "b"))})
    model = CertifiedClassifier(booster, max_picks=2).fit(table, Y, **arguments)
    assert model.certificate_.risk < 0.2
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(table), model.predict(table))
    model.set_params(target_risk={1: 0.2}).fit(table, Y, **arguments)
    assert model.certificate_.parts[0].risk < 0.2


@pytest.mark.parametrize(
    "booster",
    [
        catboost.CatBoostRegressor(**CATBOOST),
        lightgbm.LGBMRegressor(**LIGHTGBM),
        xgboost.XGBRegressor(**XGBOOST),
    ],
)
def test_boosters_give_intervals(booster):
    model = CertifiedRegressor(booster, target_risk=0.2).fit(X, LINE)
    assert np.diff(model.predict_interval(X)).mean() < 2 * np.quantile(np.abs(LINE), 0.87)


@pytest.mark.parametrize(
    ("estimator", "rare"),
    [
        (xgboost.XGBClassifier(**XGBOOST), 0),
        (xgboost.XGBClassifier(**XGBOOST), 1),
        (LogisticRegression(class_weight={2: 5}), 2),
        (catboost.CatBoostClassifier(**CATBOOST, class_weights=[1, 1, 5]), 2),
        (CalibratedClassifierCV(RidgeClassifier(), cv=3), 2),
        (HistGradientBoostingClassifier(max_iter=3, early_stopping=True), 2),
    ],
)
@pytest.mark.parametrize(("pretrained", "method"), [(0, "holdout"), (1, "holdout"), (0, "p2l")])
def test_a_rare_class_never_fails_a_fit(estimator, rare, pretrained, method):
    y = np.delete([0, 1, 2], rare)[Y]
    y[[0, 1, 2, *[399] * pretrained]] = rare
    model = CertifiedClassifier(estimator, method, max_picks=30, batch=30)
    made = model.fit(X[:200], y[:200], pretrain_data=(X[200:], y[200:])).certificate_
    assert type(model.estimator_) is type(estimator)
    assert set(np.flatnonzero(model.predict(X[:200]).ravel() != y[:200])) <= set(made.support)
    assert model.predict_proba(X).shape == (400, 3)
    assert made.risk < 0.5
    assert (made.theorem == "holdout") == (method == "holdout")


def test_a_holdout_with_one_class_to_train_on_picks_and_pays_for_it():
    y = np.arange(400) < 3
    model = CertifiedClassifier(LogisticRegression(), "holdout")
    made = model.fit(X[:200], y[:200], pretrain_data=(X[200:], y[200:])).certificate_
    assert type(model.estimator_) is LogisticRegression
    assert (made.theorem, made.support) == ("preferent-compression", [0, 1, 2])


@pytest.mark.parametrize(
    "estimator", [DecisionTreeClassifier(), MultiOutputClassifier(LogisticRegression())]
)
def test_a_row_fails_if_any_of_its_labels_does(estimator):
    y = np.column_stack([Y, X[:, 2] > 0])
    model = CertifiedClassifier(estimator, "holdout")
    model.fit(X[:200], y[:200], pretrain_data=(X[200:], y[200:]))
    wrong = (model.predict(X) != y).any(axis=1)
    assert model.certificate_.support == np.flatnonzero(wrong[:200])
    assert model.validate((X[:150], y[:150])).count == wrong[:150].sum()
    assert len(model.predict_proba(X)) == len(model.classes_) == 2
    assert model.set_params(method="p2l", max_picks=9).fit(X, y).certificate_.risk < 0.5
    with pytest.raises(InputError, match="one label a row"):
        model.set_params(per_class=True).fit(X, y)


@pytest.mark.parametrize("tolerance", [1.5, [1.5, 20]])
def test_a_row_fails_if_any_of_its_outputs_does(tolerance):
    y = np.column_stack([LINE, 10 * X[:, 2] ** 2])
    model = CertifiedRegressor(LinearRegression(), tolerance, "holdout")
    model.fit(X[:200], y[:200], pretrain_data=(X[200:], y[200:]))
    missed = (np.abs(model.predict(X) - y) > tolerance).any(axis=1)
    assert model.certificate_.support == np.flatnonzero(missed[:200])
    assert model.validate((X[:150], y[:150])).count == missed[:150].sum()
