"""Private runs on JSON Lines, and on Parquet files with a pandas index."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import riskcert as rc
from riskcert.private.schema import Schema
from tests.support import run, run_json

SCHEMA = 'target = "ill"\nclasses = [false, true]\n[bounds]\n"lab.age" = [18, 90]\n'
AGES = np.random.default_rng(0).integers(18, 90, 2000).tolist()
LINES = [
    json.dumps({"id": at, "lab": {"age": age}, "ill": age > 54}) for at, age in enumerate(AGES)
]
FIT = ("--schema", "s.toml", "--epsilon", 5)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("s.toml").write_text(SCHEMA)
    Path("t.jsonl").write_text("\n".join(LINES))


def test_json_lines_are_drafted_checked_fitted_and_answered():
    Path("made-up.jsonl").write_text("\n".join(LINES[:200]))
    run_json("schema", "draft", "made-up.jsonl", "--target", "ill", "--out", "s.toml", "--force")
    assert run("schema", "check", "made-up.jsonl", "--schema", "s.toml").exit_code == 0
    assert run_json("private", "t.jsonl", *FIT, "--out", "out")["certificate"]["risk"] < 0.15
    Path("new.jsonl").write_text('{"id": 1, "lab": {"age": 20}}\n{"id": 2, "lab": {"age": 85}}\n')
    answers = run("apply", "out", "new.jsonl").stdout.lower().split()
    assert [line.split(",")[2] for line in answers] == ["prediction", "false", "true"]


@pytest.mark.parametrize(
    ("record", "rows"),
    [
        (b'{"ill": true, "lab": {"age": "\\ud800"}, "\\ud800": 1}', 1),
        (b'{"ill": true, "id": ' + b"9" * 5000 + b"}", 1),
        (b'{"ill": ' + b"[" * 5000 + b"]" * 5000 + b"}", 1),
        (b'{"ill": tr\xff\x00', 1),
        (b'{"ill": true}\r{"ill": true}\xe2\x80\xa8{"ill": true}', 1),
        (json.dumps({"note": "\n".join(LINES[:9])}).encode(), 1),
        (b'{\n  "visits": [\n    {"ill": true},\n    {"ill": true}\n  ]\n}', 1),
        (b"[1, 2]", 0),
    ],
    ids=range(8),
)
def test_an_odd_record_is_one_row_and_changes_no_other(record, rows):
    schema, columns = Schema.load("s.toml"), ["lab.age", "ill", "id"]
    Path("t.jsonl").write_text("\n".join(LINES[:5]))
    Path("odd.jsonl").write_bytes(record + b"\n" + Path("t.jsonl").read_bytes())
    assert schema._read("odd.jsonl", columns)[rows:].equals(schema._read("t.jsonl", columns))


def test_only_the_check_reports_a_key_that_no_line_has():
    Path("t.jsonl").write_text('{"ill": true}\n')
    assert run("private", "t.jsonl", *FIT).exit_code == 0
    assert "'lab.age'" in run("schema", "check", "t.jsonl", "--schema", "s.toml").output


def test_a_pandas_index_may_name_the_groups():
    people = pd.Index([f"p{at // 2}" for at in range(len(AGES))], name="patient")
    pd.DataFrame({"lab.age": AGES, "ill": np.array(AGES) > 54}, people).to_parquet("t.parquet")
    found = run_json("private", "t.parquet", *FIT, "--group", "patient", "--out", "out")
    assert found["certificate"]["unit"] == "group"
    assert "p999" in run("apply", "out", "t.parquet").stdout
    for groups in ("patient", None):
        model = rc.private.RuleClassifier(epsilon=5, classes=[False, True], bounds=(18, 90))
        assert list(model.fit("t.parquet", "ill", groups=groups).feature_names_in_) == ["lab.age"]
