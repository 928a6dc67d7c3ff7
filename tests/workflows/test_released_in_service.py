"""A tracker's state, its certificate and a claim per row, as saved by 0.3.0, open and go on."""

import shutil
from pathlib import Path

import polars as pl
import pytest

import riskcert as rc
from tests.support import run_json

SAVED = Path(__file__).parents[1] / "released" / "0.3.0"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAVED, tmp_path / "saved")


def test_a_tracker_s_state_goes_on_as_if_it_had_never_stopped(folder):
    options = ("--target", "load", "--prediction", "forecast", "--target-risk", 0.2, "--delay", 1)
    state = ("--state", folder / "tracker.json")
    found = run_json("track", folder / "tracked-later.csv", *options, *state)
    earlier, later = (pl.read_csv(SAVED / name) for name in ("tracked.csv", "tracked-later.csv"))
    given = pl.read_csv(SAVED / "track/limits.csv")
    assert found["high"][:2] == given["high"][-2:].to_list()
    assert found["certificate"]["cases"] == len(earlier) + len(later) - 2
    assert found["certificate"]["failures"] == given["failed"].sum() + sum(found["failed"])
    assert None not in found["high"]
    assert rc.online.Tracker.load(SAVED / "tracker.json").certificate.cases == len(earlier)


def test_a_tracking_certificate_opens_and_is_no_mismatch():
    assert rc.load_certificate(SAVED / "track/certificate.json").sentence() == (
        "In any T cases in a row, at most 20% of T plus 20 fall outside their limits. "
        "Of 60 so far, 24 got no limit."
    )
    assert not rc.audit.verify(SAVED / "track", SAVED / "tracked.csv").mismatches


def test_a_claim_per_row_is_confirmed_and_monitored(folder):
    result = folder / "certify-per-row"
    certificate = rc.load_certificate(result / "certificate.json")
    assert (certificate.per, certificate.bound_text) == ("row", "18.2%")
    assert rc.audit.verify(result, folder / "visits.csv").ok
    later = pl.read_csv(folder / "visits-later.csv")
    (watch,) = run_json("monitor", result, folder / "visits-later.csv")["watches"]
    wrong = (later["truth"] != later["guess"]).sum()
    assert (watch["cases"], watch["failed"]) == (20, pytest.approx(wrong / 3))
