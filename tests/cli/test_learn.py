import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.preprocessing import FunctionTransformer

import riskcert as rc
from riskcert.errors import FileError
from riskcert.tables import Table, read_table
from riskcert.workflows.models import Columns, TableModel
from riskcert.workflows.models.catalogue import candidates
from riskcert.workflows.models.encoder import Encoder
from riskcert.workflows.recipes.learn import LearnRecipe
from tests.support import assert_covers, run, run_json

ROOT = Path(__file__).parents[2]
WELDS, BATTERIES = ROOT / "examples" / "welds.csv", ROOT / "examples" / "batteries.csv"
QUICK = ["--model", "linear"]


def table_of(**columns):
    frame = pl.DataFrame(columns)
    return Table(frame, "table", np.arange(len(frame)))


def matrix_of(table):
    return Columns.of(table, ()).matrix(table)


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--method", "svm"],
        ["--method", "p2l"],
        ["--method", "holdout", "--model", "boosting"],
        ["--method", "holdout", "--model", "forest", "--per-class"],
    ],
)
def test_the_saved_classifier_errs_only_on_counted_or_pretraining_rows(options, tmp_path):
    made = run_json("learn", WELDS, "--target", "Verdict", "--out", tmp_path, *options)
    certificate, predicted = made["certificate"], run_json("apply", tmp_path, WELDS)["prediction"]
    wrong = np.flatnonzero(np.array(predicted) != pl.read_csv(WELDS)["verdict"].to_numpy())
    assert certificate["risk"] < 0.2
    assert len(wrong) < 0.06 * len(predicted)
    if certificate["theorem"] == "holdout":
        assert set(certificate["support"]) <= set(wrong)
    assert len(certificate["parts"]) == 2 * ("--per-class" in options)
    assert run_json("verify", tmp_path, WELDS)["ok"]


@pytest.mark.parametrize(
    "options", [["--tolerance", "0.1"], ["--tolerance", "0.1", "--method", "svm"], []]
)
def test_regression_on_groups_gives_ranges(options, tmp_path):
    learn = ["learn", BATTERIES, "--target", "capacity", "--group", "battery", "--out", tmp_path]
    certificate = run_json(*learn, *options)["certificate"]
    answers, truth = run_json("apply", tmp_path, BATTERIES), pl.read_csv(BATTERIES)["capacity"]
    low, high = np.array(answers["low"]), np.array(answers["high"])
    assert certificate["unit"] == "group"
    assert np.allclose(high - low, 2 * certificate["tolerance"])
    assert np.mean((low <= truth.to_numpy()) & (truth.to_numpy() <= high)) > 0.95
    assert run_json("verify", tmp_path, BATTERIES)["ok"]


def test_a_comparison_shares_beta_and_keeps_the_tightest():
    made = run_json("learn", WELDS, "--target", "verdict", "--method", "compare", *QUICK)
    assert made["certificate"]["shares"] == len(made["comparison"]) == 2
    assert made["certificate"]["risk"] == min(entry["risk"] for entry in made["comparison"])


def test_a_task_that_is_read_off_the_values_costs_half_of_beta():
    x = np.random.default_rng(0).normal(size=200)
    for y, task in [((x > 0).astype(int), "classification"), (2 * x, "regression")]:
        recipe, table = LearnRecipe(target="y", model="linear"), table_of(x=x, y=y)
        inferred = recipe.run(table).certificate
        named = LearnRecipe(target="y", model="linear", task=task).run(table).certificate
        assert (inferred.shares, named.shares) == (2, 1)
        assert (inferred.event, inferred.risk) == (named.event, named.among(2).risk)


def test_a_cell_is_coded_alike_whatever_the_other_rows_hold():
    numbers = matrix_of(table_of(rooms=[2, None, 3, None]))
    mixed = matrix_of(table_of(rooms=["2", "n/a", "3", None, "5 or more", "many"]))
    words = matrix_of(table_of(rooms=["many", "5 or more"]))
    assert np.array_equal(mixed, np.vstack([numbers, words[::-1]]), equal_nan=True)


def test_the_encoder_knows_only_the_rows_that_it_was_fitted_on():
    X = matrix_of(table_of(a=[1, 3, None, 1000], b=["x", "x", "y", "z"], c=[7, 7, 7, None]))
    features = Encoder().fit(X[:3]).transform(X)
    scale = np.sqrt(2 / 3)
    assert np.allclose(
        features, [[-1 / scale, 0, 1], [1 / scale, 0, 1], [0, 1, 0], [998 / scale, 0, 0]]
    )


def test_no_counterexample_to_the_whole_pipeline():
    welds = read_table(WELDS)
    X, y = matrix_of(welds.drop(["verdict"])), welds.labels("verdict").astype(str)
    recipe = LearnRecipe(target="verdict", model="linear", method="p2l")
    (estimator,) = candidates(recipe, "classification", 100).values()

    def compress(rows):
        return clone(estimator).fit(*rows, pretrain_data=(X[:8], y[:8])).certificate_.support

    # Each checkpoint is a compression of its own, with its own share of beta.
    estimator.set_params(expected_k=None, checkpoints=())
    assert rc.compression.find_counterexample(compress, (X[8:50], y[8:50]), tries=30) is None


def test_coverage_with_text_and_missing_cells():
    generator, risks, bounds = np.random.default_rng(0), [], []
    x, kind = generator.normal(size=3000), generator.choice(["a", "b", "c"], 3000)
    y = (x + (kind == "a") + generator.normal(size=3000) > 0).astype(int)
    x[::10] = np.nan
    population = table_of(x=pl.Series(x, nan_to_null=True), kind=kind, y=y)
    recipe = LearnRecipe(target="y", model="linear", method="holdout", beta=0.2, independent=True)
    for _ in range(100):
        outcome = recipe.run(
            table_of(**population.frame[generator.integers(0, 3000, 200)].to_dict())
        )
        risks.append(np.mean(outcome.result.predict(population) != y))
        bounds.append(outcome.certificate.risk)
    assert_covers(risks, bounds, 0.2, shrunk_to=0.75)


def test_new_rows_are_read_as_the_training_rows_were(tmp_path):
    generator = np.random.default_rng(0)
    code, x = generator.choice([10, 20, 30], 300), generator.choice([-999, *range(50)], 300)
    pl.DataFrame({"code": code, "x": x, "y": code == 20}).write_csv(tmp_path / "train.csv")
    options = ["--text", "code", "--missing", "-999", "--independent", "--out", tmp_path, *QUICK]
    run_json("learn", tmp_path / "train.csv", "--target", "y", *options)
    new = "x,code\n-999,20\n-999,10\n3,30\n4,other\n"
    assert run_json("apply", tmp_path, "-", stdin=new)["prediction"][:3] == [
        "true",
        "false",
        "false",
    ]
    assert ",20,true" in run("apply", tmp_path, "-", stdin=new).stdout.splitlines()
    slip = run("apply", tmp_path, "-", stdin="x,code\nabc,20\n")
    assert slip.exit_code == 2
    assert "column 'x'" in slip.stderr


@pytest.mark.parametrize("options", [QUICK, ["--method", "svm"]])
def test_apply_says_which_words_the_model_does_not_know(options, tmp_path):
    run_json("learn", WELDS, "--target", "verdict", "--out", tmp_path, *options)
    assert "does not know" not in run("apply", tmp_path, WELDS).stderr
    new = "alloy,current,speed,gap\nSTEEL,150,7,0.3\nsteel,150,7,0.3\n,150,7,0.3\n"
    said = run("apply", tmp_path, "-", "--json", stdin=new).stderr
    assert "In 1 row, 'alloy' holds a word that the model does not know" in said
    assert said.endswith("STEEL.\n")


def test_pick_to_learn_stays_near_the_hold_out_on_noisy_rows():
    x, z = np.random.default_rng(0).normal(size=(2, 2000))
    table = table_of(x=x, z=z, y=np.where(x * z + x / 2 > 0, "a", "b"))
    held_out, picked = (
        LearnRecipe(target="y", model="linear", method=method).run(table).certificate
        for method in ("holdout", "p2l")
    )
    assert picked.risk < 1.15 * held_out.risk


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "colour"], "no column 'colour'"),
        (["--target", "gap"], "column 'gap': the value is missing"),
        (["--target", "verdict", "--tolerance", "1"], "is not a number"),
        (["--target", "current", "--task", "classification"], "from 2 to 200 classes"),
        (["--target", "current", "--method", "svm"], "needs --tolerance"),
        (["--target", "current", "--tolerance", "1", "--per-class"], "one task only"),
        (["--target", "current", "--tolerance", "nan"], "tolerance"),
        (["--target", "verdict", "--pretrain", "nan"], "pretrain"),
        (["--target", "verdict", "--group", "verdict"], "different columns"),
        (["--target", "verdict", "--columns", "verdict"], "No column"),
        (["--target", "verdict", "--method", "svm", "--per-class"], "neither"),
    ],
)
def test_bad_input_gets_one_message(options, message):
    result = run("learn", WELDS, *options)
    assert result.exit_code == 2
    assert message in result.stderr


def test_the_first_saved_format_still_opens():
    model = rc.audit.load_result(ROOT / "tests" / "samples" / "model-1.skops")
    rows = table_of(alloy=["steel"] * 2, current=[100, 250], speed=[7, 7], gap=[0.5, None])
    assert model.predict(rows).tolist() == ["weak", "sound"]


def test_a_file_with_a_foreign_function_or_version_is_refused(tmp_path, monkeypatch):
    model = TableModel.load(ROOT / "tests" / "samples" / "model-1.skops")
    replace(model, predictor=FunctionTransformer(os.getcwd)).save(tmp_path / "foreign.skops")
    with monkeypatch.context() as patch:
        patch.setattr("riskcert.formats.Format.version", 99)
        model.save(tmp_path / "newer.skops")
    (tmp_path / "text.skops").write_text(json.dumps(model.to_dict()))
    for name, message in [("foreign", "Untrusted"), ("newer", "Upgrade"), ("text", "zip")]:
        with pytest.raises(FileError, match=message):
            TableModel.load(tmp_path / f"{name}.skops")
