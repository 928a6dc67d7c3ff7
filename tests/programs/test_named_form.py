"""Programs in words, and the other ways to save one."""

import json
import re
from pathlib import Path

import cvxpy as cp
import numpy as np
import polars as pl
import pytest
from scipy.io import savemat

import riskcert as rc
from riskcert.errors import FileError, ProgramError
from riskcert.scenario.programs import load_program, solve_program
from tests.support import run, run_json

EXAMPLES = Path(__file__).parents[2] / "examples"
T, NOISE = np.random.default_rng(0).uniform(0, 1, (2, 60))
Y = 2 * T + NOISE


@pytest.fixture
def solved(tmp_path):
    table = tmp_path / "table.csv"
    pl.DataFrame({"Note": ["a", "b"] * 30, "Load (<kW>)": Y, "Out T": T}).write_csv(table)

    def solve(*options, call=run_json, **program):
        (tmp_path / "program.json").write_text(json.dumps(program))
        return call("scenario", tmp_path / "program.json", table, *options)

    return solve


a, b, h = cp.Variable(), cp.Variable(), cp.Variable()
LOAD = "`Load (<kW>)`"


@pytest.mark.parametrize(
    ("program", "objective", "constraints"),
    [
        (
            {"minimize": "h", "constraints": [f"abs({LOAD} - a*out_t - b) <= h"]},
            cp.Minimize(h),
            [cp.abs(Y - a * T - b) <= h],
        ),
        (
            {
                "maximise": "3 - (a - 1)^2 - (a + b)^2/2 - h*h",
                "constraints": [f"a + b*sqrt(OUT_T) ≥ {LOAD} - h"],
            },
            cp.Maximize(3 - (a - 1) ** 2 - (a + b) ** 2 / 2 - h**2),
            [a + b * np.sqrt(T) >= Y - h],
        ),
        (
            {
                "minimise": "a + 2*b + 1e0*h",
                "constraints": {
                    "x": ["0 <= a <= 0.25", "h == 2*a"],
                    "y": f"min(b + a, 3*b) / 2 >= max({LOAD}, h) * 0.5",
                },
            },
            cp.Minimize(a + 2 * b + h),
            [a >= 0, a <= 0.25, h == 2 * a, b + a >= Y, 3 * b >= Y, b + a >= h, 3 * b >= h],
        ),
    ],
)
def test_text_means_what_it_says(solved, program, objective, constraints):
    found = solved(variables=["a", "b", "h"], **program)
    assert found["objective"] == pytest.approx(cp.Problem(objective, constraints).solve(), rel=1e-6)
    assert found["cost"] == pytest.approx(found["objective"])
    assert found["x"] == pytest.approx(np.array([a.value, b.value, h.value]), abs=1e-4)


def test_whole_numbers_and_names_that_python_reserves(solved):
    program = {"minimise": "lambda + 1.5*e", "constraints": [f"lambda + e >= {LOAD}", "e >= 0"]}
    found = solved(variables=["e", "lambda"], integer=["lambda"], **program)
    assert 2.67 < Y.max() < 3
    assert (found["variables"], found["x"]) == (["e", "lambda"], [0, 3])


def test_the_printed_design_is_the_certified_one(solved):
    program = {"variables": ["top"], "minimise": "top", "constraints": ["top >= 1e7 + out_t"]}
    printed = re.search(r"top = (\S+)", solved(call=run, **program).stdout)[1]
    assert float(printed) == solved(**program)["x"][0] == pytest.approx(1e7 + T.max(), abs=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"constraints": ["a*b >= out_t"]}, "not linear"),
        ({"constraints": ["sqrt(a) >= out_t"]}, "not linear"),
        ({"constraints": ["abs(a) >= out_t"]}, "not convex"),
        ({"constraints": ["out_t*abs(a) <= b"]}, "not convex"),
        ({"constraints": ["-2*abs(a) <= out_t"]}, "not convex"),
        ({"constraints": ["a > out_t"]}, "write >= for >"),
        ({"constraints": ["a + out_t"]}, "needs <="),
        ({"constraints": ["2 a >= out_t"]}, "cannot be read at '2 a'"),
        ({"constraints": ["a >= __import__('os')"]}, "cannot be read"),
        ({"constraints": ["a >= outt_x"]}, "no column 'outt_x'"),
        ({"constraints": ["a >= 1"]}, "no part"),
        ({"constraints": ["a/0 >= out_t"]}, "not finite"),
        ({"constraints": ["+".join(["abs(a)"] * 40) + "<= out_t"]}, "limit"),
        ({"constraints": ["(" * 30 + "a+b" + ")^2" * 30 + "<= out_t"]}, "limit"),
        ({"minimise": "a + c"}, "'c', which is none of the variables"),
        ({"minimise": "a*b"}, "must be convex"),
        ({"maximise": "a"}, "either"),
        ({"variables": ["a", "a"]}, "name of its own"),
        ({"integer": ["z"]}, "none of the variables"),
        ({"G": [[1, 0]]}, "would be ignored"),
    ],
)
def test_a_fault_is_named(solved, change, message):
    program = {"variables": ["a", "b"], "minimise": "a", "constraints": ["a >= out_t"]}
    result = solved(call=run, **program | change)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    ("key", "before", "rest"),
    [
        ("constraints", "a + west^2 >= 2*b ", "$ east"),
        ("constraints", "  a^1 −  `west`^2 + ", "foo(b) >= 0"),
        ("constraints", "0 <= b <= a^1 + west^2 + ", "* 3"),
        ("constraints", "a >= west^2 + ", "sin(east, 2)"),
        ("constraints", "a >= west + ", "(east"),
        ("constraints", "a >= west +", ""),
        ("constraints", "0 <= a ", "< west"),
        ("constraints", "a >= west + ", "north"),
        ("constraints", None, "a*b >= west"),
        ("minimise", "a^2 + ", "c"),
        ("minimise", None, "a*b"),
        ("b_d[0][0]", "delta[0]^2  + ", "x"),
    ],
)
def test_a_fault_has_its_place_in_the_text(key, before, rest, tmp_path):
    text = (before or "") + rest
    program = {"variables": ["a", "b"], "minimise": "a", "constraints": ["a >= west"]}
    if key == "b_d[0][0]":
        program = {"type": "LP", "c": [1], "A_d": [[-1]], "b_d": [text]}
    else:
        program[key] = ["b >= east", text] if key == "constraints" else text
    (tmp_path / "p.json").write_text(json.dumps(program))
    (tmp_path / "t.csv").write_text("west,east\n1.5,2\n3.5,1\n")
    with pytest.raises(FileError) as caught:
        solve_program(load_program(tmp_path / "p.json"), rc.tables.read_table(tmp_path / "t.csv"))
    assert isinstance(caught.value, ProgramError)
    assert caught.value.place == rc.errors.Place(key, text, before and len(before))


def test_words_matrices_and_matlab_give_one_design(tmp_path):
    heat, matrices = EXAMPLES / "heat.csv", json.loads((EXAMPLES / "cooling.json").read_text())
    from_the_end = json.dumps(matrices).replace("delta[2]", "delta[-1]", 2)
    (tmp_path / "last.json").write_text(from_the_end)
    cells = {key: np.array(matrices[key], object) for key in ("A_d", "b_d")}
    numbers = {"c": [100, 100, 130], "G": -np.eye(3), "h": np.zeros(3), "Q": np.empty((0, 0))}
    savemat(tmp_path / "struct.mat", {"program": {"type": "LP", **cells, **numbers}})
    expected = run_json("scenario", EXAMPLES / "cooling.json", heat)["x"]
    for program in (EXAMPLES / "cooling.toml", tmp_path / "last.json", tmp_path / "struct.mat"):
        found = run_json("scenario", program, heat, "--out", tmp_path / program.stem)
        assert found["x"] == pytest.approx(expected)
        assert run_json("verify", tmp_path / program.stem, heat)["replayed"]


def test_a_matrix_inequality_from_matlab(tmp_path):
    program, springs = (
        json.loads((EXAMPLES / "stability.json").read_text()),
        EXAMPLES / "springs.csv",
    )
    saved = {
        key: np.array(value, object) if isinstance(value, list) else value
        for key, value in program.items()
    }
    saved["F_d"] = {f"F{j}": np.array(term, object) for j, term in program["F_d"].items()}
    saved["E"] = np.dstack([np.array(term, float) for term in program["E"].values()])
    savemat(tmp_path / "program.mat", saved)
    expected = run_json("scenario", EXAMPLES / "stability.json", springs)["x"]
    assert run_json("scenario", tmp_path / "program.mat", springs)["x"] == expected
    (tmp_path / "cut.mat").write_bytes((tmp_path / "program.mat").read_bytes()[:300])
    assert "not a MATLAB program" in run("scenario", tmp_path / "cut.mat", springs).stderr
