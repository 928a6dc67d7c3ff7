"""Each internal of CVXPY that riskcert relies on. A failure here names what a new CVXPY moved."""

import ast
from pathlib import Path
from types import ModuleType, SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from cvxpy import constraints as kinds
from scipy import sparse

import riskcert
from riskcert.scenario.cvx import conic, structure, tracing


def compiled(problem):
    return problem.get_problem_data(cp.CLARABEL, ignore_dpp=True, solver_opts={})


def internal_modules_in(source):
    """Yield the names by which ``source`` reaches a module inside CVXPY."""
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{each.name}" for each in node.names]
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("cp", "cvxpy"):
            names = [f"cvxpy.{node.attr}"]
        for package, *inner in (name.split(".") for name in names):
            if package == "cvxpy" and inner and isinstance(getattr(cp, inner[0]), ModuleType):
                yield f"cvxpy.{inner[0]}"


def test_only_cvx_reaches_the_modules_inside_cvxpy():
    sources = {
        path: path.read_text("utf-8") for path in Path(riskcert.__file__).parent.rglob("*.py")
    }
    found = {
        (path.parent.name, name)
        for path, source in sources.items()
        if "cvxpy" in source
        for name in internal_modules_in(source)
    }
    assert {
        ("cvx", "cvxpy.atoms"),
        ("cvx", "cvxpy.constraints"),
        ("cvx", "cvxpy.settings"),
    } <= found
    assert [each for each in found if each[0] != "cvx"] == []


def test_the_conic_form_is_b_less_ax_with_equalities_first():
    x = cp.Variable(2)
    cost = cp.sum_squares(x) + 3 * x[0]
    data = compiled(cp.Problem(cp.Minimize(cost), [x[0] <= 5, x[1] == 7]))[0]
    assert (data["dims"].zero, data["dims"].nonneg) == (1, 1)
    assert np.abs(data["A"].toarray()).tolist() == [[0, 1], [1, 0]]
    assert (data["A"] @ [5, 7]).tolist() == data["b"].tolist()
    assert (data["P"].toarray().tolist(), data["c"].tolist()) == ([[2, 0], [0, 2]], [3, 0])


def test_the_curved_cones_come_in_a_known_order():
    x, matrix = cp.Variable(3), cp.Variable((2, 2), symmetric=True)
    cones = [
        cp.PowCone3D(x[0], x[1], x[2] + 4, 0.3),
        cp.ExpCone(x[0] + 3, x[1], x[2]),
        matrix + np.diag([2, 0]) >> 0,
        cp.SOC(x[0] + 1, x[1:]),
    ]
    data = compiled(cp.Problem(cp.Minimize(0), cones))[0]
    dims = data["dims"]
    assert (dims.soc, dims.psd, dims.exp, list(dims.p3d), dims.pnd) == ([3], [2], 1, [0.3], [])
    assert data["b"].tolist() == [1, 0, 0, 2, 0, 0, 3, 0, 0, 0, 0, 4]


def test_a_variable_with_attributes_is_found_among_the_columns_and_unpacked():
    x, y = cp.Variable(nonneg=True), cp.Variable()
    problem = cp.Problem(cp.Minimize(2 * x + 3 * y), [y >= 1])
    data, chain, inverse = compiled(problem)
    (renamed,) = chain.compose_var_id_map().get(x.id, [x.id])
    assert data["c"][data[cp.settings.PARAM_PROB].var_id_to_col[renamed]] == 2
    found = SimpleNamespace(
        status="Solved", x=data["c"], z=np.full(2, 9.0), obj_val=0, solve_time=0, iterations=0
    )
    problem.unpack_results(found, chain, inverse)
    assert (x.value, y.value, problem.constraints[0].dual_value) == (2, 3, 9)


def test_the_engine_keeps_its_compilation_and_reads_new_parameters():
    x, gain, limit = cp.Variable(), cp.Parameter(value=2.0), cp.Parameter(value=3.0)
    problem = cp.Problem(cp.Minimize(gain * x), [x >= limit * limit])
    first = conic.Compiled(problem, [x])
    gain.value, limit.value = 5.0, 4.0
    second = conic.Compiled(problem, [x])
    assert conic.fits_engine(problem) and second.has_matrices_of(first)
    assert [(each.q[0], each.b[0]) for each in (first, second)] == [(2, -9), (5, -16)]
    assert not conic.fits_engine(cp.Problem(cp.Minimize(cp.Variable(bounds=[limit, 9]))))


def test_save_value_skips_checks_and_can_clear():
    x = cp.Variable(nonneg=True)
    (dual,) = (x >= 0).dual_variables
    for variable in (x, dual):
        variable.save_value(-1.0)
        assert variable.value == -1
        variable.save_value(None)
        assert variable.value is None


def test_an_atom_evaluates_its_arguments_and_lists_its_own_domain_first():
    x = cp.Variable()
    outer = cp.log(inner := cp.sqrt(x))
    assert outer.numeric([np.e]) == pytest.approx(1)
    assert [rule.args[1] for rule in outer.domain] == [inner, x]
    assert outer.domain[0].args[1] is inner


def test_constraints_keep_their_sides_in_a_known_order():
    x, t = cp.Variable(2), cp.Variable()
    for constraint, kind, first in [
        (x >= t, kinds.Inequality, t),
        (x == t, kinds.Equality, x),
        (cp.SOC(t, x), kinds.SOC, t),
    ]:
        assert type(constraint) is kind
        assert constraint.args[0].variables() == [first]


def test_the_atoms_that_a_trace_knows_keep_their_names():
    x, matrix = cp.Variable(2), cp.Variable((2, 2))
    atoms = [
        *(x + x, -x, cp.multiply(x, x), x / 2, x[0], x[[1, 0]], matrix.T, cp.promote(x[0], (2,))),
        *(cp.reshape(x, (2, 1), order="C"), cp.broadcast_to(x, (2, 2))),
        *(cp.hstack([x, x]), cp.vstack([x, x]), cp.concatenate([x, x])),
    ]
    assert {type(atom).__name__ for atom in atoms} == {
        *tracing._ELEMENTWISE,
        *structure.REARRANGING,
    }
    assert type(matrix @ x).__name__ == "MulExpression"


def test_ids_come_from_one_counter_that_can_be_moved_forward():
    first = structure.skip_ids_below(0)
    assert cp.Variable().id == first
    assert structure.skip_ids_below(first + 50) == first + 50 == cp.Variable().id


def test_a_constant_keeps_a_copy_of_its_array():
    for array in (np.ones(2), np.ones(2, complex), sparse.csc_array(np.ones((1, 2)))):
        constant = cp.Constant(array)
        array *= 5
        assert constant.value.sum() == 2


def test_whole_entries_are_marked_however_they_were_declared():
    some = cp.Variable((2, 2), integer=[(0, 1)], boolean=[(1, 1)])
    assert structure.mark_whole(some).tolist() == [[False, True], [False, True]]
    assert structure.mark_whole(cp.Variable(boolean=True))
    assert not structure.mark_whole(cp.Variable(3)).any()


def test_a_copy_of_a_tree_takes_other_leaves_and_has_duals_of_its_own():
    x, y = cp.Variable(2, boolean=True), cp.Variable(2)
    rule = (2 * x <= 1).set_label("cap")
    other = rule.tree_copy({id(x): y})
    assert rule.label == "cap" and [each.id for each in other.variables()] == [y.id]
    assert other.dual_variables[0].id != rule.dual_variables[0].id
    assert np.array_equal(x.get_bounds(), [[0, 0], [1, 1]])
