"""The demo, and the scenario command at a target risk."""

from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linprog

from tests.support import run, run_json

EXAMPLES = Path(__file__).parents[2] / "examples"
COOLING = EXAMPLES / "cooling.toml", EXAMPLES / "heat.csv"


def test_the_demo_saves_what_it_says_and_its_check_is_right(tmp_path):
    printed = run_json("demo", "--out", tmp_path)
    used, aside = (
        np.loadtxt(tmp_path / name, delimiter=",", skiprows=1)
        for name in ("measurements.csv", "set-aside.csv")
    )
    *slopes, offset, margin = printed["design"].values()
    missed = np.abs(aside[:, :2] @ slopes + offset - aside[:, 2]) > margin
    assert (len(used) + len(aside), missed.sum()) == (442, printed["set_aside"]["outside"])
    assert printed["certificate"]["risk"] <= 0.1

    rows, ones = np.c_[used[:, :2], np.ones(len(used))], np.ones((len(used), 1))
    band = np.block([[rows, -ones], [-rows, -ones]]), np.r_[used[:, 2], -used[:, 2]]
    cautious = linprog([0, 0, 0, 1], *band, bounds=(None, None)).fun
    assert printed["saved"] == pytest.approx(cautious - margin)
    assert printed["saved"] > 0.25 * cautious
    assert run_json("verify", tmp_path, tmp_path / "measurements.csv")["replayed"]
    assert "against the bound of" in " ".join(run("demo").stdout.split())


def test_a_target_risk_is_met_more_cheaply_and_replays(tmp_path):
    found = run_json("scenario", *COOLING, "--target-risk", 0.1, "--out", tmp_path)
    assert found["certificate"]["risk"] <= 0.1
    assert found["objective"] + found["saved"] == pytest.approx(
        run_json("scenario", *COOLING)["objective"]
    )
    assert found["saved"] > 0
    assert run_json("verify", tmp_path, COOLING[1])["replayed"]


def test_each_named_constraint_may_have_its_own_risk():
    risks = {"west_hall": 0.2, "east_hall": 0.05, "both_halls": 0.1}
    options = [f"--target-risk={name}={risk}" for name, risk in risks.items()]
    parts = run_json("scenario", *COOLING, *options)["certificate"]["parts"]
    for part, (name, risk) in zip(parts, risks.items(), strict=True):
        assert name in part["event"]
        assert part["risk"] <= risk


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["0.001"], "needs"),
        (["5"], "between 0 and 1"),
        (["0.1", "--target-risk", "a=0.1"], "once for each"),
    ],
)
def test_a_target_that_cannot_be_met_or_read(options, message):
    result = run("scenario", *COOLING, "--target-risk", *options)
    assert result.exit_code == 2
    assert message in result.stderr
