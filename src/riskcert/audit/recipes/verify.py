"""The recipe of ``riskcert verify``."""

from dataclasses import replace
from typing import Annotated

from riskcert.audit.verification import verify
from riskcert.fields.shared import (
    RESULT,
    TABLE,
    Group,
)
from riskcert.tables.options import Options
from riskcert.workflows.outcome import Outcome
from riskcert.workflows.running import FrontEnd, Recipe


class VerifyRecipe(Recipe, frozen=True, kw_only=True, tag="verify"):
    """Check a certificate, and with its TABLE replay the whole run.

    CERTIFICATE is a certificate.json, or its folder. The table is read and grouped as the
    certificate records, so the options are rarely needed. Exits 1 on any mismatch, 2 on input that
    cannot be read, and 3 if no replay on the TABLE confirms it, though nothing contradicts it.
    """

    EXAMPLES = ("riskcert verify envelope/certificate.json examples/pumps.csv",)

    certificate: Annotated[str, replace(RESULT, label="Certificate", placeholder="CERTIFICATE")]
    table: Annotated[str | None, replace(TABLE, help="The table that it was made from.")] = None
    group: Group = None
    reading: Options = Options()

    def perform(self, front: FrontEnd) -> Outcome:
        found = verify(
            self.certificate, self.table, groups=self.group, reading=self.reading.given()
        )
        return Outcome(
            sentence=found.verdict,
            tables=[found.listing()],
            paragraphs=[found],
            figures=found.to_dict(),
            certificate=found.shown,
            status=found.status,
        )
