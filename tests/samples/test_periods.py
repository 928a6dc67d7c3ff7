import tracemalloc

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import binomtest, norm

import riskcert as rc
from riskcert.errors import InputError, InputQuestion, UnsoundError
from riskcert.samples import periods
from tests.samples.made_up import series


def hourly(days, correlation=0.7, start="2021-03-01"):
    values = series(np.random.default_rng(0), 24 * days, correlation)[:, 0]
    return pd.DataFrame({"when": pd.date_range(start, periods=24 * days, freq="h"), "load": values})


def test_rows_are_cut_in_order_with_a_gap_and_without_the_last_part():
    values = np.random.default_rng(0).normal(size=3003)
    cut = periods(values, 7, gap=3)
    assert np.array_equal(cut.scenarios, values[:3000].reshape(300, 10)[:, :7])
    assert np.array_equal(cut.groups, np.arange(300).repeat(7))
    assert np.array_equal(cut.rows, values[cut.kept])


@pytest.mark.parametrize(
    "held",
    [
        lambda frame: frame,
        lambda frame: frame.set_index("when"),
        lambda frame: frame.set_index("when").tz_localize("UTC")["load"],
        lambda frame: frame.set_index("when").to_period("h"),
        lambda frame: frame.assign(when=frame["when"].dt.strftime("%d.%m.%Y %H:%M")),
        pl.from_pandas,
    ],
)
def test_days_start_at_midnight_in_whatever_order_the_rows_stand(held):
    record = hourly(401, start="2021-03-01 20:00")
    cut = periods(held(record.sample(frac=1, random_state=0)), "1d")
    assert np.array_equal(cut.scenarios, record["load"][4:-20].to_numpy().reshape(400, 24))


def test_a_day_with_a_missing_hour_is_a_group_but_no_scenario():
    record = hourly(400).drop(100)
    cut = periods(record, "1 day", time="when")
    assert (len(cut), len(cut.scenarios)) == (400, 399)
    with pytest.raises(InputError, match="same number of rows"):
        _ = periods(record.sample(frac=0.9, random_state=0), "1d").scenarios


def test_features_and_targets_are_cut_alike():
    record = hourly(300)
    X, y = record[["load"]].to_numpy(), (record["load"] > 0).to_numpy()
    cut = periods((X, y), pd.Timedelta(hours=24), time=record["when"])
    assert np.array_equal(cut.rows[0][:, 0] > 0, cut.rows[1])


def test_a_length_that_is_too_short_gets_the_shortest_that_will_do():
    record = hourly(1500, 0.9)
    assert periods(record).length in ("1d", "2d")
    with pytest.raises(
        UnsoundError, match=rf"2h will not do.*'load'.*{periods(record).length} will"
    ):
        periods(record, "2h")
    with pytest.raises(UnsoundError, match="only 53 remain"):
        periods(record, "4w")


@pytest.mark.parametrize(
    "record",
    [
        lambda rng: np.cumsum(rng.normal(size=20_000)),
        lambda rng: np.cumsum(rng.normal(size=2000)) + 5 * rng.normal(size=2000),
        lambda rng: rng.normal(size=5000) + np.linspace(0, 1.5, 5000),
        lambda rng: rng.normal(size=5000) * np.linspace(1, 6, 5000),
    ],
    ids=["a random walk", "a noisy one", "drift", "growing spread"],
)
def test_no_period_will_do_for_a_record_that_wanders(record):
    for seed in range(10):
        with pytest.raises(UnsoundError, match=r"No length.*Changes.*forecast"):
            periods(record(np.random.default_rng(seed)))


@pytest.mark.slow
def test_certificates_on_periods_cover_where_those_on_rows_do_not():
    rng, beta, false = np.random.default_rng(0), 0.2, {"periods": 0, "rows": 0}
    fresh = series(rng, 2_000_000, 0.98)[:, 0]
    for _ in range(30):
        record = series(rng, 100_000, 0.98)[:, 0]
        days = periods(record, 400).scenarios.max(axis=1)
        peaks = fresh.reshape(-1, 400).max(axis=1)
        false["periods"] += np.mean(peaks > days.max()) > rc.bounds.holdout(0, len(days), beta)
        false["rows"] += norm.sf(record.max()) > rc.bounds.holdout(0, len(record), beta)
    assert binomtest(false["periods"], 30, beta, "greater").pvalue > 0.01
    assert binomtest(false["rows"], 30, beta, "greater").pvalue < 0.01


def test_periods_pass_the_screen_as_groups_and_as_scenarios():
    cut, x = periods(hourly(400, 0.85), "2d"), cp.Variable(48)
    assert rc.learn.smallest_region(cut.rows, groups=cut.groups).certificate.n == 200
    design = rc.scenario.solve(cp.Minimize(cp.sum(x)), lambda z: [z <= x], cut.scenarios)
    assert design.certificate.n == 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"length": 0}, "more than 0"),
        ({"length": -3}, "in rows, such as 24"),
        ({"length": "1 month"}, "in rows, such as 24"),
        ({"length": "1d", "gap": 2}, "all as numbers of rows, or all as durations"),
        ({"time": "hour"}, "no column 'hour'"),
        ({"time": [1, 2]}, "for each row"),
        ({"time": np.full(240, np.nan)}, "has no time"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        periods(hourly(10), **options)


def test_two_columns_of_times_get_a_question_that_either_name_settles():
    days = pd.date_range("2020", periods=600)
    values = np.random.default_rng(0).normal(size=600).round(3)
    record = pd.DataFrame({"made": days, "sold": days + pd.Timedelta("3D"), "v": values})
    with pytest.raises(InputQuestion) as asked:
        periods(record, "1d")
    assert (asked.value.option, asked.value.choices) == ("time", ("made", "sold"))
    assert [len(periods(record, "1d", time=name)) for name in asked.value.choices] == [600, 600]


def test_a_duration_needs_times_and_a_short_record_is_called_short():
    with pytest.raises(InputError, match="needs times"):
        periods(np.zeros(500), "1d")
    with pytest.raises(UnsoundError, match="too short"):
        periods(np.arange(100.0))


def test_periods_need_little_more_memory_than_their_record():
    record = np.random.default_rng(0).normal(size=(20_000, 10))
    tracemalloc.start()
    try:
        assert len(rc.samples.periods(record)) == len(record)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * record.nbytes
