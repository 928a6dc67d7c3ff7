import json
from pathlib import Path

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import riskcert as rc
from riskcert.errors import FileError
from riskcert.private import Ledger, Rule, choice
from riskcert.private.catalogue import family_for
from riskcert.private.schema import Schema
from tests.private.conftest import exponents as exponents
from tests.private.conftest import system as system
from tests.support import run, run_json

EXAMPLES = Path(__file__).parents[2] / "examples"
TABLE, SCHEMA = EXAMPLES / "patients.csv", EXAMPLES / "patients.toml"
HEADER, ROWS = TABLE.read_bytes().split(b"\n", 1)
OPTIONS = ("--schema", SCHEMA, "--epsilon", 1)
one_folder = settings(suppress_health_check=list(HealthCheck))


@pytest.fixture
def result(system):
    def private(table, *options, stdin=None):
        system.seed(0)
        return run_json("private", table, *OPTIONS, *options, stdin=stdin)

    return private


def test_a_run_is_saved_charged_and_not_overwritten(result, tmp_path):
    ledger = Ledger.create(tmp_path / "ledger", 1.5)
    options = ("--out", tmp_path, "--ledger", ledger.path, "--min-size", 1500)
    shown = result(TABLE, *options)
    certificate, rule = (
        rc.load_certificate(tmp_path / "certificate.json"),
        Rule.load(tmp_path / "rule.json"),
    )
    assert shown["certificate"] == certificate.to_dict()
    assert not {"n", "k", "fingerprint", "support"} & set(shown["certificate"])
    frame = pl.read_csv(TABLE)
    assert (rule.predict(frame) != frame["outcome"].to_numpy()).mean() < certificate.risk < 0.15
    assert "--force" in run("private", TABLE, *OPTIONS, *options).stderr
    refused = run("private", TABLE, *OPTIONS, *options, "--force")
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert ledger.statement().spent == 1
    assert Rule.load(tmp_path / "rule.json") == rule


def test_declared_dialects_parquet_and_standard_input_agree(result, tmp_path):
    frame, expected = pl.read_csv(TABLE), result(TABLE)
    frame.write_parquet(tmp_path / "t[1].parquet")
    assert result(tmp_path / "t[1].parquet") == result("-", stdin=TABLE.read_bytes()) == expected
    for line_end in (b"\r\n", b"\r\r\n"):
        assert result("-", stdin=TABLE.read_bytes().replace(b"\n", line_end)) == expected
    other = frame.cast({"age": float}).insert_column(0, pl.lit("é").alias("note"))
    text = other.write_csv(separator=";", decimal_comma=True, include_header=False)
    (tmp_path / "t.txt").write_bytes(f"Title\n{text}".encode("cp1252"))
    dialect = 'delimiter = ";"\ndecimal = ","\nencoding = "cp1252"\nskip_rows = 1'
    schema = f"{SCHEMA.read_text()}[file]\n{dialect}\nnames = {json.dumps(other.columns)}"
    (tmp_path / "s.toml").write_text(schema, encoding="utf-16", newline="\r\n")
    found = result(tmp_path / "t.txt", "--schema", tmp_path / "s.toml")
    assert found["rule"].pop("reading")["decimal"] == ","
    del expected["rule"]["reading"]
    assert found == expected


def test_a_group_column(result, tmp_path):
    pl.read_csv(TABLE).with_columns(id=pl.row_index() // 2).write_csv(tmp_path / "t.csv")
    certificate = result(tmp_path / "t.csv", "--group", "id", "--max-rows", 2)["certificate"]
    assert (certificate["unit"], certificate["max_rows"]) == ("group", 2)
    assert certificate["risk"] < 0.25


@one_folder
@given(st.binary() | st.text(',"\n\r1e9.-yesil\0 ').map(str.encode))
def test_whatever_the_rows_hold_only_the_rule_and_the_risk_show_it(rows):
    def unpaid(rows):
        done = run("private", "-", *OPTIONS, "--bins", 2, "--json", stdin=HEADER + b"\n" + rows)
        return done.exit_code, done.stderr, json.loads(done.stdout)["certificate"] | {"risk": None}

    assert unpaid(rows) == unpaid(b"")


@pytest.mark.parametrize(
    "line", [b'1,"2,no,ill', b"1;2;no;ill", b"\xff\xfe,\0,,,,", b"x,1e999,no,ill"]
)
def test_one_bad_line_changes_no_other(line, exponents):
    for first in (b"", line + b"\n"):
        run(
            "private",
            "-",
            *OPTIONS,
            "--bins",
            4,
            "--holdout",
            0,
            "--rules",
            "single",
            stdin=HEADER + b"\n" + first + ROWS,
        )
    assert set(exponents[1] - exponents[0]) <= {0, 1}


@pytest.mark.parametrize(
    ("record", "errors"),
    [
        (b'50,120,no,ill,"' + b'a line\n\nw, x, y, z, ""q""\n' * 50 + b'end"\n', 1),
        (b'"5\n0",120,no,"ill",x\n', 1),
        (b"50,120,no,ill,one,two\n", 1),
        (b"50,120,no,unwell,x\n", 1),
        (b"\n,,,,\n" * 50, 0),
    ],
)
def test_an_unreadable_record_is_one_error_however_many_lines_it_has(record, errors, monkeypatch):
    released = []
    monkeypatch.setattr(choice, "private_risk", lambda *given: released.append(given) or 1.0)
    run("private", "-", *OPTIONS, "--holdout", 1 - 1e-9, stdin=HEADER + b",note\n" + record)
    assert released[0][:2] == (errors, 0)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("t.csv", ("--group", "id"), "'id'"),
        ("t.csv", ("--group", "age"), "cannot also be"),
        ("t.csv", ("--epsilon", "nan"), "epsilon must be"),
        ("t.csv", ("--schema", "nowhere.toml"), "Cannot read"),
        ("t.csv", ("--ledger", "nowhere"), "no ledger"),
        ("t.parquet", (), "as a Parquet data set"),
        ("t.xlsx", (), "as CSV or Parquet"),
    ],
)
def test_bad_input(name, options, message, tmp_path):
    (tmp_path / name).write_bytes(TABLE.read_bytes())
    done = run("private", tmp_path / name, *OPTIONS, *options)
    assert done.exit_code == 2
    assert message in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[bounds]", "[ranges]", "unknown field `ranges`"),
        ("[18, 90]", "[90, 18]", "bounds of age"),
        ("[18, 90]", "[18, nan]", "bounds of age"),
        ("[18, 90]", "[18]", "length 2"),
        ("smoker =", "age =", "both bounds and categories"),
        ("smoker =", "outcome =", "cannot also be a feature"),
        ('"well", ', "", "classes must be"),
        ("version = 1", "version = 3", "version"),
        ("version = 1", "version", "line 2"),
    ],
)
def test_a_bad_schema_names_its_fault(old, new, message, tmp_path):
    (tmp_path / "s.toml").write_text(SCHEMA.read_text().replace(old, new))
    with pytest.raises(FileError, match=message):
        Schema.load(tmp_path / "s.toml")


ATOMS = st.one_of(
    st.floats().map(repr),
    st.integers().map(str),
    st.text(max_size=3).map(json.dumps),
    st.sampled_from(["true", "2020-01-01", "{}", "9" * 400, "5e-324", "1e307", '"^a$"']),
)
VALUES = st.recursive(
    ATOMS, lambda inner: st.lists(inner, max_size=3).map(lambda v: f"[{','.join(v)}]")
)


@st.composite
def altered_schemas(draw):
    text = f'{SCHEMA.read_text()}[file]\nencoding = "utf-8"\ndelimiter = ","\nskip_rows = 0'
    lines = [line for line in text.splitlines() if line]
    at = draw(st.integers(1, len(lines) - 1))
    key, _, value = lines[at].partition("=")
    changes = [
        f"{key}= {draw(VALUES)}",
        f"{key}= [{draw(ATOMS)}, {draw(ATOMS)}]",
        f"{draw(ATOMS)} ={value}",
    ]
    lines[at] = draw(st.sampled_from([*changes, ""]))
    return "\n".join(lines).encode()


@settings(one_folder, max_examples=150)
@given(altered_schemas() | st.binary() | st.just(b"a = " + b"[" * 9999))
def test_any_schema_gives_a_result_or_one_clear_error(tmp_path, content):
    (tmp_path / "s.toml").write_bytes(content)
    options = ("--schema", tmp_path / "s.toml", "--rules", "intervals")
    done = run("private", "-", *OPTIONS, *options, stdin=HEADER + b"\n" + ROWS[:99])
    assert done.exit_code == 0 or (done.exit_code, done.stderr[:7]) == (2, "Error: ")


@one_folder
@given(st.lists(st.floats(-1e307, 1e307), min_size=2, max_size=2).map(sorted))
def test_any_range_is_read_back_and_cut_at_rising_finite_edges(tmp_path, ends):
    (tmp_path / "s.toml").write_text(SCHEMA.read_text().replace("[18, 90]", repr(ends)))
    age = family_for(Schema.load(tmp_path / "s.toml").domain(), "single", None).domain.columns[0]
    assert [age.low, age.high] == ends
    assert ends[0] <= age.edges[0] <= age.edges[-1] <= ends[1]
    assert (age.edges[1:] > age.edges[:-1]).all()
