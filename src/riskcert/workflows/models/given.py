"""The model behind a table of predictions, which another tool made."""

from dataclasses import dataclass
from typing import Any

import polars as pl
from numpy.typing import NDArray


@dataclass(eq=False)
class Given:
    """Answers with the one column that it reads, in lower case if it is ``lowered``."""

    lowered: bool = False

    def predict(self, X: pl.DataFrame) -> NDArray[Any]:
        """Return the column: labels, numbers or scores."""
        column = X.to_series()
        is_lowered = self.lowered and column.dtype == pl.String
        return (column.str.to_lowercase() if is_lowered else column).to_numpy()
