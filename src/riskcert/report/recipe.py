"""The recipe of ``riskcert report``."""

from pathlib import Path
from typing import Annotated

from riskcert.audit.recipes.verify import VerifyRecipe
from riskcert.fields import About
from riskcert.fields.shared import Force
from riskcert.report.page import render_checked
from riskcert.workflows.folders import REPORT_FILE
from riskcert.workflows.outcome import Outcome
from riskcert.workflows.running import Destination, FrontEnd


class ReportRecipe(VerifyRecipe, frozen=True, kw_only=True, tag="report"):
    """Write a certificate as one HTML page for a reviewer.

    CERTIFICATE is a certificate.json, or its folder. With its TABLE, the run is replayed first,
    and the page shows the values of the rows that decide it.
    """

    EXAMPLES = ("riskcert report envelope/certificate.json examples/pumps.csv",)

    out: Annotated[
        str | None,
        About(
            "File",
            "An .html file, or a folder for report.html.",
            "out file",
            "PATH",
            otherwise="the certificate's folder",
        ),
    ] = None
    force: Force = False

    def destination(self) -> Destination:
        page = self._page()
        return Destination(page.parent, [page.name], self.force)

    def perform(self, front: FrontEnd) -> Outcome:
        html, found = render_checked(
            self.certificate, self.table, groups=self.group, reading=self.reading.given()
        )
        doubt = [] if found else [f"{found.verdict} The page says so at its top."]
        return Outcome(
            sentence="The report is written.",
            paragraphs=[f"Wrote {self._page()}.", *doubt],
            figures={"report": str(self._page())} | ({} if found else {"confirmed": False}),
            writers=[lambda path: path.write_text(html, "utf-8")],
        )

    def _page(self) -> Path:
        if self.out is None:
            certificate = Path(self.certificate)
            return (certificate if certificate.is_dir() else certificate.parent) / REPORT_FILE
        out = Path(self.out)
        return out if out.suffix.lower() in (".html", ".htm") else out / REPORT_FILE
