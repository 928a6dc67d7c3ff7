"""Signed residuals of CVXPY constraints: above 0, or NaN, exactly where one fails.

CVXPY's own ``residual`` is clipped at 0, ignores the domains of atoms, and reads values that every
thread shares. So expressions are evaluated here, at values that are passed in.
"""

import threading
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy import constraints as kinds
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.perspective import PerspectiveAtom
from cvxpy.atoms.suppfunc import SuppFuncAtom
from numpy.typing import NDArray

from riskcert.errors import InputError, UnsoundError
from riskcert.samples.batches import dense

Array = NDArray[Any]

# How far, relatively, a design may lie outside an atom's domain: the solvers' own feasibility
# tolerance.
_DOMAIN_PRECISION = 1e-9
# The atoms that leave some entries of their argument out, by the names of their classes.
_INDEXING = {"index", "special_index"}
# A perspective at s = 0 is its limit, for which its value at this s stands.
_SMALLEST_SCALE = 1e-30
# CVXPY keeps values in its variables and parameters, which all threads share.
_LEAF_VALUES_LOCK = threading.RLock()


class Point:
    """Values for the variables and parameters of a program, by their CVXPY ids."""

    def __init__(self, variables: Mapping[int, Array], parameters: Mapping[int, Any]) -> None:
        self.variables = variables
        self.parameters = parameters

    def perturbed(self, by: float) -> "Point":
        """Return this point with every variable moved by about ``by`` of its own size."""
        moved = {key: value * (1 + by * direction(value)) for key, value in self.variables.items()}
        return Point(moved, self.parameters)

    def moved(self, by: float) -> "Point":
        """Return this point with every variable moved by about ``by`` of the largest."""
        step = by * max(np.abs(value).max() for value in self.variables.values())
        moved = {key: value + step * direction(value) for key, value in self.variables.items()}
        return Point(moved, self.parameters)

    def value(self, expression: cp.Expression) -> Any:
        """Evaluate ``expression``, with NaN wherever an atom is outside its domain."""
        if isinstance(expression, cp.Variable):
            if expression.id not in self.variables:
                raise unshared_variable_error(expression)
            return self.variables[expression.id]
        if isinstance(expression, cp.Parameter):
            return self.parameters.get(expression.id, expression.value)
        if not expression.args:
            return expression.value
        if not isinstance(expression, Atom) or isinstance(expression, SuppFuncAtom):
            return self.by_cvxpy(expression, lambda: expression.value)
        arguments = [self.value(argument) for argument in expression.args]
        if isinstance(expression, PerspectiveAtom):
            return self._evaluate_perspective(expression, *arguments)
        if _is_euclidean_norm(expression):
            return _norms(dense(arguments[0]), expression.axis).reshape(expression.shape)
        if type(expression).__name__ in _INDEXING and not expression.is_affine():
            return _select_with_domain(expression, arguments[0])
        if expression.is_atom_affine() or _is_sum_of_squares(expression, arguments):
            return expression.numeric(arguments)
        return self._evaluate_within_domain(expression, arguments)

    def by_cvxpy(self, part: Any, evaluate: Callable[[], Any]) -> Any:
        """Return ``evaluate()``, with this point put into the leaves of ``part`` meanwhile.

        This is for transforms such as ``partial_optimize``. They solve a problem of their own, so
        only CVXPY can evaluate them.
        """
        known = {**self.parameters, **self.variables}
        leaves = [leaf for leaf in (*part.variables(), *part.parameters()) if leaf.id in known]
        with _LEAF_VALUES_LOCK:
            before = [leaf.value for leaf in leaves]
            try:
                for leaf in leaves:
                    leaf.save_value(known[leaf.id])
                return np.asarray(evaluate(), float)
            finally:
                for leaf, value in zip(leaves, before, strict=True):
                    leaf.save_value(value)

    def residual(self, constraint: cp.Constraint) -> Array:
        """Return by how much each component of ``constraint`` fails."""
        if type(constraint) is kinds.Inequality:
            return np.asarray(
                dense(self.value(constraint.args[0])) - dense(self.value(constraint.args[1]))
            )
        require_supported(constraint)
        sides = [dense(self.value(side)) for side in constraint.args]
        match constraint:
            case kinds.NonPos():
                return sides[0]
            case kinds.NonNeg():
                return -sides[0]
            case kinds.Zero():
                return np.asarray(np.abs(sides[0]))
            case kinds.Equality():
                return np.asarray(np.abs(sides[0] - sides[1]))
            case kinds.SOC():
                return np.asarray(_norms(np.atleast_1d(sides[1]), constraint.axis) - sides[0])
            case kinds.PSD():
                return -least_eigenvalues(sides[0])
            case kinds.ExpCone():
                return _exponential_cone_residual(*sides)
        return _power_cone_residual(sides[0], sides[1], sides[2], self.value(constraint.alpha))

    def _evaluate_perspective(self, atom: Any, scale: Array, *inputs: Array) -> Array:
        """Return s·f(x/s). CVXPY's own evaluation writes to the variables, and fails at s = 0."""
        scale = np.maximum(scale, _SMALLEST_SCALE).reshape(())
        scaled = {v.id: x / scale for v, x in zip(atom.f.variables(), inputs, strict=True)}
        return np.reshape(scale * Point(scaled, self.parameters).value(atom.f), atom.shape)

    def _evaluate_within_domain(self, atom: cp.Expression, arguments: list[Array]) -> Array:
        """Return the atom's value, with NaN where its ``arguments`` are outside its domain.

        An argument that is outside only by a solver's error is moved onto the boundary.
        """
        domain = atom.domain
        # CVXPY lists an atom's own rules first, and then those of its arguments.
        inherited = sum(len(argument.domain) for argument in atom.args)
        outside = np.zeros((), bool)
        for rule in domain[: len(domain) - inherited]:
            miss = self.residual(rule)
            if not np.any(miss > 0):
                continue
            outside = outside | _mark_undefined_entries(
                atom, miss > self._domain_tolerance(rule, miss)
            )
            for position, argument in enumerate(atom.args):
                if type(rule) is kinds.Inequality and rule.args[1] is argument:
                    arguments[position] = arguments[position] + np.maximum(miss, 0)
        if isinstance(atom, cp.GeoMean):  # Its rule is about a rearranged argument.
            arguments = [np.maximum(dense(arguments[0]), 0)]
        try:
            value: Array = atom.numeric(arguments)
        except np.linalg.LinAlgError:
            return np.full(atom.shape, np.nan)
        return np.where(outside, np.nan, value) if outside.any() else value

    def _domain_tolerance(self, rule: cp.Constraint, miss: Array) -> Array:
        """Return how much of a ``miss`` of this domain ``rule`` a solver's error could explain."""
        if isinstance(rule, kinds.Equality):  # A matrix must be symmetric.
            size = np.abs(self.value(rule.args[0])).max(axis=(-2, -1), keepdims=True)
            return np.asarray(_DOMAIN_PRECISION * size)
        return np.asarray(np.abs(self.perturbed(_DOMAIN_PRECISION).residual(rule) - miss))


_SUPPORTED = (
    *(kinds.Inequality, kinds.NonPos, kinds.NonNeg, kinds.Zero, kinds.Equality),
    *(kinds.SOC, kinds.PSD, kinds.ExpCone, kinds.PowCone3D),
)


def has_residual(constraint: cp.Constraint) -> bool:
    """Return whether `Point.residual` takes this class of constraint."""
    return isinstance(constraint, _SUPPORTED)


def require_supported(constraint: cp.Constraint) -> None:
    """Refuse a class of constraint that has no signed residual here."""
    if not has_residual(constraint):
        raise InputError(
            f"{type(constraint).__name__} cannot be a scenario constraint. Write it with <=, >=, "
            "==, <<, >>, SOC, ExpCone or PowCone3D."
        )


def relax(constraint: cp.Constraint, slack: cp.Expression) -> cp.Constraint:
    """Return ``constraint`` loosened by ``slack``: one number, or one for each scenario."""

    def broadcast_slack(side: cp.Expression) -> cp.Expression:
        padding = (1,) * (side.ndim - slack.ndim)
        return cp.reshape(slack, slack.shape + padding, order="C") if slack.ndim else slack

    first, last = constraint.args[0], constraint.args[-1]
    match constraint:
        case kinds.Inequality() | kinds.NonPos():
            return constraint.expr <= broadcast_slack(constraint.expr)
        case kinds.NonNeg():
            return -first <= broadcast_slack(first)
        case kinds.Zero() | kinds.Equality():
            return cp.abs(constraint.expr) <= broadcast_slack(constraint.expr)
        case kinds.SOC():
            return cp.SOC(first + slack, last, axis=constraint.axis)
        case kinds.PSD():
            return first + cp.multiply(broadcast_slack(first), np.eye(first.shape[-1])) >> 0
        case kinds.ExpCone():
            return cp.ExpCone(first, constraint.args[1], last + broadcast_slack(last))
    raise InputError(f"A penalty cannot relax {type(constraint).__name__}. Write it with <=.")


def tighten(constraint: cp.Constraint, margins: Array) -> cp.Constraint:
    """Return ``constraint`` tightened by ``margins``, one for each entry of a scenario.

    Equalities and power cones stay as they are. Other cones take the largest margin.
    """
    if not margins.any() or isinstance(constraint, kinds.Zero | kinds.Equality | kinds.PowCone3D):
        return constraint
    if not isinstance(constraint, kinds.Inequality):
        return relax(constraint, cp.Constant(-margins.max()))
    return constraint.expr <= -np.resize(margins, constraint.expr.shape)


def select_entry(constraint: cp.Constraint, width: int, entry: int) -> cp.Constraint:
    """Return one ``entry`` of ``constraint`` for all its scenarios, which have ``width`` each."""
    if not isinstance(constraint, kinds.Inequality):
        raise InputError("A mean risk for each entry needs constraints that are written with <=.")
    return cp.reshape(constraint.expr, (-1, width), order="C")[:, entry] <= 0


def unshared_variable_error(variable: cp.Variable) -> UnsoundError:
    """Return the error for a variable that only some scenarios have."""
    return UnsoundError(
        f"Only some scenarios use the variable {variable.name()}, so a new scenario would have no "
        "value for it. Use the same variables for every scenario: those of the design, which are "
        "made outside the callable, and any recourse, which is made inside it in every call."
    )


class _CachingPoint(Point):
    """A point that evaluates a part once, however many constraints share it."""

    def __init__(self, point: Point, shared: set[int]) -> None:
        super().__init__(point.variables, point.parameters)
        self._shared = shared
        self._known: dict[int, Any] = {}

    def value(self, expression: cp.Expression) -> Any:
        if (key := id(expression)) not in self._shared:
            return super().value(expression)
        if key not in self._known:
            self._known[key] = super().value(expression)
        return self._known[key]


def residuals_of(point: Point, constraints: list[cp.Constraint]) -> list[Array]:
    """Return the residuals of each of the ``constraints``."""
    seen: set[int] = set()
    shared: set[int] = set()
    waiting = [side for constraint in constraints for side in constraint.args]
    while waiting:
        part = waiting.pop()
        if isinstance(part, Atom) and id(part) not in seen:
            seen.add(id(part))
            waiting += part.args
        else:
            shared.add(id(part))
    caching = _CachingPoint(point, shared)
    with np.errstate(all="ignore"):
        return [np.asarray(caching.residual(constraint)) for constraint in constraints]


def generic_point(variables: Iterable[cp.Variable], *, symmetric: bool = False) -> Point:
    """Return a fixed point at which no term of a model is likely to vanish, or to equal another.

    A square matrix is symmetric only if it is declared so, or if ``symmetric`` asks for that.
    """
    values = {}
    for seed, each in enumerate(variables):
        value = generic(each.shape, seed)
        if each.is_complex():
            value = (not each.is_imag()) * value + 1j * generic(each.shape, seed + each.size)
        if _is_square(value) and (symmetric or each.is_symmetric() or each.is_hermitian()):
            value = (value + value.conj().mT) / 2
        values[each.id] = value
    return Point(values, {})


def direction(value: Array) -> Array:
    """Return generic numbers by which to move ``value``. A symmetric matrix stays symmetric."""
    numbers = generic(value.shape)
    return (numbers + numbers.mT) / 2 if _is_square(value) else numbers


def _is_square(value: Array) -> bool:
    return value.ndim > 1 and value.shape[-1] == value.shape[-2]


@lru_cache(maxsize=256)
def generic(shape: tuple[int, ...], seed: int = 0) -> Array:
    """Return fixed pseudo-random numbers between 1 and 2."""
    numbers = np.asarray(np.random.default_rng(seed).uniform(1, 2, shape))
    numbers.setflags(write=False)
    return numbers


def finite_part(values: Array) -> Array:
    """Return ``values`` with 0 for NaN and infinity."""
    return np.where(np.isfinite(values), values, 0)


def snap_to_zero(values: Array, noise: float) -> Array:
    """Return ``values`` with 0 for those that a solver cannot tell from 0."""
    return np.where(np.abs(values) > noise, values, 0.0)


def _is_sum_of_squares(atom: cp.Expression, arguments: list[Any]) -> bool:
    """Return whether ``atom`` is one, which is defined everywhere. Its domain is slow to build."""
    return isinstance(atom, cp.quad_over_lin) and bool(np.all(arguments[1] == 1))


def _is_euclidean_norm(atom: cp.Expression) -> bool:
    return isinstance(atom, cp.Pnorm) and atom.p == 2 and isinstance(atom.axis, int)


def _norms(vectors: Array, axis: int) -> Array:
    # Several times faster than np.linalg.norm, which CVXPY calls.
    vectors = np.moveaxis(vectors, axis, -1)
    return np.asarray(np.sqrt(np.vecdot(vectors, vectors).real))


def _select_with_domain(atom: Any, argument: Array) -> Any:
    """Return the entries that ``atom`` selects, with NaN for a scenario that has it in any other.

    A solver keeps all of ``cp.log(z - x)`` in its domain, even if only ``[:, 0]`` is used. The
    scenario's axis is one of those that the selection keeps whole.
    """
    if not (undefined := np.isnan(argument := dense(argument))).any():
        return atom.numeric([argument])
    kept = (atom.numeric([along]) for along in np.indices(argument.shape))
    cut = [axis for axis, at in enumerate(kept) if len(np.unique(at)) < argument.shape[axis]]
    return atom.numeric([np.where(undefined.any(tuple(cut), keepdims=True), np.nan, argument)])


def _mark_undefined_entries(atom: cp.Expression, outside: Array) -> Array:
    """Return a mask of the entries of ``atom`` whose arguments are ``outside`` its domain."""
    if (axis := getattr(atom, "axis", None)) is not None and outside.ndim:
        if isinstance(atom, cp.GeoMean):  # Its rule has a column for each entry of the atom.
            return np.asarray(outside.any(axis=0)).reshape(atom.shape, order="F")
        return np.asarray(outside.any(axis=axis)).reshape(atom.shape)
    return np.asarray(outside.any(axis=tuple(range(atom.ndim, outside.ndim))))


def least_eigenvalues(matrices: Array) -> Array:
    """Return the least eigenvalue of each matrix's symmetric part, or NaN."""
    finite = np.asarray(np.isfinite(matrices).all(axis=(-2, -1)))
    matrices = np.where(finite[..., None, None], matrices, 0)
    return np.where(finite, np.linalg.eigvalsh(matrices + matrices.conj().mT)[..., 0] / 2, np.nan)


def _exponential_cone_residual(x: Array, y: Array, z: Array) -> Array:
    """Return the residual of y·exp(x/y) ≤ z. The cone also holds the face y = 0, x ≤ 0, z ≥ 0."""
    from_flat_face = np.maximum(np.abs(y), np.maximum(x, -z))
    return np.where(y > 0, np.minimum(y * np.exp(x / y) - z, from_flat_face), from_flat_face)


def _power_cone_residual(x: Array, y: Array, z: Array, alpha: Array) -> Array:
    """Return the residual of x^alpha · y^(1 − alpha) ≥ |z|, with x and y at least 0."""
    mean = np.maximum(x, 0) ** alpha * np.maximum(y, 0) ** (1 - alpha)
    return np.asarray(np.maximum(np.abs(z) - mean, -np.minimum(x, y)))
