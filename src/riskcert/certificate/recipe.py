"""The settings that decide a command's whole run, as its certificate records them."""

from typing import Any

import msgspec

from riskcert import formats
from riskcert.certificate.record import Certificate
from riskcert.errors import FileError
from riskcert.formats.files import to_plain


class RecipeSettings(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="name"
):
    """What every recipe holds. A subclass's tag is the name of its command.

    Attributes:
        version: The version of the format.
        reading: The options with which the table was read.
        beta: The probability that the certificate is wrong.
    """

    version: int = formats.RECIPE.version
    reading: dict[str, Any] = {}
    beta: float = 0.01

    def recorded_in(self, certificate: Certificate, *notes: str) -> Certificate:
        """Return ``certificate`` with this recipe in its settings, and with further ``notes``."""
        return certificate.recomputed(
            settings={**certificate.settings, "recipe": to_plain(self)},
            notes=(*notes, *certificate.notes),
        )


def recorded_recipe(certificate: Any) -> dict[str, Any] | None:
    """Return the recipe that a command recorded, in the current version. Otherwise None."""
    match None if certificate.kind == "private" else certificate.settings.get("recipe"):
        case None:
            return None
        case {"name": str(), "reading": dict()} as recipe:
            return formats.RECIPE.migrated(dict(recipe), "The recorded recipe")
    raise FileError("The recorded recipe is damaged: it needs a name and reading options.")
