"""One dispatch behind every entrance, and one table of what each event means."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import riskcert as rc
from riskcert.certificate import Claim, Wording
from riskcert.errors import FileError, InputError, InputQuestion, Option
from riskcert.learn import certify_model
from riskcert.learn.event_table import rule_for

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 2)).round(3)
LINE = (X[:, 0] + 0.3 * RNG.normal(size=900)).round(3)
Y = np.digitize(LINE, [-0.5, 0.5])
GIVEN, COUNTED = slice(200), slice(200, None)


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (Y, {"per_class": True}),
        (Y, {"target_risk": {2: 0.2}, "per_class": True}),
        (LINE, {"tolerance": 0.5}),
        (LINE, {"target_risk": 0.1, "width": "constant"}),
    ],
)
def test_an_estimator_and_its_trained_model_earn_the_same_claims(y, options):
    if y is Y:
        estimator = rc.CertifiedClassifier(LogisticRegression(), method="holdout", **options)
    else:
        estimator = rc.CertifiedRegressor(LinearRegression(), method="holdout", **options)
    own = estimator.fit(X[COUNTED], y[COUNTED], pretrain_data=(X[GIVEN], y[GIVEN])).certificate_
    trained = certify_model(estimator.estimator_, X[COUNTED], y[COUNTED], **options)
    for one, other in zip((own, *own.parts), (trained, *trained.parts), strict=True):
        assert (one.event, one.risk, one.support) == (other.event, other.risk, other.support)
    assert np.array_equal(estimator.predict(X), trained.predict(X))


def test_a_regression_with_no_goal_asks_for_one():
    with pytest.raises(InputQuestion) as raised:
        certify_model(lambda X: X[:, 0], X, LINE)
    offered = [answer.use for answer in raised.value.answers]
    assert offered == [Option("tolerance"), Option("target_risk")]


@pytest.mark.parametrize(
    ("options", "groups", "mentioned"),
    [
        ({"target_risk": {0: 0.1}, "target_precision": {0: 0.9}}, None, "target_precision"),
        ({"target_precision": {0: 0.9, 1: 0.9}}, None, "target_precision"),
        ({"target_risk": {0: 0.1}, "pretrain": 1e-4}, None, "pretrain"),
        ({"per_class": True}, np.arange(900) // 2, "groups"),
    ],
)
def test_an_error_leaves_its_options_for_the_front_end_to_spell(options, groups, mentioned):
    with pytest.raises(InputError) as raised:
        rc.CertifiedClassifier(LogisticRegression(), **options).fit(X, Y, groups)
    assert Option(mentioned) in raised.value.parts


LABELS = SimpleNamespace(
    truth=np.array(list("aabbcc")), predicted=np.array(list("abaccb")), targeted_labels=["a"]
)
NUMBERS = SimpleNamespace(
    truth=np.array([0.0, 1, 2, 3]),
    predicted=np.array([0.5, np.nan, 1, 4.5]),
    ends=np.array([[0, 1], [np.nan, np.nan], [2.5, 3], [2, 3]]),
)


def claim_of(event_id):
    event = Wording(event_id, "it happens")
    return Claim(beta=0.01, event=event, method="", tolerance=1.0, settings={"class": "a"})


@pytest.mark.parametrize(
    ("event_id", "rows", "concerned", "failed"),
    [
        ("misclassified", LABELS, [0, 1, 2, 3, 4, 5], [1, 2, 3, 5]),
        ("class-misclassified", LABELS, [0, 1], [1]),
        ("false-alarm", LABELS, [2, 3, 4, 5], [2]),
        ("wrongly-flagged", LABELS, [0, 2], [2]),
        ("beyond-tolerance", NUMBERS, [0, 1, 2, 3], [1, 3]),
        ("outside-interval", NUMBERS, [0, 1, 2, 3], [1, 2]),
    ],
)
def test_each_event_has_its_rows_and_its_failures(event_id, rows, concerned, failed):
    claim = claim_of(event_id)
    rule = rule_for(claim)
    among = rule.concerns(claim, rows) if rule.concerns else np.ones(len(rows.truth), bool)
    assert np.flatnonzero(among).tolist() == concerned
    assert np.flatnonzero(among & rule.fails(claim, rows)).tolist() == failed


def test_an_event_that_answers_cannot_show_is_refused():
    with pytest.raises(FileError, match="do not tell whether it happens"):
        rule_for(claim_of("mean-loss"))


def test_the_table_of_events_does_not_load_scikit_learn():
    code = "import sys, riskcert.learn.event_table; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
