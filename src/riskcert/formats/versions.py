"""Every saved format, and the one check of a file's format and version."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec

from riskcert.errors import DamagedFileError, FileError
from riskcert.formats import migrations
from riskcert.formats.files import PathLike, read_limited
from riskcert.formats.migrations import Content

# Certificates record it, so raise it whenever the same run may count or word things otherwise.
RELEASE = "0.3.0"

_MAX_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Format:
    """One kind of saved content.

    Attributes:
        noun: What messages call it.
        file: Its name in the folder that a command writes.
        migrations: The steps from version 1 to 2, from 2 to 3, and so on.
    """

    noun: str
    file: str = ""
    migrations: tuple[Callable[[Content], Content], ...] = ()

    @property
    def name(self) -> str:
        """What a file states as its ``format``."""
        return f"riskcert-{self.noun.replace(' ', '-')}"

    @property
    def version(self) -> int:
        """The version that this release writes."""
        return len(self.migrations) + 1

    @property
    def header(self) -> Content:
        """The entries with which saved JSON begins."""
        return {"format": self.name, "version": self.version}

    def check_version(self, version: object, source: object) -> int:
        """Return a stated ``version``, unless this release cannot read it."""
        if type(version) is not int or version < 1:
            raise self._damaged(source, "it states no valid version")
        if version > self.version:
            raise FileError(
                f"{source} has format version {version}, newer than the {self.version} that this "
                "riskcert reads. Upgrade riskcert."
            )
        return version

    def migrated(self, content: Content, source: object) -> Content:
        """Return ``content`` of any earlier version as this release would have written it."""
        with self.reading(source):
            for step in self.migrations[self.check_version(content.get("version"), source) - 1 :]:
                content = step(content)
        return {**content, "version": self.version}

    def opened(self, content: Content, source: object) -> Content:
        """Return `migrated` content, which must say that it is of this format."""
        if content.get("format") != self.name:
            raise self._damaged(source, f"its format is {str(content.get('format'))[:60]!r}")
        return self.migrated(content, source)

    def decoded(self, path: PathLike) -> Content:
        """Return the object in a JSON file as it stands."""
        with self.reading(path):
            return msgspec.json.decode(read_limited(path, _MAX_BYTES), type=Content)

    def read(self, path: PathLike) -> Content:
        """Return a JSON file of this format, in the current version."""
        return self.opened(self.decoded(path), path)

    @contextmanager
    def reading(self, source: object) -> Iterator[None]:
        """Report whatever goes wrong in rebuilding an object as damage to ``source``."""
        try:
            yield
        except FileError:
            raise
        # Decoders and estimators answer damaged content with errors of every class.
        except Exception as error:
            reason = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
            raise self._damaged(source, reason) from error

    def _damaged(self, source: object, reason: str) -> DamagedFileError:
        message = f"{source} is damaged, or is not a {self.noun}: {reason}."
        return DamagedFileError(message, reason=reason)


CERTIFICATE = Format(
    "certificate", "certificate.json", (migrations.certificate_with_ids, migrations.unchanged)
)
PRIVATE_CERTIFICATE = Format("private certificate", CERTIFICATE.file, (migrations.unchanged,))
RECIPE = Format("recipe", migrations=(migrations.recipe_with_reading_rules,))
DESIGN = Format("design", "design.json")
REGION = Format("region", "region.json", (migrations.unchanged,))
MODEL = Format("model", "model.skops", (migrations.unchanged, migrations.unchanged))
MONITOR = Format("monitor", "monitor.json", (migrations.monitor_with_history,))
RULE = Format("rule", "rule.json", (migrations.unchanged, migrations.rule_with_line_breaks))
TRACKING_CERTIFICATE = Format("tracking certificate", CERTIFICATE.file)
MEAN_RISK_CERTIFICATE = Format("mean risk certificate", CERTIFICATE.file)
TRACKER = Format("tracker", "tracker.json")
LEDGER = Format("ledger")
TIGHTNESS = Format("tightness", "tightness.json")
