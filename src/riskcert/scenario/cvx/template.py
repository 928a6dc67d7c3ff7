"""The user's callable from scenarios to constraints, checked once and then applied to batches."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise, starmap
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
from cvxpy import constraints as kinds

from riskcert.compression.coupling import require_among, require_rowwise
from riskcert.errors import InputError, RiskcertError, bad_argument
from riskcert.samples import Samples, as_samples, batches
from riskcert.samples.batches import Batch, dense
from riskcert.samples.keys import row_keys
from riskcert.scenario.cvx.residuals import (
    Array,
    Point,
    anywhere,
    finite_part,
    generic,
    require_supported,
    residuals_of,
)
from riskcert.scenario.cvx.tracing import Trace
from riskcert.scenario.cvx.views import copied, forms_of

Constraints: TypeAlias = cp.Constraint | Iterable[cp.Constraint]
ScenarioConstraints = Callable[[Any], Constraints | Mapping[str, Constraints]]
Label: TypeAlias = tuple[str | int, int]

# Two sizes, because one could coincide with a dimension of the model.
_PROBE_SIZES = (5, 7)
_FORMS = (
    "The callable gets a batch of any size, whose first axis is the scenario. It returns "
    "constraints with that same first axis, as in `lambda z: [z @ x <= 1]`, or constraints for "
    "each scenario in turn, as in `lambda As: [A.T @ P + P @ A << 0 for A in As]`. Data that "
    "varies belongs in the scenarios, and a constraint that uses none belongs in constraints=."
)


class HasRecourseError(Exception):
    """The callable makes variables of its own, so it needs the template that solves for them."""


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
        has_equalities: Whether any is an equality.
        is_one_by_one: Whether the callable makes constraints for each scenario in turn.
        width: How many residuals a scenario has.
        columns: Where each constraint stands in a row of residuals.
        names: If the callable returns a dict, where each name's constraints stand.
    """

    has_recourse = has_integer_recourse = False

    def __init__(self, function: ScenarioConstraints, probe: Batch) -> None:
        if not callable(function):
            raise bad_argument("scenario_constraints", "a callable on a batch", function)
        self._function = function
        rows = batches.count(probe)
        small, large = (batches.take(probe, np.arange(size) % rows) for size in _PROBE_SIZES)
        self._choose_view(small)
        first, second = self._call(small), self._call(large)
        for constraint in second:
            require_supported(constraint)
        calls = dict(zip(_PROBE_SIZES, (first, second), strict=True))
        again = self._returned(large)
        self.variables, self.parameters = self._lasting_leaves(list(_flattened(again)), calls)
        self.is_polyhedral: bool = cp.Problem(cp.Minimize(0), first).is_lp()
        self.has_matrices = any(isinstance(each, kinds.PSD) for each in first)
        self.has_equalities = any(isinstance(each, kinds.Zero | kinds.Equality) for each in first)
        self.is_one_by_one = len(first) != len(second)
        self._shapes = [_shape(constraint)[1:] for constraint in second]
        if self.is_one_by_one:
            self.width = _width(self.pieces(large)) // _PROBE_SIZES[1]
            self.columns, self.names = _columns(self._returned(batches.take(large, slice(1))), 1)
        else:
            self._whole_pieces(first, _PROBE_SIZES[0])
            self.width = _width(self._whole_pieces(second, _PROBE_SIZES[1])) // _PROBE_SIZES[1]
            self.columns, self.names = _columns(again, _PROBE_SIZES[1])
        self._trace = self._traced(probe) if self.is_one_by_one else None

    @property
    def is_traced(self) -> bool:
        """Whether the callable ran on a placeholder, and so cannot branch on a scenario."""
        return self._trace is not None

    def pieces(self, batch: Batch) -> list[Piece]:
        """Return the constraints of ``batch``."""
        rows = batches.count(batch)
        if self.is_one_by_one:
            singles = (self._call(batches.take(batch, slice(row, row + 1))) for row in range(rows))
            return [Piece(each, row) for row, single in enumerate(singles) for each in single]
        return self._whole_pieces(self._call(batch) if rows else [], rows)

    def _whole_pieces(self, constraints: list[cp.Constraint], rows: int) -> list[Piece]:
        """Return ``constraints`` that are each about all the ``rows``, if they have that shape."""
        if rows and len(constraints) != len(self._shapes):
            raise InputError(f"The number of constraints changed with the batch. {_FORMS}")
        for constraint, trailing in zip(constraints, self._shapes, strict=False):
            shape = _shape(constraint)
            squeezed = rows == 1 and np.prod(shape) == np.prod(trailing)
            if shape != (rows, *trailing) and not squeezed:
                raise InputError(
                    f"For {rows} scenarios the callable returned a constraint of shape {shape}, "
                    f"whose first axis is not the scenario. {_FORMS}"
                )
        return [Piece(constraint, slice(None)) for constraint in constraints]

    def table(self, point: Point, batch: Batch) -> Array:
        """Return a row of residuals for each scenario of ``batch``."""
        if self._trace is not None:
            return self._trace.residuals(point, self._view(batch))
        return self.residuals(point, self.pieces(batch), batches.count(batch))

    def tables(self, point: Point, batch: Batch) -> list[Array]:
        """Return the `table` in parts that stand side by side, which saves joining them."""
        if self.is_one_by_one:
            return [self.table(point, batch)]
        rows = batches.count(batch)
        return [part.reshape(rows, -1) for part in _evaluate(point, self.pieces(batch))]

    def residuals(self, point: Point, pieces: list[Piece], rows: int) -> Array:
        """Return a row of residuals for each of the ``rows`` scenarios behind ``pieces``."""
        if not self.is_one_by_one:
            parts = [part.reshape(rows, -1) for part in _evaluate(point, pieces)]
            return parts[0] if len(parts) == 1 else np.hstack(parts)
        sizes = [np.prod(_shape(piece.constraint)) for piece in pieces]
        if np.any(
            np.bincount(np.array([piece.rows for piece in pieces]), sizes, rows) != self.width
        ):
            raise InputError(f"Every scenario needs constraints of the same sizes. {_FORMS}")
        return np.concatenate(_evaluate(point, pieces), axis=None).reshape(rows, -1)

    def try_out(self, point: Point, probe: Batch) -> None:
        """Refuse plainly coupled rows before a search. The design is checked on all of them."""
        self.require_rowwise(point, as_samples(probe))

    def require_rowwise(self, point: Point, samples: Samples) -> None:
        """Refuse constraints under which a scenario's residual at ``point`` depends on others."""
        if not self.is_one_by_one:
            return require_rowwise(self.table, point, samples)
        # Such a callable is only ever given one scenario, so here it gets several for once.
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
        """Return residuals that show how much the ``others`` differ."""
        return others.table(point)

    def _lasting_leaves(
        self, again: list[cp.Constraint], calls: dict[int, list[cp.Constraint]]
    ) -> tuple[list[cp.Variable], list[cp.Parameter]]:
        """Return the variables and parameters of the largest of the ``calls``, made ``again``."""
        whole = cp.Problem(cp.Minimize(0), calls[max(calls)])
        known = {each.id for constraint in again for each in constraint.variables()}
        if any(each.id not in known for each in whole.variables()):
            raise HasRecourseError
        return whole.variables(), lasting_parameters(again, whole)

    def _call(self, batch: Batch) -> list[cp.Constraint]:
        if not (constraints := list(_flattened(self._returned(batch)))):
            raise InputError(f"The callable returned no constraint. {_FORMS}")
        return constraints

    def _returned(self, batch: Batch) -> Any:
        """Return the callable's constraints as a list, or as a dict of lists."""
        try:
            with np.errstate(all="ignore"):
                returned = self._function(self._view(batch))
                if isinstance(returned, Mapping):
                    return {name: list(_flattened(part)) for name, part in returned.items()}
                return list(_flattened(returned))
        except RiskcertError:
            raise
        except Exception as error:
            raise InputError(
                f"On {batches.count(batch)} scenarios the callable raised "
                f"{type(error).__name__}: {error}\n{_FORMS}"
            ) from error

    def _traced(self, probe: Batch) -> Trace | None:
        """Return a trace of the callable, if it runs on placeholders and means the same there."""
        try:
            with warnings.catch_warnings(action="ignore"):
                trace = Trace(lambda one: list(_flattened(self._function(one))), self._view(probe))
            # Real rows may be zero just where the two differ, so others are tried too.
            patternless = batches.map_leaves(_patternless, batches.take(probe, slice(2)))
            return (
                trace if self._agrees(trace, probe) and self._agrees(trace, patternless) else None
            )
        except Exception:  # The callable needs real numbers, or branches on them.
            return None

    def _agrees(self, trace: Trace, batch: Batch) -> bool:
        point = anywhere(self.variables)
        direct = self.residuals(point, self.pieces(batch), batches.count(batch))
        traced = trace.residuals(point, self._view(batch))
        rounding = 1e-13 * np.abs(finite_part(direct)).max()
        return traced.shape == direct.shape and np.allclose(traced, direct, 1e-9, rounding, True)

    def _choose_view(self, batch: Batch) -> None:
        """Find the form in which the callable takes a batch, and copy it if it is written to."""
        for form in forms_of(batch):
            self._view, trial = form, deepcopy(batch)
            with suppress(InputError):
                self._call(trial)
                if np.any(row_keys(trial) != row_keys(batch)):
                    self._view = partial(copied, form)
                return
        self._view = forms_of(batch)[0]


class Built:
    """A few scenarios whose constraints are built once, to be judged at several points."""

    def __init__(self, template: Template, batch: Batch) -> None:
        self._template, self.batch, self.count = template, batch, batches.count(batch)

    @cached_property
    def pieces(self) -> list[Piece]:
        """Their constraints."""
        return self._template.pieces(self.batch)

    def table(self, point: Point) -> Array:
        """Return a row of residuals for each of them."""
        if self._template.is_one_by_one:
            return self._template.table(point, self.batch)
        return self._template.residuals(point, self.pieces, self.count)


def constraint_text(name: str | int) -> str:
    """Return what a person is told that a constraint is called."""
    return name if isinstance(name, str) else f"constraint {name}"


def label_text(label: Label) -> str:
    """Return that for one entry of a constraint."""
    return f"{constraint_text(label[0])}, entry {label[1]}"


def _columns(returned: Any, rows: int) -> tuple[list[slice], dict[str, slice]]:
    """Return where each constraint, and each name, stands in a row of residuals."""
    named = returned if isinstance(returned, Mapping) else {"": returned}
    groups = {name: list(_flattened(part)) for name, part in named.items()}
    if not all(isinstance(name, str) and group for name, group in groups.items()):
        raise InputError("A dict from the callable maps each name, as text, to its constraints.")
    sizes = [math.prod(_shape(each)) // rows for group in groups.values() for each in group]
    edges = [0, *accumulate(sizes)]
    ends = [edges[count] for count in accumulate(map(len, groups.values()), initial=0)]
    names = dict(zip(groups, starmap(slice, pairwise(ends)), strict=True))
    return list(starmap(slice, pairwise(edges))), names if named is returned else {}


def _flattened(returned: Any) -> Iterator[cp.Constraint]:
    if isinstance(returned, cp.Constraint):
        yield returned
    elif isinstance(returned, Mapping):
        yield from _flattened(list(returned.values()))
    elif isinstance(returned, list | tuple | Iterator):
        for part in returned:
            yield from _flattened(part)
    else:
        raise bad_argument("What the callable returns", "CVXPY constraints", returned)


def _are_equal(one: Any, other: Any) -> bool:
    return np.shape(one) == np.shape(other) and bool(np.sum(one != other) == 0)


def _patternless(leaf: Any) -> Any:
    """Return rows like those of ``leaf``, with no pattern and no 0."""
    if not isinstance(leaf, np.ndarray):
        return leaf
    return (1 + 20 * generic(leaf.shape)).astype(leaf.dtype)


def lasting_parameters(again: list[cp.Constraint], whole: cp.Problem) -> list[cp.Parameter]:
    """Return the parameters of two calls on one batch, which must be the same."""
    known = {each.id for constraint in again for each in constraint.parameters()}
    if any(parameter.id not in known for parameter in whole.parameters()):
        raise InputError("A cp.Parameter is made inside the callable. Use the batch itself there.")
    return list(whole.parameters())


def common_constants(first: list[Any], second: list[Any]) -> list[Any]:
    """Return the numbers that two calls on different scenarios have in the same places."""
    ends = ([leaf.value for each in end for leaf in each.constants()] for end in (first, second))
    return [
        one for one, other in zip(*ends, strict=False) if one is other or _are_equal(one, other)
    ]


def _shape(constraint: cp.Constraint) -> tuple[int, ...]:
    """Return the shape of a constraint's residual."""
    if isinstance(constraint, kinds.Inequality | kinds.Equality):
        return tuple(constraint.expr.shape)
    shape = tuple(constraint.args[0].shape)
    return shape[:-2] if isinstance(constraint, kinds.PSD) else shape


def _width(pieces: list[Piece]) -> int:
    return int(sum(np.prod(_shape(piece.constraint)) for piece in pieces))


def _evaluate(point: Point, pieces: list[Piece]) -> list[Array]:
    return residuals_of(point, [piece.constraint for piece in pieces])
