"""riskcert report"""

from pathlib import Path
from typing import Any

import click

from riskcert.cli.options import force_option, json_option
from riskcert.cli.output import reserve, show, write_results
from riskcert.cli.table_options import TABLE, group_option, table_options
from riskcert.workflows.folders import REPORT_FILE


@click.command("report")
@click.argument("certificate", type=click.Path(path_type=Path))
@click.argument("table", type=TABLE, required=False)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="An .html file, or a folder for report.html.  [default: the certificate's folder]",
)
@group_option
@force_option
@json_option
@table_options
def command(
    certificate: Path,
    table: str | None,
    out: Path | None,
    group: str | None,
    reading: dict[str, Any],
    force: bool,
    as_json: bool,
) -> None:
    """Write a certificate as one HTML page for a reviewer.

    CERTIFICATE is a certificate.json, or its folder. With its TABLE, the run is replayed first,
    and the page shows the values of the rows that decide it.

    Example:

    \b
        riskcert report envelope/certificate.json examples/pumps.csv
    """
    from riskcert.report import render

    out = out or (certificate if certificate.is_dir() else certificate.parent)
    page = out if out.suffix.lower() in (".html", ".htm") else out / REPORT_FILE
    reserve(page.parent, [page.name], force)
    html = render(certificate, table, groups=group, reading=reading)
    write_results(page.parent, {page.name: lambda path: path.write_text(html, "utf-8")})
    show(as_json, {"report": str(page)}, f"Wrote {page}.")
