"""Intervals within a range, on one side, on a transformed scale, or from the user's quantiles."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LinearRegression, QuantileRegressor

import riskcert as rc
from riskcert.errors import InputError, TargetError
from riskcert.learn import certify_model, certify_outcomes
from tests.support import assert_covers


def wages(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, 1)).round(6)
    return X, np.exp(X[:, 0] + 0.5 * rng.normal(size=rows)).round(6)


X, Y = wages(4000, 0)
NEW_X, NEW_Y = wages(100_000, 1)


def fitted(estimator=None, y=Y, **options):
    return rc.CertifiedRegressor(estimator or LinearRegression(), target_risk=0.1, **options).fit(
        X, y
    )


def missed(model, y=NEW_Y):
    low, high = model.predict_interval(NEW_X).T
    return np.mean((y < low) | (y > high))


def test_no_end_leaves_the_range_and_a_truth_on_its_limit_is_held():
    assert fitted(width="constant").predict_interval(NEW_X).min() < 0
    model = fitted(y=np.maximum(Y - 1, 0), width="constant", target_range=(0, None))
    assert model.predict_interval(NEW_X).min() == 0
    assert 0.07 < missed(model, np.maximum(NEW_Y - 1, 0)) < model.certificate_.risk <= 0.1
    assert model.validate(NEW_X, np.maximum(NEW_Y - 1, 0)).rate == missed(
        model, np.maximum(NEW_Y - 1, 0)
    )


def test_truths_outside_the_range_fail_at_every_width():
    assert 0.07 < missed(fitted(target_range=(None, np.quantile(Y, 0.96)))) < 0.1
    with pytest.raises(TargetError, match="outside target_range"):
        fitted(target_range=(1, None))


@pytest.mark.parametrize(("side", "open_end"), [("upper", 0), ("lower", 1)])
def test_one_limit_spends_the_whole_risk(side, open_end):
    model = fitted(side=side)
    assert np.isinf(model.predict_interval(NEW_X)[:, open_end]).all()
    assert 0.07 < missed(model) < 0.1
    assert (
        f"{'above' if side == 'upper' else 'below'} its predicted limit" in model.certificate_.event
    )


def test_the_width_follows_a_transformed_target():
    model = fitted(TransformedTargetRegressor(LinearRegression(), func=np.log, inverse_func=np.exp))
    at = np.array([[-1.5], [0.0], [1.5]])
    best = np.exp(at + 0.5 * norm.isf(0.043) * np.array([-1, 1]))
    assert model.predict_interval(at) == pytest.approx(best, rel=0.15)
    assert 0.07 < missed(model) < 0.1


@pytest.mark.parametrize(("level", "sign"), [(0.005, -1), (0.3, 1)])
def test_quantile_models_are_narrowed_or_widened(level, sign):
    ends = [QuantileRegressor(quantile=each, alpha=0) for each in (level, 1 - level)]
    model = fitted(quantiles=ends, pretrain=0.1)
    assert np.sign(model.predictor_.scale) == sign
    assert 0.07 < missed(model) < 0.1


@pytest.mark.slow
def test_a_given_limit_covers():
    rng, risks = np.random.default_rng(2), []
    for _ in range(200):
        X, y = np.zeros((80, 1)), rng.normal(size=80)
        ends = {"quantiles": (None, lambda X: X[:, 0] + 5), "side": "upper", "independent": True}
        found = certify_model(lambda X: X[:, 0], X, y, target_risk=0.2, beta=0.2, **ends)
        risks.append(norm.sf(found.predict_interval(X[:1])[0, 1]))
    assert_covers(risks, [0.2] * 200, 0.2, shrunk_to=0.8)


@pytest.mark.parametrize(
    "options", [{"target_range": (1, 0)}, {"side": "up"}, {"quantiles": [LinearRegression(), None]}]
)
def test_a_wrong_shape_is_refused_by_name(options):
    with pytest.raises(InputError, match=next(iter(options))):
        fitted(**options)


@pytest.mark.parametrize("words", [(False, True), (0, 1), (0.0, 1.0), ("FAIL", "pass")])
def test_outcomes_get_the_binomial_bound_in_any_spelling(words):
    passed = np.random.default_rng(3).random(300) < 0.9
    found = certify_outcomes([words[int(each)] for each in passed], beta=0.05)
    assert found.risk == rc.bounds.holdout(np.sum(~passed), 300, 0.05)
    assert found.validate([True, False, False], 0.1).count == 2
    with pytest.raises(InputError, match="'None'"):
        certify_outcomes([*words, None])
