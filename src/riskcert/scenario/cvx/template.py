"""The user's callable from scenarios to constraints, checked once and then applied to batches."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, product, starmap
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
from cvxpy import constraints as kinds

from riskcert.compression.coupling import require_among, require_rowwise
from riskcert.errors import InputError
from riskcert.process import warnings_ignored
from riskcert.samples import Samples, as_samples, batches
from riskcert.samples.batches import Batch, dense
from riskcert.scenario.cvx.calls import FORMS, TrialCalls, flatten
from riskcert.scenario.cvx.leaves import Snapshot, are_equal
from riskcert.scenario.cvx.residuals import (
    Array,
    Point,
    finite_part,
    generic,
    generic_point,
    residuals_of,
)
from riskcert.scenario.cvx.structure import rounds_one_way
from riskcert.scenario.cvx.tracing import Trace

# A constraint's name or number, and the place of one entry in it.
Label: TypeAlias = tuple[str | int, int]

# A trace may differ from the callable by the rounding of a reordered sum: this share of a residual,
_TRACE_RELATIVE_ERROR = 1e-9
# and, where terms cancel, this share of the largest residual.
_TRACE_ERROR_OF_LARGEST = 1e-13


@dataclass(frozen=True)
class Piece:
    """A constraint, with the rows of the batch that it is about: all of them, or one."""

    constraint: cp.Constraint
    rows: slice | int


class Template:
    """Turns a batch of scenarios into constraints, or into residuals.

    Attributes:
        variables: The variables that the constraints use.
        parameters: Their parameters.
        is_polyhedral: Whether the constraints are piecewise linear in the variables.
        has_matrices: Whether any is a matrix inequality.
        matrix_load: The numbers that a solver keeps for one scenario's matrix inequalities.
        has_equalities: Whether any is an equality.
        is_one_by_one: Whether the callable makes constraints for each scenario in turn.
        width: How many residuals a scenario has.
        columns: Where each constraint stands in a row of residuals.
        names: If the callable returns a dict, where each name's constraints stand.
        layout: The shape that each name, or else each number, has in one scenario, as written.
        has_sums: Marks the residuals whose rounding depends on the order of a sum.
    """

    has_recourse = has_integer_recourse = False
    _last_call: tuple[Batch, list[Piece]] | None = None

    def __init__(self, trial: TrialCalls) -> None:
        self._caller = trial.caller
        self.variables, self.parameters = trial.variables, trial.parameters
        (few, first), (many, second) = trial.made.items()
        self.is_polyhedral: bool = cp.Problem(cp.Minimize(0), first).is_lp()
        self.has_matrices = any(isinstance(each, kinds.PSD) for each in first)
        self.matrix_load = sum(map(_count_dense_entries, first)) // few
        self.has_equalities = any(isinstance(each, kinds.Zero | kinds.Equality) for each in first)
        self.is_one_by_one = len(first) != len(second)
        self._shapes = [residual_shape(constraint)[1:] for constraint in second]
        if self.is_one_by_one:
            self.width = _count_residuals(self.pieces(trial.batch(many))) // many
            written, rows = self._caller.call(trial.batch(1)), 1
        else:
            self._batch_pieces(first, few)
            self.width = _count_residuals(self._batch_pieces(second, many)) // many
            written, rows = trial.again, many
        self.columns, self.names = _locate_columns(written, rows)
        self.layout = _lay_out(written, 0 if self.is_one_by_one else 1)
        sizes = [part.stop - part.start for part in self.columns]
        self.has_sums = ~np.repeat([rounds_one_way(each) for each in flatten(written)], sizes)
        self._trace = self._try_tracing(trial.probe) if self.is_one_by_one else None

    @property
    def is_traced(self) -> bool:
        """Whether the callable ran on a placeholder, and so cannot branch on a scenario."""
        return self._trace is not None

    def pieces(self, batch: Batch) -> list[Piece]:
        """Return the constraints of ``batch``."""
        if (last := self._last_call) is None:
            return self._build_pieces(batch)
        if last[0] is not batch:
            self._last_call = last = batch, self._build_pieces(batch)
        return last[1]

    @contextmanager
    def reusing_last_call(self) -> Iterator[None]:
        """In the block, `pieces` makes one call for a batch that it is given twice in a row.

        A callable that answers differently each time would go unnoticed. So the caller must test
        it afterwards, by `require_rowwise` or against matrices.
        """
        self._last_call = None, []
        try:
            yield
        finally:
            self._last_call = None

    def _build_pieces(self, batch: Batch) -> list[Piece]:
        rows = batches.count(batch)
        if not self.is_one_by_one:
            return self._batch_pieces(self._call(batch) if rows else [], rows)
        pieces, constants = [], Snapshot()
        for row in range(rows):
            for constraint in self._call(batches.take(batch, slice(row, row + 1))):
                constants.add(constraint.constants())  # A later call must not write to them.
                pieces.append(Piece(constraint, row))
        return pieces

    def _batch_pieces(self, constraints: list[cp.Constraint], rows: int) -> list[Piece]:
        """Return ``constraints`` that are each about all the ``rows``, if they have that shape."""
        if rows and len(constraints) != len(self._shapes):
            raise InputError(f"The number of constraints changed with the batch. {FORMS}")
        for constraint, trailing in zip(constraints, self._shapes, strict=False):
            shape = residual_shape(constraint)
            squeezed = rows == 1 and math.prod(shape) == math.prod(trailing)
            if shape != (rows, *trailing) and not squeezed:
                raise InputError(
                    f"For {rows} scenarios the callable returned a constraint of shape {shape}, "
                    f"whose first axis is not the scenario. {FORMS}"
                )
        return [Piece(constraint, slice(None)) for constraint in constraints]

    def table(self, point: Point, batch: Batch) -> Array:
        """Return a row of residuals for each scenario of ``batch``."""
        if self._trace is not None:
            return self._trace.residuals(point, self._caller.view(batch))
        return self.residuals(point, self.pieces(batch), batches.count(batch))

    def tables(self, point: Point, batch: Batch) -> list[Array]:
        """Return the `table` as blocks of columns, which saves the copy that joins them."""
        if self.is_one_by_one:
            return [self.table(point, batch)]
        rows = batches.count(batch)
        return [part.reshape(rows, -1) for part in _evaluate(point, self.pieces(batch))]

    def residuals(self, point: Point, pieces: list[Piece], rows: int) -> Array:
        """Return a row of residuals for each of the ``rows`` scenarios behind ``pieces``."""
        if not self.is_one_by_one:
            parts = [part.reshape(rows, -1) for part in _evaluate(point, pieces)]
            return parts[0] if len(parts) == 1 else np.hstack(parts)
        sizes = [math.prod(residual_shape(piece.constraint)) for piece in pieces]
        if np.any(
            np.bincount(np.array([piece.rows for piece in pieces]), sizes, rows) != self.width
        ):
            raise InputError(f"Every scenario needs constraints of the same sizes. {FORMS}")
        return np.concatenate(_evaluate(point, pieces), axis=None).reshape(rows, -1)

    def try_out(self, point: Point, probe: Batch) -> None:
        """Refuse a callable that couples the rows of ``probe``, before any time is spent solving.

        This is only an early warning. The final design gets `require_rowwise` on all samples.
        """
        self.require_rowwise(point, as_samples(probe))

    def require_rowwise(self, point: Point, samples: Samples) -> None:
        """Refuse constraints under which a scenario's residual at ``point`` depends on others."""
        if not self.is_one_by_one:
            return require_rowwise(self.table, point, samples, makes_copies=True)
        # A callable written in turn is otherwise given one scenario at a time, which would hide
        # any coupling. So compare one call on all of them with those single calls.
        batch = samples.take(samples.at_ranks(np.arange(len(samples))))
        whole = [Piece(constraint, 0) for constraint in self._call(batch)]
        together = np.concatenate(_evaluate(point, whole), axis=None)
        return require_among(together, self.table(point, batch))

    @cached_property
    def labels(self) -> list[Label]:
        """For each residual, the name or number of its constraint, and its place in that."""
        parts = self.names.items() or enumerate(self.columns)
        return [(name, at) for name, part in parts for at in range(part.stop - part.start)]

    def matrices(self, point: Point, batch: Batch) -> dict[int, Array]:
        """Return each scenario's matrices that must be semidefinite, by their columns."""
        rows, pieces = batches.count(batch), self.pieces(batch)
        found: dict[int, Array] = {}
        for number, columns in enumerate(self.columns):
            alike = [piece.constraint for piece in pieces[number :: len(self.columns)]]
            if all(isinstance(each, kinds.PSD) for each in alike):
                values = np.array([dense(point.value(each.args[0])) for each in alike])
                stacks = values.reshape(rows, -1, *values.shape[-2:]).swapaxes(0, 1)
                found |= dict(enumerate(stacks, columns.start))
        return found

    def fixed_constants(self, probe: Batch) -> list[Any]:
        """Return the numbers that the constraints hold whatever the scenario."""
        return common_constants(*(self._call(batches.take(probe, np.array([r]))) for r in (0, -1)))

    def spread_table(self, point: Point, others: "Built") -> Array:
        """Return residuals of the ``others``, from which to measure how much scenarios differ."""
        return others.table(point)

    def _call(self, batch: Batch) -> list[cp.Constraint]:
        return self._caller.constraints(batch)

    def _try_tracing(self, probe: Batch) -> Trace | None:
        """Return a trace of the callable, if it runs on placeholders and means the same there."""
        try:
            with warnings_ignored():
                trace = Trace(
                    lambda one: list(flatten(self._caller.function(one))), self._caller.view(probe)
                )
            # Zeros in the real rows could hide a difference, so generic rows are compared too.
            generic_rows = batches.map_leaves(_make_generic, batches.take(probe, slice(2)))
            # A symmetric matrix hides a transposition, and another may be outside an atom's domain.
            points = (generic_point(self.variables, symmetric=each) for each in (False, True))
            cases = product(points, (Built(self, probe), Built(self, generic_rows)))
            return (
                trace if all(self._agrees_with_callable(trace, *each) for each in cases) else None
            )
        except Exception:  # The callable needs real numbers, or branches on them.
            return None

    def _agrees_with_callable(self, trace: Trace, point: Point, built: "Built") -> bool:
        direct = self.residuals(point, built.pieces, built.count)
        traced = trace.residuals(point, self._caller.view(built.batch))
        rounding = _TRACE_ERROR_OF_LARGEST * np.abs(finite_part(direct)).max()
        return traced.shape == direct.shape and np.allclose(
            traced, direct, rtol=_TRACE_RELATIVE_ERROR, atol=rounding, equal_nan=True
        )


class Built:
    """A few scenarios whose constraints are built once, to be judged at several points."""

    def __init__(self, template: Template, batch: Batch) -> None:
        self.template, self.batch, self.count = template, batch, batches.count(batch)

    @cached_property
    def pieces(self) -> list[Piece]:
        """Their constraints."""
        return self.template.pieces(self.batch)

    def table(self, point: Point) -> Array:
        """Return a row of residuals for each of them."""
        if self.template.is_one_by_one:
            return self.template.table(point, self.batch)
        return self.template.residuals(point, self.pieces, self.count)


def constraint_text(name: str | int) -> str:
    """Return what a person is told that a constraint is called."""
    return name if isinstance(name, str) else f"constraint {name}"


def entry_text(name: str | int, entry: tuple[int, ...]) -> str:
    """Return what a person is told that the ``entry`` at an index of a constraint is called."""
    return f"{constraint_text(name)}{list(entry) or ''}"


def locate_entry(
    layout: Mapping[str | int, tuple[int, ...]], column: int
) -> tuple[str | int, tuple[int, ...]]:
    """Return the name and the index of an entry, where the shapes of ``layout`` are joined."""
    for name, shape in layout.items():
        if column < math.prod(shape):
            return name, tuple(map(int, np.unravel_index(column, shape)))
        column -= math.prod(shape)
    raise IndexError("The constraints have fewer entries.")


def label_text(label: Label) -> str:
    """Return what a person is told that one entry of a constraint is called."""
    return f"{constraint_text(label[0])}, entry {label[1]}"


def _locate_columns(returned: Any, rows: int) -> tuple[list[slice], dict[str, slice]]:
    """Return where each constraint, and each name, stands in a row of residuals."""
    named = returned if isinstance(returned, Mapping) else {"": returned}
    groups = {name: list(flatten(part)) for name, part in named.items()}
    if not all(isinstance(name, str) and group for name, group in groups.items()):
        raise InputError("A dict from the callable maps each name, as text, to its constraints.")
    sizes = [math.prod(residual_shape(each)) // rows for group in groups.values() for each in group]
    edges = [0, *accumulate(sizes)]
    ends = [edges[count] for count in accumulate(map(len, groups.values()), initial=0)]
    names = dict(zip(groups, starmap(slice, pairwise(ends)), strict=True))
    return list(starmap(slice, pairwise(edges))), names if named is returned else {}


def _lay_out(returned: Any, skipped: int) -> dict[str | int, tuple[int, ...]]:
    """Return the shape under each name or number, without the first ``skipped`` axes."""
    groups = returned.items() if isinstance(returned, Mapping) else enumerate(returned)
    return {
        name: joint_shape([residual_shape(each)[skipped:] for each in flatten(part)])
        for name, part in groups
    }


def joint_shape(shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
    """Return the shape of constraints that share a name. Several are flattened and joined."""
    return shapes[0] if len(shapes) == 1 else (sum(map(math.prod, shapes)),)


def _make_generic(leaf: Any) -> Any:
    """Return rows like those of ``leaf``, with no pattern and no 0."""
    if not isinstance(leaf, np.ndarray):
        return leaf
    return (1 + 20 * generic(leaf.shape)).astype(leaf.dtype)


def common_constants(first: list[cp.Constraint], second: list[cp.Constraint]) -> list[Any]:
    """Return the numbers that two calls on different scenarios have in the same places."""
    ends = ([leaf.value for each in end for leaf in each.constants()] for end in (first, second))
    return [one for one, other in zip(*ends, strict=False) if one is other or are_equal(one, other)]


def residual_shape(constraint: cp.Constraint) -> tuple[int, ...]:
    """Return the shape of a constraint's residual."""
    if isinstance(constraint, kinds.Inequality | kinds.Equality):
        return tuple(constraint.expr.shape)
    shape = tuple(constraint.args[0].shape)
    return shape[:-2] if isinstance(constraint, kinds.PSD) else shape


def _count_dense_entries(constraint: cp.Constraint) -> int:
    """Return the size of the dense blocks that an interior-point method has for ``constraint``."""
    if not isinstance(constraint, kinds.PSD):
        return 0
    side = constraint.args[0].shape[-1]
    return int(math.prod(residual_shape(constraint)) * (side * (side + 1) // 2) ** 2)


def _count_residuals(pieces: list[Piece]) -> int:
    return int(sum(math.prod(residual_shape(piece.constraint)) for piece in pieces))


def _evaluate(point: Point, pieces: list[Piece]) -> list[Array]:
    return residuals_of(point, [piece.constraint for piece in pieces])
