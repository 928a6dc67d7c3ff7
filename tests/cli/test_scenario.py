"""``riskcert scenario``, against closed forms and against CVXPY on all scenarios at once."""

import json
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

import riskcert as rc
from riskcert.certificate.recipe import recorded_recipe
from riskcert.scenario.programs import load_program, solve_program
from riskcert.workflows.registry import read_recipe
from tests.support import assert_covers, run, run_json

ROOT = Path(__file__).parents[2]
# Cover both columns of demand, at prices 2 and 3.
COVER = {
    "type": "LP",
    "c": [["2"], ["3"]],
    "A_d": [["-1", "0"], ["0", "-1"]],
    "b_d": [["delta[0]"], ["delta[1]"]],
    "confidence": "0.05",
}
DEMAND = [[1, 5], [8, 2], [4, 6.5], [7, 1], [2, 3], [3, 4]]


@pytest.fixture
def files(tmp_path):
    def write(program, scenarios=DEMAND):
        (tmp_path / "p.json").write_text(
            program if isinstance(program, str) else json.dumps(program)
        )
        np.savetxt(tmp_path / "z.csv", scenarios, delimiter=",")
        return "scenario", tmp_path / "p.json", tmp_path / "z.csv"

    return write


def test_the_design_and_its_certificate(files):
    printed = run_json(*files(COVER))
    assert (printed["x"], printed["objective"]) == ([8, 6.5], 35.5)
    claim = printed["certificate"]
    assert (claim["n"], claim["k"], claim["support"], claim["beta"]) == (6, 2, [1, 2], 0.05)
    assert claim["risk"] == rc.bounds.bounded_compression(2, 2, 6, 0.05)
    assert run_json(*files(COVER), "--beta", 0.2)["certificate"]["beta"] == 0.2


def test_row_numbers_are_not_taken_for_a_scenario(files):
    arguments = files(COVER)
    rows = [f"{week},{east},{west}" for week, (east, west) in enumerate(DEMAND, 1)]
    arguments[-1].write_text("\n".join(["week,east,west", *rows]))
    with pytest.raises(rc.RiskcertError, match=r"delta\[0\] would be 'week'"):
        solve_program(load_program(arguments[1]), rc.tables.read_table(arguments[2]))
    assert run_json(*arguments, "--exclude", "week")["x"] == [8, 6.5]
    assert "reads week." in run(*arguments, "--columns", "east,west,week").stderr


def test_slack_is_bought_while_it_is_cheaper(files):
    # One violator costs 1.8 a unit, and two cost more than either price.
    printed = run_json(*files(COVER | {"rho": "1.8"}))
    assert printed["x"] == pytest.approx([7, 5])
    assert (printed["cost"], printed["objective"]) == pytest.approx((29, 29 + 1.8 * 2.5))
    assert (printed["violated"], printed["certificate"]["support"]) == (2, [0, 1, 2, 3])
    assert run_json(*files(COVER | {"rho": "1.8", "option": "robust"}))["x"] == [8, 6.5]


def test_a_sweep_shares_beta_and_skips_what_is_unbounded(files):
    arguments = files(COVER | {"rho": "0.01, 0.5, 9"}, np.random.default_rng(0).random((200, 2)))
    safest, cheapest = run_json(*arguments), run_json(*arguments, "--max-risk", 0.5)
    assert [each["rho"] for each in safest["sweep"]] == [0.5, 9]
    assert (safest["rho"], cheapest["rho"]) == (9, 0.5)
    assert safest["certificate"]["risk"] == pytest.approx(rc.bounds.compression(2, 200, 0.05 / 3))
    assert "No design is certified" in run(*arguments, "--max-risk", 0.001).output
    assert "*          9" in run(*arguments).stdout


@pytest.mark.parametrize(("rows", "p"), [(2, "1"), (2, "inf"), (20, "2"), (1, "3")])
def test_a_numeric_qp_with_every_term(files, rows, p):
    rng = np.random.default_rng(rows)
    a, b = rng.normal(size=(30, rows, 3)), -rng.uniform(0.5, 1, (30, rows))
    q, c, x_ref = np.array([[2, 1, 0], [1, 2, 0], [0, 0, 1]]), [-9, 4, -7], [0.1, -0.2, 0.3]
    x, slack = cp.Variable(3), cp.Variable(30, nonneg=True)
    penalties = 0.7 * cp.norm(x - x_ref, float(p)) + 1.5 * cp.sum(slack)
    problem = cp.Problem(
        cp.Minimize(cp.quad_form(x, q) / 2 + np.array(c) @ x + penalties),
        [x[0] <= 0.25, *(a[i] @ x + b[i] <= slack[i] for i in range(30))],
    )
    problem.solve(cp.CLARABEL)
    program = {"type": "qp", "mode": "numeric", "rows_A": rows, "n_x": 3, "c": c, "Q": q.tolist()}
    program |= {"G": [[1, 0, 0]], "h": [-0.25], "rho": 1.5, "tau": "0.7", "x_ref": x_ref, "p": p}
    printed = run_json(*files(program, np.hstack([a.reshape(30, -1), b])))
    assert printed["objective"] == pytest.approx(problem.value, abs=1e-5)
    assert printed["x"] == pytest.approx(x.value, abs=1e-3)


def test_many_rows_that_share_formulas(files):
    demand = np.random.default_rng(0).uniform(1, 2, (50, 20))
    sizes = [[f"-delta[{i // 2}]" if i == j else "0" for j in range(40)] for i in range(40)]
    printed = run_json(*files({"type": "LP", "c": [1] * 40, "A_d": sizes, "b_d": [1] * 40}, demand))
    assert printed["x"] == pytest.approx(np.repeat(1 / demand.min(axis=0), 2))


@pytest.mark.parametrize("rho", [0, 0.4])
def test_an_sdp_is_the_same_in_both_modes(files, rho):
    symbolic = json.loads((ROOT / "examples/stability.json").read_text()) | {"rho": rho}
    springs = np.random.default_rng(0).normal([2, 1], [0.3, 0.2], (25, 2))
    p, slack = cp.Variable((2, 2), symmetric=True), cp.Variable(25, nonneg=True)
    systems = [np.array([[0, 1], [-k, -d]]) for k, d in springs]
    decays = [
        a.T @ p + p @ a << (s * bool(rho) - 0.1) * np.eye(2)
        for a, s in zip(systems, slack, strict=True)
    ]
    problem = cp.Problem(cp.Minimize(cp.trace(p) + rho * cp.sum(slack)), [p >> np.eye(2), *decays])
    problem.solve(cp.CLARABEL)
    basis = np.array([[[1, 0], [0, 0]], [[0, 1], [1, 0]], [[0, 0], [0, 1]]])
    flat = [np.ravel([0.1 * np.eye(2), *(a.T @ basis + basis @ a)]) for a in systems]
    numeric = symbolic | {"mode": "numeric", "lmi_size": 2, "F_d": {}}
    first, second = run_json(*files(symbolic, springs)), run_json(*files(numeric, flat))
    assert [first["objective"], second["objective"]] == pytest.approx([problem.value] * 2, 1e-6)
    assert first["certificate"]["support"] == second["certificate"]["support"]


def test_groups_discards_and_standard_input(files):
    table = "site;a;b;note\n" + "".join(f"s{i // 2};{a};{b};\n" for i, (a, b) in enumerate(DEMAND))
    arguments = *files(COVER)[:2], "-"
    claim = run_json(*arguments, "--group", "Site", stdin=table.replace(".", ","))["certificate"]
    assert (claim["unit"], claim["n"], claim["k"]) == ("group", 3, 2)
    printed = run_json(*arguments, "--columns", "a,b", "--discard", 2, stdin=table)
    assert (printed["x"], printed["violated"]) == ([7, 5], 2)


def test_the_options_of_solve_reach_it(files):
    def claim(*options):
        return run_json(*files(COVER), *options)["certificate"]

    both = claim("--interval", "--solver", "highs")
    assert (both["lower"], both["risk"]) == rc.bounds.compression_interval(2, 6, 0.05)
    assert claim("--expected-k", 2)["risk"] == rc.bounds.bounded_compression(
        2, 2, 6, 0.05, expected_k=2
    )
    assert claim("--tolerance", 0.25)["tolerance"] == 0.25


def test_results_are_written_once_and_verify(files, tmp_path):
    arguments = *files(COVER | {"rho": "1.8, 5"}), "--out", tmp_path / "out"
    assert run(*arguments).exit_code == 0
    assert "--force" in run(*arguments).output
    assert json.loads((tmp_path / "out/design.json").read_text())["x"] == pytest.approx([8, 6.5])
    assert run("verify", tmp_path / "out/certificate.json", tmp_path / "z.csv").exit_code == 0
    report = run("report", tmp_path / "out/certificate.json", "--out", tmp_path / "page.html")
    assert report.exit_code == 0
    files(COVER, [[9, 9], *DEMAND[1:]])
    assert run("verify", tmp_path / "out/certificate.json", tmp_path / "z.csv").exit_code != 0


def test_the_stored_samples_replay():
    saved = rc.load_certificate(ROOT / "tests/released/scenario-certificate-1.json")
    result = read_recipe(recorded_recipe(saved)).run(
        rc.tables.read_table(ROOT / "examples/heat.csv")
    )
    design = json.loads((ROOT / "tests/released/design-1.json").read_text())
    assert result.certificate.support == saved.support
    assert result.certificate.fingerprint == saved.fingerprint
    assert result.saved.result.content.keys() == design.keys()
    assert result.figures["x"] == pytest.approx(design["x"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"b_d": [["delta[0]"], ["delta[2]"]]}, "b_d[1][0] reads delta[2], but"),
        ({"b_d": [["delta[0]"], ["log(delta[0] - 2)"]]}, "is nan for the scenario on line 1"),
        ({"b_d": [["delta[0]"], ["os.system(1)"]]}, "b_d[1][0] = 'os.system(1)'"),
        ({"b_d": [["delta[0]"]]}, "b_d is 1 by 1, but must be 2 by 1"),
        ({"b_d": [[1], [2]]}, "No cell uses delta"),
        ({"A_d": [["-1", "0"], ["0"]]}, "A_d[1] has 1 cells"),
        ({"A_d": [["-1"], ["0"]]}, "A_d is 2 by 1, but must be 2 by 2"),
        ({"c": [["delta[0]"], ["1"]]}, "c[0][0] uses delta"),
        ({"G": [[1, "delta[0]"]], "h": [1]}, "G[0][1] uses delta"),
        ({"G": [[1, 1]]}, "'h' is missing"),
        ({"G": [[1, 0]], "h": [-7.5]}, "infeasible"),
        ({"c": [1e308, 1e308]}, "Rescale"),
        ({"c": [-1, 1]}, "unbounded"),
        ({"Q": [[1, 0], [0, 1]]}, "rather than 'QP'"),
        ({"type": "QP", "Q": [[1, 0], [0, -1]]}, "Q must be positive semidefinite"),
        ({"type": "MILP"}, "type must be 'LP' or"),
        ({"n_x": 3}, "n_x is 3"),
        ({"Rho": 1}, "Did you mean 'rho'"),
        ({"rho": -1}, "rho must be 0 or more"),
        ({"confidence": "95"}, "confidence must be beta"),
        ({"mode": "numeric", "rows_A": 2}, "6 numbers in all"),
        ({"mode": "numeric", "rows_A": 40_000}, "more than the limit"),
        ("{", "line 1 column 2"),
        ("[" * 100_000, "not a JSON program"),
        ('{"rho": 1, "rho": 2}', "stands twice"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_fault_is_named(files, change, message):
    result = run(*files(change if isinstance(change, str) else COVER | change))
    assert result.exit_code == 2
    assert message in result.output


@pytest.mark.parametrize("corner", ["2", "delta[1]"])
def test_a_matrix_inequality_must_be_symmetric(files, corner):
    terms = {"0": [["delta[0]", "1"], [corner, "0"]], "1": [[-1, 0], [0, -1]]}
    result = run(*files({"type": "SDP", "c": [1], "F_d": terms}))
    assert 'F_d["0"]' in result.output
    assert "must be symmetric" in result.output


def test_a_program_as_people_save_it(files, tmp_path):
    arguments = files(COVER)
    clean = run_json(*arguments)
    saved = {"author": "Zoë", "G": [], "Q": None, **dict(reversed(COVER.items()))}
    for encoding in ("utf-8-sig", "utf-16", "cp1252"):
        (tmp_path / "p.json").write_text(json.dumps(saved, ensure_ascii=False), encoding)
        assert run_json(*arguments) == clean


@pytest.mark.slow
def test_the_choice_from_a_sweep_is_covered(files):
    program, rng = load_program(files(COVER | {"rho": "0.9, 9"})[1]), np.random.default_rng(0)
    results = []
    for _ in range(40):
        np.save(path := files(COVER)[2].with_suffix(".npy"), rng.random((60, 2)))
        results.append(solve_program(program, rc.tables.read_table(path), beta=0.2, max_risk=0.9))
    true_risks = [1 - result.x.prod() for result in results]
    assert_covers(true_risks, [result.certificate.risk for result in results], 0.2, shrunk_to=0.4)
