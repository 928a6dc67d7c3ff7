"""Data, and replay on the rows that a certificate lists."""

import numpy as np
from sklearn.base import clone


def blobs(classes, rows=240, columns=5, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    return rng.normal(size=(rows, columns)).round(6) + 2.0 * np.eye(classes, columns)[y], y


def replayed(model, X, y, **settings):
    """Return the model that the pilot and the counted rows give alone."""
    rows = np.union1d(model.pilot_rows_, model.certificate_.support)
    pilot = np.searchsorted(rows, model.pilot_rows_)
    return clone(model).set_params(**settings).fit(X[rows], y[rows], pilot_rows=pilot)


def values(model, X):
    return model.decision_function(X) if hasattr(model, "decision_function") else model.predict(X)
