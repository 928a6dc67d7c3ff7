"""Every atom that CVXPY lists, in a scenario's constraint and in the objective."""

# ruff: noqa: SIM905

import inspect

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import riskcert as rc
from riskcert.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore")

WEIGHTS = np.array([[2.0, 1, 0], [1, 3, 1], [0, 1, 2]])
ON_VECTOR = {
    **dict.fromkeys(
        "abs conj cummax cumsum deep_flatten diag diff entr exp geo_mean harmonic_mean huber "
        "inv_pos inv_prod log log1p log_normcdf log_sum_exp loggamma logistic max mean min neg "
        "norm norm1 norm2 norm_inf pos ptp sqrt square squeeze std sum sum_squares tv var "
        "vec_to_upper_tri xexp".split(),
        lambda atom, v: atom(v),
    ),
    **dict.fromkeys(
        "conv convolve dotsort kl_div matmul maximum minimum multiply outer rel_entr "
        "scalar_product vdot".split(),
        lambda atom, v: (
            atom(np.array([1.0, 2, 1.5]), v) if atom is not cp.dotsort else atom(v, [1, 2])
        ),
    ),
    **dict.fromkeys(
        ["pnorm", "power", "quad_over_lin", "sum_largest", "sum_smallest"],
        lambda atom, v: atom(v, 2),
    ),
    **dict.fromkeys(["concatenate", "hstack", "stack", "vstack"], lambda atom, v: atom([v, 2 * v])),
    **dict.fromkeys(["matrix_frac", "quad_form"], lambda atom, v: atom(v, WEIGHTS)),
    **dict.fromkeys(["block", "bmat"], lambda atom, v: atom([[v[None]], [v[None]]])),
    **dict.fromkeys(["real", "imag"], lambda atom, v: atom((1 + 2j) * v)),
    "broadcast_to": lambda atom, v: atom(v, (2, 3)),
    "cvar": lambda atom, v: atom(v, 0.5),
    "einsum": lambda atom, v: atom("ij,j->i", WEIGHTS, v),
    "promote": lambda atom, v: atom(v[0], (3,)),
    "reshape": lambda atom, v: atom(v, (3, 1), order="C"),
    "scalene": lambda atom, v: atom(v, 2, 3),
    "vec": lambda atom, v: atom(v, order="C"),
}
ON_MATRIX = {
    **dict.fromkeys(
        "hermitian_wrap lambda_max lambda_min log_det mixed_norm normNuc psd_wrap sigma_max "
        "symmetric_wrap tr_inv trace transpose upper_tri von_neumann_entr".split(),
        lambda atom, m: atom(m),
    ),
    **dict.fromkeys(["lambda_sum_largest", "lambda_sum_smallest"], lambda atom, m: atom(m, 1)),
    **dict.fromkeys(["moveaxis", "swapaxes"], lambda atom, m: atom(m, 0, 1)),
    **dict.fromkeys(["partial_trace", "partial_transpose"], lambda atom, m: atom(m, (1, 2), 0)),
    "kron": lambda atom, m: atom(WEIGHTS[:2, :2], m),
    "permute_dims": lambda atom, m: atom(m, (1, 0)),
    "quantum_cond_entr": lambda atom, m: atom(m, (2, 1), 0),
    "quantum_rel_entr": lambda atom, m: atom(m, np.eye(2)),
    "skew_symmetric_wrap": lambda atom, m: atom(m @ WEIGHTS[:2, :2] - WEIGHTS[:2, :2] @ m)[0, 1],
}
NOT_CONVEX = {
    **dict.fromkeys(["ceil", "floor", "cumprod", "prod", "sign", "length"], lambda a, v, m: a(v)),
    **dict.fromkeys(["condition_number", "eye_minus_inv", "pf_eigenvalue"], lambda a, v, m: a(m)),
    "diff_pos": lambda atom, v, m: atom(v[0], v[1]),
    "dist_ratio": lambda atom, v, m: atom(v, np.ones(3), np.zeros(3)),
    "gen_lambda_max": lambda atom, v, m: atom(m, np.eye(2)),
    "gmatmul": lambda atom, v, m: atom(WEIGHTS, v.variables()[0]) + v,
    "one_minus_pos": lambda atom, v, m: atom(v[0]),
    "resolvent": lambda atom, v, m: atom(m, 2.0),
}
Z = np.random.default_rng(0).uniform(1, 2, (6, 3)).round(6)


def as_matrix(v):
    basis = np.array([[2, 0, 0], [0, 0.5, 0], [0, 0.5, 0], [0, 0, 2]])
    return cp.symmetric_wrap(cp.reshape(basis @ v, (2, 2), order="C"))


def convex_total(name, v):
    atom = getattr(cp.atoms, name)
    made = ON_VECTOR[name](atom, v) if name in ON_VECTOR else ON_MATRIX[name](atom, as_matrix(v))
    return cp.sum(made) if made.is_convex() else -cp.sum(made)


def assert_same_optimum(cost, uncertain, z, hard=(), solver=cp.CLARABEL):
    plain = cp.Problem(cost, [*hard, *uncertain(z)]).solve(solver)
    result = rc.scenario.solve(cost, uncertain, z, hard, independent=True)
    assert result.objective == pytest.approx(plain, rel=1e-5, abs=1e-5)


def test_no_atom_is_left_out():
    classes = {"Sum", "Trace", "Prod", "AddExpression", "MulExpression", "MatrixFrac", "QuadForm"}
    classes |= {"HuberAtom", "HuberPerspectiveAtom", "GeoMean", "Pnorm", "Power"}
    classes |= {"GeoMeanApprox", "PnormApprox", "PowerApprox"}
    listed = {name for name, each in inspect.getmembers(cp.atoms, callable) if name[0] != "_"}
    assert listed - classes == {*ON_VECTOR, *ON_MATRIX, *NOT_CONVEX, "perspective"}


@pytest.mark.parametrize("name", [*ON_VECTOR, *ON_MATRIX])
def test_an_atom_gives_the_optimum_of_plain_cvxpy(name):
    x, worst = cp.Variable(3, nonneg=True), cp.Variable()
    assert_same_optimum(
        cp.Minimize(worst + convex_total(name, x + 1.5) / 4 + [0.3, -0.2, 0.1] @ x),
        lambda z: [convex_total(name, x + row) <= worst for row in z],
        Z,
        [x <= 0.5],
    )


@pytest.mark.parametrize("name", NOT_CONVEX)
def test_an_atom_that_is_not_convex_is_refused_and_shown(name):
    x = cp.Variable(3, pos=True)

    def uncertain(z):
        made = (NOT_CONVEX[name](getattr(cp.atoms, name), x + row, as_matrix(x + row)) for row in z)
        return [cp.sum(each) <= 9 for each in made]

    with pytest.raises(InputError, match="cannot tell that this is convex"):
        rc.scenario.solve(cp.Minimize(cp.sum(x)), uncertain, Z, independent=True)


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize(
    "atom",
    [
        cp.geo_mean,
        cp.log_sum_exp,
        cp.max,
        cp.min,
        cp.mean,
        cp.norm1,
        cp.norm_inf,
        cp.pnorm,
        cp.ptp,
        cp.sum_squares,
        lambda e, **axis: cp.sum_largest(e, 2, **axis),
    ],
)
def test_an_atom_along_an_axis(atom, keepdims):
    x, worst = cp.Variable(3), cp.Variable()

    def uncertain(z):
        made = atom(x[None] - z, axis=1, keepdims=keepdims)
        return [(made if made.is_convex() else -made) <= worst]

    z = np.random.default_rng(0).uniform(1, 2, (80, 3)).round(6)
    assert_same_optimum(cp.Minimize(0.1 * worst + cp.sum(x)), uncertain, z, [x >= 0, x <= 9])


@pytest.mark.parametrize(
    "uncertain",
    [
        lambda z, x: [cp.log(x[None] - z)[:, 0] >= 0],
        lambda z, x: [cp.log(x[None] - z).T[[0]].T >= 0],
        lambda z, x: [cp.log(x - row)[0] >= 0 for row in z],
    ],
)
def test_an_entry_that_is_left_out_still_has_to_be_in_its_domain(uncertain):
    x, z = cp.Variable(3), np.random.default_rng(0).uniform(1, 2, (200, 3)).round(6)
    result = rc.scenario.solve(cp.Minimize(cp.sum(x)), lambda z: uncertain(z, x), z)
    assert x.value == pytest.approx(z.max(axis=0) + np.eye(3)[0], abs=1e-5)
    assert result.validate(np.array([[0, 0, 3.0], [0, 0, 0]])).count == 1


def test_a_stack_of_matrices_times_a_vector():
    x, z = cp.Variable(3), np.random.default_rng(0).normal(size=(40, 2, 3)).round(6)
    assert_same_optimum(cp.Maximize(cp.sum(x)), lambda z: [z @ x <= 1], z)


def test_a_third_in_the_model_is_not_taken_for_the_mean_of_whole_numbers():
    x, z = cp.Variable(), np.tile([0, 1, 1], 10)
    rc.scenario.solve(cp.Minimize(2 / 3 * x), lambda z: [x >= z], z, independent=True)
    assert x.value == 1


@pytest.mark.parametrize("function", [cp.square, cp.exp, cp.abs])
def test_a_perspective_in_the_objective_and_in_a_scenario(function):
    x, scale = cp.Variable(), cp.Variable(nonneg=True)
    bent = cp.perspective(function(x - 1), scale) + 2 * scale
    assert_same_optimum(cp.Minimize(bent), lambda z: [x >= z], Z[:, 0], [scale >= 0.1])
    assert_same_optimum(cp.Maximize(x), lambda z: [bent + z <= 6], Z[:, 0], [scale >= 0.1])


def test_a_perspective_at_scale_0_is_its_limit():
    x, scale = cp.Variable(), cp.Variable(nonneg=True)
    cost = cp.Minimize(cp.perspective(cp.abs(x - 1), scale) + 2 * scale)  # |x - s| + 2s
    result = rc.scenario.solve(cost, lambda z: [x >= z], Z[:, 0], independent=True)
    assert (result.objective, scale.value) == pytest.approx((Z[:, 0].max(), 0))


@pytest.mark.parametrize("solver", ["SCIPY", "SCIP"])
def test_a_named_solver_is_not_misled_by_inferred_bounds(solver):
    x = cp.Variable(2)
    rc.scenario.solve(
        cp.Maximize(cp.sum(x)),
        lambda z: [cp.pos(2 * (z @ x)) <= 3],
        [[1, 2], [2, 1]],
        solver=solver,
    )
    assert x.value == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(
    "structure", [{"symmetric": True}, {"diag": True}, {"sparsity": np.nonzero(1 - np.eye(3))}]
)
@pytest.mark.parametrize("kind", ["boolean", "integer"])
def test_an_integer_variable_with_a_structure(kind, structure):
    links = cp.Variable((3, 3), **{kind: True}, **structure)
    cost = cp.Minimize(cp.sum(links))
    assert_same_optimum(cost, lambda z: [z @ links >= 0.9], Z, [links >= 0], cp.HIGHS)


@pytest.mark.parametrize("structure", [{"diag": True}, {"sparsity": np.diag_indices(3)}])
def test_a_parameter_with_a_structure(structure):
    x, gains = cp.Variable(3, nonneg=True), cp.Parameter((3, 3), name="gains", **structure)
    gains.value = sparse.diags_array([1.0, 2, 3]) if "diag" in structure else np.diag([1.0, 2, 3])
    z = np.random.default_rng(0).uniform(1, 2, (30, 3)).round(6)
    assert_same_optimum(cp.Minimize(cp.sum(x)), lambda z: [z @ (gains @ x) >= 5], z)
