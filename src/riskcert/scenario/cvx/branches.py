"""Reading an expression as the largest of a few affine branches, with their slopes."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy import constraints as kinds
from scipy import sparse

from riskcert.errors import InputError
from riskcert.samples.batches import Indices, dense
from riskcert.scenario.cvx.residuals import Array, Point
from riskcert.scenario.cvx.structure import REARRANGING

# A sum of maxima has a branch for each combination of theirs. With more than four absolute values
# (2**4 branches), CVXPY's auxiliary variables make a smaller program.
_MOST_COMBINATIONS = 16
# A point for expressions that hold no variable.
NO_VALUES = Point({}, {})


class NotLinearError(InputError):
    """A constraint cannot be written as a few linear inequalities."""

    def __str__(self) -> str:
        return "The constraints are convex and linear for some scenarios, but not for all."


@dataclass(frozen=True)
class Branches:
    """An expression whose entries are each the largest (if concave, least) of affine functions.

    Attributes:
        offsets: Their values at 0: a row for each branch, with the entries in C order.
        stored: Sparse rows of slopes, or None for zeros.
        sources: Which of those each of the flattened ``offsets`` has, unless each has its own. A
            row that is broadcast over the scenarios is stored once.
    """

    offsets: Array
    stored: Any = None
    sources: Indices | None = None

    @cached_property
    def slopes(self) -> Any:
        """A sparse row for each of the flattened ``offsets``, or None for zeros."""
        return self.stored if self.sources is None else self.stored[self.sources]

    @property
    def places(self) -> Indices:
        """The row of ``slopes`` that belongs to each entry of ``offsets``."""
        return np.arange(self.offsets.size).reshape(self.offsets.shape)

    def at(self, places: Indices) -> "Branches":
        """Return the affine functions at these ``places``, arranged as ``places`` is."""
        offsets = self.offsets.ravel()[places]
        if self.stored is None:
            return Branches(offsets)
        sources = places.ravel() if self.sources is None else self.sources[places.ravel()]
        if len(sources) > self.stored.shape[0]:
            return Branches(offsets, self.stored, sources)
        return Branches(offsets, self.stored[sources])

    def mapped(self, matrix: Any) -> "Branches":
        """Return a CSR ``matrix`` times the slopes of the one branch, with offsets of 0."""
        zeros = np.zeros((1, matrix.shape[0]))
        # CVXPY writes a broadcast as a product with ones, which only copies rows.
        if (np.diff(matrix.indptr) == 1).all() and (matrix.data == 1).all():
            return replace(self.at(matrix.indices[None]), offsets=zeros)
        return Branches(zeros, matrix @ self.slopes)

    def repeated(self, branches: Indices) -> "Branches":
        """Return these ``branches``, among which each one occurs at least once."""
        if len(branches) == len(self.offsets):
            return self
        return self.at(self.places[branches])

    def __neg__(self) -> "Branches":
        return Branches(-self.offsets, None if self.stored is None else -self.stored, self.sources)

    def __add__(self, other: "Branches") -> "Branches":
        counts = len(self.offsets), len(other.offsets)
        if min(counts) > 1 and counts[0] * counts[1] > _MOST_COMBINATIONS:
            raise NotLinearError
        mine, theirs = np.divmod(np.arange(counts[0] * counts[1]), counts[1])
        first, second = self.repeated(mine), other.repeated(theirs)
        offsets = first.offsets + second.offsets
        if first.stored is None or second.stored is None:
            return replace(second if first.stored is None else first, offsets=offsets)
        return Branches(offsets, first.slopes + second.slopes)


def branch_values(expressions: list[cp.Expression], point: Point) -> list[Array] | None:
    """Return each expression's values at ``point``, with a row for each of its affine branches.

    Returns None if one of them is not the largest of a few affine branches.
    """
    reader = BranchReader([], with_slopes=False, point=point)
    try:
        return [reader.read(each).offsets for each in expressions]
    except NotLinearError:
        return None


class BranchReader:
    """Reads an expression's affine branches by forward differentiation, each shared part once.

    Offsets are taken at the ``point``, and at 0 for ``variables`` to which it gives no value. With
    no ``variables``, affine parts are simply evaluated there.
    """

    def __init__(
        self, variables: list[cp.Variable], with_slopes: bool, point: Point = NO_VALUES
    ) -> None:
        self._point = point
        starts = np.cumsum([0, *(each.size for each in variables)])
        self._starts = {each.id: start for each, start in zip(variables, starts, strict=False)}
        self.width, self._with_slopes = int(starts[-1]), with_slopes
        self._known: dict[int, tuple[cp.Expression, Branches]] = {}

    def residual(self, constraint: cp.Constraint) -> Branches:
        """Return the branches that ``constraint`` holds at or below 0."""
        match constraint:
            case kinds.Inequality() | kinds.NonPos():
                return self.read(constraint.expr)
            case kinds.NonNeg():
                return -self.read(constraint.expr)
        raise NotLinearError

    def read(self, expression: cp.Expression) -> Branches:
        """Return the branches of ``expression``, or raise `NotLinearError`."""
        if id(expression) not in self._known:
            self._known[id(expression)] = expression, self._read_atom(expression)
        return self._known[id(expression)][1]

    def _read_atom(self, atom: Any) -> Branches:
        if atom.is_complex():
            raise NotLinearError
        if isinstance(atom, cp.Variable) and (self._starts or atom.id not in self._point.variables):
            if atom.id not in self._starts:
                raise NotLinearError
            size, start = atom.size, self._starts[atom.id]
            slopes = None
            if self._with_slopes:
                rows = np.arange(size + 1)
                slopes = sparse.csr_array(
                    (np.ones(size), start + rows[:-1], rows), (size, self.width)
                )
            value = self._point.variables.get(atom.id, np.zeros(size))
            return Branches(value.reshape(1, size), slopes)
        if atom.is_constant() or (not self._starts and atom.is_affine()):
            return Branches(dense(self._point.value(atom), float).reshape(1, -1))
        kind = type(atom).__name__
        if kind in REARRANGING:
            return self._read_rearrangement(atom)
        match kind:
            case "AddExpression":
                return reduce(Branches.__add__, self._read_broadcast_arguments(atom))
            case "NegExpression":
                return -self.read(atom.args[0])
            case "multiply" | "DivExpression":
                return self._read_scaling(atom)
            case "abs":
                return self._read_absolute_value(atom.args[0])
            case "maximum" | "minimum":
                return _stack_branches(self._read_broadcast_arguments(atom))
            case "max" | "min":
                return _reduce_to_branches(self.read(atom.args[0]), atom)
            case "norm_inf":
                return _reduce_to_branches(self._read_absolute_value(atom.args[0]), atom)
        if not atom.is_affine():
            raise NotLinearError
        return self._read_affine_atom(atom)

    def _read_absolute_value(self, argument: Any) -> Branches:
        """Return the branches of |argument|. A kinked argument must have a known sign."""
        inner = self.read(argument)
        if len(inner.offsets) == 1:
            return _stack_branches([inner, -inner])
        if argument.is_nonneg():
            return inner
        if argument.is_nonpos():
            return -inner
        raise NotLinearError

    def _read_broadcast_arguments(self, atom: Any) -> list[Branches]:
        return [_broadcast(self.read(each), each.shape, atom.shape) for each in atom.args]

    def _read_rearrangement(self, atom: Any) -> Branches:
        """Apply the atom to the positions of its arguments' entries, and gather those."""
        parts = [self.read(each) for each in atom.args]
        joined = concatenate_branches(parts)
        starts = np.cumsum([0, *(part.offsets.size for part in parts)])
        places = []
        for branch in range(max(len(part.offsets) for part in parts)):
            positions = [
                (start + part.places[branch % len(part.offsets)]).reshape(each.shape)
                for start, part, each in zip(starts, parts, atom.args, strict=False)
            ]
            places.append(np.asarray(atom.numeric(positions), np.int64).ravel())
        return joined.at(np.array(places))

    def _read_scaling(self, atom: Any) -> Branches:
        """Return the branches of an elementwise product with a constant, or a quotient by one."""
        varying, fixed = self._read_broadcast_arguments(atom)[
            :: -1 if atom.args[0].is_constant() else 1
        ]
        is_quotient = type(atom).__name__ == "DivExpression"
        if not (atom.args[1].is_constant() or (atom.args[0].is_constant() and not is_quotient)):
            raise NotLinearError
        factors = 1 / fixed.offsets if is_quotient else fixed.offsets
        slopes = varying.slopes
        if slopes is not None:
            each = np.tile(factors[0], len(varying.offsets))
            places = np.arange(len(each) + 1)
            slopes = sparse.csr_array((each, places[:-1], places), (len(each),) * 2) @ slopes
        return Branches(varying.offsets * factors, slopes)

    def _read_affine_atom(self, atom: Any) -> Branches:
        """Apply the chain rule to any other affine atom."""
        parts = {at: self.read(each) for at, each in enumerate(atom.args) if each.variables()}
        if any(len(part.offsets) > 1 for part in parts.values()):
            raise NotLinearError  # A kink times zeros passes for affine.
        values = [
            parts[at].offsets.reshape(each.shape) if at in parts else NO_VALUES.value(each)
            for at, each in enumerate(atom.args)
        ]
        offsets = dense(atom.numeric(values), float).reshape(1, -1)
        terms = [
            part.mapped(_derivative(atom, at, values))
            for at, part in parts.items()
            if part.stored is not None
        ]
        return reduce(Branches.__add__, terms, Branches(offsets))


def _derivative(atom: Any, at: int, values: list[Any]) -> Any:
    """Return the matrix from the entries of argument ``at`` to those of an affine ``atom``."""
    kind, argument = type(atom).__name__, atom.args[at]
    stack: tuple[int, ...] = atom.args[0].shape if kind == "MulExpression" and at == 1 else ()
    if len(stack) == 3 and argument.shape == (stack[0], stack[2], 1):
        # CVXPY repeats the vector of `stack @ x` for each matrix, so these make a block diagonal.
        columns = np.broadcast_to(np.arange(argument.size).reshape(stack[0], 1, -1), stack)
        entries = np.ravel(values[0]), columns.ravel(), np.arange(atom.size + 1) * stack[2]
        return sparse.csr_array(entries, (atom.size, argument.size))
    if kind == "MulExpression" and all(each.ndim in (1, 2) for each in atom.args):
        factor = values[1 - at]
        if at == 1:
            matrix = sparse.csr_array(factor.reshape(1, -1) if factor.ndim == 1 else factor)
            return _repeat_for_columns(matrix, argument.size // matrix.shape[1])
        matrix = sparse.csr_array(factor.reshape(1, -1) if factor.ndim == 1 else factor.T)
        return _repeat_on_diagonal(matrix, argument.size // matrix.shape[1])
    if kind == "Sum":
        groups = _reduction_groups(atom)
        starts = np.arange(0, groups.size + 1, len(groups))
        return sparse.csr_array(
            (np.ones(groups.size), groups.T.ravel(), starts), (atom.size, argument.size)
        )
    # CVXPY's own derivative is slower, transposed, and in Fortran order.
    down, across = (
        np.arange(each.size).reshape(each.shape, order="F").ravel() for each in (atom, argument)
    )
    return sparse.csr_array(atom._grad(values)[at].T)[down][:, across]


def _repeat_on_diagonal(matrix: Any, count: int) -> Any:
    """Return ``count`` copies of a CSR ``matrix`` on a diagonal. SciPy would copy them in turn."""
    (height, width), copies = matrix.shape, np.arange(count)[:, None]
    starts = np.append(0, matrix.indptr[1:] + matrix.nnz * copies)
    columns = (matrix.indices + width * copies).ravel()
    shape = count * height, count * width
    return sparse.csr_array((np.tile(matrix.data, count), columns, starts), shape)


def _repeat_for_columns(matrix: Any, count: int) -> Any:
    """Return the Kronecker product of a CSR ``matrix`` and an identity. SciPy's own is slow."""
    if count == 1:
        return matrix
    rows = matrix[np.repeat(np.arange(matrix.shape[0]), count)]
    shifts = np.repeat(np.arange(rows.shape[0]) % count, np.diff(rows.indptr))
    columns = rows.indices.astype(np.int64) * count + shifts
    return sparse.csr_array(
        (rows.data, columns, rows.indptr), (rows.shape[0], matrix.shape[1] * count)
    )


def concatenate_branches(parts: list[Branches]) -> Branches:
    """Return every branch of every part, end to end, as one."""
    offsets = np.concatenate([part.offsets for part in parts], axis=None)[None]
    given = [part.stored for part in parts if part.stored is not None]
    if not given or len(parts) == 1:
        return replace(parts[0], offsets=offsets)
    width = given[0].shape[1]
    stored = [
        sparse.csr_array((part.offsets.size, width)) if part.stored is None else part.stored.tocsr()
        for part in parts
    ]
    joined = sparse.vstack(stored, format="csr")
    if all(part.sources is None for part in parts):
        return Branches(offsets, joined)
    starts = np.cumsum([0, *(each.shape[0] for each in stored)])
    sources = [start + sources_of(part) for start, part in zip(starts, parts, strict=False)]
    return Branches(offsets, joined, np.concatenate(sources))


def sources_of(part: Branches) -> Indices:
    """Return the stored row of slopes for each of its flattened offsets."""
    return np.arange(part.offsets.size) if part.sources is None else part.sources


def _stack_branches(parts: list[Branches]) -> Branches:
    """Return the elementwise maximum of ``parts``, which has the branches of them all."""
    joined = concatenate_branches(parts)
    return replace(joined, offsets=joined.offsets.reshape(-1, parts[0].offsets.shape[1]))


def _broadcast(part: Branches, shape: tuple[int, ...], to: tuple[int, ...]) -> Branches:
    if part.offsets.shape[1] == math.prod(to):
        return part
    positions = np.broadcast_to(np.arange(part.offsets.shape[1]).reshape(shape), to)
    return part.at(part.places[:, positions.ravel()])


def _reduce_to_branches(part: Branches, atom: Any) -> Branches:
    """Return the maximum along the atom's axis: each entry along it becomes a branch."""
    return part.at(part.places[:, _reduction_groups(atom)].reshape(-1, atom.size))


def _reduction_groups(atom: Any) -> Indices:
    """Return, in a column for each entry of a reduction, the entries that it is made of."""
    argument = atom.args[0]
    positions = np.arange(argument.size).reshape(argument.shape)
    if atom.axis is not None:
        axes = np.atleast_1d(atom.axis)
        positions = np.moveaxis(positions, tuple(axes), range(len(axes)))
    return positions.reshape(-1, atom.size)
