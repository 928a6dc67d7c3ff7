import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import riskcert as rc
from riskcert.errors import UnsoundError

X = np.random.default_rng(0).normal(size=(2000, 9))
EXACT = X @ np.linspace(1, 2, 9)
NOISY = EXACT + np.random.default_rng(1).normal(size=2000)


def filled_in_place(X):
    X[:] = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    return X


@pytest.mark.parametrize(
    "fill",
    [
        lambda X: pd.DataFrame(X).fillna(pd.DataFrame(X).mean()),
        lambda X: pd.DataFrame(X).fillna(pd.DataFrame(X).median()),
        lambda X: pd.DataFrame(X).ffill().fillna(0),
        filled_in_place,
    ],
)
def test_a_step_that_fills_one_rare_gap_from_its_batch_is_refused(fill):
    gappy, given = X[:1900].copy(), X[1900:]
    gappy[1500, 3] = np.nan
    regressor = make_pipeline(FunctionTransformer(fill), Ridge())
    classifier = make_pipeline(FunctionTransformer(fill), LogisticRegression())
    for model, y in [
        (rc.CertifiedRegressor(regressor, 20.0), NOISY),
        (rc.CertifiedClassifier(classifier, "holdout"), NOISY > 0),
    ]:
        with pytest.raises(UnsoundError, match="other rows"):
            model.fit(gappy, y[:1900], pretrain_data=(given, y[1900:]))
    with pytest.raises(UnsoundError, match="other rows"):
        rc.learn.certify_model(regressor.fit(given, NOISY[1900:]), gappy, NOISY[:1900], tolerance=9)
    assert np.isnan(gappy[1500, 3])


@pytest.mark.parametrize(
    "score",
    [
        lambda _, z: z - z.mean() - 1,
        lambda _, z: z - 1 / len(z),
        lambda _, z: z - (np.arange(len(z)) == 0),
        lambda _, z: z - (np.arange(len(z))[::-1] == 0),
        lambda _, z: z + np.random.default_rng().normal(size=len(z)),
        lambda _, z: np.random.default_rng(0).random(len(z)) < 0.1,
        lambda seen, z: z - z.mean() - 1 if seen else np.ones(len(z)),
    ],
)
def test_a_score_that_couples_rows_or_draws_lots_is_refused(score):
    with pytest.raises(UnsoundError, match="other rows"):
        rc.pick_to_learn(X[:300, 0], lambda z, _: len(z), score, max_picks=3)


@pytest.mark.parametrize(
    ("scale", "tolerance", "precision"), [(1, 0.0, float), (1e6, 1e-6, float), (1, 1e-3, "float32")]
)
def test_scores_that_are_all_rounding_are_accepted(scale, tolerance, precision):
    rows = tuple((scale * part[:503]).astype(precision) for part in (X, EXACT))
    regressor = rc.CertifiedRegressor(LinearRegression(), tolerance).fit(*rows)
    result = rc.pick_to_learn(
        rows,
        lambda rows, _: np.linalg.lstsq(*rows)[0],
        lambda weights, rows: np.abs(rows[0] @ weights - rows[1]) - tolerance,
        pretrain=0.1,
    )
    assert (regressor.certificate_.k == result.certificate.k == 0) == (tolerance > 0)


def test_ties_that_rounding_breaks_are_accepted():
    bits = (X[:1000] > 0).astype("float32")
    neighbours = make_pipeline(PCA(), KNeighborsClassifier())
    assert rc.CertifiedClassifier(neighbours).fit(bits, NOISY[:1000] > 0).certificate_.risk < 0.4
    tenths = 0.1 * np.random.default_rng(0).integers(0, 2, (1000, 20))
    regressor = rc.CertifiedRegressor(KNeighborsRegressor(), 0.3).fit(tenths, tenths.sum(axis=1))
    assert regressor.certificate_.risk < 0.4


def gap_filled(z):
    return np.where(np.isnan(z), np.nanmean(z, axis=0), z)


x = cp.Variable(9)
FILLING = {
    "solve": lambda z: rc.scenario.solve(cp.Minimize(cp.sum(x)), lambda z: [x >= gap_filled(z)], z),
    "solve_with": lambda z: rc.scenario.solve_with(
        lambda z: np.nanmax(z, axis=0, initial=-9), lambda x, z: gap_filled(z) - x, z
    ),
    "pick_to_learn": lambda z: rc.pick_to_learn(
        z, lambda z, _: np.nanmax(z[:, 3], initial=-9), lambda x, z: gap_filled(z)[:, 3] - x
    ),
    "SVC": lambda z: rc.svm.SVC(preprocessor=FunctionTransformer(gap_filled)).fit(z, NOISY > 0),
}


@pytest.mark.parametrize("method", FILLING)
def test_every_method_refuses_one_gap_that_is_filled_from_its_batch(method):
    gappy = X.copy()
    FILLING[method](gappy)
    gappy[1500, 3] = np.nan
    with pytest.raises(UnsoundError, match="other rows"):
        FILLING[method](gappy)
