import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import riskcert as rc
from riskcert.errors import FileError, InputError
from tests.support import run_json


def people(count, seed):
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": generator.integers(18, 90, count),
            "dose": generator.normal(size=count),
            "smoker": generator.random(count) < 0.5,
            "work": generator.choice([" Private", " State", "None"], count),
            "ward": pd.Categorical(generator.choice([7, 8, 9], count)),
        }
    )
    score = X.dose + 2 * X.smoker + 2 * (X.work == "None") + 2 * (X.ward == 8)
    return X, np.where(score > 2.5, "ill", "well")


def one_hot():
    words = (OneHotEncoder(handle_unknown="ignore"), ["smoker", "work", "ward"])
    return make_pipeline(
        make_column_transformer(words, remainder="passthrough"), LogisticRegression(max_iter=999)
    )


def test_a_certified_pipeline_answers_a_file_as_it_answers_a_frame(tmp_path):
    (X, y), fresh = people(400, 0), people(100, 1)[0]
    model = rc.CertifiedClassifier(one_hot(), "holdout").fit(X, y)
    rc.workflows.save_model(model, tmp_path, X)
    text = fresh[fresh.columns[::-1]].to_csv(index=False).replace("True", "TRUE")
    assert run_json("apply", tmp_path, "-", stdin=text)["prediction"] == list(model.predict(fresh))
    assert run_json("verify", tmp_path)["certificate"] == model.certificate_.to_dict()
    with pytest.raises(FileError, match="exists"):
        rc.workflows.save_model(model, tmp_path, X)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_categories_keep_their_codes_in_a_file_that_lacks_some(library, tmp_path):
    X, y = people(300, 0)
    X = X[["dose", "work"]].astype({"work": "category"})
    if library == "polars":
        X = pl.DataFrame(X.to_dict("list")).cast({"work": pl.Enum(list(X.work.cat.categories))})
    model = HistGradientBoostingClassifier(max_iter=10).fit(X, y)
    rc.workflows.save_model(model, tmp_path, X)
    answers = run_json("apply", tmp_path, "-", stdin="dose,work\n0.1,None\n-2,None\n")
    assert answers["prediction"] == ["ill", "well"]


@pytest.mark.parametrize(
    ("library", "name", "options"),
    [
        ("xgboost", "XGBClassifier", {"enable_categorical": True}),
        ("lightgbm", "LGBMClassifier", {"verbose": -1}),
        (
            "catboost",
            "CatBoostClassifier",
            {"cat_features": ["work"], "allow_writing_files": False, "verbose": 0},
        ),
    ],
)
def test_other_libraries_boosted_trees_can_be_saved(library, name, options, tmp_path):
    (X, y), fresh = people(200, 0), people(50, 1)[0]
    X, fresh = (each[["dose", "work"]].astype({"work": "category"}) for each in (X, fresh))
    model = getattr(pytest.importorskip(library), name)(n_estimators=5, **options)
    rc.workflows.save_model(model.fit(X, (y == "ill").astype(int)), tmp_path, X)
    answers = run_json("apply", tmp_path, "-", stdin=fresh.to_csv(index=False))
    assert answers["prediction"] == list(model.predict(fresh))


def test_arrays_need_names_and_intervals_come_along(tmp_path):
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = X @ [1, 2] + np.random.default_rng(1).normal(size=400)
    certificate = rc.learn.certify_model(
        Ridge().fit(X[:99], y[:99]), X[99:], y[99:], target_risk=0.1
    )
    with pytest.raises(InputError, match="columns"):
        rc.workflows.save_model(certificate, tmp_path, X)
    rc.workflows.save_model(certificate, tmp_path, X, columns=["a", "b"])
    answers = run_json("apply", tmp_path, "-", stdin="b,a\n2,1\n")
    assert np.allclose(answers["low"] + answers["high"], certificate.predict_interval([[1, 2]])[0])


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, np.asarray])
def test_zeros_that_rounding_left_negative_are_no_mismatch(container, tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)).round(1), columns=[*"aby"])
    assert ((rows == 0) & np.signbit(rows)).any().all()
    X = container(rows[["a", "b"]])
    model = rc.CertifiedRegressor(Ridge(), target_risk=0.2, width="constant").fit(X, rows.y)
    rc.workflows.save_model(model, tmp_path / "out", X, columns=["a", "b"])
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    assert not rc.audit.verify(tmp_path / "out", path).mismatches
    rows.replace(0.1, -0.1).to_csv(path, index=False)
    assert rc.audit.verify(tmp_path / "out", path).mismatches


def test_a_list_of_texts_is_one_column(tmp_path):
    texts = ["it leaks", "all dry", "leaks badly", "dry again"]
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, [1, 0, 1, 0])
    rc.workflows.save_model(model, tmp_path, texts, columns=["remark"])
    new = "id,remark\n1,seal leaks\n2,dry now\n3,\n4,None\n"
    assert run_json("apply", tmp_path, "-", stdin=new)["prediction"][:2] == [1, 0]


def test_what_a_file_cannot_reproduce_is_refused_and_nothing_is_saved(tmp_path):
    X, y = pd.DataFrame({"code": ["a", " a"] * 5}), [0, 1] * 5
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X, y)
    with pytest.raises(InputError, match="other answers"):
        rc.workflows.save_model(model, tmp_path, X)
    X = pd.DataFrame({"x": np.arange(10.0)})
    model = make_pipeline(FunctionTransformer(lambda x: x), LogisticRegression()).fit(X, y)
    with pytest.raises(InputError, match="riskcert certify"):
        rc.workflows.save_model(model, tmp_path, X)
    with pytest.raises(InputError, match="several outputs"):
        rc.workflows.save_model(Ridge().fit(X, np.eye(10, 2)), tmp_path, X)
    assert not list(tmp_path.iterdir())
