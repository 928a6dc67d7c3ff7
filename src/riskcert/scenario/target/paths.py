"""The paths that suit a program."""

from collections.abc import Iterator
from functools import cached_property

from cvxpy import constraints as kinds

from riskcert.samples import batches
from riskcert.scenario.search.design import Design
from riskcert.scenario.target.affine import affine_rows
from riskcert.scenario.target.cvar import CVaR
from riskcert.scenario.target.margins import first_design, margin_path
from riskcert.scenario.target.moments import Moments
from riskcert.scenario.target.trimming import trimming_path
from riskcert.scenario.target.uncounted import Uncounted
from riskcert.scenario.target.walk import discrete_variables


class Paths:
    """Makes each path when it is asked for, from the uncounted scenarios alone."""

    def __init__(self, uncounted: Uncounted) -> None:
        self.uncounted = uncounted
        program = uncounted.program
        self._blends = not discrete_variables(program)
        self._rows = affine_rows(uncounted)
        self._moments = None if self._rows is None else Moments(uncounted, self._rows)
        if self._moments and not (self._moments.is_linear or program.has_unique_optimum):
            self._moments = None  # The solver may take no cones.
        pieces = program.template.pieces(batches.take(uncounted.batch, slice(2)))
        relaxes = not any(isinstance(piece.constraint, kinds.PowCone3D) for piece in pieces)
        self._names = ["moments"] * bool(self._moments) + ["cvar"] * relaxes + ["trimming"]

    def declared(self, number: int) -> tuple[str, Iterator[Design]]:
        """Return the name and the designs of a path. The most promising has ``number`` 0."""
        if number >= len(self._names):
            return "", iter(())
        name = self._names[number]
        if name == "trimming":
            return name, trimming_path(self.uncounted)
        if name == "moments" and self._moments:
            return name, margin_path(self.uncounted, self._moments, self._near, self._blends)
        cvar = CVaR(self.uncounted, self._rows)
        near = self._near if self._moments and self._near.point is not None else first_design(cvar)
        return name, margin_path(self.uncounted, cvar, near, self._blends)

    @cached_property
    def _near(self) -> Design:
        assert self._moments is not None
        return first_design(self._moments)
