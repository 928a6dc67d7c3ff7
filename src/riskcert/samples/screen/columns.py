"""Any batch as columns of floats, with what their names and types say about them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from riskcert.arrays import Floats
from riskcert.samples.batches import Batch, count, dense, is_a, is_frame, is_sparse
from riskcert.samples.keys import matrices

# A "date" has that type, and a "time" is text that spells one.
Kind = Literal["number", "text", "date", "time"]
Meaning = Literal["timestamp", "clock", "counter", "id", "unit", "place", "label", "birth"] | None

MOST_COLUMNS = 128
INDEX = "the index"

_QUALIFIERS = re.compile(
    r"\b(s|secs?|[mun]s|mins?|h|hrs?|utc|gmt|local|in|of|at|no|nr|num|number|name|code|row|record|"
    r"sample|log|event|obs|measurement|reading|start|end|arrival)\b"
)
_MEANINGS: dict[Meaning, str] = {
    "birth": r".*\b(birth\w*|dob|born)\b.*",
    "timestamp": r".*\b(timestamp|time stamp|datetime|date time|unix|posix)\b.*",
    "unit": r"(.* )?(patient|subj(ect)?|participant|person|individual|speaker|user|customer|"
    r"client|animal|episode|trajectory|specimen|question|prompt) ?(id)?",
    # Such a name may also be that of a category, or of a measurement.
    "place": r"(.* )?(unit|batch|lot|machine|device|engine|run|trial|session|site|station|sensor|"
    r"school|hospital|clinic|cent(er|re)|firm|family|household|plot|plate|litter|cluster)",
    "clock": r"t|ts|time|clock|epoch|elapsed( \w+)?|time elapsed|(.* )?date|created|updated|uptime|"
    r"year|yr|quarter|mo?nth|week|day|hour|minute|seconds?|period|wave|visit|zeit|datum|fecha|"
    r"tiempo|temps",
    "id": r"(.* )?id|(school|child|fam|pat|h+|p)id",
    "counter": r"index|idx|serial|seq|sequence|counter|ticket|step|frame|unnamed 0",
    "label": r"(.* )?(label|class|target|category)|y",
}


@dataclass(frozen=True)
class Part:
    """Columns that are stored together: one of a frame, or all of a matrix."""

    cells: Any
    width: int
    name: str | None
    owner: str = ""

    def title(self, column: int) -> str:
        """Return what a message calls one of its columns."""
        if self.name is not None:
            return self.name if self.name is INDEX else f"column {self.name!r}"
        return self.owner if self.owner and self.width == 1 else f"column {column}{self.of_owner}"

    @property
    def plain_name(self) -> str | None:
        """Its name, if it is a column that an option can name and a message can show as it is."""
        is_column = self.name is not None and self.name is not INDEX
        return self.name if is_column and str(self.name).isprintable() else None

    @property
    def of_owner(self) -> str:
        return f" of {self.owner}" if self.owner else ""


def parts_of(batch: Batch, owner: str = "") -> Iterator[Part]:
    """Yield the columns of ``batch`` from left to right, with a frame's index of times first."""
    if isinstance(batch, Mapping):
        for key in sorted(batch, key=str):
            for part in parts_of(batch[key], repr(key)):
                is_plain = part.name is None and part.width == 1
                yield Part(part.cells, 1, str(key)) if is_plain else part
    elif isinstance(batch, tuple):
        owners = "Xy" if len(batch) == 2 else [f"part {j}" for j in range(len(batch))]
        for each, name in zip(batch, owners, strict=True):
            yield from parts_of(each, name)
    elif is_frame(batch):
        yield from _parts_of_frame(batch, owner)
    else:
        for cells in matrices(_stacked(batch) if isinstance(batch, list) else batch):
            yield Part(cells, cells.shape[1], None, owner)


def _parts_of_frame(frame: Any, owner: str) -> Iterator[Part]:
    index = getattr(frame, "index", None)
    for level in map(index.get_level_values, range(index.nlevels)) if index is not None else ():
        times = level.to_timestamp() if is_a(level, "pandas", "PeriodIndex") else level
        if times.dtype.kind in "mM" or (len(times) and _may_be_time(times[0])):
            yield Part(np.asarray(_local(times))[:, None], 1, INDEX)
    named: Any
    if len(frame.shape) == 1:
        named = [(frame.name or None, frame)]
    else:
        named = frame.items() if index is not None else zip(frame.columns, frame, strict=True)
    for name, column in named:
        if is_a(column, "polars", "Series") and str(column.dtype) in ("String", "Categorical"):
            yield Part(column, 1, name, owner)
            continue
        for cells in matrices(_local(column)):
            yield Part(cells, cells.shape[1], None if name is None else str(name), owner)


def _local(column: Any) -> Any:
    """Return times as the clock shows them. With a zone, pandas makes an object of each."""
    if getattr(column.dtype, "tz", None) is not None:
        return getattr(column, "dt", column).tz_localize(None)
    if getattr(column.dtype, "time_zone", None) is not None:
        return column.dt.replace_time_zone(None)
    return column


def _stacked(rows: list[Any]) -> Any:
    """Return a list of numbers, or of like arrays, as an array."""
    try:
        array = np.asarray(rows) if isinstance(rows[0], Real | list | tuple | np.ndarray) else None
    except (ValueError, TypeError, IndexError):
        return rows
    return array if array is not None and array.dtype.kind in "biuf" else rows


def chosen_columns(parts: list[Part]) -> list[tuple[Part, NDArray[np.int64]]]:
    """Return the parts with the columns to look at: of very many, both ends and some between."""
    edges = np.cumsum([0, *(part.width for part in parts)])
    if (width := int(edges[-1])) <= MOST_COLUMNS:
        return [(part, np.arange(part.width)) for part in parts if part.width]
    end = MOST_COLUMNS // 8
    between = np.linspace(end, width - end - 1, MOST_COLUMNS - 2 * end).astype(np.int64)
    wanted = np.concatenate([np.arange(end), between, np.arange(width - end, width)])
    pieces = np.split(wanted, np.searchsorted(wanted, edges[1:-1]))
    found = zip(parts, pieces, edges[:-1], strict=True)
    return [(part, piece - start) for part, piece, start in found if len(piece)]


def as_floats(part: Part, columns: NDArray[np.int64]) -> tuple[Floats, list[Kind]]:
    """Return these ``columns``, one in each row. Times become seconds, and words codes."""
    cells = part.cells
    if is_a(cells, "polars", "Series"):
        values, kind = _from_text(cells.cast(str))
        return values[None], [kind]
    cells = cells if len(columns) == part.width else cells[:, columns]
    cells = (dense(cells) if is_sparse(cells) else cells).T
    if cells.dtype.kind in "biuf":
        return np.ascontiguousarray(cells, np.float64), ["number"] * len(cells)
    if cells.dtype.kind in "mM":
        is_date = cells.dtype.kind == "M"
        seconds = (cells - np.datetime64(0, "s") if is_date else cells) / np.timedelta64(1, "s")
        return seconds, ["date" if is_date or part.name is INDEX else "number"] * len(cells)
    converted = [_from_objects(column.tolist()) for column in cells]
    return np.array([values for values, _ in converted]), [kind for _, kind in converted]


def _from_objects(cells: list[Any]) -> tuple[Floats, Kind]:
    first = next((cell for cell in cells if isinstance(cell, str | date | bytes)), None)
    if first is None:
        numbers = [cell if _is_number(cell) else None for cell in cells]
        return np.array(numbers, np.float64), "number"
    words = [str(cell) if isinstance(cell, str | date | bytes) else None for cell in cells]
    if _may_be_time(first):
        import polars as pl

        values, kind = _from_text(
            pl.Series([word and word[:64] for word in words], dtype=pl.String)
        )
        if kind == "time":
            return values, "date" if isinstance(first, date) else kind
    codes: dict[str | None, int] = {}
    return np.array([codes.setdefault(word, len(codes)) for word in words], np.float64), "text"


def _is_number(cell: Any) -> bool:
    is_huge = isinstance(cell, int) and abs(cell) > 1e308
    return isinstance(cell, Real | np.bool_) and not is_huge


def _from_text(column: Any) -> tuple[Floats, Kind]:
    from riskcert.tables.spelling import are_times, to_seconds

    if count(present := column.drop_nulls()) and _may_be_time(present[0]) and are_times(column):
        times = to_seconds(column)
        if times is not None:
            return times.to_numpy(), "time"
    return column.rank("dense").fill_null(0).cast(float).to_numpy(), "text"


def _may_be_time(cell: object) -> bool:
    """A quick look, which spares most text the full reading."""
    pattern = r"[ -~]*(\d[-/:]\d|\d\.\d+\.\d|[a-z]{3}.*\d{2})[ -~]*"
    is_short = isinstance(cell, str) and len(cell) < 40
    return isinstance(cell, date) or (is_short and bool(re.fullmatch(pattern, str(cell), re.I)))


@lru_cache(maxsize=1024)
def meaning_of(name: str | None) -> Meaning:
    """Return what a column's name says that it holds, if anything."""
    if name is None:
        return None
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))
    words = " ".join(_QUALIFIERS.sub("", words).split())
    return next((key for key, spelt in _MEANINGS.items() if re.fullmatch(spelt, words)), None)
