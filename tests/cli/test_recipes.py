"""A new replayable command takes one module and one line of the registry."""

import sys
from types import SimpleNamespace
from typing import Annotated

import riskcert as rc
from riskcert import cli, formats
from riskcert.workflows.recipes.base import Outcome, TableRecipe, option
from riskcert.workflows.registry import RECIPES
from tests.support import run, run_json


class RangeRecipe(TableRecipe, frozen=True, kw_only=True, tag="range"):
    """Certify the range of one column."""

    RESULT = formats.REGION

    of: Annotated[str, option("The column to bound.", "COLUMN")]

    def _run(self, table):
        found = rc.learn.smallest_region(table.select([self.of]).frame, beta=self.beta)
        return Outcome(found.region, self.recorded_in(found.certificate), [found])


def test_a_registered_recipe_runs_verifies_and_applies(monkeypatch, tmp_path):
    module = SimpleNamespace(RangeRecipe=RangeRecipe)
    monkeypatch.setitem(sys.modules, "riskcert.workflows.recipes.range", module)
    for registry in (RECIPES, cli._COMMANDS):
        monkeypatch.setitem(registry, "range", "Certify a range.")
    (table := tmp_path / "table.csv").write_text("a,b\n1.5,9\n4.5,7\n2.5,8\n")

    assert "The column to bound." in run("range", "--help").output
    made = run_json("range", table, "--of", "a", "--out", tmp_path / "out")
    assert (made["region"]["low"], made["region"]["high"]) == ([1.5], [4.5])
    assert run_json("verify", tmp_path / "out", table)["replayed"]
    assert run_json("apply", tmp_path / "out", table)["inside"] == [True] * 3
