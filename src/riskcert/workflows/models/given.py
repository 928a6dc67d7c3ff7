"""The model behind a table of predictions, which another tool made."""

from dataclasses import dataclass
from typing import Any

import polars as pl
from numpy.typing import NDArray


@dataclass(eq=False)
class Given:
    """Answers with a column that it reads, in lower case if it is ``lowered``.

    With several ``positions``, it answers with the mean of those columns.
    """

    lowered: bool = False
    positions: tuple[int, ...] = (0,)

    def predict(self, X: pl.DataFrame) -> NDArray[Any]:
        """Return the column: labels, numbers or scores."""
        if len(self.positions) > 1:
            return X[:, list(self.positions)].mean_horizontal().to_numpy()
        column = X.to_series(self.positions[0])
        is_lowered = self.lowered and column.dtype == pl.String
        return (column.str.to_lowercase() if is_lowered else column).to_numpy()
