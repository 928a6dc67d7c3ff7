"""Program files with named variables, and an objective and constraints as text."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from riskcert.errors import InputError
from riskcert.scenario.programs.algebra import NAME, Algebra
from riskcert.scenario.programs.constraints import Residuals
from riskcert.scenario.programs.formulas import Formula

MAX_CELLS = 10**7

Row = dict[int | None, float | Formula]


class NamedForm(msgspec.Struct, forbid_unknown_fields=True):
    """The keys that stand in place of Scen-Opt's matrices."""

    variables: list[str]
    constraints: list[str] | dict[str, str | list[str]]
    minimise: str | None = None
    maximise: str | None = None
    integer: list[str] = []


def named_fields(source: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of the `Program` that ``source`` describes, but for its weights."""
    given = {key: source[key] for key in NamedForm.__struct_fields__ if key in source}
    try:
        form = msgspec.convert(given, NamedForm)
    except msgspec.ValidationError as error:
        raise InputError(f"{error}.") from error
    _check_names(form)
    algebra, size = Algebra(form.variables), len(form.variables)
    fields = _objective(form, algebra)

    named = form.constraints
    uncertain: list[Row] = []
    certain: list[Row] = []
    names = {}
    for name, texts in (
        named if isinstance(named, dict) else dict(zip(named, named, strict=True))
    ).items():
        first, place = len(uncertain), f"The constraint {name[:60]!r}"
        for text in [texts] if isinstance(texts, str) else texts:
            for row in algebra.rows(text, place):
                varies = any(isinstance(cell, Formula) for cell in row.values())
                (uncertain if varies else certain).append(row)
            _refuse_large(len(uncertain) + len(certain), size)
        if len(uncertain) > first:
            names[name] = slice(first, len(uncertain))
    if not uncertain:
        raise InputError("No constraint uses a column, so the scenarios would play no part.")
    return {
        **fields,
        "uncertain": _residuals(uncertain, size, names),
        "certain": [_residuals(certain, size, {})] if certain else [],
        "variables": form.variables,
        "integer": [form.variables.index(name) for name in form.integer],
        "columns": algebra.columns,
    }


def _check_names(form: NamedForm) -> None:
    _refuse_large(len(form.variables), len(form.variables))
    for name in form.variables:
        if not NAME.fullmatch(name) or form.variables.count(name) > 1:
            raise InputError(
                f"The variable {name[:60]!r} needs a name of its own, made of letters, digits and "
                "underscores."
            )
    for name in form.integer:
        if name not in form.variables:
            raise InputError(f"integer lists {name[:60]!r}, which is none of the variables.")


def _objective(form: NamedForm, algebra: Algebra) -> dict[str, Any]:
    if (form.minimise is None) == (form.maximise is None):
        raise InputError("Give either 'minimise' or 'maximise'.")
    size, sign = len(form.variables), 1 if form.maximise is None else -1
    terms = algebra.objective(form.minimise or form.maximise or "", "The objective")
    c, q = np.zeros(size), np.zeros((size, size))
    for term, number in terms.items():
        if term:
            (c if len(term) == 1 else q)[term] = sign * number
    q += q.T
    if q.any() and np.linalg.eigvalsh(q)[0] < -1e-10 * np.abs(q).max():
        raise InputError(f"The objective must be {'convex' if sign > 0 else 'concave'}.")
    constant = sign * terms.get((), 0.0)
    return {"c": c, "q": q if q.any() else None, "constant": constant, "maximises": sign < 0}


def _residuals(rows: list[Row], size: int, names: dict[str, slice]) -> Residuals:
    fixed, varying = np.zeros((len(rows), size + 1)), {}
    for number, row in enumerate(rows):
        for variable, cell in row.items():
            place = number, size if variable is None else variable
            if isinstance(cell, Formula):
                varying[place] = cell
            else:
                fixed[place] = cell
    return Residuals(fixed, varying, names=names)


def _refuse_large(rows: int, variables: int) -> None:
    if rows * variables > MAX_CELLS:
        raise InputError(f"The program has more than the limit of {MAX_CELLS:,} coefficients.")
