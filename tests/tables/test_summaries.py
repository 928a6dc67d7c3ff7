"""Totals and means are never counted as samples, and samples are not taken for them."""

from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest

from riskcert.errors import FileError
from riskcert.tables import Table, read_table
from riskcert.tables.guessing.summaries import drop_summaries
from riskcert.tables.options import Options

VALUES = np.random.default_rng(0).normal([40, 6, 60], [3, 0.3, 4], (60, 3)).round(3)
STATISTICS = {
    "total": lambda rows: rows.sum(0),
    "mean": lambda rows: rows.mean(0),
    "sd": lambda rows: rows.std(0, ddof=1),
    "count": lambda rows: np.full(3, len(rows)),
    "median": lambda rows: np.median(rows, 0),
    "max": lambda rows: rows.max(0),
    "mixed": lambda rows: [*rows.sum(0)[:2], rows.mean(0)[2]],
}


def line(label, cells, digits=3):
    return ",".join([*([] if label is None else [label]), *(f"{x:.{digits}f}" for x in cells)])


def written(path, summaries, groups=1, on_top=False, key="S{}", last=(), digits=3):
    """Write each group with its ``summaries``: pairs of a label and a statistic."""
    lines = ["flow,p,t" if key is None else "id,flow,p,t"]
    for g, rows in enumerate(np.split(VALUES, groups)):
        samples = [line(key and key.format(100 * g + i), row) for i, row in enumerate(rows)]
        extra = [line(label, STATISTICS[kind](rows), digits) for label, kind in summaries]
        lines += extra + samples if on_top else samples + extra
    lines += [line(label, STATISTICS[kind](VALUES)) for label, kind in last]
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


CASES = {
    "total and average": ([("Total", "total"), ("Average", "mean")], {}),
    "total and count": ([("Total", "total"), ("Count", "count")], {}),
    "mean and deviation": ([("Mean", "mean"), ("Std. Dev.", "sd")], {"digits": 1}),
    "order statistics": ([("Median", "median"), ("Max", "max")], {}),
    "on top": ([("Mean", "mean"), ("SD", "sd")], {"on_top": True}),
    "among numeric keys": ([("Total", "total"), ("n", "count")], {"key": "{}"}),
    "another language": ([("Yhteensä", "total"), ("Keskiarvo", "mean"), ("Hajonta", "sd")], {}),
    "empty labels": ([("", "mean"), ("", "sd"), ("", "max")], {}),
    "no labels": ([(None, "mean"), (None, "sd"), (None, "count")], {"key": None}),
    "totals beside a mean": ([(None, "mixed")], {"key": None}),
    "subtotals": ([("North Total", "total")], {"groups": 5, "last": [("Grand Total", "total")]}),
    "subtotals, no labels": ([(None, "total")], {"groups": 4, "key": None}),
    "subtotals on top": ([("North", "total")], {"groups": 4, "on_top": True}),
    "triplicates": ([("Mean", "mean"), ("SD", "sd")], {"groups": 20}),
    "means, empty labels": ([("", "mean")], {"groups": 6}),
    "medians of groups": ([("Median", "median")], {"groups": 4}),
}


@pytest.mark.parametrize("case", CASES)
def test_summaries_stop_the_reader_or_are_left_out(tmp_path, case):
    summaries, settings = CASES[case]
    path = written(tmp_path / "t.csv", summaries, **settings)
    with pytest.raises(FileError, match=r"(?s)lines? \d+.*summary_rows='drop'"):
        read_table(path, columns=["flow"])
    table = read_table(path, summary_rows="drop")
    np.testing.assert_array_equal(table.numbers(["flow", "p", "t"]), VALUES)
    assert "Left out summary line" in table.summary()


@pytest.mark.parametrize("index", [True, False])
def test_a_description_by_pandas(tmp_path, index):
    frame = pd.DataFrame(VALUES, columns=["flow", "p", "t"])
    pd.concat([frame, frame.describe()]).to_csv(tmp_path / "t.csv", index=index)
    table = read_table(tmp_path / "t.csv", summary_rows="drop")
    np.testing.assert_array_equal(table.numbers(), VALUES)


def test_skipping_one_row_leaves_the_check_on(tmp_path):
    path = written(tmp_path / "t.csv", CASES["total and average"][0])
    with pytest.raises(FileError, match="lines 62, 63 look like totals"):
        read_table(path)
    with pytest.raises(FileError, match="line 62 looks like totals"):
        read_table(path, skip_footer=1)
    assert len(read_table(path, skip_footer=2)) == 60
    assert len(read_table(path, skip_footer=0)) == 62
    assert len(read_table(path, summary_rows="keep")) == len(read_table(path, rules=1)) == 62


def count_kept(frame):
    table = Table(frame, "t", np.arange(frame.height))
    return len(drop_summaries(table, Options(summary_rows="drop")))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["normal", "counts", "heavy", "sparse", "steps", "words"])
def test_samples_are_not_taken_for_summaries(kind):
    rng = np.random.default_rng(1)
    for shape in product([6, 25, 200], [1, 2, 4]):
        draws = {
            "counts": rng.poisson(3, shape),
            "heavy": np.ceil(rng.pareto(0.8, shape)),
            "sparse": (rng.exponential(90, shape) * (rng.random(shape) < 0.2)).round(2),
            "steps": rng.normal(size=shape)[np.arange(shape[0]) // 5],
        }
        frame = pl.DataFrame(draws.get(kind, rng.normal(50, 5, shape).round(2)))
        if kind == "words" and shape[0] > 6:
            words = ["average", "max", "total", "SD", "N", "good"]
            frame = frame.with_columns(grade=pl.Series(np.resize(words, shape[0])))
        assert count_kept(frame) == shape[0], shape


def test_a_sample_near_the_mean_is_not_the_mean():
    values = np.random.default_rng(0).random(300)
    assert count_kept(pl.DataFrame({"x": [*values, values.mean() + 1e-5]})) == 301
    assert count_kept(pl.DataFrame({"x": [*values, values.mean()]})) == 300


def test_the_last_rows_may_add_up_by_chance():
    values = np.random.default_rng(2).poisson([9, 40, 30, 4], (300, 4))
    values[-3:] = [[122, 127, 4, 2], [88, 90, 3, 0], [34, 35, 1, 0]]
    assert count_kept(pl.DataFrame(values)) == 300


def test_the_centre_of_a_designed_experiment_is_a_sample():
    runs = np.array([*product([100, 200], [1.25, 2.25], [30, 50], [5, 7]), (150, 1.75, 40, 6)])
    assert count_kept(pl.DataFrame(runs).with_columns(y=np.sin(np.arange(17)))) == 17


def test_a_word_among_times_is_no_sample(tmp_path):
    rows = [line(f"2024-03-01 08:{i:02}", row) for i, row in enumerate(VALUES)]
    (tmp_path / "t.csv").write_text("\n".join(["time,flow,p,t", "Gain,1,1,1", *rows]))
    with pytest.raises(FileError, match="line 2 looks like"):
        read_table(tmp_path / "t.csv")


def test_one_cell_that_equals_the_mean_to_four_digits_is_chance():
    values = np.random.default_rng(0).lognormal(3, 1, 300).round(2)
    assert count_kept(pl.DataFrame({"x": [*values, values.mean().round(2)]})) == 301
    assert count_kept(pl.DataFrame({"x": [*values, values.sum().round(2)]})) == 300
