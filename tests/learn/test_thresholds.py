import pickle

import numpy as np
import pytest
import skops.io
from scipy.stats import binom, binomtest, norm
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.multiclass import OutputCodeClassifier
from sklearn.tree import DecisionTreeClassifier

import riskcert as rc
from riskcert import CertifiedClassifier
from riskcert.errors import InputError, TargetError
from riskcert.learn import certify_model
from riskcert.samples import as_samples, set_aside
from tests.support import assert_covers


def parts(rows, seed=0, share=0.3):
    """The first column is N(2, 1) for a fault, and N(0, 1) otherwise."""
    rng = np.random.default_rng(seed)
    faulty = rng.random(rows) < share
    X = rng.normal(size=(rows, 2)).round(6) + np.outer(faulty, [2, 0])
    return X, np.where(faulty, "fault", "ok")


def first(X):
    return X[:, 0]


def budget(n, risk, beta):
    return int(np.flatnonzero(binom.cdf(np.arange(n), n, risk) <= beta)[-1])


X, Y = parts(2000)
GIVEN, FRESH = parts(500, 1), parts(3000, 2)
FAULTY = Y == "fault"


def test_the_threshold_is_the_highest_that_the_budget_allows():
    made = certify_model(first, X, Y, target_risk={"fault": 0.05})
    allowed = budget(FAULTY.sum(), 0.05, 0.005)
    assert made.threshold == pytest.approx(np.sort(X[FAULTY, 0])[allowed], rel=1e-12)
    assert (made.n, made.k) == (FAULTY.sum(), allowed)
    assert 0.045 < made.risk <= 0.05
    (alarms,) = made.parts
    assert alarms.support == np.flatnonzero(~FAULTY & (X[:, 0] >= made.threshold))
    assert alarms.risk == pytest.approx(rc.bounds.holdout(alarms.k, (~FAULTY).sum(), 0.005))
    assert made.details["classes"][0] == {"label": "fault", "n": made.n, "wrong": allowed}
    assert made.mismatches() == []


@pytest.mark.slow
def test_misses_and_false_alarms_each_fail_about_as_often_as_their_half_of_beta():
    false = np.zeros(2, int)
    for seed in range(200):
        X, y = parts(300, seed)
        order = np.argsort(y)
        made = certify_model(first, X[order], y[order], target_risk={"fault": 0.2}, beta=0.4)
        cut = made.threshold
        false += [norm.cdf(cut - 2) > made.risk, norm.sf(cut) > made.parts[0].risk]
    assert min(binomtest(int(count), 200, 0.2).pvalue for count in false) > 0.005


@pytest.mark.parametrize("estimator", [LogisticRegression(), RidgeClassifier()])
@pytest.mark.parametrize("label", ["fault", "ok"])
def test_an_estimator_answers_by_its_threshold(estimator, label):
    model = CertifiedClassifier(estimator, target_risk={label: 0.05}).fit(X, Y)
    answers, (fresh, truth) = model.predict(FRESH[0]), FRESH
    assert np.array_equal(answers == label, model.score_samples(fresh) >= model.threshold_)
    measured = model.validate(FRESH)
    assert (measured.count, measured.n) == (
        sum(answers[truth == label] != label),
        sum(truth == label),
    )
    assert measured.rate < model.certificate_.risk <= 0.05
    # The bound is close to the true rate, so a few thousand rows could exceed it by chance.
    many, labels = parts(200_000, 3)
    false_alarms = np.mean(model.predict(many[labels != label]) == label)
    assert false_alarms < model.certificate_.parts[0].risk < 0.75
    saved = skops.io.dumps(model.predictor_)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    assert np.array_equal(loaded.predict(fresh), answers)


def test_no_counted_row_trains_the_model():
    model = CertifiedClassifier(LogisticRegression(), target_risk={"fault": 0.05})
    model.fit(X, Y, pretrain_data=GIVEN)
    assert np.array_equal(model.estimator_.coef_, LogisticRegression().fit(*GIVEN).coef_)


def test_tied_scores_are_flagged_and_earn_only_the_budget():
    model = CertifiedClassifier(DecisionTreeClassifier(max_depth=2), target_risk={"fault": 0.2})
    made = model.fit(X, Y, pretrain_data=GIVEN).certificate_
    assert made.k == np.sum(model.predict(X[FAULTY]) != "fault") < made.budget
    assert made.risk == pytest.approx(rc.bounds.holdout(made.budget, made.n, 0.005))


def test_several_targets_and_other_classes_share_beta():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 4, 3000)
    scores = rng.normal(size=(3000, 4)) + 4 * np.eye(4)[y]
    made = certify_model(lambda X: X, scores, y, target_risk={2: 0.05, 0: 0.1}, per_class=True)
    answers = made.predict(scores)
    assert [claim.shares for claim in (made, *made.parts)] == [4, 4, 4, 8, 8]
    for claim, label in zip([made, made.parts[0], *made.parts[2:]], [2, 0, 1, 3], strict=True):
        assert claim.support == np.flatnonzero((y == label) & (answers != label))
    assert made.risk <= 0.05 < made.parts[0].risk <= 0.1
    assert made.mismatches() == []
    with pytest.raises(TargetError, match="earlier target"):
        certify_model(first, X, Y, target_risk={"fault": 0.02, "ok": 0.02})


def test_an_anomaly_detector_takes_a_target():
    detector, y = IsolationForest(n_estimators=20, random_state=0), np.where(FAULTY, -1, 1)
    detector.fit(GIVEN[0][GIVEN[1] == "ok"])
    assert certify_model(detector, X, y, target_risk={1: 0.05}).parts[0].risk < 0.85


def test_a_precision_claims_the_target_and_bounds_the_misses_all_along_the_path():
    model = CertifiedClassifier(LogisticRegression(), target_precision={"fault": 0.8})
    made = model.fit(X, Y, pretrain_data=GIVEN).certificate_
    flagged = model.predict(X) == "fault"
    assert (made.risk, made.n) == (0.2, flagged.sum())
    assert made.k == np.sum(flagged & ~FAULTY) <= made.budget == budget(made.n, 0.2, 0.005)
    (misses,) = made.parts
    assert (misses.k, misses.shares) == (np.sum(FAULTY & ~flagged), 2 * 80)
    assert misses.risk < 0.5
    assert made.mismatches() == []
    answers = model.predict(FRESH[0])
    measured = pickle.loads(pickle.dumps(model)).validate(FRESH)
    assert (measured.n, measured.count) == (
        np.sum(answers == "fault"),
        np.sum((answers == "fault") & (FRESH[1] == "ok")),
    )


@pytest.mark.slow
def test_a_precision_is_false_no_more_often_than_beta():
    wrong = []
    for seed in range(100):
        try:
            made = certify_model(
                first, *parts(800, seed), target_precision={"fault": 0.7}, beta=0.4
            )
        except TargetError:  # An unlucky split starts the path too low, and nothing is claimed.
            continue
        alarms, hits = 0.7 * norm.sf(made.threshold), 0.3 * norm.sf(made.threshold - 2)
        wrong.append(alarms / (alarms + hits))
    assert len(wrong) >= 95
    assert_covers(wrong, np.full(len(wrong), 0.3), 0.2, shrunk_to=0.85)


def ranked(wrong_between):
    """Scores that are faults' above 0.5, but for other rows in a stretch."""
    scores = np.random.default_rng(0).random(2000)
    low, high = wrong_between
    return scores, (scores > 0.5) & ~((low < scores) & (scores < high))


def test_the_path_stops_at_its_first_failure_though_later_thresholds_would_pass():
    clean, (scores, y) = np.random.default_rng(1).random(400), ranked((0.84, 0.9))

    class Score(LogisticRegression):
        def predict_proba(self, X):
            return np.column_stack([1 - X, X])

    # The uncounted rows start the path near 0.93, above the stretch.
    given = clean[:, None], (clean > 0.93) | ((clean > 0.3) & (np.arange(400) % 4 > 0))
    model = CertifiedClassifier(Score(), target_precision={True: 0.8})
    model.fit(scores[:, None], y, pretrain_data=given)
    assert 0.87 < model.threshold_ < 0.92
    assert np.sum(~y[scores > 0.5]) <= budget(np.sum(scores > 0.5), 0.2, 0.005)
    # If the first threshold fails there is no falling back, though 0.5 would pass here too.
    with pytest.raises(TargetError, match="at the safest threshold"):
        model.fit(scores[:, None], ranked((0.95, 1))[1], pretrain_data=given)


def test_a_trained_model_does_not_count_the_rows_that_fix_its_path():
    made = certify_model(first, X, Y, target_precision={"fault": 0.8}, random_state=3)
    aside = set_aside(as_samples((X, Y)), 500, 3)[0]
    assert made.n == np.sum(np.delete(X[:, 0], aside) >= made.threshold)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_precision": 0.9}, r"as in target_precision=\{'ok': 0.9\}"),
        ({"target_risk": {"crack": 0.05}}, "labels among"),
        ({"target_risk": {"fault": 5}}, "between 0 and 1"),
        ({"target_risk": {"fault": 0.005}}, "at least 2,116 samples of class 'fault'"),
        ({"target_precision": {"fault": 0.9, "ok": 0.9}}, "one label"),
        ({"target_precision": {"fault": 0.99}}, "samples that the model labels 'fault'"),
        ({"target_precision": {"fault": 0.9}, "target_risk": {"fault": 0.1}}, "one target"),
        ({"target_risk": {"fault": 0.1}, "pretrain": 0}, "Raise pretrain"),
    ],
)
def test_a_bad_target_gets_its_reason(options, message):
    with pytest.raises(InputError, match=message):
        CertifiedClassifier(LogisticRegression(), **options).fit(X, Y)


def test_a_target_needs_scores_and_single_rows():
    target = {"target_risk": {"fault": 0.1}}
    with pytest.raises(InputError, match="predict_proba or decision_function"):
        CertifiedClassifier(OutputCodeClassifier(RidgeClassifier()), **target).fit(X, Y)
    with pytest.raises(rc.RiskcertError, match="needs a score"):
        certify_model(lambda X: np.where(X[:, 0] > 1, "fault", "ok"), X, Y, **target)
    with pytest.raises(InputError, match="groups"):
        certify_model(first, X, Y, groups=np.arange(2000) // 2, **target)
