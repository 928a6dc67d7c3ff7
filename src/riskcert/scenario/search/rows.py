"""Scenarios in memory as a source of single linear inequalities."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES
from riskcert.scenario.cvx.affine import AffineForm, features
from riskcert.scenario.cvx.linear import read_inequalities
from riskcert.scenario.cvx.residuals import Array, finite_part
from riskcert.scenario.search.outcome import Declined
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.scoring import parts
from riskcert.scenario.search.tolerances import median
from riskcert.scenario.solvers.faults import LinearRows, not_finite

# A residual counts as more than rounding noise above this share of how much scenarios differ...
_OF_SPREAD = 1e-12
# ...plus this share of the size of its terms.
_OF_SIZE = 1e-14
# Both are estimated from so many scenarios.
_ROWS_FOR_SCALE = 16
# With fewer branches, skipping those that no scenario can reach saves less than it costs.
_FEWEST_SCREENED = 16
# The owner of a row that is the same in every scenario, and so is a hard constraint.
NOBODY = -1


@dataclass(frozen=True)
class Held:
    """Inequalities ``A v <= b`` in the entries of the variables.

    Attributes:
        owners: The position of each one's scenario, or `NOBODY`.
        columns: Which of the `ResidualColumns` it was found in.
        branches: Which of the scenario's inequalities it is. An ``abs`` or a ``maximum`` makes
            several inequalities of one residual.
        components: Which of the scenario's residuals that branch belongs to.
        duals: From the last solve.
    """

    A: sparse.csr_array
    b: Array
    owners: Indices
    columns: Indices
    branches: Indices
    components: Indices
    duals: Array

    @classmethod
    def none(cls, width: int) -> Self:
        """Return no rows."""
        none, no = np.zeros(0), NO_INDICES
        return cls(sparse.csr_array((0, width)), none, no, no, no, no, none)

    def __len__(self) -> int:
        return len(self.b)

    @property
    def rows(self) -> LinearRows:
        """What prices and conflicts need of them."""
        return LinearRows(self.A, self.b, self.components, self.owners)

    def __getitem__(self, which: Array) -> Self:
        if which.dtype == bool and which.all():
            return self
        return type(self)(*(getattr(self, each.name)[which] for each in fields(self)))

    def __add__(self, other: Self) -> Self:
        """Return these rows, and after them those of ``other`` that are new."""
        if not len(self):
            return other
        is_new = ~np.isin(other.keys, self.keys)
        other = other if is_new.all() else other[is_new]
        pairs = ((getattr(self, each.name), getattr(other, each.name)) for each in fields(self)[1:])
        return type(self)(
            sparse.vstack([self.A, other.A], format="csr"), *map(np.concatenate, pairs)
        )

    @property
    def keys(self) -> Indices:
        """A number that names each row."""
        return (self.owners << 32) + self.branches

    @property
    def scenarios(self) -> Indices:
        """The positions of the scenarios that own a row, ascending."""
        return np.unique(self.owners[self.owners != NOBODY])

    def with_duals(self, duals: Array) -> Self:
        """Return these rows with the last of the ``duals``."""
        return replace(self, duals=duals[len(duals) - len(self) :])


class ResidualColumns(NamedTuple):
    """Some columns of the residuals, each as a row of ``table``, with its rounding ``noise``."""

    columns: Indices
    table: Array
    noise: Array


class RowSource(ABC):
    """The scenarios of ``batch``, by their positions in it.

    Attributes:
        is_shared: Marks the columns that are the same in every scenario.
        is_parallel: Marks those in which scenarios move the right-hand side only.
        declined: Set once the source meets a scenario for which it cannot give rows. It then gives
            none, which ends the generation, and whatever that found is void.
    """

    def __init__(self, batch: Batch, is_shared: Array, is_parallel: Array) -> None:
        self.batch, self.count = batch, batches.count(batch)
        self.is_shared, self.is_parallel = is_shared, is_parallel
        self.declined: Declined | None = None

    @abstractmethod
    def residuals(self, v: Array, above: float) -> ResidualColumns:
        """Return at least the columns in which a residual is ``above`` so many times its noise."""

    @abstractmethod
    def rows(self, positions: Indices, columns: Indices, v: Array) -> Held:
        """Return the inequality that is tightest at ``v`` for each scenario and column."""


class MatrixSource(RowSource):
    """Rows from the compiled matrices. A column is a branch."""

    def __init__(self, form: AffineForm, batch: Batch) -> None:
        super().__init__(batch, form.is_constant, form.has_fixed_slopes)
        self._form, self._table = form, features(batch)
        if not np.isfinite(self._table.sum()):
            self.declined = Declined.MISMATCH  # The callable may well accept such numbers.
        some = self._table[:: 1 + self.count // _ROWS_FOR_SCALE]
        self._centre = median(some)
        self._some = some - self._centre
        self._sizes = np.abs(self._centre) + median(np.abs(self._some))

    def residuals(self, v: Array, above: float) -> ResidualColumns:
        coefficients = self._form.at(v)
        offsets, slopes = coefficients[:, 0], coefficients[:, 1:]
        middle, spread = offsets + slopes @ self._centre, median(np.abs(self._some @ slopes.T))
        size = np.abs(offsets) + np.abs(self._form.offsets[:, 0]) + np.abs(slopes) @ self._sizes
        noise = _OF_SPREAD * spread + _OF_SIZE * size
        columns = np.arange(len(noise))
        if len(noise) >= _FEWEST_SCREENED and above > -np.inf:
            # Skip the columns that no point of a box, or a ball, around all scenarios can reach.
            low, high, radius = self._extent
            in_box = np.maximum(slopes, 0) @ high + np.minimum(slopes, 0) @ low
            in_ball = radius * np.sqrt(np.square(slopes) @ np.square(high - low))
            columns = np.flatnonzero(
                middle + np.minimum(in_box, in_ball) >= above * noise + (above > 0) * 1e-300
            )
        table = slopes[columns] @ self._table.T
        table += offsets[columns, None]
        return ResidualColumns(columns, table, noise[columns])

    def rows(self, positions: Indices, columns: Indices, v: Array) -> Held:
        owners = np.where(self.is_shared[columns], NOBODY, positions)
        first = np.sort(np.unique((owners << 32) + columns, return_index=True)[1])
        owners, columns = owners[first], columns[first]
        A, b = self._form.rows(self._table[owners], columns)
        return Held(A, b, owners, columns, columns, self._form.components[columns], 0 * b)

    @cached_property
    def _extent(self) -> tuple[Array, Array, float]:
        """Return a box, relative to the centre, that holds every scenario; and a ball's radius.

        The ball holds them too, once each feature is divided by the box's side.
        """
        moved = np.subtract(self._table.T, self._centre[:, None], order="C")
        low, high = moved.min(axis=1), moved.max(axis=1)
        moved /= np.where(high > low, high - low, 1)[:, None]
        return low, high, float(np.sqrt(np.einsum("ij,ij->j", moved, moved).max()))


class CallableSource(RowSource):
    """Rows from the user's callable, whatever it does to a scenario. A column is a component."""

    def __init__(self, program: Program, batch: Batch) -> None:
        nowhere = np.zeros(program.template.width, bool)
        super().__init__(batch, nowhere, nowhere)
        self._program = program

    def residuals(self, v: Array, above: float) -> ResidualColumns:
        template, point = self._program.template, self._program.subproblem.point(v, rounded=False)
        tables = [template.table(point, part).T for part in parts(self.batch, template.width)]
        table = np.hstack(tables)
        if not np.isfinite(table.sum()):
            table[~np.isfinite(table)] = np.inf
        some = finite_part(table[:, :: 1 + self.count // _ROWS_FOR_SCALE]).T
        return ResidualColumns(
            np.arange(len(table)), table, _OF_SPREAD * median(np.abs(some - median(some)))
        )

    def rows(self, positions: Indices, columns: Indices, v: Array) -> Held:
        needed, which = np.unique(positions, return_inverse=True)
        pieces = self._program.template.pieces(batches.take(self.batch, needed))
        read = read_inequalities(pieces, len(needed), self._program.variables)
        if read is None:
            return self._decline(len(v))
        values = (read.slopes @ v + read.offsets)[read.places]
        if len(faulty := np.flatnonzero(~np.isfinite(values).all(axis=1))):
            raise not_finite(needed[faulty])
        if not all(piece.constraint.is_dcp() for piece in pieces):
            return self._decline(len(v))
        components, branches = read.components, columns.copy()
        if len(components) > len(self.is_shared):  # Take each residual's largest branch.
            for at in np.unique(columns).tolist():
                own, asked = np.flatnonzero(components == at), columns == at
                branches[asked] = own[values[np.ix_(which[asked], own)].argmax(axis=1)]
        places = read.places[which, branches]
        b = -read.offsets[places]
        return Held(read.slopes[places], b, positions, columns, branches, columns, 0 * b)

    def _decline(self, width: int) -> Held:
        self.declined = Declined.NOT_LINEAR
        return Held.none(width)
