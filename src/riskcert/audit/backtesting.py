"""Fitting on a record's past and counting failures in the stretch after it, again and again."""

import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from riskcert.audit.tallies import Tally, tallies_in_table, tallies_of
from riskcert.certificate import Certificate
from riskcert.errors import (
    InputError,
    Option,
    RiskcertError,
    SolverError,
    TargetError,
    UnsoundError,
)
from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.records import Record, Span
from riskcert.tables import Table
from riskcert.workflows.outcome import Listing
from riskcert.workflows.recipes.base import ReplayableRecipe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_log = logging.getLogger(__name__)

# By default, ten stretches follow the first half of the record.
_STRETCHES = 10


@dataclass(frozen=True)
class Stretch:
    """From row ``start`` in time order, ``failed`` of so many ``cases``, against a ``bound``."""

    start: int
    cases: int
    failed: float
    bound: float

    @property
    def rate(self) -> float:
        """The share that failed, or the mean loss."""
        return self.failed / self.cases


@dataclass(frozen=True, repr=False)
class Backtest:
    """What a backtest saw. It is a measurement of the past, and certifies nothing.

    Attributes:
        stretches: Each stretch that was tested, in time order.
        refusals: For how many more the past gave no result.
        of_losses: Whether the figures are mean losses, and not rates.
    """

    stretches: tuple[Stretch, ...]
    refusals: int
    of_losses: bool

    @property
    def cases(self) -> int:
        """How many cases were tested."""
        return sum(each.cases for each in self.stretches)

    @property
    def rate(self) -> float:
        """The share of all tested cases that failed, or their mean loss."""
        return sum(each.failed for each in self.stretches) / self.cases

    @property
    def bound(self) -> float:
        """The mean, over those cases, of the bound that was in force."""
        return sum(each.bound * each.cases for each in self.stretches) / self.cases

    def plot(self) -> "Figure":
        """Return a plot of each stretch's rate against its bound."""
        from riskcert.plots.backtest import plot_backtest

        starts, rates, bounds = np.transpose([(s.start, s.rate, s.bound) for s in self.stretches])
        return plot_backtest(starts, rates, bounds, self.of_losses)

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as JSON values."""
        return {"cases": self.cases, "rate": self.rate, "bound": self.bound, **asdict(self)}

    def listing(self) -> Listing:
        """Return each stretch's rate beside its bound."""
        style = ".4g" if self.of_losses else ".2%"
        cells = [
            [f"{each.start:,}", f"{each.cases:,}", f"{each.rate:{style}}", f"{each.bound:{style}}"]
            for each in self.stretches
        ]
        header = ["from row", "cases", "mean loss" if self.of_losses else "rate", "bound"]
        return Listing("The stretches", "Rows are numbered from 0, in time order.", header, cells)

    def __str__(self) -> str:
        name, style = ("mean loss", ".4g") if self.of_losses else ("failure rate", ".2%")
        above = sum(each.rate > each.bound for each in self.stretches)
        worst = max(each.rate for each in self.stretches)
        refused = f" For {self.refusals:,} more, the past gave no result." if self.refusals else ""
        return (
            f"The {name} on {self.cases:,} later cases was {self.rate:{style}}, against a mean "
            f"bound of {self.bound:{style}}.\nIt was above the bound in {above:,} of "
            f"{len(self.stretches):,} stretches, and {worst:{style}} in the worst.{refused}\n"
            "This is a measurement of the past. It certifies nothing."
        )

    __repr__ = __str__


def backtest(
    record: Batch,
    procedure: Callable[..., Any],
    *,
    train: Span | None = None,
    test: Span | None = None,
    gap: Span = 0,
    expanding: bool = False,
    time: Any = None,
    groups: ArrayLike | None = None,
) -> Backtest:
    """Fit on the past, count failures in the next stretch, and move on.

    Args:
        record: An array or a frame, or a tuple such as ``(X, y)``.
        procedure: Maps some rows of the record to a certified result. To measure what dependent
            rows do to a bound, it passes ``independent=True``.
        train: How much of the past each fit gets: a number of rows, or a duration such as
            ``"30d"``. By default half of the record.
        test: The length of a stretch. By default a tenth of what the first fit leaves.
        gap: How much to leave out between the past and the stretch.
        expanding: Fit on all of the past, of which ``train`` is then the least.
        time: As in `riskcert.samples.periods`.
        groups: One label for each row. ``procedure`` then gets ``groups=`` too, and a group goes
            wholly where its first row does. If it certifies with ``per="row"``, a stretch is
            measured by the mean of its groups' shares of failing rows.
    """
    ordered = Record.of(record, time)
    if groups is not None and len(np.asarray(groups)) != len(ordered):
        raise InputError(f"groups needs one label for each of the {len(ordered):,} rows.")
    labels = None if groups is None else np.asarray(groups)[ordered.order]

    def try_stretch(past: Indices, later: Indices) -> tuple[Certificate, Tally]:
        grouping = {} if labels is None else {"groups": labels[past]}
        result = procedure(batches.take(ordered.rows, past), **grouping)
        new = batches.take(ordered.rows, later)
        tallies = tallies_of(result, new, None if labels is None else labels[later])
        return result.certificate, tallies[0]

    return _walk(ordered, labels, try_stretch, train, test, gap, expanding)


def backtest_table(
    recipe: ReplayableRecipe, table: Table, time: str | None, group: str | None, **spans: Any
) -> Backtest:
    """Backtest a command's ``recipe`` on ``table``. The ``spans`` are those of `backtest`."""
    ordered = Record.of(table.frame, time and table.find(time))
    table = replace(table, frame=ordered.rows, lines=table.lines[ordered.order])

    def part(rows: Indices) -> Table:
        return replace(table, frame=table.frame[rows], lines=table.lines[rows])

    def try_stretch(past: Indices, later: Indices) -> tuple[Certificate, Tally]:
        made = recipe.run(part(past))
        return made.certificate, tallies_in_table(made.saved, made.certificate, part(later))[0]

    labels = None if group is None else table.labels(group)
    return _walk(ordered, labels, try_stretch, **spans)


def _walk(
    record: Record,
    labels: Any,
    try_stretch: Callable[[Indices, Indices], tuple[Certificate, Tally]],
    train: Span | None,
    test: Span | None,
    gap: Span,
    expanding: bool,
) -> Backtest:
    places, lengths = record.measured("train, test and gap", train or 0, test or 0, gap)
    if labels is not None:
        _, firsts, group_of_row = np.unique(labels, return_index=True, return_inverse=True)
        places = places[firsts][group_of_row]
    end = places.max(initial=0) + 1
    past, pause = lengths[0] or end // 2, lengths[2]
    step = lengths[1] or np.ceil((end - past - pause) / _STRETCHES)
    numbers = (places - past - pause) // max(step, 1e-9)
    stretches: list[Stretch] = []
    refusals: list[RiskcertError] = []
    of_losses = False
    for number in (tested := np.unique(numbers[numbers >= 0])):
        _log.info("stretch %d of %d", len(stretches) + len(refusals) + 1, len(tested))
        start, later = number * step, np.flatnonzero(numbers == number)
        earlier = np.flatnonzero((places < start + past) & (expanding | (places >= start)))
        try:
            if not len(earlier):
                raise TargetError("No rows lie in the time before it.")
            certificate, tally = try_stretch(earlier, later)
        except (SolverError, TargetError, UnsoundError) as refusal:
            refusals.append(refusal)
            continue
        of_losses = certificate.loss_range is not None
        if tally.cases:
            stretches.append(Stretch(int(later[0]), tally.cases, tally.failed, certificate.risk))
    if refusals and not stretches:
        raise InputError("No stretch could be tested. For the last: ", *refusals[-1].parts)
    if not stretches:
        raise InputError(
            "Nothing is left to test after the first fit. Give a shorter ", Option("train"), "."
        )
    return Backtest(tuple(stretches), len(refusals), of_losses)
