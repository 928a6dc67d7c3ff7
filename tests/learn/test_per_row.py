"""Claims about a random row of a new group, for every goal, against a million new rows."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression

import riskcert as rc
from riskcert.errors import InputError, InputQuestion
from riskcert.learn import certify_model, smallest_region
from tests.support import assert_covers


def patients(count, seed):
    """Rows, numbers and patients. Patients with few visits are the hard ones."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([2, 14], count)
    groups = np.repeat(np.arange(count), sizes)
    X = rng.normal(size=(len(groups), 2)).round(6)
    noise = rng.normal(size=count)[groups] * 0.3 + rng.normal(size=len(groups)) * 0.4
    return X, (X[:, 0] + noise * np.where(sizes == 2, 1.5, 0.6)[groups]).round(6), groups


def mean_share(failed, groups, among=True):
    among = np.broadcast_to(among, failed.shape)
    sizes = np.bincount(groups[among])
    return np.mean(np.bincount(groups[among], failed[among])[sizes > 0] / sizes[sizes > 0])


X, Y, GROUPS = patients(900, 0)
NEW_X, NEW_Y, NEW_GROUPS = patients(40_000, 1)


def test_a_classifier_is_held_out_on_all_rows_within_each_class():
    model = rc.CertifiedClassifier(LogisticRegression(), per="row", per_class=True)
    certificate = model.fit(X, Y > 0, groups=GROUPS).certificate_
    wrong = model.predict(NEW_X) != (NEW_Y > 0)
    assert (certificate.theorem, certificate.n, certificate.mismatches()) == (
        "share-holdout",
        450,
        [],
    )
    assert 1 < certificate.risk / mean_share(wrong, NEW_GROUPS) < 1.5
    for part, label in zip(certificate.parts, [False, True], strict=True):
        assert 1 < part.risk / mean_share(wrong, NEW_GROUPS, label == (NEW_Y > 0)) < 1.9
    assert "a random row of class True, in a new group that has one," in certificate.parts[1].event
    found = model.validate((NEW_X, NEW_Y > 0), groups=NEW_GROUPS)
    assert found.rate == pytest.approx(mean_share(wrong, NEW_GROUPS))


def test_picks_see_one_row_of_each_group():
    model = rc.CertifiedClassifier(LogisticRegression(), per="row", max_picks=20)
    certificate = model.fit(X, Y > 0, groups=GROUPS).certificate_
    assert (certificate.theorem, certificate.per) == ("preferent-compression", "row")
    assert len(set(GROUPS[certificate.support])) == len(certificate.support) == certificate.k
    with pytest.raises(InputError, match="no rate within a class"):
        model.set_params(per_class=True).fit(X, Y > 0, groups=GROUPS)


def test_a_miss_rate_and_a_precision_are_met_among_the_groups_that_hold_such_a_row():
    def flagged(**target):
        model = rc.CertifiedClassifier(LogisticRegression(), per="row", **target)
        assert model.fit(X, Y > 0, groups=GROUPS).certificate_.mismatches() == []
        assert model.certificate_.risk == 0.1
        return model.predict(NEW_X)

    answers = flagged(target_risk={True: 0.1})
    assert 0.03 < mean_share(~answers, NEW_GROUPS, NEW_Y > 0) < 0.1
    answers = flagged(target_precision={True: 0.9})
    assert 0.02 < mean_share(NEW_Y <= 0, NEW_GROUPS, answers) < 0.1


def test_a_class_target_for_whole_groups_offers_the_claim_per_row():
    model = rc.CertifiedClassifier(LogisticRegression(), target_risk={True: 0.1})
    with pytest.raises(InputQuestion) as asked:
        model.fit(X, Y > 0, groups=GROUPS)
    assert (asked.value.option, asked.value.choices) == ("per", ("row",))


@pytest.mark.parametrize("risk", [None, 0.1])
def test_a_region_holds_a_random_row(risk):
    found = smallest_region(
        np.column_stack([X, Y]), "ellipsoid", risk=risk, groups=GROUPS, per="row"
    )
    outside = mean_share(~found.contains(np.column_stack([NEW_X, NEW_Y])), NEW_GROUPS)
    assert found.certificate.risk / 8 < outside < found.certificate.risk
    assert found.certificate.mismatches() == []


@pytest.mark.slow
def test_intervals_cover_a_random_row_where_the_pooled_rows_would_not():
    exact, risks = LinearRegression().fit([[0, 0], [1, 0], [0, 1]], [0, 1, 0]), []
    for seed in range(120):
        *rows, groups = patients(200, seed)
        options = {"groups": groups, "per": "row", "independent": True}
        found = certify_model(exact, *rows, target_risk=0.2, beta=0.2, **options)
        risks.append(np.mean(2 * norm.sf(found.tolerance / (0.5 * np.array([1.5, 0.6])))))
    assert_covers(risks, [0.2] * len(risks), 0.2, shrunk_to=0.75)


@pytest.mark.parametrize(
    ("model", "y", "fails"),
    [
        (rc.svm.SVC(class_weight="balanced"), Y > 0, lambda said: said != (NEW_Y > 0)),
        (rc.svm.SVR(kernel="linear", epsilon=1.0), Y, lambda said: np.abs(said - NEW_Y) > 1),
        (rc.svm.SVDD(nu=0.1), None, lambda said: said < 0),
    ],
)
def test_a_support_vector_machine_counts_one_row_of_each_group(model, y, fails):
    model = clone(model).set_params(per="row").fit(X, y, groups=GROUPS)
    certificate, pilot = model.certificate_, np.unique(GROUPS[model.pilot_rows_])
    assert (certificate.n, certificate.mismatches()) == (900 - len(pilot), [])
    assert "a random row of a new group" in certificate.event
    assert len(set(GROUPS[certificate.support]) - set(pilot)) == len(certificate.support)
    assert len(certificate.support) == certificate.k
    assert set(model.support_) <= {*certificate.support, *model.pilot_rows_}
    assert np.array_equal(model.support_vectors_, X[model.support_])
    first = NEW_GROUPS < 4000
    said = np.zeros(len(NEW_X))
    said[first] = model.predict(NEW_X[first])
    assert mean_share(fails(said), NEW_GROUPS, first) < certificate.risk < 0.55


def test_a_precomputed_kernel_keeps_a_column_for_each_of_the_users_rows():
    rows, y, groups = patients(60, 2)
    given = rc.svm.SVC(kernel="precomputed", per="row")
    given.fit(rows @ rows.T, y > 0, groups=groups)
    weights = given.dual_coef_ @ rows[given.support_]
    expected = NEW_X[:50] @ weights[0] + given.intercept_
    assert given.decision_function(NEW_X[:50] @ rows.T) == pytest.approx(expected)
    assert weights[0, 0] > 0.5


def test_a_comparison_makes_one_kind_of_claim():
    candidates = {"svm": rc.svm.SVC(), "logistic": rc.CertifiedClassifier(LogisticRegression())}
    found = rc.audit.compare(candidates, X, Y > 0, groups=GROUPS, per="row")
    for entry in found.entries:
        assert (entry.certificate.per, entry.certificate.mismatches()) == ("row", [])
        assert entry.certificate.shares == 2
    candidates["svm"].set_params(per="row")
    with pytest.raises(InputError, match="cannot be compared"):
        rc.audit.compare(candidates, X, Y > 0, groups=GROUPS)
    goals = {str(c): LogisticRegression(C=c) for c in (0.1, 1)}
    goals = {k: rc.CertifiedClassifier(v, target_risk={True: 0.1}) for k, v in goals.items()}
    made = rc.audit.compare(goals, X, Y > 0, groups=GROUPS, per="row").certificate
    assert (made.risk, made.mismatches()) == (0.1, [])


def test_false_alarms_allow_for_the_same_groups_having_set_the_threshold():
    options = {"target_risk": {True: 0.1}, "groups": GROUPS, "per": "row"}
    made = certify_model(lambda X: X[:, 0], X, Y > 0, **options)
    (alarms,), flagged = made.parts, made.predict(NEW_X)
    assert (alarms.theorem, alarms.shares, made.mismatches()) == ("share-threshold", 2 * 64, [])
    assert alarms.n == len(set(GROUPS[Y <= 0]))
    assert 1 < alarms.risk / mean_share(flagged, NEW_GROUPS, NEW_Y <= 0) < 1.4
    useless = certify_model(lambda X: 0 * X[:, 0], X, Y > 0, **options)
    assert (useless.parts[0].risk, useless.mismatches()) == (1, [])


def test_several_thresholds_are_each_set_on_groups_of_their_own():
    labels, new_labels = (np.digitize(y, [-0.5, 0.5]) for y in (Y, NEW_Y))
    model = rc.CertifiedClassifier(LogisticRegression(), per="row", target_risk={0: 0.3, 2: 0.3})
    made = model.fit(X, labels, groups=GROUPS).certificate_
    claims, answers = [made, *made.parts], model.predict(NEW_X)
    groups = [group for claim in claims for group in set(GROUPS[claim.support])]
    assert len(groups) == len(set(groups)) > 100
    assert sum(claim.n for claim in claims) <= 450
    assert made.mismatches() == []
    for claim, label in zip(claims, [0, 2, 1], strict=True):
        assert mean_share(answers != label, NEW_GROUPS, new_labels == label) < claim.risk
