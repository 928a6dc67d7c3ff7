"""Every command, for the front ends. One that has a recipe is generated from that."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from riskcert.errors import InputError
from riskcert.workflows import process
from riskcert.workflows.registry import REPLAYABLE, Command

if TYPE_CHECKING:
    from riskcert.workflows.running import Recipe

# A name of two words is a command of the group that its first word names.
COMMANDS = {
    "ui": Command("Open a page in the browser on which to certify a table."),
    "demo": Command(
        "Solve a design problem on real data, and check it.",
        "riskcert.workflows.recipes.demo:DemoRecipe",
    ),
    **REPLAYABLE,
    "bound": Command("Turn a count into a risk bound."),
    "plan": Command("Find the samples, the k or the beta that a target risk needs."),
    "apply": Command(
        "Apply a saved model or region to new rows.", "riskcert.workflows.recipes.apply:ApplyRecipe"
    ),
    "track": Command(
        "Give a record in time limits that fail at most so often.",
        "riskcert.workflows.recipes.track:TrackRecipe",
    ),
    "periods": Command(
        "Cut a record into periods that can serve as samples.",
        "riskcert.workflows.recipes.periods:PeriodsRecipe",
    ),
    "backtest": Command(
        "Measure on a record how a bound fares in the next stretch.",
        "riskcert.audit.recipes.backtest:BacktestRecipe",
    ),
    "monitor": Command(
        "Take new cases, and say whether they refute a certificate.",
        "riskcert.audit.recipes.monitor:MonitorRecipe",
    ),
    "private": Command(
        "Choose a rule with differential privacy, and certify it.",
        "riskcert.workflows.recipes.private:PrivateRecipe",
    ),
    "schema": Command("Draft or check the schema of a private run, on public rows."),
    "schema draft": Command(
        "Draft a schema from public rows.", "riskcert.workflows.recipes.schema:SchemaDraftRecipe"
    ),
    "schema check": Command(
        "Check a schema on public rows.", "riskcert.workflows.recipes.schema:SchemaCheckRecipe"
    ),
    "ledger": Command("Create a privacy budget, or show what is spent."),
    "verify": Command(
        "Check a certificate, and replay it on its data.",
        "riskcert.audit.recipes.verify:VerifyRecipe",
    ),
    "report": Command(
        "Write a certificate as one HTML page for a reviewer.",
        "riskcert.report.recipe:ReportRecipe",
    ),
    "tightness": Command("Draw the construction that shows the bound to be tight."),
}


def recipe_type(name: str) -> "type[Recipe]":
    """Return the class of the recipe that the command ``name`` runs."""
    if name not in COMMANDS or (path := COMMANDS[name].recipe) is None:
        raise InputError(f"No command called {name[:40]!r} has a recipe.")
    with process.without_collector():
        recipe: type[Recipe] = resolve_name(path)
    return recipe
