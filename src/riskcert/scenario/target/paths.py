"""The paths that suit a program."""

from collections.abc import Iterator
from functools import cached_property

from cvxpy import constraints as kinds

from riskcert.compression import scan
from riskcert.samples import batches
from riskcert.scenario.search.design import Design
from riskcert.scenario.target.affine import affine_rows
from riskcert.scenario.target.cvar import CVaR
from riskcert.scenario.target.margins import MarginPath, first_design
from riskcert.scenario.target.moments import Moments
from riskcert.scenario.target.trimming import trimming_path
from riskcert.scenario.target.uncounted import Uncounted


# A start that is borrowed from another path may violate this share of what the target allows.
_SAFE_ENOUGH = 0.2
_ROUGH_ROUNDS = 3


class Paths:
    """Makes each path when it is asked for, from the uncounted scenarios alone."""

    def __init__(self, uncounted: Uncounted) -> None:
        self.uncounted, self._rows = uncounted, affine_rows(uncounted)
        self._near, self._by_moments = None, None
        if self._rows is not None:
            moments = Moments(uncounted, self._rows)
            # The solver of any other program may take no cones.
            if moments.is_linear or uncounted.program.has_unique_optimum:
                if (near := first_design(moments)).point is not None:
                    self._near, self._by_moments = near, MarginPath(uncounted, moments, near)

    def ranked(self) -> list[tuple[str, Iterator[Design]]]:
        """Return the name and the designs of each path. With few samples, the first does best."""
        pieces = self.uncounted.program.template.pieces(
            batches.take(self.uncounted.batch, slice(2))
        )
        relaxes = not any(isinstance(piece.constraint, kinds.PowCone3D) for piece in pieces)
        return [
            *([("moments", self._moments(self._by_moments))] if self._by_moments else []),
            *([("cvar", self._cvar())] if relaxes else []),
            ("trimming", trimming_path(self.uncounted)),
        ]

    def _moments(self, path: MarginPath) -> Iterator[Design]:
        yield from path.start
        yield from path.rest()

    def _cvar(self) -> Iterator[Design]:
        cvar = CVaR(self.uncounted, self._rows)
        if (near := self._near or first_design(cvar)).point is None:
            return
        path = MarginPath(self.uncounted, cvar, near)
        if (nearer := cvar.solve(path.centre, _ROUGH_ROUNDS)).point is not None:
            path = MarginPath(self.uncounted, cvar, nearer)
        # The designs far from its scales are the ones that this approximation finds hardest.
        borrowed = self._by_moments.start if self._by_moments else []
        yield from borrowed if borrowed and self._is_safe(borrowed[-1]) else path.start
        yield from path.rest()

    def _is_safe(self, design: Design) -> bool:
        uncounted = self.uncounted
        violators = scan(uncounted.pool, uncounted.program.score, design, 1).violators
        return bool(violators <= _SAFE_ENOUGH * uncounted.aims.min() * len(uncounted))
