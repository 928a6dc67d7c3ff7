from functools import partial

import numpy as np
import pandas as pd
import pytest

import riskcert as rc
from riskcert.audit import backtest
from riskcert.errors import InputError

WALK = np.cumsum(np.random.default_rng(0).normal(size=1000))
box = partial(rc.learn.smallest_region, independent=True)


def outside(past, later):
    return np.sum((later < past.min()) | (later > past.max()))


@pytest.mark.parametrize("expanding", [False, True])
def test_each_stretch_is_judged_by_its_own_past(expanding):
    found = backtest(WALK, box, train=300, test=200, gap=50, expanding=expanding)
    starts = [350, 550, 750, 950]
    pasts = [WALK[0 if expanding else start - 350 : start - 50] for start in starts]
    assert [(each.start, each.cases, each.failed, each.bound) for each in found.stretches] == [
        (start, len(later), outside(past, later), box(past).certificate.risk)
        for start, past in zip(starts, pasts, strict=True)
        for later in [WALK[start : start + 200]]
    ]
    assert found.rate > found.bound
    assert "measurement" in str(found)
    assert len(found.plot().axes) == 1


def test_durations_follow_the_dates_of_shuffled_rows():
    record = pd.Series(WALK, pd.date_range("2020", periods=1000)).sample(frac=1, random_state=0)
    by_date = backtest(record, box, train="280d", test="20w")
    assert by_date == backtest(WALK, box, train=280, test=140)


def test_independent_rows_stay_below_the_bound_in_ten_stretches():
    found = backtest(np.random.default_rng(0).normal(size=(4000, 3)), rc.learn.smallest_region)
    assert (len(found.stretches), found.cases) == (10, 2000)
    assert found.rate < found.bound


def test_no_group_is_split_between_the_past_and_the_stretch():
    found = backtest(WALK, box, train=505, test=495, groups=np.arange(1000) // 10)
    assert [(each.start, each.cases) for each in found.stretches] == [(510, 49)]


def test_a_backtest_that_can_test_nothing_says_why():
    with pytest.raises(InputError, match=r"(?s)No stretch.*independent=True"):
        backtest(WALK, rc.learn.smallest_region)
    with pytest.raises(InputError, match="shorter train"):
        backtest(WALK, box, train=1000)


@pytest.mark.parametrize("call", [partial(backtest, procedure=box), box])
def test_periods_in_place_of_rows_say_what_to_pass(call):
    with pytest.raises(InputError, match=r"their \.scenarios, or their \.rows"):
        call(rc.samples.periods(np.diff(WALK), 2))


def test_a_claim_per_row_is_measured_by_the_groups_shares():
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(600), rng.integers(1, 9, 600))
    values, fitted = rng.normal(size=len(labels)).round(6), []

    def fit(past, groups):
        fitted.append(box(past, groups=groups, per="row", risk=0.2))
        return fitted[-1]

    (stretch,) = backtest(values, fit, test=len(labels), groups=labels).stretches
    later = slice(stretch.start, None)
    shares = pd.Series(~fitted[0].contains(values[later])).groupby(labels[later]).mean()
    assert (stretch.cases, stretch.rate) == (len(shares), pytest.approx(shares.mean()))
    assert 0 < stretch.rate < np.mean(shares > 0)


def test_ctrl_c_ends_a_backtest_and_is_no_refusal():
    calls = []

    def interrupted(past):
        calls.append(past)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        backtest(WALK, interrupted)
    assert len(calls) == 1
