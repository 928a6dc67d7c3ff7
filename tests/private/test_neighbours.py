"""One row must not change how the others are typed, matched or charged."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import Parallel, delayed
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from riskcert import RiskcertError
from riskcert.private import Ledger, ModelSelector, RuleClassifier, select
from riskcert.private.inputs import stored_rows
from riskcert.private.models import ask_each_row
from riskcert.private.values import identities, numbers

FRAME = pd.DataFrame({"person": range(40), "a": np.arange(40) / 40, "y": [0, 1] * 20})


def seen_by_a_model(rows):
    seen = []

    def look(row):
        column = row["a"] if hasattr(row, "columns") else row[:, 0] if row.shape[1:] else row
        seen.append((repr(column.dtype), repr(list(column)), repr(getattr(column, "array", ""))))

    ask_each_row(look, [0, 1], rows)
    return seen[:2]


@pytest.mark.parametrize("odd", [None, 0.5, "?", "Aachen and more"])
@pytest.mark.parametrize("cells", [[1, 20], [1.5, 2.0], ["Bern", "Cork"], ["Bern", None]])
@pytest.mark.parametrize(
    "form",
    [
        lambda cells: pd.DataFrame({"a": cells}),
        lambda cells: pd.DataFrame({"a": cells}).astype("category"),
        lambda cells: pd.DataFrame({"a": cells}).convert_dtypes(),
        lambda cells: pl.DataFrame({"a": cells}, strict=False),
        lambda cells: pl.DataFrame({"a": cells}, strict=False).cast(str).cast(pl.Categorical),
        lambda cells: np.array(cells)[:, None],
        pd.Series,
        lambda cells: pl.Series(cells, strict=False),
    ],
)
def test_a_model_sees_a_row_alike_whatever_type_another_forces(form, cells, odd):
    alone = seen_by_a_model(form(cells))
    assert len(alone) == 2
    assert seen_by_a_model(form([*cells, odd])) == alone


def test_declared_types_reach_the_models():
    frame = pd.DataFrame({"code": ["1", "2"] * 20, "town": pd.Categorical(["b", "c"] * 20)})
    encoded = make_column_transformer((OneHotEncoder(), ["code"]))
    models = [make_pipeline(encoded, LogisticRegression()).fit(frame, FRAME["y"])]
    dtypes = {"code": str, "town": pd.CategoricalDtype(["b", "c"])}
    for model in (*models, lambda row: row["town"].cat.codes):
        selector = ModelSelector([model], 1, [0, 1], dtypes=dtypes)
        assert selector.fit(frame, FRAME["y"]).score(frame, FRAME["y"]) == 1


@pytest.mark.parametrize("form", [np.array, lambda rows: pl.DataFrame(np.array(rows))])
def test_one_word_does_not_make_a_linear_model_fail_on_every_row(form):
    model = LogisticRegression().fit([[-1.0], [1.0]], [0, 1])
    found = ask_each_row(model, [0, 1], form([[-2.5], [3.0], ["?"], [0.5]]))
    assert found.tolist() == [0, 1, -1, 1]


def test_rows_that_dask_may_reorder_are_not_matched_by_position():
    plain = dd.from_pandas(FRAME, npartitions=3)
    merged = plain.merge(plain[["person"]], on="person")
    array = merged[["a"]].to_dask_array(lengths=True)
    model = RuleClassifier(1, (0, 1), [0, 1])
    for given in [
        (plain, "y", "person"),
        (merged, "y", merged["person"]),
        (merged, "y", FRAME["person"]),
        (FRAME[["a"]], FRAME["y"], merged["person"]),
        (array, FRAME["y"], FRAME["person"]),
        (array, FRAME["y"]),
        (merged[["a"]], merged["y"]),
        (plain.groupby("person")[["a"]].transform(np.abs, meta={"a": float}), FRAME["y"]),
    ]:
        with pytest.raises(RiskcertError, match="Dask"):
            model.fit(*given)
    model.fit(merged, "y").fit(plain[["a"]], plain["y"])


@pytest.mark.parametrize("waves", [["2024-01-01", "2025-01-01"], ["1", "2"], ["true", "false"]])
@pytest.mark.parametrize("odd", ["unknown", "٣", None])
def test_a_folder_name_does_not_type_the_others(waves, odd, tmp_path, exponents):
    model = RuleClassifier(1, None, [0, 1], 0, categories={"wave": waves}, rules="thresholds")
    table = pd.DataFrame({"wave": waves * 20, "y": FRAME["y"]})
    for name, rows in {"a": table, "b": pd.concat([table, table[:1].assign(wave=odd)])}.items():
        rows.to_parquet(tmp_path / name, partition_cols=["wave"], index=False)
        assert model.fit(tmp_path / name, "y").score(table, table["y"]) == 1
    assert set(exponents[1] - exponents[0]) <= {0, 1}


@pytest.mark.parametrize("folder", ["wave={}", "part[{}]"])
@pytest.mark.parametrize("odd", [None, 0.5, "?"])
def test_a_file_of_other_types_does_not_stop_the_fit(odd, folder, tmp_path, exponents):
    model = RuleClassifier(1, {"person": (0, 40)}, [0, 1], 0, rules="thresholds")
    for number, rows in [(2, FRAME), (1, FRAME[:1].assign(person=odd))]:
        (place := tmp_path / folder.format(number)).mkdir()
        rows.to_parquet(place / "0.parquet", index=False)
        model.fit(tmp_path, "y")
    assert set(exponents[1] - exponents[0]) == {0, 1}


def test_a_relative_ledger_is_the_callers_in_a_worker_too(tmp_path, monkeypatch):
    model, spent = RuleClassifier(1, (0, 1), [0, 1], ledger="ledger"), []
    for study in "ab":
        (tmp_path / study).mkdir()
        monkeypatch.chdir(tmp_path / study)
        spent.append(Ledger.create("ledger", 9))
        cross_validate(model, FRAME[["a"]], FRAME["y"], cv=2, n_jobs=2, error_score="raise")
    with pytest.raises(RiskcertError, match="absolute path"):
        Parallel(2)(delayed(select)([0], 1, ledger="ledger") for _ in range(2))
    assert [ledger.statement().spent for ledger in spent] == [2, 2]


@pytest.mark.parametrize("odd", [None, 0.5, "?", 7])
@pytest.mark.parametrize(
    "cells",
    [
        pl.Series([2**60, 2**60 + 1]),
        pl.Series([0.1, 0.3], dtype=pl.Float32),
        pl.Series([17.0, np.nan]),
        pl.Series([True, False]),
    ],
)
def test_one_file_does_not_change_the_values_in_the_others(cells, odd, tmp_path):
    pl.DataFrame({"a": cells}).write_parquet(tmp_path / "1.parquet")
    pl.DataFrame({"a": [odd]}).write_parquet(tmp_path / "2.parquet")
    found = stored_rows(tmp_path).frame.collect()["a"][:2]
    np.testing.assert_array_equal(numbers(found), cells.to_numpy().astype(float))
    if cells.dtype in (pl.Int64, pl.Float64):
        assert identities(found) == cells.cast(pl.Int64, strict=False).to_list()


def test_one_file_does_not_turn_dates_into_categories(tmp_path):
    pl.DataFrame({"a": pl.Series([1], dtype=pl.Date)}).write_parquet(tmp_path / "1.parquet")
    pl.DataFrame({"a": ["unknown"]}).write_parquet(tmp_path / "2.parquet")
    with pytest.raises(RiskcertError, match="Cannot read"):
        stored_rows(tmp_path)
