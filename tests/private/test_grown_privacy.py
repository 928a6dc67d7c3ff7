"""The privacy loss of the models that take many steps, from each step's exact probabilities.

A fit on one table is recorded, and a fit on its neighbour is led to the same outcomes. The largest
log ratio that each step allows, added up, must be within epsilon.
"""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from scipy.special import log_softmax

from riskcert.private import RuleClassifier, RuleRegressor, budget, choice, greedy, holdout, sampler
from riskcert.private.budget import Budget
from riskcert.private.losses import declare_classes

EPSILON = 0.7
RNG = np.random.default_rng(0)
X = RNG.random((150, 2))
Y = (X[:, 0] > 0.5) + 1 * (X[:, 1] > 0.75)
EXTRA = [((0.1, 0.1), 2), ((0.9, 0.9), 0), ((0.6, np.nan), 2), ((0.3, 0.9), 7)]


@pytest.fixture
def loss(monkeypatch):
    steps, outcomes, script, rates = [], [], [], []
    draw, noisy, laplace = sampler.draw, Budget.release_counts, budget.discrete_laplace

    def outcome(own):
        outcomes.append(script.pop(0) if script else own)
        return outcomes[-1]

    def drawn(parts_of, branches, size, rate, random):
        scores = np.concatenate([sum(np.ix_(*parts_of(b))).ravel() for b in range(branches)])
        steps.append((np.max, log_softmax(-float(rate) * scores)))
        return outcome(draw(parts_of, branches, size, rate, random))

    def counted(self, counts, *arguments):
        rates.clear()
        released = noisy(self, counts, *arguments)
        steps.append((np.sum, counts.ravel() * np.array(rates, float)))
        return outcome(released)

    for module in (sampler, greedy, choice):
        monkeypatch.setattr(module, "draw", drawn)
    monkeypatch.setattr(Budget, "release_counts", counted)
    monkeypatch.setattr(budget, "discrete_laplace", lambda r, g: rates.append(r) or laplace(r, g))

    def between(model, table, neighbour):
        steps.clear(), outcomes.clear()
        model.fit(*table)
        first, script[:] = steps.copy(), outcomes
        steps.clear()
        model.fit(*neighbour)
        return sum(over(np.abs(a - b)) for (over, a), (_, b) in zip(first, steps, strict=True))

    return between


def with_person(extra, rows):
    (cells, target), people = extra, np.arange(150)
    return np.vstack([X, [cells] * rows]), [*Y, *[target] * rows], [*people, *[-1] * rows]


def worst(loss, model):
    tables = [with_person(extra, model.max_rows + 1) for extra in EXTRA]
    base = (X, Y, np.arange(150)) if model.adjacency == "add-remove" else tables.pop()
    pairs = [(base, table) for table in tables] + [tables[:2]] * (model.adjacency != "add-remove")
    return max(loss(model, *pair) for pair in pairs)


def classifier(rules, **settings):
    depth = {} if rules == "naive-bayes" else {"depth": 4}
    return RuleClassifier(EPSILON, (0, 1), [0, 1, 2], 0, rules=rules, bins=4, **depth | settings)


@pytest.mark.parametrize("rules", ["deep-tree", "naive-bayes", "sum"])
@pytest.mark.parametrize(
    "settings",
    [{}, {"adjacency": "replace-one"}, {"max_rows": 3}, {"class_weight": {2: 5}}, {"min_size": 9}],
    ids=str,
)
def test_the_steps_add_up_to_epsilon_at_most(rules, settings, loss):
    assert EPSILON / 5 < worst(loss, classifier(rules, **settings)) <= EPSILON * (1 + 1e-9)


@pytest.mark.parametrize("rules", ["trees", "deep-tree"])
def test_regression(rules, loss):
    model = RuleRegressor(EPSILON, (0, 1), (0, 2), 0.9, 0, rules=rules, bins=2)
    assert EPSILON / 5 < worst(loss, model) <= EPSILON * (1 + 1e-9)


def test_one_selection_with_class_weights_and_a_count(loss):
    model = classifier("auto", depth=None, class_weight={2: 5}).set_params(bins=2)
    assert EPSILON / 2 < worst(loss, model) <= EPSILON * (1 + 1e-9)


@pytest.mark.parametrize(
    ("rules", "step"), [("deep-tree", "tree"), ("naive-bayes", "naive Bayes"), ("sum", "tree")]
)
def test_it_fails_if_levels_or_tables_each_take_their_models_whole_share(
    rules, step, loss, monkeypatch
):
    take = Budget.take
    whole = Fraction(2, 5) if rules == "sum" else 1

    def not_added(self, share, name):
        rate = take(self, share, name)
        return self.rate * whole if name == step else rate

    monkeypatch.setattr(Budget, "take", not_added)
    assert worst(loss, classifier(rules)) > EPSILON * 1.1


def test_a_budget_cannot_be_overdrawn(system):
    purse = Budget(Fraction(2), system)
    assert purse.take(Fraction(3, 4), "tree") == Fraction(3, 2)
    with pytest.raises(RuntimeError, match="1/4 is left"):
        purse.take(Fraction(1, 3), "tree")


@pytest.mark.parametrize("offset", [0, 2**40])
def test_a_row_raises_the_impurity_within_its_stated_range(offset):
    weighted = declare_classes([0, 1, 2], {0: 3, 1: 2})
    counts = np.array(list(product([0, 1, 2, 5, 60 + offset], repeat=3)))
    before, most = greedy.measure_impurity(counts, weighted)
    rises = [
        greedy.measure_impurity(counts + row, weighted)[0] - before for row in np.eye(3, dtype=int)
    ]
    assert (np.min(rises), most) == (0, 12)
    assert 11 <= np.max(rises) <= 12


def test_each_held_out_row_is_in_one_noisy_count_of_the_class_bounds(monkeypatch, system):
    seen, rates = [], []
    monkeypatch.setattr(holdout, "discrete_laplace", lambda rate, _: rates.append(rate) or 0)
    bounded = holdout.private_class_risks
    monkeypatch.setattr(choice, "private_class_risks", lambda *a: seen.append(a) or bounded(*a))
    model = RuleClassifier(1, (0, 1), [0, 1], 1 - 1e-12, per_class=True, adjacency="replace-one")
    wrong = model.fit(X, Y).predict(X) != Y
    [(wrongs, rights, unknown, *_)] = seen
    assert wrongs == [wrong[label == Y].sum() for label in (0, 1)]
    assert rights == [(~wrong[label == Y]).sum() for label in (0, 1)]
    assert (unknown, rates) == ((Y == 2).sum(), [Fraction(1, 2)] * 5)
