import numpy as np
import pytest
from scipy.stats import beta as beta_law
from sklearn.datasets import load_breast_cancer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB

import riskcert as rc
from riskcert.errors import InputError, UnsoundError

X, Y = load_breast_cancer(return_X_y=True)


def test_the_tightest_is_returned_at_its_share_of_beta():
    candidates = {
        "guess": rc.CertifiedClassifier(DummyClassifier(), "holdout"),
        "bayes": rc.CertifiedClassifier(GaussianNB(), "holdout", beta=0.5),
        "svm": rc.svm.SVC(),
    }
    found = rc.audit.compare(candidates, X, Y, beta=0.03)
    made = found.certificate
    assert (found.best, made.beta) == ("bayes", 0.03)
    assert made.risk == pytest.approx(beta_law.isf(0.01, made.k + 1, made.n - made.k))
    assert found.model.certificate_ == made
    assert not hasattr(candidates["bayes"], "certificate_")
    assert [line.split()[0] for line in str(found).splitlines()] == ["method", *candidates]
    on_workers = rc.audit.compare(candidates, X, Y, beta=0.03, n_jobs=2)
    assert on_workers.certificate == made


def test_only_certified_estimators_are_compared():
    with pytest.raises(InputError, match="'plain' must be a certified estimator"):
        rc.audit.compare({"plain": GaussianNB()}, X, Y)
    with pytest.raises(InputError, match="'private' must be"):
        rc.audit.compare({"private": rc.private.RuleClassifier(1, (0, 1))}, X, Y)


def test_regressors_show_the_tolerance_that_each_bound_is_for():
    widths = {str(width): rc.CertifiedRegressor(Ridge(), width, "holdout") for width in (0.1, 9)}
    found = rc.audit.compare(widths, X, Y.astype(np.float64))
    assert "tolerance" in str(found)


def shifted(n, seed):
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < 0.3) * 1
    return rng.normal(size=(n, 1)) + 3 * y[:, None], y


def test_under_one_miss_rate_the_fewest_false_alarms_win_and_each_entry_validates_its_class():
    models = {"guess": DummyClassifier(), "logistic": LogisticRegression()}
    candidates = {k: rc.CertifiedClassifier(v, target_risk={1: 0.1}) for k, v in models.items()}
    found, (rows, y) = rc.audit.compare(candidates, *shifted(1500, 0)), shifted(500, 1)
    assert found.best == "logistic"
    for entry in found.entries:
        assert entry.certificate.risk <= 0.1
        assert not entry.certificate.mismatches()
        seen = entry.validate((rows, y))
        assert (seen.count, seen.n) == (np.sum(entry.model.predict(rows[y == 1]) == 0), y.sum())


def test_under_one_target_risk_the_narrowest_intervals_win():
    models = {"mean": DummyRegressor(), "ridge": Ridge()}
    candidates = {
        name: rc.CertifiedRegressor(model, target_risk=0.1, width="constant")
        for name, model in models.items()
    }
    rows, y = shifted(600, 0)
    assert rc.audit.compare(candidates, rows, rows[:, 0] + y).best == "ridge"


def test_a_precision_is_met_at_its_share_of_beta_and_never_at_a_later_one():
    candidate = rc.CertifiedClassifier(GaussianNB(), target_precision={1: 0.8})
    made = rc.audit.compare({"a": candidate, "b": candidate}, *shifted(1500, 0)).certificate
    assert (made.risk, made.shares, made.mismatches()) == (0.2, 4, [])
    # The last test alone would pass at half of that share, but earlier ones need not.
    lenient = made.recomputed(k=0, budget=0)
    assert (lenient.risk, lenient.among(2).risk) == (0.2, 1)


def test_rows_are_vouched_for_to_every_candidate():
    rows = np.linspace(0, 1, 200)[:, None]
    candidates = {"bayes": rc.CertifiedClassifier(GaussianNB()), "svm": rc.svm.SVC()}
    with pytest.raises(UnsoundError, match="independent=True"):
        rc.audit.compare(candidates, rows, rows[:, 0] > 0.5)
    for entry in rc.audit.compare(candidates, rows, rows[:, 0] > 0.5, independent=True).entries:
        assert "vouched-independent" in entry.certificate.assumption_ids
