"""The rows of a model file as CVXPY constraints, and the cost of its second stage."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise, starmap
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from riskcert.arrays import Floats, Mask
from riskcert.samples.batches import Indices
from riskcert.scenario.cvx.calls import TrialCalls
from riskcert.scenario.cvx.residuals import Point
from riskcert.scenario.recourse.template import RecourseTemplate


class Terms(NamedTuple):
    """Term t adds ``weights[t]`` times a scenario's entry ``sources[t]`` to one coefficient."""

    rows: Indices
    columns: Indices
    sources: Indices
    weights: Floats

    def within(self, numbers: Indices, place: slice) -> "Terms":
        """Return the terms whose ``numbers``, which are their rows or columns, lie in ``place``."""
        kept = (place.start <= numbers) & (numbers < place.stop)
        return Terms(self.rows[kept], self.columns[kept], self.sources[kept], self.weights[kept])


class LaterVariables(NamedTuple):
    """Variables that each scenario has of its own, with their lower and upper ``bounds``."""

    bounds: Floats
    are_integer: bool
    names: Sequence[str]

    @property
    def label(self) -> str:
        """The name of the CVXPY variable that holds them all."""
        return "later integers" if self.are_integer else "later"

    def make(self, count: int) -> cp.Variable:
        """Return them for so many scenarios."""
        shape = count, self.bounds.shape[1]
        if not self.bounds[0].any() and np.isinf(self.bounds[1]).all():
            return cp.Variable(shape, self.label, integer=self.are_integer, nonneg=True)
        ends = [np.tile(end, (count, 1)) for end in self.bounds]
        return cp.Variable(shape, self.label, integer=self.are_integer, bounds=ends)


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Residuals ``coefficients @ (x, later variables, 1)``, which must be at most 0, or 0.

    It serves a `Program` as an `AffineConstraint` does, for models that are too large to be dense.

    Attributes:
        fixed: The coefficients in a scenario of zeros.
        terms: What a scenario adds to them.
        is_equality: Marks the residuals that must be 0. Within a name, they come last.
        row_names: The file's name for each residual.
        names: Which residuals each of the callable's constraints has.
    """

    fixed: sparse.csr_array
    terms: Terms
    is_equality: Mask
    row_names: Sequence[str]
    names: dict[str, slice] = field(default_factory=dict)
    later: Sequence[LaterVariables] = ()

    @property
    def parts(self) -> list[slice]:
        """The residuals of each constraint that the callable makes, in their order."""
        return [rows for place in self.names.values() for rows in self._by_kind(place)]

    def for_design(self, x: cp.Variable) -> cp.Constraint:
        """Return the CVXPY constraint, if no row is uncertain and all are of one kind."""
        values, limits = self.fixed[:, :-1] @ x, -self.fixed[:, [-1]].toarray().ravel()
        return values == limits if self.is_equality.any() else values <= limits

    def for_scenarios(self, x: cp.Variable) -> Callable[..., dict[str, list[cp.Constraint]]]:
        """Return the function from a batch to constraints on ``x``, and on new later variables."""
        parts = {
            name: [self._constrain(x, rows) for rows in self._by_kind(place)]
            for name, place in self.names.items()
        }

        def for_batch(batch: Floats, later: Sequence[cp.Variable] = ()) -> Any:
            later = later or [each.make(len(batch)) for each in self.later]
            return {name: [make(batch, later) for make in made] for name, made in parts.items()}

        return for_batch

    def residuals(self, x: Floats, batch: Floats, name: str | None = None) -> Floats:
        """Return each scenario's residuals at ``x``, with its best recourse if it has one.

        With a ``name``, only the rows of that constraint count.
        """
        if self.later:
            variable = cp.Variable(len(x))
            template = RecourseTemplate(TrialCalls(self.for_scenarios(variable), batch))
            return template.table(Point({variable.id: x}, {}), batch)
        x_and_1, (rows, columns, sources, weights) = np.append(x, 1), self.terms
        shape = batch.shape[1], self.fixed.shape[0]
        slopes = sparse.csr_array((weights * x_and_1[columns], (sources, rows)), shape)
        values = batch @ slopes + self.fixed @ x_and_1
        values = np.where(self.is_equality, np.abs(values), values)
        return np.asarray(values if name is None else values[:, self.names[name]])

    def _by_kind(self, place: slice) -> Iterator[slice]:
        middle = place.stop - int(self.is_equality[place].sum())
        parts = slice(place.start, middle), slice(middle, place.stop)
        return (part for part in parts if part.stop > part.start)

    def _constrain(self, x: cp.Variable, rows: slice) -> Callable[..., cp.Constraint]:
        """Return the function from a batch and its later variables to these ``rows``."""
        fixed, height = self.fixed[rows], rows.stop - rows.start
        terms = self.terms.within(self.terms.rows, rows)
        sizes = [x.size, *(each.bounds.shape[1] for each in self.later), 1]
        *blocks, constant = [
            _Block.of(fixed, terms._replace(rows=terms.rows - rows.start), columns)
            for columns in starmap(slice, pairwise(accumulate(sizes, initial=0)))
        ]
        offsets = constant.fixed.toarray().T
        shared = cp.reshape(blocks[0].fixed @ x, (1, height), order="C")
        x_as_row = cp.reshape(x, (1, x.size), order="C")

        def constrain(batch: Floats, later: Sequence[cp.Variable]) -> cp.Constraint:
            values = shared
            for block, variable in zip(blocks[1:], later, strict=True):
                values = values + variable @ block.fixed.T
            for block, variable in zip(blocks, [x_as_row, *later], strict=True):
                if len(block.sources):
                    products = cp.multiply(batch[:, block.sources], variable[:, block.columns])
                    values = values + products @ block.into_rows
            limits = -(batch[:, constant.sources] @ constant.into_rows + offsets)
            return values == limits if self.is_equality[rows.start] else values <= limits

        return constrain


class _Block(NamedTuple):
    """Some columns of the coefficients. ``into_rows`` weights each term and adds it to its row."""

    fixed: sparse.csr_array
    columns: Indices
    sources: Indices
    into_rows: sparse.csr_array

    @classmethod
    def of(cls, fixed: sparse.csr_array, terms: Terms, place: slice) -> "_Block":
        rows, columns, sources, weights = terms.within(terms.columns, place)
        shape = len(rows), fixed.shape[0]
        into_rows = sparse.csr_array((weights, (np.arange(len(rows)), rows)), shape)
        return cls(fixed[:, place], columns - place.start, sources, into_rows)


@dataclass(frozen=True, eq=False)
class LaterCost:
    """The terms of the objective that hold later variables y: c'y + x'Py + ½ y'Qy."""

    c: Floats
    p: sparse.csr_array
    q: sparse.csr_array

    def mean(
        self, x: cp.Variable, first_q: sparse.csr_array | None, later: Sequence[cp.Variable]
    ) -> cp.Expression:
        """Return their mean over the scenarios of ``later``, plus ½ x'·``first_q``·x.

        Only the whole quadratic form need be convex, so the first stage's is part of it.
        """
        y = later[0] if len(later) == 1 else cp.hstack(later)
        count = y.shape[0]
        cost = cp.sum(y @ self.c) / count
        if first_q is None and not self.q.nnz:
            return cost
        across = sparse.kron(np.full((1, count), 1 / count), self.p)
        within = sparse.kron(sparse.eye_array(count) / count, self.q)
        whole = sparse.block_array([[first_q, across], [across.T, within]], format="csc")
        return cost + cp.quad_form(cp.hstack([x, cp.vec(y, order="C")]), whole, assume_PSD=True) / 2
