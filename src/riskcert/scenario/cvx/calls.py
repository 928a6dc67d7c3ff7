"""Calling the user's function from scenarios to constraints, in a form of batch that it takes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np

from riskcert.errors import InputError, RiskcertError, bad_argument
from riskcert.samples import batches
from riskcert.samples.batches import Batch, is_frame
from riskcert.scenario.cvx.leaves import Snapshot
from riskcert.scenario.cvx.residuals import require_supported
from riskcert.scenario.cvx.structure import skip_ids_below

Constraints: TypeAlias = cp.Constraint | Iterable[cp.Constraint]
ScenarioConstraints = Callable[[Any], Constraints | Mapping[str, Constraints]]
# Puts a batch into the form that the callable takes. CVXPY takes no data frames.
View = Callable[[Batch], Batch]

# The rows in the two trial batches. One size alone could equal a dimension of the model, and so
# hide which axis is the scenario.
_TRIAL_SIZES = (5, 7)
FORMS = (
    "The callable gets a batch of any size, whose first axis is the scenario. It returns "
    "constraints with that same first axis, as in `lambda z: [z @ x <= 1]`, or constraints for "
    "each scenario in turn, as in `lambda As: [A.T @ P + P @ A << 0 for A in As]`. Data that "
    "varies belongs in the scenarios, and a constraint that uses none belongs in constraints=."
)


class Caller:
    """Calls the user's ``function`` on batches, in the first form that it takes.

    That form, the ``view``, is found by trying each of `forms_of` on ``batch``. The function gets
    a copy of each batch, and CVXPY copies the arrays that it puts into constraints. So all that it
    shares with us are its parameters, and a call that changes one of those is refused.

    Attributes:
        first: The constraints of ``batch``, or None if no form was taken.
    """

    def __init__(self, function: ScenarioConstraints, batch: Batch) -> None:
        self.function = function
        self._parameters: dict[int, cp.Parameter] = {}
        self.first: list[cp.Constraint] | None = None
        for self.view in forms_of(batch):
            with suppress(InputError):
                self.first = self.constraints(batch)
                return
        self.view = forms_of(batch)[0]

    def constraints(self, batch: Batch) -> list[cp.Constraint]:
        """Return the constraints of ``batch`` as one list."""
        if not (constraints := list(flatten(self.call(batch)))):
            raise InputError(f"The callable returned no constraint. {FORMS}")
        return constraints

    def call(self, batch: Batch) -> list[cp.Constraint] | dict[str, list[cp.Constraint]]:
        """Return the constraints of ``batch`` as a list, or by name if the function names them."""
        before, first_new_id = Snapshot(list(self._parameters.values())), skip_ids_below(0)
        made = self._call_on_copy(batch)
        before.require_unchanged()
        used = (parameter for each in flatten(made) for parameter in each.parameters())
        self._parameters |= {each.id: each for each in used if each.id < first_new_id}
        return made

    def _call_on_copy(self, batch: Batch) -> list[cp.Constraint] | dict[str, list[cp.Constraint]]:
        try:
            with np.errstate(all="ignore"):
                returned = self.function(self.view(batches.copied(batch)))
                if isinstance(returned, Mapping):
                    return {name: list(flatten(part)) for name, part in returned.items()}
                return list(flatten(returned))
        except RiskcertError:
            raise
        except Exception as error:
            raise InputError(
                f"On {batches.count(batch)} scenarios the callable raised "
                f"{type(error).__name__}: {error}\n{FORMS}"
            ) from error


class TrialCalls:
    """Three calls of the user's function on rows of ``probe``, which show how it is written.

    Attributes:
        made: The constraints of a small and of a large batch, by the batch's size.
        again: What a second call on the large batch returned.
        variables: The variables that both of those calls use, which were made outside the function.
        makes_variables: Whether there are others. They are a recourse.
        parameters: The parameters of the constraints.
    """

    def __init__(self, function: ScenarioConstraints, probe: Batch) -> None:
        self.probe, (few, many) = probe, _TRIAL_SIZES
        batch_of = {few: self.batch(few), many: self.batch(many)}
        self.caller = Caller(function, batch_of[few])
        self.made = {
            few: self.caller.first or self.caller.constraints(batch_of[few]),
            many: self.caller.constraints(batch_of[many]),
        }
        for constraint in self.made[many]:
            require_supported(constraint)
        self.again = self.caller.call(batch_of[many])
        first, second = cp.Problem(cp.Minimize(0), self.made[many]), list(flatten(self.again))
        shared_ids = {
            leaf.id for each in second for leaf in (*each.variables(), *each.parameters())
        }
        self.variables: list[cp.Variable] = [v for v in first.variables() if v.id in shared_ids]
        self.makes_variables = len(self.variables) < len(first.variables())
        self.parameters: list[cp.Parameter] = list(first.parameters())
        if any(parameter.id not in shared_ids for parameter in self.parameters):
            raise InputError(
                "A cp.Parameter is made inside the callable. Use the batch itself there."
            )

    def batch(self, size: int) -> Batch:
        """Return ``size`` rows of the probe, with repeats if it has fewer."""
        return batches.take(self.probe, np.arange(size) % batches.count(self.probe))


def flatten(returned: Any) -> Iterator[cp.Constraint]:
    """Yield the constraints in nested lists, tuples, iterators and dicts."""
    if isinstance(returned, cp.Constraint):
        yield returned
    elif isinstance(returned, Mapping):
        yield from flatten(list(returned.values()))
    elif isinstance(returned, list | tuple | Iterator):
        for part in returned:
            yield from flatten(part)
    else:
        raise bad_argument("What the callable returns", "CVXPY constraints", returned)


class _Columns(dict[Any, Any]):
    """A frame's columns as arrays: ``z["a"]``, ``z.a``, or a matrix ``z[["a", "b"]]``."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, list):
            return np.column_stack([self[name] for name in key])
        return super().__getitem__(key)

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def forms_of(batch: Batch) -> list[View]:
    """Return the forms to try, in order: as it is, and then with frames as arrays or columns."""
    others = [_as_arrays, _as_columns] if any(map(is_frame, batches.leaves(batch))) else []
    return [_unchanged, *others]


def _unchanged(batch: Batch) -> Batch:
    return batch


def _as_arrays(batch: Batch) -> Batch:
    return batches.map_leaves(lambda leaf: leaf.to_numpy() if is_frame(leaf) else leaf, batch)


def _as_columns(batch: Batch) -> Batch:
    def columns(leaf: Any) -> Any:
        if hasattr(leaf, "columns"):
            return _Columns({name: leaf[name].to_numpy() for name in leaf.columns})
        return _as_arrays(leaf)

    return batches.map_leaves(columns, batch)
