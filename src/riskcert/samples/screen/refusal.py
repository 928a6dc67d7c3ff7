"""Running the screen's tests in turn, and saying what they saw and what to do."""

import numpy as np

from riskcert.arrays import Floats
from riskcert.bounds.repeats import FINE_LEVELS, LEAST_SHARE, share_of_copies, unexplained_copy
from riskcert.errors import Answer, Job, Option, SamplingQuestion
from riskcert.samples.keys import row_keys
from riskcert.samples.numbered import Samples
from riskcert.samples.screen import clocks, orders, units
from riskcert.samples.screen.excerpts import KEYS_KEPT, Errors, Evidence, Excerpt, Reader, Source

# Fewer samples give no overwhelming evidence, and are often written by hand.
FEWEST_SAMPLES = 40
_CELLS_FOR_COPIES = 2**19
_TIMES_TRIED = 2
_ANSWERS = (
    Answer(Job("track", "riskcert.online.track"), "they follow time"),
    Answer(Job("periods", "riskcert.samples.periods"), "they follow time, with a short memory"),
    Answer(Option("independent", True), "they were drawn independently, and are merely sorted"),
)


def refuse_dependent(
    samples: Samples,
    source: Source | None,
    errors: Errors | None = None,
    by: str | int | None = None,
) -> None:
    """Raise `SamplingQuestion` if the evidence against independence is overwhelming."""
    if len(samples) < FEWEST_SAMPLES:
        return
    with np.errstate(all="ignore"):
        found = _evidence(Reader(samples, source, errors, by))
    if found is None:
        return
    where = f" in {source.table.name}" if source else ""
    things = "groups" if samples.unit == "group" else "rows"
    unit = f"one value of {found.unit.title}" if found.unit else "a patient or a batch"
    # With a table, an option names a column. Other data comes with a label for each row.
    name, seen = found.unit and found.unit.part.plain_name, found.seen
    groups = Option("group", name) if source else Option("groups")
    answers = [Answer(groups, f"several {things} come from one unit, such as {unit}"), *_ANSWERS]
    if found.counter and source and (name := found.counter.part.plain_name):
        answers.append(Answer(Option("exclude", [name]), "that column only numbers or dates them"))
    elif found.counter:
        seen += ". Nothing else depends on it, so if it only numbers the rows, give them without it"
    raise SamplingQuestion(
        f"The {things}{where} do not look independent, so a certificate could be false: "
        f"{seen}. How were they collected? With groups, ",
        Option("per", "row"),
        " keeps the claim about a single row.",
        *answers,
    )


def _evidence(reader: Reader) -> Evidence | None:
    first = reader.first
    if not first.columns:
        return None
    ascending = first.ascending if first.values is first.means else np.sort(first.values)
    regular, judged = _regular(reader, ascending), reader.for_claim(first)
    counters = [j for j in regular if first.columns[j].kind == "number"]
    # A counter alone is the seeds of a simulation, or row numbers in the user's own store.
    part = first.columns[0].part
    are_seeds = counters and len(first.columns) == 1 and not part.name
    are_seeds = are_seeds and part.cells.dtype.kind in "iu"
    unit = None if are_seeds else units.find_unit(judged, len(reader.samples), regular)
    # Copies make every column look like that of a unit.
    if not (unit and unit.unit and unit.unit.meaning) and (seen := _copies(reader)):
        return Evidence(seen)
    if unit or are_seeds:
        return unit
    if found := [j for j in clocks.mirrored(ascending) if first.columns[j].used]:
        title = first.columns[found[0]].title
        return Evidence(f"the values of {title} mirror one another, as antithetic pairs do")
    if seen := _in_any_order(reader, judged, counters):
        return Evidence(seen)
    # Only now is a counter known to be evidence of nothing else, so that it may be left out.
    for j, column in enumerate(judged.columns[: len(first.columns)]):
        if column.used and (why := _why_a_clock(first, j, j in counters)):
            seen = f"{column.title} is a clock or a counter, or lies on a grid ({why})"
            return Evidence(seen, counter=column if len(counters) <= 1 else None)
    return None


def _in_any_order(reader: Reader, judged: Excerpt, counters: list[int]) -> str | None:
    """Return a dependence in the order of a time or a counter, or else in that of the rows."""
    first = reader.first
    # Words such as "1970 Q1", or a measurement that may be a duration, must stand in order.
    is_doubtful = first.where("number") | [each.kind == "text" for each in first.columns]
    is_doubtful[counters] = False
    times = [j for j, each in enumerate(first.columns) if each.may_be_time]
    times = [j for j in times if not is_doubtful[j] or orders.is_sorted(first.values[j])]
    fine = [j for j in dict.fromkeys(times + counters) if first.levels[j] > FINE_LEVELS]
    for j in fine[:_TIMES_TRIED]:
        in_order = orders.is_sorted(first.values[j])
        rows = judged if in_order else reader.for_claim(reader.bands(j, len(first.ids)))
        # Rows of one time go by their keys, since the file's order may be a sorting.
        order = np.lexsort((rows.keys, rows.values[j]))
        rows = rows.in_order(order[~np.isnan(rows.values[j, order])])
        # What rises evenly by fractions, as a population does, is no row number but a clock.
        is_time = j in times or (in_order and bool(np.any(first.values[j] % 1 > 0)))
        if len(rows.ids) < FEWEST_SAMPLES or (in_order and not is_time):
            continue
        if seen := orders.find_dependence(rows, counters, is_time):
            return f"in the order of {first.columns[j].title}, {seen}"
    return orders.find_dependence(orders.by_class(judged), counters)


def _regular(reader: Reader, ascending: Floats) -> list[int]:
    """Return the columns whose values are spread too evenly."""
    first = reader.first
    found = clocks.too_regular(ascending)
    if not reader.is_whole(first):
        # Some rows of a shuffled counter look random. Its values in a narrow band do not.
        for j in np.flatnonzero(np.all(ascending[:, -3:] % 1 == 0, axis=1)).tolist():
            if j in found or first.levels[j] < 0.9 * len(first.ids):
                continue
            if (clocks.places_on_grid(ascending[j]) or np.inf) <= 4 * len(reader.samples):
                band = reader.bands(j, len(first.ids)).values[[j]]
                found += [j] * len(clocks.too_regular(np.sort(band)))
    return found


def _why_a_clock(excerpt: Excerpt, j: int, is_regular: bool) -> str | None:
    columns, values = excerpt.columns, excerpt.values[j]
    column = columns[j]
    if column.meaning == "label":
        return None
    if is_regular:
        return "its values are spread far more evenly than chance spreads them"
    is_named = column.kind == "number" and column.meaning in ("timestamp", "clock", "counter", "id")
    # A model is given every column. Any other function may pass over a date.
    is_typed = column.kind == "date" and any(each.is_target for each in columns)
    if column.is_target or not (is_named or is_typed) or excerpt.levels[j] <= FINE_LEVELS:
        return None
    if orders.is_sorted(values):
        return f"its {'name' if is_named else 'type'} says so, and the rows stand in its order"
    return "its name says so" if is_named and column.meaning == "timestamp" else None


def _copies(reader: Reader) -> str | None:
    excerpt, share = reader.first, share_of_copies(reader.some_keys)
    compared = excerpt.where("number", "text")
    # A name or a time that every row has to itself would hide that the rest is a copy.
    labels = [
        j
        for j, column in enumerate(excerpt.columns)
        if column.used and column.kind != "number" and excerpt.levels[j] == len(excerpt.ids)
    ]
    compared[labels] = False
    if labels and compared.any() and reader.samples.unit == "sample":
        keys = row_keys(excerpt.values[compared].T)
        share = share_of_copies(keys)
    else:
        if share >= LEAST_SHARE and share_of_copies(excerpt.keys) < 0.9 * share and compared.any():
            finest = max(np.flatnonzero(compared), key=excerpt.levels.__getitem__)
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
        f"{copy} repeats {original}). If they were entered twice, keep each once"
    )
