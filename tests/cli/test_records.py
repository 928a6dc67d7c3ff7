"""The commands for records and for deployed results: periods, backtest and monitor."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.samples.made_up import series
from tests.support import run, run_json

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def rng(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return np.random.default_rng(0)


def written(name, **columns):
    pl.DataFrame(columns).write_csv(name)
    return name


def hourly(values):
    times = pd.date_range("2021", periods=len(values), freq="h").strftime("%Y-%m-%d %H:%M")
    return written("record.csv", when=times.tolist(), load=values)


def test_a_refused_record_is_certified_by_its_periods(rng):
    load = series(rng, 48 * 300, 0.85)[:, 0].round(3)
    assert "riskcert periods" in run("region", hourly(load)).stderr
    assert run_json("periods", "record.csv", "--length", "2d", "--out", "p.csv")["periods"] == 300
    certificate = run_json("region", "p.csv", "--group", "period")["certificate"]
    assert (certificate["n"], certificate["unit"]) == (300, "group")
    run_json("periods", "record.csv", "--length", "48", "--wide", "--out", "w.csv")
    assert np.array_equal(pl.read_csv("w.csv").to_numpy(), load.reshape(300, 48))


def test_a_random_walk_has_no_period_but_its_changes_do(rng):
    steps = rng.normal(size=3000).round(2)
    refused = run("periods", hourly(steps.cumsum().round(2)), "--out", "p.csv")
    assert (refused.exit_code, Path("p.csv").exists()) == (2, False)
    assert run_json("periods", "record.csv", "--changes", "--out", "p.csv")["length"] == "1h"
    assert pl.read_csv("p.csv")["load"].to_list() == steps[1:].tolist()


def test_a_region_is_backtested_in_time_order_and_drawn(rng):
    walk = rng.normal(size=960).cumsum()
    pl.read_csv(hourly(walk)).sample(fraction=1, shuffle=True, seed=0).write_csv("record.csv")
    found = run_json("backtest", "record.csv", "--train", "20d", "--test", "10d", "--plot", "b.png")
    assert [each["failed"] for each in found["stretches"]] == [
        np.sum((later < past.min()) | (later > past.max()))
        for past, later in [(walk[:480], walk[480:720]), (walk[240:720], walk[720:])]
    ]
    assert Path("b.png").read_bytes().startswith(b"\x89PNG")
    assert run("backtest", "record.csv", "--shape", "box", "--target", "load").exit_code == 2


def test_a_program_and_a_saved_model_are_backtested(rng):
    found = run_json(
        "backtest", EXAMPLES / "heat.csv", "--program", EXAMPLES / "cooling.toml", "--test", "100"
    )
    assert found["cases"] == 200
    assert found["rate"] < found["bound"]
    x = rng.normal(size=600)
    written("t.csv", x=x[:300], y=np.where(x[:300] > 0, "up", "down"))
    run_json("learn", "t.csv", "--target", "y", "--model", "linear", "--out", "model")
    written("turned.csv", x=x, y=np.where((x > 0) == (np.arange(600) < 300), "up", "down"))
    assert run_json("backtest", "turned.csv", "--like", "model", "--test", "300")["rate"] > 0.9


def test_a_column_of_predictions_is_backtested_by_row_and_by_group(rng):
    forecast, error = rng.normal(size=(2, 800)).round(6)
    day = np.sort(rng.integers(200, size=800))
    written("t.csv", day=day, forecast=forecast, load=forecast + error)
    asked = ("backtest", "t.csv", "--target", "load", "--prediction", "forecast", "--test", "400")
    failed = pd.Series(abs(error) > 1.5)
    assert run_json(*asked, "--tolerance", "1.5")["rate"] == failed[400:].mean()
    by_day = failed.groupby(day).mean()[lambda shares: shares.index > day[399]]
    found = run_json(*asked, "--tolerance", "1.5", "--group", "day", "--per", "row")
    assert found["rate"] == pytest.approx(by_day.mean())
    assert run_json(*asked, "--target-risk", "0.1")["bound"] <= 0.1
    assert "--tolerance" in run(*asked).stderr
    assert "goes with --target" in run("backtest", "t.csv", "--prediction", "forecast").stderr


def test_the_monitor_remembers_and_exits_1_from_an_alarm_on(rng):
    box = run_json("region", written("t.csv", a=rng.random(500)), "--out", "box")["region"]
    assert "shaped the result" in run("monitor", "box", "t.csv").stderr
    usual, high = rng.random(300), rng.random(100) + 0.3
    assert not run_json("monitor", "box", written("1.csv", a=usual))["alarm"]
    assert "Skipped 300 rows that came before" in run("monitor", "box", "1.csv").stderr
    assert "cannot change" in run("monitor", "box", "--alpha", "0.5").stderr
    assert run("monitor", "box", written("2.csv", a=high)).exit_code == 1
    shown = run("monitor", "box", "--json")
    (watch,), both = json.loads(shown.stdout)["watches"], np.append(usual, high)
    assert (shown.exit_code, watch["cases"]) == (1, 400)
    assert watch["failed"] == np.sum((both < box["low"]) | (both > box["high"]))
    assert run("monitor", "box", "1.csv", "--state", "other.json").exit_code == 0
    run_json("region", "t.csv", "--beta", "0.1", "--out", "box", "--force")
    assert "another certificate" in run("monitor", "box", "2.csv").stderr


def test_the_monitor_watches_groups_models_and_designs(rng):
    units = np.arange(600) // 3
    run_json("region", written("t.csv", u=units, a=rng.random(600)), "--group", "u", "--out", "box")
    found = run_json("monitor", "box", written("new.csv", u=units[:90], a=rng.random(90)))
    assert found["watches"][0]["cases"] == 30

    x = rng.normal(size=700)
    written("t.csv", x=x[:600], y=np.where(x[:600] > 0, "up", "down"))
    run_json("learn", "t.csv", "--target", "y", "--model", "linear", "--out", "model")
    assert "no column 'y'" in run("monitor", "model", written("new.csv", x=x[600:])).stderr
    assert run("monitor", "model", written("new.csv", x=x[600:], y=["up"] * 100)).exit_code == 1

    run_json("scenario", EXAMPLES / "cooling.toml", EXAMPLES / "heat.csv", "--out", "design")
    (pl.read_csv(EXAMPLES / "heat.csv") * 1.5).write_csv("hot.csv")
    assert run("monitor", "design", "hot.csv").exit_code == 1


def test_the_monitor_watches_each_named_constraint(rng):
    named = {"lines": "flow <= a", "reserve": "gap <= b"}
    program = {"variables": ["a", "b"], "minimize": "a + b", "constraints": named}
    Path("program.json").write_text(json.dumps(program))
    written("t.csv", flow=rng.normal(size=2000), gap=rng.normal(size=2000))
    risks = ["--target-risk", "reserve=0.02", "--target-risk", "lines=0.3"]
    run_json("scenario", "program.json", "t.csv", *risks, "--out", "design")
    a, b = json.loads(Path("design/design.json").read_text())["x"]
    flow, gap = rng.normal(-1, size=500), rng.normal(1, size=500)
    shown = run("monitor", "design", written("new.csv", flow=flow, gap=gap), "--json")
    overall, reserve, lines = json.loads(shown.stdout)["watches"]
    assert (lines["failed"], reserve["failed"]) == (np.sum(flow > a), np.sum(gap > b))
    assert (overall["alarm_at"], reserve["alarm_at"], shown.exit_code) == (None, 500, 1)
