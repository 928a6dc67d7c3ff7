"""A PyTorch network that holds nothing from before: its weights and buffers are drawn anew."""

import copy
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from riskcert.compression.guards.trained_state import is_trained
from riskcert.errors import Answer, Option, SamplingQuestion, bad_argument
from riskcert.samples.batches import is_frame

_REGISTRIES = ("_parameters", "_buffers", "_modules")


def new_network(
    module: nn.Module | Callable[[], nn.Module], *, trusted: bool, option: str = "trust_pretrained"
) -> nn.Module:
    """Return a copy of ``module``, or of what it builds, on the CPU and with no older state."""
    old = None
    if isinstance(module, nn.Module):
        built = module
    else:
        with _Provenance() as provenance:
            built = module()
        if not isinstance(built, nn.Module):
            raise bad_argument("module", "an nn.Module, or a function that builds one", built)
        again = dict(module().named_parameters())
        # A weight that differs from one build to the next was drawn, however it was allocated.
        old = {
            name
            for name, value in _state(built)
            if not provenance.made(value) and not _differ(value, again.get(name))
        }
    network = copy.deepcopy(built).cpu()
    if not trusted and old != set():
        reset_state(network, option, only=old)
    return network


def build_untrained(builder: Callable[..., nn.Module], /, **arguments: Any) -> nn.Module:
    """Return what ``builder`` builds, with no older state. It wraps a skorch net's module."""
    return new_network(partial(builder, **arguments), trusted=False, option="trust_frozen")


def reset_state(network: nn.Module, option: str, only: set[str] | None = None) -> None:
    """Draw the state of ``network`` anew, or refuse. Old values are marked, to find any left.

    Args:
        network: It is changed in place.
        option: The argument by which the user could vouch for it.
        only: The names of the state that may be old, if not all.
    """
    suspects = {name: value for name, value in _state(network) if only is None or name in only}
    with torch.no_grad():
        for value in suspects.values():
            if _can_be_marked(value):
                value.fill_(torch.nan if _is_inexact(value) else torch.iinfo(value.dtype).max)
    for layer in network.modules():
        for method in ("reset_parameters", "_reset_parameters"):
            if callable(reset := getattr(layer, method, None)):
                reset()
    for name, value in _state(network):
        if name in suspects and (not _can_be_marked(value) or _is_marked(value)):
            raise SamplingQuestion(
                f"The module may have been trained on these samples, and no reset_parameters draws "
                f"its {name} anew. Pass a class or function that builds it from no outside array.",
                Answer(Option(option, True), "its state comes from other data"),
            )


def _state(network: nn.Module) -> Iterator[tuple[str, Any]]:
    """Yield each weight, and each buffer or attribute that could hold something of the data."""
    weights = dict(network.named_parameters())
    yield from (item for item in weights.items() if not nn.parameter.is_lazy(item[1]))
    seen = {id(each) for each in [*weights.values(), *network.modules()]}
    for prefix, layer in network.named_modules():
        plain = {name: value for name, value in vars(layer).items() if name not in _REGISTRIES}
        for name, value in {**layer._buffers, **plain}.items():
            yield from _arrays(f"{prefix}.{name}".lstrip("."), value, seen)


def _arrays(name: str, value: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
    if id(value) in seen or nn.parameter.is_lazy(value):
        return
    seen.add(id(value))
    if isinstance(value, Tensor | np.ndarray):
        if not (_is_all(value, 0) or _is_all(value, 1)):
            yield name, value
    elif isinstance(value, nn.Module):
        yield from ((f"{name}.{inner}", each) for inner, each in _state(value))
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _arrays(f"{name}[{key!r}]", item, seen)
    elif is_frame(value) or is_trained(value):
        yield name, value


def _is_all(value: Any, number: int) -> bool:
    return _is_dense(value) and bool((value == number).all())


def _is_dense(value: Any) -> bool:
    return getattr(value, "layout", torch.strided) == torch.strided


def _is_inexact(value: Tensor) -> bool:
    return value.is_floating_point() or value.is_complex()


def _can_be_marked(value: Any) -> bool:
    return isinstance(value, Tensor) and _is_dense(value) and value.dtype != torch.bool


def _is_marked(value: Tensor) -> bool:
    marked = value.isnan() if _is_inexact(value) else value == torch.iinfo(value.dtype).max
    return bool(marked.any())


def _differ(weights: Any, others: Tensor | None) -> bool:
    return others is not None and not torch.equal(weights, others)


class _Provenance(TorchFunctionMode):
    """Records which tensors are computed from constants and random draws alone."""

    def __init__(self) -> None:
        super().__init__()
        # Holding each storage keeps its address from being used again.
        self._storages: dict[int, Any] = {}

    def made(self, value: Any) -> bool:
        """Return whether ``value`` is such a tensor."""
        return _has_storage(value) and value.untyped_storage().data_ptr() in self._storages

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        is_clean = all(map(self.made, _array_leaves([args, list((kwargs or {}).values())])))
        # An assignment to items returns nothing, and changes its first argument.
        for output in filter(_has_storage, _array_leaves(args[:1] if result is None else result)):
            storage = output.untyped_storage()
            if is_clean:
                self._storages[storage.data_ptr()] = storage
            else:
                self._storages.pop(storage.data_ptr(), None)
        return result


def _has_storage(value: Any) -> bool:
    return isinstance(value, Tensor) and _is_dense(value) and not nn.parameter.is_lazy(value)


def _array_leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _array_leaves(item)
    elif torch.is_storage(value) or (hasattr(value, "__array__") and not np.isscalar(value)):
        yield value
