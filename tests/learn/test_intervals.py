import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from scipy import sparse
from scipy.stats import binom, binomtest, norm
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import riskcert as rc
from riskcert import CertifiedRegressor
from riskcert.errors import InputError, TargetError, UnsoundError
from riskcert.learn import certify_model


def funnel(rows, seed=0):
    """A line whose noise has the standard deviation 0.1 + 2·x₀²."""
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 2)).round(6)
    return X, (X.sum(axis=1) + (0.1 + 2 * X[:, 0] ** 2) * rng.normal(size=rows)).round(6)


def outside(model, X, y):
    low, high = model.predict_interval(X).T
    return (y < low) | (y > high)


def zero(X):
    return np.zeros(len(X))


X, Y = funnel(1200)
GIVEN, FRESH = funnel(600, 1), funnel(4000, 2)
BUDGET = int(np.flatnonzero(binom.cdf(np.arange(600), 600, 0.1) <= 0.01)[-1])


@pytest.fixture(scope="module")
def fitted():
    return CertifiedRegressor(LinearRegression(), target_risk=0.1).fit(X, Y)


def test_the_whole_budget_is_spent(fitted):
    certificate = fitted.certificate_
    assert (certificate.n, certificate.k, certificate.budget) == (600, BUDGET, BUDGET)
    assert 0.098 < certificate.risk <= 0.1
    assert set(certificate.support) <= set(np.flatnonzero(outside(fitted, X, Y)))
    assert certificate.mismatches() == []


def test_the_width_follows_the_noise_and_is_smaller_for_it(fitted):
    constant = CertifiedRegressor(LinearRegression(), target_risk=0.1, width="constant").fit(X, Y)
    widths = np.diff(fitted.predict_interval(FRESH[0]))[:, 0]
    assert np.corrcoef(widths, FRESH[0][:, 0] ** 2)[0, 1] > 0.8
    assert widths.mean() < 0.9 * 2 * constant.tolerance_
    assert constant.certificate_.tolerance == constant.tolerance_
    assert fitted.certificate_.tolerance is None


def test_the_tolerance_still_bounds_every_interval(fitted):
    far = np.random.default_rng(0).normal(size=(2000, 2)) * 10
    reach = fitted.predict_interval(far) - fitted.predict(far)[:, None]
    assert np.abs(reach).max() <= fitted.tolerance_
    assert (reach[:, 0] < 0).all()
    assert (reach[:, 1] > 0).all()


def test_validate_and_saved_copies_use_the_certified_intervals(fitted):
    saved = skops.io.dumps(fitted.predictor_)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    for copy in (loaded, pickle.loads(pickle.dumps(fitted))):
        assert np.array_equal(copy.predict_interval(X), fitted.predict_interval(X))
    assert fitted.validate(FRESH).count == outside(fitted, *FRESH).sum() > 0


@pytest.mark.slow
def test_the_order_statistic_fails_as_often_as_beta_and_no_more():
    rng, false = np.random.default_rng(0), 0
    for y in rng.normal(size=(400, 60)):
        made = certify_model(zero, y * 0, y, target_risk=0.13, beta=0.2, independent=True)
        false += 2 * norm.sf(made.tolerance) > made.risk
    assert binomtest(int(false), 400, 0.2).pvalue > 0.01


def test_counted_rows_set_one_factor_and_nothing_else():
    def reach(y):
        model = CertifiedRegressor(LinearRegression(), target_risk=0.1)
        model.fit(X, y, pretrain_data=GIVEN)
        assert np.array_equal(model.predict(X), LinearRegression().fit(*GIVEN).predict(X))
        return model.predict_interval(X) - model.predict(X)[:, None]

    ratio = reach(Y + 5 * (X[:, 1] > 0.5)) / reach(Y)
    assert ratio.min() == pytest.approx(ratio.max())
    assert ratio.min() > 2


@pytest.mark.parametrize("offset", [0.1, 1e9 + 0.1])
@pytest.mark.parametrize("step", [0.1, 0.3, 1 / 3, 0.7])
def test_tied_errors_stay_inside_and_earn_only_the_budget(offset, step):
    rng = np.random.default_rng(0)
    y = offset + step * rng.choice([-1, 0, 1], 600)
    made = certify_model(lambda X: zero(X) + offset, rng.random(600), y, target_risk=0.1)
    assert not outside(made, y, y).any()
    assert made.tolerance == pytest.approx(step, rel=2e-3)
    assert (made.k, made.risk) == (0, rc.bounds.holdout(BUDGET, 600, 0.01))


def test_groups_are_counted_by_their_worst_row():
    groups = np.arange(1200) // 2
    made = certify_model(lambda X: X.sum(axis=1), X, Y, target_risk=0.1, groups=groups)
    assert (made.n, made.k) == (600, BUDGET)
    assert len(set(groups[outside(made, X, Y)])) == BUDGET


def test_a_trained_model_sets_rows_aside_for_its_widths():
    line = LinearRegression().fit(*GIVEN)
    constant, varying = (
        certify_model(line, X, Y, target_risk=0.1, width=width) for width in ("constant", "auto")
    )
    assert (constant.n, varying.n) == (1200, 900)
    assert np.diff(varying.predict_interval(FRESH[0])).mean() < 2 * constant.tolerance
    assert varying.validate(FRESH).count == outside(varying, *FRESH).sum() < 400


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_widths_read_text_through_the_pipeline(frame):
    rng = np.random.default_rng(0)
    loud = rng.random(600) < 0.5
    table = frame({"site": np.where(loud, "loud", "calm"), "x": rng.random(600)})
    steps = make_pipeline(make_column_transformer((OneHotEncoder(), ["site"])), DummyRegressor())
    model = CertifiedRegressor(steps, target_risk=0.2)
    model.fit(table, np.where(loud, 10, 1) * rng.normal(size=600))
    widths = np.diff(model.predict_interval(table))[:, 0]
    assert widths[loud].mean() > 3 * widths[~loud].mean()


@pytest.mark.parametrize(
    ("estimator", "form"),
    [
        (Ridge(), sparse.csr_array),
        (Ridge(), np.ndarray.tolist),
        (make_pipeline(StandardScaler(copy=False), Ridge()), np.copy),
        (rc.learn.GaussianProcess(), np.copy),
    ],
)
def test_other_forms_of_rows(estimator, form):
    model = CertifiedRegressor(estimator, target_risk=0.3).fit(form(X[:200]), Y[:200])
    missed = np.flatnonzero(outside(model, form(X[:200]), Y[:200]))
    assert set() < set(model.certificate_.support) <= set(missed)


@pytest.mark.parametrize("width", ["auto", "constant"])
def test_several_outputs_each_get_their_own_width(width):
    def both(X, y):
        return X, np.column_stack([y, 1000 * y[::-1]])

    model = CertifiedRegressor(LinearRegression(), target_risk=0.1, width=width).fit(*both(X, Y))
    ends, y = model.predict_interval(FRESH[0]), both(*FRESH)[1]
    assert ends.shape == (4000, 2, 2)
    assert np.diff(ends[:, 0]).mean() < 10 < 1000 < np.diff(ends[:, 1]).mean()
    missed = ((y < ends[..., 0]) | (y > ends[..., 1])).any(axis=1)
    assert 200 < model.validate(both(*FRESH)).count == missed.sum() < 400


def test_a_given_tolerance_is_an_interval_too():
    model = CertifiedRegressor(LinearRegression(), 2).fit(X, Y)
    assert np.allclose(model.predict_interval(X), model.predict(X)[:, None] + [-2, 2])


def test_what_cannot_be_met_is_refused():
    with pytest.raises(TargetError, match="at least 459 samples"):
        certify_model(zero, X[:458], Y[:458], target_risk=0.01)
    assert certify_model(zero, X[:459], Y[:459], target_risk=0.01).risk <= 0.01
    with pytest.raises(TargetError, match="not a finite number"):
        certify_model(lambda X: np.where(X[:, 0] < 0.2, np.nan, 0), X, Y, target_risk=0.1)
    with pytest.raises(InputError, match="width must"):
        CertifiedRegressor(Ridge(), target_risk=0.1, width="wide").fit(X, Y)
    coupled = make_pipeline(FunctionTransformer(lambda X: X - X.mean(axis=0)), Ridge())
    with pytest.raises(UnsoundError, match="other rows"):
        CertifiedRegressor(coupled, target_risk=0.1, width="constant").fit(X, Y)
