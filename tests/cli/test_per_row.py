"""--per row, from a table to a verified result."""

import numpy as np
import polars as pl
import pytest

from tests.support import run, run_json


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(700), rng.integers(2, 9, 700))
    dose = rng.normal(size=len(patient)).round(3)
    level = (dose + 0.3 * rng.normal(size=700)[patient] + 0.3 * rng.normal(size=len(dose))).round(3)
    state = np.where(level > 0, "high", "low")
    path = tmp_path_factory.mktemp("visits") / "visits.csv"
    pl.DataFrame({"patient": patient, "dose": dose, "level": level, "state": state}).write_csv(path)
    return path


LABELS = ("--target", "state", "--exclude", "level")


@pytest.mark.parametrize(
    ("command", "theorem"),
    [
        (("region", "--exclude", "state"), "bounded-compression"),
        (("region", "--exclude", "state", "--target-risk", 0.1), "share-threshold"),
        (("learn", *LABELS, "--model", "linear", "--per-class"), "share-holdout"),
        (("learn", *LABELS, "--method", "svm"), "preferent-compression"),
        (
            ("certify", "--target", "level", "--prediction", "dose", "--tolerance", 1),
            "share-holdout",
        ),
        (("certify", *LABELS, "--score", "dose", "--target-risk", "high=0.1"), "share-threshold"),
        (("certify", *LABELS, "--score", "dose", "--target-precision", "high=0.8"), "share-path"),
    ],
)
def test_each_command_certifies_a_random_row_of_a_new_group(visits, tmp_path, command, theorem):
    options = ("--group", "patient", "--per", "row", "--out", tmp_path)
    certificate = run_json(*command, visits, *options)["certificate"]
    assert (certificate["theorem"], certificate["per"]) == (theorem, "row")
    assert "a random row" in certificate["event"]
    assert run("verify", tmp_path, visits).exit_code == 0


def test_it_needs_a_group(visits):
    done = run("region", visits, "--per", "row")
    assert done.exit_code == 2
    assert "--per row is about a row of a new group, so it needs --group" in done.output


@pytest.mark.parametrize("targets", [["low=0.3"], ["low=0.3", "high=0.3"]])
def test_thresholds_for_groups_are_saved_and_confirmed(tmp_path, targets):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500).round(4)
    level = np.array(["low", "mid", "high"])[np.digitize(x + rng.normal(0, 0.4, 1500), [-0.5, 0.5])]
    table, out = tmp_path / "levels.csv", tmp_path / "out"
    pl.DataFrame({"patient": np.arange(1500) // 3, "x": x, "level": level}).write_csv(table)
    options = ["--target", "level", "--group", "patient", "--per", "row", "--model", "linear"]
    options += [word for target in targets for word in ("--target-risk", target)]
    assert run_json("learn", table, *options, "--out", out)["certificate"]["risk"] == 0.3
    assert run("verify", out, table).exit_code == 0
