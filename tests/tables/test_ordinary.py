"""An ordinary table gives its own values or a question, and never other values."""

import csv
import datetime as dt
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from riskcert.errors import FileQuestion
from riskcert.tables import read_table
from tests.support import run, run_json

WORDS = [
    *("Subtotal gastrectomy", "Max Weber", "Range Rover", "Total", "Mean", "N", "North total"),
    *("pending", "not run", "2,5", "1.000,5", "5.012", "£5", "m³", "% fat", "# 4", "!", "@data"),
    *("a;b", "a|b", "a\tb", "Smith, J", 'the "old" one', '5" pipe', "Main St 4\nBern", "kg", "NA"),
    *("(none)", "sep=;", "Zürich", "// c", "a: b", "---"),
]
NAMES = ["% fat", "Price (£)", "µg/m³", "Total", "mean", "flow rate", "A", "V", "a, b", "x;y", "id"]
WEIGHTS = [f"{x:.3f}" for x in np.random.default_rng(0).normal(5, 0.3, 300)]


def write(path, rows, encoding="utf-8", **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    path.write_bytes(text.getvalue().encode(encoding))
    return path


@st.composite
def tables(draw):
    """Return names and columns. Words are awkward in a minority of cells, or they are numbers."""
    count = draw(st.sampled_from([5, 12, 80]))
    names = draw(st.lists(st.sampled_from(NAMES), min_size=2, max_size=4, unique=True))
    rng, columns = np.random.default_rng(draw(st.integers(0, 999))), []
    for is_text in draw(st.permutations([False, *(draw(st.booleans()) for _ in names[1:])])):
        if is_text:
            cells = [f"part {chr(97 + i % 26)}" for i in range(count)]
            for row in draw(st.sets(st.sampled_from([0, 1, count // 2, count - 1]), max_size=2)):
                cells[row] = draw(st.sampled_from(WORDS))
        else:
            size, digits = draw(st.sampled_from([5, 900, 40_000])), draw(st.integers(0, 4))
            cells = [f"{x:.{digits}f}" for x in rng.normal(size, size / 4, count)]
        columns.append((is_text, cells))
    return names, columns


@settings(max_examples=150)
@given(
    tables(),
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_table_in_any_dialect(tmp_path_factory, table, delimiter, mark, encoding, end, quoting):
    names, columns = table
    typed = [
        cells if is_text else [x.replace(".", mark) for x in cells] for is_text, cells in columns
    ]
    dialect = {"delimiter": delimiter, "lineterminator": end, "quoting": quoting}
    rows = [names, *zip(*typed, strict=True)]
    path = write(tmp_path_factory.getbasetemp() / "any.csv", rows, encoding, **dialect)
    try:
        found = read_table(path)
    except FileQuestion as question:
        if "stray quote" in str(question):  # Each line of a cell could be a row. No option helps.
            return
        found = read_table(
            path, delimiter=delimiter, decimal=mark, header=True, skip_rows=0, summary_rows="keep"
        )
    values = [cells if is_text else list(map(float, cells)) for is_text, cells in columns]
    assert found.frame.to_dict(as_series=False) == dict(zip(names, values, strict=True))


@pytest.mark.parametrize("row", [7, 250])
@pytest.mark.parametrize("options", [{}, {"exclude": ["remark"]}])
def test_a_remark_does_not_set_the_decimal_mark(tmp_path, row, options):
    rows = [(x, "2,5" if i == row else "ok") for i, x in enumerate(WEIGHTS)]
    table = read_table(write(tmp_path / "t", [("weight", "remark"), *rows]), **options)
    assert table.frame["weight"].to_list() == list(map(float, WEIGHTS))
    assert "decimal" not in table.settled


@pytest.mark.parametrize("rows", [[7], [250], [3, 9, 20]])
@pytest.mark.parametrize(("usual", "odd"), [(".", "4,95"), (",", "4.95")])
def test_a_few_odd_cells_get_a_question(tmp_path, rows, usual, odd):
    cells = [[odd if i in rows else x.replace(".", usual), "ok"] for i, x in enumerate(WEIGHTS)]
    with pytest.raises(FileQuestion, match="decimal"):
        read_table(write(tmp_path / "t", [["weight", "remark"], *cells]))


def test_a_column_of_ticked_boxes_does_not_make_thousands_of_another(tmp_path):
    path = write(tmp_path / "t", [("weight", "ticked"), *((x, "1,2") for x in WEIGHTS)])
    with pytest.raises(FileQuestion, match="column 'weight'"):
        read_table(path)
    for options in ({"exclude": ["ticked"]}, {"text": ["ticked"]}):
        assert read_table(path, **options).frame[0, 0] == float(WEIGHTS[0])


def test_the_summary_says_which_mark_was_taken(tmp_path):
    path = write(tmp_path / "t", [["x", "y"], ["1,5", "a"], ["2,25", "b"]], delimiter=";")
    assert "Took ',' as the decimal mark" in read_table(path).summary()


@pytest.mark.parametrize("last", ["Max Weber", "Range Rover", "Overall good", "Total hip", "N"])
@pytest.mark.parametrize("common", ["Subtotal gastrectomy", "Subtotal", "Total knee"])
def test_words_within_a_text_drop_no_sample(tmp_path, last, common):
    rows = [(common if i % 5 == 2 else "Bypass", x) for i, x in enumerate(WEIGHTS)]
    rows[-1] = (last, WEIGHTS[-1])
    assert len(read_table(write(tmp_path / "t", [("kind", "x"), *rows]))) == 300
    total = ("Total", f"{sum(map(float, WEIGHTS)):.3f}")
    path = write(tmp_path / "t", [("kind", "x"), *rows, total])
    assert len(read_table(path, summary_rows="drop")) == 300


def test_an_unnamed_column_is_left_out_only_if_it_numbers_the_rows(tmp_path):
    def read(first):
        return read_table(write(tmp_path / "t", [("", "x"), *zip(first, WEIGHTS, strict=True)]))

    rng = np.random.default_rng(0)
    assert read(rng.integers(18, 90, 300)).columns == ["column_1", "x"]
    assert read(rng.permutation(400)[:300]).columns == ["x"]
    with pytest.raises(FileQuestion, match="only number the rows"):
        read(rng.integers(20_000, 90_000, 300))


@pytest.mark.parametrize("levels", [None, ["area", "kind"]])
@pytest.mark.parametrize("groups", ["NNS", "NNN"])
@pytest.mark.parametrize("labels", [[f"U{i}" for i in range(90)], range(90)])
def test_pandas_columns_of_two_levels_under_a_named_index(tmp_path, levels, groups, labels):
    values = np.random.default_rng(0).normal(50, 5, (90, 3)).round(3)
    columns = pd.MultiIndex.from_arrays([list(groups), ["load", "wind", "sun"]], names=levels)
    pd.DataFrame(values, pd.Index(labels, name="site"), columns).to_csv(tmp_path / "t")
    table = read_table(tmp_path / "t")
    np.testing.assert_array_equal(table.drop(["site"]).numbers(), values)


def test_a_tab_in_a_quoted_cell_does_not_make_spaces_the_delimiter(tmp_path):
    rows = [("a\tb" if i == 9 else "a b", i + 0.5) for i in range(12)]
    table = read_table(write(tmp_path / "t", [("part name", "x"), *rows], delimiter="\t"))
    assert table.frame.rows() == rows


def test_semicolons_and_addresses_of_two_lines(tmp_path):
    rows = [(f"{i},5", "Main St 4,\nBern") for i in range(60)]
    table = read_table(write(tmp_path / "t", [("a", "b"), *rows], delimiter=";"))
    assert table.frame.rows() == [(i + 0.5, "Main St 4,\nBern") for i in range(60)]


def test_a_workbook_with_early_times_and_another_name_for_its_main_part(tmp_path):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(1, 0, ["when", "clock", "x"])
        times = [dt.datetime(1920, 1, day, 10) for day in (1, 2)]
        sheet.write_column(2, 0, times, book.add_format({"num_format": "yyyy-mm-dd hh:mm"}))
        sheet.write_column(2, 1, [0.25, 0.5], book.add_format({"num_format": "hh:mm"}))
        sheet.write_column(2, 2, [1.5, 2.5])
    with zipfile.ZipFile(content) as old, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as new:
        for name in old.namelist():
            part = old.read(name).replace(b"workbook.xml", b"main.xml")
            new.writestr(name.replace("workbook.xml", "main.xml"), part)
    assert read_table(tmp_path / "t.xlsx").frame.rows() == [
        ("1920-01-01 10:00:00", "6:00:00", 1.5),
        ("1920-01-02 10:00:00", "12:00:00", 2.5),
    ]


@pytest.mark.parametrize("count", [2, 20])
def test_new_rows_get_the_question_about_totals(tmp_path, count):
    rows = [(f"u{i}", x) for i, x in enumerate(WEIGHTS)]
    run_json("region", write(tmp_path / "old", [("unit", "x"), *rows]), "--out", tmp_path / "r")
    total = ("Total", f"{sum(map(float, WEIGHTS[:count])):.3f}")
    new = write(tmp_path / "new", [("unit", "x"), total, *rows[:count]])
    for command in ("apply", "monitor"):
        asked = run(command, tmp_path / "r", new)
        assert asked.exit_code == 2 and "--summary-rows drop" in asked.output
    kept = run_json("apply", tmp_path / "r", new, "--summary-rows", "keep")
    assert kept["inside"] == [False] + [True] * count
    printed = run("apply", tmp_path / "r", new, "--summary-rows", "drop").stdout
    answered = [tuple(line.split(",")[:3]) for line in printed.splitlines()[1:]]
    assert answered == [(*row, "true") for row in rows[:count]]
