"""One contract for every result: a certificate, `validate`, a printed form and a pickle."""

import pickle
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import riskcert as rc
from riskcert.errors import InputError

EXAMPLES = Path(__file__).parents[2] / "examples"
Z, FRESH = np.split(np.random.default_rng(0).normal(size=(3200, 2)), [200])
ABOVE = np.any(Z.max(axis=0) < FRESH, axis=1)
x = cp.Variable(2)
COVER = cp.Minimize(cp.sum(x)), lambda z: [x >= z]


def labelled(z):
    return z[:, :1], z.sum(axis=1) > 0


def measured(z):
    return z[:, :1], z.sum(axis=1)


def wrong(model):
    return model.predict(FRESH[:, :1]) != labelled(FRESH)[1]


def far(model):
    return abs(model.predict(FRESH[:, :1]) - FRESH.sum(axis=1)) > model.certificate.tolerance


TRAINED = LogisticRegression().fit([[-1], [1]], [False, True])
# How each result is made, its fresh samples, and where it fails on them.
RESULTS = {
    "solve": (lambda: rc.scenario.solve(*COVER, Z), FRESH, lambda _: ABOVE),
    "solve, in turn": (
        lambda: rc.scenario.solve(COVER[0], lambda zs: [x >= z for z in zs], Z),
        FRESH,
        lambda _: ABOVE,
    ),
    "solve_with": (
        lambda: rc.scenario.solve_with(lambda z: z.max(0, initial=-9), lambda x, z: z - x, Z),
        FRESH,
        lambda _: ABOVE,
    ),
    "trade_off": (
        lambda: rc.scenario.trade_off(*COVER, Z, discards=[9, 0]),
        FRESH,
        lambda _: ABOVE,
    ),
    "solve_in_stages": (
        lambda: rc.scenario.solve_in_stages(
            *COVER, lambda rng, n: rng.normal(size=(n, 2)), risk=0.2
        ),
        FRESH,
        lambda result: np.any(result.design[x] < FRESH, axis=1),
    ),
    "pick_to_learn": (
        lambda: rc.pick_to_learn(Z, lambda z, _: z.max(0, initial=-9), lambda x, z: (z - x).max(1)),
        FRESH,
        lambda _: ABOVE,
    ),
    "smallest_region": (
        lambda: rc.learn.smallest_region(Z),
        FRESH,
        lambda _: ABOVE | np.any(Z.min(axis=0) > FRESH, axis=1),
    ),
    "certify_compression": (
        lambda: rc.compression.certify_compression(lambda z: z.argmax(axis=0), Z, tries=20),
        FRESH,
        lambda _: ABOVE,
    ),
    "certify_model": (
        lambda: rc.learn.certify_model(TRAINED, *labelled(Z)),
        labelled(FRESH),
        lambda _: wrong(TRAINED),
    ),
    "compare": (
        lambda: rc.audit.compare({"a": rc.svm.SVC(), "b": rc.svm.SVC(C=9)}, *labelled(Z)),
        labelled(FRESH),
        lambda result: wrong(result.model),
    ),
    "classifier": (
        lambda: rc.CertifiedClassifier(TRAINED).fit(*labelled(Z)),
        labelled(FRESH),
        wrong,
    ),
    "regressor": (
        lambda: rc.CertifiedRegressor(LinearRegression(), 2).fit(*measured(Z)),
        measured(FRESH),
        far,
    ),
    "SVR": (lambda: rc.svm.SVR(epsilon=2).fit(*measured(Z)), measured(FRESH), far),
    "SVDD": (lambda: rc.svm.SVDD().fit(Z), FRESH, lambda model: model.predict(FRESH) == -1),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_validates_prints_and_pickles(name, tmp_path):
    make, fresh, fails = RESULTS[name]
    result = make()
    copy = pickle.loads(pickle.dumps(result))
    result.certificate.save(tmp_path / "certificate.json")
    assert copy.certificate == rc.load_certificate(tmp_path / "certificate.json")
    assert "own-words" not in (copy.certificate.event_id, *copy.certificate.assumption_ids)
    assert result.validate(fresh).count == copy.validate(fresh).count == fails(copy).sum() > 0
    assert " at 0x" not in repr(result)


def test_a_program_file_validates_on_a_table():
    table = rc.tables.read_table(EXAMPLES / "heat.csv")
    program = rc.scenario.programs.load_program(EXAMPLES / "cooling.json")
    result = rc.scenario.programs.solve_program(program, table.without_last(370))
    east, west, outside = table.numbers().T
    own, shared = result.x[:2], result.x[2] * (1.2 - 0.01 * outside)
    short = np.max([east - own[0], west - own[1], east + west - own.sum()], axis=0) - shared
    assert pickle.loads(pickle.dumps(result)).validate(table).count == np.sum(short > 1e-6) > 0
    with pytest.raises(InputError, match="fresh"):
        result.validate(table.without_last(370))


@pytest.mark.parametrize(
    "estimator",
    [
        rc.CertifiedClassifier(LogisticRegression()),
        rc.svm.SVC(),
        rc.private.RuleClassifier(bounds=(-3, 3), classes=(False, True)),
        rc.private.ModelSelector([TRAINED], classes=(False, True)),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_fit_that_fails_leaves_nothing_of_itself_or_the_last(estimator):
    estimator.fit(*labelled(Z))
    with pytest.raises(InputError):
        estimator.set_params(beta=2).fit(*labelled(Z))
    assert [name for name in vars(estimator) if name.endswith("_")] == []
