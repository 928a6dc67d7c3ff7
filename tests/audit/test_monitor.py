from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression

import riskcert as rc
from riskcert.audit import Monitor
from riskcert.bounds import watching
from riskcert.certificate import Claim, certify
from riskcert.errors import FileError, InputError

SAMPLES = Path(__file__).parents[1] / "released"


def claim(k=10, n=500):
    return certify(
        Claim(beta=0.01, event="it fails", method="a test", theorem="holdout"),
        k=k,
        n=n,
        support=range(k),
    )


def box(rng, **options):
    return rc.learn.smallest_region(rng.random((400, 2)), **options)


def test_the_evidence_has_mean_one_when_the_risk_is_at_the_bound():
    first, second = np.arange(31), np.arange(51)
    stakes = watching.stakes_after(watching.first_stakes(), 0.1, 0, 30, first)
    stakes = watching.stakes_after(stakes[:, None], 0.1, 30, 50, second)
    evidence = np.exp(watching.log_evidence(stakes, 0.1, 80))
    assert binom.pmf(first, 30, 0.1) @ evidence @ binom.pmf(second, 50, 0.1) == pytest.approx(1)


def test_looking_after_every_batch_keeps_alpha_and_a_doubled_risk_is_found():
    rng, certificate = np.random.default_rng(0), claim()

    def alarm(rate):
        monitor = Monitor(certificate, 0.2)
        return any(monitor.count(rng.random(40) < rate).alarm for _ in range(50))

    assert sum(alarm(certificate.risk) for _ in range(100)) <= 20
    assert all(alarm(2 * certificate.risk) for _ in range(20))


def test_a_long_healthy_past_hides_no_change_and_an_alarm_stays():
    monitor = Monitor(claim()).count(np.zeros(100_000))
    assert not monitor.alarm
    assert monitor.count(np.arange(100) < 30).alarm
    assert monitor.count(np.zeros(100_000)).alarm
    assert monitor.watches[0].alarm_at == 100_100


def test_the_order_within_a_batch_does_not_matter():
    assert not Monitor(claim()).count(np.arange(1000) < 30).alarm


def test_a_design_is_watched_by_its_own_constraint():
    rng, x = np.random.default_rng(0), cp.Variable()
    result = rc.scenario.solve(cp.Minimize(x), lambda z: [z <= x], rng.normal(size=500))
    usual, shifted = rng.normal(size=1000), rng.normal(2, size=200)
    monitor = Monitor(result).update(usual)
    assert not monitor.alarm
    assert monitor.update(shifted).alarm
    assert monitor.watches[0].failed == np.sum(np.append(usual, shifted) > x.value)
    assert str(monitor).startswith("ALARM")


def test_a_claim_for_one_class_is_watched_among_that_class():
    rng = np.random.default_rng(0)
    y = (rng.random(4000) < 0.1) * 1
    model = rc.CertifiedClassifier(LogisticRegression(), per_class=True)
    model.fit(rng.normal(size=(4000, 1)) + 6 * y[:, None], y)
    rare = (np.arange(5000) < 15) * 1
    monitor = Monitor(model).update((rng.normal(size=(5000, 1)), rare))
    assert [watch.cases for watch in monitor.watches] == [5000, 4985, 15]
    assert [watch.alarm_at for watch in monitor.watches] == [None, None, 15]


@pytest.mark.parametrize("way", ["estimator", "trained", "compared"])
def test_the_false_alarms_of_a_threshold_are_watched(way):
    rng, target = np.random.default_rng(0), {"target_risk": {1: 0.1}}
    y = (rng.random(2000) < 0.3) * 1
    X = rng.normal(size=(2000, 1)) + 4 * y[:, None]
    model = rc.CertifiedClassifier(LogisticRegression(), **target)
    result = {
        "estimator": lambda: model.fit(X, y),
        "trained": lambda: rc.learn.certify_model(lambda X: X[:, 0], X, y, **target),
        "compared": lambda: rc.audit.compare({"only": model}, X, y),
    }[way]()
    # Of 200 sound cases, 60 now look as faults do.
    new = rng.normal(size=(300, 1)) / 10 + np.repeat([0, 8, 8], [140, 60, 100])[:, None]
    misses, alarms = Monitor(result).update((new, np.repeat([0, 1], [200, 100]))).watches
    assert (misses.cases, misses.failed, misses.alarm_at) == (100, 0, None)
    assert (alarms.cases, alarms.failed, alarms.alarm_at) == (200, 60, 200)


def test_each_named_constraint_is_watched_against_its_own_risk():
    rng, x = np.random.default_rng(0), cp.Variable(2)
    result = rc.scenario.solve(
        cp.Minimize(cp.sum(x)),
        lambda z: {"lines": [z[:, 0] <= x[0]], "reserve": [z[:, 1] <= x[1]]},
        rng.normal(size=(2000, 2)),
        risk={"reserve": 0.02, "lines": 0.3},
    )
    new = rng.normal([-1, 1], size=(500, 2))
    overall, reserve, lines = Monitor(result).update(new).watches
    assert [lines.failed, reserve.failed] == np.sum(new > x.value, axis=0).tolist()
    assert (overall.alarm_at, reserve.alarm_at, lines.alarm_at) == (None, 500, None)


def test_no_case_counts_twice_and_no_fitted_one_at_all():
    rng = np.random.default_rng(0)
    rows, new = rng.random((400, 2)), rng.random((300, 2))
    monitor = Monitor(rc.learn.smallest_region(rows)).update(new[:200])
    with pytest.raises(InputError, match="199 of these rows were given before"):
        monitor.update(new[:0:-1])
    with pytest.raises(InputError, match="shaped the result"):
        monitor.update(rows)
    assert monitor.update(new[200:]).watches[0].cases == 300


def test_a_claim_about_groups_takes_groups():
    rng = np.random.default_rng(0)
    monitor, labels = Monitor(box(rng, groups=np.arange(400) // 4)), np.arange(40) // 4
    with pytest.raises(InputError, match="Pass groups="):
        monitor.update(rng.random((40, 2)))
    assert monitor.update(rng.random((40, 2)), groups=labels).watches[0].cases == 10


def test_a_saved_state_goes_on_as_if_it_had_never_stopped(tmp_path):
    rng = np.random.default_rng(0)
    result, first, second = box(rng), 1.02 * rng.random((300, 2)), 1.02 * rng.random((300, 2))
    Monitor(result, 0.05).update(first).save(tmp_path / "state.json")
    resumed = Monitor.load(tmp_path / "state.json", result)
    assert resumed.update(first).skipped == 300
    whole = Monitor(result, 0.05).update(first).update(second)
    assert resumed.update(second).to_dict() == whole.to_dict()
    with pytest.raises(FileError, match="another certificate"):
        Monitor.load(tmp_path / "state.json", box(rng))
    (tmp_path / "state.json").write_text('{"format": "riskcert-monitor", "version": 1}')
    with pytest.raises(FileError, match="damaged"):
        Monitor.load(tmp_path / "state.json", result)


def test_a_state_of_version_1_opens():
    certificate = rc.load_certificate(SAMPLES / "certificate-1.json")
    (watch, *_) = Monitor.load(SAMPLES / "monitor-1.json", certificate).watches
    assert (watch.cases, watch.failed) == (200, 3)


@pytest.mark.parametrize(
    "call",
    [
        lambda: Monitor("a model"),
        lambda: Monitor(claim(), 1.0),
        lambda: Monitor(claim()).count([0.5]),
        lambda: Monitor(claim()).update(np.zeros((5, 2))),
    ],
)
def test_bad_arguments_are_refused(call):
    with pytest.raises(InputError, match="must be"):
        call()


def test_a_drift_to_rare_values_raises_the_alarm_and_is_not_taken_for_old_rows():
    rng = np.random.default_rng(0)

    def cases(n, rare):
        return rng.integers(0, np.where(rng.random(n) < rare, 150, 5))[:, None]

    monitor = Monitor(rc.learn.smallest_region(cases(100, 0))).update(cases(3000, 0.05))
    assert not monitor.alarm
    assert monitor.update(cases(100, 1)).alarm
