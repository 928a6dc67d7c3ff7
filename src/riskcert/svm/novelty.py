"""Support vector data description: the smallest ball in feature space around most of the rows."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import svm
from sklearn.base import OutlierMixin

from riskcert.arrays import Floats
from riskcert.certificate import Wording
from riskcert.certificate.record import Per
from riskcert.errors import bad_argument
from riskcert.samples import Samples, Seed, as_samples
from riskcert.samples.batches import Indices
from riskcert.svm.base import SolveResult, SupportVectorMachine
from riskcert.svm.copies import DualWeights
from riskcert.svm.gram import Gram
from riskcert.svm.hinges import HingeProgram
from riskcert.svm.polish import polish
from riskcert.svm.starts import libsvm_start

# The share of rows that are support vectors in a usual program.
_USUAL_SHARE = 0.2
# nu·n is rounded to this many digits: the intercept jumps where it passes a whole number.
_DIGITS = 12
_EVENT = Wording("false-alarm", "this detector raises a false alarm on {case}")
_ONLY_RBF = '"rbf", as the region is a ball only where K(x, x) is constant'


@dataclass(eq=False, repr=False)
class SVDD(OutlierMixin, SupportVectorMachine):
    """A novelty detector with the RBF kernel, with a bound on its rate of false alarms.

    Train it on normal rows only. The certificate counts every row on or outside the ball, and says
    nothing about missed novelties. With this kernel it is scikit-learn's ``OneClassSVM``, and the
    scores are on the same scale. The other arguments and attributes are those of `SVC`.

    Args:
        nu: The largest share of the samples that may lie outside the ball.
        C: The price of a unit of squared distance outside the ball, for each row. If it is given,
            ``nu`` is not used; if not, it is 1 / (nu · samples).
        kernel: Must be "rbf", which uses neither ``degree`` nor ``coef0``.

    Attributes:
        C_: The price that was used. A refit on fewer rows needs it to give the same ball.
        offset_: The score below which a row raises an alarm, lowered by what the solver may be off
            by.
    """

    _METHOD = "support vector data description"

    _: KW_ONLY
    nu: float = 0.05
    C: float | None = None
    kernel: str = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    preprocessor: Any = None
    pilot: float | str = "auto"
    grid: Any = None
    beta: float = 0.01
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
        y: None = None,
        *,
        groups: ArrayLike | None = None,
        pilot_rows: ArrayLike | None = None,
    ) -> Self:
        """Train and certify. The arguments are those of `SVC.fit`; ``y`` is not used."""
        return self._fit(X, y, groups, pilot_rows)

    def predict(self, X: Any) -> NDArray[np.int64]:
        """Return 1 for a row inside the ball, and -1 for an alarm."""
        return np.where(self.decision_function(X) >= 0, 1, -1)

    def decision_function(self, X: Any) -> Floats:
        """Return a number that is negative outside the ball."""
        return self._values(X)

    def score_samples(self, X: Any) -> Floats:
        """Return a number that is lower the more novel a row is."""
        return np.asarray(self.decision_function(X) + self.offset_)

    def _check(self, settings: Mapping[str, Any]) -> None:
        if self.kernel != "rbf":
            raise bad_argument("kernel", _ONLY_RBF, self.kernel)
        # Without a C of its own, it takes one from nu.
        super()._check(settings if self.C is not None else {**settings, "C": 1.0})

    def _targets(self, y: Any) -> None:
        return None

    def _train(self, gram: Gram, y: Any, sample_count: int, pilot: Indices) -> SolveResult:
        rows = len(gram)
        # How many rows may lie outside: a constant of the program, whatever rows it is given.
        outside = self.nu * sample_count if self.C is None else 1 / self.C
        outside = float(f"{outside:.{_DIGITS}g}")
        if outside > rows:
            raise bad_argument("C", f"at least 1/{rows} for {rows} rows", self.C)
        program = HingeProgram(
            np.arange(rows),
            np.zeros(rows),
            np.ones(rows, bool),
            price_up=1.0,
            price_down=0.0,
            total=outside,
        )
        gram = gram.cached(self.cache_size, min(outside / rows / _USUAL_SHARE, 1))
        start, iterations = np.ones((1, rows)), 1
        if outside < rows:
            machine = svm.OneClassSVM(nu=outside / rows, **self._solver_settings())
            start, iterations = libsvm_start(machine, gram, None)
        solution = polish(program, gram, start[0])
        widened = solution.intercept + solution.slack(1.0)
        self._set_expansion(solution.coefficients, widened, iterations)
        self.C_, self.offset_ = 1 / outside, -widened
        violated = solution.violated
        weights = DualWeights(solution.coefficients[None], violated, outside - len(violated))
        return SolveResult(solution.touched, _EVENT, weights=weights)

    def _misses(self, tolerance: float | None, batch: Any) -> Any:
        return self.predict(batch) < 0

    def _samples(self, data: Any, groups: ArrayLike | None, n_jobs: int | None) -> Samples:
        return as_samples(data, groups=groups, n_jobs=n_jobs)
