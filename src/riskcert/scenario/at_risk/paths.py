"""The paths that suit a program, each made from the uncounted scenarios alone."""

from collections.abc import Iterator
from itertools import chain

import cvxpy as cp
import numpy as np

from riskcert.compression import scan
from riskcert.samples import batches
from riskcert.scenario.at_risk.affine import ResidualMatrices, read_matrices
from riskcert.scenario.at_risk.cvar import CVaR
from riskcert.scenario.at_risk.margins import MarginPath, find_first_design
from riskcert.scenario.at_risk.moments import Moments
from riskcert.scenario.at_risk.peeling import trimming_path, two_stage_paths
from riskcert.scenario.at_risk.uncounted import Uncounted
from riskcert.scenario.recourse.program import RecourseProgram
from riskcert.scenario.search.design import Design

Path = tuple[str, Iterator[Design]]

# These rules of thumb only choose and shape paths. The test of a path is valid for any of them.
# The CVaR path borrows its start if that violates at most this share of what the target allows.
_SAFE_ENOUGH = 0.2
# The rounds of constraint generation for a design that only serves to measure the CVaR's scales.
_ROUGH_ROUNDS = 3
# With more uncertain coefficients in one constraint, a tail of at most 300 rows cannot fit them.
_MOST_TERMS_FOR_CVAR = 100
# How many of the worst scenarios are compared, to see whether the distribution is discrete.
_WORST_COMPARED = 24


def paths_for(uncounted: Uncounted, count: int) -> list[Path]:
    """Return up to ``count`` named paths. Their designs are solved for as they are needed."""
    if isinstance(uncounted.program, RecourseProgram):
        return two_stage_paths(uncounted.program, uncounted)[:count]
    rows, paths = read_matrices(uncounted), dict[str, Iterator[Design]]()
    if by_moments := _make_moments_path(uncounted, rows):
        paths["moments"] = chain(by_moments.start, by_moments.rest())
        if (
            rows
            and np.count_nonzero(rows.deviations[:, :, 1:].any(2), axis=1).max()
            > _MOST_TERMS_FOR_CVAR
        ):
            return list(paths.items())
    pieces = uncounted.program.template.pieces(batches.take(uncounted.batch, slice(2)))
    if not any(isinstance(piece.constraint, cp.PowCone3D) for piece in pieces):
        paths["cvar"] = _cvar_path(uncounted, rows, by_moments)
    guide = uncounted.with_tolerances(by_moments.near) if by_moments else None
    paths["trimming"] = trimming_path(uncounted, guide)
    if guide and count > 1 and _has_atoms(uncounted, guide):
        del paths["moments"]  # With discrete scenarios the best design lies on one: trim.
    return list(paths.items())[:count]


def _make_moments_path(uncounted: Uncounted, rows: ResidualMatrices | None) -> MarginPath | None:
    """Return the path by means and standard deviations, or None if it does not apply."""
    if rows is None:
        return None
    moments = Moments(uncounted, rows)
    if not (moments.is_linear or uncounted.program.has_unique_optimum):
        return None  # The solver may take no cones.
    near = find_first_design(moments)
    return None if near.point is None else MarginPath(uncounted, moments, near)


def _cvar_path(
    uncounted: Uncounted, rows: ResidualMatrices | None, by_moments: MarginPath | None
) -> Iterator[Design]:
    """Yield the designs of the CVaR approximation, from safe to bold."""
    cvar = CVaR(uncounted, rows)
    if (near := by_moments.near if by_moments else find_first_design(cvar)).point is None:
        return
    path = MarginPath(uncounted, cvar, near)
    if (nearer := cvar.solve(path.centre, _ROUGH_ROUNDS)).point is not None:
        path = MarginPath(uncounted, cvar, nearer)
    # The very safe designs are the CVaR's slowest, being far from where its scales were measured.
    # So take those of the moments, if they are safe enough.
    borrowed = by_moments.start if by_moments else []
    yield from borrowed if borrowed and _is_safe(uncounted, borrowed[-1]) else path.start
    yield from path.rest()


def _is_safe(uncounted: Uncounted, design: Design) -> bool:
    """Return whether ``design`` violates far fewer uncounted samples than the target allows."""
    violators = scan(uncounted.pool, uncounted.program.score, design, 1).violators
    return bool(violators <= _SAFE_ENOUGH * uncounted.aims.min() * len(uncounted))


def _has_atoms(uncounted: Uncounted, design: Design) -> bool:
    """Return whether most of the worst scenarios tie with another."""
    pool, score = uncounted.pool, uncounted.program.score
    worst = scan(pool, score, design, _WORST_COMPARED, above=-np.inf).scores
    return 2 * len(np.unique(worst)) < len(worst)
