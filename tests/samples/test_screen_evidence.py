"""What the screen is shown: columns that a run leaves out, and the errors of a given model."""

import numpy as np
import polars as pl
import pytest

import riskcert as rc
from riskcert.errors import SamplingQuestion
from tests.samples.made_up import series
from tests.support import run


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("choice", [("--exclude", "patient"), ("--columns", "v")])
def test_a_unit_that_is_left_out_is_still_asked_about(choice, rng, tmp_path):
    visits = {"patient": rng.integers(100, size=600), "v": rng.normal(size=600).round(6)}
    pl.DataFrame(visits).write_csv(tmp_path / "t.csv")
    asked = run("region", tmp_path / "t.csv", *choice)
    assert asked.exit_code == 2
    assert "--group patient" in asked.stderr
    assert run("region", tmp_path / "t.csv", "--group", "patient").exit_code == 0


@pytest.mark.parametrize(("correlation", "status"), [(0.9, 2), (0, 0)])
def test_a_clock_that_is_left_out_still_orders_the_rows(correlation, status, rng, tmp_path):
    record = pl.DataFrame({"t": np.arange(600) / 4, "v": series(rng, 600, correlation)[:, 0]})
    record.sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "t.csv")
    assert run("region", tmp_path / "t.csv", "--exclude", "t").exit_code == status


def certified(forecast, truth, **options):
    return rc.learn.certify_model(lambda X: X[:, 0], forecast[:, None], truth, **options)


def test_a_given_forecast_is_judged_by_its_errors(rng, tmp_path):
    record, noise = series(rng, 600, 0.97)[:, 0].round(6), rng.normal(size=600).round(6)
    assert certified(record, record + noise / 10, target_risk=0.1).risk <= 0.1
    # Learned widths depend on the inputs too.
    with pytest.raises(SamplingQuestion):
        certified(record, record + noise / 10, target_risk=0.1, width="auto")
    with pytest.raises(SamplingQuestion, match="the model's error"):
        certified(noise, noise + record / 10, target_risk=0.1)
    for forecast, error, status in [(record, noise, 0), (noise, record, 2)]:
        pl.DataFrame({"f": forecast, "y": forecast + error / 10}).write_csv(tmp_path / "t.csv")
        columns = ("--target", "y", "--prediction", "f", "--target-risk", "0.1")
        assert run("certify", tmp_path / "t.csv", *columns).exit_code == status


def test_wrong_labels_that_come_in_bursts_are_asked_about(rng):
    truth, is_wrong = rng.integers(2, size=2000), series(rng, 2000, 0.7)[:, 0] > 1
    with pytest.raises(SamplingQuestion, match="the model's error"):
        certified(truth ^ is_wrong, truth)
    assert certified(truth ^ rng.permutation(is_wrong), truth).risk < 0.25
