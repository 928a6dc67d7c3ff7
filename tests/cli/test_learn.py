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
from riskcert.workflows.models.catalogue import candidates
from riskcert.workflows.models.columns import Columns
from riskcert.workflows.models.encoder import Encoder
from riskcert.workflows.models.table_model import TableModel
from riskcert.workflows.recipes.learn import LearnRecipe
from tests.support import assert_covers, run, run_json

ROOT = Path(__file__).parents[2]
WELDS, BATTERIES = ROOT / "examples" / "welds.csv", ROOT / "examples" / "batteries.csv"
QUICK = ["--model", "linear"]


def table_of(**columns):
    frame = pl.DataFrame(columns)
    return Table(frame, "table", np.arange(len(frame)))


def inputs_of(table):
    return Columns.of(table, ()).inputs(table)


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
    if options:
        assert np.allclose(high - low, 2 * certificate["tolerance"])
    assert np.mean((low <= truth.to_numpy()) & (truth.to_numpy() <= high)) > 0.95
    assert run_json("verify", tmp_path, BATTERIES)["ok"]


def test_a_comparison_shares_beta_and_keeps_the_tightest():
    made = run_json("learn", WELDS, "--target", "verdict", "--method", "compare", *QUICK)
    # Pick-to-Learn wins, and has halved its share for the choice of undoing its picks.
    assert (made["certificate"]["shares"], len(made["comparison"])) == (4, 2)
    assert made["certificate"]["risk"] == min(entry["risk"] for entry in made["comparison"])


def test_a_task_that_is_read_off_the_values_costs_half_of_beta():
    x = np.random.default_rng(0).normal(size=400).round(6)
    for y, task in [((x > 0).astype(int), "classification"), (2 * x, "regression")]:
        recipe, table = LearnRecipe(target="y", model="linear"), table_of(x=x, y=y)
        inferred = recipe.run(table).certificate
        named = LearnRecipe(target="y", model="linear", task=task).run(table).certificate
        assert (inferred.shares, named.shares) == (2, 1)
        assert (inferred.event_id, inferred.beta) == (named.event_id, named.beta)
        assert (
            inferred.risk <= 0.1 if task == "regression" else inferred.risk == named.among(2).risk
        )


def test_a_cell_has_the_same_features_whatever_the_other_rows_hold():
    numbers = inputs_of(table_of(rooms=[2, None, 3, None]))
    mixed = inputs_of(table_of(rooms=["2", "n/a", "3", None, "5 or more", "many"]))
    alone, among_words = (Encoder().fit_transform(X[:4]) for X in (numbers, mixed))
    assert np.array_equal(alone, among_words)


def test_the_encoder_knows_only_the_rows_that_it_was_fitted_on():
    X = inputs_of(table_of(a=[1, 3, None, 1000], b=["x", "x", "y", "z"], c=[7, 7, 7, None]))
    features = Encoder().fit(X[:3]).transform(X)
    scale = np.sqrt(2 / 3)
    assert np.allclose(
        features, [[-1 / scale, 0, 1], [1 / scale, 0, 1], [0, 1, 0], [998 / scale, 0, 0]]
    )


def reviews(count, seed):
    generator = np.random.default_rng(seed)
    is_bad, filler = generator.random(count) < 0.4, [f"w{j}" for j in range(300)]
    texts = [
        " ".join(generator.permutation(["Leaking" if bad else "dry", *generator.choice(filler, 6)]))
        for bad in is_bad
    ]
    serial = [f"S{number:x}" for number in generator.integers(2**40, size=count)]
    return table_of(remark=texts, serial=serial, y=np.where(is_bad, "bad", "good"))


@pytest.mark.parametrize("options", [{"model": "linear"}, {"model": "forest"}, {"method": "svm"}])
def test_free_text_is_read_word_by_word_and_an_unused_column_is_named(options):
    outcome, fresh = LearnRecipe(target="y", **options).run(reviews(500, 0)), reviews(200, 1)
    assert np.mean(outcome.saved.result.as_saved().predict(fresh) != fresh.labels("y")) < 0.05
    notes = outcome.certificate.notes
    assert "Read as free text, word by word: remark." in notes
    assert any(note.startswith("Ignored") and note.endswith(": serial.") for note in notes)


@pytest.mark.parametrize("for_trees", [False, True])
def test_many_categories_make_no_dense_matrix_of_flags(for_trees):
    codes = np.random.default_rng(0).integers(30, size=(1000, 10))
    X = pl.DataFrame(np.char.add("k", codes.astype(str)))
    y = (codes[:, 0] % 3 == 0).astype(int)
    features = Encoder(for_trees=for_trees).fit_transform(X, y)
    if for_trees:
        assert features.shape == (1000, 10)
        assert np.array_equal(features[:, 0] >= 20, y)
    else:
        assert (features.shape, features.nnz) == ((1000, 300), 10_000)


@pytest.fixture(scope="module")
def rare_faults(tmp_path_factory):
    generator = np.random.default_rng(0)
    is_fault = generator.random(3000) < 0.08
    x = (generator.normal(size=(2, 3000)) + 0.5 * is_fault).round(6)
    path = tmp_path_factory.mktemp("faults") / "table.csv"
    pl.DataFrame({"a": x[0], "b": x[1], "y": np.where(is_fault, "fault", "ok")}).write_csv(path)
    return path


def miss_rate(made):
    (fault,) = (each for each in made["observed"]["classes"] if each["label"] == "fault")
    return fault["wrong"] / fault["n"]


def test_a_model_that_does_nothing_is_shown_up(rare_faults):
    made = run_json("learn", rare_faults, "--target", "y", *QUICK)
    assert made["observed"]["commonest_error"] == pytest.approx(0.08, abs=0.015)
    assert miss_rate(made) > 0.95
    said = run("learn", rare_faults, "--target", "y", *QUICK).stdout
    assert "always answering ok" in said
    assert "any better" in " ".join(made["certificate"]["notes"])
    assert "misses nearly all counted rows of class fault" in " ".join(made["certificate"]["notes"])


@pytest.mark.parametrize(
    "options",
    [
        [*QUICK, "--class-weight", "balanced"],
        ["--model", "boosting", "--class-weight", "FAULT=300"],
        ["--method", "svm", "--class-weight", "fault=12"],
    ],
)
def test_class_weights_make_the_model_find_a_rare_class(options, rare_faults):
    assert miss_rate(run_json("learn", rare_faults, "--target", "y", *options)) < 0.7


def test_the_best_of_several_models_meets_a_miss_rate(rare_faults, tmp_path):
    options = ["--target", "y", "--target-risk", "fault=0.2", "--out", tmp_path]
    made = run_json("learn", rare_faults, *options)
    certificate, answers = made["certificate"], run_json("apply", tmp_path, rare_faults)
    assert 0.17 < certificate["risk"] <= 0.2
    assert (certificate["beta"], certificate["shares"]) == (0.01, 6)
    assert miss_rate(made) == certificate["k"] / certificate["n"]
    scores, flagged = np.array(answers["score"]), np.array(answers["prediction"]) == "fault"
    assert scores[flagged].min() > scores[~flagged].max()
    assert run_json("verify", tmp_path, rare_faults)["replayed"]


def test_intervals_follow_the_row_and_meet_the_target():
    def noisy(count, seed):
        generator = np.random.default_rng(seed)
        x = generator.uniform(0, 1, count).round(6)
        return table_of(x=x, y=(3 * x + x * generator.normal(size=count)).round(6))

    outcome = LearnRecipe(target="y", model="linear", target_risk=0.1).run(noisy(3000, 0))
    fresh = noisy(5000, 1)
    answers, (x, y) = outcome.saved.result.answers(fresh), fresh.frame
    widths = answers["high"] - answers["low"]
    assert 0.09 < outcome.certificate.risk <= 0.1
    assert 0.05 < ((y < answers["low"]) | (y > answers["high"])).mean() <= 0.1
    assert widths.filter(x > 0.8).mean() > 2 * widths.filter(x < 0.2).mean()


def test_a_model_that_its_file_changes_gets_no_certificate(monkeypatch):
    def damaged(model):
        model.predictor[-1].coef_ *= -1
        return model

    monkeypatch.setattr(TableModel, "as_saved", damaged)
    assert "saved model fails" in run("learn", WELDS, "--target", "verdict", *QUICK).stderr


def test_no_counterexample_to_the_whole_pipeline():
    welds = read_table(WELDS)
    X, y = inputs_of(welds.drop(["verdict"])), welds.labels("verdict").astype(str)
    recipe = LearnRecipe(target="verdict", model="linear", method="p2l")
    (estimator,) = candidates(recipe, "classification", 100, (), y).values()

    def compress(rows):
        return clone(estimator).fit(*rows, pretrain_data=(X[:8], y[:8])).certificate_.support

    # Each checkpoint is a compression of its own, with its own share of beta.
    estimator.set_params(expected_k=None, checkpoints=())
    assert rc.compression.find_counterexample(compress, (X[8:50], y[8:50]), tries=30) is None


@pytest.mark.slow
def test_coverage_with_text_and_missing_cells():
    generator, risks, bounds = np.random.default_rng(0), [], []
    x, kind = generator.normal(size=3000).round(6), generator.choice(["a", "b", "c"], 3000)
    y = (x + (kind == "a") + generator.normal(size=3000) > 0).astype(int)
    x[::10] = np.nan
    population = table_of(x=pl.Series(x, nan_to_null=True), kind=kind, y=y)
    recipe = LearnRecipe(target="y", model="linear", method="holdout", beta=0.2, independent=True)
    for _ in range(100):
        outcome = recipe.run(
            table_of(**population.frame[generator.integers(0, 3000, 200)].to_dict())
        )
        risks.append(np.mean(outcome.saved.result.predict(population) != y))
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
    assert "-999,20,true" in run("apply", tmp_path, "-", stdin=new).stdout.splitlines()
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
    x, z = np.random.default_rng(0).normal(size=(2, 2000)).round(6)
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
        (["--target", "verdict", "--tolerance", "1"], "holds no numbers"),
        (["--target", "current", "--task", "classification"], "from 2 to 200 classes"),
        (["--target", "current", "--method", "svm"], "needs --tolerance"),
        (["--target", "current", "--tolerance", "1", "--per-class"], "one task only"),
        (["--target", "current", "--tolerance", "nan"], "tolerance"),
        (["--target", "verdict", "--abstain"], "share of the answers"),
        (["--target", "verdict", "--target-risk", "bad=0.1"], "No class is called 'bad'"),
        (["--target", "verdict", "--target-risk", "weak=x"], "got {'weak': 'x'}"),
        (["--target", "verdict", "--target-risk", "weak=0.001"], "samples"),
        (["--target", "verdict", "--target-precision", "0.9"], "CLASS=SHARE"),
        (["--target", "verdict", "--class-weight", "weak=-1"], "above 0"),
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
    model = rc.audit.load_result(ROOT / "tests" / "released" / "model-1.skops")
    rows = table_of(alloy=["steel"] * 2, current=[100, 250], speed=[7, 7], gap=[0.5, None])
    assert model.predict(rows).tolist() == ["weak", "sound"]


def test_a_file_with_a_foreign_function_or_version_is_refused(tmp_path, monkeypatch):
    model = TableModel.load(ROOT / "tests" / "released" / "model-1.skops")
    replace(model, predictor=FunctionTransformer(os.getcwd)).save(tmp_path / "foreign.skops")
    with monkeypatch.context() as patch:
        patch.setattr("riskcert.formats.Format.version", 99)
        model.save(tmp_path / "newer.skops")
    (tmp_path / "text.skops").write_text(json.dumps(model.to_dict()))
    for name, message in [("foreign", "not trust"), ("newer", "Upgrade"), ("text", "zip")]:
        with pytest.raises(FileError, match=message):
            TableModel.load(tmp_path / f"{name}.skops")
