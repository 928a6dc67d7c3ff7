"""riskcert certify on pass-or-fail results, and on a model's own ends."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import binom

import riskcert as rc
from tests.support import run, run_json

RNG = np.random.default_rng(0)
PASSED = RNG.random(400) < 0.85
BOUND = rc.bounds.holdout(np.sum(~PASSED), 400, 0.01)


def spelt(words, passed=PASSED):
    return [words[int(each)] for each in passed]


@pytest.mark.parametrize("words", [(False, True), (0, 1), ("fail", "Pass")])
def test_outcomes_are_certified_verified_and_watched(words, tmp_path):
    runs, out = tmp_path / "runs.jsonl", tmp_path / "out"
    pl.DataFrame({"ok": spelt(words)}).write_ndjson(runs)
    certificate = run_json("certify", runs, "--passed", "ok", "--out", out)["certificate"]
    assert (certificate["risk"], certificate["event"]) == (BOUND, "a new sample fails")
    assert run("verify", out, runs).exit_code == 0
    (tmp_path / "new.csv").write_text("ok\nTRUE\nFALSE\nFALSE\n")
    assert run_json("monitor", out, tmp_path / "new.csv")["watches"][0]["failed"] == 2


def test_a_missing_outcome_is_never_dropped(tmp_path):
    (tmp_path / "runs.jsonl").write_text('{"ok": true}\n{"ok": null}\n{"ok": false}\n')
    done = run("certify", tmp_path / "runs.jsonl", "--passed", "ok")
    assert (done.exit_code, "line 2" in done.output) == (2, True)
    assert "--passed ok" in run("certify", tmp_path / "runs.jsonl", "--target", "ok").output


@pytest.mark.parametrize(
    ("truth_words", "words", "truth"),
    [
        (("fail", "pass"), ("fail", "pass"), np.ones(400, bool)),
        ((0, 1), (False, True), RNG.random(400) < 0.5),
        ((False, True), (0, 1), RNG.random(400) < 0.5),
    ],
)
def test_a_truth_and_a_prediction_may_be_spelt_differently(truth_words, words, truth, tmp_path):
    rows, out = tmp_path / "rows.csv", tmp_path / "out"
    columns = {"human": spelt(truth_words, truth), "judge": spelt(words, truth == PASSED)}
    pl.DataFrame(columns).write_csv(rows)
    found = run_json("certify", rows, "--target", "human", "--prediction", "judge", "--out", out)
    assert found["certificate"]["risk"] == BOUND
    assert run("verify", out, rows).exit_code == 0


@pytest.mark.parametrize("ends", [("--low", "a", "--high", "b"), ("--high", "b")])
def test_a_model_s_own_ends_are_moved_to_the_target(ends, tmp_path):
    middle = RNG.uniform(0, 5, 2000).round(3)
    y = np.maximum(middle + RNG.normal(size=2000), 0).round(3)
    rows, out = tmp_path / "rows.csv", tmp_path / "out"
    pl.DataFrame({"y": y, "a": (middle - 4).round(3), "b": (middle + 4).round(3)}).write_csv(rows)
    options = ("--target", "y", *ends, "--target-risk", 0.1, "--target-range", "0:", "--out", out)
    certificate = run_json("certify", rows, *options)["certificate"]
    answers = pl.read_csv(run("apply", out, rows).stdout.encode())
    assert answers["low"].min() == 0
    outside = (answers["low"].to_numpy() > y) | (answers["high"].to_numpy() < y)
    assert outside.sum() == certificate["k"] > 150
    (note,) = (each for each in certificate["notes"] if "each end moved inwards by" in each)
    moved = float(note.removesuffix(".").split()[-1])
    assert answers["high"].to_numpy() == pytest.approx(middle + 4 - moved)
    assert run("verify", out, rows).exit_code == 0


@pytest.fixture
def forecasts(tmp_path):
    """Return a table of two sites, whose errors are 1 to 200 and twice that, in some order."""
    rng = np.random.default_rng(1)
    guess, errors = rng.normal(size=400).round(2), np.outer([1, 2], np.arange(1, 201)).ravel()
    columns = {"y": guess + errors - 0.0001, "guess": guess, "site": np.repeat(["a", "b"], 200)}
    pl.DataFrame(columns)[rng.permutation(400)].write_csv(path := tmp_path / "rows.csv")
    return path, "--target", "y", "--independent"


def test_one_limit_says_how_far_it_lies_from_the_prediction(forecasts):
    options = ("certify", *forecasts, "--prediction", "guess", "--target-risk", 0.1, "--side")
    errors = np.sort(np.outer([1, 2], np.arange(1, 201)).ravel())
    budget = np.sum(binom.cdf(np.arange(400), 400, 0.1) <= 0.01) - 1
    upper, lower = (run(*options, side).stdout for side in ("upper", "lower"))
    assert f"Each upper limit is the prediction plus {errors[-1 - budget]}." in upper
    assert f"Each lower limit is the prediction plus {errors[budget] - 0.01}." in lower

    reach = 200 - (np.sum(binom.cdf(np.arange(200), 200, 0.1) <= 0.005) - 1)
    lines = [line.split() for line in run(*options, "upper", "--by", "site").stdout.splitlines()]
    found = {line[0]: line[4] for line in lines if line[:1] in (["site"], ["a"], ["b"])}
    assert found == {"site": "reach", "a": str(reach), "b": str(2 * reach)}


@pytest.mark.parametrize(
    ("options", "advice"),
    [(("--tolerance", 1), "--target-risk"), (("--target-risk", 0.1, "--side", "lower"), "--side")],
)
def test_a_model_s_own_ends_are_refused_in_the_command_s_own_words(forecasts, options, advice):
    done = run("certify", *forecasts, "--high", "guess", *options)
    assert (done.exit_code, advice in done.output, "quantiles" in done.output) == (2, True, False)
