import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel

import riskcert as rc
from riskcert.compression import find_counterexample
from riskcert.errors import InputError
from riskcert.learn import GaussianProcess, gaussian

X = np.random.default_rng(0).uniform(-3, 3, (500, 2)).round(6) * [1, 100]
Y = (50 + 10 * np.sin(X[:, 0]) + np.random.default_rng(1).normal(size=500)).round(6)
GIVEN, COUNTED = (X[:40], Y[:40]), (X[40:], Y[40:])
FIXED = Matern(1.0, "fixed") + WhiteKernel(0.02, "fixed")


def standard(values, like):
    return (values - like.mean(axis=0)) / like.std(axis=0)


def refitted(kernel, X, y):
    model = GaussianProcessRegressor(kernel, alpha=1e-8, optimizer=None)
    return model.fit(standard(X, GIVEN[0]), standard(y, GIVEN[1]))


def test_added_rows_give_the_posterior_of_one_fit():
    model = GaussianProcess().fit(*GIVEN)
    for rows in (slice(40, 41), slice(41, 44), slice(44, 200)):
        model.partial_fit(X[rows], Y[rows])
    mean, std = model.predict(X, return_std=True)
    theirs = refitted(model.kernel_, X[:200], Y[:200]).predict(standard(X, GIVEN[0]), True)
    np.testing.assert_allclose(standard(mean, GIVEN[1]), theirs[0], atol=1e-8)
    np.testing.assert_allclose(std / GIVEN[1].std(), theirs[1], atol=1e-8)


@pytest.mark.parametrize("options", [{"batch": 1}, {"batch": 9, "checkpoints": [0, 20]}])
@pytest.mark.parametrize("memory", [2**27, 30_000])
def test_the_picks_are_those_of_a_refit_each_round(options, memory, monkeypatch):
    def score(model, rows):
        errors = model.predict(standard(rows[0], GIVEN[0])) - standard(rows[1], GIVEN[1])
        return np.abs(errors) - 1.5 / GIVEN[1].std()

    monkeypatch.setattr(gaussian, "_MOST_CACHED_VALUES", memory)
    monkeypatch.setattr(gaussian, "_UPDATES_PER_REFRESH", 12)
    monkeypatch.setattr(gaussian, "_PREFETCHED", 8)
    ours = rc.CertifiedRegressor(GaussianProcess(FIXED), 1.5, **options)
    support = ours.fit(*COUNTED, pretrain_data=GIVEN).certificate_.support
    theirs = rc.pick_to_learn(
        COUNTED,
        lambda rows, _: refitted(FIXED, *rows),
        score,
        pretrain_samples=GIVEN,
        stop_early=True,
        **options,
    )
    assert support == theirs.certificate.support
    assert set(np.flatnonzero(np.abs(ours.predict(COUNTED[0]) - COUNTED[1]) > 1.5)) < set(support)


def test_hyperparameters_come_from_the_pretraining_rows():
    model = rc.CertifiedRegressor(GaussianProcess(), 2.5).fit(*COUNTED, pretrain_data=GIVEN)
    assert model.estimator_.kernel_ == GaussianProcess().fit(*GIVEN).kernel_
    assert len(model.estimator_.X_train_) == 40 + model.certificate_.details["path"]["picked"][-1]
    assert model.certificate_.risk < 0.1


def test_a_wiggly_function_is_not_taken_for_noise():
    X = np.random.default_rng(0).uniform(-3, 3, (1200, 3))
    y = np.sin(2 * X).prod(axis=1)
    assert GaussianProcess().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.2


def test_no_counterexample_to_preference_turns_up():
    def compress(rows):
        model = rc.CertifiedRegressor(GaussianProcess(FIXED), 1.0, expected_k=None, batch=2)
        return model.fit(*rows, pretrain_data=GIVEN).certificate_.support

    repeats = np.random.default_rng(0).integers(40, 55, 25)
    assert find_counterexample(compress, (X[repeats], Y[repeats]), tries=30) is None


def test_what_it_cannot_fit_is_refused():
    with pytest.raises(InputError, match="Raise pretrain"):
        rc.CertifiedRegressor(GaussianProcess(), 1.0, pretrain=0).fit(X, Y)
    with pytest.raises(InputError, match="at most 12,000 rows"):
        GaussianProcess().fit(np.zeros((12_001, 1)), np.zeros(12_001))
    singular = GaussianProcess(RBF(1e3, "fixed") * ConstantKernel(1e12, "fixed"))
    with pytest.raises(InputError, match="positive definite"):
        singular.fit(X, Y)
    with pytest.raises(InputError, match="WhiteKernel"):
        singular.fit(X[:2], Y[:2]).partial_fit(X, Y)
