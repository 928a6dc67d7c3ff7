"""riskcert certify on pass-or-fail results, and on a model's own ends."""

import numpy as np
import polars as pl
import pytest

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
    assert ((answers["low"] > y) | (answers["high"] < y)).sum() == certificate["k"] > 150
    (note,) = (each for each in certificate["notes"] if "each end moved inwards by" in each)
    moved = float(note.removesuffix(".").split()[-1])
    assert answers["high"].to_numpy() == pytest.approx(middle + 4 - moved)
    assert run("verify", out, rows).exit_code == 0
