"""Probabilities from noisy counts, and what private fits say about groups and subgroups."""

import numpy as np
import pytest

from riskcert.errors import InputError
from riskcert.private import Ledger, ModelSelector, Rule, RuleClassifier, RuleRegressor
from riskcert.private.budget import Budget

RNG = np.random.default_rng(0)
X = RNG.random((6000, 2)).round(6)
CHANCE = np.where(X[:, 0] > 0.5, 0.8, 0.3)
Y = (RNG.random(6000) < CHANCE).astype(int)


def classifier(epsilon=5, **settings):
    return RuleClassifier(epsilon, (0, 1), [0, 1], min_size=6000, **settings)


@pytest.mark.parametrize("rules", ["deep-tree", "naive-bayes", "sum"])
def test_probabilities_are_near_the_truth_and_cost_nothing(rules, tmp_path):
    ledger = Ledger.create(tmp_path / "ledger", 9)
    model = classifier(rules=rules, ledger=ledger).fit(X, Y)
    found = model.predict_proba(X)
    assert np.abs(found[:, 1] - CHANCE).mean() < 0.06
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert ledger.statement().spent == 5
    model.rule_.save(tmp_path / "rule.json")
    np.testing.assert_array_equal(Rule.load(tmp_path / "rule.json").predict_proba(X), found)


def test_the_likeliest_class_is_the_answer_of_every_candidate_of_a_sum():
    rows = np.vstack([X[:300], [np.nan, 7]])
    for _ in range(15):  # At this epsilon the last choice is nearly uniform.
        model = classifier(0.02, rules="sum", bins=4, class_weight={1: 2}).fit(X[:300], Y[:300])
        np.testing.assert_array_equal(model.predict_proba(rows).argmax(axis=1), model.predict(rows))


@pytest.mark.parametrize("rules", ["deep-tree", "naive-bayes"])
def test_probabilities_see_a_row_only_through_the_noisy_counts(rules, monkeypatch):
    def release_fixed(budget, counts, share, step):
        budget.take(share, step)
        return 100.0 * np.arange(counts.size).reshape(counts.shape), 1.0

    monkeypatch.setattr(Budget, "release_counts", release_fixed)
    # With one possible test, the tree's shape is fixed too.
    model = classifier(rules=rules, bins=2, depth=1 if rules == "deep-tree" else None, holdout=0)
    without, with_it = (model.fit(X[:n, :1], Y[:n]).predict_proba(X[:, :1]) for n in (4, 5))
    np.testing.assert_array_equal(without, with_it)


def test_one_selection_has_no_probabilities():
    assert not hasattr(classifier(rules="thresholds"), "predict_proba")
    model = classifier(0.01, bins=4)
    assert hasattr(model, "predict_proba")
    assert not hasattr(model.fit(X, Y), "predict_proba")
    with pytest.raises(InputError, match="deep-tree"):
        model.rule_.predict_proba(X)


def test_with_groups_a_class_bound_is_no_rate_over_rows():
    model = classifier(rules="thresholds", per_class=True).fit(X, Y, np.arange(6000) // 2)
    texts = [text for label, text in model.certificate_.facts() if label == "class risk"]
    assert ["picked at random from a new group" in text for text in texts] == [True, True]


@pytest.mark.parametrize("estimator", [RuleClassifier, RuleRegressor, ModelSelector])
@pytest.mark.parametrize("name", ["per", "by"])
def test_options_of_other_estimators_are_refused_with_the_reason(estimator, name):
    with pytest.raises(InputError, match=f"does not take {name}="):
        estimator(**{name: "row"})
