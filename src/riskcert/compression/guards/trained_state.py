"""Finding what a user's model has learnt before: it may have seen the counted rows."""

import dis
import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from riskcert.samples.batches import is_a

# Other libraries' trained models, and a callback that loads one. Named, to import none.
_TRAINED_KINDS = {"FrozenEstimator", "Booster", "LoadInitState", "KerasSaveable"}


def is_network(value: Any) -> bool:
    """Return whether ``value`` is a PyTorch module, other than one of PyTorch's losses."""
    return is_a(value, "torch.nn", "Module") and not is_a(value, "torch.nn.modules.loss", "_Loss")


def is_trained(value: Any) -> bool:
    """Return whether ``value`` is a fitted estimator."""
    if any(kind.__name__ in _TRAINED_KINDS for kind in type(value).__mro__):
        return True
    if isinstance(value, type) or not hasattr(type(value), "fit"):
        return False
    names = getattr(value, "__dict__", ())
    learnt = {name for name in names if name.endswith("_") and not name.startswith("_")}
    if not learnt or not hasattr(value, "get_params"):
        return bool(learnt)
    # Some libraries set such attributes before any fit.
    return not learnt <= set(vars(type(value)(**value.get_params(deep=False))))


def parts_of(value: Any) -> Iterator[Any]:
    """Yield a model and its settings, at any depth: all that cloning copies."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from parts_of(item)
    elif inspect.ismethod(value):
        yield from parts_of(value.__self__)
    elif isinstance(value, partial):
        yield from parts_of([value.func, value.args, value.keywords])
    elif not isinstance(value, type):
        yield value
        if hasattr(value, "get_params") and not is_trained(value):
            yield from parts_of(value.get_params(deep=False))


def trained_within(part: Any) -> Any:
    """Return a trained model that ``part`` is, or that it uses as a function or a plain object."""
    if is_trained(part):
        return part
    if hasattr(part, "get_params") or is_network(part):
        return None
    used = parts_of(_referred_to(part))
    return next((each for each in used if is_trained(each) or _has_weights(each)), None)


def holds_trained_state(model: Any) -> bool:
    """Return whether a new clone of a ``model`` has weights, or a fitted part, already."""
    return any(_has_weights(part) or trained_within(part) is not None for part in parts_of(model))


def names_in(function: Any, operation: str) -> list[str]:
    """Return the names that the code of ``function`` gives to one bytecode ``operation``."""
    steps = dis.get_instructions(function) if inspect.isfunction(function) else ()
    return [each.argval for each in steps if each.opname == operation]


def _has_weights(value: Any) -> bool:
    return is_network(value) and len(value.state_dict()) > 0


def _referred_to(part: Any) -> list[Any]:
    if not inspect.isfunction(part):
        return [] if inspect.ismodule(part) else list(getattr(part, "__dict__", {}).values())
    # inspect.getclosurevars would mistake an attribute for a global of the same name.
    names = names_in(part, "LOAD_GLOBAL")
    cells = []
    for cell in part.__closure__ or ():
        with suppress(ValueError):  # A variable that is yet to be assigned.
            cells.append(cell.cell_contents)
    return [*map(part.__globals__.get, names), *cells, part.__defaults__, part.__kwdefaults__]
