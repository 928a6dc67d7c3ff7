"""A private run's files: records, applying its rule, and drafting and checking its schema."""

import csv
import io
import shutil
import tomllib
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from riskcert.errors import FileError
from riskcert.private import Ledger, Rule, choice
from riskcert.private.rules import FileFormat
from riskcert.private.schema import Schema
from tests.private.conftest import system as system
from tests.support import run, run_json

EXAMPLES = Path(__file__).parents[2] / "examples"
NOTED = (
    'target = "ill"\nclasses = [0, 1]\n[bounds]\nage = [18, 90]\n[categories]\nsmoker = [0, 1]\n'
)
AMOUNTS = 'target = "y"\nclasses = ["pass", "review"]\n[bounds]\namount = [0, 2000]\n'


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit(table, schema, *options):
    Path("t.csv").write_text(table, "utf-8")
    Path("s.toml").write_text(schema, "utf-8")
    return run_json("private", "t.csv", "--schema", "s.toml", "--epsilon", 5, *options)


@pytest.mark.parametrize(
    ("record", "declared", "rows"),
    [
        ('61,1,"seen in March\nfollow up",0\n', "", 1),
        ('61,1,"x\n' + "70,1,ok,1\n" * 9 + '",0\n', "", 1),
        ('"6\n1",1,"a,b\n\n1,0",0\n', "", 1),
        ("61,1,seen in March\nfollow up,0\n", "", 1),
        ("61,1,a,b,0\n", "", 1),
        ('61,1,"open,0\n70,1,ok,1\n70,1,"ok",1\n', "", 3),
        ('61,1,"open,0\n70,1,ok,1\n70,1,5",1\n', "line_breaks = false", 3),
        ('61,1,"open,0\n70,1,ok,1\n70,1,5",1\n', "line_breaks = true", 1),
        ('61,1,"open,0\n70,1,5",1\n', "line_breaks = false", 2),
        ('61,1,"a, b\nc, d, e",1\n', "", 1),
        ('61,1,"open,0\n70,1,5""x,1\n70,1,5",?\n', "line_breaks = false", 3),
        ('61,1,"x,1\n' + "70,1,ok,1\n" * 9 + '70,1,y",0\n', "", 1),
        ('61,1,"x,1\n' + "70,1,ok,1\n" * 9 + '70,1,y",0,one cell too many\n', "", 1),
        ('61,1,"open\n70,1,5",1\n', "line_breaks = false", 2),
    ],
)
def test_each_person_is_one_held_out_row(record, declared, rows, monkeypatch):
    released = []
    monkeypatch.setattr(choice, "private_risk", lambda *given: released.append(given) or 1.0)
    fit(f"age,smoker,note,ill\n{record}", f"{NOTED}[file]\n{declared}", "--holdout", 1 - 1e-9)
    assert sum(released[0][:2]) == rows


@given(st.lists(st.tuples(*[st.text('",\n1 ', max_size=5)] * 2), max_size=4))
def test_what_a_csv_writer_wrote_is_read_record_by_record(tmp_path_factory, notes):
    path, text = tmp_path_factory.getbasetemp() / "written.csv", io.StringIO()
    rows = [[first, 18 + at, second, at % 2] for at, (first, second) in enumerate(notes)]
    csv.writer(text).writerows([["a", "age", "b", "ill"], *rows])
    path.write_bytes(text.getvalue().encode())
    schema = Schema(target="ill", classes=[0, 1], bounds={"age": (18, 90)})
    found = schema.records(str(path), []).raw().fill_null("").rows()
    assert found == [tuple(map(str, row)) for row in rows]


CELLS = st.lists(st.sampled_from(['"', ",", "\n", "\r", " ", "50,1,x\n", "1"]), max_size=5).map(
    "".join
)


def read_rows(folder, records, line_breaks=True):
    """Return the rows that a fit would count."""
    path = folder / "neighbour.csv"
    path.write_bytes(("age,ill,note\n" + "".join(records)).encode())
    file = FileFormat(line_breaks=line_breaks)
    schema = Schema(target="ill", classes=[0, 1], bounds={"age": (18, 90)}, file=file)
    return Counter(schema._read(str(path), ["age", "ill"]).rows())


def write_record(cells):
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue()


def assert_neighbours(folder, others, added, at, line_breaks=True):
    without = read_rows(folder, others, line_breaks)
    with_it = read_rows(folder, [*others[:at], added, *others[at:]], line_breaks)
    assert without <= with_it
    assert (with_it - without).total() <= 1


@given(st.lists(st.lists(CELLS, max_size=2), min_size=1, max_size=4), st.integers(0, 3))
def test_a_written_record_of_any_width_adds_one_row_at_most(tmp_path_factory, notes, at):
    added, *others = (write_record([20 + age, 1, *cells]) for age, cells in enumerate(notes))
    assert_neighbours(tmp_path_factory.getbasetemp(), others, added, at)


@given(st.lists(CELLS, min_size=1, max_size=4), st.integers(0, 3), st.booleans())
def test_a_malformed_line_adds_one_row_at_most(tmp_path_factory, notes, at, line_breaks):
    added, *others = (note.replace("\n", "") for note in notes)
    # Where cells may span lines, that holds as long as no other line is malformed too.
    others = [write_record([40, 0, note]) if line_breaks else f"40,0,{note}\n" for note in others]
    assert_neighbours(tmp_path_factory.getbasetemp(), others, f"30,1,{added}\n", at, line_breaks)


def test_a_rule_is_applied_to_cells_as_the_fit_read_them():
    amounts = np.arange(0, 2000, 2)
    labels = np.where((amounts > 250) & (amounts < 1000), "review", "pass")
    lines = (f'00{a},"{a:,.2f}",{y}\n' for a, y in zip(amounts, labels, strict=True))
    found = fit("id,amount,y\n" + "".join(lines), AMOUNTS, "--out", "r")
    done = run("apply", "r", "t.csv")
    answered = pl.read_csv(done.stdout.encode(), infer_schema=False)
    assert (answered["prediction"] != answered["y"]).mean() < found["certificate"]["risk"] < 0.1
    assert answered.row(500) == ("001000", "1,000.00", "pass", "pass")
    assert "In 500 rows, 'amount' is not a plain number" in done.stderr


def test_a_rule_from_a_file_without_a_header_answers_others_like_it():
    dialect = '[file]\nnames = ["y", "amount"]\ndelimiter = ";"\ndecimal = ","'
    fit("pass;2,520\nreview;1500,5\n" * 200, AMOUNTS + dialect, "--out", "r")
    for table, options in [
        ("pass;1,500\n\nx;1500,5\n", ()),
        ("1,500\n1500,5\n", ()),
        ('amount,note\n1.5,"a\nb"\n1500.5,\n', ("--header", "--delimiter", ",", "--decimal", ".")),
    ]:
        found = run_json("apply", "r", "-", *options, stdin=table)
        assert found["prediction"] == ["pass", "review"]
    refused = run("apply", "r", "-", stdin="pass;1\npass;1;2\n")
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert "line 2" in refused.stderr


def test_regression_and_class_weights_from_a_schema():
    table = "a,y\n" + "".join(f"{a},{10 * (a > 50) + a % 2}\n" for a in range(100)) * 9
    bounds = "[bounds]\na = [0, 100]\n"
    found = fit(
        table, f'target = "y"\ntarget_range = [0, 12]\ntolerance = 1\n{bounds}', "--out", "r"
    )
    answered = pl.read_csv(run("apply", "r", "t.csv").stdout.encode())
    assert answered.select(pl.col("y").is_between("low", "high")).to_series().mean() > 0.97
    assert found["certificate"]["risk"] < 0.1
    assert run("verify", "r/certificate.json").exit_code == 0
    found = fit(table, f'target = "y"\nclasses = [0, 10]\nclass_weight = {{10 = 2.5}}\n{bounds}')
    assert found["certificate"]["class_weights"] == [[0, 2], [10, 5]]
    assert [label for label, _ in found["certificate"]["class_risks"]] == [0, 10]


@pytest.mark.parametrize("failing", ["cli.recipes.show", "workflows.running.write_files"])
def test_a_paid_result_is_kept_if_it_cannot_be_shown_and_shown_if_not_kept(failing, monkeypatch):
    def fail(*_):
        raise FileError("full")

    monkeypatch.setattr(f"riskcert.{failing}", fail)
    options = "--schema", EXAMPLES / "patients.toml", "--epsilon", 1, "--out", "r"
    done = run("private", EXAMPLES / "patients.csv", *options)
    assert done.exit_code == 2
    assert Rule.load("r/rule.json") if "show" in failing else "otherwise" in done.stdout


def test_a_drafted_schema_fits_its_table_and_runs():
    towns = ["Köln", 'a ""b""', "x\\y"]
    lines = (f'n{i};{i}9,5;"{towns[i % 3]}";{"ab"[i % 2]}\n' for i in range(90))
    content = "Made up\n\nname;size (m);town;y\n" + "".join(lines)
    Path("t.csv").write_bytes(content.encode("cp1252"))
    done = run("schema", "draft", "t.csv", "--target", "y", "--out", "s.toml")
    assert "never the private rows" in done.stderr
    drafted = tomllib.loads(Path("s.toml").read_text("utf-8"))
    assert drafted["classes"] == ["a", "b"]
    assert drafted["bounds"] == {"size (m)": [9, 900]}
    assert drafted["categories"] == {"town": ["Köln", 'a "b"', "x\\y"]}
    assert run_json("schema", "check", "t.csv", "--schema", "s.toml")["rows"] == 90
    shutil.copy("t.csv", "other.csv")
    assert run("private", "other.csv", "--schema", "s.toml", "--epsilon", 1).exit_code == 0
    refused = run("schema", "draft", EXAMPLES / "patients.csv", "--target", "nothing")
    assert (refused.exit_code, refused.stdout) == (2, "")


@pytest.mark.parametrize("table", ["t.csv", "./t.csv", "link.csv", "copy/t.csv", "moved.csv", "-"])
def test_a_schema_is_not_used_on_the_rows_that_it_was_drafted_from(table):
    ledger, refusals, origins = Ledger.create("l", 9), set(), set()
    options = "--schema", "s.toml", "--epsilon", 1, "--ledger", "l"
    Path("copy").mkdir()
    for extra in ("", "44,rare\n"):
        rows = "age,y\n31,well\n57,ill\n42,well\n" + extra
        for name in ("t.csv", "copy/t.csv"):
            Path(name).write_text(rows)
        run("schema", "draft", "t.csv", "--target", "y", "--out", "s.toml", "--force")
        origins.add(Schema.load("s.toml").drafted_from)
        Path("link.csv").unlink(missing_ok=True)
        Path("link.csv").hardlink_to("t.csv")
        if table == "moved.csv":
            Path("t.csv").replace(table)
        done = run("private", table, *options, stdin=rows)
        refusals.add((done.exit_code, done.stdout, done.stderr))
    [(status, printed, message)] = refusals
    assert (status, printed, len(origins), ledger.statement().spent) == (2, "", 1, 0)
    assert "--trust-schema" in message
    assert run("private", table, *options, "--trust-schema", stdin=rows).exit_code == 0


def test_a_check_reports_each_kind_of_misfit():
    Path("s.toml").write_text(NOTED)
    table = "age,smoker,ill\n40,0,0\nold,0,0\n99,yes,0\n40,0,I\n40,0\n,0,0\n"
    done = run("schema", "check", "-", "--schema", "s.toml", stdin=table)
    assert done.exit_code == 1
    assert "never the private rows" in done.stderr
    assert done.stdout.splitlines() == [
        "The schema does not fit the 5 rows of this table.",
        "  1 record with a stray quote or the wrong number of cells, first on line 6: 40,0",
        "  'age': 1 cell with no plain number, first on line 3: old",
        "  'smoker': 1 cell with no declared category, first on line 4: yes",
        "  'ill': 1 cell with no declared label, first on line 5: I",
        "Also:",
        "  'age': 1 cell outside the range, first on line 4: 99",
        "  'age': 1 cell with nothing, first on line 7",
        "  'smoker': no row has 1",
        "  'ill': no row has 1",
    ]


def test_the_column_that_an_error_names_does_not_depend_on_the_rows():
    Path("s.toml").write_text(NOTED)
    options = "--schema", "s.toml", "--epsilon", 1
    errors = {run("private", "-", *options, stdin=f"a,b\n{r}").stderr for r in ("", '"\n",1\n')}
    assert len(errors) == 1


def test_a_draft_tells_of_numbers_that_a_private_run_would_take_as_missing():
    Path("t.csv").write_text('amount,y\n"1,250.00",3\n20.50,4.5\nNA,9\n')
    done = run("schema", "draft", "t.csv", "--target", "y", "--tolerance", 2)
    assert tomllib.loads(done.stdout)["target_range"] == [3, 9]
    assert "'amount': 1 cell with no plain number, first on line 2: 1,250.00" in done.stderr


def test_a_draft_asks_about_labels_that_differ_by_case():
    Path("t.csv").write_text("age,y\n30,well\n40,ill\n50,WELL\n60,well\n70,\n")
    asked = run("schema", "draft", "t.csv", "--target", "y")
    assert asked.exit_code == 2
    assert "line 4, column 'y': 'WELL' differs from 'well' only by letter case" in asked.stderr
    kept = run_json("schema", "draft", "t.csv", "--target", "y", "--label-case", "keep")
    assert kept["schema"]["classes"] == ["WELL", "ill", "well"]
