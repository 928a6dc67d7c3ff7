"""Files as people save them, which are read rightly or asked about."""

import pandas as pd
import pytest

import riskcert as rc
from riskcert.errors import FileError, FileQuestion
from riskcert.tables import read_table
from riskcert.workflows.rows import read_rows

ROWS = "".join(f"{i * 37 % 101 / 7:.2f},{i * 53 % 97 / 3:.2f}\n" for i in range(1, 30))


def test_words_under_the_units_may_be_a_sample(tmp_path):
    (path := tmp_path / "t.csv").write_text(f"mass,length\nkg,mm\npending,not run\n{ROWS}")
    with pytest.raises(FileQuestion, match="line 3"):
        read_table(path)
    assert len(read_table(path, header_rows=3)) == 29


def test_a_result_without_a_reading_says_which_mark_it_took(tmp_path):
    (path := tmp_path / "t.csv").write_text("a;b\n" + ROWS.replace(",", ";").replace(".", ","))
    assert "Took ',' as the decimal mark" in read_rows(None, None, path, {}).summary()


def test_a_half_hour_zone_is_refused_without_a_panic(tmp_path, capfd):
    pytest.importorskip("pyarrow")
    times = pd.to_datetime(["2024-01-01T10:00:00+05:30", "2024-01-02T10:00:00+05:30"])
    pd.DataFrame({"a": [1.5, 1.2], "t": times}).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(FileError, match=r"time zone '\+05:30'"):
        rc.learn.smallest_region(str(tmp_path / "t.parquet"))
    assert "panicked" not in capfd.readouterr().err
