"""Tables in, as people really save them; CSV out."""

from riskcert.tables.cells import converted
from riskcert.tables.declared import read_declared
from riskcert.tables.guessing.text import as_utf8 as as_utf8
from riskcert.tables.reading import read_raw, read_table
from riskcert.tables.repeats import refuse_repeats
from riskcert.tables.table import Table
from riskcert.tables.writing import write_csv

__all__ = [
    "Table",
    "converted",
    "read_declared",
    "read_raw",
    "read_table",
    "refuse_repeats",
    "write_csv",
]
