import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_iris

from riskcert import RiskcertError
from riskcert.private import Rule, RuleClassifier
from riskcert.private.catalogue import family_for
from riskcert.private.domain import declare
from riskcert.private.inputs import BatchLayout
from riskcert.private.losses import declare_classes

SAMPLE = Path(__file__).parents[1] / "released" / "rule-1.json"
RNG = np.random.default_rng(0)
X = RNG.random((600, 3))
Y = ((X[:, 0] > 0.5) & (X[:, 2] <= 0.25)).astype(int)


def domain(width, classes, categories=None):
    return declare(
        BatchLayout(None, (width,), None),
        (0, 1),
        categories,
        declare_classes(range(classes)),
        None,
    )


@pytest.mark.parametrize(
    ("rules", "classes", "size"),
    [("thresholds", 3, 45), ("intervals", 3, 72), ("two-terms", 3, 495), ("trees", 2, 2000)],
)
def test_histograms_give_every_rule_the_errors_of_its_own_predictions(rules, classes, size):
    rng = np.random.default_rng(0)
    values = [rng.choice([np.nan, -np.inf, 0, 0.25, 0.3, 0.5, 0.7, 9], 80), rng.integers(0, 3, 80)]
    rows, labels = np.column_stack(values), rng.integers(0, classes, 80)
    family = family_for(domain(2, classes, {1: [2, 0]}), rules, 4)
    parts_of, seen = family.compute_errors(family.count(rows, labels), np.ones(classes, int)), 0
    for branch in range(family.branches):
        parts = parts_of(branch)
        for options in product(*(range(len(part)) for part in parts)):
            counted = sum(part[option] for part, option in zip(parts, options, strict=True))
            assert counted == np.sum(
                family.build_choice(branch, list(options)).predict(rows) != labels
            )
            seen += 1
    assert seen == family.size == size


def test_a_sparse_block_is_counted_as_its_dense_form():
    rng = np.random.default_rng(0)
    # Cells repeat, and then add up. The 0 of an empty cell is above some edges, and a category.
    places = np.sort(rng.integers(0, 40, 150)), rng.integers(0, 6, 150)
    cells = rng.choice([np.nan, -0.7, 0, 0.3, 1, 2], 150)
    rows = sparse.csr_array((cells, places[1], np.searchsorted(places[0], range(41))), (40, 6))
    bounds, labels = {0: (-1, 1), 1: (-1, 1), 3: (0, 1), 5: (-2, -1)}, rng.integers(0, 3, 40)
    declared = declare(
        BatchLayout(None, (6,), None), bounds, {2: [2, 0]}, declare_classes(range(3)), None
    )
    family = family_for(declared, "intervals", 4)
    assert (family.count(rows, labels) == family.count(rows.toarray(), labels)).all()


@pytest.mark.parametrize(
    ("width", "classes", "words"),
    [
        (30, 2, "depth-2 trees"),
        (64, 10, "depth-2 trees"),
        (784, 10, "interval rules"),
        (2000, 40, "one-test rules"),
    ],
)
def test_the_default_class_follows_from_the_schema(width, classes, words):
    assert family_for(domain(width, classes), "single", None).words == words


def test_a_class_too_large_to_count_is_refused():
    with pytest.raises(RiskcertError, match="too many to count"):
        family_for(domain(784, 10), "trees", None)


def test_the_rule_prints_in_words():
    frame = pl.DataFrame({"age": 100 * X[:, 0], "smoker": np.where(X[:, 1] > 0.5, "yes", "no")})
    ill = np.where((X[:, 0] > 0.5) & (X[:, 1] > 0.5), "ill", "well")
    declared = {"categories": {"smoker": ["yes"]}, "rules": "two-terms", "bins": 4}
    model = RuleClassifier(5, {"age": (0, 100)}, ["well", "ill"], **declared).fit(frame, ill)
    assert str(model.rule_) == 'if age > 50 and smoker == "yes": "ill"\notherwise: "well"'
    assert model.feature_names_in_.tolist() == ["age", "smoker"]
    assert model.predict(frame[["smoker", "age"]].to_pandas()).tolist() == ill.tolist()


@pytest.mark.parametrize(("load", "least"), [(load_breast_cancer, 0.9), (load_iris, 0.85)])
def test_real_tables(load, least):
    rows, labels = load(return_X_y=True)
    model = RuleClassifier(1, (rows.min(0), rows.max(0)), np.unique(labels), holdout=0)
    assert model.fit(rows, labels).score(rows, labels) > least


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        sparse.coo_array,
        sparse.csr_matrix,
        pd.DataFrame,
        pl.DataFrame,
        np.asfortranarray,
        lambda X: X.astype(object),
        lambda X: X.astype(str),
        lambda X: pd.DataFrame(X).astype(str),
        lambda X: pd.DataFrame(X).astype("Float64"),
        lambda X: pl.DataFrame(X).cast(str),
    ],
)
def test_every_form_of_rows_gives_the_same_fit(form, system):
    def fitted(rows):
        system.seed(1)
        return RuleClassifier(1, ([0] * 3, 1), [0, 1], bins=4).fit(rows, Y)

    model = fitted(form(X))
    assert model.certificate_ == fitted(X).certificate_
    assert model.predict(form(X)).tolist() == Y.tolist()


@pytest.mark.parametrize(
    "labels",
    [
        Y.tolist(),
        Y[:, None],
        Y[:, None].tolist(),
        Y > 0,
        Y.astype(float),
        Y.astype(str),
        (Y > 0).astype(str),
        pl.Series(Y > 0),
        pd.Series(Y, index=np.arange(600)[::-1]),
        pd.Series(Y, dtype="category"),
        pd.DataFrame(Y),
    ],
)
def test_every_form_of_labels(labels):
    assert RuleClassifier(1, (0, 1), [0, 1], bins=4).fit(X, labels).score(X, Y) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bounds": None}, "Declare bounds"),
        ({"bounds": (1, 0)}, "the lower first"),
        ({"bounds": (0, np.inf)}, "finite"),
        ({"bounds": 3}, "bounds must be"),
        ({"bounds": ([0, 0], [1, 1])}, "X has 3, bounds has 2"),
        ({"bounds": {"age": (0, 1)}}, "'age' is declared"),
        ({"classes": [0]}, "classes must be"),
        ({"classes": [1, "1"]}, "different"),
        ({"classes": None}, "classes must be"),
        ({"categories": {0: []}}, "categories of x0"),
        ({"feature_names": ["a", "a", "b"]}, "different names"),
        ({"holdout": 1}, "holdout"),
        ({"holdout": None}, "holdout"),
        ({"beta": 0}, "beta"),
        ({"min_size": 0}, "min_size"),
        ({"max_rows": 2}, "needs groups"),
        ({"adjacency": "swap"}, "adjacency"),
        ({"rules": "forest"}, "rules"),
        ({"bins": 1000}, "bins"),
    ],
)
def test_bad_settings_name_their_cause(settings, message):
    with pytest.raises(RiskcertError, match=message):
        RuleClassifier(**{"bounds": (0, 1), "classes": [0, 1], **settings}).fit(X, Y)


@pytest.mark.parametrize(
    ("rows", "labels"), [(X[:, 0], Y), (X[None], Y[:1]), (None, Y), (X, None), (X, "y"), (X, X)]
)
def test_bad_shapes_are_refused(rows, labels):
    with pytest.raises(RiskcertError, match=r"must|not a frame"):
        RuleClassifier(1, ([0] * 3, 1), [0, 1]).fit(rows, labels)


def test_a_saved_rule(tmp_path):
    rule = Rule.load(SAMPLE)
    rows = pl.DataFrame(
        {"pressure": [150, None, 90], "smoker": [None, "no", " yes"], "age": ["20", "x", "46"]}
    )
    assert rule.predict(rows).tolist() == ["ill", "well", "ill"]
    rule.save(tmp_path / "again.json")
    assert Rule.load(tmp_path / "again.json") == rule
    with pytest.raises(RiskcertError, match="needs the column 'age'"):
        rule.predict(rows.drop("age"))
    with pytest.raises(RiskcertError, match="rows of 3 columns"):
        rule.predict([[1, 2]])


@pytest.mark.parametrize(
    "change",
    [
        {"version": 0},
        {"otherwise": "dead"},
        {"columns": []},
        {"clauses": 1},
        {
            "clauses": [
                {"label": "ill", "conditions": [{"column": "age", "test": ">", "value": "x"}]}
            ]
        },
        {"clauses": [{"label": "ill", "conditions": []}]},
    ],
)
def test_a_damaged_rule_is_refused(change, tmp_path):
    (tmp_path / "rule.json").write_text(json.dumps(json.loads(SAMPLE.read_text()) | change))
    with pytest.raises(RiskcertError, match="damaged"):
        Rule.load(tmp_path / "rule.json")
