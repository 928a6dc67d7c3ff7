"""Claims about a random row of a new group, for every goal, against a million new rows."""

import numpy as np
import pytest
from scipy.stats import norm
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
