"""Constraints that are affine in the scenario as well as in the variables, kept as matrices.

The matrices are read off the callable on made-up scenarios, so no counted one shapes them. They
only serve the search: before a design is certified, they must agree with the callable on every row.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import cvxpy as cp
import numpy as np
from scipy import sparse

from riskcert.errors import RiskcertError
from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices, is_a, is_frame
from riskcert.scenario.cvx.linear import LONG_STEP, entries, inequalities
from riskcert.scenario.cvx.residuals import Array, Point, generic_point
from riskcert.scenario.cvx.template import Built, Template

# The sizes of the made-up numbers on which the matrices are tested. Clipping, or a branch on a
# threshold, is likely to show at one of them.
_TEST_MAGNITUDES = 10.0 ** np.array([-6, -1, 0, 1, 3, 9])
# Reading the matrices takes one made-up scenario for each feature: 72 MB of them at this limit.
_MOST_FEATURES = 3000
# The most residuals that those scenarios may have in all, which take 34 MB.
_MOST_ROWS = 2**22
# How far the matrices may differ from the callable, as a share of a residual's terms. It allows
# for the rounding error of a sum of `_MOST_FEATURES` terms, with a factor of about ten to spare.
_AGREEMENT = 1e-11


def features(batch: Batch) -> Array:
    """Return the numbers of each scenario as a row."""
    parts = [leaf.to_numpy() if is_frame(leaf) else leaf for leaf in batches.leaves(batch)]
    parts = [np.asarray(part, float).reshape(len(part), -1) for part in parts]
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def scenarios_like(batch: Batch, table: Array) -> Batch:
    """Return a batch with the layout of ``batch`` whose `features` are ``table``."""
    leaves = batches.leaves(batch)
    ends = np.cumsum([batches.numbers_per_row(leaf) for leaf in leaves])
    parts = dict(zip(map(id, leaves), np.split(table, ends[:-1], axis=1), strict=True))

    def fill_leaf(leaf: Any) -> Any:
        part = parts[id(leaf)].reshape(-1, *leaf.shape[1:]).copy()
        if is_a(leaf, "polars", "DataFrame"):
            return type(leaf)(part, schema=leaf.columns, orient="row")
        if is_a(leaf, "pandas", "DataFrame"):
            return type(leaf)(part, columns=leaf.columns)
        return type(leaf)(part) if is_frame(leaf) else part

    return batches.map_leaves(fill_leaf, batch)


def made_up_scenarios(template: Template, like: Batch) -> Built | None:
    """Return the scenarios from which the matrices are read, with the layout of ``like``.

    They are the origin, a long step along each feature, and some to test the matrices on. Returns
    None if ``like`` has too many features, or holds anything but integers and float64.
    """
    width = batches.numbers_per_row(like)
    is_small = width <= _MOST_FEATURES and (1 + width) * template.width <= _MOST_ROWS
    if not is_small or not all(map(_holds_exact_numbers, batches.leaves(like))):
        return None
    table = np.vstack([np.zeros(width), LONG_STEP * np.eye(width), make_test_features(width)])
    return Built(template, scenarios_like(like, table))


def constants_of(made_up: Built) -> tuple[list[Any], list[tuple[Array, Array]]]:
    """Return the constants in a batch callable's constraints: the fixed ones, and the moving.

    A moving constant is made from the scenario. It is given as a pair: its value for a scenario of
    zeros, and how much it rises from there to a scenario of ones.
    """
    fixed, moving, steps = [], [], slice(1, 1 + batches.numbers_per_row(made_up.batch))
    for each in (leaf.value for piece in made_up.pieces for leaf in piece.constraint.constants()):
        if made_up.count not in each.shape or abs(each).max() <= np.sqrt(LONG_STEP):
            fixed.append(each)
        elif isinstance(each, np.ndarray):
            rows = np.moveaxis(each, each.shape.index(made_up.count), 0)
            moving.append((rows[0], rows[steps].sum(axis=0) / LONG_STEP))
    return fixed, moving


def moving_constants(template: Template, like: Batch) -> list[tuple[Array, Array]]:
    """Return the moving constants, as `constants_of` does, also for a callable written in turn.

    They come from two calls: on a scenario of zeros, and on one of ones.
    """
    if not all(map(_holds_exact_numbers, batches.leaves(like))):
        return []
    rows = (np.full((1, batches.numbers_per_row(like)), value) for value in (0.0, 1.0))
    try:
        calls = [template.pieces(scenarios_like(like, row)) for row in rows]
    except RiskcertError:
        return []
    ends = ([c.value for piece in call for c in piece.constraint.constants()] for call in calls)
    return [
        (zero, one - zero)
        for zero, one in zip(*ends, strict=False)
        if not batches.is_sparse(zero) and np.shape(zero) == np.shape(one) and zero is not one
    ]


@dataclass(frozen=True)
class AffineForm:
    """Branch j of scenario z has the residual ``(1, z) @ (slopes[j] @ v + offsets[j])``.

    Attributes:
        slopes: The matrices of all branches, one under the other.
        blocks: For each constraint, how many branches and how many entries it has.
        components: For each branch, the column of the residuals that it belongs to.
    """

    variables: list[cp.Variable]
    slopes: Any
    offsets: Array
    blocks: list[tuple[int, int]]
    components: Indices

    @classmethod
    def of(cls, made_up: Built, variables: list[cp.Variable], earlier: Self | None) -> Self | None:
        """Return the form of the callable, if it has one, from its `made_up_scenarios`.

        The slopes of an ``earlier`` form are kept if new parameters have left them as they were.
        """
        table, point = features(made_up.batch), generic_point(variables)
        steps = 1 + table.shape[1]
        try:
            tried = made_up.table(point)[steps:]
            if earlier is not None and earlier.offsets.shape == (tried.shape[1], steps):
                origin = Point({key: 0 * value for key, value in point.variables.items()}, {})
                form = replace(earlier, offsets=_to_coefficients(made_up.table(origin)[:steps].T))
                if form.agrees(point, table[steps:], tried).all():
                    return form
            read = inequalities(made_up.pieces, len(table), variables)
            places = read.places[:steps].T
            slopes = _difference_matrix(read.sources[places], read.stored.shape[0]) @ read.stored
            form = cls(
                variables,
                slopes,
                _to_coefficients(read.offsets[places]),
                read.blocks,
                read.components,
            )
            if form.agrees(point, table[steps:], tried).all():
                return form
        except (RiskcertError, ValueError, ArithmeticError):
            pass  # An affine callable would have taken the made-up numbers.
        return None

    @cached_property
    def has_fixed_slopes(self) -> Array:
        """Mark the branches in which scenarios move the right-hand side only."""
        counts = np.diff(self.slopes.indptr).reshape(self.offsets.shape)
        return np.asarray(~counts[:, 1:].any(axis=1))

    @cached_property
    def is_constant(self) -> Array:
        """Mark the branches that are the same in every scenario."""
        return np.asarray(self.has_fixed_slopes & ~self.offsets[:, 1:].any(axis=1))

    @cached_property
    def _absolute_slopes(self) -> Any:
        return abs(self.slopes)

    def at(self, v: Array) -> Array:
        """Return, for each branch, the coefficients of (1, z) at the decision ``v``."""
        return np.asarray((self.slopes @ v).reshape(self.offsets.shape) + self.offsets)

    def sizes(self, v: Array) -> Array:
        """Return, for each number of `at`, the sum of the absolute values of its terms."""
        sizes = (self._absolute_slopes @ np.abs(v)).reshape(self.offsets.shape)
        return np.asarray(sizes + np.abs(self.offsets))

    def rows(self, table: Array, branches: Indices) -> tuple[Any, Array]:
        """Return A and b of ``A v <= b``: one branch for each row of features in ``table``."""
        count, width = len(branches), self.offsets.shape[1]
        weights = np.column_stack([np.ones(count), table])
        places = branches[:, None] * width + np.arange(width)
        mixing = sparse.csr_array(
            (weights.ravel(), places.ravel(), np.arange(count + 1) * width),
            (count, self.offsets.size),
        )
        return mixing @ self.slopes, -np.vecdot(weights, self.offsets[branches])

    def largest(self, by_branch: Array) -> Array:
        """Turn a row for each branch into a row for each component, the largest of its branches."""
        if all(count == 1 for count, _ in self.blocks):
            return by_branch
        parts = np.split(by_branch, np.cumsum([count * size for count, size in self.blocks])[:-1])
        pairs = zip(parts, self.blocks, strict=True)
        return np.vstack([part.reshape(*block, -1).max(axis=0) for part, block in pairs])

    def residuals(self, coefficients: Array, table: Array) -> Array:
        """Return a row of residuals for each row of ``table``, given ``coefficients`` from `at`."""
        by_branch = coefficients[:, 1:] @ table.T
        by_branch += coefficients[:, :1]
        return self.largest(by_branch).T

    def agrees(self, point: Point, table: Array, residuals: Array) -> Array:
        """Return a mask of the rows of ``table`` whose ``residuals`` these matrices reproduce."""
        v = entries(point, self.variables)
        with np.errstate(all="ignore"):
            gaps = np.abs(self.residuals(self.at(v), table) - residuals)
            allowed = _AGREEMENT * self.residuals(self.sizes(v), np.abs(table))
        return np.asarray(((gaps <= allowed) & np.isfinite(allowed)).all(axis=1))


class Tabulated(Built):
    """A few scenarios whose residuals come from the matrices, which is quicker than calling.

    Use it only for checks that can refuse a design. The callable itself must accept one.
    """

    def __init__(self, template: Template, batch: Batch, form: AffineForm) -> None:
        super().__init__(template, batch)
        self._form, self._features = form, features(batch)

    def table(self, point: Point) -> Array:
        form = self._form
        return form.residuals(form.at(entries(point, form.variables)), self._features)


class MatrixCheck:
    """Checks the matrices against the callable on many scenarios, at one point.

    It compares one weighted sum of each scenario's residuals, as a checksum. That costs far less
    than `AffineForm.agrees`, which compares them all.
    """

    def __init__(self, form: AffineForm, point: Point) -> None:
        v = entries(point, form.variables)
        self._form, self._coefficients = form, form.at(v)
        self._sizes = form.largest(form.sizes(v))
        self._unequal = 1 + np.arange(len(self._sizes)) / max(len(self._sizes) - 1, 1)

    def agrees(self, batch: Batch, residuals: list[Array]) -> bool:
        """Return whether these are the ``residuals`` that the matrices give."""
        table = features(batch)
        with np.errstate(all="ignore"):
            # The weights bring every residual to a size of at most about 1, and all differ, so that
            # errors in two of them are unlikely to cancel.
            reach = np.sqrt(np.vecdot(table.T, table.T))
            sizes = self._sizes[:, 0] + self._sizes[:, 1:] @ reach
            weights = self._unequal / np.maximum(sizes, 1e-100)
            if len(weights) == len(self._coefficients):
                summed = weights @ self._coefficients
                expected = table @ summed[1:] + summed[0]
            else:
                expected = self._form.residuals(self._coefficients, table) @ weights
            for part in residuals:
                expected -= part @ weights[: part.shape[1]]
                weights = weights[part.shape[1] :]
            return bool(np.abs(expected).max(initial=0) <= _AGREEMENT)


def _holds_exact_numbers(leaf: Any) -> bool:
    """Return whether ``leaf`` is an array of integers or float64.

    Single precision rounds inside the callable, so it would never agree with the matrices.
    """
    array = leaf.to_numpy() if is_frame(leaf) else leaf
    is_array = type(array) in (np.ndarray, np.memmap) and array.size > 0
    return is_array and (array.dtype.kind in "biu" or array.dtype == np.float64)


@lru_cache(maxsize=8)
def make_test_features(width: int) -> Array:
    """Return numbers of all sizes, each with both signs, and small whole ones such as codes."""
    generator = np.random.default_rng(0)
    tried = _TEST_MAGNITUDES[:, None] * generator.uniform(-2, 2, (len(_TEST_MAGNITUDES), width))
    whole = generator.permuted(np.tile(np.arange(4.0), (width, 1)), axis=1).T
    return np.vstack([tried, -tried, whole])


def _to_coefficients(at_steps: Array) -> Array:
    """Turn each row's values at the origin and after each step into coefficients of (1, z)."""
    return np.hstack([at_steps[:, :1], (at_steps[:, 1:] - at_steps[:, :1]) / LONG_STEP])


def _difference_matrix(places: Indices, total: int) -> Any:
    """Return the matrix of finite differences: (a step's row − the origin's row) / `LONG_STEP`."""
    weights = np.zeros((*places.shape, 2))
    weights[:, 0, 0], weights[:, 1:] = 1, np.array([1, -1]) / LONG_STEP
    pairs = np.stack([places, np.broadcast_to(places[:, :1], places.shape)], axis=-1)
    starts = 2 * np.arange(places.size + 1)
    matrix = sparse.csr_array((weights.ravel(), pairs.ravel(), starts), (places.size, total))
    matrix.sum_duplicates()  # A row that no step moves cancels here, before it is multiplied.
    matrix.eliminate_zeros()
    return matrix
