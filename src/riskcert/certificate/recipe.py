"""The settings that decide a command's whole run, as its certificate records them."""

from typing import Annotated, Any

import msgspec

from riskcert import formats
from riskcert.certificate.base import Record
from riskcert.certificate.private import PrivateCertificate
from riskcert.certificate.record import Certificate
from riskcert.certificate.tracking import TrackingCertificate
from riskcert.errors import FileError
from riskcert.fields import RECORDED, Form, fields_of
from riskcert.fields.shared import DEFAULT_BETA, Beta
from riskcert.formats.files import to_plain

AnyCertificate = Certificate | PrivateCertificate


class RecordedSettings(Form, frozen=True, kw_only=True, tag_field="name"):
    """What every recorded recipe holds. A subclass's tag is the name of its command."""

    version: Annotated[int, RECORDED] = formats.RECIPE.version
    beta: Beta = DEFAULT_BETA

    def recorded_in(self, certificate: Certificate, *notes: str) -> Certificate:
        """Return ``certificate`` with this recipe in its settings, and with further ``notes``."""
        local = {field.name for field in fields_of(type(self)) if field.is_local}
        values = msgspec.structs.asdict(self)
        recipe = {"name": self.__struct_config__.tag}
        recipe |= {name: value for name, value in values.items() if name not in local}
        return certificate.recomputed(
            settings={**certificate.settings, "recipe": to_plain(recipe)},
            notes=(*notes, *certificate.notes),
        )


def recorded_recipe(certificate: Record | None) -> dict[str, Any] | None:
    """Return the recipe that a command recorded, in the current version. Otherwise None."""
    has_settings = isinstance(certificate, Certificate | TrackingCertificate)
    match certificate.settings.get("recipe") if has_settings else None:  # type: ignore[union-attr]
        case None:
            return None
        case {"name": str(), "reading": dict()} as recipe:
            if isinstance(certificate, TrackingCertificate):
                return dict(recipe)  # It has no version apart from its certificate's.
            return formats.RECIPE.migrated(dict(recipe), "The recorded recipe")
    raise FileError("The recorded recipe is damaged: it needs a name and reading options.")
