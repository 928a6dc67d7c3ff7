"""Support vector regression."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import svm
from sklearn.base import RegressorMixin
from sklearn.utils import assert_all_finite, column_or_1d

from riskcert.arrays import Floats
from riskcert.certificate.display import rounded
from riskcert.certificate.record import Per
from riskcert.certificate.wording import BEYOND_TOLERANCE, Wording
from riskcert.samples import Seed
from riskcert.samples.batches import Indices
from riskcert.samples.labelled import as_input_errors
from riskcert.svm.base import SolveResult, SupportVectorMachine
from riskcert.svm.gram import Gram
from riskcert.svm.hinges import HingeProgram
from riskcert.svm.polish import polish
from riskcert.svm.starts import liblinear_start, libsvm_start, suits_liblinear

_EVENT = Wording(BEYOND_TOLERANCE.id, "this regressor misses {case} by more than {tolerance:.6g}")


@dataclass(eq=False, repr=False)
class SVR(RegressorMixin, SupportVectorMachine):
    """A support vector regressor, with a bound on how often a new target leaves its tube.

    The certificate counts every row on or outside the tube, so it says something only where the
    tube holds most of the noise. The certified half-width is ``certificate_.tolerance``:
    ``epsilon`` plus what the solver may be off by, rounded up. The other arguments and
    attributes are those of `SVC`.

    Args:
        C: The price of a unit of distance outside the tube, for each row.
        epsilon: Half the width of the tube, in the units of ``y``.
    """

    _METHOD = "support vector regression"

    C: float = 1.0
    kernel: Any = "rbf"
    gamma: float | str = "scale"
    preprocessor: Any = None
    beta: float = 0.01
    _: KW_ONLY
    epsilon: float = 0.1
    degree: int = 3
    coef0: float = 0.0
    pilot: float | str = "auto"
    grid: Any = None
    expected_k: int | None = None
    trust_frozen: bool = False
    independent: bool = False
    per: Per = "group"
    tol: float = 1e-4
    shrinking: bool = True
    cache_size: float = 200
    max_iter: int = -1
    verbose: bool = False
    random_state: Seed = 0

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        pilot_rows: ArrayLike | None = None,
    ) -> Self:
        """Train and certify. The arguments are those of `SVC.fit`, with numbers in ``y``."""
        return self._fit(X, y, groups, pilot_rows)

    def predict(self, X: Any) -> Floats:
        """Return the middle of the tube."""
        return self._values(X)

    def _targets(self, y: Any) -> Floats:
        with as_input_errors():
            targets: Floats = column_or_1d(y, dtype=np.float64, warn=True)
            assert_all_finite(targets, input_name="y")
        return targets

    def _train(self, gram: Gram, y: Any, sample_count: int, pilot: Indices) -> SolveResult:
        price, epsilon = float(self.C), float(self.epsilon)
        # Each row has two hinges: one at each wall of the tube.
        program = HingeProgram(
            np.tile(np.arange(len(y)), 2),
            np.concatenate([y - epsilon, y + epsilon]),
            np.repeat([True, False], len(y)),
            price_up=price,
            price_down=price,
        )
        if suits_liblinear(gram):
            machine = svm.LinearSVR(C=price, epsilon=epsilon, tol=self.tol)
            start, iterations = liblinear_start(machine, program, gram, y - np.median(y))
        else:
            gram = gram.cached(self.cache_size)
            machine = svm.SVR(C=price, epsilon=epsilon, **self._solver_settings())
            of_rows, iterations = libsvm_start(machine, gram, y)
            start = of_rows[0, program.rows]
        solution = polish(program, gram, start)
        self._set_expansion(solution.coefficients, solution.intercept, iterations)
        # A sentence states four digits exactly, and a replay elsewhere finds them again.
        tolerance = float(rounded(epsilon + solution.slack(gram.lengths.max()), 4))
        return SolveResult(solution.touched, _EVENT, tolerance)
