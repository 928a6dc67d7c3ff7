"""Boosters, searches, frames and Arrow tables, as other libraries make them."""

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import riskcert as rc
from riskcert.errors import InputError, UnsoundError
from riskcert.learn import certify_model

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1500, 4)).round(6)
LINE = (X[:, 0] + (0.05 + 0.5 * X[:, 1] ** 2) * RNG.normal(size=1500)).round(6)
Y = (LINE > 0).astype(int)
NAMES = ["a", "b", "c", "d"]
FRAME = pd.DataFrame(X, columns=NAMES)
LIGHT = {"verbose": -1, "n_jobs": 1, "n_estimators": 20}
EXTREME = {"n_jobs": 1, "n_estimators": 20}


def catboost_fit(X, y):
    options = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return pytest.importorskip("catboost").CatBoostClassifier(20, **options).fit(X, y)


def native_lightgbm(X, y):
    return lightgbm.LGBMClassifier(**LIGHT).fit(X, y).booster_


@pytest.mark.parametrize(
    ("fit", "classes"),
    [
        (HistGradientBoostingClassifier(max_iter=20).fit, 3),
        (GradientBoostingClassifier(n_estimators=20, max_depth=5, random_state=0).fit, 2),
        (lightgbm.LGBMClassifier(**LIGHT).fit, 3),
        (native_lightgbm, 2),
        (xgboost.XGBClassifier(**EXTREME).fit, 3),
        (xgboost.XGBClassifier(**EXTREME, scale_pos_weight=3).fit, 2),
        (lambda X, y: xgboost.XGBRegressor(**EXTREME).fit(X, y).get_booster(), 2),
        (make_pipeline(StandardScaler(), xgboost.XGBClassifier(**EXTREME)).fit, 2),
        (catboost_fit, 2),
        (catboost_fit, 3),
    ],
)
def test_a_booster_is_not_certified_on_its_own_rows_even_among_others(fit, classes):
    y = np.random.default_rng(1).integers(classes, size=1500)
    model = fit(X[:400], y[:400])
    claim = {} if hasattr(model, "classes_") else {"tolerance": 0.5}
    for rows in (np.arange(400)[::-1], np.arange(500)):
        with pytest.raises(UnsoundError, match="these very rows"):
            certify_model(model, X[rows], y[rows], **claim)
    for stop in (800, 1100, 1500):
        assert certify_model(model, X[400:stop], y[400:stop], **claim).risk > 0.5


def test_a_native_booster_scores_class_one_whichever_class_has_the_target():
    of_xgboost = xgboost.XGBClassifier(**EXTREME).fit(X[:700], Y[:700]).get_booster()
    booster = native_lightgbm(X[:700], Y[:700])
    for model in (booster, booster.predict, of_xgboost):
        for label in (0, 1):
            made = certify_model(model, X[700:], Y[700:], target_risk={label: 0.2})
            assert np.mean(made.predict(X[700:]) == Y[700:]) > 0.75


@pytest.mark.parametrize("classes", [3, 4])
def test_scores_of_pairs_give_the_thresholds_that_scores_of_classes_do(classes):
    y = np.digitize(X[:600, 0], np.linspace(-1, 1, classes + 1)[1:-1])
    by_class, by_pair = (
        rc.CertifiedClassifier(
            make_pipeline(SVC(decision_function_shape=shape)), target_risk={1: 0.3}
        ).fit(X[:600], y)
        for shape in ("ovr", "ovo")
    )
    assert by_pair.score_samples(X) == pytest.approx(by_class.score_samples(X))
    assert np.array_equal(by_pair.predict(X), by_class.predict(X))


@pytest.mark.parametrize("name", ["early_stopping", "n_iter_no_change"])
def test_a_search_stops_early_as_its_pipeline_does_alone(name):
    booster = lightgbm.LGBMClassifier(**LIGHT | {"n_estimators": 200, name: 3})
    pipeline = make_pipeline(StandardScaler(), booster)
    alone, searched = (
        rc.CertifiedClassifier(each, "holdout").fit(100 * X + 500, Y).estimator_
        for each in (pipeline, GridSearchCV(pipeline, {}, cv=2))
    )
    assert 10 < alone[-1].best_iteration_ == searched.best_estimator_[-1].best_iteration_ < 200
    assert type(alone) is type(searched.best_estimator_) is type(searched.estimator) is Pipeline


def test_the_widths_of_intervals_read_columns_by_name():
    by_name = make_pipeline(make_column_transformer((StandardScaler(), ["a"])), Ridge())
    estimator = TransformedTargetRegressor(by_name)
    model = rc.CertifiedRegressor(estimator, target_risk=0.1).fit(FRAME, LINE)
    expected, swapped = model.predict_interval(FRAME), FRAME[NAMES[::-1]]
    assert np.diff(expected).std() > 0.1
    assert np.array_equal(model.predict_interval(swapped), expected)
    assert np.array_equal(model.predictor_.predict_interval(swapped), expected)
    with pytest.raises(InputError, match=r"need the columns \['b'\]"):
        model.predict_interval(FRAME.drop(columns="b"))


@pytest.mark.parametrize("frame", [FRAME, pl.DataFrame(X, schema=NAMES)])
def test_a_model_that_reads_by_position_gets_the_certified_order(frame):
    def first(rows):
        return rows.to_numpy()[:, 0]

    swapped, fresh = frame[NAMES[::-1]], slice(1000, None)
    booster = rc.CertifiedClassifier(lightgbm.LGBMClassifier(**LIGHT), "holdout")
    for made in (
        certify_model(first, frame[:1000], Y[:1000], target_risk={1: 0.1}),
        booster.fit(frame[:1000], Y[:1000]),
    ):
        assert np.array_equal(made.predict(swapped), made.predict(frame))
        assert made.validate((swapped[fresh], Y[fresh])).rate < 0.25
    made = certify_model(first, frame[:1000], LINE[:1000], loss="absolute", loss_range=(0, 2))
    assert made.validate((swapped[fresh], LINE[fresh])).mean < made.risk * 1.2


@pytest.mark.parametrize(
    "certify",
    [
        lambda X, y, g: rc.CertifiedClassifier(LogisticRegression()).fit(X, y, groups=g),
        lambda X, y, g: rc.CertifiedRegressor(Ridge(), target_risk=0.2).fit(X, y),
        lambda X, y, g: rc.svm.SVC(preprocessor=StandardScaler(), per="row").fit(X, y, groups=g),
        lambda X, y, g: rc.svm.SVDD().fit(X),
        lambda X, y, g: certify_model(lambda X: (X["a"] > 0).to_numpy() * 1, X, y),
        lambda X, y, g: rc.pick_to_learn(
            X, lambda z, _: z["a"].max() or 0, lambda t, z: z["a"] - t
        ),
        lambda X, y, g: rc.learn.smallest_region(X, "box"),
        lambda X, y, g: rc.compression.certify_compression(
            lambda z: [z["a"].arg_max()], X, tries=20
        ),
    ],
)
def test_an_arrow_table_is_read_as_a_frame(certify):
    arrow = pytest.importorskip("pyarrow")
    frame, y, groups = pl.DataFrame(X[:300], schema=NAMES), Y[:300], np.arange(300) // 2
    table, labels = frame.to_arrow(), arrow.chunked_array([y])
    made, expected = certify(table, labels, arrow.array(groups)), certify(frame, y, groups)
    certificates = [getattr(each, "certificate", each) for each in (made, expected)]
    assert certificates[0].to_dict() == certificates[1].to_dict()
    for method in {"predict", "predict_interval", "contains"} & set(dir(made)):
        if method != "predict_interval" or hasattr(made, "tolerance_"):
            assert np.array_equal(getattr(made, method)(table), getattr(expected, method)(frame))
