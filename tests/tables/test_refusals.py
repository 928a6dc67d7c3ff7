"""What is ambiguous or damaged gets a message that names the place and the remedy."""

import io

import numpy as np
import pytest
import xlsxwriter
from scipy.io import savemat

from riskcert import RiskcertError
from riskcert.cli.spelling import as_flag
from riskcert.errors import FileError, FileQuestion, Option
from riskcert.tables import read_table, reading

ROWS = "".join(f"{i}.5,{i % 7}\n" for i in range(100))
NOTES = "".join(f"{i},fine\n" for i in range(100))


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "t").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / "t", **options)

    return read


@pytest.mark.parametrize(
    ("text", "message", "remedy", "rows"),
    [
        ("id,2020,2021\n1,2.5,3\n2,4,5\n", "row 1: is this a header", {"header": True}, 2),
        ("land,2020,2021\nFR,2.5,3\nDE,4,5\n", "row 1: is this a header", {"header": True}, 2),
        ("0,1,2\n" + ".5,.25,.75\n" * 10, "row 1.*number the columns", {"header": False}, 11),
        ("a,b\nc,d\ne,f\n", "every column holds text", {"header": True}, 2),
        ("x\n1,5\n2,25\n", "one number or two", {"decimal": ","}, 2),
        ("x;y\n1.200;2\n950;4\n", "column 'x': '1.200'", {"decimal": ","}, 2),
        ("x;y\n1,500;2\n3,250;4\n", "line 2, column 'x'", {"decimal": ","}, 2),
        (f"x,y\n{ROWS}oops,1\n", "line 102, column 'x': 'oops'", {"missing": ["oops"]}, 101),
        (f"x,y\n{ROWS}inf,1\n", "line 102, column 'x'.*not finite", {"missing": ["inf"]}, 101),
        ("x,doors\n1,2\n2,4\n3,5+\n", "line 4, column 'doors'", {"text": ["doors"]}, 3),
        ("x,y\n1,$5.25\n2,$6.50\n", "line 2, column 'y'", {"exclude": ["y"]}, 2),
        (f"x,y\nERR,m\n{ROWS}", "line 2, column 'x': 'ERR'", {"skip_rows": 2}, 100),
        ("x\n(1.5)\n2\n3\n", r"line 2, column 'x': '\(1.5\)'", {"text": ["x"]}, 3),
        (f"#DIV/0!,#DIV/0!\n{ROWS}", "line 1, column 'column_1'", {"missing": ["#DIV/0!"]}, 101),
        ("about 2.5\n1.5\n3.5\n", "row 1.*holds a number", {"header": True}, 2),
        ("0,1\n3,2\n6,1.5\n", "row 1.*number the columns", {"header": True}, 2),
        ("400,410\n" + ".5,.25\n" * 10, "row 1.*number the columns", {"header": True}, 10),
        ("x\ty\n1.200\t2\n950\t4\n", "column 'x': '1.200'", {"decimal": ","}, 2),
        (f"x,y\n{ROWS}5000,295\n", "line 102 looks like.*totals", {"summary_rows": "drop"}, 100),
        (f"x,y\n{NOTES}7,Total\n", "line 102 looks like.*totals", {"summary_rows": "keep"}, 101),
        (f"Rig,4\n{ROWS}", "row 1: is this a header", {"skip_rows": 1}, 100),
        ('{"a": [1], "b": [1, 2]}', "differ in length", {"sheet": "b"}, 2),
        (f"x,y\n{ROWS}Source: us\n", "line 102 has 1 cell", {"skip_footer": 1}, 100),
    ],
    ids=lambda value: value[:14] if isinstance(value, str) else None,
)
def test_the_named_option_settles_an_ambiguity(read, text, message, remedy, rows):
    with pytest.raises(FileQuestion, match=message) as asked:
        read(text)
    ((name, value),) = remedy.items()
    offered = [answer.use for answer in asked.value.answers]
    assert Option(name, value) in offered or Option(name) in offered
    assert "--" not in str(asked.value)
    assert len(read(text, **remedy)) == rows


def test_a_missing_name_gets_a_question_only_where_no_header_was_read(read):
    with pytest.raises(FileQuestion) as asked:
        read(ROWS).find("x")
    assert (asked.value.option, asked.value.choices) == ("header", (True,))
    with pytest.raises(FileError) as refused:
        read(f"a,b\n{ROWS}").find("x")
    assert not isinstance(refused.value, FileQuestion)


@pytest.mark.parametrize("cell", ["\x1b[2Jlost", "lost" * 500])
def test_an_answer_holds_no_cell_that_is_unfit_to_print(read, cell):
    with pytest.raises(FileQuestion) as asked:
        read(f"x,y\n{ROWS}{cell},1\n")
    assert asked.value.answers[0].use == Option("missing")


def test_each_front_end_words_the_option_in_a_note(read):
    table = read(f"Größe,Höhe\n{ROWS}".encode("cp1252"))
    assert table.notes == ("Decoded as cp1252; encoding= names another.",)
    assert table.summary(as_flag).endswith("Decoded as cp1252; --encoding names another.")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        (" \n,,\n", "has no rows"),
        ("x,y\n", "a header, but no rows"),
        (f"{ROWS}1,2,3\n", "line 101 has 3 cells"),
        (f"{ROWS}1\n{ROWS}", "line 101 has 1 cell"),
        (f"{ROWS}1", "line 101 has 1 cell"),
        (f'x,y\n{NOTES}1,"open\n{NOTES}', "line 102 has a stray quote"),
        (f'x,y\n{NOTES}1,"open\n{NOTES}2,close"\n', "line 102 has a stray quote.*swallow"),
        (f"x,y\n1,oops\n{ROWS}", "line 2, column 'y'"),
        (f"1.5,oops\n{ROWS}", "row 1: is this a header or data"),
        ("1," * 50_001 + "\n", "the limit is 50,000"),
        (f"x,ä\n{ROWS * 1600}".encode() + b"1,\xe4\n", "line 160002 is not UTF-8"),
        (bytes(range(256)) * 4, "is not text"),
        (b"\x1f\x8b\x08\x00", "is compressed"),
        (b"PK\x03\x04broken", "as an xlsx file"),
        (b"PAR1\x15broken", "as a Parquet file"),
        (b"\x93NUMPYbroken", "as an npy file"),
        (b"MATLAB 5.0 MAT-file broken", "as a mat file"),
    ],
    ids=lambda value: repr(value[-14:]),
)
def test_damage_is_named(read, content, message):
    with pytest.raises(FileError, match=message):
        read(content)


@pytest.mark.parametrize("end", ['1,"', '1,"\n', '"'])
def test_a_file_cut_off_after_a_quote_gets_one_message(read, capfd, end):
    with pytest.raises(FileError, match="line 101 has a stray quote"):
        read(ROWS + end)
    assert not capfd.readouterr().err


def test_inch_marks_swallow_no_rows(read):
    table = read(f'x,y\n{NOTES}1,5" pipe\n{NOTES}2,6" pipe\n')
    assert len(table) == 202


def test_numbers_name_the_cell_that_is_not_one(read):
    table = read("x,y,z\n1,2,a\n\n3,,b\n")
    with pytest.raises(FileError, match="line 4, column 'y': the value is missing"):
        table.numbers(["x", "y"])
    with pytest.raises(FileError, match="line 2, column 'z': 'a' is not a number"):
        table.numbers(allow_missing=True)
    with pytest.raises(FileError, match=r"no column 'w'\. Its columns are x, y, z"):
        table.labels("w")
    np.testing.assert_array_equal(table.numbers("xy", allow_missing=True), [[1, 2], [3, np.nan]])


def test_several_sheets_or_variables_need_a_name(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("May").write_column(0, 0, [1, 2])
        book.add_worksheet("June").write_column(0, 0, [3, 4])
    savemat(tmp_path / "t.mat", {"May": [1, 2], "June": [3, 4]})
    for path in tmp_path.iterdir():
        with pytest.raises(FileQuestion, match=r"Which .* holds the table") as asked:
            read_table(path)
        assert (asked.value.option, asked.value.choices) == ("sheet", ("May", "June"))
        assert read_table(path, sheet="june").numbers().tolist() == [[3], [4]]


def test_a_decoder_that_crashes_takes_nothing_with_it(read, capfd):
    savemat(file := io.BytesIO(), {"z": np.eye(3)})
    content = bytearray(file.getvalue())
    content[176] = 0  # The type of the cells, which SciPy looks up without a check.
    with pytest.raises(FileError, match="as a mat file"):
        read(bytes(content))
    assert not capfd.readouterr().err


def test_pickles_are_not_loaded(tmp_path):
    np.save(tmp_path / "t.npy", np.array([{}, {}]))
    with pytest.raises(FileError, match="allow_pickle"):
        read_table(tmp_path / "t.npy")


def test_large_files_are_refused_before_they_are_loaded(tmp_path, read):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(reading.MAX_BYTES + 1)
    with pytest.raises(FileError, match="larger than the limit"):
        read_table(tmp_path / "huge.csv")
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, 1)
        sheet.write(1_000_000, 16_000, 1)
    with pytest.raises(FileError, match="spans 1,000,001 rows and 16,001 columns"):
        read_table(tmp_path / "far.xlsx")


@pytest.mark.parametrize(
    "options",
    [{"delimiter": "ab"}, {"delimiter": '"'}, {"encoding": "hex"}, {"skip_rows": -1}, {"x": 1}],
)
def test_bad_options(read, options):
    with pytest.raises(RiskcertError):
        read("1,2\n", **options)
