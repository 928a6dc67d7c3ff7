"""Two-stage programs, against one large program and against closed forms."""

import pickle

import cvxpy as cp
import dask.array as da
import joblib
import numpy as np
import pandas as pd
import pytest
from cvxpy.lin_ops.lin_utils import ID_COUNTER
from scipy.optimize import linprog

import riskcert as rc
from riskcert.errors import InputError, SolverError, UnsoundError
from riskcert.scenario import Problem, solve
from riskcert.scenario.driver import best_design
from riskcert.scenario.recourse import bases, blocks, cuts, projections
from tests.support import assert_covers

x = cp.Variable(2, nonneg=True)
COST = cp.Minimize(x @ [1, 1.3])


def draw(count, seed=0):
    return np.random.default_rng(seed).uniform(1, 2, (count, 3))


def shared_load(z):
    """Each of two plants serves its own load, and they split a third."""
    split = cp.Variable((len(z), 2), nonneg=True, name="split")
    return [cp.sum(split, axis=1) == z[:, 2], z[:, :2] + split <= x]


def is_met(z, design):
    """The closed form of `shared_load`."""
    return (z[:, :2] <= design + 1e-9).all(axis=1) & (z.sum(axis=1) <= design.sum() + 1e-9)


def uncertain_yields(z):
    y = cp.Variable((len(z), 2), nonneg=True)
    return [cp.sum(cp.multiply(z[:, :2], y), axis=1) >= z[:, 2], y <= x]


def uncertain_capacities(z):
    y = cp.Variable((len(z), 2), nonneg=True)
    return [cp.sum(y, axis=1) >= z[:, 2], y <= cp.multiply(z[:, :2], x[None])]


def uncertain_bounds(z):
    y = cp.Variable((len(z), 2), bounds=[0, z[:, :2]])
    return [cp.sum(y, axis=1) + x[0] >= 3 * z[:, 2], y <= x[1]]


def cones(z):
    y = cp.Variable((len(z), 3))
    return [cp.norm(y - z, axis=1) <= x[0], cp.sum(y**2, axis=1) <= x[1], y[:, 0] == y[:, 1]]


def ramps(z):
    y = cp.Variable((len(z), 3))
    steps = cp.abs(y[:, 1:] - y[:, :-1])
    return [y >= z, steps <= x[0] / 9, cp.maximum(cp.norm(y, "inf", axis=1), z[:, 0] + 0.1) <= x[1]]


def ramps_in_turn(rows):
    for z in rows:
        y = cp.Variable(3)
        yield [y >= z, cp.abs(cp.diff(y)) <= x[0] / 9, cp.max(y) <= x[1], cp.sum(y) <= z.sum() + 2]


def logarithms(z):
    y = cp.Variable((len(z), 2))
    return [cp.sum(cp.log(y), axis=1) >= z[:, 0], y <= x]


def powers(z):
    y = cp.Variable((len(z), 2))
    return [cp.PowCone3D(y[:, 0], y[:, 1], z[:, 0], 0.3), y <= x]


def in_turn(rows):
    for z in rows:
        y = cp.Variable(2, nonneg=True)
        yield [cp.sum(y) == z[2], z[:2] + y <= x]


def rows_in_turn(rows):
    y = cp.Variable((len(rows), 2), nonneg=True)
    return [[cp.sum(y[i]) == z[2], z[:2] + y[i] <= x] for i, z in enumerate(rows)]


def matrices_in_turn(rows):
    for z in rows:
        P = cp.Variable((2, 2), PSD=True)
        yield [P[0, 1] == z[0], cp.diag(P) <= x]


def either_plant(z):
    first, y = cp.Variable(len(z), boolean=True), cp.Variable(len(z))
    return [y == 1 - first, z[:, 0] + first <= x[0], z[:, 1] + y <= x[1]]


def either_plant_for_a_load(z):
    first = cp.Variable(len(z), boolean=True)
    moved = cp.multiply(first, z[:, 2])
    return [z[:, 0] + moved <= x[0], z[:, 1] + z[:, 2] - moved <= x[1]]


def near_a_lattice(z):
    return [cp.norm(cp.Variable(z.shape, integer=True) - z, axis=1) <= x[0]]


def whole_program(objective, uncertain, z, hard=()):
    made = [part if isinstance(part, list) else [part] for part in uncertain(z)]
    return cp.Problem(objective, [*hard, *(each for part in made for each in part)]).solve()


@pytest.mark.parametrize(
    ("uncertain", "count"),
    [
        *((each, 200) for each in (shared_load, uncertain_yields, uncertain_capacities)),
        *((each, 100) for each in (uncertain_bounds, ramps, cones, logarithms, powers)),
        *((each, 30) for each in (in_turn, ramps_in_turn, rows_in_turn, matrices_in_turn)),
        *((each, 30) for each in (either_plant, either_plant_for_a_load)),
        (near_a_lattice, 6),
    ],
)
def test_the_cost_is_that_of_one_large_program(uncertain, count):
    z = draw(count)
    result = solve(COST, uncertain, z)
    certificate = result.certificate
    assert result.cost == pytest.approx(whole_program(COST, uncertain, z), rel=1e-6)
    assert result.recourse(z).exists.all()
    assert certificate.event_id == "no-recourse"
    assert "no recourse exists" in certificate.sentence()
    is_integer = uncertain in (either_plant, either_plant_for_a_load, near_a_lattice)
    assert certificate.method == ("scenario-picks" if is_integer else "scenario-support")
    assert is_integer or certificate.k <= 2
    support = z[certificate.support]
    assert result.cost == pytest.approx(whole_program(COST, uncertain, support), rel=1e-6)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("yields", [False, True])
def test_k_is_at_most_the_first_stage_although_some_depots_stay_closed(seed, yields):
    rng = np.random.default_rng(seed)
    links = np.argwhere(rng.random((5, 7)) < 0.5 + np.eye(5, 7) + np.eye(5, 7, 2))
    leaving, arriving = np.eye(5)[links[:, 0]], np.eye(7)[links[:, 1]]
    capacity = cp.Variable(5, nonneg=True)

    def served(z):
        flow = cp.Variable((len(z), len(links)), nonneg=True)
        arrived = cp.multiply(z[:, :1], flow @ arriving) if yields else flow @ arriving
        return [arrived == z[:, 1:], flow @ leaving <= capacity]

    z, cost = rng.lognormal(0, 0.3, (150, 8)), cp.Minimize(rng.uniform(1, 3, 5) @ capacity)
    result = solve(cost, served, z)
    assert result.certificate.k <= 5
    assert result.certificate.method == "scenario-support"
    assert result.cost == pytest.approx(whole_program(cost, served, z), rel=1e-7)


def test_the_recourse_meets_the_constraints_and_validate_agrees_with_the_closed_form():
    result, fresh = solve(COST, shared_load, draw(40)), draw(2000, 1)
    found, met = result.recourse(fresh), is_met(fresh, result.design[x])
    assert list(found) == ["split"]
    assert found[0] is found["split"]
    assert np.array_equal(found.exists, met)
    assert result.validate(fresh).count == np.sum(~met) > 0
    split, tolerance = found["split"][met], result.certificate.tolerance
    assert split.min() >= 0
    assert np.abs(split.sum(axis=1) - fresh[met, 2]).max() <= tolerance
    assert (fresh[met, :2] + split - result.design[x]).max() <= tolerance


def test_the_shortfall_is_the_least_largest_residual():
    result, z = solve(COST, shared_load, draw(40)), 3 * draw(20, 1)
    rows = [[1, 1, -1], [-1, -1, -1], [1, 0, -1], [0, 1, -1]]
    expected = [
        linprog([0, 0, 1], rows, [c, -c, *(result.design[x] - [a, b])]).fun for a, b, c in z
    ]
    assert result.recourse(z).shortfall == pytest.approx(expected)


@pytest.mark.parametrize("uncertain", [shared_load, cones])
def test_a_scenario_with_a_gap_has_no_recourse_and_spoils_no_other(uncertain):
    result, z = solve(COST, uncertain, draw(40)), draw(40)[:4]
    z[1, 0], z[2, 1] = np.nan, np.inf
    found = result.recourse(z)
    assert found.exists.tolist() == [True, False, False, True]
    assert np.isnan(found[0][1:3]).all()


def test_a_second_stage_that_was_not_solved_is_a_violation(monkeypatch):
    result = solve(COST, logarithms, draw(30))
    monkeypatch.setattr(blocks, "_solve_by_clarabel", lambda *_: None)
    assert result.validate(draw(20, 1)).count == 20


def test_no_certificate_rests_on_what_the_bases_claim(monkeypatch):
    solved = bases.FixedRecourse.solve
    monkeypatch.setattr(
        bases.FixedRecourse, "solve", lambda *given, cold: 0.9 * solved(*given, cold=cold)
    )
    with pytest.raises((UnsoundError, SolverError)):
        solve(COST, shared_load, draw(200))


def wide_network(is_balanced, unit=1.0):
    """Ten depots, of which the dearest stay closed, and twenty towns with three roads each."""
    rng, capacity = np.random.default_rng(3), cp.Variable(10, nonneg=True)
    depots = rng.random((20, 10)).argsort(axis=1)[:, :3].ravel()
    leaving, arriving = np.eye(10)[depots], np.repeat(np.eye(20), 3, axis=0)

    def uncertain(z):
        flow = cp.Variable((len(z), 60), nonneg=True)
        served = flow @ arriving
        return [served == z if is_balanced else served >= z, flow @ leaving <= capacity]

    demand = unit * rng.lognormal(1, 0.3, (150, 20)).round(6)
    return cp.Minimize(1.5 ** np.arange(10) @ capacity), uncertain, demand


@pytest.mark.parametrize(("is_balanced", "unit"), [(False, 1), (True, 1e-6), (True, 1e6)])
def test_projections_meet_most_scenarios_of_a_wide_stage(is_balanced, unit, monkeypatch):
    find, shares = projections.Projections.find, []

    def spying(self, limits, leeway):
        met, y = find(self, limits, leeway)
        shares.append(len(met) / limits.shape[1])
        return met, y

    monkeypatch.setattr(projections.Projections, "find", spying)
    result = solve(*wide_network(is_balanced, unit))
    assert result.cost == pytest.approx(unit * whole_program(*wide_network(is_balanced)))
    assert min(np.concatenate(list(result.design.values()))) <= 1e-9 * unit
    assert shares[-1] > 0.8


def test_projections_hide_no_violation_and_change_no_shortfall():
    cost, uncertain, z = wide_network(is_balanced=True)
    result = solve(cost, uncertain, z)
    together = result.recourse(1.1 * z)
    in_few = [result.recourse(1.1 * part).shortfall for part in np.split(z, 5)]
    assert 0 < together.exists.mean() < 1
    assert together.shortfall == pytest.approx(np.concatenate(in_few), abs=1e-9)


def test_no_certificate_rests_on_what_the_projections_claim(monkeypatch):
    def meet_all_with_nothing(self, limits, leeway):
        return np.arange(limits.shape[1]), np.zeros((60, limits.shape[1]))

    monkeypatch.setattr(projections.Projections, "find", meet_all_with_nothing)
    with pytest.raises((UnsoundError, SolverError)):
        solve(*wide_network(is_balanced=False))


def test_a_rare_scenario_with_other_matrices_is_solved_with_its_own():
    def rarely_lossy(z):
        y = cp.Variable((len(z), 2), nonneg=True)
        return [cp.multiply(1 - 0.5 * (z[:, 0] > 1.995), cp.sum(y, axis=1)) >= z[:, 2], y <= x]

    z = draw(600)
    assert solve(COST, rarely_lossy, z).cost == pytest.approx(
        np.max(z[:, 2] * (1 + (z[:, 0] > 1.995)))
    )


@pytest.mark.parametrize("unit", [1e-7, 1e7])
def test_other_units_give_the_same_support(unit):
    z = draw(200)
    plain, scaled = (solve(COST, shared_load, factor * z) for factor in (1, unit))
    assert scaled.certificate.support == plain.certificate.support
    assert scaled.cost == pytest.approx(unit * plain.cost)
    assert scaled.certificate.tolerance < 1e-8 * unit


@pytest.mark.parametrize(("money", "idle"), [(1e6, 100), (1e-6, 100), (1, 1e20)])
def test_a_cost_in_other_units_or_an_idle_limit_changes_nothing(money, idle):
    worst, z = cp.Variable(), draw(300)

    def dispatch(z, money=money, idle=idle):
        y = cp.Variable((len(z), 2), nonneg=True)
        return [cp.sum(y, axis=1) == z[:, 2], y <= x, y <= idle, money * y @ [3.1, 0.7] <= worst]

    cost = cp.Minimize(COST.expr + worst / money)
    assert solve(cost, dispatch, z).cost == pytest.approx((1.3 + 0.7) * z[:, 2].max())


def test_a_callable_that_uses_no_first_stage():
    assert solve(COST, lambda z: [cp.Variable(z.shape) >= z], draw(50)).cost == 0


def test_a_design_that_no_scenario_holds_is_still_certified():
    def easy(z):
        y = cp.Variable((len(z), 2))
        return [y @ [0.3, 0.7] == z[:, 0], y <= x + 50]

    result = solve(COST, easy, draw(200))
    assert (result.cost, result.certificate.k, result.validate(draw(500, 1)).count) == (0, 1, 0)


def test_an_integer_first_stage_counts_picks():
    z, units = draw(200), cp.Variable(2, integer=True)
    result = solve(COST, shared_load, z, [x == 0.25 * units])
    assert result.certificate.method == "scenario-picks"
    assert result.cost == pytest.approx(whole_program(COST, shared_load, z, [x == 0.25 * units]))


def test_picks_do_not_depend_on_the_other_scenarios():
    z, hard = draw(200), [x == 0.01 * cp.Variable(2, integer=True)]
    support = solve(COST, shared_load, z, hard).certificate.support
    rows = np.random.default_rng(0).permutation(np.union1d(support, np.arange(0, 200, 3)))
    assert sorted(rows[solve(COST, shared_load, z[rows], hard).certificate.support]) == support


def test_a_penalty_prices_each_scenarios_shortfall():
    z, slack = draw(150), cp.Variable((150, 1), nonneg=True)
    split = cp.Variable((150, 2), nonneg=True)
    loose = [cp.abs(cp.sum(split, axis=1) - z[:, 2]) <= slack[:, 0], z[:, :2] + split <= x + slack]
    expected = cp.Problem(cp.Minimize(COST.expr + 0.2 * cp.sum(slack)), loose).solve()
    result = solve(COST, shared_load, z, penalty=0.2)
    assert result.objective == pytest.approx(expected)
    assert result.violated == np.flatnonzero(~is_met(z, result.design[x])).tolist()
    assert len(result.violated) <= result.certificate.k <= len(result.violated) + 2


@pytest.mark.parametrize("option", [{"discard": 6}, {"risk": 0.1}])
def test_scenarios_that_no_design_meets_are_given_up(option):
    z = draw(500)
    z[[5, 77, 300]] += 50
    result = solve(COST, shared_load, z, [x <= 10], **option)
    assert result.impossible == [5, 77, 300]
    assert result.violated == np.flatnonzero(~is_met(z, result.design[x])).tolist()
    assert result.cost < solve(COST, shared_load, np.delete(z, [5, 77, 300], 0)).cost


def test_a_target_is_met_with_integer_recourse():
    result = solve(COST, either_plant, draw(60), risk=0.4, beta=0.2)
    assert result.certificate.risk <= 0.4
    z, design = draw(60), result.design[x] + 1e-9
    met = [np.any([(row[:2] + each <= design).all() for each in np.eye(2)]) for row in z]
    assert result.violated == np.flatnonzero(~np.array(met)).tolist()


def test_named_risks_are_refused():
    with pytest.raises(InputError, match="no risks of their own"):
        solve(COST, lambda z: {"all": shared_load(z)}, draw(300), risk={"all": 0.1})


def test_groups_frames_stored_data_and_workers_give_one_design():
    z = draw(300)
    plain = solve(COST, shared_load, z)
    grouped = solve(COST, shared_load, z, groups=np.arange(300) // 3)
    assert grouped.certificate.n == 100
    assert "group" in grouped.certificate.sentence()
    others = [
        grouped,
        solve(COST, shared_load, pd.DataFrame(z)),
        solve(COST, shared_load, da.from_array(z, (100, 3))),
    ]
    with joblib.parallel_config("threading"):
        others.append(solve(COST, shared_load, z, n_jobs=2))
    assert [each.cost for each in others] == pytest.approx([plain.cost] * 4)


def test_a_problem_follows_its_parameters_and_earlier_results_do_not():
    growth = cp.Parameter(value=1.0)

    def grown(z):
        y = cp.Variable((len(z), 2), nonneg=True)
        return [growth * cp.sum(y, axis=1) >= z[:, 2], y <= x]

    problem, z, fresh = Problem(COST, grown), draw(50), draw(500, 1)
    first = problem.solve(z)
    growth.value = 2.0
    assert [first.cost, 2 * problem.solve(z).cost] == pytest.approx([z[:, 2].max()] * 2)
    assert first.validate(fresh).count == np.sum(fresh[:, 2] > z[:, 2].max()) > 0


def test_a_pickled_result_solves_the_second_stage_where_cvxpy_counts_anew(monkeypatch):
    """In another process, a new variable could get the id of the first stage."""
    result = pickle.loads(pickle.dumps(solve(COST, shared_load, draw(40))))
    monkeypatch.setattr(ID_COUNTER, "count", x.id)
    fresh = draw(300, 1)
    assert np.array_equal(result.recourse(fresh).exists, is_met(fresh, result.design[x]))


def one_for_all(z):
    y = cp.Variable()
    return [z[:, 0] <= x[0] + y, z[:, 1] <= x[1] - y]


def one_for_all_in_turn(rows):
    y = cp.Variable()
    return [[z[0] <= x[0] + y, z[1] <= x[1] - y] for z in rows]


def one_more_for_all_in_turn(rows):
    y = cp.Variable()
    return [[z[0] <= x[0] + y, z[1] <= x[1] - y + cp.Variable(nonpos=True)] for z in rows]


def transposed(z):
    y = cp.Variable((2, len(z)))
    return [z[:, :2] <= y.T, x >= y.T]


def through_a_mean(z):
    y = cp.Variable(len(z), nonneg=True)
    return [z[:, 0] <= x[0] + y, y + cp.mean(y) <= x[1]]


def far_from_the_origin(z):
    y = cp.Variable(len(z), nonneg=True)
    return [z[:, 0] <= x[0] + y, y + cp.pos(cp.max(y) - 100) <= x[1]]


def with_a_neighbour(rows):
    y = cp.Variable(len(rows))
    return [[z[0] <= x[0] + y[i], y[i] + y[i - 1] <= x[1]] for i, z in enumerate(rows)]


def through_the_data(z):
    y = cp.Variable(len(z))
    return [z[:, 0] - z[:, 0].mean() <= x[0] + y, y <= x[1]]


def through_bounds(z):
    y = cp.Variable(len(z), bounds=[0, z[:, 1].mean()])
    return [z[:, 0] <= x[0] + y]


def through_bounds_in_turn(rows):
    return [z[0] <= x[0] + cp.Variable(bounds=[0, rows[:, 1].mean()]) for z in rows]


@pytest.mark.parametrize(
    ("uncertain", "message"),
    [
        *((each, "does not belong") for each in (one_for_all, one_for_all_in_turn, transposed)),
        (one_more_for_all_in_turn, "does not belong"),
        *((each, "links the variables") for each in (far_from_the_origin, with_a_neighbour)),
        (through_a_mean, "links the variables"),
        *((each, "depends on the other rows") for each in (through_the_data, through_bounds)),
        (through_bounds_in_turn, "depends on the other rows"),
    ],
)
def test_shared_and_coupled_variables_are_refused(uncertain, message):
    with pytest.raises(UnsoundError, match=message):
        solve(COST, uncertain, draw(100))


@pytest.mark.parametrize("place", [0, -1])
@pytest.mark.parametrize("groups", [None, np.arange(1600) // 8], ids=["rows", "groups"])
@pytest.mark.parametrize("has_recourse", [True, False])
def test_a_limit_that_follows_the_place_in_a_batch_is_refused(place, groups, has_recourse):
    """It is written by one who takes a batch for the hours of one day."""

    def helped(z):
        y, most = cp.Variable(len(z)) if has_recourse else 0.9, np.full(len(z), 0.9)
        most[place] = 0.6
        return [z[:, 0] <= x[0] + y, z[:, 1] + y <= x[1] + most]

    with pytest.raises(UnsoundError, match="depends on the other rows"):
        solve(COST, helped, draw(1600), risk=0.2, groups=groups)


@pytest.mark.parametrize(
    "attributes",
    [
        lambda z: {"integer": [(0,)]},
        lambda z: {"boolean": [(len(z) - 1,)]},
        lambda z: {"integer": [(row,) for row in np.flatnonzero(z[:, 1] > 1.95)]},
        lambda z: {"nonpos": bool(z[:, 1].max() > 1.95)},
        lambda z: {"bounds": [0, 0.1] if z[:, 1].max() > 1.95 else None},
    ],
    ids=["first", "last", "rare", "sign", "bounds"],
)
def test_attributes_that_differ_between_scenarios_are_refused(attributes):
    """With the first alone an integer, a design that fails 36% of lone scenarios got 3.7%."""

    def helped(z):
        y = cp.Variable(len(z), **attributes(z))
        return [z[:, 0] <= x[0] + y, y <= 2 * x[1], y <= 0.9]

    with pytest.raises(UnsoundError, match="other attributes"):
        solve(COST, helped, draw(300))


def test_attributes_that_follow_the_place_of_a_turn_are_refused():
    def helped(rows):
        return [
            z[0] <= x[0] + cp.Variable(nonpos=i > 0, bounds=[-1, 1]) for i, z in enumerate(rows)
        ]

    with pytest.raises(UnsoundError, match="other attributes"):
        solve(COST, helped, draw(30))


def test_a_list_may_make_the_same_entry_an_integer_in_every_scenario():
    def helped(z):
        y = cp.Variable((len(z), 2), integer=[(row, 0) for row in range(len(z))])
        return [z[:, 0] <= y @ [0.25, 1], y @ [0.25, 0] <= x[0], y[:, 1] <= x[1]]

    z = draw(8)
    assert solve(COST, helped, z).cost == pytest.approx(whole_program(COST, helped, z))


def test_an_outer_variable_that_few_scenarios_use_is_no_recourse():
    reserve = cp.Variable()

    def rarely(rows):
        for z in rows:
            y = reserve if z[0] > 1.99 else cp.Variable()
            yield [y >= z[0], y <= x[0]]

    with pytest.raises(UnsoundError, match="Only some scenarios use"):
        solve(COST, rarely, draw(200))


def test_a_lone_scenario_is_not_taken_for_a_batch():
    result = solve(COST, lambda z: [(y := cp.Variable((len(z), 2))) >= z, y <= x], draw(20)[:, :2])
    for method in (result.recourse, result.validate):
        with pytest.raises(InputError, match="Pass a batch"):
            method(np.array([1.5, 1.2]))


def test_a_limit_that_binds_in_every_scenario_adds_none_to_the_support():
    """The dearer plant stays closed, so the largest load alone decides."""

    def lossy(z):
        y = cp.Variable((len(z), 2), nonneg=True)
        return [cp.sum(y, axis=1) >= z[:, 0], y + 0.01 * y**2 <= x]

    z = draw(60)
    assert solve(COST, lossy, z).certificate.support == [z[:, 0].argmax()]


def test_a_result_without_recourse_says_so():
    result = pickle.loads(pickle.dumps(solve(COST, lambda z: [z[:, :2] <= x], draw(20))))
    with pytest.raises(InputError, match="no recourse"):
        result.recourse(draw(2))


def test_the_worst_second_stage_cost_is_that_of_the_worst_scenario():
    def dispatch(z):
        y = cp.Variable((len(z), 2), nonneg=True)
        return y @ [1, 4] + 0.5 * x[0], [cp.sum(y, axis=1) >= z[:, 0], y[:, 0] <= x[0]]

    z = draw(100)
    result = rc.scenario.minimax(dispatch, z, [x <= 1.5])
    assert result.cost == pytest.approx(1.5 * 1.5 + 4 * (z[:, 0].max() - 1.5))
    assert result.certificate.event_id == "costs-more-or-unmet"


@pytest.mark.slow
@pytest.mark.parametrize("option", [{}, {"discard": 2}, {"risk": 0.3}])
def test_the_bound_covers_the_true_risk(option):
    """Two plants each serve a load, by way of a recourse. The risk has a closed form."""

    def served(z):
        y = cp.Variable(z.shape)
        return [y == z, y <= x]

    true, bounds = [], []
    for seed in range(40):
        z = np.random.default_rng(seed).random((39, 2))
        result = solve(COST, served, z, beta=0.2, **option)
        true.append(1 - np.minimum(result.design[x], 1).prod())
        bounds.append(result.certificate.risk)
    assert_covers(true, bounds, 0.2, shrunk_to=0.3)


def test_the_path_to_a_target_remembers_nothing_of_counted_scenarios(monkeypatch):
    """Bases steer which of several supports is peeled, so the path starts with none."""
    seen = []

    def spying(program, *arguments, **options):
        seen.append((program.template.fixed, len(program.template.fixed.known)))
        return best_design(program, *arguments, **options)

    monkeypatch.setattr("riskcert.scenario.at_risk.peeling.best_design", spying)
    monkeypatch.setattr("riskcert.scenario.at_risk.paths._paths_by_cuts", lambda _: [])
    result = solve(COST, shared_load, draw(600), risk=0.1)
    first_seen = dict(seen[::-1])
    assert list(first_seen.values()) == [0, 0]  # Nor does the second path inherit the first's.
    assert result._recourse.function.args[0].fixed not in {fixed for fixed, _ in seen}


@pytest.mark.parametrize("uncertain", [ramps, ramps_in_turn])
def test_piecewise_linear_stages_are_solved_by_bases(uncertain, monkeypatch):
    monkeypatch.delattr("riskcert.scenario.recourse.template.solve_blocks")
    z = draw(30)
    assert solve(COST, uncertain, z).cost == pytest.approx(whole_program(COST, uncertain, z))


@pytest.mark.parametrize("duals", ["exact", "noisy"])
@pytest.mark.parametrize("seed", range(3))
def test_cuts_from_whole_scenarios_keep_the_optimum_whatever_their_duals(seed, duals, monkeypatch):
    """Each of 12 products has three recipes, which take time on six machines."""
    rng, surround, found = np.random.default_rng(seed), cuts._surround, []
    hours = rng.uniform(0.5, 2, (6, 36)) * (rng.random((6, 36)).argsort(axis=0) < 3)
    prices, z = rng.uniform(1, 2, 6), rng.lognormal(1, 0.3, (40, 12)).round(6)
    machines = cp.Variable(6, nonneg=True)

    def made(z):
        y = cp.Variable((len(z), 36), bounds=[0, 4])
        return [y @ np.repeat(np.eye(12), 3, axis=0) >= z, y @ hours.T <= machines]

    def spying(own, A):
        noise = (duals == "noisy") * rng.uniform(0, 0.1, len(own))
        found.extend(some := surround(own * (1 + noise), A))
        assert some.min(initial=0) >= -1e-13 and np.allclose(some @ A, 0, atol=1e-12)
        return some

    monkeypatch.setattr(cuts, "_surround", spying)
    monkeypatch.setattr(cuts, "_CUTS_PER_WHOLE_SCENARIO", 1)
    result = solve(cost := cp.Minimize(prices @ machines), made, z)
    assert found and result.certificate.method == "scenario-support"
    for rows in (z, z[list(result.certificate.support)]):
        assert result.cost == pytest.approx(whole_program(cost, made, rows))
