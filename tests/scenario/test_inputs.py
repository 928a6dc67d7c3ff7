"""Containers, sources, bad input, and what a result holds."""

import dataclasses

import cvxpy as cp
import dask.array as da
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import riskcert as rc
from riskcert.errors import InputError, SolverError
from riskcert.scenario.search import support
from tests.scenario.programs import cover, cube, halfspaces, maximisers

solve = rc.scenario.solve
Z, C, x = halfspaces(120, 3)
COST = cp.Minimize(C @ x)
NAMES = ["a", "b", "c"]


def below_one(z):
    return z @ x <= 1


def by_name(z):
    return [z["a"] * x[0] + z["b"] * x[1] + z["c"] * x[2] <= 1]


@pytest.mark.parametrize(
    ("scenarios", "rule"),
    [
        (Z.tolist(), below_one),
        (list(Z), below_one),
        (sparse.csr_array(Z), below_one),
        (Z[:, None, :], below_one),
        (pd.DataFrame(Z, index=range(500, 380, -1)), below_one),
        (pd.DataFrame(Z), lambda z: (z.to_numpy() @ x <= 1,)),
        (pd.DataFrame(Z, columns=NAMES), by_name),
        (pd.DataFrame(Z, columns=NAMES), lambda z: [z[["a", "b"]] @ x[:2] + z.c * x[2] <= 1]),
        (pl.DataFrame(Z, schema=NAMES), below_one),
        (pl.DataFrame(Z, schema=NAMES), by_name),
        (dict(zip(NAMES, Z.T, strict=True)), by_name),
        ((Z, np.ones(120)), lambda z: [z[0] @ x <= z[1]]),
        ((Z, np.ones(120)), lambda z: [a @ x <= b for a, b in zip(*z, strict=True)]),
        ([{"a": row} for row in Z], lambda rows: (row["a"] @ x <= 1 for row in rows)),
    ],
)
def test_every_container_gives_the_same_support(scenarios, rule):
    result = solve(COST, rule, scenarios)
    assert result.certificate.support == np.flatnonzero(Z @ x.value > 1 - 1e-9)
    assert result.objective == pytest.approx(cp.Problem(COST, [below_one(Z)]).solve())


@pytest.mark.parametrize("n", [1, 2, 5, 7])
@pytest.mark.parametrize("d", [1, 5, 7])
def test_few_scenarios_and_sizes_that_coincide(n, d):
    z = cube(n, d)
    result, x = cover(z)
    assert (result.certificate.n, result.certificate.support) == (n, maximisers(z))
    np.testing.assert_array_equal(x.value, z.max(axis=0))


@pytest.mark.parametrize("options", [{}, {"penalty": 0.2}, {"discard": 5}])
def test_sources_workers_and_pools_change_nothing(options, tmp_path, monkeypatch):
    z = halfspaces(6000, 3)[0]
    np.save(tmp_path / "z.npy", z)
    pl.DataFrame(z).write_parquet(tmp_path / "z.parquet", row_group_size=1000)
    expected = solve(COST, below_one, z, **options).certificate
    monkeypatch.setattr(support, "_POOL_NUMBERS", 1)
    monkeypatch.setattr(support, "_POOL_BATCHES", 10)
    mapped = np.load(tmp_path / "z.npy", mmap_mode="r")
    for source in (z, mapped, da.from_array(z, chunks=(1700, 3)), tmp_path / "z.parquet"):
        assert solve(COST, below_one, source, **options).certificate == expected
    with joblib.parallel_config("threading"):
        assert solve(COST, below_one, z, n_jobs=3, **options).certificate == expected


def test_the_order_of_the_rows_changes_no_digit_of_the_design():
    objective = cp.Minimize(cp.sum_squares(x - 5 * C))
    first, second = (solve(objective, below_one, z) for z in (Z, Z[::-1]))
    np.testing.assert_array_equal(first.design[x], second.design[x])


def test_a_callable_that_writes_into_its_batch_gets_a_copy():
    def doubling(z):
        z *= 2
        return z @ x <= 2

    z = Z.copy()
    assert solve(COST, doubling, z).objective == pytest.approx(solve(COST, below_one, Z).objective)
    np.testing.assert_array_equal(z, Z)


def test_groups_are_what_is_counted():
    z, groups = cube(200, 4), np.arange(200) % 37
    certificate = cover(z, groups=groups)[0].certificate
    deciding = np.unique(groups[maximisers(z)])
    assert (certificate.n, certificate.k, certificate.unit) == (37, len(deciding), "group")
    assert certificate.support == np.flatnonzero(np.isin(groups, deciding))
    assert "a new group" in certificate.sentence()


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("row", [0, 123])
def test_a_cell_that_is_not_finite_is_named(bad, row):
    z = cube(400, 3)
    z[row, 1] = bad
    with pytest.raises(InputError, match=rf"NaN or an infinite number \(rows, from 0\): {row}\."):
        cover(z)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scenario_constraints": lambda z: [x @ z.T <= np.ones((5, 1))]}, "first axis|raised"),
        ({"scenario_constraints": lambda z: [x[:, None] >= z.T]}, "not the scenario"),
        ({"scenario_constraints": lambda z: [cp.max(z @ x) <= 1]}, "not the scenario"),
        ({"scenario_constraints": lambda z: [z @ x <= 1, x >= 0]}, "belongs in constraints="),
        ({"scenario_constraints": lambda z: [z @ x <= Z[:, 0]]}, "raised ValueError"),
        ({"scenario_constraints": lambda z: z @ x}, "must be CVXPY constraints"),
        ({"scenario_constraints": lambda z: []}, "no constraint"),
        ({"scenario_constraints": lambda z: [cp.square(z @ x) >= 1]}, "solve_with"),
        ({"scenario_constraints": [x >= 0]}, "a callable"),
        ({"objective": C @ x}, "cp.Minimize"),
        ({"objective": cp.Minimize(cp.Parameter(3, name="p") @ x)}, "p has no value"),
        ({"solver_options": {"no_such": 1}}, "HiGHS, which takes no option no_such"),
        ({"solver_options": 3}, "solver_options must be"),
        ({"time_limit": 0}, "time_limit must be"),
        ({"risk": 0.1, "discard": 1}, "Leave out"),
        ({"constraints": [True]}, "list or dict of CVXPY constraints"),
        ({"scenarios": Z[:0]}, "no scenarios"),
        ({"scenarios": 3.0}, "an array"),
        ({"beta": 1}, "beta"),
        ({"solver": "none"}, "solver must be"),
        ({"tolerance": -1}, "tolerance must be"),
        ({"penalty": 0}, "penalty must be"),
        ({"discard": 120}, "less than the number of scenarios"),
        ({"discard": 0.5}, "discard must be"),
        ({"discard": 1, "penalty": 1}, "not both"),
        ({"two_sided": True, "expected_k": 3}, "expected_k"),
    ],
)
def test_bad_input_gets_its_cause(change, message):
    arguments = {"objective": COST, "scenario_constraints": below_one, "scenarios": Z}
    with pytest.raises(InputError, match=message):
        solve(**arguments | change)


def test_a_result_is_a_record_that_outlives_the_next_solve(tmp_path):
    limit = cp.Parameter(value=1.0)
    first = solve(COST, lambda z: [z @ x <= limit], Z, beta=1e-6, expected_k=3)
    design, fresh = x.value.copy(), halfspaces(2000, 3, seed=1)[0]
    limit.value = 2.0
    solve(COST, lambda z: [z @ x <= limit], Z)
    np.testing.assert_allclose(x.value, 2 * design)
    first.assign()
    np.testing.assert_array_equal(x.value, design)
    assert first.validate(fresh).count == np.sum(fresh @ design > 1)
    assert first.certificate.risk == rc.bounds.bounded_compression(3, 3, 120, 1e-6, expected_k=3)
    first.certificate.save(tmp_path / "certificate.json")
    assert rc.load_certificate(tmp_path / "certificate.json") == first.certificate
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.objective = 0


def test_a_stated_tolerance_is_recorded_and_enforced():
    z = cube(200, 4)
    result, x = cover(z, tolerance=0.1)
    assert (result.certificate.tolerance, result.certificate.support) == (0.1, maximisers(z))
    assert result.validate(x.value + np.array([[0.05], [0.15]])).count == 1
    assert "violates this design by more than 0.1 with" in result.certificate.sentence()
    with pytest.raises(SolverError, match="1e-20 is needed"):
        cover(1e-13 * z, tolerance=1e-20, solver="SCS")


@pytest.mark.parametrize(
    "fresh", [np.ones((50, 1)), np.ones(3)], ids=["one column", "one scenario"]
)
def test_fresh_scenarios_are_not_broadcast(fresh):
    x = cp.Variable(3)
    result = solve(
        cp.Minimize(cp.sum(x)), lambda z: [x >= z], np.random.default_rng(0).random((50, 3))
    )
    with pytest.raises(InputError, match=r"A scenario has the shape \(3,\)"):
        result.validate(fresh)
