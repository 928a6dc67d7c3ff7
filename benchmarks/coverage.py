"""How often is each method's certificate false? ``python -m benchmarks.coverage [name ...]``

Every repeat draws a new data set and runs the whole method at beta = 0.2. The true risk is the
rate on 20,000 further rows, judged by NumPy on what the user is handed. ``--share=0.1`` runs a
tenth of the repeats. `benchmarks.awkward` goes through files and stored data.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import riskcert as rc
from benchmarks.awkward import stated_tolerance
from benchmarks.harness import print_table
from riskcert.certificate import Estimate, risk_text
from riskcert.errors import InputError, TargetError, UnsoundError

Array = NDArray[Any]
Draw = Callable[[np.random.Generator, int], Array]

BETA = 0.2
ROWS, FRESH_ROWS, GROUP_SIZE = 120, 20_000, 4
UNITS = np.array([1e6, 1.0, 1e-6])

# Three features, then noise that makes the labels.
KINDS: dict[str, Draw] = {
    "continuous": lambda rng, n: rng.normal(size=(n, 4)),
    "heavy-tailed": lambda rng, n: rng.standard_t(1.5, size=(n, 4)),
    "discrete": lambda rng, n: rng.poisson(4, size=(n, 4)) / 2 - 2,
    "badly scaled": lambda rng, n: rng.normal(size=(n, 4)) * [*UNITS, 1],
    "rare regime": lambda rng, n: rng.normal(size=(n, 4)) + 6 * (rng.random((n, 1)) < 0.02),
}


class Data:
    """One sorted table, with a class and a response for each row."""

    def __init__(self, kind: str, rng: np.random.Generator, n: int = ROWS) -> None:
        self.kind, self.rng = kind, rng
        table = KINDS[kind](rng, n)
        self.table = table = table[np.argsort(table[:, 0])] if n == ROWS else table
        self.z = table[:, :3]
        self.units = UNITS if kind == "badly scaled" else np.ones(3)
        self.response = (self.z / self.units) @ [1.0, 0.5, 0.0] + 0.2 * table[:, 3]
        self.label = (self.response > 0.1).astype(int)

    @cached_property
    def fresh(self) -> "Data":
        """New for each repeat: the error of one shared set would tilt all repeats the same way."""
        return Data(self.kind, self.rng, FRESH_ROWS)


def outcome(certificate: Any, failures: Array) -> SimpleNamespace:
    return SimpleNamespace(certificate=certificate, truth=float(np.mean(failures)))


def scenario(data: Data, shape: str = "box", **options: Any) -> SimpleNamespace:
    """A program over the corner ``x`` above all rows, or over the ball around them."""
    x, radius = cp.Variable(3, integer=shape == "integer"), cp.Variable()
    cost = cp.sum(cp.multiply(1 / data.units, x))
    objective, constraints = {
        "box": (cost, lambda z: [z <= x]),
        "integer": (cp.sum(x), lambda z: [z / data.units <= x / 10]),
        "quadratic": (cp.sum_squares(cp.multiply(1 / data.units, x)), lambda z: [z <= x]),
        "many optima": (cp.max(cp.multiply(1 / data.units, x)), lambda z: [z <= x]),
        "ball": (radius, lambda z: [cp.norm(z - x[None], axis=1) <= radius]),
    }[shape]
    problem = cp.Minimize(objective), constraints
    if options.pop("staged", False):
        sampler = lambda _, n: KINDS[data.kind](data.rng, n)[:, :3]  # noqa: E731
        result = rc.scenario.solve_in_stages(*problem, sampler, beta=BETA, risk=0.06)
    elif "discards" in options:
        result = rc.scenario.trade_off(*problem, data.z, beta=BETA, **options).cheapest(0.2)
    else:
        result = rc.scenario.solve(*problem, data.z, beta=BETA, **options)
    z, tolerance = data.fresh.z, stated_tolerance(result.certificate)
    if shape == "ball":
        misses = np.linalg.norm(z - x.value, axis=1) - radius.value > tolerance
    elif shape == "integer":
        misses = (z / data.units - x.value / 10 > tolerance).any(axis=1)
    else:
        # Stricter than the sentence: a large column's tolerance must not hide a small one.
        misses = (z - x.value > np.minimum(tolerance, 1e-6 * data.units)).any(axis=1)
    return outcome(result.certificate, misses)


def two_stage(data: Data, **options: Any) -> SimpleNamespace:
    """Two plants that each serve a load of their own, and split a third."""
    x = cp.Variable(2)

    def served(z: Array) -> list[cp.Constraint]:
        split = cp.Variable((len(z), 2), nonneg=True)
        return [cp.sum(split, axis=1) >= z[:, 2], z[:, :2] + split <= x]

    known, fresh = (rows.z / rows.units for rows in (data, data.fresh))
    result = rc.scenario.solve(cp.Minimize(x @ [1, 1.3]), served, known, beta=BETA, **options)
    short = np.column_stack([fresh[:, :2] - x.value, (fresh.sum(axis=1) - x.value.sum()) / 3])
    return outcome(result.certificate, short.max(axis=1) > result.certificate.tolerance)


def over_samples(data: Data, worst: bool = False) -> SimpleNamespace:
    """A corner that follows a tail of the rows, or the centre with the least worst distance."""
    x, (known, fresh) = cp.Variable(3), (rows.z / rows.units for rows in (data, data.fresh))
    if worst:
        result = rc.scenario.minimax(lambda z: cp.norm(z - x, 1, axis=1), known, beta=BETA)
        excess = np.abs(fresh - x.value).sum(axis=1) - result.cost
    else:
        result = rc.scenario.solve(
            lambda z: cp.Minimize(cp.cvar(cp.sum(x - z, axis=1), 0.8)),
            lambda z: [z <= x],
            known,
            beta=BETA,
        )
        excess = beyond(x.value, fresh)
    return outcome(result.certificate, excess > stated_tolerance(result.certificate))


def corner(rows: Array, previous: Array | None = None) -> Array:
    return rows.max(axis=0, initial=-1e300)


def beyond(top: Array, rows: Array) -> Array:
    return (rows - top).max(axis=1)


def own_solver(data: Data) -> SimpleNamespace:
    result = rc.scenario.solve_with(corner, lambda x, z: z - x, data.z, BETA, tolerance=0)
    return outcome(result.certificate, beyond(result.design, data.fresh.z) > 0)


def own_compression(data: Data, **options: Any) -> SimpleNamespace:
    column = data.z[:, 0]
    certificate = rc.compression.certify_compression(
        lambda z: [z.argmin(), z.argmax()], column, beta=BETA, tries=5, **options
    )
    fresh = data.fresh.z[:, 0]
    return outcome(certificate, (fresh < column.min()) | (fresh > column.max()))


def picked(data: Data, **options: Any) -> SimpleNamespace:
    result = rc.pick_to_learn(data.z, corner, beyond, BETA, **options)
    return outcome(result.certificate, beyond(result.model, data.fresh.z) > 0)


def region(data: Data, shape: str, grouped: bool = False, **options: Any) -> SimpleNamespace:
    z, groups = data.z, None
    if grouped:
        z = np.repeat(z, GROUP_SIZE, axis=0)
        groups = np.arange(len(z)) // GROUP_SIZE
    result = rc.learn.smallest_region(z, shape, beta=BETA, groups=groups, **options)
    return outcome(result.certificate, outside(result.region.to_dict(), data.fresh.z))


def outside(saved: dict[str, Any], z: Array) -> Array:
    """Judge a region from its saved numbers alone."""
    if saved["shape"] == "box":
        return ((z < saved["low"]) | (z > saved["high"])).any(axis=1)
    if saved["shape"] == "ball":
        return np.linalg.norm(z - saved["center"], axis=1) > saved["radius"]
    return np.linalg.norm((z - saved["center"])[:, saved["free"]] @ saved["transform"], axis=1) > 1


def classifier(data: Data, make: Callable[[], Any], part: bool = False) -> SimpleNamespace:
    model = make().set_params(beta=BETA).fit(data.z, data.label)
    wrong = model.predict(data.fresh.z) != data.fresh.label
    if part:
        return outcome(model.certificate_.parts[0], wrong[data.fresh.label == 1])
    return outcome(model.certificate_, wrong)


def regressor(data: Data, make: Callable[[], Any]) -> SimpleNamespace:
    model = make().set_params(beta=BETA).fit(data.z, data.response)
    errors = np.abs(model.predict(data.fresh.z) - data.fresh.response)
    return outcome(model.certificate_, errors > model.certificate_.tolerance)


def intervals(data: Data) -> SimpleNamespace:
    model = rc.CertifiedRegressor(ridge(), target_risk=0.2, beta=BETA).fit(data.z, data.response)
    low, high = model.predict_interval(data.fresh.z).T
    return outcome(model.certificate_, (data.fresh.response < low) | (data.fresh.response > high))


def threshold(data: Data, **target: Any) -> SimpleNamespace:
    model = rc.CertifiedClassifier(bayes(), beta=BETA, **target).fit(data.z, data.label)
    flagged, is_one = model.predict(data.fresh.z) == 1, data.fresh.label == 1
    return outcome(
        model.certificate_, ~flagged[is_one] if "target_risk" in target else ~is_one[flagged]
    )


def mean_loss(data: Data) -> SimpleNamespace:
    def guess(z: Array) -> Array:
        return z[:, 0] / data.units[0]

    certificate = rc.learn.certify_model(
        guess, data.z, data.response, loss="absolute", loss_range=(0, 2), beta=BETA
    )
    return outcome(certificate, np.minimum(np.abs(guess(data.fresh.z) - data.fresh.response), 2))


def named_risks(data: Data) -> SimpleNamespace:
    """Two claims, of which the one that is nearer to being false is returned."""
    x, risks = cp.Variable(3), {"first": 0.1, "others": 0.25}
    result = rc.scenario.solve(
        cp.Minimize(x @ (1 / data.units)),
        lambda z: {"first": [z[:, 0] <= x[0]], "others": [z[:, 1:] <= x[1:]]},
        data.z,
        beta=BETA,
        risk=risks,
    )
    above = data.fresh.z > x.value + stated_tolerance(result.certificate)
    claims = map(outcome, result.certificate.parts, (above[:, 0], above[:, 1:].any(axis=1)))
    return max(claims, key=lambda claim: claim.truth - claim.certificate.risk)


def novelty(data: Data) -> SimpleNamespace:
    model = rc.svm.SVDD(nu=0.02, gamma=0.02, preprocessor=StandardScaler(), beta=BETA).fit(data.z)
    return outcome(model.certificate_, model.predict(data.fresh.z) < 0)


def comparison(data: Data) -> SimpleNamespace:
    candidates = {
        str(seed): rc.CertifiedClassifier(bayes(), "holdout", random_state=seed)
        for seed in range(4)
    }
    found = rc.audit.compare(candidates, data.z, data.label, beta=BETA)
    return outcome(found.certificate, found.model.predict(data.fresh.z) != data.fresh.label)


def private(data: Data, grouped: bool = False, **options: Any) -> SimpleNamespace:
    data = Data(data.kind, data.rng, 10 * ROWS)
    bounds = (-2 * data.units, 2 * data.units)
    model = rc.private.RuleClassifier(
        2, bounds, [0, 1], beta=BETA, **{"rules": "thresholds"} | options
    )
    rows = np.repeat(np.arange(len(data.z)), GROUP_SIZE if grouped else 1)
    model.fit(data.z[rows], data.label[rows], groups=rows if grouped else None)
    return outcome(model.certificate_, model.predict(data.fresh.z) != data.fresh.label)


def private_choice(data: Data) -> SimpleNamespace:
    """The excess risk of a choice among 16 thresholds."""
    cuts = np.linspace(-2, 2, 16) * data.units[0]
    errors, risks = (
        ((rows.z[:, :1] > cuts) != rows.label[:, None]).sum(axis=0) for rows in (data, data.fresh)
    )
    chosen = rc.private.select_by_risk(errors, 0.5, size=ROWS, min_size=ROWS)
    claim = SimpleNamespace(beta=BETA, risk=rc.private.excess_risk(len(cuts), ROWS, 0.5, BETA))
    return outcome(claim, (risks[chosen] - risks.min()) / FRESH_ROWS)


def network(data: Data) -> SimpleNamespace:
    import torch

    learner = rc.learn.TorchLearner(
        torch.nn.Linear(3, 2),
        torch.nn.CrossEntropyLoss(),
        partial(torch.optim.SGD, lr=1.0),
        epochs=5,
        refit_epochs=2,
    )
    known, fresh = ((np.tanh(rows.z / rows.units), rows.label) for rows in (data, data.fresh))
    result = rc.pick_to_learn(
        known, learner.fit, learner.score, BETA, 0.5, expected_k=None, batch=4
    )
    return outcome(
        result.certificate,
        result.model(torch.tensor(fresh[0]).float()).argmax(1).numpy() != fresh[1],
    )


def matrix_inequality(data: Data) -> SimpleNamespace:
    """The least matrix above the outer product of each row's first two features."""
    known, fresh = ((rows.z / rows.units)[:, :2, None] for rows in (data, data.fresh))
    P = cp.Variable((2, 2), symmetric=True)
    objective = cp.Minimize(cp.trace(P))
    result = rc.scenario.solve(objective, lambda z: [P[None] - z @ z.mT >> 0], known, beta=BETA)
    largest = np.linalg.eigvalsh(fresh @ fresh.mT - P.value)[:, -1]
    return outcome(result.certificate, largest > stated_tolerance(result.certificate))


def bayes() -> Any:
    return make_pipeline(StandardScaler(), GaussianNB())


def ridge() -> Any:
    return make_pipeline(StandardScaler(), Ridge())


def around_tree(**options: Any) -> Callable[[], Any]:
    return lambda: rc.CertifiedClassifier(DecisionTreeClassifier(max_depth=3), **options)


def svc(**options: Any) -> Callable[[], Any]:
    return lambda: rc.svm.SVC(**{"C": 10, "preprocessor": StandardScaler()} | options)


# Each study, with its repeats for each kind of data.
STUDIES: dict[str, tuple[Callable[[Data], SimpleNamespace], int]] = {
    "scenario: LP": (scenario, 500),
    "scenario: LP with many optima": (partial(scenario, shape="many optima"), 500),
    "scenario: QP": (partial(scenario, shape="quadratic"), 500),
    "scenario: SOCP": (partial(scenario, shape="ball"), 500),
    "scenario: SDP": (matrix_inequality, 500),
    "scenario: integer": (partial(scenario, shape="integer"), 500),
    "scenario: expected_k": (partial(scenario, expected_k=3), 500),
    "scenario: two-sided": (partial(scenario, two_sided=True), 500),
    "scenario: penalty": (partial(scenario, shape="ball", penalty=0.3), 500),
    "scenario: discard": (partial(scenario, discard=3), 500),
    "scenario: trade-off": (partial(scenario, discards=[0, 3]), 500),
    "scenario: stages": (partial(scenario, staged=True), 500),
    "scenario: target risk": (partial(scenario, risk=0.15), 500),
    "scenario: target risk, SOCP": (partial(scenario, shape="ball", risk=0.15), 500),
    "scenario: target risk, integer": (partial(scenario, shape="integer", risk=0.15), 500),
    "scenario: a risk for each name": (named_risks, 500),
    "scenario: recourse": (two_stage, 500),
    "scenario: recourse, penalty": (partial(two_stage, penalty=0.5), 500),
    "scenario: recourse, target risk": (partial(two_stage, risk=0.15), 500),
    "scenario: objective over samples": (over_samples, 500),
    "scenario: worst cost": (partial(over_samples, worst=True), 500),
    "scenario: own solver": (own_solver, 2000),
    "compression: preferent": (own_compression, 2000),
    "compression: any": (partial(own_compression, preferent=False), 2000),
    "pick_to_learn": (picked, 2000),
    "pick_to_learn: pre-training": (partial(picked, pretrain=0.3), 2000),
    "pick_to_learn: pick limit": (partial(picked, max_picks=2), 2000),
    "pick_to_learn: checkpoints": (partial(picked, checkpoints=[1, 2], batch=2), 2000),
    "pick_to_learn: network": (network, 500),
    "region: box": (partial(region, shape="box"), 2000),
    "region: box, groups": (partial(region, shape="box", grouped=True), 2000),
    "region: ball": (partial(region, shape="ball"), 2000),
    "region: ellipsoid": (partial(region, shape="ellipsoid"), 2000),
    **{
        f"region: {shape}, target risk": (partial(region, shape=shape, risk=0.15), 2000)
        for shape in ("box", "ball", "ellipsoid")
    },
    "classifier": (partial(classifier, make=around_tree()), 500),
    "classifier: one class": (
        partial(classifier, make=around_tree(per_class=[1]), part=True),
        500,
    ),
    "classifier: hold-out": (partial(classifier, make=around_tree(method="holdout")), 2000),
    "regressor": (partial(regressor, make=lambda: rc.CertifiedRegressor(ridge(), 0.5)), 500),
    "regressor: intervals": (intervals, 500),
    "classifier: miss rate": (partial(threshold, target_risk={1: 0.2}), 500),
    "classifier: precision": (partial(threshold, target_precision={1: 0.7}), 500),
    "trained model: mean loss": (mean_loss, 2000),
    "regressor: Gaussian process": (
        partial(regressor, make=lambda: rc.CertifiedRegressor(rc.learn.GaussianProcess(), 0.5)),
        500,
    ),
    "comparison": (comparison, 500),
    "SVC: RBF": (partial(classifier, make=svc()), 2000),
    "SVC: linear, feature selection": (
        partial(
            classifier,
            make=svc(
                kernel="linear", preprocessor=make_pipeline(StandardScaler(), SelectKBest(k=2))
            ),
        ),
        500,
    ),
    "SVC: polynomial, class weights": (
        partial(classifier, make=svc(kernel="poly", degree=2, coef0=1, class_weight="balanced")),
        500,
    ),
    "SVC: grid": (partial(classifier, make=svc(grid={"C": [1, 100]})), 500),
    "SVR": (
        partial(regressor, make=lambda: rc.svm.SVR(C=10, epsilon=1, preprocessor=StandardScaler())),
        2000,
    ),
    "SVDD": (novelty, 2000),
    "private risk": (private, 2000),
    "private risk: replace-one": (partial(private, adjacency="replace-one"), 2000),
    "private risk: groups": (partial(private, grouped=True), 2000),
    "private risk: deep tree": (partial(private, rules="deep-tree"), 500),
    "private risk: naive Bayes": (partial(private, rules="naive-bayes"), 500),
    "private excess risk": (private_choice, 2000),
}


def _quietly(study: Callable[[Data], SimpleNamespace], data: Data) -> SimpleNamespace:
    with warnings.catch_warnings(action="ignore"):
        try:
            return study(data)
        except TargetError as error:  # Saying that a target is out of reach is a refusal.
            raise UnsoundError(str(error)) from error


def row(name: str, share: float) -> list[str]:
    study, repeats = STUDIES[name]
    repeats = max(1, round(share * repeats))
    cells, false, refused, refuted = [], 0, 0, False
    for seed, kind in enumerate(KINDS):
        try:
            seen = rc.audit.coverage(
                partial(Data, kind),
                partial(_quietly, study),
                lambda result: result.truth,
                repeats=repeats,
                rng=seed,
                n_jobs=-1,
            )
        except InputError as error:
            print(f"{name}, {kind}: {error}", file=sys.stderr)
            cells, refused = [*cells, "refused"], refused + repeats
            continue
        cells.append(f"{seen.false.rate:.1%}")
        false, refused = false + seen.false.count, refused + seen.refusals
        refuted |= seen.refuted
    pooled = Estimate.of("false", false, repeats * len(KINDS), 0.01)
    interval = f"{risk_text(pooled.lower, lower=True)} to {risk_text(pooled.upper)}"
    return [name, f"{repeats:,}", *cells, interval + " REFUTED" * refuted, f"{refused:,}"]


def rows(arguments: list[str]) -> Iterator[list[str]]:
    given = [argument.removeprefix("--share=") for argument in arguments if argument[:2] == "--"]
    share = float(given[0]) if given else 1.0
    wanted = tuple(argument for argument in arguments if argument[:2] != "--") or ("",)
    return (row(name, share) for name in STUDIES if name.startswith(wanted))


def main() -> None:
    header = ["Method", "Repeats a kind", *KINDS, "All, 99% interval", "Refused"]
    print_table(f"False certificates at beta = {BETA}", header, rows(sys.argv[1:]))


if __name__ == "__main__":
    # Workers can import this module by its name, but not as __main__.
    import_module("benchmarks.coverage").main()
