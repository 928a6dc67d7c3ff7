"""The rows that decide a certificate, with their values if the data is at hand."""

from typing import Any

import numpy as np

from riskcert.certificate import Certificate
from riskcert.certificate.record import SHARE_THEOREMS, WORST_PART
from riskcert.samples import as_samples, batches
from riskcert.tables import Table
from riskcert.workflows.outcome import Listing

_ROWS_SHOWN = 200
_COLUMNS_SHOWN = 40
_CHARACTERS_SHOWN = 80


def deciding_rows(certificate: Certificate, data: Any) -> Listing:
    """Return the first rows of the support. Without the data, only their numbers and no header."""
    total, shown = len(certificate.support), certificate.support[:_ROWS_SHOWN]
    columns = {} if data is None or not shown else _columns(data, np.array(shown))
    names = list(columns)[:_COLUMNS_SHOWN]
    caption = [f"{total:,} in all, numbered from 0 without the header." if total else "None."]
    if total > len(shown):
        caption.append(f"These are the first {len(shown)}; the certificate lists every one.")
    if len(columns) > len(names):
        caption.append(f"The first {len(names)} of {len(columns):,} columns are shown.")
    cells = [[str(row), *(_text(columns[n][at]) for n in names)] for at, row in enumerate(shown)]
    are_failures = certificate.counts_failures or certificate.theorem in (
        WORST_PART,
        *SHARE_THEOREMS,
    )
    title = "The rows that fail" if are_failures else "The rows that decide it"
    return Listing(title, " ".join(caption), ["row", *names] if names else [], cells)


def _columns(data: Any, rows: batches.Indices) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    if isinstance(data, Table):
        columns[f"{data.line_word} in the file"] = data.lines[rows].tolist()
        data = data.frame
    for leaf in batches.leaves(as_samples(data).take(rows)):
        if hasattr(leaf, "columns"):
            columns |= {str(name): leaf[name].to_list() for name in leaf.columns}
        else:
            dense = leaf.toarray() if batches.is_sparse(leaf) else np.asarray(leaf, object)
            for values in dense.reshape(len(rows), -1).T:
                columns[f"column {len(columns)}"] = values.tolist()
    return columns


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    text = "" if value is None else str(value)
    return text if len(text) <= _CHARACTERS_SHOWN else f"{text[:_CHARACTERS_SHOWN]}…"
