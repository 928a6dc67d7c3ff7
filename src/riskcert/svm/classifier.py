"""Support vector classification, one pair of classes at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cache
from itertools import combinations, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import eye_array
from sklearn import svm
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from riskcert.arrays import Floats
from riskcert.certificate.record import Per
from riskcert.certificate.wording import MISCLASSIFIED, Wording
from riskcert.errors import InputError
from riskcert.samples import Seed
from riskcert.samples.batches import Indices
from riskcert.samples.labelled import as_input_errors
from riskcert.svm.base import SolveResult, SupportVectorMachine
from riskcert.svm.copies import DualWeights
from riskcert.svm.gram import Gram
from riskcert.svm.hinges import HingeProgram
from riskcert.svm.pilot import balanced_weights
from riskcert.svm.polish import HingeSolution, polish
from riskcert.svm.starts import liblinear_start, libsvm_start, suits_liblinear

# For many small pairs, a tight tolerance in libsvm costs less than polishing each of them.
_FEW_ROWS_PER_CLASS = 150
_TIGHT_TOLERANCE = 1e-7
_EVENT = Wording(MISCLASSIFIED.id, "this classifier gets {case} wrong")
_TOO_ROUGH = (
    "The program could not be solved to within the margin, so every sample is counted. Scale the "
    "features, with preprocessor=StandardScaler(), or lower C."
)


@dataclass(eq=False, repr=False)
class SVC(ClassifierMixin, SupportVectorMachine):
    """A support vector classifier, with a bound on its error rate.

    The certificate counts every row on or inside the margin of any pair of classes. Of copies
    on the margin, it counts only as many as rebuild the model.

    Args:
        C: The price of a unit of margin violation, for each row.
        kernel: "linear", "rbf", "poly", "precomputed", or a function of two batches. It must be
            positive semi-definite.
        gamma: The kernel's coefficient: a number, "auto", or "scale", which comes from the pilot.
        preprocessor: A transformer to put in front. A copy is fitted on the pilot.
        beta: The probability that the certificate is wrong.
        degree: The degree of the polynomial kernel.
        coef0: The constant of the polynomial kernel, from 0.
        class_weight: A factor of ``C`` for each class, or "balanced", which comes from the pilot.
        decision_function_shape: One column for each class ("ovr") or each pair ("ovo").
        break_ties: Give a tied vote to the larger sum of margins, rather than to the first class.
        probability: Must be false.
        pilot: The share of samples, 20 at least, that is drawn as a pilot if a setting needs one.
            They train the model too, but are not counted. "auto" is a tenth, or up to a fifth
            where that would give a preprocessor fewer than 300.
        grid: Lists of settings to try, as for ``GridSearchCV``. They share ``beta``, and the least
            bound wins.
        expected_k: A guess of k, made without these rows, that tightens the bound near it.
        trust_frozen: Vouch that the fitted parts of ``preprocessor`` never saw these rows.
        independent: Vouch for rows that look dependent, which are otherwise refused.
        per: With groups, ``"row"`` makes the claim about a random row of a new group, and not about
            any of its rows. One drawn row of each counted group then trains, with the whole pilot.
        tol: Where libsvm or liblinear stops. Its solution is then refined in float64.
        shrinking: Whether libsvm uses its shrinking heuristic.
        cache_size: Megabytes for kernel values.
        max_iter: A limit on libsvm's iterations; -1 sets one from the number of rows.
        verbose: Whether libsvm prints its progress.
        random_state: The seed of the pilot, and of a preprocessor that has none.

    Attributes:
        certificate_: The `Certificate`. Its ``support`` lists the counted rows, which may be more
            than scikit-learn's ``support_``.
        pilot_rows_: The row numbers of the pilot.
        preprocessor_: The fitted preprocessor, or None.
        kernel_: The kernel, with ``kernel_.gamma`` as a number.
        best_params_: The chosen setting, if there is a ``grid``.
    """

    _METHOD = "support vector classification"

    C: float = 1.0
    kernel: Any = "rbf"
    gamma: float | str = "scale"
    preprocessor: Any = None
    beta: float = 0.01
    _: KW_ONLY
    degree: int = 3
    coef0: float = 0.0
    class_weight: Mapping[Any, float] | str | None = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    probability: bool = False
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
        """Train and certify.

        Args:
            X: The rows: an array, a sparse matrix, a frame, or whatever the preprocessor takes.
            y: Their labels.
            groups: One label for each row, if whole groups are the independent samples.
            pilot_rows: Row numbers to use in place of a random pilot. Choose them without looking
                at any row's values.
        """
        return self._fit(X, y, groups, pilot_rows)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class that wins the most pairs."""
        places = self._values(X, self._winners)
        return np.asarray(self.classes_[places])

    def decision_function(self, X: Any) -> Floats:
        """Return the margins, with scikit-learn's shapes and signs."""
        return self._values(X, self._decisions)

    def _needs_pilot(self) -> bool:
        return super()._needs_pilot() or self.class_weight == "balanced"

    def _targets(self, y: Any) -> NDArray[Any]:
        with as_input_errors():
            labels: NDArray[Any] = column_or_1d(y, warn=True)
            if labels.dtype.kind not in "biuU":  # Whole numbers and texts are always labels.
                assert_all_finite(labels, input_name="y")
                check_classification_targets(labels)
        return labels

    def _train(self, gram: Gram, y: Any, sample_count: int, pilot: Indices) -> SolveResult:
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y holds only one class; a classifier needs two.")
        self.class_weight_ = self._class_weights(labels[pilot])
        coefficients = np.zeros((len(self.classes_) - 1, len(gram)))
        touched, intercepts, iterations, slacks, longest = [], [], [], [], gram.lengths.max()
        prices, violated, weight_on_margin = float(self.C) * self.class_weight_[labels], [], 0.0
        for (lines, rows), solution, pair_iterations in self._solve_pairs(gram, labels):
            violated.append(rows[solution.violated])
            weight_on_margin += _weight_on_the_margin(solution, prices[rows])
            coefficients[lines, rows] = solution.coefficients
            touched.append(rows[solution.touched])
            intercepts.append(solution.intercept)
            iterations.append(pair_iterations)
            slacks.append(solution.slack(longest))

        support = np.flatnonzero(coefficients.any(axis=0))
        self.support_ = support[np.argsort(labels[support], kind="stable")]
        self.n_support_ = np.bincount(labels[support], minlength=len(self.classes_))
        self.dual_coef_ = coefficients[:, self.support_]
        self.intercept_, self.n_iter_ = np.array(intercepts), np.array(iterations)
        # With an error below the margin, a row that we misclassify violates the exact margin.
        if np.max(slacks) < 1:
            weights = DualWeights(
                np.abs(coefficients) / prices, np.concatenate(violated), weight_on_margin
            )
            return SolveResult(np.concatenate(touched), _EVENT, weights=weights)
        return SolveResult(np.arange(len(gram)), _EVENT, notes=(_TOO_ROUGH,))

    def _solve_pairs(
        self, gram: Gram, labels: Indices
    ) -> Iterator[tuple[tuple[Indices, Indices], HingeSolution, int]]:
        """Yield each pair's places in ``dual_coef_``, its solution and its count of iterations."""
        prices = float(self.C) * self.class_weight_
        pairs = list(combinations(range(len(prices)), 2))
        if not (by_liblinear := suits_liblinear(gram, len(prices))):
            gram = gram.cached(self.cache_size, len(pairs))
            machine = svm.SVC(random_state=0, **self._solver_settings())
            if are_small := len(pairs) > 1 and len(gram) <= _FEW_ROWS_PER_CLASS * len(prices):
                machine.tol = min(self.tol, _TIGHT_TOLERANCE)
            starts, iterations = libsvm_start(machine, gram, labels, prices[labels])
            is_vector = np.asarray(starts.any(axis=0))
        for number, (first, second) in enumerate(pairs):
            (rows,) = ((labels == first) | (labels == second)).nonzero()
            own, pair = labels[rows], gram.among(rows)
            # As in libsvm, a row's coefficient against class c is in line c, or c − 1 past its own.
            places = np.where(own == first, second - 1, first), rows
            up, down = (second, first) if len(pairs) == 1 else (first, second)
            program = _separating_program(own == up, prices[up], prices[down])
            if by_liblinear:
                machine = svm.LinearSVC(loss="hinge", tol=self.tol)
                start, pair_iterations = liblinear_start(
                    machine, program, pair, own == up, prices[own]
                )
                yield places, polish(program, pair, start, margin_only=True), pair_iterations
            else:
                counted = is_vector[rows] if are_small else None
                solution = polish(program, pair, starts[places], counted, margin_only=True)
                yield places, solution, iterations[number]

    def _class_weights(self, pilot_labels: Indices) -> Floats:
        if self.class_weight is None:
            return np.ones(len(self.classes_))
        if isinstance(self.class_weight, str):
            return balanced_weights(pilot_labels, len(self.classes_))
        classes, named = set(self.classes_.tolist()), set(self.class_weight)
        if named - classes and classes - named:
            raise InputError(f"class_weight names {named - classes}, which y does not hold.")
        return np.array(
            [self.class_weight.get(label, 1) for label in self.classes_.tolist()], float
        )

    def _combine_kernel_values(self, kernel_values: Any) -> Floats:
        if len(self.classes_) == 2:
            return super()._combine_kernel_values(kernel_values)
        edges = pairwise([0, *np.cumsum(self.n_support_)])
        by_class = np.stack(
            [
                kernel_values[:, start:stop] @ self.dual_coef_[:, start:stop].T
                for start, stop in edges
            ],
            axis=1,
        )
        first, second, _ = _class_pairs(len(self.classes_))
        return np.asarray(by_class[:, first, second - 1] + by_class[:, second, first])

    def _winners(self, margins: Floats) -> Indices:
        if len(self.classes_) == 2:
            return (margins[:, 0] > 0).astype(int)
        votes = _votes(margins, len(self.classes_), graded=self.break_ties)
        return np.asarray(votes.argmax(axis=1))

    def _decisions(self, margins: Floats) -> Floats:
        if len(self.classes_) == 2:
            return margins[:, 0]
        if self.decision_function_shape == "ovo":
            return margins
        return _votes(margins, len(self.classes_), graded=True)


@cache
def _class_pairs(class_count: int) -> tuple[Indices, Indices, Any]:
    """Return each pair's first and second class, and a matrix with 1 and −1 at those."""
    first, second = np.triu_indices(class_count, 1)
    identity = eye_array(class_count, format="csr")
    return first, second, identity[first] - identity[second]


def _votes(margins: Floats, class_count: int, *, graded: bool) -> Floats:
    """Return each class's wins. If ``graded``, its margins add or take off less than a third."""
    *_, sides = _class_pairs(class_count)
    # A class is second in as many pairs as its number, and wins those that the first does not.
    votes: Floats = (margins >= 0) @ sides + np.arange(class_count)
    if graded:
        sums = margins @ sides
        votes += sums / (3 * (np.abs(sums) + 1))
    return votes


def _weight_on_the_margin(solution: HingeSolution, prices: Floats) -> float:
    """Return a bound on Σ|a|/price in the exact optimum, over rows not certainly violated.

    The targets are ±1, so ``gain`` bounds the rise of Σ|a|, of which each class holds a half.
    """
    total = np.abs(solution.coefficients) @ (1 / prices) + solution.gain / prices.min()
    return float(total * (1 + 1e-9)) - len(solution.violated)


def _separating_program(
    is_up: NDArray[np.bool_], price_up: float, price_down: float
) -> HingeProgram:
    """Return the program that wants f ≥ 1 on one class and f ≤ −1 on the other."""
    targets = np.where(is_up, 1.0, -1.0)
    return HingeProgram(
        np.arange(len(is_up)), targets, is_up, price_up=price_up, price_down=price_down
    )
