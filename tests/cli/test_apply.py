"""What is applied is what was certified, whatever else the new file holds."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge

from riskcert.errors import FileError
from riskcert.tables import read_raw, read_table
from riskcert.workflows import load_result
from tests.support import run, run_json

ROOT = Path(__file__).parents[2]
SAVED = ROOT / "tests" / "released"
LINEAR = ["--target", "y", "--model", "linear"]


def lines(header, rows):
    return "\n".join([header, *rows, ""])


def german(number):
    return f"{number:,}".replace(",", ".")


@pytest.mark.parametrize("odd_in_training", [[], ["NA,0.5,well"] * 2])
def test_one_odd_cell_changes_no_other_rows_answer(odd_in_training, tmp_path):
    draws = np.random.default_rng(0).random((200, 2))
    rows = [f"TRUE,{x},ill" if u < 0.5 else f"FALSE,{x},well" for u, x in draws]
    training = lines("smoker,x,y", rows + odd_in_training)
    run_json("learn", "-", *LINEAR, "--out", tmp_path, stdin=training)
    for odd in ([], ["NA,0.5"], ["unsure,0.5"], ["1,0.5"] * 9):
        new = lines("smoker,x", ["TRUE,0.5", "False,0.5", *odd])
        assert run_json("apply", tmp_path, "-", stdin=new)["prediction"][:2] == ["ill", "well"]


@pytest.mark.parametrize(("shown_by", "options"), [("", ["--decimal", ","]), (",5", [])])
def test_the_decimal_mark_is_that_of_the_training_file(shown_by, options, tmp_path):
    draws = np.random.default_rng(0).integers(300, 3000, (200, 2))
    rows = [f"{german(a)};{german(b)}{shown_by};{'high' if a > 1500 else 'low'}" for a, b in draws]
    training, new = lines("wind;sun;y", rows), "wind;sun\n2.520;1.300\n1.020;1.250\n"
    for command in (["learn", *LINEAR], ["region"]):
        run_json(*command, "-", *options, "--out", tmp_path / command[0], stdin=training)
    model, region = tmp_path / "learn" / "model.skops", tmp_path / "region" / "region.json"
    for result in (model, region):
        (result.parent / "certificate.json").unlink()
    (path := tmp_path / "new.csv").write_text(new)
    assert load_result(model).predict(read_raw(path)).tolist() == ["high", "low"]
    with pytest.raises(FileError, match="decimal comma"):
        load_result(model).predict(read_table(path))
    assert run_json("apply", model, "-", stdin=new)["prediction"] == ["high", "low"]
    assert run_json("apply", region, "-", stdin=new)["inside"] == [True, True]
    assert run_json("apply", region, "-", "--decimal", ".", stdin=new)["inside"] == [False, False]


def test_a_region_keeps_its_marks_for_missing_cells_and_its_lack_of_a_header(tmp_path):
    options = ["--no-header", "--missing", "5", "--out", tmp_path]
    run_json("region", "-", *options, stdin="1,2\n9,8\n3,4\n")
    answers = run_json("apply", tmp_path, "-", stdin="NA,NA\n5,3\n6,3\n")
    assert answers["inside"] == [False, False, True]


def test_an_old_result_is_read_by_its_recipe_or_else_by_the_file(tmp_path):
    old = shutil.copytree(SAVED / "0.1.0" / "region-box", tmp_path / "old")
    header = "flow;pressure;temperature"
    assert run_json("apply", old, "-", stdin=lines(header, ["42,5;6,100;58"]))["inside"] == [True]
    certificate = json.loads((old / "certificate.json").read_text())
    certificate["settings"]["recipe"]["reading"] = {"decimal": ","}
    (old / "certificate.json").write_text(json.dumps(certificate))
    assert run_json("apply", old, "-", stdin=lines(header, ["42;6.100;58"]))["inside"] == [False]


def test_an_old_model_keeps_the_spelling_of_true_that_it_learnt():
    for name in ("model-1-true-with-na.skops", "model-1-true.skops"):
        for odd in ([], ["NA,0.5"]):
            new = lines("smoker,x", ["TRUE,0.5", "FALSE,0.5", *odd])
            answers = run_json("apply", SAVED / name, "-", stdin=new)
            assert answers["prediction"][:2] == ["ill", "well"]


def test_an_old_rule_asks_about_a_number_that_it_may_have_taken_as_missing():
    table = pl.read_csv(ROOT / "examples" / "patients.csv", infer_schema=False).head(3)
    rule = SAVED / "0.1.0" / "private"
    assert run("apply", rule, "-", stdin=table.write_csv()).exit_code == 0
    typeset = table.with_columns(pl.all().str.replace(r"^[\d.]+$", "1,250.00")).write_csv()
    assert "--decimal" in run("apply", rule, "-", stdin=typeset).stderr
    assert run("apply", rule, "-", "--decimal", ".", stdin=typeset).exit_code == 0


def test_other_columns_pass_through_untouched():
    header = "part,rev,lot,phone,tag,flow,pressure,temperature"
    rows = [f"{i:04},1.10,{i}E3,+4420794600{i},{i},44.50,5.9,60.0" for i in range(10, 40)]
    rows += ["Total,,NA, x ,102b,44,6,6e1"]
    command = ("apply", SAVED / "0.1.0" / "region-box", "-", "--summary-rows", "keep")
    printed = run(*command, stdin=lines(header, rows)).stdout
    assert [line.rsplit(",", 2)[0] for line in printed.splitlines()] == [header, *rows]


def test_a_folder_answers_only_with_what_its_certificate_is_about(tmp_path):
    out = shutil.copytree(SAVED / "0.1.0" / "scenario", tmp_path / "out")
    shutil.copy(SAVED / "0.1.0" / "region-box" / "region.json", out)
    assert "A design gives no answer" in run("apply", out, ROOT / "examples" / "pumps.csv").stderr


def test_the_command_line_opens_a_model_without_torch():
    code = (
        "import sys; from riskcert.cli import main;"
        "sys.argv.insert(1, 'apply'); main(standalone_mode=False);"
        "assert not {'torch', 'dask'} & set(sys.modules)"
    )
    files = SAVED / "0.1.0" / "learn", ROOT / "examples" / "new_welds.csv"
    subprocess.run([sys.executable, "-c", code, *files], check=True, capture_output=True)


def test_in_a_users_process_skops_keeps_its_list_of_estimators():
    load_result(SAVED / "0.1.0" / "learn")
    skops = sys.modules["skops.io"]
    assert skops.get_untrusted_types(data=skops.dumps(Ridge())) == []
