"""Models of a table: what they read, what they are made of, and how they are saved."""

from riskcert.workflows.models.columns import Columns
from riskcert.workflows.models.table_model import TableModel

__all__ = ["Columns", "TableModel"]
