"""A result folder is one unit, and a failing standard output is an error of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from riskcert.cli import main
from riskcert.workflows.folders import reserved
from tests.support import run

ROOT = Path(__file__).parents[2]
PUMPS = ROOT / "examples" / "pumps.csv"
SAVED = ROOT / "tests" / "released" / "0.1.0"


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("earlier", ["learn", "private", "scenario"])
def test_force_replaces_all_that_went_with_the_old_certificate(earlier, tmp_path):
    out = shutil.copytree(SAVED / earlier, tmp_path / "out")
    assert run("report", out).exit_code == 0
    (out / "certificate.json").unlink()
    assert "--force" in run("region", PUMPS, "--out", out).stderr
    assert run("region", PUMPS, "--out", out, "--force").exit_code == 0
    assert names(out) == ["answers.json"] * (earlier != "scenario") + [
        "certificate.json",
        "region.json",
    ]


def test_force_leaves_a_users_namesakes(tmp_path):
    mine = ["design.json", "model.skops", "report.html", "rule.json"]
    for name in mine:
        (tmp_path / name).write_text("{}")
    for options in ([], ["--force"]):
        assert run("region", PUMPS, "--out", tmp_path, *options).exit_code == 0
        assert names(tmp_path) == sorted([*mine, "certificate.json", "region.json"])


@pytest.mark.parametrize("options", [[], ["--force"]])
def test_of_two_runs_into_one_folder_the_second_fails(options, tmp_path):
    with reserved(tmp_path, ["certificate.json", "model.skops"], force=False):
        second = run("region", PUMPS, "--out", tmp_path, *options)
        beside = run("apply", SAVED / "region-box", PUMPS, "--out", tmp_path / "answers.csv")
    assert (second.exit_code, beside.exit_code) == (2, 0)
    assert "Another run" in second.stderr
    assert names(tmp_path) == ["answers.csv"]


def test_an_unusable_out_is_found_before_the_table_is_read(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "out" / "region.json").mkdir(parents=True)
    for out, cause in [("file/below", "Cannot write"), ("out", "not a plain file")]:
        refused = run("region", "no such table", "--out", tmp_path / out, "--force")
        assert refused.exit_code == 2
        assert cause in refused.stderr


def test_a_run_that_fails_leaves_no_folder(tmp_path):
    assert run("region", "no such table", "--out", tmp_path / "a" / "b").exit_code == 2
    assert names(tmp_path) == []


@pytest.mark.parametrize(
    ("line", "unbuffered", "messages"),
    [
        ('"$@" >/dev/full', "", 1),
        ('"$@" >&-', "", 1),
        ('"$@" --help >/dev/full', "", 1),
        ('"$1" "$2" "$3" --version >/dev/full', "1", 1),
        ('"$@" >/dev/full 2>&1', "1", 0),
        ('ulimit -f 1; printf %500s > cut; "$@" >> cut', "1", 1),
    ],
)
def test_a_failing_standard_output_gives_one_message(line, unbuffered, messages, tmp_path):
    command = [sys.executable, "-m", "riskcert", "bound", "1", "100"]
    environment = {**os.environ, "PYTHONUNBUFFERED": unbuffered}
    done = subprocess.run(
        ["sh", "-c", line, "sh", *command], cwd=tmp_path, env=environment, capture_output=True
    )
    assert done.returncode == 2
    assert [b"standard output" in each for each in done.stderr.splitlines()] == [True] * messages


def test_text_that_the_terminal_cannot_show_is_escaped(tmp_path):
    (tmp_path / "t.csv").write_text("Δp,b\n1.5,2\n2.5,7\n3.5,1\n", "utf-8")
    done = CliRunner(charset="cp1252").invoke(main, ["region", str(tmp_path / "t.csv")])
    assert done.exit_code == 0
    assert r"\u0394p" in done.stdout


def test_ctrl_c_during_the_first_imports_shows_no_traceback(tmp_path):
    (tmp_path / "click.py").write_text("raise KeyboardInterrupt")
    done = subprocess.run([sys.executable, "-m", "riskcert"], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr.split()) == (130, [b"Aborted!"])
