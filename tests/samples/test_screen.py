import cvxpy as cp
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import datasets
from sklearn.linear_model import LogisticRegression

import riskcert as rc
from riskcert.errors import Job, Option, SamplingQuestion, UnsoundError
from riskcert.samples import Source, admit, as_samples
from riskcert.samples.keys import row_keys
from riskcert.tables import Table
from tests.samples.made_up import CLOCKS, COPIED, INDEPENDENT, ORDERED, PAIRED, UNITS, series, units
from tests.support import run

SIGNS = {
    **dict.fromkeys(COPIED, r"exact copies.*row \d+ repeats row \d+.*groups="),
    **dict.fromkeys(CLOCKS, "is a clock or a counter.*give them without it"),
    **dict.fromkeys(ORDERED, "depends on the one before it"),
    **dict.fromkeys(PAIRED, "as antithetic pairs do"),
    **dict.fromkeys(["dated returns", "undated returns"], "calm and wild stretches"),
    "Sobol points": "as Sobol points do",
    "drift": "(column 0 drifts|before it in column 0)",
    "five rows a day": "one value of column 'c', use groups=",
    "three series in turn": "one value of column 'share', use groups=",
    "named, noisy units": "one value of column 'which', use groups=",
    "scattered patients": "one value of column 'patient_id', use groups=",
    "scattered machines": "one value of column 'machine', use groups=",
    "a panel with gaps": "one value of column 'country', use groups=",
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.slow
@pytest.mark.parametrize("kind", INDEPENDENT)
def test_independent_rows_pass(kind, rng):
    for n in [*[40, 60, 100, 300, 1200] * 3, 40_000]:
        assert admit(INDEPENDENT[kind](rng, n)).admission == "screened"


@pytest.mark.slow
@pytest.mark.parametrize("kind", SIGNS)
@pytest.mark.parametrize("n", [600, 6000, 60_000])
def test_dependent_rows_are_refused_with_what_was_seen(kind, n, rng):
    data = (COPIED | CLOCKS | ORDERED | PAIRED | UNITS)[kind](rng, n)
    with pytest.raises(
        SamplingQuestion, match=f"(?s){SIGNS[kind]}.*track.*periods.*independent=True"
    ):
        admit(data)
    assert admit(data, independent=True).admission == "vouched"


@pytest.mark.parametrize("name", ["iris", "wine", "digits", "breast_cancer", "diabetes"])
def test_bundled_tables_pass_with_or_without_their_labels(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    order = np.argsort(y, kind="stable")
    for data in [(X, y), X, (X.iloc[order], y.iloc[order])]:
        assert admit(data).admission == "screened"


def test_two_sorted_files_one_below_the_other_pass(rng):
    y = np.tile(np.repeat([0, 1, 2], 200), 2)
    assert admit((rng.normal(size=(1200, 2)) + 9 * y[:, None], y)).admission == "screened"


def test_seeds_and_a_date_that_need_not_be_used_pass_but_a_model_gets_no_clock(rng):
    times = pd.Timestamp("2020") + pd.to_timedelta(np.cumsum(rng.exponential(size=300)), "h")
    frame = pd.DataFrame({"when": times, "v": rng.normal(size=300)})
    assert len(admit(range(300))) == len(admit(frame)) == 300
    with pytest.raises(UnsoundError, match=r"'when' is a clock.*its type says so"):
        admit((frame, rng.integers(2, size=300)))


def test_classes_with_irregular_codes_are_no_copies(rng):
    truth = rng.choice(rng.integers(10_000, 99_999, size=80), 2000)
    assert len(admit((truth[:, None], truth))) == 2000


def test_a_name_of_its_own_hides_no_copy(rng):
    frame = pl.DataFrame(np.tile(rng.random((100, 2)), (3, 1))).sample(fraction=1, seed=0)
    with pytest.raises(UnsoundError, match="67% are exact copies"):
        admit(frame.with_columns(name=pl.Series([f"n{j}" for j in range(300)])))


def test_groups_are_screened_in_place_of_their_rows(rng):
    labels = np.arange(6000) // 20
    assert len(admit(units(rng, 6000, 20), groups=labels)) == 300
    with pytest.raises(UnsoundError, match="The groups do not look independent"):
        admit(series(rng, 6000, 0.999), groups=labels)


@pytest.mark.parametrize("kind", ["twice, shuffled", "a random walk"])
def test_stored_rows_are_screened(kind, rng, tmp_path):
    rows = (COPIED | ORDERED)[kind](rng, 50_000)
    pl.DataFrame(rows).write_parquet(tmp_path / "z.parquet")
    for data in (da.from_array(rows, chunks=(7000, 2)), tmp_path / "z.parquet"):
        with pytest.raises(UnsoundError, match=f"(?s){SIGNS[kind]}"):
            admit(data)


def test_the_screen_and_the_fingerprint_share_one_pass(rng):
    rows, reads = rng.normal(size=(50_000, 2)), []
    stored = da.from_array(rows, chunks=(10_000, 2)).map_blocks(
        lambda block: reads.append(len(block)) or block, meta=rows[:0]
    )
    assert admit(stored).fingerprint == as_samples(rows).fingerprint
    assert sum(reads) == len(rows)


def test_text_has_the_same_keys_in_any_container():
    words = ["a", None, "é", "a", ""] * 200
    assert row_keys(pl.DataFrame({"w": words})).tolist() == row_keys(words).tolist()


def solved(rows, **options):
    x = cp.Variable(2)
    return rc.scenario.solve(
        cp.Minimize(cp.sum(x)), lambda z: [z <= x], rows, **options
    ).certificate


DOORS = {
    "solve": solved,
    "region": lambda rows, **options: rc.learn.smallest_region(rows, **options).certificate,
    "classifier": lambda rows, **options: (
        rc.CertifiedClassifier(LogisticRegression(), **options)
        .fit(rows, rows[:, 0] > np.median(rows[:, 0]))
        .certificate_
    ),
}


@pytest.mark.parametrize("door", DOORS)
def test_a_record_is_refused_at_each_door_unless_vouched_for(door, rng):
    record = series(rng, 500, 0.97, 2)
    with pytest.raises(UnsoundError, match="depends on the one before it"):
        DOORS[door](record)
    assert "vouched-independent" in DOORS[door](record, independent=True).assumption_ids


def test_a_command_reads_the_order_off_columns_that_it_does_not_use(rng, tmp_path):
    days = pd.date_range("2020", periods=600).strftime("%d.%m.%Y").tolist()
    record = pl.DataFrame({"Day": days, "v": series(rng, 600, 0.95)[:, 0]})
    record.sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "t.csv")
    refused = run("region", tmp_path / "t.csv")
    assert refused.exit_code == 2
    assert "in the order of column 'Day'" in refused.stderr
    assert "--independent" in refused.stderr


def test_a_few_runs_are_classes_unless_their_name_says_units(rng):
    points, kinds = units(rng, 600, 60), np.repeat(list("abcdefghij"), 60)

    def admitted(name):
        frame = pl.DataFrame({"a": points[:, 0], "b": points[:, 1], name: kinds})
        return admit(points, source=Source(Table(frame, "t.csv", np.arange(600)), ["a", "b"]))

    assert len(admitted("species")) == 600
    with pytest.raises(SamplingQuestion, match=r"t\.csv.*column 'machine'") as asked:
        admitted("machine")
    offered = [answer.use for answer in asked.value.answers]
    assert offered == [
        Option("group", "machine"),
        Job("track", "riskcert.online.track"),
        Job("periods", "riskcert.samples.periods"),
        Option("independent", True),
    ]
    assert Option("per", "row") in asked.value.seen


def test_a_slight_likeness_counts_in_long_runs(rng):
    """Forty rows that share 4% of their variance make a mean vary 2.6 times as much."""
    run_number, noise = np.repeat(np.arange(600), rng.integers(30, 50, 600)), rng.normal(size=600)
    alone = rng.normal(size=len(run_number))
    assert len(admit(pl.DataFrame({"s": run_number, "v": alone}))) == len(alone)
    with pytest.raises(SamplingQuestion, match="same value in column 's'"):
        admit(pl.DataFrame({"s": run_number, "v": alone + 0.2 * noise[run_number]}))


@pytest.mark.parametrize("name", ["speaker", "c"])
def test_nobody_is_advised_to_drop_a_column_that_is_evidence(name, rng):
    clock = pl.DataFrame({name: np.arange(600), "v": series(rng, 600, 0.9)[:, 0]})
    speakers = pl.DataFrame({name: np.arange(600) // 40, "v": units(rng, 600, 40)[:, 0]})
    for frame in (clock, speakers):
        with pytest.raises(SamplingQuestion) as asked:
            admit(frame.sample(fraction=1, shuffle=True, seed=0))
        assert "without it" not in str(asked.value)


def test_categories_and_counts_that_are_named_like_units_pass(rng):
    site, family = rng.integers(3, size=2000), rng.geometric(0.4, 2000)
    frame = {"site": site, "family": family, "v": rng.normal(site + family % 2)}
    assert len(admit(pl.DataFrame(frame).with_columns(patient=rng.integers(2, size=2000)))) == 2000


@pytest.mark.parametrize(("rows", "status"), [(30, 2), (60, 0)])
def test_serial_numbers_are_left_out_only_on_evidence_that_beta_pays_for(
    rows, status, rng, tmp_path
):
    pl.DataFrame({"no": np.arange(rows), "x": rng.random(rows)}).write_csv(tmp_path / "t.csv")
    result = run("region", tmp_path / "t.csv")
    assert result.exit_code == status
    assert ("may only number" if status else "as they only number the rows: no") in result.output


def test_what_rises_evenly_by_fractions_is_a_clock_and_is_not_to_be_dropped(rng):
    growing = {"people": 150 * 1.003 ** np.arange(200), "rate": rng.normal(size=200).cumsum()}
    with pytest.raises(SamplingQuestion, match="in the order of column 'people', each depends"):
        admit(pd.DataFrame(growing).round(3))


def test_steps_in_level_are_no_unseen_label_where_years_stand_in_order(rng):
    year = np.repeat([2001, 2002], 500)
    volume = (2 * (year % 2) + rng.normal(size=1000)).round(4)
    assert admit(pd.DataFrame({"volume": volume})).admission == "screened"
    with pytest.raises(SamplingQuestion, match="column 'volume'"):
        admit(pd.DataFrame({"year": year, "volume": volume}))


@pytest.mark.parametrize("seed", [21, 72, 143, 195])
def test_draws_from_a_dozen_discrete_rows_are_no_copies(seed):
    rng = np.random.default_rng(seed)
    kinds = rng.integers(1, 10, (12, 5)).astype(float)
    assert admit(kinds[rng.integers(12, size=3000)]).admission == "screened"
    with pytest.raises(SamplingQuestion, match="exact copies"):
        admit(rng.permutation(np.tile(kinds, (250, 1))))
