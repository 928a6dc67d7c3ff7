"""What the adaptors owe the user: right optima under big-Ms and odd units, and a clean process."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import riskcert as rc
from riskcert.errors import InputError, SolverError
from riskcert.scenario import progress
from riskcert.scenario.solvers import active_set, big_m, highs, limits
from riskcert.scenario.solvers.faults import Failure

solve = rc.scenario.solve
YIELDS = np.random.default_rng(4).uniform(0.5, 2, (30, 4)).round(4)
CHARGES = np.array([0.03, 0.08, 0.02, 0.05])
needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="needs signals")


def least_cost_by_enumeration(prices):
    plans = (
        (on, linprog(prices, -YIELDS, np.full(30, -0.05), bounds=[(0, 9 * each) for each in on]))
        for on in product((0, 1), repeat=4)
    )
    return min(plan.fun + CHARGES @ on for on, plan in plans if plan.success)


def open_plants(prices, M, is_negated=False, **options):
    x, flag = cp.Variable(4, nonneg=True), cp.Variable(4, boolean=True)
    on = 1 - flag if is_negated else flag
    cost = cp.Minimize(prices @ x + CHARGES @ on)
    return solve(cost, lambda z: [z @ x >= 0.05], YIELDS, [x <= M * on], **options), x, on


@pytest.mark.parametrize(("M", "is_negated"), [(1e7, False), (1e9, True), (1e12, False)])
@pytest.mark.parametrize("prices", [[1.9, 1.2, 1.5, 1.1], [0, 0, 0, 0]], ids=["priced", "free"])
def test_a_big_m_gives_the_optimum(prices, M, is_negated):
    result, x, on = open_plants(np.array(prices), M, is_negated)
    assert result.cost == pytest.approx(least_cost_by_enumeration(prices), rel=1e-6)
    assert not x.value[on.value == 0].any()


def test_loose_limits_do_not_hide_a_big_m():
    x, on, prices = cp.Variable(4, nonneg=True), cp.Variable(4, boolean=True), np.ones(4)
    hard = [x <= 1e9 * on, x <= 3e4, cp.sum(x) <= 1e5]
    result = solve(cp.Minimize(prices @ x + CHARGES @ on), lambda z: [z @ x >= 0.05], YIELDS, hard)
    assert result.cost == pytest.approx(least_cost_by_enumeration(prices), rel=1e-6)


@pytest.mark.parametrize(("offset", "M"), [(1e5, 1e9), (1e5, 1e7), (1e7, 1e9), (1e7, 9)])
@pytest.mark.parametrize("prices", [[1.9, 1.2, 1.5, 1.1], [1, 1, 1, 1]])
def test_an_offset_hides_no_big_m_and_widens_no_gap(prices, offset, M):
    x, on = cp.Variable(4) - offset, cp.Variable(4, boolean=True)
    cost = cp.Minimize(np.array(prices) @ x + CHARGES @ on)
    result = solve(cost, lambda z: [z @ x >= 0.05], YIELDS, [x >= 0, x <= M * on])
    assert result.cost == pytest.approx(least_cost_by_enumeration(prices), abs=1e-6)


@pytest.mark.parametrize("M", [1e7, 1e9])
@pytest.mark.parametrize("is_slack", [False, True])
def test_a_big_m_in_an_equality_gives_the_optimum(is_slack, M):
    x, more = cp.Variable(4, nonneg=True), cp.Variable(4, nonneg=True)
    on, prices = cp.Variable(4, boolean=True), np.array([1.9, 1.2, 1.5, 1.1])
    hard = [x + more == M * on] if is_slack else [x <= more, 3 * more == M * on]
    result = solve(cp.Minimize(prices @ x + CHARGES @ on), lambda z: [z @ x >= 0.05], YIELDS, hard)
    assert result.cost == pytest.approx(least_cost_by_enumeration(prices), rel=1e-6)


def test_a_big_m_that_cannot_be_worked_around_is_refused(monkeypatch):
    monkeypatch.setattr(big_m, "_MOST_NODES", 1)
    with pytest.raises(SolverError, match=r"by 1e\+09.*big-M"):
        open_plants(np.zeros(4), 1e9)


def test_a_big_m_that_the_optimum_needs_is_not_cut():
    x, on = cp.Variable(), cp.Variable(boolean=True)
    result = solve(cp.Maximize(x - on), lambda z: [x >= z], YIELDS[:, 0], [x <= 1e9 * on])
    assert result.cost == pytest.approx(1e9 - 1, abs=1e-3)


@pytest.mark.parametrize("entry", [1e-13, 1e16])
def test_highs_gives_no_verdict_on_a_matrix_that_it_did_not_take(entry):
    one = np.ones(1)
    sides = one, np.inf * one
    model = highs.Model(one, (0 * one, np.inf * one), sparse.csr_array([[entry]]), sides)
    assert model.run() is Failure.INACCURATE


@pytest.mark.parametrize("unit", [1e-12, 1e15])
@pytest.mark.parametrize("is_fixed", [True, False])
def test_a_recourse_may_have_any_unit(unit, is_fixed):
    x = cp.Variable()

    def stage(z):
        y = cp.Variable((len(z), 3), nonneg=True)
        rates = unit if is_fixed else unit * z[:, 3:]
        return [cp.multiply(rates, y) >= z[:, :3], unit * cp.sum(y, axis=1) <= x]

    needs = YIELDS[:, :3].sum(axis=1) / (1 if is_fixed else YIELDS[:, 3])
    result = solve(cp.Minimize(x), stage, YIELDS)
    assert result.cost == pytest.approx(needs.max())
    assert result.certificate.support == [needs.argmax()]


@pytest.mark.parametrize("name", ["mip_rel_gap", "limits/gap"])
def test_a_stop_at_scips_gap_is_certified(name):
    pytest.importorskip("pyscipopt")
    x, z = cp.Variable(4, integer=True), YIELDS[:6]
    cost, rule = cp.Minimize(cp.sum_squares(x - 0.4)), lambda z: [z @ x >= 25]
    grid = np.array(list(product(range(10), repeat=4)))
    least = np.square(grid - 0.4).sum(axis=1)[(grid @ z.T >= 25).all(axis=1)].min()
    result = solve(cost, rule, z, solver_options={name: 0.5})
    assert least - 1e-9 <= result.cost <= 1.5 * least
    assert np.all(z @ x.value >= 25)


def test_an_integer_recourse_with_exp_is_refused_by_name():
    pytest.importorskip("pyscipopt")
    x = cp.Variable()

    def stage(z):
        y = cp.Variable(len(z), integer=True)
        return [y >= z, cp.exp(y) <= x]

    with pytest.raises(InputError, match="no exp"):
        solve(cp.Minimize(x), stage, YIELDS[:, 0])


def pack(seed, **options):
    z, x = np.random.default_rng(seed).uniform(0.5, 1.5, (300, 3)).round(6), cp.Variable(3)
    rule = (lambda z: [z @ x <= 1]) if seed % 2 else lambda z: [z @ x + cp.norm(x) <= 1]
    result = solve(cp.Maximize(cp.sum(x)), rule, z, [x >= 0], **options)
    return result.cost, list(result.certificate.support)


def test_threads_give_the_serial_results_and_leave_the_process_as_found():
    logger = logging.getLogger("riskcert")

    def state():
        return list(warnings.filters), logger.level, logger.propagate, list(logger.handlers)

    serial, before = list(map(pack, range(8))), state()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(pack, range(8))) == serial
    assert state() == before


def test_progress_outlasts_another_threads_solve(monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    first, second = [], []
    is_inside, may_leave = threading.Event(), threading.Event()

    def work():
        with progress.shown_progress(first.append):
            is_inside.set()
            may_leave.wait()

    (thread := threading.Thread(target=work)).start()
    is_inside.wait()
    with progress.shown_progress(second.append):
        may_leave.set()
        thread.join()
        logging.getLogger("riskcert.step").info("at work")
    assert (len(first), len(second)) == (0, 1)


@pytest.mark.parametrize("options", [{}, {"threads": 2}])
def test_the_users_own_calls_of_highs_keep_working(options):
    def work():
        x = cp.Variable()
        for threads in (3, 4):
            pack(1, solver_options=options)
            assert cp.Problem(cp.Minimize(x), [x >= 1]).solve(cp.HIGHS, threads=threads) == 1

    with ThreadPoolExecutor(1) as pool:  # HiGHS's state belongs to the calling thread.
        pool.submit(work).result()


@needs_signals
def test_ctrl_c_in_scip_is_a_keyboard_interrupt(monkeypatch):
    scip = pytest.importorskip("pyscipopt.scip")

    class Interrupted(scip.Model):
        def optimize(self):
            # SCIP holds the interpreter's lock, so only another process can send the signal.
            with subprocess.Popen(["sh", "-c", f"sleep 0.3; kill -INT {os.getpid()}"]):
                super().optimize()

    monkeypatch.setattr(scip, "Model", Interrupted)
    weights = np.random.default_rng(0).integers(0, 100, (5, 40))
    x, t = cp.Variable(40, boolean=True), cp.Variable(nonneg=True)
    cost = cp.Minimize(cp.sum_squares(weights @ x - weights.sum(axis=1) // 2) + t)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            solve(cost, lambda z: [z <= t], YIELDS[:, 0], time_limit=60)
    finally:
        signal.signal(signal.SIGINT, earlier)


def test_daqp_stops_when_it_is_cancelled(monkeypatch):
    def run_and_cancel(work, cancel, *, long):
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(work)
            time.sleep(0.02)
            cancel()
            return running.result()

    monkeypatch.setattr(limits, "run_interruptibly", run_and_cancel)
    rng, size = np.random.default_rng(0), 1000
    rows, costs = rng.normal(size=(2 * size, size)), rng.normal(size=size)
    sides, kinds = np.outer([1, -1], np.ones(3 * size)), np.zeros(3 * size, np.int32)
    iteration_limit = -4
    assert active_set._run(None, costs, rows, sides, kinds, {})[2] == iteration_limit


def test_a_short_search_that_finds_no_design_is_not_believed(monkeypatch):
    run, reports = highs.Model.run, [highs.Failure.INFEASIBLE]
    monkeypatch.setattr(
        highs.Model, "run", lambda self, **given: reports.pop() if reports else run(self, **given)
    )
    A, ones = sparse.csr_array([[2.0, 3.0], [3.0, 2.0]]), np.ones(2)
    model = highs.Model(ones, (0 * ones, 9 * ones), A, (7 * ones, np.inf * ones))
    model.set_integer(np.arange(2), True)
    with highs.short_searches_first():
        assert model.search().sum() == pytest.approx(3)
