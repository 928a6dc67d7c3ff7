"""Limits that track: the claim on hostile sequences, the state, and the limits' quality."""

import json
import math
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from riskcert.errors import FileError, InputError
from riskcert.online import Tracker, track
from riskcert.online.logs import Log, Row

NOISE = np.random.default_rng(0).normal(size=3000).round(6)


def worst_excess(failed, risk):
    """The most by which any stretch exceeds risk × its length, from all pairs of ends."""
    total = np.concatenate([[0], np.cumsum(np.asarray(failed) - risk)])
    return np.triu(total[None, :] - total[:, None]).max()


def attack(tracker, moves, delays, in_class=None):
    """Choose each truth after seeing its limits. Return the failures, and the order of arrival."""
    due, failed, arrived = {}, [], []
    for case, (move, delay) in enumerate(zip(moves, delays, strict=True)):
        low, high = tracker.limits(0.0)
        outside = np.nextafter(high, math.inf) if math.isfinite(high) else 0.0
        truth = {"calm": NOISE[case], "tie": high, "out": outside, "infinite": -math.inf}[move]
        failed.append(truth < low or truth > high)
        due.setdefault(case + delay, []).append((case, truth))
        for earlier, value in due.pop(case, []):
            is_in = in_class is None or in_class[earlier]
            tracker.observe(value, time=earlier, in_class=is_in)
            arrived += [earlier] if is_in else []
    return np.array(failed), arrived


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sampled_from([0.01, 0.1, 0.3]),
    st.integers(1, 12),
    st.lists(st.sampled_from([0, 0, 1, 4, 30, 10**6]), min_size=1, max_size=5),
    st.lists(st.sampled_from(["calm", "tie", "out", "out", "infinite"]), min_size=1, max_size=9),
)
def test_no_sequence_breaks_the_claim_even_by_truths_that_never_come(risk, slack, delays, moves):
    tracker = Tracker(risk, slack=slack, wait=10)
    moves = ["calm"] * 40 + list(np.repeat(np.resize(moves, 60), 6))
    failed, _ = attack(tracker, moves, [0] * 40 + list(np.resize(delays, 360)))
    assert worst_excess(failed, risk) <= slack + 1e-9
    assert tracker.certificate.mismatches() == []


def test_an_adversary_can_use_up_the_whole_claim():
    tracker = Tracker(0.1, slack=8)
    failed, _ = attack(tracker, ["calm"] * 100 + ["out"] * 300, [2] * 400)
    assert 6.5 < worst_excess(failed, 0.1) <= 8
    assert tracker.certificate.without_limit > 200


def test_only_the_cases_of_the_class_pay_for_its_misses():
    in_class = np.arange(2000) % 10 == 0
    tracker = Tracker(0.1, slack=6, for_class=True)
    failed, arrived = attack(tracker, ["calm"] * 400 + ["out"] * 1600, [0, 3] * 1000, in_class)
    assert 3 < worst_excess(failed[arrived], 0.1) <= 6
    assert tracker.certificate.cases == 200
    assert tracker.certificate.failures == failed[in_class].sum()


@pytest.mark.parametrize("delay", [0, 3])
def test_a_record_gets_the_limits_that_it_would_case_by_case_and_across_restarts(delay, tmp_path):
    truth, forecast = NOISE[:400].copy(), NOISE[400:800] / 10
    truth[::97], forecast[::89] = np.nan, np.nan
    whole, tracker, ends = track(truth, forecast, delay=delay), Tracker(), []
    for row in range(400):
        ends.append(tracker.limits(forecast[row]))
        if row >= delay:
            tracker.observe(truth[row - delay], time=row - delay)
        if row % 50 == 7:
            tracker.save(tmp_path / "state.json")
            tracker = Tracker.load(tmp_path / "state.json")
    assert np.array_equal(ends, np.column_stack([whole.low, whole.high]))
    assert np.isinf(whole.high[::89]).all()
    assert whole.certificate.failures == whole.failed.sum()
    assert whole.certificate.without_limit == np.isinf(whole.high).sum()
    assert (whole.certificate.missing, whole.certificate.pending) == (3, 1)


def test_a_row_s_limits_use_no_truth_that_was_not_known():
    changed = np.concatenate([NOISE[:200], 50 + NOISE[200:300]])
    first, second = track(NOISE[:300], delay=5), track(changed, delay=5)
    assert np.array_equal(first.high[:206], second.high[:206])
    assert first.high[206] != second.high[206]


def test_the_limits_come_close_to_the_best_where_those_are_known():
    level = np.exp(np.sin(np.arange(3000) / 500))
    noisy = track(10 + level * NOISE, risk=0.1)
    assert np.median((noisy.high - 10) / level) == pytest.approx(norm.isf(0.05), rel=0.08)
    walk = track(np.cumsum(NOISE), risk=0.1, side="upper")
    assert np.median(walk.high[1:] - walk.truth[:-1]) == pytest.approx(norm.isf(0.1), rel=0.1)
    assert np.isneginf(walk.low).all()
    assert np.isfinite(walk.high[100:]).all()


@pytest.mark.parametrize("truth", [np.zeros(300), np.repeat([0, 1e300, -3, np.inf, 2], 60)])
def test_ties_and_extremes_give_no_nan(truth):
    tracked = track(truth)
    assert (tracked.low <= tracked.high).all()
    assert worst_excess(tracked.failed, 0.05) <= 20
    assert truth.any() or not tracked.failed.any()


def test_the_state_does_not_grow():
    sizes = [len(json.dumps(track(NOISE[:rows]).tracker.to_dict())) for rows in (1000, 3000)]
    assert sizes[1] < 1.02 * sizes[0]


@pytest.mark.parametrize(
    ("first", "refused"),
    [
        (5, [5, 4.5, math.nan, "6", date(2030, 1, 1), None]),
        (date(2024, 3, 2), [np.datetime64("2024-03-02"), pd.NaT, datetime(2025, 1, 1, tzinfo=UTC)]),
        (pd.Timestamp("2024-03-02 12:00+01:00"), [datetime(2024, 3, 2, 11, tzinfo=UTC)]),
    ],
)
def test_a_time_that_repeats_or_runs_backwards_is_refused_and_changes_nothing(first, refused):
    tracker = Tracker()
    tracker.limits(time=first)
    before = tracker.to_dict()
    for time in refused:
        with pytest.raises(InputError):
            tracker.limits(time=time)
        assert tracker.to_dict() == before


def test_frames_and_their_dates_are_taken():
    days = pd.date_range("2024-01-01", periods=100)
    expected = track(NOISE[:100]).high
    assert np.array_equal(track(pd.Series(NOISE[:100], days), times=days).high, expected)
    assert np.array_equal(track(pl.Series(NOISE[:100]), times=pl.Series(days)).high, expected)
    with pytest.raises(InputError, match="Row 1 "):
        track(NOISE[:100], times=days[::-1])


def test_a_truth_is_never_given_to_a_case_by_guessing_nor_twice():
    tracker = track(NOISE[:100]).tracker
    tracker.limits(), tracker.limits()
    with pytest.raises(InputError, match="2 cases wait"):
        tracker.observe(1.0)
    assert [tracker.observe(99.0, time=100) for _ in range(2)] == [True, False]
    assert tracker.observe(99.0)


def test_a_delay_beyond_the_slack_is_refused():
    with pytest.raises(InputError, match="slack=20"):
        track(NOISE, delay=24)


def test_an_edited_state_is_refused(tmp_path):
    content = track(NOISE[:50]).tracker.to_dict()
    content["state"]["balance"]["parts"] *= 2
    (tmp_path / "state.json").write_text(json.dumps(content))
    with pytest.raises(FileError, match="damaged"):
        Tracker.load(tmp_path / "state.json")


def test_the_plot_marks_each_failure():
    tracked = track(NOISE[:300], side="upper")
    marks = [line for line in tracked.plot().axes[0].lines if line.get_label() == "failure"]
    assert len(marks[0].get_xdata()) == tracked.failed.sum() > 0


@pytest.mark.parametrize(
    ("delay", "wait", "for_class"), [(0, 9, False), (3, 3, False), (2, 9, True)]
)
def test_batches_that_come_again_after_restarts_never_break_the_claim(delay, wait, for_class):
    """Most truths fail. Each comes at a random later run, or never, and then again and again."""
    rng, rows = np.random.default_rng(1), 900
    log, end = Log(Tracker(0.25, slack=6, wait=wait, for_class=for_class), delay), 0
    in_class = rng.random(rows) < (0.7 if for_class else 1)
    truths, low, high = NOISE[:rows].copy(), np.zeros(rows), np.zeros(rows)
    # The claim for a class takes labels in the order that they come. Here that is the cases' own.
    comes = np.arange(rows) + (4 if for_class else rng.choice([1, 2, 5, 20, rows], rows))
    while end < rows:
        start, last, end = max(0, end - 25), end, min(end + rng.integers(4), rows)
        batch = [
            Row(t, 0.0, truths[t].item(), bool(in_class[t]))
            if t < last and comes[t] <= end
            else Row(t, 0.0, math.nan)
            for t in range(start, end)
        ]
        for row in log.extend(batch):
            if row.time >= last:
                low[row.time], high[row.time] = row.low, row.high
                if math.isfinite(row.high):
                    truths[row.time] = math.nextafter(row.high, math.inf)
            assert (row.low, row.high) == (low[row.time], high[row.time])
        if rng.random() < 0.05:
            log = Log.from_dict(json.loads(json.dumps(log.to_dict())), "the state")
    failed = (truths > high)[in_class]
    assert failed.mean() > 0.15
    assert worst_excess(failed, 0.25) <= 6


def test_a_series_whose_dates_run_backwards_is_refused():
    series = pd.Series(NOISE[:50], pd.date_range("2024", periods=50))
    assert track(series).certificate.cases == 50
    with pytest.raises(InputError, match="oldest row first"):
        track(series[::-1])


def test_the_claim_for_a_class_says_in_which_order_it_counts():
    stated = Tracker(for_class=True, wait=30).certificate.sentence()
    assert stated.endswith("They count as their labels come, up to 30 cases late.")


def test_a_class_s_threshold_on_skewed_scores_comes_close_to_the_best():
    is_fault = np.arange(3000) % 3 == 0
    probability = 1 / (1 + np.exp(-2 * (NOISE + 2 * is_fault - 2)))
    tracked = track(probability, risk=0.05, side="lower", in_class=is_fault)
    false_alarms = (probability >= tracked.low)[100:][~is_fault[100:]]
    assert false_alarms.mean() < norm.sf(2 + norm.ppf(0.05)) + 0.05
    (allowed,) = [line for line in tracked.plot().axes[1].lines if line.get_label() == "allowed"]
    assert allowed.get_ydata()[-1] == pytest.approx(0.05 * 1000 + 20)
