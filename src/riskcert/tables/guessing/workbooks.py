"""Which sheet of a workbook holds the table, and what its dates and its commas mean."""

from itertools import islice, tee

import numpy as np
import polars as pl

from riskcert.tables.arrays import choose_part
from riskcert.tables.cells import drop_empty_rows, make_column_names
from riskcert.tables.guessing.decimals import guess_decimal
from riskcert.tables.guessing.layout import guess_layout
from riskcert.tables.guessing.shape import count_rows_to_inspect
from riskcert.tables.layout import TextRow
from riskcert.tables.options import Decimal, Options
from riskcert.tables.spelling import looks_like_number
from riskcert.tables.table import Table, listed
from riskcert.tables.workbooks import Sheet, mark_failed_rows, open_workbook


def guess_workbook(
    content: bytes, name: str, given: Options, raw: bool
) -> tuple[Table, Decimal | None]:
    """Return the cells below the header of one sheet, as text, and their decimal mark."""
    sheet, notes = _choose_sheet(content, name, given.sheet)
    frame, decimal = _spell_cells(sheet, given, raw)
    frame = mark_failed_rows(frame, content, sheet.name)
    head = _take_first_rows(frame, given.skip_rows or 0)
    layout = guess_layout(head, name, given, splits_at_spaces=False)
    first_row = head[layout.data_start].line
    frame = frame.slice(first_row - 1)
    frame.columns = make_column_names(layout.names, frame.width)
    table = Table(frame, name, np.arange(frame.height) + first_row, "row", layout.names is not None)
    table = drop_empty_rows(table.with_notes(*notes, *layout.notes))
    return table.without_last(given.skip_footer or 0), decimal


def _choose_sheet(content: bytes, name: str, wanted: str | None) -> tuple[Sheet, list[str]]:
    """Return the sheet that is ``wanted`` or the only one that shows numbers, and any note."""
    book = open_workbook(content, name)
    if wanted is not None:
        return Sheet(book, choose_part(book.sheet_names, wanted, name, "sheet")), []
    sheets = {each: Sheet(book, each) for each in book.sheet_names}
    shown = [each for each, sheet in sheets.items() if sheet.is_shown]
    if len(shown) <= 1:
        return sheets[choose_part(shown or book.sheet_names, None, name, "sheet")], []
    numeric = [x for x in shown if any(looks_like_number(cells).any() for cells in sheets[x].text)]
    chosen = choose_part(numeric or shown, None, name, "sheet")
    return sheets[chosen], [f"Chose the sheet {listed([chosen])}."]


def _spell_cells(sheet: Sheet, given: Options, raw: bool) -> tuple[pl.DataFrame, Decimal | None]:
    """Return every cell as text, and one decimal mark for numbers and those typed as text."""
    columns = []
    for each in sheet.text.columns:
        column = sheet.spell_exactly(each)
        if sheet.holds_durations(each):
            column = sheet.spell_durations(each).fill_null(column)
        columns.append(column.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1"))
    decimal = given.decimal
    if not (decimal or raw) and any(each.str.contains(r",\d").any() for each in columns):
        # A true number shows no mark, and only makes its column one of numbers.
        typed_in = (each.set(~sheet.find_text_cells(each.name), "0") for each in columns)
        decimal = guess_decimal(typed_in)
    if decimal == ",":  # Otherwise the number 1.234 would be read as 1234.
        columns = [
            each.zip_with(sheet.find_text_cells(each.name), each.str.replace(r"\.", ","))
            for each in columns
        ]
    return pl.DataFrame(columns), decimal


def _take_first_rows(frame: pl.DataFrame, skipped: int) -> list[TextRow]:
    """Return enough of the rows after the first ``skipped`` to show the layout."""
    trimmed = ([(cell or "").strip() for cell in row] for row in frame.slice(skipped).iter_rows())
    filled = (TextRow(i, i, cells) for i, cells in enumerate(trimmed, skipped + 1) if any(cells))
    ahead, rows = tee(filled)
    return list(islice(rows, count_rows_to_inspect(row.cells for row in ahead)))
