import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import riskcert as rc
from riskcert.workflows.recipes.base import is_serial
from tests.support import run, run_json

PUMPS = Path(__file__).parents[2] / "examples" / "pumps.csv"
FRAME = pl.read_csv(PUMPS)


def written(folder, frame, name="table.csv"):
    frame.write_csv(folder / name)
    return folder / name


def test_the_default_is_a_box_with_every_row_counted(tmp_path):
    printed = run_json("region", PUMPS, "--beta", "0.05", "--out", tmp_path)
    points, certificate = FRAME.to_numpy(), rc.load_certificate(tmp_path / "certificate.json")
    assert printed["region"]["low"] == points.min(axis=0).tolist()
    assert printed["region"]["high"] == points.max(axis=0).tolist()
    assert certificate.support == sorted({*points.argmin(axis=0), *points.argmax(axis=0)})
    assert certificate.risk == rc.bounds.bounded_compression(certificate.k, 6, len(points), 0.05)
    assert printed["certificate"] == certificate.to_dict()


def test_at_a_target_risk_an_outlier_does_not_stretch_the_region(tmp_path):
    table = written(tmp_path, FRAME.with_columns(FRAME["flow"].scatter(7, 900.0)))
    made = run_json("region", table, "--target-risk", "0.05", "--out", tmp_path / "out")
    assert 0.04 < made["certificate"]["risk"] <= 0.05
    assert made["region"]["high"][0] < 60
    assert np.argmax(run_json("apply", tmp_path / "out", table)["distance"]) == 7
    assert run_json("verify", tmp_path / "out", table)["replayed"]


def test_the_printed_box_is_rounded_outwards():
    printed = run("region", "-", stdin="x\n0.123456789\n9.876543211\n1\n").stdout
    assert "0.1234567 to 9.876544" in printed


def test_text_columns_are_left_out_aloud_unless_asked_for(tmp_path):
    table = written(tmp_path, FRAME.with_columns(site=pl.lit("north")))
    assert "hold text or nothing: site" in run("region", table).stdout
    assert "hold text or nothing: flow, site" in run("region", table, "--text", "flow").stdout
    asked = run("region", table, "--columns", "flow,site")
    assert asked.exit_code == 2
    assert "line 2, column 'site'" in asked.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,\n5,6\n", "line 3, column 'b'"),
        ("a,b\n1,2\n3,x\n5,y\n", "column 'b'"),
        ("a,b\nu,v\nw,x\n", "no column of numbers"),
    ],
)
def test_no_row_or_mixed_column_is_dropped(text, message):
    result = run("region", "-", "--header", stdin=text)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    "command", [["region"], ["learn", "--target", "flow", "--model", "linear"]]
)
def test_copied_rows_stop_the_run_until_grouped_or_vouched_for(command, tmp_path):
    copies = pl.concat([FRAME[:100].with_columns(pump=pl.format("P{}", pl.int_range(100)))] * 10)
    table = written(tmp_path, copies)
    stopped = run(*command, table, "--out", tmp_path / "out")
    assert stopped.exit_code == 2
    assert "--group" in stopped.stderr
    assert "--independent" in stopped.stderr
    assert not (tmp_path / "out").exists()

    grouped = run_json(*command, table, "--group", "PUMP")["certificate"]
    vouched = run_json(*command, table, "--independent")["certificate"]
    assert (grouped["unit"], 10 * grouped["n"]) == ("group", vouched["n"])
    assert "vouches" in vouched["assumptions"][-1]


SOME_OF_900 = np.sort(np.random.default_rng(0).choice(900, 600, replace=False))


@pytest.mark.parametrize(
    "tickets",
    [np.arange(600), SOME_OF_900, 3600 * SOME_OF_900, [f"{i:05}" for i in SOME_OF_900]],
    ids=["running", "gaps", "hours in seconds", "padded"],
)
def test_a_column_that_numbers_the_rows_is_left_out(tickets, tmp_path):
    copies = pl.concat([FRAME[:60]] * 10).with_columns(ticket=pl.Series(tickets))
    assert "--independent" in run("region", written(tmp_path, copies)).stderr
    # The labels are noise, but the file is sorted by them.
    frame = FRAME.with_columns(ticket=pl.Series(tickets), label=pl.int_range(600) < 300)
    table = written(tmp_path, frame)
    assert run_json("region", table)["region"]["columns"] == FRAME.columns
    assert "is a clock or a counter" in run("region", table, "--columns", "ticket").stderr
    named = run_json("region", table, "--columns", "ticket", "--independent")
    assert named["region"]["low"] == [int(tickets[0])]
    certificate = run_json("learn", table, "--target", "label", "--model", "linear")["certificate"]
    assert certificate["risk"] > 0.5
    assert "only number the rows: ticket" in certificate["notes"][1]


@pytest.mark.parametrize(("draws", "places"), [(12, 12), (30, 60), (100, 1000), (300, 20_000)])
def test_independent_draws_pass_for_serial_numbers_only_by_the_stated_chance(draws, places):
    columns = np.random.default_rng(0).integers(places, size=(300, draws))
    assert np.mean([is_serial(pl.Series(column), 0.01) for column in columns]) <= 0.01


def test_nothing_is_overwritten_unasked(tmp_path):
    (tmp_path / "region.json").write_text("mine")
    assert run("region", PUMPS, "--out", tmp_path).exit_code == 2
    assert (tmp_path / "region.json").read_text() == "mine"
    assert run("region", PUMPS, "--out", tmp_path, "--force").exit_code == 0


@pytest.mark.parametrize("shape", ["box", "ball", "ellipsoid"])
def test_apply_finds_columns_by_name_and_keeps_text_inert(shape, tmp_path):
    run_json("region", PUMPS, "--shape", shape, "--out", tmp_path)
    assert all(run_json("apply", tmp_path, PUMPS)["inside"])
    new = "inside,Temperature,flow,pressure\n=1+1,58,42,6.1\nb,99,42,6.1\nc,,42,6.1\n"
    printed = run("apply", tmp_path / "region.json", "-", stdin=new).stdout.splitlines()
    rest, distances = zip(*(line.rsplit(",", 1) for line in printed), strict=True)
    assert (distances[0], distances[3]) == ("distance", "")
    assert float(distances[1]) < 0 < float(distances[2])
    assert list(rest) == [
        "inside,Temperature,flow,pressure,riskcert_inside",
        "'=1+1,58,42,6.1,true",
        "b,99,42,6.1,false",
        "c,,42,6.1,false",
    ]


def test_apply_refuses_what_it_cannot_use(tmp_path):
    assert "holds none of" in run("apply", tmp_path, PUMPS).stderr
    run_json("region", PUMPS, "--out", tmp_path)
    for arguments, message in [
        ([tmp_path, written(tmp_path, FRAME.drop("flow"))], "no column 'flow'"),
        ([tmp_path / "certificate.json", PUMPS], "not a region"),
        ([PUMPS, PUMPS], "not a result"),
        ([tmp_path, PUMPS, "--out", tmp_path / "table.csv"], "--force"),
        ([tmp_path, PUMPS, "--out", tmp_path / "answers.xlsx"], "name a .csv file"),
    ]:
        result = run("apply", *arguments)
        assert result.exit_code == 2
        assert message in result.stderr


def test_region_and_verify_load_no_heavy_library(tmp_path):
    code = (
        "import sys; from riskcert.cli import main; _, table, out = sys.argv;"
        "main(['region', table, '--out', out], standalone_mode=False);"
        "main(['verify', out, table], standalone_mode=False);"
        "assert not {'sklearn', 'cvxpy', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, PUMPS, tmp_path], check=True, capture_output=True)
