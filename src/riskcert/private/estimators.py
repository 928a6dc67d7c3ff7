"""Private estimators with scikit-learn's interface."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from riskcert.arrays import Floats
from riskcert.bounds.selection import Adjacency
from riskcert.compression.estimators import CertifyingEstimator
from riskcert.errors import InputError, Option
from riskcert.private.budget import Amount
from riskcert.private.catalogue import SINGLE
from riskcert.private.choice import PrivateFit, Settings
from riskcert.private.domain import declare
from riskcert.private.growth import fit_rule
from riskcert.private.inputs import Inputs, hiding_cells, over_rows
from riskcert.private.ledger import LedgerLike, in_lasting_worker
from riskcert.private.losses import (
    DeclaredLoss,
    declare_classes,
    declare_tolerance,
    find_tolerance_ends,
)
from riskcert.private.models import Models, ask_each_row
from riskcert.private.rules import NO_PROBABILITIES, label_array
from riskcert.private.values import Value
from riskcert.samples import Seed

# What other estimators take, and why a private one does not.
_NOT_TAKEN = {
    "per": "with groups, its risk is always that of a random row of a new group",
    "by": "its subgroups would be read from the rows. For a bound in each class, use per_class",
}


class _PrivateEstimator(CertifyingEstimator):
    def __new__(cls, *_: Any, **settings: Any) -> Self:
        for name, reason in _NOT_TAKEN.items():
            if name in settings:
                raise InputError("A private fit does not take ", Option(name), f": {reason}.")
        return object.__new__(cls)

    def _settings(self) -> Settings:
        given = self.get_params(deep=False)
        return Settings(**{f.name: given[f.name] for f in fields(Settings) if f.name in given})

    def __getstate__(self) -> dict[str, Any]:
        # The process that unpickles this may work in another folder.
        state = dict(super().__getstate__())
        if isinstance(ledger := state["ledger"], str | os.PathLike) and not in_lasting_worker():
            state["ledger"] = ledger if Path(ledger).is_absolute() else Path(ledger).absolute()
        return state


class _RuleEstimator(_PrivateEstimator, ABC):
    @abstractmethod
    def _loss(self) -> DeclaredLoss: ...

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Spend ``epsilon`` to choose a rule.

        Args:
            X: An array (dense, sparse, memory-mapped or Dask), a frame (pandas, Polars or Dask),
                a list of rows, or the path of a Parquet file or folder.
            y: The targets, or the name of their column in ``X``.
            groups: Each row's person, or the name of that column. Whole groups are then protected
                and held out, and a row without a group is left out.
        """
        with self._fitting(), hiding_cells(X):
            loss, inputs = self._loss(), Inputs(X, y, groups, self.n_jobs)
            domain = declare(inputs.layout, self.bounds, self.categories, loss, self.feature_names)
            chosen = fit_rule(domain, inputs, self._settings(), self.rules, self.bins, self.depth)
            self.rule_, self.certificate_ = chosen.choice, chosen.certificate
            if loss.tolerance is None:
                self.classes_ = label_array(domain.classes)
            self.n_features_in_ = len(domain.names)
            if inputs.layout.names is not None:
                self.feature_names_in_ = np.array(domain.names, dtype=object)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the rule's answer for each row."""
        check_is_fitted(self)
        return self.rule_.predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.non_deterministic = True
        return tags


@dataclass(eq=False, repr=False)
class RuleClassifier(ClassifierMixin, _RuleEstimator):
    """A rule, chosen with differential privacy from declared columns and labels.

    No row can cause an error or a warning. A cell that is missing, not a number or not a declared
    category fails every test, and a row with an undeclared label is an error of every rule.

    Args:
        epsilon: The privacy budget of one fit, ``certificate_.risk`` included.
        bounds: Public ranges: ``(low, high)``, each one number or one for each column, or a dict
            of ``(low, high)`` by column. With a dict, undeclared columns are ignored.
        classes: Every label. It is required, since reading the labels would reveal a rare one.
        holdout: The probability with which each row is held out to bound the risk; 0 for none.
        categories: A dict of the categories of each categorical column, by name or position.
        class_weight: A dict of what an error on each class costs in the choice; 1 if not given.
        per_class: Whether to bound the risk within each class too. By default, if weights differ.
        rules: "auto" follows from the budget and the declared facts. "deep-tree", "naive-bayes"
            and "sum" are grown from many private steps. "thresholds", "intervals", "two-terms"
            and "trees" are one selection, and "single" is the richest of them that is quick.
        bins: Into how many equal parts thresholds cut a range. By default 32, 16 or 8.
        depth: The depth of "deep-tree" or of the tree in "sum". By default it follows the budget.
        feature_names: Names for the columns of an array.
        beta: The probability that the risk bound is wrong, and likewise the excess-risk bound.
        min_size: A public lower bound on the number of rows (or groups). It sizes the model and
            earns the excess risk. Without it, 2% of epsilon buys a noisy count.
        adjacency: "add-remove" hides whether a row is there, and "replace-one" what it holds.
        max_rows: With ``groups``, how many rows of each the choice may use.
        ledger: A `Ledger` or its path, which every fit charges first.
        n_jobs: How many joblib workers count. Dask data uses Dask's scheduler instead.
        random_state: A seed makes the fit repeatable and not private: nothing is then certified.

    Attributes:
        rule_: The chosen `Rule`, which prints in words.
        certificate_: A `PrivateCertificate`.
    """

    epsilon: Amount = 1.0
    bounds: Any = None
    classes: Sequence[Value] | None = None
    holdout: float = 0.25
    _: KW_ONLY
    categories: Mapping[Any, Sequence[Value]] | None = None
    class_weight: Mapping[Value, float] | None = None
    per_class: bool | None = None
    rules: str = "auto"
    bins: int | None = None
    depth: int | None = None
    feature_names: Sequence[str] | None = None
    beta: float = 0.01
    min_size: int | None = None
    adjacency: Adjacency = "add-remove"
    max_rows: int = 1
    ledger: LedgerLike = None
    n_jobs: int | None = None
    random_state: Seed = None

    def _has_probabilities(self) -> bool:
        rule = getattr(self, "rule_", None)
        if self.rules in SINGLE if rule is None else rule.points_per_nat is None:
            raise AttributeError(NO_PROBABILITIES)
        return True

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Return estimates by [row, class] from a grown model's noisy counts, at no more epsilon.

        They are not certified. One selection has no counts, and so lacks this method.
        """
        check_is_fitted(self)
        return self.rule_.predict_proba(X)

    def _loss(self) -> DeclaredLoss:
        return declare_classes(self.classes, self.class_weight)


@dataclass(eq=False, repr=False)
class RuleRegressor(RegressorMixin, _RuleEstimator):
    """A private rule that answers a number. Its risk is that of an error above ``tolerance``.

    The arguments that are not listed here are those of `RuleClassifier`.

    Args:
        target_range: Public ``(low, high)``, over which the rule's answers are spread. Errors are
            measured on the target as it is, also outside this range.
        tolerance: The largest error that does not count, in the target's units.
        rules: As for `RuleClassifier`, but not "naive-bayes" or "sum".

    Attributes:
        rule_: The chosen `Rule`, which prints in words.
        certificate_: A `PrivateCertificate`.
    """

    epsilon: Amount = 1.0
    bounds: Any = None
    target_range: tuple[float, float] | None = None
    tolerance: float | None = None
    holdout: float = 0.25
    _: KW_ONLY
    categories: Mapping[Any, Sequence[Value]] | None = None
    rules: str = "auto"
    bins: int | None = None
    depth: int | None = None
    feature_names: Sequence[str] | None = None
    beta: float = 0.01
    min_size: int | None = None
    adjacency: Adjacency = "add-remove"
    max_rows: int = 1
    ledger: LedgerLike = None
    n_jobs: int | None = None
    random_state: Seed = None

    def predict_interval(self, X: Any) -> Floats:
        """Return, by [row, end], intervals that miss the target with at most the certified risk."""
        return np.column_stack(find_tolerance_ends(self.predict(X), self.certificate_.tolerance))

    def _loss(self) -> DeclaredLoss:
        return declare_tolerance(self.target_range, self.tolerance)


@dataclass(eq=False, repr=False)
class ModelSelector(ClassifierMixin, _PrivateEstimator):
    """One of your own models, chosen with differential privacy by its errors on private rows.

    A model's answer is the one that it gives a row alone, so that a row moves each count by 1 at
    most. An exception or an undeclared answer is one error. The arguments that are not listed here
    are those of `RuleClassifier`.

    Args:
        candidates: Fitted classifiers, or callables from a batch of rows to their labels. They
            must not have seen the private rows, nor keep any state from one call to the next.
        dtypes: The type, or a dict of types by column, to which each row is cast for the models.
            By default a cell has the type of its own value, since a column's depends on all rows.

    Attributes:
        index_: The chosen model's position in ``candidates``.
        model_: That model.
        certificate_: A `PrivateCertificate`.
    """

    candidates: Sequence[Any]
    epsilon: Amount = 1.0
    classes: Sequence[Value] | None = None
    holdout: float = 0.25
    _: KW_ONLY
    class_weight: Mapping[Value, float] | None = None
    per_class: bool | None = None
    dtypes: Any = None
    beta: float = 0.01
    min_size: int | None = None
    adjacency: Adjacency = "add-remove"
    max_rows: int = 1
    ledger: LedgerLike = None
    n_jobs: int | None = None
    random_state: Seed = None

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Spend ``epsilon`` to choose a model. The arguments are those of `RuleClassifier.fit`."""
        with self._fitting(), hiding_cells(X):
            loss = declare_classes(self.classes, self.class_weight)
            inputs = Inputs(X, y, groups, self.n_jobs)
            models = Models(self.candidates, loss.answers, inputs.layout, self.dtypes)
            chosen = PrivateFit(loss, inputs, self._settings()).select(models)
            self.index_, self.certificate_ = chosen.choice, chosen.certificate
            self.model_ = self.candidates[self.index_]
            self.classes_ = label_array(loss.answers)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the model's label for each row alone, and the first class where it gives none."""
        check_is_fitted(self)
        ask = partial(ask_each_row, self.model_, self.classes_.tolist(), dtypes=self.dtypes)
        labels: NDArray[Any] = self.classes_[np.maximum(over_rows(ask, X, self.n_jobs), 0)]
        return labels

    def __sklearn_clone__(self) -> Self:
        # scikit-learn's own clone would strip the candidates of their fit.
        return type(self)(**self.get_params(deep=False))
