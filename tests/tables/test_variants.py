"""A file as people save it gives the values of the clean one, bit for bit."""

import csv
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from riskcert.samples import as_samples
from riskcert.tables import read_table

NAMES = ["Länge", "count", "site", "force"]


def make_rows(count):
    rng = np.random.default_rng(count)
    sites = ["Zoë", "Smith, J", 'the "old" one', "a;b"]
    return [
        [float(f"{rng.normal() * 10.0 ** rng.integers(-12, 4):.15g}"), 3 * i % 7, sites[i % 4], f]
        for i, f in enumerate(np.round(rng.uniform(1, 5000, count), 2).tolist())
    ]


def as_text(rows, delimiter=",", number=repr, **dialect):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=delimiter, **{"lineterminator": "\n", **dialect})
    writer.writerows([cell if isinstance(cell, str) else number(cell) for cell in r] for r in rows)
    return file.getvalue()


def comma(number):
    return repr(number).replace(".", ",")


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


VARIANTS = {
    "clean": lambda rows: as_text([NAMES, *rows]),
    "tabs": lambda rows: as_text([NAMES, *rows], "\t"),
    "bars": lambda rows: as_text([NAMES, *rows], "|"),
    "semicolons": lambda rows: as_text([NAMES, *rows], ";"),
    "decimal commas": lambda rows: as_text([NAMES, *rows], ";", comma),
    "quoted decimal commas": lambda rows: as_text([NAMES, *rows], ",", comma),
    "thousands commas": lambda rows: as_text([NAMES, *rows], ",", "{:,}".format),
    "thousands points": lambda rows: as_text([NAMES, *rows], ";", german),
    "typeset minus": lambda rows: as_text([NAMES, *rows]).replace("-", "−"),
    "exponents": lambda rows: as_text([NAMES, *rows], ",", "{:.17e}".format),
    "all quoted": lambda rows: as_text([NAMES, *rows], quoting=csv.QUOTE_ALL),
    "CRLF": lambda rows: as_text([NAMES, *rows], lineterminator="\r\n"),
    "CR": lambda rows: as_text([NAMES, *rows], lineterminator="\r"),
    "no last line end": lambda rows: as_text([NAMES, *rows]).rstrip(),
    "BOM": lambda rows: as_text([NAMES, *rows]).encode("utf-8-sig"),
    "Windows-1252": lambda rows: as_text([NAMES, *rows]).encode("cp1252"),
    "UTF-16": lambda rows: as_text([NAMES, *rows], "\t").encode("utf-16"),
    "UTF-16 without a mark": lambda rows: as_text([NAMES, *rows]).encode("utf-16-be"),
    "separate accents": lambda rows: as_text([NAMES, *rows]).replace("ë", "e\u0308"),
    "no header": as_text,
    "title": lambda rows: "Rig 4, March\n\n" + as_text([NAMES, *rows]),
    "title, no header": lambda rows: "Rig 4\n" + as_text(rows),
    "padded title": lambda rows: "Rig;;;\nRows;9;;\n;;;\n" + as_text([NAMES, *rows], ";", comma),
    "export details": lambda rows: "2024\nBy,Al,on,1.5\n\n" + as_text([NAMES, *rows]),
    "units": lambda rows: as_text([NAMES, ["mm", "[1/h]", "", "kN/m²"], *rows]),
    "comments": lambda rows: "# Rig 4\n# By,Al,on,May\n" + as_text([NAMES, *rows]),
    "joined index": lambda rows: as_text(
        [["", *NAMES], *([i % 4, *r] for i, r in enumerate(rows))]
    ),
    "sep line": lambda rows: "sep=;\n" + as_text([NAMES, *rows], ";"),
    "empty rows": lambda rows: as_text(
        [[], NAMES, [], *rows[:-2], [""] * 4, [" "], *rows[-2:], []]
    ),
    "empty column": lambda rows: as_text([[*row, ""] for row in [NAMES, *rows]]),
    "padded cells": lambda rows: as_text([NAMES, *rows], ",", " {!r} ".format),
    "spaced": lambda rows: as_text([NAMES, *rows], "\t", quoting=1).replace("\t", ", "),
    "row index": lambda rows: as_text([["", *NAMES], *([i, *row] for i, row in enumerate(rows))]),
}


def read(tmp_path, content, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, **options)


def assert_holds(table, rows):
    assert table.frame.rows() == list(map(tuple, rows))
    assert table.frame.dtypes == [pl.Float64, pl.Int64, pl.String, pl.Float64]
    assert table.columns == NAMES or not table.has_header


# Short files are read strictly, and long ones by Polars.
@pytest.mark.parametrize("count", [9, 150])
@pytest.mark.parametrize("variant", VARIANTS)
def test_text_variants(tmp_path, variant, count):
    rows = make_rows(count)
    assert_holds(read(tmp_path, VARIANTS[variant](rows)), rows)


def test_a_workbook_keeps_every_digit(tmp_path):
    rows = make_rows(80)
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("unused")
        book.add_worksheet("Read me").write(0, 0, "Measured on rig 4")
        sheet = book.add_worksheet()
        sheet.write(1, 1, "Rig 4")
        for i, row in enumerate([NAMES, *rows[:5], [], *rows[5:]]):
            sheet.write_row(3 + i, 1, row)
    table = read_table(tmp_path / "t.xlsx")
    assert_holds(table, rows)
    assert table.place(5) == "row 11"


@pytest.mark.parametrize("typed_in", ["2,500", "2,5"])
def test_a_decimal_comma_in_text_leaves_a_workbook_s_numbers_alone(tmp_path, typed_in):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet().write_column(0, 0, [1.234, typed_in, "1.000,5", 7.125])
        (lists := book.add_worksheet()).write(0, 0, "hidden")
        lists.hide()
    assert read_table(tmp_path / "t.xlsx").numbers().ravel().tolist() == [1.234, 2.5, 1000.5, 7.125]


@pytest.mark.parametrize(("value", "rows"), [("#DIV/0!", 3), ("", 3), (" ", 2)])
def test_a_row_of_failed_formulas_is_not_an_empty_row(tmp_path, value, rows):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 1, ["x", 1, None, None, 2])
        sheet.write_formula(2, 1, "=1/0", None, value)
    table = read_table(tmp_path / "t.xlsx")
    assert (table.columns, len(table)) == (["x"], rows)


@pytest.mark.parametrize("index", [True, False])
def test_the_numbers_that_pandas_gives_as_names_are_no_sample(tmp_path, index):
    rows = [(3, 2.0), (6, 1.0), (2, 3.5)]
    assert read(tmp_path, pd.DataFrame(rows).to_csv(index=index)).frame.rows() == rows


def test_a_mark_for_missing_cells_is_not_a_name(tmp_path):
    assert len(read(tmp_path, "lost,lost\n1,2\n3,4\n", missing=["lost"])) == 3


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_late_accent_decides_the_encoding(tmp_path, encoding):
    text = "x,site\n" + "1,Bern\n" * 50_000 + "2,Zürich\n"
    assert read(tmp_path, text.encode(encoding)).frame.row(-1) == (2, "Zürich")


def test_parquet(tmp_path):
    rows = make_rows(30)
    frame = pl.DataFrame(rows, schema=NAMES, orient="row")
    frame.cast({"count": pl.UInt8, "site": pl.Categorical}).write_parquet(tmp_path / "t.data")
    assert_holds(read_table(tmp_path / "t.data"), rows)


@pytest.mark.parametrize("width", [1, 3])
def test_every_format_of_a_matrix_has_one_fingerprint(tmp_path, width):
    values = np.random.default_rng(0).normal(size=(70, width))
    np.save(tmp_path / "a.npy", np.asfortranarray(values.squeeze(), ">f8"))
    savemat(tmp_path / "b.mat", {"z": values.squeeze(), "note": "text"})
    np.savetxt(tmp_path / "c.txt", values)
    np.savetxt(tmp_path / "d.txt", values, "%28.18e", header="made by hand, in 2024")
    np.savetxt(tmp_path / "e.csv", values, delimiter=",", header=",".join("abc"[:width]))
    pd.DataFrame(values, index=range(70, 0, -1)).to_csv(tmp_path / "g.csv")
    pd.DataFrame(values, np.arange(70) ** 2, list("abc"[:width])).to_parquet(tmp_path / "h.parquet")
    (tmp_path / "f.csv").write_text(
        as_text([["a", "b", "c"][:width], *values.tolist()], ";", comma)
    )
    for path in tmp_path.iterdir():
        numbers = read_table(path).numbers()
        assert as_samples(numbers).fingerprint == as_samples(values).fingerprint, path.name


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=3))
def test_floats_are_read_exactly(tmp_path_factory, values):
    rows = [[0.5, *values], [0.25, *values]] * 35
    for text in (as_text(rows), as_text(rows[:2]), as_text(rows, ";", comma)):
        assert read(tmp_path_factory.getbasetemp(), text).numbers()[1].tolist() == rows[1]


def test_a_late_fraction_is_not_rounded(tmp_path):
    table = read(tmp_path, "1,2\n3,4\n" * 15_000 + "1.6,2\n")
    assert table.frame.row(-1) == (1.6, 2)
    assert len(table) == 30_001


def test_a_late_decimal_comma(tmp_path):
    assert read(tmp_path, "1;2\n3;4\n" * 50 + "1,6;2\n").frame.row(-1) == (1.6, 2)


def test_one_column_is_not_split(tmp_path):
    table = read(tmp_path, "name\n" + "John Smith\nbanana\n" * 3)
    assert table.frame.to_dict(as_series=False) == {"name": ["John Smith", "banana"] * 3}


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("1\n2\n3\n4\n10\n", 5),
        ("0,1\n1,1\n0,0\n", 3),
        ("0\n1.5\n2\n", 3),
        ("# Rig 4\n# load\n1\n2\n", 2),
        ("x,y\n-,-\n1,2\n3,4\n", 2),
        ("sep=,\nx\n1\n2\n", 2),
        ("kind,x\nA,\nB,2\nC,3\n", 3),
        ("Rig 4, March\n\nA,V\n1,2\n3,4\n", 2),
        ("Exported,2024-03-01\nx,y\n1,2\n3,4\n", 2),
        ("1,\n2,3\n4,5\n", 3),
        ("Bob,,\nAl,1,2\nCy,3,4\n", 3),
        ("name,x,y\nBob,,\n\nAl,NA,NA\nCy,3,4\nDi,5,6\n", 4),
        ("Demand\n\n3,2\n6,1\n", 2),
        ("x y kind\n1 2 a\n3 4 b\n", 2),
    ],
)
def test_no_row_of_data_is_taken_for_something_else(tmp_path, text, rows):
    assert len(read(tmp_path, text)) == rows


def test_short_and_long_files_trim_alike(tmp_path):
    short, long = (read(tmp_path, "x,y\n" + "1,\u2003\x1ca\n" * count) for count in (2, 70))
    assert short.frame.row(0) == long.frame.row(0) == (1, "\x1ca")


@pytest.mark.parametrize("header", ["", "column_0,column_1\n", "column_1,column_2\n"])
def test_distinct_whole_numbers_are_not_always_a_row_index(tmp_path, header):
    assert read(tmp_path, f"{header}1,5\n2,7\n").frame.rows() == [(1, 5), (2, 7)]


def test_minus_zero_is_zero(tmp_path):
    assert not np.signbit(read(tmp_path, "-0.00\n0.5\n").numbers()).any()


@pytest.mark.parametrize("repeats", [1, 30])
def test_cells_keep_their_meaning(tmp_path, repeats):
    rows = "007,12345678901234567,NA,NA,TRUE,<=50K\n8,12345678901234568,FR,1.5,False,>50K\n" * 2
    table = read(tmp_path, "zip,id,land,x,ok,pay\n" + rows * repeats)
    assert table.frame.head(2).rows() == [
        ("007", "12345678901234567", "NA", None, "true", "<=50K"),
        ("8", "12345678901234568", "FR", 1.5, "false", ">50K"),
    ]


def test_a_line_break_in_a_cell_keeps_the_line_numbers(tmp_path):
    table = read(tmp_path, 'x,note\n1,"two\nlines"\n' + "2,plain\n" * 70)
    assert table.frame.row(0) == (1, "two\nlines")
    assert (len(table), table.place(1)) == (71, "line 4")


def test_the_summary_says_what_was_read_and_what_was_not(tmp_path):
    table = read(tmp_path, "Rig 4\n\nx,site\n1,a\n\n2,b\n")
    assert table.summary().replace(table.name, "FILE") == (
        "Read 2 rows and 2 columns (x, site) from FILE. Read as text: site. Skipped the title "
        "above the table, down to row 1. Passed over 1 line on which no row starts."
    )


def test_columns_are_found_in_any_spelling_and_options_replay(tmp_path):
    text = "Flow Rate ,^x$,*,id\n1,2,3,4\n-999,6,7,8\n"
    table = read(tmp_path, text, columns=["*", "flow_rate", "4"], text=["ID"], missing=["-999"])
    assert table.frame.to_dict(as_series=False) == {
        "* ": [3, 7],
        "Flow Rate": [1, None],
        "id": ["4", "8"],
    }
    assert table.find("1") == "Flow Rate"
    assert read(tmp_path, text, **table.options).frame.equals(table.frame)
