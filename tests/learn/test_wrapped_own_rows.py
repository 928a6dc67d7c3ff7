"""A wrapper does not hide that a model inside it was trained on the test rows."""

import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor, VotingClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import riskcert as rc
from riskcert.errors import UnsoundError

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 400, 4)).round(6), RNG.integers(2, size=(2, 400))
FOREST = RandomForestClassifier(5, random_state=0)
STUMP = DecisionTreeClassifier(max_depth=1, random_state=0)
SCALED = make_pipeline(StandardScaler(), FOREST)
WRAPPED = {
    "voting": VotingClassifier([("stump", STUMP), ("trees", SCALED)], voting="soft"),
    "one vs rest": make_pipeline(StandardScaler(), OneVsRestClassifier(FOREST)),
    "one vs one": OneVsOneClassifier(FOREST),
    "threshold": FixedThresholdClassifier(KNeighborsClassifier(1), threshold=0.3),
    "target": TransformedTargetRegressor(RandomForestRegressor(5, random_state=0)),
}


@pytest.mark.parametrize("name", WRAPPED)
def test_own_rows_are_refused_and_fresh_ones_are_not(name):
    model, options = WRAPPED[name].fit(X[0], Y[0]), {"tolerance": 0.3} if name == "target" else {}
    with pytest.raises(UnsoundError, match="trained on these very rows"):
        rc.learn.certify_model(model, X[0], Y[0], **options)
    assert rc.learn.certify_model(model, X[1], Y[1], **options).risk > 0.4
