"""Private classifiers with scikit-learn's interface."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from riskcert.bounds.selection import Adjacency
from riskcert.compression.estimators import CertifyingEstimator
from riskcert.private.amounts import Amount
from riskcert.private.answers import answers
from riskcert.private.catalogue import family_for
from riskcert.private.choice import Settings, choose
from riskcert.private.domain import declare
from riskcert.private.inputs import over_rows, private_inputs
from riskcert.private.ledger import LedgerLike
from riskcert.private.models import Models
from riskcert.private.rules import label_array
from riskcert.private.values import Value, declared_values
from riskcert.samples import Seed


@dataclass(eq=False, repr=False)
class RuleClassifier(ClassifierMixin, CertifyingEstimator):
    """A short rule, chosen with differential privacy from a declared finite class.

    No row can cause an error or a warning. A cell that is missing, not a number or not a declared
    category fails every test, and a row with an undeclared label is an error of every rule.

    Args:
        epsilon: The privacy budget of one fit, ``certificate_.risk`` included.
        bounds: Public ranges: ``(low, high)``, each one number or one for each column, or a dict
            of ``(low, high)`` by column. With a dict, undeclared columns are ignored.
        classes: Every label, declared.
        holdout: The probability with which each row is held out to bound the risk; 0 for none.
        categories: A dict of the categories of each categorical column, by name or position.
        rules: "thresholds", "intervals", "two-terms" or "trees". "auto" takes the richest that
            the declared columns and classes leave quick to count.
        bins: Into how many equal parts thresholds cut a range. By default 32, 16 or 8, likewise.
        feature_names: Names for the columns of an array.
        beta: The probability that the risk bound is wrong, and likewise the excess-risk bound.
        min_size: A public lower bound on the number of rows (or groups), for the excess risk.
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
    classes: Sequence[Value] = (0, 1)
    holdout: float = 0.25
    _: KW_ONLY
    categories: Mapping[Any, Sequence[Value]] | None = None
    rules: str = "auto"
    bins: int | None = None
    feature_names: Sequence[str] | None = None
    beta: float = 0.01
    min_size: int | None = None
    adjacency: Adjacency = "add-remove"
    max_rows: int = 1
    ledger: LedgerLike = None
    n_jobs: int | None = None
    random_state: Seed = None

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Spend ``epsilon`` to choose a rule, in one pass over the rows.

        Args:
            X: An array (dense, sparse, memory-mapped or Dask), a frame (pandas, Polars or Dask),
                a list of rows, or the path of a Parquet file or folder.
            y: The labels, or the name of their column in ``X``.
            groups: Each row's person, or the name of that column. Whole groups are then protected
                and held out, and a row without a group is left out.
        """
        with self._fitting():
            inputs = private_inputs(X, y, groups, self.n_jobs)
            domain = declare(
                inputs.layout, self.bounds, self.categories, self.classes, self.feature_names
            )
            chosen = choose(family_for(domain, self.rules, self.bins), inputs, _settings(self))
            self.rule_, self.certificate_ = chosen.choice, chosen.certificate
            self.classes_ = label_array(domain.classes)
            self.n_features_in_ = len(domain.names)
            if inputs.layout.names is not None:
                self.feature_names_in_ = np.array(domain.names, dtype=object)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the rule's label for each row."""
        check_is_fitted(self)
        return self.rule_.predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.non_deterministic = True
        return tags


@dataclass(eq=False, repr=False)
class ModelSelector(ClassifierMixin, CertifyingEstimator):
    """One of your own models, chosen with differential privacy by its errors on private rows.

    A model's answer is the one that it gives a row alone, so that a row moves each count by 1 at
    most. An exception or an undeclared answer is one error. The arguments that are not listed here
    are those of `RuleClassifier`.

    Args:
        candidates: Fitted classifiers, or callables from a batch of rows to their labels. They
            must not have seen the private rows, nor keep any state from one call to the next.

    Attributes:
        index_: The chosen model's position in ``candidates``.
        model_: That model.
        certificate_: A `PrivateCertificate`.
    """

    candidates: Sequence[Any]
    epsilon: Amount = 1.0
    classes: Sequence[Value] = (0, 1)
    holdout: float = 0.25
    _: KW_ONLY
    beta: float = 0.01
    min_size: int | None = None
    adjacency: Adjacency = "add-remove"
    max_rows: int = 1
    ledger: LedgerLike = None
    n_jobs: int | None = None
    random_state: Seed = None

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Spend ``epsilon`` to choose a model. The arguments are those of `RuleClassifier.fit`."""
        with self._fitting():
            classes = declared_values("classes", self.classes, 2)
            inputs = private_inputs(X, y, groups, self.n_jobs)
            chosen = choose(
                Models(self.candidates, classes, inputs.layout), inputs, _settings(self)
            )
            self.index_, self.certificate_ = chosen.choice, chosen.certificate
            self.model_ = self.candidates[self.index_]
            self.classes_ = label_array(classes)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the model's label for each row alone, and the first class where it gives none."""
        check_is_fitted(self)
        ask = partial(answers, self.model_, self.classes_.tolist())
        labels: NDArray[Any] = self.classes_[np.maximum(over_rows(ask, X, self.n_jobs), 0)]
        return labels

    def __sklearn_clone__(self) -> Self:
        # scikit-learn's own clone would strip the candidates of their fit.
        return type(self)(**self.get_params(deep=False))


def _settings(estimator: BaseEstimator) -> Settings:
    return Settings(**{field.name: getattr(estimator, field.name) for field in fields(Settings)})
