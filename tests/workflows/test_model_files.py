"""A model file holds types from a fixed list, and opening it calls nothing that it names."""

import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn import (
    calibration,
    compose,
    decomposition,
    ensemble,
    feature_selection,
    gaussian_process,
    impute,
    linear_model,
    model_selection,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
)
from sklearn.pipeline import make_pipeline

import riskcert as rc
from riskcert.errors import FileError

X = pd.DataFrame(np.random.default_rng(0).random((60, 3)).round(6), columns=list("abc"))
y = (X.a + X.b > 1).astype(int)
LINEAR = linear_model.LogisticRegression()
ORDINARY = [
    make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler(), svm.SVC()),
    make_pipeline(preprocessing.FunctionTransformer(np.log1p), naive_bayes.GaussianNB()),
    make_pipeline(feature_selection.SelectKBest(k=2), decomposition.PCA(), LINEAR),
    make_pipeline(preprocessing.PolynomialFeatures(), linear_model.SGDClassifier()),
    make_pipeline(
        compose.make_column_transformer(
            (preprocessing.RobustScaler(), compose.make_column_selector(dtype_include=np.number))
        ),
        neighbors.KNeighborsClassifier(),
    ),
    model_selection.GridSearchCV(LINEAR, {"C": [1, 9]}, cv=model_selection.KFold(2), scoring="f1"),
    model_selection.GridSearchCV(LINEAR, {"C": [1, 9]}, cv=2),
    calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2),
    ensemble.StackingClassifier([("trees", ensemble.RandomForestClassifier(2))], cv=2),
    ensemble.GradientBoostingRegressor(n_estimators=2, loss="huber"),
    ensemble.HistGradientBoostingRegressor(max_iter=2, loss="quantile", quantile=0.9),
    compose.TransformedTargetRegressor(linear_model.Ridge(), func=np.log1p, inverse_func=np.expm1),
    gaussian_process.GaussianProcessRegressor(alpha=0.1),
    neural_network.MLPClassifier([3], max_iter=3),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("model", ORDINARY)
def test_an_ordinary_model_is_saved(model, tmp_path):
    rc.workflows.save_model(model.fit(X, y), tmp_path, X)
    assert np.array_equal(rc.audit.load_result(tmp_path).predictor.predict(X), model.predict(X))


@pytest.mark.slow
@pytest.mark.parametrize("model", ["linear", "forest"])
def test_a_repeated_command_writes_the_same_bytes(model, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.random(300).round(6), "b": rng.choice(list("uvw"), 300)})
    table.assign(y=np.where(table.a > 0.5, "yes", "no")).to_csv(tmp_path / "t.csv", index=False)
    command = [sys.executable, *f"-m riskcert learn t.csv --target y --model {model}".split()]
    for out in "12":
        environment = os.environ | {"PYTHONHASHSEED": out}
        subprocess.run([*command, "--out", out], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "1/model.skops").read_bytes() == (tmp_path / "2/model.skops").read_bytes()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    rc.workflows.save_model(linear_model.LogisticRegression().fit(X, y), folder, X)
    return folder / "model.skops"


def node(loader, path, content=None, **more):
    module, _, name = path.rpartition(".")
    return {
        "__loader__": loader,
        "__module__": module,
        "__class__": name,
        "content": content,
    } | more


def keyed_by(key_type):
    key_types = node("ListNode", "builtins.list", [key_type])
    return node("DictNode", "builtins.dict", {"1": TEXT}, key_types=key_types)


TEXT = node("JsonNode", "builtins.str", '"a"', is_json=True)
NO_ARGUMENTS = node("TupleNode", "builtins.tuple", [])
CHECK = node("FunctionNode", "sklearn.utils.validation.check_array", __id__=7)
SCORE = "sklearn.metrics._classification.accuracy_score"
UNUSED = "sklearn.experimental.enable_halving_search_cv"


@pytest.mark.parametrize(
    "planted",
    [
        node("ConstructorFromReduceNode", SCORE, NO_ARGUMENTS),
        node("ConstructorFromReduceNode", "sklearn.dummy.DummyClassifier", NO_ARGUMENTS),
        node("FunctionNode", SCORE),
        node("ListNode", "sklearn.utils.validation.check_array", []),
        node("ObjectNode", f"{UNUSED}.nothing"),
        keyed_by(CHECK),
        node(
            "ListNode",
            "builtins.list",
            [CHECK, keyed_by(node("TypeNode", "builtins.str", __id__=7))],
        ),
    ],
)
def test_what_a_file_names_is_neither_called_nor_imported(saved, planted, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, UNUSED, raising=False)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(tmp_path / "a.skops", "w") as edited:
        schema = json.loads(source.read("schema.json"))
        schema["content"]["predictor"]["content"]["content"]["verbose"] = planted
        for name in source.namelist():
            edited.writestr(
                name, json.dumps(schema) if name == "schema.json" else source.read(name)
            )
    with pytest.raises(FileError, match="does not trust"):
        rc.audit.load_result(tmp_path / "a.skops")
    assert UNUSED not in sys.modules


@pytest.mark.slow
@pytest.mark.parametrize("start", ["", "rc.workflows.process.take_over()"])
def test_two_threads_open_a_model_at_once(saved, start):
    program = f"""
import sys, sklearn.utils, riskcert as rc, riskcert.workflows.process
from concurrent.futures import ThreadPoolExecutor
{start}
models = ThreadPoolExecutor(2).map(rc.audit.load_result, sys.argv[1:])
print(*(model.target for model in models), sklearn.utils.all_estimators.__name__)
"""
    done = subprocess.run([sys.executable, "-c", program, saved, saved], capture_output=True)
    assert done.stdout.split() == [b"target", b"target", b"all_estimators"], done.stderr
