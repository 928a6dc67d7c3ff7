"""MPS and LP files, as Pyomo, PuLP and linopy write them and as they come damaged."""

import gzip
import json
import re
import warnings

import cvxpy as cp
import highspy
import numpy as np
import polars as pl
import pytest
from scipy.optimize import linprog
from scipy.stats import norm

import riskcert as rc
from riskcert.errors import FileError, InputError, InputQuestion
from riskcert.scenario.programs import load_program, model_file, solve_program
from riskcert.scenario.programs.model_names import Names
from tests.support import run, run_json

RNG = np.random.default_rng(0)
PLANTS, TOWNS = [1, 2], ["New York", "Rome"]
COST, SUPPLY = np.array([[1.0, 3.0], [2.5, 1.5]]), [110, 400]
DEMAND = RNG.normal(100, 10, (200, 2)).round(3)
YIELD = RNG.uniform(0.8, 1, 200).round(3)
SCENARIOS = {"demand[New York]": DEMAND[:, 0], "demand[Rome]": DEMAND[:, 1]}

PLAIN = """Minimize
 cost: 2 x + 3 y
Subject To
 need: x + y >= 100
 other: y >= 100
 cap: x <= 60
End
"""
BUILD = """Minimize
 cost: 2 size + flow + 5 bought
Subject To
 need: flow + bought = 100
 room: flow - size <= 0
Bounds
 bought <= 15
End
"""
RANGED = """NAME ranged
ROWS
 N cost
 G band
COLUMNS
 x cost 1 band 1
RHS
 rhs band 100
RANGES
 rng band 400
ENDATA
"""


@pytest.fixture
def files(tmp_path):
    def write(model, columns):
        if isinstance(model, str):
            text, model = model, tmp_path / ("model.mps" if "ROWS" in model else "model.lp")
            model.write_text(text)
        pl.DataFrame(columns).write_csv(tmp_path / "table.csv")
        return model, tmp_path / "table.csv"

    return write


@pytest.fixture
def solved(files):
    def solve(model, columns, **options):
        model, table = files(model, columns)
        return solve_program(load_program(model), rc.tables.read_table(table), **options)

    return solve


def with_pyomo(path, whole):
    import pyomo.environ as pyo

    m = pyo.ConcreteModel()
    m.ship = pyo.Var(
        PLANTS, TOWNS, domain=pyo.NonNegativeIntegers if whole else pyo.NonNegativeReals
    )
    pairs = zip(m.ship.values(), COST.ravel().tolist(), strict=True)
    m.profit = pyo.Objective(expr=1000 - sum(c * x for x, c in pairs), sense=pyo.maximize)
    m.supply = pyo.Constraint(PLANTS, rule=lambda m, p: (0, sum(m.ship[p, :]), SUPPLY[p - 1]))
    m.demand = pyo.Constraint(TOWNS, rule=lambda m, t: 0.9 * m.ship[1, t] + m.ship[2, t] >= 100)
    m.write(str(path), io_options={"symbolic_solver_labels": True})
    return 1000, -1


def with_pulp(path, whole):
    import pulp

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        m, keys = pulp.LpProblem("m", pulp.LpMaximize), [(p, t) for p in PLANTS for t in TOWNS]
        ship = m.add_variable_dicts("ship", keys, 0, cat="Integer" if whole else "Continuous")
        m += pulp.lpDot((-COST).ravel().tolist(), list(ship.values()))
        for p in PLANTS:
            m += sum(ship[p, t] for t in TOWNS) <= SUPPLY[p - 1], f"supply[{p}]"
        for t in TOWNS:
            m += 0.9 * ship[1, t] + ship[2, t] >= 100, f"demand[{t}]"
        (m.writeLP if path.suffix == ".lp" else m.writeMPS)(str(path))
    return 0, -1


def with_linopy(path, whole):
    import linopy
    import pandas as pd

    m, plants, towns = linopy.Model(), pd.Index(PLANTS, name="p"), pd.Index(TOWNS, name="t")
    ship = m.add_variables(0, coords=[plants, towns], name="ship", integer=whole)
    m.add_constraints(ship.sum("t") <= pd.Series(SUPPLY, plants), name="supply")
    m.add_constraints((ship * pd.Series([0.9, 1], plants)).sum("p") >= 100, name="demand")
    m.add_objective((ship * pd.DataFrame(COST, plants, towns)).sum())
    m.to_file(path, explicit_coordinate_names=True)
    return 0, 1


@pytest.mark.parametrize("write", [with_pyomo, with_pulp, with_linopy])
@pytest.mark.parametrize(("suffix", "whole"), [("lp", False), ("mps", False), ("mps", True)])
def test_a_tools_file_gives_the_design_of_plain_cvxpy(solved, tmp_path, write, suffix, whole):
    constant, sign = write(path := tmp_path / f"model.{suffix}", whole)
    result = solved(path, SCENARIOS | {"demand[New York]:ship[1,New York]": YIELD})
    ship = cp.Variable((2, 2), nonneg=True, integer=whole)
    rows = [
        YIELD * ship[0, 0] + ship[1, 0] >= DEMAND[:, 0],
        0.9 * ship[0, 1] + ship[1, 1] >= DEMAND[:, 1],
        cp.sum(ship, axis=1) <= SUPPLY,
    ]
    best = cp.Problem(cp.Minimize(cp.sum(cp.multiply(COST, ship))), rows).solve(cp.HIGHS)
    assert result.objective == pytest.approx(constant + sign * best)
    assert result.certificate.n == 200 and 2 <= result.certificate.k <= (20 if whole else 3)
    assert len(result.uncertain_rows) == 2


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["c_l_demand(30)_", "c_l_demand(3)_"], "demand[3]"),
        (["c_l_demand(3)_", "c_l_demand(_3)_"], "demand[-3]"),
        (["demand__3_", "demand_3_"], "demand[3]"),
        (["c_u_a_b(12_3)_", "c_u_a_b(1_23)_"], "a.b[1, 23]"),
        (["demand(1,Rome)#0", "demand(1,NewYork)#1"], "demand[1,'New York']"),
        (["demand[1,Rome]", "demand[1,New_York]"], "demand[1,New York]"),  # JuMP
        (["DEMAND(rome)", "DEMAND(new-york)"], "demand('new-york')"),  # GAMS
        (["Demand['Rome']", "Demand['NY']"], "Demand[NY]"),  # AMPL
        (["Cap(1)", "cap(1)"], "cap[1]"),
    ],
)
def test_names_are_found_as_tools_write_them(written, meant):
    assert Names(written).find(meant) == [1]


def test_a_name_is_never_guessed():
    with pytest.raises(InputError, match="could mean any of"):
        Names(["a(1_2)", "a_1(2)"]).find("a[1,2]")
    assert Names(["c_l_demand(3)_"]).find("demand[-3]") == []
    assert Names(["f(1_2)", "f(12_3)", "fuel", "g(1_2)"]).select("f[1,*]") == [0]
    assert Names(["f(1_2)", "f(12_3)", "fuel", "g(1_2)"]).select("f[*]") == [0, 1]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("needs", "fits no row of the model. The nearest is need."),
        ("need:z", "fits no variable"),
        ("cost:x", "fits no row"),
        ("x", "It names a variable"),
    ],
)
def test_a_column_that_fits_nothing_is_asked_about(solved, column, message):
    with pytest.raises(InputQuestion, match=message) as asked:
        solved(PLAIN, {"other": DEMAND[:, 1], column: DEMAND[:, 0]})
    assert asked.value.choices == ([column],)


def test_an_empty_column_does_not_leave_its_row_hard(files):
    model, table = files(PLAIN, {"other": DEMAND[:, 1], "need": [None] * len(DEMAND)})
    refused = run("scenario", model, table)
    assert refused.exit_code == 2 and "--exclude need" in refused.output
    assert len(run_json("scenario", model, table, "--exclude", "need")["uncertain_rows"]) == 1


def test_two_columns_cannot_give_one_number(solved):
    with pytest.raises(InputError, match="give the same number"):
        solved(PLAIN, {"need": DEMAND[:, 1], "need:lower": DEMAND[:, 0]})


def test_a_flipped_or_moved_number_is_asked_about(solved):
    flipped, demand = PLAIN.replace("x + y >= 100", "- x - y <= -100"), DEMAND[:, 0]
    with pytest.raises(InputQuestion, match=r"need: - x - y <= -100\. Where it has -100"):
        solved(flipped, {"need": demand})
    result = solved(flipped, {"need": demand}, negated="need")
    assert result.x.sum() == pytest.approx(demand.max())
    assert result.uncertain_rows == ["need: - x - y <= -`need`"]
    with pytest.raises(InputQuestion, match="runs from"):
        solved(PLAIN, {"need": demand + 500})
    assert solved(PLAIN, {"need": demand + 500}, shift={"need": -500}).x == pytest.approx(result.x)
    as_written = solved(PLAIN, {"need": demand + 5}, as_written=["n*"])
    assert as_written.x.sum() == pytest.approx(demand.max() + 5)


@pytest.mark.parametrize(
    ("limit", "column"),
    [
        (0, DEMAND[:, 0] - 100),
        (0, np.maximum(DEMAND[:, 0] - 100, 0)),
        (-100, np.append(DEMAND[1:, 0], -999)),
    ],
)
def test_a_flipped_number_within_the_range_is_asked_about(files, limit, column):
    model = PLAIN.replace("x + y >= 100", f"- x - y <= {limit}")
    refused = run("scenario", *files(model, {"need": column}))
    assert refused.exit_code == 2
    assert "--negated need" in refused.output or "-999" in refused.output


@pytest.mark.parametrize(
    ("row", "column"),
    [("x - y <= 0", "need"), ("x - y <= -1", "need"), ("y - 0.5 x >= 9", "need:x")],
)
def test_a_column_of_both_signs_is_asked_about_whatever_the_rows_signs(solved, row, column):
    # The user wrote load + x - y <= 0, or y >= 9 + load * x. Their skewed load is often negative.
    model, load = PLAIN.replace("x + y >= 100", row), (DEMAND[:, 0] - 100).clip(-5) * 9
    with pytest.raises(InputQuestion, match="fits either sign"):
        solved(model, {column: load})
    if column == "need":
        x, y = solved(model, {column: load}, negated=column).x
        assert y - x == pytest.approx(load.max())


def test_a_row_with_two_sides_is_asked_about(solved, tmp_path):
    low, high = DEMAND[:, 0], DEMAND[:, 1] + 400
    with pytest.raises(InputQuestion, match="two sides, band: 100 <= x <= 500"):
        solved(RANGED, {"band": low})
    assert solved(RANGED, {"band": low}, lower="band").x == pytest.approx([low.max()])
    highest = RANGED.replace("cost 1", "cost -1")
    assert solved(highest, {"band": low}, lower="band").x == pytest.approx([500])
    both = solved(highest, {"band:lower": low, "band:upper": high})
    assert both.x == pytest.approx([high.min()])
    with_pyomo(path := tmp_path / "pyomo.lp", False)
    with pytest.raises(InputQuestion, match="two sides"):
        solved(path, {"supply[1]": low})
    assert solved(path, {"supply[1]": low}, upper="supply[1]").by_name[
        "ship(1_New_York)"
    ] == pytest.approx(low.min())


def test_an_uncertain_equality_needs_a_recourse_or_a_side(solved):
    equal = PLAIN.replace("y >= 100\n other", "y = 100\n other")
    with pytest.raises(InputQuestion, match="No one design"):
        solved(equal, {"need": DEMAND[:, 0]})
    result = solved(equal, {"need": DEMAND[:, 0]}, lower="need")
    assert result.x.sum() == pytest.approx(DEMAND[:, 0].max())


def test_a_quadratic_cost(solved):
    model = PLAIN.replace("3 y\n", "3 y + [ 2 x^2 + 2 x * y + 4 y^2 ] / 2\n")
    model = model.replace("y >= 100\n cap", "y >= 1\n cap").replace("60", "600")
    v = cp.Variable(2, nonneg=True)
    cost = [2, 3] @ v + cp.quad_form(v, np.array([[1, 0.5], [0.5, 2]]))
    best = cp.Problem(cp.Minimize(cost), [cp.sum(v) >= DEMAND[:, 0].max(), v[1] >= 1]).solve()
    assert solved(model, {"need": DEMAND[:, 0]}).objective == pytest.approx(best)
    with pytest.raises(FileError, match="must be convex"):
        solved(model.replace("2 x * y", "9 x * y"), {"need": DEMAND[:, 0]})


@pytest.mark.parametrize("squares", [False, True])
def test_the_cost_of_a_recourse_is_a_mean_over_uncounted_scenarios(solved, squares):
    demand = DEMAND[:, 0]
    quadratic = "5 bought + [ size^2 - 2 size * flow + 2 flow^2 ] / 2\n"
    model = BUILD.replace("5 bought\n", quadratic).replace("2 size +", "0.1 size +")
    result = solved(model if squares else BUILD, {"need": demand}, recourse=["flow", "b*"])
    aside = demand[result._solved.objective_rows]
    size, flow = cp.Variable(nonneg=True), cp.Variable(len(aside), nonneg=True)
    cost = (0.1 if squares else 2) * size + cp.mean(flow + 5 * (aside - flow))
    if squares:
        cost += cp.mean((size - flow) ** 2 + flow**2) / 2
    rows = [flow <= size, flow <= aside, aside - flow <= 15, size >= demand.max() - 15]
    assert result.objective == pytest.approx(cp.Problem(cp.Minimize(cost), rows).solve())
    assert list(result.by_name) == ["size"] and result.certificate.n == 150


def test_a_recourse_of_whole_numbers_with_an_uncertain_coefficient(solved):
    model = "min\n size\nst\n need: 9 trucks >= 100\n trucks - size <= 0\ngeneral\n trucks\nend"
    columns = {"need": DEMAND[:40, 0], "need:trucks": 10 * YIELD[:40]}
    result = solved(model, columns, recourse="trucks")
    assert result.x == pytest.approx([np.ceil(DEMAND[:40, 0] / (10 * YIELD[:40])).max()])


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (PLAIN, []),
        (PLAIN, ["--discard", 3, "--interval"]),
        (PLAIN, ["--target-risk", "ne*=0.2", "--target-risk", "other=0.3"]),
        (PLAIN, ["--group", "day", "--per", "row"]),
        (BUILD, ["--recourse", "flow", "--recourse", "bought"]),
        (BUILD, ["--recourse", "flow", "--recourse", "bought", "--target-risk", 0.2]),
    ],
    ids=["plain", "discard", "risks", "per row", "recourse", "recourse at a risk"],
)
def test_a_result_is_verified_reported_and_watched_without_its_file(
    files, tmp_path, model, options
):
    def columns(demand):
        days = {"day": [f"d{at // 2}" for at in range(200)]} if "day" in options else {}
        return {"need": demand[:, 0], **days} | ({"other": demand[:, 1]} if model == PLAIN else {})

    path, table = files(model, columns(DEMAND))
    out = tmp_path / "out"
    made = run("scenario", path, table, "--out", out, *options)
    assert made.exit_code == 0 and re.search(r"need: .* `need`", made.stdout), made.output
    path.unlink()
    checked = run("verify", out, table)
    assert checked.exit_code == 0, checked.output
    assert run("report", out).exit_code == 0
    assert "`need`" in (out / "report.html").read_text().partition("The constraints that bind")[0]
    for rise, status in ((-10, 0), (60, 1)):
        pl.DataFrame(columns(DEMAND + rise)).write_csv(fresh := tmp_path / f"fresh{status}.csv")
        watched = run("monitor", out, fresh, "--all-new")
        assert watched.exit_code == status, watched.output


def test_verify_says_in_words_how_the_table_was_read(files, tmp_path):
    model, table = files(PLAIN, {"need": DEMAND[:, 0], "spare": DEMAND[:, 1]})
    run_json("scenario", model, table, "--exclude", "spare", "--out", tmp_path / "out")
    said = " ".join(run("verify", tmp_path / "out", table).output.split())
    assert "read with the option 'exclude' set to" in said and "{" not in said


def test_many_rows_keep_their_names_and_highs_reads_the_solution(files, tmp_path):
    names = [f"r{at}" for at in range(30)]
    demand = np.random.default_rng(1).normal(100, 10, (60, 30)).round(3)
    rows = "".join(f" r{at}: x{at} + 0.5 x{(at + 1) % 30} >= 100\n" for at in range(30))
    costs = " + ".join(f"{1 + at % 3} x{at}" for at in range(30))
    path, table = files(
        f"min\n c: {costs}\nst\n{rows}end\n", dict(zip(names, demand.T, strict=True))
    )
    (packed := tmp_path / "model.lp.gz").write_bytes(gzip.compress(path.read_bytes()))
    found = run_json("scenario", packed, table, "--out", out := tmp_path / "out")
    matrix = np.eye(30) + 0.5 * np.roll(np.eye(30), 1, axis=1)
    assert found["objective"] == pytest.approx(
        linprog(1 + np.arange(30) % 3, -matrix, -demand.max(axis=0)).fun
    )
    binding = found["certificate"]["details"]["binding"]
    assert binding and binding == {name: [demand[:, int(name[1:])].argmax()] for name in binding}
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(path))
    assert highs.readSolution(str(out / "design.sol"), 0) == highspy.HighsStatus.kOk
    assert highs.getSolution().col_value == found["x"]
    assert "design.sol holds the same" in run("verify", out, table).output
    (out / "design.sol").write_text((out / "design.sol").read_text() + "x0 0\n")
    assert run("verify", out, table).exit_code == 1
    assert run("region", table, "--out", out, "--force").exit_code == 0
    assert not (out / "design.sol").exists()


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (PLAIN, "End\n", "", "HiGHS cannot read"),
        (PLAIN, "cap:", "need:", "'need' is used twice"),
        (PLAIN, "x <= 60", "x + 5 <= 60", "constant"),
        (PLAIN, "x <= 60", "[ x^2 ] <= 60", "(?i)quadratic"),
        (PLAIN, "End", "Bounds\n 5 <= x <= 1\nEnd", "which nothing does"),
        (PLAIN, PLAIN, "", "HiGHS cannot read|no variable"),
        (RANGED, "ENDATA\n", "", "HiGHS cannot read"),
        (RANGED, " G band", " G band\n L band", "same name|used twice"),
        (RANGED, "rhs band", "rhs bend", "not defined"),
        (RANGED, "band 1\n", "band one\n", "HiGHS cannot read"),
        (RANGED, "ENDATA", "BOUNDS\n SC b x 9\nENDATA", "semi-continuous"),
    ],
)
def test_a_damaged_file_is_refused(files, text, old, new, message):
    with pytest.raises(FileError, match=message):
        load_program(files(text.replace(old, new), SCENARIOS)[0])


def test_a_damaged_or_swelling_archive_is_refused(tmp_path, monkeypatch):
    (path := tmp_path / "model.lp.gz").write_bytes(gzip.compress(PLAIN.encode())[:-9])
    with pytest.raises(FileError, match="cannot be unpacked"):
        load_program(path)
    monkeypatch.setattr(model_file, "MAX_MODEL_BYTES", 5000)
    path.write_bytes(gzip.compress(b" " * 5001))
    with pytest.raises(FileError, match="more than the limit of 5,000"):
        load_program(path)


@pytest.mark.parametrize("key", ["packed", "uncertain_rows", "columns"])
def test_a_changed_record_is_not_confirmed(files, tmp_path, key):
    model, table = files(PLAIN, {"need": DEMAND[:, 0], "other": DEMAND[:, 1]})
    run_json("scenario", model, table, "--out", tmp_path / "out")
    record = json.loads((file := tmp_path / "out/certificate.json").read_text())
    settings = record["settings"]
    part = settings if key in settings else settings["recipe"]["program"]
    part[key] = part[key][:-1]
    file.write_text(json.dumps(record))
    assert run("verify", tmp_path / "out", table).exit_code == 1


@pytest.mark.parametrize("decimals", [0, 6])
def test_a_wide_model_gets_the_optimum_and_a_support_that_gives_it(solved, decimals):
    rng, plants, towns = np.random.default_rng(2), 70, 30
    costs = rng.uniform(1, 4, (plants, towns)).round(decimals)
    demand = rng.normal(100, 10, (300, towns)).round(3)
    total = " + ".join(f"{cost} x{p}_{t}" for (p, t), cost in np.ndenumerate(costs))
    rows = [f"s{p}: {' + '.join(f'x{p}_{t}' for t in range(towns))} <= 80" for p in range(plants)]
    rows += [f"d{t}: {' + '.join(f'x{p}_{t}' for p in range(plants))} >= 100" for t in range(towns)]
    model, names = "\n".join(["min", total, "st", *rows, "end"]), [f"d{t}" for t in range(towns)]
    result = solved(model, dict(zip(names, demand.T, strict=True)))
    ship = cp.Variable((plants, towns), nonneg=True)
    limits = [cp.sum(ship, axis=1) <= 80, cp.sum(ship, axis=0) >= demand.max(axis=0)]
    best = cp.Problem(cp.Minimize(cp.sum(cp.multiply(costs, ship))), limits).solve(cp.HIGHS)
    assert result.objective == pytest.approx(best, rel=1e-9)
    support = np.unique(demand.argmax(axis=0))
    assert list(result.certificate.support) == support.tolist()
    alone = dict(zip(names, demand[support[::-1]].T, strict=True))
    assert solved(model, alone, as_written="*", independent=True).x == pytest.approx(result.x)


def test_a_model_too_wide_for_dense_matrices_meets_a_target_risk(solved):
    towns, roads = 60, 80
    demand = np.random.default_rng(3).normal(100, 10, (4000, towns)).round(3)
    total = " + ".join(f"{1 + r} x{t}_{r}" for t in range(towns) for r in range(roads))
    rows = [f"d{t}: {' + '.join(f'x{t}_{r}' for r in range(roads))} >= 100" for t in range(towns)]
    columns = {f"d{t}": demand[:, t] for t in range(towns)}
    result = solved("\n".join(["min", total, "st", *rows, "end"]), columns, target_risk=0.2)
    supplied = result.x.reshape(towns, roads).sum(axis=1)
    assert 0.12 < 1 - norm.cdf(supplied, 100, 10).prod() <= 0.2
    assert result.objective <= 1.01 * towns * norm.ppf(0.8 ** (1 / towns), 100, 10)


def test_a_quadratic_cost_under_one_long_row(solved):
    names = [f"x{at}" for at in range(1500)]
    squares = " + ".join(f"2 {name}^2" for name in names)
    model = f"min\n [ {squares} ] / 2\nst\n need: {' + '.join(names)} >= 100\nend"
    assert solved(model, {"need": DEMAND[:, 0]}).x == pytest.approx(DEMAND[:, 0].max() / 1500)
