"""A program that has been read: its objective and constraints, as numbers and formulas."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from riskcert.arrays import Floats
from riskcert.errors import FileError, InputError, Place, ProgramError, Question
from riskcert.scenario.programs.formulas import Formula
from riskcert.scenario.programs.sparse_rows import LaterCost, SparseRows
from riskcert.tables import Table
from riskcert.tables.table import counted, listed

# With up to this many features for each variable, it is quicker to multiply the features by
# their terms than to build each scenario's matrix.
_FEATURES_PER_VARIABLE = 8


@dataclass(frozen=True)
class Matrix:
    """Numbers, with zeros at the (row, column) places that ``formulas`` fill."""

    name: str
    numbers: Floats
    formulas: dict[tuple[int, int], Formula]

    def constant(self) -> Floats:
        """Return the numbers of a matrix that may not depend on the scenario."""
        refuse_formulas(self.formulas.values())
        return self.numbers

    def require_shape(self, rows: int, columns: int, reason: str) -> "Matrix":
        """Return this matrix, or raise unless it has this shape, which ``reason`` explains."""
        if self.numbers.shape != (rows, columns):
            height, width = self.numbers.shape
            raise InputError(
                f"{self.name} is {height} by {width}, but must be {rows} by {columns}: {reason}."
            )
        return self

    def check_symmetry(self) -> Iterator[tuple[float | Formula, Formula]]:
        """Raise unless the numbers are symmetric. Yield the pairs that only scenarios can check."""
        differs = ~_are_close(self.numbers, self.numbers.T)
        for (i, j), formula in self.formulas.items():
            differs[i, j] = differs[j, i] = False
            if (mirror := self.formulas.get((j, i), float(self.numbers[j, i]))) != formula:
                yield mirror, formula
        if differs.any():
            i, j = np.argwhere(differs)[0]
            raise InputError(f"{self.name} must be symmetric, but [{i}][{j}] is not [{j}][{i}].")


def refuse_formulas(formulas: Iterable[Formula]) -> None:
    """Refuse cells that depend on the scenario, in a part of the program that may not."""
    if (formula := next(iter(formulas), None)) is not None:
        raise InputError(f"{formula.place} uses delta, which only A_d, b_d and F_d may do.")


def _are_close(first: Any, second: Any) -> Any:
    """Return where two cells agree to the digits that files usually keep."""
    return np.isclose(first, second, rtol=1e-6, atol=1e-12)


@dataclass(frozen=True)
class AffineConstraint:
    """A x + b <= 0, or F_0 + Σ x_j F_j ⪯ 0, with coefficients that may depend on the scenario.

    Both are held as the vector of residuals ``coefficients(delta) @ (x, 1)``. A matrix inequality
    is flattened by rows.

    Attributes:
        fixed: The coefficients that are numbers; the last column multiplies 1.
        varying: The coefficients that are formulas, by (row, column).
        matrix_size: The side of the matrix that the vector flattens, or None for A x + b.
        mirrors: Pairs of cells that must be equal in every scenario, or a matrix is not symmetric.
        names: Which entries of the vector each named constraint has, if they have names.
    """

    fixed: Floats
    varying: dict[tuple[int, int], Formula]
    matrix_size: int | None = None
    mirrors: Sequence[tuple[float | Formula, Formula]] = ()
    names: dict[str, slice] = field(default_factory=dict)

    @classmethod
    def linear(cls, a: Matrix, b: Matrix) -> Self:
        """Return A x + b."""
        offsets = {(i, a.numbers.shape[1]): formula for (i, _), formula in b.formulas.items()}
        return cls(np.hstack([a.numbers, b.numbers]), a.formulas | offsets)

    @classmethod
    def semidefinite(cls, terms: Sequence[Matrix]) -> Self:
        """Return F_0 + Σ x_j F_j."""
        size, ordered = len(terms[0].numbers), [*terms[1:], terms[0]]
        varying = {
            (i * size + j, column): formula
            for column, term in enumerate(ordered)
            for (i, j), formula in term.formulas.items()
        }
        mirrors = [pair for term in terms for pair in term.check_symmetry()]
        return cls(np.column_stack([t.numbers.ravel() for t in ordered]), varying, size, mirrors)

    @cached_property
    def columns(self) -> list[int]:
        """The columns of delta that are read. A batch holds these alone, in this order."""
        return sorted(set().union(*(formula.columns for formula in self.varying.values())))

    def check(self, batch: Floats, place: Callable[[int], str]) -> None:
        """Refuse scenarios in which a cell is not finite, or a matrix is not symmetric."""
        delta = dict(zip(self.columns, batch.T, strict=True))
        with np.errstate(all="ignore"):
            for formula in self._terms.features:
                if not (finite := np.isfinite(values := formula(delta))).all():
                    raise InputError(
                        f"{formula.place} = {formula.spelling[:60]!r} is {values[~finite][0]} for "
                        f"the scenario on {place(int(finite.argmin()))}."
                    )
            for mirror, formula in self.mirrors:
                other = mirror(delta) if isinstance(mirror, Formula) else mirror
                if not (equal := _are_close(formula(delta), other)).all():
                    raise InputError(
                        f"{formula.place} differs from its mirror image for the scenario on "
                        f"{place(int(equal.argmin()))}, but the matrix must be symmetric."
                    )

    def for_scenarios(self, x: cp.Variable) -> Callable[[Floats], Any]:
        """Return the function from a batch of scenarios to constraints on ``x``, for `solve`."""
        x_and_1, fixed = cp.hstack([x, np.ones(1)]), self._terms.fixed
        varying_part = self._varying_part(x_and_1)
        fixed_part = cp.reshape(sparse.csr_array(fixed) @ x_and_1, (1, -1), order="C")

        def for_batch(batch: Floats) -> Any:
            residuals = varying_part(self._features_of(batch))
            if fixed.any():
                residuals = residuals + fixed_part
            if self.names:
                return {name: [residuals[:, rows] <= 0] for name, rows in self.names.items()}
            if self.matrix_size is None:
                return [residuals <= 0]
            shape = (len(batch), self.matrix_size, self.matrix_size)
            return [cp.reshape(residuals, shape, order="C") << 0]

        return for_batch

    def for_design(self, x: cp.Variable) -> cp.Constraint:
        """Return the CVXPY constraint, if no coefficient depends on the scenario."""
        values, size = self.fixed[:, :-1] @ x + self.fixed[:, -1], self.matrix_size
        return values <= 0 if size is None else cp.reshape(values, (size, size), order="C") << 0

    def residuals(self, x: Floats, batch: Floats, name: str | None = None) -> Floats:
        """Return each scenario's residuals or eigenvalues at ``x``: above 0 if violated.

        With a ``name``, only the rows of that constraint count.
        """
        x_and_1, delta = np.append(x, 1), dict(zip(self.columns, batch.T, strict=True))
        values = np.tile(self.fixed @ x_and_1, (len(batch), 1))
        for (row, column), formula in self.varying.items():
            values[:, row] += formula(delta) * x_and_1[column]
        if (size := self.matrix_size) is not None:
            values = np.linalg.eigvalsh(values.reshape(-1, size, size))
        return np.asarray(values if name is None else values[:, self.names[name]])

    @cached_property
    def _terms(self) -> "_Terms":
        fixed, terms = self.fixed.copy(), []
        for place, formula in self.varying.items():
            fixed[place], multiples = formula.split()
            terms += [(feature, weight, *place) for feature, weight in multiples.items()]
        used, weights, rows, columns = zip(*terms, strict=True)
        features = sorted(dict.fromkeys(used), key=lambda feature: min(feature.columns))
        position = {feature: j for j, feature in enumerate(features)}
        places = np.array([[position[feature] for feature in used], rows, columns])
        return _Terms(fixed, features, np.array(weights), *places)

    def _varying_part(self, x_and_1: cp.Expression) -> Callable[[Floats], Any]:
        """Return the function from a batch's features to what they add to its residuals."""
        _, features, weights, sources, rows, columns = self._terms
        count, height, width = len(features), len(self.fixed), x_and_1.size
        if count <= _FEATURES_PER_VARIABLE * width:
            places = (sources * height + rows, columns)
            stacked = sparse.csr_array((weights, places), (count * height, width))
            # Row f holds the residuals that one unit of feature f adds.
            per_feature = cp.reshape(stacked @ x_and_1, (count, height), order="C")
            return lambda values: values @ per_feature
        to_coefficients = sparse.csr_array(
            (weights, (rows * width + columns, sources)), (height * width, count)
        )

        def by_matrices(values: Floats) -> Any:
            matrices = (to_coefficients @ values.T).T.reshape(-1, width)
            return cp.reshape(matrices @ x_and_1, (-1, height), order="C")

        return by_matrices

    @cached_property
    def _features_are_columns(self) -> bool:
        return [each.steps for each in self._terms.features] == [(j,) for j in self.columns]

    def _features_of(self, batch: Floats) -> Floats:
        if self._features_are_columns:
            return batch
        delta = dict(zip(self.columns, np.ascontiguousarray(batch.T), strict=True))
        with np.errstate(all="ignore"):
            return np.array([feature(delta) for feature in self._terms.features]).T


class _Terms(NamedTuple):
    """The coefficients as ``fixed`` numbers plus weighted ``features`` of the scenario.

    A feature is a column of delta, or a formula that is not affine in those. Most cells are affine
    in a few columns, so thousands of cells cost one small matrix product. Term t adds
    ``weights[t]`` times feature ``sources[t]`` to the coefficient at ``rows[t], columns[t]``.
    """

    fixed: Floats
    features: list[Formula]
    weights: Floats
    sources: NDArray[np.int64]
    rows: NDArray[np.int64]
    columns: NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise ½ x'Qx + c'x + tau·‖x − x_ref‖_p + rho·Σ slack, subject to the scenarios.

    Attributes:
        uncertain: The constraint that each scenario makes.
        certain: The constraints that are the same in all scenarios: G x + h, and E.
        source: The file's keys that count, as JSON values.
        ignored: The file's other keys.
        rhos: The prices of slack to try; 0 allows no slack.
        taus: The weights of the norm to try.
        beta: The file's ``confidence``, if it has one.
        width: In numeric mode, how many numbers a scenario has.
        variables: The names of the entries of x, if they have any.
        integer: The entries that must be whole numbers.
        columns: The names of the columns of delta, if it names them, and where each first stands.
        constant: A further term of the objective.
        maximises: Whether the file maximises, and so states the negative of this objective.
        bounds: The lower and the upper limit of each entry of x, as two rows.
        later_cost: The cost of a recourse, whose mean is a further term of the objective.
        uncertain_rows: The rows of a model file that hold a column, as text.
    """

    c: Floats
    q: Floats | sparse.csr_array | None
    uncertain: AffineConstraint | SparseRows
    certain: Sequence[AffineConstraint | SparseRows]
    source: dict[str, Any] = field(default_factory=dict)
    ignored: Sequence[str] = ()
    rhos: Sequence[float] = (0.0,)
    taus: Sequence[float] = (0.0,)
    x_ref: Floats | float = 0.0
    p: float = 2.0
    beta: float | None = None
    width: int | None = None
    variables: Sequence[str] = ()
    integer: Sequence[int] = ()
    columns: Mapping[str, Place] = field(default_factory=dict)
    constant: float = 0.0
    maximises: bool = False
    bounds: Floats | None = None
    later_cost: LaterCost | None = None
    uncertain_rows: Sequence[str] = ()

    def find_columns(self, table: Table) -> list[str]:
        """Return the columns of ``table`` that the scenarios are made of, in their order."""
        if isinstance(self.uncertain, SparseRows):
            return [table.find(name) for name in self.columns]
        if self.columns:
            named = list(self.columns.items())
            return [_find_column(table, *named[j]) for j in self.uncertain.columns]
        table = table.without_index()
        width = len(table.columns)
        has = f"{table.name} has {counted(width, 'column')}"
        if self.width not in (None, width):
            raise InputError(
                f"In numeric mode a row holds this program's flattened matrices, {self.width:,} "
                f"numbers in all, but {has}."
            )
        for formula in self.uncertain.varying.values():
            for column in formula.columns:
                if not -width <= column < width:
                    raise InputError(
                        f"{formula.place} reads delta[{str(column)[:20]}], but {has} "
                        f"({listed(table.columns)}), so the last is delta[{width - 1}]."
                    )
        return [table.columns[j] for j in self.uncertain.columns]


def _find_column(table: Table, name: str, place: Place) -> str:
    try:
        return table.find(name)
    except Question:
        raise
    except FileError as error:
        reminder = " A name that is no variable must be a column."
        raise ProgramError(*error.parts, reminder, place=place) from error
