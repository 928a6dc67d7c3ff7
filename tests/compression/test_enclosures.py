"""Our estimators inside pipelines and searches, and fitted state that hides from cloning."""

from functools import partial

import numpy as np
import pytest
from sklearn import preprocessing as steps
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import StackingClassifier
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import riskcert as rc
from riskcert.errors import UnsoundError

X = np.random.default_rng(0).normal(size=(120, 4))
Y = (X[:, 0] > 0).astype(int)
FITTED = StandardScaler().fit(X)


def wrapper(**options):
    return rc.CertifiedClassifier(GaussianNB(), method="holdout", **options)


def machine():
    return rc.svm.SVC(kernel="linear")


class Shift(TransformerMixin, BaseEstimator):
    def __init__(self, learn=False):
        self.learn, self.offset = learn, 0

    def fit(self, X, y=None):
        self.offset = X.mean(axis=0) if self.learn else 0
        return self

    def transform(self, X):
        return X - self.offset


class Remembering(TransformerMixin, BaseEstimator):
    def __init__(self, offset=None):
        self.offset = offset

    def fit(self, X, y=None):
        if self.offset is None:
            self.offset = X.mean(axis=0)
        return self

    def transform(self, X):
        return X - self.offset


class Flagged(Shift):
    def fit(self, X, y=None):
        self.is_fitted_ = True
        return self


class Scaling:
    def __init__(self):
        self.scaler = FITTED

    def __call__(self, X):
        return self.scaler.transform(X)


HIDING = [
    FunctionTransformer(lambda X: FITTED.transform(X)),
    FunctionTransformer(lambda X, scaler=FITTED: scaler.transform(X)),
    FunctionTransformer(partial(StandardScaler.transform, FITTED)),
    FunctionTransformer(Scaling()),
]


@pytest.mark.parametrize("ours", [wrapper, machine])
@pytest.mark.parametrize(
    "step",
    [
        SelectKBest(k=2),
        SimpleImputer(),
        Shift(learn=True),
        Remembering(),
        steps.SplineTransformer(),
        FrozenEstimator(FITTED),
        make_pipeline(steps.Normalizer(), PCA()),
        make_union(steps.Normalizer(), StandardScaler()),
        make_column_transformer((steps.Normalizer(), [0, 1]), remainder=StandardScaler()),
        FunctionTransformer(lambda X: X - X.mean(axis=0)),
        *HIDING,
    ],
)
def test_a_step_that_learns_is_refused(step, ours):
    pipeline = make_pipeline(step, ours())
    with pytest.raises(UnsoundError, match=r"fitted behind|other rows in its batch"):
        pipeline.fit(X, Y)
    assert not hasattr(pipeline[-1], "certificate_")


@pytest.mark.parametrize(
    "enclosure",
    [
        GridSearchCV(wrapper(), {"random_state": [0, 1]}, cv=2),
        GridSearchCV(OneVsRestClassifier(machine()), {"estimator__C": [1, 2]}, cv=2),
        RandomizedSearchCV(machine(), {"C": [1, 2]}, n_iter=2, cv=2),
        make_pipeline(StandardScaler(), make_pipeline(steps.Normalizer(), wrapper())),
        make_pipeline(StandardScaler(), OneVsRestClassifier(machine())),
        RFE(machine()),
        StackingClassifier([("bayes", GaussianNB())], wrapper()),
        TransformedTargetRegressor(rc.svm.SVR(), transformer=StandardScaler()),
    ],
)
def test_other_enclosures_that_learn_are_refused_with_advice(enclosure):
    with pytest.raises(UnsoundError, match=r"would be false\. (Wrap the whole|Pass the steps)"):
        enclosure.fit(X, Y)


@pytest.mark.parametrize(
    "step",
    [
        "passthrough",
        Shift(),
        Flagged(),
        steps.SplineTransformer(knots=np.tile([[-3], [0], [3]], 4)),
        steps.Normalizer(),
        steps.PolynomialFeatures(),
        FunctionTransformer(np.tanh),
        SimpleImputer(strategy="constant"),
        make_union(steps.Binarizer(), FunctionTransformer(lambda X: 2 * X)),
        make_column_transformer((steps.Normalizer(), [0, 1]), remainder="passthrough"),
    ],
)
def test_a_step_that_learns_nothing_changes_nothing(step):
    pipeline = make_pipeline(step, wrapper()).fit(X, Y)
    features = X if step == "passthrough" else step.transform(X)
    assert pipeline[-1].certificate_ == wrapper().fit(features, Y).certificate_


def test_scoring_folds_and_vouching_still_work():
    assert cross_val_score(wrapper(), X, Y, cv=2, error_score="raise").min() > 0.7
    search = GridSearchCV(machine(), {"C": [1e-6, 1]}, cv=2, refit=False, error_score="raise")
    assert search.fit(X, Y).best_params_ == {"C": 1}
    for enclosure in [
        GridSearchCV(machine(), {"C": [1]}, cv=2),
        CalibratedClassifierCV(machine(), cv=2),
        make_pipeline(SelectFromModel(machine()), GaussianNB()),
        StackingClassifier([("ours", wrapper())], cv=2),
        make_pipeline(FrozenEstimator(FITTED), wrapper(trust_frozen=True)),
    ]:
        assert enclosure.fit(X, Y).score(X, Y) > 0.8


@pytest.mark.parametrize("step", HIDING)
def test_a_fitted_model_inside_a_function_is_refused(step):
    with pytest.raises(UnsoundError, match="StandardScaler that stays fitted"):
        rc.CertifiedClassifier(make_pipeline(step, GaussianNB())).fit(X, Y)


def test_a_function_may_name_a_variable_that_is_assigned_later():
    step = FunctionTransformer(lambda X: X if len(X) else model)
    model = rc.CertifiedClassifier(make_pipeline(step, GaussianNB()), "holdout").fit(X, Y)
    assert model.certificate_ == wrapper().fit(X, Y).certificate_


def test_a_step_on_text_that_learns_nothing_is_allowed():
    documents = [f"{'Good' if label else 'Bad'} case {row}" for row, label in enumerate(Y)]
    lowered = FunctionTransformer(lambda texts: [text.lower() for text in texts])
    reader = rc.CertifiedClassifier(make_pipeline(CountVectorizer(), MultinomialNB()))
    assert make_pipeline(lowered, reader).fit(documents, Y)[-1].certificate_.risk < 0.3
    hashed = make_pipeline(HashingVectorizer(n_features=64), machine()).fit(documents, Y)
    assert hashed.score(documents, Y) > 0.9
