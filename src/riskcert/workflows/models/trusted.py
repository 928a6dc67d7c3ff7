"""What a model file may hold. A file cannot add to these lists, and checking it imports nothing.

A skops file is a tree of nodes. Each names a type and a loader, and some loaders call what they
are given. So a type is trusted only with the loader that suits it.
"""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import scipy.special

Node = dict[str, Any]

# riskcert's own classes, by the stable id under which a file holds them.
OWN_TYPES = {
    "abstaining": "riskcert.learn.label_predictors.Abstaining",
    "boosting": "riskcert.workflows.models.boosting.WeightedBoosting",
    "by_subgroup": "riskcert.learn.subgroups.BySubgroup",
    "encoder": "riskcert.workflows.models.version_1.HashedEncoder",
    "features": "riskcert.workflows.models.encoder.Encoder",
    "gaussian": "riskcert.learn.gaussian.GaussianProcess",
    "given": "riskcert.workflows.models.given.Given",
    "given_confidence": "riskcert.workflows.models.given.GivenConfidence",
    "given_scores": "riskcert.workflows.models.given.GivenScores",
    "intervals": "riskcert.learn.predictors.Intervals",
    "kernel": "riskcert.svm.kernels.Kernel",
    "outcomes": "riskcert.learn.outcomes.Outcomes",
    "probabilities": "riskcert.learn.label_predictors.Probabilities",
    "sets": "riskcert.learn.label_predictors.Sets",
    "svc": "riskcert.svm.classifier.SVC",
    "svr": "riskcert.svm.regressor.SVR",
    "thresholds": "riskcert.learn.predictors.Thresholds",
    "widths": "riskcert.learn.predictors.Widths",
}

# Only `fit` and `score` call the functions under these attributes, so a file never gives them.
_FOR_FITTING = ("score_func", "_score_func", "scoring", "_kmeans_single")
_NONE = {
    "__loader__": "JsonNode",
    "__module__": "builtins",
    "__class__": "str",
    "content": "null",
    "is_json": True,
}
_SCALARS = {
    *(f"builtins.{name}" for name in ("bool", "float", "int", "str", "NoneType", "tuple")),
    *(f"numpy.{kind.__name__}" for kind in np.sctypeDict.values()),
}
_LOSSES = (
    "AbsoluteError ExponentialLoss HalfBinomialLoss HalfGammaLoss HalfMultinomialLoss "
    "HalfPoissonLoss HalfSquaredError HalfTweedieLoss HalfTweedieLossIdentity HuberLoss PinballLoss"
)
_SGD_LOSSES = "EpsilonInsensitive Hinge ModifiedHuber SquaredEpsilonInsensitive SquaredHinge"
_TYPES_OF_LOADER = {
    "BytearrayNode": {"builtins.bytearray"},
    "BytesNode": {"builtins.bytes"},
    "DTypeNode": {"numpy.dtype"},
    "DefaultDictNode": {"collections.defaultdict"},
    "DictNode": {
        "builtins.dict",
        "collections.OrderedDict",
        "collections.defaultdict",
        "sklearn.utils._bunch.Bunch",
    },
    "JsonNode": {"builtins.str"},
    "ListNode": {"builtins.list"},
    "LossNode": {
        *(f"sklearn._loss._loss.Cy{name}" for name in _LOSSES.split()),
        *(f"sklearn.linear_model._sgd_fast.{name}" for name in _SGD_LOSSES.split()),
    },
    "MaskedArrayNode": {"numpy.ma.MaskedArray", "numpy.ma.core.MaskedArray"},
    "NdArrayNode": {"numpy.ndarray", *(name for name in _SCALARS if name.startswith("numpy."))},
    "PartialNode": {"functools.partial"},
    "RandomGeneratorNode": {"numpy.random._generator.Generator"},
    "RandomStateNode": {"numpy.random.mtrand.RandomState"},
    "SetNode": {"builtins.set"},
    "SliceNode": {"builtins.slice"},
    "SparseMatrixNode": {
        f"scipy.sparse._{layout}.{layout}_{kind}"
        for layout in ("coo", "csc", "csr", "dia")
        for kind in ("array", "matrix")
    },
    "TreeNode": {"sklearn.tree._tree.Tree"},
    "TupleNode": {"builtins.tuple", "sklearn.impute._iterative._ImputerTriplet"},
    "TypeNode": {
        *_SCALARS,
        *(f"builtins.{name}" for name in ("dict", "list", "object")),
        "collections.OrderedDict",
        "numpy.number",
    },
}
# Boosted trees with categories pass their other columns through this.
_CHECK_ARRAY = "sklearn.utils.validation.check_array"
_UFUNC_MODULES = {"numpy": np, "numpy._core._multiarray_umath": np} | dict.fromkeys(
    ("scipy.special", "scipy.special._ufuncs", "scipy.special._special_ufuncs"), scipy.special
)


def name_type(node: Node) -> str:
    """Return the module and the name of the type that ``node`` states."""
    return f"{node.get('__module__')}.{node.get('__class__')}"


def without_fitting_functions(node: Node) -> Node:
    """Return ``node`` with None for each function that only fitting would call."""
    for name in _FOR_FITTING:
        if isinstance(held := node.get(name), dict) and held.get("__loader__") == "FunctionNode":
            node[name] = _NONE
    return node


def require_trusted(schema: Node) -> set[str]:
    """Return the types in a file's ``schema``, or raise if it holds anything off the lists."""
    if not isinstance(protocol := schema.get("protocol"), int) or protocol < 2:
        raise ValueError("its skops protocol is older than riskcert")
    kinds: dict[object, tuple[str, str]] = {}
    types, waiting = set(), list[Any]([schema])
    while waiting:
        if isinstance(node := waiting.pop(), list):
            waiting += node
        elif isinstance(node, dict):
            waiting += node.values()
            if "__loader__" not in node and "__id__" not in node:
                continue
            kind = str(node.get("__loader__")), name_type(node)
            # skops takes a node whose id it has met for that earlier node, whatever it states.
            is_itself = "__id__" not in node or kinds.setdefault(node["__id__"], kind) == kind
            if not (is_itself and _is_trusted(*kind) and _has_plain_keys(node)):
                raise ValueError(f"it holds {kind[1][:100]} in a way that riskcert does not trust")
            types.add(kind[1])
    return types


def _is_trusted(loader: str, path: str) -> bool:
    if loader == "ObjectNode":
        return path in read_trusted_classes()
    if loader != "FunctionNode":
        return path in _TYPES_OF_LOADER.get(loader, ())
    # Opening calls none of these. They are the arithmetic of a step, such as a logarithm.
    module, _, name = path.rpartition(".")
    if module not in _UFUNC_MODULES:
        return path == _CHECK_ARRAY
    return isinstance(vars(_UFUNC_MODULES[module]).get(name), np.ufunc)


def _has_plain_keys(node: Node) -> bool:
    """Return whether a dict's keys are plain values. skops calls the type of each on its text."""
    if node["__loader__"] != "DictNode":
        return True
    listed = node["key_types"]
    return listed["__loader__"] == "ListNode" and all(
        key["__loader__"] == "TypeNode" and name_type(key) in _SCALARS for key in listed["content"]
    )


@cache
def read_trusted_classes() -> frozenset[str]:
    """Return the classes of which a file may hold an object."""
    lines = files(__package__).joinpath("trusted_classes.txt").read_text("utf-8").splitlines()
    listed = (line.split() for line in lines if not line.startswith("#"))
    others = (f"{module}.{name}" for module, *names in listed for name in names)
    return frozenset([*OWN_TYPES.values(), *others])
