"""The paths that suit a program, each made from the uncounted scenarios alone."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cache, partial
from itertools import starmap

import cvxpy as cp
import numpy as np

from riskcert.compression import scan
from riskcert.samples import batches
from riskcert.scenario.at_risk.affine import FeatureRows, FixedSlopeRows, read_matrices
from riskcert.scenario.at_risk.cvar import CVaR
from riskcert.scenario.at_risk.margins import (
    Approximation,
    IntegerPath,
    MarginPath,
    find_first_design,
    is_all_whole,
)
from riskcert.scenario.at_risk.master import RELAXED, Integers, Master
from riskcert.scenario.at_risk.moments import Moments
from riskcert.scenario.at_risk.peeling import trimming_path, two_stage_paths
from riskcert.scenario.at_risk.two_stages import Cuts, UncountedStages, WithCuts
from riskcert.scenario.at_risk.uncounted import Uncounted
from riskcert.scenario.recourse.program import RecourseProgram
from riskcert.scenario.search.design import Design

# These rules of thumb only choose and shape paths. The test of a path is valid for any of them.
# The CVaR path borrows its start if that violates at most this share of what the target allows.
_SAFE_ENOUGH = 0.2
# With more uncertain coefficients in one constraint, a tail of at most 300 rows cannot fit them.
_MOST_TERMS_FOR_CVAR = 100
# How many of the worst scenarios are compared, to see whether the distribution is discrete.
_WORST_COMPARED = 24


@dataclass(frozen=True)
class Path:
    """Designs from safe to bold, which are solved for as they are needed.

    Attributes:
        preview: Gives one design near the target, to judge whether a costly path is worth it.
    """

    name: str
    designs: Iterator[Design]
    preview: Callable[[], Design] | None = None


def paths_for(uncounted: Uncounted, count: int) -> list[Path]:
    """Return up to ``count`` paths."""
    program = uncounted.program
    if isinstance(program, RecourseProgram):
        stages = UncountedStages.of(program, uncounted)
        paths = [] if stages is None else _paths_by_cuts(stages)
        return (paths or list(starmap(Path, two_stage_paths(program, uncounted))))[:count]
    master, rows, paths = Master(program), read_matrices(uncounted), []
    by_moments = None
    if isinstance(rows, FeatureRows) and (master.takes_cones or not rows.is_cone.any()):
        by_moments = _make_moments_path(uncounted, Moments(uncounted, rows, master))
        if by_moments:
            paths.append(Path("moments", _follow(by_moments)))
            is_wide = isinstance(rows, FixedSlopeRows) or _count_terms(rows) > _MOST_TERMS_FOR_CVAR
            if is_wide or is_all_whole(program):
                return paths
    pieces = program.template.pieces(batches.take(uncounted.batch, slice(2)))
    guide = by_moments.near if by_moments else None
    if not any(isinstance(piece.constraint, cp.PowCone3D) for piece in pieces):
        # With a copy, how far the first path was tested cannot change the second.
        cvar = CVaR(uncounted, rows, copy(master), program.is_mixed_integer and not by_moments)
        if (guide := guide or find_first_design(cvar)).point is not None:
            paths.append(_make_cvar_path(uncounted, cvar, guide, by_moments))
    if not paths:
        return [Path("trimming", trimming_path(uncounted))]
    # With discrete scenarios the best design lies on one, which trimming finds.
    guide = uncounted.with_tolerances(guide) if guide and not program.is_mixed_integer else None
    if count > 1 and guide and _has_atoms(uncounted, guide):
        return [paths[-1], Path("trimming", trimming_path(uncounted, guide))]
    return paths[:count]


def _paths_by_cuts(uncounted: UncountedStages) -> list[Path]:
    """Return the paths of a linear second stage, or none if its cuts give no design."""
    master, cuts = Master(uncounted.program), Cuts(uncounted)
    if len(cuts) == 0:
        return []
    moments = WithCuts(cuts, partial(Moments, uncounted, master=master))
    if (by_moments := _make_moments_path(uncounted, moments)) is None:
        return []
    paths = [Path("moments", _follow(by_moments))]
    if not is_all_whole(uncounted.program):
        cvar = WithCuts(cuts.copy(), partial(CVaR, uncounted, master=copy(master), searches=False))
        paths.append(_make_cvar_path(uncounted, cvar, by_moments.near, by_moments))
    return paths


def _follow(path: MarginPath) -> Iterator[Design]:
    yield from path.start
    yield from path.rest()


def _count_terms(rows: FeatureRows) -> int:
    """Return the most uncertain coefficients that one constraint has."""
    return int(np.count_nonzero(rows.deviations[:, :, 1:].any(2), axis=1).max())


def _make_moments_path(uncounted: Uncounted, moments: Approximation) -> MarginPath | None:
    """Return the path by means and standard deviations, or None if it has no design."""
    if (near := find_first_design(moments)).point is None:
        return None
    kind = IntegerPath if uncounted.program.is_mixed_integer else MarginPath
    return kind(uncounted, moments, near)


def _make_cvar_path(
    uncounted: Uncounted, cvar: Approximation, near: Design, by_moments: MarginPath | None
) -> Path:
    """Return the path of the CVaR approximation, whose scales are first measured ``near`` it."""

    @cache
    def refine() -> MarginPath:
        kind, integers, first = MarginPath, RELAXED, near
        if isinstance(by_moments, IntegerPath) and by_moments.cautious.point is not None:
            # Its many rows would make a search slow, so it keeps the integers of the moments.
            integers = Integers(like=(first := by_moments.cautious))
        elif uncounted.program.is_mixed_integer:
            kind = IntegerPath
        path = kind(uncounted, cvar, first, integers)
        nearer = cvar.solve(path.centre, integers)
        return path if nearer.point is None else kind(uncounted, cvar, nearer, integers)

    def follow() -> Iterator[Design]:
        # The very safe designs are the CVaR's slowest, being far from where its scales were
        # measured. So take those of the moments, if they are safe enough.
        path, borrowed = refine(), by_moments.start if by_moments else []
        is_safe = borrowed and uncounted.looks_safe(borrowed[-1], _SAFE_ENOUGH)
        yield from borrowed if is_safe else path.start
        yield from path.rest()

    def preview() -> Design:
        return uncounted.with_tolerances(refine().near)

    return Path("cvar", follow(), preview if by_moments and cvar.master.is_costly else None)


def _has_atoms(uncounted: Uncounted, design: Design) -> bool:
    """Return whether most of the worst scenarios tie with another."""
    pool, score = uncounted.pool, uncounted.program.score
    worst = scan(pool, score, design, _WORST_COMPARED, above=-np.inf).scores
    return 2 * len(np.unique(worst)) < len(worst)
