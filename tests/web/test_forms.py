"""Forms come from the recipes, and give back what a command line would."""

import io
import re
import shlex
from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
import pytest

from riskcert.fields import About
from riskcert.web.jobs import FOR_RESULTS, OFFERS, find_fields
from riskcert.web.runner import Runner
from riskcert.web.runs import Ending
from riskcert.web.same_rows import Marks
from riskcert.workflows.recipes.region import RegionRecipe

WELDS = (Path(__file__).parents[2] / "examples" / "welds.csv").read_bytes()


@pytest.fixture
def started(monkeypatch):
    """The orders that would have been run, by key."""
    orders = {}
    monkeypatch.setattr(Runner, "start", lambda self, key, order: orders.update({key: order}))
    return orders


def lines(started):
    return [shlex.split(order.line)[1:] for order in started.values()]


@pytest.mark.parametrize("command", OFFERS)
def test_every_option_has_a_control(visitor, command):
    if command in FOR_RESULTS:
        page, elsewhere = visitor.read(f"/use/{command}"), set()
    else:
        collected = "time" if command == "track" else "one"
        page = visitor.read(visitor.open_settings(WELDS, command, collected))
        elsewhere = {"table", "group", "per", "independent"}
    fields = find_fields(command).values()
    wanted = {field.name for field in fields if field.is_input or not field.is_local}
    assert set(re.findall(r' name="(\w+)"', page)) - {"viewport", "declare"} == wanted - elsewhere


class WiderRecipe(RegionRecipe, frozen=True, kw_only=True, tag="region"):
    margin: Annotated[float, About("Margin", "Added to `shape`.", "number", first=True)] = 0.0


def test_a_new_option_appears_and_is_passed_on(visitor, started, monkeypatch):
    for module in ("jobs", "steps", "orders"):
        monkeypatch.setattr(f"riskcert.web.{module}.find_recipe", lambda name: WiderRecipe)
    address = visitor.open_settings(WELDS, "region")
    assert "Added to “Shape”." in visitor.read(address)
    visitor.post(address, margin="2.5")
    assert lines(started) == [["region", "table.csv", "--margin", "2.5", "--out", "result"]]


def test_no_job_comes_before_the_question_or_against_its_answer(visitor, started):
    rows = visitor.post(visitor.upload(WELDS))
    for step in ("job", "settings"):
        assert "How were the rows collected?" in visitor.read(rows.replace("rows", step))
    assert "Choose the column" in visitor.read(visitor.post(rows, collected="several"))
    in_time = visitor.post(rows, collected="time")
    assert visitor.client.post(in_time, data={"command": "region"}).status_code == 200

    # Another answer withdraws the job that the first one allowed.
    settings = visitor.post(visitor.post(rows, collected="one"), command="region")
    job = visitor.post(settings.replace("settings", "rows"), collected="time")
    visitor.post(job.replace("job", "settings"))
    assert not started


def test_no_answer_vouches_for_the_rows_or_names_a_path(visitor, started, tmp_path):
    rows = visitor.post(visitor.upload(WELDS))
    job = visitor.post(rows, collected="one", independent="true", group="alloy")
    settings = visitor.post(job, command="region")
    visitor.post(settings, table=str(tmp_path), out=str(tmp_path), answer='["out", ["there"]]')
    assert lines(started) == [["region", "table.csv", "--out", "result"]]


def test_names_and_classes_survive_their_lists(visitor, started):
    table = b'"a,b",truth,label\n' + b"1.5,x=1,x=1\n2.5,y,x=1\n"
    address = visitor.open_settings(table, "certify")
    assert 'value="&#34;a,b&#34;"' in visitor.read(address)
    entries = {"cost": ["3", ""], "cost.0": ["y", ""], "cost.1": ["x=1", ""]}
    visitor.post(address, target="truth", prediction="label", exclude='"a,b"', **entries)
    (order,) = started.values()
    assert (order.typed["cost"], order.typed["exclude"]) == (["y:x=1=3"], ['"a,b"'])


def test_declared_runs_spend_no_more_than_beta_together(visitor, started):
    address = visitor.open_settings(WELDS, "region")
    for shape in ("box", "ball", "ball"):
        address = visitor.post(address, shape=shape, beta="0.02", declare="1")
    assert not started
    assert visitor.post(address, shape="ellipsoid", beta="0.02") == visitor.post(
        address, shape="ellipsoid", beta="0.02"
    )
    assert [line[line.index("--beta") + 1] for line in lines(started)] == ["0.00666666"] * 3


def test_declared_runs_stay_declared_and_take_the_answer_to_a_question(visitor, started):
    def answer(form, choice):
        started.clear()
        return visitor.post(form, shape="ellipsoid", answer=choice)

    address = visitor.post(visitor.open_settings(WELDS, "region"), shape="box", declare="1")
    address = visitor.post(address, shape="ball", seed="7", declare="1")
    visitor.post(address, shape="ellipsoid")
    form = f"/forms/{list(started.values())[-1].draft}/settings"
    assert visitor.read(form).count('name="withdraw"') == 2

    answer(form, '["seed", ["3"]]')
    assert [order.typed["seed"] for order in started.values()] == [["3"], ["7"], ["3"]]

    rows = answer(form, '["group", ["alloy"]]').partition("?")[0]
    job = visitor.post(rows, collected="several", group="alloy")
    visitor.post(visitor.post(job, command="region"), shape="ellipsoid")
    assert [(each.typed["group"], len(each.family)) for each in started.values()] == [
        (["alloy"], 3)
    ] * 3

    # A record in time allows none of them.
    started.clear()
    job = visitor.post(rows, collected="time")
    assert 'name="withdraw"' not in visitor.read(visitor.post(job, command="track"))


def test_a_model_file_keeps_its_name_while_the_form_is_corrected(visitor, started):
    address, source = visitor.open_settings(WELDS, "scenario"), {"program.source": "file"}
    assert "“Program” is needed" in visitor.read(visitor.post(address, **source))
    model = (io.BytesIO(b"NAME plant"), "plant.mps")
    address = visitor.post(address, program_file=model, beta="two", **source)
    assert "Chosen: plant.mps" in visitor.read(address)
    visitor.post(address, recourse="flow*\r\nspill", **source)
    assert lines(started)[0][:7] == shlex.split(
        "scenario plant.mps table.csv --recourse flow* --recourse spill"
    )


def draw_frame(seed):
    rng = np.random.default_rng(seed)
    numbers = {name: rng.normal(size=500).round(3) for name in "ab"}
    return pl.DataFrame({"id": range(500), **numbers, "ok": rng.choice(["y", "n"], 500)})


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.sort("a"),
        lambda frame: frame.drop("b").rename({"a": "length"}),
        lambda frame: frame.filter(pl.col("a") < 1),
        lambda frame: pl.concat([frame, draw_frame(1).with_columns(pl.col("id") + 500)]),
    ],
)
def test_an_edited_table_is_known_and_a_fresh_one_is_not(change):
    marks = Marks.of(draw_frame(0))
    assert marks.overlaps(Marks.of(change(draw_frame(0))))
    assert not marks.overlaps(Marks.of(change(draw_frame(2))))


def test_a_column_with_many_classes_has_its_list(visitor):
    rows = "".join(f"{at / 7:.3f},code {at % 120}\n" for at in range(600))
    page = visitor.read(visitor.open_settings(f"size,part\n{rows}".encode(), "learn"))
    assert '<option value="code 119">' in page
    assert '<optgroup label="size">' not in page


@pytest.mark.parametrize(("state", "is_shaped"), [("stopped", True), ("done", False)])
def test_a_run_that_starts_again_lists_those_since_unless_it_gave_its_result_first(
    visitor, monkeypatch, state, is_shaped
):
    def run_to(state, **settings):
        ending = Ending(state, f"The {settings['shape']} ended.")
        monkeypatch.setattr("riskcert.web.runner._work_in_process", lambda run: run.end(ending))
        address = visitor.post(visitor.open_settings(WELDS, "region"), **settings)
        return address, visitor.finish(address)

    first, _ = run_to(state, shape="box")
    visitor.post(f"{first}/delete")
    run_to("done", shape="ball")
    again, page = run_to("done", shape="box")
    assert again == first
    assert "The ball ended." in page
    assert ("Earlier runs on the same rows" in page) == is_shaped


def test_a_form_says_how_to_name_a_class_and_when_none_is_needed(visitor):
    page = visitor.read(visitor.open_settings(WELDS, "certify"))
    assert "One on each line, as CLASS=COLUMN." in page
    assert re.findall(r'<select name="(\w+)\.0"[^>]*>\s*<option value="">all rows', page) == [
        "target_risk"
    ]
