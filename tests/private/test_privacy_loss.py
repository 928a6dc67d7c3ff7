"""The privacy loss on every small table, from the exact probabilities."""

from itertools import combinations_with_replacement, product

import numpy as np
import pytest
from scipy.special import log_softmax

from riskcert.private import ModelSelector, RuleClassifier, choice, select, select_by_risk

EPSILON = 0.7
# A record is (x, y). Candidate t says 1 where x ≥ t, and comes several times to skew the weights.
RECORDS = list(product(range(3), range(2)))
WRONG = np.array([[(x >= t) != y for t in (0, 1, 1, 1, 2, 3)] for x, y in RECORDS], int)


def tables(kinds, most):
    return [t for n in range(most + 1) for t in combinations_with_replacement(range(kinds), n)]


def worst_loss(exponents, kinds, adjacency, scale=1):
    """Return the largest log ratio of probabilities between neighbours; keys are the tables."""
    laws = {table: log_softmax(-scale * x) for table, x in exponents.items()}
    worst = 0
    for base in laws:
        grown = [tuple(sorted((*base, kind))) for kind in range(kinds)]
        pairs = product([base] if adjacency == "add-remove" else grown, grown)
        losses = (np.abs(laws[a] - laws[b]).max() for a, b in pairs if b in laws)
        worst = max(worst, max(losses, default=0))
    return worst


def assert_private_and_not_at_twice_the_rate(exponents, kinds, adjacency):
    assert worst_loss(exponents, kinds, adjacency) <= EPSILON * (1 + 1e-12)
    assert worst_loss(exponents, kinds, adjacency, scale=2) > EPSILON * 1.01


@pytest.mark.parametrize("adjacency", ["add-remove", "replace-one"])
def test_count_weights(adjacency, exponents):
    every = tables(6, 6)
    for table in every:
        select(WRONG[list(table)].sum(axis=0), EPSILON, adjacency)
    assert_private_and_not_at_twice_the_rate(dict(zip(every, exponents, strict=True)), 6, adjacency)


def test_risk_weights_above_and_below_the_minimum_size(exponents):
    every = tables(6, 6)
    for table in every:
        select_by_risk(WRONG[list(table)].sum(axis=0), EPSILON, size=len(table), min_size=4)
    by_table = dict(zip(every, exponents, strict=True))
    assert worst_loss(by_table, 6, "add-remove") <= EPSILON * (1 + 1e-12)
    assert worst_loss(by_table, 6, "add-remove", scale=4) > EPSILON
    assert_private_and_not_at_twice_the_rate(by_table, 6, "replace-one")
    assert exponents[-1] == pytest.approx(EPSILON * 4 * (6 * WRONG[5] / 6) / 2)


@pytest.mark.parametrize("adjacency", ["add-remove", "replace-one"])
def test_trees_on_tables_with_odd_rows(adjacency, exponents):
    kinds = [([0, 0], 0), ([1, 0], 1), ([0, 0], 1), ([np.nan, "x"], 0), ([1], "other")]
    every = tables(5, 3)
    model = RuleClassifier(EPSILON, ([0, 0], [1, 1]), [0, 1], 0, bins=2, adjacency=adjacency)
    for table in every:
        model.fit([kinds[kind][0] for kind in table], [kinds[kind][1] for kind in table])
    assert_private_and_not_at_twice_the_rate(dict(zip(every, exponents, strict=True)), 5, adjacency)


@pytest.mark.parametrize("adjacency", ["add-remove", "replace-one"])
def test_a_person_with_many_rows(adjacency, exponents):
    people = [[(0, 0)] * 9, [(0, 1)] * 5, [(1, 1)] * 2, [(1, 0)]]
    every = tables(4, 3)
    model = RuleClassifier(EPSILON, (0, 1), [0, 1], 0, bins=2, max_rows=2, adjacency=adjacency)
    for table in every:
        rows = [(*row, person) for person, kind in enumerate(table) for row in people[kind]]
        rows = np.reshape(rows, (-1, 3))
        model.fit(rows[:, :1], rows[:, 1], groups=rows[:, 2])
    assert_private_and_not_at_twice_the_rate(dict(zip(every, exponents, strict=True)), 4, adjacency)


def test_candidates_that_look_at_their_batch_or_raise(exponents):
    def fragile(X):
        if (X == 2).any():
            raise ValueError(X)
        return X[:, 0]

    models = [lambda X: X[:, 0] > X.mean(), lambda X: np.full(len(X), len(X) % 2), fragile]
    every = tables(6, 4)
    for table in every:
        rows = np.reshape([RECORDS[kind] for kind in table], (-1, 2))
        ModelSelector(models, EPSILON, [0, 1], holdout=0).fit(rows[:, :1], rows[:, 1])
    by_table = dict(zip(every, exponents, strict=True))
    assert_private_and_not_at_twice_the_rate(by_table, 6, "add-remove")
    assert by_table[0, 3, 5][2] == pytest.approx(EPSILON)


@pytest.mark.parametrize(("adjacency", "rate"), [("add-remove", 1), ("replace-one", 0.5)])
@pytest.mark.parametrize("rows_each", [1, 3])
def test_each_person_is_in_one_part_and_tests_once(
    adjacency, rate, rows_each, exponents, monkeypatch
):
    released = []
    monkeypatch.setattr(choice, "private_risk", lambda *given: released.append(given) or 1.0)
    groups = np.repeat(np.arange(200), 5) if rows_each > 1 else None
    labels = np.ones(200 if groups is None else 1000)
    never = ModelSelector([np.zeros_like], 1, [0, 1], adjacency=adjacency, max_rows=rows_each)
    never.fit(labels[:, None], labels, groups)
    [(wrong, right, noise_rate, *_)] = released
    assert (right, noise_rate) == (0, rate)
    assert 30 < wrong < 70
    assert exponents[0] / rate == pytest.approx([200 - wrong])
