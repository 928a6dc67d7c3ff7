"""JSON Lines keep their types, and every fault has its line."""

import json

import pytest

from riskcert.errors import FileError
from riskcert.tables import converted, read_raw, read_table

RUNS = [
    {"id": 2**70, "ok": True, "said": "12", "ms": 3, "score": {"f1": 0.5}, "turns": ["é"]},
    {"id": 7, "ok": False, "said": "1,5", "ms": 2.125, "score": {"f1": 1, "by": {"n": 2}}},
    {"id": 8, "ok": None, "said": "a\u2028b", "ms": float("nan"), "turns": []},
]


@pytest.mark.parametrize(
    ("name", "encoding", "end"),
    [("t.jsonl", "utf-8", "\n"), ("t.NDJSON", "utf-16", "\r\n"), ("t.txt", "utf-8-sig", "\n\n")],
)
def test_cells_keep_their_meaning(tmp_path, name, encoding, end):
    text = end.join(json.dumps(run, ensure_ascii=False) for run in RUNS)
    (tmp_path / name).write_bytes(text.encode(encoding))
    table = read_table(tmp_path / name)
    assert table.frame.to_dict(as_series=False) == {
        "id": [str(2**70), "7", "8"],
        "ok": ["true", "false", None],
        "said": ["12", "1,5", "a\u2028b"],
        "ms": [3, 2.125, None],
        "score.f1": [0.5, 1, None],
        "turns": ['["é"]', None, "[]"],
        "score.by.n": [None, 2, None],
    }
    assert table.place(2) == f"line {1 + 2 * end.count(chr(10))}"
    again = converted(read_raw(tmp_path / name, **table.settled), table.columns)
    assert again.frame.rows() == table.frame.rows()


@pytest.mark.parametrize("name", ["t.jsonl", "t"])
def test_one_line_is_one_row(tmp_path, name):
    (tmp_path / name).write_text('{"x": 1.5, "y": 2}\n')
    assert read_table(tmp_path / name).frame.rows() == [(1.5, 2)]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ('{"x": 2', "line 4 is not valid JSON"),
        ("[2]", "line 4 is not an object"),
        ('{"x": "two"}', "line 4, column 'x': 'two'"),
    ],
)
def test_a_bad_line_is_named(tmp_path, last, message):
    (tmp_path / "t.jsonl").write_text('{"x": 1}\n\n{"x": 3}\n' + last)
    with pytest.raises(FileError, match=message):
        read_table(tmp_path / "t.jsonl")


def test_half_a_character_does_not_spoil_the_file(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"said": "cut \\ud83d"}')
    assert read_table(tmp_path / "t.jsonl").frame[0, 0] == "cut ?"


def test_an_empty_file_has_no_rows(tmp_path):
    (tmp_path / "t.jsonl").write_text("\n")
    with pytest.raises(FileError, match="has no rows"):
        read_table(tmp_path / "t.jsonl")
