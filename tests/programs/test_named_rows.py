"""Prices and conflicts of program files, by the names in the file."""

import highspy
import numpy as np
import polars as pl
import pytest

import riskcert as rc
from riskcert.scenario.programs import load_program, solve_program
from tests.support import run, run_json

WIND = np.random.default_rng(0).normal(100, 3, 600).round(3)
DISPATCH = """Minimize
 cost: 20 north + 30 south
Subject To
 balance: north + south = 150
 line: north <= 100
 reserve: south >= 5
Bounds
 south <= {most}
{more}End
"""
BUILD = """Minimize
 cost: 2 size + flow + 5 bought
Subject To
 need: flow + bought = 100
 room: flow - size <= 0
Bounds
 bought <= 15
 size <= {most}
End
"""
WORDS = """variables = ["north", "south"]
minimise = "20*north + 30*south"
[constraints]
balance = "north + south == 150"
thermal = "north <= line"
"<b>cap</b>" = "south <= {most}"
"""


@pytest.fixture
def files(tmp_path):
    def write(text, name="model.lp", column="line"):
        (tmp_path / name).write_text(text)
        pl.DataFrame({column: WIND}).write_csv(tmp_path / "z.csv")
        return tmp_path / name, tmp_path / "z.csv"

    return write


def test_prices_are_the_row_duals_of_the_file_and_reach_the_report(files, tmp_path):
    model, table = files(DISPATCH.format(most=99, more=""))
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(model))
    highs.run()
    balance, line, _ = highs.getSolution().row_dual
    found = run_json("scenario", model, table, "--out", tmp_path / "out")
    assert found["prices"] == pytest.approx({"balance": balance, "line": -line})
    assert "price of balance = 30\nprice of line = 10\n" in run("scenario", model, table).output
    assert "prices" not in run("verify", tmp_path / "out", table).output
    assert run("report", tmp_path / "out", "--out", tmp_path / "r.html").exit_code == 0
    assert "Prices" in (tmp_path / "r.html").read_text("utf-8")


def test_a_target_and_integers_are_mentioned_with_the_prices(files):
    model, table = files(DISPATCH.format(most=99, more="General\n south\n"))
    found = run_json("scenario", model, table, "--target-risk", "0.1")
    assert found["prices"] == pytest.approx({"balance": 20})
    assert "has no certificate" in found["prices_note"] and "integer" in found["prices_note"]


def test_a_row_with_a_recourse_is_priced_with_its_mean_cost(files):
    model, table = files(BUILD.format(most=999), column="need")
    program = load_program(model)

    def solve(shift):
        options = {"recourse": ["flow", "bought"], "shift": {"need": shift}}
        return solve_program(program, rc.tables.read_table(table), **options)

    slope = (solve(0.01).objective - solve(-0.01).objective) / 0.02
    assert solve(0.0).prices["need"] == pytest.approx(slope)


def test_a_program_in_words_has_prices_and_conflicts_by_its_names(files, tmp_path):
    found = run_json("scenario", *files(WORDS.format(most=99), "p.toml"))
    assert found["prices"] == pytest.approx({"balance": 30, "thermal": 10})
    failed = run("scenario", *files(WORDS.format(most=55), "p.toml"))
    assert failed.exit_code == 2
    assert f"thermal, in row {WIND.argmin()}\n  balance\n  <b>cap</b>" in failed.output


def test_a_models_conflict_names_its_rows_and_its_variables(files):
    def conflict(text, column, **options):
        model, table = files(text, column=column)
        with pytest.raises(rc.scenario.ConflictError) as raised:
            solve_program(load_program(model), rc.tables.read_table(table), **options)
        return sorted(each.text for each in raised.value.conflict)

    hard = conflict(DISPATCH.format(most=55, more=""), "line")
    assert hard == ["balance", "line", "the bound south <= 55"]
    later = conflict(BUILD.format(most=90), "need", recourse=["flow", "bought"])
    assert later == ["need", "room", "the bound bought <= 15", "the bound size <= 90"]


def test_a_conflict_names_a_scenario_behind_the_mean_cost(files):
    model, table = files(BUILD.format(most=88), column="need")
    with pytest.raises(rc.scenario.ConflictError, match="never given up") as raised:
        solve_program(load_program(model), rc.tables.read_table(table), recourse=["flow", "bought"])
    need, room = (each for each in raised.value.conflict if each.kind == "scenario")
    assert need.row == room.row and WIND[need.row] > 88 + 15
    assert f"(rows, from 0): {need.row}." in str(raised.value)


def test_the_report_does_not_take_the_recorded_rows_for_all_that_bind(files, tmp_path):
    model, table = files(DISPATCH.format(most=99, more=""))
    found = run_json("scenario", model, table, "--target-risk", "0.2", "--out", tmp_path / "out")
    assert found["violated"] > 20 and run("report", tmp_path / "out").exit_code == 0
    assert "and at least 8 more" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_pyomos_constant_has_no_price(files):
    text = DISPATCH.format(most=99, more="").replace("30 south", "30 south + 7 ONE_VAR_CONSTANT")
    text = text.replace("Bounds", " c_e_ONE_VAR_CONSTANT: ONE_VAR_CONSTANT = 1\nBounds")
    assert set(run_json("scenario", *files(text))["prices"]) == {"balance", "line"}


def test_a_target_records_the_cost_of_meeting_every_scenario_for_the_report(files):
    found = run_json("scenario", *files(DISPATCH.format(most=99, more="")), "--target-risk", "0.1")
    plain_cost = found["certificate"]["details"]["allowance"]["plain_cost"]
    assert plain_cost == pytest.approx(4500 - 10 * WIND.min())
