from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import beta, binom

from tests.support import run, run_json

TABLE = Path(__file__).parents[2] / "examples" / "inspections.csv"
FRAME = pl.read_csv(TABLE)
LABELS, SCORES = (
    ["--target", "truth", "--prediction", "label"],
    ["--target", "truth", "--score", "p"],
)
NUMBERS = ["--target", "depth", "--prediction", "estimate"]
IS_FAULT = (FRAME["truth"] == "fault").to_numpy()
ERRORS = (FRAME["estimate"] - FRAME["depth"]).abs().to_numpy()


def certified(folder, *options):
    certificate = run_json("certify", TABLE, *options, "--out", folder)["certificate"]
    assert run_json("verify", folder, TABLE)["replayed"]
    return certificate, run_json("apply", folder, TABLE)


def clopper_pearson(wrong, rows, level):
    return beta.ppf(1 - level, wrong + 1, rows - wrong)


@pytest.mark.parametrize("options", [LABELS, [*SCORES, "--threshold", "fault=0.5"]])
def test_labels_get_the_binomial_bound_for_each_class(options, tmp_path):
    certificate, answers = certified(tmp_path, *options, "--per-class")
    wrong = (FRAME["truth"] != FRAME["label"]).to_numpy()
    assert answers["prediction"] == FRAME["label"].to_list()
    assert certificate["risk"] == pytest.approx(clopper_pearson(wrong.sum(), len(wrong), 0.005))
    misses = clopper_pearson(wrong[IS_FAULT].sum(), IS_FAULT.sum(), 0.0025)
    assert certificate["parts"][0]["risk"] == pytest.approx(misses)


def test_a_miss_rate_sets_the_threshold_at_an_order_statistic(tmp_path):
    certificate, answers = certified(tmp_path, *SCORES, "--target-risk", "fault=0.1")
    budget = int(np.sum(binom.cdf(np.arange(100), IS_FAULT.sum(), 0.1) <= 0.005)) - 1
    threshold = np.sort(FRAME["p"].to_numpy()[IS_FAULT])[budget]
    assert certificate["risk"] <= 0.1
    assert answers["score"] == FRAME["p"].to_list()
    assert [label == "fault" for label in answers["prediction"]] == list(FRAME["p"] >= threshold)


def test_a_missing_score_is_not_taken_for_a_low_one(tmp_path):
    run_json("certify", TABLE, *SCORES, "--threshold", "fault=0.5", "--out", tmp_path)
    assert "line 3, column 'p'" in run("apply", tmp_path, "-", stdin="id,p\na,0.9\nb,NA\n").stderr


def test_a_precision_holds_among_the_flagged_rows(tmp_path):
    certificate, answers = certified(tmp_path, *SCORES, "--target-precision", "fault=0.7")
    assert certificate["risk"] <= 0.3
    assert IS_FAULT[np.array(answers["prediction"]) == "fault"].mean() > 0.7


def test_numbers_get_a_tolerance_or_an_interval(tmp_path):
    fixed = certified(tmp_path / "a", *NUMBERS, "--tolerance", "0.305")[0]
    assert fixed["risk"] == pytest.approx(clopper_pearson((ERRORS > 0.305).sum(), 800, 0.01))
    aimed, answers = certified(tmp_path / "b", *NUMBERS, "--target-risk", "0.1")
    outside = (FRAME["depth"] < pl.Series(answers["low"])) | (
        FRAME["depth"] > pl.Series(answers["high"])
    )
    assert aimed["risk"] <= 0.1
    assert 40 < outside.sum() == aimed["k"]


@pytest.mark.parametrize(
    ("options", "losses"),
    [
        ([*NUMBERS, "--loss", "absolute", "--cap", "0.3"], np.minimum(ERRORS, 0.3)),
        (
            [*LABELS, "--cost", "fault:ok=5"],
            (FRAME["truth"] != FRAME["label"]) * (1 + 4 * IS_FAULT),
        ),
    ],
)
def test_a_mean_loss_is_bounded(options, losses, tmp_path):
    certificate, losses = certified(tmp_path, *options)[0], np.asarray(losses)
    assert np.allclose(sorted(certificate["losses"]), np.sort(losses))
    assert losses.mean() < certificate["risk"] < 1.6 * losses.mean()


def test_groups_and_numbered_classes():
    rows = [f"{j // 3},{j % 2},{j % 2 if j > 3 else 1}" for j in range(90)]
    options = ["--target", "y", "--prediction", "guess", "--group", "unit"]
    made = run_json("certify", "-", *options, stdin="\n".join(["unit,y,guess", *rows]))
    assert made["certificate"]["risk"] == pytest.approx(clopper_pearson(1, 30, 0.01))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "truth"], "use --prediction"),
        (SCORES, "exactly one of"),
        ([*LABELS, "--target-risk", "fault=0.1"], "exactly one of"),
        (["--target", "truth", "--prediction", "p"], "holds scores"),
        (["--target", "truth", "--prediction", "truth"], "different columns"),
        (NUMBERS, "holds measurements"),
        ([*NUMBERS, "--loss", "absolute"], "--cap"),
        ([*LABELS, "--cost", "fault=5"], "TRUTH:PREDICTED"),
        ([*LABELS, "--tolerance", "1"], "is not a number"),
    ],
)
def test_bad_input_gets_one_message(options, message):
    result = run("certify", TABLE, *options)
    assert result.exit_code == 2
    assert message in result.stderr


def test_numbers_are_compared_with_words_as_they_are_written(tmp_path):
    truth = np.random.default_rng(0).choice(["1", "low", "high", "other"], 80)
    path = tmp_path / "t.csv"
    path.write_text("y,p\n" + "".join(f"{y},{'1' if y == 'low' else '1.0'}\n" for y in truth))
    command = ["certify", path, "--target", "y", "--prediction", "p"]
    assert "use --text p" in run(*command).stderr
    assert run_json(*command, "--text", "p")["certificate"]["k"] == len(truth)


def test_a_monitor_says_that_a_mean_loss_needs_python(tmp_path):
    run_json("certify", TABLE, *LABELS, "--cost", "fault:ok=5", "--out", tmp_path)
    refused = run("monitor", tmp_path, TABLE)
    assert refused.exit_code == 2
    assert "A mean loss is watched from Python only" in refused.stderr
    assert not (tmp_path / "monitor.json").exists()
