"""What the three estimators share: the pilot, the grid, the count and the certificate."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from riskcert.arrays import Floats, Mask
from riskcert.certificate import Claim
from riskcert.certificate.wording import NEW_CASE, Wording
from riskcert.compression.alternatives import try_each
from riskcert.compression.estimators import (
    BLIND_ESTIMATOR,
    FROZEN_PARTS,
    ValidatingEstimator,
    fresh_copy,
)
from riskcert.compression.last_word import certify_result
from riskcert.errors import InputError
from riskcert.process import warnings_ignored
from riskcert.samples import Samples, admit, batches, seed_of
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import NO_INDICES
from riskcert.samples.keys import row_keys
from riskcert.samples.labelled import as_input_errors
from riskcert.samples.overlap import sketch
from riskcert.samples.splits import for_picking
from riskcert.samples.workers import one_thread
from riskcert.svm import pilot
from riskcert.svm.arguments import check_settings, grid_points
from riskcert.svm.copies import DualWeights, needed_copies
from riskcert.svm.gram import Gram
from riskcert.svm.kernels import Kernel, Points, blocks, dense_if_faster, threads_for

_FOR_LIBSVM = ("tol", "shrinking", "cache_size", "max_iter", "verbose")
_CUSTOM_KERNEL = Wording(
    "fixed-kernel",
    "The kernel was fixed without the counted rows, and is positive semi-definite everywhere.",
)
_GIVEN_PILOT = Wording(
    "blind-pilot", "The pilot rows were chosen without regard to the values of any row."
)


@dataclass(frozen=True)
class SolveResult:
    """What a solve found.

    Attributes:
        touched: Every row on or inside the exact optimum's margin, and perhaps more.
        event: What the certificate bounds. ``{case}`` stands for the words that name a new one.
        weights: The dual solution, if it shows how many copies of a row are needed.
    """

    touched: Indices
    event: Wording
    tolerance: float | None = None
    notes: tuple[str, ...] = ()
    weights: DualWeights | None = None


class SupportVectorMachine(ValidatingEstimator):
    """Base of `SVC`, `SVR` and `SVDD`."""

    _METHOD: ClassVar[str]
    _ADVICE_IF_ENCLOSED = (
        "Pass the steps as preprocessor=, and the settings to choose from as grid=."
    )
    n_iter_: int | Indices
    support_: Indices

    @abstractmethod
    def _targets(self, y: ArrayLike | None) -> NDArray[Any] | None:
        """Validate ``y``."""

    @abstractmethod
    def _train(self, gram: Gram, y: Any, sample_count: int, pilot: Indices) -> SolveResult:
        """Solve, and set ``support_``, ``dual_coef_``, ``intercept_`` and ``n_iter_``.

        All rows, the ``pilot``'s too, are numbered as in ``gram``.
        """

    def _check(self, settings: Mapping[str, Any]) -> None:
        check_settings(settings)

    def _needs_pilot(self) -> bool:
        uses_gamma = self.kernel in ("rbf", "poly")
        return self.preprocessor is not None or (uses_gamma and self.gamma == "scale")

    def _fit(self, X: Any, y: Any, groups: ArrayLike | None, pilot_rows: ArrayLike | None) -> Self:
        with self._fitting():
            seed = seed_of(self.random_state)
            self._check(settings := self.get_params(deep=False) | {"random_state": seed})
            del settings["per"]  # The certificate has a field for it.
            if self.grid is None:
                self._fit_one(settings, X, y, groups, pilot_rows)
            else:
                self._search(seed, X, y, groups, pilot_rows)
        return self

    def _fit_one(
        self, settings: Mapping[str, Any], X: Any, y: Any, groups: Any, pilot_rows: Any
    ) -> None:
        y = self._targets(y)
        X = self._validate_rows(X, self.kernel, self.preprocessor, reset=True)
        data = X if y is None else (X, y)
        samples = admit(data, groups=groups, per=self.per, independent=self.independent)
        self._seen_ = [sketch(data)]
        given = None if pilot_rows is None else pilot.given_pilot(pilot_rows, X, groups)
        pilot_ids = self._fit_pilot(samples, settings["random_state"], given)
        counted = for_picking(samples.without(pilot_ids), settings["random_state"])
        solved, is_marked = self._train_and_mark(X, y, counted)
        marked = pilot.samples_holding(is_marked, groups)
        # Everything but the certificate is in place, and the last word needs predict.
        self.certificate_ = None
        self.certificate_, _ = certify_result(
            counted,
            partial(self._misses_of_validated, solved.tolerance),
            np.setdiff1d(marked, pilot_ids, assume_unique=True),
            Claim(
                beta=self.beta,
                event=solved.event.filled(case=NEW_CASE[samples.case], tolerance=solved.tolerance),
                method=self._METHOD,
                kind="support-vectors",
                tolerance=solved.tolerance,
                assumptions=self._assumptions(pilot_is_given=given is not None),
                expected_k=self.expected_k,
                notes=[*pilot.notes(pilot_ids, samples), *solved.notes],
                settings={name: x for name, x in settings.items() if isinstance(x, str | Real)},
            ),
        )

    def _train_and_mark(self, X: Batch, y: Any, counted: Samples) -> tuple[SolveResult, Mask]:
        """Train on the pilot and the ``counted`` samples, and mark those rows of X that matter."""
        is_marked = np.zeros(batches.count(X), bool)
        rows, sample_count = np.arange(len(is_marked)), counted.total
        if counted.case == "row":
            rows = np.union1d(self.pilot_rows_, counted.rows(counted.ids()))
            X, y = batches.take(X, rows), None if y is None else y[rows]
            X, sample_count = X[:, rows] if self.kernel == "precomputed" else X, len(rows)
        points, in_pilot = self._points(X, self.kernel), np.searchsorted(rows, self.pilot_rows_)
        pilot.require_rowwise_preprocessor(self.preprocessor_, X)
        gamma = self._gamma(points[in_pilot])
        self.kernel_ = Kernel(self.kernel, gamma, int(self.degree), float(self.coef0))
        gram = Gram.of(self.kernel_, points)
        with one_thread():
            solved = self._train(gram, y, sample_count, in_pilot)
        self._keep_vectors(points)
        self.support_ = rows[self.support_]
        data = X if y is None else (X, y)
        is_marked[rows] = self._mark_rows(solved, gram, data, in_pilot, counted.unit == "sample")
        return solved, is_marked

    def _misses_of_validated(self, tolerance: float | None, batch: Batch) -> Any:
        # Validation has made a frame into an array, whose lack of names scikit-learn warns of.
        with warnings_ignored(UserWarning):
            return self._misses(tolerance, batch)

    def _search(self, seed: int, X: Any, y: Any, groups: Any, pilot_rows: Any) -> None:
        """Fit each declared setting, and take over the fitted state of the least bound."""

        def fitted(setting: dict[str, Any]) -> Any:
            with as_input_errors():
                own_copy = {name: clone(value, safe=False) for name, value in setting.items()}
                candidate = clone(self).set_params(grid=None, random_state=seed, **own_copy)
            return candidate._fit(X, y, groups, pilot_rows)

        tried = try_each(fitted, grid_points(self.grid))
        setting, best = min(tried, key=lambda pair: pair[1].certificate.risk)
        self.__dict__.update(best._fitted_state(), best_params_=setting)

    def _fit_pilot(self, samples: Samples, seed: int, given: Indices | None) -> Indices:
        """Choose the pilot and fit the preprocessor on it."""
        if given is None and self._needs_pilot():
            size = pilot.first_size(samples, self.pilot, self.preprocessor)
            pilots = pilot.drawn_pilots(samples, size, seed)
        else:
            pilots = [NO_INDICES if given is None else given]
        ids, self.preprocessor_ = pilots[0], None
        if self.preprocessor is not None:
            self.preprocessor_ = fresh_copy(self.preprocessor, seed, trust_frozen=self.trust_frozen)
            ids = pilot.fit_on_first_pilot(self.preprocessor_, samples, pilots)
        self.pilot_rows_ = samples.rows(ids)
        return ids

    def _gamma(self, of_pilot: Points) -> float:
        if self.kernel not in ("rbf", "poly"):
            return 0.0
        if self.gamma == "scale":
            return pilot.scale_gamma(of_pilot)
        return float(1 / of_pilot.shape[1] if self.gamma == "auto" else self.gamma)

    def _keep_vectors(self, points: Points) -> None:
        is_precomputed = self.kernel == "precomputed"
        self.support_vectors_ = points[NO_INDICES if is_precomputed else self.support_]
        if self.kernel == "linear":
            self.coef_ = np.ascontiguousarray(
                self._combine_kernel_values(self.support_vectors_.T).T
            )

    def _mark_rows(
        self, solved: SolveResult, gram: Gram, data: Batch, in_pilot: Indices, ungrouped: bool
    ) -> Mask:
        """Mark the rows of the pilot and of the compression."""
        is_marked = np.zeros(len(gram), bool)
        touched = np.setdiff1d(solved.touched, in_pilot)
        if solved.weights is not None and ungrouped and len(touched):
            keys = row_keys(batches.take(data, touched))
            touched = needed_copies(touched, keys, solved.weights)
        is_marked[touched] = is_marked[in_pilot] = True
        # The bound on the solver's error holds only up to the longest row in feature space. With
        # that row in the compression, a longer point would change it, so the risk covers it too.
        longest = np.flatnonzero(gram.lengths == gram.lengths.max())
        if self.kernel != "rbf" and not is_marked[longest].any():
            is_marked[longest[row_keys(batches.take(data, longest)).argmin()]] = True
        return is_marked

    def _assumptions(self, *, pilot_is_given: bool) -> list[Wording]:
        applies = {
            BLIND_ESTIMATOR: True,
            _CUSTOM_KERNEL: self.kernel_.is_custom,
            _GIVEN_PILOT: pilot_is_given,
            FROZEN_PARTS: self.trust_frozen,
        }
        return [assumption for assumption, needed in applies.items() if needed]

    def _solver_settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FOR_LIBSVM}

    def _validate_rows(self, X: Any, kind: Any, preprocessor: Any, *, reset: bool) -> Batch:
        """Return ``X`` as points or, for a preprocessor, in any form whose rows can be taken."""
        sparse = False if kind == "precomputed" else "csr"
        form = {"accept_sparse": sparse, "dtype": np.float64, "order": "C"}
        X, is_raw = batches.from_arrow(X), preprocessor is not None
        with as_input_errors():
            X = validate_data(self, X, reset=reset, skip_check_array=is_raw, **form)
        if batches.is_sparse(X):
            X = X.tocsr()
        elif not hasattr(X, "shape"):
            X = list(X) if isinstance(X, list | tuple) else np.asarray(X)
        if batches.count(X) == 0:
            raise InputError("X has no rows.")
        return X

    def _points(self, X: Batch, kind: Any) -> Points:
        points = X if self.preprocessor_ is None else pilot.preprocess(self.preprocessor_, X)
        if batches.is_sparse(points) and not points.has_canonical_format:
            points = points.copy()
            points.sum_duplicates()
        return points if callable(kind) else dense_if_faster(points)

    def _combine_kernel_values(self, kernel_values: Floats) -> Floats:
        """Return ⟨w, φ(x)⟩ for each program, from the kernel with the support vectors."""
        return kernel_values @ self.dual_coef_.T

    def _values(self, X: Any, summary: Callable[[Floats], NDArray[Any]] = np.ravel) -> NDArray[Any]:
        """Return a ``summary`` of each row's f(x) in every program, a block of rows at a time."""
        check_is_fitted(self)
        kind = self.kernel_.kind
        points = self._points(self._validate_rows(X, kind, self.preprocessor_, reset=False), kind)
        products = self._products_with_weights()
        width = max(len(self.intercept_), 0 if kind == "linear" else len(self.support_))
        with threads_for(self.support_vectors_):
            parts = blocks(points.shape[0], width)
            return np.concatenate([summary(products(points[p]) + self.intercept_) for p in parts])

    def _products_with_weights(self) -> Callable[[Points], Floats]:
        """Return the function from points to ⟨w, φ(x)⟩ in each program."""
        if len(self.support_) == 0:
            return lambda points: np.zeros((points.shape[0], len(self.intercept_)))
        if self.kernel_.kind == "linear":
            return lambda points: points @ self.coef_.T
        vectors = self.support_ if self.kernel_.kind == "precomputed" else self.support_vectors_
        kernel_with = self.kernel_.against(vectors)
        return lambda points: self._combine_kernel_values(kernel_with(points))

    def _set_expansion(self, coefficients: Floats, intercept: float, iterations: int) -> None:
        """Keep the solution of a single program."""
        self.support_ = np.flatnonzero(coefficients)
        self.dual_coef_ = coefficients[None, self.support_]
        self.n_support_ = np.array([len(self.support_)])
        self.intercept_ = np.array([intercept])
        self.n_iter_ = iterations

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        if hasattr(self.preprocessor, "__sklearn_tags__"):
            tags.input_tags = get_tags(self.preprocessor).input_tags
        return tags
