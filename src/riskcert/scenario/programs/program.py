"""A program that has been read: its objective and constraints, as numbers and formulas."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from riskcert.arrays import Floats
from riskcert.errors import FileError, InputError
from riskcert.scenario.programs.formulas import Formula
from riskcert.tables import Table
from riskcert.tables.table import counted, listed

# Up to here, one product of the features with their shares beats laying out every matrix.
_FEATURES_PER_VARIABLE = 8


@dataclass(frozen=True)
class Matrix:
    """Numbers, with zeros at the (row, column) places that ``formulas`` fill."""

    name: str
    numbers: NDArray[np.float64]
    formulas: dict[tuple[int, int], Formula]

    def constant(self) -> NDArray[np.float64]:
        """Return the numbers of a matrix that may not depend on the scenario."""
        refuse_formulas(self.formulas.values())
        return self.numbers

    def shaped(self, rows: int, columns: int, reason: str) -> "Matrix":
        """Return this matrix if it has this shape."""
        if self.numbers.shape != (rows, columns):
            height, width = self.numbers.shape
            raise InputError(
                f"{self.name} is {height} by {width}, but must be {rows} by {columns}: {reason}."
            )
        return self

    def mirrored_formulas(self) -> Iterator[tuple[float | Formula, Formula]]:
        """Check a square matrix's symmetry, and yield the pairs that only scenarios can check."""
        differs = ~are_close(self.numbers, self.numbers.T)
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


def are_close(first: Any, second: Any) -> Any:
    """Return where two cells agree to the digits that files usually keep."""
    return np.isclose(first, second, rtol=1e-6, atol=1e-12)


@dataclass(frozen=True)
class Residuals:
    """The vector ``coefficients(delta) @ (x, 1)``: A x + b, or a matrix inequality flattened.

    Attributes:
        fixed: The coefficients that are numbers; the last column multiplies 1.
        varying: The coefficients that are formulas, by (row, column).
        matrix_size: The side of the matrix that the vector flattens, or None for A x + b.
        mirrors: Pairs of cells that must be equal in every scenario for the sake of symmetry.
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
        mirrors = [pair for term in terms for pair in term.mirrored_formulas()]
        return cls(np.column_stack([t.numbers.ravel() for t in ordered]), varying, size, mirrors)

    @cached_property
    def columns(self) -> list[int]:
        """The columns of delta that are read. A batch holds these alone, in this order."""
        return sorted(set().union(*(formula.columns for formula in self.varying.values())))

    def check(self, batch: Floats, place: Callable[[int], str]) -> None:
        """Refuse scenarios in which a cell is not finite, or a matrix is not symmetric."""
        delta = dict(zip(self.columns, batch.T, strict=True))
        with np.errstate(all="ignore"):
            for formula in self._split.features:
                if not (finite := np.isfinite(values := formula(delta))).all():
                    raise InputError(
                        f"{formula.place} = {formula.spelling[:60]!r} is {values[~finite][0]} for "
                        f"the scenario on {place(int(finite.argmin()))}."
                    )
            for mirror, formula in self.mirrors:
                other = mirror(delta) if isinstance(mirror, Formula) else mirror
                if not (equal := are_close(formula(delta), other)).all():
                    raise InputError(
                        f"{formula.place} differs from its mirror image for the scenario on "
                        f"{place(int(equal.argmin()))}, but the matrix must be symmetric."
                    )

    def constraints(self, x: cp.Variable) -> Callable[[Floats], Any]:
        """Return the callable that `riskcert.scenario.solve` takes."""
        extended, fixed = cp.hstack([x, np.ones(1)]), self._split.fixed
        varying_part = self._varying_part(extended)
        fixed_part = cp.reshape(sparse.csr_array(fixed) @ extended, (1, -1), order="C")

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

    def worst(self, x: Floats, batch: Floats, name: str | None = None) -> Floats:
        """Return each scenario's largest residual at ``x``, of all or of one ``name``."""
        extended, delta = np.append(x, 1), dict(zip(self.columns, batch.T, strict=True))
        values = np.tile(self.fixed @ extended, (len(batch), 1))
        for (row, column), formula in self.varying.items():
            values[:, row] += formula(delta) * extended[column]
        if (size := self.matrix_size) is not None:
            values = np.linalg.eigvalsh(values.reshape(-1, size, size))
        return np.asarray((values if name is None else values[:, self.names[name]]).max(axis=1))

    @cached_property
    def _split(self) -> "_Split":
        fixed, terms = self.fixed.copy(), []
        for place, formula in self.varying.items():
            fixed[place], multiples = formula.split()
            terms += [(feature, weight, *place) for feature, weight in multiples.items()]
        used, weights, rows, columns = zip(*terms, strict=True)
        features = sorted(dict.fromkeys(used), key=lambda feature: min(feature.columns))
        position = {feature: j for j, feature in enumerate(features)}
        places = np.array([[position[feature] for feature in used], rows, columns])
        return _Split(fixed, features, np.array(weights), *places)

    def _varying_part(self, extended: cp.Expression) -> Callable[[Floats], Any]:
        """Return the map from the features of a batch to their share of the residuals."""
        _, features, weights, sources, rows, columns = self._split
        count, height, width = len(features), len(self.fixed), extended.size
        if count <= _FEATURES_PER_VARIABLE * width:
            places = (sources * height + rows, columns)
            spread = sparse.csr_array((weights, places), (count * height, width))
            shares = cp.reshape(spread @ extended, (count, height), order="C")
            return lambda values: values @ shares
        layout = sparse.csr_array(
            (weights, (rows * width + columns, sources)), (height * width, count)
        )

        def laid_out(values: Floats) -> Any:
            matrices = (layout @ values.T).T.reshape(-1, width)
            return cp.reshape(matrices @ extended, (-1, height), order="C")

        return laid_out

    @cached_property
    def _features_are_columns(self) -> bool:
        return [each.steps for each in self._split.features] == [(j,) for j in self.columns]

    def _features_of(self, batch: Floats) -> Floats:
        if self._features_are_columns:
            return batch
        delta = dict(zip(self.columns, np.ascontiguousarray(batch.T), strict=True))
        with np.errstate(all="ignore"):
            return np.array([feature(delta) for feature in self._split.features]).T


class _Split(NamedTuple):
    """The coefficients as numbers plus multiples of features: columns, and formulas not affine.

    Most cells are affine in a few columns, so thousands of them cost one small product. Term t adds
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
        source: The file's keys that count, as JSON values.
        ignored: The file's other keys.
        uncertain: The constraint that each scenario makes.
        certain: G x + h and the matrix inequality E, where present.
        width: In numeric mode, how many numbers a scenario has.
        rhos: The prices of slack to try; 0 allows no slack.
        taus: The weights of the norm to try.
        beta: The file's ``confidence``, if it has one.
        variables: The names of the entries of x, if they have any.
        integer: The entries that must be whole numbers.
        columns: The names of the columns of delta, if the file names them.
        constant: A further term of the objective.
        maximises: Whether the file maximises, and so states the negative of this objective.
    """

    source: dict[str, Any]
    ignored: list[str]
    c: Floats
    q: Floats | None
    uncertain: Residuals
    certain: list[Residuals]
    rhos: list[float]
    taus: list[float]
    x_ref: Floats
    p: float
    beta: float | None
    width: int | None = None
    variables: Sequence[str] = ()
    integer: Sequence[int] = ()
    columns: Sequence[str] = ()
    constant: float = 0.0
    maximises: bool = False

    def read_among(self, table: Table) -> list[str]:
        """Return the columns of ``table`` that the scenarios are made of, in their order."""
        if self.columns:
            try:
                return [table.find(self.columns[j]) for j in self.uncertain.columns]
            except FileError as error:
                raise FileError(f"{error} A name that is no variable must be a column.") from error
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
