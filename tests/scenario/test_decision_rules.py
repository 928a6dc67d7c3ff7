"""A decision rule sees only what it may, and a recourse's claim says that it sees everything."""

import cvxpy as cp
import numpy as np
import pytest

import riskcert as rc
from riskcert.errors import InputError
from riskcert.scenario import DecisionRule


def with_values(rule, signals):
    for seed, variable in enumerate(rule(signals).variables()):
        variable.value = np.random.default_rng(seed).uniform(1, 2, variable.shape)
    return rule


@pytest.mark.parametrize("memory", [None, 0, 1, 2, 9])
@pytest.mark.parametrize("delay", [0, 1, 3, 7])
def test_an_action_sees_exactly_the_steps_that_are_known_and_remembered(memory, delay):
    z = np.random.default_rng(0).normal(size=(4, 5, 3))
    rule = with_values(DecisionRule(5, actions=2, signals=3, memory=memory, delay=delay), z)
    age = np.subtract.outer(np.arange(5), np.arange(5)) - delay
    may_see = (age >= 0) & (age < (5 if memory is None else memory))
    gain = rule.gain.value
    assert np.array_equal(gain != 0, np.broadcast_to(may_see[:, None, :, None], gain.shape))
    expected = np.einsum("tasd,nsd->nta", gain, z) + rule.offset.value
    for found in (rule(z).value, rule.act(z), [rule(z[0]).value], [rule.act(z[0])]):
        assert found == pytest.approx(expected[: len(found)])


def test_an_operator_needs_no_value_for_the_future():
    rule = with_values(DecisionRule(4), np.ones(4))
    actions = rule.act([1, 2, np.nan, np.nan])
    assert actions[:3] == pytest.approx(rule.act([1, 2, 30, 40])[:3]) and np.isnan(actions[3])


@pytest.mark.parametrize("in_turn", [False, True])
def test_a_rule_keeps_its_claim_where_a_recourse_relies_on_foresight(in_turn):
    def draw(count, seed):
        return (np.random.default_rng(seed).normal(0, 10, (count, 2)) * [0.1, 1]).round(6)

    size, rule = cp.Variable(nonneg=True), DecisionRule(2, delay=0)

    def keep(z, pumped):  # The pump works in the first hour only.
        levels = size / 2 + pumped + z[..., 0], size / 2 + pumped + z.sum(axis=-1)
        return [each for level in levels for each in (level >= 0, level <= size)]

    def by_rule(z):
        return [keep(one, rule(one)[0]) for one in z] if in_turn else keep(z, rule(z)[:, 0])

    z, fresh = draw(1000, 0), draw(50_000, 1)
    seer = rc.scenario.solve(
        cp.Minimize(size), lambda z: keep(z, cp.Variable(len(z))), z, risk=0.05
    )
    assert "chosen once the whole scenario is known" in seer.certificate.sentence()
    assert np.mean(np.abs(fresh[:, 1]) > size.value / 2) > 0.2
    causal = rc.scenario.solve(cp.Minimize(size), by_rule, z, risk=0.05)
    assert "whole scenario" not in causal.certificate.sentence()
    levels = size.value / 2 + rule.act(fresh)[:, :1] + fresh.cumsum(axis=1)
    assert 0.01 < np.mean(((levels < 0) | (levels > size.value)).any(axis=1)) < 0.05


def test_bad_rules_and_signals_are_refused():
    for options in ({"steps": 0}, {"steps": 3, "delay": -1}, {"steps": 3, "actions": 1.5}):
        with pytest.raises(InputError, match=list(options)[-1]):
            DecisionRule(**options)
    with pytest.raises(InputError, match="limit of 1,000,000"):
        DecisionRule(10**9)
    with pytest.raises(InputError, match=r"shape \(3,\) for each scenario"):
        DecisionRule(3)(np.ones((5, 4)))
    with pytest.raises(InputError, match="no values yet"):
        DecisionRule(3).act(np.ones(3))
