"""Nothing but the rule and the risk may differ from one table to another."""

import logging
import pickle
from dataclasses import replace
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from riskcert import RiskcertError
from riskcert.private import RuleClassifier
from riskcert.private.values import codes, identities, numbers
from riskcert.samples import Samples

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).random((200, 2))
Y = (X[:, 0] > 0.5).astype(int)
ODD = [
    np.nan,
    np.inf,
    None,
    pd.NA,
    "text",
    "",
    b"\xff",
    "\ud800",
    10**400,
    1j,
    [1],
    {},
    np.zeros(2),
    Decimal("sNaN"),
    date(2020, 1, 1),
    np.timedelta64(1, "D"),
    np.longdouble("1e4000"),
]


def unpaid(model):
    """Return the pickle of a fitted model, less what was paid for."""
    state = vars(model) | {"certificate_": replace(model.certificate_, risk=None)}
    return pickle.dumps(state | {"rule_": replace(model.rule_, clauses=(), otherwise=0)})


def fitted(rows, labels, groups=None):
    model = RuleClassifier(1, ([0, 0], 1), [0, 1], bins=4, min_size=150)
    return model.fit(rows, labels, groups)


@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        (X[:0], Y[:0]),
        ([], []),
        (np.array([]), np.array([])),
        (X[:1], Y[:1]),
        (X, 0 * Y),
        (X, Y + 7),
        (X * np.nan, Y),
        (X * np.inf, Y * np.nan),
        (X.astype(complex), Y),
        (X.astype(np.longdouble) * np.longdouble("1e4000"), Y),
        ([*X.tolist(), [1], None, "ab"], [*Y, 0, 1, 0]),
    ],
)
def test_odd_tables_leave_no_trace(rows, labels, capfd, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(Samples, "fingerprint", property(lambda _: pytest.fail("hashed")))
    assert unpaid(fitted(rows, labels)) == unpaid(fitted(X, Y))
    assert capfd.readouterr() == ("", "")
    assert not caplog.records


@pytest.mark.parametrize("cell", ODD, ids=lambda cell: type(cell).__name__)
def test_one_odd_cell_moves_each_count_by_one_at_most(cell, exponents, system):
    for extra in ([], [([cell, 0.1], 1, 999)], [([0.1, 0.1], cell, 999)], [([0.1, 0.1], 1, cell)]):
        system.seed(0)
        fitted(*zip(*zip(X.tolist(), Y, range(200), strict=True), *extra, strict=True))
    assert all(set(np.unique(moved - exponents[0])) <= {0, 1} for moved in exponents[1:])


@given(
    st.lists(st.integers(-2, 2) | st.booleans() | st.floats(width=16)),
    st.sampled_from([None, "x", 0.5]),
)
def test_a_cell_means_the_same_whatever_type_its_neighbour_forces(cells, odd):
    text = [str(cell) for cell in [*cells, odd]]
    columns = [np.array([*cells, odd]), pd.Series([*cells, odd]), pd.Series(text), pl.Series(text)]
    expected = np.array(cells, float)
    for column in columns:
        np.testing.assert_array_equal(numbers(column)[:-1], expected)
        assert codes(column, ["x", 1, False])[:-1].tolist() == [
            {1: 1, 0: 2}.get(c, -1) for c in cells
        ]


@pytest.mark.parametrize(
    "dtype", [pl.Null, pl.String, pl.Categorical, pl.Boolean, pl.Date, pl.Object]
)
@pytest.mark.parametrize("count", [0, 3])
def test_empty_and_missing_polars_columns(dtype, count):
    column = pl.Series([None] * count, dtype=dtype)
    model = fitted(pl.DataFrame({"a": column, "b": column}), column, column)
    assert model.certificate_.risk == 1


def test_an_undeclared_label_is_not_shown_and_counts_as_an_error():
    model = fitted(np.tile(X, (10, 1)), ["secret", 1] * 1000)
    assert model.classes_.tolist() == [0, 1]
    assert b"secret" not in pickle.dumps(model)
    assert model.certificate_.risk > 0.5


def test_the_secret_key_is_not_kept(system):
    key = system.randbytes(32)
    system.seed(0)
    model = fitted(X, Y)
    assert key not in pickle.dumps(model)
    kept = {name for name in vars(model) if name not in model.get_params()}
    assert kept == {"rule_", "certificate_", "classes_", "n_features_in_"}


def test_errors_give_no_row_count():
    for labels, groups in [(Y[1:], None), (Y, Y[1:])]:
        with pytest.raises(RiskcertError, match=r"^\D*same number of rows\.$"):
            fitted(X, labels, groups)


@pytest.mark.parametrize("rows", [[], [[0, 1]]])
def test_a_width_that_only_the_rows_show_is_refused_for_every_table(rows):
    with pytest.raises(RiskcertError, match="must be public"):
        RuleClassifier(1, (0, 1), [0, 1]).fit(rows, [0] * len(rows))


def test_a_seeded_fit_repeats_and_claims_nothing():
    model = RuleClassifier(0.01, (0, 1), [0, 1], min_size=100, random_state=3)
    assert clone(model).fit(X, Y).rule_ == model.fit(X, Y).rule_
    certificate = model.certificate_
    assert (certificate.epsilon, certificate.risk, certificate.excess_risk) == (None, None, None)
    assert "not private" in certificate.sentence()


def test_a_row_without_a_group_is_left_out(exponents):
    fitted(X, Y, [None, np.nan, "", pd.NA] * 50)
    assert not exponents[0].any()


def test_a_person_is_one_group_however_the_label_is_typed():
    assert identities([17, "17", " 17 ", 17.0, "017", " "]) == [17, 17, 17, 17, "017", None]
    ids = [2**60, 2**60 + 1]
    for column in (pd.array([*ids, None], "Int64"), np.ma.masked_equal([*ids, 0], 0)):
        assert identities(column) == [*ids, None]
    with pytest.raises(RiskcertError, match="numbers or text"):
        identities(pl.Series([{"site": 1, "number": 2}]))


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array([1, 2**30], pa.date32()))),
        pd.Series(np.array([1, 2**40], "M8[s]")).dt.tz_localize("UTC").dt.tz_convert("CET"),
        pd.Series(["a", [1]], dtype=pd.SparseDtype(object)),
    ],
)
def test_a_cell_that_pandas_cannot_hand_over_is_missing(column):
    assert np.isnan(numbers(column)).all()
    assert [label is None for label in identities(column)] == [False, True]


def test_an_arrow_table_does_not_show_its_cells_as_names():
    table = pa.table({"a": X[:, 0], "b": X[:, 1]})
    assert unpaid(fitted(table, Y)) == unpaid(fitted(pl.from_arrow(table[:0]), Y[:0]))
