"""Commands come from their recipes: each option is described, checked and spelt in one place."""

import ast
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st

import riskcert as rc
from riskcert import formats
from riskcert.certificate.recipe import recorded_recipe
from riskcert.cli import main
from riskcert.cli.spelling import as_flag
from riskcert.commands import COMMANDS, recipe_type
from riskcert.commands.lines import command_line
from riskcert.errors import InputError, Option, bad_argument, find_mentions, join_parts
from riskcert.fields import About, field_for, fields_of
from riskcert.fields.text import build_from_text, texts_for
from riskcert.private import Ledger
from riskcert.workflows import process
from riskcert.workflows.recipes.base import CertifiedOutcome, TableRecipe
from riskcert.workflows.registry import REPLAYABLE, Command, read_recipe
from riskcert.workflows.running import FrontEnd, carry_out
from riskcert.workflows.saved import SavedRegion
from tests.support import run, run_json

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
PUMPS = EXAMPLES / "pumps.csv"
GENERATED = [name for name, command in COMMANDS.items() if command.recipe]


class RangeRecipe(TableRecipe, frozen=True, kw_only=True, tag="range"):
    """Certify the range of one column."""

    RESULT = formats.REGION
    FILES = (formats.CERTIFICATE.file, RESULT.file)

    of: Annotated[str, About("Column", "The column to bound.", "column")]

    def _run(self, table):
        found = rc.learn.smallest_region(table.select([self.of]).frame, beta=self.beta)
        certificate = self.recorded_in(found.certificate)
        return CertifiedOutcome.of(SavedRegion(found.region), certificate, [found])


def test_a_registered_recipe_runs_verifies_and_applies(monkeypatch, tmp_path):
    for registry in (REPLAYABLE, COMMANDS):
        monkeypatch.setitem(registry, "range", Command("A range.", f"{__name__}:RangeRecipe"))
    (table := tmp_path / "table.csv").write_text("a,b\n1.5,9\n4.5,7\n2.5,8\n")

    assert "The column to bound." in run("range", "--help").output
    made = run_json("range", table, "--of", "a", "--out", tmp_path / "out")
    assert (made["region"]["low"], made["region"]["high"]) == ([1.5], [4.5])
    assert run_json("verify", tmp_path / "out", table)["replayed"]
    assert run_json("apply", tmp_path / "out", table)["inside"] == [True] * 3


@pytest.mark.parametrize("name", GENERATED)
def test_a_form_can_be_made_from_each_recipe(name):
    recipe = recipe_type(name)
    fields = fields_of(recipe)
    assert recipe.__struct_config__.tag == name
    assert len({field.name for field in fields}) == len({field.label for field in fields})
    assert all(field.first for field in fields if field.required)
    assert not {"version", "scikit_learn", "code_page"} & {field.name for field in fields}
    for field in fields:
        assert 0 < len(field.label) <= 40
        assert field.help.endswith(".")
        assert bool(field.choices) or field.kind != "choice"
    texts = [*recipe.describe(), *(part for f in fields for part in find_mentions(f.help))]
    assert all(field_for(recipe, part.name) for part in texts if isinstance(part, Option))


@pytest.mark.parametrize(
    ("name", "values", "option"),
    [
        ("region", {"beta": 7}, "beta"),
        ("region", {"shape": "cube"}, "shape"),
        ("region", {"seed": 1.5}, "seed"),
        ("region", {"reading": {"skip_rows": -1}}, "skip_rows"),
        ("scenario", {"target_risk": {"a": 2}}, "target_risk"),
        ("scenario", {"target_risk": 0.1, "discard": 3}, "target_risk"),
        ("learn", {"target": "y", "tolerance": float("inf")}, "tolerance"),
        ("learn", {"target": "y", "tolerance": 1, "per_class": True}, "tolerance"),
        ("certify", {"target": "y", "score": "p", "threshold": {"a": float("nan")}}, "threshold"),
        ("certify", {"target": "y", "prediction": "p", "loss": "squared"}, "loss"),
        ("backtest", {"table": "t", "shape": "box", "target": "y"}, "shape"),
    ],
)
def test_a_recipe_is_checked_where_it_is_built_and_the_error_finds_its_field(name, values, option):
    with pytest.raises(InputError) as caught:
        recipe_type(name)(**values)
    assert field_for(recipe_type(name), caught.value.option).name == option


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("periods heat.csv --length 1x", "Error: --length must be in rows"),
        ("scenario cooling.toml heat.csv --solver NOPE", "Error: --solver must be"),
        ("private patients.csv --schema patients.toml --epsilon 0", "Error: --epsilon must be"),
        ("scenario cooling.toml heat.csv --target-risk 0.1 --interval", "Leave out --interval."),
        ("learn welds.csv --target verdict --tolerance 1", "--tolerance asks for a regression"),
        ("learn welds.csv --target verdict --task regression", "--task asks for a regression"),
    ],
)
def test_an_error_from_deep_down_names_the_flag(line, said, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    assert said in run(*line.split()).stderr


def test_an_argument_that_no_command_offers_keeps_its_name():
    error = bad_argument("n_jobs", "a whole number", "two")
    assert error.option == "n_jobs"
    assert join_parts(error.parts, as_flag) == str(error)
    assert str(error) == "n_jobs must be a whole number; got 'two'."


def test_pythons_keywords_find_their_fields():
    keywords = ["groups", "risk", "rng", "two_sided", "exclude"]
    found = [field_for(recipe_type("scenario"), keyword).name for keyword in keywords]
    assert found == ["group", "target_risk", "seed", "two_sided", "exclude"]


@pytest.mark.parametrize(
    "line",
    [
        "region batteries.csv --group battery --columns capacity --target-risk 0.3 --seed 3",
        "scenario cooling.toml heat.csv --interval --tolerance 1e-6 --missing -999 --header",
        "certify inspections.csv --target truth --prediction label --cost fault:ok=5 --beta 1e-3",
    ],
)
def test_a_recorded_recipe_gives_the_command_that_repeats_it(line, tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    name, *files = line.partition(" --")[0].split()
    run_json(*line.split(), "--out", tmp_path / "first")
    first = tmp_path / "first" / "certificate.json"
    assert str(tmp_path) not in first.read_text()
    again = shlex.split(command_line(read_recipe(recorded_recipe(rc.load_certificate(first)))))
    assert again[:2] == ["riskcert", name]
    assert all(word.isupper() for word in again[2 : 2 + len(files)])
    run_json(name, *files, *again[2 + len(files) :], "--out", tmp_path / "second")
    assert (tmp_path / "second" / "certificate.json").read_bytes() == first.read_bytes()


TEXTS = st.text(" ,\"'=-$;aé\t", min_size=1, max_size=5)


@given(TEXTS, st.lists(TEXTS, max_size=3), st.sampled_from("\t ,;|"), st.none() | st.booleans())
def test_any_name_survives_the_command_line(text, names, delimiter, header):
    reading = {"exclude": names, "missing": names, "delimiter": delimiter, "header": header}
    recipe = recipe_type("learn")(table=text, target=text, reading=reading)
    built = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(recipe), "perform", lambda self, front: built.append(self) or 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run(*shlex.split(command_line(recipe))[1:])
    (typed,) = built
    assert (Path(typed.table), typed.target, typed.reading) == (Path(text), text, recipe.reading)


def test_a_page_gets_the_commands_own_result_as_tables(tmp_path):
    typed = {"table": [str(PUMPS)], "beta": ["5e-2"], "out": [str(tmp_path / "page")]}
    remarks = []
    recipe = build_from_text(recipe_type("region"), typed | {"independent": texts_for(False)})
    outcome = carry_out(recipe, FrontEnd(remark=remarks.append))
    printed = run_json("region", PUMPS, "--beta", 0.05, "--out", tmp_path / "command")
    for name in recipe.FILES:
        assert (tmp_path / "page" / name).read_bytes() == (tmp_path / "command" / name).read_bytes()
    assert outcome.to_dict() == printed
    assert remarks[0].startswith("Read ")
    assert outcome.sentence.startswith("With confidence 95%")
    (listing,), box = outcome.tables, printed["region"]
    assert [(name, float(low), float(high)) for name, low, high in listing.cells] == list(
        zip(box["columns"], box["low"], box["high"], strict=True)
    )
    with pytest.raises(InputError, match="table= is needed"):
        build_from_text(recipe_type("region"), {})


def test_a_recorded_recipe_cannot_name_a_file():
    for name in ("table", "out", "force"):
        with pytest.raises(InputError, match="names a file"):
            read_recipe({"name": "region", name: "elsewhere"})


def test_a_private_recipe_never_reaches_the_reader_that_guesses(tmp_path):
    recipe = recipe_type("private")(
        table=EXAMPLES / "patients.csv", schema=EXAMPLES / "patients.toml", epsilon="1"
    )
    readers = {rc.tables.read_table.__code__, rc.tables.read_raw.__code__}
    called, remarks = set(), []
    sys.setprofile(lambda frame, event, _: called.add(frame.f_code))
    try:
        assert carry_out(recipe, FrontEnd(remark=remarks.append)).certificate.epsilon == 1
    finally:
        sys.setprofile(None)
    assert type(recipe).perform.__code__ in called
    assert not called & readers
    assert not remarks
    assert "table" not in {field.kind for field in fields_of(type(recipe))}


@pytest.mark.parametrize("table", ["none.csv", "none.parquet"])
def test_a_private_table_that_is_not_there_costs_nothing(table, tmp_path):
    ledger = Ledger.create(tmp_path / "ledger", 1)
    options = "--schema", EXAMPLES / "patients.toml", "--epsilon", 1, "--ledger", ledger.path
    assert run("private", tmp_path / table, *options).exit_code == 2
    assert ledger.statement().spent == 0


def test_a_program_can_answer_a_question():
    table = 'a,"b, c"\n' + "".join(f"{i * 37 % 101}.5,{i * 53 % 97}.5\n" for i in range(30))
    table += "7.5,oops\n"
    asked = run("region", "-", "--json", stdin=table)
    assert asked.exit_code == 2
    question = json.loads(asked.stdout)["question"]
    assert "line 32" in question["seen"]
    assert question["seen"] in asked.stderr
    answers = {each["arguments"][0]: each for each in question["answers"]}
    assert answers["--skip-footer"]["needs_value"]
    assert not answers["--exclude"]["needs_value"]
    region = run_json("region", "-", *answers["--exclude"]["arguments"], stdin=table)["region"]
    assert region["columns"] == ["a"]


def flags_in(source):
    """Return the flags in a module's texts. Examples of whole commands, and docstrings, may."""
    tree = ast.parse(source)
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    texts = [
        ast.unparse(node)
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant | ast.JoinedStr) and node not in docstrings
    ]
    messages = (text for text in texts if not text.startswith("'riskcert "))
    return {flag for text in messages for flag in re.findall(r"(?<![\w-])--[a-z{][\w-]*", text)}


def test_no_message_below_the_command_line_spells_a_flag():
    assert flags_in('raise E(f"{x}: add --force, or --{name}.")') == {"--force", "--{name"}
    package = ROOT / "src" / "riskcert"
    modules = (path.relative_to(package) for path in package.rglob("*.py"))
    below = [path for path in modules if path.parts[0] not in ("cli", "commands")]
    found = {str(path): flags_in((package / path).read_text("utf-8")) for path in below}
    assert {path: flags for path, flags in found.items() if flags} == {}
    assert [name for name in GENERATED if "--" in recipe_type(name).__doc__] == []


def test_a_program_that_calls_the_command_line_keeps_its_process(monkeypatch):
    monkeypatch.setattr(process, "_is_ours", False)
    main(["bound", "1", "10"], standalone_mode=False)
    assert not process.is_ours()
    monkeypatch.setattr(sys, "argv", ["riskcert", "bound", "1", "10"])
    main(standalone_mode=False)
    assert process.is_ours()


def test_the_list_of_commands_imports_none_of_them():
    code = (
        "import sys; from riskcert.cli import main; main(['--help'], standalone_mode=False);"
        "assert not {'numpy', 'polars', 'msgspec'} & set(sys.modules);"
        "main(['bound', '1', '10'], standalone_mode=False); assert 'polars' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
