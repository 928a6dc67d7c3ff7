"""The monitor counts each case once, and drops none that only matches by chance."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import riskcert as rc
from riskcert.audit import Monitor
from riskcert.errors import InputQuestion
from tests.support import run, run_json

RNG = np.random.default_rng(0)
BOX = rc.learn.smallest_region(RNG.random((400, 2)).round(6))
NEW = (1.02 * RNG.random((30_000, 2))).round(6)


def counts(monitor):
    return monitor.watches[0].cases, monitor.watches[0].failed


def expected(rows):
    return len(rows), np.sum(~BOX.contains(rows))


def labels(count):
    """A model's label beside the truth: only four different rows."""
    y = RNG.integers(2, size=count)
    return (y ^ (RNG.random(count) < 0.1))[:, None], y


MODEL = rc.learn.certify_model(lambda X: X[:, 0], *labels(5000))


def test_an_old_batch_is_known_after_a_long_history_and_within_a_log():
    monitor = Monitor(BOX).update(NEW[:20]).update(NEW[20:40]).update(NEW[40:29_000])
    assert monitor.update(NEW[:20]).skipped == 20
    assert counts(monitor.update(NEW[:29_500])) == expected(NEW[:29_500])
    newest_first = np.concatenate([NEW[29_500:], NEW[:29_500]])
    assert counts(monitor.update(newest_first)) == expected(NEW)


def test_a_growing_log_of_few_distinct_rows_counts_once():
    (X, y), monitor = labels(1500), Monitor(MODEL)
    for day in range(1, 31):
        monitor.update((X[: 50 * day], y[: 50 * day]))
    assert counts(monitor) == (1500, np.sum(X[:, 0] != y))


def test_rows_that_match_by_chance_are_all_counted():
    (X, y), monitor = labels(300), Monitor(MODEL)
    for row in range(300):
        monitor.update((X[row : row + 1], y[row : row + 1]))
    assert counts(monitor) == (300, np.sum(X[:, 0] != y))


@pytest.mark.parametrize(
    ("first", "second"), [(slice(1), slice(2)), (slice(9000), slice(8980, 9020))]
)
def test_a_doubtful_match_is_asked_about_and_ids_settle_it(first, second):
    days = pd.date_range("2000-01-01", periods=len(NEW))
    monitor = Monitor(BOX).update(NEW[first], ids=days[first])
    with pytest.raises(InputQuestion) as asked:
        monitor.update(NEW[second])
    assert [answer.use.name for answer in asked.value.answers] == ["ids", "all_new"]
    assert counts(monitor) == expected(NEW[first])
    monitor.update(NEW[second], ids=days[second].as_unit("s"))
    assert counts(monitor) == expected(NEW[: second.stop])
    assert monitor.update(NEW[first], all_new=True).skipped == 0


@pytest.fixture
def folder(tmp_path):
    rng = np.random.default_rng(1)
    patient = np.repeat(np.arange(900), rng.integers(1, 7, 900))
    dose = rng.normal(size=len(patient)).round(3)
    state = np.where(dose + 0.5 * rng.normal(size=len(dose)) > 0, "high", "low")
    rows = pl.DataFrame({"patient": patient, "dose": dose, "state": state})
    rows.filter(patient < 600).write_csv(tmp_path / "first.csv")
    rows.filter(patient >= 600).write_csv(tmp_path / "new.csv")
    options = ("--target", "state", "--score", "dose", "--target-risk", "high=0.15")
    grouped = ("--group", "patient", "--per", "row", "--out", tmp_path / "result")
    run_json("certify", tmp_path / "first.csv", *options, *grouped)
    return tmp_path


def test_a_claim_per_row_takes_each_whole_group_s_share_once(folder):
    new = pd.read_csv(folder / "new.csv")
    threshold = rc.load_certificate(folder / "result/certificate.json").details["thresholds"][0]
    high = new[new["state"] == "high"]
    shares = (high["dose"] < threshold).groupby(high["patient"]).mean()
    for _ in range(2):
        watch = run_json("monitor", folder / "result", folder / "new.csv")["watches"][0]
        assert (watch["cases"], watch["failed"]) == (len(shares), pytest.approx(shares.sum()))
    new.assign(dose=new["dose"] + 0.0005).to_csv(folder / "more.csv", index=False)
    assert (
        "a group must come whole" in run("monitor", folder / "result", folder / "more.csv").output
    )


def test_ids_of_rows_do_not_let_a_group_come_in_parts(folder):
    new = pd.read_csv(folder / "new.csv").rename_axis("visit").reset_index()
    options = ("monitor", folder / "result", folder / "part.csv", "--id", "visit")
    new[::2].to_csv(folder / "part.csv", index=False)
    assert run(*options).exit_code == run(*options).exit_code == 0
    new[1::2].to_csv(folder / "part.csv", index=False)
    assert "a group must come whole" in run(*options).output
    assert run(*options, "--all-new").exit_code == 0


def test_labels_in_another_letter_case_are_asked_about(folder):
    (folder / "caps.csv").write_text((folder / "new.csv").read_text().replace("high", "High"))
    watch = ("monitor", folder / "result")
    asked = run(*watch, folder / "caps.csv")
    assert (asked.exit_code, "--label-case merge" in asked.output) == (2, True)
    merged = run_json(*watch, folder / "caps.csv", "--label-case", "merge", "--state", folder / "a")
    assert merged["watches"] == run_json(*watch, folder / "new.csv")["watches"]


@pytest.mark.parametrize(("raised", "status"), [("KeyboardInterrupt", 130), ("KeyError", 2)])
def test_neither_ctrl_c_nor_a_fault_of_ours_exits_like_an_alarm(raised, status):
    code = (
        "import riskcert.bounds, riskcert.cli\n"
        f"def fail(*_, **__): raise {raised}\n"
        "riskcert.bounds.compression = fail\n"
        "riskcert.cli.main()"
    )
    done = subprocess.run([sys.executable, "-c", code, "bound", "1", "10"], capture_output=True)
    assert done.returncode == status
    assert b"Traceback" not in done.stderr


def test_ctrl_c_before_a_command_has_started_is_no_alarm(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("click.Group.parse_args", interrupt)
    assert run("monitor").exit_code == 130


def test_an_escape_character_never_reaches_the_terminal(tmp_path):
    pl.DataFrame(NEW[:50], ["a\x1b]0;x\x07", "b"]).write_csv(tmp_path / "rows.csv")
    printed = run("region", tmp_path / "rows.csv").output
    assert "\x1b" not in printed
    assert "a\\x1b]0;x\\x07" in printed
