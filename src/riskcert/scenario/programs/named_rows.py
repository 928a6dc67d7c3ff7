"""Conflicts and prices under the names that a program's file gives its rows and variables."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from riskcert.certificate.display import rows_text
from riskcert.samples.batches import Indices
from riskcert.scenario import ConflictError, Culprit, Prices
from riskcert.scenario.programs.program import AffineConstraint, Program
from riskcert.scenario.programs.sparse_rows import SparseRows

# What the two kinds of hard constraint, and of uncertain one, are called in a file of matrices.
_HARD_KEYS, _UNCERTAIN_KEYS = ("G", "E"), ("A_d", "F_d")
_BEHIND_THE_MEAN = (
    "The program is infeasible: no design meets the hard constraints and all of these scenarios "
    "(rows, from 0): {}. Those behind the recourse's mean cost are never given up. Loosen the "
    "constraints, or let the model meet any scenario at a price."
)
# Pyomo states an objective's constant by a variable, which in an MPS file a row holds at 1.
_PYOMO_CONSTANT_ROW = "c_e_ONE_VAR_CONSTANT"


@contextmanager
def naming_conflicts(program: Program) -> Iterator[None]:
    """Word the conflict in the error of a block that finds ``program`` infeasible."""
    try:
        yield
    except ConflictError as error:
        placed = [_place(program, each, error.objective_rows) for each in error.conflict]
        if placed != [each.row for each in error.conflict]:
            rows = rows_text(sorted({row for row in placed if row is not None}))
            error.args = (_BEHIND_THE_MEAN.format(rows),)
        named = (_rename(program, each) for each in error.conflict)
        error.conflict = tuple(
            dict.fromkeys(
                each if row is None else each._replace(kind="scenario", row=row)
                for each, row in zip(named, placed, strict=True)
            )
        )
        raise


def name_prices(program: Program, prices: Prices) -> dict[str, float]:
    """Return the prices that are not 0, the largest first. Rows that share a name are added up.

    A model's equality has the price of raising its right-hand side.
    """
    totals: dict[str, float] = {}
    for is_hard, named in ((False, prices), (True, prices.hard)):
        for key, values in named.items():
            for entry in map(tuple, np.argwhere(np.abs(values) > 0).tolist()):
                name, is_equality = _find_row(program, is_hard, key, entry)
                price = float(values[entry])
                totals[name] = totals.get(name, 0.0) + (-price if is_equality else price)
    totals.pop(_PYOMO_CONSTANT_ROW, None)
    return dict(sorted(totals.items(), key=lambda pair: -abs(pair[1])))


def _place(program: Program, culprit: Culprit, objective_rows: Indices | None) -> int | None:
    """Return a culprit's scenario. To the solver, those behind a mean cost are hard constraints."""
    if objective_rows is None or culprit.kind != "hard" or int(culprit.name) < len(program.certain):
        return culprit.row
    return int(objective_rows[culprit.entry[0]])


def _rename(program: Program, culprit: Culprit) -> Culprit:
    kind, key, entry, _, text = culprit
    if kind in ("scenario", "hard"):
        name = _find_row(program, kind == "hard", key, entry)[0]
        suffix = ", in every scenario" if kind == "scenario" and culprit.row is None else ""
        return culprit._replace(name=name, entry=(), text=f"{name}{suffix}")
    later = program.uncertain.later if isinstance(program.uncertain, SparseRows) else ()
    names = next((each.names for each in later if each.label == key), program.variables)
    if kind == "domain" or not names:
        return culprit
    name = names[entry[-1]]
    return culprit._replace(name=name, entry=(), text=text.replace(f"{key}{list(entry)}", name))


def _find_row(
    program: Program, is_hard: bool, key: str | int, entry: tuple[int, ...]
) -> tuple[str, bool]:
    """Return the name of the row behind an ``entry`` of a constraint, and if it is an equality."""
    rows, at = program.uncertain, entry[-1] if entry else 0
    if not is_hard:
        at += rows.names[key].start if isinstance(key, str) else 0
    elif int(key) < len(program.certain):
        rows = program.certain[int(key)]
    elif isinstance(rows, SparseRows):  # The scenarios behind a mean cost have these rows too.
        at += rows.parts[int(key) - len(program.certain)].start
    if isinstance(rows, SparseRows):
        return rows.row_names[at], bool(rows.is_equality[at])
    return _name_affine_row(rows, at, _HARD_KEYS if is_hard else _UNCERTAIN_KEYS), False


def _name_affine_row(rows: AffineConstraint, at: int, keys: tuple[str, str]) -> str:
    unnamed = f"{keys[0]}[{at}]" if rows.matrix_size is None else keys[1]
    return next((name for name, own in rows.names.items() if own.start <= at < own.stop), unnamed)
