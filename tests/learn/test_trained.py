import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeClassifier

import riskcert as rc
from riskcert.errors import InputError, LearnerError, UnsoundError
from riskcert.learn import certify_model

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1000, 2)).round(6)
LINE = (X[:, 0] + 0.3 * RNG.normal(size=1000)).round(6)
Y = (LINE > 0).astype(int)
WRONG = np.flatnonzero((X[:, 0] > 0) != Y)


def sign(X):
    return X[:, 0] > 0


def first(X):
    return X[:, 0]


def network(*weights):
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(2, len(weights), bias=False)
    layer.weight.data = torch.tensor([[weight, 0.0] for weight in weights])
    return torch.nn.Sequential(torch.nn.Dropout(0.5), layer)


def test_a_function_is_a_model():
    made = certify_model(lambda X: X[:, 0] > 0, X, Y)
    assert made.support == WRONG
    assert pickle.loads(pickle.dumps(made)).validate((X[:500], Y[:500])).count == sum(WRONG < 500)
    assert not hasattr(made, "threshold")


@pytest.mark.parametrize("as_tensors", [False, True])
def test_a_module_runs_in_eval_mode_and_answers_with_its_largest_output(as_tensors):
    form = pytest.importorskip("torch").tensor if as_tensors else np.asarray
    module = network(-1.0, 1.0)
    assert certify_model(module, form(X), form(Y)).support == WRONG
    assert module.training
    names = np.array(["low", "high"])
    assert certify_model(module, form(X), names[Y], classes=names).support == WRONG
    off = certify_model(network(1.0), form(X), form(LINE), tolerance=0.5)
    assert off.support == np.flatnonzero(np.abs(X[:, 0] - LINE) > 0.5)
    for scorer in (module, network(1.0)):
        cut = certify_model(scorer, form(X), form(Y), target_risk={1: 0.1})
        assert cut.support == np.flatnonzero((Y == 1) & (X[:, 0] < cut.threshold - 1e-6))


@pytest.mark.parametrize(
    "model",
    [
        lambda X: 1 / (1 + np.exp(-X[:, :1])),
        lambda X: np.exp(X) / np.exp(X).sum(axis=1, keepdims=True),
        None,
    ],
    ids=["one column", "two columns", "module"],
)
def test_probabilities_are_not_taken_for_labels(model):
    with pytest.raises(LearnerError, match="probabilities or scores"):
        certify_model(model or network(1.0), X, Y)


def test_labels_of_another_kind_are_named():
    with pytest.raises(LearnerError, match="not labels; y holds labels such as '"):
        certify_model(sign, X, np.array(["low", "high"])[Y])


@pytest.mark.parametrize("rows", [RNG.permutation(600), np.arange(100), np.arange(500, 1000)])
def test_a_model_is_not_certified_on_its_own_rows_in_any_order(rows):
    model = rc.CertifiedClassifier(LogisticRegression(), "holdout")
    for fitted in (
        model.fit(X[:600], Y[:600]),
        pickle.loads(pickle.dumps(model)).fit(X[:9], Y[:9], pretrain_data=(X[9:600], Y[9:600])),
    ):
        with pytest.raises(UnsoundError, match="these very rows"):
            certify_model(fitted, X[rows], Y[rows])
        assert certify_model(fitted, X[600:], Y[600:]).n == 400


@pytest.mark.parametrize(
    "estimator",
    [
        KNeighborsClassifier(1),
        make_pipeline(StandardScaler(), SVC()),
        RandomForestClassifier(10, random_state=0),
        GridSearchCV(
            make_pipeline(StandardScaler(), ExtraTreeClassifier(random_state=0)), {}, cv=2
        ),
    ],
)
def test_a_model_that_shows_its_training_rows_is_not_certified_on_them(estimator):
    noisy = np.random.default_rng(1).integers(0, 2, 1000)
    model = estimator.fit(X[:500], noisy[:500])
    for rows in (np.arange(500)[::-1], np.arange(700)):
        with pytest.raises(UnsoundError, match="these very rows"):
            certify_model(model, X[rows], noisy[rows])
    assert certify_model(model, X[500:], noisy[500:]).risk > 0.5
    coarse = X.round()
    assert certify_model(estimator.fit(coarse[:500], Y[:500]), coarse[500:], Y[500:]).n == 500


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("absolute", np.minimum(np.abs(X[:, 0] - LINE), 0.5)),
        ("squared", np.minimum((X[:, 0] - LINE) ** 2, 0.5)),
        (lambda y, predicted: np.clip(y - predicted, 0, 0.5), np.clip(LINE - X[:, 0], 0, 0.5)),
    ],
)
def test_a_mean_loss_is_tighter_than_hoeffdings(loss, expected):
    made = certify_model(lambda X: X[:, :1], X, LINE, loss=loss, loss_range=(0, 0.5))
    assert np.allclose(np.sort(made.losses), np.sort(expected))
    assert 0 < made.risk - expected.mean() < 0.5 * np.sqrt(np.log(100) / 2000)
    assert made.validate((X[:500], LINE[:500])).mean == pytest.approx(expected[:500].mean())


@pytest.mark.parametrize(
    "options",
    [
        {"loss": [[0, 1], [5, 0]]},
        {"loss": [[0, 5], [1, 0]], "classes": [1, 0]},
        {"loss": {(1, 0): 5}},
    ],
)
def test_costs_have_a_row_for_each_truth(options):
    made = certify_model(sign, X, Y, **options)
    assert (sum(made.losses), made.loss_range) == (np.sum(1 + 4 * Y[WRONG]), (0, 5))


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (LINE, {}, "how large an error"),
        (LINE, {"tolerance": 1, "target_risk": 0.1}, "different claims"),
        (LINE, {"loss": "absolute"}, "loss_range"),
        (LINE, {"loss_range": (0, 1), "tolerance": 1}, "needs a loss"),
        (LINE, {"loss": "huber", "loss_range": (0, 1)}, "loss must be"),
        (LINE, {"loss": np.subtract, "loss_range": (0, 1)}, "outside the declared range"),
        (Y, {"loss": np.ones((3, 3))}, r"a column for \[0, 1\]"),
        (Y, {"loss": {("yes", "no"): 3}}, "not among the classes"),
        (Y, {"loss": {(0, 1): np.inf}}, "finite"),
    ],
)
def test_a_bad_claim_gets_its_reason(y, options, message):
    with pytest.raises(InputError, match=message):
        certify_model(first, X, y, **options)


@pytest.mark.parametrize(
    "options",
    [{"target_risk": 0.1}, {"target_risk": {1: 0.1}}, {"loss": "absolute", "loss_range": (0, 9)}],
)
def test_a_function_that_couples_rows_is_refused(options):
    with pytest.raises(UnsoundError, match="other rows"):
        certify_model(lambda X: X[:, 0] - X[:, 0].mean(), X, Y, **options)


@pytest.mark.parametrize(("levels", "trained", "fresh"), [(10, 20_000, 200), (5, 600, 30)])
def test_fresh_rows_on_a_grid_that_the_training_rows_fill_are_accepted(levels, trained, fresh):
    rows = np.random.default_rng(0).integers(levels, size=(trained + fresh, 4)).astype(float)
    y = rows[:, 0] > 2
    model = KNeighborsClassifier().fit(rows[:trained], y[:trained])
    assert certify_model(model, rows[trained:], y[trained:]).n == fresh


def test_own_rows_are_known_behind_a_pipeline_and_to_a_threshold():
    ours = rc.CertifiedClassifier(LogisticRegression())
    pipeline = make_pipeline(FunctionTransformer(np.tanh), ours).fit(X[:600], Y[:600])
    with pytest.raises(UnsoundError, match="these very rows"):
        certify_model(pipeline, X[:300], Y[:300])
    assert certify_model(pipeline, X[600:], Y[600:]).n == 400
    with pytest.raises(UnsoundError, match="these very rows"):
        certify_model(certify_model(first, X, Y, target_risk={1: 0.1}), X, Y)


def test_a_detector_knows_its_own_rows_though_it_saw_no_labels():
    detector, normal = rc.svm.SVDD().fit(X[:600]), np.ones(400, int)
    with pytest.raises(UnsoundError, match="these very rows"):
        certify_model(detector, X[:400], normal)
    assert certify_model(detector, X[600:], normal).k == np.sum(detector.predict(X[600:]) < 0)


def test_certificates_that_the_last_release_pickled_still_judge_fresh_rows():
    # Their models are np.ravel for numbers and scores, and np.sign for labels.
    path = Path(__file__).parents[1] / "released" / "model-certificates-0.2.0.pickle"
    old = pickle.loads(path.read_bytes())
    x, labels = X[:, 0], np.sign(LINE).astype(int)
    numbers, classes, errors = (X[:, :1], 4 * LINE), (X[:, :1], labels), np.abs(x - 4 * LINE)
    is_wrong = np.sign(x) != labels
    assert old["absolute"].validate(numbers).mean == pytest.approx(np.minimum(errors, 2).mean())
    assert old["function"].validate(classes).mean == pytest.approx(is_wrong.mean())
    costs = is_wrong * np.where(labels == 1, 3, 1)
    assert old["costs"].validate(classes).mean == pytest.approx(costs.mean())
    assert old["tolerance"].validate(numbers).count == np.sum(errors > 2)
    assert old["intervals"].validate(numbers).count == np.sum(errors > old["intervals"].tolerance)
    missed = x[labels == 1] < old["class-risk"].threshold
    assert old["class-risk"].validate(classes).count == missed.sum()
