"""Sets of labels, and classifiers that abstain."""

import pickle

import numpy as np
import pytest
from scipy.stats import binom
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, RidgeClassifier

import riskcert as rc
from riskcert.errors import InputError, InputQuestion, TargetError
from riskcert.learn import certify_model
from tests.support import assert_covers

CLASSES = np.arange(3)


def as_given(X):
    return X


def draw(rng, n):
    """Return each row's true probabilities, and a label drawn from them."""
    p = rng.dirichlet([0.3] * 3, n).round(6)
    return p, (rng.random(n)[:, None] > p.cumsum(axis=1)[:, :2]).sum(axis=1)


def certify(X, y, **options):
    return certify_model(as_given, X, y, classes=CLASSES, independent=True, **options)


def budget(n, risk, beta):
    return int(np.sum(binom.cdf(np.arange(n), n, risk) <= beta)) - 1


def test_a_set_is_cut_at_the_order_statistic_of_the_true_labels_scores():
    X, y = draw(np.random.default_rng(0), 1000)
    made = certify(X, y, target_risk=0.1)
    least = np.sort(X[np.arange(1000), y])[budget(1000, 0.1, 0.01)]
    assert np.array_equal(made.predict_set(X), least <= X)
    assert made.k == budget(1000, 0.1, 0.01)
    assert made.risk <= 0.1


def test_each_class_gets_its_own_threshold_and_a_rare_one_is_in_every_set():
    X, y = draw(np.random.default_rng(1), 1500)
    y[np.flatnonzero(y == 2)[20:]] = 0
    made = certify(X, y, target_risk=0.1, per_class=True)
    sets = made.predict_set(X)
    for label in (0, 1):
        assert np.sum(~sets[y == label, label]) == budget(np.sum(y == label), 0.1, 0.01 / 3)
    assert sets[:, 2].all()
    assert [part.settings["class"] for part in made.parts] == [0, 1]
    assert made.risk == max(part.risk for part in made.parts)
    assert "Every set holds 2" in str(made)
    assert not made.mismatches()


def test_a_class_without_any_row_is_in_every_set():
    X, y = draw(np.random.default_rng(1), 600)
    assert certify(X, y % 2, target_risk=0.2, per_class=True).predict_set(X)[:, 2].all()


def test_listed_classes_keep_the_claim_about_all_rows():
    X, y = draw(np.random.default_rng(2), 1500)
    made = certify(X, y, target_risk=0.1, per_class=[1])
    missed = ~made.predict_set(X)[np.arange(1500), y]
    assert missed.sum() == made.k <= budget(1500, 0.1, 0.005)
    assert missed[y == 1].sum() == made.parts[0].k <= budget(np.sum(y == 1), 0.1, 0.005)


def test_a_label_that_the_model_lacks_always_fails():
    X, y = draw(np.random.default_rng(3), 1000)
    y[:30] = 7
    assert set(range(30)) <= set(certify(X, y, target_risk=0.1).support)
    with pytest.raises(TargetError, match="a label that the model lacks"):
        certify(X, y, target_risk=0.03)
    # Label 7 is missed every time, and a subgroup keeps no note to say so.
    each = certify(X, y, target_risk=0.2, per_class=True, by=np.arange(1000) % 2)
    assert "any one class that the model scores" in each.sentence()


def test_a_missing_score_is_in_the_set_and_gets_no_answer_and_a_set_may_be_empty():
    X, y = draw(np.random.default_rng(4), 2000)
    X[:10] = np.nan
    new = np.array([[np.nan, 0, 1], [1 / 3] * 3])
    sets = certify(X, y, target_risk=0.4).predict_set(new)
    assert sets.tolist() == [[True, False, True], [False] * 3]
    assert certify(X, y, target_risk=0.4, abstain=True).abstains(new).tolist() == [True, False]


def test_a_lone_score_is_the_second_class_s_probability():
    rng = np.random.default_rng(5)
    p = rng.random((1000, 1)).round(6)
    y = (rng.random(1000) < p[:, 0]).astype(int)
    made = certify_model(np.ravel, p, y, target_risk=0.1, classes=[0, 1])
    assert made.predict_set([[0.01], [0.5], [0.99]]).tolist() == [[1, 0], [1, 1], [0, 1]]


@pytest.mark.parametrize("model", [LogisticRegression(C=0.01, max_iter=30), RidgeClassifier()])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_estimators_give_sets_and_abstain(model):
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    (X, new), (y, truth) = np.split(X[order], [1400]), np.split(y[order].astype(str), [1400])
    sets = pickle.loads(pickle.dumps(rc.CertifiedClassifier(model, target_risk=0.05).fit(X, y)))
    held = sets.predict_set(new)[truth[:, None] == sets.classes_]
    assert sets.validate(new, truth).count == np.sum(~held) < 0.06 * len(new)
    assert not hasattr(sets, "abstains")

    careful = rc.CertifiedClassifier(model, target_risk=0.04, abstain=True).fit(X, y)
    answered = ~careful.abstains(new)
    assert np.array_equal(answered, careful.score_samples(new) >= careful.threshold_)
    found = careful.validate(new, truth)
    assert (found.n, found.count) == (
        answered.sum(),
        np.sum((careful.predict(new) != truth)[answered]),
    )
    assert 0.5 < answered.mean() < 1
    watches = rc.audit.Monitor(careful).update((new, truth)).watches
    assert (watches[1].cases, watches[1].failed) == (len(new), np.sum(~answered))


def test_abstention_that_cannot_be_earned_is_refused():
    X, y = draw(np.random.default_rng(6), 2000)
    with pytest.raises(TargetError, match="improve the model"):
        certify(X, np.roll(y, 1), target_risk=0.1, abstain=True)
    with pytest.raises(InputError, match=r"target_risk=0\.02"):
        certify(X, y, target_risk={1: 0.1}, abstain=True)
    with pytest.raises(InputQuestion, match="per='row'"):
        certify(X, y, target_risk=0.1, abstain=True, groups=np.arange(2000) // 2)


@pytest.mark.slow
def test_sets_cover():
    # The true label's score is uniform, so a threshold is its own risk.
    rng, risks = np.random.default_rng(0), []
    for _ in range(150):
        p = rng.random((100, 1)).round(6)
        made = certify_model(
            np.ravel,
            p,
            np.ones(100, int),
            target_risk=0.2,
            beta=0.2,
            classes=[0, 1],
            independent=True,
        )
        risks.append(made.predictor.least_scores[1])
    assert_covers(risks, np.full(150, 0.2), 0.2, shrunk_to=0.8)


@pytest.mark.slow
def test_abstention_covers():
    # The confidence is uniform from 1/2 to 1, and is the chance of being right.
    rng, risks = np.random.default_rng(0), []
    for _ in range(100):
        p = rng.uniform(0.5, 1, (1000, 1)).round(6)
        y = (rng.random(1000) < p[:, 0]).astype(int)
        options = {"abstain": True, "beta": 0.4, "classes": [0, 1], "independent": True}
        risks.append((1 - certify_model(np.ravel, p, y, target_risk=0.15, **options).threshold) / 2)
    assert_covers(risks, np.full(100, 0.15), 0.2, shrunk_to=0.8)


def test_a_pass_by_betting_must_hold_at_every_larger_share_of_beta(monkeypatch):
    X, y = draw(np.random.default_rng(7), 2000)
    options = {"target_risk": 0.3, "abstain": True, "groups": np.arange(2000) // 2, "per": "row"}
    assert certify(X, y, beta=0.2, **options).risk == 0.3
    # Abstention has half of beta. These bets win at every share of that but three quarters.
    monkeypatch.setattr(
        "riskcert.bounds.mean_loss", lambda _, __, beta: float(beta == pytest.approx(0.075))
    )
    with pytest.raises(TargetError, match="not earned"):
        certify(X, y, beta=0.2, **options)
