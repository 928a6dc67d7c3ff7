"""The count and the slack, against exact optima that are found in other ways."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import svm
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel

from riskcert.svm import SVC, SVDD, SVR, polish
from riskcert.svm.gram import Gram
from riskcert.svm.hinges import HingeProgram
from riskcert.svm.kernels import Kernel
from riskcert.svm.polish import Iterate
from tests.bounds.oracle import mp
from tests.svm.problems import blobs


def exact_line(hinges, total=0):
    """Return w and b of the optimum on one feature, in rational numbers, by enumeration.

    A hinge is (x, target, sign, price). The objective is piecewise quadratic, so an optimum lies
    where two hinges bend, or is the stationary point along one hinge's bend.
    """

    def cost(w, b):
        losses = (price * max(0, sign * (t - w * x - b)) for x, t, sign, price in hinges)
        return w * w / 2 + total * b + sum(losses)

    def best_intercept(w):
        return min([0, *(t - w * x for x, t, _, _ in hinges)], key=lambda b: (cost(w, b), abs(b)))

    slopes = {Fraction(0)}
    for x0, t0, _, _ in hinges:
        crossings = sorted({Fraction(t - t0, x - x0) for x, t, _, _ in hinges if x != x0} | {0})
        slopes.update(crossings)
        for low, high in zip(
            [crossings[0] - 1, *crossings], [*crossings, crossings[-1] + 1], strict=True
        ):
            w = Fraction(low + high, 2)
            violated = [h for h in hinges if h[2] * (h[1] - t0 - w * (h[0] - x0)) > 0]
            slopes.add(Fraction(sum(sign * price * (x - x0) for x, _, sign, price in violated)))
    w = min(slopes, key=lambda w: cost(w, best_intercept(w)))
    return w, best_intercept(w)


prices = st.sampled_from([Fraction(1, 64), Fraction(1, 8), Fraction(1), Fraction(16)])


@given(
    st.lists(st.tuples(st.integers(-6, 6), st.sampled_from([-1, 1])), max_size=7),
    prices,
    st.sampled_from([1, 2, 3]),
    st.sampled_from([0, 3]),
)
def test_the_classifier_finds_the_exact_line_and_counts_its_rows(rows, price, weight, copies):
    rows = [(-1, -1), (2, 1), *rows]
    rows += rows[:3] * copies
    hinges = [(x, y, y, price * (weight if y > 0 else 1)) for x, y in rows]
    w, b = exact_line(hinges)
    X, y = np.array(rows, float)[:, :1], np.array(rows)[:, 1]
    model = SVC(C=float(price), kernel="linear", class_weight={1: weight}).fit(X, y)
    assert (model.coef_[0, 0], model.intercept_[0]) == pytest.approx((w, b), abs=1e-9)
    touched = {i for i, (x, y) in enumerate(rows) if y * (w * x + b) <= 1}
    support = model.certificate_.support
    assert {i for i, (x, y) in enumerate(rows) if y * (w * x + b) < 1} <= set(support)
    assert {rows[i] for i in touched} <= {rows[i] for i in support}
    assert exact_line([hinges[i] for i in support]) == (w, b)
    assert model.certificate_.k <= len(touched) + 1


@given(st.lists(st.tuples(st.integers(-6, 6), st.integers(-4, 9)), min_size=1, max_size=6), prices)
def test_the_regressor_finds_the_exact_line_and_its_tube_holds_the_exact_tube(rows, price):
    w, b = exact_line([(x, y - side, side, price) for x, y in rows for side in (1, -1)])
    X, y = np.array(rows, float)[:, :1], np.array(rows, float)[:, 1]
    model = SVR(C=float(price), kernel="linear", epsilon=1).fit(X, y)
    errors = [
        abs(Fraction(f) - w * x - b) for f, (x, _) in zip(model.predict(X), rows, strict=True)
    ]
    assert max(errors) <= model.certificate_.tolerance - 1 < 2e-3
    touched = {i for i, (x, y) in enumerate(rows) if abs(y - w * x - b) >= 1}
    assert touched <= set(model.certificate_.support)


@given(
    st.lists(st.tuples(st.integers(-6, 6), st.sampled_from([-1, 1])), max_size=4),
    prices,
    st.lists(st.floats(-1, 1), min_size=6, max_size=6),
    st.sampled_from([1, 0.1, 1e-3]),
)
def test_the_slack_holds_at_any_coefficients_even_unbalanced_ones(rows, price, errors, size):
    rows = [(-1, -1), (2, 1), *rows]
    w, b = exact_line([(x, y, y, price) for x, y in rows])
    program, gram = line_program(rows, float(price))
    optimal = polish.polish(program, gram, np.zeros(len(rows))).coefficients
    rough = np.clip(optimal + size * np.array(errors[: len(rows)]), program.low, program.high)
    solution = Iterate.at(program, gram, rough).solution()
    assert abs(rough @ gram.points[:, 0] - w) <= solution.distance
    assert abs(solution.intercept - b) <= solution.shift
    assert {i for i, (x, y) in enumerate(rows) if y * (w * x + b) <= 1} <= set(solution.touched)


def test_the_distance_is_attained():
    # The optimum is w* = 1. At w = 0, the primal and the dual each lose exactly ½.
    program, gram = line_program([(-1, -1), (1, 1)], price=0.5)
    assert Iterate.at(program, gram, np.zeros(2)).solution().distance == pytest.approx(1.0)


def test_a_row_that_only_the_intercepts_error_moves_off_the_margin_is_counted():
    # The optimum is f = 1. An error in w leaves the origin's product as it is, but raises b.
    program, gram = line_program([(0, 1), (0, 1), (5, 1), (5, 1), (2, -1)], price=1.0)
    solution = Iterate.at(program, gram, np.array([0.31, 0.31, 0.19, 0.19, -1])).solution()
    assert solution.intercept == pytest.approx(1.5)
    assert solution.touched.tolist() == [0, 1, 2, 3, 4]


def line_program(rows, price):
    x, y = np.array(rows, float).T
    program = HingeProgram(np.arange(len(y)), y, y > 0, price_up=price, price_down=price)
    return program, Gram.of(Kernel("linear", 0.0, 0, 0.0), x[:, None])


def test_a_tie_that_only_rounding_makes_is_no_tie():
    # 3 × 0.1 rounds to this price, but is less. So three such hinges lose to the one.
    price = 0.1 * 3
    assert Fraction(price) > 3 * Fraction(0.1)
    ups = np.array([True, False, False, False])
    program = HingeProgram(np.arange(4), np.zeros(4), ups, price_up=price, price_down=0.1)
    assert program.intercept(np.array([1.0, -1.0, -1.0, -1.0])) == 1.0


@pytest.fixture
def unpolished(monkeypatch):
    """Return a switch that leaves libsvm's solution as it is."""
    return lambda: monkeypatch.setattr(polish, "_MOST_ENTRIES", 0)


@pytest.mark.parametrize("tol", [1e-2, 1e-3, 1e-5])
def test_a_rough_solve_counts_every_row_of_the_exact_one(tol, unpolished):
    X, y = blobs(2, rows=400)
    exact = svm.SVC(gamma=0.5, tol=1e-9).fit(X, y).support_
    unpolished()
    rough = SVC(gamma=0.5, tol=tol).fit(X, y)
    assert set(exact) <= set(rough.certificate_.support)
    literal = np.flatnonzero((2 * y - 1) * rough.decision_function(X) <= 1)
    assert len(literal) < len(exact)


@pytest.mark.parametrize("tol", [0.3, 1e-2, 1e-4])
def test_a_rough_tube_and_ball_hold_the_exact_ones(tol, unpolished):
    (X, y), (new, _) = blobs(3), blobs(3, rows=3000, seed=1)
    line, ball = SVR(gamma=0.3, epsilon=0.5).fit(X, y), SVDD(gamma=0.3, nu=0.1).fit(X)
    unpolished()
    rough_line = SVR(gamma=0.3, epsilon=0.5, tol=tol).fit(X, y)
    off_by = np.abs(rough_line.predict(new) - line.predict(new)).max()
    assert 1e-6 < off_by < rough_line.certificate_.tolerance - 0.5
    assert set(line.certificate_.support) <= set(rough_line.certificate_.support)
    rough_ball = SVDD(gamma=0.3, nu=0.1, tol=tol).fit(X)
    assert (rough_ball.decision_function(new) > ball.decision_function(new)).all()
    assert set(ball.certificate_.support) <= set(rough_ball.certificate_.support)


@pytest.mark.parametrize("classes", [3, 20])
def test_pairs_that_are_left_unpolished_count_the_same_rows(classes, monkeypatch):
    X, y = blobs(classes, rows=400, columns=20)
    X[:, :classes] *= 2
    quick = SVC(decision_function_shape="ovo").fit(X, y)
    monkeypatch.setattr(polish, "_CLOSE", 0)
    exact = clone(quick).fit(X, y)
    assert quick.certificate_.support == exact.certificate_.support
    assert 0 < np.abs(quick.decision_function(X) - exact.decision_function(X)).max() < 1e-5


def test_a_close_start_is_kept_only_if_it_would_count_no_other_row():
    # The optimum is f = x, which leaves the last row a hair outside the margin.
    program, gram = line_program([(-1, -1), (1, 1), (1.0001, 1)], price=1.0)
    start = np.array([-1, 1, 0]) * (0.5 + 1e-7)
    kept = polish.polish(program, gram, start, counted=np.array([True, True, True]))
    assert (kept.coefficients.tolist(), kept.touched.tolist()) == (start.tolist(), [0, 1, 2])
    assert polish.polish(program, gram, start, counted=start != 0).touched.tolist() == [0, 1]


@pytest.mark.parametrize("step", [2, 20])
def test_some_rows_of_a_cached_matrix_give_the_sums_of_those_rows_alone(step):
    X, _ = blobs(2)
    rows = np.arange(1, len(X), step)
    gram = Gram.of(Kernel("rbf", 0.1, 0, 0.0), X).cached(100).among(rows)
    coefficients = np.arange(len(rows)) % 3 - 1.0
    expected = rbf_kernel(X[rows], gamma=0.1) @ coefficients
    assert gram.times(coefficients)[0] == pytest.approx(expected, abs=1e-12)


def test_a_classifier_that_may_be_off_by_its_margin_counts_everything(unpolished):
    X, y = blobs(2)
    X[:20, 0] += 30  # These rows are outside the margin by more than the slack.
    unpolished()
    certificate = (
        SVC(kernel="linear", tol=1e-2).fit(X, np.where(np.arange(240) < 20, 0, y)).certificate_
    )
    assert (certificate.k, certificate.risk) == (240, 1.0)
    assert "Scale the features" in certificate.notes[0]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("seed", range(5))
def test_a_hard_margin_is_counted_as_tightly_as_a_soft_one(kernel, seed):
    X, y = blobs(2, seed=seed)
    X[:, 0] += 5 * y - 2 * X[:, 1]
    X[:, 2] += 8 * y
    soft, hard = (SVC(C=C, kernel=kernel).fit(X, y) for C in (1e3, 1e14))
    assert hard.certificate_.support == soft.certificate_.support
    assert hard.certificate_.k < 40


def test_the_longest_row_is_counted_where_the_kernel_is_unbounded():
    X, y = np.array([[-1.0], [1], [-5], [9], [3]]), [0, 1, 0, 1, 1]
    assert SVC(kernel="linear").fit(X, y).certificate_.support == [0, 1, 3]


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="needs a wider float")
@pytest.mark.parametrize(("kind", "gamma"), [("rbf", 0.02), ("rbf", 5.0), ("poly", 0.1)])
@pytest.mark.parametrize("megabytes", [0, 100])
def test_rounding_is_well_inside_its_allowance(kind, gamma, megabytes):
    X, _ = blobs(2, rows=500, columns=12)
    coefficients = np.repeat([7.3, -7.3], 250)  # Sorted by sign, the partial sums are largest.
    gram = Gram.of(Kernel(kind, gamma, 3, 1.0), X).cached(megabytes)
    wide = X.astype(np.longdouble)
    if kind == "rbf":
        matrix = np.exp(-gamma * ((wide[:, None] - wide) ** 2).sum(axis=2))
    else:
        matrix = (gamma * wide @ wide.T + 1) ** 3
    values, noise = gram.times(coefficients)
    assert (np.abs(values - matrix @ coefficients) < noise * gram.lengths / 2).all()


def test_extended_sums_are_inside_their_allowance():
    X, _ = blobs(2, rows=200, columns=12)
    coefficients = np.repeat([7.3, -7.3], 100)
    gram = Gram.of(Kernel("rbf", 0.01, 3, 1.0), X)
    values, noise = gram.times_extended(coefficients, np.arange(3))
    for point, value in zip(X, values, strict=False):
        squares = [sum((mp.mpf(a) - b) ** 2 for a, b in zip(x, point, strict=True)) for x in X]
        exact = mp.fdot(coefficients, [mp.exp(-0.01 * square) for square in squares])
        assert abs(value - exact) < noise / 2 + np.spacing(abs(value))


def test_a_nearly_flat_classifier_counts_little_more_than_its_support_vectors(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 2)) * [1, 0.0005], rng.random(600) < 0.2
    refined = SVC(gamma=0.5).fit(X, y)
    monkeypatch.setattr(polish, "_MOST_EXTENDED", 0)
    plain = SVC(gamma=0.5).fit(X, y)
    assert set(plain.support_) <= set(refined.certificate_.support)
    assert refined.decision_function(X) == pytest.approx(plain.decision_function(X), abs=1e-5)
    if np.finfo(np.longdouble).eps < np.finfo(float).eps:
        surplus = [model.certificate_.k - len(plain.support_) for model in (refined, plain)]
        assert surplus[0] < surplus[1] / 3
