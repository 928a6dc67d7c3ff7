"""A mean risk over the steps of a closed loop."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.stats import norm

import riskcert as rc
from riskcert.errors import FileError, InputError, SolverError, TargetError, UnsoundError

each = rc.scenario.each
TARGET = {"next": 0.1, "later": each(0.05)}


def draws(seed, n=39, width=4):
    return np.random.default_rng(seed).normal(size=(n, width)).round(6)


def controller():
    state, u = cp.Parameter(value=0.0), cp.Variable(4, bounds=[-9, 9])

    def limits(w):
        return {"next": state + w[:, :2] <= u[:2], "later": state + w[:, 2:] <= u[2:]}

    return rc.scenario.Problem(cp.Minimize(cp.sum_squares(u + 9)), limits), state, u


def test_ranks_add_up_within_a_name_and_follow_the_state():
    problem, state, u = controller()
    for step in range(7):
        state.value, w = step / 3, draws(step, 99)
        result = problem.solve(w, mean_risk=TARGET)
        assert u.value == pytest.approx(step / 3 + np.sort(w, 0)[-5])
    assert [(part.rank, part.n, part.entries) for part in result.certificate.parts] == [
        (10, 99, 1),
        (5, 99, 2),
    ]
    assert result.certificate == problem.certificate
    assert "no confidence" in str(result)
    assert result.validate(draws(9, 500)).count == (draws(9, 500) + 2 > u.value).any(1).sum()


@pytest.mark.parametrize("fault", ["other rows", "scenarios themselves"])
def test_a_fault_that_begins_at_a_later_step_is_refused_there(fault):
    offset, u, is_clipped = cp.Parameter(value=0.0), cp.Variable(4), [False]

    def limits(w):
        return (np.minimum(w, np.median(w)) if is_clipped[0] else w) <= u + offset

    problem = rc.scenario.Problem(cp.Minimize(cp.sum(u)), limits)
    for step in range(6):
        problem.solve(draws(step), mean_risk=each(0.05))
    if fault == "other rows":
        is_clipped[0] = True
    else:
        offset.value = draws(6)[:, 0].std()
    with pytest.raises(UnsoundError, match=fault):
        problem.solve(draws(6), mean_risk=each(0.05))


@pytest.mark.parametrize("where", ["batch", "turn"])
def test_a_slope_that_only_a_hidden_branch_changes_is_noticed(where):
    u, w = cp.Variable(), np.column_stack([draws(0)[:, 0], np.full(39, 20.0)])
    w[np.argsort(w[:, 0])[:6], 1] = 10.5  # No made-up scenario has such a code.

    def in_batch(w):
        middle = w[:, 0] - cp.multiply(np.where(w[:, 1] == 10.5, 0.99, 1), u)
        return cp.maximum(w[:, 0] - 9 * u - 50, middle, w[:, 0] + u - 50) <= 0

    def in_turn(ws):
        return [(cp.maximum(a - u, a - 1.1 * u) if b == 10.5 else a - u) <= 0 for a, b in ws]

    limits = in_batch if where == "batch" else in_turn
    with pytest.raises(TargetError, match="change its coefficients"):
        rc.scenario.solve(cp.Minimize(u), limits, w, mean_risk=0.15)


def test_a_callable_with_matrices_is_refused_at_the_step_where_a_row_differs_from_them():
    u = cp.Variable(4)

    def limits(w):
        return np.where((w > 7) & (w < 7.1), np.median(w), w) <= u

    problem, w = rc.scenario.Problem(cp.Minimize(cp.sum(u)), limits), draws(3)
    for step in range(3):
        problem.solve(draws(step), mean_risk=each(0.05))
    w[5, 0] = 7.05
    with pytest.raises(UnsoundError, match="other rows"):
        problem.solve(w, mean_risk=each(0.05))


def test_coefficients_that_change_between_steps_are_read_again():
    gain, other, u = cp.Parameter(), [1.0], cp.Variable()
    problem = rc.scenario.Problem(cp.Minimize(u), lambda w: w[:, 0] <= other[0] * (gain * u))
    for step in range(9):
        gain.value, other[0], w = 1.0 + min(step, 6), 1.0 + (step > 6), draws(step)
        problem.solve(w, mean_risk=0.05)
        assert u.value == pytest.approx(np.sort(w[:, 0])[-2] / gain.value / other[0])


def test_a_step_with_no_design_is_counted_saved_and_watched(tmp_path):
    problem, state, _ = controller()
    monitor = rc.audit.Monitor(problem.solve(draws(0), mean_risk=TARGET))
    state.value = 20
    with pytest.raises(SolverError, match="infeasible"):
        problem.solve(draws(1), mean_risk=TARGET)
    state.value = 0
    result = problem.solve(draws(2), mean_risk=TARGET)
    assert problem.certificate.sentence().endswith("Of 3 steps so far, 1 had no design.")

    problem.certificate.save(path := tmp_path / "c.json")
    assert rc.load_certificate(path) == problem.certificate
    assert rc.audit.verify(path)
    assert str(rc.audit.verify(path)).startswith("On average")
    assert "Mean risk certificate" in rc.report.render(path)
    path.write_text(path.read_text().replace('"risk": 0.1', '"risk": 0.09'))
    with pytest.raises(FileError, match="could fail"):
        rc.load_certificate(path)

    monitor.step(result, np.array([[8.0, 0, 8, 8]]), names=["next"])
    assert [(watch.cases, watch.failed) for watch in monitor.watches] == [(2, 1), (0, 0), (0, 0)]
    monitor.save(tmp_path / "m.json")
    monitor = rc.audit.Monitor.load(tmp_path / "m.json", problem.certificate)
    with pytest.raises(InputError, match="has had its one outcome"):
        monitor.step(result, draws(3, 1), names=["next"])


def test_the_monitor_takes_one_outcome_a_step():
    problem, _, _ = controller()
    result = problem.solve(draws(0), mean_risk=TARGET)
    monitor = rc.audit.Monitor(result)
    with pytest.raises(InputError, match="one design"):
        monitor.update(draws(1))
    with pytest.raises(InputError, match="one outcome"):
        monitor.step(result, draws(1), names=["next"])
    with pytest.raises(InputError, match="next disturbance"):
        monitor.step(result, draws(1, 1))
    for step in range(2, 14):
        result = problem.solve(draws(step), mean_risk=TARGET)
        monitor.step(result, draws(100 + step, 1) + 4, names=["next"])
    assert monitor.alarm


@pytest.mark.parametrize(
    "again", [lambda w: w, lambda w: w[::-1], lambda w: np.vstack([w[1:], draws(9, 1)])]
)
def test_scenarios_of_an_earlier_step_are_refused(again):
    problem, _, _ = controller()
    for step in range(3):
        problem.solve(draws(step), mean_risk=TARGET)
    with pytest.raises(UnsoundError, match="Step 2 used"):
        problem.solve(again(draws(1)), mean_risk=TARGET)
    assert problem.certificate.steps == 3


def test_discrete_scenarios_may_recur():
    u, rng = cp.Variable(), np.random.default_rng(0)
    problem = rc.scenario.Problem(cp.Minimize(u), lambda w: w <= u)
    for step in range(45):
        problem.solve(rng.integers(0, [3, 60, 900][step % 3], 39), mean_risk=0.05)
    assert problem.certificate.steps == 45


@pytest.mark.parametrize("options", [{"mean_risk": TARGET}, {}])
def test_each_step_draws_its_own_stream(options):
    problem, _, u = controller()
    source = rc.samples.drawn(lambda generator, count: generator.normal(size=(count, 4)), 39)
    assert len({problem.solve(source, **options).design[u][0] for _ in range(3)}) == 3


def test_other_names_get_scenarios_of_their_own():
    x, y, z = cp.Variable(2, nonneg=True), cp.Variable(), 1 + draws(0, 60, 3) / 9

    def limits(z):
        return {"scaled": cp.multiply(z[:, :2], x) <= 1, "shifted": z[:, 2] <= y}

    target = {"scaled": each(0.1), "shifted": 0.1}
    result = rc.scenario.solve(cp.Maximize(cp.sum(x) - y), limits, z, mean_risk=target)
    evidence = [(part.theorem, part.rank, part.n) for part in result.certificate.parts]
    assert evidence == [("mean-support", 2, 19), ("mean-order-statistic", 2, 22)]
    deciding = np.abs(z - [*1 / x.value, y.value]).argmin(axis=0)
    assert z[deciding, range(3)] == pytest.approx(np.append(1 / x.value, y.value))
    assert len(set(deciding)) == 3


def test_the_rows_of_an_objective_are_not_counted():
    u = cp.Variable(4)
    result = rc.scenario.solve(
        lambda w: cp.Minimize(cp.sum_squares(u - w)), lambda w: w <= u, draws(0, 80), mean_risk=0.2
    )
    assert result.certificate.parts[0].n == 80 - len(result.objective_rows) == 60


def test_refusals():
    problem, _, _ = controller()
    with pytest.raises(InputError, match="No step"):
        _ = problem.certificate
    with pytest.raises(TargetError, match="at least 79 scenarios"):
        problem.solve(draws(0), mean_risk=0.05)
    with pytest.raises(InputError, match="not both"):
        problem.solve(draws(0), mean_risk=0.2, risk=0.2)
    problem.solve(draws(0), mean_risk=TARGET)
    with pytest.raises(InputError, match="same constraints"):
        problem.solve(draws(1), mean_risk=0.2)
    count = cp.Variable(integer=True)
    with pytest.raises(InputError, match="no integers"):
        rc.scenario.solve(cp.Maximize(count), lambda z: z * count <= 9, draws(0), mean_risk=0.2)


@pytest.mark.slow
def test_the_mean_of_the_true_risks_is_the_target():
    u = cp.Variable()
    problem = rc.scenario.Problem(cp.Minimize(u), lambda w: w[:, 0] <= u)
    risks = [norm.sf(problem.solve(draws(s, 9), mean_risk=0.2).design[u]) for s in range(300)]
    # The second largest of nine has a Beta(2, 8) risk. A rank more or less is 14 errors away.
    assert np.mean(risks) == pytest.approx(0.2, abs=3 * 0.121 / np.sqrt(300))
