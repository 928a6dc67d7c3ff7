"""What pandas and Polars write is read as they would read it, or is refused by name."""

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest

import riskcert as rc
from riskcert.errors import FileError, InputError, SamplingQuestion
from riskcert.samples.sources import admit, scan_parquet
from riskcert.tables import read_table
from tests.support import run_json

VALUES = np.random.default_rng(0).uniform(1, 2, (300, 2)).round(6)
FRAME = pd.DataFrame(VALUES, columns=["a", "b"])
SHUFFLED = np.random.default_rng(1).permutation(9000)[:300]
INDEXES = {
    "unnamed": pd.Index(SHUFFLED),
    "named": pd.Index(np.arange(300) ** 2, name="id"),
    "times": pd.date_range("2024", periods=300),
    "levels": pd.MultiIndex.from_arrays([SHUFFLED / 2, SHUFFLED.astype(str)]),
}


@pytest.mark.parametrize("index", INDEXES)
def test_an_index_is_no_part_of_the_scenarios(tmp_path, index):
    frame, x = FRAME.set_axis(INDEXES[index]), cp.Variable()
    frame.to_parquet(tmp_path / "t.parquet")
    (folder := tmp_path / "parts").mkdir()
    frame[:100].to_parquet(folder / "0.parquet")
    frame[100:].to_parquet(folder / "1.parquet")
    for path in (tmp_path / "t.parquet", folder):
        result = rc.scenario.solve(cp.Minimize(x), lambda z: [x >= z.sum(axis=1)], path)
        assert result.objective == pytest.approx(VALUES.sum(axis=1).max())


@pytest.mark.parametrize("first", [0, 1])
def test_only_some_files_may_have_an_index(tmp_path, first):
    FRAME.to_parquet(tmp_path / f"{first}.parquet")
    FRAME.set_axis(SHUFFLED).to_parquet(tmp_path / f"{1 - first}.parquet")
    for as_private in (False, True):
        rows = scan_parquet(tmp_path, text_partitions=as_private).collect()
        np.testing.assert_array_equal(rows, np.tile(VALUES, (2, 1)))


def test_an_index_of_times_shows_the_screen_a_shuffled_record(tmp_path):
    walk = pd.DataFrame({"a": (VALUES[:, 0] - 1.5).cumsum().round(6)}, INDEXES["times"])
    walk.sample(frac=1, random_state=0).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(SamplingQuestion):
        admit(tmp_path / "t.parquet")


def test_a_command_leaves_a_named_index_out_and_can_group_by_it(tmp_path):
    FRAME.set_axis(pd.Index(np.arange(300) // 3, name="unit")).to_parquet(path := tmp_path / "t")
    np.testing.assert_array_equal(read_table(path).numbers(), VALUES)
    assert run_json("region", path, "--independent")["region"]["columns"] == ["a", "b"]
    assert run_json("region", path, "--group", "unit")["certificate"]["n"] == 100


def test_a_zone_of_half_an_hour(tmp_path):
    times = pd.to_datetime(["2024-01-03T10:00:00+05:30"])
    pd.DataFrame({"a": [1.5], "t": times}).to_parquet(tmp_path / "t")
    assert read_table(tmp_path / "t").frame[0, "t"].startswith("2024-01-03 04:30:00")
    with pytest.raises(FileError, match=r"time zone '\+05:30'"):
        admit(tmp_path / "t")


def test_files_of_two_types(tmp_path):
    pl.DataFrame({"a": [1, 2]}).write_parquet(tmp_path / "0")
    pl.DataFrame({"a": pl.Series([2.5], dtype=pl.Float32)}).write_parquet(tmp_path / "1")
    assert scan_parquet(tmp_path).collect()["a"].to_list() == [1, 2, 2.5]
    pl.DataFrame({"a": ["x"]}).write_parquet(tmp_path / "2")
    with pytest.raises(FileError, match="differ in the column 'a'"):
        scan_parquet(tmp_path)


def test_128_bit_integers(tmp_path):
    frame = pl.DataFrame({"n": pl.Series([3, 1, 2], dtype=pl.Int128)})
    frame.write_parquet(tmp_path / "t")
    assert read_table(tmp_path / "t").frame["n"].to_list() == [3, 1, 2]
    for data in (frame, frame["n"], tmp_path / "t"):
        with pytest.raises(InputError, match="'n' holds 128-bit integers"):
            admit(data)
