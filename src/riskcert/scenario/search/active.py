"""Which scenarios a round of discarding removes: those that are active at its design.

The choice may depend on the design and on each scenario's own content, and on nothing else. A
degenerate program has several supports, and which one a search finds depends on uncounted rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import cvxpy as cp
import numpy as np

from riskcert.compression import scan
from riskcert.samples import Samples
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES
from riskcert.samples.numbered import evenly_spaced
from riskcert.scenario.cvx.affine import features
from riskcert.scenario.cvx.linear import entries
from riskcert.scenario.cvx.residuals import Array, Point, finite_part
from riskcert.scenario.cvx.template import Template
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.program import Program
from riskcert.scenario.search.scoring import parts
from riskcert.scenario.search.tolerances import PERTURBATION

# A limit is active within this share of its terms. Each is far above the error of the solver, so
# that rounding decides nothing: of a simplex or active-set method...
_ACTIVE_AT_VERTEX = 1e-9
# ...and of the interior-point method, which is the root of its gap where a limit has no dual.
_ACTIVE_IF_INTERIOR = 1e-4
# A scenario that is active by that rule is really slack beyond this share of how scenarios differ.
_SLACK = 0.01
# Fewer scenarios than this do not show how much they differ.
_FEWEST_OTHERS = 32
# A limit is flat at a design if scenarios move it by less than this share of its terms.
_FLAT = 1e-9
# One pass over the data returns at most so many active scenarios. It affects only speed.
_FOUND_AT_ONCE = 256


@dataclass(frozen=True)
class ActiveLimits:
    """The limits that each scenario puts on one design.

    Attributes:
        mark: Returns a row for each scenario of a batch, which marks its active limits.
        quotas: For each limit, the most scenarios that a support can need for it. A round removes
            no more, so that scenarios which tie at a cap do not use up the discards.
    """

    mark: Callable[[Batch], Array]
    quotas: Indices

    @classmethod
    def at(cls, program: Program, point: Point) -> Self:
        """Return the limits of ``program`` at the design ``point``."""
        is_interior = not program.is_linear or program.solver == cp.CLARABEL
        if is_interior and program.matrices is not None:
            is_interior = program.matrices.extensible(program.solver, None).is_interior
        share = _ACTIVE_IF_INTERIOR if is_interior else _ACTIVE_AT_VERTEX
        if (form := program.form) is None:
            mark = partial(_mark_by_callable, program.template, point, share)
            return cls(mark, np.full(program.template.width, program.dimension))
        v = entries(point, program.variables)
        coefficients, terms = form.at(v), form.sizes(v)
        # No discard loosens a flat limit, such as the lower limit of a generator that is idle and
        # takes no share of the wind's error. Of parallel limits, one is enough.
        is_moved = (np.abs(coefficients) > _FLAT * terms)[:, 1:].any(axis=1)
        quotas = np.where(is_moved, np.where(form.has_fixed_slopes, 1, program.dimension), 0)
        return cls(partial(_mark_by_matrices, coefficients, share * terms), quotas)

    def choose(self, samples: Samples) -> Indices:
        """Return the samples that are among the first, by content, at which a limit is active."""
        chosen, quotas = NO_INDICES, self.quotas.copy()
        while quotas.any():
            # All active samples score alike, so the scan orders them by their content.
            found = scan(samples.without(chosen), self._score, quotas > 0, _FOUND_AT_ONCE)
            if len(found.ids) == 0:
                break
            sizes = samples.sizes(found.ids)
            marks = self._mark_in_parts(samples.take(found.ids))
            marks = np.logical_or.reduceat(marks, np.cumsum(sizes) - sizes)
            marks &= marks.cumsum(axis=0) <= quotas
            chosen = np.append(chosen, found.ids[marks.any(axis=1)])
            quotas -= marks.sum(axis=0)
            if len(found.ids) == found.violators or not marks.any():
                break
        return chosen

    def _score(self, is_open: Array, batch: Batch) -> Array:
        marked = [(self.mark(part) & is_open).any(axis=1) for part in parts(batch, len(is_open))]
        return np.concatenate([np.zeros(0), *marked])

    def _mark_in_parts(self, batch: Batch) -> Array:
        return np.vstack([self.mark(part) for part in parts(batch, len(self.quotas))])


def are_tight(program: Program, design: Design, active: Batch, samples: Samples) -> bool:
    """Return whether the ``active`` scenarios are close to a limit, beside how ``samples`` differ.

    A large offset in the data makes the terms so large that slack scenarios count as active.
    """
    if len(samples) < _FEWEST_OTHERS:
        return True
    others = samples.take(evenly_spaced(samples, _FEWEST_OTHERS))
    table = partial(program.template.table, design.point)
    allowed = _SLACK * np.ptp(finite_part(table(others)), axis=0) + design.tolerances.active
    return bool((table(active) >= -allowed).any(axis=1).all())


def _mark_by_matrices(coefficients: Array, margins: Array, batch: Batch) -> Array:
    table = features(batch).T
    loosened = coefficients[:, 1:] @ table + margins[:, 1:] @ np.abs(table)
    return np.asarray(loosened >= -(coefficients + margins)[:, :1]).T


def _mark_by_callable(template: Template, point: Point, share: float, batch: Batch) -> Array:
    here = template.table(point, batch)
    change = finite_part(template.table(point.perturbed(PERTURBATION), batch) - here)
    return np.asarray(here >= -share * np.abs(change) / PERTURBATION)
