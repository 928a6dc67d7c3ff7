"""The layouts that instruments and programs export give the values and names of a clean file."""

import json

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from riskcert.errors import FileError
from riskcert.tables import converted, read_raw, read_table

NAMES = ["flow", "p", "temp"]
VALUES = np.random.default_rng(0).normal([40, 6, 60], [3, 0.3, 4], (90, 3)).round(3)
FRAME = pd.DataFrame(VALUES, columns=NAMES)


def body(row="{0},{1},{2}"):
    return "".join(
        row.format(*cells, i=i + 1, time=f"2024-03-01 {i // 60:02}:{i % 60:02}:00") + "\n"
        for i, cells in enumerate(VALUES.tolist())
    )


def facts(line, count=150):
    return "".join(line.format(i) + "\n" for i in range(count))


SPACED, TABBED = body("{0:9.3f}{1:9.3f}{2:9.3f}"), body("{0}\t{1}\t{2}")
LAYOUTS = {
    "names, units, remarks": "flow,p,temp\nl/s,bar,Deg C\n,outlet,wall\n" + body(),
    "one remark": "flow,p,temp\nl/s,bar,K\n,,calibrated\n" + body(),
    "units first": "kg/s,bar,°C\nflow,p,temp\n" + body(),
    "no unit": "flow,p,temp\n[m/s],[1],[-]\n" + body(),
    "types": "flow,p,temp\nfloat,float,float\n" + body(),
    "group above names": "pump,pump,tank\nflow,p,temp\n" + body(),
    "merged cells above": ",pump,,tank\nid,flow,p,temp\n" + body("S{i},{0},{1},{2}"),
    "labelled units": "id,flow,p,temp\nUnit,l/s,bar,K\n" + body("S{i},{0},{1},{2}"),
    "logger": '"TOA5","Stn","CR6","123","Std.05","CPU:a","43","T10"\n'
    '"TIMESTAMP","RECORD","flow","p","temp"\n"TS","RN","l/s","bar","Deg C"\n'
    '"","","Avg","Avg","Avg"\n' + body('"{time}",{i},{0},{1},{2}'),
    "buoy": "#flow p  temp\n#m/s  hPa degC\n" + SPACED,
    "savetxt": "# flow p temp\n" + SPACED,
    "savetxt, commas": "# flow p temp\n" + body(),
    "savetxt, tabs": "# flow p temp\n" + TABBED,
    "commas over spaces": "# flow, p, temp\n" + SPACED,
    "comments, then names": "# my nice data\n# rate: 10 Hz\n#\n# flow p temp\n#-----\n" + SPACED,
    "comments, then plain names": "# my nice data\nflow p temp\n" + SPACED,
    "comment under names": "flow,p,temp\n# second day\n" + body(),
    "comment among rows": "flow,p,temp\n" + body().replace("\n", "\n# paused\n", 1) + "# end\n",
    "per cent": "% Model: pipe.mph\n% Nodes: 90\n% flow   p   temp\n" + SPACED,
    "per cent, commas": "% Model,pipe\n%flow,p,temp\n" + body(),
    "slashes": "// rig 4\n// flow;p;temp\n" + body("{0};{1};{2}").replace(".", ","),
    "hash and tab": "#\tflow\tp\ttemp\n" + TABBED,
    "hash as a name": "#,flow,p,temp\n" + body("{i},{0},{1},{2}"),
    "underlined": "  flow  p  temp\n ----- --- -----\n" + SPACED,
    "Markdown": "| flow | p | temp |\n|---|---|---|\n" + body("| {0} | {1} | {2} |"),
    "R": '"flow" "p" "temp"\n' + body('"{i}" {0} {1} {2}'),
    "R, names of rows": '"flow" "p" "temp"\n' + body('"car {i}" {0} {1} {2}'),
    "R, tabs": "flow\tp\ttemp\n" + body("{i}\t{0}\t{1}\t{2}"),
    "R, commas": '"flow","p","temp"\n' + body('"{i}",{0},{1},{2}'),
    "printed frame": FRAME.to_string(),
    "frame without index label": FRAME.to_csv(index_label=False),
    "frame with two levels": pd.concat({"rig": FRAME}, axis=1).to_csv(),
    "oscilloscope": "X,flow,p,temp,Start,Increment,\nSequence,Volt,Volt,Volt,-6e-03,1e-05\n"
    + body("{i},{0},{1},{2},"),
    "a name more": "flow,p,temp,Comment\n" + body(),
    "a name more, once used": "flow,p,temp,Comment\n" + body().replace("\n", ",start\n", 1),
    "delimiter after names": "flow,p,temp,\n" + body(),
    "delimiter after rows": "flow,p,temp\n" + body("{0},{1},{2},"),
    "delimiter before rows": "flow\tp\ttemp\n" + body("\t{0}\t{1}\t{2}"),
    "measurement file": "Measurement\t\nSeparator\tTab\nDate\t2024/03/01\n***End***\t\n\t\n"
    "Channels\t3\t\t\t\nSamples\t90\t90\t90\t\nUnit\tVolts\tVolts\tVolts\t\n"
    "X0\t0.0E+0\t0.0E+0\t0.0E+0\t\n***End***\t\t\t\t\nX_Value\tflow\tp\ttemp\tComment\n"
    + body("\t{0}\t{1}\t{2}"),
    "long facts": facts("Param {0},{0}.5") + "flow,p,temp\n" + body(),
    "long facts, padded": facts("Param {0},{0}.5,") + ",,\nflow,p,temp\n" + body(),
    "long facts, spaces": facts("Gain {0}: 1.5, set") + "[Data]\nflow p temp\n" + SPACED,
    "long facts, keys": facts("key{0}={0}", 2000) + "flow\tp\ttemp\n" + TABBED,
    "long comments": facts("# {0} 2 3") + "# flow p temp\n" + SPACED,
    "facts as wide as rows": "Station,Bern,CH\nPlace,46.9,7.4\nflow,p,temp\n" + body(),
    "facts above labels": "Range,0,100\nid,flow,p,temp\n" + body("S{i},{0},{1},{2}"),
    "some doubled tabs": "flow\tp\ttemp\n" + TABBED.replace("\t", "\t\t", 5),
    "tabs that align": "flow\t\tp\ttemp\n" + TABBED.replace("1\t", "1\t\t"),
    "all tabs doubled": "flow\tp\ttemp\n" + body("{0}\t\t{1}\t\t{2}"),
    "Fortran": " flow p temp\n" + body(" {0:.6E} {1:.6E} {2:.6E}").replace("E", "D"),
    "Fortran, commas": "flow,p,temp\n" + body("{0:.6e},{1},{2}").replace("e", "d"),
    "spaces and decimal commas": "flow p temp\n"
    + body("{0:.4f} {1:.4f} {2:.4f}").replace(".", ","),
    "spaces and dates": "Log\ndate time flow p temp\n" + body("{time} {0} {1} {2}"),
    "double-spaced": ("flow,p,temp\nl/s,bar,K\n" + body()).replace("\n", "\n\n"),
    "joined files": "flow,p,temp\n" + body().replace("\n", "\nflow,p,temp\n", 2),
    "tabs and spaces": "flow p\ttemp\n" + body("{0} {1}\t{2}"),
    "end of file mark": "flow,p,temp\n" + body() + "# EOF\n",
}


@pytest.fixture
def file(tmp_path):
    def file(text, encoding="utf-8"):
        (tmp_path / "t.txt").write_text(text, encoding=encoding)
        return tmp_path / "t.txt"

    return file


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(file, layout):
    path = file(LAYOUTS[layout])
    table = read_table(path)
    assert [name for name in table.numeric_columns if name not in ("RECORD", "X", "#")] == NAMES
    np.testing.assert_array_equal(table.numbers(NAMES), VALUES)
    again = converted(read_raw(path, **table.settled), NAMES)
    np.testing.assert_array_equal(again.numbers(), VALUES)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("# flow (l/s) p (bar) temp (K)\n" + SPACED, ["flow (l/s)", "p (bar)", "temp (K)"]),
        ("Flow rate   Inlet p   Temp\n" + SPACED, ["Flow rate", "Inlet p", "Temp"]),
        ("% fat,% protein\n" + body("{0},{1}"), ["% fat", "% protein"]),
        ("% fat\n" + body("{0}"), ["% fat"]),
        ("%RH,p,temp\n" + body(), ["%RH", "p", "temp"]),
        ("Rig 4, March, by Al, ok\nA,V,W\n" + body(), ["A", "V", "W"]),
        ("Rows,90\nOperator,Al\nflow,p\n" + body("{0},{1}"), ["flow", "p"]),
        ("flow,p\nl/s,bar\n,wall\n" + body("{0},{1}"), ["flow", "p"]),
        ('"flow"\n' + body('"{i}" {0}'), ["flow"]),
        ("Load\nkN\n" + body("{0}"), ["Load"]),
        (facts("Key {0}: 3") + "load\n" + body("{0}"), ["load"]),
        ("x-axis,1,2\nsecond,Volt,Volt\n" + body(), ["x-axis", "1", "2"]),
        ("in,in,out\nflow,p,p\n" + body(), ["in flow", "in p", "out p"]),
        ("# flow\n" + body("{0}"), ["flow"]),
    ],
    ids=lambda value: value[:14] if isinstance(value, str) else None,
)
def test_names(file, text, names):
    table = read_table(file(text))
    assert table.columns == names
    np.testing.assert_array_equal(table.numbers(), VALUES[:, : len(names)])


@pytest.mark.parametrize(
    "text",
    [
        "id,flow,p\nS0,absent,lost\n" + body("S{i},{0},{1}"),
        "id,flow,p\nPilot,pending,not run\n" + body("S{i},{0},{1}"),
        "id,flow,p\nUnit,l/s,bar\nPilot,pending,not run\n" + body("S{i},{0},{1}"),
        "flow,p\npending,not run\n" + body("{0},{1}"),
        "flow,p\nn.d.,<LOD\n" + body("{0},{1}"),
        "flow,p,site\nlost,off,Bern\n" + body("{0},{1},Bern"),
        "flow,p\n" + body(),
        "time,flow\n" + body("{i},{0},{1}"),
        "Flow rate p temp\n" + SPACED,
        "flow,p,temp\n" + body() + "\nStatistic,Value\n" + facts("stat {0},1.5", 12),
        "flow,p,temp\n" + "1,2,3\n" * 8 + "\nStatistic,Value\n" + facts("stat {0},1.5", 22),
    ],
    ids=lambda text: text[:20],
)
def test_what_may_be_a_sample_or_a_shifted_name_is_not_guessed(file, text):
    with pytest.raises(FileError, match="line"):
        read_table(file(text))


def test_directives_are_a_title(file):
    lines = "@relation rig\n@attribute kind {a, b, c}\n@inputs flow, p, temp\n@data\n"
    np.testing.assert_array_equal(read_table(file(lines + body())).numbers(), VALUES)


def test_the_rows_of_a_header_can_be_counted_out(file):
    table = read_table(file("flow,p,temp\n1,m,1\n" + body()), header_rows=2)
    np.testing.assert_array_equal(table.numbers(NAMES), VALUES)


@pytest.mark.parametrize("cells", ["1.684\n590\n2.933\n", "1.684\n2.933\n" * 40 + "590\n"])
def test_thousands_points_in_one_column_get_the_question(file, cells):
    with pytest.raises(FileError, match=r"'1\.684' has a decimal or a thousands point"):
        read_table(file(f"Last\n{cells}"))
    assert read_table(file(f"Last\n{cells}"), decimal=",").numbers()[0] == 1684


@pytest.mark.parametrize(
    ("encoding", "names", "site"),
    [
        ("cp1250", ["Průtok", "Místo"], "Plzeň"),
        ("cp1251", ["Расход", "Город"], "Москва"),
        ("shift_jis", ["流量", "場所"], "東京"),
    ],
)
def test_code_pages(file, encoding, names, site):
    text = ",".join(names) + "\n" + body("{0}," + site)
    table = read_table(file(text, encoding), encoding=encoding)
    assert (table.columns, table.frame[0, 1]) == (names, site)
    for saved_as in (encoding, "utf-8"):
        assert read_raw(file(f"x,y\n1,{site[-1]}\n", saved_as), **table.settled).frame[0, 1] in site


@pytest.mark.parametrize("header", ["Größe,Höhe", "año,región", "Price (£),µg/m³", "à,²", "‰,€"])
def test_windows_1252_in_the_header_alone(file, header):
    rows = "".join(f"{a:.3f},{b:.2f}\n" for a, b in np.random.default_rng(0).random((300, 2)))
    assert read_table(file(f"{header}\n{rows}", "cp1252")).columns == header.split(",")


def test_a_workbook_keeps_long_codes_and_durations(tmp_path):
    codes = [f"894410000000000000{i}" for i in range(3)]
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["sim", "ran", "day", "x"])
        sheet.write_column(1, 0, codes)
        sheet.write_column(1, 1, [1.2, 0.3, 70], book.add_format({"num_format": "[h]:mm"}))
        sheet.write_column(1, 2, [100, 101, 102], book.add_format({"num_format": "yyyy-mm-dd"}))
        sheet.write_column(1, 3, [2e19, 1.5, 3])
    assert read_table(tmp_path / "t.xlsx").frame.to_dict(as_series=False) == {
        "sim": codes,
        "ran": ["28:48:00", "7:12:00", "1680:00:00"],
        "day": ["1900-04-09", "1900-04-10", "1900-04-11"],
        "x": [2e19, 1.5, 3],
    }


def test_a_parquet_path_is_no_pattern(tmp_path):
    FRAME.head(5).to_parquet(tmp_path / "run[1].parquet")
    FRAME.head(7).to_parquet(tmp_path / "run1.parquet")
    assert len(read_table(tmp_path / "run[1].parquet")) == 5


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (VALUES.tolist(), ["column_1", "column_2", "column_3"]),
        (VALUES[:, 0].tolist(), ["column_1"]),
        ([NAMES, *VALUES.tolist()], NAMES),
        (FRAME.to_dict("records"), NAMES),
        (FRAME.to_dict("list"), NAMES),
        ({"note": "rig 4", "scenarios": FRAME.to_dict("records")}, NAMES),
    ],
    ids=range(6),
)
@pytest.mark.parametrize("indent", [None, 2])
def test_json(file, content, names, indent):
    table = read_table(file(json.dumps(content, indent=indent)))
    assert table.columns == names
    np.testing.assert_array_equal(table.numbers(), VALUES[:, : len(names)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[1, 2], [3]]", "row 2 has 1 cell"),
        ('{"a": [1], "b": [1, 2]}', "differ in length"),
        ('{"a": [[1]], "b": [[2]]}', "Which list holds the table"),
        ('[{"a": [1]}, {"a": 2}]', r"row 1, column 'a': '\[1\]'"),
        ('[1, 2, "x", 4]', "row 3, column 'column_1': 'x'"),
        ("[[1, 2], [3", "as a JSON file"),
    ],
)
def test_json_that_is_no_table(file, text, message):
    with pytest.raises(FileError, match=message):
        read_table(file(text))


@pytest.mark.parametrize("delimiter", [",", "\t", " "])
@pytest.mark.parametrize(
    "first", ["#DIV/0!,2.5,3.5", "#N/A,#N/A,#N/A", "#NV,2.5,3.5", "#VALUE!,#REF!,#REF!", "!x,1,2"]
)
def test_a_first_row_that_starts_like_a_comment_is_a_row(tmp_path, first, delimiter):
    (tmp_path / "t.csv").write_text(f"flow,p,temp\n{first}\n{body()}".replace(",", delimiter))
    table = read_raw(tmp_path / "t.csv")
    assert (len(table), table.frame["flow"][0]) == (len(VALUES) + 1, first.partition(",")[0])


@pytest.mark.parametrize("header", ["tag,flow,p\n", ""])
def test_every_row_may_start_like_a_comment(tmp_path, header):
    (tmp_path / "t.csv").write_text(header + body("#A{i},{0},{1}"))
    table = read_table(tmp_path / "t.csv")
    np.testing.assert_array_equal(table.numbers(table.columns[1:]), VALUES[:, :2])


def test_a_spreadsheet_error_is_not_the_unit_of_a_single_column(tmp_path):
    (tmp_path / "t.csv").write_text("flow\n#NV\n" + body("{0}"))
    assert len(read_raw(tmp_path / "t.csv")) == len(VALUES) + 1
