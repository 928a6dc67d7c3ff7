"""The uncounted scenarios' constraints as matrices, where they are piecewise linear.

A column is one affine branch of a residual, such as one side of an absolute value. They
may depend on the scenario in any way. The matrices only shape designs, and judge none.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import cvxpy as cp
import numpy as np
from scipy import linalg, sparse

from riskcert.samples import batches
from riskcert.scenario.at_risk.uncounted import Uncounted
from riskcert.scenario.cvx.affine import AffineForm
from riskcert.scenario.cvx.affine import features as numbers_of
from riskcert.scenario.cvx.linear import read_inequalities
from riskcert.scenario.cvx.residuals import Array, Point, generic_point
from riskcert.scenario.cvx.structure import is_affine_inequality
from riskcert.scenario.cvx.template import Piece

# The most entries of all matrices together, which take 134 MB.
_MOST_NUMBERS = 2**24
# The most entries, zeros included, where every row is read on its own.
_MOST_LISTED = 2**22
# The most features. Finding them takes time that grows with their square.
_MOST_FEATURES = 600
# How many random combinations of the residuals are sketched at each random point.
_COMBINATIONS_AT_A_POINT = 48
# A direction of the sketch with a smaller singular value is no feature. Its columns have size 1.
_NEGLIGIBLE = 1e-6
# The share of a number that may be rounding error, after a few thousand operations.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class ResidualMatrices(ABC):
    """Each row's columns as functions of v = (1, x), where x holds the ``variables``, flattened.

    Attributes:
        residual_of: For each column, the residual that it is a branch of.
        claim_of: For each column, the number of its claim.
    """

    variables: list[cp.Variable]
    residual_of: Array
    claim_of: Array

    def flat(self, point: Point) -> Array:
        """Return v at ``point``."""
        return np.concatenate([1, *(point.value(each) for each in self.variables)], axis=None)

    def in_variables(self, matrix: Any) -> Any:
        """Return a sparse ``matrix`` on v as one on (1, x)."""
        return matrix

    def join_branches(self, table: Array) -> Array:
        """Return ``table`` with each column replaced by the largest branch of its residual."""
        order = np.argsort(self.residual_of, kind="stable")
        starts = np.flatnonzero(np.diff(self.residual_of[order], prepend=-1))
        if len(starts) == len(order):
            return table
        return np.maximum.reduceat(table[:, order], starts, axis=1)[:, self.residual_of]

    @abstractmethod
    def table(self, point: Point) -> Array:
        """Return the columns of every row at ``point``."""

    @abstractmethod
    def coefficients(self, rows: Array, columns: Array) -> Any:
        """Return a sparse matrix with the coefficients of v for each pair of a row and a column."""

    @abstractmethod
    def averaged(self, chosen: Array) -> Any:
        """Return the same for each column's mean over the rows that are ``chosen`` for it."""


@dataclass(frozen=True)
class FeatureRows(ResidualMatrices):
    """Column j of row i is ``(mean[j] + features[i] @ deviations[j]) @ v``.

    The features have mean 0 and unit covariance.
    """

    features: Array
    mean: Array
    deviations: Array

    @cached_property
    def is_cone(self) -> Array:
        """A mask of the columns whose standard deviation depends on the design."""
        return np.asarray(self.deviations[:, :, 1:].any(axis=(1, 2)))

    def table(self, point: Point) -> Array:
        x = self.flat(point)
        return np.asarray(self.mean @ x + self.features @ (self.deviations @ x).T)

    def coefficients(self, rows: Array, columns: Array) -> Any:
        matrix = self.mean[columns]
        for column in np.unique(columns):
            pairs = columns == column
            matrix[pairs] += self.features[rows[pairs]] @ self.deviations[column]
        return sparse.csr_array(matrix)

    def averaged(self, chosen: Array) -> Any:
        features = (chosen / chosen.sum(axis=0)).T @ self.features
        return sparse.csr_array(self.mean + (features[:, None] @ self.deviations)[:, 0])


@dataclass(frozen=True)
class FixedSlopeRows(FeatureRows):
    """Columns whose right-hand sides alone move, for a model too wide for dense matrices.

    Here v is (1, ``slopes @ x``), with an entry for each column. Each column has one feature of its
    own: its right-hand side, standardised.
    """

    slopes: Any

    @classmethod
    def of(cls, uncounted: Uncounted, form: AffineForm) -> Self:
        """Return the rows of a ``form`` in which every branch has fixed slopes."""
        sides = form.offsets[:, 0] + numbers_of(uncounted.batch) @ form.offsets[:, 1:].T
        centre, spread, count = sides.mean(axis=0), sides.std(axis=0), len(form.offsets)
        return cls(
            variables=form.variables,
            residual_of=form.components,
            claim_of=uncounted.claim_of[form.components],
            features=(sides - centre) / np.where(spread > 0, spread, 1),
            mean=np.column_stack([centre, np.eye(count)]),
            deviations=np.pad(spread[:, None, None], ((0, 0), (0, 0), (0, count))),
            slopes=form.slopes[:: form.offsets.shape[1]],
        )

    def flat(self, point: Point) -> Array:
        return np.append(1, self.slopes @ super().flat(point)[1:])

    def in_variables(self, matrix: Any) -> Any:
        return sparse.hstack([matrix[:, :1], matrix[:, 1:] @ self.slopes], format="csr")

    def table(self, point: Point) -> Array:
        return np.asarray(self.mean @ self.flat(point) + self.features * self.deviations[:, 0, 0])

    def coefficients(self, rows: Array, columns: Array) -> Any:
        return self._at_features(columns, self.features[rows, columns])

    def averaged(self, chosen: Array) -> Any:
        means = (chosen * self.features).sum(axis=0) / chosen.sum(axis=0)
        return self._at_features(np.arange(len(means)), means)

    def _at_features(self, columns: Array, features: Array) -> Any:
        moved = sparse.diags_array(features) @ sparse.csr_array(self.deviations[:, 0])[columns]
        return sparse.csr_array(self.mean)[columns] + moved


@dataclass(frozen=True)
class ListedRows(ResidualMatrices):
    """Column j of row i is ``matrix[places[i, j]] @ v``. This needs no few features to exist."""

    matrix: Any
    places: Array

    def table(self, point: Point) -> Array:
        return np.asarray(self.matrix @ self.flat(point))[self.places]

    def coefficients(self, rows: Array, columns: Array) -> Any:
        return self.matrix[self.places[rows, columns]]

    def averaged(self, chosen: Array) -> Any:
        rows, columns = np.nonzero(chosen)
        entries = 1 / chosen.sum(axis=0)[columns], (columns, self.places[rows, columns])
        return sparse.csr_array(entries, (chosen.shape[1], self.places.size)) @ self.matrix


def read_matrices(uncounted: Uncounted) -> ResidualMatrices | None:
    """Return the matrices, or None if the constraints are of another kind or too many."""
    program, template = uncounted.program, uncounted.program.template
    variables = template.variables if program.has_one_shape else program.variables
    if not (variables and template.is_polyhedral) or any(each.is_complex() for each in variables):
        return None
    size, count = 1 + sum(each.size for each in variables), batches.count(uncounted.batch)
    most, features = min(_MOST_FEATURES, _MOST_NUMBERS // (size * template.width)), None
    if program.form is not None:  # Affine in the scenario, whose numbers are then the features.
        features = whiten(numbers_of(uncounted.batch))
    elif _are_affine(template.pieces(batches.take(uncounted.batch, slice(2)))):
        features = _find_features(uncounted, most)
    if features is not None and features.shape[1] <= most:
        return _read_by_features(uncounted, variables, features)
    if template.is_one_by_one or count * size * template.width > _MOST_LISTED:
        form = program.form
        if (
            form is None
            or not form.has_fixed_slopes.all()
            or len(form.offsets) ** 2 > _MOST_NUMBERS
        ):
            return None
        return FixedSlopeRows.of(uncounted, form)
    read = read_inequalities(uncounted.built.pieces, count, variables)
    if read is None or not np.isfinite(read.offsets.sum() + read.slopes.sum()):
        return None
    matrix = sparse.hstack([sparse.csr_array(read.offsets[:, None]), read.slopes], format="csr")
    owners = read.components, uncounted.claim_of[read.components]
    return ListedRows(variables, *owners, matrix, read.places)


def whiten(table: Array) -> Array:
    """Return columns with mean 0 and unit covariance, which span those of ``table`` less means."""
    mean = table.mean(axis=0)
    lengths = np.linalg.norm(centred := table - mean, axis=0)
    lengths[lengths <= _ROUNDING * np.abs(mean) * np.sqrt(len(table))] = np.inf
    directions, sizes, _ = np.linalg.svd(centred / lengths, full_matrices=False)
    return np.asarray(directions[:, sizes > _NEGLIGIBLE] * np.sqrt(len(table)))


def _read_by_features(
    uncounted: Uncounted, variables: list[cp.Variable], features: Array
) -> FeatureRows | None:
    # A few rows span all the others, so only those are differentiated.
    spanning = np.column_stack([np.ones(len(features)), features])
    rows = linalg.qr(spanning.T, mode="r", pivoting=True)[1][: spanning.shape[1]]
    pieces = uncounted.program.template.pieces(batches.take(uncounted.batch, rows.astype(np.int64)))
    if (read := read_inequalities(pieces, len(rows), variables)) is None:
        return None  # The callable is not linear for some rare kind of scenario.
    # The constant, and then the slope in each entry of x, for each row and each column.
    tables = np.column_stack([read.offsets, read.slopes.toarray()]).T[:, read.places]
    tensor = (np.linalg.inv(spanning[rows]) @ tables).T.copy()
    if not np.isfinite(tensor).all():
        return None
    # Coefficients that are only rounding error become 0, which keeps the programs sparse.
    tensor[np.abs(tensor) <= _ROUNDING * np.abs(tables).max(axis=1).T[:, None]] = 0
    tensor[np.abs(tensor) <= _ROUNDING / 100 * np.abs(tables[0]).max(axis=0)[:, None, None]] = 0
    owners = read.components, uncounted.claim_of[read.components]
    return FeatureRows(variables, *owners, features, tensor[:, 0].copy(), tensor[:, 1:].copy())


def _are_affine(pieces: list[Piece]) -> bool:
    return all(is_affine_inequality(piece.constraint) for piece in pieces)


def _find_features(uncounted: Uncounted, most: int) -> Array | None:
    """Return functions of the scenario that span all residuals, by randomised range finding."""
    generator, template = np.random.default_rng(0), uncounted.program.template
    point, rows = generic_point(uncounted.program.variables), batches.count(uncounted.batch)
    basis = np.empty((rows, 0))
    combinations = min(template.width, _COMBINATIONS_AT_A_POINT)
    while basis.shape[1] <= most:
        drawn = {key: generator.normal(size=at.shape) for key, at in point.variables.items()}
        table = uncounted.table(Point(drawn, point.parameters))
        if not np.isfinite(table).all():
            return None
        mean = table.mean(axis=0)
        table = table - mean
        lengths = np.sqrt(np.einsum("ij,ij->j", table, table))
        lengths[lengths <= _ROUNDING * np.abs(mean) * np.sqrt(rows)] = np.inf
        noise = _ROUNDING / 100 * np.max(np.abs(mean) * np.sqrt(rows) / lengths)
        sketch = table @ (generator.normal(size=(template.width, combinations)) / lengths[:, None])
        for _ in range(2):
            sketch -= basis @ (basis.T @ sketch)
        directions, sizes, _ = np.linalg.svd(sketch, full_matrices=False)
        if not np.any(new := sizes > _NEGLIGIBLE + noise):
            return np.asarray(basis * np.sqrt(rows))
        basis = np.column_stack([basis, directions[:, new]])
    return None
