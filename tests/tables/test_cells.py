"""A cell of a new file has the value that it had in training, whatever the other rows hold."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
import xlsxwriter

from riskcert.errors import FileError
from riskcert.tables import converted, read_raw, read_table
from riskcert.tables.spelling import to_seconds


@pytest.fixture
def file(tmp_path):
    def file(text):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return tmp_path / "t.csv"

    return file


@pytest.mark.parametrize("others", ["", "NA;3;x\n", "maybe;1,5;007\n" * 70])
def test_other_rows_change_no_value(file, others):
    trained = read_table(file("ok;load;lot\nTRUE;1.204,5;007\nFALSE;-999,0;8\n"), missing=["-999"])
    assert trained.frame.rows() == [("true", 1204.5, "007"), ("false", None, "8")]
    new = read_raw(file(f"OK;Load;lot\nTRUE;2.520;8\nFalse;-999;9\n{others}"), **trained.settled)
    values = converted(new, trained.columns).frame
    assert values.head(2).rows() == [("true", 2520, "8"), ("false", None, "9")]


def test_one_gap_leaves_the_truth_values_as_they_are(file):
    path = file("ok,x\nTRUE,1\nFALSE,2\nNA,3\n")
    assert read_table(path).frame["ok"].to_list() == ["true", "false", "NA"]


def test_a_model_that_knows_TRUE_can_have_its_letter_case(file):
    raw = read_raw(file("ok,x\nTRUE,-999.0\nFalse,2\n"), text=["ok"], missing=["-999"])
    assert converted(raw, ["ok", "x"]).frame.rows() == [("true", None), ("false", 2)]
    kept = converted(raw, ["ok", "x"], keep_case=True)
    assert kept.frame.rows() == [("TRUE", None), ("False", 2)]


def test_a_column_may_be_named_as_text_and_left_out(file):
    table = read_table(file("lot,x\n7,1.5\n8,2.5\n"), text=["lot"], exclude=["lot"])
    assert (table.columns, table.settled["text"]) == (["x"], [])


@pytest.mark.parametrize("cells", ['"2,520"', '2.520\n3,"1,5"'])
def test_a_mark_that_training_did_not_show_is_asked_for(file, cells):
    settled = read_table(file("n,x\n1,2.5\n2,3\n")).settled
    with pytest.raises(FileError, match=r"(?s)line 2, column 'x'.*decimal=','"):
        converted(read_raw(file(f"n,x\n1,{cells}\n"), **settled), ["x"])
    plain = read_raw(file('n,x\n1,"2,52"\n2,3.5\n'), **settled)
    assert converted(plain, ["x"]).numbers().ravel().tolist() == [2.52, 3.5]


def test_raw_cells_are_untouched(file):
    rows = [("1000", "39E3", "1.10", "TRUE", "4")] * 70 + [("0027", "inf", "102b", "NA", "5.0")]
    raw = read_raw(file("part,lot,rev,ok,x\n" + "".join(",".join(row) + "\n" for row in rows)))
    assert raw.frame.rows() == rows
    assert converted(raw, ["x"]).frame.row(-1) == (5,)
    with pytest.raises(FileError, match="line 72, column 'rev': '102b'"):
        converted(raw, ["rev"])


def test_typed_numbers_ignore_the_recorded_mark(tmp_path):
    frame = pl.DataFrame({"x": [2.525, 1.5], "kind": [7.0, 7.5]})
    frame.write_parquet(tmp_path / "t.parquet")
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        frame.write_excel(book)
    for path in tmp_path.iterdir():
        raw = read_raw(path, decimal=",", text=["kind"])
        assert converted(raw, ["x", "kind"]).frame.row(0) == (2.525, "7")


def test_labels_that_differ_by_case_get_a_question(file):
    path = file("x,y\n1,Pass\n2,pass\n3,fail\n4,pass\n")
    with pytest.raises(FileError, match=r"(?s)line 2.*'Pass' differs from 'pass'.*case='merge'"):
        read_table(path).labels("y")
    assert set(read_table(path, label_case="merge").labels("y")) == {"pass", "fail"}
    for options in ({"label_case": "keep"}, {"rules": 1}):
        assert read_table(path, **options).labels("y")[0] == "Pass"


@pytest.mark.parametrize("odd", ["sound.", "\uff53ound", "Sound;"])
def test_labels_that_differ_by_a_slip_of_typing_get_a_question(file, odd):
    path = file(f"x,y\n1,sound\n2,A+\n3,{odd}\n4,sound\n5,A-\n6,A\n")
    for answer in (None, "merge"):
        with pytest.raises(FileError, match=r"(?s)line 4.*from 'sound'.*label_case='keep'"):
            read_table(path, label_case=answer).labels("y")
    assert len(set(read_table(path, label_case="keep").labels("y"))) == 5
    assert len(set(read_table(file("x,y\n1,A+\n2,A-\n3,A\n4,A\n")).labels("y"))) == 3


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%f%z", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p"),
        *("%d/%m/%y %H:%M", "%d-%b-%Y %H:%M:%S", "%B %d, %Y %H:%M", "%Y/%m/%d %H:%M:%SZ"),
    ],
)
def test_times_in_any_spelling(spelling):
    times = [datetime(2024, 3, 1, tzinfo=UTC) + timedelta(minutes=390 * i) for i in range(12)]
    found = to_seconds(pl.Series([time.strftime(spelling) for time in times]))
    assert found.to_list() == [time.timestamp() for time in times]


def test_which_columns_are_times(file):
    rows = "2024-03-01,08:15,1.2.3,2024-03,Bern 12,4,1:2\nNA,28:48:00,1.2.4,2024-04,May,5,1:3\n"
    table = read_table(file("day,clock,version,month,site,x,ratio\n" + rows))
    assert table.time_columns == ["day", "clock", "month"]


def test_one_leading_zero_does_not_make_words_of_decimal_commas(file):
    path = file("x;zip\n1,5;10\n07;07\n2,25;20\n3,5;30\n")
    assert read_table(path).frame.rows()[:2] == [(1.5, "10"), (7, "07")]
