"""Users' code shares no memory with us, and fits in threads leave each other alone."""

import pickle
import random
import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.linear_model import LinearRegression

import riskcert as rc
from riskcert.learn import certify_model

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 2)).round(6)
LINE = (X[:, 0] + 0.3 * RNG.normal(size=300)).round(6)
Y = (LINE > 0).astype(int)
BUFFER = np.empty(10**5)


def answer(careless, result, *arguments):
    """Return ``result``; if ``careless``, in reused memory, and with the arguments wiped."""
    result = np.array(result, float)
    if not careless:
        return result
    for each in arguments:
        values = np.asarray(each)
        values.flags.writeable = True  # As scikit-learn does to a frame, under copy=False.
        values[...] = 0
    BUFFER[: result.size] = result.ravel()
    return BUFFER[: result.size].reshape(result.shape)


class Line(RegressorMixin, BaseEstimator):
    def __init__(self, careless):
        self.careless = careless

    def fit(self, X, y, shift):
        self.line_ = LinearRegression().fit(np.array(X), y + shift[0])
        answer(self.careless, 0, X, y, shift)
        return self

    def predict(self, X):
        return answer(self.careless, self.line_.predict(np.array(X)), X)


class Doubling(TransformerMixin, BaseEstimator):
    def __init__(self, careless):
        self.careless = careless

    def fit(self, X, y):
        answer(self.careless, 0, X, y)
        return self

    def transform(self, X):
        return answer(self.careless, 2 * X, X)


class Wiping(RBF):
    def __call__(self, X, Y=None, eval_gradient=False):
        found = super().__call__(X, Y, eval_gradient)
        if Y is not None:
            X[...] = Y[...] = 0
        return found


def line(careless, X, y, **options):
    given = {"pretrain_data": (X[:100], y[:100])} if options.pop("given", False) else {}
    model = rc.CertifiedRegressor(Line(careless), **options)
    return model.fit(X[100:], y[100:], shift=np.array([0.1]), **given).certificate_


def longest(careless, X, _):
    def compress(rows):
        return answer(careless, [np.argmax([row[0] for row in rows])], *rows).astype(int)

    return rc.compression.certify_compression(compress, list(X[:40]), tries=30)


def gaussian(careless, X, y):
    process = rc.learn.GaussianProcess((Wiping if careless else RBF)() + WhiteKernel(0.1))
    return rc.CertifiedRegressor(process, 0.6, pretrain=0.2, max_picks=9).fit(X, y).certificate_


@pytest.mark.parametrize(
    "certify",
    [
        lambda c, X, y: line(c, X, y, tolerance=0.5, max_picks=5),
        lambda c, X, y: line(c, X, y, tolerance=0.5, max_picks=5, given=True),
        lambda c, X, y: line(c, pd.DataFrame(X), y, target_risk=0.2),
        lambda c, X, y: certify_model(
            lambda X: answer(c, X[:, 0], X), X, y, target_risk=0.2, width="auto"
        ),
        lambda c, X, y: certify_model(
            lambda X: answer(c, X[:, 0], X), X, y > 0, target_precision={True: 0.7}
        ),
        lambda c, X, y: certify_model(
            lambda X: X[:, 0], X, y, loss=lambda y, p: answer(c, y > p, y, p), loss_range=(0, 1)
        ),
        lambda c, X, y: (
            rc.svm.SVC(kernel=lambda a, b: answer(c, a @ b.T, a, b)).fit(X, y > 0).certificate_
        ),
        lambda c, X, y: rc.svm.SVC(preprocessor=Doubling(c)).fit(X, y > 0).certificate_,
        longest,
        gaussian,
    ],
)
def test_code_that_wipes_its_arguments_and_reuses_its_result_changes_nothing(certify):
    rows, y = X.copy(), LINE.copy()
    careful, careless = (certify(each, rows, y).to_dict() for each in (False, True))
    assert careless == careful
    assert np.array_equal(rows, X)
    assert np.array_equal(y, LINE)


def test_a_learner_cannot_write_to_a_dataset():
    torch = pytest.importorskip("torch")
    values = torch.tensor(X[:60])

    def score(top, rows):
        return [
            float(rows[at][0][0]) - top + float(rows[at][0].zero_()[0]) for at in range(len(rows))
        ]

    rc.pick_to_learn(torch.utils.data.TensorDataset(values), lambda *_: 9.0, score)
    assert np.array_equal(values, X[:60])


def test_fits_in_threads_give_the_serial_results_and_leave_the_process_as_it_was(monkeypatch):
    torch = pytest.importorskip("torch")
    # scikit-learn's own `catch_warnings` changes the filters in threads, with or without riskcert.
    for name in ("parallel", "validation"):
        monkeypatch.setattr(f"sklearn.utils.{name}.warnings", MagicMock())
    tall = np.random.default_rng(1).normal(size=(1600, 2)).round(6)

    module = torch.nn.Linear(2, 2)

    def network(seed):
        learner = rc.learn.TorchLearner(module, torch.nn.CrossEntropyLoss(), epochs=2)
        run = rc.pick_to_learn((X, Y), learner.fit, learner.score, 0.01, 0.5, 0, rng=seed)
        return run.model.weight.tolist()

    def by_chance(seed):
        def fit(rows, _):
            direction = np.random.normal(size=2)  # noqa: NPY002
            return direction, (rows @ direction).max(initial=-9)

        run = rc.pick_to_learn(
            X, fit, lambda model, rows: rows @ model[0] - model[1] - 1e-9, rng=seed
        )
        return list(run.certificate.support)

    def forest(seed):
        model = rc.CertifiedClassifier(RandomForestClassifier(3), "holdout", random_state=seed)
        return list(model.fit(X, Y).certificate_.support)

    jobs = [
        network,
        by_chance,
        forest,
        lambda seed: rc.svm.SVR(random_state=seed).fit(X, LINE).dual_coef_.tolist(),
        lambda seed: rc.svm.SVDD(random_state=seed).fit(X).dual_coef_.tolist(),
        lambda seed: rc.svm.SVC(kernel="linear").fit(tall, tall[:, 0] > seed / 9).coef_.tolist(),
    ]
    calls = [(job, seed) for job in jobs for seed in range(3)]

    def generators():
        legacy = np.random.get_state()  # noqa: NPY002
        return pickle.dumps((random.getstate(), legacy, torch.get_rng_state().tolist()))

    before = generators()
    serial = [job(seed) for job, seed in calls]
    filters = list(warnings.filters)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda call: call[0](call[1]), calls)) == serial
    assert generators() == before
    assert warnings.filters == filters
