"""skops files in which riskcert's own types stand under stable ids, wherever their code moves."""

import io
import json
import sys
import zipfile
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any

import sklearn.utils
from sklearn.base import BaseEstimator

from riskcert.formats.migrations import TYPE_IDS_1

MAX_BYTES = 2**30

_OWN_TYPES = {
    "boosting": "riskcert.workflows.models.boosting.WeightedBoosting",
    "encoder": "riskcert.workflows.models.version_1.HashedEncoder",
    "features": "riskcert.workflows.models.encoder.Encoder",
    "given": "riskcert.workflows.models.given.Given",
    "intervals": "riskcert.learn.predictors.Intervals",
    "kernel": "riskcert.svm.kernels.Kernel",
    "svc": "riskcert.svm.classifier.SVC",
    "svr": "riskcert.svm.regressor.SVR",
    "thresholds": "riskcert.learn.predictors.Thresholds",
    "widths": "riskcert.learn.predictors.Widths",
}
# Beyond NumPy's types and scikit-learn's estimators. A file cannot add to this list.
_TRUSTED_TYPES = [
    *_OWN_TYPES.values(),
    "collections.OrderedDict",
    "functools.partial",
    "numpy.dtype",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "lightgbm.sklearn.LGBMRegressor",
    "scipy.sparse._csr.csr_array",
    "sklearn._loss._loss.CyHalfBinomialLoss",
    "sklearn._loss._loss.CyHalfMultinomialLoss",
    "sklearn._loss._loss.CyHalfSquaredError",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
    "sklearn.utils.validation.check_array",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRegressor",
]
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
    return _skops().loads(archive, trusted=[*_TRUSTED_TYPES, *filter(_is_estimator, types)])


@cache
def _skops() -> Any:
    """Return skops without its list of estimators, for which `_is_estimator` stands in.

    To make that list it imports every module of scikit-learn, and with them PyTorch and Dask.
    """
    if "skops.io" in sys.modules:
        return sys.modules["skops.io"]
    listing, sklearn.utils.all_estimators = sklearn.utils.all_estimators, list
    try:
        return import_module("skops.io")
    finally:
        sklearn.utils.all_estimators = listing
        # The user's own import of skops must get the whole list.
        for name in [name for name in sys.modules if name.partition(".")[0] == "skops"]:
            del sys.modules[name]


def _is_estimator(path: str) -> bool:
    """Return whether ``path`` is where one of scikit-learn's estimators is defined."""
    (library, package, *_), name = path.split("."), path.rpartition(".")[2]
    if library != "sklearn" or package not in set(sklearn.__all__) - {"externals"}:
        return False
    found: Any = getattr(import_module(path.rpartition(".")[0]), name, None)
    is_estimator = isinstance(found, type) and issubclass(found, BaseEstimator)
    return is_estimator and path == f"{found.__module__}.{name}"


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
