"""A risk for each entry: order statistics where uncertainty is additive, and a path elsewhere."""

import pickle
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.stats import binom, norm

import riskcert as rc
from riskcert.cli import main
from riskcert.errors import InputError, TargetError, UnsoundError
from tests.support import assert_covers

each = rc.scenario.each
DEMAND = np.random.default_rng(0).lognormal(3, [0.1, 0.5, 0.9], (600, 3)).round(6)


def rank_for(n, risk, beta):
    """The largest r with P(Binomial < r) <= beta: the threshold is the r-th largest."""
    return int(np.sum(binom.cdf(np.arange(n), n, risk) <= beta))


def run(*arguments):
    return CliRunner().invoke(main, arguments).exit_code


def stock_up(demand=DEMAND, target=None, hard=lambda q: [], integer=False, **options):
    q = cp.Variable(demand.shape[1], integer=integer)
    cost, target = cp.Minimize(cp.sum(q)), target or each(0.1)
    return q, rc.scenario.solve(cost, lambda d: d <= q, demand, hard(q), risk=target, **options)


def test_each_entry_gets_its_order_statistic_at_its_share_of_beta():
    q, result = stock_up()
    rank = rank_for(600, 0.1, 0.01 / 3)
    assert q.value == pytest.approx(np.sort(DEMAND, 0)[-rank], rel=1e-9)
    (part,) = result.certificate.parts
    assert (part.entries, part.n, part.k, part.budget) == (3, 600, rank - 1, rank - 1)
    assert binom.cdf(rank - 1, 600, part.risk) == pytest.approx(0.01 / 3)
    assert result.violated == np.flatnonzero((q.value < DEMAND).any(axis=1))
    assert result.binding[0, 2] == np.flatnonzero(DEMAND[:, 2] > q.value[2])
    assert result.prices[0] == pytest.approx([1, 1, 1])
    assert "for each of the 3 entries" in result.certificate.sentence()
    assert pickle.loads(pickle.dumps(result)).certificate == result.certificate


def test_integers_frames_and_groups():
    rank = rank_for(600, 0.1, 0.01 / 3)
    q, _ = stock_up(pd.DataFrame(DEMAND, columns=list("abc")), integer=True)
    assert np.array_equal(q.value, np.ceil(np.sort(DEMAND, 0)[-rank]))
    q, result = stock_up(groups=np.arange(600) // 2)
    worst = DEMAND.reshape(300, 2, 3).max(axis=1)
    assert q.value == pytest.approx(np.sort(worst, 0)[-rank_for(300, 0.1, 0.01 / 3)])
    assert result.certificate.mismatches() == []


def test_counts_with_ties_are_met_exactly():
    counts = np.random.default_rng(1).poisson(4, (500, 2))
    q, result = stock_up(counts)
    assert np.array_equal(q.value, np.sort(counts, 0)[-rank_for(500, 0.1, 0.005)])
    assert "more than" not in result.certificate.sentence()


def test_rows_are_never_counted_for_a_claim_per_row():
    day = np.arange(600) // 2
    _, result = stock_up(target=each(0.4), groups=day, per="row")
    (part,) = result.certificate.parts
    assert (part.theorem, part.entries, part.risk) == ("share-path", 3, 0.4)
    monitor = rc.audit.Monitor(result).update(DEMAND[::-1] * 1.01, groups=day)
    failing = next(iter(result.design.values())) < DEMAND * 1.01
    assert [watch.failed for watch in monitor.watches[-3:]] == pytest.approx(failing.sum(0) / 2)


def test_names_mix_joint_risks_with_entries_and_two_sides_split_a_budget():
    z = np.random.default_rng(2).normal(size=(800, 3)).round(6)
    top, centre, width = cp.Variable(2), cp.Variable(), cp.Variable()

    def limits(z):
        return {"top": z[:, :2] <= top, "band": cp.abs(z[:, 2] - centre) <= width}

    risk = {"band": 0.2, "top": each(0.1)}
    result = rc.scenario.solve(cp.Minimize(cp.sum(top) + width), limits, z, risk=risk)
    outside = np.sum(np.abs(z[:, 2] - centre.value) > width.value)
    assert outside == rank_for(800, 0.2, 0.01 / 3) - 2
    band, tops = result.certificate.parts
    assert result.certificate.risk == pytest.approx(band.risk + 2 * tops.risk)


def test_many_names_are_summarised_and_never_claim_100_percent():
    demand, q = np.random.default_rng(3).normal(size=(400, 20)).round(6), cp.Variable(20)
    risk = {f"p{i}": 0.1 + i / 100 for i in range(20)}
    result = rc.scenario.solve(
        cp.Minimize(cp.sum(q)),
        lambda d: {f"p{i}": d[:, i] <= q[i] for i in range(20)},
        demand,
        risk=risk,
    )
    assert q.value[7] == pytest.approx(np.sort(demand[:, 7])[-rank_for(400, 0.17, 0.01 / 21)])
    text = str(result.certificate)
    assert text.startswith("With confidence 99%, 20 claims hold together.")
    assert "15 more" in text
    assert "100%" not in text
    assert "at most 100%" not in rc.report.render(result)


def test_a_scenario_with_other_coefficients_spends_the_budget():
    z = np.random.default_rng(4).uniform(1, 2, (400, 1)).round(6)
    z[[5, 50, 150]] = 1.000123
    x = cp.Variable()

    def limit(z):
        return z[:, 0] <= np.where(z[:, 0] == 1.000123, 2.0, 1.0) * x

    rc.scenario.solve(cp.Minimize(x), limit, z, risk=each(0.1))
    assert x.value == pytest.approx(np.sort(z[:, 0])[3 - rank_for(400, 0.1, 0.01)])


def test_names_whose_coefficients_vary_in_real_scenarios_only_fall_back_on_a_path():
    z, x = np.random.default_rng(4).uniform(40, 41, (2000, 2)).round(6), cp.Variable(2)

    def gain(z):
        return np.where(np.abs(z[:, 0] - 40.5) < 0.1, 0.8, 1.0)

    def limits(z):
        return {"a": z[:, 0] <= gain(z) * x[0], "b": z[:, 1] <= x[1]}

    result = rc.scenario.solve(cp.Minimize(cp.sum(x)), limits, z, risk={"a": 0.1, "b": 0.1})
    for part in result.certificate.parts:
        # Two of three shares were the order statistics', whatever the paths do with the third.
        assert (part.theorem, part.shares % 3) == ("design-path", 0)
        assert binom.cdf(part.k, part.n, 0.1) <= 0.01 / 3
    assert not result.certificate.mismatches()
    assert 0.03 < 40.6 - 0.8 * x.value[0] <= 0.1  # The true risks, for a uniform distribution.
    assert 41 - x.value[1] <= 0.1


def test_a_remote_limit_is_no_other_coefficient():
    q = cp.Variable(3)
    rc.scenario.solve(
        cp.Minimize(cp.sum(q)), lambda d: [d <= q, d + q <= 1e20], DEMAND, risk=each(0.1)
    )
    assert q.value == pytest.approx(np.sort(DEMAND, 0)[-rank_for(600, 0.1, 0.01 / 6)])


def test_uncertain_coefficients_take_a_path():
    crop, sown = np.random.default_rng(5).normal(1, 0.1, (1000, 3)).round(6), cp.Variable(3)
    result = rc.scenario.solve(
        cp.Minimize(cp.sum(sown)), lambda z: cp.multiply(z, sown) >= 1, crop, risk=each(0.1)
    )
    (part,) = result.certificate.parts
    assert (part.theorem, part.entries) == ("design-path", 3)
    assert 0.04 < norm.cdf(1 / sown.value, 1, 0.1).max() <= 0.1
    assert result.certificate.mismatches() == []


def test_saving_and_forging(tmp_path):
    certificate = stock_up()[1].certificate
    certificate.save(tmp_path / "c.json")
    assert rc.load_certificate(tmp_path / "c.json") == certificate
    assert rc.audit.verify(certificate, DEMAND, procedure=lambda d: stock_up(d)[1])
    more = certificate.recomputed(parts=(replace(certificate.parts[0], entries=4),))
    assert "its parts spend more than its beta" in more.mismatches()


def test_the_monitor_watches_each_entry():
    _, result = stock_up()
    fresh = np.random.default_rng(6).lognormal(3, [0.1, 0.5, 0.9], (600, 3)) * [1.1, 1, 1]
    monitor = rc.audit.Monitor(result).update(fresh)
    assert [watch.alarm_at is not None for watch in monitor.watches[1:]] == [True, False, False]
    assert "entry 0" in monitor.watches[1].event


@pytest.mark.slow
def test_a_simulator_is_drawn_twice_for_a_tiny_risk():
    blocks = []

    def draw(generator, count):
        block = generator.normal(size=(count, 4)).round(1)
        blocks.append((block[:9].tobytes(), np.sort(block, 0)[-9:]) if count > 64 else None)
        return block

    x, n = cp.Variable(4), 4_500_000
    source = rc.samples.drawn(draw, n)
    result = rc.scenario.solve(cp.Minimize(cp.sum(x)), lambda z: z <= x, source, risk=7e-6)
    tops = np.sort(np.vstack(list(dict(filter(None, blocks)).values())), 0)
    rank = rank_for(n, 7e-6, 0.01)
    assert x.value == pytest.approx([tops[-(rank // 4 + (j < rank % 4)), j] for j in range(4)])
    assert result.certificate.n == n
    assert len(blocks) <= 2 * len(tops) / 9 + 16


def test_refusals():
    with pytest.raises(InputError):
        each(5)
    with pytest.raises(TargetError, match="Loosen"):
        stock_up(hard=lambda q: [q <= 21])
    with pytest.raises(TargetError, match="NaN"):
        stock_up(np.where(DEMAND > 25, np.nan, DEMAND), independent=True)
    q = cp.Variable(3)
    with pytest.raises(UnsoundError):
        rc.scenario.solve(
            cp.Minimize(cp.sum(q)), lambda d: d - d.mean(axis=0) <= q, DEMAND, risk=each(0.1)
        )


def test_a_program_file_gives_each_row_a_risk(tmp_path):
    (tmp_path / "m.lp").write_text(
        "Minimize\n obj: a + b + c\nSubject To\n ra: a >= 1\n rb: b >= 1\n rc: c >= 1\nEnd\n"
    )
    table, fresh, out = (str(tmp_path / name) for name in ("d.csv", "f.csv", "out"))
    pd.DataFrame(DEMAND, columns=["ra", "rb", "rc"]).to_csv(table, index=False)
    pd.DataFrame(DEMAND * [1.2, 1, 1], columns=["ra", "rb", "rc"]).to_csv(fresh, index=False)
    command = ["scenario", str(tmp_path / "m.lp"), table, "--target-risk", "0.1", "--each"]
    assert run(*command, "--as-written", "r*", "--out", out) == 0
    assert {part.budget for part in rc.load_certificate(f"{out}/certificate.json").parts} == {
        rank_for(600, 0.1, 0.01 / 3) - 1
    }
    assert run("verify", out, table) == 0
    assert run("monitor", out, fresh) == 1


@pytest.mark.slow
def test_all_entries_hold_together():
    highest = []
    for seed in range(80):
        z = np.random.default_rng(seed).normal(size=(150, 4)).round(6)
        q, _ = stock_up(z, each(0.2), beta=0.3, independent=True)
        highest.append(norm.sf(q.value).max())
    assert_covers(highest, np.full(80, 0.2), 0.3, shrunk_to=0.85)
