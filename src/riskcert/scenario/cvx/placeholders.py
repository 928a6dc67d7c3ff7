"""A stand-in for one scenario, on which only operations with a known NumPy meaning work.

CVXPY must take it for an expression, but to the user's callable it must be an array. The two
disagree on ``*``, ``flatten`` and more. So every operation on data alone is NumPy's own, applied
along a new first axis, and whatever is not listed here ends the trace.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NoReturn

import cvxpy as cp
import numpy as np

from riskcert.scenario.cvx.residuals import Array

# From the arrays of a batch to values whose first axis is the scenario.
Compute = Callable[[list[Array]], Array]

# Attributes that mean the same for a CVXPY parameter and for a NumPy array.
_SAME_IN_BOTH = {"shape", "size", "ndim"}
# The methods and operators of an array that a placeholder has, with NumPy's meaning.
_REARRANGING = ("flatten", "ravel", "reshape", "transpose", "squeeze")
_REDUCING = ("sum", "mean", "max", "min")
_ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "pow": np.power,
    "matmul": np.matmul,
}


@dataclass
class Misuse:
    """What the callable did that a trace cannot follow, even if it caught the error.

    ``refused`` says that it asked for real numbers. ``hashed`` holds the ids of the placeholders
    that were hashed, as a lookup in a set or a dict does.
    """

    refused: bool = False
    hashed: set[int] = field(default_factory=set)


class Placeholder(cp.Parameter):  # type: ignore[misc]
    """Numbers that ``compute`` derives from one scenario."""

    def __init__(self, shape: tuple[int, ...], compute: Compute, misuse: Misuse) -> None:
        super().__init__(shape)
        self.compute, self._misuse = compute, misuse

    def __getitem__(self, key: Any) -> "Placeholder":
        return self._rearrange(operator.itemgetter(key))

    @property
    def T(self) -> "Placeholder":
        return self._rearrange(np.transpose)

    def __neg__(self) -> Any:
        return self._apply_ufunc(np.negative, self)

    def __abs__(self) -> Any:
        return self._apply_ufunc(np.abs, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if ufunc in (np.less_equal, np.greater_equal, np.equal, np.left_shift, np.right_shift):
            return super().__array_ufunc__(ufunc, method, *operands, **options)
        is_listed = ufunc.nout == 1 and (ufunc.signature is None or ufunc is np.matmul)
        if method != "__call__" or options or not is_listed:
            self._refuse()
        return self._apply_ufunc(ufunc, *operands)

    def __hash__(self) -> int:
        self._misuse.hashed.add(self.id)
        return id(self)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        self._misuse.refused = True
        raise TypeError("The callable needs a scenario's real numbers.")

    __bool__ = __float__ = __int__ = __index__ = __array__ = __array_function__ = _refuse
    __format__ = __and__ = __or__ = __xor__ = __invert__ = _refuse

    def _rearrange(self, rearrange: Callable[[Array], Any]) -> "Placeholder":
        cells, source = (
            np.asarray(rearrange(np.arange(self.size).reshape(self.shape))),
            self.compute,
        )
        return Placeholder(cells.shape, lambda batch: flat(source(batch))[:, cells], self._misuse)

    def _reduce(self, name: str, axis: int | None = None) -> "Placeholder":
        shape, source = np.empty(self.shape).max(axis).shape, self.compute
        axes = tuple(range(1, self.ndim + 1)) if axis is None else axis % self.ndim + 1
        return Placeholder(shape, lambda batch: getattr(source(batch), name)(axes), self._misuse)

    def _apply_ufunc(self, ufunc: np.ufunc, *operands: Any) -> "Placeholder":
        """Return a placeholder for ``ufunc(*operands)``. It records the call, to be run later."""
        if not all(
            isinstance(each, Placeholder | Real) or type(each) is np.ndarray for each in operands
        ):
            self._refuse()
        ranks = [len(getattr(each, "shape", ())) for each in operands]
        if ufunc is np.matmul and not set(ranks) <= {1, 2}:
            self._refuse()
        with np.errstate(all="ignore"):
            shape = ufunc(*(np.ones(getattr(each, "shape", ())) for each in operands)).shape
        sources = [getattr(each, "compute", None) or _as_constant(each) for each in operands]

        def compute(batch: list[Array]) -> Array:
            values = [source(batch) for source in sources]
            if ufunc is np.matmul:
                return product(*values).reshape(-1, *shape)
            return np.asarray(ufunc(*(with_rank(each, len(shape)) for each in values)))

        return Placeholder(shape, compute, self._misuse)


def _as_constant(value: Any) -> Compute:
    # An array is copied, since the callable may write to it later. A Python number stays one, so
    # that it does not promote float32 data to float64.
    kept = value.copy()[None] if isinstance(value, np.ndarray) else value
    return lambda _: kept


def _make_operator(name: str, ufunc: np.ufunc) -> Callable[[Placeholder, Any], Any]:
    def apply(self: Placeholder, other: Any) -> Any:
        if isinstance(other, cp.Expression) and not isinstance(other, Placeholder):
            return getattr(cp.Parameter, name)(self, other)  # An array would defer to CVXPY too.
        return self._apply_ufunc(
            ufunc, *((other, self) if name.startswith("__r") else (self, other))
        )

    return apply


def _make_rearranging_method(name: str) -> Callable[..., Placeholder]:
    return lambda self, *given, **named: self._rearrange(
        operator.methodcaller(name, *given, **named)
    )


def _make_reducing_method(name: str) -> Callable[..., Placeholder]:
    return lambda self, axis=None: self._reduce(name, axis)


def _define_array_methods() -> None:
    """Give `Placeholder` the listed methods, and refuse all others that CVXPY also defines."""
    shared = {name for name in dir(np.ndarray) if name[0] != "_" and hasattr(cp.Parameter, name)}
    methods: dict[str, Any] = dict.fromkeys(
        shared - _SAME_IN_BOTH - {"T"}, property(Placeholder._refuse)
    )
    methods |= {name: _make_rearranging_method(name) for name in _REARRANGING}
    methods |= {name: _make_reducing_method(name) for name in _REDUCING}
    for word, ufunc in _ARITHMETIC.items():
        methods |= {name: _make_operator(name, ufunc) for name in (f"__{word}__", f"__r{word}__")}
    for name, method in methods.items():
        setattr(Placeholder, name, method)


_define_array_methods()


def with_rank(values: Any, rank: int) -> Any:
    """Give each scenario's values ``rank`` axes, as broadcasting would."""
    if np.ndim(values) == 0:
        return values
    return np.expand_dims(values, tuple(range(1, rank + 2 - values.ndim)))


def flat(values: Array) -> Array:
    """Return one row for each scenario."""
    return values.reshape(len(values), -1)


def product(left: Array, right: Array) -> Array:
    """Return each scenario's product of vectors or matrices, as a matrix."""
    return np.asarray(with_rank(left, 2) @ (right if right.ndim == 3 else right[..., None]))
