"""Deep trees, naive Bayes and their sums; class weights; regression."""

import json
from fractions import Fraction
from pathlib import Path

import dask.array as da
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.naive_bayes import CategoricalNB

import riskcert as rc
from riskcert import RiskcertError
from riskcert.private import Ledger, Rule, RuleClassifier, RuleRegressor, choice, passes
from riskcert.private.growth import Blends
from riskcert.private.holdout import private_class_risks
from riskcert.private.losses import declare_tolerance
from tests.support import assert_covers

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.random((2000, 2)), RNG.integers(0, 4, 2000)])
Y = (3 * X[:, 0]).astype(int) + 3 * ((X[:, 1] > 0.5) ^ (X[:, 2] == 1))
X[::17, 0] = X[::19, 2] = np.nan
GROWN = ["deep-tree", "naive-bayes", "sum"]


def classifier(epsilon=5, **settings):
    return RuleClassifier(epsilon, (0, 1), range(6), categories={2: [0, 1, 2]}, **settings)


@pytest.mark.parametrize("epsilon", [1e-300, 0.3, 30, 1e300])
def test_every_blend_is_counted_as_its_saved_rule_predicts(epsilon, monkeypatch, tmp_path):
    seen, count = [], Blends.count
    monkeypatch.setattr(Blends, "count", lambda *a: seen.append((a[0], count(*a))) or seen[-1][1])
    classifier(epsilon, rules="sum", depth=5, holdout=0, bins=12).fit(X, Y)
    blends, errors = seen[0]
    assert len(errors) == 7
    for option, counted in enumerate(errors):
        blends.build_choice(0, [option]).save(tmp_path / "rule.json")
        wrong = Rule.load(tmp_path / "rule.json").predict(X) != Y
        assert counted.tolist() == np.bincount(Y[wrong], minlength=6).tolist()


def test_the_first_levels_keep_their_tests_when_drawn_on_fewer_thresholds():
    rows = np.random.default_rng(0).random((600, 60))
    labels = 2 * (rows[:, 41] > 0.25) + (rows[:, 7] > 0.75)
    model = RuleClassifier(50, (0, 1), range(6), 0, rules="deep-tree", depth=3).fit(rows, labels)
    assert model.score(rows, labels) == 1


def test_without_noise_naive_bayes_is_that_of_scikit_learn():
    rows = np.nan_to_num(X * [3, 3, 1]).astype(int)
    declared = dict.fromkeys(range(3), range(4))
    model = RuleClassifier(1e9, None, range(6), 0, categories=declared, rules="naive-bayes")
    expected = CategoricalNB(alpha=0.5).fit(rows, Y).predict_proba(rows)
    given_to_ours = expected[np.arange(2000), model.fit(rows, Y).predict(rows)]
    assert (given_to_ours > 0.97 * expected.max(axis=1)).all()


@pytest.mark.slow
def test_the_default_gets_better_with_the_budget():
    rows, labels = load_digits(return_X_y=True)
    models = [RuleClassifier(epsilon, (0, 16), range(10), 0) for epsilon in (1, 20)]
    low, high = (m.fit(rows[::2], labels[::2]).score(rows[1::2], labels[1::2]) for m in models)
    # Four leaves name four digits of ten.
    assert 0.41 < low < 0.78 < high


@pytest.mark.parametrize("rows", [0, 2000])
def test_with_a_declared_size_the_model_follows_from_public_facts_alone(rows):
    small, large = (
        classifier(epsilon, min_size=2000, bins=4).fit(X[:rows], Y[:rows]).certificate_
        for epsilon in (0.1, 5)
    )
    assert (small.candidates, small.shares) == ("depth-2 trees", (("choice", 1),))
    assert small.excess_risk is not None
    assert large.candidates == "sums of naive Bayes and a tree of depth 6"
    assert (large.class_size, large.excess_risk) == (None, None)
    assert "theorem covers one selection" in str(large)


def test_a_noisy_count_is_paid_for_within_one_charge_and_earns_no_excess_risk(tmp_path):
    ledger = Ledger.create(tmp_path / "ledger", 10)
    certificate = classifier(ledger=ledger).fit(X, Y).certificate_
    assert dict(certificate.shares).keys() == {"count", "tree", "naive Bayes", "choice"}
    assert (certificate.min_size, certificate.excess_risk) == (None, None)
    classifier(ledger=ledger).fit(X[:0], Y[:0])
    first, second = ledger.statement().charges
    assert (first.epsilon, first.purpose) == (5, second.purpose)
    certificate.save(tmp_path / "certificate.json")
    assert rc.load_certificate(tmp_path / "certificate.json") == certificate


@pytest.mark.parametrize("rules", GROWN)
def test_stored_tables_give_the_same_model_whether_kept_or_read_again(
    rules, system, tmp_path, monkeypatch
):
    def fitted(rows, labels, **settings):
        system.seed(0)
        model = classifier(rules=rules, bins=8, **settings).fit(rows, labels)
        return str(model.rule_), model.certificate_

    expected = fitted(X, Y)
    pl.DataFrame(X, ["x0", "x1", "x2"]).with_columns(y=Y).write_parquet(tmp_path / "t.parquet")
    assert fitted(sparse.csr_array(X), Y) == expected
    monkeypatch.setattr(passes, "_MOST_KEPT", 0)
    assert fitted(tmp_path / "t.parquet", "y") == fitted(X, Y) == expected
    readings = []
    rows = da.from_array(X, 500).map_blocks(lambda b: readings.append(len(b)) or b, meta=X[:0])
    assert fitted(rows, Y) == expected
    assert sum(readings) == 2000


@pytest.mark.parametrize("rules", GROWN)
def test_the_held_out_errors_are_those_of_the_rule(rules, monkeypatch):
    seen, roles = [], np.arange(2000) % 2
    monkeypatch.setattr(choice, "private_risk", lambda *given: seen.append(given[:2]) or 1.0)
    monkeypatch.setattr(choice.SecretSplit, "assign_roles", lambda _, rows: roles[rows])
    labels = np.where(np.arange(2000) < 40, 9, Y)
    model = classifier(rules=rules, class_weight={1: 2}, per_class=False).fit(X, labels)
    wrong = (model.predict(X) != labels)[1::2].sum()
    assert seen == [(wrong, 1000 - wrong)]


@pytest.mark.parametrize("rules", ["thresholds", "trees", *GROWN])
def test_a_class_weight_finds_a_rare_class_and_each_class_is_bounded(rules):
    rng = np.random.default_rng(0)
    rows = rng.random((12_000, 1))
    rare = rng.random(12_000) < np.where(rows[:, 0] > 0.75, 0.18, 0.007)
    model = RuleClassifier(2, (0, 1), [False, True], rules=rules, bins=4, min_size=9000)
    assert not model.fit(rows, rare).predict(rows).any()
    model.set_params(class_weight={True: 19}).fit(rows, rare)
    assert (model.predict(rows) == (rows[:, 0] > 0.75)).all()
    bounds = dict(model.certificate_.class_risks)
    assert 0.25 * 0.82 / 0.95 < bounds[False] < 0.27
    assert 0.75 * 0.007 / 0.05 < bounds[True] < 0.3
    assert model.certificate_.excess_risk is None


@pytest.mark.slow
def test_the_bounds_of_all_classes_hold_together(system):
    rng, rates, shares = np.random.default_rng(0), np.array([0.1, 0.4]), np.array([0.8, 0.2])
    truths, ratios = [*rates, rates @ shares], []
    for _ in range(150):
        rows = rng.multinomial(3000, shares)
        wrong = rng.binomial(rows, rates)
        counts = wrong.tolist(), (rows - wrong).tolist(), 0
        overall, each = private_class_risks(*counts, Fraction(1, 5), 0.2, system)
        ratios.append(np.min(np.divide([*each, overall], truths)))
    assert_covers(np.ones(150), ratios, 0.2, shrunk_to=0.8)


@given(
    st.sampled_from([0, 0.1, -7.3, 1e15]),
    st.sampled_from([1, 0.3, 1e3]),
    st.sampled_from([0.1, 0.25, 1 / 3, 1e-9, 5e3]),
)
def test_a_target_counts_as_right_only_within_the_tolerance(low, width, tolerance):
    loss = declare_tolerance((low, low + width), tolerance)
    answers = np.array(loss.answers)
    ends = np.concatenate([answers, answers - tolerance, answers + tolerance, [np.inf, -np.inf]])
    targets = np.concatenate([ends, np.nextafter(ends, np.inf), np.nextafter(ends, -np.inf)])
    errors, counted = np.abs(targets[:, None] - answers), loss.misses[loss.find_kinds(targets)]
    assert counted[errors > tolerance].all()
    assert not counted[errors < 0.999 * tolerance].any()


@pytest.mark.parametrize(("rules", "most"), [("single", 0.6), ("deep-tree", 0.35)])
def test_regression_counts_targets_outside_the_range_as_they_are(rules, most, tmp_path):
    rng = np.random.default_rng(0)
    rows = rng.random((16_000, 1))
    targets = np.where(rng.random(16_000) < 0.1, 500, 100 * rows[:, 0] + rng.normal(0, 2, 16_000))
    model = RuleRegressor(2, (0, 1), (0, 100), 7, rules=rules).fit(rows[:8000], targets[:8000])
    model.rule_.save(tmp_path / "rule.json")
    found = Rule.load(tmp_path / "rule.json").answers(rows[8000:])
    missed = np.abs(found["prediction"].to_numpy() - targets[8000:]) > 7
    assert 0.1 < missed.mean() < model.certificate_.risk < min(most, missed.mean() + 0.06)
    assert (model.predict_interval(rows[8000:]) == found["low", "high"].to_numpy()).all()
    assert "is off by more than 7.0 on a new row" in model.certificate_.sentence()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RuleClassifier(1, (0, 1)), "classes must be declared"),
        (rc.private.ModelSelector([len]), "classes must be declared"),
        (rc.private.ModelSelector([len], 1, [0, 1], dtypes="flaot"), "dtypes"),
        (rc.private.ModelSelector([len], 1, [0, 1], dtypes={"age": str}), "dtypes"),
        (classifier(class_weight="balanced"), "may not come from the rows"),
        (classifier(class_weight={"six": 2}), "declared classes"),
        (classifier(class_weight={1: 0}), "each class weight"),
        (classifier(per_class=True, holdout=0), "holdout above 0"),
        (classifier(depth=3), "depth= needs"),
        (classifier(rules="sum", depth=40), "at most 12"),
        (RuleRegressor(1, (0, 1), None, 1), "target_range"),
        (RuleRegressor(1, (0, 1), (2, 2), 1), "target_range"),
        (RuleRegressor(1, (0, 1), (0, 5)), "tolerance"),
        (RuleRegressor(1, (0, 1), (0, 5), 1, rules="sum"), "predicts labels"),
    ],
)
def test_a_bad_setting_is_named_and_free(model, message, tmp_path):
    ledger = Ledger.create(tmp_path / "ledger", 5)
    with pytest.raises(RiskcertError, match=message):
        model.set_params(ledger=ledger).fit(X, Y)
    assert ledger.statement().spent == 0


@pytest.mark.parametrize("points", [[1], [0, 0, 0, 0, 0, 10**30]])
def test_a_damaged_sum_is_refused(points, tmp_path):
    content = classifier(rules="naive-bayes").fit(X, Y).rule_.to_dict()
    content["terms"][0]["points"] = points
    (tmp_path / "rule.json").write_text(json.dumps(content))
    with pytest.raises(RiskcertError, match="damaged"):
        Rule.load(tmp_path / "rule.json")


def test_saved_files_of_version_2():
    samples = Path(__file__).parents[1] / "released"
    rule = Rule.load(samples / "rule-2.json")
    rows = [[60, 150, "no"], [60, 100, "no"], [60, None, "yes"], [20, 100, "?"]]
    assert rule.predict(rows).tolist() == ["ill", "well", "ill", "well"]
    assert (rule.target, rule.reading.delimiter) == ("outcome", ",")
    certificate = rc.load_certificate(samples / "private-certificate-2.json")
    assert "at most 44.8% of class 'ill' is misclassified" in str(certificate)
