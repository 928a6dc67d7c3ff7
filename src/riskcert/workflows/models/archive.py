"""skops files in which riskcert's own types stand under stable ids, wherever their code moves."""

import io
import json
import zipfile
from collections.abc import Callable, Mapping
from typing import Any

from riskcert.formats.migrations import TYPE_IDS_1

MAX_BYTES = 2**30

_OWN_TYPES = {
    "encoder": "riskcert.workflows.models.encoder.Encoder",
    "kernel": "riskcert.svm.kernels.Kernel",
    "svc": "riskcert.svm.classifier.SVC",
    "svr": "riskcert.svm.regressor.SVR",
}
# Beyond NumPy's and scikit-learn's own, which skops trusts. A file cannot add to this list.
_TRUSTED_TYPES = [
    *_OWN_TYPES.values(),
    "sklearn._loss._loss.CyHalfBinomialLoss",
    "sklearn._loss._loss.CyHalfMultinomialLoss",
    "sklearn._loss._loss.CyHalfSquaredError",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
]
_SAVED_AS = {path: f"riskcert.{key}" for key, path in _OWN_TYPES.items()}
_LOADED_AS = {
    **{saved: path for path, saved in _SAVED_AS.items()},
    **{old: _OWN_TYPES[key] for old, key in TYPE_IDS_1.items()},
}


def packed(content: object) -> bytes:
    """Return ``content`` as a skops file, which holds no pickle."""
    import skops.io

    return _renamed(skops.io.dumps(content), _SAVED_AS, zipfile.ZIP_DEFLATED)


def unpacked(archive: bytes) -> Any:
    """Return what `packed` was given. A type outside a fixed list is refused."""
    import skops.io

    return skops.io.loads(_renamed(archive, _LOADED_AS, zipfile.ZIP_STORED), trusted=_TRUSTED_TYPES)


def _renamed(archive: bytes, names: Mapping[str, str], compression: int) -> bytes:
    source, result = zipfile.ZipFile(io.BytesIO(archive)), io.BytesIO()
    if sum(member.file_size for member in source.infolist()) > MAX_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_BYTES:,} bytes")
    with zipfile.ZipFile(result, "w", compression) as target:
        for name in source.namelist():
            content = source.read(name)
            if name == "schema.json":
                content = json.dumps(json.loads(content, object_hook=_renaming(names))).encode()
            target.writestr(name, content)
    return result.getvalue()


def _renaming(names: Mapping[str, str]) -> Callable[[dict[str, Any]], dict[str, Any]]:
    def rename(node: dict[str, Any]) -> dict[str, Any]:
        if isinstance(module := node.get("__module__"), str):
            name = names.get(f"{module}.{node.get('__class__')}")
            if name is not None:
                node["__module__"], node["__class__"] = name.rsplit(".", 1)
        return node

    return rename
