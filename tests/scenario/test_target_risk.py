"""`solve(..., risk=)` as a user meets it, judged by closed forms and by plain NumPy."""

import pickle
import re
from itertools import product
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import riskcert as rc
from riskcert.errors import InputError, SolverError, TargetError, UnsoundError
from riskcert.scenario.at_risk.walk import Walk
from riskcert.scenario.solvers import limits
from tests.support import assert_covers


class Draws:
    """A generator whose floats are rounded, so that every processor splits them alike."""

    def __init__(self, seed=0):
        self._generator = np.random.default_rng(seed)

    def __getattr__(self, name):
        def draw(*arguments, **options):
            values = getattr(self._generator, name)(*arguments, **options)
            return values.round(9) if values.dtype.kind == "f" else values

        return draw


def normal(*shape, seed=0):
    return Draws(seed).normal(size=shape)


def box(scenarios, **options):
    x = cp.Variable(scenarios.shape[1:])
    result = rc.scenario.solve(cp.Minimize(cp.sum(x)), lambda z: [x >= z], scenarios, **options)
    return result, x.value


def two_names(scenarios, **options):
    x = cp.Variable(2)

    def named(z):
        return {"lines": [x[0] >= z[:, 0]], "reserve": [x[1] >= z[:, 1]]}

    return rc.scenario.solve(cp.Minimize(cp.sum(x)), named, scenarios, **options), x.value


@pytest.mark.slow
def test_the_target_is_missed_no_more_often_than_beta_even_on_a_sorted_file():
    true, claimed = [], []
    for seed in range(50):
        z = Draws(seed).random((200, 2))
        result, x = box(z[np.argsort(z[:, 0])], risk=0.2, beta=0.2, independent=True)
        true.append(1 - np.prod(np.minimum(x, 1)))
        claimed.append(result.certificate.risk)
    assert max(claimed) <= 0.2
    assert_covers(true, claimed, 0.2, shrunk_to=0.7)


@pytest.mark.slow
def test_named_claims_hold_together():
    overshoot = []
    for seed in range(30):
        risk = {"lines": 0.3, "reserve": 0.1}
        result, x = two_names(normal(300, 2, seed=seed), risk=risk, beta=0.2)
        overshoot.append(max(stats.norm.sf(x) / [part.risk for part in result.certificate.parts]))
    assert_covers(overshoot, np.ones(30), 0.2, shrunk_to=0.6)


def test_each_name_gets_its_own_claim_in_the_order_of_risk(tmp_path):
    z = normal(6000, 2)
    result, x = two_names(z, risk={"reserve": 0.01, "lines": 0.05})
    reserve, lines = result.certificate.parts
    assert "'reserve'" in reserve.event and "'lines'" in lines.event
    assert 0.003 < stats.norm.sf(x[1]) < reserve.risk <= 0.01
    assert 0.02 < stats.norm.sf(x[0]) < lines.risk <= 0.05
    assert result.certificate.risk <= 0.06
    assert np.all(z[lines.support, 0] > x[0]) and np.all(z[reserve.support, 1] > x[1])
    assert {name: rows for (name, _), rows in result.binding.items()} == {
        "lines": lines.support,
        "reserve": reserve.support,
    }
    result.certificate.save(tmp_path / "certificate.json")
    assert rc.load_certificate(tmp_path / "certificate.json").mismatches() == []


def test_most_of_the_plain_designs_excess_is_saved():
    x, value = cp.Variable(5), np.arange(1.0, 6)
    result = rc.scenario.solve(
        cp.Maximize(value @ x), lambda z: [z @ x <= 1], normal(10_000, 5), risk=0.05
    )
    best = np.linalg.norm(value) / stats.norm.isf(0.05)
    assert stats.norm.sf(1 / np.linalg.norm(x.value)) <= 0.05
    assert best - result.cost < 0.15 * (best - result.plain_cost)


def test_the_result_shows_the_saving_and_lists_what_it_gives_up():
    z = normal(1500, 3)
    result, x = box(z, risk=0.05)
    assert result.plain_cost == pytest.approx(z.max(axis=0).sum())
    assert result.saved == pytest.approx(z.max(axis=0).sum() - x.sum())
    assert f"the allowance saves {result.saved:.4g}" in repr(result)
    assert result.violated == np.flatnonzero((z > x).any(axis=1))
    drawn = pickle.loads(pickle.dumps(result)).plot().axes[0].lines[0].get_xydata()
    assert [result.certificate.k / result.certificate.n, result.cost] in drawn.tolist()


def test_a_seed_replays_the_run_and_another_splits_anew():
    costs = [box(normal(1000, 2), risk=0.1, rng=rng)[0].cost for rng in (1, 1, 2)]
    assert costs[0] == costs[1] != costs[2]


def ball(draws):
    centre, radius = cp.Variable(2), cp.Variable()
    return (
        (cp.Minimize(radius), lambda z: [cp.norm(z - centre[None], axis=1) <= radius]),
        lambda n: draws.standard_t(4, (n, 2)),
        lambda z: np.linalg.norm(z - centre.value, axis=1) > radius.value,
    )


def interval_from_a_tuple(draws):
    slope, width = cp.Variable(), cp.Variable()
    return (
        (cp.Minimize(width), lambda z: [cp.abs(z[0] * slope - z[1]) <= width]),
        lambda n: (x := draws.normal(size=n), 2 * x + draws.laplace(size=n)),
        lambda z: np.abs(z[0] * slope.value - z[1]) > width.value,
    )


def lyapunov_one_by_one(draws):
    P, one = cp.Variable((2, 2), symmetric=True), np.eye(2)
    return (
        (cp.Minimize(cp.trace(P)), lambda As: [A.T @ P + P @ A << -one for A in As]),
        lambda n: 0.15 * draws.normal(size=(n, 2, 2)) - one,
        lambda As: np.linalg.eigvalsh(As.mT @ P.value + P.value @ As + one)[:, -1] > 0,
    )


def not_affine_in_a_dict(draws):
    x = cp.Variable(2, nonneg=True)
    return (
        (cp.Minimize(cp.sum_squares(x)), lambda z: [np.exp(z["gain"]) @ x >= z["need"] ** 2]),
        lambda n: {"gain": draws.normal(0, 0.3, (n, 2)), "need": draws.uniform(1, 2, n)},
        lambda z: np.exp(z["gain"]) @ x.value < z["need"] ** 2,
    )


def categories_in_a_frame(draws):
    x = cp.Variable(3, nonneg=True)

    def site(z):
        return z["site"].map({"a": 0, "b": 1, "c": 2}).to_numpy(int)

    return (
        (cp.Minimize(cp.sum(x)), lambda z: [x[site(z)] >= z["load"].to_numpy()]),
        lambda n: pd.DataFrame(
            {"site": draws.choice([*"abc"], n, p=[0.8, 0.19, 0.01]), "load": draws.gamma(3, 1, n)}
        ),
        lambda z: x.value[site(z)] < z["load"],
    )


def stack_of_matrices(draws):
    x = cp.Variable(2)
    return (
        (cp.Maximize(cp.sum(x)), lambda z: [cp.abs(np.exp(z) @ x) <= 1]),
        lambda n: draws.normal(0, 0.5, (n, 3, 2)),
        lambda z: (np.abs(np.exp(z) @ x.value) > 1).any(axis=1),
    )


def integers(draws):
    x = cp.Variable(2, integer=True)
    return (
        (cp.Minimize(cp.sum(x)), lambda z: [x >= z]),
        lambda n: draws.normal(100, 20, (n, 2)),
        lambda z: (z > x.value).any(axis=1) | np.any(x.value % 1),
    )


def outside_a_domain(draws):
    x = cp.Variable()
    return (
        (cp.Minimize(x), lambda z: [cp.inv_pos(z * x) <= 30]),
        lambda n: draws.normal(1, 0.45, n),
        lambda z: z * x.value < 1 / 30,
    )


def power_cone(draws):
    x = cp.Variable(2)

    def cone(z):
        one = np.ones(len(z))
        return [cp.PowCone3D(x[0] * one, x[1] * one, z, 0.3 * one)]

    return (
        (cp.Minimize(cp.sum(x)), cone),
        lambda n: draws.normal(size=n),
        lambda z: np.abs(z) > x.value[0] ** 0.3 * x.value[1] ** 0.7,
    )


def power_cone_within_limits(draws):
    (objective, cone), draw, violates = power_cone(draws)
    return (objective, cone, [objective.expr <= 4.5]), draw, violates  # It cannot meet |z| > 2.45.


def with_an_equality(draws):
    x, share = cp.Variable(2), cp.Variable(2)

    def balanced(z):
        return [z * share[0] + z * share[1] == z, z * share[0] <= x[0], z * share[1] <= x[1]]

    return (
        (cp.Minimize(cp.sum(x) + cp.sum_squares(share)), balanced),
        lambda n: draws.normal(size=n),
        lambda z: (np.outer(z, share.value) > x.value).any(1) | (abs(sum(share.value) - 1) > 1e-7),
    )


def large_offset(draws):
    x = cp.Variable(2)
    return (
        (cp.Minimize(cp.sum(x)), lambda z: [x >= z]),
        lambda n: draws.normal(1e9, 1, (n, 2)),
        lambda z: (z > x.value).any(axis=1),
    )


def tiny_units(draws):
    x = cp.Variable(2)
    return (
        (cp.Maximize(cp.sum(x)), lambda z: [z @ x <= 1e-9]),
        lambda n: draws.normal(size=(n, 2)),
        lambda z: z @ x.value > 1e-9,
    )


MODELS = [
    *(ball, interval_from_a_tuple, lyapunov_one_by_one, not_affine_in_a_dict, integers),
    *(categories_in_a_frame, outside_a_domain, power_cone, with_an_equality),
    *(power_cone_within_limits, large_offset, tiny_units, stack_of_matrices),
]


@pytest.mark.parametrize("model", MODELS)
def test_any_model_spends_most_of_its_allowance_and_no_more(model):
    program, draw, violates = model(Draws())
    result = rc.scenario.solve(*program[:2], draw(1000), *program[2:], risk=0.1)
    assert 0.05 < np.mean(violates(draw(20_000))) < result.certificate.risk <= 0.1
    assert result.certificate.mismatches() == []


def test_discrete_scenarios_get_the_design_on_their_atoms():
    # By the Poisson law, (7, 7) has a risk of 2.4%, and (6, 7) one of 4.5%, too near to certify.
    _, x = box(Draws().poisson(3, (2000, 2)), risk=0.05)
    assert x == pytest.approx([7, 7])


def test_a_constraint_with_no_room_for_a_margin_is_met_within_rounding():
    power, share = cp.Variable(3), cp.Variable(3)

    def settings(z):  # The last generator has one setting.
        output = power[None] + cp.outer(z, share)
        return [output >= np.array([[0, 0, 2]]), output <= np.array([[6, 6, 2]])]

    objective = cp.Minimize(cp.sum_squares(power - [9, 1, 2]))
    result = rc.scenario.solve(objective, settings, normal(1000), [cp.sum(share) == 1], risk=0.1)
    output = power.value + np.outer(normal(20_000, seed=1), share.value)
    assert np.abs(output[:, 2] - 2).max() < 1e-9 and result.certificate.tolerance < 1e-9
    assert 0.05 < np.mean((np.abs(output[:, :2] - 3) > 3).any(axis=1)) < 0.1


def test_a_finite_set_is_never_blended():
    x, sizes = cp.Variable(), [0, 1, 1.5, 2.5, 9]
    hard = [cp.FiniteSet(x, sizes)]
    rc.scenario.solve(cp.Minimize(x), lambda z: [x >= z], normal(1000), hard, risk=0.05)
    assert x.value == pytest.approx(2.5)


def test_the_plain_design_is_kept_where_no_path_beats_it():
    z = Draws().random((2000, 50))
    result, x = box(z, risk=0.05)
    assert x.sum() <= z.max(axis=0).sum() + 1e-9
    assert 1 - np.prod(np.minimum(x, 1)) < result.certificate.risk <= 0.05


def test_groups_are_the_samples():
    result, x = box(normal(5000), groups=np.arange(5000) // 5, risk=0.1)
    assert result.certificate.unit == "group" and result.certificate.n < 1000
    assert 0.05 < 1 - stats.norm.cdf(x) ** 5 < result.certificate.risk <= 0.1


def test_stored_scenarios_give_the_same_design(tmp_path):
    np.save(tmp_path / "z.npy", z := normal(1000, 2))
    stored = np.load(tmp_path / "z.npy", mmap_mode="r")
    assert box(stored, risk=0.1)[1] == pytest.approx(box(z, risk=0.1)[1])


def test_a_stated_tolerance_is_part_of_the_event():
    result, x = box(normal(2000), risk=0.05, tolerance=0.5)
    assert 0.025 < stats.norm.sf(x + 0.5) < result.certificate.risk <= 0.05


@pytest.mark.parametrize("size", [1, 1e6])
def test_scenarios_that_no_design_meets_are_given_up_counted_and_listed(size):
    u, z = cp.Variable(bounds=[-1, 1]), 0.3 * normal(1000)
    z[[3, 400, 800]] = size * np.array([5, -6, 7])
    result = rc.scenario.solve(cp.Minimize(u), lambda w: [cp.abs(u + w) <= 1.5], z, risk=0.05)
    assert result.impossible == [3, 400, 800] and result.plain_cost is None
    assert result.violated == np.flatnonzero(np.abs(u.value + z) > 1.5)
    assert {3, 400, 800} & set(result.certificate.support)
    assert 0.02 < stats.norm.cdf(-1.5 - u.value, scale=0.3) < 0.05


@pytest.mark.parametrize(("n", "risk"), [(500, 0.01), (100, 0.05), (92, 0.05)])
def test_few_scenarios_still_earn_a_target_that_the_plain_design_cannot(n, risk):
    assert box(normal(n, 4))[0].certificate.risk > risk
    result, x = box(normal(n, 4), risk=risk)
    assert 1 - np.prod(stats.norm.cdf(x)) < result.certificate.risk <= risk


def asked_for(error):
    return int(re.search(r"at least ([\d,]+) scenarios", str(error.value))[1].replace(",", ""))


def test_too_few_scenarios_are_refused_with_a_number_that_does():
    with pytest.raises(TargetError) as error:
        box(normal(100, 2), risk=0.01)
    assert 459 <= asked_for(error) < 700
    assert box(normal(asked_for(error), 2), risk=0.01)[0].certificate.risk <= 0.01


def corridor(half_width, n):
    x = cp.Variable()
    within = lambda z: [x + z <= half_width, x + z >= -half_width]  # noqa: E731
    try:
        return rc.scenario.solve(cp.Minimize(x), within, normal(n), risk=0.05)
    except TargetError:
        assert x.value is None
        raise


def test_a_target_near_the_least_possible_risk_says_how_many_scenarios_it_needs():
    with pytest.raises(TargetError) as error:
        corridor(2.03, 2000)  # No design has a risk below 4.2%.
    assert asked_for(error) > 2000
    assert corridor(2.03, 20_000).certificate.risk <= 0.05


def test_a_target_below_the_least_possible_risk_is_refused():
    with pytest.raises(TargetError, match="Loosen the constraints"):
        corridor(1, 1000)


@pytest.mark.parametrize(
    ("risk", "message"),
    [
        *((bad, "risk") for bad in (0, 1, 5, np.nan, "low", [0.1, 0.2])),
        ({"lines": 0.1}, "one entry for each"),
        ({"lines": 0.1, "reserve": 0.1, "ramp": 0.1}, "one entry for each"),
        ({"lines": 0.1, "reserve": 2}, "'reserve'"),
    ],
)
def test_a_bad_target_is_named(risk, message):
    with pytest.raises(InputError, match=message):
        two_names(normal(300, 2), risk=risk)


def test_other_faults_keep_their_own_errors():
    x, z = cp.Variable(), normal(500)
    with pytest.raises(InputError, match="return a dict"):
        box(z, risk={"lines": 0.1})
    with pytest.raises(InputError, match="NaN"):
        box(np.append(z, np.nan), risk=0.1)
    with pytest.raises(SolverError, match="hard constraints cannot"):
        rc.scenario.solve(cp.Minimize(x), lambda z: [x >= z], z, [x <= 0, x >= 1], risk=0.1)
    with pytest.raises(SolverError, match="unbounded"):
        rc.scenario.solve(cp.Maximize(x), lambda z: [x >= z], z, risk=0.1)
    with pytest.raises(UnsoundError):
        rc.scenario.solve(cp.Minimize(x), lambda z: [x >= z - z.mean()], z, risk=0.1)


def stop_after(monkeypatch, designs):
    """Let the clock run out once so many designs have been tested."""
    now, trial = [0.0], Walk._trial

    def timed(self, design, suspects):
        found = trial(self, design, suspects)
        now[0] += 100 * (len(self.solved) + 1 >= designs)
        return found

    monkeypatch.setattr(limits, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(Walk, "_trial", timed)


def test_a_time_limit_returns_the_best_design_that_has_passed(monkeypatch):
    z = normal(2000, 2)
    full = box(z, risk=0.05, time_limit=60)[0]
    stop_after(monkeypatch, 2)
    result, x = box(z, risk=0.05, time_limit=60)
    assert 1 - np.prod(stats.norm.cdf(x)) < result.certificate.risk <= 0.05
    assert result.cost > full.cost and result.certificate.mismatches() == []
    assert "time limit" in str(result) and "time limit" not in str(full)
    assert list(result.certificate.details["stopped_after"]) == ["moments"]


def test_a_time_limit_raises_if_no_design_has_passed():
    with pytest.raises(SolverError, match="time limit"):
        box(normal(2000, 2), risk=0.05, time_limit=1e-9)


def test_the_plain_cost_is_found_when_it_is_read_and_disturbs_nothing(monkeypatch):
    x, spare, z = cp.Variable(2), cp.Parameter(value=1.0), normal(2000, 2)
    problem = rc.scenario.Problem(cp.Minimize(cp.sum(x)), lambda z: [x >= z + spare])
    with monkeypatch.context() as patched:
        patched.delattr("riskcert.scenario.at_risk.plain.solve_and_certify")
        first = problem.solve(z, risk=0.05)
    spare.value = 5.0
    second = problem.solve(normal(2000, 2, seed=1), risk=0.05)
    assert first.plain_cost == pytest.approx(z.max(axis=0).sum() + 2)
    assert spare.value == 5 and np.array_equal(x.value, second.design[x])
    assert pickle.loads(pickle.dumps(second)).saved == second.saved > 0


def test_the_plain_cost_of_scenarios_that_have_changed_is_refused():
    result, _ = box(z := normal(2000, 2), risk=0.05)
    z += 1
    with pytest.raises(InputError, match="have changed"):
        _ = result.plain_cost


def test_progress_names_the_route_and_the_best_cost(caplog):
    with caplog.at_level("INFO", "riskcert"):
        result, _ = box(normal(1000, 2), risk=0.1)
    last = [line for line in caplog.messages if line.startswith("route")][-1]
    assert f"{result.cost:.7g}" in last and "gap" in last


def test_a_knapsack_is_near_the_best_that_enumeration_finds():
    size, value = np.linspace(4, 15, 12), Draws().uniform(5, 15, 12)
    sizes, x = size * (1 + 0.2 * normal(4000, 12)), cp.Variable(12, boolean=True)
    result = rc.scenario.solve(cp.Maximize(value @ x), lambda z: [z @ x <= 55], sizes, risk=0.05)
    every = np.array(list(product([0, 1], repeat=12)))[1:]
    risks = stats.norm.sf(55, every @ size, 0.2 * np.sqrt(every @ size**2))
    assert risks[(every == x.value).all(axis=1)] < 0.05
    assert result.cost >= (every @ value)[risks < 0.025].max() - 1e-9


@pytest.mark.parametrize("curved", [False, True])
def test_set_ups_are_whole_and_the_rest_spends_the_allowance(curved):
    if curved:
        pytest.importorskip("pyscipopt")
    made, on = cp.Variable(3, nonneg=True), cp.Variable(3, boolean=True)
    cost = np.array([9, 5, 30]) @ on + np.array([1, 2, 0.9]) @ made
    cost += 0.01 * cp.sum_squares(made) if curved else 0
    demand = 10 + normal(3000)
    rc.scenario.solve(
        cp.Minimize(cost), lambda z: [cp.sum(made) >= z], demand, [made <= 20 * on], risk=0.05
    )
    assert on.value.tolist() == [1, 0, 0] and 0.025 < stats.norm.sf(made.value.sum() - 10) < 0.05


def test_whole_units_that_fail_at_random_do_not_end_at_the_first_crude_design():
    x, size = cp.Variable(6, integer=True), np.linspace(40, 200, 6)
    working, cost = size * (Draws().random((2000, 6)) > 0.07), cp.Minimize(size**0.85 @ x)
    result = rc.scenario.solve(cost, lambda z: [z @ x >= 600], working, [x >= 0, x <= 2], risk=0.05)
    every, states = (np.array(list(product(range(n), repeat=6))) for n in (3, 2))
    risks = (every @ (states * size).T < 600) @ np.where(states, 0.93, 0.07).prod(axis=1)
    assert risks[(every == x.value).all(axis=1)] < 0.05
    assert result.cost < 1.1 * (every @ size**0.85)[risks < 0.03].min()


def test_two_stages_spend_the_allowance():
    stock = cp.Variable(2, nonneg=True)

    def lend(z):  # Either site may serve the other, and half is lost on the way.
        lent = cp.Variable(z.shape, nonneg=True)
        return [z + lent - 0.5 * lent[:, ::-1] <= stock]

    rc.scenario.solve(cp.Minimize(cp.sum(stock)), lend, 10 + normal(3000, 2), risk=0.05)
    short = 10 + normal(50_000, 2, seed=1) - stock.value
    assert 0.025 < np.mean((short @ [[1, 0.5], [0.5, 1]] > 0).any(axis=1)) < 0.05
