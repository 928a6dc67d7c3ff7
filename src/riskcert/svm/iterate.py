"""A point on the way to the optimum, and a bound on how far it still is."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from riskcert.arrays import Floats
from riskcert.errors import SolverError
from riskcert.samples.batches import Indices
from riskcert.svm.gram import ROUNDING, Gram
from riskcert.svm.hinges import HingeProgram


@dataclass(frozen=True)
class Solution:
    """A solution of a `HingeProgram`, and how far it can be from the exact one, (w*, b*).

    Attributes:
        coefficients: Each row's dual coefficient.
        intercept: The best one for these coefficients.
        touched: Every row that the exact solution touches or violates, and perhaps a few more.
        distance: A bound on |w − w*|.
        shift: A bound on |b − b*|.
        violated: Rows that the exact solution certainly violates.
        gain: A bound on how far Σ aᵢ·targetᵢ is higher in the exact solution.
    """

    coefficients: Floats
    intercept: float
    touched: Indices
    distance: float
    shift: float
    violated: Indices
    gain: float

    def slack(self, length: float) -> float:
        """Return a bound on |f(x) − f*(x)| for every x up to this length in feature space."""
        return self.distance * length + self.shift


@dataclass(frozen=True)
class Iterate:
    """Dual coefficients, with the values that they give and the rounding errors of those.

    Attributes:
        coefficients: One for each hinge.
        values: ⟨w, φ(x)⟩ at each row.
        noise: The error of ``values``, per unit of a row's length: for all rows, or for each.
        drift: How far that w is from the one that the coefficients define.
    """

    program: HingeProgram
    gram: Gram
    coefficients: Floats
    values: Floats
    noise: float | Floats
    drift: float

    @classmethod
    def at(cls, program: HingeProgram, gram: Gram, coefficients: Floats) -> Self:
        """Compute the values afresh."""
        of_rows = program.per_row(coefficients)
        drift = float(gram.blur @ np.abs(of_rows))
        return cls(program, gram, coefficients, *gram.times(of_rows), drift)

    def moved(self, step: Floats) -> "Iterate":
        """Add ``step``. A coefficient that it takes to a bound lands there exactly."""
        program, gram = self.program, self.gram
        new = (self.coefficients + step).clip(program.low, program.high)
        for bound in (program.low, program.high):
            np.copyto(new, bound, where=step == bound - self.coefficients)
        change, noise = gram.times(program.per_row(step))
        drift = float(gram.blur[program.rows] @ (np.abs(new) + np.abs(step)))
        return Iterate(
            program, gram, new, self.values + change, self.noise + noise, self.drift + drift
        )

    def extended(self, rows: Indices) -> "Iterate":
        """Compute the values at ``rows`` in extended precision. Every row has the length 1."""
        values, noise = self.values.copy(), np.full(len(self.gram), self.noise + self.drift)
        of_rows = self.program.per_row(self.coefficients)
        values[rows], noise[rows] = self.gram.times_extended(of_rows, rows)
        # The last step, to float64, rounds too.
        noise[rows] += np.spacing(np.abs(values[rows]))
        return replace(self, values=values, noise=noise)

    @cached_property
    def bends(self) -> Floats:
        """The intercept at which each hinge bends."""
        return self.program.bends(self.values)

    @cached_property
    def doubt(self) -> Floats:
        """The rounding error of each bend."""
        own: Floats = ROUNDING * (np.abs(self.program.targets) + np.abs(self.bends))
        return (self.noise * self.gram.lengths)[self.program.rows] + own

    def solution(self) -> Solution:
        """Measure how far the exact optimum can be, and which rows it can touch."""
        program, lengths = self.program, self.gram.lengths
        longest, most_doubt = float(lengths.max()), float(self.doubt.max())
        intercept = program.intercept(self.bends + program.signs * self.doubt)
        residuals = self.bends - intercept
        imbalance = abs(program.imbalance(self.coefficients))
        gap = program.gap(self.coefficients, residuals, self.doubt) + 2 * imbalance * most_doubt
        # The primal and the dual each lose ½|w − w*|², so |w − w*|² is at most their gap.
        distance = math.sqrt(gap) + imbalance * longest + 2 * self.drift
        if not math.isfinite(distance):
            raise SolverError("The program overflows. Scale the features and targets, or lower C.")

        # Each exact bend is within reach of ours, and the intercept rises with every bend.
        reach = distance * lengths[program.rows] + self.doubt
        shift = float(reach.max()) + most_doubt
        if lengths.min() < longest:
            ends = (program.intercept(self.bends + side * reach) for side in (-1, 1))
            shift = max(abs(end - intercept) for end in ends)
        touched = program.rows[~(program.signs * residuals < -(reach + shift))]
        violated = program.rows[program.signs * residuals > reach + shift]
        # At the optimum that sum is the objective plus ½|w|², and both are within reach of ours.
        sizes = np.abs(self.coefficients)
        length = math.sqrt(abs(self.coefficients @ self.values[program.rows]) + sizes @ self.doubt)
        gain = 2 * distance * (distance + length) + sizes @ self.doubt + imbalance * abs(intercept)
        of_rows = program.per_row(self.coefficients)
        return Solution(of_rows, intercept, touched, distance, shift, violated, float(gain))
