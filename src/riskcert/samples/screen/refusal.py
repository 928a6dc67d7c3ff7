"""Running the screen's tests in turn, and saying what they saw and what to do."""

from typing import Literal, NamedTuple

import numpy as np

from riskcert.arrays import Floats
from riskcert.bounds.repeats import FINE_LEVELS, LEAST_SHARE, share_of_copies, unexplained_copy
from riskcert.errors import Answer, Job, Option, SamplingQuestion
from riskcert.samples.keys import row_keys
from riskcert.samples.numbered import Samples
from riskcert.samples.screen import clocks, orders
from riskcert.samples.screen.excerpts import KEYS_KEPT, Column, Excerpt, Reader, Source

# Fewer samples give no overwhelming evidence, and are often written by hand.
FEWEST_SAMPLES = 40
_CELLS_FOR_COPIES = 2**19
_TIMES_TRIED = 2

# For each cause of dependence, what can be done to the data itself.
_ADVICE = {
    "copies": "Keep each row once, or say which rows belong together.",
    "clock": "Leave that column out.",
    "units": "Say which rows belong together.",
    "record": "Shuffling only hides this. Changes or forecast errors may be independent.",
}


class _Evidence(NamedTuple):
    """What was seen, its likely cause, and the column that is a clock or that names the units."""

    seen: str
    cause: Literal["copies", "clock", "units", "record"]
    column: Column | None = None


def refuse_dependent(samples: Samples, source: Source | None) -> None:
    """Raise `SamplingQuestion` if the evidence against independence is overwhelming."""
    if len(samples) < FEWEST_SAMPLES:
        return
    with np.errstate(all="ignore"):
        reader = Reader(samples, source)
        found = _evidence(reader)
    if found is None:
        return
    where = f" in {source.table.name}" if source else ""
    things = "groups" if samples.unit == "group" else "rows"
    raise SamplingQuestion(
        f"The {things}{where} do not look independent, so a certificate could be false: "
        f"{found.seen}. {_ADVICE[found.cause]}",
        *_answers(found, is_table=source is not None),
        Answer(Option("independent", True), f"you can vouch that the {things} are independent"),
    )


def _answers(found: _Evidence, is_table: bool) -> list[Answer]:
    """Return the options that would remove the cause of the dependence."""
    name = found.column.part.plain_name if found.column else None
    # With a table, an option names a column. Other data comes with a label for each row.
    groups = Option("group", name) if is_table else Option("groups")
    match found.cause:
        case "copies":
            return [Answer(groups, "copies come from one unit, such as a part or a patient")]
        case "units":
            return [Answer(groups, "that column names a unit, such as a part or a patient")]
        case "clock":
            exclude = Option("exclude", [name] if name else None)
            return [Answer(exclude, "it only numbers or dates the rows")] if is_table else []
        case "record":
            periods = Job("periods", "riskcert.samples.periods")
            return [
                Answer(periods, "they are a record in time"),
                Answer(groups, "runs of rows come from one unit, such as a part or a patient"),
            ]


def _evidence(reader: Reader) -> _Evidence | None:
    first = reader.first
    if not first.columns:
        return None
    ascending = np.sort(first.values)
    counters = _counters(reader, ascending)
    if seen := _copies(reader, ascending):
        return _Evidence(seen, "copies")
    # A counter alone is the seeds of a simulation, or row numbers in the user's own store.
    part = first.columns[0].part
    if counters and len(first.columns) == 1 and not part.name and part.cells.dtype.kind in "iu":
        return None
    for j, column in enumerate(first.columns):
        if column.used and (why := _why_a_clock(reader, j, j in counters)):
            seen = f"{column.title} is a clock or a counter, and no measurement ({why})"
            return _Evidence(seen, "clock", column)
    if found := orders.in_given_order(first, counters):
        return _described(found, first, "")
    clocked = [j for j, column in enumerate(first.columns) if _tells_time(column) or j in counters]
    for j in [j for j in clocked if _levels(ascending[j]) > FINE_LEVELS][:_TIMES_TRIED]:
        in_order = orders.is_sorted(first.values[j])
        excerpt = first if in_order else reader.bands(j, len(first.ids))
        if _tells_time(first.columns[j]):
            found = orders.in_time_order(excerpt, j)
        elif not in_order:
            order = np.lexsort((excerpt.keys, excerpt.values[j]))
            found = orders.in_given_order(excerpt.in_order(order), counters)
        if found:
            return _described(found, first, f"in the order of {first.columns[j].title}, ")
    return None


def _tells_time(column: Column) -> bool:
    if column.kind == "number":
        return not column.used and column.meaning in ("timestamp", "clock")
    return column.kind != "text" and column.meaning != "birth"


def _levels(ascending: Floats) -> int:
    return int(np.count_nonzero(ascending[1:] > ascending[:-1])) + 1


def _counters(reader: Reader, ascending: Floats) -> list[int]:
    """Return the columns of numbers that are spread too evenly."""
    first = reader.first
    found = clocks.too_regular(ascending)
    if not reader.is_whole(first):
        # Some rows of a shuffled counter look random. Its values in a narrow band do not.
        for j in np.flatnonzero(np.all(ascending[:, -3:] % 1 == 0, axis=1)).tolist():
            if j in found or _levels(ascending[j]) < 0.9 * len(first.ids):
                continue
            if (clocks.places_on_grid(ascending[j]) or np.inf) <= 4 * len(reader.samples):
                band = reader.bands(j, len(first.ids)).values[[j]]
                found += [j] * len(clocks.too_regular(np.sort(band)))
    return [j for j in found if first.columns[j].kind == "number"]


def _why_a_clock(reader: Reader, j: int, is_regular: bool) -> str | None:
    columns, values = reader.first.columns, reader.first.values[j]
    column = columns[j]
    if column.meaning == "label":
        return None
    if is_regular:
        return "its values are spread far more evenly than chance spreads them"
    is_named = column.kind == "number" and column.meaning in ("timestamp", "clock", "counter")
    # A model is given every column. Any other function may pass over a date.
    is_typed = column.kind == "date" and any(each.is_target for each in columns)
    if column.is_target or not (is_named or is_typed) or _levels(np.sort(values)) <= FINE_LEVELS:
        return None
    if orders.is_sorted(values):
        return f"its {'name' if is_named else 'type'} says so, and the rows stand in its order"
    return "its name says so" if is_named and column.meaning == "timestamp" else None


def _copies(reader: Reader, ascending: Floats) -> str | None:
    excerpt, share = reader.first, share_of_copies(reader.some_keys)
    compared = excerpt.where("number", "text")
    # A name or a time that every row has to itself would hide that the rest is a copy.
    labels = [
        j
        for j, column in enumerate(excerpt.columns)
        if column.used and column.kind != "number" and _levels(ascending[j]) == len(excerpt.ids)
    ]
    compared[labels] = False
    if labels and compared.any() and reader.samples.unit == "sample":
        keys = row_keys(excerpt.values[compared].T)
        share = share_of_copies(keys)
    else:
        if share >= LEAST_SHARE and share_of_copies(excerpt.keys) < 0.9 * share and compared.any():
            finest = max(np.flatnonzero(compared), key=lambda j: _levels(ascending[j]))
            size = max(len(excerpt.ids), min(KEYS_KEPT, _CELLS_FOR_COPIES // len(compared)))
            if excerpt.columns[finest].kind == "number" or len(reader.samples) <= size:
                excerpt = reader.bands(int(finest), size)
        keys = excerpt.keys
    if share < LEAST_SHARE:
        return None
    pair = unexplained_copy(keys, excerpt.values[compared], excerpt.where("number")[compared])
    if pair is None:
        return None
    rows = (int(reader.samples.rows(excerpt.ids[[each]])[0]) for each in pair)
    original, copy = (reader.source.table.place(r) if reader.source else f"row {r}" for r in rows)
    return (
        f"{share:.0%} are exact copies of others, which chance does not explain (for example, "
        f"{copy} repeats {original})"
    )


def _described(found: orders.Finding, excerpt: Excerpt, order: str) -> _Evidence:
    seen, title = found.seen, excerpt.columns[found.seen.column].title
    if found.runs is not None:
        return _Evidence(
            f"{order}those with the same value in {found.runs.title} are alike in {title} (rank "
            f"correlation {seen.strength:.2f}), as rows from one unit are",
            "units",
            found.runs,
        )
    if seen.kind == "drift":
        return _Evidence(
            f"{order}{title} drifts ({seen.strength:.0%} of the variance of its ranks lies between "
            "earlier and later stretches)",
            "record",
        )
    return _Evidence(
        f"{order}each is like the one before it in {title} (rank correlation {seen.strength:.2f}), "
        "as in a time series",
        "record",
    )
