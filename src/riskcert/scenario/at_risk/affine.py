"""The uncounted scenarios' constraints as matrices, where they are affine in the variables.

They may depend on the scenario in any way. The matrices only shape designs, and judge none.
"""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy import linalg, sparse

from riskcert.samples import batches
from riskcert.scenario.at_risk.uncounted import Uncounted
from riskcert.scenario.cvx.linear import inequalities
from riskcert.scenario.cvx.residuals import Array, Point, generic_point
from riskcert.scenario.cvx.structure import is_affine_inequality
from riskcert.scenario.cvx.template import Piece

# The most entries of all matrices together, which take 134 MB.
_MOST_NUMBERS = 2**24
# The most features. Finding them takes time that grows with their square.
_MOST_FEATURES = 600
# How many random combinations of the residuals are sketched at each random point.
_COMBINATIONS_AT_A_POINT = 48
# A direction of the sketch with a smaller singular value is no feature. Its columns have size 1.
_NEGLIGIBLE = 1e-6
# The share of a number that may be rounding error, after a few thousand operations.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class ResidualMatrices:
    """Residual j of row i is ``(mean[j] + features[i] @ deviations[j]) @ (1, x)``.

    The features have mean 0 and unit covariance, and x holds every variable, flattened.
    """

    features: Array
    mean: Array
    deviations: Array
    variables: list[cp.Variable]

    def flat(self, point: Point) -> Array:
        """Return (1, x) at ``point``."""
        return np.concatenate([1, *(point.value(each) for each in self.variables)], axis=None)

    def table(self, point: Point) -> Array:
        """Return the residuals at ``point``."""
        x = self.flat(point)
        return np.asarray(self.mean @ x + self.features @ (self.deviations @ x).T)

    def expression(self, matrix: Array) -> cp.Expression:
        """Return ``matrix @ (1, x)`` in the user's variables."""
        slopes = sparse.csc_array(matrix[:, 1:])
        ends = np.cumsum([each.size for each in self.variables])
        terms = (
            slopes[:, end - each.size : end] @ cp.vec(each, order="C")
            for each, end in zip(self.variables, ends, strict=True)
        )
        return sum(terms, cp.Constant(matrix[:, 0]))

    def coefficients(self, rows: Array, columns: Array) -> Array:
        """Return the coefficients of (1, x) for each pair of a row and a residual's column."""
        matrix = self.mean[columns]
        for column in np.unique(columns):
            pairs = columns == column
            matrix[pairs] += self.features[rows[pairs]] @ self.deviations[column]
        return np.asarray(matrix)

    def averaged(self, chosen: Array) -> Array:
        """Return the coefficients of each residual's mean over the rows ``chosen`` for it."""
        features = (chosen / chosen.sum(axis=0)).T @ self.features
        return np.asarray(self.mean + (features[:, None] @ self.deviations)[:, 0])


def read_matrices(uncounted: Uncounted) -> ResidualMatrices | None:
    """Return the matrices, or None if the constraints are not affine or the matrices too large."""
    program, template = uncounted.program, uncounted.program.template
    variables = template.variables if program.has_one_shape else program.variables
    if (
        not variables
        or not _are_affine(template.pieces(batches.take(uncounted.batch, slice(2))))
        or any(each.is_complex() for each in variables)
    ):
        return None
    size = 1 + sum(each.size for each in variables)
    features = _find_features(
        uncounted, min(_MOST_FEATURES, _MOST_NUMBERS // (size * template.width))
    )
    if features is None:
        return None
    # A few rows span all the others, so only those are differentiated.
    spanning = np.column_stack([np.ones(len(features)), features])
    rows = linalg.qr(spanning.T, mode="r", pivoting=True)[1][: spanning.shape[1]]
    pieces = template.pieces(batches.take(uncounted.batch, rows.astype(np.int64)))
    if not _are_affine(pieces):  # The callable is not affine for some rare kind of scenario.
        return None
    read = inequalities(pieces, len(rows), variables)
    # The constant, and then the slope in each entry of x, for each row and each residual.
    tables = np.column_stack([read.offsets, read.slopes.toarray()]).T[:, read.places]
    tensor = (np.linalg.inv(spanning[rows]) @ tables).T.copy()
    if not np.isfinite(tensor).all():
        return None
    # Coefficients that are only rounding error become 0, which keeps the programs sparse.
    tensor[np.abs(tensor) <= _ROUNDING * np.abs(tables).max(axis=1).T[:, None]] = 0
    tensor[np.abs(tensor) <= _ROUNDING / 100 * np.abs(tables[0]).max(axis=0)[:, None, None]] = 0
    return ResidualMatrices(features, tensor[:, 0].copy(), tensor[:, 1:].copy(), variables)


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
