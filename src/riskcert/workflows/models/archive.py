"""skops files in which riskcert's own types stand under stable ids, wherever their code moves."""

import io
import json
import threading
import zipfile
from collections.abc import Mapping
from importlib import import_module
from pathlib import PurePosixPath
from typing import Any

import sklearn.utils

from riskcert.formats.migrations import TYPE_IDS_1
from riskcert.workflows import process
from riskcert.workflows.models.trusted import (
    OWN_TYPES,
    Node,
    name_type,
    require_trusted,
    without_fitting_functions,
)

MAX_BYTES = 2**30

_SCHEMA = "schema.json"
_SAVED_AS = {path: f"riskcert.{key}" for key, path in OWN_TYPES.items()}
_LOADED_AS = {
    **{saved: path for path, saved in _SAVED_AS.items()},
    **{old: OWN_TYPES[key] for old, key in TYPE_IDS_1.items()},
}
# Importing skops imports much of scikit-learn, whose cycles break if two threads enter them.
_importing = threading.Lock()


def packed(content: object) -> bytes:
    """Return ``content`` as a skops file, which holds no pickle."""
    return _rewrite(_import_skops().dumps(content), _SAVED_AS, zipfile.ZIP_DEFLATED)[0]


def unpacked(archive: bytes) -> Any:
    """Return what `packed` was given. A type outside a fixed list is refused."""
    archive, schema = _rewrite(archive, _LOADED_AS, zipfile.ZIP_STORED)
    types = require_trusted(schema)
    skops = _import_skops()
    with _importing:
        return skops.loads(archive, trusted=sorted(types))


def _import_skops() -> Any:
    """Return skops. In a process of our own, it is imported without its list of estimators.

    To make that list it imports every module of scikit-learn, and with them PyTorch and Dask. We
    have a list of our own.
    """
    with _importing:
        if not process.is_ours():
            return import_module("skops.io")
        listing, sklearn.utils.all_estimators = sklearn.utils.all_estimators, list
        try:
            return import_module("skops.io")
        finally:
            sklearn.utils.all_estimators = listing


def _rewrite(archive: bytes, names: Mapping[str, str], compression: int) -> tuple[bytes, Node]:
    """Return the archive with some types under other ``names``, and its schema.

    skops names objects and files by their addresses in memory, and dates each file. Here they are
    numbered in turn and have no date, so that equal models give equal bytes.
    """
    source, result = zipfile.ZipFile(io.BytesIO(archive)), io.BytesIO()
    if sum(member.file_size for member in source.infolist()) > MAX_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_BYTES:,} bytes")

    ids: dict[object, int] = {}
    files: dict[str, str] = {}

    def rename(node: Node) -> Node:
        if isinstance(node.get("__id__"), int):
            node["__id__"] = ids.setdefault(node["__id__"], len(ids) + 1)
        if isinstance(file := node.get("file"), str):
            node["file"] = files.setdefault(file, f"{len(files)}{PurePosixPath(file).suffix}")
        if (path := name_type(node)) in names:
            node["__module__"], node["__class__"] = names[path].rsplit(".", 1)
        return without_fitting_functions(node)

    schema = json.loads(source.read(_SCHEMA), object_hook=rename)
    with zipfile.ZipFile(result, "w") as target:
        for old, new in files.items():
            target.writestr(zipfile.ZipInfo(new), source.read(old), compression)
        target.writestr(zipfile.ZipInfo(_SCHEMA), json.dumps(schema), compression)
    return result.getvalue(), schema
