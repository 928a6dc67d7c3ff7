"""The paths that suit a program, each made from the uncounted scenarios alone."""

from collections.abc import Iterator
from itertools import chain

import cvxpy as cp
import numpy as np

from riskcert.compression import scan
from riskcert.samples import batches
from riskcert.scenario.at_risk.affine import ResidualMatrices, read_matrices
from riskcert.scenario.at_risk.cvar import CVaR
from riskcert.scenario.at_risk.margins import MarginPath, first_design
from riskcert.scenario.at_risk.moments import Moments
from riskcert.scenario.at_risk.peeling import trimming_path, two_stage_paths
from riskcert.scenario.at_risk.uncounted import Uncounted
from riskcert.scenario.recourse.program import RecourseProgram
from riskcert.scenario.search.design import Design

Path = tuple[str, Iterator[Design]]

# A start that is borrowed from another path may violate this share of what the target allows.
_SAFE_ENOUGH = 0.2
_ROUGH_ROUNDS = 3
_MOST_TERMS = 100
_WORST_COMPARED = 24


def paths_for(uncounted: Uncounted, count: int) -> list[Path]:
    """Return up to ``count`` named paths. Their designs are solved for as they are needed."""
    if isinstance(uncounted.program, RecourseProgram):
        return two_stage_paths(uncounted.program, uncounted)[:count]
    rows, paths = read_matrices(uncounted), dict[str, Iterator[Design]]()
    if by_moments := _by_moments(uncounted, rows):
        paths["moments"] = chain(by_moments.start, by_moments.rest())
        if rows and np.count_nonzero(rows.deviations[:, :, 1:].any(2), axis=1).max() > _MOST_TERMS:
            return list(paths.items())  # No tail holds enough rows to estimate so many.
    pieces = uncounted.program.template.pieces(batches.take(uncounted.batch, slice(2)))
    if not any(isinstance(piece.constraint, cp.PowCone3D) for piece in pieces):
        paths["cvar"] = _by_cvar(uncounted, rows, by_moments)
    guide = uncounted.with_tolerances(by_moments.near) if by_moments else None
    paths["trimming"] = trimming_path(uncounted, guide)
    if guide and count > 1 and _has_atoms(uncounted, guide):
        del paths["moments"]  # The best design lies on an atom, as those of trimming do.
    return list(paths.items())[:count]


def _by_moments(uncounted: Uncounted, rows: ResidualMatrices | None) -> MarginPath | None:
    if rows is None:
        return None
    moments = Moments(uncounted, rows)
    if not (moments.is_linear or uncounted.program.has_unique_optimum):
        return None  # The solver may take no cones.
    near = first_design(moments)
    return None if near.point is None else MarginPath(uncounted, moments, near)


def _by_cvar(
    uncounted: Uncounted, rows: ResidualMatrices | None, by_moments: MarginPath | None
) -> Iterator[Design]:
    cvar = CVaR(uncounted, rows)
    if (near := by_moments.near if by_moments else first_design(cvar)).point is None:
        return
    path = MarginPath(uncounted, cvar, near)
    if (nearer := cvar.solve(path.centre, _ROUGH_ROUNDS)).point is not None:
        path = MarginPath(uncounted, cvar, nearer)
    # Designs far from where its scales were measured take this approximation the most solves.
    borrowed = by_moments.start if by_moments else []
    yield from borrowed if borrowed and _is_safe(uncounted, borrowed[-1]) else path.start
    yield from path.rest()


def _is_safe(uncounted: Uncounted, design: Design) -> bool:
    violators = scan(uncounted.pool, uncounted.program.score, design, 1).violators
    return bool(violators <= _SAFE_ENOUGH * uncounted.aims.min() * len(uncounted))


def _has_atoms(uncounted: Uncounted, design: Design) -> bool:
    """Return whether most of the worst scenarios tie with another."""
    pool, score = uncounted.pool, uncounted.program.score
    worst = scan(pool, score, design, _WORST_COMPARED, above=-np.inf).scores
    return 2 * len(np.unique(worst)) < len(worst)
