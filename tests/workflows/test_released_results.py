"""Results that earlier releases saved still open, give the same answers, and are no mismatch."""

import json
import shutil
import zipfile
from pathlib import Path

import polars as pl
import pytest
from sklearn.datasets import load_breast_cancer

import riskcert as rc
from riskcert import formats
from riskcert.errors import FileError, UnsoundError
from riskcert.tables import write_csv
from tests.support import holds, run, run_json

ROOT = Path(__file__).parents[2]
SAVED = ROOT / "tests" / "released"
# The example table behind each saved result. A demo brings its own.
TABLES_OF_RELEASE = {
    "0.1.0": {
        "demo": "demo",
        "heat": "scenario scenario-discard scenario-sweep",
        "springs": "scenario-sdp",
        "pumps": "region-box region-ellipsoid learn-regression learn-svr",
        "batteries": "region-groups",
        "welds": "learn learn-p2l learn-boosting learn-svm",
        "patients": "private",
    },
    "0.2.0": {
        "demo": "demo",
        "heat": "scenario scenario-matrices scenario-discard scenario-risk scenario-named-risks",
        "springs": "scenario-sdp",
        "pumps": "region-box region-ellipsoid region-risk learn-tolerance learn-intervals",
        "batteries": "region-groups learn-groups",
        "welds": "learn learn-p2l learn-svm learn-class-risk python-model",
        "inspections": "certify-labels certify-class-risk certify-precision certify-intervals "
        "certify-loss",
        "patients": "private private-single",
    },
    "0.3.0": {
        "heat": "scenario-lp scenario-each",
        "pumps": "region-risk learn-limit",
        "welds": "learn-subgroups",
        "inspections": "certify-sets certify-abstain certify-range",
        "patients": "private",
    },
}
TABLES = {
    f"{release}/{name}": table
    for release, tables in TABLES_OF_RELEASE.items()
    for table, names in tables.items()
    for name in names.split()
}
PRIVATE = [name for name in TABLES if "private" in name]
ANSWERED = [name for name in TABLES if (SAVED / name / "answers.json").exists()]
# No search and no processor's rounding decides these, so this release must confirm them.
REPLAYED = [
    f"0.2.0/{name}"
    for name in (
        "region-box",
        "region-groups",
        "certify-labels",
        "certify-class-risk",
        "certify-loss",
    )
]

# A newer scikit-learn warns of the models that an older one saved.
pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle")


@pytest.fixture
def table(name, tmp_path):
    if TABLES[name] != "demo":
        return ROOT / "examples" / f"{TABLES[name]}.csv"
    if name != "0.1.0/demo":
        run_json("demo", "--out", tmp_path / "today")
        return tmp_path / "today" / "measurements.csv"
    data = load_breast_cancer()
    write_csv(
        pl.DataFrame(data.data, schema=list(data.feature_names), orient="row"),
        tmp_path / "measurements.csv",
    )
    return tmp_path / "measurements.csv"


@pytest.fixture(autouse=True)
def later_release(monkeypatch):
    """Check this release's own samples as its successor will."""
    monkeypatch.setattr(formats, "RELEASE", "a later one")


@pytest.fixture
def no_replay(monkeypatch):
    """Stand for a later release that refuses the run."""

    def refuse(recipe, table):
        raise UnsoundError("This release knows better.")

    monkeypatch.setattr("riskcert.audit.verification.replay_recipe", refuse)


@pytest.mark.parametrize("name", TABLES)
def test_the_certificate_opens_whole(name):
    path = SAVED / name / "certificate.json"
    certificate = rc.load_certificate(path)
    assert holds(certificate.to_dict(), json.loads(path.read_text()))
    if name not in PRIVATE:
        assert "own-words" not in (certificate.event_id, *certificate.assumption_ids)
        assert certificate.kind != "compression"


@pytest.mark.parametrize("name", ANSWERED)
def test_the_answers_are_the_same(name, table):
    answers = run_json("apply", SAVED / name, table)
    for column, expected in json.loads((SAVED / name / "answers.json").read_text()).items():
        is_real = isinstance(expected[0], float)
        assert answers[column][: len(expected)] == (
            pytest.approx(expected, rel=1e-12) if is_real else expected
        )


@pytest.mark.parametrize("name", TABLES)
def test_it_is_never_a_mismatch(name, table):
    assert run_json("verify", SAVED / name)["ok"]
    if name not in PRIVATE:
        found = rc.audit.verify(SAVED / name, table)
        assert found.status in ((0,) if name in REPLAYED else (0, 3)), found


@pytest.mark.parametrize("name", [name for name in TABLES if name not in PRIVATE])
def test_without_a_replay_its_evidence_is_checked(name, table, no_replay):
    found = rc.audit.verify(SAVED / name, table)
    assert (found.status, found.replay) == (3, None), found
    assert "knows better" in found.unchecked[0] or "python" in name
    assert any("outside the support" in text for text in found.checked) or "loss" in name


@pytest.mark.parametrize(
    "name",
    [
        f"0.1.0/{each}"
        for each in ("region-ellipsoid", "scenario", "learn", "learn-p2l", "learn-svm")
    ],
)
@pytest.mark.parametrize(
    "forge",
    [
        lambda old: {"event": "anything at all happens"},
        lambda old: {"method": "magic"},
        lambda old: {"beta": 0.5},
        lambda old: {"n": 2 * old.n},
        lambda old: {"fingerprint": old.fingerprint[::-1]},
        lambda old: {"k": 1, "support": rc.certificate.Rows(old.support[:1])},
    ],
)
def test_an_old_certificate_that_was_forged_is_a_mismatch(name, forge, table, tmp_path):
    path = shutil.copytree(SAVED / name, tmp_path / name) / "certificate.json"
    old = rc.load_certificate(path)
    forged = old.recomputed(**forge(old)).to_dict()
    path.write_text(
        json.dumps({key: forged[key] for key in json.loads(path.read_text())} | {"version": 1})
    )
    assert run("verify", path).exit_code == 0
    assert run("verify", path, table).exit_code == 1


def test_the_monitor_and_the_ledger_of_the_last_release_open(tmp_path):
    folder = shutil.copytree(SAVED / "0.2.0", tmp_path / "saved")
    state = run_json("monitor", folder / "region-risk", "--state", folder / "monitor.json")
    assert (state["watches"][0]["cases"], state["watches"][0]["failed"]) == (60, 2)
    assert run_json("ledger", folder / "ledger.sqlite")["remaining"] == 1


def test_a_closed_loop_s_certificate_opens_whole():
    path = SAVED / "0.3.0" / "closed-loop.json"
    assert holds(rc.load_certificate(path).to_dict(), json.loads(path.read_text()))


def test_a_saved_model_names_no_module_of_ours(tmp_path):
    rc.audit.load_result(SAVED / "0.1.0/learn-svm").save(tmp_path / "model.skops")
    schema = zipfile.ZipFile(tmp_path / "model.skops").read("schema.json").decode()
    assert '"riskcert"' in schema
    assert '"riskcert.' not in schema
    assert rc.audit.load_result(tmp_path).target == "verdict"


def test_each_migration_runs_from_the_version_that_a_file_has():
    steps = [lambda old: {**old, "a": 1}, lambda old: {**old, "b": old["a"] + 1}]
    kind = formats.Format("thing", migrations=tuple(steps))
    for content, b in [
        ({"version": 1}, 2),
        ({"version": 2, "a": 5}, 6),
        ({"version": 3, "b": 0}, 0),
    ]:
        assert kind.migrated(content, "x")["b"] == b
    for version, cause in [(4, "Upgrade"), (0, "damaged"), (True, "damaged"), (2, "damaged")]:
        with pytest.raises(FileError, match=cause):
            kind.migrated({"version": version}, "x")
