"""riskcert track: the limits of a file, and a state that survives careless batches."""

import json

import numpy as np
import polars as pl
import pytest

import riskcert as rc
from tests.support import run, run_json

RNG = np.random.default_rng(0)
FORECAST = (100 + 20 * np.sin(np.arange(1500) / 4)).round(1)
RECORD = pl.DataFrame(
    {
        "day": np.datetime64("2020-01-01") + np.arange(1500),
        "load": (FORECAST + RNG.standard_t(4, 1500)).round(2),
        "forecast": FORECAST,
    }
)
OPTIONS = ("--target", "load", "--prediction", "forecast")


@pytest.fixture
def send(tmp_path):
    def sent(rows, *options):
        rows.write_csv(tmp_path / "rows.csv")
        state = ("--state", tmp_path / "state.json")
        return run("track", tmp_path / "rows.csv", *OPTIONS, *state, "--json", *options)

    return sent


def without_last_truth(rows):
    return rows.with_columns(rows["load"].clone().scatter(len(rows) - 1, None))


def test_a_file_gets_the_limits_that_python_gives(tmp_path):
    without_last_truth(RECORD).write_csv(tmp_path / "load.csv")
    done = run("track", tmp_path / "load.csv", *OPTIONS, "--out", tmp_path / "out")
    expected = rc.online.track(RECORD["load"], RECORD["forecast"])
    assert "In any T cases in a row, at most 5% of T plus 20 fall outside" in done.stdout
    assert f"line 1501 are {expected.low[-1]} and {expected.high[-1]}." in done.stdout
    written = pl.read_csv(tmp_path / "out/limits.csv", infer_schema_length=None)
    assert written["high"].fill_null(np.inf).to_list() == expected.high.tolist()
    assert written["failed"].sum() == expected.failed[:-1].sum()
    assert (tmp_path / "out/limits.png").stat().st_size > 10_000


@pytest.mark.parametrize("delay", [0, 2])
def test_batches_that_repeat_overlap_or_grow_give_the_limits_of_one_run(send, delay):
    batches = [RECORD[:300], RECORD[:300], without_last_truth(RECORD[250:1200]), RECORD[:1400]]
    for batch in [*batches, RECORD[1400:]]:
        found = json.loads(send(batch, "--delay", delay).stdout)
    expected = rc.online.track(RECORD["load"], RECORD["forecast"], delay=delay)
    assert found["high"] == expected.high[1400:].tolist()
    counts = found["certificate"]
    assert (counts["cases"], counts["failures"]) == (1500, expected.failed.sum())


@pytest.mark.parametrize(
    ("batch", "options", "cause"),
    [
        (RECORD[200:300].reverse(), (), "line 3: its time is not later"),
        (RECORD[[200, 201, 201]], (), "line 4: its time is not later"),
        (RECORD[199:300].with_columns(pl.col("load") + 1), (), "line 2: its time came before"),
        (RECORD[:50], (), "line 2: its time lies before"),
        (RECORD[200:300].drop("day"), (), "--time"),
        (RECORD[200:300], ("--target-risk", 0.1), "has used --target-risk 0.05"),
    ],
)
def test_a_batch_that_is_refused_leaves_the_state_as_it_was(send, tmp_path, batch, options, cause):
    send(RECORD[100:200])
    before = (tmp_path / "state.json").read_bytes()
    done = send(batch, *options)
    assert (done.exit_code, (tmp_path / "state.json").read_bytes()) == (2, before)
    assert cause in done.output


def test_a_class_s_threshold_is_kept_at_its_miss_rate(tmp_path):
    is_fault = RNG.random(3000) < 0.2
    score = (RNG.normal(size=3000) + np.linspace(3, 0, 3000) * is_fault).round(4)
    labels = np.where(is_fault, "Fault", "ok")
    pl.DataFrame({"score": score, "truth": labels}).write_csv(tmp_path / "scores.csv")
    options = ("--target", "score", "--side", "lower", "--label", "truth", "--only-class")
    found = run_json("track", tmp_path / "scores.csv", *options, "fault")
    missed = np.sum(is_fault & (score < np.array(found["low"], float)))
    assert found["certificate"]["cases"] == is_fault.sum()
    assert 0 < found["certificate"]["failures"] == missed <= 0.05 * is_fault.sum() + 20
    assert "No class is called" in run("track", tmp_path / "scores.csv", *options, "falt").output


@pytest.mark.parametrize("spelling", ["%m/%d/%Y", "%d/%m/%Y", "%d.%m.%y"])
def test_a_date_is_read_the_same_way_in_every_batch(send, spelling):
    spelt = RECORD.with_columns(pl.col("day").dt.to_string(spelling))
    assert "which number is the day" in send(spelt[1:2]).output
    # 1 to 11 February are dates either way round. The 11th comes twice, and the 13th is clear.
    for batch in [spelt[:31], spelt[31:32], spelt[32:42], spelt[41:42], spelt[42:43], spelt[43:44]]:
        found = json.loads(send(batch).stdout)
    assert found["certificate"]["cases"] == 44


def test_a_batch_may_hold_nothing_but_the_cases_to_come(send):
    send(RECORD[:100])
    ahead = json.loads(send(without_last_truth(RECORD[100:101])).stdout)
    later = json.loads(send(RECORD[100:200]).stdout)
    expected = rc.online.track(RECORD["load"][:200], RECORD["forecast"][:200])
    assert ahead["high"] == [expected.high[100]]
    assert later["high"] == expected.high[100:].tolist()
    assert "no column 'load'" in send(RECORD[200:300], "--exclude", "load").output


def test_a_day_ahead_that_the_slack_cannot_cover_is_explained(send, tmp_path):
    ahead = RECORD[:300].with_columns(RECORD["load"][:300].scatter(range(276, 300), None))
    assert "--slack 64" in send(ahead).output
    (tmp_path / "state.json").unlink()
    done = send(ahead, "--slack", 64)
    assert "--slack" not in done.stderr
    assert None not in json.loads(done.stdout)["high"][276:]


def test_the_hour_that_repeats_in_autumn_needs_its_offset(send):
    utc = pl.Series("day", np.datetime64("2024-10-25", "ms") + np.arange(96) * 3_600_000)
    local = utc.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Berlin")
    bare = RECORD[:96].with_columns(local.dt.replace_time_zone(None))
    assert "with their offsets" in send(bare).output
    send(RECORD[:60].with_columns(local[:60]))
    found = json.loads(send(RECORD[40:96].with_columns(utc[40:])).stdout)
    assert found["certificate"]["cases"] == 96


def test_a_class_is_counted_in_any_spelling_and_its_labels_cannot_change(send):
    ones, options = np.arange(1500) % 2, ("--label", "y", "--only-class", "1")
    labelled = RECORD.with_columns(y=ones)
    send(labelled[:100], *options)
    assert send(labelled[100:104].with_columns(y=None), *options).exit_code == 0
    found = json.loads(send(labelled[100:200].cast({"y": bool}), *options).stdout)
    assert found["certificate"]["cases"] == 100
    corrected = send(labelled[190:200].with_columns(y=1), *options)
    assert "line 2: its time came before, with other values" in corrected.output
