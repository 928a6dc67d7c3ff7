"""Singling out a few constraints of an infeasible program that cannot all hold.

The search has already named the scenarios. Here their constraints, the hard ones and the variables'
bounds are all loosened by one slack, which is minimised. The entries that then have duals are in
conflict; at a vertex of a linear program each of them is needed. A deletion filter does the rest.
"""

import math
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Literal

import cvxpy as cp
import numpy as np

from riskcert.errors import SolverError
from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices
from riskcert.scenario.cvx.conic import dual_values
from riskcert.scenario.cvx.rewriting import (
    has_entries,
    is_elementwise,
    loosen,
    read_bounds,
    read_prices,
    select_entries,
    substitute,
    write_rows,
)
from riskcert.scenario.cvx.structure import has_domain, mark_whole
from riskcert.scenario.cvx.template import entry_text, joint_shape, locate_entry, residual_shape
from riskcert.scenario.search.program import Program
from riskcert.scenario.solvers import limits
from riskcert.scenario.solvers.backends import solve_compiled
from riskcert.scenario.solvers.by_cvxpy import solve_by_name
from riskcert.scenario.solvers.faults import (
    ConflictError,
    Culprit,
    Failure,
    LinearRows,
    narrow_down,
)

# A solve of the deletion filter searches at most so many nodes. If undecided, it drops nothing.
_MOST_NODES = 200
# A constraint that has no name is quoted up to this many characters.
_TEXT_LENGTH = 100


@dataclass(frozen=True)
class _Suspect:
    """A constraint, whose ``entries`` may be dropped one by one.

    Attributes:
        describe: Gives the culprit for one of those.
        is_discrete: Whether it asks for whole numbers, or for members of a finite set.
    """

    constraint: cp.Constraint
    entries: Indices
    describe: Callable[[int], Culprit]
    is_discrete: bool = False

    @classmethod
    def of(cls, constraint: cp.Constraint, describe: Callable[[int], Culprit]) -> "_Suspect":
        size = math.prod(residual_shape(constraint)) if has_entries(constraint) else 1
        return cls(constraint, np.arange(size), describe, isinstance(constraint, cp.FiniteSet))

    def keeping(self, entries: Indices) -> cp.Constraint:
        """Return the constraint for these of its entries."""
        if not has_entries(self.constraint) or len(entries) == math.prod(
            residual_shape(self.constraint)
        ):
            return self.constraint
        return select_entries(self.constraint, entries)


@contextmanager
def explaining_conflicts(program: Program, objective_rows: Indices | None) -> Iterator[None]:
    """Name the constraints in the error of a block that finds ``program`` infeasible."""
    try:
        yield
    except ConflictError as error:
        scenarios, error.scenarios = error.scenarios, None
        error.objective_rows = objective_rows
        # The user's options may be another solver's. If time or accuracy fails, the error stands.
        with suppress(SolverError), limits.limited({}, limits.seconds_left()):
            error.conflict = _find_culprits(program, scenarios)
        raise


def _find_culprits(
    program: Program, scenarios: tuple[Batch, Indices] | LinearRows | None
) -> tuple[Culprit, ...]:
    stated = list(_list_hard(program))
    if isinstance(scenarios, LinearRows):
        return _Suspects(program, [_list_rows(program, scenarios), *stated]).single_out()
    if scenarios is not None:
        return _Suspects(program, [*_list_scenarios(program, *scenarios), *stated]).single_out()
    found = _Suspects(program, stated).single_out()
    if found or (shared := program.read_shared_rows()) is None:
        return found
    # Under a penalty, these rows are hard too.
    rows = LinearRows(shared.A, shared.b, shared.components, np.full(len(shared.b), -1))
    return _Suspects(program, [_list_rows(program, rows), *stated]).single_out()


class _Suspects:
    """The constraints that may be in conflict. Their entries are numbered one after another."""

    def __init__(self, program: Program, stated: list[_Suspect]) -> None:
        self._program, self._all = program, _with_attributes(stated)
        self._edges = np.cumsum([0, *(len(each.entries) for each in self._all)])

    def single_out(self) -> tuple[Culprit, ...]:
        """Return a few that cannot all hold, or none if a solver finds that they all can."""
        kept, is_least = self._find_by_duals(), self._are_linear
        if not self._is_infeasible(kept):
            kept, is_least = np.arange(self._edges[-1]), False
            if not self._is_infeasible(kept):
                return ()
        if not is_least:
            kept = narrow_down(kept, self._is_soon_infeasible, len(kept))
        found = (each.describe(at) for each, own in self._split(kept) for at in own.tolist())
        return tuple(dict.fromkeys(found))

    @property
    def _are_linear(self) -> bool:
        return all(
            is_elementwise(each) and each.expr.is_affine() and each.expr.is_real()
            for each in (suspect.constraint for suspect in self._all if not suspect.is_discrete)
        )

    def _find_by_duals(self) -> Indices:
        """Return the entries that hold up the least slack, with nothing required to be whole."""
        slack = cp.Variable(nonneg=True)
        loosened, fixed = {}, {}
        for start, each in zip(self._edges.tolist(), self._all, strict=False):
            if has_entries(each.constraint) and not each.is_discrete:
                loosened[start] = loosen(each.keeping(each.entries), slack)
            elif not each.is_discrete:
                fixed[start] = each.constraint
        sides = [side for pair in loosened.values() for side in pair]
        if self._solve(slack, [*sides, *fixed.values()]) is not None:
            return np.arange(0)
        duals = dual_values(sides)
        found = [at + np.flatnonzero(read_prices(pair, duals)) for at, pair in loosened.items()]
        return np.sort(np.concatenate([np.array(list(fixed), int), *found]))

    def _is_infeasible(self, kept: Indices) -> bool:
        constraints = [each.keeping(entries) for each, entries in self._split(kept)]
        return self._solve(cp.Variable(nonneg=True), constraints) is Failure.INFEASIBLE

    def _is_soon_infeasible(self, kept: Indices) -> bool:
        """Without their bounds, a search for integers may never end. So it is cut short."""
        if not any(each.is_discrete for each, _ in self._split(kept)):
            return self._is_infeasible(kept)
        option = "mip_max_nodes" if self._program.is_linear else "limits/nodes"
        options = (
            {option: _MOST_NODES}
            if self._program.is_linear or self._program.solver == cp.SCIP
            else {}
        )
        try:
            with limits.limited(options, limits.seconds_left()):
                return self._is_infeasible(kept)
        except SolverError:
            limits.seconds_left()
            return False

    def _split(self, kept: Indices) -> Iterator[tuple[_Suspect, Indices]]:
        """Yield each constraint that has some of the ``kept`` entries, with those."""
        ends = pairwise(np.searchsorted(kept, self._edges))
        for each, first, (start, end) in zip(self._all, self._edges, ends, strict=False):
            if end > start:
                yield each, each.entries[kept[start:end] - first]

    def _solve(self, cost: cp.Variable, constraints: list[cp.Constraint]) -> Failure | None:
        problem, program = cp.Problem(cp.Minimize(cost), constraints), self._program
        has_sets = any(isinstance(each, cp.FiniteSet) for each in constraints)
        if (has_sets or problem.is_mixed_integer()) and not program.is_linear:
            return solve_by_name(problem, [], str(program.solver)).failure
        return solve_compiled(problem, problem.variables(), [], None, False).failure


def _list_scenarios(program: Program, batch: Batch, rows: Indices) -> Iterator[_Suspect]:
    for position, row in enumerate(rows.tolist()):
        start = 0
        for piece in program.template.pieces(batches.take(batch, slice(position, position + 1))):
            yield _Suspect.of(piece.constraint, partial(_describe_scenario, program, row, start))
            start += math.prod(residual_shape(piece.constraint))


def _list_rows(program: Program, rows: LinearRows) -> _Suspect:
    def describe(at: int) -> Culprit:
        row = int(rows.owners[at])
        found = _describe_scenario(program, row, 0, int(rows.components[at]))
        return (
            found._replace(row=None, text=f"{found.text}, in every scenario") if row < 0 else found
        )

    return _Suspect.of(write_rows(rows.A, rows.b, program.variables), describe)


def _describe_scenario(program: Program, row: int, start: int, at: int) -> Culprit:
    name, entry = locate_entry(program.template.layout, start + at)
    return Culprit("scenario", name, entry, row, entry_text(name, entry))


def _list_hard(program: Program) -> Iterator[_Suspect]:
    for name, constraints in program.hard_by_name.items():
        shape, start = joint_shape(list(map(residual_shape, constraints))), 0
        for each in constraints:
            yield _Suspect.of(each, partial(_describe_hard, each, name, shape, start))
            start += math.prod(residual_shape(each))
    if has_domain(program.objective.expr):
        culprit = Culprit("domain", "objective", (), None, "the domain of the objective")
        for rule in program.objective.expr.domain:
            if not all(isinstance(side, cp.Constant) for side in rule.args):
                yield _Suspect.of(rule, partial(_describe_whole, culprit))


def _describe_hard(
    constraint: cp.Constraint, name: str | int, shape: tuple[int, ...], start: int, at: int
) -> Culprit:
    entry = locate_entry({name: shape}, start + at)[1] if has_entries(constraint) else ()
    text = entry_text(name, entry)
    if isinstance(name, int):
        text = f"hard {text}: {textwrap.shorten(str(constraint), _TEXT_LENGTH, placeholder=' ...')}"
    return Culprit("hard", name, entry, None, text)


def _describe_whole(culprit: Culprit, at: int) -> Culprit:
    return culprit


def _with_attributes(stated: list[_Suspect]) -> list[_Suspect]:
    """Return the constraints on free variables, and then what the attributes said of those."""
    variables = {v.id: v for each in stated for v in each.constraint.variables()}
    bounds = {key: ends for key, v in variables.items() if (ends := read_bounds(v)) is not None}
    free = {key: cp.Variable(variables[key].shape) for key in bounds}
    # A constraint may be convex only for a variable of a known sign, which then keeps it.
    for each in stated:
        if not substitute(each.constraint, free).is_dcp():
            free = {
                key: free[key] for key in free.keys() - {v.id for v in each.constraint.variables()}
            }
    found = [replace(each, constraint=substitute(each.constraint, free)) for each in stated]
    for key in sorted(free):
        variable, (lower, upper) = variables[key], bounds[key]
        sides: dict[Literal["lower bound", "upper bound"], Any] = {
            "lower bound": (lower, free[key] >= lower),
            "upper bound": (upper, free[key] <= upper),
        }
        for kind, (ends, rule) in sides.items():
            if len(entries := np.flatnonzero(np.isfinite(ends))):
                found.append(
                    _Suspect(rule, entries, partial(_describe_bound, variable, kind, ends))
                )
        if len(whole := np.flatnonzero(mark_whole(variable))):
            rule = cp.vec(free[key], order="C")[whole] == cp.Variable(len(whole), integer=True)
            describe = partial(_describe_integer, variable, whole)
            found.append(_Suspect(rule, np.arange(len(whole)), describe, is_discrete=True))
    return found


def _describe_bound(
    variable: cp.Variable, kind: Literal["lower bound", "upper bound"], ends: Any, at: int
) -> Culprit:
    name, entry = locate_entry({variable.name(): variable.shape}, at)
    sign = ">=" if kind == "lower bound" else "<="
    text = f"the bound {entry_text(name, entry)} {sign} {ends[entry]:.10g}"
    return Culprit(kind, name, entry, None, text)


def _describe_integer(variable: cp.Variable, whole: Indices, at: int) -> Culprit:
    name, entry = locate_entry({variable.name(): variable.shape}, int(whole[at]))
    return Culprit("integer", name, entry, None, f"{entry_text(name, entry)} is an integer")
