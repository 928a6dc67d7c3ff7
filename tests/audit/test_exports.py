"""The monitor on exports as people keep them: grown, sorted, saved again, with dates for IDs."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from riskcert.audit import Monitor
from riskcert.errors import InputQuestion
from tests.audit.test_repeats import BOX, MODEL, NEW, counts, expected, labels
from tests.support import run, run_json

RELEASED = Path(__file__).parents[1] / "released"


def test_equal_rows_of_one_day_are_no_copies():
    (X, y), monitor = labels(700), Monitor(MODEL)
    days = np.repeat(np.arange(14), 50)
    for stop in (350, 700):
        monitor.update((X[:stop], y[:stop]), ids=days[:stop])
    assert counts(monitor) == (700, np.sum(X[:, 0] != y))
    with pytest.raises(InputQuestion, match="repeat another"):
        monitor.update((np.ones((20, 1), int), np.ones(20, int)), ids=np.full(20, 14))


def test_a_row_that_stands_twice_with_its_id_counts_once():
    twice = [*range(30), 4, 5]
    assert counts(Monitor(BOX).update(NEW[twice], ids=twice)) == expected(NEW[:30])


def test_sorted_batches_that_match_by_chance_are_never_skipped():
    y = np.repeat([0, 0, 1, 1], [45, 5, 5, 45])
    batch = np.repeat([0, 1, 0, 1], [45, 5, 5, 45])[:, None], y
    monitor = Monitor(MODEL).update(batch)
    with pytest.raises(InputQuestion):
        monitor.update(batch)
    assert counts(monitor.update(batch, all_new=True)) == (200, 20)


def test_ids_that_come_late_or_change_do_not_count_old_rows_again():
    monitor = Monitor(BOX).update(NEW[:100]).update(NEW[:200], ids=np.arange(200))
    monitor.update(NEW[:300], ids=[f"no. {i}" for i in range(300)])
    assert counts(monitor) == expected(NEW[:300])
    with pytest.raises(InputQuestion, match="given before"):
        monitor.update(NEW[150:400], ids=np.arange(1150, 1400))


def test_ids_that_start_again_are_asked_about():
    monitor = Monitor(BOX).update(NEW[:20], ids=np.arange(20))
    with pytest.raises(InputQuestion, match="other values"):
        monitor.update(NEW[20:40], ids=np.arange(20))
    monitor.update(NEW[20:40], ids=np.arange(20), all_new=True)
    assert counts(monitor) == expected(NEW[:40])


def test_threads_that_share_a_monitor_count_each_batch_once():
    monitor = Monitor(BOX)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(monitor.update, np.repeat(NEW[:20_000].reshape(10, -1, 2), 2, axis=0)))
    assert counts(monitor) == expected(NEW[:20_000])


def test_a_sorted_log_counts_once_or_is_asked_about():
    def log(stop):
        return NEW[:stop][np.argsort(NEW[:stop, 0])]

    monitor = Monitor(BOX)
    for stop in range(30, 301, 30):
        monitor.update(log(stop))
    assert counts(monitor) == expected(NEW[:300])
    with pytest.raises(InputQuestion):
        Monitor(BOX).update(log(4)).update(log(8))
    X, y = labels(100)
    with pytest.raises(InputQuestion):
        Monitor(MODEL).update((X[:50], y[:50])).update((X[np.argsort(y)], np.sort(y)))


@pytest.mark.parametrize("by_id", [(), ("--id", "unit")])
def test_an_export_is_known_however_it_is_saved(tmp_path, by_id):
    rows = pd.DataFrame(NEW[:600].round(3), columns=["flow", "head"]).assign(unit=range(600))
    rows[300:].to_csv(tmp_path / "first.csv", index=False)
    run_json("region", tmp_path / "first.csv", "--exclude", "unit", "--out", tmp_path / "box")
    rows[:30].to_csv(tmp_path / "1.csv", index=False, float_format="%.4f")
    rows[:60].assign(exported="week 2").to_csv(tmp_path / "2.csv", index=False)
    rows[:90].sort_values("head").iloc[:, ::-1].to_excel(tmp_path / "3.xlsx", index=False)
    rows[:120].sort_values("flow").to_csv(tmp_path / "4.csv", index=False, sep=";")
    for week, name in enumerate(["1.csv", "2.csv", "3.xlsx", "4.csv"], 1):
        options = by_id if week > 1 else ()
        state = run_json("monitor", tmp_path / "box", tmp_path / name, *options)
        assert state["watches"][0]["cases"] == 30 * week


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_a_released_state_goes_on(tmp_path, release):
    state = shutil.copy(RELEASED / release / "monitor.json", tmp_path)
    watch = ("monitor", RELEASED / "0.2.0/region-risk", "--state", state)
    old = pd.read_csv(RELEASED / "0.2.0/monitored.csv")
    again = run(*watch, RELEASED / "0.2.0/monitored.csv")
    # Version 1 did not record the order of the rows, so it can only ask.
    assert again.exit_code == (2 if release == "0.2.0" else 0)
    assert "before" in again.output
    numbers = old.select_dtypes("float").columns
    old.assign(**(old[numbers] + 1e-3)).to_csv(tmp_path / "new.csv", index=False)
    assert run_json(*watch, tmp_path / "new.csv")["watches"][0]["cases"] == 120
