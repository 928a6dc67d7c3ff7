import csv

import polars as pl

from riskcert.tables import write_csv


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    texts = ["=1+1", " @x", "+cmd|a", "-2+3", "-2.5", 'a,"b"\nc']
    frame = pl.DataFrame({"=name": pl.Series(texts, dtype=pl.Categorical), "x": [-0.1] * 6})
    write_csv(frame, tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="", encoding="utf-8") as file:
        first, second = zip(*csv.reader(file), strict=True)
    assert first == ("'=name", "'=1+1", "' @x", "'+cmd|a", "'-2+3", "-2.5", 'a,"b"\nc')
    assert second == ("x", *["-0.1"] * 6)
    assert write_csv(frame) == (tmp_path / "t.csv").read_text()


def test_signed_figures_and_odd_types_pass_through():
    cells = ["-1,5", "-1.234,50", "+44 20 7946", "-5%", "--", "-1+2"]
    written = write_csv(pl.DataFrame({"a": cells, "b": [[1]] * 6}))
    assert list(csv.reader(written.splitlines()))[1:] == [
        [cell, "[1]"] for cell in [*cells[:-1], "'-1+2"]
    ]
