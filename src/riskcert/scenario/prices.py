"""What each constraint costs at a design: the duals of the program, summed over its scenarios.

Row generation gives those of the scenarios' constraints for nothing. Any other program is solved
once more, on its support alone, when its prices are first read.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from riskcert.compression import scan
from riskcert.errors import InputError, SolverError
from riskcert.samples import Samples, as_samples, batches
from riskcert.samples.batches import Batch, dense
from riskcert.samples.block import NO_INDICES
from riskcert.samples.workers import one_thread
from riskcert.scenario.cvx.residuals import Array, Point
from riskcert.scenario.cvx.rewriting import loosen, read_bounds, read_prices, substitute, write_rows
from riskcert.scenario.cvx.stated import round_whole, value_of
from riskcert.scenario.cvx.structure import is_whole, mark_whole
from riskcert.scenario.cvx.template import entry_text, joint_shape, residual_shape
from riskcert.scenario.driver import best_design
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.outcome import Solved
from riskcert.scenario.search.program import Program
from riskcert.scenario.solvers import limits
from riskcert.scenario.solvers.backends import solve_compiled
from riskcert.scenario.solvers.by_cvxpy import solve_by_name
from riskcert.scenario.solvers.faults import LinearRows
from riskcert.scenario.solvers.solution import Solution

Name = str | int

_INTEGERS_FIXED = "The integer variables are fixed at their values in the design."
_CHANGED = (
    "The scenarios, or numbers that the callable reads, have changed since the solve. Read the "
    "prices before you change them."
)
# A second solve must give the design's objective to this share: far above any solver's error.
_SAME_OBJECTIVE = 1e-4
_SAME_AS_ZERO = 1e-6


class Prices(Mapping[Name, Array]):
    """The prices of the scenarios' constraints by name or number, each shaped like one scenario's.

    An entry's price is what the objective loses for each unit by which it is tightened in every
    scenario. For ``a == b``, that is for each unit added to ``a``, as with CVXPY's ``dual_value``.
    A hard constraint is looked up by its name, or by the constraint itself.

    Attributes:
        hard: The hard constraints' prices, by name or else by number.
        note: What they are the prices of, if that is not simply the design's own program.
    """

    def __init__(
        self, program: Program, by_residual: Array, duals: Mapping[int, Any], note: str = ""
    ) -> None:
        layout = program.template.layout
        parts = np.split(by_residual, np.cumsum([math.prod(each) for each in layout.values()]))
        self._own = {
            name: _shape(part, layout[name]) for name, part in zip(layout, parts, strict=False)
        }
        self._by_id = {
            each.id: _shape(read_prices([each], duals), residual_shape(each))
            for each in program.hard
        }
        self.hard = {
            name: _shape(
                np.concatenate([self._by_id[each.id] for each in named], axis=None),
                joint_shape(list(map(residual_shape, named))),
            )
            for name, named in program.hard_by_name.items()
        }
        self.note = note

    def __getitem__(self, key: Name | cp.Constraint) -> Array:
        if isinstance(key, cp.Constraint):
            return self._by_id[key.id]
        if isinstance(key, str) and key in self.hard and key not in self._own:
            return self.hard[key]
        return self._own[key]

    def __iter__(self) -> Iterator[Name]:
        return iter(self._own)

    def __len__(self) -> int:
        return len(self._own)

    @property
    def binding(self) -> dict[str, float]:
        """The prices that are not 0, the largest first, under each entry's name as text."""
        found = [
            (
                f"{kind if isinstance(name, int) else ''}{entry_text(name, entry)}",
                prices[entry].item(),
            )
            for kind, named in (("", self._own), ("hard ", self.hard))
            for name, prices in named.items()
            for entry in (tuple(at) for at in np.argwhere(np.abs(prices) > 0).tolist())
        ]
        return dict(sorted(found, key=lambda pair: -abs(pair[1])))

    def __repr__(self) -> str:
        lines = [f"{name}: {price:.7g}" for name, price in self.binding.items()]
        return "\n".join([*(lines or ["No constraint has a price."]), *filter(None, [self.note])])


@dataclass(eq=False)
class Pricing:
    """Finds the `Prices` when they are first read. A pickle holds them, and no scenario.

    Attributes:
        is_quick: Whether that takes no solve. Otherwise a pickle holds them only once read.
    """

    prices: Callable[[], Prices] | Prices | None
    is_quick: bool = False

    def __call__(self) -> Prices:
        if callable(self.prices):
            self.prices = self.prices()
        if self.prices is None:
            raise InputError("These prices take a solve. Read them before you pickle the result.")
        return self.prices

    def __reduce__(self) -> tuple[Any, ...]:
        return Pricing, (self() if self.is_quick or isinstance(self.prices, Prices) else None,)

    def __deepcopy__(self, memo: object) -> "Pricing":
        return self


def price_support(program: Program, samples: Samples, solved: Solved) -> Pricing:
    """Return the pricing of a design that was solved for some of the ``samples``."""
    design = solved.design
    if design.prices is not None:
        return Pricing(partial(Prices, program, design.prices, design.duals), is_quick=True)
    support = samples.take(solved.ids if solved.held is None else NO_INDICES)
    return Pricing(partial(_solve_again, program, support, solved.held, design))


def price_met(
    program: Program,
    samples: Samples,
    point: Point,
    judge: Callable[[Batch], Any],
    violated: Sequence[int],
) -> Pricing:
    """Return the pricing of a design that is no optimum, such as one on a path to a target risk.

    The prices are those of the best design for all the ``samples`` that ``point`` meets, by its
    ``judge``. That design gives up no scenario but the ``violated`` rows.
    """

    def find() -> Prices:
        rows = as_samples(samples.take(samples.ids())) if samples.have_shares else samples
        with program.as_it_was(), one_thread(), np.errstate(all="ignore"):
            violators = scan(rows, lambda _, batch: judge(batch), None).ids
            if len(rows.rows(violators)) != len(violated):
                raise InputError(_CHANGED)
            met = rows.without(violators)
            with limits.limited(program.options, math.inf):
                solved = best_design(_with_integers_of(program, point), met)
        prices = price_support(program, met, solved)()
        kind = "groups" if met.unit == "group" else "scenarios"
        note = (
            f"These are the prices of the best design for the {len(met):,} {kind} that this one "
            f"meets. Its objective is {solved.design.cost:.7g}, and it has no certificate."
        )
        prices.note = f"{note} {prices.note}".strip()
        return prices

    return Pricing(find)


def _with_integers_of(program: Program, point: Point) -> Program:
    """Return ``program`` with all that is discrete held at its value at ``point``."""
    held = [each.args[0] for each in program.hard if isinstance(each, cp.FiniteSet)]
    held += [
        cp.vec(each, order="C")[np.flatnonzero(mark_whole(each))]
        for each in program.variables
        if is_whole(each)
    ]
    return program.with_hard([each == point.value(each) for each in held]) if held else program


def _solve_again(
    program: Program, support: Batch, held: LinearRows | None, design: Design
) -> Prices:
    """Return the prices of the program with only the ``support``, and the ``held`` rows."""
    with program.as_it_was(), one_thread(), np.errstate(all="ignore"), limits.limited({}, math.inf):
        cost, own = _write_out(program, support)
        if held is not None and len(held.b):
            own.append((held.components, [write_rows(held.A, held.b, program.variables)]))
        stated = [*program.hard, *(side for _, sides in own for side in sides)]
        duals = _find_duals(program, cp.Problem(type(program.objective)(cost), stated), design)
    width = sum(map(math.prod, program.template.layout.values()))
    parts = [(columns, read_prices(sides, duals)) for columns, sides in own]
    by_residual = np.zeros(width, np.result_type(float, *{prices.dtype for _, prices in parts}))
    for columns, prices in parts:
        np.add.at(by_residual, np.resize(columns, len(prices)), prices)
    return Prices(program, by_residual, duals, _INTEGERS_FIXED if program.is_mixed_integer else "")


def _write_out(
    program: Program, support: Batch
) -> tuple[cp.Expression, list[tuple[Array, list[cp.Constraint]]]]:
    """Return the cost, and each constraint's columns among one scenario's residuals, and sides."""
    rows, cost, start = batches.count(support), program.objective.expr, 0
    width = sum(map(math.prod, program.template.layout.values()))
    slack = cp.Variable(rows, nonneg=True) if program.penalty and rows else None
    if slack is not None and program.penalty:
        sign = 1 if isinstance(program.objective, cp.Minimize) else -1
        cost = cost + sign * program.penalty * cp.sum(slack)
    own = []
    for piece in program.template.pieces(support):
        constraint = piece.constraint
        size = math.prod(residual_shape(constraint)) // np.arange(rows)[piece.rows].size
        sides = [constraint] if slack is None else loosen(constraint, slack[piece.rows])
        own.append((np.arange(start, start + size) % width, sides))
        start += size
    if program.shared is not None:
        own.append((program.shared.components, [program.shared.as_constraint()]))
    return cost, own


def _find_duals(program: Program, stated: cp.Problem, design: Design) -> dict[int, Any]:
    """Return the duals of a problem with the ``design``'s integers, by their variables' ids."""
    problem = _fix_integers(stated, design.point)
    if problem.is_mixed_integer():  # A recourse has integers, whose values no design holds.
        if program.is_linear:
            _require_optimum(solve_compiled(problem, problem.variables(), [], None, False))
        else:
            _require_optimum(solve_by_name(problem, [], str(program.solver)))
        problem = _fix_integers(problem, _read_point(program, problem))
    # A constraint that the integers alone decide has no price.
    moving = [each for each in problem.constraints if each.variables()]
    duals = {}
    if moving:
        solved = cp.Problem(problem.objective, moving)
        duals = _require_optimum(solve_compiled(solved, solved.variables(), moving, None, True))
        value = np.asarray(_read_point(program, solved).value(solved.objective.expr)).item()
        if limits.keep_accuracy(program.options) and not math.isclose(
            value, design.objective, rel_tol=_SAME_OBJECTIVE, abs_tol=_SAME_AS_ZERO
        ):
            raise InputError(_CHANGED)
    return {
        dual.id: duals[copy.id] if fixed.variables() else np.zeros(dual.shape)
        for constraint, fixed in zip(stated.constraints, problem.constraints, strict=True)
        for dual, copy in zip(constraint.dual_variables, fixed.dual_variables, strict=False)
        if copy.id in duals or not fixed.variables()
    }


def _fix_integers(problem: cp.Problem, point: Point) -> cp.Problem:
    """Return ``problem`` with numbers for the whole entries that ``point`` has, and for sets."""
    fixed: dict[int, cp.Expression] = {}
    for variable in problem.variables():
        if is_whole(variable) and variable.id in point.variables:
            marks = mark_whole(variable)
            fixed[variable.id] = cp.Constant(
                marks * round_whole(variable, point.variables[variable.id])
            )
            if not marks.all():
                bounds = read_bounds(variable)
                rest = cp.Variable(variable.shape, bounds=bounds and list(bounds))
                fixed[variable.id] += cp.multiply(~marks, rest)
    constraints = (
        each.args[0] == point.value(each.args[0]) if isinstance(each, cp.FiniteSet) else each
        for each in problem.constraints
    )
    return cp.Problem(
        substitute(problem.objective, fixed), [substitute(each, fixed) for each in constraints]
    )


def _require_optimum(found: Solution) -> dict[int, Any]:
    """Return the duals that a solve was asked for."""
    if found.failure is not None:
        raise SolverError(
            f"There are no prices: solved again for them, the program is {found.failure.value}. "
            "Read them before you change any number that the callable reads."
        )
    return found.hard_duals


def _read_point(program: Program, solved: cp.Problem) -> Point:
    return Point(
        {each.id: dense(value_of(each)) for each in solved.variables()}, program.parameters
    )


def _shape(prices: Array, shape: tuple[int, ...]) -> Array:
    """Return ``prices`` in this ``shape``, which for a scalar constraint is one number."""
    shaped: Array = (prices + 0.0).reshape(shape)[()]  # + 0.0 turns −0 into 0.
    return shaped
