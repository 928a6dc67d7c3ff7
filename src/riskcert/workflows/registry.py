"""The commands that record their recipe, and that `verify` can therefore replay.

A certificate can name only these, so replaying one runs no code from it.
"""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from riskcert.errors import InputError

if TYPE_CHECKING:
    from riskcert.workflows.recipes.base import ReplayableRecipe
    from riskcert.workflows.running import Recipe

_Recorded = TypeVar("_Recorded", bound="Recipe")
_UNREADABLE = "This riskcert cannot read the recorded recipe: "


class RecipeError(InputError):
    """A recorded recipe is damaged, or names what only another release knows."""


class Command(NamedTuple):
    """A command's summary, and the path of its recipe, so that a list of them imports none."""

    summary: str
    recipe: str | None = None


REPLAYABLE = {
    "scenario": Command(
        "Solve a scenario program and certify its design.",
        "riskcert.workflows.recipes.scenario:ScenarioRecipe",
    ),
    "region": Command(
        "Certify a box, ball or ellipsoid around a table's rows.",
        "riskcert.workflows.recipes.region:RegionRecipe",
    ),
    "learn": Command(
        "Train a model on a table and certify its error rate.",
        "riskcert.workflows.recipes.learn:LearnRecipe",
    ),
    "certify": Command(
        "Certify any tool's predictions or scores against the truth.",
        "riskcert.workflows.recipes.certify:CertifyRecipe",
    ),
}
# No command runs these now, but their certificates can still be checked.
_RETIRED = {"demo": "riskcert.workflows.recipes.first_demo:FirstDemoRecipe"}


def recorded_type(name: str) -> "type[ReplayableRecipe] | None":
    """Return the class of the recipe that a certificate calls ``name``, if we know it."""
    path = REPLAYABLE[name].recipe if name in REPLAYABLE else _RETIRED.get(name)
    return None if path is None else resolve_name(path)


def read_recipe(recorded: Mapping[str, Any]) -> "ReplayableRecipe":
    """Return the recipe that a certificate records. It names no file to read or write."""
    if (kind := recorded_type(name := recorded["name"])) is None:
        raise RecipeError(_UNREADABLE, f"{name[:40]!r} is unknown.")
    return build_recorded(kind, recorded)


def build_recorded(kind: type[_Recorded], recorded: Mapping[str, Any]) -> _Recorded:
    """Return the recipe of this ``kind`` from its ``recorded`` settings, if they name no file."""
    from riskcert.fields import build, fields_of

    settings = {name: value for name, value in recorded.items() if name != "name"}
    try:
        if any(field.is_local and field.name in settings for field in fields_of(kind)):
            raise InputError("it names a file.")
        return build(kind, settings)
    except InputError as error:
        raise RecipeError(_UNREADABLE, *error.parts) from error
