import json
from pathlib import Path

import pytest

from riskcert.tightness import experiment
from tests.support import run, run_json

SAMPLE = Path(__file__).parents[1] / "released" / "tightness-1.json"


def test_the_defaults_are_the_papers():
    found = run_json("tightness", "--datasets", "1e5")
    assert found["failure_probability"] == pytest.approx(0.0499022455599)
    assert found["simulated_failure_probability"] == sum(found["counts"][:-1]) / 1e5
    for check in found["failure_by_eta"] + found["change_by_size"]:
        assert check["exact"] == pytest.approx(
            check["simulated"], abs=check["upper"] - check["lower"]
        )
    assert found["failure_curve"]["exact"] == sorted(found["failure_curve"]["exact"], reverse=True)


def test_the_saved_format_keeps_its_meaning():
    saved = json.loads(SAMPLE.read_text())
    found = run_json("tightness", *(f"--{key}={saved[key]}" for key in ["n", "beta", "datasets"]))
    assert found.keys() == saved.keys()
    for key in ["version", "risks", "thresholds", "size_distribution", "failure_probability"]:
        assert found[key] == pytest.approx(saved[key])


def test_it_writes_the_figures_and_overwrites_only_when_forced(tmp_path):
    arguments = ["tightness", "--n", 90, "--expected-k", 3, "--datasets", 100, "--out", tmp_path]
    found = run_json(*arguments, "--format", "svg")
    assert found == json.loads((tmp_path / "tightness.json").read_text())
    drawn = {path.stem for path in tmp_path.glob("*.svg") if "<path" in path.read_text()}
    assert drawn == {"change", "failure", "sizes", "bounds"}
    again = run(*arguments)
    assert again.exit_code == 2 and "--force" in again.stderr


@pytest.mark.filterwarnings(
    "error", "ignore::pyparsing.PyparsingWarning"
)  # pyparsing, in old Matplotlib.
@pytest.mark.parametrize(("n", "beta", "eta"), [(1, 0.999, 0), (3, 1e-300, 5)])
def test_extreme_settings_are_drawn(n, beta, eta):
    found = experiment(n, beta, eta, datasets=1)
    assert found.failure.exact == found.failure.simulated == 0
    for figure in found.figures().values():
        figure.draw_without_rendering()


@pytest.mark.parametrize(
    "option", ["--n=0", "--n=1e7", "--eta=-1", "--datasets=0", "--datasets=1e12", "--jobs=0"]
)
def test_bad_input_exits_2(option):
    result = run("tightness", option)
    assert (result.exit_code, result.stdout) == (2, "")
