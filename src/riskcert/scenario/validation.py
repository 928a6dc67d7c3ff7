"""How often fresh scenarios violate a design, and which constraints they violate."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from operator import add
from typing import TypeVar

import numpy as np

from riskcert.certificate import Estimate
from riskcert.certificate.estimate import ShareEstimate
from riskcert.errors import InputError
from riskcert.samples import Samples, batches
from riskcert.samples.block import Block
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.cvx.template import Label, Template, label_text
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.scoring import parts

# A printed estimate names at most so many constraints.
_NAMED = 5

Shapes = list[tuple[int, ...]]
Key = TypeVar("Key")


@dataclass(frozen=True)
class Validation(Estimate):
    """An estimate of the risk, with the constraints that failed, the most often first.

    Attributes:
        by_constraint: For each constraint's name or number, in how many tries it failed.
        by_entry: The same for each (constraint, entry of it in one scenario).
    """

    by_constraint: dict[str | int, int]
    by_entry: dict[Label, int]
    _tells_apart: bool
    _losses: dict[str | int | Label, float] = field(default_factory=dict, repr=False)

    def sum_losses(self, name: str | int, entry: int | None = None) -> float:
        """Return in how many tries a constraint or its ``entry`` failed; per row, their shares."""
        return self._losses.get(name if entry is None else (name, entry), 0)

    def __str__(self) -> str:
        if not (self._tells_apart and self.by_entry):
            return super().__str__()
        counts = [f"{label_text(label)} ({count:,})" for label, count in self.by_entry.items()]
        more = f"; and {len(counts) - _NAMED:,} more" if len(counts) > _NAMED else ""
        return f"{super().__str__()}\nFailed: {'; '.join(counts[:_NAMED])}{more}."


@dataclass(frozen=True)
class ShareValidation(Validation, ShareEstimate):
    """The same for a claim per row. The counts are of groups with a row that fails."""


def shapes_of(samples: Samples) -> Shapes:
    """Return the shape that one scenario has in each of its arrays."""
    first = samples.take(samples.at_ranks(np.arange(1)))
    return [tuple(getattr(leaf, "shape", ())[1:]) for leaf in batches.leaves(first)]


def refuse_broadcasting(known: Shapes, fresh: Shapes) -> None:
    """Refuse scenarios that lack an axis. CVXPY would repeat their entries without a word."""
    if len(known) != len(fresh):
        return
    for wanted, given in zip(known, fresh, strict=True):
        if np.sum(np.greater(given, 1)) < np.sum(np.greater(wanted, 1)):
            raise InputError(
                f"A scenario has the shape {wanted}, but these have {given}. Pass a batch, "
                "whose first axis is the scenario: for one of them, `scenarios[:1]`."
            )


def with_failures(
    template: Template, design: Design, estimate: Estimate, samples: Callable[[], Samples]
) -> Validation:
    """Return ``estimate`` with a count for each constraint that ``design`` fails."""
    names: list[str | int] = [*template.names] or [*range(len(template.columns))]
    counts = shares = np.full(template.width + len(names), estimate.count)
    is_per_row = isinstance(estimate, ShareEstimate)
    if estimate.count and (template.width > 1 or is_per_row):
        counts, shares = samples().fold(partial(_count_failures, template, design), add)
    keys: list[str | int | Label] = [*template.labels, *names]
    losses = shares if is_per_row else counts

    def rank(keys: list[Key], numbers: Array) -> dict[Key, int]:
        order = np.argsort(-numbers, kind="stable")[: np.count_nonzero(numbers)]
        return {keys[at]: int(numbers[at]) for at in order.tolist()}

    return (ShareValidation if is_per_row else Validation)(
        **vars(estimate),
        by_constraint=rank(names, counts[template.width :]),
        by_entry=rank(template.labels, counts[: template.width]),
        _tells_apart=len(names) > 1 or bool(template.names),
        _losses={keys[at]: float(losses[at]) for at in np.flatnonzero(losses).tolist()},
    )


def _count_failures(template: Template, design: Design, block: Block) -> Array:
    """Return a row of counts and one of summed shares, for each residual and each constraint."""
    starts = [each.start for each in template.names.values() or template.columns]
    if batches.count(block.batch) == 0:
        return np.zeros((2, template.width + len(starts)))
    tables = (template.table(design.point, part) for part in parts(block.batch, template.width))
    fails = np.vstack(
        [~(np.isfinite(each) & (each <= design.tolerances.tolerance)) for each in tables]
    )
    if block.edges is None:
        fails = fails[fails.any(axis=1)]
    shares = np.hstack([fails, np.logical_or.reduceat(fails, starts, axis=1)])
    if block.edges is not None:
        shares = (
            np.add.reduceat(shares, block.edges[:-1], dtype=int) / np.diff(block.edges)[:, None]
        )
    return np.array([np.count_nonzero(shares, axis=0), shares.sum(axis=0)])
