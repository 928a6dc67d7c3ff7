"""skops files in which riskcert's own types stand under stable ids, wherever their code moves."""

import io
import json
import zipfile
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any

import sklearn.utils
from sklearn.base import BaseEstimator

from riskcert.formats.migrations import TYPE_IDS_1
from riskcert.workflows import process

MAX_BYTES = 2**30

_OWN_TYPES = {
    "boosting": "riskcert.workflows.models.boosting.WeightedBoosting",
    "encoder": "riskcert.workflows.models.version_1.HashedEncoder",
    "features": "riskcert.workflows.models.encoder.Encoder",
    "gaussian": "riskcert.learn.gaussian.GaussianProcess",
    "given": "riskcert.workflows.models.given.Given",
    "intervals": "riskcert.learn.predictors.Intervals",
    "kernel": "riskcert.svm.kernels.Kernel",
    "svc": "riskcert.svm.classifier.SVC",
    "svr": "riskcert.svm.regressor.SVR",
    "thresholds": "riskcert.learn.predictors.Thresholds",
    "widths": "riskcert.learn.predictors.Widths",
}
# Beyond NumPy's types and scikit-learn's estimators. A file cannot add to these lists.
_TRUSTED_TYPES = [
    *_OWN_TYPES.values(),
    "catboost.core.CatBoostClassifier",
    "catboost.core.CatBoostRegressor",
    "collections.OrderedDict",
    "functools.partial",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "lightgbm.sklearn.LGBMRegressor",
    "numpy.dtype",
    "numpy.number",
    "scipy.sparse._csr.csr_array",
    "sklearn._loss._loss.CyHalfBinomialLoss",
    "sklearn._loss._loss.CyHalfMultinomialLoss",
    "sklearn._loss._loss.CyHalfSquaredError",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils.validation.check_array",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRegressor",
]
# What these modules define only computes, and stays inside fitted estimators.
_TRUSTED_MODULES = {
    "sklearn.calibration",
    "sklearn.feature_selection._univariate_selection",
    "sklearn.gaussian_process.kernels",
    "sklearn.metrics._classification",
    "sklearn.metrics._dist_metrics",
    "sklearn.metrics._ranking",
    "sklearn.metrics._regression",
    "sklearn.metrics._scorer",
    "sklearn.model_selection._split",
    "sklearn.neighbors._ball_tree",
    "sklearn.neighbors._kd_tree",
    "sklearn.neural_network._stochastic_optimizers",
}
_SAVED_AS = {path: f"riskcert.{key}" for key, path in _OWN_TYPES.items()}
_LOADED_AS = {
    **{saved: path for path, saved in _SAVED_AS.items()},
    **{old: _OWN_TYPES[key] for old, key in TYPE_IDS_1.items()},
}


def packed(content: object) -> bytes:
    """Return ``content`` as a skops file, which holds no pickle."""
    return _renamed(_skops().dumps(content), _SAVED_AS, zipfile.ZIP_DEFLATED)[0]


def unpacked(archive: bytes) -> Any:
    """Return what `packed` was given. A type outside a fixed list is refused."""
    archive, types = _renamed(archive, _LOADED_AS, zipfile.ZIP_STORED)
    return _skops().loads(archive, trusted=[*_TRUSTED_TYPES, *filter(_is_trusted, types)])


@cache
def _skops() -> Any:
    """Return skops. In a process of our own, it is imported without its list of estimators.

    To make that list it imports every module of scikit-learn, and with them PyTorch and Dask.
    `_is_trusted` stands in for the list.
    """
    if not process.is_ours():
        return import_module("skops.io")
    listing, sklearn.utils.all_estimators = sklearn.utils.all_estimators, list
    try:
        return import_module("skops.io")
    finally:
        sklearn.utils.all_estimators = listing


def _is_trusted(path: str) -> bool:
    """Return whether scikit-learn defines an estimator at ``path``, or a trusted part of one."""
    module, _, name = path.rpartition(".")
    public = (f"sklearn.{package}." for package in sklearn.__all__ if package != "externals")
    if module not in _TRUSTED_MODULES and not path.startswith(tuple(public)):
        return False
    found: Any = getattr(import_module(module), name, None)
    is_estimator = isinstance(found, type) and issubclass(found, BaseEstimator)
    # A name that the module only imports could be anything.
    is_own = getattr(found, "__module__", None) == module
    return is_own and (is_estimator or module in _TRUSTED_MODULES)


def _renamed(archive: bytes, names: Mapping[str, str], compression: int) -> tuple[bytes, set[str]]:
    """Return the archive with some types under other ``names``, and all the types in it."""
    source, result, types = zipfile.ZipFile(io.BytesIO(archive)), io.BytesIO(), set()
    if sum(member.file_size for member in source.infolist()) > MAX_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_BYTES:,} bytes")

    def rename(node: dict[str, Any]) -> dict[str, Any]:
        if isinstance(module := node.get("__module__"), str):
            types.add(path := f"{module}.{node.get('__class__')}")
            if path in names:
                node["__module__"], node["__class__"] = names[path].rsplit(".", 1)
        return node

    with zipfile.ZipFile(result, "w", compression) as target:
        for name in source.namelist():
            content = source.read(name)
            if name == "schema.json":
                content = json.dumps(json.loads(content, object_hook=rename)).encode()
            target.writestr(name, content)
    return result.getvalue(), types
