"""The scenario program that a model file and the columns of a table make."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise, starmap

import numpy as np
from scipy import sparse

from riskcert.arrays import Floats, Mask
from riskcert.errors import InputError, Option, Place
from riskcert.samples.batches import Indices
from riskcert.scenario.programs.model_columns import (
    LOWER,
    UPPER,
    Cell,
    ColumnReader,
    ask_about_equality,
)
from riskcert.scenario.programs.model_file import ModelFile
from riskcert.scenario.programs.model_names import plain_name
from riskcert.scenario.programs.program import Program
from riskcert.scenario.programs.recipe import MODEL_OPTIONS, ProgramSettings
from riskcert.scenario.programs.sparse_rows import LaterCost, LaterVariables, SparseRows, Terms
from riskcert.scenario.solvers.model_files import MatrixModel
from riskcert.tables import Table
from riskcert.tables.table import listed

# Each named constraint costs CVXPY a few milliseconds. More rows than this share one name.
_MOST_NAMED = 24
_SHARED_NAME = "the uncertain rows"


def program_for(given: Program | ModelFile, settings: ProgramSettings, table: Table) -> Program:
    """Return the program to solve on ``table``.

    A recorded model names its columns. It gets no question, since new rows may lie anywhere.
    """
    if isinstance(given, Program):
        if unused := [name for name in MODEL_OPTIONS if getattr(settings, name)]:
            raise InputError(Option(unused[0]), " applies to an MPS or LP file only.")
        return given
    model, reader = given.model, ColumnReader(given.model, settings)
    table = table if settings.group is None else table.drop([settings.group])
    columns = given.source.get("columns") or reader.choose_columns(table)
    cells, is_later = reader.read_cells(columns), _mark_later(reader, settings.recourse)
    holds_later = abs(model.matrix) @ is_later > 0
    by_row: dict[int, list[Cell]] = {}
    for cell in cells:
        for row in cell.rows:
            by_row.setdefault(row, []).append(cell)
            holds_later[row] |= cell.variable is not None and is_later[cell.variable]
    for cell in cells:
        if cell.variable is None and cell.side is None and not holds_later[cell.rows[0]]:
            ask_about_equality(cell.column, reader.describe(cell.rows[0]))
    if "columns" not in given.source:
        reader.ask_about_signs(cells, table)
    sides = _sides_with(model, cells)
    lines = [reader.describe(row, by_row[row], sides[:, row]) for row in sorted(by_row)]
    # The first stage comes first, and whole numbers that are decided later come last.
    stage = is_later * (1 + model.is_integer)
    order, now = np.argsort(stage, kind="stable"), np.flatnonzero(~is_later)
    later = [
        LaterVariables(
            model.bounds[:, stage == kind],
            kind == 2,
            [model.variables[at] for at in np.flatnonzero(stage == kind).tolist()],
        )
        for kind in (1, 2)
        if kind in stage
    ]
    rows = _OneSided(model, cells, sides, order)
    is_uncertain = holds_later[rows.origins] | rows.is_moved
    groups = _group_rows(reader, settings, rows.origins[is_uncertain], bool(later))
    sign = -1 if model.maximises else 1
    c, q, size = sign * model.c[order], sign * model.q[order][:, order], len(now)
    has_later_cost = c[size:].any() or q[size:].nnz > 0
    if settings.objective_share and not has_later_cost:
        raise InputError(Option("objective_share"), " needs a recourse that has a cost.")
    hard = (~is_uncertain & (rows.is_equality == kind) for kind in (False, True))
    return Program(
        c=c[:size],
        q=q[:size, :size] if q[:size].nnz else None,
        uncertain=replace(rows.named(np.flatnonzero(is_uncertain), groups), later=later),
        certain=[rows.take(np.flatnonzero(each), size) for each in hard if each.any()],
        source={**given.source, "columns": columns},
        uncertain_rows=lines,
        variables=[model.variables[at] for at in now.tolist()],
        integer=np.flatnonzero(model.is_integer[now]).tolist(),
        columns={name: Place("columns", name) for name in columns},
        constant=sign * model.constant,
        maximises=model.maximises,
        bounds=model.bounds[:, now],
        later_cost=LaterCost(c[size:], q[:size, size:], q[size:, size:])
        if has_later_cost
        else None,
    )


def _mark_later(reader: ColumnReader, patterns: Sequence[str]) -> Mask:
    is_later = np.zeros(len(reader.model.variables), bool)
    for pattern in patterns:
        if not (found := reader.variables.select(pattern)):
            advice = reader.variables.advise(pattern)
            raise InputError(
                Option("recourse"),
                f" names {pattern[:60]!r}, which fits no variable. {advice} A * is any text.",
            )
        is_later[found] = True
    if is_later.all():
        raise InputError(Option("recourse"), " names every variable, which leaves no design.")
    return is_later


def _sides_with(model: MatrixModel, cells: Sequence[Cell]) -> Floats:
    """Return the rows' limits. A column that gives one side of an equality opens the other."""
    sides, is_equality = model.sides.copy(), model.sides[LOWER] == model.sides[UPPER]
    for cell in cells:
        if cell.side is not None and is_equality[cell.rows[0]]:
            sides[:, cell.rows[0]] = -np.inf, np.inf
    for cell in cells:
        if cell.variable is None:
            sides[slice(None) if cell.side is None else cell.side, cell.rows[0]] = cell.shift
    return sides


class _OneSided:
    """A residual for each equality, and for each finite side of the other rows.

    Attributes:
        origins: The model's row behind each residual.
        is_moved: Marks those that hold a cell.
    """

    def __init__(
        self, model: MatrixModel, cells: Sequence[Cell], sides: Floats, order: Indices
    ) -> None:
        self._names, (height, width) = model.rows, model.matrix.shape
        is_equality = model.sides[LOWER] == model.sides[UPPER]
        is_equality[[cell.rows[0] for cell in cells if cell.side is not None]] = False
        is_kept = np.isfinite(sides)
        is_kept[LOWER] &= ~is_equality
        self.origins, ends = np.nonzero(is_kept.T)
        self.is_equality, signs = is_equality[self.origins], np.where(ends == UPPER, 1.0, -1.0)
        numbers = np.full((2, height), -1)
        numbers[ends, self.origins] = np.arange(len(ends))

        position, terms, replaced = np.argsort(order), [], []
        for source, cell in enumerate(cells):
            at = numbers[slice(None) if cell.side is None else [cell.side]][:, cell.rows]
            column, weight = (width, -1) if cell.variable is None else (position[cell.variable], 1)
            terms += [(n, column, source, weight * cell.sign * signs[n]) for n in at[at >= 0]]
            if cell.variable is not None:
                replaced += [(row, cell.variable, cell.shift) for row in cell.rows]
        if len({source for _, _, source, _ in terms}) < len(cells):
            raise InputError("A column gives a coefficient of a row that has no limit.")
        self._terms = Terms(*map(np.array, zip(*terms, strict=True)))
        self.is_moved = np.isin(np.arange(len(ends)), self._terms.rows)

        matrix = model.matrix
        if replaced:
            rows, columns, shifts = map(np.array, zip(*replaced, strict=True))
            places = sparse.csr_array((np.ones(len(rows)), (rows, columns)), matrix.shape)
            matrix = (
                matrix - matrix * places + sparse.csr_array((shifts, (rows, columns)), matrix.shape)
            )
        limits = sparse.csr_array(-sides[ends, self.origins][:, None])
        both = sparse.hstack([matrix[self.origins][:, order], limits], format="csr")
        self._fixed = sparse.diags_array(signs) @ both
        self._fixed.sort_indices()

    def take(self, chosen: Indices, width: int | None = None) -> SparseRows:
        """Return the ``chosen`` residuals, over all variables or the first ``width``."""
        fixed, position = self._fixed[chosen], np.full(len(self.origins), -1)
        position[chosen] = np.arange(len(chosen))
        terms = self._terms._replace(rows=position[self._terms.rows])
        return SparseRows(
            fixed if width is None else fixed[:, np.append(np.arange(width), -1)],
            terms.within(terms.rows, slice(0, len(chosen))),
            self.is_equality[chosen],
            [plain_name(self._names[at]) for at in self.origins[chosen].tolist()],
        )

    def named(self, chosen: Indices, groups: Mapping[str, Mask]) -> SparseRows:
        """Return the ``chosen`` residuals under the names of the ``groups`` that mark them."""
        parts = [chosen[is_member] for is_member in groups.values()]
        parts = [part[np.argsort(self.is_equality[part], kind="stable")] for part in parts]
        places = starmap(slice, pairwise(accumulate(map(len, parts), initial=0)))
        return replace(
            self.take(np.concatenate(parts)), names=dict(zip(groups, places, strict=True))
        )


def _group_rows(
    reader: ColumnReader, settings: ProgramSettings, rows: Indices, has_recourse: bool
) -> dict[str, Mask]:
    """Return the names of the scenario's constraints, and which of the ``rows`` each one has."""
    names = np.array([plain_name(reader.model.rows[at]) for at in rows.tolist()])
    if has_recourse or not isinstance(settings.target_risk, dict):
        if has_recourse or len(rows) > _MOST_NAMED:
            return {_SHARED_NAME: np.ones(len(rows), bool)}
        return {name: names == name for name in names.tolist()}
    groups = {name: np.isin(rows, reader.rows.select(name)) for name in settings.target_risk}
    option, counts = Option("target_risk"), np.sum(list(groups.values()), axis=0)
    if empty := [name for name, is_member in groups.items() if not is_member.any()]:
        uncertain = listed(list(dict.fromkeys(names.tolist())))
        raise InputError(option, f" names {empty[0]!r}, but the uncertain rows are {uncertain}.")
    for is_wrong, fault in ((counts == 0, "no risk"), (counts > 1, "more than one risk")):
        if is_wrong.any():
            raise InputError(option, f" gives {fault} to {listed(names[is_wrong].tolist())}.")
    return groups
