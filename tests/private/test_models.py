"""A supplied model's answer is the one that it gives each row alone."""

import logging
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.svm import LinearSVC

from riskcert import RiskcertError
from riskcert.private import Ledger, ModelSelector
from riskcert.private import models as asked_alone
from riskcert.private.models import ask_each_row

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).random((200, 2))
Y = (X[:, 0] > 0.5).astype(int)


class Nosy:
    def __init__(self):
        self.seen = []

    def predict(self, rows):
        self.seen.append(rows.copy())
        print(rows)
        warnings.warn(str(rows), stacklevel=1)
        logging.error(rows)
        rows[:] = 0
        raise SystemExit(rows)


def test_a_model_neither_tells_nor_keeps_nor_changes_a_row(capsys, caplog):
    rows, good = X.copy(), LogisticRegression().fit(X, Y)
    model = clone(ModelSelector([Nosy(), lambda rows: "maybe", good], 1, [0, 1])).fit(rows, Y)
    assert (model.index_, model.model_) == (2, good)
    assert model.predict(X).tolist() == good.predict(X).tolist()
    assert model.certificate_.class_size == 3
    assert model.certificate_.risk < 0.5
    assert (capsys.readouterr(), caplog.records, model.candidates[0].seen) == (("", ""), [], [])
    assert (rows == X).all()


def test_a_model_cannot_see_where_a_row_stands():
    assert not ask_each_row(lambda frame: frame.index % 2, [0, 1], pd.DataFrame(X[:9])).any()


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(3, random_state=0),
        GradientBoostingClassifier(n_estimators=3),
        HistGradientBoostingClassifier(max_iter=3),
        make_pipeline(StandardScaler(copy=False), LogisticRegression()),
        make_pipeline(MinMaxScaler(), LinearSVC()),
        SGDClassifier(random_state=0),
        make_pipeline(FunctionTransformer(lambda X: X / X.max()), LogisticRegression()),
    ],
)
def test_a_batch_is_answered_as_its_rows_are(model, form):
    model, rows = clone(model).fit(X.copy(), Y + (X[:, 1] > 0.5)), X[:20].copy()
    rows[7, 0], rows[15, 1], rows[2, 0] = np.inf, np.nan, 1e6
    given = form(rows)
    found = ask_each_row(model, [0, 1, 2], given)
    assert found.tolist() == ask_each_row(model.predict, [0, 1, 2], form(rows)).tolist()
    assert repr(given) == repr(form(rows))
    assert form is not np.array or (found >= 0).sum() >= 18


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("classes", [2, 3])
def test_only_rows_near_a_linear_tie_are_asked_alone(classes, dtype, monkeypatch):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 37)).astype(dtype)
    model = LogisticRegression(fit_intercept=False).fit(rows, np.arange(300) % classes)
    # Move half of the rows to where every class scores 0, up to rounding.
    rows[:150] -= rows[:150] @ np.linalg.pinv(model.coef_, 1e-4) @ model.coef_
    alone = ask_each_row(model.predict, range(classes), rows)
    asked, answer = [], asked_alone._ask_row
    monkeypatch.setattr(asked_alone, "_ask_row", lambda *given: asked.append(1) or answer(*given))
    assert ask_each_row(model, range(classes), rows).tolist() == alone.tolist()
    assert 150 <= len(asked) < 160


def test_one_null_does_not_change_how_polars_hands_over_the_other_rows():
    # Rounded to 64 bits first, this integer rounds down to 32 bits; rounded at once, up.
    odd = 2**60 + 2**36 + 1
    forest = RandomForestClassifier(1, bootstrap=False).fit([[2**60], [odd + 2**35]], [0, 1])
    found = [
        ask_each_row(forest, [0, 1], pl.DataFrame({"a": [odd, odd, last]})) for last in (0, None)
    ]
    assert found[0][:2].tolist() == found[1][:2].tolist()


@pytest.mark.parametrize("models", [[], [3], [LogisticRegression()], [LogisticRegression], len])
def test_unusable_candidates_are_refused(models):
    with pytest.raises(RiskcertError, match="candidate"):
        ModelSelector(models, 1, [0, 1]).fit(X, Y)


@pytest.mark.parametrize(
    ("classes", "rows", "message"),
    [(["no", "yes"], X, r"candidate 0, \[0, 1\]"), ([0, 1], X[:, :1], "takes 2 columns; X has 1")],
)
def test_a_model_that_cannot_be_right_costs_nothing(classes, rows, message, tmp_path):
    ledger = Ledger.create(tmp_path / "ledger", 1)
    with pytest.raises(RiskcertError, match=message):
        ModelSelector([LogisticRegression().fit(X, Y)], 1, classes, ledger=ledger).fit(rows, Y)
    assert ledger.statement().spent == 0
