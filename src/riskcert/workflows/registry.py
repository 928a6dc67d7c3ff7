"""The commands that record a recipe, and that `verify` can therefore replay.

The recipe of ``name`` is the class ``NameRecipe`` in ``recipes/name.py``. A certificate can name
only these, so replaying one runs no code from it.
"""

from importlib import import_module
from typing import Any

from riskcert.errors import InputError

# The summaries stand here so that --help imports no recipe.
RECIPES = {
    "demo": "Solve a design problem on real data, and check it.",
    "scenario": "Solve a scenario program and certify its design.",
    "region": "Certify a box, ball or ellipsoid around a table's rows.",
    "learn": "Train a model on a table and certify its error rate.",
    "certify": "Certify any tool's predictions or scores against the truth.",
}


def recipe_type(name: str) -> Any:
    """Return the class of the recipe with this ``name``."""
    if name not in RECIPES:
        raise InputError(
            f"This riskcert cannot read the recorded recipe: {name[:40]!r} is unknown."
        )
    return getattr(import_module(f"riskcert.workflows.recipes.{name}"), f"{name.title()}Recipe")


def read_recipe(recorded: dict[str, Any]) -> Any:
    """Return the recipe that a certificate records."""
    import msgspec

    try:
        return msgspec.convert(recorded, recipe_type(recorded["name"]))
    except msgspec.ValidationError as error:
        raise InputError(f"This riskcert cannot read the recorded recipe: {error}.") from error
